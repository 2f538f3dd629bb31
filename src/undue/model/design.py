"""A regression problem as numbers, with the names needed to talk about it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints
from undue.engine.likelihood.families import Family
from undue.errors import InputError
from undue.model.error_choice import CLASSICAL, Errors
from undue.model.own_columns import OwnColumns
from undue.model.structure import Part, Structure

if TYPE_CHECKING:
    import pandas as pd

VECTORS = "y", "weights", "offset", "exposure", "trials", "time", "entry"
_FEATURES = {
    "mixed": "random effects",
    "cox": "Surv() or strata()",
    "two_part": "a part for zeros",
    "instrumental": "instruments",
    "absorbed": "absorbed effects",
}


@dataclass(frozen=True, eq=False)
class Design:
    """One entry per input row, in input order. NaN in any array marks that row as missing."""

    x: Floats  # (n, p), in either memory order
    y: Floats  # (n,); for the binomial, successes where `trials` is given, else a proportion
    family: Family
    columns: Sequence[str]  # the p coefficient names; with `own`, those of all groups
    weights: Floats | None = None
    offset: Floats | None = None
    exposure: Floats | None = None
    trials: Floats | None = None
    k: float | None = None  # the negative binomial's k, where the user fixed it
    reml: bool = True  # of a Gaussian mixed model; or else by maximum likelihood
    by: pd.DataFrame | None = None  # one model per distinct row of these columns
    index: pd.Index | None = None  # row labels; None stands for 0, 1, 2, ...
    ids: pd.DataFrame | None = None  # the columns that gave those labels, on the input's own index
    response: str = "y"  # blank where only the user's function knows it, and y marks the missing rows
    terms: Mapping[str, Sequence[int]] | None = None  # formula term -> its columns, without the intercept
    # Formula term -> the data columns that it reads.
    term_variables: Mapping[str, Sequence[str]] | None = None
    factors: Mapping[str, Any] = field(default_factory=dict)  # factor -> each row's level, to name rare ones
    formula: str | None = None
    data: pd.DataFrame | None = None  # a copy of the user's table
    notes: Sequence[str] = ()
    borrowed: bool = False  # x is the caller's own array, too large to copy
    # Where the groups of `by` differ in their columns, and x has only each's own.
    own: OwnColumns | None = None
    time: Floats | None = None  # of a survival model, where y is the event
    entry: Floats | None = None  # where its rows are (entry, time]
    parts: Mapping[str, Part] = field(default_factory=dict)
    groupings: Mapping[str, pd.Categorical] = field(default_factory=dict)
    structure: Structure = field(default_factory=Structure)
    errors: Errors = CLASSICAL
    focus: Any = None  # the terms that the user asked about, by name
    written: Mapping[str, str] = field(default_factory=dict)  # the options given as text, such as weights
    selection: Mapping[str, Sequence[str]] = field(default_factory=dict)  # column -> the values that it kept

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may be passed on, so it has no column or category that the model does not use."""
        state = dict(vars(self))
        if self.index is None and self.by is None and self.data is None:
            return state
        from undue.model.copies import bare_index, bare_table

        needed = {self.response, *(name for names in (self.term_variables or {}).values() for name in names)}
        needed.update(grouping.name for grouping in self.errors.groupings)
        needed.update(part for name in self.groupings for part in (name, *re.split("[:^]", name)))
        if self.index is not None:
            state["index"] = bare_index(self.index)
        if self.ids is not None:
            state["ids"] = bare_table(self.ids, self.ids.columns)
        if self.by is not None:
            state["by"] = bare_table(self.by, self.by.columns)
            needed.update(self.by.columns)
        if self.data is not None:
            state["data"] = bare_table(self.data, needed)
        return state

    @property
    def kind(self) -> str:
        """Which estimator fits it: "glm", or a module of `undue.model.kinds`."""
        kinds = {
            "mixed": self.structure.random,
            "cox": self.time is not None or self.structure.strata or self.family.name == "cox",
            "two_part": self.parts.keys() & {"zero", "hurdle"},
            "instrumental": self.structure.endogenous,
            "absorbed": self.structure.absorbed and not self.structure.endogenous,
        }
        first, *others = [kind for kind, present in kinds.items() if present] or ["glm"]
        if others:
            raise InputError(f"One model cannot have both {_FEATURES[first]} and {_FEATURES[others[0]]}.")
        return first

    def labels(self, rows: Any) -> Any:
        """The labels of these row positions."""
        return rows if self.index is None else self.index[rows]

    def term_names(self, models: int) -> NDArray[np.object_]:
        """The names of the columns of x in each model, with "" for padding."""
        names = np.array([*self.columns, ""], object)
        if self.own is None:
            return np.broadcast_to(names[:-1], (models, len(self.columns)))
        return names[self.own.places]

    def by_term(
        self, values: Floats, models: Ints | None, chosen: Ints | None = None
    ) -> tuple[Floats, list[str]]:
        """Lines of these models' own coefficients, with a column for each chosen term; and those terms.

        By default every term is chosen, unless that would make a vast and mostly blank table.
        """
        if self.own is not None and models is not None:
            chosen = self.own.listed(len(values)) if chosen is None else chosen
            return self.own.spread(values, models, chosen), [self.columns[at] for at in chosen]
        if chosen is None:
            return values, list(self.columns)
        return values[:, chosen], [self.columns[at] for at in chosen]

    def with_x_named(self) -> Design:
        """With one name for each column of x, for messages: a few of those that it has in the groups."""
        if self.own is None:
            return self
        named = (np.unique(places[places >= 0])[:3].tolist() for places in self.own.places.T)
        return replace(self, columns=[" or ".join(self.columns[at] for at in places) for places in named])

    def group(self, code: int, rows: Ints) -> Design:
        """The design of one group of `by` alone, from its rows."""
        import pandas as pd

        def some(values: Any) -> Any:
            return None if values is None else getattr(values, "iloc", values)[rows]

        own = np.arange(len(self.columns)) if self.own is None else self.own.places[code]
        own = own[own >= 0]
        terms = {term: np.flatnonzero(np.isin(own, at)).tolist() for term, at in (self.terms or {}).items()}
        keys = {} if self.by is None else self.by.iloc[rows[:1]].astype(str).to_dict("list")
        return replace(
            self,
            **{name: some(getattr(self, name)) for name in (*VECTORS, "data", "ids")},
            x=self.x[rows, : len(own)],
            columns=[self.columns[at] for at in own.tolist()],
            terms=self.terms and {term: places for term, places in terms.items() if places},
            index=pd.Index(rows) if self.index is None else self.index[rows],
            factors={name: levels[rows].remove_unused_categories() for name, levels in self.factors.items()},
            parts={name: part.take(rows) for name, part in self.parts.items()},
            groupings={
                name: levels[rows].remove_unused_categories() for name, levels in self.groupings.items()
            },
            errors=self.errors.of_model(code, rows),
            selection={**self.selection, **keys},
            by=None,
            own=None,
            borrowed=False,
        )
