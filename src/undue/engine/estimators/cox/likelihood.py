"""Cox's partial likelihood and its derivatives (Therneau and Grambsch 2000).

With risk r = w exp(eta), S the sum of r over an event's risk set and m the event's weight,

    log L = sum of w eta - m log S over the events,
    score = sum of x (w event - r H) over the rows,

where H, the cumulative hazard, sums m / S over the events at which the row is at risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from undue.engine.arrays import TINY, Floats, lazy, spans
from undue.engine.estimators.cox.risk_sets import RiskSets
from undue.engine.run.threads import in_threads

HIGHEST = 600.0  # of eta, so that a sum of risks stays finite
BLOCK = 32_768  # rows


@dataclass(frozen=True, kw_only=True)
class PartialLikelihood:
    """At one vector of coefficients or, for the score alone, at many. Rows are in the order of `sets`."""

    sets: RiskSets
    x: Floats  # (p, n)
    offset: Floats | None
    weights: Floats  # (n,), or (B, n) with 0 for the rows that each fit lacks
    coef: Floats  # (p,) or (B, p)

    @lazy
    def eta(self) -> Floats:
        eta = np.dot(self.coef, self.x)  # unlike `@`, it lets other threads run
        return eta if self.offset is None else eta + self.offset

    @lazy
    def _shares(self) -> tuple[Floats, Floats]:
        return self.sets.shares(self.weights)

    @lazy
    def _risk(self) -> Floats:
        risk = np.minimum(self.eta, HIGHEST)
        np.exp(risk, out=risk)
        risk *= self.weights
        return risk

    @lazy
    def _at_risk(self) -> Floats:
        sums = self.sets.sums(self._risk, self._shares[1])
        return np.maximum(sums, TINY, out=sums)

    @lazy
    def _hazard(self) -> Floats:
        return self._shares[0] / self._at_risk

    @lazy
    def expected(self) -> Floats:
        """Each row's weighted expected number of events, r H."""
        return self._risk * self.sets.accrued(self._hazard, self._shares[1])

    @lazy
    def _means(self) -> list[Floats]:
        """Each column's risk-weighted mean over each event's risk set; 0 for the other rows."""
        scale = self.sets.event / self._at_risk
        return self._by_column(lambda j: self.sets.sums(self._risk * self.x[j], self._shares[1]) * scale)

    def _by_column(self, job: Callable[[int], Floats]) -> list[Floats]:
        return list((in_threads if self.x.shape[1] > BLOCK else map)(job, range(len(self.x))))

    def moved(self, step: Floats, share: float = 1.0) -> Self:
        return replace(self, coef=self.coef + share * step)

    @lazy
    def value(self) -> float:
        if self.eta.max() > HIGHEST or (self._at_risk[self.sets.event] <= TINY).any():
            return -np.inf
        return float((self.weights * self.sets.event) @ self.eta - self._shares[0] @ np.log(self._at_risk))

    def score(self) -> Floats:
        residuals = self.weights * self.sets.event
        residuals -= self.expected
        return np.dot(residuals, self.x.T)

    def information(self) -> Floats:
        expected, means, counted = self.expected, self._means, self._shares[0]

        def block(rows: slice) -> Floats:
            x = self.x[:, rows]
            mean = np.reshape([column[rows] for column in means], x.shape)
            return np.dot(x * expected[rows], x.T) - np.dot(mean * counted[rows], mean.T)

        return np.sum(list(in_threads(block, list(spans(len(expected), BLOCK)))), axis=0)

    @lazy
    def exposure_score(self) -> list[Floats]:
        """What being at risk takes from each row's score: r times the sum of (x - mean) m / S, by column."""
        expected, means, left = self.expected, self._means, self._shares[1]
        return self._by_column(
            lambda j: self.x[j] * expected - self._risk * self.sets.accrued(self._hazard * means[j], left)
        )

    def score_residuals(self) -> Floats:
        """The derivative of the score in each row's log weight, (p, n)."""
        events, exposure = self.weights * self.sets.event, self.exposure_score
        return np.array(
            self._by_column(
                lambda j: (self.x[j] - self.sets.tie_means(self._means[j])) * events - exposure[j]
            )
        )
