"""What the whole table says about a formula's columns: the levels, the coding and the names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from undue.engine.arrays import Ints
from undue.errors import InputError, counted, listing, unknown
from undue.model.formula.algebra import Term, term_label
from undue.model.formula.evaluation import Learned, Stretch, Stretches, learn_transforms
from undue.model.formula.expressions import Column, Variable
from undue.model.formula.faults import Unmatched, complete_rows, refuse_unmatched, unmatched_levels
from undue.model.formula.limits import ID_SHARE, MOST_COLUMNS
from undue.model.formula.terms import Formula
from undue.model.formula.values import Basis, Factor, level_name, merged_order
from undue.model.own_columns import OwnColumns

Levels = Mapping[Variable, Sequence[Any]]  # of each factor


@dataclass(frozen=True)
class Part:
    """One variable within one term."""

    variable: Variable
    names: Sequence[str]
    has_baseline: bool = False  # a factor whose first level gets no column


@dataclass(frozen=True)
class TermColumns:
    """One term's columns: every combination of its parts, the first varying fastest."""

    label: str
    parts: Sequence[Part]
    columns: range


@dataclass(frozen=True)
class Placing:
    """Where the terms go in each group's own columns, for groups that differ in their levels."""

    own: OwnColumns
    codes: Mapping[Variable, Ints]  # each row's place among its group's levels of each factor
    starts: Sequence[Ints]  # for each block, its first column in each group
    sizes: Sequence[Sequence[Ints]]  # for each block and part, its number of columns in each group
    notes: Sequence[str]


@dataclass(frozen=True)
class Layout:
    """Small, and enough to build the design for any stretch of rows."""

    formula: Formula
    options: Mapping[str, Variable]  # weights, offset, exposure and trials
    learned: Learned
    levels: Levels  # of each factor, the baseline first
    blocks: Sequence[TermColumns]
    columns: Sequence[str]
    placing: Placing | None = None
    parts: Mapping[str, Layout] = field(default_factory=dict)

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term that has any."""
        return {block.label: list(block.columns) for block in self.blocks if block.columns}


@dataclass(frozen=True)
class Known:
    """What the whole table says about a formula's variables."""

    learned: Learned
    levels: Levels
    widths: Mapping[Variable, int]  # of each polynomial or spline
    complete: int  # rows


def learn_layout(table: Stretches, formula: Formula, options: Mapping[str, Variable]) -> Layout:
    known = learn_variables(table, formula, options)
    return replace(_layout(formula, known), options=options, parts=part_layouts(formula, known))


def part_layouts(formula: Formula, known: Known) -> dict[str, Layout]:
    return {name: _layout(part, known) for name, part in formula.parts.items()}


def _layout(formula: Formula, known: Known) -> Layout:
    for variable in formula.predictors:
        _refuse_identifier(variable, known.levels.get(variable, ()), known.complete)
    blocks, columns = [], formula.constant_columns
    for label, parts in term_parts(formula, known):
        start, size = len(columns), prod(len(part.names) for part in parts)
        if start + size > MOST_COLUMNS:
            raise InputError(
                f"{label} needs {counted(size, 'column')}, which takes the model past the limit of "
                f"{MOST_COLUMNS:,}. Leave it out, merge levels, or fit each group alone with `by`."
            )
        blocks.append(TermColumns(label, parts, range(start, start + size)))
        columns += (":".join(names[::-1]) for names in product(*(part.names for part in parts[::-1])))
    return Layout(formula, {}, known.learned, known.levels, blocks, checked_columns(formula, columns))


def learn_variables(table: Stretches, formula: Formula, options: Mapping[str, Variable]) -> Known:
    learned = learn_transforms(table, formula.variables(options))
    surveys = table.each(partial(_survey, formula, options, learned))
    refuse_unmatched([survey.unmatched for survey in surveys])
    complete = sum(survey.complete for survey in surveys)
    if not complete:
        raise InputError(_why_empty(surveys))
    levels = {
        variable: _merge(variable, [survey.levels[variable] for survey in surveys])
        for variable in surveys[0].levels
    }
    return Known(learned, levels, surveys[0].widths, complete)


def checked_columns(formula: Formula, columns: list[str]) -> list[str]:
    if not columns:
        raise InputError(
            f"The formula {formula.text!r} leaves nothing to estimate. Add a term or the intercept."
        )
    if repeated := [name for name, uses in Counter(columns).items() if uses > 1]:
        raise InputError(
            f"Two coefficients would be called {repeated[0]!r}. Rename the column, or leave it out."
        )
    return columns


@dataclass(frozen=True)
class _Levels:
    """A factor in one stretch of rows."""

    used: Sequence[Any]  # by the complete rows
    order: Sequence[Any]
    reference: Any


@dataclass(frozen=True)
class _Survey:
    rows: int
    complete: int
    blank: set[str]  # the columns that hold no value at all
    levels: Mapping[Variable, _Levels]
    widths: Mapping[Variable, int]  # of each polynomial or spline
    unmatched: Unmatched


def _survey(formula: Formula, options: Mapping[str, Variable], learned: Learned, rows: Stretch) -> _Survey:
    complete = complete_rows(rows, formula, options, learned)
    count = int(np.count_nonzero(complete))
    levels, widths = {}, {}
    # With groups, the limit is on each group's levels and not on the table's.
    most = MOST_COLUMNS if isinstance(rows.groups, int) else max(len(complete), MOST_COLUMNS)
    predictors = (it for side in (formula, *formula.parts.values()) for it in side.predictors)
    for variable in (formula.response, *predictors):
        value = rows.value(variable, learned)
        if isinstance(value, Basis):
            widths[variable] = len(value.columns)
        elif isinstance(value, Factor):
            used = np.flatnonzero(np.bincount(value.codes[complete], minlength=len(value.levels))).tolist()
            if len(used) > most and variable != formula.response:
                _refuse_identifier(variable, [value.levels[at] for at in used], count)
            kept = value.levels if value.is_logical else [value.levels[at] for at in used[: most + 1]]
            order = value.levels if len(value.levels) <= 10 * MOST_COLUMNS else kept
            levels[variable] = _Levels(kept, order, value.reference)
    names = () if count else {name for variable in formula.variables(options) for name in variable.columns}
    blank = {str(name) for name in names if rows.frame[name].isna().all()}
    unmatched = unmatched_levels(rows, formula.variables(options), learned)
    return _Survey(len(complete), count, blank, levels, widths, unmatched)


def _why_empty(surveys: Sequence[_Survey]) -> str:
    if not any(survey.rows for survey in surveys):
        return "The table has no rows."
    if blank := sorted(set.intersection(*(survey.blank for survey in surveys))):
        return f"No row is complete: there are no values in {listing(blank)}. Leave that out of the model."
    return "No row is complete: each lacks a value in some column that the model uses. Try fewer terms."


def _merge(variable: Variable, found: Sequence[_Levels]) -> list[Any]:
    """Sorted, unless the factor has an order of its own, of which each stretch may show a part."""
    used = {level for stretch in found for level in stretch.used}
    levels = [level for level in merged_order([stretch.order for stretch in found]) if level in used]
    if found[0].reference is not None:
        names = [level_name(level) for level in levels]
        if (baseline := level_name(found[0].reference)) not in names:
            raise unknown(f"level of {listing(variable.columns)} named", baseline, names)
        levels.insert(0, levels.pop(names.index(baseline)))
    return levels


def looks_like_id(levels: Any, rows: Any) -> Any:
    """Whether a factor of so many levels in so many rows names them."""
    return levels > np.maximum(ID_SHARE * rows, 2)


def identifier_fault(variable: Variable, levels: Sequence[Any], rows: int) -> str:
    why = "it looks like an ID" if looks_like_id(len(levels), rows) else f"the limit is {MOST_COLUMNS:,}"
    return (
        f"{variable.label} would be a factor of {len(levels):,} levels "
        f"({listing(map(level_name, levels), 3)}) in {counted(rows, 'row')}: {why}. Leave it out of "
        "the formula; to label rows with it, make it the index or use --id."
    )


def _refuse_identifier(variable: Variable, levels: Sequence[Any], rows: int) -> None:
    if len(levels) > MOST_COLUMNS or looks_like_id(len(levels), rows):
        raise InputError(identifier_fault(variable, levels, rows))


def term_parts(formula: Formula, known: Known) -> Iterator[tuple[str, list[Part]]]:
    """Each term's label and parts."""
    levels, widths = known.levels, known.widths
    has_constant = formula.intercept or formula.constant_implied
    wide = {*levels, *widths}
    for at, term in enumerate(formula.terms):
        parts = []
        for variable in formula.arranged(term, wide):
            names, has_baseline = [variable.label], False
            if variable in levels:
                has_baseline = has_constant and _margin_is_fitted(variable, term, formula.terms[:at])
                has_constant = True
                names = _dummy_names(variable, levels[variable], has_baseline)
            elif variable in widths:
                names = [f"{variable.label}[{j + 1}]" for j in range(widths[variable])]
            parts.append(Part(variable, names, has_baseline))
        yield term_label(term), parts


def _margin_is_fitted(factor: Variable, term: Term, earlier: Sequence[Term]) -> bool:
    """R's rule: a factor loses its first level where an earlier term holds the rest of this one."""
    rest = set(term) - {factor}
    return not rest or any(rest <= set(other) for other in earlier)


def _dummy_names(variable: Variable, levels: Sequence[Any], has_baseline: bool) -> list[str]:
    if not has_baseline:
        return [f"{variable.label}[{level_name(level)}]" for level in levels]
    if isinstance(variable.expression, Column) and len(levels) == 2 and levels[1] is True:
        return [variable.label]
    return [f"{variable.label}[T.{level_name(level)}]" for level in levels[1:]]
