"""A table to be filled in, as the bytes of an Excel workbook; and file names made from the data."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from xlsxwriter import Workbook

from undue.errors import InputError
from undue.files.names import tidy

MOST_ROWS = 1_048_575  # Excel's limit, below the headings
LONGEST_STEM = 40  # characters; one may take four of a name's 255 bytes
LONGEST_TEXT = 32_767  # characters in a cell
LINE_HEIGHT = 15  # points
_CREATED = datetime(2000, 1, 1, tzinfo=UTC)  # fixed, so that the same table gives the same bytes
_HEADING = {"bold": True, "bottom": 1, "bg_color": "#e4eaef"}
_TO_FILL = {"bg_color": "#fff6d6"}
_NUMBER: dict[str, Any] = {"valign": "top", "align": "right"}
_TEXT: dict[str, Any] = {"valign": "top", "align": "left", "indent": 1, "text_wrap": True}
_FIRST_SHEET = "xl/worksheets/sheet1.xml"
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Form:
    """How a table is laid out for filling in."""

    sheet: str
    widths: Mapping[str, float]  # in characters
    to_fill: Mapping[str, Mapping[str, Any]]  # the columns to type in, each with XlsxWriter's validation
    guide: Sequence[str]  # the paragraphs of a second sheet

    def width(self, name: str) -> float:
        return self.widths.get(name, 10)


def as_workbook(table: pd.DataFrame, form: Form) -> bytes:
    """Text is written as text, never as a formula, a number or a link.

    XlsxWriter makes all but the rows below the headings. It would take ten times as long over those.
    """
    if len(table) > MOST_ROWS:
        raise InputError(f"{len(table):,} lines do not fit in a workbook. List fewer, with --since.")
    data = io.BytesIO()
    with ZipFile(_blank_form(table, form)) as blank, ZipFile(data, "w") as filled:
        for member in blank.infolist():
            content = blank.read(member)
            if member.filename == _FIRST_SHEET and len(table):
                content = _with_rows(content.decode(), table, form).encode()
            filled.writestr(member, content, compresslevel=3)
    return data.getvalue()


def _blank_form(table: pd.DataFrame, form: Form) -> io.BytesIO:
    """The workbook with only the table's headings, and blank cells in the styles of its last row."""
    data = io.BytesIO()
    with Workbook(data, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        sheet = book.add_worksheet(form.sheet)
        for at, (name, dtype) in enumerate(zip(map(str, table), table.dtypes, strict=True)):
            look = (_NUMBER if dtype.kind in "iuf" else _TEXT) | (_TO_FILL if name in form.to_fill else {})
            style = book.add_format(look)
            sheet.set_column(at, at, form.width(name), style)
            sheet.write_string(0, at, name, book.add_format(_HEADING | look))
            if len(table):
                sheet.write_blank(len(table), at, None, style)
                if form.to_fill.get(name):
                    sheet.data_validation(1, at, len(table), at, dict(form.to_fill[name]))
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
    return data


def _with_rows(sheet: str, table: pd.DataFrame, form: Form) -> str:
    """The sheet's XML (ECMA-376, part 1, section 18.3) with the table in place of the blank row."""
    start, end = sheet.rindex("<row "), sheet.index("</sheetData>")
    styles = re.findall(r'<c r="([A-Z]+)\d+" s="(\d+)"', sheet[start:end])
    numbers = [str(row) for row in range(2, len(table) + 2)]
    cells, lines = [], np.ones(len(table))
    for (name, column), (letter, style) in zip(table.items(), styles, strict=True):
        codes, distinct = pd.factorize(column)
        if column.dtype.kind in "iuf":
            endings = [f'" s="{style}"><v>{value:.16G}</v></c>' for value in distinct.tolist()]
        else:
            texts = [str(value)[:LONGEST_TEXT] for value in distinct.tolist()]
            opening = f'" s="{style}" t="inlineStr"><is><t xml:space="preserve">'
            endings = [f"{opening}{_escaped(text)}</t></is></c>" for text in texts]
            lengths = np.array([*map(len, texts), 0])[codes]
            lines = np.maximum(lines, np.ceil(lengths / (form.width(str(name)) - 3)))
        by_row = zip(numbers, codes.tolist(), strict=True)
        cells.append([f'<c r="{letter}{row}{endings[code]}' if code >= 0 else "" for row, code in by_row])
    # Not every program makes a row tall enough for its wrapped text.
    heights = [
        f' ht="{LINE_HEIGHT * most:g}" customHeight="1"' if most > 1 else "" for most in lines.tolist()
    ]
    rows = (
        f'<row r="{row}"{height}>{"".join(own)}</row>'
        for row, height, *own in zip(numbers, heights, *cells, strict=True)
    )
    return "".join([sheet[:start], *rows, sheet[end:]])


def _escaped(text: str) -> str:
    """A workbook spells a character that XML cannot hold as _xHHHH_, and so too the _ of such a spelling."""
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text, quote=False))


def safe_stem(name: object) -> str:
    """A name without what any system forbids in a file's. Two names may give the same."""
    plain = re.sub(r"[^\w \-()]", "_", tidy(name))[:LONGEST_STEM].strip(" -_")
    return plain or "region"
