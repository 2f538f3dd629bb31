"""y ~ x | firm | educ ~ near: the checks on the instruments, and the fit."""

import numpy as np

from undue.engine.estimators.instrumental.model import Equation, TwoStage
from undue.engine.estimators.interface import Status
from undue.errors import InputError, counted, listing
from undue.model.design import Design
from undue.model.estimation import rows_of
from undue.model.kinds.absorbed import absorbed_factors
from undue.model.validate import Prepared


def fit(design: Design, data: Prepared, method: str | None) -> TwoStage:
    if not design.family.linear:
        raise InputError(f"Instruments are for least squares, and this model is {design.family.title}.")
    terms, part = design.terms or {}, design.parts["instruments"]
    endogenous = [at for term in design.structure.endogenous for at in terms.get(term, ())]
    excluded = [at for at, name in enumerate(part.columns) if name not in design.columns]
    if both := [design.columns[at] for at in endogenous if design.columns[at] in part.columns]:
        raise InputError(
            f"{listing(both)} is both endogenous and an instrument. Name it on one side of the ~."
        )
    equation = Equation(
        rows=rows_of(design, data),
        endogenous=np.array(endogenous, np.intp),
        instruments=part.x[:, excluded],
        factors=absorbed_factors(design, data) if design.structure.absorbed else {},
    )
    model = TwoStage(equation, method)
    if model.status[0] != Status.TOO_FEW_ROWS and model.stages.regressors.aliased[endogenous].all():
        raise InputError(
            f"Nothing is instrumented: {listing(design.structure.endogenous)} does not vary beyond the other "
            "predictors and effects. Absorb fewer factors, or instrument a regressor that varies within them."
        )
    if model.status[0] == Status.NO_PREDICTORS:
        raise InputError(
            f"There are too few instruments: {counted(len(endogenous), 'endogenous regressor')} "
            f"({listing(design.columns[at] for at in endogenous)}) need as many that predict them, and "
            f"{model.stages.excluded} of {len(excluded)} vary beyond the other predictors and effects."
        )
    return model
