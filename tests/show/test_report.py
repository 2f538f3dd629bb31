"""The report as a file: what it says, how it is written, and its size."""

import csv
import html
import re

import numpy as np
import pandas as pd
import pytest

import undue
from undue.cli import main
from undue.examples import example_file


def words(path):
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", path.read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_the_porcupine_opens_the_report(real_data, tmp_path):
    d = undue.diagnose("log(Speed) ~ log(Mass)", real_data / "rodents.csv")
    text = words(undue.report(d, tmp_path / "new" / "rodents.html"))
    parts = (
        "Row 1 changes a conclusion",
        "4/n = 0.174",
        "is 2.4",
        "0.003914",
        "0.1422",
        f"undue {undue.__version__}",
    )
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_the_command_adds_what_was_asked_and_drops_a_stale_page(tmp_path, capsys):
    command = ["fit", str(example_file("hills")), "time ~ dist", "--id", "race", "--out", str(tmp_path)]
    assert main([*command, "--without", "Ben Nevis", "--overturn", "dist"]) == 0
    assert "report.html" in capsys.readouterr().out
    text = words(tmp_path / "report.html")
    assert "without Ben Nevis" in text
    assert "Overturning dist" in text
    assert main([*command, "--no-report"]) == 0
    assert "report.html" not in capsys.readouterr().out
    assert not (tmp_path / "report.html").exists()


def test_labels_stay_text_in_the_csv_files(awkward, tmp_path):
    data = pd.DataFrame({"id": awkward, "x": range(8), "y": [1, 4, 6, 2, 3, 5, 6, 20]})
    data.to_csv(source := tmp_path / "data.csv", index=False)
    assert main(["fit", str(source), "y ~ x", "--id", "id", "--out", str(tmp_path), "--no-report"]) == 0
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written == [f"'{label}" if label == "=1+1" else label for label in awkward]


@pytest.mark.parametrize(
    ("y", "options", "headline"),
    [
        (2 * np.arange(10), {}, "The model fits exactly"),
        (np.zeros(10), {"family": "poisson"}, "No row could be ranked"),
        (
            [0, 0, 0, 0, 1, 0, 1, 1, 1, 1],
            {"family": "binomial"},
            "Row 4 is needed for the model to have a finite fit",
        ),
        (np.arange(10), {"by": "x"}, "No row could be ranked"),
    ],
)
def test_degenerate_fits_get_a_plain_headline(y, options, headline, tmp_path):
    d = undue.diagnose("y ~ x + I(2 * x)", pd.DataFrame({"x": np.arange(10), "y": y}), **options)
    assert headline in words(undue.report(d, tmp_path / "a.html"))


def test_a_path_that_is_no_page_is_refused(hills, tmp_path):
    (data := tmp_path / "data.csv").write_text("precious")
    with pytest.raises(undue.InputError, match=r"ends in \.html"):
        undue.report(hills, data)
    assert data.read_text() == "precious"
    with pytest.raises(undue.InputError, match="DataFrame"):
        undue.report(hills.rows(), tmp_path / "a.html")


def test_a_large_report_is_small_and_has_every_top_row(tmp_path):
    rng = np.random.default_rng(0)
    d = undue.from_arrays(rng.normal(size=(200_000, 3)), rng.standard_t(5, 200_000))
    page = undue.report(d, tmp_path / "a.html").read_text(encoding="utf-8")
    assert len(page.encode()) < 3e6
    top = np.argsort(-d.cooks_d).astype(str).tolist()
    assert re.findall(r'<tr><td class="name">(\d+)', page) == top[:1000]
    cooks = re.search(r"(?s)<svg[^>]*Cook&#39;s distance\">.*?</svg>", page)[0]
    assert set(re.findall(r'data-name="(\d+)"', cooks)) == set(top[:200])


def test_results_show_themselves_as_text_and_html(awkward, screening):
    data = pd.DataFrame({"x": range(8), "y": [30, 4, 6, 2, 3, 5, 6, 7]}, index=awkward)
    d = undue.diagnose("y ~ x", data)
    for result in d, undue.compare(d), undue.explain(d, "<b>x</b>"):
        assert "<b>x</b>" in repr(result)
        assert "&lt;b&gt;x&lt;/b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    assert "SIMULATED" in screening._repr_html_()
    assert "\x1b" not in repr(undue.diagnose("y ~ x", data.rename(index={"<b>x</b>": "\x1b[31m"})))
