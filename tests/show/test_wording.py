"""Sentences that must say no more than the numbers show."""

import re

import numpy as np
import pandas as pd
import pytest

import undue
from undue import plot
from undue.analysis import affordable
from undue.show.report.fit_opening import effect_headline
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


def headline(d, tmp_path):
    return re.search("<h1.*?>(.*?)</h1>", undue.report(d, tmp_path / "a.html").read_text("utf-8"))[1]


def test_levels_that_tip_a_mixed_model_s_test_are_told(tmp_path, monkeypatch):
    g, noise = np.arange(60) // 5, np.tile([-2, -1, 0, 1, 2], 12) / 2
    t = pd.DataFrame({"g": g, "treated": g % 2, "y": 1.1 * (g % 2) + (g // 2 % 3 - 1) + noise})
    d = undue.diagnose("y ~ treated + (1 | g)", t)
    refits = [undue.diagnose("y ~ treated + (1 | g)", t[g != level]) for level in (None, *range(12))]
    with_all, *without = (one.coefficients()["p_value"][1] for one in refits)
    assert with_all < 0.05 < without[0]
    assert not undue.groups(d, "g").table["flagged"].any()
    assert "It loses significance at 5% without any one of" in text(d)
    tipping = f"any one of {sum(p_value > 0.05 for p_value in without)} groups"
    assert headline(d, tmp_path) == f"The test of treated is borderline: leaving out {tipping} tips it"
    monkeypatch.setattr(affordable, "BUDGET", 0)
    assert "treated loses significance" in text(undue.diagnose("y ~ treated + (1 | g)", t))


def test_a_level_that_decides_a_mixed_model_s_test_is_the_headline(tmp_path):
    rng, g = np.random.default_rng(0), np.arange(120) // 10
    t = pd.DataFrame({"g": g, "x": rng.normal(size=120) * np.where(g == 3, 4, 1)})
    t["y"] = rng.normal(size=12)[g] + t["x"] * (g == 3) + rng.normal(size=120)
    d, rest = (undue.diagnose("y ~ x + (1 | g)", rows) for rows in (t, t[g != 3]))
    assert d.coefficients()["p_value"][1] < 0.05 < rest.coefficients()["p_value"][1]
    assert headline(d, tmp_path) == "A conclusion changes without g 3"


def test_clusters_are_flagged_alike_in_any_unit_of_the_response(table):
    t = table.assign(money=np.rint(1000 * np.exp(table["y"] / 3)))
    fits = [
        undue.diagnose(f"I(money * {unit}) ~ x", t, family="poisson", cluster="g") for unit in (1, 3e-3, 1e-6)
    ]
    for d in fits:
        assert undue.groups(d, "g").table.query("flagged").index.tolist() == [5]
        assert "Under these errors" in text(d)


def test_an_estimate_that_rests_on_one_row_heads_the_report(table, tmp_path):
    t = table.assign(lone=(table.index == 20) * 1, e=table["z"] + 8 * (table.index == 20))
    assert (
        headline(undue.diagnose("y ~ x | e ~ lone", t), tmp_path) == "The estimate of e rests on row 20 alone"
    )


def test_rows_do_not_act_together_where_one_does_it_alone(table):
    t = table.copy()
    t.loc[6, ["x", "y"]] = 3, -1
    both = undue.compare(undue.diagnose("I(y - 0.45 * x) ~ x", t))
    assert len(both.rows) > 1 and both.changed and both.alone.changed
    assert effect_headline(both) == "Row 5 changes a conclusion"


def test_a_level_whose_own_test_crosses_is_named(table):
    level = table.index % 3
    t = table.assign(h=np.array(list("abc"))[level], y=table["noise"] + 0.7 * (level == 1) + 3 * (level == 2))
    t.loc[1, "y"] = -20
    both = undue.compare(undue.diagnose("y ~ h", t), [1])
    assert both.coefficients["change"][1] == "gains significance"
    assert "with h judged by a joint test" in both.headline
    assert "Within h, h[T.b] by itself gains significance" in text(both)
    assert "the sign or test of h[T.b] changed" in both.paragraph()


def test_a_paper_is_told_of_weak_instruments(table):
    t = table.assign(weak=np.sin(table.index))
    both = undue.compare(undue.diagnose("y ~ x | z ~ weak", t))
    assert "First-stage F" in both.to_latex()
    assert all("instruments are weak" in said for said in (both.paragraph(), both.to_markdown()))
