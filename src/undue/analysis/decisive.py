"""Whether any one group, influential or not, takes a test of the focus across its level."""

from contextlib import suppress

import numpy as np

from undue.analysis.groups import Groups
from undue.analysis.sensitivity import Sensitivity, without_rows
from undue.engine.arrays import Floats
from undue.errors import InputError
from undue.model.inference import critical_value

# How far a group must move a test's normal score to be blamed: if it alone tips the test, and if several do.
ALONE, AMONG_OTHERS = 0.5, 1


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
    """The comparison without a group that takes a test across the level, and a good way.

    Where groups only just tip a test, it is borderline, and none of them is to blame.
    """
    for tipping in found.tippings:
        if tipping.move > (ALONE if len(tipping.places) == 1 else AMONG_OTHERS):
            both = without_group(found, int(tipping.places[0]))
            if both is not None and both.changed:  # one level's test may cross, and not its factor's
                return both
    return None
