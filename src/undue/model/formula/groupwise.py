"""The layout of one model per group: each has the levels, and so the columns, that it would have alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Ints
from undue.errors import InputError, counted
from undue.model.formula.evaluation import Stretch, WholeTable
from undue.model.formula.expressions import Variable
from undue.model.formula.faults import complete_rows
from undue.model.formula.layout import (
    Layout,
    Part,
    Placing,
    TermColumns,
    checked_columns,
    identifier_fault,
    learn_variables,
    looks_like_id,
    part_layouts,
    term_parts,
)
from undue.model.formula.limits import MOST_COLUMNS
from undue.model.formula.terms import Formula
from undue.model.formula.values import Factor, level_name, recoded
from undue.model.own_columns import OwnColumns


class _Held(NamedTuple):
    """The levels of one factor that each group holds."""

    levels: Ints  # group after group, in order within each
    starts: Ints  # (G,): where each group's begin
    counts: Ints  # (G,)
    codes: Ints  # (n,): each row's place among those of its group; -1 where it has none


def learn_group_layout(
    rows: Stretch, formula: Formula, options: Mapping[str, Variable], labels: pd.Index
) -> Layout:
    """`labels` name the groups of `rows`, whose last code is for the rows that are in none."""
    known = learn_variables(WholeTable(rows), formula, options)
    learned, levels, further = known.learned, known.levels, part_layouts(formula, known)
    groups, count, held = np.asarray(rows.groups), len(labels), {}
    complete = complete_rows(rows, formula, options, learned)
    for variable in formula.predictors:
        if isinstance(value := rows.value(variable, learned), Factor):
            held[variable] = _held(recoded(value, levels[variable]), groups, complete, count)
    refused = _with_an_id(held, levels, np.bincount(groups[complete], minlength=count)) if held else {}
    notes = [
        f"In a group that lacks level {level_name(levels[variable][0])} of {variable.label}, "
        "the first level that it has is the baseline."
        for variable, own in held.items()
        if own.levels[own.starts[own.counts > 0]].any()
    ]
    held = {variable: _first_only(own, list(refused), groups) for variable, own in held.items()}

    terms = list(term_parts(formula, known))
    sizes = [[_size(part, held, count) for part in parts] for _, parts in terms]
    starts = _starts([label for label, _ in terms], sizes, formula.intercept, labels)
    places = np.full((count, max(starts[-1].max(), 1)), -1)
    if formula.intercept:
        places[:, 0] = 0
    blocks, columns = [], formula.constant_columns
    for (label, parts), size, start in zip(terms, sizes, starts, strict=False):
        owner, step, numbers, names = _term_columns(parts, size, held)
        places[owner, start[owner] + step] = len(columns) + numbers
        blocks.append(TermColumns(label, parts, range(len(columns), len(columns) + len(names))))
        columns += names
    layout = Layout(
        formula, options, learned, levels, blocks, checked_columns(formula, columns), parts=further
    )
    have_every_level = all((own.counts == len(levels[variable])).all() for variable, own in held.items())
    if not refused and (starts[-1] == len(columns)).all() and have_every_level:
        return layout
    codes = {variable: own.codes for variable, own in held.items()}
    own = OwnColumns(places, len(columns), refused)
    return replace(layout, placing=Placing(own, codes, starts[:-1], sizes, notes))


def _held(factor: Factor, groups: Ints, complete: Bools, count: int) -> _Held:
    size = len(factor.levels)
    cells = np.where(factor.codes < 0, -1, groups * size + factor.codes)
    if count * size > len(cells) and not factor.is_logical:
        used = np.sort(pd.unique(cells[complete]))
        found = pd.Index(used).get_indexer(pd.Index(cells))
    else:  # a table of every group and level is small, and quicker than hashing
        occurs = np.zeros((count + 1) * size + 1, bool)
        occurs[cells[complete]] = True
        occurs[: count * size] |= factor.is_logical  # as in R, true and false are levels whichever occurs
        used, found = np.flatnonzero(occurs), np.where(occurs, occurs.cumsum() - 1, -1)[cells]
    edges = np.searchsorted(used, np.arange(count + 1) * size)
    return _Held(used % size, edges[:-1], np.diff(edges), np.where(found < 0, -1, found - edges[groups]))


def _with_an_id(
    held: Mapping[Variable, _Held], levels: Mapping[Variable, Sequence[Any]], rows: Ints
) -> dict[int, str]:
    """The groups in which a factor names the rows, each with that reason. It is an error if all are so."""
    refused: dict[int, str] = {}
    for variable, own in held.items():
        for group in np.flatnonzero(looks_like_id(own.counts, rows)).tolist():
            found = own.levels[own.starts[group] :][: own.counts[group]].tolist()
            fault = identifier_fault(variable, [levels[variable][at] for at in found], int(rows[group]))
            refused.setdefault(group, fault)
    if refused and len(refused) == np.count_nonzero(rows > 1):
        raise InputError(f"No group can be fitted. In the first, {refused[min(refused)]}")
    return refused


def _first_only(held: _Held, refused: list[int], groups: Ints) -> _Held:
    """A group that is not fitted needs no columns for its levels."""
    if not refused:
        return held
    counts = held.counts.copy()
    counts[refused] = 1
    return held._replace(
        counts=counts, codes=np.where(np.isin(groups, refused), held.codes.clip(max=0), held.codes)
    )


def _size(part: Part, held: Mapping[Variable, _Held], count: int) -> Ints:
    """How many columns the part has in each group."""
    if part.variable not in held:
        return np.full(count, len(part.names))
    return np.maximum(held[part.variable].counts - part.has_baseline, 0)


def _starts(
    terms: Sequence[str], sizes: Sequence[Sequence[Ints]], intercept: bool, labels: pd.Index
) -> list[Ints]:
    """Where each term begins in each group, and then where the last one ends."""
    starts = [np.full(len(labels), int(intercept))]
    for term, size in zip(terms, sizes, strict=True):
        needed = np.prod(size, axis=0, dtype=float)
        if (past := np.flatnonzero(starts[-1] + needed > MOST_COLUMNS)).size:
            raise InputError(
                f"In group {labels[past[:1]].tolist()[0]}, {term} needs "
                f"{counted(int(needed[past[0]]), 'column')}, which takes its model past the limit of "
                f"{MOST_COLUMNS:,}. Leave the term out, merge levels, or make the groups smaller."
            )
        starts.append(starts[-1] + needed.astype(np.intp))
    return starts


def _term_columns(
    parts: Sequence[Part], sizes: Sequence[Ints], held: Mapping[Variable, _Held]
) -> tuple[Ints, Ints, Ints, list[str]]:
    """For every group's every column of a term: the group, its place there, and its place among the names."""
    needed = np.prod(sizes, axis=0)
    owner = np.repeat(np.arange(len(needed)), needed)
    step = np.arange(len(owner)) - (needed.cumsum() - needed)[owner]
    picks: list[Ints] = []  # of each part's names, from the last part, which varies slowest
    rest = step
    for part, size in zip(parts, sizes, strict=True):
        rest, pick = np.divmod(rest, size[owner])
        if (own := held.get(part.variable)) is not None:
            pick = own.levels[own.starts[owner] + pick + part.has_baseline] - part.has_baseline
        picks.insert(0, pick)
    shape = [len(part.names) for part in parts[::-1]]
    if np.prod(shape, dtype=float) <= MOST_COLUMNS:  # the columns that one model of all rows would have
        named = np.indices(shape).reshape(len(shape), -1)
        numbers = np.ravel_multi_index(picks, shape) if len(owner) else owner
    else:
        named, numbers = np.unique(picks, axis=1, return_inverse=True)
    names = [
        ":".join(part.names[at] for part, at in zip(parts, column, strict=True))
        for column in named[::-1].T.tolist()
    ]
    return owner, step, np.asarray(numbers), names
