"""One-step values equal R's, frozen by r/freeze.R, for every family."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undue

FROZEN = Path(__file__).parent / "r"
DATA = pd.read_csv(FROZEN / "data.csv")
FITS = json.loads((FROZEN / "fits.json").read_text())


@pytest.mark.parametrize(
    "fit", FITS, ids=lambda fit: " ".join(map(str, [fit["formula"], *fit["options"].values()]))
)
def test_one_step_values_are_rs(fit):
    result = undue.diagnose(fit["formula"], DATA, method="one-step", **fit["options"])
    coefficients = result.coefficients()
    for name, expected in fit["answers"].items():
        ours = coefficients[name] if name in coefficients else getattr(result, name)
        floor = 0 if name == "p_value" else 1e-9 * np.abs(expected).max()
        assert_allclose(ours, expected, rtol=1e-6, atol=floor, err_msg=name)
    if fit["k"] is not None:
        assert result.summary()["k"] == pytest.approx(fit["k"], rel=1e-6)
    exact = undue.diagnose(fit["formula"], DATA, **fit["options"])
    assert_allclose(exact.cooks_d_onestep, fit["answers"]["cooks_d"], rtol=1e-6)
