"""Week systems, quarters and other calendars, against published dates and pandas."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import undue
from undue.errors import InputError
from undue.files.periods import first_period, is_period, parse_periods
from undue.surveillance.assemble import build_panels


def read(values, heading="period", **options):
    return parse_periods(pd.Series(values, range(1, len(values) + 1), name=heading), **options)


def spans(periods):
    calendar = periods.span
    return [f"{start} {end}" for start, end in zip(calendar.start, calendar.end, strict=True)]


@pytest.mark.parametrize(
    ("name", "label", "span"),
    [
        ("2026SunW20", "2026-W20", "2026-05-17 2026-05-23"),
        ("2025FriW1", "2025-W01", "2025-01-03 2025-01-09"),
        ("2017WedW1", "2017-W01", "2017-01-04 2017-01-10"),
        ("2017ThuW1", "2017-W01", "2016-12-29 2017-01-04"),
        ("2017SatW1", "2017-W01", "2016-12-31 2017-01-06"),
        ("2025SunW53", "2025-W53", "2025-12-28 2026-01-03"),
        ("22W1", "2022-W01", "2022-01-03 2022-01-09"),
        ("SE 10/2024", "2024-W10", "2024-03-04 2024-03-10"),
        ("Week 1 - 2024-01-01 - 2024-01-07", "2024-W01", "2024-01-01 2024-01-07"),
        ("Week 1 2020-12-26 - 2021-01-01", "2021-W01", "2020-12-26 2021-01-01"),
        ("2016Q3", "2016-Q3", "2016-07-01 2016-09-30"),
        ("July - September 2016", "2016-Q3", "2016-07-01 2016-09-30"),
        ("Jul to Sep 2016", "2016-Q3", "2016-07-01 2016-09-30"),
        ("3er trimestre de 2016", "2016-Q3", "2016-07-01 2016-09-30"),
        ("T3 2016", "2016-Q3", "2016-07-01 2016-09-30"),
        ("2016NovQ1", "2016-Q1", "2015-11-01 2016-01-31"),
        ("November 2015 - January 2016", "2016-Q1", "2015-11-01 2016-01-31"),
        ("Enero 2021", "2021-01", "2021-01-01 2021-01-31"),
        ("setiembre de 2021", "2021-09", "2021-09-01 2021-09-30"),
        ("dic-21", "2021-12", "2021-12-01 2021-12-31"),
        # Ethiopia's New Year is 11 September, or the 12th before a Gregorian leap year.
        ("Meskerem 2015", "2022-09", "2022-09-11 2022-10-10"),
        ("መስከረም 2016", "2023-09", "2023-09-12 2023-10-11"),
        ("Pagume 2015", "2023-08P", "2023-09-06 2023-09-11"),
        # Nepal's New Year 2080 was 14 April 2023, and its financial year began on 17 July.
        ("Baisakh 2080", "2023-04", "2023-04-14 2023-05-14"),
        ("साउन २०८०", "2023-07", "2023-07-17 2023-08-17"),
    ],
)
def test_a_period_keeps_its_name_and_has_its_real_dates(name, label, span):
    periods = read([name])
    assert (periods.names.item(), periods.labels.item(), spans(periods)) == (name, label, [span])
    assert is_period(name)


@pytest.mark.parametrize("heading", ["2012", "2012BiW3", "Malaria", "Under 5", "201260"])
def test_headings_that_are_no_period(heading):
    assert not is_period(heading)


def test_six_digits_are_weeks_by_their_heading_or_their_numbers():
    codes = [202400 + week for week in range(1, 21)]
    assert read(codes[:12], "Epi week").frequency == "weekly"
    assert read(codes[:12]).frequency == "monthly"
    assert read(codes).labels[-1] == "2024-W20"
    assert spans(read([202401], "MMWR_week")) == ["2023-12-31 2024-01-06"]
    with pytest.raises(InputError, match="'202431' in row 13 is not in the calendar"):
        read([*codes[:12], 202431])


def test_a_week_53_tells_the_system():
    def two_columns(pairs):
        table = pd.DataFrame(pairs, columns=["year", "week"])
        return parse_periods(table["week"], table["year"])

    mmwr = two_columns([(25, 52), (25, 53), (26, 1)])
    assert mmwr.labels.tolist() == ["2025-W52", "2025-W53", "2026-W01"]
    assert mmwr.first_days.astype(str).tolist() == ["2025-12-21", "2025-12-28", "2026-01-04"]
    assert "Sunday" in mmwr.notes[0]
    every_year = two_columns([(2022, 52), (2022, 53), (2023, 1), (2023, 53)])
    assert spans(every_year)[1:3] == ["2022-12-31 2022-12-31", "2023-01-01 2023-01-07"]


def test_statas_weeks_start_again_each_new_year():
    days = [date(year, 1, 1) + timedelta(weeks=week) for year in (2020, 2021) for week in range(52)]
    periods = read(pd.to_datetime(days))
    assert periods.labels.tolist() == [f"{year}-W{week:02}" for year in (2020, 2021) for week in range(1, 53)]
    assert spans(periods)[51] == "2020-12-23 2020-12-31"
    assert periods.names[0] == "2020-01-01"


def test_the_heading_says_whether_a_date_starts_or_ends_its_week():
    sundays = ["2026-03-01", "2026-03-08"]
    assert spans(read(sundays, "week_start"))[1] == "2026-03-08 2026-03-14"
    for heading in ("week_end", "WeekEnding", "end.date", "fecha fin"):
        assert spans(read(sundays, heading))[1] == "2026-03-02 2026-03-08"


def test_a_short_week_moves_those_after_it():
    names = ["Week 7 2025-02-12 - 2025-02-18", "Week 8 2025-02-19 - 2025-02-24"]
    periods = read([*names, "Week 10 2025-03-04 - 2025-03-10"])
    assert periods.span.labels.tolist() == ["2025-W07", "2025-W08", "2025-W09", "2025-W10"]
    assert periods.span.names[2] == "Week 9 2025-02-25 - 2025-03-03"


@settings(max_examples=40, derandomize=True)
@given(st.dates(date(1990, 1, 1), date(2024, 1, 1)), st.integers(1, 58), st.integers(-2, 2), st.booleans())
def test_drifting_dates_are_consecutive_weeks(first, at, slip, lasting):
    moved = [week >= at if lasting else week == at for week in range(60)]
    days = [first + timedelta(7 * week + slip * moved[week]) for week in range(60)]
    periods = read(days)
    assert periods.first_days.tolist() == days
    assert (np.diff(periods.ordinals) == 1).all()
    assert periods.labels.tolist() == sorted(set(periods.labels))


@pytest.mark.parametrize("weekday", ["Wed", "Thu", "Fri", "Sat", "Sun"])
def test_codes_and_dates_give_the_same_weeks(weekday):
    starts = pd.date_range("2013-06-01", "2026-06-01", freq=f"W-{weekday.upper()}")
    middles = starts + pd.Timedelta(days=3)
    codes = [f"{day.year}{weekday}W{(day.day_of_year + 6) // 7}" for day in middles]
    assert read(codes).first_days.tolist() == starts.date.tolist()
    assert read(codes).labels.tolist() == read(starts).labels.tolist()
    assert read(codes).calendar.month.tolist() == middles.month.tolist()


def test_quarters_from_dates_and_from_two_columns():
    quarters = pd.period_range("2019Q3", periods=6, freq="Q")
    expected = quarters.strftime("%Y-Q%q").tolist()
    assert read(quarters.start_time).labels.tolist() == read(quarters.end_time).labels.tolist() == expected
    two = parse_periods(pd.Series(quarters.year, name="year"), pd.Series(quarters.quarter, name="quarter"))
    assert (two.labels.tolist(), two.calendar.per_year) == (expected, 4)


@pytest.mark.parametrize(
    "names",
    [
        ["2025SunW52", "2025SunW53", "2026SunW1"],
        ["2024W8", "2024W9", "2024W10"],
        ["202311", "202312", "202401"],
        ["Diciembre 2020", "Enero 2021", "Febrero 2021"],
        ["Nov-15", "Dec-15", "Jan-16"],
        ["24/12/2023", "31/12/2023", "07/01/2024", "14/01/2024"],
        ["Nehase 2014", "Meskerem 2015", "Tikemet 2015"],
        ["October - December 2020", "January - March 2021", "April - June 2021"],
    ],
)
def test_a_period_without_a_row_is_named_like_the_others(names):
    assert read([names[0], *names[2:]]).span.names.tolist() == names


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2012Sep", "2013Sep"], "'2012Sep' in row 1 is a financial year"),
        (["2010/11", "2011/12"], "financial year"),
        (["2012/2013"], "financial year"),
        (["April 2012 - March 2013"], "not a quarter"),
        (["2012S1", "2012S2"], "half a year"),
        (["2026SunW1", "2026W2"], "'2026W2' in row 2 starts on another weekday"),
        (["2026SunW52", "2026SunW53"], "no week 53 of 2026"),
        (["207801", "207802"], "--calendar nepali"),
        (["Baisakh 2150"], "not in the calendar"),
        (["201512", "201513"], "--calendar ethiopian"),
        (["Meskerem 2015", "October 2022"], "'October 2022' in row 2 is in the Gregorian calendar"),
        ([f"2012-{month:02}-{day}" for month in (1, 2, 3) for day in (10, 20, 28)], "neither weekly nor"),
        (["2021-02", "2021-03", "2102-04", "2021-05"], "'2102-04' in row 3 is far from"),
        (["2021W1", "2021W2", "2012W3", "2021W4", "2021W5"], "'2012W3' in row 3 is far from"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        read(values)


def test_a_long_break_is_no_slip_and_a_near_stray_gets_a_note():
    months = [f"{year}-{month:02}" for year in (2005, 2015, 2016) for month in range(1, 13)]
    assert read(months).notes == ()
    assert "'2013-04' in row 25" in read([*months[12:], "2013-04"]).notes[0]


def test_the_calendar_comes_from_the_option_or_from_names_beside_the_codes():
    assert spans(read(["208001"], calendar="Nepali")) == ["2023-04-14 2023-05-14"]
    assert read(["208001"], calendar="gregorian").labels.item() == "2080-01"
    table = pd.DataFrame({"periodid": [201501], "periodname": "Meskerem 2015", "orgunitname": "A", "n": 1})
    calendar = build_panels(table)[0].calendar
    assert (calendar.names.item(), calendar.year.item(), calendar.month.item()) == ("Meskerem 2015", 2022, 9)


def test_a_nepali_year_has_each_gregorian_month_once():
    months = read(range(208001, 208013), calendar="nepali").calendar.month
    assert months.tolist() == [*range(4, 13), 1, 2, 3]


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"year": 2020, "quarter": "Q1"}, "2020-Q1"),
        ({"year": 2020, "quarter": "Q1", "date": "2020-02-01"}, "2020-02"),
        ({"year": 2020, "week": "Week 10", "start": "2020-03-02"}, "2020-W10"),
        ({"year": 2020, "epiweek": 202010}, "2020-W10"),
        ({"year": 2080, "month": "साउन"}, "2023-07"),
        ({"start_date": "2020-02-01"}, "2020-02"),
    ],
)
def test_usual_headings_need_no_flag(columns, label):
    table = pd.DataFrame([{"unit": "A", "cases": 1, **columns}])
    assert build_panels(table)[0].calendar.labels.item() == label


@pytest.mark.parametrize("years", [(2079, 2080), (2022, 2023)])
def test_populations_by_year_in_either_calendar(years):
    table = pd.DataFrame({"unit": "A", "period": ["Shrawan 2079", "Shrawan 2080"], "cases": 1})
    units = pd.DataFrame({"unit": "A", "year": years, "population": [100, 200]})
    assert build_panels(table, units=units)[0].population[0, [0, -1]].tolist() == [100, 200]


def test_rain_by_iso_week_joins_the_sunday_week_that_it_overlaps():
    table = pd.DataFrame({"unit": "A", "period": ["2026SunW1", "2026SunW2"], "cases": 1})
    units = pd.DataFrame({"unit": "A", "period": ["2026W1", "2026W2", "2026W3"], "rain": [1, 2, 3]})
    assert build_panels(table, units=units, rainfall="rain")[0].covariates["rain"].tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("names", "since", "position"),
    [
        (["2026SunW1", "2026SunW9"], "2026W3", 2),
        (["2026SunW1", "2026SunW9"], "2026-01-11", 1),
        (["2020Q1", "2021Q4"], "2020Q3", 2),
        (["2020Q1", "2021Q4"], "2020-06", 1),
        (["2020-01", "2020-12"], "2020Q2", 3),
        (["Meskerem 2015", "Sene 2015"], "hidar 2015", 2),
        (["Meskerem 2015", "Sene 2015"], "201503", 2),
        (["Meskerem 2015", "Sene 2015"], "2022-11", 2),
        (["Meskerem 2015", "Sene 2015"], "2022-11-05", 1),
    ],
)
def test_since(names, since, position):
    assert first_period(read(names).span, since) == position


def test_quarters_are_screened_with_their_season():
    names = [f"{year}Q{quarter}" for year in range(2016, 2022) for quarter in range(1, 5)]
    mean = np.resize([1500, 1100, 500, 700], len(names))
    counts = np.random.default_rng(1).negative_binomial(60, 60 / (60 + mean), (20, len(names)))
    counts[3, 10] = 1500  # usual in a first quarter, but this is a third
    table = pd.DataFrame({"unit": np.repeat(range(20), len(names)), "period": names * 20})
    review = undue.screen(table.assign(cases=counts.ravel())).review()
    assert review[["unit", "period", "period_name"]].iloc[0].tolist() == [3, "2018-Q3", "2018Q3"]
    assert len(review) < 0.02 * counts.size
