"""What one variable, such as log(rain + 1), computes: columns, constants and calls of listed functions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

from undue.engine.arrays import Floats


@dataclass(frozen=True)
class Column:
    label: Hashable


@dataclass(frozen=True)
class Constant:
    """TRUE, FALSE and NA are calls instead, since Python holds True equal to 1, and NaN to nothing."""

    value: float | str | None


@dataclass(frozen=True, eq=False)
class Given:
    """An array that the caller passed in place of a column."""

    values: Floats


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return (*self.arguments, *dict(self.keywords).values())

    def argument(self, place: int, name: str) -> Expression | None:
        return self.arguments[place] if place < len(self.arguments) else dict(self.keywords).get(name)


Expression: TypeAlias = Column | Constant | Given | Call

NA = Call("NA", ())


@dataclass(frozen=True)
class Variable:
    """An expression, under the name that the user wrote."""

    expression: Expression
    label: str = field(compare=False)

    @property
    def columns(self) -> list[Hashable]:
        return list(dict.fromkeys(part.label for part in parts(self.expression) if isinstance(part, Column)))


def parts(expression: Expression) -> Iterator[Expression]:
    """Every node of the tree, each after those inside it."""
    if isinstance(expression, Call):
        for inner in expression.inputs:
            yield from parts(inner)
    yield expression


def is_call(expression: Expression | None, *functions: str) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function in functions


def calls_in(expression: Expression, *functions: str) -> list[Call]:
    """The calls of these functions, the inner ones first."""
    return [part for part in parts(expression) if is_call(part, *functions)]
