"""A grid of text as a typed table, without any totals and footnotes below it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.engine.arrays import Bools
from undue.errors import InputError
from undue.files.column_types import type_columns
from undue.files.containers import frame_of
from undue.files.names import fold, tidy, unaccented
from undue.files.numbers import MISSING, Spellings, Text, looks_numeric

TOTAL = re.compile(r"(grand |sub ?-?)?totals?( geral| general)?:?|totais|totaux|sum|soma|somme|ensemble")
_FOOTNOTE = re.compile(r"(sources?|fontes?|not[ae]s?|nb) ?:|(generated|exported|printed) |[#*] ?[a-z]|```")


@dataclass
class Grid:
    names: list[str]
    columns: list[Text]  # empty cells are null
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    sheet: bool = False  # whether it is from a workbook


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
    frame = frame_of(names, typed.columns)
    frame.attrs = {"notes": grid.notes + typed.notes, "unread": typed.unread}
    if grid.sheet:
        frame.attrs["sheet_columns"] = len(grid.names)
    return frame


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
