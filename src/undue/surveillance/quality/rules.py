"""The user's rules between indicators, such as confirmed <= tested."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.errors import InputError, listing
from undue.model.formula.evaluation import Stretch, WholeTable, learn_transforms
from undue.model.formula.syntax import parse
from undue.model.formula.values import Factor
from undue.model.formula.variables import read_expression
from undue.surveillance.panel import Bools, Panel

EXAMPLE = "confirmed <= tested"


@dataclass(frozen=True, eq=False)
class Rule:
    text: str
    indicators: tuple[int, ...]  # the positions of those that it names
    broken: Bools  # (U, T); a rule that a blank leaves undecided is not broken


def rule_texts(rule: object) -> tuple[str, ...]:
    """The option `rule`, which is one rule or several, as a tuple."""
    texts = [] if rule is None else [rule] if isinstance(rule, str) else rule
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"rule is {rule!r}. Give text such as {EXAMPLE!r}, or a list of such rules.")
    return tuple(dict.fromkeys(texts))


def read_rules(texts: Sequence[str], panels: Sequence[Panel]) -> list[Rule]:
    """Each rule, tried on every unit and period. It may name the indicators and the covariates."""
    if not texts:
        return []
    grids = {**panels[0].covariates, **{panel.indicator: panel.cases for panel in panels}}
    frame = pd.DataFrame({name: grid.ravel() for name, grid in grids.items()}, copy=False)
    names = [str(name) for name in frame]
    return [_read(part, frame, panels) for text in texts for part in _conditions(text, names)]


def _conditions(text: str, names: Sequence[str]) -> list[str]:
    """Those that & joins, each a rule of its own: so only the indicators of the one that fails are blamed."""
    try:
        tree = parse(_with_names_quoted(text, names))
    except InputError:
        return [text]  # for `_read` to refuse
    while tree.is_parenthesised:
        tree = tree.operands[0]
    if not tree.is_infix("&", "&&"):
        return [text]
    return [part for operand in tree.operands for part in _conditions(operand.written, names)]


def _read(text: str, frame: pd.DataFrame, panels: Sequence[Panel]) -> Rule:
    names = [panel.indicator for panel in panels]
    try:
        variable = read_expression(_with_names_quoted(text, [str(name) for name in frame]), frame)
        rows = Stretch(frame)
        holds = rows.value(variable, learn_transforms(WholeTable(rows), [variable]))
    except InputError as error:
        raise InputError(
            f"The rule {text!r} cannot be used. {error} A rule may name the indicators that are screened "
            f"({listing(map(repr, names))}); add another with --cases."
        ) from None
    named = tuple(names.index(str(column)) for column in variable.columns if column in names)
    if not (named and isinstance(holds, Factor) and list(holds.levels) == [False, True]):
        raise InputError(f"The rule {text!r} is not a condition on an indicator. Write one like {EXAMPLE!r}.")
    reported = np.any([panels[one].reported for one in named], axis=0)
    return Rule(text, named, (holds.codes == 0).reshape(reported.shape) & reported)


def _with_names_quoted(text: str, names: Sequence[str]) -> str:
    """Put backticks round the unquoted names that hold punctuation, such as Cases (RDT) <5y."""
    awkward = [name for name in names if re.search(r"[^\w ]|^\d", name) and "`" not in name]
    if not awkward:
        return text
    spelled = (r"\s+".join(map(re.escape, name.split())) for name in sorted(awkward, key=len, reverse=True))
    pattern = rf"""(?<!\w)({"|".join(spelled)})(?!\w)|`[^`]*`|"[^"]*"|'[^']*'"""
    return re.sub(pattern, lambda found: f"`{found[1]}`" if found[1] else found[0], text, flags=re.IGNORECASE)
