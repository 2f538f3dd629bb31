"""Stage 4: the distribution of a row's score floor(n D), its generating function and its critical value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, erfc, erfcinv, gammainc, gammaincc

from undue.errors import InputError, check_share
from undue.surveillance.panel import Floats

NEGLIGIBLE = 1e-16  # the probability left beyond the last coefficient
MOST_TERMS = 2**21
LARGEST_SCORE = 2.0**52  # beyond it, floats no longer tell whole numbers apart


@dataclass(frozen=True, eq=False)
class ExactLaw:
    """n D = scale * (t(y) - centre)^2 with the fit held still, where y is negative binomial.

    t(y) is y, or log(y + 0.5) for the classical distance. Either way n D rises on each side of the centre.
    """

    mean: Floats
    k: Floats
    scale: Floats
    centre: Floats
    logged: bool = False

    def at_least(self, score: Floats) -> Floats:
        """P(n D >= score), for positive scores."""
        with np.errstate(divide="ignore", over="ignore"):
            reach = np.sqrt(score / self.scale)
            low, high = self.centre - reach, self.centre + reach
            if self.logged:
                low, high = np.exp(low) - 0.5, np.exp(high) - 0.5
        below = count_tail(np.floor(low), self.mean, self.k, upper=False)
        return below + count_tail(np.ceil(high) - 1, self.mean, self.k, upper=True)

    def typical(self) -> Floats:
        """Roughly the mean of n D."""
        variance = self.mean + self.mean**2 / self.k
        return self.scale * (np.log1p(variance / (self.mean + 0.5) ** 2) if self.logged else variance)

    def __getitem__(self, rows: Any) -> ExactLaw:
        return ExactLaw(self.mean[rows], self.k[rows], self.scale[rows], self.centre[rows], self.logged)


@dataclass(frozen=True, eq=False)
class ClosedLaw:
    """n D = scale * chi-squared(1), the Marchenko-Pastur form."""

    scale: Floats

    def at_least(self, score: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return erfc(np.sqrt(score / (2 * self.scale)))

    def typical(self) -> Floats:
        return self.scale

    def __getitem__(self, rows: Any) -> ClosedLaw:
        return ClosedLaw(self.scale[rows])


ScoreLaw = ExactLaw | ClosedLaw  # the distribution of n D for some rows. Indexing it selects rows


def count_tail(count: Floats, mean: Floats, k: Floats, *, upper: bool) -> Floats:
    """P(Y > count), or P(Y <= count), for a negative binomial Y. An infinite k gives the Poisson."""
    count, mean, k = np.broadcast_arrays(count, mean, k)
    tail = np.where(count < 0, float(upper), float(not upper))
    inside = (count >= 0) & np.isfinite(count)
    at = inside & np.isinf(k)
    tail[at] = (gammainc if upper else gammaincc)(count[at] + 1, mean[at])
    at = inside & ~np.isinf(k)
    count, mean, k = count[at], mean[at], k[at]
    tail[at] = betainc(count + 1, k, mean / (mean + k)) if upper else betainc(k, count + 1, k / (mean + k))
    return tail


def leverage_odds(weight: Floats, rank: Floats) -> Floats:
    """The Marchenko-Pastur value of h / (1 - h), for working weights (models, rows) that are 0 off the fit.

    It is w d, where d solves sum(w d / (1 + w d)) = rank. The sum is concave in d, so Newton's method
    rises to the root from 0 without passing it.
    """
    odds = np.zeros(weight.shape)
    for _ in range(100):
        free = 1 / (1 + odds)
        shortfall = rank - (odds * free).sum(axis=1)
        if not (shortfall > 1e-12 * rank).any():
            break
        slope = (weight * free**2).sum(axis=1)
        odds += weight * (shortfall / np.where(slope > 0, slope, np.inf))[:, None]
    return odds


def critical_values(law: ScoreLaw, level: float) -> Floats:
    """For each row, the smallest whole c with P(floor(n D) > c) <= level; NaN where the law is not known."""
    guess = np.minimum(np.floor(2 * erfcinv(level) ** 2 * law.typical()), LARGEST_SCORE)
    # The answer lies in (low, high]. Stride away from the guess until it is enclosed, then halve.
    low, high = np.full(guess.shape, -1.0), np.where(np.isnan(guess), np.nan, np.inf)
    rows = np.flatnonzero(~np.isnan(guess))
    trial = guess[rows]
    stride = 1 + trial // 8
    while len(rows):
        enough = (law[rows].at_least(trial + 1) <= level) | (trial >= LARGEST_SCORE)
        high[rows[enough]], low[rows[~enough]] = trial[enough], trial[~enough]
        still_open = high[rows] - low[rows] > 1
        rows, stride = rows[still_open], stride[still_open]
        middle = np.floor((low[rows] + high[rows]) / 2)
        trial = np.where(
            np.isinf(middle),
            np.minimum(low[rows] + stride, LARGEST_SCORE),
            np.maximum(middle, high[rows] - stride),
        )
        stride *= 2
    return high


@dataclass(frozen=True, eq=False)
class GeneratingFunction:
    """G(s) = E[s^floor(n D)] for one row. Call it with a number or an array, with |s| <= 1."""

    law: ScoreLaw  # of one row

    def coefficients(self, terms: int | None = None) -> Floats:
        """P(floor(n D) = m) for m = 0, 1, ...: `terms` of them, or all that are not negligible."""
        return -np.diff(self._tails(terms))

    def critical_value(self, level: float = 0.05) -> int:
        check_share("level", level)
        return int(critical_values(self.law, level)[0])

    def __call__(self, s: ArrayLike) -> Any:
        points = np.asarray(s)
        if not (np.abs(points) <= 1 + 1e-12).all():
            raise InputError(f"G(s) converges only where |s| <= 1, and s is {points}.")
        # What lies beyond the last term goes to the next power.
        mass = -np.diff(self._tails(None), append=0.0)
        powers = np.flatnonzero(mass)
        values = np.array([mass[powers] @ (1.0 * point) ** powers for point in points.flat])
        return values.reshape(points.shape)[()]

    def _tails(self, terms: int | None) -> Floats:
        """P(floor(n D) >= m) for m = 0 to `terms`."""
        if terms is None:
            terms = min(self.critical_value(NEGLIGIBLE) + 1, MOST_TERMS)
        if not 0 <= terms <= MOST_TERMS:
            raise InputError(f"terms is {terms}. Ask for 0 to {MOST_TERMS:,} coefficients.")
        return np.append(1.0, self.law.at_least(np.arange(1.0, terms + 1)))
