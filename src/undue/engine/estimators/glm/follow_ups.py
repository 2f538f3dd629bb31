"""A GLM's capabilities. The modules that need scipy are imported on use, as a plain fit does without it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, rows_by_code
from undue.engine.estimators.capabilities import (
    Evidence,
    HasChecks,
    HasPredictive,
    HasRobustFit,
    HasSubmodels,
    LeftOut,
    Nested,
    Outlying,
    RobustFit,
    Subsets,
)
from undue.engine.estimators.glm.box_cox import box_cox, likeliest_power
from undue.engine.estimators.glm.left_out import LeastSquaresWithout, LikelihoodWithout
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.glm.solved import Solvable, squares_of
from undue.engine.estimators.glm.subsets import BatchedSubsets, nested_in
from undue.engine.estimators.interface import Deletion, Estimates, Status
from undue.engine.run.threads import serial_blas


class Predictive(LinearPredictor, HasPredictive, HasChecks):
    def evidence(self, level: float) -> dict[str, Evidence]:
        from undue.engine.estimators.glm.checks import evidence

        with np.errstate(all="ignore"), serial_blas():
            return evidence(self, level)

    def largest_distance_p(self, sampled: bool) -> Floats:
        from undue.engine.estimators.glm.chance import largest_distances

        with np.errstate(all="ignore"):
            largest = largest_distances(self)
            return np.where(np.isnan(largest), np.nan, 0 - np.expm1(self.log_chance_below(largest, sampled)))

    def log_chance_below(self, largest: Floats, sampled: bool) -> Floats:
        from undue.engine.estimators.glm.chance import log_chance_below

        with np.errstate(all="ignore"):
            return log_chance_below(self, largest, sampled)

    def normal_residuals(self, seed: int) -> tuple[Floats, str]:
        from undue.engine.estimators.glm.residuals import normal_residuals

        with np.errstate(all="ignore"):
            return normal_residuals(self, seed)

    def simulated_residuals(self, rows: Ints, count: int, rng: "np.random.Generator") -> Floats | None:
        from undue.engine.estimators.glm.residuals import studentised_noise

        return studentised_noise(self, rows, count, rng)

    def outlier_statistics(self, rows: Ints | None = None) -> Floats:
        from undue.engine.estimators.glm.outliers import outlier_statistics

        with np.errstate(all="ignore"):
            return outlier_statistics(self, rows)


class FollowUps(Predictive, Solvable, HasRobustFit, HasSubmodels):
    @property
    @abstractmethod
    def has_constant(self) -> Bools: ...

    def robust_fit(self) -> RobustFit:
        from undue.engine.estimators.glm.robust import robust_fit

        with np.errstate(all="ignore"), serial_blas():
            return robust_fit(self)

    def majority_outliers(self, seed: int, level: float) -> Outlying:
        from undue.engine.estimators.glm.majority import majority_outliers

        with np.errstate(all="ignore"), serial_blas():
            return majority_outliers(self, seed, level)

    def covariance_root(self) -> tuple[Ints, Floats, Floats]:
        columns = np.flatnonzero(~self.solved.aliased[0])
        return columns, self.solved.coef[0, columns], self.solved.root[0][np.ix_(columns, columns)]

    def covariance_root_of(self, columns: Callable[[Floats], Floats]) -> Floats | None:
        positions, rows = self.fitted_rows()
        squares = squares_of(rows.x, self.working_weights[positions], columns=columns)
        return None if squares.aliased.any() else squares.inverse_r[0]

    def with_columns(self, columns: Sequence[int]) -> Estimates:
        x = self.x[:, columns] if len(columns) else np.zeros((len(self.rows), 1))
        rows = replace(self.rows, x=x, fixed=tuple(self.estimates.nuisance[0].tolist()))
        return self.of(rows if self.used.all() else rows.take(np.flatnonzero(self.used)), False).estimates

    def without_columns(self, dropped: Bools) -> Estimates:
        rows, full = self.rows, self.estimates
        rows = replace(rows, x=np.where(dropped if dropped.ndim == 1 else dropped[rows.codes], 0, rows.x))
        if rows.codes is None or not self.nuisance_names:
            return self.of(replace(rows, fixed=tuple(full.nuisance[0].tolist())), False).estimates
        parts, members = [], rows_by_code(rows.codes)
        for model in np.flatnonzero(full.fitted):
            own, held = rows.take(members[model]), tuple(full.nuisance[model].tolist())
            parts.append((np.array([model]), self.of(replace(own, codes=None, fixed=held), False).estimates))
        return Estimates.joined(parts, self.models, full.coef.shape[1], len(self.nuisance_names))

    def box_cox(self, logs: Floats, power: float | None) -> tuple[Floats, float]:
        if power is None:
            power = likeliest_power(self.fitted_rows()[1], logs, bool(self.has_constant[0]))
        return box_cox(logs, np.array([power]))[0], power

    def nested_in(self, sets: Ints, models: Ints) -> Nested:
        with np.errstate(all="ignore"), serial_blas():
            return nested_in(self, sets, models)

    def left_out(
        self, sets: Ints, deletion: Deletion, lost: Bools, cells: Ints | None, columns: Ints, deleted: bool
    ) -> Iterator[LeftOut]:
        finite = deletion.status == Status.OK
        if self.is_least_squares:
            yield from LeastSquaresWithout(self, sets, cells, columns).each(np.flatnonzero(finite), deleted)
        elif not deleted:
            wanted = np.flatnonzero(finite & ~lost.any(axis=1))
            yield from LikelihoodWithout(self, sets, cells, columns).each(wanted, deletion)

    def subsets(self, column: int) -> Subsets:
        rows = self.fitted_rows()[1]
        return BatchedSubsets(self, rows, column, np.arange(len(rows))[None], self.solved.start())
