"""A Cox model behind the `Fitted` interface, equal to `survival::coxph`."""

from dataclasses import replace
from typing import Self

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, lazy, placed, spans, tally
from undue.engine.deletion.units import find_roots
from undue.engine.estimators.capabilities import HasSmallerFits
from undue.engine.estimators.cox.solve import Spells, solve
from undue.engine.estimators.interface import Deletion, Estimates, Status
from undue.engine.estimators.single import SHARED_MEASURES, SingleModel
from undue.engine.linalg.least_squares import involved
from undue.engine.run.threads import in_threads, serial_blas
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
        with np.errstate(all="ignore"), serial_blas():
            self._solution = solve(spells, start)
        self._positions, self._at = self._solution.spells.positions, self._solution.at_fit
        absent = self._solution.aliased | self._solution.infinite
        self._basis = np.where(absent[:, None], np.nan, self._solution.basis)

    @lazy
    def estimates(self) -> Estimates:
        solution = self._solution
        finite: Bools = ~(solution.aliased | solution.infinite)
        status = Status.OK if solution.converged else Status.NOT_CONVERGED
        if not finite.any():
            status = Status.SEPARATED if solution.infinite.any() else Status.NO_PREDICTORS
        known = np.where(finite, 1.0 if status == Status.OK else np.nan, np.nan)
        with np.errstate(all="ignore"):
            deviance = -2 * self._at.value
        return replace(
            Estimates.blank(1, len(finite), 0),
            status=np.array([status]),
            coef=(known * (self._basis @ self._at.coef))[None],
            std_error=(known * np.linalg.norm(self._basis, axis=1))[None],
            aliased=solution.aliased[None],
            empty=np.array([~self._spells.x.any(axis=1)]),
            infinite=solution.infinite[None],
            dispersion=np.ones(1),
            n=np.array([len(self._positions)]),
            rank=np.array([finite.sum()]),
            df=np.full(1, np.inf),
            deviance=np.array([deviance]),
        )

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
        scores = np.zeros(self._influence.shape)
        influence = np.nan_to_num(self._influence[:, self._estimated])
        scores[:, self._estimated] = influence @ np.linalg.inv(self._bread)
        return scores

    def refit(self, without: Ints) -> Self:
        kept = np.flatnonzero(np.isin(self._spells.positions, without, invert=True))
        start = self.estimates.coef[0] if np.isfinite(self.estimates.coef).all() else None
        return type(self)(self._spells.take(kept), self._rows, self.method, start)

    def undetermined(self, full: Self) -> Bools:
        lost = self._solution.aliased & ~full._solution.aliased
        return involved((self._solution.null * lost)[None], self._spells.x.std(axis=1)[None] + TINY) | lost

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

    def without(self, sets: Ints) -> Deletion:
        """From the sum of its rows' one steps, each set iterates on the score of the rows that remain."""
        count, own = int(sets.max(initial=-1)) + 1, sets[self._positions]
        with np.errstate(all="ignore"):
            leverage = sum(column**2 for column in self._at.exposure_score) / (self._at.expected + TINY)
        leverage = np.where(self._alone, 1, leverage)
        size, weight, *steps = (
            tally(own, values, count) for values in (None, leverage, *self._whitened_influence)
        )
        shift, settled = -np.column_stack(steps).astype(np.float64), size == 0

        def remaining(which: Ints, shift: Floats) -> Floats:
            weights = self._at.weights * (own != which[:, None])
            return replace(self._at, weights=weights, coef=self._at.coef + shift).score()

        light = np.flatnonzero((size > 0) & (weight < HEAVY))
        parts = [light[span] for span in spans(len(light), CELLS // len(own))]
        with progress("Exact deletion", len(light)) as advance, np.errstate(all="ignore"):
            roots = in_threads(lambda part: find_roots(remaining, part, shift[part], share=2), parts)
            for part, found in zip(parts, roots, strict=True):
                shift[part], settled[part] = found
                advance(len(part))
        deletion = self.blank_deletion(count)
        deletion.dfbeta[size > 0], deletion.status[size > 0] = -shift[size > 0] @ self._basis.T, Status.OK
        self.fill_distances(deletion)
        self.fill_by_refits(deletion, sets, np.flatnonzero(~settled))
        return deletion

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
    def martingale_resid(self) -> Floats:
        return self._by_row(self._at.sets.event.astype(np.float64)) - self.fitted

    @lazy
    def deviance_resid(self) -> Floats:
        """Therneau, Grambsch and Fleming (1990, Biometrika 77)."""
        residual, event = self.martingale_resid, self._by_row(self._at.sets.event.astype(np.float64))
        square = -2 * (residual + np.log(np.where(event == 1, self.fitted, 1)))
        return np.sign(residual) * np.sqrt(np.maximum(square, 0))
