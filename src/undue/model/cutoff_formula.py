"""A cut-off written as arithmetic in n, p and the measure's mean, such as 4/(n-p-1) or 3*mean."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from undue.engine.arrays import Floats
from undue.errors import InputError
from undue.model.formula.syntax import Node, parse

Known = Mapping[str, Floats]

_OPERATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {"sqrt": np.sqrt, "log": np.log, "exp": np.exp}
# A number before a name or a bracket multiplies it, as in 2p/n; but 1e-3 is one number.
_IMPLIED_PRODUCT = re.compile(r"(?<=[0-9)])(?=[A-Za-z(])(?![eE][-+]?[0-9])")


@lru_cache(64)
def _tree(text: str) -> Node:
    return parse(_IMPLIED_PRODUCT.sub("*", text))


def value_of(text: str, known: Known) -> Floats:
    """`known` has n, p, mean and spread, for each model."""
    with np.errstate(all="ignore"):
        return _evaluate(_tree(text), known) + np.zeros(known["n"].shape)


def _evaluate(node: Node, known: Known) -> Floats:
    values = [_evaluate(operand, known) for operand in node.operands]
    match node.kind, node.value, -1 if node.keywords else len(values):
        case "number", number, _:
            return np.array(float(number))
        case "name", name, _ if name in known:
            return known[name]
        case "brackets", _, _:
            return values[0]
        case "operator", "+" | "-" as sign, 1:
            return _OPERATORS[sign](np.zeros(()), values[0])
        case "operator", sign, 2 if sign in _OPERATORS:
            return _OPERATORS[sign](*values)
        case "call", name, 1 if name in _FUNCTIONS:
            return _FUNCTIONS[name](values[0])
        case "call", "t" | "F" as name, 1:
            return _quantile(name, values[0], known["n"], known["p"])
    raise InputError(f"{node.written} has no meaning there.")


def _quantile(name: str, chance: Floats, n: Floats, p: Floats) -> Floats:
    from scipy.special import fdtri, stdtrit

    return stdtrit(n - p - 1, chance) if name == "t" else fdtri(p, n - p, chance)
