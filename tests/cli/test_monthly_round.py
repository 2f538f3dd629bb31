"""Workbooks out, answers back, month after month."""

import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from rounds import (
    MONTHS,
    PLANTED,
    adjusted,
    answered,
    listed,
    read_sheet,
    reports,
    run,
    screened,
    type_into,
    units,
)

from undue.errors import InputError

FIRST_FORMAT = Path(__file__).parent / "stored"


def test_three_months_of_the_round(tmp_path):
    books, monthly = tmp_path / "out" / "workbooks", ("--since", "last", "--adjusted")
    january = run(tmp_path, reports(), *monthly)
    assert listed(january) == {place for place in PLANTED if place[1] == "2024-01"}
    typed = type_into(
        books / "North_2024-01.xlsx", N1=["Wrong", 205, "-typo"], N2=["outbreak"], N3=["correct"]
    )

    # February: N3 revises its answered count, S2's late report is wild, and nobody has answered for S1.
    changes = {("N3", "2024-01"): 3500, ("S2", "2024-01"): 9000, ("N4", "2024-02"): 0}
    february = run(tmp_path, reports("2024-02", changes), *monthly, "--answers", books)
    assert listed(february) == {("N3", "2024-01"), ("S1", "2024-01"), ("S2", "2024-01"), ("N4", "2024-02")}
    assert (
        len(january.merge(february, on="id").query("unit_x in ['N3', 'S1', 'S2'] and first_x == '2024-01'"))
        == 3
    )
    assert (books / "North_2024-01.xlsx").read_bytes() == typed
    assert "correct; the value has changed" in read_sheet(books / "North_2024-02.xlsx")["earlier"].str.cat()

    # March: January's workbook is gone, and its answers are not.
    (books / "North_2024-01.xlsx").unlink()
    type_into(books / "North_2024-02.xlsx", N3=["wrong", 350], N4=["stock-out"])
    type_into(books / "South_2024-02.xlsx", S2=[None, "190"], S1=["still checking"])
    for answers in (("--answers", books), ()):
        march = run(tmp_path, reports("2024-03", changes), *monthly, *answers)
        assert listed(march) == {("S1", "2024-01")}
        counts = pd.read_csv(tmp_path / "out" / "adjusted.csv").set_index(["unit", "period"])["adjusted"]
        assert counts[:, "2024-01"][["N1", "N2", "N3", "S2"]].tolist() == [205, 4000, 350, 190]
        totals = pd.read_csv(tmp_path / "out" / "totals.csv").set_index(["region", "year"])
        assert totals.loc[("North", 2024)].pipe(lambda row: row["reported"] - row["without_suspect"]) == 7945
        log = pd.read_csv(tmp_path / "out" / "answer-log.csv").dropna(subset="source")
        assert sorted(log["status"]) == ["applied"] * 5 + ["changed", "open"]
        assert log["comment"].dropna().tolist() == ["'-typo"]


def test_an_old_line_stays_open_once_it_has_been_sent_and_a_late_report_is_listed():
    gap = {("N5", month): np.nan for month in ("2022-03", "2022-04")}
    sent = screened(table=reports(changes=gap)).answer_log(sent=True)
    late = reports(changes=gap | {("N5", "2022-03"): 200, ("N5", "2022-04"): 8000})
    earlier = {("S3", "2021-06"), ("N5", "2022-04")}
    assert earlier <= listed(screened(sent, late, since="last").findings())
    assert not earlier & listed(screened(None, late, since="last").findings())


def test_a_typed_workbook_stays_when_the_same_month_is_run_again(tmp_path):
    run(tmp_path, reports())
    books = tmp_path / "out" / "workbooks"
    typed = type_into(books / "North_2024-01.xlsx", N1=["correct"])
    for _ in range(2):
        assert ("N1", "2024-01") not in listed(run(tmp_path, reports(), "--answers", books))
        assert (books / "North_2024-01.xlsx").read_bytes() == typed and len(list(books.iterdir())) == 3
    assert {4000, 5000} & set(read_sheet(books / "North_2024-01 (2).xlsx")["reported"]) == {4000}


def test_a_workbook_holds_only_its_region_and_names_stay_text(tmp_path):
    table = reports().replace(
        {"N1": "=1+1", "N2": "007", "N3": "http://a.b", "North": "../a:b", "South": "../A?B"}
    )
    run(tmp_path, table)
    south, north = sorted((tmp_path / "out" / "workbooks").iterdir())
    with zipfile.ZipFile(north) as archive:
        everything = b"".join(archive.read(name) for name in archive.namelist())
    assert not any(text in everything for text in (b"A?B", b">S1<", b">6000<", b"<f>", b"hyperlink"))
    sheet = openpyxl.load_workbook(north).active
    assert {cell.value for cell in sheet["A"][1:]} == {"=1+1", "007", "http://a.b"}
    assert "wrong" in sheet.data_validations.dataValidation[0].formula1
    line = read_sheet(south).set_index("unit").loc["S3"]
    series = table[table["unit"] == "S3"]["cases"][3:8]
    assert line[["2 before", "1 before", "reported", "1 after", "2 after"]].tolist() == series.tolist()


def _as_excel_saves_csv(table):
    dates = {name: pd.to_datetime(table[name]).dt.strftime("%b-%y") for name in ("first", "last")}
    reported = table["reported"].map("{:,.0f}".format, na_action="ignore").str.replace(",", ".")
    return table.assign(**dates, reported=reported, comment="é").to_csv(sep=";", index=False).encode("cp1252")


def _on_sheets_below_a_title(table):
    data = io.BytesIO()
    with pd.ExcelWriter(data) as book:
        pd.DataFrame({"to do": [1, 2], "by": ["a", "b"]}).to_excel(book, sheet_name="notes")
        for region, own in table.groupby("region"):
            own.to_excel(book, sheet_name=region, startrow=2, startcol=1)
    return data.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        _as_excel_saves_csv,
        _on_sheets_below_a_title,
        lambda table: table.dropna(subset="answer").iloc[::-1, ::-1].to_csv(index=False).encode("utf-8-sig"),
        lambda table: table[["answer", "id", "corrected"]].to_csv(sep="\t", index=False).encode("utf-16"),
        lambda table: (
            table.rename(columns={"corrected": "Corrected value"}).rename(columns=str.upper).to_csv().encode()
        ),
    ],
)
def test_answers_as_people_save_them(saved, tmp_path):
    path = tmp_path / "answers.csv"
    path.write_bytes(saved(answered(N1=[" WRONG ", "1,205"], N2=["Correct.", None], S2=["wrong", 180])))
    (tmp_path / "~$open.xlsx").write_text("Excel's lock")
    s = screened(tmp_path)
    assert units(s) == {"N3", "S1", "S3"}
    assert [adjusted(s, unit) for unit in ("N1", "N2", "S2")] == [1205, 4000, 180]
    # The log knows the values that were answered, even where the file does not.
    revised = screened([s.answer_log(), path], reports(changes={("N2", "2024-01"): 4400}))
    assert units(revised) == {"N2", "N3", "S1", "S3"}


def test_free_text_settles_a_line_and_leaves_the_totals_alone():
    s = screened(answered(N1=["spoke to the nurse", None]))
    assert "N1" not in units(s) and "spoke to the nurse" in s.notes[0]
    pd.testing.assert_frame_equal(s.totals(), screened().totals())


@pytest.mark.parametrize(
    "said", [[["correct", None], ["wrong", 200]], [["wrong", 210], ["wrong", 200]], [["correct", 200]]]
)
def test_conflicting_answers_keep_the_line_open_until_a_new_answer(said):
    s = screened([answered(N1=one) for one in said])
    assert "N1" in units(s) and "contradict" in s.notes[0]
    assert "N1" in units(screened(s.answer_log()))
    later = screened([s.answer_log(), answered(N1=["wrong", 222])])
    assert adjusted(screened(later.answer_log()), "N1") == 222
    assert later.summary()["answers"] == {"replaced": len(said), "applied": 1}


def test_answered_reports_stay_off_the_list_under_another_id():
    renamed = answered(N1=["correct", None]).assign(id=lambda table: table["id"] + "0")
    assert units(screened(renamed)) == units(screened()) - {"N1"}


@pytest.mark.parametrize(("count", "answer"), [(4000, "outbreak"), (4000, "wrong"), (0, "stock-out")])
def test_a_line_returns_when_it_grows(count, answer):
    months = MONTHS[-6:]
    changes = {("N7", month): count and count + 150 * at for at, month in enumerate(months)}
    first = screened(table=reports(months[0], changes)).findings().query("unit == 'N7'")
    log = screened(first.assign(answer=answer), reports(months[0], changes)).answer_log()
    for month in months[1:]:
        s = screened(log, reports(month, changes), since="last")
        line, log = s.findings().query("unit == 'N7'"), s.answer_log()
        assert line.set_index("id")["last"][first["id"].item()] == month
        assert adjusted(s, "N7", months[0]) == pytest.approx(200 if answer == "wrong" else count, rel=0.2)
    assert "N7" not in units(screened([log, line.assign(answer="correct")], reports(month, changes)))


def _shifted(until, second=1):
    """N7 has four times its cases from March 2023, and `second` times that from October."""
    table = reports(until)
    for month, factor in ("2023-03", 4), ("2023-10", second):
        table.loc[(table["unit"] == "N7") & (table["month"] >= month), "cases"] *= factor
    return table


@pytest.mark.parametrize(("answer", "stays_off"), [("correct", True), ("wrong", False), ("outbreak", False)])
def test_a_shift_that_goes_on_stays_answered_only_if_it_is_correct(answer, stays_off):
    line = screened(table=_shifted("2023-09")).findings().query("unit == 'N7'")
    assert line["kind"].tolist() == ["shift"]
    log = line.assign(answer=answer)
    for month in ("2023-10", "2023-11", "2024-03"):
        s = screened(log, _shifted(month), since="last")
        assert ("N7" not in units(s)) == stays_off
        log = s.answer_log()


@pytest.mark.parametrize("month", ["2023-10", "2024-03"])
def test_an_answered_shift_hides_nothing_new(month):
    log = screened(table=_shifted("2023-09")).findings().query("unit == 'N7'").assign(answer="correct")
    assert ("N7", "2023-10") in listed(screened(log, _shifted(month, second=5), since="last").findings())


def _north_times(factor, first):
    table = reports(changes=dict.fromkeys(PLANTED, 200))
    chosen = (table["district"] == "North") & (table["month"] >= first)
    return table.assign(cases=table["cases"].mask(chosen, factor * table["cases"])), chosen


@pytest.mark.parametrize("first", ["2024-01", "2023-05"])
def test_a_region_that_is_answered_wrong_gets_its_expected_counts(first):
    table, chosen = _north_times(10, first)
    line = screened(table=table).findings().query("kind == 'region'")
    total = screened(line.assign(answer="wrong"), table).adjusted()["adjusted"][chosen].sum()
    assert total == pytest.approx(line["expected"].item(), rel=0.01)
    assert total == pytest.approx(table["cases"][chosen].sum() / 10, rel=0.15)


def test_a_regions_correct_step_stays_answered_and_hides_no_event_within_it():
    table, _ = _north_times(4, "2023-01")
    table.loc[(table["district"] == "North") & (table["month"] == "2023-12"), "cases"] *= 3
    step = screened(table=table[table["month"] <= "2023-09"]).findings().query("kind == 'region'")
    assert step["first"].tolist() == ["2023-01"]
    assert "no incident" in str(screened(table=table[table["month"] <= "2023-09"], since="last"))
    log = step.assign(answer="correct")
    for month, expected in ("2023-10", []), ("2024-01", ["2023-12"]):
        s = screened(log, table[table["month"] <= month], since="last")
        assert s.findings().query("kind == 'region'")["first"].tolist() == expected
        log = s.answer_log()


@pytest.mark.parametrize(("own", "fits"), [(300, True), (2000, True), (6000, False)])
def test_a_regions_corrected_total_holds_its_units_answers(own, fits):
    table, chosen = _north_times(3, "2024-01")
    table.loc[chosen & (table["unit"] == "N1"), "cases"] *= 20
    found = screened(table=table).findings(since="2024-01")
    answers = [
        found.query("kind == 'region'").assign(corrected=5000),
        found.query("unit == 'N1'").assign(corrected=own),
    ]
    s = screened(answers, table)
    assert adjusted(s, "N1") == own and s.findings()["kind"].eq("region").any() != fits
    if fits:
        assert s.adjusted()["adjusted"][chosen].sum() == pytest.approx(5000)
    else:
        assert "do not fit" in s.notes[0] and s.summary()["answers"] == {"applied": 1, "conflict": 1}


def test_a_definite_answer_replaces_still_checking():
    waiting = answered(N1=["still checking", None])
    for earlier in (waiting, screened(waiting).answer_log()):
        s = screened([earlier, answered(N1=["wrong", 200])])
        assert s.summary()["answers"] == {"applied": 1, "replaced": 1}


def test_units_without_a_region_are_kept_apart_from_any_region(tmp_path):
    run(tmp_path, reports().replace({"North": "(none)", "South": None}))
    sides = [set(read_sheet(book)["unit"].str[0]) for book in (tmp_path / "out" / "workbooks").iterdir()]
    assert sorted(sides, key=min) == [{"N"}, {"S"}]
    assert pd.read_csv(tmp_path / "out" / "totals.csv")["region"].nunique() == 2


def test_a_gap_that_grows_stays_answered_only_if_the_unit_closed():
    longer = reports("2024-02", {("S2", "2024-02"): np.nan})
    closed = screened(answered(S2=["closed", None]), longer)
    assert "S2" not in units(closed) and np.isnan(adjusted(closed, "S2", "2024-02"))
    supplied = screened(answered(S2=[None, 150]), longer)
    assert "S2" in units(supplied) and adjusted(supplied, "S2") == 150


def _south_silent(until):
    """No unit of the South reports after May 2023."""
    table = reports(until)
    return table[(table["district"] == "North") | (table["month"] <= "2023-05")]


def _gaps(s):
    return s.findings().query("kind == 'missing'")


@pytest.mark.parametrize(
    "kept",
    [
        lambda s: s.answer_log(),
        lambda s: _gaps(s).assign(answer="still checking"),
        lambda s: _gaps(s).assign(answer="still checking")[["id", "answer"]],
        lambda s: _gaps(s).assign(answer="correct", id=lambda table: table["id"] + "0"),
    ],
)
def test_a_listed_silence_stays_due_past_six_months(kept):
    log = kept(screened(table=_south_silent("2023-10"), since="last"))
    for month, silent in ("2023-11", 6), ("2024-03", 10):
        s = screened(log, _south_silent(month), since="last")
        assert _gaps(s)["last"].tolist() == [month] * 12 and "closed?" in _gaps(s)["why"].iloc[0]
        assert "12 of the 24 reports due" in str(s)
        filled = s.totals()["completed"].sum() - s.totals()["without_suspect"].sum()
        assert filled == pytest.approx(12 * silent * 200, rel=0.1)
        log = s.answer_log()


@pytest.mark.parametrize(("month", "corrected"), [("2023-07", None), ("2023-10", 0)])
def test_the_answer_closed_ends_a_silence_and_the_round_names_the_unit(month, corrected):
    before = screened(table=_south_silent(month), since="last")
    log = [
        before.answer_log(),
        _gaps(before).query("unit == 'S4'").assign(answer="closed", corrected=corrected),
    ]
    for later in month, "2023-12":
        s = screened(log, _south_silent(later), since="last")
        assert len(_gaps(s)) == 11 and "S4" not in set(_gaps(s)["unit"])
        assert "12 of the 23 reports due" in str(s) and "S4 (last report 2023-05)" in " ".join(str(s).split())
        log = s.answer_log()


def test_units_that_lapse_unlisted_are_named_while_that_is_news():
    s = screened(table=_south_silent("2023-11"), since="last")
    verdict = " ".join(str(s).split())
    assert "none was due from South" in verdict and "S1 (last report 2023-05)" in verdict
    assert {one["unit"] for one in s.summary()["completeness"][0]["no_longer_due"]} == {
        f"S{number}" for number in range(1, 13)
    }
    assert s.completeness().query("region == 'South'")["completeness"].isna().sum() == 6
    assert "last report" not in str(screened(table=_south_silent("2024-03"), since="last"))


@pytest.mark.parametrize("blank_from", ["2024-03", "2023-08"])
def test_blank_newest_periods_are_yet_to_come(blank_from):
    table = reports("2024-03", {("N5", "2023-07"): np.nan})
    cut = table[table["month"] < blank_from]
    padded = table.assign(cases=cut["cases"])
    s, plain = screened(table=padded, since="last"), screened(table=cut, since="last")
    assert _gaps(s)["id"].tolist() == _gaps(plain)["id"].tolist() != []
    assert s.summary()["completeness"] == plain.summary()["completeness"]
    pd.testing.assert_frame_equal(s.completeness(), plain.completeness())
    assert s.adjusted()["adjusted"][padded.index.difference(cut.index)].isna().all()
    assert any(f"--since {blank_from}" in note for note in s.notes)
    overdue = screened(table=padded, since=blank_from)
    assert _gaps(overdue)["last"].tolist() == [blank_from] * 24 and "0 of the 24 reports" in str(overdue)


def test_a_small_units_blank_is_no_zero_in_a_period_yet_to_come():
    table = reports("2024-02")
    table["cases"] = table["cases"].mask(table["unit"] == "N9", 1).mask(table["month"] == "2024-02")
    assert "2024-01: " in str(screened(table=table, since="last", blank="zero"))[:30]


@pytest.mark.parametrize("said", [["correct?", None], ["wrong (?)", 300], ["still checking", 300]])
def test_a_doubtful_answer_keeps_its_line_and_changes_no_total(said):
    for answers in answered(N1=said), screened(answered(N1=said)).answer_log():
        s = screened(answers)
        assert "N1" in units(s) and repr(said[0]) in s.notes[0] and s.summary()["answers"] == {"open": 1}
        pd.testing.assert_frame_equal(s.totals(), screened().totals())


def test_a_line_that_has_gone_is_not_counted_as_still_being_checked():
    waiting = answered(N1=["still checking", None], S2=["still checking", None])
    s = screened(waiting, reports(changes={("S2", "2024-01"): 200}))
    assert s.summary()["answers"] == {"open": 1, "changed": 1}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(corrected="about 50"), "'about 50' in row 2"),
        (lambda table: table.assign(corrected=-3), "0 or more"),
        (lambda table: table.drop(columns="id"), "column 'id'"),
        (lambda table: table.drop(columns=["answer", "corrected"]), "no column 'answer'"),
        (lambda table: table.assign(version=2), "later version"),
    ],
)
def test_unusable_answers_are_refused_by_name(spoil, message, tmp_path):
    spoil(answered(N1=["wrong", 1])).to_csv(tmp_path / "back.csv", index=False)
    with pytest.raises(InputError, match=f"back.csv.*{message}"):
        screened(tmp_path / "back.csv")


@pytest.mark.parametrize("name", ["answers-version-1.csv", "answers-version-1.xlsx"])
def test_answers_in_the_first_format_still_open(name):
    """These files are frozen: users keep theirs for years."""
    s = screened(FIRST_FORMAT / name)
    assert units(s) == {"N3", "S1", "S2", "S3"}
    assert (adjusted(s, "N1"), adjusted(s, "N2")) == (205, 4000)


def _n7(until, counts):
    return reports(until, {("N7", month): count for month, count in zip(MONTHS[-3:], counts, strict=False)})


def _answer_for_n7(log, table, answer, corrected=None):
    s = screened(log, table, since="last")
    line = s.findings().query("unit == 'N7'").assign(answer=answer, corrected=corrected)
    return screened([s.answer_log(), line], table, since="last")


@pytest.mark.parametrize("counts", [(1500, 2500), (np.nan, np.nan)])
def test_a_later_total_keeps_an_exact_correction(counts):
    log = _answer_for_n7(None, _n7("2024-01", counts), "wrong", 150).answer_log()
    s = _answer_for_n7(log, _n7("2024-02", counts), "wrong", 400)
    assert "N7" not in units(s) and [adjusted(s, "N7", month) for month in MONTHS[-3:-1]] == [150, 250]


def test_a_total_below_an_exact_correction_is_a_conflict():
    log = _answer_for_n7(None, _n7("2024-01", [5000]), "wrong", 500).answer_log()
    s = _answer_for_n7(log, _n7("2024-02", [5000, 6000]), "wrong", 450)
    assert "N7" in units(s) and "do not fit" in s.notes[0] and adjusted(s, "N7") == 500
    s = _answer_for_n7(s.answer_log(), _n7("2024-02", [5000, 6000]), "wrong", 700)
    assert "N7" not in units(s) and adjusted(s, "N7", "2024-02") == 200


@pytest.mark.parametrize(("whole", "january"), [(4200, 4000), (900, pytest.approx(450, rel=0.5))])
def test_a_later_total_keeps_a_confirmed_count_if_it_has_room(whole, january):
    log = _answer_for_n7(None, _n7("2024-01", [4000]), "outbreak").answer_log()
    s = _answer_for_n7(log, _n7("2024-02", [4000, 5000]), "wrong", whole)
    assert adjusted(s, "N7") == january
    assert adjusted(s, "N7") + adjusted(s, "N7", "2024-02") == pytest.approx(whole)


@pytest.mark.parametrize(
    ("answer", "corrected", "used"), [("wrong", 210, False), ("total", 210, True), ("wrong", 1500, True)]
)
def test_one_months_count_is_not_spread_over_a_shift(answer, corrected, used):
    s = _answer_for_n7(None, _shifted("2023-09"), answer, corrected)
    months = s.adjusted().query("unit == 'N7' and period >= '2023-03'")
    assert months["adjusted"].sum() == pytest.approx(corrected if used else months["reported"].sum())
    assert ("N7" in units(s)) == ("one period" in "".join(s.notes)) != used


def test_merged_months_that_are_wrong_share_their_right_total():
    table = _n7("2024-02", [0, 420])
    assert screened(table=table).findings().query("unit == 'N7'")["kind"].item() == "merged"
    assert adjusted(_answer_for_n7(None, table, "wrong", 420), "N7") == pytest.approx(210, rel=0.2)


def _log(folder, unit="N1"):
    log = pd.read_csv(folder / "out" / "answer-log.csv").dropna(subset="source").query("unit == @unit")
    return list(zip(log["answer"], log["status"], strict=True))


@pytest.mark.parametrize(("again", "count"), [(["wrong", 222], 222), (["correct"], 5000)])
def test_a_conflict_is_settled_in_the_workbook_that_asks_again(tmp_path, again, count):
    books = tmp_path / "out" / "workbooks"
    run(tmp_path, reports())
    shutil.copy(books / "North_2024-01.xlsx", books / "second opinion.xlsx")
    type_into(books / "North_2024-01.xlsx", N1=["correct"])
    type_into(books / "second opinion.xlsx", N1=["wrong", 200])
    run(tmp_path, reports("2024-02"), "--answers", books)
    earlier = read_sheet(books / "North_2024-02.xlsx").set_index("unit")["earlier"]["N1"]
    assert "2024-01: correct | 2024-01: wrong, 200" in earlier and "contradict" in earlier
    type_into(books / "North_2024-02.xlsx", N1=again)
    for answers in books, books / "second opinion.xlsx":
        found = run(tmp_path, reports("2024-02"), "--answers", answers, "--adjusted")
        assert ("N1", "2024-01") not in listed(found)
        counts = pd.read_csv(tmp_path / "out" / "adjusted.csv").set_index(["unit", "period"])["adjusted"]
        assert counts["N1", "2024-01"] == count


@pytest.mark.parametrize("edit", ["still checking", None])
def test_an_edit_withdraws_an_answer_and_an_old_copy_does_not_restore_it(tmp_path, capsys, edit):
    run(tmp_path, reports())
    book = tmp_path / "out" / "workbooks" / "North_2024-01.xlsx"
    blank, old = (tmp_path / folder / book.name for folder in ("blank", "old"))
    for copy in blank, old:
        copy.parent.mkdir()
        shutil.copy(book, copy)
        type_into(book, N1=["correct"])

    def is_listed(*files):
        flags = [word for file in files for word in ("--answers", file)]
        return ("N1", "2024-01") in listed(run(tmp_path, reports("2024-02"), *flags))

    assert not is_listed(book) and not is_listed(blank)
    type_into(book, N1=[edit])
    assert is_listed(book)
    assert "no longer used: 'correct' for N1 in 2024-01" in " ".join(capsys.readouterr().out.split())
    assert is_listed(old) and _log(tmp_path)[0] == ("correct", "withdrawn")
    type_into(book, N1=["correct"])
    assert not is_listed(book, old)


def test_a_blank_beside_a_longer_line_in_the_same_file_withdraws_nothing(tmp_path):
    path, log = tmp_path / "answers.csv", []
    for month, corrected in ("2024-01", 150), ("2024-02", None):
        table = _n7(month, [np.nan, np.nan])
        sent = screened(log, table, since="last")
        line = sent.findings().query("unit == 'N7'").assign(answer=None, corrected=corrected)
        line[["id", "answer", "corrected"]].to_csv(path, index=False)
        s = screened([sent.answer_log(), path], table, since="last")
        log = [s.answer_log()]
        assert adjusted(s, "N7") == 150


def test_closed_months_stay_not_due_after_the_unit_reopens():
    gap = [np.nan, np.nan, 200]
    log = _answer_for_n7(None, _n7("2024-01", gap), "closed").answer_log()
    north = screened(log, _n7("2024-03", gap)).completeness().query("region == 'North'")[-4:]
    assert north["active"].tolist() == [12, 11, 11, 12] and not north["missing"].any()


@pytest.mark.parametrize("said", [("wrong", 95), ("correct", None)])
def test_an_answered_report_does_not_return_as_half_of_a_swap(said):
    table = reports("2024-03", dict.fromkeys(PLANTED, 200))
    season = np.exp(1.5 * np.sin((table["month"].str[5:].astype(int) - 2) * np.pi / 6))
    table["cases"] = (table["cases"] * season).round()
    pair = (table["unit"] == "N7") & table["month"].isin(["2024-01", "2024-03"])
    table.loc[pair, "cases"] = table["cases"][pair].to_numpy()[::-1]
    assert screened(table=table).findings().query("unit == 'N7'")["kind"].tolist() == ["swapped"]
    log = _answer_for_n7(None, table[table["month"] <= "2024-01"], *said).answer_log()
    left = screened(log, table).findings().query("unit == 'N7'")
    assert left[["kind", "first"]].to_numpy().tolist() == [["low", "2024-03"]]


def test_the_reason_for_an_adjusted_count_is_the_answer_given():
    given = answered(N1=["wrong", 205], N2=["Outbreak", None], N3=["ok", None], S1=["stockout", None])
    s = screened(given, reports(changes={("N1", "2024-01"): 205}))
    reasons = s.adjusted().query("period == '2024-01'").set_index("unit")["reason"]
    assert reasons[["N1", "N2", "N3", "S1"]].tolist() == [
        "corrected in the data", "answered outbreak", "answered correct", "answered stock-out",
    ]  # fmt: skip
