"""Stage 5: would leaving out the most influential rows forecast other units any better?"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from undue.engine.estimates import Outcome
from undue.engine.families import family_of
from undue.engine.regression import Regression
from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.predictors import Predictors

FOLDS = 10
NOTHING = 100.0  # no score is above this percentile
PERCENTILES = np.append(np.linspace(90, 99.5, 50), NOTHING)


@dataclass(frozen=True, eq=False)
class Validation:
    """Mean absolute errors on held-out rows, for the F folds that could be scored. NaN marks a failed fit."""

    fold: Ints  # (U, T), counted from 0; -1 for a row that takes no part
    curve: Floats  # (F, 51), along PERCENTILES
    rules: Mapping[str, Floats]  # (F,) for each fixed rule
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
) -> Validation:
    """Fit one pooled model to each fold's training units, for each candidate and rule; score every other row.

    A row without a score is never removed. `advance` receives shares that add up to 1.
    """
    rows = predictors.complete
    fold = assign_folds(rows, seed)
    x, y, offset = predictors.x[rows], panel.cases[rows], predictors.offset[rows]
    folds = fold.max() + 1 if np.isfinite(score).any() else 0
    errors = np.full((folds, len(rules) + len(PERCENTILES)), np.nan)
    for number in range(folds):
        held = fold[rows] == number
        training = rows & (fold != number)
        candidates = _Candidates([flag[training] for flag in rules.values()], score[training])
        coef = _fit_candidates(x[~held], y[~held], offset[~held], candidates)
        with np.errstate(over="ignore"):
            errors[number] = np.abs(np.exp(coef @ x[held].T + offset[held]) - y[held]).mean(axis=1)
        advance(1 / folds)
    errors[errors > 1e100] = np.nan  # a forecast that overflows, or whose square would
    errors = errors[~np.isnan(errors[:, -1])]
    return Validation(
        fold, errors[:, len(rules) :], dict(zip(rules, errors.T, strict=False)), _cutoffs(score)
    )


def _cutoffs(score: Floats) -> Floats:
    known = score[np.isfinite(score)]
    cutoffs = np.percentile(known, PERCENTILES) if len(known) else np.full(len(PERCENTILES), np.inf)
    return np.where(PERCENTILES == NOTHING, np.inf, cutoffs)


class _Candidates(Sequence[Bools]):
    """The rows that each rule and then each percentile keeps, made on demand: together they are large."""

    def __init__(self, flags: list[Bools], score: Floats) -> None:
        self.flags, self.score, self.cutoffs = flags, score, _cutoffs(score)

    def __len__(self) -> int:
        return len(self.flags) + len(self.cutoffs)

    def __getitem__(self, at: Any) -> Any:
        if at < len(self.flags):
            return ~self.flags[at]
        return ~(self.score > self.cutoffs[at - len(self.flags)])


def _fit_candidates(x: Floats, y: Floats, offset: Floats, candidates: _Candidates) -> Floats:
    """(candidates, p) coefficients: 0 for a term without an estimate, NaN for a fit without an intercept."""
    full = Regression.from_arrays(x, y, family_of("negbin"), offset=offset, exact=False)
    if full.outcome[0] != Outcome.OK:
        return np.full((len(candidates), x.shape[1]), np.nan)
    coef = full.refit_coefficients(candidates)
    return np.where(np.isnan(coef[:, :1]), np.nan, np.nan_to_num(coef))
