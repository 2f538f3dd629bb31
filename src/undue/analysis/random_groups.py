"""A mixed model's own groups: which of them sway the fixed effects, and which the variances."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.analysis.affordable import errors_are_quick
from undue.analysis.decisive import margins, without_decisive, without_group
from undue.analysis.groups import Groups, groups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import CLEAR, Sensitivity
from undue.engine.arrays import lazy
from undue.engine.estimators.capabilities import Component, HasRandomEffects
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
    # Without each grouping's most influential level, where it is flagged, and one that decides a test.
    without_top: list[Sensitivity]
    decisive: list[Sensitivity]
    swayed: Mapping[str, list[str]]  # by grouping, where each level's errors were found: see `Groups.swayed`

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
    shares = list(sources(d, deleted))
    without_top, decisive, swayed = [], [], {}
    for name, found in deleted.items():
        top, slack = found.ranking[0], margins(found)
        if found.table["flagged"].iloc[top] and found.table["status"].iloc[top] != "no_estimate":
            without_top.append(without_group(found, top))
        if slack.min() > CLEAR and not shares:  # a group that is most of a variance changes the errors more
            continue
        if errors_are_quick(d, len(found.ranked)) and found.leading_term:
            swayed[name] = found.swayed
            decisive.append(without_decisive(found))
        elif slack.min() < CLEAR:  # there is time to try only the likeliest
            decisive.append(without_group(found, int(slack.argmin())))
    return RandomGroups(
        full=d,
        deleted=deleted,
        sources=shares,
        without_top=list(filter(None, without_top)),
        decisive=[both for both in decisive if both and both.changed],
        swayed=swayed,
    )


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
