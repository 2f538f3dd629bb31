"""Diagnosing another library's model, and saying so where its fit is not the one diagnosed."""

from typing import Any

import numpy as np

from undue.engine.families import Floats
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics

NOTICEABLE = 0.1  # standard errors, in the direction in which the two fits differ most


def diagnose_again(design: Design, theirs: Floats, causes: str, method: str, cutoffs: Any) -> Diagnostics:
    diagnostics = Diagnostics(design, method=method, cutoffs=cutoffs)
    engine = diagnostics.engine
    ours = engine.measure("linear_predictor")
    predicted = design.x @ theirs + (0.0 if design.offset is None else design.offset)
    weight = engine.measure("working_weight")
    distance = np.nansum(weight * (predicted - ours) ** 2)
    rounding = 1e-10 * np.nansum(weight * ours**2)  # single precision, which scikit-learn may work in
    if distance > NOTICEABLE**2 * engine.estimates.dispersion[0] + rounding:
        diagnostics.notes.append(
            f"The coefficients that you passed are not the maximum-likelihood fit to these rows: {causes}. "
            "The diagnostics are for the maximum-likelihood fit."
        )
    return diagnostics
