"""Find the table in a grid of text: below any title, above any totals and footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.engine.arrays import Bools
from undue.errors import InputError, counted
from undue.files.column_types import type_columns
from undue.files.names import fold, tidy, unaccented
from undue.files.numbers import MISSING, Spellings, Text, looks_numeric
from undue.files.periods import year_of
from undue.notes import detail

HEAD_ROWS = 100  # the column names are looked for in this many rows
TOTAL = re.compile(r"(grand |sub ?-?)?totals?( geral| general)?:?|totais|totaux|sum|soma|somme|ensemble")
_FOOTNOTE = re.compile(r"(sources?|fontes?|not[ae]s?|nb) ?:|(generated|exported|printed) |[#*] ?[a-z]|```")


@dataclass
class Grid:
    names: list[str]
    columns: list[Text]  # empty cells are null
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    sheet: bool = False  # whether it is from a workbook


def find_header(rows: Sequence[Sequence[str]], header_row: int | None, notes: list[str]) -> int:
    """The position of the column names: the fullest row above the first row of data."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := list(filter(None, map(str.strip, row))))}
    if not filled:
        raise InputError("it is empty. Save or download it again.")
    if header_row is not None:
        if header_row - 1 not in filled:
            raise InputError(f"--header-row is {header_row}, but there are no column names in that row.")
        return header_row - 1
    usual = np.median([len(cells) for cells in filled.values()])
    data = next((at for at, row in filled.items() if len(row) >= usual and any(map(_is_value, row))), None)
    above = [at for at in filled if data is None or at < data]
    # R and pandas leave the first name blank, above the rows' labels.
    widths = {at: len(filled[at]) + (len(filled[at]) > 1 and not rows[at][0].strip()) for at in above}
    header = max(above, key=widths.__getitem__, default=None)
    if header is None or (
        data is not None and _is_title(rows[header], len(filled[header]), len(filled[data]))
    ):
        header = next(iter(filled)) if data is None else data
        if all(map(looks_numeric, filled[header])):
            raise InputError(
                f"line {header + 1} holds numbers where the column names should be. Add a line of names, "
                f"or give --header-row {header + 1} if these are the names."
            )
    if skipped := sum(at < header for at in filled):
        title = f"{counted(skipped, 'line')} of title"
        notes.append(detail(f"The column names were taken from line {header + 1}, below {title}."))
    return header


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[Text]:
    return [pa.chunked_array([[row[at] or None for row in rows]], pa.string()) for at in range(width)]


def to_frame(grid: Grid, decimal: str | None) -> pd.DataFrame:
    """The typed table. Its notes, and the number columns that had to stay text, are in `attrs`."""
    names, columns = [tidy(name) for name in grid.names], grid.columns
    filled = _filled_rows(columns)
    end = _end_of_data(columns, filled, grid.notes)
    if not filled[:end].any():
        raise InputError("it has column names but no rows of data.")
    keep = None if filled[:end].all() else pa.array(filled[:end])
    columns = [column[:end] if keep is None else column[:end].filter(keep) for column in columns]
    used = [at for at, name in enumerate(names) if name or _filled_rows([columns[at]]).any()]
    names = [names[at] or f"column {at + 1}" for at in used]
    typed = type_columns(names, [columns[at] for at in used], grid.delimiter, decimal)
    frame = pd.DataFrame(dict(enumerate(typed.columns)), copy=False)
    frame.columns = pd.Index(names)
    frame.attrs = {"notes": grid.notes + typed.notes, "unread": typed.unread}
    if grid.sheet:
        frame.attrs["sheet_columns"] = len(grid.names)
    return frame


def _is_value(cell: str) -> bool:
    """Years and periods such as 201201 head the columns of a wide table, so they prove nothing."""
    cell = tidy(cell)
    return fold(cell) in MISSING or (looks_numeric(cell) and (len(cell) == 5 or year_of(cell) is None))


def _is_title(row: Sequence[str], filled: int, filled_in_data: int) -> bool:
    return 2 * filled < filled_in_data or (filled == 1 < filled_in_data and bool(row[0].strip()))


def _filled_rows(columns: list[Text]) -> Bools:
    filled = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        spaces = pc.or_(pc.utf8_is_space(column), pc.equal(column, "\x1a"))  # DOS ends a file with Ctrl-Z
        filled |= ~spaces.fill_null(True).to_numpy()
        if filled.all():
            break
    return filled


def _end_of_data(columns: list[Text], filled: Bools, notes: list[str]) -> int:
    """Where the footnotes, or a last row of totals, begin."""

    def cells(row: int) -> list[str]:
        return [text for column in columns if (text := tidy(column[row].as_py() or ""))]

    rows, end = np.flatnonzero(filled)[-20:].tolist(), len(filled)
    for row in reversed(rows if len(columns) > 1 else []):
        text, *others = cells(row) or [""]
        if others or looks_numeric(text) or fold(text) in MISSING:
            break
        if row > filled.argmax() and (not filled[row - 1] or _FOOTNOTE.match(fold(text))):
            end = row
    if end < len(filled):
        notes.append(f"The text below the table ({cells(end)[0][:60]!r}) was not read as data.")
    last = max((row for row in rows if row < end), default=0)
    label = next((text for text in cells(last) if TOTAL.fullmatch(unaccented(text))), None) if rows else None
    if label and any(_ends_in_its_sum(column[: last + 1]) for column in columns):
        notes.append(f"The last row, {label!r}, is the sum of the rows above it, and was not read as data.")
        return last
    return end


def _ends_in_its_sum(column: Text) -> bool:
    cells = Spellings(column.combine_chunks().fill_null(""))
    for mark in cells.marks or ("point", "comma"):
        values = cells.values(mark)
        if len(values) > 2 and values[-1] and np.isfinite(values[-1]):
            above = values[:-1][np.isfinite(values[:-1])]
            if abs(above.sum() - values[-1]) <= 1e-4 * abs(values[-1]):
                return True
    return False
