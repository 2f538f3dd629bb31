"""A GLM with the dummies of a many-level factor among its columns, fitted by absorbing that factor.

Its results are those of any GLM. With a the levels' effects, the intercept is a[baseline], and a dummy's
coefficient is a[level] - a[baseline]. The dense matrix is solved only for a follow-up that needs it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, spans, times
from undue.engine.estimators.absorbed.deletion import has_few_global
from undue.engine.estimators.absorbed.effects import LevelShifts
from undue.engine.estimators.absorbed.levels import level_totals
from undue.engine.estimators.absorbed.model import Absorbed
from undue.engine.estimators.absorbed.solve import Start
from undue.engine.estimators.capabilities import Nested
from undue.engine.estimators.glm.measures import ModelTerms
from undue.engine.estimators.glm.model import GLM
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.glm.solved import Solvable, Solved
from undue.engine.estimators.glm.top import fit_rows
from undue.engine.estimators.interface import (
    Deletion,
    Estimates,
    Fitted,
    NullSpace,
    Pulls,
    Status,
    largest_in,
)
from undue.engine.linalg.factors import BLOCK_CELLS, holders, occupied
from undue.engine.run.batches import Batch
from undue.engine.solve.peaks import searched
from undue.engine.solve.solution import Start as DenseStart

MOST_TABLED = 25_000_000  # rows times dummies; past that, the row table leaves out the dummies' DFBETAS
LEVELS_PER_COLUMN = 8  # beside many other columns, absorbing fewer was measured to be no quicker


class Coding(NamedTuple):
    """Where a factor is in x."""

    codes: Ints  # each row's level
    columns: Ints  # each level's column. With a baseline, that of level 0 is the intercept's.
    has_baseline: bool


def fit_dummies(rows: Rows, coding: Coding, method: str, start: Start | None = None) -> GLM:
    """By absorbing the factor, where that is quicker and does not change which columns are aliased."""
    live = rows.prior() > 0
    others = np.setdiff1d(np.arange(rows.x.shape[1]), coding.columns)
    others = others[[bool(rows.x[:, j].any(where=live)) for j in others]]
    if others.size and not searched(rows.family, len(rows)) and (coding.codes[live] == 0).any():
        exact = method != "one-step"  # for every row costs little more than for the top ones
        core = Absorbed(
            replace(rows, x=rows.x[:, others]), {"": coding.codes}, "exact" if exact else method, start
        )
        sound = core.status[0] == Status.OK and not core.within.aliased.any()
        mostly_dummies = len(coding.columns) > LEVELS_PER_COLUMN * len(others)
        if sound and (rows.family.linear or not exact or has_few_global(core.within) or mostly_dummies):
            return WithDummies(rows, coding, others, core)
    return fit_rows(rows, method)


class WithDummies(GLM):
    def __init__(self, rows: Rows, coding: Coding, others: Ints, core: Absorbed) -> None:
        """`core` is the fit to the `others` of the columns, with the factor absorbed."""
        super().__init__([], rows.x.shape, 1, rows.family, rows.fixed, core.exact)
        del self.batches, self.model_terms
        self.rows, self.coding, self.others, self.core, self._small = rows, coding, others, core, False
        self._fitted = core.positions
        self._present = np.flatnonzero(np.bincount(coding.codes[self._fitted]))  # the core's levels
        self._level, self._totals = core.within.effects.factors.level, core.within.effects.totals
        self._columns = coding.columns[self._present]
        if len(rows) * len(coding.columns) > MOST_TABLED:
            self.tabled_columns = np.union1d(others, coding.columns[: int(coding.has_baseline)])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_shifts"}

    @classmethod
    def of(cls, *given: Any, **named: Any) -> Any:
        return GLM.of(*given, **named)

    def on_rows(self, part: Rows, start: DenseStart | None) -> Solvable:
        if part.codes is not None:
            return super().on_rows(part, start)
        level_of_column = np.zeros(self.shape[1])
        level_of_column[self.coding.columns] = np.arange(len(self.coding.columns))
        coding = self.coding._replace(codes=(part.x @ level_of_column).astype(np.intp))
        near = None if start is None else Start(part.eta(start.coef[0]), start.nuisance[0])
        return fit_dummies(part, coding, "one-step", near)

    @lazy
    def _dense(self) -> GLM:
        return GLM.of(self.rows, self.exact)

    @lazy
    def batches(self) -> Sequence[Batch]:  # type: ignore[override]
        return self._dense.batches

    @lazy
    def model_terms(self) -> Sequence[ModelTerms]:  # type: ignore[override]
        return self._dense.model_terms

    def _contrasts(self, effects: Floats) -> Floats:
        """From the levels' effects, along the last axis, to the intercept and the dummies."""
        if self.coding.has_baseline and self._present[0]:
            effects[...] = np.nan  # the baseline is separated
        elif self.coding.has_baseline:
            effects[..., 1:] -= effects[..., :1]
        return effects

    def _placed(self, slopes: Floats, effects: Floats) -> Floats:
        """Lines of values for the other columns and for the levels, as lines for all columns."""
        whole = np.full((self.shape[1], len(slopes)), np.nan)
        whole[self.others], whole[self._columns] = slopes.T, self._contrasts(effects).T
        return whole.T

    def _level_means(self, values: Floats) -> Floats:
        return level_totals(self._level, times(values, self.core.within.weights)) / self._totals

    @lazy
    def _means(self) -> Floats:
        """Each level's mean of the other columns, whitened: (r, levels)."""
        return self.core.root.T @ self._level_means(self.core.solution.rows.x.T)

    def _dfbeta(self, change: Floats, shifts: Floats) -> Floats:
        """From c and u, as `LevelShifts` has them."""
        return self._placed(change @ self.core.root.T, shifts - change @ self._means)

    @lazy
    def _through_slopes(self) -> Floats:
        """How each whitened slope moves each coefficient, (r, p)."""
        return self._dfbeta(np.eye(len(self.others)), np.zeros(self._means.shape))

    @lazy
    def _unscaled_errors(self) -> Floats:
        own = np.zeros(self.shape[1])
        own[self._columns] = 1 / self._totals
        own[self._columns[1:]] += self.coding.has_baseline / self._totals[0]
        return np.sqrt(own + np.square(self._through_slopes).sum(axis=0))

    def bread(self) -> Floats:
        inverse, columns = self._through_slopes.T @ self._through_slopes, self._columns
        inverse[columns[1:], columns[1:]] += 1 / self._totals[1:]
        first = self._contrasts(np.eye(1, len(columns))[0])
        inverse[np.ix_(columns, columns)] += np.outer(first, first / self._totals[0])
        return inverse[None]

    def _effects(self) -> Floats:
        """(1, levels)."""
        solution = self.core.solution
        return self._level_means((solution.eta - solution.rows.eta(solution.coef))[None])

    @lazy
    def solved(self) -> Solved:
        solution, root, p = self.core.solution, self.core.root, self.shape[1]
        # The first line holds the estimates, and each further one a column of the root.
        of_slopes = np.vstack([solution.coef, root.T, np.zeros((len(self._totals), len(root)))])
        of_levels = np.vstack([self._effects(), -self._means, np.diag(self._totals**-0.5)])
        columns, norms, null = self._columns.copy(), np.zeros(p), np.eye(p)
        norms[self.others], norms[columns] = self.core.within.lengths, np.sqrt(self._totals)
        if self.coding.has_baseline:  # if that is separated, the next level stands in
            intercept = self.coding.columns[0]
            null[columns, columns[0]], null[intercept, columns[0]] = 1, -1
            of_levels[:, 1:] -= of_levels[:, :1]
            columns[0], norms[intercept] = intercept, np.sqrt(self._totals.sum())
        kept, aliased = np.append(self.others, columns), np.ones(p, bool)
        lines, coef, whole_root = np.hstack([of_slopes, of_levels]), np.zeros(p), np.zeros((p, p))
        coef[kept], whole_root[np.ix_(kept, kept)], aliased[kept] = lines[0], lines[1:].T, False
        return Solved(
            coef=coef[None],
            nuisance=solution.nuisance[None],
            root=whole_root[None],
            aliased=aliased[None],
            null=(null * aliased)[None],
            norms=norms[None],
        )

    @lazy
    def status(self) -> Ints:
        return self.core.status

    @lazy
    def estimates(self) -> Estimates:
        coef, p = self._placed(self.core.solution.coef[None], self._effects()), self.shape[1]
        filled = np.zeros((1, p), bool)
        live_levels = self.coding.codes[self.rows.prior() > 0]
        filled[0, self.others] = filled[0, self.coding.columns[live_levels]] = True
        return replace(
            self.core.estimates,
            coef=coef,
            std_error=self._unscaled_errors[None] * np.sqrt(self.core.dispersion),
            aliased=~filled,
            empty=~filled,
            infinite=filled & np.isnan(coef),
        )

    @lazy
    def has_constant(self) -> Bools:
        return np.ones(1, bool)

    @lazy
    def _r_squared(self) -> Floats:
        return self.core.statistics()["r_squared"]

    def reads_input(self, name: str) -> bool:
        return False

    def refit(self, without: Ints) -> Any:
        start = Start(self.core.linear_predictor, self.core.solution.nuisance)
        return fit_dummies(self.rows.without(without), self.coding, self.method, start)

    def null_space(self) -> NullSpace:
        return Fitted.null_space(self)

    def without_columns(self, dropped: Bools) -> Estimates:
        kept, gone = ~dropped.ravel(), dropped.ravel()[self.coding.columns]
        if not gone.any():
            found = self.core.without_columns(~kept[self.others])
            aliased = self.estimates.aliased.copy()
            aliased[:, self.others] = found.aliased
            return replace(found.widened(self.others, self.shape[1]), aliased=aliased)
        held = replace(self.rows, x=self.rows.x[:, kept], fixed=tuple(self.estimates.nuisance[0].tolist()))
        return GLM.of(held, False).estimates.widened(np.flatnonzero(kept), self.shape[1])

    @lazy
    def _shifts(self) -> LevelShifts:
        return LevelShifts(self.core, self.exact)

    @lazy
    def _failed(self) -> Bools:
        """The rows of the fit without which some coefficient, if only a dummy's, has no finite estimate."""
        return np.isnan(self._shifts.own) & ~np.isnan(self.core.step_factor)

    def measure(self, name: str) -> NDArray[Any]:
        return self.compute([name])[name]

    def _compute(self, names: Sequence[str]) -> list[NDArray[Any]]:
        return [np.atleast_2d(self._measure(name).T) for name in names]

    def _measure(self, name: str) -> NDArray[Any]:
        core, scale = self.core, self.core.within.rank * np.float64(self.core.dispersion)
        match name:
            case "dfbeta" | "dfbetas":
                return self.measure_at(name)
            case "status":
                return np.where(
                    core.spread(self._failed, False), np.int8(Status.NO_REFIT), core.measure(name)
                )
            case "dffits" | "press_resid" | "deleted_k":
                return np.where(core.spread(self._failed, False), np.nan, core.measure(name))
            case "cooks_d":
                squares = self._shifts.sum_of_squares(core.working_weight[self._fitted])
                values = np.where(self._failed, np.inf, squares / scale)
            case "cooks_d_onestep":
                values = core.step_factor**2 * core.within.variances / scale
            case "rms_change":
                slope = core.solution.point.along(core.solution.point.base.mean_slope()).ravel()
                values = np.sqrt(
                    self._shifts.sum_of_squares(slope**2 * np.full(len(self._level), 1 / len(self._level)))
                )
            case "influence_function":
                steps = LevelShifts(core, exact=False)
                values = self._dfbeta(steps.change, steps.lines(np.arange(len(self._level))))
                values *= (core.leverage.one_minus_hat * len(values))[:, None]
            case "pearson_resid":
                values = core.leverage.pearson
            case "score":
                values = core.score_of(core.leverage.pearson)
            case _:
                return core.measure(name)
        return core.spread(values)

    def measure_at(self, name: str, rows: Ints | None = None, columns: Ints | None = None) -> Floats:
        if name not in ("dfbeta", "dfbetas") or name in self._cache:
            return super().measure_at(name, rows, columns)
        places = self.core.spread(np.arange(len(self._level)), -1)[slice(None) if rows is None else rows]
        wanted = np.arange(self.shape[1]) if columns is None else columns
        with self.working():
            shifts = self._shifts
            if not np.isin(wanted, self._columns[self.coding.has_baseline :]).any():
                values = shifts.change[places] @ self._through_slopes[:, wanted]
                values[:, wanted == self._columns[0]] += shifts.at_level(0)[places, None]
            else:
                values = np.empty((len(places), len(wanted)), order="F")
                for span in spans(len(places), BLOCK_CELLS // 16 // self.shape[1]):
                    lines = self._dfbeta(shifts.change[places[span]], shifts.lines(places[span]))
                    values[span] = lines if columns is None else lines[:, columns]
            if name == "dfbetas":
                values /= self._unscaled_errors[wanted]
                if self.family.free_dispersion:
                    values /= self.core.deleted_sd[places, None]
        values[places < 0] = np.nan
        return values

    def known_limits(self, rows: Ints) -> Floats:
        limits = super().known_limits(rows)
        limits[:, self.others] = self.core.measure_at("dfbeta", rows)
        return limits

    @lazy
    def largest_dfbetas(self) -> Pulls:
        """A row mostly pulls its own dummy furthest. The others are computed where a bound allows more."""
        with self.working():
            shifts, errors, level, spread = self._shifts, self._unscaled_errors, self._level, self.core.spread
            few = np.append(self.others, self._columns[: int(self.coding.has_baseline)])
            pulls, places = largest_in(self.measure_at("dfbetas", columns=few))
            own = shifts.own - shifts.at_level(0) * self.coding.has_baseline
            own += np.vecdot(shifts.change, self._through_slopes.T[self._columns[level]])
            own = spread(own / (errors[self._columns[level]] * self.core.deleted_sd))
            further = np.abs(own) > np.abs(pulls)
            pulls = np.where(further, own, pulls)
            places = np.where(further, spread(self._columns[level], 0), few[places])
            # By Cauchy and Schwarz, through the slopes and through the other levels' own shifts.
            slopes = np.vecdot(shifts.change, shifts.change)
            rest = shifts.sum_of_squares(self.core.working_weight[self._fitted]) - slopes
            rest = np.maximum(rest - self._totals[level] * shifts.own**2, 0)
            reach = np.fmax.reduce((np.linalg.norm(self._through_slopes, axis=0) / errors)[self._columns[1:]])
            bound = np.where(
                level == 0, np.inf, (np.sqrt(slopes) * reach + np.sqrt(rest)) / self.core.deleted_sd
            )
            open_rows = np.flatnonzero(spread(bound) > np.abs(pulls))
            for span in spans(len(open_rows), BLOCK_CELLS // self.shape[1]):
                rows = open_rows[span]
                pulls[rows], places[rows] = largest_in(self.measure_at("dfbetas", rows))
        return Pulls(pulls, places)

    def without(self, sets: Ints) -> Deletion:
        core, inner = self.core, self.core.without(sets)
        present, numbers = occupied(sets[self._fitted])
        if (np.isnan(inner.dfbeta).any(axis=1) & (inner.status != Status.NO_REFIT))[present].any():
            return super().without(sets)  # some set takes another column with it
        deletion = Deletion.blank(len(inner.status), self.shape[1], len(self.nuisance_names))
        # A set that holds only separated rows changes nothing.
        idle = np.setdiff1d(sets[(self.rows.prior() > 0) & (sets >= 0)], present)
        deletion.dfbeta[idle], deletion.nuisance[idle] = 0 * self.estimates.coef, self.estimates.nuisance
        deletion.cooks_d[idle], deletion.status[idle] = 0, Status.OK
        if not present.size:
            return deletion
        with self.working():
            steps = LevelShifts(core, exact=False)
            change = steps.whitened(inner.dfbeta[present])
            shifts = steps.of_sets(numbers, change, inner.nuisance[present])
            failed = np.isinf(shifts).any(axis=1) | np.isnan(change).any(axis=1)
            shifts = np.nan_to_num(shifts, posinf=0, neginf=0)  # a level that goes moves least by staying put
            squares = np.vecdot(change, change) + shifts**2 @ self._totals
            known = np.where(failed, np.nan, 1)[:, None]
            deletion.dfbeta[present] = self._dfbeta(change, shifts) * known
            deletion.nuisance[present] = inner.nuisance[present] * known
            deletion.cooks_d[present] = np.where(
                failed, np.inf, squares / (core.within.rank * core.dispersion)
            )
            deletion.status[present] = np.where(failed, Status.NO_REFIT, Status.OK)
        return deletion

    def nested_in(self, sets: Ints, models: Ints) -> Nested:
        if not self.core.deleter.leave_every_regressor(sets[self._fitted]):
            return super().nested_in(sets, models)
        holder = holders(self._level, sets[self._fitted])
        whole = holder >= 0
        lost = np.zeros((len(models), self.shape[1]), bool)
        lost[holder[whole], self._columns[whole]] = True
        if self.coding.has_baseline and whole[0]:
            lost[holder[0], self._columns] = True
        # The direction of a level's own effect is its mean row of x.
        axes, levels = np.zeros((np.count_nonzero(whole), self.shape[1])), np.flatnonzero(whole)
        axes[:, self.others] = self._level_means(self.core.solution.rows.x.T).T[levels]
        axes[:, self.coding.columns[: int(self.coding.has_baseline)]] = 1
        axes[np.arange(len(levels)), self._columns[levels]] = 1
        return Nested(lost, models[holder[levels]], axes * np.sqrt(self._totals[levels, None]))
