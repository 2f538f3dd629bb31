"""The analyses against R's frozen answers: see r/freeze.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undue

HERE = Path(__file__).parent / "r"
DATA, R = pd.read_csv(HERE / "data.csv"), json.loads((HERE / "answers.json").read_text())
MODELS = {
    "gaussian": ("y ~ x + z + g", {}),
    "weighted": ("y ~ x + z + g", {"weights": "w"}),
    "crossed": ("y ~ x * g + poly(z, 2)", {}),
    "no_intercept": ("y ~ 0 + x + z + w", {}),
    **{
        family: ("count ~ x + z + g", {"family": family, "exposure": "pop"})
        for family in ("poisson", "quasipoisson", "negbin")
    },
    "binomial": ("wins ~ x + z + g", {"family": "binomial", "trials": "tries"}),
    "probit": ("won ~ x + z + g", {"family": "binomial", "link": "probit"}),
    "gamma": ("y ~ x + z + g", {"family": "gamma"}),
}


def fitted(name):
    formula, options = MODELS[name]
    return undue.diagnose(formula, DATA, **options)


@pytest.mark.parametrize("name", MODELS)
def test_vif_equals_car(name):
    assert_allclose(undue.collinearity(fitted(name)).table["vif"], R["vif"][name], rtol=1e-6)


@pytest.mark.parametrize("baseline", [4, 6, 8])
def test_gvif_of_mtcars_is_the_same_for_any_baseline(baseline):
    cars = pd.read_csv(HERE / "mtcars.csv")
    cars["cyl"] = pd.Categorical(cars["cyl"], sorted({4, 6, 8}, key=lambda level: level != baseline))
    table = undue.collinearity(undue.diagnose("mpg ~ C(cyl) + hp + am", cars)).table
    assert_allclose(table["vif"], [5.48692, 4.23890, 1.66865], atol=1e-5)
    assert table["df"].tolist() == [2, 1, 1]
    assert_allclose(table["sqrt_vif"], table["vif"] ** [0.25, 0.5, 0.5])


def test_centred_vif_equals_that_of_centred_data():
    table = undue.collinearity(undue.diagnose("y ~ x * z + I(x^2) + I(x^3)", DATA)).table
    assert_allclose(table["vif_centred"], R["vif_centred"], rtol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_robust_errors_equal_sandwich(name):
    for kind, options in (("hc1", {"errors": "HC1"}), ("clustered", {"cluster": "site"})):
        path = undue.overturn(fitted(name), "x", max_share=0.02, **options).path
        assert_allclose(path["std_error"][0], R[kind][name], rtol=1e-6)


@pytest.mark.parametrize("name", R["robust"])
def test_robust_fit_equals_rlm_and_glmrob(name):
    result, theirs = undue.compare(fitted(name), 4, robust=True), R["robust"][name]
    assert result.robust.converged
    assert_allclose(result.coefficients["estimate_robust"], theirs["estimate"], atol=1e-6)
    assert_allclose(result.coefficients["std_error_robust"], theirs["std_error"], rtol=1e-6)
    assert_allclose(result.robust.weights, theirs["weights"], atol=1e-6)
    assert_allclose(np.sqrt(result.robust.dispersion), theirs.get("scale", 1), rtol=1e-6)


def test_box_cox_power_equals_mass():
    assert_allclose(undue.compare(fitted("gaussian"), 4, transform="boxcox").power, R["power"], atol=1e-3)


@pytest.mark.parametrize("name", ["weighted", "no_intercept"])
def test_box_cox_power_maximises_the_likelihood(name):
    """MASS::boxcox ignores weights, and rescales a response whose model has no intercept."""
    d, powers = fitted(name), np.linspace(-2, 2, 4000)
    root, y = np.sqrt(DATA["w"].to_numpy() ** (name == "weighted"))[:, None], DATA["y"].to_numpy()[:, None]
    rest = np.linalg.lstsq(d.design.x * root, (y**powers - 1) / powers * root)[1]
    likelihood = -len(y) / 2 * np.log(rest) + (powers - 1) * np.log(y).sum()
    assert_allclose(undue.compare(d, 4, transform="boxcox").power, powers[likelihood.argmax()], atol=1.5e-3)


def test_outlier_test_equals_car():
    assert_allclose(undue.outlier_test(fitted("weighted"))["p_value"], R["outlier_p"], rtol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_masking_finds_the_cluster_that_cooks_distance_misses_in_hbk(seed):
    hbk = pd.read_csv(HERE / "hbk.csv").set_axis(range(1, 76))
    d = undue.diagnose("Y ~ X1 + X2 + X3", hbk)
    assert hbk.index[d.flags["cooks_d"]].tolist() == [2, 7, 11, 12, 13, 14]
    assert undue.masking(d, seed=seed).rows == list(range(1, 11))
