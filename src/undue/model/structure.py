"""What a model has beside one matrix of predictors: further matrices, and factors that get no dummies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from undue.engine.arrays import Floats, Ints


class RandomTerm(NamedTuple):
    part: str  # the name of its matrix of effects
    grouping: str
    correlated: bool


@dataclass(frozen=True)
class Structure:
    """By name, in a design's `parts` and `groupings`. An ordinary regression has none of it.

    The other parts are "instruments", which holds the exogenous predictors too, and "zero" or "hurdle".
    """

    absorbed: Sequence[str] = ()
    endogenous: Sequence[str] = ()  # terms
    random: Sequence[RandomTerm] = ()
    strata: str | None = None
    breslow: bool = False  # for tied events, in place of Efron's approximation
    zero_link: str = "logit"


@dataclass(frozen=True)
class Part:
    """A further matrix of predictors, with one line per input row."""

    x: Floats
    columns: Sequence[str]
    terms: Mapping[str, Sequence[int]]
    offset: Floats | None
    term_variables: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def take(self, rows: Ints) -> Part:
        return replace(self, x=self.x[rows], offset=None if self.offset is None else self.offset[rows])
