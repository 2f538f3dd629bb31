"""Two-stage least squares behind the `Fitted` interface, equal to `ivreg` and `fixest`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, times
from undue.engine.estimators.absorbed.model import Absorbed
from undue.engine.estimators.absorbed.within_fit import WithinFit
from undue.engine.estimators.capabilities import HasPredictive
from undue.engine.estimators.glm.bands import fit_in_bands
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.instrumental.measures import deletion_of, row_measures
from undue.engine.estimators.instrumental.stages import Stages
from undue.engine.estimators.interface import Deletion, Estimates, Fitted, Status
from undue.engine.estimators.single import SHARED_MEASURES, working
from undue.engine.linalg.factors import Elimination, Factors, occupied
from undue.engine.linalg.within import NoEffects


@dataclass(frozen=True, kw_only=True)
class Equation:
    rows: Rows
    endogenous: Ints  # columns of x
    instruments: Floats  # (n, m): those that are no regressors
    factors: Mapping[str, Ints]


class TwoStage(WithinFit, HasPredictive):
    offers = (*SHARED_MEASURES, "fitted", "hat", "std_resid", "student_resid", "press_resid", "first_stage_f")
    nuisance_names = ("first_stage_f",)

    def __init__(self, equation: Equation, method: str | None) -> None:
        """Deletion has a closed form, so it is exact whatever the method."""
        rows = equation.rows
        super().__init__(len(rows), "exact", quadratic=False)
        self.title = "Two-stage least squares"
        if equation.factors:
            self.title += f", absorbing {' + '.join(equation.factors)}"
        self.equation, self.rows, self.family = equation, rows, rows.family
        self.absorbs = bool(equation.factors)
        self.positions = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
        if self.positions.size:
            self._fit()

    def _fit(self) -> None:
        equation, rows = self.equation, self.rows
        kept = slice(None) if len(self.positions) == len(rows) else self.positions
        weights = None if rows.weights is None else rows.weights[kept]
        self.codes = [codes[kept] for codes in equation.factors.values()]
        with working():
            self.stages = Stages(
                x=rows.x.T[:, kept],
                instruments=equation.instruments.T[:, kept],
                y=(rows.y if rows.offset is None else rows.y - rows.offset)[kept],
                endogenous=equation.endogenous,
                effects=Elimination(Factors(self.codes), weights) if self.absorbs else NoEffects(weights),
            )
        self.within = self.stages.regressors
        if self.stages.identified:
            self.root = self.stages.root

    @lazy
    def estimates(self) -> Estimates:
        found = Estimates.blank(1, self.rows.x.shape[1], 1)
        if not self.positions.size:
            return found
        stages, within, n = self.stages, self.within, len(self.positions)
        found = replace(
            found,
            n=np.array([n]),
            rank=np.array([stages.effects.rank + within.rank]),
            aliased=within.aliased[None],
        )
        if n <= stages.effects.rank + stages.spanned:
            return found
        if not stages.identified:
            return replace(found, status=np.array([Status.NO_PREDICTORS]))
        with np.errstate(all="ignore"):
            found = replace(
                found,
                status=np.array([Status.OK]),
                coef=stages.coef[None],
                nuisance=stages.first_stage_f()[None],
                pearson=np.array([stages.squares]),
                deviance=np.array([stages.squares]),
                exact_fit=np.array([stages.exact_fit]),
            )
        return self.completed(found)

    def first_stage(self, column: int) -> Fitted:
        """The regression of this endogenous column on the exogenous ones and, after them, the instruments."""
        equation, x = self.equation, self.rows.x
        predictors = np.hstack([np.delete(x, equation.endogenous, axis=1), equation.instruments])
        rows = replace(self.rows, x=predictors, y=x[:, column], offset=None)
        return Absorbed(rows, equation.factors) if self.absorbs else fit_in_bands(rows, None, "exact")

    def scores(self) -> Floats:
        stages = self.stages
        return self.spread((stages.predicted() * times(stages.residuals, stages.weights)).T, 0)

    @property
    def x_within(self) -> Floats:
        """The estimates are least squares on these."""
        return self.spread(self.stages.predicted().T)

    @property
    def linear_predictor(self) -> Floats:
        return self.measure("fitted")

    @property
    def working_weights(self) -> Floats:
        return np.where(self.used, self.rows.prior(), np.nan)

    def normal_residuals(self, seed: int) -> tuple[Floats, str]:
        return self.measure("student_resid"), "studentised residual"

    def outlier_statistics(self, rows: Ints | None = None) -> Floats:
        """As `car::outlierTest` has them for `ivreg`. The t reference holds only in large samples."""
        statistic = self.measure_at("student_resid", rows)
        return np.array([statistic, np.full(len(statistic), self.estimates.df[0] - 1)])

    def refit(self, without: Ints) -> Self:
        return type(self)(replace(self.equation, rows=self.rows.without(without)), self.method)

    def without(self, sets: Ints) -> Deletion:
        deletion = self.blank_deletion(int(sets.max(initial=-1)) + 1)
        present, numbers = occupied(sets[self.positions])
        with working():
            changes = self.stages.without_sets(numbers, len(present))
            deletion.put(present, deletion_of(changes, self.reported_root, self.estimates))
        self.fill_by_refits(deletion, sets, present[~changes.sound])
        return deletion

    def measure(self, name: str) -> NDArray[Any]:
        if self.status[0] != Status.OK or name in ("fitted", "influence_function"):
            return super().measure(name)
        return self._row_measures[name.removesuffix("_onestep")]

    @lazy
    def _row_measures(self) -> dict[str, NDArray[Any]]:
        with working():
            measures = row_measures(self.stages, self.reported_root, self.estimates)
        for name, values in measures.items():
            measures[name] = self.spread(values, Status.ZERO_WEIGHT if name == "status" else np.nan)
            measures[name].setflags(write=False)
        return measures

    @lazy
    def fitted(self) -> Floats:
        return self.rows.y - self.spread(self.stages.residuals)

    def one_step(self) -> Floats:
        return self.measure("dfbeta")

    def exact_rows(self) -> Bools:
        return self.used
