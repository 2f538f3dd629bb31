"""What the follow-up analyses share: the form of a result, and the checks on what is asked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from undue.display import Block, Displayed, wording
from undue.engine.arrays import Ints, lazy
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.engine.estimators.interface import Fitted
from undue.errors import InputError
from undue.errors import check_share as check_share
from undue.model import tables
from undue.model.diagnostics import Diagnostics, group_codes
from undue.model.error_choice import Grouping
from undue.model.formula.options import read_by
from undue.model.status import failure

# A headline opens the findings. A note says how far to trust them, and a change is one of `changes`.
Tag = Literal["headline", "finding", "symptom", "distance", "broken rules", "effect", "note", "change"]
FINDINGS: tuple[Tag, ...] = "headline", "finding", "symptom", "distance", "broken rules", "effect"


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
        return self.said("headline")[0]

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


def check_result(d: object, analysis: str) -> None:
    if not isinstance(d, Diagnostics):
        raise InputError(
            "This needs the result of undue.diagnose or undue.from_* on a table in memory, "
            f"and got {type(d).__name__}."
        )
    d.require(Fitted, analysis)


def check_fitted(d: Diagnostics, analysis: str, several: bool = False) -> None:
    """Refuse anything but one fitted model or, if the analysis takes `several`, one for each group."""
    if d.groups is not None and not several:
        raise InputError(
            f"{analysis} works on one model, and this result has one per group. Choose a group with "
            f"d.group({d.groups[:1].tolist()[0]!r}), or on the command line with --where in place of --by."
        )
    fit = d.fit.estimates
    if d.groups is None and not fit.fitted[0]:
        raise InputError(failure(fit.status[0], fit.n[0], len(d.design.columns), d.design.family))


def method_that_ran(d: Diagnostics) -> str:
    """Where deletion has a closed form, it is exact whichever method was asked for."""
    closed_form = isinstance(d.fit, HasLinearPredictor) and d.fit.is_least_squares
    return "exact" if closed_form or d.fit.exact else d.method


def keys_of(d: Diagnostics) -> int:
    """How many columns at the start of its tables name the group."""
    return 0 if d.groups is None else d.groups.nlevels


def model_of(d: Diagnostics) -> Ints:
    """Each row's model; -1 where its group is missing."""
    return np.zeros(len(d), np.intp) if d.codes is None else d.codes


def grouping(d: Diagnostics, by: Any, option: str) -> tuple[Ints, pd.Index]:
    """Each row's group, -1 where it is missing, and the groups' labels. A level of the index is a column."""
    if isinstance(by, Grouping):  # a model's own clusters
        return by.codes, pd.Index(by.labels, name=by.name, tupleize_cols=False)
    if isinstance(by, str) and any(term.grouping == by for term in d.design.structure.random):
        own = d.design.groupings[by]
        return own.codes.astype(np.intp), own.categories.rename(by)
    frame, asked = d.design.data, by if isinstance(by, list) else [by]
    if levels := [name for name in d.index.names if any(isinstance(a, str) and a == name for a in asked)]:
        frame = pd.DataFrame(index=d.index) if frame is None else frame
        frame = frame.assign(**{name: d.index.get_level_values(name) for name in levels if name not in frame})
    if frame is None:
        if isinstance(by, str):
            raise InputError(
                f"This model was not fitted from a table, so it has no column {by!r}. "
                f"Give `{option}` one label per row."
            )
        frame = pd.DataFrame(index=d.index)
    keys = read_by(by, frame, option)
    if keys is None:
        raise InputError(f"`{option}` needs a column's name, or one label per row.")
    return group_codes(keys)
