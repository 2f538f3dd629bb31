"""The chance, under a correct model, that some row's one-step distance is as large as the largest seen.

A row's distance is a constant, set by the design, times its squared standardised residual. So it reaches a
given size in two tails of its response's distribution. The rows are combined as if independent.
"""

from dataclasses import replace

import numpy as np
from scipy.special import betainc, gammaln, ndtr

from undue.engine.arrays import Bools, Floats, Ints, spans
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.glm.residuals import law_of_rows, units_of
from undue.engine.likelihood.predictive import CountLaw, Law, Units

BLOCK = 16_384  # rows at a time, so that the many temporaries stay in the cache
MANY = 5000  # residual degrees of freedom, past which the shortcuts below are taken
NEGLIGIBLE = 1e-4  # a bound on the summed chances of the rows that a large model leaves out
GEOMETRIC = 0.005  # a tail is taken as a geometric series where the correction to that is a smaller share
ROUNDING = 1e-7
FOLLOWED = 0.5  # a leverage past which a residual owes more to the other responses than to its own


def largest_distances(fit: LinearPredictor) -> Floats:
    """Of each model; NaN where no row has one."""
    distances = fit.measure("cooks_d_onestep")
    if fit.rows.codes is None:
        return np.fmax.reduce(distances, initial=np.nan, keepdims=True)
    largest = np.full(fit.models + 1, np.nan)
    np.fmax.at(largest, fit.rows.codes, distances)
    return largest[:-1]


def log_chance_below(fit: LinearPredictor, largest: Floats, sampled: bool) -> Floats:
    """For each model, the log of the chance that every one of these rows' distances is below `largest`."""
    known = np.flatnonzero(np.isfinite(fit.measure("cooks_d_onestep")))
    units, chances = units_of(fit, sampled), np.zeros(len(known))
    for span in spans(len(known), BLOCK):
        chances[span] = _chances(fit, known[span], largest, units, sampled)
    logs, codes = np.log1p(-np.clip(np.nan_to_num(chances), 0, 1)), fit.rows.codes
    return (
        logs.sum(keepdims=True)
        if codes is None
        else np.bincount(codes[known], logs, fit.models).astype(float)
    )


def _chances(fit: LinearPredictor, rows: Ints, largest: Floats, units: Units, sampled: bool) -> Floats:
    """Each of these rows' chance of a distance as large as its model's largest."""
    models = np.zeros(1, np.intp) if fit.rows.codes is None else fit.rows.codes[rows]
    estimates, family = fit.estimates, fit.rows.family
    freedom = (estimates.n - estimates.rank)[models].astype(float)
    hat, squares = fit.measure("hat")[rows], fit.measure("std_resid")[rows] ** 2
    distances = fit.measure("cooks_d_onestep")[rows]
    per_square = np.where(squares > 0, distances / squares, hat / ((1 - hat) * estimates.rank[models]))
    needed = largest[models] / per_square  # the squared standardised residual that would reach it
    if family.normal and not sampled:
        return _beta_tail(needed, freedom)
    law, copies = law_of_rows(fit, rows, units)
    if family.free_dispersion or (family.nuisance and fit.estimates_nuisance):
        needed = _at_known_spread(needed / copies, freedom) * copies
    from_others = _laplace_tail(needed / copies)
    if family.counts:
        law = _given_fit(law, hat)
    elif family.proportions:  # a yes or no has no room to make up for the fit's following it
        needed = needed * (1 - hat)
    reached = distances >= largest[models] * (1 - ROUNDING)
    chances = _two_tails(law, np.sqrt(needed / copies), reached, freedom)
    if isinstance(law, CountLaw):  # a count that the fit follows is always likely under that fit
        return np.where(hat > FOLLOWED, np.minimum(chances, from_others), chances)
    return chances


def _laplace_tail(squares: Floats) -> Floats:
    """Of a standardised sum of other responses. They may be few, so the normal's tail is too short."""
    return np.exp(-np.sqrt(2 * squares))


def _given_fit(law: Law, hat: Floats) -> Law:
    """The fit takes up a share `hat` of a count's variance: Poisson counts, given their sum, are binomial."""
    taken = hat * law.variance
    return replace(law, variance=law.variance - taken, quadratic=law.quadratic - taken / law.mean**2)


def _at_known_spread(squares: Floats, freedom: Floats) -> Floats:
    """The normal deviate's square with the tail of a standardised residual's (after Wallace 1959)."""
    return -np.maximum(freedom - 1.5, 0) * np.log1p(-np.minimum(squares / freedom, 1 - ROUNDING))


def _beta_tail(squares: Floats, freedom: Floats) -> Floats:
    """For least squares, a squared standardised residual over n - p is Beta(1/2, (n - p - 1)/2)."""
    if freedom.min(initial=np.inf) > MANY:
        return 2 * ndtr(-np.sqrt(_at_known_spread(squares, freedom)))
    tail = betainc((freedom - 1) / 2, 0.5, np.maximum(1 - squares / freedom, 0))
    return np.where(freedom > 1, tail, 1.0)


def _far_tail(law: Law, edge: Floats) -> Floats:
    """P(Y >= edge) of counts, to about one part in a thousand, or NaN where it is not far enough out.

    Each chance is a + b / j times the one before (Panjer's recursion), so the tail is nearly a geometric
    series. The correction is for the drift in that ratio. It costs a third of an incomplete beta function.
    """
    excess, size = law.quadratic * law.mean, 1 / law.quadratic
    a, b = excess / (1 + excess), (law.mean - excess) / (1 + excess)
    ways = gammaln(edge + size) - gammaln(size) - gammaln(edge + 1)
    first = np.exp(ways + edge * np.log(np.abs(a)) - size * np.log1p(excess))
    ratio = a + b / (edge + 1)
    correction = -b * ratio / ((edge + 1) * (1 - ratio)) ** 2
    holds = (np.abs(correction) < GEOMETRIC) & (ratio > 0) & (ratio < 1) & (np.abs(size) < 1e10)
    return np.where(
        holds & (first > 0) & (first < NEGLIGIBLE), first * (1 + correction) / (1 - ratio), np.nan
    )


def _two_tails(law: Law, deviates: Floats, reached: Bools, freedom: Floats) -> Floats:
    """The chance of lying this many standard deviations from the mean. `reached` marks rows that do."""
    chances, counts = np.zeros(len(deviates)), isinstance(law, CountLaw)
    spread = np.sqrt(law.variance)
    gap = deviates * spread
    if counts:
        gap = np.where(reached, np.minimum(gap, np.abs(law.value - law.mean)), gap) * (1 - ROUNDING)
    # Bernstein's bound, with the skewness for its scale, picks the rows that are worth the exact tails.
    skewness = np.abs(counts + 2 * law.quadratic * law.mean) / spread
    slight = deviates**2 / (2 + deviates * skewness) > np.log(freedom / NEGLIGIBLE)
    wanted = np.isfinite(gap) & (reached | ~slight | (freedom <= MANY))
    most = np.where(
        law.quadratic < 0, np.ceil(-(1 - ROUNDING) / law.quadratic), np.inf
    )  # the binomial's trials
    high, low = law.mean + gap, law.mean - gap
    possible_high, possible_low = high <= most, (low >= 0) | (not counts)
    if counts:
        high, low = np.ceil(high), np.floor(low) + 1
        far = np.flatnonzero(wanted & possible_high & (freedom > MANY))
        tails = _far_tail(law.take(far), high[far])
        chances[far], possible_high[far] = np.nan_to_num(tails), np.isnan(tails)
    for edges, possible, upper in (high, possible_high, True), (low, possible_low, False):
        rows = np.flatnonzero(wanted & possible)
        chances[rows] += law.take(rows).tail(edges[rows], np.full(len(rows), upper))
    return chances
