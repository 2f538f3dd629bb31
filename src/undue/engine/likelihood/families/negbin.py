"""The negative binomial, of variance mu + alpha mu^2. It is smooth in alpha = 1/k down to the Poisson at 0.

    log f = y log(mu) - (y + 1/alpha) log(1 + alpha mu) + sum_{j<y} log(1 + j alpha) - log(y!)

This form is Lawless's (1987, Canadian Journal of Statistics 15). The last sum is the usual difference of
log-gamma functions, whose digits cancel as k grows. Here its first terms are added one by one and the rest by
the Euler-Maclaurin formula.
"""

from dataclasses import dataclass

import numpy as np

from undue.engine.arrays import TINY, Floats, inner
from undue.engine.likelihood.condense import condensed
from undue.engine.likelihood.derivatives import Terms
from undue.engine.likelihood.families.poisson import Poisson
from undue.engine.likelihood.nuisance import Nuisance, NuisanceTerms, Summary
from undue.engine.likelihood.support import Response

HEAD = 8  # terms added one by one; Euler-Maclaurin is then good to 1e-11
NEAR_LIMIT = 0.01  # the alpha below which differences that cancel are found by a power series
MANY_COUNTS = 2000  # distinct ones in a batch; with fewer, condensing them costs more than it saves
LARGEST_MEDIAN = 1e10  # k is good to about 1e-16 times the usual count
_STEPS = np.arange(1.0, HEAD)[:, None]
_ORDERS = np.arange(12, -1, -1)
_SERIES = (-1.0) ** _ORDERS * (_ORDERS + 1) * (_ORDERS + 2) / (_ORDERS + 3)


class Overdispersion(Nuisance):
    """alpha. Its profile likelihood is shaped like that of a normal variance, alpha + 1/mean."""

    def scale(self, value: Floats, y: Floats) -> Floats:
        return value + 1 / y

    def step_curvature(self, curvature: Floats, slope: Floats, value: Floats, mean_y: Floats) -> Floats:
        """Step to the top of that shape: Newton's step near the optimum, and far better away from it."""
        variance = self.scale(value, mean_y)
        return np.maximum(curvature - 2 * slope / variance, np.abs(slope) / (10 * variance) + TINY)

    def curvature_ratio(self, change: Floats, value: Floats, mean_y: Floats) -> Floats:
        return (1 + change / self.scale(value, mean_y)) ** 2

    def allowed_step(self, change: Floats, value: Floats, mean_y: Floats) -> Floats:
        """The Poisson limit can be a lower peak of its own, so it is approached before it is tried."""
        return np.maximum(change, np.where(value * mean_y > 0.3, -0.95, -1) * value)


class NegativeBinomial(Poisson):
    name, label = "negbin", "Negative binomial"
    concave_links, limit = ("log",), "poisson"
    series_below = NEAR_LIMIT
    nuisance = (
        Overdispersion(
            name="k", starts=(1.0, 0.05, 0.0, 4.0), lower=0.0, reported=np.reciprocal, working=np.reciprocal
        ),
    )

    def overdispersion(self, *nuisance: Floats) -> Floats:
        return nuisance[0]

    def checked(self, response: Response) -> Floats:
        huge = response.y > LARGEST_MEDIAN
        live = np.broadcast_to(response.live, huge.shape)
        if 2 * np.count_nonzero(huge & live) > np.count_nonzero(live):
            remedy = "Most rows are, so k would lose its digits. Use family gamma with the log link."
            response.refuse(huge, f"is above {LARGEST_MEDIAN:g}", remedy)
        return super().checked(response)

    def terms(self, y: Floats, t: Floats, *nuisance: Floats) -> Terms:
        mean, alpha = np.exp(t), nuisance[0]
        inflation = alpha * mean
        inflation += 1
        score = (y - mean) / inflation

        def in_nuisance() -> NuisanceTerms:
            weight = mean / inflation
            value, slope, observed = _mean_part(mean, weight, y, alpha, True, self.series_below)
            return NuisanceTerms(value=value, score=[slope], observed=[observed], cross=[score * weight])

        def nuisance_score() -> list[Floats]:
            if alpha.min() < NEAR_LIMIT:
                return _mean_part(mean, mean / inflation, y, alpha, second=False)
            # The same in fewer steps: k (k log(1 + alpha mean) + score - y), with k = 1 / alpha.
            k = 1 / alpha
            slope = np.log(inflation) * k + score
            slope -= y
            slope *= k
            return [slope]

        return Terms(
            mean=mean,
            score=score,
            value=lambda: y * t,
            observed=lambda: mean / inflation * (1 + alpha * y) / inflation,
            expected=lambda: mean / inflation,
            mean_slope=lambda: mean,
            in_nuisance=in_nuisance,
            nuisance_score=nuisance_score,
        )

    def variance_slope(self, mean: Floats, *nuisance: Floats) -> Floats:
        return mean / (1 + nuisance[0] * mean)

    def summarise(self, y: Floats, weights: Floats | None) -> Summary:
        return _tally_block(y, weights)

    def summarise_sets(self, y: Floats, weights: Floats) -> Summary:
        above = np.einsum("bsjm,bsm->bjm", y[:, :, None] > _STEPS, weights)
        return _tally(above, np.maximum(y, HEAD), weights * (y > HEAD))


def _mean_part(
    mean: Floats, weight: Floats, y: Floats, alpha: Floats, second: bool, series_below: float = NEAR_LIMIT
) -> list[Floats]:
    """-(y + 1/alpha) log(1 + alpha mean) in alpha: [its score], or with `second` [value, score, observed].

    `weight` is mean / (1 + alpha mean).
    """
    product = alpha * mean
    k = 1 / alpha
    logarithm = np.log(1 + product) * k
    score = (logarithm - weight) * k
    observed = (2 * score - weight * weight) * k if second else None
    # Those differences cancel near the Poisson limit, where 13 terms of a power series reach 0.05^13 < EPS.
    if alpha.min() < series_below and (small := (np.abs(product) < 0.05) & (alpha < series_below)).any():
        m, w, a = (np.broadcast_to(array, small.shape)[small] for array in (mean, weight, alpha))
        series = m * m * m * np.polyval(_SERIES, product[small])
        score[small] = near = (a * series + w * w) / 2
        if observed is not None:
            logarithm[small], observed[small] = w + a * near, series
    counted = y * weight
    score -= counted
    if observed is None:
        return [score]
    return [logarithm * (-1 - alpha * y), score, observed - counted * weight]


def _antiderivative(x: Floats, alpha: Floats, second: bool) -> list[Floats]:
    """F, with sum_{a <= j < b} log(1 + j alpha) = F(b) - F(a), in the form that `_mean_part` returns."""
    u = 1 / (1 + alpha * x)
    v = alpha * u
    uu, vv = u * u, v * v
    weight = x * u
    integral = _mean_part(x, weight, x - 0.5, alpha, second)
    score = uu * (1 / 12 - vv * (1 / 120 - vv * (1 / 252 - vv / 240)))
    if not second:
        return [score - integral[0]]
    value = v * (1 / 12 - vv * (1 / 360 - vv * (1 / 1260 - vv / 1680)))
    observed = 2 * weight * score - uu * uu * v * (vv * (1 / 63 - vv / 40) - 1 / 60)
    return [value - (integral[0] + x), score - integral[1], observed - integral[2]]


@dataclass(frozen=True)
class Tally(Summary):
    """Weighted counts, summarised so that the sum over j < y costs little."""

    above: Floats  # the weight of the counts above j = 1, ..., HEAD - 1
    large: Floats  # counts, raised to at least HEAD
    frequency: Floats  # the weight of the antiderivative at each

    def score(self, *nuisance: Floats) -> list[Floats]:
        return self._sums(nuisance[0], second=False)

    def derivatives(self, *nuisance: Floats) -> NuisanceTerms:
        value, score, observed = self._sums(nuisance[0], second=True)
        return NuisanceTerms(value=value, score=[score], observed=[observed])

    def _sums(self, alpha: Floats, second: bool) -> list[Floats]:
        """The weighted sum of sum_{j<y} log(1 + j alpha), in the form that `_mean_part` returns."""
        factor = 1 + _STEPS * alpha
        ratio = _STEPS / factor
        heads = [np.log(factor), ratio, ratio * ratio] if second else [ratio]
        pairs = zip(heads, _antiderivative(self.large, alpha, second), strict=True)
        return [inner(self.above, head) + inner(self.frequency, tail) for head, tail in pairs]


def _tally(above: Floats, large: Floats, frequency: Floats) -> Tally:
    """Every large count's tail runs from HEAD, so F(HEAD) enters once, with minus their total weight."""
    lower = -frequency.sum(axis=1, keepdims=True)
    large = np.concatenate([large, np.full_like(lower, HEAD)], axis=1)
    return Tally(above, large, np.concatenate([frequency, lower], axis=1))


def _tally_block(y: Floats, weights: Floats | None) -> Tally:
    """Tally a block's counts, (B, 1, n), merging equal ones."""
    counts, batch = y[:, 0], np.arange(len(y))[:, None]
    width = int(counts.max(initial=HEAD)) + 1
    if width <= 4 * counts.shape[1]:
        slots, values = counts.astype(np.intp), np.broadcast_to(np.arange(float(width)), (len(y), width))
    else:
        # Each distinct large count takes the next free slot after the small ones, in sorted order.
        order = np.argsort(counts, axis=1)
        ranked = counts[batch, order]
        fresh = (np.diff(ranked, axis=1, prepend=-1) > 0) & (ranked > HEAD)
        ranks = np.minimum(ranked, HEAD).astype(np.intp) + fresh.cumsum(axis=1)
        width = int(ranks.max(initial=HEAD)) + 1
        slots, values = np.empty_like(ranks), np.full((len(y), width), float(HEAD))
        slots[batch, order], values[batch, ranks] = ranks, ranked
    flat_weights = None if weights is None else weights.ravel()
    frequency = np.bincount((slots + width * batch).ravel(), flat_weights, len(y) * width).astype(np.float64)
    frequency = frequency.reshape(len(y), width)
    above = frequency[:, :1:-1].cumsum(axis=1)[:, :-HEAD:-1]
    present = frequency[:, HEAD + 1 :] > 0
    kept = HEAD + 1 + np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
    large, weight = values[batch, kept], frequency[batch, kept][:, None]
    if large.size > MANY_COUNTS:
        large, weight = condensed(large, weight, HEAD)
    return _tally(above[..., None], large[..., None], weight.mT)
