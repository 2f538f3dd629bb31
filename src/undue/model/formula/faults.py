"""Which rows are complete, and the errors for a term that has no value in one, or names no level."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import InputError, in_rows, listing
from undue.model.formula.evaluation import Learned, Stretch
from undue.model.formula.expressions import NA, Call, Column, Variable, calls_in, is_call, parts
from undue.model.formula.logic import levels_without
from undue.model.formula.terms import Formula
from undue.model.formula.values import Factor, is_missing, items_of, level_name

Unmatched = Mapping[tuple[str, str], Sequence[str]]  # the levels, by the term and the values that it names


def complete_rows(rows: Stretch, formula: Formula, options: Mapping[str, Variable], learned: Learned) -> Any:
    """A row is incomplete only where a cell is blank: log(-1) is a mistake, and must not drop it silently."""
    complete = np.ones(len(rows.frame), bool)
    if not isinstance(rows.groups, int):
        complete &= rows.groups < rows.group_count - 1
    faults = []
    for variable in formula.variables(options):
        value = rows.value(variable, learned)
        lacking = is_missing(value)
        if not lacking.any():
            continue
        if isinstance(variable.expression, Call):
            blank = _left_blank(rows, variable, learned)
        else:
            blank = np.isnan(value) if isinstance(value, np.ndarray) else lacking
        complete &= ~(lacking & blank)
        faults.append((variable, lacking))
    if faults and "weights" in options:  # a weight of 0 is how a user sets such a row aside
        unweighted = rows.numbers_of(options["weights"], learned) == 0
        complete &= ~(unweighted & np.any([lacking for _, lacking in faults], axis=0))
    for variable, lacking in faults:
        if (lacking & complete).any():
            raise _no_value(rows, variable, learned, lacking & complete)
    return complete


def unmatched_levels(rows: Stretch, variables: Iterable[Variable], learned: Learned) -> Unmatched:
    """Each comparison of a factor with values that are none of its levels in these rows."""
    found = {}
    for variable in variables:
        for call in calls_in(variable.expression, "==", "!=", "%in%"):
            if np.any(rows.evaluate(call, learned).codes == (call.function != "!=")):
                continue
            sides = [rows.evaluate(side, learned) for side in call.arguments]
            for x, constants in (sides, sides[::-1]):
                is_constant = isinstance(constants, str | float | int | tuple)
                if is_constant and (levels := levels_without(x, constants)) is not None:
                    found[variable.label, listing(map(_as_written, items_of(constants)))] = levels
    return found


def _as_written(constant: object) -> str:
    return repr(constant) if isinstance(constant, str) else level_name(constant)


def refuse_unmatched(stretches: Sequence[Unmatched]) -> None:
    """One stretch may well lack a level. If all do, the comparison is a slip."""
    for key in stretches[0]:
        levels = dict.fromkeys(level for found in stretches for level in found.get(key, ()))
        if levels and all(key in found for found in stretches):
            raise InputError(
                f"In {key[0]}, no level equals {key[1]}, so the comparison is the same in every row. "
                f"The levels are {listing(levels, 8)}."
            )


def _left_blank(rows: Stretch, variable: Variable, learned: Learned) -> Any:
    """The rows with a blank in one of the variable's columns, or to which its ifelse() gives NA."""
    blank = np.zeros(len(rows.frame), bool)
    for part in parts(variable.expression):
        if isinstance(part, Column):
            blank |= rows.evaluate(part, learned).blank()
        elif is_call(part, "ifelse") and NA in part.arguments[1:]:
            test, yes, no = part.arguments
            blank |= np.where(rows.numbers(test, learned), yes == NA, no == NA)
    return blank


def _no_value(rows: Stretch, variable: Variable, learned: Learned, at: Any) -> InputError:
    value = rows.value(variable, learned)
    state = "infinite" if isinstance(value, np.ndarray) and np.isinf(value[at]).all() else "undefined"
    message = f"{variable.label} is {state} in {in_rows(rows.frame.index[at])}"
    remedy = "Correct those rows or leave them out."
    if isinstance(variable.expression, Call) and len(variable.columns) == 1:
        name = variable.columns[0]
        found = pd.unique(rows.frame[name][at])
        message += f" where {name} is {listing(map(level_name, found[:4].tolist()), 3)}"
        logged = calls_in(variable.expression, "log", "log2", "log10")
        if logged and list(found) == [0] and not calls_in(variable.expression, "offset"):
            remedy = f"Try log1p({name})."
        elif isinstance(value, Factor):
            remedy = "Give levels or breaks that cover every value."
    return InputError(f"{message}. {remedy}")
