"""The formula route: a table, a formula and options become a Design."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.likelihood.families import Family, family_of
from undue.engine.run.dask import cluster as dask_cluster
from undue.errors import InputError
from undue.files.tables import as_frame, conditions_of, select_rows, values_by_column
from undue.model.alignment import by_position, has_labels
from undue.model.copies import copy_of_table
from undue.model.design import VECTORS, Design
from undue.model.diagnostics import Diagnostics, group_codes
from undue.model.error_choice import Errors
from undue.model.formula.evaluation import Stretch, WholeTable
from undue.model.formula.layout import learn_layout
from undue.model.formula.matrix import build_design
from undue.model.formula.options import read_by, read_model
from undue.model.ids import id_columns, labelled
from undue.model.question import PLAIN, Question, with_question

BY_NEEDS_MEMORY = (
    "`by` needs a table in memory, not a Dask table or a folder. Give one file or data.compute(), "
    "or select one group at a time."
)
DOMAIN_NEEDS_MEMORY = (
    "`where` would drop clusters from the survey's design in a Dask table or a folder. Give the other rows "
    "a weight of 0 instead, as in sampling_weights=\"weight * (region == 'North')\"."
)
CLUSTER_UNUSED = "One model of one file is fitted here, not on the cluster, which serves a folder or --by."


def diagnose(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    k: float | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    reml: bool = True,
    by: Any = None,
    errors: str | None = None,
    cluster: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    focus: Any = None,
    method: str | None = None,
    cutoffs: Any = "textbook",
    ids: Any = None,
    where: str | Sequence[str] | Mapping[str, Any] | None = None,
    scheduler: Any = None,
    workers: int | None = None,
) -> Diagnostics:
    """Fit a regression and measure the influence of each row.

    `formula` is written as in R: "cases ~ log(rain) + C(district)". `data` is a pandas, polars, Arrow or Dask
    table, or a path. `family` is gaussian, poisson, negbin, binomial, gamma, quasipoisson or quasibinomial,
    with R's default link unless `link` names another, or cox, for a response `Surv(time, event)`.

    `weights`, `offset`, `exposure` and `trials` each take a column's name, an expression such as "1 / x", or
    one number per row. `k` fixes the negative binomial's k, which is otherwise estimated. `by` fits one model
    per value of a column, or of a list of columns. `method` is "exact" (the fit without the row), "one-step"
    (R's approximation to it) or "top" (exact for the leading rows). `cutoffs` is "textbook" or "r".

    `errors` is "classical", "HC0" to "HC3" or, with one `cluster` column, "jackknife". `cluster` names one or
    more columns. `sampling_weights`, perhaps with `cluster` and `strata`, describe a survey. `focus` names
    the terms that the question is about.

    `zero` makes a Poisson or negative binomial model zero-inflated, and `hurdle` gives it a hurdle. Each
    takes the predictors of the zero part, such as "rain + C(district)", or "1" for a constant.

    With a term such as `(1 | site)`, a Gaussian model is fitted by REML unless `reml` is False.

    `ids` names rows by a column, or a list of them. `where` keeps the rows that meet each "COLUMN=VALUE",
    or each entry of a dict of columns and their values.
    `scheduler` (an address or a client) or `workers` (a number of processes) runs the work on a Dask cluster.

    Every row comes back, in order, with a status; one with a missing value takes no part. For a Dask
    table or a folder of Parquet files, `rows()` and the measures are lazy.
    """
    if not isinstance(formula, str):
        raise InputError(f"The formula comes first, as text such as 'y ~ x'. Got a {type(formula).__name__}.")
    options = {"weights": weights, "offset": offset, "exposure": exposure, "trials": trials}
    question = Question(errors, cluster, strata, sampling_weights is not None, weights is not None, focus)
    if sampling_weights is not None:
        options["weights"] = sampling_weights
    options |= {"zero": zero, "hurdle": hurdle}
    distribution = family_of(family, link)
    where = conditions_of(where)
    # The cluster is current only within this context, and a lazy result keeps it open until its `close`.
    context, stack = copy_context(), ExitStack()
    with ExitStack() as leaving:
        leaving.callback(context.run, stack.close)
        client = context.run(stack.enter_context, dask_cluster(scheduler, workers))
        if hasattr(data, "to_delayed") or (isinstance(data, str | os.PathLike) and Path(data).is_dir()):
            from undue.model.partitioned.diagnostics import diagnose_partitions

            if by is not None:
                raise InputError(BY_NEEDS_MEMORY)
            if where and question.is_survey:
                raise InputError(DOMAIN_NEEDS_MEMORY)
            large = diagnose_partitions(
                formula,
                data,
                distribution,
                options,
                question,
                k,
                method,
                cutoffs,
                ids,
                where,
                client,
            )
            large.on_close = leaving.pop_all().close
            return large
        frame = as_frame(data)
        if not has_labels(data, frame.index):
            options = {name: by_position(name, value, frame.index) for name, value in options.items()}
            by = by_position("by", by, frame.index)
            question = question._replace(
                cluster=by_position("cluster", cluster, frame.index),
                strata=by_position("strata", strata, frame.index),
            )
        frame, whole = select_rows(frame, where), frame if where else None
        design = formula_design(
            formula, frame, distribution, options, k, by, id_columns(frame, ids), question, whole
        )
        if not reml and not design.structure.random:
            raise InputError("reml belongs to a mixed model, and the formula has no term such as (1 | site).")
        design = replace(design, reml=bool(reml), selection=values_by_column(frame, where))
        if client is not None and design.by is None and not design.structure.random:
            design = replace(design, notes=[*design.notes, CLUSTER_UNUSED])
        result = context.run(Diagnostics, design, method, cutoffs)
        if client is not None:
            context.run(result.measure, "cooks_d")  # exact deletion, while the cluster is there for it
            for levels in design.groupings.values() if design.structure.random and design.by is None else ():
                context.run(result.fit.without, levels.codes.astype(np.intp))
        return result


def formula_design(
    text: str,
    frame: pd.DataFrame,
    family: Family,
    options: Mapping[str, Any],
    k: float | None = None,
    by: Any = None,
    ids: Sequence[Hashable] = (),
    question: Question = PLAIN,
    whole: pd.DataFrame | None = None,
) -> Design:
    """`options` holds the weights, offset, exposure and trials. `.` leaves out the `ids`.

    `whole` is the table that `frame` was selected from. It decides a status's coding, and a survey's design.
    """
    names = copy_of_table(frame[list(ids)]) if ids else None
    frame = labelled(frame, ids)
    keys = read_by(by, frame)
    clusters, strata = (read_by(getattr(question, name), frame, name) for name in ("cluster", "strata"))
    errors = question.errors_with(clusters, strata)
    if whole is not None and question.is_survey:
        errors = errors.within(_survey_of(whole, question, options["weights"]))
    reserved = [*ids, *(name for table in (keys, clusters, strata) if table is not None for name in table)]
    if keys is None:
        rows = Stretch(frame)
        layout = learn_layout(WholeTable(rows), *read_model(text, frame, options, reserved))
    else:
        from undue.model.formula.groupwise import learn_group_layout

        codes, labels = group_codes(keys)
        rows = Stretch(frame, np.where(codes < 0, len(labels), codes), len(labels) + 1)
        model = read_model(text, frame, options, reserved)
        layout = learn_group_layout(rows, *model, labels)
    design = build_design(layout, rows, family, None if whole is None else Stretch(whole))
    notes = [*frame.attrs.get("notes", ()), *design.notes]
    written = {name: str(value) for name, value in options.items() if isinstance(value, str | int | float)}
    design = replace(_detached(design, frame), k=k, by=keys, ids=names, notes=notes, written=written)
    if design.kind == "two_part":
        from undue.model.kinds.two_part import with_both_parts

        design = with_both_parts(design)
    return with_question(design, errors, question.focus)


def _survey_of(whole: pd.DataFrame, question: Question, weights: Any) -> Errors:
    errors = question.errors_with(
        *(read_by(getattr(question, it), whole, it) for it in ("cluster", "strata"))
    )
    named = isinstance(weights, str) and weights in whole
    return replace(errors, sampled=whole[weights].notna().to_numpy() if named else np.ones(len(whole), bool))


def _detached(design: Design, frame: pd.DataFrame) -> Design:
    """Measures are computed on first use, so the design must share no memory with the caller's input."""
    vectors: dict[str, Any] = {
        name: np.array(values) for name in VECTORS if (values := getattr(design, name)) is not None
    }
    copied: dict[Hashable, Any] = dict(zip(design.columns, design.x.T, strict=False))
    data = copy_of_table(frame, {**copied, design.response: vectors["y"]})
    return replace(design, **vectors, data=data, index=data.index)
