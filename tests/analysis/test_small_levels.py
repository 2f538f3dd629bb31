"""Rows, levels and clusters on which one coefficient rests. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import undue


def normal_table(n):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=["x", "z", "y"])


@pytest.mark.parametrize("by", [None, "copy"])
def test_a_row_that_a_level_needs_does_not_hide_the_rows_after_it(by):
    table = normal_table(60).assign(f=["rare"] * 2 + ["b", "c"] * 29)
    table.loc[[0, 1], "y"] = 3, -3
    table.loc[[10, 11], ["x", "y"]] = [[3.5, 5.6], [3.4, 5.7]]
    table = pd.concat([table.assign(copy=0), table.assign(copy=1)][: 2 if by else 1], ignore_index=True)
    found = undue.compare(undue.diagnose("y ~ x + f", table, by=by))
    first = {row for row in found.rows if row < 60}
    assert {10, 11} < first and len(first & {0, 1}) == 1
    assert found.refit.coefficients().status.eq("ok").all()


@pytest.mark.parametrize("formula", ["y ~ x * f", "y ~ f / x", "y ~ f"])
def test_deleting_the_baseline_level_leaves_a_model(formula):
    found = undue.groups(undue.diagnose(formula, normal_table(80).assign(f=list("abcd") * 20)), "f")
    assert found.table.status.eq("ok").all() and not found.table.flagged.any()
    assert "No group moves" in str(found)


@pytest.mark.parametrize("formula", ["y ~ x + treated", "y ~ x + treated | state + year"])
@pytest.mark.parametrize(("states", "warned"), [(1, True), (2, True), (15, False)])
def test_a_note_says_when_few_clusters_are_treated(formula, states, warned):
    table = normal_table(300).assign(state=np.arange(300) // 10, year=np.arange(300) % 10)
    table["treated"] = 1.0 * ((table.state < states) & (table.year >= 5))
    notes = [it for it in undue.diagnose(formula, table, cluster="state").notes if "Three or fewer" in it]
    assert ["information on treated, so" in note for note in notes] == ([True] if warned else [])


def test_a_group_without_an_instrument_is_not_said_to_have_too_few_rows():
    table = normal_table(62).assign(part=["a"] * 30 + ["b"] * 30 + ["c"] * 2)
    table["x"] += table.z
    table.loc[:29, "z"] = 0
    d = undue.diagnose("y ~ 1 | x ~ z", table, by="part")
    assert d.status[[0, 30, 60]].tolist() == ["no_fit", "ok", "too_few_rows"]
    assert [group["status"] for group in d.summary().values()] == ["no_fit", "ok", "too_few_rows"]
    assert "could not be fitted" in " ".join(str(undue.explain(d, 0)).split())


def test_counts_too_large_for_k_are_refused_but_one_gross_count_is_not():
    table = normal_table(50)
    table["y"] = np.rint(100 * np.exp(table.y))
    with pytest.raises(undue.InputError, match="family gamma"):
        undue.diagnose("I(1e12 * y) ~ x", table, family="negbin")
    table.loc[7, "y"] = 1e12
    assert undue.diagnose("y ~ x", table, family="negbin").cooks_d.argmax() == 7


def test_the_note_on_few_treated_clusters_goes_to_its_own_group():
    table = normal_table(600).assign(state=np.arange(600) // 2 % 30, part=["few", "many"] * 300)
    table["treated"] = 1.0 * (table.state < np.where(table.part == "few", 1, 15))
    notes = undue.diagnose("y ~ x + treated", table, cluster="state", by="part").notes
    assert [note.split(":")[0] for note in notes if "Three or fewer of the 30" in note] == ["few"]
