"""Give each column of a grid its type: numbers, truth values or text."""

import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.errors import listing
from undue.files.names import unaccented
from undue.files.numbers import PERHAPS_MISSING, SPACES, Spellings, Text, is_ascii, whole_if_exact

# Missing in any column. 'NA', 'None' and '-' are names too, so they are missing only among numbers.
_NEVER_A_NAME = ("", "N/A", "n/a", "#N/A", "#N/D", "NaN", "nan", "NULL", "null", "<NA>")
_SAMPLE = 1000  # rows
_WIDE = 1000  # columns; with more, a step for each costs more than the work on its cells
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


@dataclass
class Typed:
    columns: list[Any]  # arrays that pandas takes as they are
    # Columns of numbers that had to stay text, by name, each with its decimal mark if that is known.
    unread: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def type_columns(
    names: Sequence[str], texts: Sequence[Text], delimiter: str | None, decimal: str | None
) -> Typed:
    """Numbers where a whole column reads as numbers in only one way, and tidy text elsewhere."""
    columns = _counts_at_once(texts) if len(texts) > _WIDE else [None] * len(texts)
    proofs: list[str | None] = [None] * len(texts)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        places = [at for at, column in enumerate(columns) if column is None]
        for at, quick in zip(places, pool.map(_quickly, (texts[at] for at in places)), strict=True):
            columns[at], proofs[at] = quick
        places = [at for at, column in enumerate(columns) if column is None]
        studied = dict(zip(places, pool.map(_study, (texts[at] for at in places)), strict=True))
    marks = {proof for proof in proofs if proof in ("point", "comma")}
    marks |= {mark for _, cells in studied.values() if not cells.stray.any() for mark in cells.marks}
    points = decimal == "point" if decimal else "comma" not in marks and (delimiter == "," or bool(marks))
    if not points:
        # Here a column that Python can read, such as 1.234 and 12.500, may still mean thousands.
        for at in (at for at, proof in enumerate(proofs) if proof == "two ways"):
            studied[at] = _study(texts[at])
            marks |= studied[at][1].marks

    typed = Typed(columns)
    doubtful: set[str] = set()
    for at, (codes, cells) in sorted(studied.items()):
        mark = next(iter(cells.marks), None) or decimal or _likely_mark(cells, marks, delimiter)
        unsettled = len(cells.marks) == 2 or (mark is None and cells.two_ways.any())
        if unsettled or cells.stray.any() or cells.padded.any() or cells.long_codes or not cells.number.any():
            columns[at] = _tidy_text(texts[at])
            if cells.mostly_numbers(np.bincount(codes, minlength=len(cells.text) + 1)[:-1]):
                typed.unread[names[at]] = mark
            continue
        columns[at] = whole_if_exact(np.append(cells.values(mark or "point"), np.nan)[codes])
        doubtful |= PERHAPS_MISSING.intersection(cells.text.filter(cells.missing).to_pylist())
        if not (cells.marks or marks or decimal) and mark == "point" and cells.match(",").any():
            example = cells.text.filter(cells.match(","))[0].as_py()
            typed.notes.append(
                f"In column {names[at]!r}, the comma in {example!r} was read as a thousands separator. "
                "If it is a decimal mark, give --decimal comma."
            )
    if doubtful:
        spellings = listing(map(repr, sorted(doubtful)))
        typed.notes.append(f"Among numbers, {spellings} was read as missing, not as 0.")
    typed.notes += filter(None, map(_near_twins, names, columns))
    return typed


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


def _counts_at_once(texts: Sequence[Text]) -> list[Any]:
    """The columns that hold only plain whole numbers, and None for the others."""
    cells = pa.chunked_array([chunk for text in texts for chunk in text.chunks], texts[0].type)
    cells = pa.chunked_array([cells.cast(pa.large_string()).combine_chunks()])
    length = pc.binary_length(cells)
    unpadded = pc.or_(pc.equal(length, 1), pc.invert(pc.starts_with(cells, "0")))
    plain = pc.and_(pc.and_(pc.ascii_is_decimal(cells), pc.less(length, 15)), unpadded)
    whole = plain.fill_null(True).to_numpy().reshape(len(texts), -1).all(axis=1)
    numbers = pc.if_else(plain, cells, None).cast(pa.float64()).to_numpy().reshape(len(texts), -1)
    blank = np.isnan(numbers)
    return [
        None if not usable else row.copy() if gaps else row.astype(np.int64)
        for row, usable, gaps in zip(numbers, whole & ~blank.all(axis=1), blank.any(axis=1), strict=True)
    ]


def _quickly(text: Text) -> tuple[Any, str | None]:
    """A column that needs no study of each spelling, and what its first rows show of the decimal mark."""
    if (plain := _cast(text)) is not None:
        return plain
    sample = _sample(text)
    cells = Spellings(sample)
    if cells.stray.any() or cells.padded.any():
        return None if cells.mostly_numbers(np.ones(len(sample), np.int64)) else _tidy_text(text), None
    if not cells.number.any():
        return None, None
    text = pc.utf8_trim(text, " ")
    text = pc.if_else(pc.is_in(text, pa.array([*_NEVER_A_NAME, "NA", "."])), None, text)
    if cells.marks != {"comma"} or pc.any(pc.match_substring(text, ".")).as_py():
        return _cast(text) or (None, None)
    plain = _cast(pc.replace_substring(text, ",", "."))
    return (None, None) if plain is None else (plain[0], "comma")


def _cast(text: Text) -> tuple[Any, str | None] | None:
    """Numbers as Python writes them, and whether they prove a decimal point or could be read two ways."""
    sample = _sample(text)
    for kind in (pa.int64(), pa.float64()):
        try:
            sample.cast(kind)
            if any(_has_padding(chunk) for chunk in text.chunks):
                return None
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        values = np.require(numbers.to_numpy(), requirements="W")
        rounded = values.dtype.kind == "f" and max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= 1e15
        if kind == pa.int64():
            if rounded:  # long whole numbers beside a blank
                return numbers.to_pandas(types_mapper=lambda _: pd.Int64Dtype()).array, None
            return values, None
        if rounded and Spellings(_sample(text.filter(pa.array(abs(values) >= 1e15)))).long_codes:
            return None
        proven = any("." in cell and not _THOUSANDS.fullmatch(cell) for cell in map(str, sample))
        return values, "point" if proven else "two ways"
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


def _study(text: Text) -> tuple[np.ndarray, Spellings]:
    """Each cell's place among the distinct spellings (one past the end for a blank), and the spellings."""
    encoded = text.dictionary_encode().combine_chunks()
    return encoded.indices.fill_null(len(encoded.dictionary)).to_numpy(), Spellings(encoded.dictionary)


def _tidy_text(text: Text) -> Any:
    encoded = text.dictionary_encode().combine_chunks()
    names = encoded.dictionary
    if not is_ascii(names):
        # Up to version 25 at least, pyarrow's own NFC leaves accents apart from their letters.
        composed = [name and unicodedata.normalize("NFC", name) for name in names.to_pylist()]
        names = pc.replace_substring(pa.array(composed, names.type), "\u00a0", " ")
    names = pc.utf8_trim(names, SPACES)
    names = pc.if_else(pc.is_in(names, pa.array(_NEVER_A_NAME)), None, names)
    lower = pc.utf8_lower(names[:8]).to_pylist()
    if len(names) < 8 and set() < set(lower) - {"na", None} <= {"true", "false"}:
        truth = pa.array([{"true": True, "false": False}.get(name) for name in lower]).take(encoded.indices)
        if truth.null_count:
            return pd.array(truth.to_pandas(), "boolean")
        return truth.to_numpy(zero_copy_only=False)
    return names.take(encoded.indices).to_pandas().array


def _near_twins(name: str, column: Any) -> str | None:
    """A note on categories that are probably one, typed in two ways."""
    if column.dtype.kind != "O" or pd.Series(column[:_SAMPLE]).nunique() > 100:
        return None
    seen: dict[str, str] = {}
    for value in pd.Series(column).dropna().unique()[:_SAMPLE]:
        if (twin := seen.setdefault(unaccented(value).rstrip("."), value)) != value:
            return (
                f"Column {name!r} has both {twin!r} and {value!r}. A formula treats them as different values."
            )
    return None
