"""Tests of terms that overlap, against the sums of squares of explicit fits. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undue


def people(seed):
    rng = np.random.default_rng(seed)
    person = np.arange(160) // 10
    table = pd.DataFrame({"person": person, "year": np.arange(160) % 10, "x": rng.normal(size=160)})
    table["school"] = 1e3 * rng.normal(size=16)[person]
    table["age"] = rng.integers(20, 50, 16)[person] + table.year
    table["town"] = np.where(person < 6, person // 3, rng.integers(2, 4, 160))  # partly nested in person
    table["count"] = rng.poisson(np.exp(1 + 0.3 * table.x)) * (rng.random(160) < 0.8)
    table["time"], table["died"] = rng.exponential(size=160), rng.random(160) < 0.8
    return table.assign(y=table.x + rng.normal(size=160), half=table.year % 2)


def rank_and_squares(table, terms):
    columns = [pd.get_dummies(table[t[2:-1]]) if t.startswith("C(") else table[[t]] for t in terms]
    x = np.column_stack([np.ones(len(table)), *columns]).astype(float)
    x /= np.linalg.norm(x, axis=0)
    coef, _, rank, _ = np.linalg.lstsq(x, table.y, 1e-10)
    return rank, ((table.y - x @ coef) ** 2).sum()


@pytest.mark.parametrize("seed", range(6))
def test_type_two_tests_do_not_depend_on_which_column_was_dropped(seed):
    table = people(seed)
    terms = list(
        np.random.default_rng(seed).permutation(["school", "x", "C(town)", "age", "year", "C(person)"])
    )
    tests = undue.diagnose("y ~ " + " + ".join(terms), table).tests().set_index("term")
    rank, squares = rank_and_squares(table, terms)
    for term in terms:
        fewer, more = rank_and_squares(table, [it for it in terms if it != term])
        statistic = (more - squares) / (rank - fewer) / squares * (160 - rank) if rank > fewer else np.nan
        assert tests.df[term] == rank - fewer
        assert_allclose(tests.statistic[term], statistic, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ age + year + x | person", {}),
        ("y ~ age + year + x | person", {"by": "half"}),
        ("y ~ age + x + year + C(person)", {"by": "half", "errors": "HC3"}),
        ("y ~ age + x + I(2 * age) + (1 | person)", {}),
        ("count ~ age + x + I(2 * age)", {"family": "poisson", "zero": "1"}),
        ("Surv(time, died) ~ age + x + I(2 * age)", {"family": "cox", "errors": "HC0"}),
    ],
)
def test_no_kind_of_model_tests_a_term_that_another_would_replace(formula, options):
    tests = undue.diagnose(formula, people(0), **options).tests().set_index("term")
    assert np.all(tests.df["age"] == 0) and np.all(np.isnan(tests.p_value["age"]))
    assert np.all(tests.df["x"] == 1) and np.all(tests.p_value["x"] <= 1)


@pytest.mark.parametrize("person", [0, 7, 15])
def test_a_comparison_judges_only_what_the_model_determines(person):
    d = undue.diagnose("y ~ x + school + C(person)", people(0), focus=["x", "school", "C(person)"])
    found = undue.compare(d, without={"person": person})
    assert found.tests.set_index("term").df.to_dict() == {"x": 1, "C(person)": 14}
    assert not any("school" in change for change in found.changes)


@pytest.mark.parametrize("by", [None, "half"])
def test_an_estimate_that_owes_itself_to_the_order_of_terms_has_a_warning(by):
    d = undue.diagnose("y ~ x + school + C(person)", people(0), by=by)
    notes = [note for note in d.notes if "cannot tell" in note]
    assert len(notes) == (2 if by else 1) and all("cannot tell school apart" in note for note in notes)
    assert "do not determine them: school" in " ".join(str(undue.compare(d, without=[3])).split())
