"""The text of one variable, such as log(rain + 1), as a tree.

Python's parser gives the structure and nothing is ever executed: a tree holds only columns, constants and
calls of the functions that `functions` lists.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from undue.engine.families import Floats
from undue.errors import InputError
from undue.files.tables import find_column
from undue.model.formula.functions import known_name

DEEPEST = 100  # calls and operators inside one another


@dataclass(frozen=True)
class Column:
    label: Hashable


@dataclass(frozen=True)
class Constant:
    value: Any  # a number, a truth value, text, or a tuple of these


@dataclass(frozen=True, eq=False)
class Given:
    """An array that the caller passed in place of a column."""

    values: Floats


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()


Expression: TypeAlias = Column | Constant | Given | Call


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
        for inner in (*expression.arguments, *dict(expression.keywords).values()):
            yield from parts(inner)
    yield expression


class Token(NamedTuple):
    kind: str  # "number", "name", "text" or "symbol"
    value: str
    source: str  # as written, with the space before it


_WORD = r"[^\s!-\-/:-@\[-^`{-~]+"  # anything but space and ASCII punctuation; dots and underscores belong
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!\s*{_WORD})
      | (?P<dot>\.)(?!{_WORD})
      | (?P<name>{_WORD}(?:[ ]+{_WORD})*)
      | `(?P<quoted>[^`]*)`
      | "(?P<double>[^"]*)" | '(?P<single>[^']*)'
      | (?P<symbol>%in%|%/%|%%|\*\*|//|[=!<>]=|&&|\|\||\S))""",
    re.VERBOSE,
)
_KINDS = {"dot": "symbol", "quoted": "name", "double": "text", "single": "text"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def tokenize(text: str) -> list[Token]:
    """Words with only spaces between them make one name, since nothing else could be meant."""
    tokens, expected = [], []
    for found in _TOKEN.finditer(text.rstrip()):
        group = str(found.lastgroup)
        token = Token(_KINDS.get(group, group), found[group], found[0])
        tokens.append(token)
        if token.kind != "symbol":
            continue
        if token.value in "`'\"":
            raise InputError(f"A quote {token.value} is opened and never closed.")
        if token.value in _CLOSERS:
            expected.append(_CLOSERS[token.value])
        elif token.value in _CLOSERS.values() and (not expected or expected.pop() != token.value):
            raise InputError(f"The bracket {token.value} closes nothing.")
    if expected:
        raise InputError(f"A closing {expected[-1]} is missing.")
    return tokens


def written(tokens: Sequence[Token]) -> str:
    return " ".join("".join(token.source for token in tokens).split())


# R's & and | bind more loosely than comparisons, as Python's `and` and `or` do.
_IN_PYTHON = {
    **{symbol: symbol for symbol in "+ - * / ** // % ( ) [ ] , = == != < <= > >=".split()},  # noqa: SIM905
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "%in%": "in",
    "!": "not",
    "~": "not",
    "{": "(",
    "}": ")",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
}
_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%%", ast.FloorDiv: "%/%",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "%in%",
    ast.And: "&", ast.Or: "|", ast.Not: "!",
}  # fmt: skip
_CONSTANTS = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["pi", "np.pi"], math.pi),
    **dict.fromkeys(["Inf", "np.inf"], math.inf),
    **dict.fromkeys(["Treatment", "contr.treatment"], None),
}
_OTHER_CONTRASTS = re.compile(r"Sum|Helmert|Poly|Diff|contr\.\w+")
_TAKE_TEXT = {"c", "Treatment", "contr.treatment", "==", "!=", "%in%"}


def read_variable(tokens: Sequence[Token], frame: pd.DataFrame) -> Variable:
    label = written(tokens)
    if len(tokens) == 1 and tokens[0].kind != "number":
        column = find_column(frame, tokens[0].value)
        return Variable(Column(column), str(column))
    strange = [token.value for token in tokens if token.kind == "symbol" and token.value not in _IN_PYTHON]
    if strange:
        raise InputError(f"{strange[0]!r} has no meaning in {label}.")
    python = (_IN_PYTHON[t.value] if t.kind == "symbol" else f"t{at}" for at, t in enumerate(tokens))
    try:
        tree = ast.parse(" ".join(python), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # the parser's ways of saying that it gives up
        raise InputError(f"{label} cannot be read as arithmetic on columns.") from None
    return Variable(_Reader(tokens, frame).read(tree), label)


@dataclass
class _Reader:
    """Turns Python's tree, whose names stand for tokens, into ours."""

    tokens: Sequence[Token]
    frame: pd.DataFrame

    def read(self, node: ast.expr, depth: int = 0, keep_text: bool = False) -> Expression:
        """Quoted text names a column, except where `keep_text` says that text can be meant."""
        if depth > DEEPEST:
            raise InputError(f"A term has more than {DEEPEST} operations inside one another.")
        match node:
            case ast.Name(name):
                return self._leaf(self._token(name), keep_text)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                return Call("*", (Constant(-1.0), self.read(operand, depth + 1)))
            case ast.UnaryOp(operator, operand):
                return self._call(_OPERATORS[type(operator)], [operand], [], depth)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _OPERATORS
            ):
                return self._call(_OPERATORS[type(sign)], [left, right], [], depth)
            case ast.BoolOp(connective, operands):
                return self._call(_OPERATORS[type(connective)], operands, [], depth)
            case ast.List(items) | ast.Tuple(items):
                return self._call("c", items, [], depth)
            case ast.Call(ast.Name(name), [ast.Name(inner)], []) if self._token(name).value == "Q":
                return Column(find_column(self.frame, self._token(inner).value))
            case ast.Call(ast.Name(name), arguments, keywords) if all(word.arg for word in keywords):
                return self._call(self._token(name).value, arguments, keywords, depth)
        raise InputError(
            f"{written(self.tokens)} is more than arithmetic on columns, which is all a term holds."
        )

    def _token(self, name: str) -> Token:
        return self.tokens[int(name[1:])]

    def _leaf(self, token: Token, keep_text: bool) -> Expression:
        if token.kind == "number":
            return Constant(float(token.value))
        if token.kind == "text" and keep_text:
            return Constant(token.value)
        if token.value in _CONSTANTS and token.value not in self.frame.columns:
            return Constant(_CONSTANTS[token.value])
        if _OTHER_CONTRASTS.fullmatch(token.value) and token.value not in self.frame.columns:
            raise InputError(
                f"Factors use treatment contrasts, not {token.value}. Leave it out: only the coefficients "
                "and their DFBETAS depend on that."
            )
        return Column(find_column(self.frame, token.value))

    def _call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword], depth: int) -> Call:
        name = known_name(name)
        inputs = (
            len(arguments) if name in ("cbind", "+", "-", "*", "/", "^") else 0 if name in _TAKE_TEXT else 1
        )
        return Call(
            name,
            tuple(self.read(node, depth + 1, keep_text=at >= inputs) for at, node in enumerate(arguments)),
            tuple(
                (self._token(str(word.arg)).value, self.read(word.value, depth + 1, keep_text=True))
                for word in keywords
            ),
        )
