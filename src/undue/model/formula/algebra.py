"""The operators between terms: Wilkinson and Rogers's notation, in the order that R's terms.formula gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from undue.errors import InputError
from undue.model.formula.expressions import Variable
from undue.model.formula.limits import DEEPEST, MOST_COLUMNS
from undue.model.formula.syntax import Node

Term: TypeAlias = tuple[Variable, ...]
_Places: TypeAlias = tuple[int, ...]  # a term's variables, by number, in the order written
_Terms: TypeAlias = dict[frozenset[int], _Places]  # an ordered set, in which a:b and b:a are one term

_SUMS = ("+", "-")
_PRODUCTS = ("*", ":", "/", "%in%", "^")
_MOST_WORK = 3_000_000  # variables handled in all, counting those of repeated terms


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


@dataclass
class Expansion:
    """The right side of one formula as a list of terms."""

    read: Callable[[Node], Sequence[Variable]]  # one variable, or those for which `.` stands
    intercept: bool = True
    variables: dict[Variable, int] = field(default_factory=dict)  # numbered as they are first named
    _work: int = 0

    def terms(self, node: Node) -> list[Term]:
        """Main effects first, then pairs, and so on."""
        found = sorted(self._expand(node, True, 0).values(), key=len)
        variables = list(self.variables)
        return [tuple(variables[at] for at in places) for places in found]

    def _expand(self, node: Node, adding: bool | None, depth: int) -> _Terms:
        """`adding` says whether a 1 here adds the intercept or removes it. In a product it is None."""
        if depth > DEEPEST:
            raise InputError(f"It has more than {DEEPEST} operations inside one another.")
        # A long sum leans far to the left, so that side is walked by a loop.
        steps = []
        while node.is_infix(*_SUMS, *_PRODUCTS):
            steps.append((node, adding))
            node, adding = node.operands[0], adding if node.value in _SUMS else None
        terms = self._operand(node, adding, depth + 1)
        for step, adding in reversed(steps):
            if step.value == "^":
                terms = self._power(terms, step.operands[1])
            elif step.value == "+":
                terms = self._extended(terms, self._expand(step.operands[1], adding, depth + 1).values())
            elif step.value == "-":
                for term in self._expand(step.operands[1], _opposite(adding), depth + 1):
                    terms.pop(term, None)
            else:
                terms = self._product(step.value, terms, self._expand(step.operands[1], None, depth + 1))
        return terms

    def _operand(self, node: Node, adding: bool | None, depth: int) -> _Terms:
        if node.kind == "number":
            if adding is None or float(node.value) not in (0, 1):
                raise InputError(
                    f"The number {node.value} cannot be a term there. Put arithmetic inside I(): I(x / 100)."
                )
            self.intercept = adding == (float(node.value) == 1)
            return {}
        if node.is_parenthesised or (node.kind, node.value) == ("operator", "+"):
            return self._expand(node.operands[0], adding, depth)
        if (node.kind, node.value) == ("operator", "-"):
            self._expand(node.operands[0], _opposite(adding), depth)
            return {}
        places = ((self.variables.setdefault(it, len(self.variables)),) for it in self.read(node))
        return self._extended({}, places)

    def _product(self, sign: str, left: _Terms, right: _Terms) -> _Terms:
        if not left or not right:
            raise InputError(f"Nothing is left on one side of {sign} once terms are subtracted.")
        match sign:
            case ":":
                return self._extended({}, _crossed(left.values(), right.values()))
            case "*":
                both = self._extended(dict(left), right.values())
                return self._extended(both, _crossed(left.values(), right.values()))
            case "/":
                return self._extended(left, _crossed([_joined(left)], right.values()))
        return self._extended({}, _crossed([_joined(right)], left.values()))

    def _power(self, terms: _Terms, exponent: Node) -> _Terms:
        power = float(exponent.value) if exponent.kind == "number" else 0.0
        if len(terms) == 1:
            name = term_label(tuple(list(self.variables)[at] for at in _joined(terms)))
            raise InputError(
                f"^ crosses terms, so {name}^{exponent.written} would mean just {name}. For a power write "
                f"I({name}^{exponent.written})"
                + (f", or poly({name}, {power:g}) for all powers up to it." if power > 1 else ".")
            )
        if power < 1 or not power.is_integer():
            raise InputError(f"^ crosses terms, so it needs a whole number, not {exponent.written}.")
        crossed = terms
        for _ in range(min(int(power), max(len(terms), 2)) - 1):  # a higher power adds nothing
            crossed = self._product(":", terms, crossed)
        return crossed

    def _extended(self, terms: _Terms, more: Iterable[_Places]) -> _Terms:
        """`terms`, changed in place."""
        for places in more:
            if (key := frozenset(places)) not in terms:
                terms[key] = tuple(dict.fromkeys(places))
            self._work += len(places) + 4
            if len(terms) > MOST_COLUMNS or self._work > _MOST_WORK:
                raise InputError(f"Its terms are too many: a model may have {MOST_COLUMNS:,} columns.")
        return terms


def _opposite(adding: bool | None) -> bool | None:
    return None if adding is None else not adding


def _crossed(left: Iterable[_Places], right: Iterable[_Places]) -> Iterable[_Places]:
    return (first + second for first in left for second in right)


def _joined(terms: _Terms) -> _Places:
    return tuple(dict.fromkeys(at for places in terms.values() for at in places))
