"""The text of a formula as a response and a list of terms."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from undue.errors import InputError
from undue.files.tables import find_column
from undue.model.formula.expressions import Call, Column, Token, Variable, read_variable, tokenize, written
from undue.model.formula.limits import MOST_CHARACTERS, MOST_COLUMNS

Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable
    intercept: bool
    terms: Sequence[Term]  # main effects first, as in R
    offsets: Sequence[Variable]
    notes: Sequence[str]

    def variables(self, options: Mapping[str, Variable]) -> list[Variable]:
        """All that must have a value in a row that is fitted."""
        return [self.response, *self.predictors, *self.offsets, *options.values()]

    @property
    def predictors(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


def read_formula(text: str, frame: pd.DataFrame, reserved: Collection[Hashable] = ()) -> Formula:
    """`.` stands for the columns of `frame` that are neither in the response nor `reserved`."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The formula is longer than the limit of {MOST_CHARACTERS:,} characters.")
    try:
        return _read(text, frame, reserved)
    except InputError as error:
        raise InputError(f"Cannot read the formula {text!r}. {error}{_quoting_advice(text, frame)}") from None


def _quoting_advice(text: str, frame: pd.DataFrame) -> str:
    for name in map(str, frame.columns):
        if re.search(r"[^\w. ]", name) and re.search(rf"(?<![`'\"]){re.escape(name)}", text):
            return f" Put the column name {name} in quotes: '{name}'."
    return ""


def _read(text: str, frame: pd.DataFrame, reserved: Collection[Hashable]) -> Formula:
    pieces = list(_pieces(tokenize(text)))
    tildes = [at for at, piece in enumerate(pieces) if _symbol(piece) == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(pieces) - 1):
        raise InputError("Write the response, one ~, then the predictors: y ~ x + z.")
    response = read_variable([token for piece in pieces[: tildes[0]] for token in piece], frame)
    if not response.columns:
        raise InputError(f"The response {response.label} uses no column. Quote a name that is a number.")
    intercept, right = _take_intercept(pieces[tildes[0] + 1 :])

    places: dict[Variable, int] = {}

    def placeholder(variable: Variable) -> str:
        return f"v{places.setdefault(variable, len(places))}"

    skeleton: list[str] = []
    for piece in right:
        if _symbol(piece) == ".":
            others = (
                Variable(Column(name), str(name)) for name in _others(frame, {*response.columns, *reserved})
            )
            skeleton.append(f"({' + '.join(map(placeholder, others))})")
        elif _symbol(piece) or piece[0].kind == "number":
            skeleton.append(_checked_symbol(piece[0], skeleton[-1] if skeleton else "+"))
        else:
            skeleton.append(placeholder(read_variable(piece, frame)))
    variables = list(places)
    expanded = _expand(" ".join(skeleton), tuple(variable.label for variable in variables))
    terms = [tuple(variables[at] for at in term) for term in expanded]

    offsets = [term for term in terms if any(map(_is_offset, term))]
    if crossed := [term for term in offsets if len(term) > 1]:
        raise InputError(f"An offset cannot be part of an interaction, as in {term_label(crossed[0])}.")
    if (response,) in terms:
        raise InputError(f"{response.label} is both the response and a predictor.")
    used = {variable for term in terms for variable in term}
    has_dot = "." in map(_symbol, right)
    notes = [
        f"{variable.label} is not in the model, since - removes a term. For a difference, write I(a - b)."
        for variable in variables
        if variable not in used and not has_dot
    ]
    terms = sorted((term for term in terms if term not in offsets), key=len)
    return Formula(text, response, intercept, terms, [term[0] for term in offsets], notes)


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
    return isinstance(variable.expression, Call) and variable.expression.function == "offset"


def _pieces(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Single tokens, except that a call such as log(x + 1), or anything in braces, stays together."""
    symbols = [token.value if token.kind == "symbol" else "" for token in tokens]
    start = 0
    while start < len(tokens):
        end = start + 1
        is_call = tokens[start].kind == "name" and symbols[end : end + 1] == ["("]
        if is_call or symbols[start] == "{":
            end, depth = end + is_call, 1
            while depth:
                depth += (symbols[end] in ("(", "{")) - (symbols[end] in (")", "}"))
                end += 1
        yield tokens[start:end]
        start = end


def _symbol(piece: Sequence[Token]) -> str:
    return piece[0].value if len(piece) == 1 and piece[0].kind == "symbol" else ""


def _take_intercept(pieces: Sequence[Sequence[Token]]) -> tuple[bool, list[Sequence[Token]]]:
    """Whether there is an intercept, and the pieces without the + 0, + 1 and - 1 that say so."""
    intercept, depth = True, 0
    kept: list[Sequence[Token]] = []
    for at, piece in enumerate(pieces):
        symbol = _symbol(piece)
        depth += (symbol == "(") - (symbol == ")")
        before = _symbol(kept[-1]) if kept else "+"
        after = _symbol(pieces[at + 1]) if at + 1 < len(pieces) else "+"
        if written(piece) in ("0", "1") and not depth and {before, after} <= {"+", "-"}:
            intercept = (written(piece) == "1") == (before == "+")
            del kept[-1:]
        elif symbol == "-" and before == "+":
            kept[-1:] = [piece]
        else:
            kept.append(piece)
    return intercept, kept


def _checked_symbol(token: Token, before: str) -> str:
    if token.kind == "number":
        if before not in ("^", "**") or not re.fullmatch("[1-9][0-9]?", token.value):
            raise InputError(
                f"The number {token.value} cannot be a term. Put arithmetic inside I(): I(x / 100)."
            )
    elif token.value in ("|", "||"):
        raise InputError(
            "Random and absorbed effects (|) are not supported. Add the group as a factor: C(group)."
        )
    elif token.value not in ("+", "-", "*", "/", ":", "^", "**", "%in%", "(", ")"):
        raise InputError(f"{token.value!r} cannot join terms. Use + * : or /, and put arithmetic inside I().")
    return token.value


_OPERAND = r"(?:\( )*v\d+(?: \)| (?:\^|\*\*) \d+(?! (?:\^|\*\*)))*"
_WELL_FORMED = re.compile(rf"(?:[-+] )?{_OPERAND}(?: (?:[-+*/:]|%in%) {_OPERAND})*")


@lru_cache(maxsize=256)
def _expand(skeleton: str, labels: tuple[str, ...]) -> list[tuple[int, ...]]:
    """The terms of 'v0 * v1' as [(0,), (1,), (0, 1)]."""
    if not skeleton:
        return []
    # formulaic reads some runs of signs, such as a - - b, as another formula instead of refusing them.
    if not _WELL_FORMED.fullmatch(" ".join(re.findall(r"[()]|[^\s()]+", skeleton))):
        raise InputError("Each operator needs a term on both sides, and each two terms an operator between.")
    # Importing formulaic is a quarter of a small job's time, and a plain sum has nothing to expand.
    if not re.search("[-*/:^%]", skeleton):
        return [(int(place),) for place in dict.fromkeys(re.findall(r"\d+", skeleton))]
    from undue.model.formula.operators import expand

    return expand(skeleton, labels)
