"""Every example in the README and the docs runs: ```python blocks, and `undue` lines in ```sh blocks."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REAL_DATA

from undue.cli import main
from undue.examples import ROW_NAMES, example_file

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def page_name(page):
    return page.name


def examples(page):
    """(language, code): each Python block whole, and each command apart."""
    for indent, language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        code = re.sub(f"(?m)^{indent}", "", block)
        if language == "python":
            yield language, code
        else:
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("undue "))


def names(code, context):
    tree = ast.walk(ast.parse(code))
    return {node.id for node in tree if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def run_command(line):
    words = shlex.split(line, comments=True)
    if not {"|", "<", ">", "&&"} & set(words):
        return main(words[1:])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], env={**os.environ, "PATH": path}).returncode


@pytest.fixture(scope="session")
def demo_output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "demo-output"
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    folder = tmp_path / "work"
    folder.mkdir()
    for name in ROW_NAMES:
        shutil.copy(example_file(name), folder)
    if any("demo-output" in code for _, code in examples(page)):
        shutil.copytree(request.getfixturevalue("demo_output"), folder / "demo-output")
    if REAL_DATA.is_dir():
        (tmp_path / "shared").mkdir()
        (tmp_path / "shared" / "data").symlink_to(REAL_DATA)
    monkeypatch.chdir(folder)

    namespace, undefined, skipped = {}, set(), 0
    for language, code in examples(page):
        lacks_data = "shared/data" in code and not REAL_DATA.is_dir()
        if language == "sh":
            skipped += lacks_data
            assert lacks_data or run_command(code) == 0, code
        elif lacks_data or undefined & (names(code, ast.Load) - names(code, ast.Store)):
            undefined |= names(code, ast.Store)
            skipped += 1
        else:
            undefined -= names(code, ast.Store)
            exec(compile(code, f"{page.name} example", "exec"), namespace)
    if skipped:
        pytest.skip(f"{skipped} examples need the public data sets in ../shared/data; the others ran")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
