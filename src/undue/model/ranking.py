"""Which rows matter most: by Cook's distance, or by that of the focus where that says more."""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.model.cutoffs import exceeds
from undue.model.diagnostics import Diagnostics
from undue.model.spread import misscales_distances


class Ranking(NamedTuple):
    by_focus: bool
    distances: Floats
    past: Bools  # the cut-off for Cook's distance

    def top(self, count: int) -> Ints:
        """The rows past the cut-off, in order, or else the nearest. Groups differ in their cut-off."""
        rows = np.flatnonzero(self.past if self.past.any() else ~np.isnan(self.distances))
        if len(rows) > count:
            rows = rows[self.distances[rows] >= np.partition(self.distances[rows], -count)[-count]]
        return rows[np.argsort(-self.distances[rows], kind="stable")[:count]]


def is_focused(d: Diagnostics) -> bool:
    """Whether the user chose a focus, or the default one sets a large factor aside."""
    return d.focus.chosen or any(term not in d.focus.terms for term in d.design.terms or ())


def ranking_of(d: Diagnostics) -> Ranking:
    if (is_focused(d) or misscales_distances(d)) and not np.isnan(distances := d.cooks_d_focus).all():
        return Ranking(True, distances, exceeds(distances, d.per_row(d.plain_limit("cooks_d"))))
    return Ranking(False, d.cooks_d, d.flags["cooks_d"])


def shift_bound(d: Diagnostics) -> float:
    """No one row moves a coefficient by more than this many of its standard errors."""
    if d.design.errors.as_fitted:  # by the Cauchy-Schwarz inequality
        return float(np.sqrt(d.fit.estimates.rank.max() * np.fmax.reduce(d.cooks_d)))
    if np.isinf(d.cooks_d).any() or d.fit.tabled_columns is not None:
        return np.inf
    errors = d.inference.std_error[0 if d.codes is None else d.codes]
    with np.errstate(all="ignore"):
        return float(np.fmax.reduce(np.abs(d.measure("dfbeta")) / errors, axis=None))
