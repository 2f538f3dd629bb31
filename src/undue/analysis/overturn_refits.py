"""The refits that `overturn` tries: how far each is from the goal, and how far one more removal may take it.

What is removed is a unit: a row of the fit, or a cluster of them. Arrays are (B, 1) or (B, units kept).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.capabilities import HasSubmodels, Subsets
from undue.engine.estimators.interface import Fitted
from undue.model.error_choice import cells_of
from undue.model.inference import Inference, critical_value

WIDEST_BEAM = 128
BEAM_CELLS = 40_000  # of design, over all the sets of one batch
WIDEST_IN_TURN = 32  # where the sets are fitted one by one
CELLS_IN_TURN = 400_000
LEAST_FOR_CLUSTERS = 3  # their forecasts are rougher than those of rows
LEAST_VARIANCE = 0.01  # that a forecast leaves, as a share of the present one


@dataclass(frozen=True, kw_only=True)
class Question:
    column: int
    goal: str
    direction: float  # the sign of the estimate with every row
    level: float
    inference: Inference  # of the full fit
    units: Ints | None  # each input row's cluster from 0, or -1 if it cannot go; None to remove rows

    @lazy
    def rows(self) -> Ints:
        return np.flatnonzero(self.inference.fit.used)

    @lazy
    def error_clusters(self) -> Ints:
        """Of each row in the fit: the first way in which the errors are clustered, or else the row itself."""
        clusters = self.inference.errors.distinct_clusters
        return clusters[0].codes[self.rows] if clusters else np.arange(len(self.rows))

    @property
    def needs_sandwich(self) -> bool:
        return self.goal != "sign" and not self.inference.errors.classical

    def margin(self, estimate: Floats, error: Floats, critical: Floats) -> Floats:
        """How far there is to go, in the coefficient's units: below 0 once the goal is met."""
        if self.goal == "sign":  # a coefficient that is 0 but for rounding has not changed its sign
            return self.direction * estimate + 1e-9 * np.nan_to_num(error)
        if self.goal == "significance":
            return np.abs(estimate) - critical * error
        return self.direction * estimate + critical * error


class Step(NamedTuple):
    units: Ints  # removed since the step before
    estimate: float
    std_error: float
    freedom: float
    critical: float


class Refits(ABC):
    """B refits, each of which keeps as many units."""

    def __init__(self, question: Question, kept: Ints, figures: Floats) -> None:
        """`figures` is (3, B), from `_figures`."""
        self.question, self.kept = question, kept
        self.estimate, self.error, self.freedom = figures[..., None]
        self.critical = critical_value(self.freedom, question.level)
        margin = question.margin(self.estimate, self.error, self.critical)[:, 0]
        self.margin = np.where(np.isnan(margin), np.inf, margin)

    @abstractmethod
    def narrowed(self, kept: Ints, parents: Ints) -> "Refits":
        """The fits to smaller sets, each of which lies within the set of its parent."""

    @abstractmethod
    def next_changes(self) -> tuple[Floats, Floats]:
        """Without each remaining unit: about how much lower the estimate is, and its variance."""

    def forecast(self) -> Floats:
        """The margin after removing each remaining unit."""
        dfbeta, variance = self.next_changes()
        margin = self.question.margin(self.estimate - dfbeta, np.sqrt(variance), self.critical)
        margin[np.isinf(self.margin)] = margin[np.isnan(margin)] = np.inf
        return margin

    def rescaled(self, relative_change: Floats) -> Floats:
        """The variance after this change in the sum of squares of a sandwich."""
        return self.error**2 * np.maximum(1 + relative_change, LEAST_VARIANCE)

    def step(self, entry: int, units: Ints) -> Step:
        values = self.estimate, self.error, self.freedom, self.critical
        return Step(units, *(float(array[entry, 0]) for array in values))


def _figures(question: Question, inference: Inference, undetermined: Bools) -> Floats:
    """Each model's estimate, standard error and degrees of freedom. A refit that cannot count has NaN."""
    fit, column = inference.fit.estimates, question.column
    untestable = fit.exact_fit & np.isfinite(fit.df) & (question.goal != "sign")
    estimate = np.where(undetermined | untestable, np.nan, fit.coef[:, column])
    return np.array([estimate, inference.std_error[:, column], inference.df])


class InBatch(Refits):
    """Sets of rows of a model that fits them all at once."""

    def __init__(self, question: Question, fits: Subsets) -> None:
        self.fits, (count, size) = fits, fits.kept.shape
        inference = question.inference
        if size < len(question.rows):
            errors = inference.errors.without(fits.kept[:0, 0]).take(question.rows[fits.kept.ravel()])
            inference = Inference(fits.fit, errors, np.arange(count).repeat(size) if count > 1 else None)
        super().__init__(question, fits.kept, _figures(question, inference, fits.undetermined))

    def narrowed(self, kept: Ints, parents: Ints) -> Refits:
        return InBatch(self.question, self.fits.narrowed(kept, parents))

    def next_changes(self) -> tuple[Floats, Floats]:
        """In a sandwich, a row takes its influence out of its cluster's total, and shifts the others'."""
        fits, question = self.fits, self.question
        if not question.needs_sandwich:
            return fits.next_dfbeta(), fits.next_variance()
        own = totals = fits.influence
        if question.inference.errors.clusters:
            clusters = question.error_clusters[self.kept]
            cells = clusters + (clusters.max() + 1) * np.arange(len(clusters))[:, None]
            totals = np.bincount(cells.ravel(), own.ravel())[cells]
        change = own * (own - 2 * totals) + 2 * fits.next_shift(totals)
        return fits.next_dfbeta(), self.rescaled(change / np.vecdot(own, totals)[:, None])


class InTurn(Refits):
    """Sets of rows or of clusters, of any kind of model and errors. The forecasts are of first order."""

    def __init__(self, question: Question, kept: Ints) -> None:
        full, rows = question.inference, question.rows
        self.units = np.arange(len(rows)) if question.units is None else question.units[rows]
        figures, self.influence = [], []
        for own in kept:
            gone = rows[~np.isin(self.units, own) & (self.units >= 0)]
            inference = full.without(gone) if gone.size else full
            fit, column = inference.fit, question.column
            figures.append(_figures(question, inference, fit.undetermined(full.fit)[:, column]))
            self.influence.append(self._influence(fit, rows, column))
        super().__init__(question, kept, np.concatenate(figures, axis=1))

    @staticmethod
    def _influence(fit: Fitted, rows: Ints, column: int) -> Floats:
        if np.isnan(fit.estimates.coef[0, column]):
            return np.zeros(len(rows))
        return np.nan_to_num(fit.scores()[rows] @ np.nan_to_num(fit.bread()[0, :, column]))

    def narrowed(self, kept: Ints, parents: Ints) -> Refits:
        return InTurn(self.question, kept)

    def next_changes(self) -> tuple[Floats, Floats]:
        """In a sandwich, a unit takes its part out of the total of each cluster that it has rows in."""
        units, clusters = self.units + 1, self.question.error_clusters
        cells = cells_of([units, clusters])
        dfbeta, change = np.zeros((2, *self.kept.shape))
        for at, (kept, own) in enumerate(zip(self.kept + 1, self.influence, strict=True)):
            dfbeta[at] = np.bincount(units, own)[kept]
            if self.question.needs_sandwich:
                parts, totals = np.bincount(cells, own)[cells], np.bincount(clusters, own)[clusters]
                change[at] = np.bincount(units, own * (parts - 2 * totals))[kept] / (own @ totals)
        return dfbeta, self.rescaled(change)


def first_fit(question: Question) -> tuple[Refits, int]:
    """The fit with every unit, and how many sets to keep alive at each size."""
    fit, units = question.inference.fit, question.units
    cells, quick = len(question.rows) * fit.estimates.coef.shape[1], isinstance(fit, HasSubmodels)
    # A survey's errors count rows that are not in the fit, and the jackknife deletes within each refit.
    batched = units is None and question.inference.errors.kind not in ("survey", "jackknife")
    if batched and isinstance(fit, HasSubmodels):
        # The observed information is found for one model at a time.
        widest = 1 if question.inference.errors.convention.observed else WIDEST_BEAM
        return InBatch(question, fit.subsets(question.column)), min(max(BEAM_CELLS // cells, 1), widest)
    count, least = (len(question.rows), 1) if units is None else (units.max() + 1, LEAST_FOR_CLUSTERS)
    width = max(min(CELLS_IN_TURN // cells, WIDEST_IN_TURN) * quick, least)
    return InTurn(question, np.arange(count)[None]), width
