"""A GLM with absorbed factors behind the `Fitted` interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, times
from undue.engine.estimators.absorbed.counting import accompanied, notes_on
from undue.engine.estimators.absorbed.deletion import Deleter, is_quadratic
from undue.engine.estimators.absorbed.measures import RowMeasures
from undue.engine.estimators.absorbed.solve import Start, highest_peak, solve
from undue.engine.estimators.capabilities import HasNestedFits
from undue.engine.estimators.glm.follow_ups import Predictive
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Deletion, Estimates, Scores, Status
from undue.engine.estimators.single import SHARED_MEASURES, working
from undue.engine.linalg.factors import occupied
from undue.engine.linalg.least_squares import involved
from undue.engine.linalg.within import Within
from undue.engine.measures import MEASURES
from undue.engine.run.threads import in_threads

OF_ROWS = "fitted", "hat", "std_resid", "student_resid", "press_resid", "dffits", "covratio", "deleted_k"


class Absorbed(RowMeasures, Predictive, HasNestedFits):
    """A model that cannot be fitted raises nothing: see `status`."""

    absorbs = True
    offers = (*SHARED_MEASURES, *OF_ROWS)

    def __init__(
        self,
        rows: Rows,
        factors: Mapping[str, Ints],
        method: str | None = None,
        start: Start | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        """`factors` holds each row's level in each. `columns` names those of x, for the notes."""
        self.rows, self.factors, self.columns = rows, factors, columns
        self.family = rows.family
        with working():
            start = start or highest_peak(rows, list(factors.values()))
            self.hold(solve(rows, list(factors.values()), start))
        self.several_peaks = start is not None and start.several_peaks
        may_choose = not method and self.solution.status == Status.OK
        super().__init__(len(rows), method, may_choose and is_quadratic(self.solution, self.within))
        self.describe(list(factors), rows.fixed)

    def describe(self, factors: Sequence[str], fixed: tuple[float, ...]) -> None:
        """Settle what the model is called, and what it offers."""
        self.exact = self.exact or self.family.linear
        self.title = f"{self.family.title}, absorbing {' + '.join(factors)}"
        self.nuisance_names = [parameter.name for parameter in self.family.nuisance]
        self.estimates_nuisance = not fixed
        if fixed or not (self.nuisance_names and self.exact):
            self.measures = {**self.measures, "deleted_k": replace(MEASURES["deleted_k"], tabled=False)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "deleter"}

    @lazy
    def deleter(self) -> Deleter:
        return Deleter(self.solution, self.within, self.solution.likelihood.unit)

    @lazy
    def estimates(self) -> Estimates:
        solution, family = self.solution, self.rows.family
        rows = solution.rows
        found = replace(
            Estimates.blank(1, len(solution.coef), len(self.nuisance_names)),
            status=np.array([solution.status]),
            n=np.array([len(rows)]),
            infinite=solution.infinite[None],
        )
        if solution.within is None or solution.status != Status.OK:
            return found
        with np.errstate(all="ignore"):
            nuisance = family.reported(solution.nuisance[None])
            pearson = deviance = self.pearson @ self.pearson
            if not family.linear:
                shares = family.deviance(rows.y, solution.point.base.mean, *solution.nuisance[:, None])
                deviance = np.maximum(times(shares, rows.weights).sum(), 0)
        found = replace(
            found,
            status=found.status if self.root.size else np.array([Status.NO_PREDICTORS]),
            coef=solution.coef[None],
            aliased=(self.within.aliased & ~solution.infinite)[None],
            empty=(self.within.lengths == 0)[None] & ~solution.infinite,
            nuisance=nuisance,
            rank=np.array([self.within.rank]),
            pearson=np.array([pearson]),
            deviance=np.array([deviance]),
            exact_fit=np.array([pearson == 0]),
            several_peaks=np.array([self.several_peaks]),
        )
        return self.completed(found)

    def notes(self, model: int) -> Sequence[str]:
        if self.status[0] != Status.OK:
            return ()
        return list(notes_on(self.within, self.solution.infinite, list(self.factors), self.columns))

    def statistics(self) -> dict[str, Floats]:
        if not self.family.linear or self.status[0] != Status.OK:
            return super().statistics()
        (total, explained), residual = self.sums_of_squares(), self.estimates.pearson
        with np.errstate(all="ignore"):
            return {"r_squared": 1 - residual / total, "r_squared_within": explained / (residual + explained)}

    def sums_of_squares(self) -> tuple[float, float]:
        """Of the response about its mean, and of what the regressors explain beyond the effects."""
        rows = self.solution.rows
        y = rows.y if rows.offset is None else rows.y - rows.offset
        centred, explained = y - np.average(y, weights=rows.weights), self.solution.coef @ self.within.x
        return float(times(centred, rows.weights) @ centred), float(
            times(explained, rows.weights) @ explained
        )

    @property
    def x_within(self) -> Floats:
        return self.spread(self.within.x.T)

    def constant_columns(self) -> list[int]:
        return []

    def factored_scores(self) -> Scores:
        if not self.used.any():
            return Scores(np.zeros(self.rows.x.shape), None)
        return Scores(self.spread(self.within.x.T, 0), self.spread(self.score_of(self.pearson), 0))

    def scores(self) -> Floats:
        x, factor = self.factored_scores()
        return x if factor is None else x * factor[:, None]

    def counted_rows(self) -> Bools:
        """Those that a small-sample factor counts: all but the singletons."""
        return self.spread(accompanied(self.codes), False) if self.used.any() else self.used

    def residuals_of(self, values: Floats) -> Floats:
        return self.within.annihilated(values)

    def refit(self, without: Ints) -> Self:
        start = Start(self.linear_predictor, self.solution.nuisance) if self.status[0] == Status.OK else None
        return type(self)(self.rows.without(without), self.factors, self.method, start, self.columns)

    def covariance_root(self) -> tuple[Ints, Floats, Floats]:
        columns = np.flatnonzero(~self.within.aliased)
        return columns, self.solution.coef[columns], self.within.root[columns]

    def covariance_root_of(self, columns: Callable[[Floats], Floats]) -> Floats | None:
        within = Within(self.within.effects, columns(self.solution.rows.x.T))
        return None if within.aliased.any() else within.root

    def with_columns(self, columns: Sequence[int]) -> Estimates:
        return self._fit_to(self.rows.x[:, columns] if len(columns) else np.zeros((len(self.rows), 1)))

    def without_columns(self, dropped: Bools) -> Estimates:
        return self._fit_to(np.where(dropped.ravel(), 0, self.rows.x))

    def _fit_to(self, x: Floats) -> Estimates:
        rows = replace(self.rows, x=x, fixed=tuple(self.estimates.nuisance[0].tolist()))
        return Absorbed(rows.without(np.flatnonzero(~self.used)), self.factors, "one-step").estimates

    def one_step(self) -> Floats:
        return self.per_coefficient(self.step_factor)

    def without(self, sets: Ints) -> Deletion:
        return self._without(sets, int(sets.max(initial=-1)) + 1, single=False)[0]

    def without_rows(self, rows: Ints) -> Deletion:
        deletion, self._own_changes[self._places[rows]] = self._without_rows(rows)
        return deletion

    def beyond_one_step(self, rows: Ints, distance: Floats) -> Floats:
        """In the row's own linear predictor, since that distance leaves the effects out."""
        own = self.own_change[self._places[rows]] if self.exact else self._without_rows(rows)[1]
        return own / (self.within.variances * self.step_factor)[self._places[rows]]

    @lazy
    def _places(self) -> Ints:
        """Each input row's place among those of the fit."""
        return np.cumsum(self.used) - 1

    def _without_rows(self, rows: Ints) -> tuple[Deletion, Floats]:
        sets, alone = np.full(len(self.rows), -1), np.isnan(self.step_factor[self._places[rows]])
        sets[rows[~alone]] = np.flatnonzero(~alone)
        deletion, own_changes = self._without(sets, len(rows), single=True)
        deletion.status[alone] = Status.LEVERAGE_ONE
        return deletion, own_changes

    def _without(self, sets: Ints, count: int, single: bool) -> tuple[Deletion, Floats]:
        """With, for `single` rows, each one's linear predictor less that without it."""
        deletion, own_changes = self.blank_deletion(count), np.full(count, np.nan)
        present, numbers = occupied(sets[self.positions])
        if self.status[0] != Status.OK or self.dispersion == 0 or not present.size:
            deletion.status[present] = self.status[0] or Status.EXACT_FIT
            return deletion, own_changes
        with working():
            moves = self.deleter.delete(numbers, single)
            deletion.dfbeta[present], own_changes[present] = (
                (self.reported_root @ moves.change.T).T,
                moves.own,
            )
            deletion.nuisance[present] = self.family.reported(moves.nuisance)
            deletion.status[present] = Status.OK
            self._settle(deletion, sets, present[~moves.settled], own_changes if single else None)
            self.fill_distances(deletion)
        return deletion, own_changes

    def _settle(self, deletion: Deletion, sets: Ints, left: Ints, own_changes: Floats | None) -> None:
        """Delete these sets by refits."""
        refits = in_threads(lambda at: self.refit(np.flatnonzero(sets == at)), left.tolist())
        for at, rest in zip(left.tolist(), refits, strict=True):
            self._record(deletion, at, rest)
            if own_changes is not None:
                own_changes[at] = self._own_by_refit(rest, int(self._places[np.argmax(sets == at)]))

    def _record(self, deletion: Deletion, at: int, rest: Self) -> None:
        """A coefficient that only the set determines is NaN. One that runs to infinity leaves no refit."""
        full, found = self.estimates, rest.estimates
        if (
            rest.solution.within is None
            or not len(rest.within.z)
            or (found.infinite & ~np.isnan(full.coef)).any()
        ):
            deletion.dfbeta[at], deletion.nuisance[at], deletion.status[at] = np.nan, np.nan, Status.NO_REFIT
            return
        lost = rest.within.aliased & ~self.within.aliased
        lost |= involved((rest.within.null * lost)[None], self.within.lengths[None])[0]
        deletion.dfbeta[at] = np.where(lost, np.nan, full.coef[0] - rest.solution.coef)
        deletion.nuisance[at] = self.family.reported(rest.solution.nuisance[None])[0]

    def _own_by_refit(self, rest: Self, row: int) -> float:
        """A refit has no linear predictor for the deleted row, but the other rows' determine it."""
        if rest.solution.within is None or len(rest.solution.eta) < len(self.solution.eta) - 1:
            return np.nan
        moved = np.insert(np.delete(self.solution.eta, row) - rest.solution.eta, row, 0)
        return float(-self.within.regress(moved[None])[1][0, row] / self.leverage.one_minus_hat[row])

    @lazy
    def _own_changes(self) -> Floats:
        """By one step, until a row has been deleted exactly."""
        return self.within.variances * self.step_factor

    @property
    def own_change(self) -> Floats:
        self.measure("status")
        return self._own_changes

    @property
    def _one_step_will_do(self) -> bool:
        return self.family.linear or self.method == "one-step" or self.dispersion == 0

    def exact_rows(self) -> Bools:
        if self._one_step_will_do or not self.used.any():
            return self.used & self.exact
        return super().exact_rows()

    @lazy
    def row_status(self) -> NDArray[np.int8]:
        status = np.where(self.rows.prior() > 0, np.int8(Status.SEPARATED), np.int8(Status.ZERO_WEIGHT))
        usual = Status.EXACT_FIT if self.dispersion == 0 else Status.OK
        np.copyto(status, usual if self._one_step_will_do else self.deleted[0].status, "unsafe", self.used)
        status[self.spread(np.isnan(self.leverage.one_minus_hat), False)] = Status.LEVERAGE_ONE
        return status

    @lazy
    def dfbeta(self) -> Floats:
        return self.one_step() if self._one_step_will_do else self.deleted[0].dfbeta

    @lazy
    def dfbetas(self) -> Floats:
        scaled = self.dfbeta / np.linalg.norm(self.root, axis=1)
        if self.family.free_dispersion:
            scaled /= self.spread(self.deleted_sd)[:, None]
        return scaled

    @lazy
    def cooks_d(self) -> Floats:
        return self.cooks_d_onestep if self._one_step_will_do else self.deleted[0].cooks_d

    @lazy
    def influence_function(self) -> Floats:
        return self.per_coefficient(self.step_factor * self.leverage.one_minus_hat * self.estimates.n[0])

    @lazy
    def deleted_k(self) -> Floats:
        """The first nuisance parameter, as reported; infinite where there is none."""
        whole = self.estimates.nuisance[0, 0] if self.nuisance_names else np.inf
        values = self.spread(np.where(np.isnan(self.step_factor), np.nan, whole))
        if self._one_step_will_do or not self.nuisance_names:
            return values
        return np.where(self.deleted[1], self.deleted[0].nuisance[:, 0], values)
