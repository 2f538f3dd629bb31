"""The operators between terms. This is the only module that calls formulaic.

formulaic sees placeholders alone, so it evaluates nothing.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Operator

from undue.errors import InputError
from undue.model.formula.limits import MOST_COLUMNS

_MOST_PRODUCTS = 200_000  # that one operator may form before repeats are dropped


class _LonePowerError(Exception):
    """x^2, with the term's placeholders and the power."""


def expand(skeleton: str, labels: Sequence[str]) -> list[tuple[int, ...]]:
    """`labels` are the variables for which v0, v1, ... stand."""
    parser = DefaultFormulaParser(operator_resolver=_GuardedOperators(), include_intercept=False)
    try:
        return [_places(term) for term in parser.get_terms(skeleton).root]
    except _LonePowerError as error:
        name, power = ":".join(labels[at] for at in error.args[0]), error.args[1]
        raise InputError(
            f"^ crosses terms, so {name}^{power} would mean just {name}. "
            f"For a power write I({name}^{power}), or poly({name}, {power}) for all powers up to it."
        ) from None


def _places(term: Any) -> tuple[int, ...]:
    return tuple(int(factor.expr[1:]) for factor in term.factors)


class _GuardedOperators(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Operator]:
        return [
            Operator(
                plain.symbol,
                arity=2,
                precedence=plain.precedence,
                associativity=plain.associativity,
                to_terms=partial(_cross, plain),
            )
            if plain.symbol in ("*", ":", "/", "in", "^", "**")
            else plain
            for plain in super().operators
        ]


def _cross(operator: Operator, left: Any, right: Any) -> Any:
    sizes = [len(left), len(right)]
    if not all(sizes):
        raise InputError(f"Nothing is left on one side of {operator.symbol} once terms are subtracted.")
    if operator.symbol in ("^", "**"):
        power = int(str(next(iter(right))))
        if len(left) == 1:
            raise _LonePowerError(_places(next(iter(left))), power)
        sizes = [len(left)] * power
    if prod(sizes) > _MOST_PRODUCTS or len(terms := operator.to_terms(left, right)) > MOST_COLUMNS:
        raise InputError(f"Its interactions are too many: a model may have {MOST_COLUMNS:,} columns.")
    return terms
