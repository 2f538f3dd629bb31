"""A mixed model behind the `Fitted` interface, with measures in the order of the input rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import blake2b
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, placed, spans
from undue.engine.estimators.capabilities import (
    Component,
    Evidence,
    HasChecks,
    HasPredictive,
    HasRandomEffects,
    RandomEffects,
)
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.glm.residuals import normal_residuals, units_of
from undue.engine.estimators.interface import Deletion, Estimates, NullSpace, Scores, Status
from undue.engine.estimators.mixed.deletion import delete_quickly
from undue.engine.estimators.mixed.fit import Fit, Problem
from undue.engine.estimators.mixed.layouts import Nested
from undue.engine.estimators.mixed.rows import ConditionalRows
from undue.engine.estimators.single import SHARED_MEASURES, Shortcut, SingleModel, working
from undue.engine.run.batches import run_batches
from undue.engine.solve.quasi_newton import zero_axes
from undue.errors import listing
from undue.notes import warning

SMALL_UNITS = 64  # a row's deletion works on its whole unit; up to this size, that counts as linear time
KEPT = 8  # groupings whose deletions are remembered
RIDGE = (
    "The data cannot tell some variance components apart, or from the fixed effects: other values fit as "
    "well as these. Drop a random term that repeats another term."
)


class MixedModel(SingleModel, LinearPredictor, HasPredictive, HasChecks, HasRandomEffects):
    """A model that cannot be fitted raises nothing: see `status`."""

    offers = (*SHARED_MEASURES, "fitted", "hat", "std_resid", "student_resid")

    def __init__(self, problem: Problem, method: str | None, near: Fit | None = None) -> None:
        with working():
            self.fit = Fit(problem, near)
        self.rows, family, self._deletions = problem.rows, problem.rows.family, dict[bytes, Deletion]()
        self.family = family
        super().__init__(len(self.rows), method, self.fit.status == Status.OK and self._quadratic())
        self.components = problem.covariance.components
        self.title = f"{family.title}, mixed model by the Laplace approximation"
        if family.linear:
            self.title = f"Linear mixed model by {'REML' if problem.reml else 'maximum likelihood'}"
            self.components = [*self.components, Component("Residual", "")]
        self.nuisance_names = [it.name for it in self.components] + [it.name for it in family.nuisance]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_conditional"}

    def _quadratic(self) -> bool:
        data = self.fit.likelihood.data
        work = data.layout.units.lengths if self.family.linear else data.units.lengths
        small_units = int(work @ data.units.lengths) <= SMALL_UNITS * len(data.y)
        return not (isinstance(data.layout, Nested) and small_units)

    @property
    def status(self) -> Ints:
        return np.array([self.fit.status])

    @property
    def used(self) -> Bools:
        return self.fit.used

    @lazy
    def estimates(self) -> Estimates:
        fit, p = self.fit, self.rows.x.shape[1]
        found = Estimates.blank(1, p, len(self.nuisance_names))
        found.status[:], found.n[:] = fit.status, fit.used.sum()
        found.aliased[:], found.infinite[:] = fit.aliased, fit.infinite
        if fit.status != Status.OK:
            return found
        with working():
            found.coef[:], found.nuisance[:] = fit.coef, fit.nuisance(fit.parameters[None], fit.sums)
            found.dispersion[:] = fit.likelihood.profile(fit.sums).dispersion
            found.std_error[:] = np.sqrt(self.bread()[0].diagonal() * found.dispersion)
            rows = self._conditional
            found.deviance[:], found.pearson[:] = rows.deviance.sum(), rows.pearson @ rows.pearson
        found.rank[:], found.df[:], found.several_peaks[:] = len(fit.columns), np.inf, bool(fit.rivals)
        found.empty[0, fit.aliased] = ~self.rows.x[np.ix_(fit.used, fit.aliased)].any(axis=0)
        return found

    def notes(self, model: int) -> Sequence[str]:
        if self.fit.status != Status.OK:
            return ()
        with working():
            return list(self._notes())

    def _notes(self) -> Iterator[str]:
        if zero_axes(self.fit.parameters, self.fit.problem.covariance.folds).size:
            edges = [
                f"{it.name} is {value:.0f}"
                for it, value in zip(self.components, self.estimates.nuisance[0], strict=False)
                if (abs(value) > 1 - 1e-9 if it.other else value == 0)
            ]
            yield (
                f"The fit is on the boundary: {listing(edges) or 'one effect follows from the others'}. "
                "That is a legitimate estimate, where the groups differ too little to show more."
            )
        if not self.fit.identified:
            yield warning(RIDGE)

    def random_effects(self) -> dict[str, RandomEffects]:
        with working():
            return self._conditional.random_effects(float(self.estimates.dispersion[0]))

    def bread(self) -> Floats:
        return self._reported(lambda: self.fit.bread)

    def observed(self) -> tuple[Floats, Scores]:
        return self._reported(lambda: self.fit.joint_bread), self.factored_scores()

    def _reported(self, bread: Callable[[], Floats]) -> Floats:
        """From the working coefficients' bread, which only a model with a fit has."""
        fit, p = self.fit, self.rows.x.shape[1]
        if fit.status != Status.OK:
            return np.full((1, p, p), np.nan)
        with working():
            return fit.reported(fit.reported(bread()).T)[None]

    def trace(self) -> Floats:
        return np.nansum(self.measure("hat"), keepdims=True)

    def scores(self) -> Floats:
        """With the random effects profiled out. Rows are not independent, so these make no sandwich."""
        return self.scores_from_influence()

    @lazy
    def _influence(self) -> Floats:
        return self._by_row(self.fit.reported(self._conditional.influence))

    def one_step(self) -> Floats:
        return self._one_step

    @lazy
    def _one_step(self) -> Floats:
        step = self._by_row(self.fit.reported(self._conditional.one_step()))
        step[self._alone] = np.nan
        return step

    def refit(self, without: Ints) -> Self:
        near = self.fit if self.fit.status == Status.OK else None
        return type(self)(self.fit.problem.without(without), self.method, near)

    def null_space(self) -> NullSpace:
        return self.fit.null_space() if self.fit.status == Status.OK else super().null_space()

    def without(self, sets: Ints) -> Deletion:
        """The verdict, the plots and `groups` ask for the same sets, perhaps numbered otherwise."""
        count, members = int(sets.max(initial=-1)) + 1, np.flatnonzero((sets >= 0) & self.used)
        present, first, inverse = np.unique(sets[members], return_index=True, return_inverse=True)
        numbers, standard = np.argsort(np.argsort(first)), np.full(len(sets), -1)
        standard[members] = numbers[inverse]
        if (found := self._deletions.get(key := blake2b(standard.data).digest())) is None:
            found = super().without(standard)
            if len(self._deletions) < KEPT and 1 < len(present) < len(members):
                self._deletions[key] = found
        deletion = self.blank_deletion(count)
        for name, whole in deletion._asdict().items():
            whole[present] = getattr(found, name)[numbers]
        return deletion

    def shortcut(self, sets: Ints, count: int) -> Shortcut:
        fit = self.fit
        beta, nuisance, settled = delete_quickly(fit, sets, count)
        return Shortcut(fit.reported(fit.beta(fit.parameters[None], fit.sums) - beta), nuisance, settled)

    def by_refits(self, sets: Sequence[Ints]) -> Deletion:
        """In batches that a cluster can take, and with no more of each refit than its estimates."""
        deletion = self.blank_deletion(len(sets))
        batches = [sets[span] for span in spans(len(sets), len(sets) // 200)]
        with working():
            refits = run_batches(partial(_refits, self.fit), batches, "Exact deletion, by refits")
            for at, refit in enumerate(chain.from_iterable(refits)):
                deletion.dfbeta[at], deletion.nuisance[at] = refit or (np.nan, np.nan)
                deletion.status[at] = Status.OK if refit else Status.NO_REFIT
            self.fill_distances(deletion)
        return deletion

    def lone_rows(self) -> Ints:
        return np.flatnonzero(self._alone)

    @lazy
    def row_status(self) -> NDArray[np.int8]:
        separated = (self.rows.prior() > 0) & ~self.used
        return np.where(separated, Status.SEPARATED, self.deleted[0].status).astype(np.int8)

    @lazy
    def _conditional(self) -> ConditionalRows:
        return ConditionalRows(self.fit)

    def _by_row(self, values: Floats) -> Floats:
        return placed(values, self.fit.order, len(self.rows))

    @lazy
    def _alone(self) -> Bools:
        """The rows that alone decide a coefficient."""
        return self.hat > 1 - 1e-10

    @lazy
    def linear_predictor(self) -> Floats:
        return self._by_row(self._conditional.eta)

    @lazy
    def working_weights(self) -> Floats:
        return self._by_row(self._conditional.weights)

    @lazy
    def offset(self) -> Floats:
        """With the random effects, so that a term's partial residuals are conditional on them."""
        return self._by_row(self._conditional.random) + (0 if self.rows.offset is None else self.rows.offset)

    @lazy
    def fitted(self) -> Floats:
        return self._by_row(self._conditional.point.base.mean)

    @lazy
    def hat(self) -> Floats:
        return self._by_row(self._conditional.hat)

    @lazy
    def std_resid(self) -> Floats:
        variance = self.estimates.dispersion[0] * np.where(self._alone, np.nan, 1 - self.hat)
        return self._by_row(self._conditional.pearson) / np.sqrt(variance)

    @lazy
    def student_resid(self) -> Floats:
        """At fixed theta: with the residual variance from the other rows, or else Williams's (1987) form."""
        rows, standardised = self._conditional, self.std_resid
        if self.family.linear:
            df = self.estimates.n[0] - self.estimates.rank[0]
            squares = self.estimates.dispersion[0] * (df if self.fit.problem.reml else self.estimates.n[0])
            own = standardised**2 * self.estimates.dispersion[0]
            return np.copysign(np.sqrt(own * (df - 1) / np.maximum(squares - own, 0)), standardised)
        return np.copysign(np.sqrt(self._by_row(rows.deviance) + self.hat * standardised**2), standardised)

    def nuisance_of_rows(self) -> Floats:
        return np.repeat(self._conditional.nuisance[:, None], len(self.rows), axis=1)

    def evidence(self, level: float) -> dict[str, Evidence]:
        """Of overdispersion, given the random effects. The leverages allow for their having been fitted."""
        from undue.engine.estimators.glm.checks import evidence

        with working():
            return evidence(self, level, only="overdispersion")

    def largest_distance_p(self, sampled: bool) -> Floats:
        """Unknown: the rows' distances are not independent."""
        return np.full(1, np.nan)

    def normal_residuals(self, seed: int) -> tuple[Floats, str]:
        """Fitted random effects shrink a quantile residual by 1 - hat, but for the part that is random."""
        with working():
            residuals, name = normal_residuals(self, seed)
            if self.family.linear:
                return residuals, name
            random = min(np.nanmean((residuals - normal_residuals(self, seed + 1)[0]) ** 2) / 2, 1)
            return residuals / np.sqrt(1 - self.hat * (1 - random)), f"standardised {name}"

    def outlier_statistics(self, rows: Ints | None = None) -> Floats:
        """As the GLM's, at fixed variances: the response's normal score, and what it costs the other rows."""
        statistic, family = self.measure("student_resid"), self.family
        if not family.linear:
            with working():
                units, nuisance = units_of(self), self.nuisance_of_rows()
                law = family.law(self.rows.y, self.fitted, units, np.ones(len(self.rows)), *nuisance)
                score = law.normal_score()
                cost = self.std_resid**2 * self.hat / units.copies
                statistic = np.copysign(np.sqrt(score**2 + cost), score)
        df = self.estimates.n[0] - self.estimates.rank[0] - 1 if family.linear else np.inf
        both = np.stack([statistic, np.where(np.isnan(statistic), np.nan, df)])
        return both if rows is None else both[:, rows]


def _refits(full: Fit, sets: Sequence[Ints]) -> list[tuple[Floats, Floats] | None]:
    """The change in the coefficients without each set, and the nuisance parameters; None without a fit."""
    found: list[tuple[Floats, Floats] | None] = []
    for rows in sets:
        fit = Fit(full.problem.without(rows), full)
        if fit.status != Status.OK or (fit.infinite & ~full.infinite).any():
            found.append(None)
        else:
            change = full.coef - fit.coef
            if (lost := fit.aliased & ~full.aliased).any():
                change[fit.null_space().entangled_with(lost[None])[0]] = np.nan
            found.append((change, fit.nuisance(fit.parameters[None], fit.sums)[0]))
    return found
