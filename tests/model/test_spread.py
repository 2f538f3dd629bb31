"""Under robust errors, the flags of a Poisson model do not depend on the unit of its response."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import undue

FORMULAS = ["y ~ x", "y ~ x | site"]


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"x": rng.normal(size=400), "site": np.arange(400) // 20})
    return table.assign(y=rng.gamma(2, np.exp(0.5 * table.x)))


def robust(formula, data, **options):
    return undue.diagnose(formula, data, family="poisson", errors="HC1", **options)


def flags(rows):
    return rows.filter(like="flag")


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_flags_do_not_depend_on_the_unit(data, formula, unit):
    plain, scaled = robust(formula, data), robust(formula, data.assign(y=data.y * unit))
    pd.testing.assert_frame_equal(flags(scaled.rows()), flags(plain.rows()))
    assert 0 < scaled.summary()["n_influential"] < len(data) / 8


@pytest.mark.parametrize("formula", FORMULAS)
def test_cooks_flags_are_those_of_the_quasi_family(data, formula):
    money = data.assign(y=(data.y * 1e4).round())
    quasi = undue.diagnose(formula, money, family="quasipoisson")
    np.testing.assert_array_equal(robust(formula, money).rows().flag_cooks_d, quasi.rows().flag_cooks_d)


def test_each_group_has_its_own_spread(data):
    data["half"] = data.site % 2
    mixed_units = data.assign(y=data.y * np.where(data.half, 1e6, 1))
    pd.testing.assert_frame_equal(
        flags(robust("y ~ x", mixed_units, by="half").rows()), flags(robust("y ~ x", data, by="half").rows())
    )


def test_a_partition_of_whole_numbers_has_the_tables_cutoffs(data):
    data.loc[:199, "y"] = data.y.round()
    partitioned, whole = robust("y ~ x", dd.from_pandas(data, 2)), robust("y ~ x", data)
    assert partitioned.rows().compute().rules.tolist() == whole.rows().rules.tolist()
    assert partitioned.notes == whole.notes


@pytest.mark.parametrize("cutoffs", [{"cooks_d": "4/n"}, "r"])
def test_chosen_cutoffs_stand(data, cutoffs):
    money = data.assign(y=(data.y * 1e4).round())
    classical = undue.diagnose("y ~ x", money, family="poisson", cutoffs=cutoffs)
    limits = [d.summary()["cutoffs"]["cooks_d"] for d in (robust("y ~ x", money, cutoffs=cutoffs), classical)]
    assert limits[0] == limits[1]


def test_sound_counts_keep_the_usual_cutoffs(data):
    data["y"] = np.random.default_rng(1).poisson(np.exp(1 + 0.5 * data.x))
    classical = undue.diagnose("y ~ x", data, family="poisson")
    pd.testing.assert_frame_equal(robust("y ~ x", data).rows(), classical.rows())
