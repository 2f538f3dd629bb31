"""Conclusions and papers are about the model and the terms that were asked for. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import undue
from undue.errors import UnsupportedError


def words(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(
        {"x": rng.normal(size=240), "z": rng.normal(size=240), "n": rng.integers(5, 30, 240)}
    )
    table["g"], table["site"] = np.tile(list("abc"), 80), np.arange(240) // 12
    table["y"] = 0.5 * table.x * (table.g != "a") + rng.normal(size=240)
    mean = np.exp(1.5 + 0.3 * table.x + rng.normal(0, 0.5, 20)[table.site])
    table["clean"], table["spread"] = rng.poisson(mean), rng.negative_binomial(mean / 3, 1 / 4)
    table["zeros"] = table.clean * (rng.random(240) > 0.3)
    table["hits"] = rng.binomial(table.n, rng.beta(2, 3, 240))
    return table


def test_a_term_inside_an_interaction_is_judged_by_its_own_test(data):
    d = undue.diagnose("y ~ x * g", data)
    found = undue.compare(d, range(20))
    expected = [
        anova_lm(smf.ols("y ~ x * g", it).fit(), typ=2).loc["x", "PR(>F)"] for it in (data, data[20:])
    ]
    assert_allclose(found.tests.set_index("term").loc["x", ["p_value", "p_value_without"]].tolist(), expected)
    assert "x, type II test" in found.to_markdown()
    assert "only where the rest of x:g is at its baseline" in words(undue.overturn(d, "x", "significance"))


def test_a_joint_test_counts_an_infinite_coefficient(data):
    d = undue.diagnose("clean ~ g", data.assign(clean=data.clean * (data.g != "c")), family="poisson")
    assert undue.compare(d, [0]).tests["df"].tolist() == [2]


@pytest.mark.parametrize("part", ["zero", "hurdle"])
@pytest.mark.parametrize(
    ("focus", "terms"),
    [("x", ["x", "zero_x"]), ("count_x", ["count_x"]), ("zero_x", ["zero_x"]), ("n", ["zero_log(n)"])],
)
def test_a_focus_covers_both_parts_unless_it_names_one(data, part, focus, terms):
    d = undue.diagnose("zeros ~ x + z", data, family="poisson", focus=focus, **{part: "x + log(n)"})
    assert undue.compare(d, [0]).tests["term"].tolist() == terms


def test_an_interaction_contains_only_terms_of_its_own_part(data):
    d = undue.diagnose("zeros ~ x + z", data, family="poisson", hurdle="x * z")
    tests, own = d.tests().set_index("term").p_value, d.coefficients().set_index("term").p_value
    assert_allclose(tests["z"], own["z"])
    assert not np.isclose(tests["zero_z"], own["zero_z"])
    for plot in undue.plot.component_residual, undue.plot.leave_one_out, undue.plot.with_without:
        with pytest.raises(UnsupportedError, match="linear predictor"):
            plot(d, term="x")


def test_each_groups_first_row_is_tried_alone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "g": np.arange(60) // 30})
    table.loc[[0, 1], ["x", "y"]] = [[4.2, 7], [4, -6]]  # they cancel
    found = undue.compare(undue.diagnose("y ~ x", table, by="g"))
    first = found.alone.rows[0]
    slope = smf.ols("y ~ x", table[:30].drop(first)).fit().params["x"]
    assert first in (0, 1)
    assert_allclose(found.alone.coefficients["estimate_without"].iloc[1], slope)
    assert "alone, x in 0" in words(found) or "most influential row (" in words(found)


@pytest.mark.parametrize(
    ("formula", "options", "phrase"),
    [
        ("y ~ x", {"weights": "1 / n"}, "weights (1 / n)"),
        ("y ~ x", {"weights": np.arange(1, 241)}, "had weights."),
        ("y ~ x", {"sampling_weights": "n"}, "sampling weights (n)"),
        ("y ~ x", {"where": {"g": ["a", "b"], "site": 3}}, "where g was a or b and site was 3"),
        ("y ~ x + (1 | site)", {}, "(1 | site)"),
        ("clean ~ x", {"family": "poisson", "exposure": "n"}, "an exposure (n)"),
        ("clean ~ x", {"family": "poisson", "offset": "log(n)"}, "an offset (log(n))"),
        ("hits ~ x", {"family": "binomial", "trials": "n"}, "trials (n)"),
        ("zeros ~ x", {"family": "poisson", "hurdle": "z"}, "for the hurdle (~ z)"),
        ("spread ~ x", {"family": "poisson"}, "failed a check of its dispersion"),
    ],
)
def test_a_paper_describes_the_whole_model(data, formula, options, phrase):
    found = undue.compare(undue.diagnose(formula, data, **options), [36])
    assert phrase in found.paragraph()
    assert phrase in words(found.to_markdown().replace("\\", ""))


def test_a_paper_names_its_group(data):
    d = undue.diagnose("y ~ x", data, by="g").group("b")
    assert "where g was b" in undue.compare(d).paragraph()


@pytest.mark.parametrize("where", [{"g": []}, np.ones(240, bool)])
def test_a_where_that_names_no_value_is_refused(data, where):
    with pytest.raises(undue.InputError, match="`where`"):
        undue.diagnose("y ~ x", data, where=where)


def test_a_mixed_model_is_checked_for_overdispersion(data):
    def checked(response, table=data, **options):
        return undue.check(undue.diagnose(f"{response} ~ x + (1 | site)", table, **options))

    assert 'family="negbin"' in words(checked("spread", family="poisson"))
    assert checked("hits", family="binomial", trials="n").failed
    assert not checked("clean", family="poisson").failed
    assert not checked(
        "clean", data.assign(clean=data.clean.mask(data.index == 7, 300)), family="poisson"
    ).failed
    assert checked("spread", family="negbin").table.empty


def test_a_paper_warns_of_errors_that_rest_on_one_cluster(data):
    d = undue.diagnose("y ~ treated", data.assign(treated=data.site == 3), cluster="site")
    found = undue.compare(d, [0])
    assert all("may be far too small" in words(it) for it in (found.paragraph(), found.to_markdown()))


def test_a_listed_row_that_alone_tips_a_test_is_told():
    told = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": rng.normal(size=60)})
        table["y"] = 0.35 * table.x + rng.standard_t(2, 60)
        found = undue.compare(undue.diagnose("y ~ x", table))
        significant = [smf.ols("y ~ x", table.drop(it)).fit().pvalues["x"] < 0.05 for it in [[], *found.rows]]
        if len(set(significant)) > 1:
            told += found.alone is not None and found.alone.rows != found.rows[:1]
            assert any(one.tests["change"].any() for one in (found, found.alone) if one is not None)
    assert told
