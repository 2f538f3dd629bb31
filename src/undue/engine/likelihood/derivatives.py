"""A row's log-likelihood and its derivatives: on the base scale, and by the chain rule in eta."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Floats, times
from undue.engine.likelihood.nuisance import NuisanceTerms

Later = Callable[[], Floats]  # what not every caller needs is computed on call


class Terms(NamedTuple):
    """A distribution at a point t on its base scale, at unit weight and a dispersion of 1."""

    mean: Floats
    score: Floats  # dl/dt
    value: Later  # l, but for constants and the parts that `in_nuisance` or a `Summary` gives
    observed: Later  # -d2l/dt2
    expected: Later  # its expectation
    mean_slope: Later  # d mean / dt
    in_nuisance: Callable[[], NuisanceTerms] | None = None
    nuisance_score: Callable[[], Sequence[Floats]] | None = None  # where it costs less than all of those


class Derivatives(NamedTuple):
    """Weighted, and in eta. Those in the nuisance parameters lack the part that a `Summary` gives."""

    value: Floats
    score: Floats
    observed: Floats
    nuisance: NuisanceTerms = NuisanceTerms()


class Point(NamedTuple):
    """A family's terms at a linear predictor eta."""

    base: Terms
    slope: Floats | None = None  # dt/deta; None where t is eta
    curvature: Floats | None = None  # d2t/deta2

    def along(self, derivative: Floats) -> Floats:
        """Turn a derivative in t into one in eta."""
        return times(derivative, self.slope)

    def score(self) -> Floats:
        return self.along(self.base.score)

    def observed(self) -> Floats:
        first_order = self.along(self.along(self.base.observed()))
        return first_order if self.curvature is None else first_order - self.curvature * self.base.score

    def expected(self) -> Floats:
        """The working weight, (d mean / d eta)^2 / variance (McCullagh and Nelder 1989)."""
        return self.along(self.along(self.base.expected()))

    def pearson(self) -> Floats:
        """(y - mean) / sqrt(variance)."""
        return self.base.score / np.sqrt(np.maximum(self.base.expected(), TINY))

    def nuisance_score(self) -> Sequence[Floats]:
        if self.base.nuisance_score is not None:
            return self.base.nuisance_score()
        return () if self.base.in_nuisance is None else self.base.in_nuisance().score

    def derivatives(self, weights: Floats | None) -> Derivatives:
        score, observed = times(self.score(), weights), times(self.observed(), weights)
        if self.base.in_nuisance is None:
            return Derivatives(value=times(self.base.value(), weights), score=score, observed=observed)
        more = self.base.in_nuisance()
        nuisance = NuisanceTerms(
            score=[times(term, weights) for term in more.score],
            observed=[times(term, weights) for term in more.observed],
            cross=[times(self.along(term), weights) for term in more.cross],
        )
        value = times(self.base.value() + more.value, weights)
        return Derivatives(value=value, score=score, observed=observed, nuisance=nuisance)
