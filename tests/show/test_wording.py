"""Sentences that must say no more than the numbers show."""

import numpy as np
import pandas as pd
import pytest

import undue
from undue import plot
from undue.show.words.common import p_text


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    t = pd.DataFrame(rng.normal(size=(120, 3)), columns=["x", "z", "noise"])
    t["g"] = np.arange(120) % 10
    t["y"] = t["x"] + t["noise"]
    t.loc[5, ["x", "y"]] = -3, 9
    t["yes"] = (t["x"] + rng.logistic(size=120) > 0).astype(int)
    return t


def text(result):
    return " ".join(repr(result).split())


def test_a_group_that_sends_one_coefficient_to_infinity_leaves_the_others(table):
    rare = (table["g"] == 2) | (table.index == 11)
    t = table.assign(rare=rare * 1, yes=table["yes"].mask(rare, table["g"] == 2).astype(int))
    said = text(undue.groups(undue.diagnose("yes ~ x + rare", t, family="binomial"), "g"))
    assert "Without group 1 there is no finite estimate of rare." in said
    assert "cannot be fitted" not in said


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        ([2012.0, 2013.0], "2012"),
        ([1234.25, 1234.5], "1234.25"),
        (pd.to_datetime(["2020", "2021"]), "2020-01-01"),
    ],
)
def test_labels_read_as_they_were_written(table, labels, first):
    t = table.assign(part=pd.Series(labels).repeat(60).array, site=table["g"].where(table.index != 7))
    d = undue.diagnose("y ~ x", t, by="part")
    results = d, undue.compare(d), undue.explain(d, 5), undue.groups(d, "site"), undue.check(d)
    for result in (*results, undue.outlier_test(d), undue.masking(d)):
        words = [word.strip("(),.:") for word in text(result).split()]
        assert first in words
        assert not {"2012.0", "2,012", "1,234", "5.0", "00:00:00"} & set(words)
    assert f"({first}, 5)" in text(results[3])


def test_an_exact_fit_claims_no_test_and_no_distance(table):
    d = undue.diagnose("I(2 * x) ~ x + z", table[:12])
    assert undue.compare(d).headline.startswith("No row has a Cook's distance")
    assert "exceeded" not in undue.compare(d).paragraph()
    assert undue.compare(d, [1]).headline == "No sign of a term flips without row 1."
    assert text(undue.outlier_test(d)).startswith("No row could be tested")


def test_with_one_row_to_spare_nothing_is_compared_or_tested():
    d = undue.diagnose("y ~ x", pd.DataFrame({"x": [0, 1, 10], "y": [0, 2, 1]}))
    assert d.flags["cooks_d"][2]
    assert undue.compare(d).headline.startswith("Removing a row would leave too few")
    assert "outlier" not in undue.explain(d, 2).headline


def test_only_a_row_that_stood_out_can_cease_to(table):
    d = undue.diagnose("I(y + 9) ~ x", table)
    calm = int(d.cooks_d.argmin())
    assert f"Not standing out in it: row {calm}." in undue.compare(d, [calm], robust=True).findings
    assert "Still standing out in it: row 5" in text(undue.compare(d, [5], robust=True))


def test_a_one_step_figure_says_so_and_a_closed_form_does_not(table):
    logit = undue.diagnose("yes ~ x", table, family="binomial", method="one-step")
    assert "one-step approximations" in text(undue.explain(logit, 5))
    linear = undue.diagnose("y ~ x", table, method="one-step")
    assert "one-step" not in text(undue.explain(linear, 5)) + undue.compare(linear).paragraph()


def test_absorbed_effects_centre_the_vifs(table):
    assert not undue.collinearity(undue.diagnose("y ~ x + z | g", table)).notes


def test_a_large_gvif_is_not_denied(table):
    t = table.assign(h=table["g"] // 2, k=np.where(table.index % 3, table["g"] // 2, table.index % 5))
    found = undue.collinearity(undue.diagnose("y ~ C(h) + C(k)", t))
    each, whole = found.table["sqrt_vif"] ** 2, found.table["vif"]
    assert each.max() < 5 < whole.max()
    assert "GVIF^(1/df)" in found.headline


@pytest.mark.parametrize(("p_value", "shown"), [(0.0496, "0.0496"), (0.05004, "0.05004"), (0.0432, "0.043")])
def test_a_p_value_is_not_rounded_onto_the_level(p_value, shown):
    assert p_text(p_value) == f"p = {shown}"


def test_a_plot_gives_its_confidence_in_full(table):
    found = undue.groups(undue.diagnose("y ~ x", table), "g", level=0.001)
    assert plot.groups(found).get_xlabel().endswith("99.9% interval")


def test_the_level_that_moves_a_variance_reads_as_it_was_written(table):
    t = table.assign(g=table["g"] + 2000.0, y=table["y"] + 6 * (table["g"] == 3))
    assert undue.diagnose("y ~ x + (1 | g)", t).variances()["moved_most_by"][0] == "g 2003"
