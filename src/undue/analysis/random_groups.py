"""A mixed model's own groups: which of them sway the fixed effects, and which the variances."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.analysis.groups import Groups, groups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity, without_rows
from undue.engine.arrays import lazy
from undue.engine.estimators.capabilities import Component, HasRandomEffects
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL
from undue.model.variances import groupings_of

MOST_OF_IT = 0.5  # of a variance
RELIABLE = 0.5  # the share of a variance that the groups' rows reveal; below it, chance often halves it


class Source(NamedTuple):
    """A group without which most of a variance is gone."""

    grouping: str
    level: Hashable
    component: Component
    before: float  # standard deviations
    after: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RandomGroups(Finding):
    words = "random_groups"
    summarised = "variances", "most_influential"

    full: Diagnostics
    deleted: Mapping[str, Groups]  # by grouping
    sources: list[Source]
    without_top: list[Sensitivity]  # without each grouping's most influential level, where it is flagged

    @lazy
    def variances(self) -> pd.DataFrame:
        return self.full.variances()

    @lazy
    def effects(self) -> pd.DataFrame:
        return self.full.random_effects()

    @lazy
    def table(self) -> pd.DataFrame:
        """A line for each level of each grouping, from its most influential."""
        parts = {name: found.ranked for name, found in self.deleted.items()}
        return pd.concat(parts, names=["group", "level"]).reset_index()

    @property
    def most_influential(self) -> pd.DataFrame:
        return self.table.groupby("group", sort=False).head()


def random_groups(d: Diagnostics, level: float = LEVEL) -> RandomGroups | None:
    """None unless it is a single mixed model, with groups of several rows."""
    if not (isinstance(d.fit, HasRandomEffects) and (groupings := groupings_of(d.design, d.fit))):
        return None
    deleted = {name: groups(d, name, level=level) for name in groupings}
    without_top = []
    for name, found in deleted.items():
        if (top := found.ranked.iloc[0])["flagged"] and top["status"] != "no_estimate":
            with suppress(InputError):  # there is no fit without it
                rows = np.flatnonzero(groupings[name] == top.name)
                without_top.append(without_rows(d, rows[d.fit.used[rows]], level, {name: [top.name]}))
    return RandomGroups(full=d, deleted=deleted, sources=list(sources(d, deleted)), without_top=without_top)


def sources(d: Diagnostics, deleted: Mapping[str, Groups]) -> Iterator[Source]:
    """For each variance, the level of the finest grouping, if any, that is most of it."""
    model = d.require(HasRandomEffects, "This")
    effects = model.random_effects()
    finest_first = sorted(deleted, key=lambda name: -len(deleted[name].table))
    for component, before in zip(model.components, d.fit.estimates.nuisance[0].tolist(), strict=False):
        if component.other or not before > 0:
            continue
        if component.effect:
            own = effects[component.group]
            unknown = np.nanmean(own.std_error[:, own.effects.index(component.effect)] ** 2) / before**2
            if 1 - unknown < RELIABLE:
                continue
        for name in finest_first:
            after = deleted[name].table[component.name]
            if after.min() ** 2 < (1 - MOST_OF_IT) * before**2:
                yield Source(name, after.idxmin(), component, before, float(after.min()))
                break
