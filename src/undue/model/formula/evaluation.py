"""Evaluating variables on one stretch of rows, and learning their transforms over all of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from undue.engine.families import Floats
from undue.errors import InputError
from undue.model.formula.expressions import Call, Column, Constant, Expression, Given, Variable, parts
from undue.model.formula.functions import ROW_WISE
from undue.model.formula.transforms import LEARNED, Groups, Transform
from undue.model.formula.values import ArgumentError, Basis, Cells, Factor, as_numbers, as_stored

T = TypeVar("T")
Learned: TypeAlias = Mapping[Call, Transform]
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
        if call in learned:
            return learned[call](self.numbers(call.arguments[0], learned), self.groups)
        arguments = [self.evaluate(argument, learned) for argument in call.arguments]
        keywords = {name: self.evaluate(value, learned) for name, value in call.keywords}
        result = _apply(call.function, ROW_WISE[call.function], arguments, keywords)
        return float(result) if isinstance(result, np.ndarray | np.number) and not result.ndim else result

    def numbers(self, expression: Expression, learned: Learned) -> Floats:
        return np.broadcast_to(as_numbers(self.evaluate(expression, learned)), len(self.frame))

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


def _apply(name: str, function: Callable[..., T], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> T:
    keywords = {word.lower().replace(".", "_"): value for word, value in keywords.items()}
    if name in LEARNED:
        keywords.pop("na_rm", None)  # missing values are always passed over
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        names = ", ".join("x" if word == "sample" else word for word in signature.parameters)
        raise ArgumentError(f"the arguments do not fit {name}({names})") from None
    return function(*arguments, **keywords)


class Table(Protocol):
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
    table: Table
    argument: Expression
    learned: Learned

    def means(self, summands: Callable[[Floats, Groups], Iterable[Floats]]) -> tuple[Floats, Floats]:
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


def _sums(finite: Finite, summands: Callable[[Floats, Groups], Iterable[Floats]], rows: Stretch) -> Floats:
    values, groups = finite(rows)
    if isinstance(groups, int):
        return np.array([[len(values)], *([part.sum()] for part in summands(values, groups))])
    return np.array(
        [np.bincount(groups, part, rows.group_count) for part in (None, *summands(values, groups))]
    )


def learn_transforms(table: Table, variables: Iterable[Variable]) -> Learned:
    """Inner calls first. Each learns from every row in which its own argument is present, as in R."""
    learned: dict[Call, Transform] = {}
    for variable in variables:
        for call in parts(variable.expression):
            if isinstance(call, Call) and call.function in LEARNED and call not in learned:
                with blaming(variable), np.errstate(all="ignore"):
                    arguments = [_Sample(table, argument, dict(learned)) for argument in call.arguments[:1]]
                    arguments += map(_setting, call.arguments[1:])
                    keywords = {name: _setting(value) for name, value in call.keywords if name != "sample"}
                    learned[call] = _apply(call.function, LEARNED[call.function], arguments, keywords)
    return learned


def _setting(expression: Expression) -> Any:
    for part in parts(expression):
        if isinstance(part, Column) or (isinstance(part, Call) and part.function in LEARNED):
            raise ArgumentError("only the first argument can come from the data")
    return Stretch(pd.DataFrame()).evaluate(expression, {})
