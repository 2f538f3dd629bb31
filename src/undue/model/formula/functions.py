"""Every function that a formula may call. Nothing outside these tables can run."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from undue.engine.families import Floats
from undue.errors import InputError, unknown
from undue.model.formula.transforms import LEARNED
from undue.model.formula.values import (
    ArgumentError,
    Basis,
    Factor,
    as_factor,
    as_numbers,
    as_stored,
    level_name,
    logical,
    number_list,
    recoded,
    whole_number,
)


def _of_one(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x: function(as_numbers(x))


def _of_two(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda x, y: function(as_numbers(x), as_numbers(y))


def _log(x: object, base: object = None) -> Floats:
    return np.log(as_numbers(x)) if base is None else np.log(as_numbers(x)) / np.log(as_numbers(base))


def _power(x: Floats, y: Floats) -> Floats:
    # NaN^0 is 1 in floating point, which would bring a missing row back.
    return x ** float(y) if not y.ndim and y else np.where(np.isnan(x + y), np.nan, x**y)


def _listed(*items: object) -> tuple[Any, ...]:
    if not all(isinstance(item, float | int | str) for item in items):
        raise ArgumentError("a list holds numbers or quoted text")
    return items


def _among(x: object, choices: object) -> Factor:
    factor = as_factor(x)
    wanted = set(map(level_name, _listed(*choices) if isinstance(choices, tuple) else _listed(choices)))
    return logical(
        factor.lookup((level_name(level) in wanted for level in factor.levels), False), factor.codes < 0
    )


def _compare(relation: Callable[[Any, Any], Any], x: object, y: object) -> Factor:
    if relation in (operator.eq, operator.ne) and (isinstance(x, str) or isinstance(y, str)):
        same = _among(y, x) if isinstance(x, str) else _among(x, y)
        return logical(relation(same.codes, 1), same.codes < 0)
    first, second = as_numbers(x), as_numbers(y)
    return logical(relation(first, second), np.isnan(first) | np.isnan(second))


def _connect(settled_by: bool, *conditions: object) -> Factor:
    """One true value settles an `or`, and one false value an `and`, even where the others are missing."""
    values = np.broadcast_arrays(*map(as_numbers, conditions))
    settled = np.any([np.abs(np.sign(value)) == settled_by for value in values], axis=0)
    return logical(settled == settled_by, ~settled & np.isnan(values).any(axis=0))


def _ifelse(test: object, yes: object, no: object) -> Floats:
    truth = as_numbers(test)
    return np.where(np.isnan(truth), np.nan, np.where(truth, as_numbers(yes), as_numbers(no)))


def _factor(x: object, contrasts: object = None, *, levels: object = None, ref: object = None) -> Factor:
    """`contrasts` is what Treatment() returns: the baseline."""
    factor = as_factor(x)
    if levels is not None:
        wanted = dict.fromkeys(
            map(level_name, _listed(*levels) if isinstance(levels, tuple) else _listed(levels))
        )
        factor = recoded(Factor(factor.codes, [level_name(level) for level in factor.levels]), list(wanted))
    chosen = _listed(*(level for level in (ref, contrasts, factor.reference) if level is not None))
    return replace(factor, reference=chosen[0] if chosen else None)


def _cut(x: object, breaks: object, *, right: object = True, include_lowest: object = False) -> Factor:
    values, edges = as_numbers(x), np.unique(number_list(breaks, "breaks"))
    if len(edges) < 2:
        raise ArgumentError("give the breaks themselves, as in c(0, 10, Inf)")
    codes = np.searchsorted(edges, values, side="left" if right is True else "right") - 1
    if include_lowest is True:
        codes = np.where((values == edges[0]) | (values == edges[-1]), codes.clip(0, len(edges) - 2), codes)
    pattern = "({:g},{:g}]" if right is True else "[{:g},{:g})"
    return Factor(
        np.where(codes < len(edges) - 1, codes, -1), [pattern.format(*ends) for ends in pairwise(edges)]
    )


def _interaction(x: object, y: object) -> Factor:
    first, second = as_factor(x), as_factor(y)
    width = len(second.levels)
    pairs = as_factor(
        np.where((first.codes < 0) | (second.codes < 0), np.nan, first.codes * width + second.codes)
    )
    names = [
        f"{level_name(first.levels[int(pair // width)])}.{level_name(second.levels[int(pair % width)])}"
        for pair in pairs.levels
    ]
    return recoded(Factor(pairs.codes, names), sorted(set(names)))


_UNARY = (
    "log1p", "log2", "log10", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign", "floor", "ceil",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh",
)  # fmt: skip
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
}
_RELATIONS = {
    "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip

# Each row's value depends on that row alone.
ROW_WISE: dict[str, Callable[..., Any]] = {
    **{name: _of_one(getattr(np, name)) for name in _UNARY},
    **{sign: _of_two(function) for sign, function in _ARITHMETIC.items()},
    **{sign: partial(_compare, relation) for sign, relation in _RELATIONS.items()},
    "%%": _of_two(np.mod),
    "%/%": _of_two(np.floor_divide),
    "%in%": _among,
    "&": partial(_connect, False),
    "|": partial(_connect, True),
    "!": lambda x: _compare(operator.eq, x, 0),
    "log": _log,
    "logit": _of_one(lambda p: np.log(p) - np.log1p(-p)),
    "round": lambda x, digits=0: np.round(as_numbers(x), whole_number(digits, "digits", -15, 15)),
    "pmin": lambda x, *others: reduce(np.minimum, map(as_numbers, (x, *others))),
    "pmax": lambda x, *others: reduce(np.maximum, map(as_numbers, (x, *others))),
    "ifelse": _ifelse,
    "I": lambda x: as_stored(x),
    "as.numeric": lambda x: as_numbers(x),
    "offset": lambda x: as_numbers(x),
    "cbind": _of_two(lambda successes, failures: Basis(np.array(np.broadcast_arrays(successes, failures)))),
    "c": _listed,
    "C": _factor,
    "relevel": lambda x, ref: _factor(x, ref=ref),
    "Treatment": lambda reference=None, *, base=None: base if reference is None else reference,
    "cut": _cut,
    "interaction": _interaction,
}
_SYNONYMS = {
    "factor": "C", "as.factor": "C", "contr.treatment": "Treatment", "ceiling": "ceil", "qlogis": "logit",
    "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arcsinh": "asinh", "absolute": "abs", "power": "^",
    "minimum": "pmin", "maximum": "pmax", "where": "ifelse",
}  # fmt: skip
_NEAREST = {**dict.fromkeys(["cr", "cs", "rcs", "s"], "ns"), "standardize": "scale"}  # from other packages


def known_name(name: str) -> str:
    """The name under which a function is listed. NumPy's spellings, such as np.log, are accepted too."""
    plain = name.removeprefix("np.").removeprefix("numpy.")
    plain = _SYNONYMS.get(plain, plain)
    if plain in _NEAREST:
        raise InputError(f"There is no formula function {name!r}. The nearest is {_NEAREST[plain]}().")
    if plain not in ROW_WISE and plain not in LEARNED:
        named = ["log", "sqrt", "I", "C", "factor", "offset", *LEARNED, *filter(str.isidentifier, ROW_WISE)]
        raise unknown("formula function", name, named)
    return plain
