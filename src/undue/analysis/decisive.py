"""Whether any one group, influential or not, takes a test of the focus across its level."""

from contextlib import suppress
from math import prod

import numpy as np

from undue.analysis.groups import Groups
from undue.analysis.sensitivity import Sensitivity, without_rows
from undue.engine.arrays import Floats
from undue.engine.estimators.capabilities import HasSubmodels
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.inference import critical_value

# A verdict or a page spends about half a second on refits. Their cost is counted in rows of least squares.
BUDGET, PER_REFIT = 4_000_000, 2000
ITERATED, MIXED = 5, 25  # times the cost of least squares
MOST_PAIRS = 20_000_000  # of a deleted cluster and another, where the errors need no refit
CLEAR = 1.5  # times by which a standard error would have to change for a test to cross


def can_afford(d: Diagnostics, refits: int) -> bool:
    each = MIXED if d.design.structure.random else 1 if d.design.family.linear else ITERATED
    return refits * each * (len(d) + PER_REFIT) <= BUDGET


def errors_are_quick(found: Groups) -> bool:
    """Whether the standard errors of the fit without each group can be had unasked."""
    d, count = found.full, len(found.table)
    errors = d.design.errors
    usual = d.groups is None and not (errors.convention.observed or d.fit.estimates.infinite.any())
    if isinstance(d.fit, HasSubmodels) and usual:
        return count * min(len(d), prod(len(way.labels) for way in errors.clusters)) <= MOST_PAIRS
    return can_afford(d, count * (ITERATED if errors.kind == "jackknife" else 1))


def margins(found: Groups) -> Floats:
    """For each group of a single model, the least factor by which a test of the focus is short of crossing.

    It holds the standard errors at those of the full fit, and so needs no refit. Below 1, a test crosses.
    """
    d = found.full
    columns = [own[0] for own in d.focus.terms.values() if len(own) == 1]
    coef = d.fit.estimates.coef[0, columns]
    reach = critical_value(d.inference.df[0], found.level) * d.inference.std_error[0, columns]
    with np.errstate(all="ignore"):
        ratios = np.abs(coef - found.changes[:, columns]) / reach
        return np.fmin.reduce(np.where(np.abs(coef) > reach, ratios, 1 / ratios), axis=1, initial=np.inf)


def without_group(found: Groups, at: int) -> Sensitivity | None:
    """The comparison without the group at this place in the table, if there is a fit without it."""
    d, label = found.full, found.table.index[[at]].tolist()[0]
    rows = np.flatnonzero((found.deleted.sets == at) & d.fit.used)
    with suppress(InputError):
        return without_rows(d, rows, found.level, {found.noun: [label if d.groups is None else label[-1]]})
    return None


def without_decisive(found: Groups) -> Sensitivity | None:
    """The comparison without the group that takes a test furthest across the level, if any does."""
    if not found.swayed:
        return None
    lines = found.estimates_of(found.swayed[0]).query("changed")
    label = lines["group"].iloc[int((lines["p_value"] - found.level).abs().argmax())]
    return without_group(found, found.table.index.tolist().index(label))
