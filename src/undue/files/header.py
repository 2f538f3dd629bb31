"""Find the column names: below any title, and perhaps spread over several rows."""

import re
from collections.abc import Sequence

import numpy as np

from undue.errors import InputError, counted
from undue.files.names import fold, tidy, unaccented
from undue.files.numbers import MISSING, looks_numeric
from undue.files.periods import is_period, year_of
from undue.files.periods.calendars import MONTHS
from undue.files.periods.spelling import PART_OF_A_YEAR, YEAR
from undue.notes import detail

Row = list[str]

HEAD_ROWS = 100  # the column names are looked for in this many rows
_SAMPLE = 20  # rows that show what a column holds
_HXL = re.compile(r"#[a-z][a-z0-9_]+( ?\+ ?\w+)*")  # the Humanitarian Exchange Language: #adm2+name
_MEASURE = re.compile(
    r"[(\[][^\d].*[)\]]|%|°? ?[cf]|deg\w*( ?c\w*)?|celsius|[mck]?m|[mk]?g|n|no\.?|n[uo]m[be]\w*|counts?|cases"
    r"|persons|people|percent|years|months|weeks|days|usd|(mm|[mk]?g|k?m)/\w+|per [\d, ]+|y{4}\W?m+(\W?d+)?"
)


def read_header(rows: Sequence[Sequence[str]], header_row: int | None, notes: list[str]) -> tuple[Row, int]:
    """The column names, and the last row that they take up. Nothing is joined to a given `header_row`."""
    header = _find_header(rows, header_row, notes)
    width = len(rows[header])

    def cells(at: int) -> Row:
        return [*map(tidy, rows[at]), *[""] * (width - len(rows[at]))][:width]

    def beneath(at: int) -> list[Row]:
        return [cells(line) for line in range(at + 1, min(at + 1 + _SAMPLE, len(rows)))]

    names, last = list(rows[header]), header
    for top in (header - 1, header) if header_row is None else ():
        if not 0 <= top < len(rows) - 2 or _holds_data(cells(top), cells(top + 1)):
            continue
        if joined := _joined(cells(top), cells(top + 1), beneath(top + 1)):
            names, last = joined, top + 1
            notes.append(detail(f"The column names were joined from lines {top + 1} and {top + 2}."))
            break
    while last + 2 < len(rows) and not any(map(looks_numeric, row := cells(last + 1))):
        if (kind := _annotation(row, beneath(last + 1))) is None:
            break
        last += 1
        example = next(cell for cell in reversed(row) if cell)
        notes.append(f"Line {last + 1} holds {kind}, such as {example[:60]!r}, and was not read as data.")
    return names, last


def month_number(heading: str) -> int | None:
    """The month that a heading names without a year, in any language and calendar."""
    return MONTHS.get(unaccented(heading).rstrip("."), (None, None))[1]


def _find_header(rows: Sequence[Sequence[str]], header_row: int | None, notes: list[str]) -> int:
    """The position of the column names: the fullest row above the first row of data."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := list(filter(None, map(str.strip, row))))}
    if not filled:
        raise InputError("it is empty. Save or download it again.")
    if header_row is not None:
        if header_row - 1 not in filled:
            raise InputError(f"--header-row is {header_row}, but there are no column names in that row.")
        return header_row - 1
    usual = np.median([len(cells) for cells in filled.values()])
    data = next((at for at, row in filled.items() if len(row) >= usual and any(map(_is_value, row))), None)
    above = [at for at in filled if data is None or at < data]
    # R and pandas leave the first name blank, above the rows' labels.
    unlabelled = {at for at in above if len(filled[at]) > 1 and not rows[at][0].strip()}
    widths = {at: len(filled[at]) + 1 if at in unlabelled else len(filled[at]) for at in above}
    header = max(above, key=widths.__getitem__, default=None)
    if header is None or (
        data is not None and _is_title(rows[header], len(filled[header]), len(filled[data]))
    ):
        header = next(iter(filled)) if data is None else data
        if all(map(looks_numeric, filled[header])):
            raise InputError(
                f"line {header + 1} holds numbers where the column names should be. Add a line of names, "
                f"or give --header-row {header + 1} if these are the names."
            )
    if skipped := sum(at < header for at in filled):
        title = f"{counted(skipped, 'line')} of title"
        notes.append(detail(f"The column names were taken from line {header + 1}, below {title}."))
    return header


def _is_value(cell: str) -> bool:
    """Years and periods such as 201201 head the columns of a wide table, so they prove nothing."""
    cell = tidy(cell)
    return fold(cell) in MISSING or (looks_numeric(cell) and (len(cell) == 5 or year_of(cell) is None))


def _is_title(row: Sequence[str], filled: int, filled_in_data: int) -> bool:
    return 2 * filled < filled_in_data or (filled == 1 < filled_in_data and bool(row[0].strip()))


def _joined(upper: Row, lower: Row, below: Sequence[Row]) -> Row | None:
    """The names, if the upper row holds groups that span the lower row's headings, as a year spans months."""
    parts = [cell for cell in lower if cell]
    if not any(upper[1:]) or len(parts) < 2:
        return None
    upper = _left_aligned(upper, lower)
    names, group, ungrouped = [], "", False
    spans: dict[str, list[int]] = {}  # the columns under each group
    for at, (above, part) in enumerate(zip(upper, lower, strict=True)):
        stands_alone = not part or above == part
        group = "" if stands_alone else above or group
        ungrouped |= not (stands_alone or group)
        words = [above] if stands_alone else [part, group] if YEAR.fullmatch(group) else [group, part]
        names.append(" ".join(words).strip())
        if group:
            spans.setdefault(group, []).append(at)
    filled = [name for name in names if name]
    over_values = any(
        len(span) > 1 and any(_are_values([row[at] for row in below]) for at in span)
        for span in spans.values()
    )
    if not over_values or len(set(filled)) < len(filled):
        return None
    pairs, groups = list(zip(upper, lower, strict=True)), [cell for cell in upper if cell]
    repeated = 4 * len(set(parts)) <= 3 * len(parts) or 4 * len(set(groups)) <= 3 * len(groups)
    interlocked = not ungrouped and any(a and not b for a, b in pairs) and any(b and not a for a, b in pairs)
    one_year = any(YEAR.fullmatch(a) and month_number(b) for a, b in pairs)
    return names if repeated or interlocked or one_year else None


def _left_aligned(upper: Row, lower: Row) -> Row:
    """Move each heading that is centred over a year's months, weeks or quarters to the first of them."""
    years: list[list[int]] = []
    previous = 0
    for at, cell in enumerate(lower):
        part = PART_OF_A_YEAR.fullmatch(unaccented(cell))
        if number := int(part[1]) if part else month_number(cell):
            if not years or number < previous:
                years.append([])
            years[-1].append(at)
            previous = number
    titles = [[at for at in year if upper[at]] for year in years]
    if not years or upper[years[0][0]] or any(len(places) != 1 for places in titles):
        return upper
    moved = list(upper)
    for year, (at,) in zip(years, titles, strict=True):
        moved[at], moved[year[0]] = "", upper[at]
    return moved


def _holds_data(upper: Row, lower: Row) -> bool:
    """Whether the lower row is a record: it has values, or the upper row names every column by itself."""
    values = [cell for cell in lower if looks_numeric(cell) or (cell and fold(cell) in MISSING)]
    under_years = any(map(YEAR.fullmatch, upper)) and values[:3] in (["1", "2", "3"], ["01", "02", "03"])
    if not under_years and not all(YEAR.fullmatch(cell) or is_period(cell) for cell in values):
        return True
    return all(upper) and len(set(upper)) == len(upper)


def _annotation(row: Row, below: Sequence[Row]) -> str | None:
    """What the row under the names holds, if it describes the columns and is not a record."""
    if _are_tags(row):
        return "HXL tags"
    below = [line for line in below if not _are_tags(line)]
    typed = [cell for at, cell in enumerate(row) if cell and _are_values([line[at] for line in below])]
    words = {unaccented(cell) for cell in typed} - {"-"}
    # A record may have a word or '<5' in place of a count, but not a different word in every such column.
    if not words or any(
        word in MISSING or is_period(word) or re.match(r"[\W_]*\d|#", word) for word in words
    ):
        return None
    nameless = row[:2] == ["", ""] and all(all(line[:2]) for line in below if any(line))
    if nameless or all(map(_MEASURE.fullmatch, words)):
        return "units of measure"
    recurs = any(cell and cell == line[at] for line in below for at, cell in enumerate(row))
    return "a second row of headings" if len(words) == len(typed) > 1 and not recurs else None


def _are_tags(row: Row) -> bool:
    return any(row) and all(_HXL.fullmatch(cell) for cell in row if cell)


def _are_values(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if fold(cell) not in MISSING]
    return bool(filled) and all(looks_numeric(cell) or is_period(cell) for cell in filled)
