"""With `by`, each group's result is that of the group alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import undue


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
    try:
        together = undue.diagnose(f"y ~ {right}", data, family=family, by="site")
    except undue.InputError:
        return
    assert together.rows().index.equals(data.index)
    for _, part in data.groupby("site"):
        try:
            alone = undue.diagnose(f"y ~ {right}", part, family=family)
        except undue.InputError as error:
            # Whether a factor is an ID is judged on the whole table.
            assert "ok" not in together.status[part.index] or "looks like an ID" in str(error)
        else:
            assert list(together.status[part.index]) == list(alone.status)
            assert_allclose(together.cooks_d[part.index], alone.cooks_d, rtol=1e-5, atol=1e-9)
