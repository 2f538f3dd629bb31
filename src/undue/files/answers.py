"""Answers to findings, from workbooks and CSV files as people save them. docs/output.md has the format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import InputError, counted, listing
from undue.files.containers import from_container
from undue.files.delimited import read_delimited
from undue.files.header import HEAD_ROWS
from undue.files.names import fold, keyword
from undue.files.numbers import MISSING, cell_text
from undue.files.sources import describe, home_expanded, is_workbook, read_bytes, reading, unpacked
from undue.files.text import as_utf8, known_encoding
from undue.files.workbooks import every_sheet
from undue.notes import detail

VERSION = 1
ABOUT = ("id", "kind", "indicator", "region", "unit", "unit_id", "first", "last", "reported")
TYPED = ("answer", "corrected", "comment")
COLUMNS = (*ABOUT, *TYPED, "status", "source", "file", "earlier")
ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".csv", ".tsv")
WORKBOOKS = "workbooks"  # their folder among the results
NOT_GIVEN = -1.0  # `reported`, where a file has no such column. NaN is a report that was missing.

_HEADINGS = {keyword(name): name for name in (*COLUMNS, "version")} | {
    "answers": "answer",
    "comments": "comment",
    **dict.fromkeys(("correctedvalue", "correctvalue", "correctedcount", "correction"), "corrected"),
}
# A count has no decimals, so a mark before exactly three digits separates thousands.
_COUNT = r"^(\d{1,3}(?:[,.'\s\xa0\u202f]\d{3})+|\d{1,15})(?:[.,]0{1,2})?$"


def read_answers(given: Any, notes: list[str], encoding: str | None = None) -> pd.DataFrame:
    """A row for each line of the files, folders or tables `given`, answered or not, with `COLUMNS`.

    `reported` and `corrected` are numbers, and the rest is text. Only a log has a `status`. `file` is
    the full path, and `earlier` is what a workbook showed of earlier answers.
    """
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    encoding = None if encoding is None else known_encoding(encoding)
    tables = [table for item in items for table in _tables_of(item, notes, encoding)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _tables_of(item: Any, notes: list[str], encoding: str | None) -> list[pd.DataFrame]:
    if not isinstance(item, str | os.PathLike):
        frame = from_container(item)
        cells = frame.astype(object).where(frame.notna(), "").map(cell_text).to_numpy().tolist()
        found = list(_below_headings([list(map(str, frame.columns)), *cells], "the table", "", first_row=0))
        return found or _refuse("The table of answers")
    folder = home_expanded(item)
    if not folder.is_dir():
        return _read_file(item, notes, encoding) or _refuse(describe(item))
    by_file = {path: _read_file(path, notes, encoding) for path in _files_in(folder)}
    if others := [path.name for path, tables in by_file.items() if not tables]:
        passed = f"{counted(len(others), 'file')} in {describe(item)} with no column 'answer'"
        notes.append(detail(f"Passed over {passed}: {listing(others)}."))
    if len(others) == len(by_file):
        notes.append(f"There are no answers in {describe(item)}: no workbook or CSV file has that column.")
    return [table for tables in by_file.values() for table in tables]


def _refuse(what: str) -> list[pd.DataFrame]:
    raise InputError(
        f"{what} has no column 'answer'. Give a region's workbook, or findings.csv with that column added."
    )


def _files_in(folder: Path) -> Iterator[Path]:
    """Without hidden files, or the lock file that Excel keeps beside an open workbook."""
    for path in sorted(folder.rglob("*")):
        hidden = any(step.startswith((".", "~$")) for step in path.relative_to(folder).parts)
        if path.suffix.lower() in ENDINGS and path.is_file() and not hidden:
            yield path


def _read_file(source: str | os.PathLike[str], notes: list[str], encoding: str | None) -> list[pd.DataFrame]:
    data, name = read_bytes(source), Path(source).name
    with reading(source):
        data = unpacked(data)
        if is_workbook(data):
            sheets = every_sheet(data)
        else:
            own: list[str] = []
            grid = read_delimited(as_utf8(data, encoding, own), None, None)
            notes += (f"{name}: {note}" for note in own)
            columns = (column.fill_null("").to_pylist() for column in grid.columns)
            sheets = [[grid.names, *map(list, zip(*columns, strict=True))]]
        file = str(home_expanded(source).resolve())
        return [table for rows in sheets for table in _below_headings(rows, name, file, first_row=1)]


def _below_headings(
    rows: Sequence[Sequence[str]], source: str, file: str, first_row: int
) -> Iterator[pd.DataFrame]:
    """The sheet's table of answers, below any title; nothing if it has none."""
    for at, row in enumerate(rows[:HEAD_ROWS]):
        names = [_HEADINGS.get(keyword(cell), "") for cell in row]
        if {"answer", "corrected"} & set(names) and sum(map(bool, names)) > 1:
            yield _lines(names, rows[at + 1 :], source, file, first_row + at + 1)
            return


def _lines(
    names: list[str], rows: Sequence[Sequence[str]], source: str, file: str, first_row: int
) -> pd.DataFrame:
    if "id" not in names:
        raise InputError("the column 'id', which says what each answer is about, is gone. Copy it back.")
    if twice := [name for name in ("id", *TYPED) if names.count(name) > 1]:
        raise InputError(f"two columns are called {twice[0]!r}. Keep one.")
    numbers = pd.RangeIndex(first_row, first_row + len(rows))

    def text(name: str) -> pd.Series:
        at = names.index(name) if name in names else None
        cells = pd.Series("" if at is None else [row[at] for row in rows], numbers, dtype=str)
        # Our CSV files put an apostrophe before text that looks like a formula.
        return cells.mask(cells.str.match(r"'\s*[=+\-@]"), cells.str.removeprefix("'")).str.strip()

    table = pd.DataFrame({name: text(name) for name in COLUMNS})
    if (pd.to_numeric(text("version"), errors="coerce") > VERSION).any():
        raise InputError("a later version of undue wrote it. Upgrade undue.")
    # Workbooks that were pasted one below another repeat their headings.
    table = table[table["id"].str.lower() != "id"]
    if (adrift := (table["id"] == "") & ((table["answer"] != "") | (table["corrected"] != ""))).any():
        raise InputError(
            f"row {adrift.idxmax()} has an answer and no id. Copy its id back, or clear the row."
        )
    table = table[table["id"] != ""]
    is_log = {"status", "source", "version"} <= set(names)
    return table.assign(
        id=table["id"].str.capitalize(),
        reported=_counts(table["reported"]) if "reported" in names else NOT_GIVEN,
        corrected=_counts(table["corrected"]),
        status=table["status"] if is_log else "",
        source=table["source"] if is_log else f"{source}, row " + table.index.astype(str),
        file=table["file"] if is_log else file,
    )


def _counts(cells: pd.Series) -> pd.Series:
    values = {}
    for cell in cells.unique():
        if match := re.match(_COUNT, cell):
            values[cell] = float(re.sub(r"\D", "", match[1]))
        elif not cell or fold(cell) in MISSING:
            values[cell] = np.nan
        else:
            raise InputError(
                f"{cells.name!r} is {cell!r} in row {(cells == cell).idxmax()}. "
                "Give a whole number of cases, 0 or more, or leave it blank; words go under 'comment'."
            )
    return cells.map(values).astype(float)
