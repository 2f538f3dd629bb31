"""The fit that the majority of rows follows, grown from a trimmed start, and the rows far from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from undue.engine.arrays import Bools, Floats, lazy, rows_by_code
from undue.engine.estimators.capabilities import Outlying
from undue.engine.estimators.glm.residuals import units_of
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.glm.solved import Solvable, row_spans
from undue.engine.estimators.glm.trimmed import central, trimmed_start, trimmed_variance
from undue.engine.likelihood.predictive import Units
from undue.engine.run.threads import as_worker, in_threads
from undue.engine.solve.solution import Start
from undue.progress import progress

ADMITTED = 0.005  # while the clean set grows, a row joins it with a p-value above this
MOST_ROUNDS = 12
ALONE = 1e-6  # from a leverage of 1
LEAST_CLUSTER = 0.05  # as a share of the rows: a smaller one cannot draw the trimmed fit
SMALL_SAMPLE = 1.4  # spare rows per coefficient, up to which a tight majority is put down to chance in full


class _Judged(NamedTuple):
    """Every row against the fit to some of them."""

    expected: Floats
    statistic: Floats
    p_value: Floats
    start: Start


def majority_outliers(model: Solvable, seed: int, level: float) -> Outlying:
    (positions, whole), units, fit = model.fitted_rows(), units_of(model), model.estimates
    members = rows_by_code(model.model_of_rows()[positions], len(fit.n))
    found = [np.zeros((4, 0))]
    with progress("Looking for masking", len(fit.n)) as advance:
        for code in np.flatnonzero(fit.fitted & ~fit.exact_fit & (fit.n > fit.rank + 3)).tolist():
            holder, place = model.holder_of(code)
            own = positions[members[code]]
            sample = whole if whole.codes is None else whole.take(members[code])
            sample = replace(sample, x=sample.x[:, : holder.x.shape[1]], codes=None)
            search = _Search(holder, sample, units.take(own), holder.solved.aliased[place], level)
            if (judged := search.run(np.random.default_rng(seed))) is not None:
                adjusted = judged.p_value * len(sample)
                found.append(
                    np.stack([own, judged.expected, judged.statistic, adjusted])[:, adjusted < level]
                )
            advance(1)
    every = np.hstack(found)
    rows, expected, statistic, adjusted = every[:, np.argsort(every[0])]
    return Outlying(
        positions=rows.astype(np.intp), expected=expected, statistic=statistic, p_bonferroni=adjusted
    )


@dataclass(frozen=True)
class _Search:
    model: Solvable
    sample: Rows
    units: Units
    aliased: Bools  # with every row
    level: float

    @lazy
    def least_dispersion(self) -> float:
        """In rounded data a majority can fit exactly, and a row one step away from it is no outlier."""
        family, some = self.sample.family, slice(None, None, len(self.sample) // 5_000 + 1)
        if family.counts or family.proportions:
            return 1e-100
        values, typical = np.unique(self.sample.y[some]), np.median(np.abs(self.sample.y[some]))
        spread = max(np.diff(values).min(initial=np.ptp(values)) / 2, 1e-9 * typical, 1e-100)
        return float(
            (spread / typical if family.constant_cv else spread) ** 2 * np.median(self.units.size[some])
        )

    def run(self, rng: np.random.Generator) -> _Judged | None:
        """Start from the trimmed fit and, if that finds no set, from the rows with ordinary predictors.

        A large, tight cluster far out can draw even the trimmed fit through itself.
        """
        n = len(self.sample)

        def found(judged: _Judged | None) -> int:
            return 0 if judged is None else int(np.count_nonzero(judged.p_value * n < self.level))

        first = self.grow(trimmed_start(self.sample, self.units, rng))
        if found(first) > 1 or (ordinary := central(self.sample.x, 0.35)).all():
            return first
        second = self.grow(ordinary)
        return second if found(second) > max(LEAST_CLUSTER * n, 4) else first

    def grow(self, clean: Bools) -> _Judged | None:
        """Grow a clean set, then take back every row that is not significantly out."""
        n = len(self.sample)
        judged = self.judge(clean, None)
        if judged is None:
            clean = np.ones(n, bool)
            judged = self.judge(clean, None)
        for growing in (True, False):
            for _ in range(MOST_ROUNDS):
                if judged is None:
                    return None
                p_value = judged.p_value
                wanted = (
                    p_value > ADMITTED
                    if growing
                    else clean | (p_value > _discovery_limit(p_value, self.level))
                )
                if np.count_nonzero(wanted != clean) <= n // (2_000 if growing else 20_000):
                    break
                if not growing and wanted.all():
                    return None
                clean, judged = wanted, self.judge(wanted, judged.start)
        return judged

    def judge(self, clean: Bools, near: Start | None) -> _Judged | None:
        """None where the clean rows have no fit."""
        sample, family = self.sample, self.sample.family
        if not clean.any():
            return None
        refit = self.model.on_rows(sample.take(np.flatnonzero(clean)), near)
        estimates, fit = refit.estimates, refit.solved
        if not estimates.fitted[0] or estimates.n[0] <= estimates.rank[0]:
            return None
        spare, nuisance = estimates.n[0] - estimates.rank[0], fit.nuisance[0]
        dispersion = max(estimates.dispersion[0], self.least_dispersion)
        eta, free = sample.eta(fit.coef[0]), fit.null[0][:, fit.aliased[0] & ~self.aliased]
        estimated = family.free_dispersion or (bool(refit.nuisance_names) and refit.estimates_nuisance)
        # Among few rows, chance alone makes a tight majority. Allow for the spread that trimming has cut off.
        doubt = min(SMALL_SAMPLE * estimates.rank[0] / (len(sample) - estimates.rank[0]), 1)
        widening = trimmed_variance(clean.mean()) ** (-doubt * estimated / 2)

        def job(span: slice) -> Floats:
            x, y, units = sample.x[span], sample.y[span], self.units.take(span)
            point = family.at(y, eta[span], *nuisance[:, None])
            mean, whitened = point.base.mean, x @ fit.root[0]
            spread = np.vecdot(whitened, whitened)
            score = family.law(y, mean, units, dispersion, *nuisance).normal_score()
            # A row outside the fit meets the error of its prediction too, at score / gap per unit of eta.
            gap = (y if family.linear else family.link.of_mean(family.first_guess(y, units.size))) - eta[span]
            outside = 1 / (1 + spread * dispersion * (score / gap) ** 2)
            # A row inside has drawn the fit. Only its residual shrank: a skewed score is not 0 at the mean.
            hat = spread * point.expected().ravel() * units.size
            drawn = np.minimum(point.pearson().ravel() ** 2 * units.size / dispersion / score**2, 1)
            score *= np.sqrt(np.where(clean[span], 1 + drawn * hat / (1 - hat), outside)) / widening
            # A row that the other clean rows cannot predict, as of a level that they lack, is not tested.
            unknown = (np.abs(x @ free) > 1e-7 * (np.abs(x) @ np.abs(free))).any(axis=1)
            unknown |= clean[span] & (hat > 1 - ALONE)
            score[unknown | np.isnan(score)] = 0
            tail = ndtr(-np.abs(score))
            if estimated:
                far = np.abs(score) > 2
                tail[far] = stdtr(spare, -np.abs(score[far]))
            return np.stack([mean, score, 2 * tail])

        expected, statistic, p_value = np.hstack(
            list(in_threads(lambda span: as_worker(job, span), row_spans(sample.x)))
        )
        return _Judged(expected, statistic, p_value, fit.start())


def _discovery_limit(p_values: Floats, level: float) -> float:
    """The largest p-value that Benjamini and Hochberg's rule rejects, or -1."""
    ranked = np.sort(p_values[p_values <= level])
    return float(ranked[ranked <= level * np.arange(1, len(ranked) + 1) / len(p_values)].max(initial=-1))
