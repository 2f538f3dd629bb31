"""Newton's method for a GLM with absorbed factors. Its state is the linear predictor, eta.

A step that leaves every score its sign proves that no row is separated (Silvapulle 1981). Where the last
steps prove no such thing, the rows whose scores have all but vanished are tested.
"""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Floats, probe_rows, times
from undue.engine.estimators.absorbed.likelihood import STALLED, LogLikelihood, is_last_step, profile_step
from undue.engine.estimators.absorbed.separation import separated_among
from undue.engine.estimators.glm.rows import Rows
from undue.engine.linalg.factors import Elimination, Factors
from undue.engine.linalg.within import Within
from undue.engine.solve.halving import halve_step

MOST_STEPS = 200
MOST_INNER_STEPS = 30  # of conjugate gradients, for one step
LOST_SCORE = 1e-10  # a smaller score may be lost in rounding, and its sign proves nothing
SUSPECT_SCORE = 1e-5  # once steps have stalled, a row with a larger score is not separated
LEAST_GAIN = 0.01  # of that promised (Armijo's rule), or a level could swing about its peak for ever
FAINTEST = 1e-14  # the least working weight, as a share of a typical one


class Step(NamedTuple):
    eta: Floats
    nuisance: Floats
    length: float  # squared, in unscaled standard errors
    weights: Floats  # the curvature that it took each row to have


class _Trial(NamedTuple):
    at: LogLikelihood
    value: float  # less the gain that the step must make


class Newton:
    """It raises `np.linalg.LinAlgError` where the weights leave no correct digit."""

    def __init__(self, rows: Rows, x: Floats, factors: Factors) -> None:
        self.rows, self.x, self.factors, self.family = rows, x, factors, rows.family
        self.summary = rows.family.summarise(rows.y[None, None], rows.prior()[None, None])
        self.mean_y = float(np.average(rows.y, weights=rows.weights))
        self.boundary = rows.family.on_boundary(rows.y) & rows.family.can_separate
        self.tested = np.zeros(len(rows), bool)  # for separation
        self.separated = np.zeros(len(rows), bool)

    def at(self, eta: Floats, nuisance: Floats) -> LogLikelihood:
        return LogLikelihood(self.rows, eta, nuisance, self.summary)

    def within(self, curvature: Floats) -> Within:
        sample = np.sort(curvature[probe_rows(len(curvature))])
        typical = sample[3 * len(sample) // 4]  # over half of the rows may be far out in a tail
        weights = times(np.maximum(curvature, FAINTEST * typical), self.rows.weights)
        if not np.isfinite(weights).all():
            raise np.linalg.LinAlgError
        return Within(Elimination(self.factors, np.maximum(weights, TINY)), self.x)

    def first_guess(self, nuisance: Floats) -> LogLikelihood:
        """The fit to a guess near each response, drawn towards a constant mean until it is in range."""
        rows, family = self.rows, self.family
        offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
        guess = family.link.of_mean(family.first_guess(rows.y, rows.weights))
        within = self.within(self.at(guess, nuisance).point.expected())
        at = self.at(guess - within.regress((guess - offset)[None])[1][0], nuisance)
        constant = family.link.of_mean(family.first_guess(np.array([self.mean_y]), None))
        for _ in range(30):
            if np.isfinite(at.value):
                break
            at = self.at((at.eta + constant + offset - offset.mean()) / 2, nuisance)
        return at

    def peak(self, at: LogLikelihood) -> LogLikelihood | None:
        """None if none is found from this start. Some rows may then have been found to be `separated`."""
        rows, before = self.rows, np.inf
        for _ in range(MOST_STEPS if np.isfinite(at.value) else 0):
            step = self._step(at)
            unit, rounding = at.unit, 1e-28 * float(step.weights @ self._ranges(at) ** 2)
            if step.length < STALLED * unit + rounding and self._finds_separation(at, step):
                return None
            if is_last_step(step.length, before, unit, rounding):
                return self.at(at.eta + step.eta, at.nuisance + step.nuisance)
            if (ahead := self._advance(at, step)) is None:
                break
            at, before = ahead, step.length
        if self.boundary.any() and np.isfinite(at.value):  # in a heavy tail, scores fade too slowly to stall
            self.separated = separated_among(self.boundary, rows.y, at.eta, self.x, self.factors)
        return None

    def _ranges(self, at: LogLikelihood) -> Floats:
        """How far one step may move each linear predictor."""
        return np.abs(at.eta) + 4 * self.family.link.scale(at.eta)

    def _advance(self, at: LogLikelihood, step: Step) -> LogLikelihood | None:
        def trial(share: float) -> _Trial:
            ahead = self.at(at.eta + share * step.eta, at.nuisance + share * step.nuisance)
            return _Trial(ahead, ahead.value - LEAST_GAIN * share * step.length)

        reach = np.max(np.abs(step.eta) / self._ranges(at), initial=1)
        found = halve_step(trial, at.value - 1e-13 * at.size, 1 / reach)
        return None if found is None else found[0].at

    def _finds_separation(self, at: LogLikelihood, step: Step) -> bool:
        sizes, fading = np.abs(at.slopes.score) / at.unit, step.eta * step.weights / at.slopes.score > 0.5
        if (self.boundary & ~self.tested & (fading | (sizes < LOST_SCORE))).any():
            self.tested |= self.boundary & (fading | (sizes < SUSPECT_SCORE))
            self.separated = separated_among(self.tested, self.rows.y, at.eta, self.x, self.factors)
        return bool(self.separated.any())

    def _step(self, at: LogLikelihood) -> Step:
        """The linear predictor follows the nuisance parameters along their profile."""
        within, score = self.within(at.curvature()), at.slopes.score
        assert within.weights is not None
        slope, information, cross = at.in_nuisance()
        lines = np.vstack([score, cross])
        if self.family.concave:
            responses = within.response_to(lines)
        else:
            responses = np.array([_true_response(within, at.slopes.observed, line) for line in lines])
        step, follow = responses[0], responses[1:]
        slope = slope - follow @ score
        change = profile_step(self.family, at.nuisance, slope, information - cross @ follow.T, self.mean_y)
        length = float(score @ step + np.abs(slope @ change[: len(slope)]))
        return Step(step - change @ follow if len(slope) else step, change, length, within.weights)


def _true_response(within: Within, observed: Floats, scores: Floats) -> Floats:
    """`within.response_to`, under the observed information, of which some rows' may be below 0.

    Conjugate gradients find it, or stop uphill where the likelihood curves upwards (Nocedal and Wright 2006).
    With only positive weights, Newton's method would crawl.
    """
    response = np.zeros(len(scores))
    # Near the peak most of the scores cancel. Project again, or their rounding error would steer the steps.
    direction = ascent = within.response_to(times(within.response_to(scores[None]), within.weights))[0]
    left = first = times(ascent, within.weights) @ ascent
    for steps in range(MOST_INNER_STEPS):
        if not (curvature := (observed * direction) @ direction) > 1e-6 * left:
            return response if steps else direction
        response += direction * (left / curvature)
        ascent = ascent - within.response_to((observed * direction)[None])[0] * (left / curvature)
        left, last = times(ascent, within.weights) @ ascent, left
        if left < 1e-10 * first:
            break
        direction = ascent + direction * (left / last)
    return response
