"""The log-likelihood at any linear predictor, and what Newton's method does alike in memory and on Dask."""

import numpy as np

from undue.engine.arrays import Floats, lazy, times
from undue.engine.estimators.glm.rows import Rows
from undue.engine.likelihood.derivatives import Derivatives
from undue.engine.likelihood.families import Family
from undue.engine.likelihood.nuisance import NuisanceTerms, Summary, each
from undue.engine.solve.newton import nuisance_step

CONVERGED = 1e-19  # the squared length of a step, in standard errors
STALLED = 1e-8  # with steps this short, a score that still halves is on its way to 0
LEAST_CURVATURE = 1e-3  # as a share of the expected information


class LogLikelihood:
    def __init__(self, rows: Rows, eta: Floats, nuisance: Floats, summary: Summary | None = None) -> None:
        """`nuisance` is on the working scale. `summary` spares summarising the same rows again."""
        self.rows, self.eta, self.nuisance = rows, eta, nuisance
        self.point = rows.family.at(rows.y, eta, *nuisance[:, None])
        if summary is not None:
            self.summary = summary

    @lazy
    def summary(self) -> Summary:
        return self.rows.family.summarise(self.rows.y[None, None], self.rows.prior()[None, None])

    @lazy
    def slopes(self) -> Derivatives:
        return self.point.derivatives(self.rows.weights)

    @lazy
    def _summarised(self) -> NuisanceTerms:
        return self.summary.derivatives(*each(self.nuisance[None]))

    @lazy
    def value(self) -> float:
        return float(self.slopes.value.sum() + self._summarised.value.sum())

    @lazy
    def size(self) -> float:
        """Of the value's terms, and so of its rounding error."""
        return float(np.abs(self.slopes.value).sum())

    @lazy
    def unit(self) -> float:
        rows = self.rows
        means = (
            times(values, rows.weights).mean() for values in (np.ones(1), rows.y, self.point.pearson() ** 2)
        )
        return unit_of(rows.family, *means)

    def curvature(self) -> Floats:
        """Each row's observed information at unit weight, held above 0."""
        return np.maximum(self.point.observed(), LEAST_CURVATURE * self.point.expected())

    def in_nuisance(self) -> tuple[Floats, Floats, Floats]:
        """For the m that are estimated: the score, the information, and each row's cross terms, (m, n)."""
        if not self.rows.family.nuisance or self.rows.fixed:
            return np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(self.rows)))
        score, information = nuisance_sums(self.slopes.nuisance, self._summarised)
        return score[0], information[0], np.array(self.slopes.nuisance.cross)

    def nuisance_scores(self) -> Floats:
        """Each row's, (m, n)."""
        rows = self.rows
        summary = rows.family.summarise_sets(rows.y[None, None], rows.prior()[None, None])
        parts = zip(self.point.nuisance_score(), summary.score(*each(self.nuisance[None])), strict=True)
        return np.array([times(own, rows.weights) + summarised.ravel() for own, summarised in parts])


def nuisance_sums(by_row: NuisanceTerms, summarised: NuisanceTerms) -> tuple[Floats, Floats]:
    """The score, (k, m), and the information, (k, m, m), of k lines of rows."""
    score, information = (
        np.transpose([own.sum(axis=-1) + rest.ravel() for own, rest in zip(*pair, strict=True)])
        for pair in ((by_row.score, summarised.score), (by_row.observed, summarised.observed))
    )
    return score, information.reshape(*score.shape, -1)


def profile_step(
    family: Family, nuisance: Floats, slope: Floats, information: Floats, mean_y: float
) -> Floats:
    """Newton's step in the nuisance parameters, from the derivatives of their profile likelihood."""
    if not len(slope):
        return np.zeros(len(nuisance))
    return nuisance_step(family, nuisance[None], slope[None], information[None], np.array([mean_y]))[0]


def unit_of(family: Family, weight: float, y: float, pearson: float) -> float:
    """What one row typically adds to a step's squared length, so that no tolerance depends on any unit.

    From the means of the weights, of the weighted responses and of the squared Pearson residuals.
    """
    if family.free_dispersion:
        return pearson
    # Counts may be euros. Their Pearson residuals show it, but a single wild one could swamp the rest.
    return float(np.clip(pearson, 1e-9 * y, y)) if family.counts else weight


def is_last_step(length: float, before: float, unit: float, rounding: float) -> bool:
    """From two steps' squared lengths.

    Newton's method squares the length at each step, so the next one can be foreseen. A very short step that
    does not shrink is rounding noise.
    """
    coming = length * min(length / before, 1) if np.isfinite(before) else length
    foreseen = length < STALLED * unit + rounding and coming <= CONVERGED * unit + rounding
    return foreseen or before <= length < 1e-14 * unit
