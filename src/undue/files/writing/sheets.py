"""A table to be filled in, as the bytes of an Excel workbook; and file names made from the data."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from xlsxwriter import Workbook

from undue.engine.run.processes import in_processes
from undue.engine.run.threads import thread_count
from undue.errors import InputError
from undue.files.names import tidy

MOST_ROWS = 1_048_575  # Excel's limit, below the headings
LONGEST_STEM = 40  # characters; one may take four of a name's 255 bytes
LINE_HEIGHT = 15  # points
_CREATED = datetime(2000, 1, 1, tzinfo=UTC)  # fixed, so that the same table gives the same bytes
_HEADING = {"bold": True, "bottom": 1, "bg_color": "#e4eaef"}
_TO_FILL: dict[str, Any] = {"bg_color": "#fff6d6"}


@dataclass(frozen=True)
class Form:
    """How a table is laid out for filling in."""

    sheet: str
    widths: Mapping[str, float]  # in characters
    to_fill: Mapping[str, Mapping[str, Any]]  # the columns to type in, each with XlsxWriter's validation
    guide: Sequence[str]  # the paragraphs of a second sheet


def as_workbooks(tables: Sequence[tuple[pd.DataFrame, Form]]) -> Iterator[tuple[int, bytes]]:
    """Each table's place and workbook, in any order. XlsxWriter is pure Python, so they go to processes."""
    return in_processes(lambda one: as_workbook(*one), tables, thread_count())


def as_workbook(table: pd.DataFrame, form: Form) -> bytes:
    """Text is written as text, never as a formula, a number or a link."""
    if len(table) > MOST_ROWS:
        raise InputError(f"{len(table):,} lines do not fit in a workbook. List fewer, with --since.")
    table, data = table.reset_index(drop=True), io.BytesIO()
    with Workbook(data, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        sheet = book.add_worksheet(form.sheet)
        lines = [_write_column(book, sheet, at, table[name], form) for at, name in enumerate(table)]
        # Not every program makes a row tall enough for its wrapped text.
        for row, most in enumerate(np.max(lines, axis=0).tolist(), 1):
            if most > 1:
                sheet.set_row(row, LINE_HEIGHT * most)
        sheet.set_row(0, 2 * LINE_HEIGHT)  # the filter's buttons go below the headings
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
        guide = book.add_worksheet("How to answer")
        guide.set_column(0, 0, 85, book.add_format({"text_wrap": True, "valign": "top"}))
        for row, paragraph in enumerate(form.guide):
            guide.write_string(row, 0, paragraph)
    return data.getvalue()


def _write_column(book: Workbook, sheet: Any, at: int, column: pd.Series, form: Form) -> Any:
    """Returns about how many lines each cell takes."""
    name, filled, lines = str(column.name), column.dropna(), np.ones(len(column))
    width, look = form.widths.get(name, 10), dict(_TO_FILL) if name in form.to_fill else {}
    if column.dtype.kind in "iuf":
        write, values = sheet.write_number, filled.tolist()
        look |= {"valign": "top", "align": "right"}
    else:
        # XlsxWriter would take text within <r> tags for markup of its own.
        write = sheet.write_string
        values = [f" {text}" if text[:3] == "<r>" else text for text in map(str, filled.tolist())]
        look |= {"valign": "top", "align": "left", "indent": 1, "text_wrap": True}
        lines[filled.index] = np.ceil(np.array(list(map(len, values))) / (width - 3))
    style = book.add_format(look)
    sheet.set_column(at, at, width, style)
    sheet.write_string(0, at, name, book.add_format(_HEADING | look))
    if form.to_fill.get(name) and len(column):
        sheet.data_validation(1, at, len(column), at, dict(form.to_fill[name]))
    for row, value in zip((filled.index + 1).tolist(), values, strict=True):
        write(row, at, value, style)
    return lines


def safe_stem(name: object) -> str:
    """A name without what any system forbids in a file's. Two names may give the same."""
    plain = re.sub(r"[^\w \-()]", "_", tidy(name))[:LONGEST_STEM].strip(" -_")
    return plain or "region"
