"""Every function that a formula may call. Nothing outside this table and `transforms.LEARNED` can run."""

import math
import operator
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from undue.errors import InputError, unknown
from undue.model.formula import arithmetic, factors, logic, text
from undue.model.formula.arithmetic import of_one, of_two
from undue.model.formula.transforms import LEARNED
from undue.model.formula.values import Basis, as_factor, as_numbers, as_stored

_FROM_NUMPY = (
    "log1p", "log2", "log10", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign", "floor", "ceil",
    "trunc", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
)  # fmt: skip
_RELATIONS = {
    "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


def _from_scipy(name: str) -> Callable[..., Any]:
    """SciPy is slow to load, and few formulas need it."""
    return of_one(lambda x: getattr(import_module("scipy.special"), name)(x))


def _cbind(x: object, y: object) -> Basis:
    return Basis(np.array(np.broadcast_arrays(as_numbers(x), as_numbers(y))))


# Each row's value depends on that row alone.
ROW_WISE: dict[str, Callable[..., Any]] = {
    "log": arithmetic.log,
    "I": lambda x: as_stored(x),
    "offset": lambda x: as_numbers(x),
    "cbind": _cbind,
    # Factors
    "factor": factors.factor,
    "as.factor": lambda x: as_factor(x),
    "C": factors.coded,
    "relevel": factors.relevel,
    "Treatment": lambda reference=None, *, base=None: base if reference is None else reference,
    "contr.treatment": factors.treatment_contrasts,
    "cut": factors.cut,
    "interaction": factors.interaction,
    "addNA": factors.add_na,
    "level number": factors.level_number,
    # Numbers
    "+": of_two(np.add),
    "-": of_two(np.subtract),
    "*": of_two(np.multiply),
    "/": of_two(np.divide),
    "^": of_two(arithmetic.power),
    "%%": of_two(np.mod),
    "%/%": of_two(np.floor_divide),
    **{name: of_one(getattr(np, name)) for name in _FROM_NUMPY},
    "logit": _from_scipy("logit"),
    "plogis": _from_scipy("expit"),
    "qnorm": _from_scipy("ndtri"),
    "pnorm": _from_scipy("ndtr"),
    "round": arithmetic.rounded,
    "signif": arithmetic.signif,
    "pmin": arithmetic.pmin,
    "pmax": arithmetic.pmax,
    # Lists
    "c": arithmetic.listed,
    "seq": arithmetic.sequence,
    ":": arithmetic.sequence,
    # Conditions
    "TRUE": lambda: True,
    "FALSE": lambda: False,
    "NA": lambda: math.nan,
    **{sign: partial(logic.compare, relation) for sign, relation in _RELATIONS.items()},
    "%in%": logic.among,
    "&": partial(logic.connect, False),
    "|": partial(logic.connect, True),
    "!": logic.negated,
    "xor": lambda x, y: logic.compare(operator.ne, logic.as_logical(x), logic.as_logical(y)),
    "between": logic.between,
    "is.na": logic.is_na,
    "ifelse": logic.ifelse,
    # Conversions and text
    "as.numeric": text.as_numeric,
    "as.integer": lambda x: np.trunc(text.as_numeric(x)),
    "as.logical": logic.as_logical,
    "as.character": text.as_text,
    "as.Date": text.as_date,
    "paste": text.pasted,
    "paste0": lambda *pieces: text.pasted(*pieces, sep=""),
    "tolower": text.of_text(str.lower),
    "toupper": text.of_text(str.upper),
}
_SYNONYMS = {
    "ordered": "factor", "droplevels": "factor", "as.ordered": "as.factor", "as.double": "as.numeric",
    "ceiling": "ceil", "qlogis": "logit", "if_else": "ifelse",
    "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arcsinh": "asinh", "absolute": "abs", "power": "^",
    "minimum": "pmin", "maximum": "pmax", "where": "ifelse", "isnan": "is.na",
}  # fmt: skip
_NEAREST = {**dict.fromkeys(["cr", "cs", "rcs", "s"], "ns"), "standardize": "scale"}  # from other packages
_REMEDIES = {
    "Surv": "Surv() is the response of a survival model, as in Surv(time, died) ~ x.",
    "strata": "strata() is a term by itself, as in Surv(time, died) ~ x + strata(site).",
    "cluster": "In place of cluster() in the formula, use the `cluster` option.",
    "frailty": "Frailty models are not fitted. For groups, use strata() or the `cluster` option.",
    "i": (
        "For fixest's i(year, ref=2010), write C(year, ref=2010), and for i(year, treated, ref=2010), write "
        "treated + treated:C(year, ref=2010). For arithmetic, write a capital I()."
    ),
}
_PACKAGE = re.compile(r"^(?:(?:base|stats|splines|dplyr|survival)::|np\.|numpy\.)")


def known_name(name: str) -> str:
    """The name under which a function is listed. splines::ns and NumPy's np.log are accepted too."""
    plain = _PACKAGE.sub("", name)
    plain = _SYNONYMS.get(plain, plain)
    if plain in _REMEDIES:
        raise InputError(_REMEDIES[plain])
    if plain in _NEAREST:
        raise InputError(f"There is no formula function {name!r}. The nearest is {_NEAREST[plain]}().")
    public = [known for known in (*ROW_WISE, *LEARNED) if re.fullmatch(r"[\w.]+", known)]
    if plain not in (*public, "^"):
        raise unknown("formula function", name, public)
    return plain
