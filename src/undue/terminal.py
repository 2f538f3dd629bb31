"""Plain text for a terminal: numbers, tables and paragraphs, with the user's text kept harmless."""

import math
import re
import shutil
import textwrap
from collections.abc import Collection, Iterable, Sequence

# Control characters move the cursor or recolour the screen; the others reverse the direction of the text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def label_text(label: object) -> str:
    """A row's or group's label as a person writes it: 2012 for 2012.0, a date without its midnight."""
    if isinstance(label, tuple):
        return f"({', '.join(map(label_text, label))})"
    return label if isinstance(label, str) else str(label).removesuffix(".0").removesuffix(" 00:00:00")


def printable(value: object) -> str:
    """`value` as one line that a terminal shows and does not obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], label_text(value))


def number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, with an exponent only for the very large and the very small."""
    if math.isnan(value):
        return "-"
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def from_to(old: float, new: float) -> str:
    """'from 0.19881 to 0.19884': four digits, or as many more as show the change."""
    digits = next((digits for digits in range(4, 10) if number(old, digits) != number(new, digits)), 4)
    return f"from {number(old, digits)} to {number(new, digits)}"


def paragraph(text: str, indent: str = "") -> str:
    """`text` wrapped to the terminal. `indent` opens the first line, and the others align with it.

    No line breaks at a hard space, which is then shown as a plain one.
    """
    return textwrap.fill(
        printable(text),
        min(shutil.get_terminal_size((100, 24)).columns, 100),
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\xa0", " ")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """Aligned columns: those in `left` to the left, the others to the right."""
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        (cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(line))
        for line in lines
    )
    return "\n".join(f"  {'  '.join(cells)}".rstrip() for cells in aligned)
