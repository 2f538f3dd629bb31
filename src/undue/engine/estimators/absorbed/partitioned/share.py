"""One partition's rows under the fit to the whole table, with the measures of `Absorbed`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints, lazy, spans
from undue.engine.deletion.units import Polynomial, find_roots
from undue.engine.estimators.absorbed.deletion import Deleter, Moves
from undue.engine.estimators.absorbed.levels import BLOCK, SetEquations
from undue.engine.estimators.absorbed.leverage import ALONE, Leverage
from undue.engine.estimators.absorbed.model import Absorbed
from undue.engine.estimators.absorbed.partitioned.newton import Reduced
from undue.engine.estimators.absorbed.partitioned.sums import (
    Globals,
    Panel,
    factors_of,
    solved,
    working_weights,
)
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.estimators.interface import Deletion, Estimates, Status
from undue.engine.estimators.single import SingleModel
from undue.engine.linalg.factors import Elimination, Factors
from undue.engine.linalg.within import Within


class Expansion(NamedTuple):
    """The whole table's score about the fit, as in `deletion.units`."""

    root: Floats  # from whitened shifts to those of `Levels`
    polynomial: Polynomial
    at_fit: Floats
    defects: Mapping[int, Floats]  # by key: the true score less the polynomial, at that row's shift


@dataclass(frozen=True)
class WholeFit:
    """All that a partition needs of it."""

    at: Globals
    reduced: Reduced
    estimates: Estimates
    factors: Sequence[str]
    method: str
    expansion: Expansion | None = None
    refitted: Mapping[int, Deletion] = field(default_factory=dict)  # by key


class _WithinWhole(Within):
    def __init__(self, solution: Solution, factors: Factors, whole: Reduced) -> None:
        x, self.weights = solution.rows.x.T, working_weights(solution, observed=False)
        self.effects = Elimination(factors, self.weights, whole.triangle)
        for columns in factors.others:
            x = x - whole.through[: len(x), columns]
        self.x = Elimination(Factors([factors.level]), self.weights).residuals(x)
        self.aliased, self.root, self.rank = whole.aliased, whole.root, whole.rank
        self.z = self.root.T @ self.x


class Share(Absorbed):
    def __init__(self, panel: Panel, whole: WholeFit) -> None:
        self.panel, self.whole, self.rows, self.family = panel, whole, panel.rows, panel.rows.family
        SingleModel.__init__(self, len(self.rows), whole.method, False)
        self.describe(whole.factors, self.rows.fixed)
        self.estimates = whole.estimates
        with np.errstate(all="ignore"):
            solution, within = solved(panel, whole.at), None
            if len(solution.eta):
                factors = factors_of(panel, solution, len(whole.at.effects))
                within = _WithinWhole(solution, factors, whole.reduced)
        self.hold(replace(solution, within=within))

    def measure(self, name: str) -> NDArray[Any]:
        return super().measure(name) if len(self.solution.eta) else self.unmeasured(name, Status.SEPARATED)

    def notes(self, model: int) -> Sequence[str]:
        return ()

    @lazy
    def pearson(self) -> Floats:
        return (
            self.solution.point.pearson().ravel()
            * np.sqrt(self.solution.rows.prior())
            * (self.dispersion > 0)
        )

    @lazy
    def leverage(self) -> Leverage:
        hat = self.within.variances * self.working_weight[self.solution.positions]
        left = np.where(hat < 1 - ALONE, 1 - hat, np.nan)
        rest = np.maximum(self.estimates.pearson[0] - self.pearson**2 / left, 0)
        return Leverage(np.where(left > 0, hat, 1), left, self.pearson, rest)

    @lazy
    def deleter(self) -> "_ByExpansion":
        return _ByExpansion(self)

    def _settle(self, deletion: Deletion, sets: Ints, left: Ints, own_changes: Floats | None) -> None:
        rows = np.flatnonzero(np.isin(sets, left))
        for at, key in zip(sets[rows].tolist(), self.panel.keys[rows].tolist(), strict=True):
            deletion.put(np.array([at]), self.whole.refitted[key])
        if own_changes is not None:
            own_changes[left] = np.nan


class _ByExpansion(Deleter):
    def __init__(self, share: Share) -> None:
        super().__init__(share.solution, share.within, share.whole.reduced.sums.unit(share.family))
        self.whole, self.keys = share.whole, share.panel.keys[share.solution.positions]

    @property
    def expansion(self) -> Expansion:
        assert self.whole.expansion is not None
        return self.whole.expansion

    def nuisance_totals(self) -> Floats:
        return self.whole.reduced.sums.nuisance_score

    def shifts(self, rows: Ints) -> tuple[SetEquations, Floats]:
        """Each of these rows' whitened shift; NaN where only a refit will do."""
        (root, polynomial, at_fit, defects) = self.expansion
        sets = np.full(len(self.keys), -1)
        sets[rows] = np.arange(len(rows))
        equations, defect = SetEquations(self.levels, sets), np.tile(at_fit, (len(rows), 1))
        for at in np.flatnonzero(np.isin(self.keys[rows], list(defects))):
            defect[at] = defects[int(self.keys[rows[at]])]

        def remaining(some: Ints, shift: Floats) -> Floats:
            removed = equations.removed(some, shift @ root.T) @ root
            return defect[some] + sum(polynomial.terms(shift)) - removed

        shift, settled = np.zeros(defect.shape), np.zeros(len(rows), bool)
        for span in spans(len(rows), min(BLOCK, 400_000 // len(polynomial.parts[-1]))):
            some = np.arange(len(rows))[span]
            shift[span], settled[span] = find_roots(remaining, some, remaining(some, shift[span]))
        settled &= equations.well_posed(len(root))
        settled &= self.keep_to_bounds(sets, self.levels.split(shift @ root.T)[1])
        shift[~settled | np.isin(self.keys[rows], list(self.whole.refitted))] = np.nan
        return equations, shift

    def delete(self, sets: Ints, single: bool) -> Moves:
        """Of single rows, numbered in their order."""
        equations, shift = self.shifts(rows := np.flatnonzero(sets >= 0))
        theta = np.nan_to_num(shift) @ self.expansion.root.T
        along, nuisance = self.levels.split(theta)
        own = equations.own_changes(theta, rows)
        return Moves(-along[:, : len(self.within.z)], nuisance, own, ~np.isnan(shift[:, 0]))
