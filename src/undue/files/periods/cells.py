"""A column's distinct values, so that each is read once and an error can name its row."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from undue.engine.arrays import Ints
from undue.errors import InputError, in_rows
from undue.files.periods.repairs import local_dates, with_trailing_zeros
from undue.files.periods.spelling import NotAPeriod, spelling, written

Units = Ints | None  # each row's unit, where it is known
_Given = TypeVar("_Given")
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Cells:
    heading: object
    rows: pd.Index
    codes: Ints  # each row's place among the distinct values
    names: list[str]  # the distinct values, as written
    texts: list[str]  # and as they are compared
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: pd.Series) -> Cells:
        codes, distinct = pd.factorize(column)
        if not len(codes):
            raise InputError(f"Column {column.name!r} has no rows.")
        if (codes < 0).any():
            rows = in_rows(column.index[codes < 0])
            raise InputError(f"Column {column.name!r} has no period in {rows}. Fill it in or remove the row.")
        values, notes = local_dates(with_trailing_zeros(distinct.tolist()))
        names = [written(value) for value in values]
        return cls(column.name, column.index, codes, names, [spelling(name) for name in names], notes)

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes)

    def place(self, code: int) -> str:
        return f"{self.names[code][:60]!r} in row {self.rows[int(np.argmax(self.codes == code))]}"

    def error(self, code: int, problem: object) -> InputError:
        return InputError(f"Column {self.heading!r}: {self.place(code)} {problem}")

    def read(self, code: int, parse: Callable[[_Given], _Parsed], value: _Given) -> _Parsed:
        try:
            return parse(value)
        except NotAPeriod as problem:
            raise self.error(code, problem) from None

    def each(self, parse: Callable[[_Given], _Parsed], values: Iterable[_Given]) -> list[_Parsed]:
        """`values` has an entry for each distinct value."""
        return [self.read(code, parse, value) for code, value in enumerate(values)]

    def twice_in_a_period(self, period: Ints, day: Ints, units: Units) -> tuple[int, int] | None:
        """Two values that give one unit different days in one period, if there are any."""
        if len(set(period.tolist())) == len(set(day.tolist())):
            return None
        rows = pd.DataFrame({"unit": 0 if units is None else units, "period": period[self.codes]})
        first = rows.assign(code=self.codes).groupby(["unit", "period"])["code"].transform("first").to_numpy()
        differs = day[first] != day[self.codes]
        row = int(differs.argmax())
        return (int(self.codes[row]), int(first[row])) if differs.any() else None
