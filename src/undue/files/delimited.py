"""CSV and its relatives, as a grid of text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from undue.errors import InputError, counted
from undue.files.grid import Grid, text_columns
from undue.files.header import HEAD_ROWS, read_header
from undue.files.numbers import Text, looks_numeric
from undue.files.text import REMEDY

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}  # rarest in ordinary text first
_QUOTED = r'"(?:[^"]|"")*+"'


def read_delimited(data: memoryview, delimiter: str | None, header_row: int | None) -> Grid:
    """`data` is UTF-8."""
    lines = list(islice(_lines(data), HEAD_ROWS + (header_row or 0)))
    head = "".join(lines)
    if head.count("\0") > len(head) / 4:
        raise InputError(f"it is not text, or is UTF-16 without a byte-order mark. {REMEDY}")
    delimiter = delimiter or _sniff("".join(lines[(header_row or 1) - 1 :]))
    records = list(_records(iter(lines), delimiter, strict=False))
    notes: list[str] = []
    names, header = read_header([row for _, row in records], header_row, notes)
    above = records[header][0]
    below = [row for _, row in records[header + 1 :] if row]

    # R quotes every name and every text, so in its files a bare NA is missing and "NA" is a name.
    from_r = bool(re.fullmatch(f"{_QUOTED}({re.escape(delimiter)}{_QUOTED})*", lines[above - 1].strip()))
    from_r &= any('"' in line for line in lines[above:])
    if from_r and all(len(row) == len(names) + 1 for row in below) and lines[above].startswith('"'):
        names = ["", *names]  # write.table leaves its row names without a heading

    start = len("".join(lines[:above]).encode())
    columns = None if f'{delimiter} "' in head else _regular(data, start, delimiter, len(names), from_r)
    return Grid(names, columns or _irregular(data, above, delimiter, names), delimiter, notes)


def _lines(data: memoryview) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def _sniff(head: str) -> str:
    marks = "".join(DELIMITERS.values())
    bare = re.sub(rf"(?<![^{marks}\r\n ]){_QUOTED}|[^{marks}\r\n\"]+|\"", "", head).splitlines()
    usual = np.median([len(line) for line in bare if line] or [0])
    # Titles and footnotes have fewer separators than the table.
    sample = "\n".join(line for line in bare if line and 2 * len(line) >= usual)
    present = [mark for mark in marks if mark in sample]
    if len(present) < 2:
        return present[0] if present else ","
    sniffer = csv.Sniffer()
    sniffer.preferred = present
    try:
        return sniffer.sniff(sample, marks).delimiter
    except csv.Error:
        choices = " or ".join(f"--delimiter {name}" for name, mark in DELIMITERS.items() if mark in present)
        raise InputError(
            f"no separator splits all of its lines into the same columns. Give {choices}."
        ) from None


def _records(lines: Iterator[str], delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for row in reader:
            yield (line := reader.line_num), row
    except csv.Error as error:
        raise InputError(
            f"line {line + 1} has a quotation mark that is not closed at the end of its cell, or a cell of "
            f"enormous length ({error}). Correct that line."
        ) from None


def _regular(data: memoryview, start: int, delimiter: str, width: int, from_r: bool) -> list[Text] | None:
    """The columns of a file with one full row on each line, or None for any other file."""
    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data[start:]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", "NA"] if from_r else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not from_r,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an unclosed quotation mark swallow the rows after it.
    if any(_has_line_break(chunk) for column in table.columns for chunk in column.chunks):
        return None
    return table.columns


def _has_line_break(chunk: pa.Array) -> bool:
    characters = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
    return bool(characters.min(initial=255) <= ord("\r") and np.isin(characters, list(b"\r\n")).any())


def _irregular(data: memoryview, above: int, delimiter: str, names: list[str]) -> list[Text]:
    """Accept blank lines, footnotes and spare separators; refuse a row whose cells may have shifted."""
    width = len(names)
    named = max(at for at, name in enumerate(names, 1) if name.strip())
    rows: list[list[str]] = []
    footnote: tuple[int, list[str]] | None = None
    lines = ("\n" if number < above else line for number, line in enumerate(_lines(data)))
    for line, row in islice(_records(lines, delimiter, strict=True), above, None):
        if not "".join(row).strip("\x1a \t\u00a0"):
            row = []
        elif len(row) == 1 < named and not looks_numeric(row[0]) and rows:
            if footnote is None:
                footnote = line, row
                rows.append([""] * width)  # sets it apart from the table
        elif footnote or len(row) < named or "".join(row[width:]).strip():
            line, row = footnote or (line, row)
            raise InputError(
                f"line {line} has {counted(len(row), 'cell')} ({delimiter.join(row)[:60]!r}), but there are "
                f"{counted(named, 'column name')}. Give each row a cell for each column, and put quotation "
                f"marks around any value that holds {delimiter!r}."
            )
        rows.append(row + [""] * (width - len(row)))
    return text_columns(rows, width)
