"""Calls that look row-wise but depend on the whole table, rewritten so that they say so.

as.numeric(factor(dose)) numbers the levels, and one partition may lack some. Its factor is therefore wrapped
in "all levels", which is learned from every row, as a mean is.
"""

from dataclasses import replace

import pandas as pd

from undue.errors import InputError
from undue.files.labels import codes_behind
from undue.model.formula.expressions import Call, Column, Constant, Expression, is_call, parts
from undue.model.formula.limits import DEEPEST

ALL_LEVELS, USED_LEVELS = "all levels", "used levels"  # the second leaves out those that no row has
_MAKE_FACTORS = ("factor", "as.factor", "C", "relevel", "interaction", "addNA")


def rewritten(call: Call, frame: pd.DataFrame) -> Call:
    if not call.arguments:
        return call
    first, *others = call.arguments
    match call.function:
        case "as.numeric" | "as.integer" if _is_factor(first, frame) and not _has_codes(first, frame):
            return Call("level number", (_with_levels(first),))
        case "as.character" if is_call(first, "addNA"):
            return replace(call, arguments=first.arguments)  # the level NA is a blank again
        case "interaction" | "addNA":
            return replace(call, arguments=tuple(map(_with_levels, call.arguments)))
        case "factor" if _is_given(call.argument(2, "labels")) and not _is_given(call.argument(1, "levels")):
            return replace(call, arguments=(Call(USED_LEVELS, (first,)), *others))
        case "relevel" if _is_number(others[0]) and not _is_numeric_column(first, frame):
            return Call("relevel", (_with_levels(first), Call("contr.treatment", (), (("base", others[0]),))))
        case "C" if _counts_levels(call):
            return replace(call, arguments=(_with_levels(first), *others))
        case "cut" if _is_number(others[0]):
            if len(list(parts(first))) > 10 * DEEPEST:  # it is named twice, so nesting doubles its size
                raise InputError("A term has too many calls of cut() inside one another.")
            return replace(call, arguments=(first, Call("equal breaks", (first, others[0])), *others[1:]))
        case "ifelse" if any(_is_factor(branch, frame) for branch in others):
            raise InputError(
                "In R, ifelse() turns a factor into its level numbers. Say which you mean: "
                "put the factor inside as.character() or as.numeric()."
            )
    return call


def _is_given(argument: Expression | None) -> bool:
    return argument not in (None, Constant(None))


def _is_number(expression: Expression) -> bool:
    return isinstance(expression, Constant) and isinstance(expression.value, float)


def _is_numeric_column(expression: Expression, frame: pd.DataFrame) -> bool:
    is_plain = isinstance(expression, Column) and frame[expression.label].dtype.kind in "iuf"
    return is_plain or _has_codes(expression, frame)


def _has_codes(expression: Expression, frame: pd.DataFrame) -> bool:
    """A labelled column from Stata or SPSS has numbers of its own."""
    return isinstance(expression, Column) and bool(codes_behind(frame[expression.label]))


def _counts_levels(call: Call) -> bool:
    return "base" in dict(call.keywords) or is_call(call.argument(1, "contrasts"), "contr.treatment")


def _is_factor(expression: Expression, frame: pd.DataFrame) -> bool:
    """In R's sense, in which text and truth values are not."""
    match expression:
        case Column(label):
            return isinstance(frame[label].dtype, pd.CategoricalDtype)
        case Call("I", (inner,)):
            return _is_factor(inner, frame)
        case Call("cut"):
            return expression.argument(2, "labels") != Call("FALSE", ())
    return is_call(expression, *_MAKE_FACTORS)


def _with_levels(factor: Expression) -> Call:
    return Call(USED_LEVELS if _drops_unused(factor) else ALL_LEVELS, (factor,))


def _drops_unused(factor: Expression) -> bool:
    """factor() keeps only the levels that occur, unless it is told which to keep."""
    if is_call(factor, "I", "relevel", "as.factor"):
        return _drops_unused(factor.arguments[0])
    return is_call(factor, "factor") and not _is_given(factor.argument(1, "levels"))
