"""Which columns of text hold numbers, and what the numbers are."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from undue.errors import InputError, counted, listing
from undue.files.names import fold

Text: TypeAlias = pa.ChunkedArray
Mask = NDArray[np.bool_]

# Missing in any column. 'NA', 'None' and '-' are names too, so they are missing only among numbers.
_NEVER_A_NAME = ("", "N/A", "n/a", "#N/A", "#N/D", "NaN", "nan", "NULL", "null", "<NA>")
_SURELY_MISSING = {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#n/d", "nan", "null", "<na>", "missing", "."}
# Some people mean zero by these, so reading them as missing is worth a note.
_PERHAPS_MISSING = {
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
MISSING = _SURELY_MISSING | _PERHAPS_MISSING

_SAMPLE = 1000
_SPACES = " \t\r\n\0\u00a0\u200b\u200e\u200f\u202f\u3000\ufeff"


def _pattern(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({thousands}\d{{3}})+|[1-9]\d{{0,2}}([ '\x{{2019}}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if thousands == "," else ""
    return rf"^[+-]?(((\d+|{grouped}{lakhs})({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity)$"


_PATTERNS = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_AMOUNT = r"^(-?[$€£] ?-?\d[\d., ]*|-?\d[\d., ]*[%€$£]|\(\d[\d., ]*\)|\d[\d.,]*-)$"


class Spellings:
    """The distinct cells of a column, and how each could be read as a number."""

    def __init__(self, distinct: pa.Array) -> None:
        text = pc.utf8_trim(pc.utf8_normalize(distinct, "NFKC"), _SPACES)
        self.text = pc.utf8_lower(pc.replace_substring(text, "\u2212", "-"))
        self.missing: Mask = _mask(pc.is_in(self.text, pa.array(sorted(MISSING))))
        self.fits = {mark: self.match(pattern) for mark, pattern in _PATTERNS.items()}
        self.number: Mask = self.fits["point"] | self.fits["comma"]
        self.stray: Mask = ~self.number & ~self.missing
        self.two_ways: Mask = self.fits["point"] & self.fits["comma"] & self.match("[.,]")
        self.padded: Mask = self.number & self.match(r"^0\d")

    def match(self, pattern: str) -> Mask:
        return _mask(pc.match_substring_regex(self.text, pattern))

    def only(self, mark: str) -> Mask:
        return self.number & ~self.fits["comma" if mark == "point" else "point"]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves."""
        return {mark for mark in _PATTERNS if self.only(mark).any()}

    def values(self, mark: str) -> NDArray[np.float64]:
        text = pc.if_else(pa.array(self.fits[mark]), self.text, None)
        text = pc.replace_substring_regex(text, r"[ '\x{2019}%s]" % ("," if mark == "point" else "."), "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)

    def mostly_numbers(self, counts: NDArray[np.int64]) -> bool:
        """Numbers, perhaps with stray words, and not names or codes."""
        numeric = self.number | self.match(_AMOUNT)
        words = ~numeric & ~self.missing
        if not numeric.any():
            return False
        if self.padded.any() and not self.match("[.,]")[self.number].any():
            widths = np.unique(pc.utf8_length(self.text).to_numpy()[self.number])
            if len(widths) == 1 or counts[self.padded].sum() >= 0.05 * counts[self.number].sum():
                return False
        # Small counts hidden as '<5' can outnumber the rest, but not in variety.
        return bool(counts[numeric].sum() > counts[words].sum() or numeric.sum() > 2 * words.sum())


def is_number_column(distinct: Iterable[object], counts: Iterable[int]) -> bool:
    """Whether text with these distinct values and counts is numbers, perhaps with stray words."""
    return Spellings(as_text(distinct)).mostly_numbers(np.fromiter(counts, np.int64))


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


def as_text(values: Iterable[object]) -> pa.Array:
    return pa.array([cell_text(value) for value in values], pa.string())


def read_numbers(column: pd.Series, mark: str | None) -> NDArray[np.float64]:
    """The numbers in a column of text. `mark` decides where 1.234 could be read two ways."""
    codes, distinct = pd.factorize(column)
    cells = Spellings(as_text(distinct))

    def first(among: Mask) -> str:
        row = int(np.append(among, False)[codes].argmax())
        return f"{cell_text(column.iloc[row])[:60]!r} in row {column.index[row]}"

    if cells.stray.any():
        others = int(np.append(cells.stray, False)[codes].sum()) - 1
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
    return np.append(cells.values(mark or "point"), np.nan)[codes]


@dataclass
class Typed:
    columns: list[Any] = field(default_factory=list)  # arrays that pandas takes as they are
    # Columns of numbers that had to stay text, by name, each with its decimal mark if that is known.
    unread: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def type_columns(
    names: Sequence[str], texts: Sequence[Text], delimiter: str | None, decimal: str | None
) -> Typed:
    """Numbers where a whole column reads as numbers in only one way, and tidy text elsewhere."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(_quickly, texts))
    studied = {at: _study(texts[at]) for at, column in enumerate(columns) if column is None}
    marks = {mark for _, cells in studied.values() if not cells.stray.any() for mark in cells.marks}
    if decimal == "comma" or (decimal is None and (delimiter != "," or "comma" in marks)):
        # Here a column that Python can read, such as 1.234 and 12.500, may still mean thousands.
        for at, column in enumerate(columns):
            if isinstance(column, np.ndarray) and column.dtype.kind == "f":
                if not Spellings(_sample(texts[at])).marks:
                    studied[at] = _study(texts[at])
                marks |= studied[at][1].marks if at in studied else {"point"}

    typed = Typed(columns)
    doubtful: set[str] = set()
    for at, (encoded, cells) in sorted(studied.items()):
        mark = next(iter(cells.marks), None) or decimal or _likely_mark(cells, marks, delimiter)
        codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
        unsettled = len(cells.marks) == 2 or (mark is None and cells.two_ways.any())
        long_codes = cells.match(r"^\d{16,}$").any() and not cells.match("[.,e]")[cells.number].any()
        if cells.stray.any() or cells.padded.any() or unsettled or long_codes or not cells.number.any():
            columns[at] = _tidy_text(texts[at])
            if not long_codes and cells.mostly_numbers(
                np.bincount(codes, minlength=len(cells.text) + 1)[:-1]
            ):
                typed.unread[names[at]] = mark
            continue
        values = np.append(cells.values(mark or "point"), np.nan)[codes]
        whole = not cells.match("[.,e]")[~cells.two_ways].any() and (np.abs(values) < 2**53).all()
        columns[at] = values.astype(np.int64) if whole and (values == values.round()).all() else values
        doubtful |= _PERHAPS_MISSING.intersection(cells.text.filter(cells.missing).to_pylist())
        if not (cells.marks or marks or decimal) and mark == "point" and cells.match(",").any():
            example = cells.text.filter(cells.match(","))[0].as_py()
            typed.notes.append(
                f"In column {names[at]!r}, the comma in {example!r} was read as a thousands separator. "
                "If it is a decimal mark, give --decimal comma."
            )
    if doubtful:
        typed.notes.append(
            f"Among numbers, {listing(map(repr, sorted(doubtful)))} was read as missing, not as 0."
        )
    typed.notes += filter(None, map(_near_twins, names, columns))
    return typed


def looks_numeric(cell: str) -> bool:
    """A quick test of one cell, for telling a row of data from a row of names."""
    return bool(re.fullmatch(r"[+\-\u2212]?[.,]?\d[\d.,' \u00a0\u202f]*([eE][+-]?\d+)?", cell))


def _likely_mark(cells: Spellings, marks: set[str], delimiter: str | None) -> str | None:
    """The decimal mark of a column that does not prove its own."""
    points = cells.match(r"\.")[cells.two_ways]
    if delimiter == ",":
        return None if "comma" in marks and (points.any() or "point" in marks) else next(iter(marks), "point")
    if len(marks) == 1:
        return next(iter(marks))
    # Beside a bare 950, a 1.234 is as likely to be thousands as not.
    if not marks and (cells.two_ways == cells.number).all():
        if delimiter == ";":
            return None if points.any() else "comma"
        return "point" if points.all() else None
    return None


def _quickly(text: Text) -> Any:
    """Plain numbers, or a column with no number in sight; None for one that needs a closer look."""
    sample = _sample(text)
    if not any(_has_padding(chunk) for chunk in text.chunks):
        for kind in (pa.int64(), pa.float64()):
            try:
                sample.cast(kind)
                values = text.cast(kind).to_numpy()
            except pa.ArrowInvalid:
                continue
            # A long code would lose its last digits as a float.
            exact = values.dtype.kind == "i" or not (np.abs(values[: 10 * _SAMPLE]) >= 2**53).any()
            return np.require(values, requirements="W") if exact else None
    if len(sample) and Spellings(sample).stray.all():
        return _tidy_text(text)
    return None


def _sample(text: Text) -> pa.Array:
    return pc.unique(text[:_SAMPLE]).drop_null()


def _has_padding(chunk: pa.Array) -> bool:
    """Whether a cell starts like 007 or 0x1F. Reading the bytes in place is far faster than a pattern."""
    _, offsets, data = chunk.buffers()
    if data is None or data.size < 2:
        return False
    bounds = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk) + 1]
    characters = np.frombuffer(data, np.uint8)
    zeros = np.flatnonzero(characters.take(bounds[:-1], mode="clip") == ord("0"))
    second = bounds[zeros] + 1
    return bool((characters[second[second < bounds[zeros + 1]]] != ord(".")).any())


def _study(text: Text) -> tuple[pa.DictionaryArray, Spellings]:
    encoded = text.dictionary_encode().combine_chunks()
    return encoded, Spellings(encoded.dictionary)


def _tidy_text(text: Text) -> Any:
    encoded = text.dictionary_encode().combine_chunks()
    names = encoded.dictionary
    if not pc.all(pc.string_is_ascii(names), min_count=0).as_py():
        names = pc.replace_substring(pc.utf8_normalize(names, "NFC"), "\u00a0", " ")
    names = pc.utf8_trim(names, _SPACES)
    names = pc.if_else(pc.is_in(names, pa.array(_NEVER_A_NAME)), None, names)
    lower = pc.utf8_lower(names[:8]).to_pylist()
    if len(names) < 8 and {"true", "false"} <= set(lower) <= {"true", "false", "na", None}:
        truth = pa.array([{"true": True, "false": False}.get(name) for name in lower]).take(encoded.indices)
        return pd.array(truth.to_pandas(), "boolean") if truth.null_count else _mask(truth)
    return names.take(encoded.indices).to_pandas().array


def _near_twins(name: str, column: Any) -> str | None:
    """A note on categories that are probably one, typed in two ways."""
    if column.dtype.kind != "O" or len(pd.unique(column[:_SAMPLE])) > 100:
        return None
    seen: dict[str, str] = {}
    for value in pd.Series(column).dropna().unique()[:_SAMPLE]:
        if (twin := seen.setdefault(fold(value).rstrip("."), value)) != value:
            return (
                f"Column {name!r} has both {twin!r} and {value!r}. A formula treats them as different values."
            )
    return None


def _mask(array: pa.Array) -> Mask:
    return array.to_numpy(zero_copy_only=False)
