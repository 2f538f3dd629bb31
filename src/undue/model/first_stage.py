"""How strong the instruments are, by the classical F and in the model's own errors, and the notes on that."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Ints
from undue.engine.estimators.interface import Fitted
from undue.engine.estimators.stacked import Stacked
from undue.errors import in_rows
from undue.model.design import Design
from undue.model.error_choice import Errors
from undue.model.inference import Inference, inverse_root
from undue.notes import detail, warning
from undue.terminal import number

WEAK = 10  # Staiger and Stock's (1997) rule of thumb for the first stage's F
FEW_ROWS = 5


class Strength(NamedTuple):
    classical: float  # of several endogenous regressors, Cragg and Donald's
    several: bool
    # Each endogenous regressor's own Wald F, as fixest's `ivwald`; none under classical or foreign errors.
    wald: dict[str, float]

    @property
    def least_wald(self) -> float:
        """NaN where there is none, as with fewer clusters than instruments."""
        return float(np.min(list(self.wald.values()))) if self.wald else np.nan

    @property
    def least(self) -> float:
        """Both count: regressors that are each well predicted may still be predicted alike."""
        return float(np.fmin(self.classical, self.least_wald))

    @property
    def weak(self) -> bool:
        return self.least < WEAK

    @property
    def classical_name(self) -> str:
        return "Cragg-Donald" if self.several else "classical"

    @property
    def wald_name(self) -> str:
        return "least Wald" if self.several else "Wald"

    @property
    def text(self) -> str:
        """It reads after "the first stage's"."""
        classical = f"{self.classical_name} F is {number(self.classical)}"
        if np.isnan(self.least_wald):
            return classical
        each = (number(it) + (f" for {name}" if self.several else "") for name, it in self.wald.items())
        return f"Wald F in the model's own errors is {', '.join(each)}, and its {classical}"


def strengths(design: Design, inference: Inference) -> dict[int, Strength]:
    """By model, for those that have instruments and a fit."""
    return {
        model: _strength(own, fit) for model, own, fit in _each_model(design, inference.fit, inference.errors)
    }


def notes_on_first_stages(
    design: Design, fit: Fitted, found: Mapping[int, Strength]
) -> Iterator[tuple[int, str]]:
    """Each after its model's number."""
    for model, own, alone in _each_model(design, fit, design.errors):
        yield from ((model, note) for note in _notes(found[model], alone, own.labels))


def _each_model(design: Design, fit: Fitted, errors: Errors) -> Iterator[tuple[int, Design, Fitted]]:
    if design.kind != "instrumental":
        return
    design = replace(design, errors=errors)
    if not isinstance(fit, Stacked):
        yield from [(0, design, fit)] if fit.estimates.fitted[0] else []
        return
    for member in fit.members:
        if fit.estimates.fitted[model := int(member.models[0])]:
            yield model, design.group(model, member.rows), member.fit


def _strength(design: Design, fit: Fitted) -> Strength:
    from undue.engine.estimators.instrumental.model import TwoStage

    assert isinstance(fit, TwoStage)
    errors, endogenous = design.errors, fit.equation.endogenous
    classical, wald = float(fit.estimates.nuisance[0, 0]), {}
    if not (errors.classical or errors.kind == "foreign" or np.isinf(classical)):
        for column in endogenous.tolist():
            stage = Inference(fit.first_stage(column), errors)
            wald[design.columns[column]] = _wald_f(stage, fit.equation.instruments.shape[1])
    return Strength(classical, len(endogenous) > 1, wald)


def _wald_f(inference: Inference, instruments: int) -> float:
    """Of the last coefficients, which are those of the instruments."""
    coef = inference.fit.estimates.coef
    wanted = (np.arange(coef.shape[1]) >= coef.shape[1] - instruments) & ~np.isnan(coef)
    root, rank = inverse_root(inference.covariance, wanted)
    whitened = np.where(wanted, coef, 0)[0] @ root[0]
    return float(whitened @ whitened / rank[0]) if rank[0] == wanted.sum() > 0 else np.nan


def _notes(strength: Strength, fit: Fitted, labels: Callable[[Ints], Any]) -> Iterator[str]:
    if np.isinf(strength.classical):
        return
    opening = f"The first stage's {strength.text}."
    if strength.weak:
        yield warning(
            f"{opening} Below {WEAK}, the instruments are weak, so estimates and tests may mislead."
        )
        return
    if strength.wald and np.isnan(strength.least_wald):
        yield warning(
            "The instruments cannot be tested in the model's own errors, as when they outnumber the "
            "clusters. The classical F may far overstate their strength."
        )
    name = f"the {strength.classical_name} F"
    each = np.nan_to_num(fit.measure("first_stage_f"), nan=np.inf)
    rows = np.argpartition(each, min(FEW_ROWS, len(each) - 1))[:FEW_ROWS]
    rows = rows[np.argsort(each[rows])]
    # Rows that hold it up together can each hide the others' part, so only a clear margin spares the refits.
    if (strength.classical - each[rows]).sum() > 0.1 * (strength.classical - WEAK):
        for count in range(1, min(FEW_ROWS, int(fit.estimates.df[0]) - 2) + 1):
            if not (without := fit.refit(rows[:count]).estimates.nuisance[0, 0]) >= WEAK:
                left = f"{name} is {number(without)}, below {WEAK}"
                left = "there is no estimate" if np.isnan(without) else left
                fall = f"without {in_rows(labels(rows[:count]))} {left}"
                yield warning(f"{opening} But its strength rests on few rows: {fall}.")
                return
    yield detail(f"{opening} Without any one row, {name} is at least {number(each[rows[0]])}.")
