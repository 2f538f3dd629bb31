"""How much leaving groups out may cost unasked. That is decided by the model and its size, never a clock."""

from math import prod

from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.model.diagnostics import Diagnostics
from undue.model.leave_out import needs_no_refits

# A verdict or a page spends about half a second on refits. Their cost is counted in rows of least squares.
BUDGET, PER_REFIT = 4_000_000, 2000
ITERATED, MIXED = 5, 25  # times the cost of least squares
USUAL_WIDTH = 10  # coefficients; more cost in proportion
# Deleting every group without refits costs about as much as the fit, and is worth a second or two.
IN_ONE_PASS = 0.5  # refits that it is counted as
PAIRS_PER_ROW = 15  # of a deleted cluster and another, for one coefficient, where the errors need no refit


def can_afford(d: Diagnostics, refits: float) -> bool:
    width = d.term_names.shape[1] if d.fit.tabled_columns is None else len(d.fit.tabled_columns)
    return refits * _effort(d) * max(width / USUAL_WIDTH, 1) * (len(d) + PER_REFIT) <= BUDGET


def deletion_is_quick(d: Diagnostics, groups: int) -> bool:
    """Whether the estimates without each of so many groups can be had unasked."""
    without_refits = d.fit.exact or (isinstance(d.fit, HasLinearPredictor) and d.method != "top")
    return can_afford(d, IN_ONE_PASS if without_refits else groups)


def errors_are_quick(d: Diagnostics, groups: int, patience: float = 1) -> bool:
    """Whether their standard errors can be had too, in `patience` times the budget."""
    errors = d.design.errors
    if not needs_no_refits(d.inference):
        return can_afford(d, groups * (ITERATED if errors.kind == "jackknife" else 1) / patience)
    cells = prod(len(way.labels) for way in errors.distinct_clusters) if errors.clusters else len(d)
    pairs = groups * (1 if errors.classical else min(cells, len(d)))
    return pairs * d.term_names.shape[1] <= PAIRS_PER_ROW * BUDGET * patience


def _effort(d: Diagnostics) -> int:
    return MIXED if d.design.structure.random else 1 if d.design.family.linear else ITERATED
