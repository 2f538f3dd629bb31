"""What every fit beside absorbed effects shares, by likelihood or by instruments, in memory or not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, placed
from undue.engine.estimators.absorbed.counting import fixest_count
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.interface import Estimates, NullSpace, SmallSample, Status
from undue.engine.estimators.single import SingleModel
from undue.engine.linalg.within import Within
from undue.engine.measures import PER_COEFFICIENT


class WithinFit(SingleModel, LinearPredictor):
    positions: Ints  # of the fit's rows in the input
    within: Within  # the regressors
    root: Floats  # (p, r): their bread is root root'
    codes: Sequence[Ints]  # for each factor, the levels of the fit's rows

    def spread(self, values: NDArray[Any], blank: Any = np.nan) -> NDArray[Any]:
        """From the rows of the fit to those of the input."""
        if len(values) == len(self.rows):
            return values
        return placed(values, self.positions, len(self.rows), blank)

    @lazy
    def used(self) -> Bools:
        return self.spread(np.full(len(self.positions), self.status[0] == Status.OK), False)

    def measure(self, name: str) -> NDArray[Any]:
        return super().measure(name) if self.status[0] == Status.OK else self.unmeasured(name, self.status[0])

    def unmeasured(self, name: str, status: int) -> NDArray[Any]:
        if name == "status":
            return np.where(self.rows.prior() > 0, status, Status.ZERO_WEIGHT).astype(np.int8)
        wide = name == "x_within" or name in PER_COEFFICIENT
        return np.full(self.rows.x.shape if wide else len(self.rows), np.nan)

    def completed(self, found: Estimates) -> Estimates:
        """With what follows from its coefficients, its Pearson sum and its counts."""
        known, freedom = np.where(found.aliased | found.infinite, np.nan, 1), (found.n - found.rank) * 1.0
        with np.errstate(all="ignore"):
            dispersion = found.pearson / freedom if self.family.free_dispersion else np.ones(1)
        return replace(
            found,
            coef=found.coef * known,
            std_error=np.sqrt(np.vecdot(self.root, self.root) * dispersion) * known,
            dispersion=dispersion,
            df=self.family.reference_df(freedom),
        )

    @lazy
    def reported_root(self) -> Floats:
        """With NaN for the coefficients that have no estimate."""
        known = np.where(np.isnan(self.estimates.coef.T), np.nan, 1)
        return known * self.root if self.status[0] == Status.OK else known

    def bread(self) -> Floats:
        return (self.reported_root @ self.reported_root.T)[None]

    def small_sample(self, clusters: Sequence[Ints]) -> SmallSample:
        if self.status[0] != Status.OK or not self.absorbs:
            return super().small_sample(clusters)
        effects, counted = fixest_count(self.codes, [way[self.positions] for way in clusters])
        counting = self.spread(counted, False), counted.sum(keepdims=True)
        return SmallSample(np.array([self.root.shape[1] + effects]), by_fewest=True, counted=counting)

    def null_space(self) -> NullSpace:
        return NullSpace(self.within.null[None], self.within.lengths[None])
