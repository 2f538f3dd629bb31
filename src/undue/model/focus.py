"""The terms that the user's question is about, and how far a deletion moves them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, spans
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.engine.estimators.interface import Fitted
from undue.errors import InputError
from undue.model.design import Design
from undue.model.inference import inverse_root
from undue.model.select import columns_of
from undue.model.structure import Part

MOST_LEVELS = 10  # a factor of more is taken for a control

Terms = Mapping[str, Sequence[int]]  # each term's places in `design.columns`


@dataclass(frozen=True)
class Focus:
    terms: Terms
    chosen: bool  # by the user, or else by default

    @property
    def columns(self) -> list[int]:
        return sorted({at for columns in self.terms.values() for at in columns})


def every_term(design: Design, fit: Fitted | None) -> dict[str, list[int]]:
    """Without the intercept. A column that is in no term of a formula is a term by itself."""
    terms = {name: list(columns) for name, columns in (design.terms or {}).items()}
    taken = {at for columns in terms.values() for at in columns}
    if design.terms is None and isinstance(fit, HasLinearPredictor):
        taken.update(fit.constant_columns()[:1])
    alone = ((at, name) for at, name in enumerate(design.columns) if at not in taken)
    return terms | {
        name: [at] for at, name in alone if not name.endswith(("Intercept", "_const")) and name != "const"
    }


def many_levelled(design: Design) -> set[str]:
    """The terms that hold a factor of many levels."""
    terms = design.terms or {}
    large = [name for name, levels in design.factors.items() if len(levels.categories) > MOST_LEVELS]
    # The factors of another library's formula, and of a zero part, show in their dummies' names.
    if not design.factors or design.kind == "two_part":
        large += [
            name
            for name, columns in terms.items()
            if ":" not in name and len(columns) >= MOST_LEVELS and "[T." in design.columns[columns[0]]
        ]
    return {term for term in terms if any(f":{name}:" in f":{term}:" for name in large)}


def named_terms(design: Design, names: Any) -> dict[str, list[int]]:
    """`names` is one or several of: a term, a coefficient, or a data column that some terms are made of."""
    found: dict[str, list[int]] = {}
    for name in [names] if isinstance(names, str) or not np.iterable(names) else names:
        in_parts = design.kind == "two_part" and isinstance(name, str)
        found |= _in_either_part(design, name) if in_parts else _terms_at(design, columns_of(design, name))
    if not found:
        raise InputError("No term is named. Give a term's name, or a list of them.")
    return found


def _terms_at(design: Design, columns: Sequence[int]) -> dict[str, list[int]]:
    whole = {term: list(own) for term, own in (design.terms or {}).items() if set(columns).issuperset(own)}
    return whole or {design.columns[at]: [at] for at in columns}


def _in_either_part(design: Design, name: str) -> dict[str, list[int]]:
    """A bare name is of both parts. After "count_" or "zero_", it is of that part alone."""
    part, terms = _zero_part(design), design.terms or {}
    found: dict[str, list[int]] = {}
    for spelling in name, f"zero_{name}":
        with suppress(InputError):
            found |= _terms_at(design, columns_of(design, spelling))
    for term, variables in part.term_variables.items():
        if list(variables) == [name] and f"zero_{term}" in terms:
            found[f"zero_{term}"] = list(terms[f"zero_{term}"])
    if found:
        return found
    # Where the count part's own names have no prefix, it is added, so that no sentence seems to cover both.
    bare = _terms_at(design, columns_of(design, name.removeprefix("count_")))
    return {f"count_{term}": columns for term, columns in bare.items()}


def _zero_part(design: Design) -> Part:
    return design.parts.get("zero") or design.parts["hurdle"]


def containing(design: Design, columns: Sequence[int]) -> list[str]:
    """The interactions that contain the term which has just these columns."""
    terms = design.terms or {}
    if (name := next((term for term, own in terms.items() if list(own) == list(columns)), None)) is None:
        return []
    prefix, others = "", list(terms)
    if design.kind == "two_part":
        of_zeros = {f"zero_{term}" for term in _zero_part(design).terms}
        others = [term for term in terms if (term in of_zeros) == (name in of_zeros)]
        prefix = next((it for it in ("zero_", "count_") if all(term.startswith(it) for term in others)), "")
    factors = {term: set(term.removeprefix(prefix).split(":")) for term in others}
    return [term for term in others if factors[name] < factors[term]]


def tested_whole(design: Design, terms: Terms) -> Terms:
    """Those whose test is no single coefficient's: factors, splines, and whatever an interaction contains."""
    return {name: own for name, own in terms.items() if len(own) > 1 or containing(design, own)}


def focus_of(design: Design, fit: Fitted | None) -> Focus:
    if design.focus is not None:
        return Focus(named_terms(design, design.focus), chosen=True)
    terms, controls = every_term(design, fit), many_levelled(design)
    usual = {name: columns for name, columns in terms.items() if name not in controls}
    instrumented = {name: terms[name] for name in design.structure.endogenous if name in terms}
    return Focus(instrumented or usual or terms or {design.columns[0]: [0]}, chosen=False)


def own_places(design: Design, fit: Fitted, columns: Sequence[int]) -> Bools:
    """Which of each model's own coefficients, (G, p), are among these columns and have an estimate."""
    coef = fit.estimates.coef
    places = np.arange(coef.shape[1]) if design.own is None else design.own.places
    return np.isin(places, columns) & ~np.isnan(coef)


class FocusDistance:
    """d' V^-1 d / q, for a change d in the q focus coefficients and their block V of the covariance."""

    def __init__(self, covariance: Floats, wanted: Bools) -> None:
        """`wanted` marks each model's focus. Where V is singular, as with few clusters, q is its rank."""
        self.columns = np.flatnonzero(wanted.any(axis=0))
        block = covariance[:, self.columns[:, None], self.columns]
        self.wanted = wanted[:, self.columns] & (np.diagonal(block, axis1=1, axis2=2) > 0)
        self.root, rank = inverse_root(block, self.wanted)
        self.divisor = np.where(rank > 0, rank, np.nan)

    def __call__(self, changes: Floats, models: Ints | None = None) -> Floats:
        """Of each line of `changes`, which belongs to its one of `models`. It may hold just `columns`."""
        columns = slice(None) if changes.shape[1] == len(self.columns) else self.columns
        distances = np.empty(len(changes))
        for span in spans(len(changes), 4096):
            own: Any = 0 if models is None or len(self.root) == 1 else models[span]
            block = np.where(self.wanted[own], changes[span][:, columns], 0)
            whitened = (block[:, None] @ self.root[own])[:, 0] if np.ndim(own) else block @ self.root[0]
            distances[span] = np.vecdot(whitened, whitened) / self.divisor[own]
        return distances
