"""Comparisons and conditions, with R's coercions and its three truth values: TRUE, FALSE and missing."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from undue.errors import listing
from undue.files.dates import DATE, holds_dates
from undue.files.tables import is_date_column
from undue.model.formula.text import as_text, days, number_in, places_among, shared_levels
from undue.model.formula.values import (
    ArgumentError,
    Cells,
    Factor,
    as_factor,
    as_numbers,
    as_stored,
    items_of,
    level_name,
    logical,
)

Relation = Callable[[Any, Any], Any]
_MOST_LISTED = 100


def compare(relation: Relation, x: object, y: object) -> Factor:
    if isinstance(x, str | float | int) and not isinstance(y, str | float | int):
        return _compare(relation, lambda first, second: relation(second, first), y, x)
    return _compare(relation, relation, x, y)


def _compare(asked: Relation, relation: Relation, x: object, y: object) -> Factor:
    """A constant, if there is one, is `y`."""
    is_match = asked in (operator.eq, operator.ne)
    if _holds_integers(x) and (_holds_integers(y) or _is_long(y)):
        whole = _integers(y) if isinstance(y, Cells) else y
        truth = relation(_integers(x), whole)
        return logical(truth, x.blank() | (isinstance(y, Cells) and y.blank()))
    if isinstance(y := _dated((y,), x)[0], str):
        return _match(relation, _matchable(x, y), y) if is_match else _order_of_text(relation, x, y)
    if is_match and _is_text(x := _stored(x)) and isinstance(y, float | int) and y == y:
        return _match(relation, as_factor(x), y)
    if is_match and _meet_as_text(x, y := _stored(y)):
        first, second = shared_levels(as_text(x), as_text(y))
        return logical(relation(first.codes, second.codes), (first.codes < 0) | (second.codes < 0))
    left, right = as_numbers(x), as_numbers(y)
    return logical(relation(left, right), np.isnan(left) | np.isnan(right))


def _dated(constants: tuple[Any, ...], x: object) -> tuple[Any, ...]:
    """Text that is set against a column of dates, however they are stored, is a date too."""
    if not (any(isinstance(item, str) for item in constants) and isinstance(x, Cells)):
        return constants
    is_any_date = any(re.match(DATE, str(item).lower()) for item in constants)  # spares a look at the column
    if holds_dates(x.column) or (is_any_date and is_date_column(x.column)):
        zone = getattr(x.column.dtype, "tz", None)
        return tuple(days(item, zone) if isinstance(item, str) else item for item in constants)
    return constants


def _holds_integers(value: object) -> TypeGuard[Cells]:
    """These are compared as they are, since floating point would merge long IDs."""
    return isinstance(value, Cells) and value.column.dtype.kind in "iu"


def _integers(cells: Cells) -> Any:
    return cells.column.to_numpy(f"{cells.column.dtype.kind}8", na_value=0)


def _is_long(value: object) -> bool:
    return type(value) is int


def _stored(value: object) -> object:
    return as_stored(value) if isinstance(value, Cells) else value


def _is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and not value.is_logical)


def _meet_as_text(x: object, y: object) -> bool:
    """Beside numbers, a labelled column is its codes."""
    texts = [side for side in (x, y) if _is_text(side)]
    return len(texts) == 2 or any(not (isinstance(side, Factor) and side.behind) for side in texts)


def _places(factor: Factor, wanted: Iterable[Any]) -> list[int]:
    return places_among(factor.levels, factor.named(wanted))


def levels_without(x: object, constants: object) -> list[str] | None:
    """The levels of a factor or of text, if none is among the constants that it is compared with."""
    wanted = _dated(items_of(constants), x)
    if not any(isinstance(item, str) for item in wanted):
        x = _stored(x)
    elif isinstance(x, Cells) and x.column.dtype.kind in "OU":
        x = as_factor(x)
    if not isinstance(x, Factor) or (x.levels and x.is_logical) or _blank_place(wanted) >= 0:
        return None
    if any(place >= 0 for place in _places(x, wanted)):
        return None
    return [
        repr(level_name(level)) + (f" (code {level_name(x.behind[level])})" if level in x.behind else "")
        for level in x.levels[:_MOST_LISTED]
    ]


def _match(relation: Relation, factor: Factor, wanted: object) -> Factor:
    same = factor.lookup(_places(factor, [wanted]), -1)
    return logical(relation(same, 0), factor.codes < 0)


def _matchable(x: object, text: str) -> Factor:
    """Numbers or truth values never equal a word, so such a comparison is a slip."""
    factor = as_factor(x)
    are_numbers = factor.levels and all(isinstance(level, float | int) for level in factor.levels)
    if factor.levels and factor.is_logical:
        if text not in ("TRUE", "FALSE", "True", "False"):
            raise ArgumentError(f"true/false values never equal {text!r}. Compare them with TRUE or FALSE")
    elif are_numbers and number_in(text) is None:
        raise ArgumentError(f"numbers never equal the text {text!r}. If that is a column, write `{text}`")
    return factor


def _order_of_text(relation: Relation, x: object, text: str) -> Factor:
    """By the order of an ordered categorical's levels, and for text by character code."""
    factor = as_factor(x)
    if isinstance(x, Cells) and isinstance(x.column.dtype, pd.CategoricalDtype):
        places = places_among(factor.levels, [text])
        if not x.column.dtype.ordered or 0 not in places:
            raise ArgumentError(
                f"{text!r} must be a level of an ordered factor. Name the levels that you want with %in%, "
                f"from: {listing(factor.levels, 8)}"
            )
        return logical(relation(factor.codes, places.index(0)), factor.codes < 0)
    if not all(isinstance(level, str) for level in factor.levels):
        raise ArgumentError(f"numbers cannot be ordered against the text {text!r}. Leave out the quotes")
    return logical(factor.lookup((relation(level, text) for level in factor.levels), False), factor.codes < 0)


def among(x: object, choices: object) -> Factor:
    """%in% is never missing: a blank is among the choices only where they hold NA."""
    wanted = _dated(items_of(choices), x)
    if any(isinstance(item, str) or _is_long(item) for item in wanted) or _is_text(x := _stored(x)):
        factor = as_factor(x)
        return logical(factor.lookup(_places(factor, wanted), _blank_place(wanted)) >= 0, False)
    numbers = as_numbers(x)
    return logical(np.where(np.isnan(numbers), _blank_place(wanted) >= 0, np.isin(numbers, wanted)), False)


def _blank_place(items: tuple[Any, ...]) -> int:
    return next((at for at, item in enumerate(items) if item != item), -1)


def is_na(x: object) -> Factor:
    value = as_stored(x)
    return logical(value.codes < 0 if isinstance(value, Factor) else np.isnan(as_numbers(value)), False)


def connect(settled_by: bool, x: object, y: object) -> Factor:
    """One true value settles an `or`, and one false value an `and`, even where the other is missing."""
    values = np.broadcast_arrays(as_numbers(x), as_numbers(y))
    settled = np.any([np.abs(np.sign(value)) == settled_by for value in values], axis=0)
    return logical(settled == settled_by, ~settled & np.isnan(values).any(axis=0))


def as_logical(x: object) -> Factor:
    numbers = as_numbers(x)
    return logical(numbers != 0, np.isnan(numbers))


def negated(x: object) -> Factor:
    numbers = as_numbers(x)
    return logical(numbers == 0, np.isnan(numbers))


def between(x: object, left: object, right: object) -> Factor:
    return connect(False, compare(operator.ge, x, left), compare(operator.le, x, right))


def ifelse(test: object, yes: object, no: object) -> Any:
    """Text if either branch is text, truth values if both are, and otherwise numbers."""
    truth, branches = as_numbers(test), [_stored(yes), _stored(no)]
    if any(map(_is_text, branches)) or all(map(_is_blank, branches)):
        first, second = shared_levels(*map(as_text, branches))
        codes = np.where(np.isnan(truth), -1, np.where(truth, first.codes, second.codes))
        return Factor(codes, first.levels)
    chosen = np.where(np.isnan(truth), np.nan, np.where(truth, *map(as_numbers, branches)))
    is_logical = all(isinstance(branch, Factor | bool) or _is_blank(branch) for branch in branches)
    return as_logical(chosen) if is_logical else chosen


def _is_blank(value: object) -> bool:
    """NA, or text that has no value in this stretch of rows."""
    return not value.levels if isinstance(value, Factor) else isinstance(value, float) and value != value
