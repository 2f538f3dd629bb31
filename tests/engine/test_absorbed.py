"""Absorbed factors against plain refits with dummies, on simulated unbalanced panels."""

import brute_force
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize

import undue
from undue.engine.estimators.absorbed import deletion
from undue.engine.estimators.absorbed.model import OF_ROWS
from undue.engine.linalg.factors import Elimination, Factors

CASES = [
    ("gaussian", "identity"),
    ("gaussian", "log"),
    ("poisson", "log"),
    ("poisson", "sqrt"),
    ("quasipoisson", "log"),
    ("negbin", "log"),
    ("gamma", "inverse"),
    ("gamma", "log"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("quasibinomial", "cloglog"),
]


def panel(seed, family, n=160, sizes=(14, 5, 3)):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.standard_t(6, n), "o": rng.normal(0, 0.01, n)})
    signal = 0.2 * data.x - 0.1 * data.z
    for name, size in zip("fgh", sizes, strict=True):
        data[name] = rng.permutation(
            np.append(np.arange(3 * size) % size, rng.integers(size, size=n - 3 * size))
        )
        signal += rng.normal(0, 0.2, size)[data[name]]
    data["w"] = rng.integers(1, 4, n) * (10.0 if "binomial" in family else 1.0)
    mean = 12 * np.exp(signal)
    if "binomial" in family:
        data["y"] = rng.binomial(data.w.astype(int), 1 / (1 + np.exp(-signal))) / data.w
    elif family in ("gaussian", "gamma"):
        data["y"] = rng.gamma(30, mean / 30)
    else:
        data["y"] = rng.poisson(rng.gamma(6, mean / 6))
    return data


def with_dummies(data, factors):
    """x and z, and then a basis for the dummies."""
    dummies = np.hstack([pd.get_dummies(data[name]).to_numpy(float) for name in factors])
    return np.hstack([data[["x", "z"]], linalg.orth(dummies)])


def plain_fit(data, factors, family, link, near=None):
    x, k = with_dummies(data, factors), None if family == "negbin" else np.inf
    offset = data.o.to_numpy() * (link != "inverse")
    arguments = data.y.to_numpy(float), family.removeprefix("quasi"), link, data.w.to_numpy(), offset
    return x, *brute_force.fit(x, *arguments, k=k, near=near)


@pytest.mark.parametrize(("family", "link"), CASES)
@pytest.mark.parametrize("factors", ["f", "fg", "fgh", "wide"])
def test_rows_and_clusters_match_refits_with_dummies(family, link, factors, monkeypatch):
    if factors in ("f", "fg"):  # by the route of a large table
        monkeypatch.setattr(deletion, "LEAST_WORK", 0)
    seed = CASES.index((family, link))
    data = panel(seed, family, 260, (36, 33, 3)) if factors == "wide" else panel(seed, family)
    factors = factors.replace("wide", "fg")
    offset = None if link == "inverse" else "o"
    formula = f"y ~ x + z | {' + '.join(factors)}"
    d = undue.diagnose(formula, data, family=family, link=link, weights="w", offset=offset)
    x, coef, k = plain_fit(data, factors, family, link)
    np.testing.assert_allclose(d.coefficients().estimate, coef[:2], rtol=1e-7)
    assert d.summary()["rank"] == x.shape[1]

    def change(gone):
        return coef[:2] - plain_fit(data[~np.asarray(gone)], factors, family, link, k)[1][:2]

    def close(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max(), rtol=0)

    for row in [*np.argsort(-d.cooks_d)[:2], 0]:
        close(d.dfbeta[row], change(data.index == row))
    for clusters in data.f, data.g, data.index // 2:
        close(d.fit.without(np.asarray(clusters)).dfbeta[1], change(clusters == 1))


@pytest.mark.parametrize(("family", "link"), [CASES[0], CASES[4], CASES[5], CASES[6], CASES[9]])
@pytest.mark.parametrize("method", ["exact", "one-step"])
def test_every_measure_is_that_of_the_fit_with_dummies(family, link, method):
    data = panel(3, family)
    data.loc[5, "f"], data.loc[7, "x"], data.loc[9, "w"] = 99, np.nan, 0
    data.loc[5, "y"] = data.y.median()
    options = {"family": family, "link": link, "weights": "w", "method": method}
    d = undue.diagnose("y ~ x + z | f + g", data, **options)
    dense = undue.diagnose("y ~ x + z + C(f) + C(g)", data, **options)
    assert list(d.status) == list(dense.status)
    for name in OF_ROWS:
        np.testing.assert_allclose(d.measure(name), dense.measure(name), rtol=1e-5, err_msg=name)
    for name in "dfbeta", "dfbetas", "influence_function":
        np.testing.assert_allclose(d.measure(name), dense.measure(name)[:, 1:3], rtol=1e-4, atol=1e-8)
    np.testing.assert_allclose(d.tests().statistic, dense.tests().statistic[:2], rtol=1e-6)
    covariance = dense.inference.covariance[0, 1:3, 1:3]
    np.testing.assert_allclose(d.cooks_d, np.vecdot(d.dfbeta @ np.linalg.inv(covariance), d.dfbeta) / 2, 1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_rank_and_leverage_of_sparse_and_overlapping_factors(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(20, 120)
    codes = [rng.integers(rng.integers(1, n), size=n) for _ in range(1 + seed % 3)]
    if seed % 2:
        codes.append(codes[0] // 3 if seed % 4 == 1 else codes[0] - codes[-1] + n)  # nested; a cohort
    weights = np.exp(rng.normal(0, 2, n))
    dummies = np.hstack([np.eye(each.max() + 1)[each] for each in codes])
    basis = linalg.orth(dummies * np.sqrt(weights)[:, None])
    effects = Elimination(Factors(codes), weights)
    assert effects.rank == basis.shape[1]
    np.testing.assert_allclose(effects.variances() * weights, np.vecdot(basis, basis), atol=1e-9)
    values = rng.normal(size=(2, n))
    scaled = values * np.sqrt(weights)
    np.testing.assert_allclose(
        effects.residuals(values) * np.sqrt(weights), scaled - scaled @ basis @ basis.T, atol=1e-8
    )


def test_leverage_beside_a_second_factor_of_several_hundred_levels():
    codes = np.random.default_rng(0).integers([[400], [300]], size=(2, 1500))
    basis = linalg.orth(np.hstack([np.eye(400)[each] for each in codes]))
    np.testing.assert_allclose(Elimination(Factors(codes)).variances(), np.vecdot(basis, basis), atol=1e-9)


def awkward_binary_panel(seed):
    """Small and sparse, so that many rows are fitted all but exactly."""
    rng = np.random.default_rng(seed)
    n = rng.integers(40, 260)
    levels = rng.integers(3, n // 3)
    data = pd.DataFrame({"x": rng.standard_t(3, n), "z": (rng.random(n) < rng.choice([0.04, 0.5])) * 1.0})
    data["f"] = (levels * rng.random(n) ** 2).astype(int)
    data["g"], data["h"] = rng.integers(rng.choice([3, 8, n // 5]), size=n), rng.integers(3, size=n)
    data["w"] = rng.choice([0, 1, 2, 5.0], n, p=[0.03, 0.5, 0.3, 0.17])
    odds = np.exp(np.clip(0.3 * data.x, -2, 2) + rng.normal(0, 0.5, levels)[data.f] + rng.choice([-1, 0, 2]))
    return data.assign(y=(rng.random(n) < odds / (1 + odds)) * 1.0)


def overlapping_by_linear_programme(data):
    """The rows that no direction of recession moves."""
    data = data[data.w > 0]
    signed = np.hstack([data[["x", "z"]], *(pd.get_dummies(data[name]) for name in "fg")]).astype(float)
    signed *= np.where(data.y > 0, 1, -1)[:, None]
    n, p = signed.shape
    bounds = [(None, None)] * p + [(0, 1)] * n
    found = optimize.linprog(
        np.r_[np.zeros(p), -np.ones(n)], np.c_[-signed, np.eye(n)], np.zeros(n), bounds=bounds
    )
    return data.index[found.x[p:] < 0.5].tolist()


@pytest.mark.parametrize("link", ["cloglog", "probit"])
def test_a_refit_finds_separated_rows_whose_scores_had_vanished_before(link):
    data = awkward_binary_panel(121)
    d = undue.diagnose("y ~ x + z | f + g", data, family="binomial", link=link, weights="w")
    assert np.flatnonzero(d.fit.used).tolist() == overlapping_by_linear_programme(data)
    for row in [46, *np.flatnonzero(d.fit.used)[::6]]:
        refit = d.fit.refit(np.array([row]))
        assert np.flatnonzero(refit.used).tolist() == overlapping_by_linear_programme(data.drop(row))
    assert d.status[46] == "no_refit"  # without it, z runs to infinity


@pytest.mark.parametrize("seed", [19, 30, 36])
def test_a_heavy_tailed_link_reaches_the_peak_of_the_fit_with_dummies(seed):
    data, options = awkward_binary_panel(seed), {"family": "binomial", "link": "cauchit", "weights": "w"}
    d = undue.diagnose("y ~ x + z | f + g", data, method="one-step", **options)
    dense = undue.diagnose("y ~ x + z + C(f) + C(g)", data, method="one-step", **options)
    np.testing.assert_allclose(d.coefficients().estimate, dense.coefficients().estimate[1:3], rtol=1e-6)
    assert list(d.status) == list(dense.status)
    assert ("several peaks" in repr(d.notes)) == ("several peaks" in repr(dense.notes))


@pytest.mark.parametrize(("family", "usual"), [("binomial", 1), ("poisson", 0)])
def test_a_row_that_separates_the_only_level_in_which_a_regressor_varies_has_no_refit(family, usual):
    rng, n = np.random.default_rng(0), 1500  # enough for deletion by levels
    data = pd.DataFrame({"x": rng.normal(size=n), "z": 0.0, "f": np.arange(n) // 10})
    data["y"] = rng.integers(2, size=n)
    data.loc[:9, "y"], data.loc[:9, "z"] = usual, np.arange(10) - 4.2
    data.loc[4, "y"] = 1 - usual
    d = undue.diagnose("y ~ x + z | f", data, family=family)
    assert d.status[4] == "no_refit" and d.status[3] == "ok"


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("gamma", "inverse"), ("gamma", "identity")]
)
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_results_do_not_depend_on_the_unit_of_the_response(family, link, unit):
    data = panel(1, family).assign(ban=lambda table: (table.index < 2) * 1)
    if family == "poisson":
        data.loc[data.ban == 1, "y"] = 0
    options = {"family": family, "link": link, "errors": "HC1"}
    d, scaled = (
        undue.diagnose("y ~ x + ban | f + g", data.assign(y=data.y * by), **options) for by in (1, unit)
    )
    assert list(scaled.status) == list(d.status)
    change = {"log": 1, "inverse": 1 / unit, "identity": unit}[link]
    np.testing.assert_allclose(scaled.dfbeta / change, d.dfbeta, atol=1e-6 * np.nanmax(np.abs(d.dfbeta)))


def test_a_row_that_outweighs_its_level_is_not_alone_in_it():
    data = panel(0, "gaussian")
    data.loc[data.f == data.f[0], "w"] = 1e-12
    data.loc[0, "w"] = 1.0
    d = undue.diagnose("y ~ x + z | f", data, weights="w")
    others = data[1:].query(f"f == {data.f[0]}")
    slopes = d.coefficients().estimate.to_numpy()
    miss = data.y[0] - others.y.mean() - (data.loc[0, ["x", "z"]] - others[["x", "z"]].mean()) @ slopes
    assert d.status[0] == "ok" and d.press_resid[0] == pytest.approx(miss, rel=1e-3)


def test_rows_far_out_in_opposite_tails_hold_each_other_and_are_not_separated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "f": np.arange(200) // 20})
    data["y"] = (rng.logistic(size=200) < 2 * data.x) * 1.0
    data.loc[200], data.loc[201] = (-14, 10, 0), (40, 10, 1)
    d = undue.diagnose("y ~ x | f", data, family="binomial", method="one-step")
    assert "separated" not in set(d.status)


def test_a_fit_is_found_where_most_rows_are_far_out_in_a_tail():
    data = awkward_binary_panel(283)
    d = undue.diagnose("y ~ x + z | f + g", data, family="binomial", link="probit", weights="w")
    assert np.flatnonzero(d.fit.used).tolist() == overlapping_by_linear_programme(data)


def test_an_event_study_says_when_its_baseline_is_not_the_one_asked_for():
    data = panel(0, "gaussian").assign(treated=lambda table: table.f % 2)
    idle = undue.diagnose("y ~ treated:C(g, ref=2) | f + g", data)
    assert any("2 is not its baseline" in note and "add the term treated." in note for note in idle.notes)
    meant = undue.diagnose("y ~ treated + treated:C(g, ref=2) | f + g", data)
    assert not any("baseline" in note for note in meant.notes)
    x = np.column_stack([data.treated * (data.g == level) for level in (0, 1, 3, 4)])
    expected = np.linalg.lstsq(np.hstack([x, with_dummies(data, "fg")[:, 2:]]), data.y)[0][:4]
    np.testing.assert_allclose(meant.coefficients().estimate[-4:], expected)
    with pytest.raises(undue.InputError, match=r"treated \+ treated:C\(year, ref=2010\)"):
        undue.diagnose("y ~ i(g, treated, ref=2) | f + g", data)
