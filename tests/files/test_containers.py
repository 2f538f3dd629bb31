"""A column has the same type from every container, and an ID keeps every digit."""

import csv
import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pyreadstat
import pytest
from click.testing import CliRunner
from saved_forms import PANEL, text, workbook

import undue
from undue.cli import app
from undue.errors import InputError
from undue.files.tables import as_frame, is_date_column, numeric_column, read_table, typed_column

ROWS = 24
Y = np.random.default_rng(2).normal(size=ROWS).round(3)
FILES = ["csv", "xlsx", "parquet", "dta", "sav"]
FOLDERS = ["folder", "hive"]
IN_MEMORY = ["pandas", "pandas on Arrow", "polars", "arrow", "mapping"]


def contain(table, container, folder):
    """An Arrow table in another container. Hive splits it by its column x."""
    path = folder / f"table.{container}"
    cells = [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    match container:
        case "csv":
            path.write_bytes(text(cells))
        case "xlsx":  # Excel's numbers have 15 digits, so longer ones are typed as text
            long = [[str(c) if isinstance(c, int) and abs(c) > 1e15 else c for c in row] for row in cells]
            path.write_bytes(workbook(Data=long))
        case "parquet":
            pq.write_table(table, path)
        case "dta":
            pyreadstat.write_dta(_for_statistics(table), path)
        case "sav":
            pyreadstat.write_sav(_for_statistics(table), path)
        case "folder":
            path.mkdir()
            for start in range(0, len(table), 9):
                pq.write_table(table.slice(start, 9), path / f"{start}.parquet")
        case "hive":
            pyarrow.dataset.write_dataset(
                table, path, format="parquet", partitioning=["x"], partitioning_flavor="hive"
            )
        case "pandas":
            return table.to_pandas(integer_object_nulls=True)
        case "pandas on Arrow":
            return table.to_pandas(types_mapper=pd.ArrowDtype)
        case "polars":
            return pl.from_arrow(table)
        case "arrow":
            return table
        case "mapping":
            return table.to_pydict()
        case "dask":
            # Left to itself, Dask turns Python objects into text, and text of digits is a factor.
            with dask.config.set({"dataframe.convert-string": not pa.types.is_decimal(table["x"].type)}):
                return dd.from_pandas(table.to_pandas(), npartitions=2)
    return path


def _for_statistics(table):
    """Stata and SPSS have only floats, dates and text."""
    kind = table["x"].type
    if pa.types.is_decimal(kind):
        table = table.set_column(0, "x", table["x"].cast(pa.float64()))
    elif kind in (pa.int64(), pa.uint64()):
        table = table.set_column(0, "x", table["x"].cast(pa.string()))
    return table.to_pandas()


def with_blank(values, kind=None):
    cells = [*(values * ROWS)[: ROWS - 1], None]
    return cells, pa.table({"x": pa.array(cells, kind), "y": Y})


def least_squares(*columns):
    return np.linalg.lstsq(np.column_stack([np.ones(ROWS - 1), *columns]), Y[:-1])[0]


def estimates(formula, data):
    return undue.diagnose(formula, data).coefficients()["estimate"].to_numpy()


DAYS = [date(2024, 1, 1), date(2024, 1, 8), date(2024, 3, 1)]
TIMES = [datetime(2024, 1, 1), datetime(2024, 1, 1, 6), datetime(2024, 1, 3, 12)]
NUMBERS = {
    "dates": (DAYS, None, [19723, 19730, 19783]),
    "times": (TIMES, None, [19723, 19723.25, 19725.5]),
    "decimals": ([Decimal("1.25"), Decimal("2.50"), Decimal("7.10")], None, [1.25, 2.5, 7.1]),
    "wide decimals": ([Decimal(1), Decimal(2), Decimal(7)], pa.decimal128(38, 0), [1, 2, 7]),
    "bytes": ([1, 20, 100], pa.int8(), [1, 20, 100]),
    "truth": ([True, False, False], None, [1, 0, 0]),
}


@pytest.mark.parametrize("container", [*FILES, *FOLDERS, *IN_MEMORY, "dask"])
@pytest.mark.parametrize("kind", NUMBERS)
def test_one_slope_from_every_container(tmp_path, kind, container):
    values, arrow_type, numbers = NUMBERS[kind]
    data = contain(with_blank(values, arrow_type)[1], container, tmp_path)
    np.testing.assert_allclose(estimates("y ~ x", data), least_squares((numbers * ROWS)[: ROWS - 1]), 1e-6)


@pytest.mark.parametrize("container", [*FILES, *FOLDERS, *IN_MEMORY, "dask"])
def test_codes_with_leading_zeros_are_a_factor(tmp_path, container):
    cells, table = with_blank(["10", "01", "07"])
    expected = least_squares(*(np.array(cells[:-1]) == code for code in ("07", "10")))
    np.testing.assert_allclose(estimates("y ~ x", contain(table, container, tmp_path)), expected)


IDS = {
    "int64": ([2**53 + step for step in (0, 1, 2, 3)], pa.int64()),
    "negative": ([-(2**60) + step for step in (0, 1, 2, 3)], pa.int64()),
    "uint64": ([2**63 + step for step in (0, 1, 2, 3)], pa.uint64()),
    "digits": ([f"{10**24 + step}" for step in (0, 1, 2, 3)], None),
    "zeros": (["0007", "007", "07", "7"], None),
}


@pytest.mark.parametrize("container", [*FILES, *FOLDERS, *IN_MEMORY])
@pytest.mark.parametrize("kind", IDS)
def test_ids_stay_apart_as_levels_and_as_groups(tmp_path, kind, container):
    ids, arrow_type = IDS[kind]
    data = contain(with_blank(ids, arrow_type)[1], container, tmp_path)
    terms = undue.diagnose("y ~ 0 + factor(x)", data).coefficients()["term"]
    assert len(terms) == 4
    assert all(any(str(one) in term for term in terms) for one in ids)
    if container not in FOLDERS:
        assert set(map(str, undue.diagnose("y ~ 1", data, by="x").groups)) == set(map(str, ids))


def written(path, name):
    with path.open(encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.mark.parametrize("container", ["csv", "parquet", "folder"])
@pytest.mark.parametrize("kind", IDS)
def test_ids_reach_the_written_results(tmp_path, kind, container):
    cells, table = with_blank(*IDS[kind])
    source, out = str(contain(table, container, tmp_path)), tmp_path / "out"
    expected = ["" if cell is None else str(cell) for cell in cells]
    for flag in ["--id"] if container == "folder" else ["--id", "--by"]:
        run = CliRunner().invoke(app, ["fit", source, "y ~ 1", flag, "x", "--out", str(out), "--no-report"])
        assert run.exit_code == 0, run.output
        if container == "folder":
            ids = pq.read_table(out / "rows.parquet")["x"].cast(pa.string()).fill_null("").to_pylist()
        else:
            ids = written(out / "rows.csv", "x")
        assert ids == expected
        for row in json.loads((out / "summary.json").read_text())["most_influential"]:
            assert str(row["labels"]["x"] or "") == expected[row["labels"]["row"] - 1]


@pytest.mark.parametrize("kind", IDS)
def test_ids_as_the_units_of_a_screening(tmp_path, kind):
    ids, arrow_type = IDS[kind]
    reports = pa.table({"x": pa.array([one for one in ids for _ in range(30)], arrow_type)})
    reports = reports.append_column("month", [PANEL["month"].tolist()]).append_column("n", [PANEL["cases"]])
    people = pa.table({"x": pa.array([*ids, None], arrow_type), "region": list("abcde")})
    source, units = contain(reports, "csv", tmp_path), contain(people, "parquet", tmp_path)
    flags = ["--unit", "x", "--cases", "n", "--units", str(units), "--out", str(tmp_path / "out")]
    run = CliRunner().invoke(app, ["screen", str(source), *flags, "--no-report"])
    assert run.exit_code == 0, run.output
    found = zip(*(written(tmp_path / "out" / "units.csv", name) for name in ("unit", "region")), strict=True)
    assert dict(found) == dict(zip(map(str, ids), "abcd", strict=True))


@pytest.mark.parametrize("long", [2**53 + 1, 2**70 + 1])
@pytest.mark.parametrize("blank", ["", "NA"])
def test_a_long_id_that_comes_late_in_a_file(saved, long, blank):
    frame = read_table(saved("id,y\n" + "7,1\n" * 1500 + f"{blank},1\n{long},1\n"))
    assert str(frame["id"].iloc[-1]) == str(long)


def test_categories_keep_their_meaning(tmp_path):
    doses = pd.DataFrame({"x": pd.Categorical([10, 5, 20] * 8), "y": Y})
    doses.to_parquet(tmp_path / "doses.parquet")
    doses.to_parquet(tmp_path / "doses", partition_cols=["x"])
    names = pl.DataFrame({"x": pl.Series(["b", "a", "c"] * 8, dtype=pl.Categorical), "y": Y})
    names.write_parquet(tmp_path / "names.parquet")
    means = Y.reshape(-1, 3).mean(axis=0)
    expected = [means[1], means[0] - means[1], means[2] - means[1]]
    for data in (doses, names, *(tmp_path / name for name in ("doses.parquet", "doses", "names.parquet"))):
        np.testing.assert_allclose(estimates("y ~ x", data), expected)


def test_types_that_only_one_library_has():
    ids = [2**70, None, 2**70 + 1]
    odd = pl.DataFrame({"id": pl.Series(ids, dtype=pl.Int128), "o": pl.Series(list("aba"), dtype=pl.Object)})
    assert as_frame(odd).to_dict("list") == {"id": ids, "o": list("aba")}
    grades = pa.table({"x": pd.Categorical(["high", "low"], ["low", "high"])})
    on_arrow = grades.to_pandas(types_mapper=pd.ArrowDtype)
    assert as_frame(on_arrow)["x"].cat.categories.tolist() == ["low", "high"]
    assert isinstance(on_arrow["x"].dtype, pd.ArrowDtype)


def test_what_pandas_saves_beside_its_columns(tmp_path):
    months = pd.period_range("2020-01", periods=3, freq="M")
    frame = pd.DataFrame({"month": months, "wait": [timedelta(hours=12)] * 3})
    for index in (pd.RangeIndex(4, 7, name="id"), pd.Index([4, 5, 6], name="id")):
        frame.set_axis(index).to_parquet(tmp_path / "a.parquet")
        read = read_table(tmp_path / "a.parquet")
        assert read["id"].tolist() == [4, 5, 6]
        assert read["month"].tolist() == list(months)
        assert numeric_column(read, "wait").tolist() == [0.5] * 3
    labelled = pa.table(pd.DataFrame({"y": [1.0, 2, 4]}, index=list("abc")))
    assert undue.diagnose("y ~ 1", labelled).rows().index.tolist() == list("abc")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-02", "2024-01-31"],
        ["2024/1/2", "2024/1/31"],
        ["2024-01-02T02:00:00+02:00", "2024-01-31T00:00:00Z"],
        ["02/01/2024", "31/01/2024"],
        ["2.1.2024", "31.1.2024"],
        ["1/2/24", "1/31/24"],
        ["02jan2024", "31jan2024"],
        ["2-Jan-24", "31-Jan-24"],
        ["January 2, 2024", "January 31, 2024"],
    ],
)
def test_dates_as_people_write_them(cells):
    assert is_date_column(pd.Series(cells))
    np.testing.assert_array_equal(
        typed_column(pd.DataFrame({"day": [*cells, "NA"]}), "day"), [19724, 19753, np.nan]
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"], "'01/02/2024' in row 0 could have its day or its month first"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon' in row 2"),
        (["2024-01-02", "2024-02-30"], "'2024-02-30' in row 1"),
    ],
)
def test_dates_in_doubt_are_refused(cells, message):
    with pytest.raises(InputError, match=rf"{message}.*C\(day\)"):
        typed_column(pd.DataFrame({"day": cells}), "day")
