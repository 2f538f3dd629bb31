"""Choose the estimator for a design, and fit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from undue.engine.arrays import Floats, Ints, rows_by_code, times
from undue.engine.estimators.capabilities import HasPredictive
from undue.engine.estimators.glm.bands import fit_in_bands
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Fitted, Status
from undue.engine.estimators.stacked import Member, PredictiveStack, Refusal, Stacked
from undue.engine.likelihood.families import family_of
from undue.errors import InputError, unknown
from undue.model.design import Design
from undue.model.validate import Prepared, prepare

if TYPE_CHECKING:
    from undue.engine.estimators.absorbed.dummies import Coding
    from undue.engine.estimators.glm.partitioned import Keyed, PartitionedGLM


METHODS = ("exact", "one-step", "top")
LEAST_DUMMIES, LEAST_CELLS = 50, 50_000  # of a factor that is quicker absorbed than fitted as columns


def fit_design(design: Design, data: Prepared, codes: Ints | None, method: str | None) -> Fitted:
    """`codes` are each row's model, or None for one model."""
    check_method(method)
    if (kind := design.kind) == "glm":
        if codes is None and (coding := _large_factor(design)):
            from undue.engine.estimators.absorbed.dummies import fit_dummies

            return fit_dummies(rows_of(design, data), coding, method or "exact")
        widths = None if design.own is None else design.own.widths
        return fit_in_bands(rows_of(design, data, codes), widths, method or "exact")
    if codes is not None:
        return _fit_each_group(design, data, codes, method)
    # Each kind's module checks its part of the design, and has `fit(design, data, method)`.
    return import_module(f"undue.model.kinds.{kind}").fit(design, data, method)


def refusal_of(design: Design) -> str | None:
    """Why one model has no fit, in the terms of its own kind. A refit says only that it failed."""
    try:
        if design.kind != "glm":
            fit_design(design, prepare(design), None, None)
    except InputError as error:
        return str(error)
    return None


def _large_factor(design: Design) -> Coding | None:
    """The factor with most levels among those that are terms by themselves, if it is worth absorbing."""
    terms = design.terms or {}
    name = max(design.factors.keys() & terms, key=lambda name: (len(terms[name]), name), default=None)
    if name is None or len(terms[name]) < LEAST_DUMMIES or len(terms[name]) * len(design.y) < LEAST_CELLS:
        return None
    from undue.engine.estimators.absorbed.dummies import Coding

    levels, columns = design.factors[name], list(terms[name])
    if has_baseline := len(columns) < len(levels.categories):
        if design.columns[0] != "Intercept":
            return None
        columns.insert(0, 0)
    return Coding(levels.codes.astype(np.intp), np.array(columns), has_baseline)


def check_method(method: str | None) -> None:
    if method not in (*METHODS, None):
        raise unknown("method", method, METHODS)


def _fit_each_group(design: Design, data: Prepared, codes: Ints, method: str | None) -> Fitted:
    """A group that cannot be fitted does not stop the others, unless none can be."""
    members, refusals, count = [], {}, int(codes.max(initial=-1)) + 1
    for model, rows in enumerate(rows_by_code(codes)):
        alone = design.group(model, rows)
        try:
            fit = fit_design(alone, prepare(alone), None, method)
        except InputError as error:
            usable = len(rows) if data.weights is None else np.count_nonzero(data.weights[rows])
            status = Status.NO_FIT if usable > len(alone.columns) else Status.TOO_FEW_ROWS
            refusals[model] = Refusal(str(error), status, rows)
        else:
            members.append(Member(fit, np.array([model]), rows))
    if not members:
        reason = next((refusal.reason for refusal in refusals.values()), "")
        raise InputError(f"No group can be fitted. {reason}")
    stack = PredictiveStack if isinstance(members[0].fit, HasPredictive) else Stacked
    return stack(members, (len(codes), design.x.shape[1]), count, refusals)


def fit_partitions(
    design: Design, run: Callable[..., Iterator[Any]], read: Callable[[Any], Keyed], rows: int, exact: bool
) -> PartitionedGLM:
    """`design` has no rows. `run` makes a pass over the partitions, and `read` gives the numbers of one."""
    from undue.engine.estimators.glm.partitioned import PartitionedGLM

    return PartitionedGLM(run, read, (rows, len(design.columns)), design.family, _fixed(design), exact)


def rows_of(design: Design, data: Prepared, codes: Ints | None = None) -> Rows:
    own, weights = design.own, data.weights
    if own is not None and codes is not None and own.refused:
        weights = times(np.isin(codes, list(own.refused), invert=True).astype(float), weights)
    return Rows(
        x=design.x,
        y=data.y,
        family=design.family,
        weights=weights,
        trials=design.trials,
        offset=data.offset,
        fixed=_fixed(design),
        codes=codes,
    )


def least_squares_of(design: Design, y: Floats, response: str) -> Design:
    """The same predictors and weights, for another response."""
    from undue.model.formula.syntax import with_response

    formula, family = design.formula and with_response(design.formula, response), family_of("gaussian")
    return replace(
        design, y=y, family=family, offset=None, exposure=None, k=None, response=response, formula=formula
    )


def _fixed(design: Design) -> tuple[float, ...]:
    return () if design.k is None else (design.k,)
