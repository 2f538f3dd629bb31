"""The units of a table of reports: their spellings, their repeated rows, and those to leave out."""

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Ints
from undue.errors import InputError, counted, in_rows, listing, unknown
from undue.files import headings
from undue.files.names import fold, keyword
from undue.files.periods import Periods


def merge_spellings(
    codes: Ints, names: pd.Index, periods: Periods, notes: list[str]
) -> tuple[Ints, pd.Index]:
    """Names that differ only in spacing or letter case are one unit, unless both report in one period."""
    family, distinct = pd.factorize(names.map(lambda name: fold(name).rstrip(".")))
    if len(distinct) == len(names):
        return codes, names
    rows = pd.DataFrame(
        {"family": family[codes], "period": periods.ordinals, "unit": codes}
    ).drop_duplicates()
    separate = np.isin(family, rows["family"][rows.duplicated(["family", "period"])])
    commonest = pd.Series(np.bincount(codes)).groupby(family).transform("idxmax").to_numpy()
    keeps = np.where(separate, np.arange(len(names)), commonest)
    changed = np.flatnonzero(keeps != np.arange(len(names)))
    if not len(changed):
        return codes, names
    pairs = listing(f"{names[code]!r} as {names[keeps[code]]!r}" for code in changed)
    notes.append(f"Spellings of one name were read as one unit: {pairs}.")
    codes, kept = pd.factorize(keeps[codes])
    return codes, names[kept]


def excluded_units(
    names: pd.Index, aliases: Mapping[Hashable, Sequence[str]], patterns: list[object], notes: list[str]
) -> Bools:
    excluded = np.zeros(len(names), dtype=bool)
    if not patterns:
        return excluded
    spellings = [[fold(text) for text in (name, *aliases.get(name, ()))] for name in names]
    for pattern in patterns:
        expression = re.compile(".*".join(map(re.escape, re.split(r"\*+", fold(pattern)))))
        matches = np.array([any(map(expression.fullmatch, texts)) for texts in spellings])
        if not matches.any():
            raise unknown("unit", pattern, names)
        excluded |= matches
    if excluded.all():
        raise InputError(f"--exclude {listing(map(repr, patterns))} leaves no unit to screen.")
    notes.append(f"Excluded {counted(int(excluded.sum()), 'unit')}: {listing(names[excluded], 10)}.")
    return excluded


def refuse_duplicates(
    codes: Ints, names: Sequence[object], periods: Periods, labels: pd.Index, heading: Hashable
) -> None:
    """`labels` are the rows' own, and `heading` is that of the column of units."""
    cell = pd.Index(codes * len(periods.calendar.ordinals) + periods.positions)
    if cell.is_unique:
        return
    repeated = np.sort(cell[cell.duplicated()].unique())
    places = []
    for same in (np.flatnonzero(cell == one) for one in repeated[:3]):
        places.append(f"{names[codes[same[0]]]} in {periods[same].labels[0]}, {in_rows(labels[same])}")
    area = f" If the units are smaller than each {heading!r}, name their column with --unit."
    raise InputError(
        f"Duplicate reports for {counted(len(repeated), 'unit-period')}: {'; '.join(places)}"
        f"{'; ...' if len(repeated) > 3 else '.'} Keep one row for each, add them up, or choose "
        f"among them with --where COL=VALUE.{area if keyword(heading) in headings.AREA else ''}"
    )
