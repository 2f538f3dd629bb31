"""NIST's Statistical Reference Datasets for linear regression, against their certified coefficients."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_triangular

import undue

FORMULAS = {
    "Norris": "y ~ x",
    "Pontius": "y ~ x + I(x^2)",
    "NoInt1": "y ~ 0 + x",
    "NoInt2": "y ~ 0 + x",
    "Filip": "y ~ poly(x, 10, raw = TRUE)",
    "Longley": "y ~ .",
    **{f"Wampler{number}": "y ~ poly(x, 5, raw = TRUE)" for number in range(1, 6)},
}


def read(folder, name):
    path = folder / "nist" / f"{name}.dat"
    values = np.loadtxt(path, skiprows=60)
    names = ["y", "x", *(f"x{at}" for at in range(2, values.shape[1]))]
    certified = re.findall(r"^\s+B\d+\s+(\S+)\s+\S+\s*$", path.read_text(), re.MULTILINE)
    return pd.DataFrame(values, columns=names), np.array(certified, float)


def digits(estimate, certified):
    """Correct digits in the worst coefficient; NIST gives 15."""
    return -np.log10(max(np.abs(estimate / certified - 1).max(), 1e-15))


@pytest.mark.parametrize("name", FORMULAS)
def test_within_a_digit_of_householder_qr(real_data, name):
    data, certified = read(real_data, name)
    result = undue.diagnose(FORMULAS[name], data)
    q, r = np.linalg.qr(result.design.x)
    householder = digits(solve_triangular(r, q.T @ data.y.to_numpy()), certified)
    assert result.summary()["rank"] == len(certified)
    assert digits(result.coefficients().estimate.to_numpy(), certified) >= householder - 1


def test_an_exact_fit_ranks_no_rounding_noise(real_data):
    result = undue.diagnose(FORMULAS["Wampler1"], read(real_data, "Wampler1")[0])
    assert set(result.status) == {"exact_fit"}
    assert np.isnan(result.cooks_d).all()
