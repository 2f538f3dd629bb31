"""An answer stays with its reports, however later data redraw the lines. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from rounds import adjusted, listed, reports, run, screened, type_into

import undue
from undue.surveillance.simulate import COLUMNS, simulate


def spoilt(seed):
    """With a regional fall, shifts that hold a gross error or run through that fall, and swapped months."""
    table = simulate(facilities=40, months=60, seed=seed).table
    unit, time, cases, region = (COLUMNS[role] for role in ("unit", "time", "cases", "region"))
    month, number = pd.factorize(table[time], sort=True)[0], pd.factorize(table[unit])[0]
    factor = np.where((table[region] == table[region].iloc[0]) & np.isin(month, [48, 49]), 0.3, 1)
    factor *= np.where((number % 5 == 0) & (month >= 40), np.where(month == 45, 1, 0.25), 1)
    table[cases] = (table[cases] * factor).round()
    return table, month


@pytest.mark.parametrize("seed", range(3))
def test_no_answer_is_lost_while_no_count_changes(seed):
    table, month = spoilt(seed)
    first = undue.screen(table[month <= 50], **COLUMNS, influence=False)
    lines = first.findings().query("kind != 'missing'")
    assert {"shift", "region"} <= set(lines["kind"])
    counts = first.adjusted()
    for line in lines.query("kind in ['shift', 'region']").itertuples():
        own = counts["region"] == line.region if line.kind == "region" else counts["unit"] == line.unit
        assert (
            counts["reported"][own & counts["period"].between(line.first, line.last)].sum() == line.reported
        )
    for last in 53, 59:
        s = undue.screen(
            table[month <= last], **COLUMNS, influence=False, answers=lines.assign(answer="correct")
        )
        assert set(s.answer_log().dropna(subset="answer")["status"]) == {"applied"}


@pytest.mark.parametrize("regions", [True, False])
def test_a_regions_total_holds_when_its_line_has_gone(regions):
    table = reports("2024-01")
    table.loc[(table["month"] == "2023-05") & ((table["district"] == "North") | (not regions)), "cases"] *= 5
    table = table if regions else table.drop(columns="district")
    options = {"unit": "unit", "time": "month", "cases": "cases"}
    line = undue.screen(table, **options).findings().query("kind == 'region'")
    answer = line.assign(id="F000000000000", answer="wrong", corrected=5000)
    s = undue.screen(table, **options, answers=answer)
    assert s.adjusted().query("reason == 'corrected'")["adjusted"].sum() == pytest.approx(5000, abs=1)
    assert "region" not in set(s.findings()["kind"])


@pytest.mark.parametrize(("answer", "put_back"), [("correct", False), ("wrong", False), ("wrong", True)])
def test_an_answer_about_a_pair_needs_no_line(answer, put_back):
    def table(first, second):
        found = reports("2024-01")
        found["cases"] *= np.where(found["month"].str[5:] < "07", 5, 1)
        for month, count in ("2023-03", first), ("2023-09", second):
            found.loc[(found["unit"] == "N7") & (found["month"] == month), "cases"] = count
        return found

    line = screened(table=table(230, 941)).findings().query("unit == 'N7' and kind == 'swapped'")
    s = screened(line.assign(id="F000000000000", answer=answer), table(*[230, 941][:: -1 if put_back else 1]))
    assert len(line) == 1 and "N7" not in set(s.findings()["unit"])
    assert (adjusted(s, "N7", "2023-09") == 941) == (answer == "correct")
    assert (adjusted(s, "N7", "2023-09") == 230) == put_back


@pytest.mark.parametrize("counts", [[np.nan, 0, np.nan], [0, 0, np.nan], [0, np.nan, 0]])
def test_a_closed_unit_may_move_between_blank_and_zero(counts):
    changes = dict(zip([("N7", f"2024-0{month}") for month in (1, 2, 3)], counts, strict=True))
    line = screened(table=reports("2024-01", changes)).findings().query("unit == 'N7'")
    s = screened(line.assign(answer="closed"), reports("2024-03", changes))
    assert "N7" not in set(s.findings()["unit"])
    assert s.adjusted().query("unit == 'N7' and period >= '2024'")["adjusted"].sum() == 0


@pytest.mark.parametrize("answer", ["still checking with in-charge", "Wrong, but not sure", "pending visit"])
def test_words_of_doubt_keep_a_line_open(answer):
    line = screened().findings().query("unit == 'N1' and first == '2024-01'")
    assert ("N1", "2024-01") in listed(screened(line.assign(answer=answer)).findings())


def test_a_line_shows_the_answer_to_the_run_that_it_was_part_of(tmp_path):
    both = {("N7", "2023-12"): 3000, ("N7", "2024-01"): 2000}
    run(tmp_path, reports(changes=both))
    books = tmp_path / "out" / "workbooks"
    type_into(books / "North_2024-01.xlsx", N7=["wrong", 410])
    run(tmp_path, reports("2024-02", both | {("N7", "2023-12"): 200}), "--answers", books)
    sheet = pd.read_excel(books / "North_2024-02.xlsx", engine="openpyxl")
    assert "wrong, 410; the value has changed" in sheet.query("unit == 'N7'")["earlier"].str.cat()


def test_a_blank_in_another_copy_is_told_and_a_doubt_there_is_heard(tmp_path, capsys):
    run(tmp_path, reports())
    blank = (tmp_path / "out" / "workbooks" / "North_2024-01.xlsx").read_bytes()

    def is_listed(name, *answer):
        (path := tmp_path / name).write_bytes(blank)
        type_into(path, N1=answer)
        return ("N1", "2024-01") in listed(run(tmp_path, reports(), "--answers", path))

    assert not is_listed("North_2024-01.xlsx", "correct")
    assert not is_listed("North_2024-01 (1).xlsx")
    assert "blank in another copy" in " ".join(capsys.readouterr().out.split())
    assert is_listed("North_2024-01 (2).xlsx", "still checking")
