"""What is said of a model's own clusters, against refits. The data are simulated."""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import undue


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
        assert "tips the test of x in 1." in words(result)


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
