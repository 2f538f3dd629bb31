"""What the wording of every follow-up shares."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from undue.analysis.result import Tag, flat
from undue.display import Block, Table
from undue.errors import counted, listing
from undue.model.inference import LEVEL
from undue.terminal import label_text, number

Sentences = Iterator[str | tuple[Tag, str]]  # one without a tag is a "finding", and the first is the headline

MOST_LINES = 12


def shown(
    table: pd.DataFrame, digits: Mapping[str, int] | None = None, most: int = MOST_LINES, keys: int = 0
) -> list[Block]:
    """The first lines of a table, for display. Its index and first `keys` columns are labels: not rounded."""
    lines = flat(table.iloc[:most])
    if lines.empty:
        return []
    labels = keys + lines.shape[1] - table.shape[1]
    cells = [
        column.tolist() if at < labels else _cells(column, (digits or {}).get(str(name), 3))
        for at, (name, column) in enumerate(lines.items())
    ]
    words = [at for at, kind in enumerate(lines.dtypes) if kind.kind not in "fiu"]
    blocks: list[Block] = [Table(list(map(str, lines.columns)), list(zip(*cells, strict=True)), words)]
    return blocks + ([f"And {counted(len(table) - most, 'more line')}."] if len(table) > most else [])


def _cells(column: "pd.Series[Any]", digits: int) -> list[object]:
    if column.dtype.kind == "f":
        return [number(value, digits) for value in column]
    return [{True: "yes", False: ""}[value] if isinstance(value, bool) else value for value in column]


def named(items: Iterable[object], most: int = 5) -> str:
    """'4, 9, 17 and 12 more', which unlike `listing` can end a sentence."""
    every = list(items)
    return listing(every[:most], most) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def joined(words: Sequence[str], conjunction: str = "and") -> str:
    """'a, b and c'."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def continued(sentence: str) -> str:
    """Without its capital, to follow other words."""
    return sentence[:1].lower() + sentence[1:]


def having(count: int) -> str:
    """'none has', '1 has' or '3 have'."""
    return f"{count:,} have" if count > 1 else "1 has" if count else "none has"


def errors_text(shift: float) -> str:
    """'1.4 standard errors'."""
    return f"{number(abs(shift), 2)} standard errors"


def rows_text(labels: Sequence[object]) -> str:
    """'row 4' or '3 rows'."""
    return f"row {label_text(labels[0])}" if len(labels) == 1 else counted(len(labels), "row")


def clusters_text(clusters: Mapping[str, Sequence[object]], most: int = 5) -> str:
    """'state LA, TX and year 2001'."""
    return " and ".join(f"{name} {named(values, most)}" for name, values in clusters.items())


def p_text(p_value: float) -> str:
    """Two digits, or as many more as show on which side of the usual level it lies."""
    digits = next((digits for digits in range(2, 7) if number(p_value, digits) != str(LEVEL)), 2)
    return "p < 1e-16" if p_value < 1e-16 else f"p = {number(p_value, digits)}"


def p_cell(p_value: float, least: float = 1e-16) -> str:
    return f"< {least}" if p_value < least else number(p_value, 2)


def percent(share: float) -> str:
    """A level or a confidence in full, such as '97.5%'."""
    return f"{100 * share:g}%"
