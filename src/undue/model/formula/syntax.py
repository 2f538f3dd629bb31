"""The text of a formula, or of a lone expression, as a tree. It knows nothing of any table, and runs nothing.

The parser is Pratt's (top-down operator precedence), and the precedence is that of R's ?Syntax.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from undue.errors import InputError
from undue.model.formula.limits import DEEPEST, MOST_CHARACTERS

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

# How tightly each operator binds. Python's // and % have the place that Python gives them.
_INFIX = {
    "~": 1,
    **dict.fromkeys(["|", "||"], 2),
    **dict.fromkeys(["&", "&&"], 3),
    **dict.fromkeys(COMPARISONS, 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/", "//", "%"], 7),
    **dict.fromkeys(["%in%", "%%", "%/%"], 8),
    ":": 9,
    "^": 11,
}
_PREFIX = {"!": 4, "~": 4, "+": 10, "-": 10}  # before a condition, ~ is NumPy's "not"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True, eq=False)
class Node:
    """One of these kinds:

    number, name, text  a leaf; `value` is without its quotes
    dot                 the lone `.`
    operator            `value` is the sign, with one operand or two
    brackets            `value` is ( or {, with one operand
    call                `value` is the function; a list in Python's style is a call of c
    """

    kind: str
    value: str
    whole: str = field(repr=False)  # the text that was parsed
    span: slice = field(repr=False)
    operands: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def written(self) -> str:
        return " ".join(self.whole[self.span].split())

    @property
    def is_parenthesised(self) -> bool:
        return self.kind == "brackets" and self.value == "("

    def is_infix(self, *signs: str) -> bool:
        return self.kind == "operator" and len(self.operands) == 2 and self.value in signs


@lru_cache(256)  # a loop over many small tables repeats its formula
def parse(text: str) -> Node:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"It is longer than the limit of {MOST_CHARACTERS:,} characters.")
    parser = _Parser(text, list(_tokens(text)))
    tree = parser.expression(0, 0)
    parser.expect("")
    return tree


def with_response(formula: str, response: str) -> str:
    tilde = next(token for token in _tokens(formula) if (token.kind, token.value) == ("symbol", "~"))
    return f"{response} {formula[tilde.start :]}"


class _Token(NamedTuple):
    kind: str  # "number", "name", "text", "dot" or "symbol"; the end of the text is the symbol ""
    value: str
    start: int
    stop: int


_WORD = r"[^\s!-\-/:-@\[-^`{-~]++"  # anything but space and ASCII punctuation; dots and underscores belong
_TOKEN = re.compile(
    rf"""(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))L?(?![ ]*+{_WORD})
      | (?P<dot>\.)(?!{_WORD})
      | (?P<name>{_WORD}(?:[ ]++{_WORD})*)
      | `(?P<quoted>[^`]*)`
      | "(?P<double>[^"]*)" | '(?P<single>[^']*)'
      | (?P<symbol>%[a-z/*]*%|\*\*|//|::|[=!<>]=|&&|\|\||\S)""",
    re.VERBOSE,
)
_KINDS = {"quoted": "name", "double": "text", "single": "text"}


def _tokens(text: str) -> Iterator[_Token]:
    """Words with only spaces between them make one name, since nothing else could be meant."""
    for found in _TOKEN.finditer(text):
        group = str(found.lastgroup)
        if found[0] in ("`", "'", '"'):
            raise InputError(f"A quote {found[0]} is opened and never closed.")
        yield _Token(_KINDS.get(group, group), "^" if found[0] == "**" else found[group], *found.span())
    yield _Token("symbol", "", len(text), len(text))


@dataclass
class _Parser:
    text: str
    tokens: list[_Token]
    at: int = 0

    def expression(self, floor: int, depth: int) -> Node:
        """The longest expression from here whose operators all bind more tightly than `floor`."""
        if depth > DEEPEST:
            raise InputError(f"It has more than {DEEPEST} operations inside one another.")
        start = self.tokens[self.at].start
        left = self._operand(depth + 1)
        while (binding := _INFIX.get(sign := self._symbol(), 0)) > floor:
            if sign in COMPARISONS and left.is_infix(*COMPARISONS):
                raise InputError(
                    f"Comparisons cannot be chained after {left.written}. Join them with &: a < b & b < c."
                )
            self.at += 1
            # Only ^ groups from the right.
            right = self.expression(binding - 1 if sign == "^" else binding, depth + 1)
            left = self._node("operator", sign, start, (left, right))
        return left

    def expect(self, symbol: str) -> None:
        if self._take(symbol):
            return
        token = self.tokens[self.at]
        if self._symbol() == "":
            raise InputError(f"A closing {symbol} is missing.")
        if self._symbol() in _CLOSERS.values():
            raise InputError(f"The bracket {token.value} closes nothing.")
        if token.kind != "symbol" or token.value in "({!":
            raise InputError(f"An operator is missing before {self._place()}.")
        advice = {"=": " To compare, write ==.", "$": " Write the column's name alone."}.get(token.value, "")
        raise InputError(f"{self._place()} has no meaning there.{advice}")

    def _operand(self, depth: int) -> Node:
        token = self.tokens[self.at]
        if token.kind == "symbol" and token.value not in _PREFIX and token.value not in _CLOSERS:
            raise InputError(f"Each operator needs a term on both sides; none comes before {self._place()}.")
        self.at += 1
        if token.kind == "name":
            return self._name_or_call(token, depth)
        if token.kind != "symbol":
            return self._node(token.kind, token.value, token.start)
        if token.value in _PREFIX:
            return self._node(
                "operator", token.value, token.start, (self.expression(_PREFIX[token.value], depth),)
            )
        items, keywords = self._arguments(_CLOSERS[token.value], depth)
        if keywords:
            raise InputError(f"{keywords[0][0]} = has no meaning outside a function. To compare, write ==.")
        if token.value == "[" or len(items) != 1:
            return self._node("call", "c", token.start, items)
        return self._node("brackets", token.value, token.start, items)

    def _name_or_call(self, token: _Token, depth: int) -> Node:
        name = token.value
        if self._symbol() == "::" and self.tokens[self.at + 1].kind == "name":
            name += f"::{self.tokens[self.at + 1].value}"
            self.at += 2
        if self._take("("):
            return self._node("call", name, token.start, *self._arguments(")", depth))
        return self._node("name", name, token.start)

    def _arguments(self, closer: str, depth: int) -> tuple[tuple[Node, ...], tuple[tuple[str, Node], ...]]:
        unnamed, named = [], []
        while self._symbol() not in (closer, ""):
            token = self.tokens[self.at]
            if token.kind == "name" and self._symbol(1) == "=":
                self.at += 2
                named.append((token.value, self.expression(0, depth)))
            else:
                unnamed.append(self.expression(0, depth))
            if not self._take(","):
                break
        self.expect(closer)
        return tuple(unnamed), tuple(named)

    def _symbol(self, ahead: int = 0) -> str:
        """The coming token if it is a symbol, and otherwise its kind."""
        token = self.tokens[self.at + ahead]
        return token.value if token.kind == "symbol" else token.kind

    def _take(self, symbol: str) -> bool:
        if found := self._symbol() == symbol:
            self.at += 1
        return found

    def _place(self) -> str:
        token = self.tokens[self.at]
        return "the end" if self._symbol() == "" else f"{token.value!r} (character {token.start + 1})"

    def _node(
        self,
        kind: str,
        value: str,
        start: int,
        operands: tuple[Node, ...] = (),
        keywords: tuple[tuple[str, Node], ...] = (),
    ) -> Node:
        return Node(kind, value, self.text, slice(start, self.tokens[self.at - 1].stop), operands, keywords)
