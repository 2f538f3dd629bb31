"""What is said of a model's own clusters, against refits. The data are simulated."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import undue
from undue.analysis import affordable


def words(result):
    return " ".join(str(result).split())


def clustered(formula, rows):
    return smf.ols(formula, rows).fit(cov_type="cluster", cov_kwds={"groups": rows["firm"]}, use_t=True)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(240, 2)), columns=["x", "y"]).assign(firm=np.arange(240) // 10)
    return table.assign(stratum=table.firm // 2, psu=table.firm % 2 + 1, half=table.firm // 12, w=1.0)


def test_clusters_that_are_numbered_within_strata_are_kept_apart(data):
    nested, unique = (
        undue.diagnose("y ~ x", data, sampling_weights="w", strata="stratum", cluster=name)
        for name in ("psu", "firm")
    )
    found = undue.groups(nested, "psu")
    assert found.table.index[:3].tolist() == ["0/1", "0/2", "1/1"]
    assert_allclose(found.estimates.p_value, undue.groups(unique, "firm").estimates.p_value)
    assert "Of 24 clusters of stratum/psu," in words(nested)
    assert undue.overturn(nested, "x", drop="psu").n == 24
    for without in {"psu": "3/2"}, {"stratum/psu": "3/2"}, {"stratum": 3, "psu": 2}:
        both = undue.compare(nested, without)
        assert both.rows == list(range(70, 80))
    assert "(stratum/psu) | 24 | 23" in words(both.to_markdown())


def test_a_group_that_lacks_the_last_cluster_has_its_own_verdict(data):
    group = undue.diagnose("y ~ x", data, cluster="firm", by="half").group(0)
    assert "Of 12 clusters of firm," in words(group)
    slopes = [clustered("y ~ x", data.query(f"half == 0 and firm != {it}")).params["x"] for it in range(12)]
    assert_allclose(undue.groups(group, "firm").estimates.query("term == 'x'").estimate, slopes)


def test_a_test_that_a_cluster_tips_in_another_model_is_told(data):
    data.loc[data.firm == 0, "y"] += 30  # so that the first model leads
    second = data.half == 1
    data.loc[second, "y"] += data.x * (1e-6 - clustered("y ~ x", data[second]).conf_int().loc["x", 0])
    d = undue.diagnose("y ~ x", data, cluster="firm", by="half")
    assert any(
        clustered("y ~ x", data[second & (data.firm != it)]).pvalues["x"] > 0.05 for it in range(12, 24)
    )
    for result in d, undue.groups(d, "firm"):
        assert "The test of x in 1 loses significance without any one of" in words(result)


def test_overturn_finds_rows_that_matter_only_as_a_whole_cluster(data, monkeypatch):
    data.loc[data.firm == 4, "x"] *= 6
    data["y"] += data.x * np.where(data.firm == 4, 1, -0.1)
    rest = clustered("y ~ x", data[data.firm != 4]).params["x"]
    assert rest < 0 < clustered("y ~ x", data).params["x"]
    module = sys.modules["undue.analysis.overturn"]
    search = module.search
    monkeypatch.setattr(module, "search", lambda it, limit: search(it, 1 if it.units is None else limit))
    found = undue.overturn(undue.diagnose("y ~ x", data, cluster="firm"), "x")
    assert found.rows == list(range(40, 50))
    assert_allclose(found.estimate, rest)


def test_a_comparison_and_its_paper_tell_of_instruments_that_weaken(data):
    rng = np.random.default_rng(1)
    data["z"] = rng.normal(size=24)[data.firm] * np.where(data.firm == 7, 8, 1) + 10 * (data.firm == 7)
    data["x"] += rng.normal(size=24)[data.firm] + data.z * (data.firm == 7)
    before, after = (clustered("x ~ z", it).tvalues["z"] ** 2 for it in (data, data[data.firm != 7]))
    assert after < 10 < before
    both = undue.compare(undue.diagnose("y ~ 1 | x ~ z", data, cluster="firm"), {"firm": 7})
    assert f"(Wald) | {before:.3g} | {after:.3g}" in words(both.to_markdown())
    for text in both, both.paragraph(), both.to_markdown():
        assert f"Wald F goes from {before:.3g} to {after:.3g}" in words(text)


@pytest.mark.parametrize("budget", [affordable.BUDGET, 50_000])
def test_a_cluster_that_decides_a_joint_test_is_named(data, monkeypatch, budget):
    monkeypatch.setattr(affordable, "BUDGET", budget)
    data["arm"] = np.tile(list("abc"), 80)
    data["y"] += (data.arm == "b") * np.where(data.firm == 0, -12, 1.1)
    data.loc[data.firm == 7, "x"] *= 4
    data["y"] += (data.firm == 7) * data.x  # it has the largest distance
    before, after = (
        clustered("y ~ arm + x", rows).f_test("arm[T.b] = 0, arm[T.c] = 0").pvalue
        for rows in (data, data[data.firm != 0])
    )
    assert after < 0.05 < before
    d = undue.diagnose("y ~ arm + x", data, cluster="firm")
    said = words(undue.groups(d, "firm"))
    assert f"joint test of arm gains significance without 0, from p = {before:.2g} to p = {after:.2g}" in said
    assert ("only without the 8 groups" in said) == (budget == 50_000)
    assert "A conclusion changes without firm 0" in words(d)


def test_one_models_clusters_do_not_sway_anothers_outlier_test(data):
    data.loc[data.half == 1, "y"] *= np.exp(data.firm % 4)
    d = undue.diagnose("y ~ x", data, cluster="firm", by="half")
    alone = pd.concat(undue.outlier_test(d.group(half)) for half in (0, 1))
    assert alone.df.nunique() > 1
    assert_allclose(undue.outlier_test(d).p_value, alone.p_value, 1e-6)


@pytest.mark.parametrize(("treated", "warned"), [(5, True), (30, False)])
def test_a_joint_test_that_rests_on_few_clusters_has_a_warning(treated, warned):
    table = pd.MultiIndex.from_product([range(60), range(10)], names=["firm", "year"]).to_frame(index=False)
    table = table.assign(t=(table.firm < treated) * 1, y=np.random.default_rng(0).normal(size=600))
    d = undue.diagnose("y ~ t + t:C(year) | firm + year", table, cluster="firm")
    assert ("covers 9 coefficients, which rest on about" in undue.compare(d).paragraph()) == warned


def test_a_pickle_keeps_the_factors_that_it_absorbs(data):
    d = undue.diagnose("y ~ x | firm", data.assign(secret=1))
    again = pickle.loads(pickle.dumps(d))
    assert_allclose(undue.groups(again, "firm").table.cooks_d, undue.groups(d, "firm").table.cooks_d)
    assert "secret" not in again.design.data


def test_a_verdict_says_which_rows_were_selected(data, tmp_path):
    data.to_parquet(tmp_path / "part.parquet")
    for source in data, tmp_path:
        assert "120 rows where half is 1." in words(undue.diagnose("y ~ x", source, where="half=1"))
