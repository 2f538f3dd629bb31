"""What every command shares: start-up, exit statuses, and messages without tracebacks."""

import os
import subprocess
import sys

import pytest

import undue
from undue.cli import main
from undue.examples import example_file
from undue.terminal import number, printable


def test_help_and_import_load_no_numerical_library():
    code = (
        "import sys; from undue.cli import main; main(['--help']); main(['fit', '--help']);"
        "print('loaded:', *sorted({'numpy', 'pandas', 'scipy', 'pyarrow', 'rich'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--family" in done.stdout
    assert done.stdout.splitlines()[-1] == "loaded:"


def test_a_plain_fit_loads_only_the_libraries_that_it_uses():
    unused = {
        "dask",
        "jinja2",
        "matplotlib",
        "python_calamine",
        "rich",
        "scipy.linalg",
        "scipy.stats",
        "xxhash",
    }
    code = (
        "import sys; from undue.cli import main; main(sys.argv[1:]);"
        f"print('loaded:', *sorted({unused} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, "fit", example_file("hills"), "time ~ dist"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Least squares" in done.stdout
    assert done.stdout.splitlines()[-1] == "loaded:"


def test_the_module_runs_as_the_command():
    done = subprocess.run([sys.executable, "-m", "undue", "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"undue {undue.__version__}\n")


@pytest.mark.parametrize(
    ("trouble", "status", "has_traceback"),
    [
        (undue.InputError("bad \x1b[2Jcell"), 2, False),
        (PermissionError(13, "Permission denied", "a.csv"), 2, False),
        (MemoryError(), 2, False),
        (KeyboardInterrupt(), 130, False),
        (ZeroDivisionError(), 1, True),
    ],
)
def test_exit_statuses(trouble, status, has_traceback, monkeypatch, capsys):
    def fail(name):
        raise trouble

    monkeypatch.setattr(sys.modules["undue.cli.example"], "example_file", fail)
    assert main(["example", "hills"]) == status
    message = capsys.readouterr().err
    assert ("Traceback" in message) == has_traceback
    assert "\x1b" not in message


@pytest.mark.parametrize(
    ("arguments", "closed", "status"),
    [(["--help"], "stdout", 0), (["example", "hills"], "stdout", 0), (["fit", "--famly"], "stderr", 2)],
)
def test_a_closed_pipe_is_a_quiet_exit(arguments, closed, status, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: writer}
    done = subprocess.run([sys.executable, "-m", "undue", *arguments], cwd=tmp_path, **streams)
    os.close(writer)
    assert (done.returncode, done.stdout or done.stderr or b"") == (status, b"")


def test_an_unknown_flag_is_bad_input(capsys):
    assert main(["fit", "a.csv", "y ~ x", "--famly", "negbin"]) == 2
    assert "--family" in capsys.readouterr().err


def test_an_example_never_replaces_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["example", "hills"]) == main(["example", "hills"]) == 0
    assert len((tmp_path / "hills.csv").read_text().splitlines()) == len(undue.example("hills")) + 1 == 36
    (tmp_path / "ships.csv").write_text("mine")
    assert main(["example", "ships"]) == main(["example", "hils"]) == 2
    assert (tmp_path / "ships.csv").read_text() == "mine"


def test_terminal_text():
    assert printable("a\x1b[31m\nb\u202e é") == r"a\x1b[31m\nb\u202e é"
    values = [0.012345, 99.96, 1234.5, 1e-7, float("inf"), float("nan")]
    assert [number(value) for value in values] == ["0.0123", "100", "1,234", "1e-07", "infinite", "-"]
