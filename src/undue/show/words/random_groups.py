"""A mixed model's variances and its most influential groups, in words."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.groups import Groups
from undue.analysis.random_groups import RandomGroups, Source
from undue.display import Block, Table
from undue.errors import counted
from undue.show.words.common import Sentences, having, named, shown
from undue.show.words.groups import needed_text, other_tests, range_sentences
from undue.terminal import label_text, number

SHOWN = 5
FEW_LEVELS = 30  # below this, the normal reference is noticeably liberal


def sentences(found: RandomGroups) -> Sentences:
    yield from (_count(name, groups) for name, groups in found.deleted.items())
    for name, groups in found.deleted.items():
        yield from _needed(name, groups)
    yield from map(source_text, found.sources)
    for name in found.deleted:
        yield from _effects(found, name)
    yield "note", reference(found)


def details(found: RandomGroups) -> Iterator[Block]:
    yield variances(found)
    for name, groups in found.deleted.items():
        yield from _table(name, groups)


def sections(found: RandomGroups) -> Iterator[list[Block]]:
    """For the verdict, which has the coefficients just above."""
    yield [reference(found)]
    yield [variances(found)]
    if found.sources:
        yield [" ".join(map(source_text, found.sources))]
    for name, groups in found.deleted.items():
        yield [f"{_count(name, groups, naming=False)} The most influential:", *_table(name, groups)]
        yield list(_needed(name, groups))
        yield list(_effects(found, name))


def _effects(found: RandomGroups, name: str) -> Iterator[str]:
    """The fit without the most influential level, and the tests that any level decides."""
    told = [both for both in found.without_top if name in (both.clusters or ())]
    if not found.swayed.get(name):
        named_already = [both.clusters for both in told]
        told += [
            it for it in found.decisive if name in (it.clusters or ()) and it.clusters not in named_already
        ]
    yield from (" ".join(both.findings) for both in told)
    if terms := found.swayed.get(name):
        yield " ".join(range_sentences(found.deleted[name], terms))
    if name in found.swayed and (said := " ".join(other_tests(found.deleted[name]))):
        yield said


def reference(found: RandomGroups) -> str:
    fewest = min(len(groups.ranked) for groups in found.deleted.values())
    if np.isfinite(df := found.full.inference.df[0]):
        return f"P-values are Wald tests against t on {counted(int(df), 'degree')} of freedom."
    caution = f" With {fewest} groups, they can be too small for predictors that vary between groups."
    return f"P-values are Wald tests against the normal distribution.{caution if fewest < FEW_LEVELS else ''}"


def variances(found: RandomGroups) -> Table:
    lines = [
        (
            name,
            number(np.fmax(line["std_dev"], line["correlation"])),
            *((line["moved_most_by"], number(line["without_it"])) if line["moved_most_by"] else ("", "")),
        )
        for name, line in zip(found.full.fit.nuisance_names, found.variances.to_dict("records"), strict=False)
    ]
    return Table(("component", "estimate", "moved most by", "without it"), lines, (0, 2))


def source_text(source: Source) -> str:
    share = "all" if source.after == 0 else f"{min(1 - (source.after / source.before) ** 2, 0.99):.0%}"
    return (
        f"One group is {share} of a variance: without {source.grouping} {label_text(source.level)}, "
        f"{source.component.name} falls from {number(source.before)} to {number(source.after)}."
    )


def _count(name: str, groups: Groups, naming: bool = True) -> str:
    table = groups.ranked
    count, limit = int(table["flagged"].sum()), f"4/{len(table):,} = {number(groups.limits[0])}"
    these = f": {named(table.index[:count], 3)}" if count and naming else ""
    return (
        f"Of {counted(len(table), 'level')} of {name}, {having(count)} {groups.ranked_by} > {limit}{these}."
    )


def _needed(name: str, groups: Groups) -> Iterator[str]:
    infinite = np.isinf(groups.table[groups.ranked_by].to_numpy())
    return (needed_text(groups, name, at) for at in groups.ranking[:SHOWN] if infinite[at])


def _table(name: str, groups: Groups) -> list[Block]:
    table = groups.ranked
    top = table.iloc[: np.clip(table["flagged"].sum(), 1, SHOWN)]
    return shown(top[["n", groups.ranked_by, "moves_most", "shift"]].rename_axis(name), {"shift": 2})
