"""Numbers as people write them."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, counted
from undue.files.dates import DATE, days_written

Text: TypeAlias = pa.ChunkedArray

_SURELY_MISSING = {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#n/d", "nan", "null", "<na>", "missing", "."}
# Some people mean zero by these, so reading them as missing is worth a note.
PERHAPS_MISSING = {
    "-",
    "--",
    "---",
    "\u2013",
    "\u2014",
    "?",
    "..",
    "...",
    "none",
    "nd",
    "n/d",
    "n.d.",
    "s/d",
}
MISSING = _SURELY_MISSING | PERHAPS_MISSING

SPACES = " \t\r\n\0\u00a0\u200b\u200e\u200f\u202f\u3000\ufeff"


def _pattern(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({thousands}\d{{3}})+|[1-9]\d{{0,2}}([ '\x{{2019}}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if thousands == "," else ""
    return rf"^[+-]?(((\d+|{grouped}{lakhs})({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity)$"


_PATTERNS = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_PERHAPS_NUMERIC = r"(?i)\d|inf|[^[:ascii:]]"  # in every number and date, and in few names
_AMOUNT = r"^(-?[$€£] ?-?\d[\d., ]*|-?\d[\d., ]*[%€$£]|\(\d[\d., ]*\)|\d[\d.,]*-)$"


class Spellings:
    """The distinct cells of a column, and how each could be read as a number."""

    def __init__(self, distinct: pa.Array) -> None:
        text = distinct
        if not is_ascii(text):
            # Full-width digits are digits, but a superscript is a footnote mark or a power.
            text = pc.utf8_normalize(pc.replace_substring_regex(text, r"\p{No}", "^"), "NFKC")
        text = pc.utf8_trim(text, SPACES)
        self.text = pc.utf8_lower(pc.replace_substring(text, "\u2212", "-"))
        self.missing: Bools = _mask(pc.is_in(self.text, pa.array(sorted(MISSING))))
        self.fits = {mark: self.match(pattern) for mark, pattern in _PATTERNS.items()}
        self.number: Bools = self.fits["point"] | self.fits["comma"]
        self.stray: Bools = ~self.number & ~self.missing
        self.two_ways: Bools = self.fits["point"] & self.fits["comma"] & self.match("[.,]")
        self.padded: Bools = self.number & self.match(r"^0\d")

    def match(self, pattern: str) -> Bools:
        return _mask(pc.match_substring_regex(self.text, pattern))

    def only(self, mark: str) -> Bools:
        return self.number & ~self.fits["comma" if mark == "point" else "point"]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves."""
        return {mark for mark in _PATTERNS if self.only(mark).any()}

    @property
    def long_codes(self) -> bool:
        """Whole numbers with more digits than a float holds."""
        return bool(self.match(r"^[+-]?\d{16,}$").any() and not self.match("[.,e]")[self.number].any())

    def values(self, mark: str) -> Floats:
        text = pc.if_else(pa.array(self.fits[mark]), self.text, None)
        text = pc.replace_substring_regex(text, r"[ '\x{2019}%s]" % ("," if mark == "point" else "."), "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)

    def mostly_numbers(self, counts: Ints) -> bool:
        """Numbers, perhaps with stray words, and not names or codes."""
        numeric = self.number | self.match(_AMOUNT)
        words = ~numeric & ~self.missing
        if not numeric.any() or self.long_codes:
            return False
        if self.padded.any() and not self.match("[.,]")[self.number].any():
            widths = np.unique(pc.utf8_length(self.text).to_numpy()[self.number])
            if len(widths) == 1 or counts[self.padded].sum() >= 0.05 * counts[self.number].sum():
                return False
        # Small counts hidden as '<5' can outnumber the rest, but not in variety.
        return bool(counts[numeric].sum() > counts[words].sum() or numeric.sum() > 2 * words.sum())

    def mostly_dates(self, counts: Ints) -> bool:
        dates = self.match(DATE)
        return bool(counts[dates].sum() > counts[~dates & ~self.missing].sum())


def is_number_column(distinct: Collection[object], counts: Iterable[int]) -> bool:
    """Whether text with these distinct values and counts is numbers or dates, perhaps with stray words."""
    if all(isinstance(value, str) and value.isdigit() for value in distinct):
        return False  # in Python, astype(str) is a usual way to make categories of whole numbers
    text = as_text(distinct)
    if not _mask(pc.match_substring_regex(text, _PERHAPS_NUMERIC)).any():
        return False
    cells, times = Spellings(text), np.fromiter(counts, np.int64)
    return cells.mostly_numbers(times) or cells.mostly_dates(times)


def whole_if_exact(values: Floats) -> NDArray[Any]:
    """Integers, if every value is one."""
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole else values


def cell_text(value: Any) -> str:
    """A typed cell as text that reads back as the same value."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating | Decimal):
        text = str(value).removesuffix(".0")
        return f"{text}0" if text[-4:-3] == "." and "e" not in text.lower() else text  # never thousands
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def first_cell(column: pd.Series, among: Bools) -> str:
    """Such as "'<5' in row 12", for a message."""
    row = int(among.argmax())
    return f"{cell_text(column.iloc[row])[:60]!r} in row {column.index[row]}"


def is_mixed(column: pd.Series) -> bool:
    """Whether the cells may be of several kinds, or be lists, which cannot be counted as they are."""
    return column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))


def as_text(values: Iterable[object]) -> pa.Array:
    return pa.array([cell_text(value) for value in values], pa.string())


class _Written:
    """A column of text, by its distinct spellings."""

    def __init__(self, column: pd.Series) -> None:
        cells = column.map(cell_text, na_action="ignore") if is_mixed(column) else column
        self.column, (self.codes, distinct) = column, pd.factorize(cells)
        self.cells = Spellings(as_text(distinct))

    def by_row(self, of_spellings: NDArray[Any], blank: float) -> NDArray[Any]:
        return np.append(of_spellings, blank)[self.codes]

    def first(self, among: Bools) -> str:
        return first_cell(self.column, self.by_row(among, False))


def _read_days(written: _Written) -> Floats:
    column, cells = written.column, written.cells
    dates = cells.match(DATE)
    readings = days_written(pc.if_else(pa.array(dates), cells.text, None))
    unread = [np.isnan(days) & ~cells.missing for days in readings]
    fitting = [days for days, failed in zip(readings, unread, strict=True) if not failed.any()]
    if not fitting:
        raise InputError(
            f"Column {column.name!r} holds dates, but has {written.first(min(unread, key=np.sum))}. "
            "Write it as the others are, or leave the cell empty if the date is not known."
        )
    if (two_ways := (fitting[0] != fitting[-1]) & dates).any():
        raise InputError(
            f"Column {column.name!r}: {written.first(two_ways)} could have its day or its month first, and "
            "no other date settles it. Write the dates as 2024-01-31."
        )
    return written.by_row(fitting[0], np.nan)


def read_numbers(column: pd.Series, mark: str | None, dates: bool) -> Floats:
    """The numbers in a column of text, or the days from 1970 if it may hold `dates` and does.

    `mark` decides where 1.234 could be read two ways.
    """
    written = _Written(column)
    cells, first = written.cells, written.first
    if dates and cells.stray.any() and cells.match(DATE).sum() > cells.number.sum():
        return _read_days(written)
    if cells.stray.any():
        others = int(written.by_row(cells.stray, False).sum()) - 1
        more = f" (and text in {counted(others, 'more row')})" if others else ""
        raise InputError(
            f"Column {column.name!r} should hold numbers, but has {first(cells.stray)}{more}. "
            "Replace it with a plain number, or leave the cell empty if the value is not known."
        )
    if len(cells.marks) == 2:
        raise InputError(
            f"Column {column.name!r} mixes decimal marks: {first(cells.only('point'))} and "
            f"{first(cells.only('comma'))}. Write them all one way."
        )
    mark = next(iter(cells.marks), mark)
    if mark is None and cells.two_ways.any():
        raise InputError(
            f"Column {column.name!r}: {first(cells.two_ways)} could hold a decimal mark or a thousands "
            "separator, and no other value settles it. Give --decimal point or --decimal comma."
        )
    return written.by_row(cells.values(mark or "point"), np.nan)


def looks_numeric(cell: str) -> bool:
    """A quick test of one cell, for telling a row of data from a row of names."""
    return bool(re.fullmatch(r"[+\-\u2212]?[.,]?\d[\d.,' \u00a0\u202f]*([eE][+-]?\d+)?", cell))


def is_ascii(text: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(text), min_count=0).as_py()


def _mask(array: pa.Array) -> Bools:
    return array.to_numpy(zero_copy_only=False)
