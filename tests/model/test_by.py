"""With `by`, each group's result is that of the group alone."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import undue
from undue.model import own_columns
from undue.show.plot.terms import predictor_axis


def panel():
    random = np.random.default_rng(3)
    n = 200
    site = random.choice(list("pqrs"), n)
    data = pd.DataFrame(
        {"site": site, "x": random.normal(size=n) * np.where(site == "p", 5, 1) + (site == "q") * 9}
    )
    data["kind"] = random.choice(list("abc"), n)
    data.loc[(site == "p") & (data.kind == "a"), "kind"] = "c"  # lacks the baseline
    data.loc[(site == "q") & (data.kind == "b"), "kind"] = "c"  # lacks another level
    data["y"] = random.negative_binomial(3, 0.2, n).astype(float)
    data.loc[(site == "r") & (data.kind == "a"), "y"] = np.nan  # has the baseline in dropped rows only
    data.loc[[5, 50], "x"] = np.nan
    data.loc[7, "site"] = None
    return data


@pytest.mark.parametrize("family", ["gaussian", "negbin"])
@pytest.mark.parametrize(
    "right",
    ["kind * scale(x)", "0 + kind + poly(x, 3)", "ns(x, 3) + kind", "bs(x, df=4)", "I(x > median(x))"],
)
def test_each_group_equals_the_group_alone(right, family):
    data = panel()
    together = undue.diagnose(f"y ~ {right}", data, family=family, by="site")
    coefficients = together.coefficients().dropna(subset="estimate")
    assert together.status[7] == "missing"
    for site, rows in data.groupby("site"):
        alone = undue.diagnose(f"y ~ {right}", rows, family=family)
        assert list(together.status[rows.index]) == list(alone.status)
        for name in ["hat", "cooks_d", "dffits", "covratio"]:
            assert_allclose(getattr(together, name)[rows.index], getattr(alone, name), rtol=1e-5, atol=1e-9)
        shared = [list(together.design.columns).index(name) for name in alone.design.columns]
        assert_allclose(together.dfbetas[rows.index][:, shared], alone.dfbetas, rtol=1e-5, atol=1e-7)
        ours, expected = coefficients[coefficients.site == site], alone.coefficients()
        assert list(ours.term) == list(expected.term)
        assert_allclose(ours[["estimate", "std_error"]], expected[["estimate", "std_error"]], rtol=1e-6)


@pytest.mark.parametrize("right", ["scale(x)", "poly(x, 2)", "ns(x, 2)", "bs(x)"])
def test_a_degenerate_group_does_not_stop_the_others(right):
    data = panel()
    data.loc[data.site == "s", "x"] = 0.1
    data.loc[data.site == "r", "x"] = np.nan
    data.loc[0, "site"] = "single"
    together = undue.diagnose(f"y ~ {right}", data, by="site")
    assert together.status[0] != "ok"
    assert set(together.status[data.site == "r"]) == {"missing"}
    for site, formula in [("p", f"y ~ {right}"), ("s", "y ~ 1")]:
        rows = data[data.site == site]
        assert_allclose(together.cooks_d[rows.index], undue.diagnose(formula, rows).cooks_d, rtol=1e-6)


def test_a_factor_nested_in_the_groups():
    site = np.repeat(np.arange(10), 8)
    data = pd.DataFrame({"site": site, "ward": site * 2 + np.arange(80) % 2, "y": np.sin(np.arange(80.0))})
    together = undue.diagnose("y ~ C(ward)", data, by="site")
    assert_allclose(together.cooks_d[-8:], undue.diagnose("y ~ C(ward)", data[-8:]).cooks_d)


def test_groups_from_several_columns_or_an_array():
    data = panel().dropna().rename_axis("site")
    joined = data.site + data.kind
    expected = undue.diagnose("y ~ x", data.assign(both=joined), by="both").cooks_d
    for by in (
        ["site", "Kind"],
        data[["site", "kind"]],
        ["site", data.kind.to_numpy()],
        joined,
        joined.to_numpy(),
        list(joined),
        joined[::-1],
    ):
        assert_allclose(undue.diagnose("y ~ x", data, by=by).cooks_d, expected)


CELLS = st.sampled_from([0.0, 0.0, 1.0, 1.0, 2.0, 5.0, 40.0, np.nan])
ROWS = st.tuples(CELLS, CELLS, st.sampled_from(["a", "b", "c", None]), st.sampled_from("pq"))


@settings(max_examples=60)
@given(
    st.lists(ROWS, max_size=20),
    st.sampled_from(["1", "x + g", "0 + g:x", "scale(x)", "poly(x, 2)", "ns(x, 2)", "bs(x, 4)"]),
    st.sampled_from(["gaussian", "poisson"]),
)
def test_degenerate_tables_give_our_error_or_the_groups_own_results(rows, right, family):
    data = pd.DataFrame(rows, columns=["y", "x", "g", "site"])
    alone = {site: attempt(f"y ~ {right}", part, family=family) for site, part in data.groupby("site")}
    together = attempt(f"y ~ {right}", data, family=family, by="site")
    if isinstance(together, undue.InputError):
        assert all(isinstance(result, undue.InputError) for result in alone.values())
        assert str(together).startswith(("The table has no rows", "No row is complete", "No group can be"))
        return
    assert together.rows().index.equals(data.index)
    for site, result in alone.items():
        inside = (data.site == site).to_numpy()
        if isinstance(result, undue.InputError):
            assert "ok" not in together.status[inside]
        else:
            assert list(together.status[inside]) == list(result.status)
            assert_allclose(together.cooks_d[inside], result.cooks_d, rtol=1e-5, atol=1e-9)


def attempt(*arguments, **options):
    try:
        return undue.diagnose(*arguments, **options)
    except undue.InputError as error:
        return error


def districts(facilities, months=12):
    """Simulated reports, in no order, from districts with these numbers of facilities."""
    random = np.random.default_rng(8)
    district = np.repeat(np.arange(len(facilities)), facilities).repeat(months)
    rows = np.arange(len(district))
    data = pd.DataFrame({"district": district, "facility": [f"F{at:05}" for at in rows // months]})
    data = data.assign(x=random.normal(size=len(rows)), quarter=rows % 4, wet=rows % 3 == 0)
    data["y"] = random.poisson(np.exp(3 + 0.2 * data.x)) + 60 * (rows % 97 == 0)
    return data.sample(frac=1, random_state=1)


def assert_as_alone(together, data, district, **options):
    inside = (data.district == district).to_numpy()
    alone = undue.diagnose(together.design.formula, data[inside], **options)
    lines = together.coefficients().query("district == @district").drop(columns="district")
    assert_frame_equal(lines.reset_index(drop=True), alone.coefficients(), rtol=1e-6)
    assert_frame_equal(together.group(district).rows(), alone.rows(), rtol=1e-6)
    rows = together.rows()[inside]
    shared = rows.columns.intersection(alone.rows().columns)
    assert_frame_equal(rows[shared], alone.rows()[shared], rtol=1e-5, atol=1e-7)
    assert rows.filter(regex="^dfbetas_").drop(columns=shared, errors="ignore").isna().all(axis=None)
    for name in "n", "rank", "deviance", "r_squared", "n_flagged":
        assert together.summary()[district][name] == pytest.approx(alone.summary()[name])
    return alone


UNEQUAL = [2, 30, 1, 3, 9]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "right", ["facility + poly(x, 2)", "x * facility", "0 + facility:wet + x", "facility * wet + C(quarter)"]
)
def test_groups_of_unequal_width(right, family):
    data = districts(UNEQUAL)
    together = undue.diagnose(f"y ~ {right}", data, family=family, by="district")
    together = pickle.loads(pickle.dumps(together))
    for district in range(len(UNEQUAL)):
        alone = assert_as_alone(together, data, district, family=family)
        own = [together.design.columns.index(name) for name in alone.design.columns]
        assert_allclose(
            together.dfbeta[data.district == district][:, own], alone.dfbeta, rtol=1e-5, atol=1e-7
        )


@pytest.mark.parametrize("facilities", [UNEQUAL, [3, 3, 4]])
def test_follow_ups_name_each_groups_own_terms(facilities):
    data = districts(facilities)
    # The default focus follows the whole table's levels, and so would differ between the two.
    together = undue.diagnose("y ~ facility + x", data, by="district", focus="x")
    mask = data.facility.isin(data.groupby("district").facility.min()) | (data.y > 60)
    both, clusters = undue.compare(together, mask).coefficients, undue.groups(together, "facility")
    hidden = undue.masking(together).table
    for district in 1, 0:
        part = data[data.district == district]
        alone, row = undue.diagnose("y ~ facility + x", part, focus="x"), part.y.idxmax()
        lines = both[both.district == district].drop(columns="district").reset_index(drop=True)
        assert_frame_equal(lines, undue.compare(alone, mask).coefficients)
        expected = undue.groups(alone, "facility")
        assert_frame_equal(clusters.table.loc[district].iloc[:, :4], expected.table.iloc[:, :4])
        assert_frame_equal(clusters.dfbetas.loc[district][expected.dfbetas.columns], expected.dfbetas)
        assert_frame_equal(undue.explain(together, row).coefficients, undue.explain(alone, row).coefficients)
        assert undue.explain(together, row).findings[1:] == undue.explain(alone, row).findings[1:]
        assert set(hidden.index[hidden.district == district]) == set(undue.masking(alone).table.index)


def test_plots_find_a_term_in_each_group():
    data = districts(UNEQUAL)
    together = undue.diagnose("y ~ facility + x", data, by="district")
    assert_allclose(predictor_axis(together, "x").values, data.x)
    assert "DFBETAS of x" in undue.plot.dfbetas(together, "x").get_title("left")


def test_thousands_of_levels_take_little_memory():
    data = districts([10] * 600, months=4)
    tracemalloc.start()
    together = undue.diagnose("y ~ x + facility", data, by="district")
    rows, text = together.rows(), str(together)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # a column for each facility would take 1,150 MB
    assert "Fitted 600 of 600 groups" in text
    assert list(rows.filter(regex="^dfbetas_")) == ["dfbetas_Intercept", "dfbetas_x"]
    alone = assert_as_alone(together, data, 599)
    most, lines = np.abs(alone.dfbetas).argmax(axis=1), rows[rows.district == 599]
    assert_allclose(lines.largest_dfbetas, alone.dfbetas[np.arange(40), most])
    assert list(lines.largest_dfbetas_term) == [alone.design.columns[at] for at in most]


def test_an_interaction_of_two_large_nested_factors():
    data = districts([2] * 80)
    data["nurse"] = data.district * 2 + data.wet
    together = undue.diagnose("y ~ facility * C(nurse)", data, by="district")
    assert_as_alone(together, data, 41)


def test_the_limits_apply_to_each_group():
    data = districts([3, 3, 3])
    data["facility"] = data.facility.where(data.district != 2, "R" + data.index.astype(str))
    together = undue.diagnose("y ~ x + facility", data, by="district")
    assert set(together.status[data.district == 2]) == {"too_few_rows"}
    assert "36 levels" in together.summary()[2]["notes"][-1]
    assert_as_alone(together, data, 1)
    with pytest.raises(undue.InputError, match="looks like an ID"):
        together.group(2)
    with pytest.raises(undue.InputError, match=r"No group can be fitted.*looks like an ID"):
        undue.diagnose("y ~ C(x)", data, by="district")
    with pytest.raises(undue.InputError, match="In group 1, facility needs 5,000 columns"):
        undue.diagnose("y ~ facility", districts([2, 5001], months=2), by="district")


def test_long_ids_in_an_arrow_column_keep_every_digit():
    ids = [None, *(2**60 + at % 4 for at in range(1, 40))]
    table = pa.table({"id": pa.array(ids), "x": np.arange(40.0), "y": np.sin(np.arange(40.0))})
    together = undue.diagnose("y ~ x", table, by="id")
    assert list(together.summary()) == [2**60 + at for at in range(4)]
    assert together.rows()["id"].tolist()[1:] == ids[1:]


def test_the_report_on_groups_of_unequal_width(tmp_path, monkeypatch):
    monkeypatch.setattr(own_columns, "LISTED_CELLS", 0)
    monkeypatch.setattr(own_columns, "LISTED_COLUMNS", 0)
    together = undue.diagnose("y ~ facility + x", districts(UNEQUAL), by="district")
    undue.report(together, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "5 of 5 fitted" in page
    assert "facility[T.F00003]" in page


def test_rows_without_a_group_are_named_in_a_note():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=20), "y": rng.normal(size=20), "site": ["a", "b"] * 10})
    table.loc[[3, 8], "site"] = None
    (note,) = undue.diagnose("y ~ x", table, by="site").notes
    assert "missing site" in note and "rows 3, 8" in note
