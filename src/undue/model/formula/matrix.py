"""A layout applied to one stretch of rows. Each column is written once, straight into its place."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints
from undue.engine.likelihood.families import Family
from undue.errors import InputError, listing
from undue.model.design import Design
from undue.model.formula.algebra import Term
from undue.model.formula.evaluation import Stretch, blaming
from undue.model.formula.expressions import Variable, is_call
from undue.model.formula.faults import complete_rows
from undue.model.formula.layout import Layout, TermColumns
from undue.model.formula.limits import MOST_CELLS
from undue.model.formula.values import Basis, Factor, as_factor, as_numbers, is_missing, level_name, recoded
from undue.model.structure import Part
from undue.notes import warning


def build_design(layout: Layout, rows: Stretch, family: Family, whole: Stretch | None = None) -> Design:
    """`whole` is the table from which these rows were selected."""
    formula, notes = layout.formula, list(layout.formula.notes)
    y, trials = _response(layout, rows, family, notes)
    if formula.times and _coded_1_and_2(y if whole is None else _response(layout, whole, family, [])[0]):
        notes.append(f"As in R, {formula.response.label} is read as 1 for censored and 2 for an event.")
        y = y - 1
    for variable in formula.removed:
        y = np.where(is_missing(rows.value(variable, layout.learned)), np.nan, y)
    given = {
        name: rows.numbers_of(variable, layout.learned)
        for name, variable in {**layout.options, **formula.times}.items()
    }
    if trials is not None and given.setdefault("trials", trials) is not trials:
        raise InputError(f"{formula.response.label} already gives the trials. Leave out the `trials` option.")
    for variable in formula.offsets:
        given["offset"] = given.get("offset", 0.0) + rows.numbers_of(variable, layout.learned)

    parts = {name: _part(part, rows) for name, part in layout.parts.items()}
    groupings = {name: _grouping(term, layout, rows) for name, term in formula.groupings.items()}
    if parts or groupings or formula.times:
        y = np.where(complete_rows(rows, formula, layout.options, layout.learned), y, np.nan)

    factors = _factors(layout, rows)
    notes += (
        f"{variable.label} has the one level {level_name(factor.levels[0])} in the rows that are fitted."
        for variable, factor in factors.items()
        if len(factor.levels) == 1
    )
    notes += _notes_on_idle_baselines(layout, rows)
    notes += layout.placing.notes if layout.placing else ()
    return Design(
        x=_matrix(layout, rows, factors),
        y=y,
        family=family,
        columns=layout.columns,
        weights=given.get("weights"),
        offset=given.get("offset"),
        exposure=given.get("exposure"),
        trials=given.get("trials"),
        time=given.get("time"),
        entry=given.get("entry"),
        parts=parts,
        groupings=groupings,
        structure=formula.structure,
        index=rows.frame.index,
        response=formula.response.label,
        terms=layout.terms,
        term_variables=_term_variables(layout),
        factors={
            variable.label: pd.Categorical.from_codes(factor.codes, list(map(level_name, factor.levels)))
            for variable, factor in factors.items()
        },
        formula=formula.text,
        data=rows.frame,
        notes=notes,
        own=layout.placing.own if layout.placing else None,
    )


def _term_variables(layout: Layout) -> dict[str, list[Any]]:
    return {
        block.label: list(dict.fromkeys(name for part in block.parts for name in part.variable.columns))
        for block in layout.blocks
        if block.columns
    }


def _coded_1_and_2(status: Floats) -> bool:
    return bool((status == 2).any() and np.isin(status[~np.isnan(status)], (1, 2)).all())


def _factors(layout: Layout, rows: Stretch) -> dict[Variable, Factor]:
    values = {variable: rows.value(variable, layout.learned) for variable in layout.formula.predictors}
    return {
        it: recoded(value, layout.levels[it]) for it, value in values.items() if isinstance(value, Factor)
    }


def _notes_on_idle_baselines(layout: Layout, rows: Stretch) -> Iterator[str]:
    """By R's rule, treated:C(year, ref=2010) has a column for 2010 unless treated is a term too."""
    for block in layout.blocks:
        for part in block.parts:
            others = [other.variable.label for other in block.parts if other is not part]
            if others and part.variable in layout.levels and not part.has_baseline:
                value = rows.value(part.variable, layout.learned)
                if isinstance(value, Factor) and value.reference is not None:
                    yield warning(
                        f"As in R, {block.label} has a column for every level, so "
                        f"{level_name(value.reference)} is not its baseline. "
                        f"To make it so, add the term {':'.join(others)}."
                    )


def _part(layout: Layout, rows: Stretch) -> Part:
    offsets = [rows.numbers_of(variable, layout.learned) for variable in layout.formula.offsets]
    return Part(
        x=_matrix(layout, rows, _factors(layout, rows)),
        columns=layout.columns,
        terms=layout.terms,
        offset=np.sum(offsets, axis=0) if offsets else None,
        term_variables=_term_variables(layout),
    )


def _grouping(term: Term, layout: Layout, rows: Stretch) -> pd.Categorical:
    """The combinations of these variables' levels that occur."""
    first, *others = (as_factor(rows.value(variable, layout.learned)) for variable in term)
    codes, levels = first.codes, pd.Index(first.levels)
    for factor in others:
        known, width = (codes >= 0) & (factor.codes >= 0), len(factor.levels)
        places, pairs = pd.factorize((codes * width + factor.codes)[known], sort=True)
        codes = np.full(len(codes), -1)
        codes[known] = places
        outer, inner = levels[pairs // width], pd.Index(factor.levels)[pairs % width]
        levels = pd.Index([f"{level_name(a)}:{level_name(b)}" for a, b in zip(outer, inner, strict=True)])
        if not levels.is_unique:  # as of a:b with c, and a with b:c
            levels = pd.Index([f"{name} #{at + 1}" for at, name in enumerate(levels)])
    return pd.Categorical.from_codes(codes, levels, validate=False)


def _response(
    layout: Layout, rows: Stretch, family: Family, notes: list[str]
) -> tuple[Floats, Floats | None]:
    """The response, and the trials where it states them."""
    response = layout.formula.response
    value = rows.value(response, layout.learned)
    is_binomial = family.proportions
    if isinstance(value, Basis) and is_call(response.expression, "cbind"):
        if not is_binomial:
            raise InputError(
                f"{response.label} means successes and failures, so it needs the binomial family."
            )
        return value.columns[0], value.columns.sum(axis=0)
    if isinstance(value, Factor):
        value = recoded(value, layout.levels[response])
    if not isinstance(value, Factor) or value.is_logical:
        with blaming(response):
            return as_numbers(value), None
    levels = value.levels
    if not is_binomial or len(levels) != 2:
        raise InputError(
            f"The response {response.label} holds categories ({listing(map(level_name, levels), 4)}), not "
            "numbers. The binomial family takes two of them, or a comparison such as "
            f"{response.label} == {level_name(levels[-1])!r}."
        )
    notes.append(
        f"The model is for the chance that {response.label} is {level_name(levels[1])}, not "
        f"{level_name(levels[0])}."
    )
    return value.lookup([0.0, 1.0], np.nan), None


def _matrix(layout: Layout, rows: Stretch, factors: Mapping[Variable, Factor]) -> Floats:
    placing = layout.placing
    n, p = len(rows.frame), placing.own.places.shape[1] if placing else len(layout.columns)
    if n * p > MOST_CELLS:
        widest = max(layout.blocks, key=lambda block: len(block.columns))
        raise InputError(
            f"{n:,} rows by {p:,} columns is past the limit of {MOST_CELLS:,} cells; {widest.label} alone "
            f"takes {len(widest.columns):,} columns. Use fewer terms or levels, or a Dask table in "
            "smaller partitions."
        )
    x = np.zeros((n, p), order="F")
    if layout.formula.intercept:
        x[:, 0] = 1.0
    codes = placing.codes if placing else {variable: factor.codes for variable, factor in factors.items()}
    with np.errstate(invalid="ignore", over="ignore"):  # inf * 0 in a row that is missing anyway
        for at, block in enumerate(layout.blocks):
            start, sizes = block.columns.start, [len(part.names) for part in block.parts]
            if placing:
                start, *sizes = (_by_row(each, rows) for each in (placing.starts[at], *placing.sizes[at]))
            _fill(x, block, start, sizes, layout, rows, codes)
    for levels in codes.values():
        x[np.flatnonzero(levels < 0)] = np.nan
    return x


def _by_row(per_group: Ints, rows: Stretch) -> Any:
    """Each row's entry, or the one that all groups share. A row in no group takes the last group's."""
    return per_group.take(rows.groups, mode="clip") if np.ptp(per_group) else int(per_group[0])


def _fill(
    x: Floats,
    block: TermColumns,
    start: Any,
    sizes: Sequence[Any],
    layout: Layout,
    rows: Stretch,
    codes: Mapping[Variable, Ints],
) -> None:
    """A row is non-zero in one combination of the term's levels at most, so only that place is written.

    The block's first column, and each part's number of columns, is one number or one for each row.
    """
    numeric: Sequence[tuple[Any, Any]] = [(start, None)]  # a column and its values
    place: Any = 0
    coded: Any = None
    stride = 1
    for part, size in zip(block.parts, sizes, strict=True):
        if part.variable in codes:
            level = codes[part.variable] - part.has_baseline
            place = place + stride * level
            coded = level >= 0 if coded is None else coded & (level >= 0)
        else:
            value: Any = rows.value(part.variable, layout.learned)
            numeric = [
                (column + stride * at, values if so_far is None else so_far * values)
                for at, values in enumerate(value.columns if isinstance(value, Basis) else [value])
                for column, so_far in numeric
            ]
        stride = stride * size
    if coded is None:
        for column, values in numeric:
            x[np.arange(len(x)) if np.ndim(column) else slice(None), column] = values
        return
    at = np.flatnonzero(coded)
    for column, values in numeric:
        x.ravel(order="F")[(column + place)[at] * len(x) + at] = 1.0 if values is None else values[at]
    if numeric[0][1] is not None:  # a blank number makes its row missing even at the baseline
        x[np.flatnonzero(np.isnan(numeric[0][1]))] = np.nan
