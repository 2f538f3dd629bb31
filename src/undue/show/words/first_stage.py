"""The strength of instruments in words, with all rows and without some."""

from collections.abc import Iterator

import numpy as np

from undue.model.first_stage import WEAK, Strength
from undue.terminal import number


def in_brief(strength: Strength) -> str:
    """For the line that describes a model. Of several regressors' Wald F, the least is given."""
    classical = f"{number(strength.classical)} ({strength.classical_name})"
    if np.isnan(strength.least_wald):
        return f"first-stage F {classical}"
    return f"first-stage F {number(strength.least_wald)} ({strength.wald_name}) and {classical}"


def weakening(before: Strength, after: Strength, left_out: str) -> Iterator[str]:
    """Where the instruments are weak with all rows, or without those that `left_out` names."""
    if after.weak:
        moves = [
            f"{before.classical_name} F goes from {number(before.classical)} to {number(after.classical)}"
        ]
        if not np.isnan(before.least_wald + after.least_wald):
            old, new = number(before.least_wald), number(after.least_wald)
            moves.insert(0, f"{before.wald_name} F goes from {old} to {new}")
        yield f"Without {left_out}, the first stage's {', and its '.join(moves)}."
    if before.weak:
        yield f"The instruments are weak even with all rows (F below {WEAK}), so these fits may mislead."
    elif after.weak:
        yield f"Below {WEAK}, the instruments are weak, so that fit's estimate and test may mislead."
