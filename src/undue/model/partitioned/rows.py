"""What is done with some rows of a partitioned table: a worker's partition, or the excerpt of them all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats, lazy
from undue.engine.estimators.absorbed.partitioned.model import OverPartitions
from undue.engine.estimators.absorbed.partitioned.share import Share
from undue.engine.estimators.glm.partitioned import Keyed, Part, PartitionedGLM
from undue.engine.estimators.interface import Fitted
from undue.engine.likelihood.families import Family
from undue.model.cutoffs import Cutoffs
from undue.model.design import Design
from undue.model.diagnostics import MOST_INFLUENTIAL, Diagnostics
from undue.model.estimation import rows_of
from undue.model.focus import Focus, FocusDistance
from undue.model.formula.evaluation import Stretch
from undue.model.formula.layout import Layout
from undue.model.formula.matrix import build_design
from undue.model.notes import notes_by_model
from undue.model.partitioned.changes import row_hashes
from undue.model.partitioned.covariance import covariance_over
from undue.model.question import Question, with_question
from undue.model.tables import Totals
from undue.model.validate import prepare

SEED = 20_240_229
SAMPLE = 5000  # rows of an excerpt that are drawn at random, on average

Writer = Callable[[pd.DataFrame, pd.DataFrame], None]  # of a partition's IDs and its lines of the row table


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to turn a partition into numbers."""

    layout: Layout
    family: Family
    k: float | None
    columns: Sequence[Hashable]  # those that the model reads, by whose values a row is known
    ids: Sequence[Hashable]
    method: str | None
    cutoffs: Cutoffs
    question: Question  # its `cluster` and `strata` are lists of columns
    selection: Mapping[str, Sequence[str]]
    mean_weight: float = 1.0  # of the sampling weights
    fractional: bool = False  # whether some response is not a whole number

    def design(self, frame: pd.DataFrame, labels: pd.DataFrame | None = None) -> Design:
        """The clusters and strata are read from `labels`, where that is given."""
        design = build_design(self.layout, Stretch(frame), self.family)
        design = replace(design, k=self.k, selection=self.selection)
        asked = self.question
        labels = frame if labels is None else labels
        errors = asked.errors_with(labels[asked.cluster], labels[asked.strata])
        return with_question(design, errors, asked.focus, self.mean_weight)

    def viewed(self, design: Design) -> Design:
        """With errors that are those of the whole table, in any refit too."""
        if design.errors.classical:
            return design
        return replace(
            design, errors=replace(design.errors, over_partitions=partial(covariance_over, self.design))
        )

    def keyed(self, frame: pd.DataFrame, design: Design | None = None) -> Keyed:
        design = design or self.design(frame, frame.iloc[:0])
        return rows_of(design, prepare(design)), partial(row_hashes, frame, self.columns)

    def count(self, rows: Stretch) -> tuple[int, int, float, int]:
        """All rows, those that take part, their summed weight, and those whose response is not whole.

        This pass refuses unusable values.
        """
        design = self.design(rows.frame, rows.frame.iloc[:0])
        own = self.keyed(rows.frame, design)[0]
        used = own.prior() > 0
        weight = 0.0 if design.weights is None else float(design.weights[used].sum())
        return len(rows.frame), int(np.count_nonzero(used)), weight, int(np.count_nonzero(own.y[used] % 1))


class Digest(NamedTuple):
    """One partition's share of the summary and of the excerpt."""

    totals: Totals
    frame: pd.DataFrame
    sampled: Bools  # the rows of `frame` that were drawn at random


@dataclass(frozen=True)
class Reporter:
    """Diagnoses any rows of the table as a table in memory is diagnosed, but under the fit to them all."""

    recipe: Recipe
    whole: PartitionedGLM | OverPartitions
    measuring: Any  # what `whole.measuring()` gave
    focus: Focus
    focus_distance: FocusDistance
    residual_sums: Floats | None = None  # of the whole table, for the raw-residual rule
    size_sums: dict[str, Floats] | None = None  # and for the rules that need a mean

    def diagnose(
        self, frame: pd.DataFrame, design: Design | None = None, kind: type[Diagnostics] = Diagnostics
    ) -> Any:
        """A whole partition comes without a design, and rows that were picked from several with one."""
        picked = design is not None
        recipe, design = self.recipe, design or self.recipe.design(frame)
        fit: Fitted
        if isinstance(self.whole, OverPartitions):
            panel = self.whole.source.read(frame, design)
            fit = self.whole.view(panel) if picked else Share(panel, self.measuring)
        else:
            fit = Part(self.whole, recipe.keyed(frame, design), self.measuring)
        result = kind(design, fit.method if design.structure.absorbed else recipe.method, recipe.cutoffs, fit)
        result.complete, result.focus, result.focus_distance = False, self.focus, self.focus_distance
        result.fractional = recipe.fractional
        if self.residual_sums is not None:
            result.residual_sums = self.residual_sums
        if self.size_sums is not None:
            result.size_sums = self.size_sums
        return result

    def rows(self, frame: pd.DataFrame) -> Any:
        return self.diagnose(frame).rows()

    def focus_distances(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"cooks_d_focus": self.diagnose(frame).cooks_d_focus}, frame.index)

    def digest(
        self, shares: tuple[float, float], writer: Writer | None, frame: pd.DataFrame, partition: int
    ) -> Digest:
        """`shares` are those sampled of the rows in the fit, and of the others."""
        result = self.diagnose(frame)
        rows = result.rows()  # which also computes every measure in one go
        if writer is not None and len(rows):
            writer(frame[list(self.recipe.ids)], rows)
        draws = np.random.default_rng([SEED, partition]).random(len(frame))
        sampled = draws < np.where(result.fit.used, *shares)
        kept = sampled | notable(result)
        return Digest(result.totals, frame[kept], sampled[kept])


def notable(result: Diagnostics) -> Bools:
    """The rows that are furthest out by each rule, and the first few that have each status but 'ok'."""
    kept = np.zeros(len(result), bool)
    rankings = [result.size(name) for name in result.rules]
    if result.focus.chosen:
        rankings.append(result.cooks_d_focus)
    for values in rankings:
        sizes = np.nan_to_num(values, nan=-1)
        most = min(MOST_INFLUENTIAL, len(sizes))
        least = np.partition(sizes, -most)[-most] if most else 0
        kept |= sizes > least
        kept[np.flatnonzero(sizes == least)[:most]] = True
    for code in np.flatnonzero(np.bincount(result.status_codes)[1:]) + 1:
        kept[np.flatnonzero(result.status_codes == code)[:MOST_INFLUENTIAL]] = True
    return kept


class Excerpt(Diagnostics):
    """A partitioned table's notable rows and a sample of the rest. Its `totals` are the whole table's."""

    typical: Diagnostics

    @property
    def sample(self) -> Diagnostics:
        return self.typical

    @lazy
    def model_notes(self) -> list[list[str]]:
        (usual,) = notes_by_model(
            self.design, self.fit.estimates, None, self.status_codes, self.totals.statuses
        )
        return [[*self.inference.notes(0), *usual]]
