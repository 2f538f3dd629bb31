"""A formula's syntax tree as a response and a list of terms."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from undue.errors import InputError
from undue.files.tables import find_column
from undue.model.formula.algebra import Expansion, Term, term_label
from undue.model.formula.expressions import Call, Column, Variable, is_call
from undue.model.formula.limits import MOST_COLUMNS
from undue.model.formula.pieces import Pieces, between_terms, pieces_of
from undue.model.formula.syntax import COMPARISONS, Node, parse
from undue.model.formula.variables import read_variable
from undue.model.structure import RandomTerm, Structure

_MOST_QUOTED = 300  # characters of the formula in a message


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable
    intercept: bool
    terms: Sequence[Term]  # main effects first, as in R
    offsets: Sequence[Variable]
    removed: Sequence[Variable]  # in no term; as in R, a blank in one still makes its row missing
    notes: Sequence[str]
    mentioned: Mapping[Variable, int]  # each variable's place in the order in which they are first named
    # Absorbed effects or a baseline hazard imply a constant, so factors keep their baselines.
    constant_implied: bool = False
    times: Mapping[str, Variable] = field(default_factory=dict)  # of a survival model
    parts: Mapping[str, Formula] = field(default_factory=dict)
    groupings: Mapping[str, Term] = field(default_factory=dict)
    structure: Structure = field(default_factory=Structure)

    def variables(self, options: Mapping[str, Variable]) -> list[Variable]:
        """All that must have a value in a row that is fitted."""
        found = [self.response, *self.times.values(), *options.values()]
        for side in self, *self.parts.values():
            found += [*side.predictors, *side.offsets, *side.removed]
        return list(dict.fromkeys([*found, *(it for term in self.groupings.values() for it in term)]))

    @property
    def predictors(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def constant_columns(self) -> list[str]:
        return ["Intercept"] if self.intercept else []

    def arranged(self, term: Term, wide: Collection[Variable]) -> Term:
        """`term` as written, but with its `wide` variables in R's order, which orders the columns."""
        in_order = iter(sorted((it for it in term if it in wide), key=self.mentioned.__getitem__))
        return tuple(next(in_order) if variable in wide else variable for variable in term)


def read_formula(
    text: str,
    frame: pd.DataFrame,
    reserved: Collection[Hashable] = (),
    parts: Mapping[str, str] | None = None,
) -> Formula:
    """`.` stands for the columns of `frame` that are neither `reserved` nor used in another way.

    `parts` are further right-hand sides, such as the one for the chance of a zero.
    """
    try:
        return _read(text, frame, reserved, parts or {})
    except InputError as error:
        shown = text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}..."
        raise InputError(
            f"Cannot read the formula {shown!r}. {error}{_quoting_advice(shown, frame)}"
        ) from None


def _quoting_advice(text: str, frame: pd.DataFrame) -> str:
    for name in map(str, frame.columns):
        if re.search(r"[^\w. ]", name) and re.search(rf"(?<![`'\"]){re.escape(name)}", text):
            return f" Put the column name {name} in quotes: '{name}'."
    return ""


def _read(
    text: str, frame: pd.DataFrame, reserved: Collection[Hashable], parts: Mapping[str, str]
) -> Formula:
    pieces = pieces_of(text)
    response = read_variable(pieces.response, frame)
    if not response.columns:
        raise InputError(f"The response {response.label} uses no column. Quote a name that is a number.")
    times = {name: read_variable(node, frame) for name, node in pieces.times.items()}
    groupings, structure, sides = _structure(pieces, frame)
    sides |= {name: parse(side.removeprefix("~")) for name, side in parts.items()}
    further = {name: _side(text, node, response, frame, reserved) for name, node in sides.items()}
    taken = [*times.values(), *(it for term in groupings.values() for it in term)]
    if pieces.endogenous:
        endogenous = _side(text, pieces.endogenous, response, frame, reserved)
        taken += [*endogenous.predictors, *further["instruments"].predictors]
    reserved = {*reserved, *(column for variable in taken for column in variable.columns)}
    formula = _side(text, pieces.predictors, response, frame, reserved)
    if structure.absorbed or times:
        formula = replace(formula, intercept=False, constant_implied=True)
    if pieces.endogenous:
        structure = replace(structure, endogenous=[term_label(term) for term in endogenous.terms])
        further["instruments"] = _with_terms(formula, further["instruments"], "an instrument", offsets=[])
        formula = _with_terms(formula, endogenous, "endogenous", formula.offsets)
    return replace(formula, times=times, parts=further, groupings=groupings, structure=structure)


def _structure(pieces: Pieces, frame: pd.DataFrame) -> tuple[dict[str, Term], Structure, dict[str, Node]]:
    """The groupings, what each is for, and the further right-hand sides."""
    groupings: dict[str, Term] = {}

    def named(term: Sequence[Variable], joint: str = ":") -> str:
        label = joint.join(variable.label for variable in term)
        groupings[label] = tuple(Variable(Call("as.factor", (it.expression,)), it.label) for it in term)
        return label

    absorbed = [named([read_variable(node, frame) for node in effect], "^") for effect in pieces.absorbed]
    strata = named([read_variable(node, frame) for node in pieces.strata]) if pieces.strata else None
    sides = {"instruments": pieces.instruments} if pieces.instruments else {}
    random = []
    for bar in pieces.random:
        effects, groups = bar.operands
        sides[bar.written] = effects
        if not (nested := Expansion(lambda node: [read_variable(node, frame)]).terms(groups)):
            raise InputError(f"({bar.written}) names no column to group by, as (1 | site) does.")
        random += [RandomTerm(bar.written, named(term), bar.value == "|") for term in nested]
    return groupings, Structure(absorbed=list(dict.fromkeys(absorbed)), random=random, strata=strata), sides


def _with_terms(exogenous: Formula, first: Formula, role: str, offsets: Sequence[Variable]) -> Formula:
    """The exogenous predictors, after these terms."""
    if both := [term for term in first.terms if set(term) in map(set, exogenous.terms)]:
        raise InputError(f"{term_label(both[0])} is both {role} and an ordinary predictor. Name it once.")
    mentioned = {it: at for at, it in enumerate({**first.mentioned, **exogenous.mentioned})}
    terms = sorted([*first.terms, *exogenous.terms], key=len)
    return replace(exogenous, terms=terms, mentioned=mentioned, offsets=offsets)


def _side(
    text: str, right: Node, response: Variable, frame: pd.DataFrame, reserved: Collection[Hashable]
) -> Formula:
    """One right-hand side."""
    _refuse_hidden_sum(right)

    def read(node: Node) -> list[Variable]:
        if node.kind == "dot":
            return [
                Variable(Column(name), str(name)) for name in _others(frame, {*response.columns, *reserved})
            ]
        return [read_variable(node, frame)]

    expansion = Expansion(read, variables={response: 0})
    terms = expansion.terms(right)
    if crossed := [term for term in terms if len(term) > 1 and any(map(_is_offset, term))]:
        raise InputError(f"An offset cannot be part of an interaction, as in {term_label(crossed[0])}.")
    if (response,) in terms:
        raise InputError(f"{response.label} is both the response and a predictor.")
    used = {response, *(variable for term in terms for variable in term)}
    unused = [variable for variable in expansion.variables if variable not in used]
    if subtracted := list(filter(_is_offset, unused)):
        raise InputError(f"{subtracted[0].label} cannot be subtracted. Put the sign inside: + offset(-x).")
    # y ~ . - z asks for a model that has nothing to do with z.
    removed = [] if any(node.kind == "dot" for node in between_terms(right)) else unused
    notes = [
        f"{variable.label} is not in the model, since - removes a term. For a difference, write I(a - b)."
        for variable in removed
    ]
    offsets = [term[0] for term in terms if _is_offset(term[0])]
    terms = [term for term in terms if not _is_offset(term[0])]
    return Formula(text, response, expansion.intercept, terms, offsets, removed, notes, expansion.variables)


def _refuse_hidden_sum(right: Node) -> None:
    """R reads x + age > 65 as the one term (x + age) > 65, which is seldom what was meant."""
    waiting: list[tuple[Node, Node | None]] = [(right, None)]  # each node, and the condition that it is in
    while waiting:
        node, condition = waiting.pop()
        if condition and node.is_infix("+"):
            raise InputError(
                f"{condition.value} binds more loosely than +, so all of {condition.written} would be one "
                "term. Put the condition inside I(): x + I(age > 65)."
            )
        if node.kind == "operator":
            condition = condition or (node if node.value in (*COMPARISONS, "!", "&", "&&") else None)
            waiting += [(operand, condition) for operand in node.operands]


def _others(frame: pd.DataFrame, used: Collection[Hashable]) -> list[Hashable]:
    others = [name for name in frame.columns if name not in used]
    for name in frame.columns[frame.columns.duplicated()].intersection(others):
        find_column(frame, name)  # refuses a name that two columns share
    if not 0 < len(others) <= MOST_COLUMNS:
        raise InputError(
            f". stands for {len(others):,} other columns, and must stand for 1 to {MOST_COLUMNS:,}."
        )
    return others


def _is_offset(variable: Variable) -> bool:
    return is_call(variable.expression, "offset")
