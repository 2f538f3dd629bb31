"""A factor of many levels takes the absorbed route, with the results of its dense dummies."""

import pickle

import brute_force
import numpy as np
import pandas as pd
import pytest

import undue
from undue.engine.estimators.absorbed import deletion, dummies
from undue.model import estimation


@pytest.fixture(autouse=True)
def small_factors_are_absorbed(monkeypatch):
    monkeypatch.setattr(estimation, "LEAST_DUMMIES", 5)
    monkeypatch.setattr(estimation, "LEAST_CELLS", 0)


def simulated(family, seed=0, n=220, levels=14):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.standard_t(4, n), "g": rng.integers(levels, size=n)}
    )
    data["t"], data["w"] = rng.integers(3, size=n), rng.integers(1, 4, n).astype(float)
    mean = np.exp(0.2 * data.x + rng.normal(0, 0.3, levels)[data.g])
    if family == "binomial":
        data["y"] = (rng.random(n) < mean / (1 + mean)) * 1.0
    else:
        data["y"] = rng.gamma(9, mean) if family in ("gaussian", "gamma") else rng.poisson(rng.gamma(3, mean))
    data.loc[0, ["g", "y"]], data.loc[1, "x"], data.loc[data.g == 9, "w"] = (50, 1), np.nan, 0
    if family not in ("gaussian", "gamma"):
        data.loc[data.g.isin([3, 4]), "y"] = 0
        data.loc[(data.g == 4).idxmax(), "y"] = 1
    return data


def both_routes(formula, data, monkeypatch, **options):
    quick = undue.diagnose(formula, data, **options)
    with monkeypatch.context() as patch:
        patch.setattr(estimation, "LEAST_DUMMIES", 10**6)
        dense = undue.diagnose(formula, data, **options)
    assert isinstance(quick.fit, dummies.WithDummies)
    return quick, dense


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_a_factor_is_absorbed_beside_too_many_columns_for_a_quadratic(family, monkeypatch):
    monkeypatch.setattr(deletion, "MOST_GLOBAL", 0)
    monkeypatch.setattr(dummies, "LEVELS_PER_COLUMN", 2)
    quick, dense = both_routes("y ~ x + C(g) + z + C(t)", simulated(family), monkeypatch, family=family)
    pd.testing.assert_frame_equal(quick.rows(), dense.rows(), rtol=2e-5, atol=2e-6)
    np.testing.assert_allclose(quick.cooks_d_focus, dense.cooks_d_focus, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("poisson", {}),
        ("poisson", {"method": "one-step"}),
        ("negbin", {}),
        ("gamma", {"link": "log"}),
        ("binomial", {"link": "probit"}),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x + C(g) + z + C(t)", "y ~ 0 + C(g) + x"])
def test_results_equal_those_of_dense_columns(family, options, formula, monkeypatch):
    quick, dense = both_routes(formula, simulated(family), monkeypatch, family=family, weights="w", **options)
    same = {"rtol": 2e-5, "atol": 2e-6}
    pd.testing.assert_frame_equal(quick.coefficients(), dense.coefficients(), **same)
    pd.testing.assert_frame_equal(quick.rows(), dense.rows(), **same)
    pd.testing.assert_frame_equal(quick.tests(), dense.tests(), **same)
    np.testing.assert_allclose(quick.influence_function, dense.influence_function, **same)
    np.testing.assert_allclose(quick.fit.bread(), dense.fit.bread(), **same)
    np.testing.assert_allclose(np.abs(quick.fit.largest_dfbetas.values), dense.size("dfbetas"), **same)
    for by in "g", np.arange(220) % 9:
        found, expected = undue.groups(quick, by), undue.groups(dense, by)
        pd.testing.assert_frame_equal(found.dfbeta, expected.dfbeta, **same)
        np.testing.assert_allclose(found.table.cooks_d, expected.table.cooks_d, **same)
    assert repr(quick) == repr(dense)
    (columns, coef, root), expected = quick.fit.covariance_root(), dense.fit.covariance_root()
    assert columns.tolist() == expected[0].tolist()
    np.testing.assert_allclose(coef, expected[1], **same)
    np.testing.assert_allclose(root @ root.T, expected[2] @ expected[2].T, **same)
    assert "_dense" not in vars(quick.fit)


def test_a_separated_baseline_leaves_no_dummy_finite(monkeypatch):
    quick, dense = both_routes("y ~ x + C(g, ref=3)", simulated("poisson"), monkeypatch, family="poisson")
    pd.testing.assert_frame_equal(quick.coefficients(), dense.coefficients())
    pd.testing.assert_frame_equal(quick.rows(), dense.rows(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("family", "baseline"), [("gaussian", 0), ("poisson", 0), ("poisson", 3)])
def test_overturn_and_masking_refit_without_the_dummies(family, baseline, monkeypatch):
    monkeypatch.setattr("undue.analysis.overturn_refits.WIDEST_BEAM", 1)  # as for any large model
    data = simulated(family)
    data.loc[[10, 11, 12], "y"] = 90
    quick, dense = both_routes(f"y ~ x + C(g, ref={baseline})", data, monkeypatch, family=family)
    for errors in "classical", "HC1":
        found, expected = (undue.overturn(d, "x", "opposite", errors=errors) for d in (quick, dense))
        pd.testing.assert_frame_equal(found.path, expected.path, rtol=1e-6)
    found, expected = undue.masking(quick).table, undue.masking(dense).table
    assert {10, 11, 12} <= set(found.index)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    assert "_dense" not in vars(quick.fit)


def test_dummies_of_a_large_model_match_refits():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.standard_t(5, 3000), "g": rng.integers(60, size=3000)})
    data["y"] = rng.poisson(np.exp(1 + 0.2 * data.x))
    d = undue.diagnose("y ~ x + C(g)", data, family="poisson")
    x, y = d.design.x, d.design.y
    coef = brute_force.fit(x, y, "poisson", "log")[0]
    for row in np.argsort(-d.cooks_d)[[0, 40, 500]]:
        change = (
            coef - brute_force.fit(np.delete(x, row, 0), np.delete(y, row), "poisson", "log", start=coef)[0]
        )
        np.testing.assert_allclose(d.dfbeta[row], change, atol=1e-7 * np.abs(change).max())


def test_a_vast_table_of_dummies_is_never_made_unasked(monkeypatch, tmp_path):
    monkeypatch.setattr(dummies, "MOST_TABLED", 100)
    quick, dense = both_routes("y ~ x + C(g)", simulated("poisson"), monkeypatch, family="poisson")
    rows = quick.rows()
    assert repr(quick) == repr(dense)
    undue.explain(quick, 5)
    assert not {"dfbeta", "dfbetas"} & quick.fit._cache.keys()
    assert [name for name in rows if name.startswith("dfbetas_")] == ["dfbetas_Intercept", "dfbetas_x"]
    np.testing.assert_allclose(rows.largest_dfbetas.abs(), dense.size("dfbetas"), rtol=1e-5)
    assert rows.flagged.equals(dense.rows().flagged)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(quick)).dfbetas, dense.dfbetas, rtol=1e-5, atol=1e-6)
    assert undue.masking(quick).table.index.equals(undue.masking(dense).table.index)


def test_a_predictor_that_the_levels_determine_is_aliased_as_in_r():
    data = simulated("gaussian").assign(size=lambda table: table.g**2)
    statuses = undue.diagnose("y ~ size + C(g)", data).coefficients().set_index("term").status
    assert statuses[statuses != "ok"].to_dict() == {"C(g)[T.50]": "aliased"}
