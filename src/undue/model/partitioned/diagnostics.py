"""The result of diagnosing a partitioned table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from undue.engine.arrays import lazy
from undue.engine.estimators.absorbed.partitioned.model import OverPartitions
from undue.engine.estimators.glm.partitioned import PartitionedGLM
from undue.engine.estimators.interface import Status
from undue.engine.likelihood.families import Family
from undue.engine.run.blocks import add
from undue.errors import InputError, UnsupportedError
from undue.files.tables import values_by_column
from undue.model.cutoffs import RAW_RESIDUAL, Cutoffs, rules_of
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.estimation import check_method, fit_partitions
from undue.model.focus import FocusDistance, focus_of, own_places
from undue.model.formula.layout import learn_layout
from undue.model.formula.options import read_model
from undue.model.ids import id_columns, labelled
from undue.model.inference import Inference
from undue.model.partitioned.absorbed import fit_absorbed
from undue.model.partitioned.changes import LABELS_MOVE, Record, watch_files
from undue.model.partitioned.folders import Folder, files_read
from undue.model.partitioned.rows import SAMPLE, Excerpt, Recipe, Reporter, Writer, notable
from undue.model.partitioned.sources import lazy_lines, partitions_of, regrouped, with_labels, with_options
from undue.model.partitioned.table import PartitionedTable, RowsMovedError
from undue.model.question import Question
from undue.model.status import failure
from undue.model.tables import Totals, table_of_tests
from undue.progress import progress


class NeedsMemoryError(UnsupportedError, AttributeError):
    """Something that only the diagnostics of a table in memory have."""


def diagnose_partitions(
    text: str,
    data: Any,
    family: Family,
    options: Mapping[str, Any],
    question: Question,
    k: float | None,
    method: str | None,
    cutoffs: Cutoffs,
    ids: Any,
    where: Sequence[str],
    client: Any,
) -> PartitionedDiagnostics:
    """`data` is a Dask table, or a folder, whose rows `where` selects."""
    # A mistake in these must not wait for the passes over the data.
    check_method(method)
    if method == "top" and not family.linear:
        raise UnsupportedError('method="top" needs a table in memory. Use "exact" or "one-step" here.')
    rules_of(cutoffs)
    data, given = with_options(data, options)
    data, cluster = with_labels(data, "cluster", question.cluster)
    data, strata = with_labels(data, "strata", question.strata)
    folder = None
    if not hasattr(data, "to_delayed"):
        # In full, since the rows may be computed on a worker, or after a change of directory.
        path = Path(data).absolute()
        check_files, folder = watch_files(partial(files_read, path)), Folder(path)
    elif where:
        raise InputError("`where` is not for a Dask table. Select its rows first, as in data[data.x == 1].")
    empty = data._meta if folder is None else folder.empty
    ids = id_columns(empty, ids)
    cluster, strata = (id_columns(empty, names) for names in (cluster, strata))
    question = question._replace(cluster=list(cluster), strata=list(strata))
    question.errors_with(empty[question.cluster], empty[question.strata])
    formula, read = read_model(text, empty, given, [*ids, *cluster, *strata])
    if formula.parts or formula.groupings.keys() - formula.structure.absorbed or formula.times:
        raise NeedsMemoryError(
            "This kind of model needs a table in memory. Give one file, or data.compute()."
        )
    modelled = list(dict.fromkeys(name for variable in formula.variables(read) for name in variable.columns))
    columns = list(dict.fromkeys([*modelled, *cluster, *strata]))
    wanted = list(dict.fromkeys([*columns, *ids]))
    if folder is None:
        table = replace(partitions_of(data, wanted), client=client)
    else:
        table = folder.table(wanted, where, client)
        table = replace(table, watched=columns, check_files=check_files, record=Record())
    table = table.typed(modelled)
    layout, selection = learn_layout(table, formula, read), values_by_column(empty, where)
    recipe = Recipe(layout, family, k, columns, ids, method, cutoffs, question, selection)
    return PartitionedDiagnostics(table, recipe, folder.notes if folder else ())


class PartitionedDiagnostics(Diagnostics):
    """Whatever has one entry per row is lazy: `rows()` is a Dask DataFrame, and a measure is its column.

    Each partition is diagnosed as a table in memory is. The rest comes from their totals and the excerpt.
    """

    fit: PartitionedGLM | OverPartitions

    def __init__(self, table: PartitionedTable, recipe: Recipe, notes: Sequence[str]) -> None:
        self._table, self._recipe, self.outline = table, recipe, recipe.design(table.empty)
        self._notes = [*notes, *self.outline.notes]
        self.cutoffs, self.codes, self.groups = recipe.cutoffs, None, None
        self.term_names = self.outline.term_names(1)
        self.on_close: Callable[[], None] = lambda: None
        self.focus = focus_of(self.outline, None)
        self._length, self._usable, weight, fractions = reduce(add, table.each(recipe.count))
        if not self._usable:
            raise InputError(failure(Status.TOO_FEW_ROWS, 0, len(self.outline.columns)))
        self._recipe = replace(recipe, mean_weight=weight / self._usable, fractional=fractions > 0)
        try:
            self._fit(table)
        except RowsMovedError:
            self._fit(regrouped(table))

    def _fit(self, table: PartitionedTable) -> None:
        """The engine names a row by its values and its partition, so rows must stay in their partitions."""
        run, self._fitted_to = partial(table.run, in_place=True), table
        recipe = self._recipe
        if self.outline.structure.absorbed:
            self.fit = fit_absorbed(self.outline, run, recipe.design, recipe.keyed, recipe.method)
            self.method = self.fit.method
        else:
            exact = recipe.method != "one-step"
            self.fit = fit_partitions(self.outline, run, recipe.keyed, self._usable, exact)
            self.method = recipe.method or "exact"
        if (outcome := self.fit.estimates.status[0]) not in (Status.OK, Status.SEPARATED):
            raise InputError(failure(outcome, self._usable, len(self.outline.columns), self.outline.family))
        self.inference = Inference(self.fit, self._recipe.viewed(self.outline).errors)
        focus = own_places(self.outline, self.fit, self.focus.columns)
        self.focus_distance = FocusDistance(self.inference.covariance, focus)

    def tests(self, terms: Any = None) -> pd.DataFrame:
        return table_of_tests(self.outline, self.inference, terms, None)

    def __len__(self) -> int:
        return self._length

    def __getattr__(self, name: str) -> NoReturn:
        """Python also comes here when an inherited attribute finds that the rows are not in memory."""
        if name in ("design", "data", "_seal") or hasattr(Diagnostics, name):
            self.require(Diagnostics, "This" if name[0] == "_" else f"`{name}`")
        raise AttributeError(f"'Diagnostics' object has no attribute {name!r}")

    def require(self, capability: object, purpose: str) -> NoReturn:
        raise NeedsMemoryError(
            f"{purpose} needs a table in memory. The diagnostics of a Dask table or a folder have rows(), "
            "coefficients(), summary(), a verdict and a report, and their `excerpt` can be plotted."
        )

    def close(self) -> None:
        self.on_close()

    def public_measure(self, name: str) -> Any:
        rows, measure = self.rows(), self.fit.measures.get(name)
        if measure is None or not measure.tabled:
            self.require(Diagnostics, f"`{name}`")
        return rows[[f"{name}_{term}" for term in self.outline.columns] if measure.per_coefficient else name]

    @lazy
    def cooks_d_focus(self) -> Any:
        lines = self._reporter.focus_distances
        return lazy_lines(self._table, lines, lines(self._table.empty))["cooks_d_focus"]

    @lazy
    def status(self) -> Any:
        return self.rows()["status"]

    @lazy
    def _reporter(self) -> Reporter:
        try:
            measuring = self.fit.measuring()
        except RowsMovedError:  # its passes were the first in which they did
            self._fit(regrouped(self._table))
            measuring = self.fit.measuring()
        reporter = Reporter(self._recipe, self.fit, measuring, self.focus, self.focus_distance)
        plain, each = reporter, self._table.each
        if any(rule.cutoff == RAW_RESIDUAL for rule in self.plain_rules.values()):
            sums = each(lambda rows: plain.diagnose(rows.frame).residual_sums)
            reporter = replace(reporter, residual_sums=np.sum(sums, axis=0))
        if any(rule.needs_mean for rule in self.plain_rules.values()):
            parts = list(each(lambda rows: plain.diagnose(rows.frame).size_sums))
            sizes = {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}
            reporter = replace(reporter, size_sums=sizes)
        return reporter

    @lazy
    def _rows(self) -> Any:
        return lazy_lines(self._table, self._reporter.rows, self._reporter.rows(self._table.empty))

    def rows(self) -> Any:
        """A Dask DataFrame with one line per input row, on the input's index."""
        return self._rows.copy()

    def digest(self, writer: Writer | None = None) -> Diagnostics:
        """The one pass that gives the totals and the excerpt. Workers hand each partition to `writer`."""
        shares = SAMPLE / max(self.fit.estimates.n[0], 1), SAMPLE / len(self)
        task = partial(self._reporter.digest, shares, writer)
        with progress("Measuring each row", 1) as tick:
            totals, frames, samples = zip(*self._table.run(task, tick, measuring=True), strict=True)
        reporter = self._reporter
        if self._fitted_to.record.rows_move:  # as they first did in this pass: later ones must not mind
            self._fit(regrouped(self._table))
            reporter = replace(reporter, whole=self.fit)
        frame = self._table.change(pd.concat([frame for frame in frames if len(frame)]))
        sampled, ids = np.concatenate(samples), list(self._recipe.ids)
        notes = [*self._notes, LABELS_MOVE] if self._table.record.labels_move else self._notes

        def design(rows: pd.DataFrame) -> Design:
            named = labelled(rows, ids, whole=len(rows) == len(self))
            return replace(self._recipe.design(named), data=named, ids=rows[ids], notes=notes)

        if len(frame) == len(self):  # so small a table that all of it is now in memory
            self._excerpt = Diagnostics(design(frame), self.method, self.cutoffs)
            return self._excerpt
        kept = frame[sampled | notable(reporter.diagnose(frame, self._recipe.design(frame)))]
        self._excerpt = excerpt = reporter.diagnose(kept, self._recipe.viewed(design(kept)), Excerpt)
        excerpt.totals = Totals(*reduce(add, totals))
        excerpt.typical = reporter.diagnose(frame[sampled], self._recipe.viewed(design(frame[sampled])))
        for view in excerpt, excerpt.typical:
            view.inference = self.inference.for_rows_of(view.fit)
        return self._excerpt

    @property
    def excerpt(self) -> Diagnostics:
        """The most influential rows and a seeded sample, with the whole fit's measures and counts."""
        return vars(self).get("_excerpt") or self.digest()

    @lazy
    def totals(self) -> Totals:
        return self.excerpt.totals

    @lazy
    def notes(self) -> list[str]:
        return self.excerpt.notes

    def summary(self) -> dict[Any, Any]:
        return self.excerpt.summary()
