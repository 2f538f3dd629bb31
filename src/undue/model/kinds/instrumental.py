"""y ~ x | firm | educ ~ near: the checks on the instruments, the fit, and the notes on its first stage."""

from functools import partial

import numpy as np

from undue.engine.estimators.instrumental.model import Equation, TwoStage
from undue.engine.estimators.interface import Status
from undue.errors import InputError, counted, in_rows, listing
from undue.model.design import Design
from undue.model.estimation import rows_of
from undue.model.kinds.absorbed import absorbed_factors
from undue.model.validate import Prepared
from undue.notes import detail, warning
from undue.terminal import number

WEAK = 10  # Staiger and Stock's (1997) rule of thumb for the first stage's F
FEW_ROWS = 5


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
        describe=partial(_notes, design),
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


def _notes(design: Design, model: TwoStage) -> list[str]:
    strength = float(model.estimates.nuisance[0, 0])
    if np.isinf(strength):
        return []
    name = "Cragg-Donald" if len(model.stages.unexplained) > 1 else "classical"
    opening = f"The first stage's {name} F is {number(strength)}"
    if strength < WEAK:
        return [
            warning(f"{opening}, below {WEAK}: the instruments are weak, so estimates and tests may mislead.")
        ]
    each = np.nan_to_num(model.measure("first_stage_f"), nan=np.inf)
    rows = np.argpartition(each, min(FEW_ROWS, len(each) - 1))[:FEW_ROWS]
    rows = rows[np.argsort(each[rows])]
    # Rows that hold it up together can each hide the others' part, so only a clear margin spares the refits.
    if (strength - each[rows]).sum() > 0.1 * (strength - WEAK):
        for count in range(1, min(FEW_ROWS, int(model.estimates.df[0]) - 2) + 1):
            if not (without := model.refit(rows[:count]).estimates.nuisance[0, 0]) >= WEAK:
                left = (
                    "there is no estimate" if np.isnan(without) else f"it is {number(without)}, below {WEAK}"
                )
                fall = f"without {in_rows(design.labels(rows[:count]))} {left}"
                return [warning(f"{opening}, but its strength rests on few rows: {fall}.")]
    return [detail(f"{opening}, and at least {number(each[rows[0]])} without any one row.")]
