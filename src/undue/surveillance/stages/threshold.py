"""Stage 5: would leaving out the most influential rows forecast other units any better?"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from undue.engine.arrays import spans
from undue.engine.run.batches import batch_mapper
from undue.engine.run.blocks import block_rows, ticking
from undue.engine.run.threads import in_threads
from undue.engine.solve.warm_refits import refit_subsets
from undue.surveillance.panel import Bools, Floats, Ints, Panel, lagged
from undue.surveillance.stages.predictors import Predictors

FOLDS = 10
LARGE = 300_000  # rows
FORECAST_TOGETHER = 2048  # rows, so that the forecasts of all candidates stay in cache
NOTHING = 100.0  # no score is above this percentile
PERCENTILES = np.append(np.linspace(90, 99.5, 50), NOTHING)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Mean absolute errors on held-out rows, for the F folds that could be scored. NaN marks a failed fit."""

    curve: Floats  # (F, 51), along PERCENTILES
    rules: Mapping[str, Floats]  # (F,) for each fixed rule
    repeating: Floats  # (F,), of forecasting each of the same rows by the count of the period before
    cutoffs: Floats  # (51,), those percentiles of all the scores

    @property
    def baseline(self) -> Floats:
        return self.curve[:, -1]

    @property
    def best(self) -> int:
        """The place of the least error in PERCENTILES. A tie goes to the candidate that removes least."""
        mae = np.nan_to_num(mean_and_error(self.curve)[0], nan=np.inf)
        return int(np.flatnonzero(mae <= mae.min() * (1 + 1e-9) + 1e-9)[-1])


def mean_and_error(by_fold: Floats) -> tuple[Any, Any]:
    """The mean over the first axis and its standard error; NaN where the folds are too few."""
    folds, unknown = len(by_fold), np.full(by_fold.shape[1:], np.nan)[()]
    mean = by_fold.mean(axis=0) if folds else unknown
    return mean, by_fold.std(axis=0, ddof=1) / np.sqrt(folds) if folds > 1 else unknown


def assign_folds(complete: Bools, seed: int) -> Ints:
    """Whole units at random; for a single unit, blocks of time."""
    fold = np.full(complete.shape, -1)
    units = np.flatnonzero(complete.any(axis=1))
    if len(units) == 1:
        rows = int(complete.sum())
        fold[complete] = np.arange(rows) * min(FOLDS, rows) // rows
    else:
        fold[units] = np.random.default_rng(seed).permutation(len(units))[:, None] % FOLDS
    return np.where(complete, fold, -1)


def cross_validate(
    panel: Panel,
    predictors: Predictors,
    score: Floats,
    rules: Mapping[str, Bools],
    seed: int,
    advance: Callable[[float], None],
) -> CrossValidation:
    """Fit one pooled model to each fold's training units, for each candidate and rule; score every other row.

    A row without a score is never removed. `advance` receives shares that add up to 1.
    """
    rows = predictors.complete
    fold = assign_folds(rows, seed)
    flags = [flag[rows] for flag in rules.values()]
    pool = _PooledRows(
        predictors.x[rows], panel.cases[rows], predictors.offset[rows], fold[rows], score[rows], flags
    )
    folds = int(fold.max()) + 1 if np.isfinite(score).any() else 0
    # Two blocks' worth: each link of a chain has a fixed cost, which the folds in a task share.
    together = 2 * block_rows(len(predictors.terms)) // max(len(pool.y), 1)
    tasks = [range(folds)[span] for span in spans(folds, together)]
    mapper = batch_mapper.get()
    if mapper is in_threads and len(pool.y) > LARGE:
        mapper = map  # the threads then share one fold's blocks, so memory does not grow with their number
    parts = ticking(mapper(pool.held_out_errors, tasks), len(tasks), advance)
    errors = np.concatenate([np.empty((0, len(rules) + len(PERCENTILES))), *parts])
    errors[errors > 1e100] = np.nan  # a forecast that overflows, or whose square would
    scored = ~np.isnan(errors[:, -1])
    errors = errors[scored]
    exposure = panel.calendar.exposure
    missed = np.abs(panel.cases - lagged(panel.cases / exposure) * exposure)[rows]
    repeating = np.array([missed[pool.fold == number].mean() for number in np.flatnonzero(scored)])
    by_rule = dict(zip(rules, errors.T, strict=False))
    return CrossValidation(errors[:, len(rules) :], by_rule, repeating, _cutoffs(score))


def _cutoffs(score: Floats) -> Floats:
    known = score[np.isfinite(score)]
    cutoffs = np.percentile(known, PERCENTILES) if len(known) else np.full(len(PERCENTILES), np.inf)
    return np.where(PERCENTILES == NOTHING, np.inf, cutoffs)


@dataclass(frozen=True, eq=False)
class _PooledRows:
    """The rows of all units that have every predictor."""

    x: Floats
    y: Floats
    offset: Floats
    fold: Ints
    score: Floats
    flags: list[Bools]

    def held_out_errors(self, folds: range) -> Floats:
        """(folds, candidates): the rules, then PERCENTILES."""
        errors = []
        for number, coef in zip(folds, self._coefficients(folds), strict=True):
            held = np.flatnonzero(self.fold == number)
            total = np.zeros(len(coef))
            for rows in (held[span] for span in spans(len(held), FORECAST_TOGETHER)):
                with np.errstate(over="ignore"):
                    total += np.abs(np.exp(coef @ self.x[rows].T + self.offset[rows]) - self.y[rows]).sum(1)
            errors.append(total / len(held))
        return np.array(errors)

    def _coefficients(self, folds: range) -> Floats:
        """(folds, candidates, p): 0 for a term without an estimate, NaN for a fit without an intercept."""
        training = self.fold != np.array(folds)[:, None]
        rows = training.any(axis=0)
        training, score, rules = training[:, rows], self.score[rows], len(self.flags)
        # From the fewest rows removed to the most, so that each subset is much like the one before.
        kept = np.empty((len(folds), rules + len(PERCENTILES), len(score)), bool)
        for own, among in zip(kept, training, strict=True):
            cutoffs = _cutoffs(score[among])[::-1, None]
            own[1 : 1 + rules] = [among & ~flag[rows] for flag in self.flags]
            own[0], own[1 + rules :] = among, among & (np.nan_to_num(score) <= cutoffs[1:])
        full, by_rule, by_percentile = np.split(
            refit_subsets(self.x[rows], self.y[rows], self.offset[rows], kept), [1, 1 + rules], axis=1
        )
        coef = np.concatenate([by_rule, by_percentile[:, ::-1], full], axis=1)
        fitted = ~np.isnan(coef[..., :1]) & (training.sum(axis=1) > self.x.shape[1])[:, None, None]
        return np.where(fitted, np.nan_to_num(coef), np.nan)
