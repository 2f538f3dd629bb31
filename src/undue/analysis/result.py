"""What the follow-up analyses share: the form of a result, and the checks on what is asked."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Literal, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from undue.display import Block, Displayed, wording
from undue.engine.arrays import Floats, Ints, lazy
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.engine.estimators.interface import Fitted
from undue.errors import InputError
from undue.model import tables
from undue.model.diagnostics import Diagnostics
from undue.model.status import failure

T = TypeVar("T")

# A note says how far to trust the findings, and a change is one of `changes`.
Tag = Literal["finding", "symptom", "distance", "broken rules", "effect", "note", "change"]
FINDINGS: tuple[Tag, ...] = "finding", "symptom", "distance", "broken rules", "effect"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Finding(Displayed):
    """The result of a follow-up analysis, as numbers. Its module of words has `sentences` and `details`."""

    summarised: ClassVar[Sequence[str]]  # the attributes that its summary has, beside the sentences

    @lazy
    def sentences(self) -> list[tuple[Tag, str]]:
        return [("finding", one) if isinstance(one, str) else one for one in wording(self).sentences(self)]

    def said(self, *tags: Tag) -> list[str]:
        return [text for tag, text in self.sentences if tag in tags]

    @property
    def headline(self) -> str:
        return self.findings[0]

    @property
    def findings(self) -> list[str]:
        """What it shows, in plain sentences."""
        return self.said(*FINDINGS)

    @property
    def notes(self) -> list[str]:
        """How far to trust it."""
        return self.said("note")

    def blocks(self) -> Iterator[Block]:
        yield " ".join(self.findings)
        yield from wording(self).details(self)
        if self.notes:
            yield " ".join(self.notes)

    def summary(self) -> dict[str, Any]:
        """The result as a dict of plain values and tables."""
        values = {name: getattr(self, name) for name in ("findings", "notes", *self.summarised)}
        return {
            name: flat(value) if isinstance(value, pd.DataFrame) else value for name, value in values.items()
        }


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a named index as its first columns."""
    if not any(name is not None for name in table.index.names):
        return table
    names = [f"id_{name}" if name in table.columns else name for name in table.index.names]
    return table.reset_index(names=names)


def row_table(d: Diagnostics, positions: Ints, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A table of these rows, on their labels, with their groups where there are groups."""
    index = pd.Index(d.index[positions].to_flat_index(), name="row", tupleize_cols=False)
    return tables.table(columns, None if d.design.by is None else d.design.by.iloc[positions], index)


def model_table(d: Diagnostics, models: Ints, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A table whose lines are of these models, with their groups where there are groups."""
    return tables.table(columns, None if d.groups is None else d.groups[models].to_frame(), None)


def require(result: object, kind: type[T], source: str) -> T:
    if not isinstance(result, kind):
        raise InputError(f"This needs the result of {source}, and was given a {type(result).__name__}.")
    return result


def once_per_result(compute: Callable[[Diagnostics], T]) -> Callable[[Diagnostics], T]:
    """For work that is shared. What is kept must not refer to the result, which could not be freed."""
    kept: WeakKeyDictionary[Diagnostics, T] = WeakKeyDictionary()

    @wraps(compute)
    def cached(d: Diagnostics) -> T:
        if d not in kept:
            kept[d] = compute(d)
        return kept[d]

    return cached


def largest(values: Floats, count: int) -> Ints:
    """The positions of the largest values, in order. NaN is never among them."""
    sample = values[:: len(values) // (20 * count + 1) + 1]
    # The count-th largest of some is at most that of all, so few values are left to sort.
    floor = np.sort(sample[~np.isnan(sample)])[-count:][:1] if count else [np.inf]
    enough = np.count_nonzero(~np.isnan(sample)) >= count
    places = np.flatnonzero(values >= (floor[0] if enough else -np.inf))
    if 0 < count < len(places):
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[np.argsort(-values[places], kind="stable")[:count]]


def check_result(d: object, analysis: str) -> None:
    require(d, Diagnostics, "undue.diagnose or undue.from_* on a table in memory").require(Fitted, analysis)


def check_fitted(d: Diagnostics, analysis: str, several: bool = False) -> None:
    """Refuse anything but one fitted model or, if the analysis takes `several`, one for each group."""
    check_result(d, analysis)
    if d.groups is not None and not several:
        raise InputError(
            f"{analysis} works on one model, and this result has one per group. Choose a group with "
            f"d.group({group_label(d, 0)!r}), or on the command line with --where in place of --by."
        )
    fit = d.fit.estimates
    if d.groups is None and not fit.fitted[0]:
        raise InputError(failure(fit.status[0], fit.n[0], len(d.design.columns), d.design.family))


def is_least_squares(d: Diagnostics) -> bool:
    return isinstance(d.fit, HasLinearPredictor) and d.fit.is_least_squares


def method_that_ran(d: Diagnostics) -> str:
    """Where deletion has a closed form, it is exact whichever method was asked for."""
    return "exact" if is_least_squares(d) or d.fit.exact else d.method


def focus_names(d: Diagnostics) -> list[str]:
    """The coefficients of the focus."""
    return [d.design.columns[at] for at in d.focus.columns]


def group_label(d: Diagnostics, model: int) -> Hashable | None:
    return None if d.groups is None else d.groups[[model]].tolist()[0]


def keys_of(d: Diagnostics) -> int:
    """How many columns at the start of its tables name the group."""
    return 0 if d.groups is None else d.groups.nlevels


def model_of(d: Diagnostics) -> Ints:
    """Each row's model; -1 where its group is missing."""
    return np.zeros(len(d), np.intp) if d.codes is None else d.codes
