"""The outlier test with `by` in every kind of model, and where robust errors free the variance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import undue
from benchmarks.studies.robust_outliers import rates, simulate


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    z, noise, error = rng.normal(size=(3, 240))
    table = pd.DataFrame({"half": np.arange(240) % 2, "site": np.arange(240) // 20, "z": z, "x": z + noise})
    table["y"] = table.x + rng.normal(size=12)[table.site] + error
    table["count"] = rng.poisson(np.exp(2 + 0.3 * table.x))
    table["sales"] = np.rint(1e6 * rng.gamma(4, np.exp(0.3 * table.x)))
    table.loc[5, ["y", "count", "sales"]] = 40, 200, 9e7
    return table


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x | site", "gaussian"),
        ("count ~ x | site", "poisson"),
        ("y ~ 1 | x ~ z", "gaussian"),
        ("y ~ x + (1 | site)", "gaussian"),
    ],
)
def test_each_group_is_tested_as_if_it_were_alone(panel, formula, family):
    d = undue.diagnose(formula, panel, family=family, by="half")
    tested = undue.outlier_test(d)
    for _, rows in panel.groupby("half"):
        alone = undue.outlier_test(undue.diagnose(formula, rows, family=family))
        assert_allclose(tested.loc[rows.index, "p_bonferroni"], alone["p_bonferroni"], rtol=1e-6)
    assert undue.explain(d, 5).outlier
    assert undue.plot.qq(d).collections


@pytest.mark.parametrize("right", ["x", "x | site"])
@pytest.mark.parametrize("unit", [1, 1e6, 1e9])
def test_a_poisson_model_of_money_has_the_same_outliers_in_any_unit(panel, right, unit):
    scaled = panel.assign(sales=panel.sales / unit)
    d = undue.diagnose(f"sales ~ {right}", scaled, family="poisson", cluster="site")
    quasi = undue.diagnose(f"sales ~ {right}", panel, family="quasipoisson")
    assert np.flatnonzero(undue.outlier_test(d).outlier).tolist() == [5]
    for row in 5, 6:
        found = undue.explain(d, row)
        assert found.influential == (row == 5)
        assert_allclose(found.values["cooks_d"], quasi.cooks_d[row], rtol=1e-5)
        assert_allclose(found.coefficients["shift"], -d.dfbeta[row] / d.coefficients().std_error, rtol=1e-5)


def test_true_counts_keep_the_poisson_tail_under_robust_errors(panel):
    plain, robust = (
        undue.diagnose("count ~ x", panel.drop(5), family="poisson", errors=errors)
        for errors in (None, "HC3")
    )
    assert_allclose(undue.outlier_test(robust).p_value, undue.outlier_test(plain).p_value)


def test_a_row_that_was_not_tested_is_not_cleared(panel):
    d = undue.diagnose("Surv(sales, half) ~ x", panel, family="cox")
    assert "not been tested as an outlier" in " ".join(str(undue.explain(d, d.cooks_d.argmin())).split())


def test_zeros_among_amounts_are_judged_alike_in_any_unit(panel):
    sales = panel.sales.where(panel.index % 10 != 3, 0)
    whole, millions = (
        undue.diagnose("sales ~ x", panel.assign(sales=sales / unit), family="poisson", errors="HC1")
        for unit in (1, 1e6)
    )
    assert_allclose(undue.outlier_test(whole).p_value, undue.outlier_test(millions).p_value, rtol=1e-5)
    assert_allclose(whole.summary()["max_cooks_p"], millions.summary()["max_cooks_p"], rtol=1e-5)


def test_sampling_weights_do_not_divide_the_variance(panel):
    weighted = panel.assign(w=np.random.default_rng(0).lognormal(0, 1.5, 240))
    d = undue.diagnose("y ~ z", weighted, sampling_weights="w")
    theirs = smf.ols("y ~ z", panel).fit().outlier_test()["bonf(p)"]
    assert_allclose(undue.outlier_test(d).p_bonferroni, theirs, rtol=1e-6)
    assert_allclose(undue.explain(d, 5).values["p_bonferroni"], theirs[5], rtol=1e-6)
    assert_allclose(undue.explain(d, 5).values["cooks_d"], d.cooks_d[5])
    assert undue.masking(d).table.index.tolist() == [5]


def test_one_gross_error_does_not_reject_the_models_variance(panel):
    theirs = smf.ols("y ~ x", panel).fit().outlier_test()["bonf(p)"]
    ours = undue.outlier_test(undue.diagnose("y ~ x", panel, errors="HC3"))
    assert_allclose(ours.p_bonferroni, theirs, rtol=1e-6)


@pytest.mark.parametrize(
    "case", ["weights, equal variance", "variance follows z", "variance follows |z|", "Poisson, gamma errors"]
)
def test_a_variance_that_robust_errors_disown_raises_few_alarms(case):
    alarms, under_its_own, power = rates(case, n=400, sets=8)
    assert alarms <= 0.25 < under_its_own
    assert power >= 0.5


def test_a_row_is_judged_by_its_own_cluster_where_they_differ():
    alarms, under_its_own, _ = rates("variance differs by unit", n=400, sets=8)
    assert alarms <= 0.25 < under_its_own
    data, law = simulate(np.random.default_rng(0), "variance differs by unit", 400)
    quiet = law.std().argmin()
    data.loc[quiet, "y"] += 40 * law.std()[quiet]
    d = undue.diagnose("y ~ x + z | unit", data, cluster="unit")
    found = undue.outlier_test(d)
    assert found.index[found.outlier].tolist() == [quiet]
    assert undue.explain(d, quiet).values["p_bonferroni"] == found.p_bonferroni[quiet]
