"""One small simulated panel, and the ways in which people save it."""

import bz2
import csv
import gzip
import io
import lzma
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat


def _panel():
    random = np.random.default_rng(4)
    months = pd.period_range("2018-01", periods=30, freq="M").astype(str)
    table = pd.DataFrame(
        {
            "facility": np.repeat(["São José", "NA", "007", "St Luke's, Zomba"], 30),
            "month": np.tile(months, 4),
            "cases": random.negative_binomial(6, 6 / (6 + np.repeat([20, 900, 60, 1500], 30))).astype(float),
            "population": np.repeat([950, 12345, 4500, 1204500], 30),
            "rain": random.gamma(2, 300, 120).round(2),
        }
    )
    table.loc[[5, 70], "cases"] = np.nan
    return table


PANEL = _panel()


def rows(mark=".", thousands="", missing="", names=PANEL.columns):
    def cell(value):
        if isinstance(value, str):
            return value
        if np.isnan(value):
            return missing
        return f"{value:,}".removesuffix(".0").translate({ord(","): thousands, ord("."): mark})

    return [list(names), *([cell(value) for value in row] for row in PANEL.itertuples(index=False))]


def text(table=None, delimiter=",", encoding="utf-8", lineterminator="\n", **dialect):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator=lineterminator, **dialect).writerows(table or rows())
    return file.getvalue().encode(encoding)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(**files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def _cells():
    return [list(PANEL.columns), *PANEL.astype(object).where(PANEL.notna(), None).to_numpy().tolist()]


def _open_document():
    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        about = (
            f'office:value-type="{kind}" office:{"string-value" if kind == "string" else "value"}="{value}"'
        )
        return f"<table:table-cell {'' if value is None else about}/>"

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in _cells())
    sheet = f'<table:table table:name="A">{body}</table:table>'
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:spreadsheet>{sheet}</office:spreadsheet>",
    }
    return zipped(**parts)


def _saved(write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "file"))
        return Path(folder, "file").read_bytes()


def _gaps(table):
    table = [["", *row[:2], "", *row[2:], ""] for row in table]
    return [[], table[0], *table[1:9], [], [""] * 8, *table[9:], [""] * 8, []]


def _from_r():
    def cell(value):
        return f'"{value}"' if isinstance(value, str) else "NA" if value is None else str(value)

    numbered = ([str(number) if number else "", *row] for number, row in enumerate(_cells()))
    return "".join(",".join(map(cell, row)) + "\n" for row in numbered).encode()


_TITLE = [["Malaria cases, 2018 to 2020"], ["Exported", "2021-03-01"], []]
_TOTAL = ["Total", "", str(int(PANEL["cases"].sum())), "", ""]

# name: (file ending, the file's bytes, flags)
FORMS = {
    "semicolons": ("csv", lambda: text(delimiter=";"), []),
    "tabs": ("tsv", lambda: text(delimiter="\t"), []),
    "decimal commas": ("csv", lambda: text(rows(","), ";"), []),
    "decimal commas in quotes": ("csv", lambda: text(rows(",")), []),
    "thousands commas": ("csv", lambda: text(rows(".", ",")), []),
    "thousands points": ("csv", lambda: text(rows(",", "."), ";"), []),
    "thousands spaces": ("csv", lambda: text(rows(",", "\u202f"), ";"), []),
    "UTF-8 with a mark": ("csv", lambda: text(encoding="utf-8-sig", lineterminator="\r\n"), []),
    "UTF-16": ("txt", lambda: text(delimiter="\t", encoding="utf-16", lineterminator="\r\n"), []),
    "Windows-1252": ("csv", lambda: text(rows(","), ";", "cp1252", "\r\n"), []),
    "all quoted": ("csv", lambda: text(quoting=csv.QUOTE_ALL), []),
    "written by R": ("csv", _from_r, []),
    "title": ("csv", lambda: text([*_TITLE, *rows(",")], ";"), []),
    "title, by flag": ("csv", lambda: text([list("abcde"), *rows()]), ["--header-row", "2"]),
    "total and footnote": ("csv", lambda: text([*rows(), _TOTAL, [], ["From the ministry"]]), []),
    "empty rows and columns": ("csv", lambda: text(_gaps(rows())), []),
    "spaces and case": ("csv", lambda: text(rows(names=[f" {name.upper()} " for name in PANEL])), []),
    "missing as NA": ("csv", lambda: text(rows(missing="NA")), []),
    "missing as #N/A": ("csv", lambda: text(rows(missing="#N/A")), []),
    "missing as a dash": ("csv", lambda: text(rows(missing="-")), []),
    "gzip": ("csv.gz", lambda: gzip.compress(text()), []),
    "bzip2": ("csv.bz2", lambda: bz2.compress(text()), []),
    "xz": ("csv.xz", lambda: lzma.compress(text()), []),
    "zstd": ("csv.zst", lambda: pa.compress(text(), "zstd", asbytes=True), []),
    "zip": ("zip", lambda: zipped(**{"data.csv": text(), "__MACOSX/._data.csv": b"\0"}), []),
    "standard input": ("-", lambda: text(rows(","), ";", "cp1252"), []),
    "Excel": ("xlsx", lambda: workbook(Notes=[["Read me"]], Data=[*_TITLE, *_gaps(_cells())]), []),
    "Excel, by sheet": ("xlsx", lambda: workbook(Old=_cells()[:9], New=_cells()), ["--sheet", "new"]),
    "Excel, numbers as text": ("xlsx", lambda: workbook(Data=rows(",", " ", "n/a")), []),
    "OpenDocument": ("ods", _open_document, []),
    "Parquet": ("parquet", PANEL.to_parquet, []),
    "Stata": ("dta", lambda: _saved(lambda path: PANEL.to_stata(path, write_index=False, version=118)), []),
    "older Stata": ("dta", lambda: _saved(lambda path: PANEL.to_stata(path, write_index=False)), []),
    "SPSS": ("sav", lambda: _saved(lambda path: pyreadstat.write_sav(PANEL, path)), []),
}


def save(form, folder, monkeypatch):
    """The arguments that read the panel in this form."""
    ending, content, flags = FORMS[form]
    if ending == "-":
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content())))
        return ["-", *flags]
    (path := folder / f"panel.{ending}").write_bytes(content())
    return [str(path), *flags]
