"""What a regression's report says of the model's own groups: its random effects' levels, or its clusters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from undue.analysis.decisive import can_afford, errors_are_quick, without_decisive
from undue.analysis.groups import Groups, groups
from undue.analysis.random_groups import RandomGroups, random_groups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity
from undue.display import Block
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.errors import InputError, counted
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Grouping
from undue.show.plot.groups import groups as groups_plot
from undue.show.plot.style import short
from undue.show.plot.subject import bare_label
from undue.show.report.fit_plots import drawn, effect_pictures
from undue.show.report.fit_sections import Section
from undue.show.report.fit_tables import in_words
from undue.show.words import groups as group_words
from undue.show.words import random_groups as mixed_words
from undue.show.words.common import clusters_text
from undue.show.words.sensitivity import verdict

MOST_DRAWN = 20
UNTESTED = (
    "The plot has no intervals, which would take a refit for each; undue.groups, or --groups, has them."
)


@dataclass(frozen=True, kw_only=True)
class GroupStory:
    """`effect` is a headline where one group makes a difference, and `standing` one for where none does."""

    title: str
    blocks: Sequence[Block]
    found: RandomGroups | Groups | None = None
    finding: str = ""
    effect: str | None = None
    standing: str | None = None
    plotted: Sequence[tuple[Groups, bool]] = ()  # each with whether it has intervals
    ratios: bool = False

    def section(self) -> Section:
        pictures = list(effect_pictures(self.found)) if isinstance(self.found, RandomGroups) else []
        for found, tested in self.plotted:
            pictures += drawn(groups_plot, found, exponentiate=self.ratios, intervals=tested, most=MOST_DRAWN)
        caution = [] if all(tested for _, tested in self.plotted) else [UNTESTED]
        return Section(self.title, in_words([*self.blocks, *caution]), pictures)


def group_stories(d: Diagnostics, include: Sequence[Finding], level: float, ratios: bool) -> list[GroupStory]:
    """One for a mixed model, and one for each other way in which the errors are clustered."""
    mixed = next((one for one in include if isinstance(one, RandomGroups)), None) or random_groups(d, level)
    asked = {found.noun: found for found in include if isinstance(found, Groups)}
    stories = [_mixed_story(mixed, ratios)] if mixed else []
    for way in d.design.errors.clusters:
        if not (mixed and way.name in mixed.deleted):
            # There may be nothing to delete, as where each cluster has a model of its own.
            with suppress(InputError):
                stories.append(_cluster_story(d, way, asked.get(way.name), level, ratios))
    return stories


def _mixed_story(mixed: RandomGroups, ratios: bool) -> GroupStory:
    how = (
        "Each group is deleted in turn, and the variances are estimated again. Below them are the "
        "groups that move the coefficients most, with that shift in standard errors."
    )
    by_standing = sorted(mixed.deleted.values(), key=lambda found: not found.table["flagged"].any())
    return GroupStory(
        title="Groups and variances",
        blocks=[how, *mixed_words.details(mixed), *mixed.notes],
        found=mixed,
        finding=" ".join(mixed.findings),
        effect=next(filter(None, _mixed_effects(mixed)), None),
        standing=_standing(by_standing[0], "group"),
        plotted=[(found, errors_are_quick(found)) for found in mixed.deleted.values()],
        ratios=ratios,
    )


def _changes_without(both: Sensitivity) -> str | None:
    left_out = short(clusters_text(both.clusters or {}), 60)
    return f"A conclusion changes without {left_out}" if both.changed else None


def _mixed_effects(mixed: RandomGroups) -> Iterator[str | None]:
    yield from map(_changes_without, [*mixed.without_top, *mixed.decisive])
    for source in mixed.sources:
        yield f"{short(f'{source.grouping} {bare_label(source.level)}', 60)} is most of a variance"


def _cluster_story(
    d: Diagnostics, way: Grouping, asked: Groups | None, level: float, ratios: bool
) -> GroupStory:
    title = f"Clusters: {short(way.name, 40)}"
    if not d.complete:
        return GroupStory(title=title, blocks=["Leaving each cluster out needs the table in memory."])
    without_refits = d.fit.exact or isinstance(d.fit, HasLinearPredictor)
    if asked is None and not without_refits and not can_afford(d, len(way.labels)):
        slow = "Leaving each cluster out would take long in this model; undue.groups, or --groups, does it."
        return GroupStory(title=title, blocks=[slow])
    found = asked or groups(d, way, level=level)
    tested = errors_are_quick(found) or (found is asked and found.estimates_are_quick)
    sentences, effect = list(group_words.ranking_sentences(found)), None
    if tested and (term := found.leading_term):
        sentences += group_words.range_sentences(found, [term, *found.swayed])
        if (both := without_decisive(found)) is not None:
            sentences.append(f"{verdict(both)}.")
            effect = _changes_without(both)
    how = (
        "Each cluster is deleted in turn, exactly. A shift is in standard errors. "
        "Every cluster is in the table of undue.groups, which the command writes beside its report."
    )
    return GroupStory(
        title=title,
        blocks=[" ".join([how, *group_words.notes(found)]), *group_words.details(found)],
        found=found,
        finding=f"Clusters of {way.name}. {' '.join(sentences)}",
        effect=effect,
        standing=_standing(found, "cluster"),
        plotted=[(found, tested)],
        ratios=ratios,
    )


def _standing(found: Groups, noun: str) -> str | None:
    table = found.ranked
    if table[found.ranked_by].isna().all():
        return None
    if not table["flagged"].any():
        return f"No {noun} stands out for its influence"
    first = _name(found, table.index[table["flagged"]][0])
    return f"{first} is the most influential of {counted(len(table), noun)}"


def _name(found: Groups, label: object) -> str:
    """Such as 'firm 12' or, where each group has a model, 'firm 12 in north'."""
    if found.full.groups is not None and isinstance(label, tuple):
        return short(f"{found.noun} {bare_label(label[-1])} in {bare_label(label[:-1])}", 60)
    return short(f"{found.noun} {bare_label(label)}", 60)
