"""What a regression's report says of the model's own groups: its random effects' levels, or its clusters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from undue.analysis.affordable import errors_are_quick
from undue.analysis.groups import Groups
from undue.analysis.own_clusters import OwnClusters, own_clusters
from undue.analysis.random_groups import RandomGroups, random_groups
from undue.analysis.result import Finding
from undue.display import Block
from undue.errors import counted
from undue.model.diagnostics import Diagnostics
from undue.show.plot.groups import groups as groups_plot
from undue.show.plot.style import short
from undue.show.plot.subject import bare_label
from undue.show.report.fit_plots import drawn, effect_pictures
from undue.show.report.fit_sections import Section
from undue.show.report.fit_tables import in_words
from undue.show.words import groups as group_words
from undue.show.words import random_groups as mixed_words
from undue.show.words.own_clusters import (
    borderline,
    changes_without,
    effect,
    group_name,
    rests_on_one,
    tipped,
)

MOST_DRAWN = 20
LONGEST_HEADLINE = 140  # characters; a label can be any length
UNTESTED = "The plot has no intervals, which would take a refit for each; plot.groups draws them."


@dataclass(frozen=True, kw_only=True)
class GroupStory:
    """`effect` is a headline where one group makes a difference, and `standing` one for where none does."""

    title: str
    blocks: Sequence[Block]
    told: Sequence[Finding]  # the analyses that it covers
    finding: str = ""
    effect: str | None = None
    standing: str | None = None
    plotted: Sequence[tuple[Groups, bool]] = ()  # each with whether it has intervals
    ratios: bool = False

    def section(self) -> Section:
        pictures = [
            it for found in self.told if isinstance(found, RandomGroups) for it in effect_pictures(found)
        ]
        for found, tested in self.plotted:
            pictures += drawn(groups_plot, found, exponentiate=self.ratios, intervals=tested, most=MOST_DRAWN)
        caution = [] if all(tested for _, tested in self.plotted) else [UNTESTED]
        return Section(self.title, in_words([*self.blocks, *caution]), pictures)


def group_stories(d: Diagnostics, include: Sequence[Finding], level: float, ratios: bool) -> list[GroupStory]:
    """One for a mixed model, and one for each other way in which the errors are clustered."""
    mixed = next((one for one in include if isinstance(one, RandomGroups)), None) or random_groups(d, level)
    ways = [one for one in include if isinstance(one, OwnClusters)] or own_clusters(d, level, include)
    return [*([_mixed_story(mixed, ratios)] if mixed else []), *(_cluster_story(way, ratios) for way in ways)]


def _mixed_story(mixed: RandomGroups, ratios: bool) -> GroupStory:
    how = (
        "Each group is deleted in turn, and the variances are estimated again. Below them are the "
        "groups that move the coefficients most, with that shift in standard errors."
    )
    by_standing = sorted(mixed.deleted.values(), key=lambda found: not found.table["flagged"].any())
    near = [borderline(mixed.deleted[name], "group") for name in mixed.swayed]
    return GroupStory(
        title="Groups and variances",
        blocks=[how, *mixed_words.details(mixed), *mixed.notes],
        told=[mixed],
        finding=" ".join(mixed.findings),
        effect=_first(_mixed_effects(mixed)),
        standing=_first([*near, _standing(by_standing[0], "group")]),
        plotted=[
            (found, errors_are_quick(mixed.full, len(found.ranked))) for found in mixed.deleted.values()
        ],
        ratios=ratios,
    )


def _first(headlines: Iterable[str | None]) -> str | None:
    return next((short(headline, LONGEST_HEADLINE) for headline in headlines if headline), None)


def _mixed_effects(mixed: RandomGroups) -> Iterator[str | None]:
    yield from map(changes_without, [*mixed.without_top, *mixed.decisive])
    for source in mixed.sources:
        yield f"{short(f'{source.grouping} {bare_label(source.level)}', 60)} is most of a variance"
    yield from map(rests_on_one, mixed.deleted.values())


def _cluster_story(way: OwnClusters, ratios: bool) -> GroupStory:
    title, finding = f"Clusters: {short(way.name, 40)}", " ".join(way.findings)
    if (found := way.deleted) is None:
        return GroupStory(title=title, blocks=[finding], told=[way], finding=finding)
    how = (
        "Each cluster is deleted in turn, exactly. A shift is in standard errors. "
        "Every cluster is in the table of undue.groups, which the command writes beside its report."
    )
    return GroupStory(
        title=title,
        blocks=[" ".join([how, *group_words.notes(found)]), *group_words.details(found)],
        told=[way, found],
        finding=finding,
        effect=_first([effect(way)]),
        standing=_first([tipped(way), _standing(found, "cluster")]),
        plotted=[(found, way.tested)],
        ratios=ratios,
    )


def _standing(found: Groups, noun: str) -> str | None:
    table = found.ranked
    if table[found.ranked_by].isna().all():
        return None
    if not table["flagged"].any():
        return f"No {noun} stands out for its influence"
    first = short(group_name(found, table.index[table["flagged"]][0]), 60)
    return f"{first} is the most influential of {counted(len(table), noun)}"
