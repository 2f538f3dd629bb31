"""Excel and OpenDocument workbooks, as a grid of text."""

import io
import re
import zipfile
from datetime import timedelta

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from undue.errors import InputError, listing, unknown
from undue.files.grid import Grid, text_columns
from undue.files.header import HEAD_ROWS, read_header
from undue.files.names import fold
from undue.files.numbers import cell_text
from undue.files.sources import decoding, is_zip, members

OLD_EXCEL_COLUMNS = 256
MAX_SHEET_CELLS = 100_000_000
_DAY = timedelta(days=1)  # the unit of a duration, in a workbook as in a formula


class _Book:
    """A workbook's worksheets, as against its charts and macros."""

    def __init__(self, data: memoryview) -> None:
        parts = _checked_parts(data) if is_zip(data) else []
        self.is_excel = "content.xml" not in parts  # OpenDocument's merged cells cannot be read
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [about for about in self._book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        self.names = [about.name for about in sheets]
        self.visible = [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]

    def sheet(self, name: str) -> CalamineSheet:
        return self._book.get_sheet_by_name(name, load_merged_cells=self.is_excel)


def every_sheet(data: memoryview) -> list[list[list[str]]]:
    """Each worksheet's rows of text, hidden ones too."""
    with decoding("workbook"):
        book = _Book(data)
        return [_rows_of(book.sheet(name)) for name in book.names]


def _rows_of(sheet: CalamineSheet) -> list[list[str]]:
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True) if sheet.height else []
    return [
        [cell_text(cell / _DAY if isinstance(cell, timedelta) else cell) for cell in row] for row in cells
    ]


def read_workbook(data: memoryview, sheet: str | int | None, header_row: int | None) -> Grid:
    notes: list[str] = []
    with decoding("workbook"):
        book = _Book(data)
        chosen = _choose(book, sheet, notes)
        rows = _rows_of(chosen)
        merged = (book.is_excel and chosen.merged_cell_ranges) or []
    names, header = read_header(rows[: HEAD_ROWS + (header_row or 0)], header_row, notes)
    # A name or a year merged down a column belongs to each of its rows. Only the first cell stores it.
    for (top, left), (bottom, _) in merged:
        if header < top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
        elif top < header <= bottom and left < len(rows[top]):
            names[left] = names[left] or rows[top][left]
    return Grid(names, text_columns(rows[header + 1 :], len(names)), notes=notes, sheet=True)


def _choose(book: _Book, sheet: str | int | None, notes: list[str]) -> CalamineSheet:
    names = book.names
    if sheet is not None:
        known = {str(number): name for number, name in enumerate(names, 1)} | {fold(n): n for n in names}
        if fold(sheet) not in known:
            raise unknown("sheet", sheet, names)
        return book.sheet(known[fold(sheet)])
    used = [page for page in map(book.sheet, book.visible) if page.height]
    tables = [page for page in used if page.height > 1 and page.width > 1] or used
    if not tables:
        raise InputError("it is empty. Save or download it again.")
    if len(tables) > 1:
        choices = listing((repr(page.name) for page in tables), 12)
        raise InputError(f"it has tables on {len(tables)} sheets: {choices}. Choose one with --sheet.")
    if len(used) > 1:
        notes.append(f"The sheet {tables[0].name!r} was read, as the only one that holds a table.")
    return tables[0]


def _checked_parts(data: memoryview) -> list[str]:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = members(archive)
        for name in names:
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"a sheet reaches cell {corner[1].decode()}{int(corner[2])}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Copy the table to a new workbook, or save it as CSV."
                    )
    return names
