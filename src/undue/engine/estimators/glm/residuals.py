"""Residuals that are about standard normal where the model is right, whatever the family."""

from typing import Any

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, spans, times
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.likelihood.predictive import CountLaw, Law, Units
from undue.engine.run.threads import as_worker, in_threads

SIMULATED_IN_FULL = 1000  # with more rows, least squares residuals are close enough to independent
LARGEST_SUMMED = 100  # a count up to which adding chances is quicker than an incomplete beta function
LEAST_SUMMED = 1e-6  # a smaller tail would lose digits in being taken from 1


def units_of(fit: LinearPredictor, sampled: bool = False) -> Units:
    """A count, or a single yes or no, cannot be an average, so its weight counts copies of the row.

    So does any sampling weight, which is what `sampled` says that they are.
    """
    rows = fit.rows
    family, y, ones = rows.family, rows.y, np.broadcast_to(1.0, len(rows))
    weights = ones if rows.weights is None else rows.weights
    size = ones if family.counts and not family.free_dispersion else weights
    if family.proportions and rows.trials is not None and not family.free_dispersion:
        size = rows.trials
    elif family.proportions and rows.trials is None:
        size = np.where(fit.sum_in_model((weights > 0) & (y > 0) & (y < 1)) > 0, weights, 1.0)
    if sampled:
        size = ones if rows.trials is None else rows.trials
    copies = np.divide(weights, size, out=np.zeros(len(rows)), where=size > 0)
    if not family.quasi:
        return Units(size, copies, ones)
    counts = np.where(weights > 0, y * size, 0)
    models, slots = fit.model_of_rows(), fit.models + 1
    least, common = np.full(slots, np.inf), np.zeros(slots, np.int64)
    np.minimum.at(least, models, np.where(counts > 0, counts, np.inf))
    whole = np.rint(np.minimum(counts, 2.0**53))
    np.gcd.at(common, models, whole.astype(np.int64))
    fractional = fit.sum_in_model(~np.isclose(counts, whole, 1e-12, 0)) > 0
    # Among zeros, the chance of one rests on the step, and must not depend on the response's unit.
    with_zeros = family.counts and fit.sum_in_model((weights > 0) & (y == 0)) > 0
    step = np.where(fractional | with_zeros, least[models], np.maximum(common[models], 1))
    return Units(size, copies, np.minimum(step, size) if family.proportions else step)


def law_of_rows(fit: LinearPredictor, rows: Any, units: Units) -> tuple[Law, Floats]:
    """The distribution of these rows' responses, and the copies that each row counts for."""
    family, estimates, units = fit.rows.family, fit.estimates, units.take(rows)
    models = 0 if fit.rows.codes is None else fit.rows.codes[rows]
    y, mean = fit.rows.y[rows], fit.measure("fitted")[rows]
    if family.proportions:  # count the rarer outcome, whose long tail is the upper one
        y, mean = (np.where(mean > 0.5, 1 - share, share) for share in (y, mean))
    nuisance = family.working(estimates.nuisance).T[:, models]
    law = family.law(y, mean, units, estimates.dispersion[models], *nuisance, cautious=False)
    return law, units.copies


def normal_residuals(fit: LinearPredictor, seed: int) -> tuple[Floats, str]:
    rows, family, standardised = fit.rows, fit.rows.family, fit.measure("std_resid")
    if family.normal:
        # The tails of studentised residuals depend on the model's size, so groups could not share an axis.
        if rows.codes is None:
            return fit.measure("student_resid"), "studentised residual"
        return standardised, "standardised residual"
    if family.quasi:  # it has a variance but no distribution
        deviance = times(np.maximum(family.deviance(rows.y, fit.measure("fitted")), 0), rows.weights)
        variance = fit.estimates.dispersion[fit.model_of_rows()] * (1 - fit.measure("hat"))
        scores = np.copysign(np.sqrt(deviance / variance), standardised)
        name = "standardised deviance residual"
    else:
        scores, name = _quantile_residuals(fit, seed), "quantile residual"
    return np.where(np.isnan(standardised), np.nan, scores), name


def _quantile_residuals(fit: LinearPredictor, seed: int) -> Floats:
    """Dunn and Smyth's (1996): the normal score of a uniform point between P(Y < y) and P(Y <= y)."""
    family, models, units = fit.rows.family, fit.model_of_rows(), units_of(fit)
    fitted, used, nuisance = fit.measure("fitted"), fit.used, family.working(fit.estimates.nuisance).T
    share = np.random.default_rng(seed).random(len(models))

    def job(rows: slice) -> Floats:
        own, mean = models[rows], np.where(used[rows], fitted[rows], np.nan)
        law = family.law(
            fit.rows.y[rows], mean, units.take(rows), fit.estimates.dispersion[own], *nuisance[:, own]
        )
        return (SummedCounts(**vars(law)) if type(law) is CountLaw else law).normal_score(share[rows])

    return np.concatenate(
        list(in_threads(lambda rows: as_worker(job, rows), list(spans(len(share), 32_768))))
    )


class SummedCounts(CountLaw):
    """The same law, with the tails of small whole counts found by adding up their chances."""

    def own_tail(self, upper: Bools, share: Floats | float) -> Floats:
        small = np.flatnonzero((self.value <= LARGEST_SUMMED) & (self.value == np.rint(self.value)))
        small = small[np.argsort(self.value[small].astype(np.uint8), kind="stable")]
        share, tail = np.broadcast_to(share, len(upper)), np.full(len(upper), np.nan)
        below, own = self.take(small).chances_in_order()
        lower_tail = below + (1 - share[small]) * own
        tail[small] = np.where(upper[small], 1 - lower_tail, lower_tail)
        rest = np.flatnonzero(~(tail > LEAST_SUMMED))
        tail[rest] = CountLaw.own_tail(self.take(rest), upper[rest], share[rest])
        return tail

    def chances_in_order(self) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y = y) for ascending y, by Panjer's recursion: P(j) = (a + b / j) P(j - 1)."""
        excess = self.quadratic * self.mean
        own = np.exp(-self.mean * np.where(excess == 0, 1, np.log1p(excess) / excess))
        a, b = excess / (1 + excess), (self.mean - excess) / (1 + excess)
        below = np.zeros(len(own))
        counts = np.arange(1, self.value.max(initial=0) + 1)
        for j, first in zip(counts, np.searchsorted(self.value, counts), strict=True):
            below[first:] += own[first:]
            own[first:] *= a[first:] + b[first:] / j
        return below, own


def studentised_noise(
    fit: LinearPredictor, wanted: Ints, count: int, rng: np.random.Generator
) -> Floats | None:
    """The studentised residuals of normal responses on this design, which depend on no coefficient."""
    if not fit.rows.family.normal or fit.rows.codes is not None or len(wanted) > SIMULATED_IN_FULL:
        return None
    rows = np.flatnonzero(fit.used)
    residuals = fit.residuals_of(rng.standard_normal((count, len(rows))))
    total = np.vecdot(residuals, residuals)[:, None]
    scaled = residuals[:, np.searchsorted(rows, wanted)] / np.sqrt(1 - fit.measure("hat")[wanted])
    return scaled / np.sqrt(np.maximum(total - scaled**2, 1e-12) / (len(rows) - fit.estimates.rank[0] - 1))
