"""Rows that hide one another. The hbk data are in test_against_r.py."""

import numpy as np
import pytest

import undue
from benchmarks.studies.masking import FAMILIES, simulate


@pytest.mark.parametrize("family", FAMILIES)
def test_a_cluster_is_found(family):
    d = simulate(np.random.default_rng(0), family, 100, 3, planted=10)
    result = undue.masking(d)
    assert set(range(10)) <= set(result.rows)
    assert len(result.rows) <= 11


@pytest.mark.parametrize(("family", "n", "p"), [("gaussian", 20, 3), ("gaussian", 100, 5), ("negbin", 60, 3)])
def test_clean_data_are_quiet(family, n, p):
    rng = np.random.default_rng(1)
    assert sum(bool(undue.masking(simulate(rng, family, n, p)).rows) for _ in range(30)) <= 3


def test_a_third_of_many_rows_and_a_factor():
    rng = np.random.default_rng(2)
    x = np.column_stack([np.eye(12)[rng.integers(0, 12, 6000)], rng.normal(size=6000)])
    y = x @ np.arange(13) + rng.normal(size=6000)
    x[:2000, -1] += 8
    result = undue.masking(undue.from_arrays(x, y))
    assert result.rows[:2000] == list(range(2000))
    assert len(result.rows) < 2003
    assert result.table["hidden"].mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_tight_enough_to_draw_the_trimmed_fit(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 4))
    x[:60] = 0.2 * x[:60] + [7, 0, 0, 0]
    y = rng.normal(size=200) + 10 * (np.arange(200) < 60)
    assert undue.masking(undue.from_arrays(np.column_stack([np.ones(200), x]), y)).rows[:60] == list(
        range(60)
    )


def test_a_lone_outlier_is_listed_and_not_called_masked():
    y = np.random.default_rng(0).normal(size=50)
    y[4] = 12
    result = undue.masking(undue.from_arrays(np.ones(50), y))
    assert (result.rows, result.table.index.tolist()) == ([], [4])


def test_a_majority_that_fits_exactly():
    x = np.arange(30.0)
    y = np.where(x < 24, 0.1 * x + 1 / 3, -5)
    assert undue.masking(undue.from_arrays(np.vander(x, 2), y)).rows == list(range(24, 30))


def test_a_majority_of_zeros_is_blamed_on_the_model():
    y = np.r_[np.zeros(70), np.random.default_rng(0).lognormal(3, 1, 30)]
    assert "same value of y, 0," in undue.masking(undue.from_arrays(np.ones(100), y)).notes[0]


def test_a_rounded_response_is_not_taken_for_an_exact_fit():
    rng = np.random.default_rng(0)
    x, y = np.vander(rng.normal(size=80), 2), rng.choice([2, 3, 4], 80, p=[0.15, 0.7, 0.15])
    assert undue.masking(undue.from_arrays(x, y)).table.empty


def test_each_group_is_searched_by_itself():
    rng = np.random.default_rng(0)
    parts = [simulate(rng, "gaussian", 60, 3, planted).design for planted in (0, 6)]
    x, y = np.vstack([part.x for part in parts]), np.hstack([part.y for part in parts])
    result = undue.masking(undue.from_arrays(x, y, by=np.repeat(["clean", "spoilt"], 60)))
    assert result.rows == list(range(60, 66))
    assert set(result.table["group"]) == {"spoilt"}


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negbin"])
def test_a_row_that_alone_decides_its_fit_is_not_tested(family):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(80), rng.normal(size=80), np.eye(80)[:, :3]])
    y = np.r_[20, 6, 1, rng.poisson(5, 77)]
    assert undue.masking(undue.from_arrays(x, y, family)).table.empty
