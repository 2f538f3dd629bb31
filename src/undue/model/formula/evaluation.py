"""Evaluating variables on one stretch of rows, and learning their transforms over all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.errors import InputError
from undue.model.formula.expressions import (
    Call,
    Column,
    Constant,
    Expression,
    Given,
    Variable,
    calls_in,
)
from undue.model.formula.functions import ROW_WISE
from undue.model.formula.rewrites import ALL_LEVELS, USED_LEVELS
from undue.model.formula.transforms import LEARNED, Groups, Summands, Summary, Transform
from undue.model.formula.values import (
    ArgumentError,
    Basis,
    Cells,
    Factor,
    as_factor,
    as_numbers,
    as_stored,
    level_name,
    merged_order,
    recoded,
)

T = TypeVar("T")
Learned: TypeAlias = Mapping[Call, Transform | Summary | list[Any]]  # a list holds a factor's levels
Finite: TypeAlias = Callable[["Stretch"], tuple[Floats, Groups]]


@dataclass(eq=False)
class Stretch:
    """Some rows of the table: all of them, or one partition."""

    frame: pd.DataFrame
    groups: Groups = 0
    group_count: int = 1
    _cache: dict[Expression, Any] = field(default_factory=dict)

    def evaluate(self, expression: Expression, learned: Learned) -> Any:
        match expression:
            case Column(label):
                return self._cache.setdefault(expression, Cells(self.frame, label))
            case Constant(value) | Given(value):
                return value
        if expression not in self._cache:
            # A value that is not finite is reported later, by term and row.
            with np.errstate(all="ignore"):
                self._cache[expression] = self._call(expression, learned)
        return self._cache[expression]

    def _call(self, call: Call, learned: Learned) -> Any:
        known = learned.get(call)
        if isinstance(known, Summary):
            return known.value(self.groups)
        if isinstance(known, list):
            return recoded(as_factor(self.evaluate(call.arguments[0], learned)), known)
        if known is not None:
            return known(self.numbers(call.arguments[0], learned), self.groups)
        arguments = [self.evaluate(argument, learned) for argument in call.arguments]
        keywords = {name: self.evaluate(value, learned) for name, value in call.keywords}
        result = ROW_WISE[call.function](*arguments, **keywords)
        return float(result) if isinstance(result, np.ndarray | np.number) and not result.ndim else result

    def numbers(self, expression: Expression, learned: Learned) -> Floats:
        return np.broadcast_to(as_numbers(self.evaluate(expression, learned)), len(self.frame))

    def numbers_of(self, variable: Variable, learned: Learned) -> Floats:
        with blaming(variable):
            return self.numbers(variable.expression, learned)

    def value(self, variable: Variable, learned: Learned) -> Floats | Factor | Basis:
        """One entry per row, of the kind that the variable holds."""
        key = Call("I", (variable.expression,))
        with blaming(variable):
            if key not in self._cache:
                self._cache[key] = as_stored(self.evaluate(variable.expression, learned))
            value = self._cache[key]
            if isinstance(value, Factor | Basis):
                if not (value.codes if isinstance(value, Factor) else value.columns[0]).ndim:
                    raise ArgumentError("a column is needed, not a constant")
                return value
            return np.broadcast_to(value, len(self.frame))


@contextmanager
def blaming(variable: Variable) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        raise InputError(f"In {variable.label}, {error}.") from None


class Stretches(Protocol):
    """All the rows, as one stretch or many."""

    def each(self, task: Callable[[Stretch], T]) -> Sequence[T]:
        """The small result of `task` on every stretch."""

    def quantiles(self, finite: Finite, shares: Floats) -> Floats:
        """(G, m), of the values that `finite` takes from each stretch; 0 for a group with none."""


@dataclass(frozen=True)
class WholeTable:
    """A table in memory."""

    stretch: Stretch

    def each(self, task: Callable[[Stretch], T]) -> Sequence[T]:
        return [task(self.stretch)]

    def quantiles(self, finite: Finite, shares: Floats) -> Floats:
        values, groups = finite(self.stretch)
        if isinstance(groups, int):
            counts, ranked = np.array([len(values)]), np.sort(values)
        else:
            counts = np.bincount(groups, minlength=self.stretch.group_count)
            ranked = values[np.lexsort((values, groups))]
        starts = np.where(counts > 0, np.cumsum(counts) - counts, len(ranked))
        return interpolate(lambda ranks: np.append(ranked, 0.0)[starts[:, None] + ranks], counts, shares)


def interpolate(ranked: Callable[[Any], Floats], counts: Any, shares: Floats) -> Floats:
    """Quantiles, given `ranked(ranks)`: the values at (G, m) ranks from 0 within each group."""
    position = np.maximum(counts - 1, 0)[:, None] * shares
    below, above = np.hsplit(ranked(np.hstack([np.floor(position), np.ceil(position)]).astype(np.intp)), 2)
    return below + (above - below) * (position % 1)


@dataclass(frozen=True)
class _Sample:
    table: Stretches
    argument: Expression
    learned: Learned

    def means(self, summands: Summands) -> tuple[Floats, Floats]:
        finite = partial(_finite, self.argument, self.learned, -np.inf, np.inf)
        totals = np.sum(self.table.each(partial(_sums, finite, summands)), axis=0)
        return totals[0], totals[1:] / np.maximum(totals[0], 1)

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        return self.table.quantiles(partial(_finite, self.argument, self.learned, low, high), shares)


def _finite(
    argument: Expression, learned: Learned, low: float, high: float, rows: Stretch
) -> tuple[Floats, Groups]:
    values = rows.numbers(argument, learned)
    kept = np.isfinite(values) & (low <= values) & (values <= high)
    if kept.all():
        return values, rows.groups
    return values[kept], rows.groups if isinstance(rows.groups, int) else rows.groups[kept]


def _sums(finite: Finite, summands: Summands, rows: Stretch) -> Floats:
    values, groups = finite(rows)
    if isinstance(groups, int):
        return np.array([[len(values)], *([part.sum()] for part in summands(values, groups))])
    return np.array(
        [np.bincount(groups, part, rows.group_count) for part in (None, *summands(values, groups))]
    )


def learn_transforms(table: Stretches, variables: Iterable[Variable]) -> Learned:
    """Inner calls first. Each learns from every row in which its own argument is present, as in R."""
    learned: dict[Call, Transform | Summary | list[Any]] = {}
    for variable in variables:
        for call in calls_in(variable.expression, *LEARNED, ALL_LEVELS, USED_LEVELS):
            if call in learned:
                continue
            with blaming(variable), np.errstate(all="ignore"):
                if call.function in (ALL_LEVELS, USED_LEVELS):
                    learned[call] = _learn_levels(table, call, dict(learned))
                else:
                    sample = _Sample(table, call.arguments[0], dict(learned))
                    settings = [_setting(value, learned) for value in call.arguments[1:]]
                    keywords = {name: _setting(value, learned) for name, value in call.keywords}
                    learned[call] = LEARNED[call.function](sample, *settings, **keywords)
    return learned


def _setting(expression: Expression, learned: Learned) -> Any:
    if _varies_by_row(expression, learned):
        raise ArgumentError("only the first argument can be a column")
    return Stretch(pd.DataFrame()).evaluate(expression, learned)


def _varies_by_row(expression: Expression, learned: Learned) -> bool:
    if not isinstance(expression, Call):
        return not isinstance(expression, Constant)
    if expression in learned:
        return not isinstance(learned[expression], Summary)
    return any(_varies_by_row(argument, learned) for argument in expression.inputs)


def _learn_levels(table: Stretches, call: Call, learned: Learned) -> list[Any]:
    """In the factor's own order where the stretches agree, and otherwise sorted; the baseline first."""
    orders, kept, references = zip(*table.each(partial(_levels_in, call, learned)), strict=True)
    wanted = set().union(*kept)
    levels = [level for level in merged_order(orders) if level in wanted]
    if references[0] is None:
        return levels
    return sorted(levels, key=lambda level: level_name(level) != level_name(references[0]))


def _levels_in(call: Call, learned: Learned, rows: Stretch) -> tuple[Sequence[Any], Sequence[Any], Any]:
    factor = as_factor(rows.evaluate(call.arguments[0], learned))
    used = [factor.levels[at] for at in np.unique(factor.codes) if at >= 0]
    return factor.levels, used if call.function == USED_LEVELS else factor.levels, factor.reference
