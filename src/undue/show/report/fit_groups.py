"""What a regression's report says of the model's own groups: its random effects' levels, or its clusters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np

from undue.analysis.groups import Groups, groups
from undue.analysis.random_groups import RandomGroups, random_groups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity, without_rows
from undue.display import Block
from undue.engine.estimators.capabilities import HasLinearPredictor, HasSubmodels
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

# A page spends about half a second on refits. Their cost is counted in rows of least squares.
BUDGET, PER_REFIT = 4_000_000, 2000
ITERATED, MIXED = 5, 25  # times the cost of least squares
MOST_PAIRS = 20_000_000  # of a deleted cluster and another, where the errors need no refit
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
        plotted=[(found, _errors_are_quick(found)) for found in mixed.deleted.values()],
        ratios=ratios,
    )


def _changes_without(both: Sensitivity) -> str | None:
    left_out = short(clusters_text(both.clusters or {}), 60)
    return f"A conclusion changes without {left_out}" if both.changed else None


def _mixed_effects(mixed: RandomGroups) -> Iterator[str | None]:
    yield from map(_changes_without, mixed.without_top)
    for source in mixed.sources:
        yield f"{short(f'{source.grouping} {bare_label(source.level)}', 60)} is most of a variance"


def _cluster_story(
    d: Diagnostics, way: Grouping, asked: Groups | None, level: float, ratios: bool
) -> GroupStory:
    title = f"Clusters: {short(way.name, 40)}"
    if not d.complete:
        return GroupStory(title=title, blocks=["Leaving each cluster out needs the table in memory."])
    without_refits = d.fit.exact or isinstance(d.fit, HasLinearPredictor)
    if asked is None and not without_refits and _cost(d, len(way.labels)) > BUDGET:
        slow = "Leaving each cluster out would take long in this model; undue.groups, or --groups, does it."
        return GroupStory(title=title, blocks=[slow])
    found = asked or groups(d, way, level=level)
    tested = _errors_are_quick(found) or (found is asked and found.estimates_are_quick)
    sentences, effect = list(group_words.ranking_sentences(found)), None
    if tested and (term := found.leading_term):
        sentences += group_words.range_sentences(found, term)
        if (both := _without_decisive(found, way, term)) is not None:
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


def _without_decisive(found: Groups, way: Grouping, term: str) -> Sensitivity | None:
    """The fit without the cluster that takes this coefficient's test furthest across the level, if any does.

    Whether that changes a conclusion, or only tips a borderline one, is then judged as it is for rows.
    """
    d, lines = found.full, found.estimates_of(term)
    if (crossing := lines[lines["changed"]]).empty:
        return None
    label = crossing["group"].iloc[int((crossing["p_value"] - found.level).abs().argmax())]
    rows = np.flatnonzero((found.deleted.sets == found.table.index.tolist().index(label)) & d.fit.used)
    return without_rows(d, rows, found.level, {way.name: [way.labels[way.codes[rows[0]]]]})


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


def _cost(d: Diagnostics, refits: int) -> int:
    each = MIXED if d.design.structure.random else 1 if d.design.family.linear else ITERATED
    return refits * each * (len(d) + PER_REFIT)


def _errors_are_quick(found: Groups) -> bool:
    """Whether a page can afford the standard errors of the fit without each group."""
    d, count = found.full, len(found.table)
    errors = d.design.errors
    usual = d.groups is None and not (errors.convention.observed or d.fit.estimates.infinite.any())
    if isinstance(d.fit, HasSubmodels) and usual:
        return count * min(len(d), prod(len(way.labels) for way in errors.clusters)) <= MOST_PAIRS
    return _cost(d, count * (ITERATED if errors.kind == "jackknife" else 1)) <= BUDGET
