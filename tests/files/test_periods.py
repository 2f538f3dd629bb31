"""Periods, against pandas' and the standard library's calendars."""

import contextlib
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from undue.errors import InputError
from undue.files.periods import parse_periods


def column(values, name="when"):
    return pd.Series(values, index=range(1, len(values) + 1), name=name)


def labels(values, **options):
    return parse_periods(column(values), **options).labels.tolist()


@pytest.mark.parametrize(
    "value",
    [
        *(
            "2012-02",
            "2012/2",
            "2012.02",
            "201202",
            201202,
            201202.0,
            "2012M02",
            "2012m2",
            "02/2012",
            "2-2012",
        ),
        *("2012-02-29", "20120229", "2012/02/01", "2012-02-01 00:00:00", "2012-02-01T06:00:00.000Z"),
        *("29/02/2012", "2/29/2012", "29.02.12", "2/29/2012 12:00 AM", "29-Feb-12", "February 1st, 2012"),
        *(
            "Feb-12",
            "Feb 2012",
            " FEBRUARY  2012",
            "2012 Feb",
            "Fevereiro 2012",
            "fev/12",
            "fevereiro de 2012",
        ),
        *("Février 2012", "févr.-12", "1er février 2012", 40940, "40968"),
        *(date(2012, 2, 3), pd.Timestamp("2012-02-01", tz="Africa/Maputo"), pd.Period("2012-02")),
    ],
)
def test_spellings_of_a_month(value):
    assert labels([value]) == ["2012-02"]


@pytest.mark.parametrize(
    "value",
    [
        *("2020W1", "2020-W01", "2020 w1", "W1 2020", "Week 1, 2020", "Semana 1 2020", "2020SunW1"),
        *("Week 1 2019-12-30 - 2020-01-05", pd.Period("2020-01-01", "W")),
    ],
)
def test_spellings_of_a_week(value):
    assert labels([value]) == ["2020-W01"]


@pytest.mark.parametrize(
    "names",
    [
        "Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec",
        "Janeiro Fevereiro Março Abril Maio Junho Julho Agosto Setembro Outubro Novembro Dezembro",
        "jan fev mar abr mai jun jul ago set out nov dez",
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "1 02 3 4 5 6 7 8 9 10 11 12",
    ],
)
def test_a_year_column_and_a_month_column_in_either_order(names):
    years, months = column([2015] * 12, "year"), column(names.split(), "month")
    expected = [f"2015-{month:02}" for month in range(1, 13)]
    assert parse_periods(years, months).labels.tolist() == expected
    assert parse_periods(months, years).labels.tolist() == expected


def test_weeks_run_on_across_a_year_of_53():
    periods = parse_periods(column(["2020W52", "2020W53", "2021W1"]))
    assert np.diff(periods.ordinals).tolist() == [1, 1]
    assert periods.calendar.month[periods.positions].tolist() == [12, 12, 1]
    assert periods.first_days.astype(str).tolist() == ["2020-12-21", "2020-12-28", "2021-01-04"]
    two = parse_periods(column([2020, 2020, 2021], "year"), column([52, 53, 1], "Epi week"))
    assert two.ordinals.tolist() == periods.ordinals.tolist()
    with pytest.raises(InputError, match="week 53 of 2021"):
        parse_periods(column([2021], "year"), column([53], "week"))


def test_the_whole_column_settles_day_and_month():
    assert labels(["01/02/2012", "15/03/2012"]) == ["2012-02", "2012-03"]
    assert labels(["01/02/2012", "03/15/2012"]) == ["2012-01", "2012-03"]
    assert labels(["01/01/2012", "01/02/2012", "01/03/2012"]) == ["2012-01", "2012-02", "2012-03"]
    assert labels(["01/01/2012", "02/01/2012", "03/01/2012"]) == ["2012-01", "2012-02", "2012-03"]
    with pytest.raises(InputError, match=r"'01/02/2012' in row 1 could be 01 February.*--date-order"):
        labels(["01/02/2012", "03/04/2012"])
    assert labels(["01/02/2012", "03/04/2012"], date_order="mdy") == ["2012-01", "2012-03"]


def test_units_may_date_a_month_on_different_days():
    days = ["2012-01-05", "2012-02-03", "2012-01-06", "2012-02-07"]
    assert labels(days, units=np.array([0, 0, 1, 1])) == ["2012-01", "2012-02"] * 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2012-01", "2012Q1"], "'2012Q1' in row 2 is a quarter, but"),
        (["2012April"], "is a financial year"),
        ([2012], "give --time twice"),
        (["2012-01", "2012-13"], "'2012-13' in row 2 is not in the calendar"),
        (["2021W53"], "not in the calendar"),
        ([2012.1], "not a month"),
        ([1, 2, 3], "'1' in row 1 has no year"),
        (["15-Jan"], "not a month"),
        (["2012-01", None], "no period in row 2"),
        (["2012-01", "2012W5"], "is a week, but '2012-01' in row 1 is not"),
        (["13/01/2012", "01/14/2012"], "'13/01/2012' in row 1 has the day first"),
        (["2012-01-01", "2012-01-02", "2012-01-03"], "Sum daily reports"),
    ],
)
def test_refusals_name_the_value_and_its_row(values, message):
    with pytest.raises(InputError, match=message):
        labels(values)


STYLES = st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y%m%d"])
DAYS = st.dates(date(1970, 1, 1), date(2045, 1, 1))


@given(DAYS, STYLES)
def test_mondays_give_their_iso_weeks(first, style):
    first -= timedelta(first.weekday())
    days = [first + timedelta(7 * week) for week in range(12)]
    assert labels([day.strftime(style) for day in days]) == [f"{day:%G-W%V}" for day in days]


@given(DAYS, STYLES, st.sampled_from(["MS", "ME"]))
def test_monthly_dates_give_their_months(first, style, day):
    days = pd.date_range(first, periods=14, freq=day)
    assert labels(days.strftime(style).tolist()) == days.strftime("%Y-%m").tolist()


PIECES = [*"0123-/. WwQMT:,²٣", "2012", "9999", "0000", "31", "13", "jan", "Fév", "week", "SunW", "April"]
MALFORMED = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.text(max_size=12),
    st.floats(),
    st.integers(),
    st.none(),
)


@settings(max_examples=400)
@given(st.lists(MALFORMED, min_size=1, max_size=3), st.booleans())
def test_malformed_text_gives_a_period_or_our_error(values, two_columns):
    cells = pd.Series(values, dtype=object, name="when")
    with contextlib.suppress(InputError):
        periods = parse_periods(cells, pd.Series(2012, cells.index, name="year") if two_columns else None)
        assert len(periods.labels) == len(values)
        assert all(re.fullmatch(r"(18|19|20|21)\d\d-(W?\d\d|Q\d)", label) for label in periods.labels)
        assert labels(periods.labels.tolist()) == periods.labels.tolist()
