"""Turn the columns of a wide table into rows."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.files.headings import usual_element
from undue.files.layouts.categories import check_parts
from undue.files.layouts.columns import category_columns
from undue.files.layouts.crossed import Split
from undue.files.layouts.long import UNNAMED, Long, check_filled, check_size, codes_of, first_rows, summed
from undue.files.tables import numbers_in


def row_dimensions(frame: pd.DataFrame) -> list[Hashable]:
    """The columns of data elements and categories, which give one unit or period several rows."""
    return [*usual_element(frame), *category_columns(frame)]


def melt(long: Long, down: Sequence[Hashable], across: str, columns: Mapping[int, Split]) -> None:
    """`down` are the columns that name a row. `columns` gives each column of values, by position, its data
    element and its item of the dimension `across`.
    """
    frame, places = long.table, list(columns)
    about = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), places)]
    element, categories = usual_element(about), category_columns(about)
    keys = [*down, *element]
    check_filled(about, keys)
    line = np.arange(len(frame))
    if element or categories:
        check_parts(long, keys, categories)
        line = codes_of(about, down)
    lines = first_rows(line)
    row_element, row_names = pd.factorize(about[element[0]]) if element else (np.zeros_like(line), [""])
    column_element, column_names = pd.factorize(np.array([name for name, _ in columns.values()], object))
    item, items = pd.factorize(np.array([item for _, item in columns.values()], object))
    size = len(lines) * len(items)
    check_size(size * len(row_names) * len(column_names))

    numbers, cell = _numbers(frame.iloc[:, places]), item * len(lines) + line[:, None]
    values: dict[Hashable, Floats] = {}
    for column_code, column_name in enumerate(column_names):
        for row_code, row_name in enumerate(row_names):
            block = np.ix_(row_element == row_code, column_element == column_code)
            title = f"{row_name} {column_name}".strip() or UNNAMED
            values[title] = summed(numbers[block].ravel(), cell[block].ravel(), size)
    about = about.loc[:, ~about.columns.isin([across, *values])]
    table = about.iloc[np.tile(lines, len(items))].set_axis(pd.RangeIndex(1, size + 1))
    added = pd.DataFrame({across: pd.array(items).repeat(len(lines)), **values}, table.index)
    long.table = pd.concat([table, added], axis=1)
    long.table.attrs = frame.attrs
    long.elements = list(values)


def _numbers(columns: pd.DataFrame) -> Floats:
    plain = np.array([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in columns.dtypes])
    if plain.all():
        return np.asarray(columns, float)
    numbers = np.empty(columns.shape)
    numbers[:, plain] = columns.iloc[:, plain].to_numpy(float)
    for at in np.flatnonzero(~plain):
        numbers[:, at] = numbers_in(columns.iloc[:, at])
    return numbers
