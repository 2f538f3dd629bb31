"""A Cox model behind the `Fitted` interface, equal to `survival::coxph`."""

from dataclasses import replace
from typing import Self

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, lazy, placed, spans, tally
from undue.engine.deletion.units import find_roots
from undue.engine.estimators.capabilities import HasSmallerFits
from undue.engine.estimators.cox.solve import Spells, solve
from undue.engine.estimators.interface import Estimates, NullSpace
from undue.engine.estimators.single import SHARED_MEASURES, Shortcut, SingleModel, working
from undue.engine.run.threads import in_threads
from undue.progress import progress

CELLS = 120_000  # deletions times rows in one pass, to stay in cache
HEAVY = 0.5  # a set with this much leverage may take a coefficient with it, which only a refit can tell


class Cox(SingleModel, HasSmallerFits):
    offers = (*SHARED_MEASURES, "fitted", "martingale_resid", "deviance_resid")

    def __init__(self, spells: Spells, rows: int, method: str | None, start: Floats | None = None) -> None:
        """`rows` counts the input's, of which `spells` holds those that take part."""
        super().__init__(len(spells.event), method, quadratic=True)
        self.title = "Cox proportional hazards" + ("" if spells.efron else ", Breslow's ties")
        self._spells, self._rows = spells, rows
        with working():
            self._solution = solve(spells, start)
        self._positions, self._at = self._solution.spells.positions, self._solution.at_fit
        absent = self._solution.aliased | self._solution.infinite
        self._basis = np.where(absent[:, None], np.nan, self._solution.basis)

    @lazy
    def estimates(self) -> Estimates:
        solution, empty = self._solution, np.asarray(~self._spells.x.any(axis=1))
        found = self.bare_estimates(solution.converged, solution.aliased, empty, solution.infinite)
        if found.fitted[0]:
            found.coef[0] = self._basis @ self._at.coef
            found.std_error[0] = np.linalg.norm(self._basis, axis=1)
        with np.errstate(all="ignore"):
            found.deviance[0] = -2 * self._at.value
        return found

    def statistics(self) -> dict[str, Floats]:
        return {"events": np.array([self._spells.event.sum()])}

    @lazy
    def used(self) -> Bools:
        return placed(np.ones(len(self._positions), bool), self._positions, self._rows, False)

    def bread(self) -> Floats:
        return (self._basis @ self._basis.T)[None]

    @lazy
    def _whitened_influence(self) -> Floats:
        with np.errstate(all="ignore"):
            return self._at.score_residuals()

    @lazy
    def _influence(self) -> Floats:
        """R's `residuals(type = "dfbeta")`."""
        return self._by_row(self._basis @ self._whitened_influence)

    def scores(self) -> Floats:
        return self.scores_from_influence()

    def refit(self, without: Ints) -> Self:
        kept = np.flatnonzero(np.isin(self._spells.positions, without, invert=True))
        start = self.estimates.coef[0] if np.isfinite(self.estimates.coef).all() else None
        return type(self)(self._spells.take(kept), self._rows, self.method, start)

    def null_space(self) -> NullSpace:
        return NullSpace(self._solution.null[None], self._spells.x.std(axis=1)[None] + TINY)

    def without_columns(self, dropped: Bools) -> Estimates:
        x = np.where(dropped.reshape(-1, 1), 0, self._spells.x)
        return type(self)(replace(self._spells, x=x), self._rows, self.method).estimates

    def lone_rows(self) -> Ints:
        return self._positions[self._alone]

    @lazy
    def _alone(self) -> Bools:
        """Of leverage 1 in least squares on the strata and predictors, among rows at risk at some event."""
        strata, at_risk = self._solution.spells.strata, self._at.expected > 0
        sizes = np.maximum(np.bincount(strata, at_risk), 1)
        x = self._at.x * at_risk
        for column in x:
            column -= (np.bincount(strata, column) / sizes)[strata] * at_risk
        leverage = np.einsum("pn,pn->n", np.linalg.pinv(x @ x.T, hermitian=True) @ x, x)
        return (leverage > 0.25) & (leverage + 1 / sizes[strata] > 1 - 1e-9)

    def shortcut(self, sets: Ints, count: int) -> Shortcut:
        """From the sum of its rows' one steps, each set iterates on the score of the rows that remain."""
        own = sets[self._positions]
        leverage = sum(column**2 for column in self._at.exposure_score) / (self._at.expected + TINY)
        light = np.flatnonzero(tally(own, np.where(self._alone, 1, leverage), count) < HEAVY)
        shift = -np.column_stack([tally(own, steps, count) for steps in self._whitened_influence])
        settled = np.zeros(count, bool)

        def remaining(which: Ints, shift: Floats) -> Floats:
            weights = self._at.weights * (own != which[:, None])
            return replace(self._at, weights=weights, coef=self._at.coef + shift).score()

        parts = [light[span] for span in spans(len(light), CELLS // len(own))]
        with progress("Exact deletion", len(light)) as advance:
            roots = in_threads(lambda part: find_roots(remaining, part, shift[part], share=2), parts)
            for part, found in zip(parts, roots, strict=True):
                shift[part], settled[part] = found
                advance(len(part))
        return Shortcut(-shift @ self._basis.T, np.empty((count, 0)), settled)

    def _by_row(self, values: Floats) -> Floats:
        """From the order of the risk sets to that of the input, with the rows on the first axis."""
        return placed(values.T, self._positions, self._rows)

    @lazy
    def linear_predictor(self) -> Floats:
        """The log of the hazard relative to a middling row of the same stratum."""
        return self._by_row(self._at.eta)

    @lazy
    def fitted(self) -> Floats:
        """The expected number of events."""
        return self._by_row(self._at.expected / self._at.weights)

    @lazy
    def _events(self) -> Floats:
        return self._by_row(self._at.sets.event.astype(np.float64))

    @lazy
    def martingale_resid(self) -> Floats:
        return self._events - self.fitted

    @lazy
    def deviance_resid(self) -> Floats:
        """Therneau, Grambsch and Fleming (1990, Biometrika 77)."""
        residual = self.martingale_resid
        square = -2 * (residual + np.log(np.where(self._events == 1, self.fitted, 1)))
        return np.sign(residual) * np.sqrt(np.maximum(square, 0))
