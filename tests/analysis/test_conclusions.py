"""Conclusions are by term, on the focus, and under the model's own errors. The data are simulated."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import undue
from benchmarks.studies.conclusions import false_alarms, power


def words(result):
    return " ".join(str(result).split())


def trial(seed=0, sites=12, size=10):
    """Sites are treated whole. The last has an effect of the opposite sign."""
    rng = np.random.default_rng(seed)
    site = np.arange(sites).repeat(size)
    t, x = site % 2, rng.normal(size=len(site))
    y = 0.8 * t + 0.3 * x + rng.normal(0, 0.15, sites)[site] + rng.normal(0, 0.4, len(site))
    return pd.DataFrame(
        {"site": site, "t": t, "x": x, "y": y - 2.2 * (site == sites - 1), "wave": np.arange(len(site)) % 5}
    )


def clustered(data, formula="y ~ t + x"):
    return smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": data["site"]}, use_t=True)


def test_a_change_that_only_clustered_errors_show():
    data = trial()
    rest = data[data["site"] != 11]
    assert undue.compare(undue.diagnose("y ~ t + x", data), data["site"] == 11).changes == []
    found = undue.compare(undue.diagnose("y ~ t + x", data, cluster="site"), {"site": 11})
    assert_allclose(found.coefficients["p_value"], clustered(data).pvalues, rtol=1e-6)
    assert_allclose(found.coefficients["p_value_without"], clustered(rest).pvalues, rtol=1e-6)
    assert found.changes[0].startswith("t gains significance")
    assert "without site 11 (10 rows)" in words(found)
    assert "clustered by site" in words(found)


def test_clusters_are_named_by_values_or_as_they_print():
    data = trial()
    d = undue.diagnose("y ~ t + x", data)
    assert undue.compare(d, {"site": ["3", 4.0]}).rows == list(range(30, 50))
    assert undue.compare(d, {"site": 3, "wave": 1}).rows == [31, 36]
    for wrong, message in [
        ({"site": 12}, "no site 12"),
        ({"sit": 1}, "site"),
        ({}, "names no row"),
        ({"site": 2, "t": 1}, "No row has"),
    ]:
        with pytest.raises(undue.InputError, match=message):
            undue.compare(d, wrong)


def test_overturn_inherits_the_errors_of_a_risk_ratio():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"t": np.arange(240) % 2, "age": rng.normal(size=240)})
    data["y"] = (np.arange(240) // 2 < np.where(data["t"], 96, 78)) * 1

    def theirs(rows):
        return smf.glm("y ~ t + age", rows, family=sm.families.Poisson()).fit(cov_type="HC0").pvalues["t"]

    d = undue.diagnose("y ~ t + age", data, family="poisson", errors="HC0")
    found = undue.overturn(d, "t", "significance")
    assert theirs(data) < 0.05 < found.p_value
    assert_allclose(
        found.path["p_value"].iloc[[0, -1]], [theirs(data), theirs(data.drop(found.rows))], rtol=1e-5
    )
    assert "not significant to begin with" in words(
        undue.overturn(d, "t", "significance", errors="classical")
    )


@pytest.mark.parametrize(
    "options",
    [
        {"errors": "HC3"},
        {"cluster": ["site", "wave"]},
        {"cluster": "site", "errors": "jackknife"},
        {"sampling_weights": "w", "cluster": "site", "strata": "t"},
    ],
)
@pytest.mark.parametrize("drop", [None, "site"])
def test_the_last_step_of_overturn_is_a_fit_to_the_rows_left(options, drop):
    data = trial(1, size=5).assign(w=lambda rows: 1 + rows["wave"])
    data.loc[7, "x"] = np.nan
    found = undue.overturn(
        undue.diagnose("y ~ t + x", data, **options), "x", "opposite", drop=drop, max_share=0.2
    )
    assert len(found.path) > 2
    steps = found.path[found.path["removed"] == np.arange(len(found.path))]  # of one unit each
    gone = (data.index if drop is None else data["site"]).isin(steps["row"][1:])
    refit = undue.diagnose("y ~ t + x", data[~gone], **options).coefficients().iloc[2]
    names = ["estimate", "std_error", "p_value"]
    assert_allclose(steps[names].iloc[-1], refit[names].astype(float), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_overturn_finds_the_fewest_clusters(seed):
    data = trial(seed, sites=8, size=4).eval("y = y + 2.2 * (site == 7) + 0.1 * x")
    found = undue.overturn(undue.diagnose("y ~ x", data, cluster="site"), "x", "significance", drop="site")

    def overturns(sites):
        return clustered(data[~data["site"].isin(sites)], "y ~ x").pvalues["x"] > 0.05

    assert found.found
    assert overturns(found.dropped)
    assert not found.dropped or not any(
        map(overturns, itertools.combinations(range(8), len(found.dropped) - 1))
    )
    assert sorted(found.rows) == data.index[data["site"].isin(found.dropped)].tolist()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_factor_is_one_conclusion_by_its_joint_test(family):
    data = trial().assign(y=lambda rows: np.random.default_rng(2).poisson(5, len(rows)))
    data.loc[[1, 6], "y"] = 30
    found = undue.compare(undue.diagnose("y ~ C(wave)", data, family=family), [1, 6])

    def theirs(rows):
        return (
            smf.ols("y ~ C(wave)", rows).fit().f_pvalue
            if family == "gaussian"
            else smf.poisson("y ~ C(wave)", rows).fit(disp=0).llr_pvalue
        )

    expected = [theirs(data), theirs(data.drop([1, 6]))]
    assert_allclose(found.tests[["p_value", "p_value_without"]].iloc[0], expected, rtol=1e-4)
    assert len(found.changes) == ((expected[0] < 0.05) != (expected[1] < 0.05))


def test_rows_are_ranked_and_judged_on_the_focus_which_is_always_printed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 16))).add_prefix("x").assign(y=rng.normal(size=200))
    data.loc[0, ["x0", "x15", "y"]] = 12, 0, 14
    data.loc[1, ["x15", "y"]] = 3, 5
    formula = "y ~ " + " + ".join(data.columns[:16])
    assert undue.compare(undue.diagnose(formula, data)).rows[0] == 0
    d = undue.diagnose(formula, data, focus="x15", errors="HC1")
    found = undue.compare(d)
    assert found.rows[0] == found.alone.rows[0] == 1
    assert undue.compare(d, 0).tests["term"].tolist() == ["x15"]
    assert not any("x0" in change for change in undue.compare(d, 0).changes)
    assert all("\n  x15 " in str(result) for result in (d, found))
    full, rest = (smf.ols(formula, rows).fit(cov_type="HC1") for rows in (data, data.drop(1)))
    shift = (full.params - rest.params)["x15"] / full.bse["x15"]
    assert f"({abs(shift):.2g} standard errors)" in words(undue.explain(d, 1))


def test_a_large_shift_leads_though_no_test_changes():
    x = np.append(np.linspace(0, 10, 40), 30)
    y = np.append(2 * x[:40] + np.tile([1, -1], 20), 20)
    found = undue.compare(undue.diagnose("y ~ x", pd.DataFrame({"x": x, "y": y})), 40)
    assert found.changes == []
    assert found.headline == "1 estimate moves by more than 2 standard errors without row 40."


def test_the_top_row_alone_leads_where_the_next_undoes_it():
    x = np.append(np.linspace(-1, 1, 40), [6, 6])
    y = np.append(np.tile([1, -1, -1, 1], 10), [12, -11])
    found = undue.compare(undue.diagnose("y ~ x", pd.DataFrame({"x": x, "y": y})))
    assert sorted(found.rows) == [40, 41]
    assert found.headline == f"1 conclusion changes without row {found.rows[0]}:"


def test_a_default_comparison_keeps_the_rows_that_a_finite_fit_needs():
    x = np.linspace(-3, 3, 30)
    y = (x > 0) * 1
    y[[12, 17]] = 1, 0  # without both, the outcomes separate
    data = pd.DataFrame({"x": x, "y": y})
    for table, by in (data, None), (pd.concat([data.assign(g=g) for g in "ab"], ignore_index=True), "g"):
        found = undue.compare(undue.diagnose("y ~ x", table, family="binomial", by=by))
        assert found.rows
        assert found.coefficients["estimate_without"].notna().all()
        assert "kept in" in words(found)
    data.loc[17, "y"] = 1
    found = undue.compare(undue.diagnose("y ~ x", data, family="binomial", cutoffs=100))
    assert (found.rows, found.changes) == ([], [])
    assert "no finite fit without row 12" in words(found)


def test_clean_data_seldom_change_a_conclusion_and_a_planted_row_does():
    changed, _, crossed = false_alarms("gaussian", 100, 8, 2, sets=100)
    assert changed <= 0.05 < crossed
    assert power(100, 8, sets=20) > 0.9


def test_a_foreign_fit_keeps_its_errors():
    data = trial()
    found = undue.compare(undue.from_statsmodels(clustered(data)), data["site"] == 11)
    assert_allclose(
        found.coefficients["p_value_without"], clustered(data[data["site"] != 11]).pvalues, rtol=1e-6
    )
    assert found.changes[0].startswith("t gains significance")


def test_nothing_is_tested_under_errors_that_cannot_be_reproduced():
    d = undue.from_statsmodels(
        smf.ols("y ~ t + x + C(wave)", trial()).fit(cov_type="HAC", cov_kwds={"maxlags": 3})
    )
    found = undue.compare(d, range(110, 120), robust=True)
    assert "t moves" in words(found)
    for result in found, found.to_markdown(), found.paragraph(), undue.compare(d), undue.overturn(d, "x"):
        assert not any(phrase in words(result) for phrase in ("significan", "p =", "p <", "crosses", "nan"))
    with pytest.raises(undue.InputError, match="cannot be reproduced"):
        undue.overturn(d, "x", "significance")
    assert undue.overturn(d, "x", "significance", errors="HC1").errors == "HC1"


@pytest.mark.parametrize("link", [sm.families.links.Identity, sm.families.links.Log])
def test_overturn_of_a_foreign_glm_equals_its_own_refit(link):
    data = trial(sites=6).eval("y = y + 5")

    def theirs(rows):
        return smf.glm("y ~ t + x", rows, family=sm.families.Gaussian(link())).fit(cov_type="HC0", tol=1e-13)

    found = undue.overturn(undue.from_statsmodels(theirs(data)), "x", "significance", max_share=0.3)
    assert found.rows
    assert_allclose(found.p_value, theirs(data.drop(found.rows)).pvalues["x"], rtol=1e-5)


def test_a_wald_test_that_fades_towards_separation_is_no_change():
    assert false_alarms("binomial", 40, 4, 6, sets=20)[0] <= 0.05


def test_robust_errors_rescale_the_distances_of_an_overdispersed_count():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "y": 50 * rng.poisson(9, 400)})
    d = undue.diagnose("y ~ x", data, family="poisson", errors="HC1")
    count = (d.cooks_d_focus > 4 / 400).sum()
    assert count < 40 < 200 < (d.cooks_d > 4 / 400).sum()
    assert d.flags["cooks_d"].sum() < 40
    assert f"{count} rows have cooks_d_focus > 4/n" in words(d)
