"""What the commands and `undue.report` do to a folder that already holds files."""

import io
import sys
from pathlib import Path

import pytest
from folders import contents, put

import undue
from undue.cli import main
from undue.examples import example_file
from undue.files.writing import ResultFolder
from undue.surveillance.simulate import simulate

HILLS = str(example_file("hills"))
FIT_FILES = {"rows.csv", "coefficients.csv", "comparison.csv", "summary.json"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def fit(*flags, file=HILLS, formula="time ~ dist", out="."):
    return main(["fit", file, formula, "--out", out, "--no-report", *flags])


def screen(out="."):
    if not Path("reports.csv").exists():
        simulate(3, 30, errors=0.1).table[["facility", "month", "cases"]].to_csv("reports.csv", index=False)
    return main(["screen", "reports.csv", "--out", out, "--no-report"])


def parquet_folder():
    Path("data").mkdir()
    for part in range(2):
        undue.example("hills")[part::2].to_parquet(f"data/{part}.parquet")
    return "data"


def test_files_that_the_run_does_not_write_survive(here, monkeypatch):
    mine = {"groups.csv": Path(HILLS).read_text(), "models.csv": "mine", "report.html": "mine"}
    put(here, mine)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(mine["groups.csv"].encode())))
    assert fit(file="-") == fit() == fit(file=parquet_folder()) == 0
    assert mine.items() <= contents(here).items()


@pytest.mark.parametrize("piped", [False, True])
def test_an_earlier_result_on_standard_input_survives(here, monkeypatch, piped):
    assert fit("--groups", "dist") == 0
    before = contents(here)
    for name, status in ("rows.csv", 2), ("groups.csv", 0):
        with Path(name).open("rb") as file:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read()) if piped else file))
            assert fit(file="-", formula="dist ~ 1") == status
        assert contents(here)[name] == before[name]


@pytest.mark.parametrize("command", [["fit", HILLS, "time ~ dist"], ["screen", HILLS], ["demo"]])
def test_an_empty_name_is_not_the_current_folder(command, here, capsys):
    assert main([*command, "--out", ""]) == 2
    assert "has no name" in capsys.readouterr().err
    assert not any(here.iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--by", "period"],
        ["--without", "3", "--outliers", "--collinearity"],
        ["--robust", "--groups", "type", "--masking", "--overturn", "year"],
    ],
)
def test_exactly_the_files_that_a_fit_writes_are_checked_before_it(flags, here, monkeypatch):
    checked = set()
    monkeypatch.setattr(ResultFolder, "check", lambda self, names, whole: checked.update(names))
    assert fit(*flags, file=str(example_file("ships")), formula="incidents ~ year + service") == 0
    assert checked == set(contents(here))


def test_a_file_in_the_way_stops_the_run_before_the_input_is_read(here, capsys):
    put(here, mine := {"units.csv": "mine", "groups.csv": "mine", "report.html": "mine"})
    for name, command in {
        "units.csv": ["screen", "absent.csv", "--no-report"],
        "groups.csv": ["fit", "absent.csv", "y ~ x", "--groups", "g", "--no-report"],
        "report.html": ["fit", "absent.csv", "y ~ x"],
    }.items():
        assert main([*command, "--out", "."]) == 2
        assert f"'{name}' is there already" in capsys.readouterr().err
    assert contents(here) == mine


def test_typing_in_the_review_list_is_never_lost(here, capsys):
    assert screen("out") == 0
    put(here, {"out/review.csv": (typed := "checked by Mary")})
    before = contents(here)
    assert screen("out") == 2
    assert "review.csv' has been changed" in capsys.readouterr().err
    assert contents(here) == before
    assert fit(out="out") == 0
    assert "review.csv' is from an earlier run" in capsys.readouterr().err
    assert set(contents(here / "out")) == FIT_FILES | {"review.csv"}
    assert contents(here / "out")["review.csv"] == typed


def test_only_the_last_runs_results_stay(here):
    def names():
        return {path.name for path in (here / "out").iterdir()} - {".undue.json"}

    assert screen("out") == fit(out="out") == 0
    assert names() == FIT_FILES
    assert fit(file=parquet_folder(), out="out") == fit(file="data", out="out") == 0
    assert names() == {"rows.parquet", "coefficients.csv", "comparison.csv", "summary.json"}
    assert fit(file="out/rows.parquet", formula="cooks_d ~ row", out="out") == 2
    assert fit(out="out") == 0
    assert names() == FIT_FILES


def test_the_demos_template_outlasts_other_runs(here, monkeypatch):
    monkeypatch.setattr(sys.modules[simulate.__module__], "simulate", lambda seed: simulate(3, 30, seed=seed))
    assert main(["demo", "--out", ".", "--no-report"]) == fit() == fit() == 0
    assert set(contents(here)) == FIT_FILES | {"simulated.csv", "simulated-truth.csv"}
    assert main(["demo", "--out", ".", "--no-report", "--seed", "1"]) == 0


def test_a_report_replaces_a_report_and_nothing_else(here, monkeypatch):
    def pages_say(text):
        monkeypatch.setattr("undue.show.report.fit.fit_page", lambda *parts: f"<p>{text}</p>")

    d = undue.diagnose("time ~ dist", HILLS)
    for _ in range(2):
        pages_say("from Python")
        assert "from Python" in undue.report(d, "report.html").read_text()
        pages_say("from the command")
        assert main(["fit", HILLS, "time ~ dist", "--out", "."]) == 0
        assert "from the command" in Path("report.html").read_text()
    put(here, {"report.html": (edited := Path("report.html").read_text().replace("the", "my"))})
    with pytest.raises(undue.InputError, match=r"report\.html"):
        undue.report(d, "report.html")
    assert Path("report.html").read_text() == edited
