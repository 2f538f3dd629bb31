import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from undue.engine.run import processes
from undue.files.writing.sheets import LINE_HEIGHT, Form, as_workbook, as_workbooks

FORM = Form("Lines", {"text": 13}, {"answer": {"validate": "list", "source": ["yes", "no"]}}, ["A guide."])
TEXTS = ["=1+1", "007", " a & <b> ", 'Đắk "Lắk" 🦟', "two\nlines\r", "bell\x07", "_x0041_", None]


def test_text_and_numbers_come_back_as_they_were():
    numbers = [0, -1.5, 1e15, 1e-7, 0.1, 123456789.25, np.nan, 3]
    table = pd.DataFrame({"text": TEXTS, "number": numbers, "answer": None}, index=range(8, 0, -1))
    book = CalamineWorkbook.from_filelike(io.BytesIO(as_workbook(table, FORM)))
    rows = book.get_sheet_by_name("Lines", load_merged_cells=False).to_python()
    assert rows == [list(table), *table.astype(object).fillna("").to_numpy().tolist()]


def test_workbooks_are_the_same_whichever_process_makes_them(monkeypatch):
    monkeypatch.setattr(processes, "WORTH_PROCESSES", 0)
    tables = [(pd.DataFrame({"text": "x", "count": range(rows)}), FORM) for rows in range(8)]
    assert dict(as_workbooks(tables)) == {at: as_workbook(*one) for at, one in enumerate(tables)}


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_the_layout_covers_every_row(rows):
    table = pd.DataFrame({"text": ["x" * 25, "y", "z"], "count": 4, "answer": None})[:rows]
    sheet = openpyxl.load_workbook(io.BytesIO(as_workbook(table, FORM))).active
    assert sheet.dimensions == sheet.auto_filter.ref == f"A1:C{rows + 1}"
    assert sheet.column_dimensions["C"].fill.fgColor.rgb == "FFFFF6D6"
    for text, count, _ in sheet.iter_rows(min_row=2):
        assert text.alignment.wrap_text and (count.value, count.alignment.horizontal) == (4, "right")
    heights = [sheet.row_dimensions[row + 2].height for row in range(rows)]
    assert heights == [3 * LINE_HEIGHT, None, None][:rows]
