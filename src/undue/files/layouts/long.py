"""The long table that every layout is brought to, and the steps that the layouts share."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, in_rows
from undue.files.names import fold
from undue.files.tables import optional_column

Categories = dict[str, frozenset[str]]  # those that a file holds, by their column's keyword

MAX_REPORTS = 50_000_000
UNNAMED = "cases"  # the data element of a table that does not say what it counts
ONLY_UNIT = "all"  # the unit of a table that does not say whose reports it holds


class Identity(NamedTuple):
    """A unit as its file knows it."""

    name: Hashable  # without whatever was added to tell it from another of the same name
    id: str | None = None
    code: str | None = None
    place: str | None = None  # the areas that it lies in


@dataclass
class Long:
    table: pd.DataFrame
    unit: Hashable | None
    time: list[Hashable]
    elements: list[Hashable] = field(default_factory=list)  # the columns of values, where the layout tells
    identities: dict[Hashable, Identity] = field(default_factory=dict)  # by the unit's label in the table
    notes: list[str] = field(default_factory=list)
    unreadable: dict[Hashable, InputError] = field(default_factory=dict)  # elements that are not numbers
    all_counts: bool = False  # whether every element is to be screened, unless some are chosen
    categories: Categories = field(default_factory=dict)

    def find(self, name: Hashable) -> Hashable | None:
        """The column that `name` means, if there is one. An element of text is an error only when used."""
        for element, error in self.unreadable.items():
            if fold(element) == fold(name):
                raise error
        return optional_column(self.table, name)


def codes_of(table: pd.DataFrame, labels: Iterable[Hashable]) -> Ints:
    """A number for each combination of these columns, from 0 in order of appearance. A blank is a value."""
    codes = np.zeros(len(table), np.intp)
    for at, label in enumerate(labels):
        part, distinct = pd.factorize(table[label])
        codes = codes * (len(distinct) + 1) + part + 1
        codes = pd.factorize(codes)[0] if at or (part < 0).any() else part
    return codes


def first_rows(codes: Ints) -> Ints:
    """Where each code, counted from 0, first appears."""
    first = np.empty(codes.max() + 1, np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def repeats(codes: Ints) -> Bools:
    """The rows whose code has come before."""
    return first_rows(codes)[codes] != np.arange(len(codes))


def summed(numbers: Floats, cells: Ints, size: int) -> Floats:
    """The sum of the numbers in each cell; NaN where it has none."""
    present = ~np.isnan(numbers)
    sums = np.bincount(cells[present], numbers[present], size)
    return np.where(np.bincount(cells[present], minlength=size) > 0, sums, np.nan)


def check_filled(table: pd.DataFrame, labels: Iterable[Hashable]) -> None:
    for label in labels:
        if (blank := table[label].isna()).any():
            raise InputError(f"Column {label!r} is empty in {in_rows(table.index[blank])}. Fill it in.")


def check_size(reports: int) -> None:
    if reports > MAX_REPORTS:
        raise InputError(
            f"The units, periods and data elements make {reports:,} combinations, past the limit of "
            f"{MAX_REPORTS:,}. Select a part with --where."
        )
