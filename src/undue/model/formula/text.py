"""Values as text, and text as values. A column of text is held as a factor whose levels are sorted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from undue.model.formula.values import (
    ArgumentError,
    Factor,
    as_factor,
    as_numbers,
    as_stored,
    level_name,
    recoded,
    sorted_factor,
)


def text_of(level: object) -> str:
    """As R's as.character() writes it."""
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) and not level.is_integer() else level_name(level)


def number_in(text: str) -> float | None:
    """A whole number too long for floating point, such as an ID, keeps every digit."""
    with suppress(ValueError):
        number = float(text)
        return int(text) if 2**53 <= abs(number) <= 2**64 and text.removeprefix("-").isdecimal() else number
    return None


def as_text(x: object) -> Factor:
    if isinstance(x, str | float | int):
        return Factor(np.array(0), [text_of(x)]) if x == x else Factor(np.array(-1), [])
    factor = as_factor(x)
    return sorted_factor(factor.codes, [text_of(level) for level in factor.levels])


def of_text(function: Callable[[str], str]) -> Callable[..., Factor]:
    def changed(x: object) -> Factor:
        text = as_text(x)
        return sorted_factor(text.codes, [function(level) for level in text.levels])

    return changed


def shared_levels(first: Factor, second: Factor) -> tuple[Factor, Factor]:
    levels = sorted({*first.levels, *second.levels})
    return recoded(first, levels), recoded(second, levels)


def places_among(levels: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """R's match(): where each level is in `wanted`, or -1. Text matches the value that it spells."""
    by_text: dict[str, int] = {}
    by_number: dict[Any, int] = {}
    by_spelling: dict[Any, int] = {}  # the numbers that the texts spell
    for at, item in reversed(list(enumerate(wanted))):
        by_text[text_of(item)] = by_text[level_name(item)] = at
        if isinstance(item, str):
            by_spelling[number_in(item)] = at
        else:
            by_number[item] = at

    def place(level: Any) -> int:
        if isinstance(level, str):
            return by_text.get(level, by_number.get(number_in(level), -1))
        found = by_text.get(text_of(level), by_text.get(level_name(level), by_number.get(level, -1)))
        return by_spelling.get(level, -1) if found < 0 and not isinstance(level, bool) else found

    return [place(level) for level in levels]


def as_numeric(x: object) -> Any:
    """Text is read as numbers. A factor never comes here: see `rewrites`."""
    if isinstance(x, Factor) and not x.is_logical:
        numbers = (number_in(str(level)) for level in x.levels)
        return x.lookup((np.nan if number is None else float(number) for number in numbers), np.nan)
    return as_numbers(x)


def pasted(*pieces: object, sep: object = " ") -> Factor:
    """As in R, a blank is pasted as NA."""
    if not pieces or not isinstance(sep, str):
        raise ArgumentError("give the values to join, and quoted text as sep")

    def joined(first: Factor, second: Factor) -> Factor:
        left, right = [*first.levels, "NA"], [*second.levels, "NA"]
        pairs = first.codes % len(left) * len(right) + second.codes % len(right)
        found, codes = np.unique(pairs, return_inverse=True)
        return sorted_factor(
            codes, [f"{left[pair // len(right)]}{sep}{right[pair % len(right)]}" for pair in found]
        )

    texts = [as_text(piece) for piece in pieces]
    return reduce(joined, texts[1:], texts[0])


def days(date: object, zone: tzinfo | None = None) -> float:
    """From 1970 to a date written year first. A time with no zone of its own is in `zone`."""
    try:
        moment = pd.Timestamp(datetime.fromisoformat(str(date).replace("/", "-")))
        return (moment if moment.tzinfo else moment.tz_localize(zone or "UTC")).timestamp() / 86_400
    except ValueError:
        raise ArgumentError(f"{date!r} is not a date written as 2024-01-31") from None


def as_date(date: object) -> Any:
    if isinstance(date, str):
        return days(date)
    if isinstance(date, tuple):
        return tuple(map(days, date))
    value = as_stored(date)
    if isinstance(value, Factor):
        return np.floor(value.lookup(map(days, value.levels), np.nan))
    return np.floor(as_numbers(value))
