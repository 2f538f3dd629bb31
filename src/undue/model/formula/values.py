"""What an expression evaluates to, and the conversions between those kinds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints, lazy
from undue.errors import InputError
from undue.files.labels import codes_behind
from undue.files.tables import numeric_values, typed_column


class ArgumentError(InputError):
    """A function was called wrongly. The caller adds the name of the term."""


@dataclass(eq=False)
class Cells:
    """A column not yet read, since only the function that receives it knows whether it wants numbers."""

    frame: pd.DataFrame
    label: Hashable
    _numbers: Floats | None = None

    @lazy
    def column(self) -> pd.Series:
        return self.frame[self.label]

    def numbers(self) -> Floats:
        """Dates count days from 1970, as in R."""
        if self._numbers is None:
            self._numbers = numeric_values(self.column)
        return self._numbers

    def blank(self) -> Any:
        return self.column.isna().to_numpy() if self._numbers is None else np.isnan(self._numbers)


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Ints  # (n,) positions in `levels`; -1 where missing
    levels: Sequence[Any]
    reference: Any = None  # the baseline that the user chose
    behind: Mapping[str, float] = field(default_factory=dict)  # Stata's or SPSS's code for each label

    @property
    def is_logical(self) -> bool:
        return all(isinstance(level, bool) for level in self.levels)

    def lookup(self, per_level: Iterable[Any], missing: Any) -> Any:
        """Each row's entry of `per_level`."""
        return np.array([*per_level, missing])[self.codes]

    def named(self, items: Iterable[Any]) -> list[Any]:
        """For a labelled column, a number is a code and stands for its label."""
        labels = {code: label for label, code in self.behind.items()}
        return [
            labels.get(item, f"code {level_name(item)}")
            if labels and isinstance(item, float | int) and item == item
            else item
            for item in items
        ]


@dataclass(frozen=True, eq=False)
class Basis:
    """The several columns of a polynomial or a spline."""

    columns: Floats  # (m, n)


def level_name(level: object) -> str:
    """A whole number reads the same whether or not a blank has made its column floating point."""
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    if isinstance(level, pd.Timestamp) and level == level.normalize():
        return str(level.date())
    return str(level)


def logical(truth: Any, missing: Any) -> Factor:
    return Factor(np.where(missing, -1, truth).astype(np.intp), (False, True))


def as_numbers(value: object) -> Floats:
    if isinstance(value, Cells):
        return value.numbers()
    if isinstance(value, Factor) and value.is_logical:
        return value.lookup(map(float, value.levels), np.nan)
    if isinstance(value, Factor) and value.behind:
        return value.lookup((float(value.behind.get(level, np.nan)) for level in value.levels), np.nan)
    if isinstance(value, np.ndarray | np.number | float | int):
        return np.asarray(value, float)
    raise ArgumentError(f"one number per row is needed, not {_described(value)}")


def as_factor(value: object) -> Factor:
    if isinstance(value, Factor):
        return value
    if isinstance(value, Cells):
        return _factor_of(value.column)
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise ArgumentError(f"a column is needed, not {_described(value)}")
    found = _factor_of(pd.Series(np.where(np.isinf(value), np.nan, value)))
    # R tells levels apart by 15 digits, so that 0.1 + 0.2 and 0.3 are one.
    levels = [level if level.is_integer() else float(f"{level:.15g}") for level in found.levels]
    return sorted_factor(found.codes, levels)


def as_stored(value: object) -> Floats | Factor | Basis:
    """Numbers or a factor, whichever the column holds."""
    if isinstance(value, Cells) and value.column.dtype.kind not in "iufc":
        column = typed_column(value.frame, value.label)
        if column.dtype.kind not in "iuf":
            return _factor_of(column)
        return column.to_numpy(float, na_value=np.nan)
    return value if isinstance(value, Factor | Basis) else as_numbers(value)


def _factor_of(column: pd.Series) -> Factor:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories.tolist()
        return Factor(column.cat.codes.to_numpy(np.intp), levels, behind=codes_behind(column))
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise ArgumentError("its cells hold lists or the like, not single values") from None
    mixed = distinct.inferred_type.startswith("mixed")
    found = Factor(codes, [level_name(level) for level in distinct] if mixed else distinct.tolist())
    return recoded(found, [False, True] if found.levels and found.is_logical else sorted(set(found.levels)))


def recoded(factor: Factor, levels: Sequence[Any]) -> Factor:
    """The same values over other levels. A value that is not among them becomes missing."""
    places = {level: at for at, level in enumerate(levels)}
    codes = factor.lookup((places.get(level, -1) for level in factor.levels), -1)
    return Factor(codes, levels, behind=factor.behind)


def sorted_factor(codes: Ints, levels: Sequence[Any]) -> Factor:
    """Equal levels become one."""
    return recoded(Factor(codes, levels), sorted(set(levels)))


def merged_order(orders: Sequence[Sequence[Any]]) -> list[Any]:
    """The order of levels that keeps that of every stretch. Sorted where those leave it open, or conflict."""
    if all(order == orders[0] for order in orders):
        return list(orders[0])
    graph: TopologicalSorter[Any] = TopologicalSorter()
    for order in set(map(tuple, orders)):
        for at, level in enumerate(order):
            graph.add(level, *order[max(at - 1, 0) : at])
    try:
        graph.prepare()
    except CycleError:
        return sorted(set().union(*orders))
    merged, ready = [], list[Any]()
    while graph.is_active():
        for level in graph.get_ready():
            heappush(ready, level)
        merged.append(heappop(ready))
        graph.done(merged[-1])
    return merged


def is_missing(value: Floats | Factor | Basis) -> Any:
    """Also where a number is infinite."""
    if isinstance(value, Factor):
        return value.codes < 0
    return ~(np.isfinite(value.columns).all(axis=0) if isinstance(value, Basis) else np.isfinite(value))


def _described(value: object) -> str:
    kinds = {Factor: "a factor", Basis: "several columns", tuple: "a list", str: f"the text {value!r}"}
    return kinds.get(type(value), "a constant")


def whole_number(value: object, name: str, least: int, most: int) -> int:
    if not isinstance(value, float | int) or not least <= value <= most or value != int(value):
        raise ArgumentError(f"{name} must be a whole number from {least} to {most}")
    return int(value)


def one_number(value: object, name: str) -> float:
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if not isinstance(value, float | int) or not np.isfinite(value):
        raise ArgumentError(f"{name} must be one finite number")
    return float(value)


def is_true(value: object, name: str) -> bool:
    if not isinstance(value, float | int) or value not in (0, 1):
        raise ArgumentError(f"{name} must be TRUE or FALSE")
    return bool(value)


def items_of(value: object) -> tuple[Any, ...]:
    """A lone constant is a list of one."""
    if isinstance(value, tuple):
        return value
    if not isinstance(value, float | int | str):
        raise ArgumentError("a list holds numbers or quoted text, and not a value for each row")
    return (value,)


def number_list(value: object, name: str) -> Floats:
    items = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(item, float | int) and item == item for item in items):
        raise ArgumentError(f"{name} must be numbers, as in c(10, 20)")
    return np.sort(np.array(items, float))
