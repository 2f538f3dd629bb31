"""The manual is true: its examples run from an empty folder, print what it quotes, and miss no name or flag.

An example is a ```python block, or an `undue` line of a ```sh block. An ```output block quotes the example
before it, with ... for what is left out.
"""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

import undue
from undue.cli import app, main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|output)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DEMO = "undue demo --out demo-output"


def page_name(page):
    return page.name


def text(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """(language, code): each block whole, but each command apart."""
    for language, code in BLOCK.findall(text(page)):
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("undue "))
        else:
            yield language, code


def run(language, code, namespace):
    """Run one example, and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if language == "sh":
            assert main(shlex.split(code, comments=True)[1:]) == 0, code
        else:
            exec(compile(code, "example", "exec"), namespace)
    return printed.getvalue()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Several pages start with the demo, so it runs once: its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    with contextlib.chdir(folder):
        return folder, run("sh", DEMO, {})


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=page_name)
def test_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace, printed = {}, ""
    for language, code in examples(page):
        if language == "output":
            for quoted in code.split("..."):
                assert " ".join(quoted.split()) in " ".join(printed.split())
        elif code == DEMO:
            folder, printed = request.getfixturevalue("demo")
            shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        else:
            printed = run(language, code, namespace)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", text(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_name_and_flag_is_in_the_manual():
    commands = app.commands.values()
    options = [option for command in commands for option in command.params]
    flags = [flag for option in options for flag in option.secondary_opts or option.opts if flag[:2] == "--"]
    words = set(re.findall(r"[\w-]+", " ".join(map(text, PAGES))))
    assert {*undue.__all__, *undue.plot.__all__, *flags} - words == set()
