"""Absorbed factors of a partitioned table: which lies within partitions, and the levels of the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Ints
from undue.engine.estimators.absorbed.counting import accompanied, is_nested
from undue.engine.estimators.absorbed.deletion import has_large_levels
from undue.engine.estimators.absorbed.partitioned.model import OverPartitions, Source
from undue.engine.estimators.absorbed.partitioned.share import Share
from undue.engine.estimators.absorbed.partitioned.sums import Panel
from undue.engine.estimators.interface import Status
from undue.engine.run.row_keys import Hashes
from undue.errors import InputError, UnsupportedError, listing
from undue.model.design import Design
from undue.model.formula.values import level_name
from undue.model.kinds.absorbed import nothing_left, refuse_look_alike

if TYPE_CHECKING:
    from undue.engine.estimators.glm.partitioned import Keyed

MOST_SMALL_LEVELS = 2000  # of the factors that cross partitions, together
MOST_GLOBAL = 75  # parameters beside the main factor's, for a GLM's exact deletion
IN_MEMORY = "needs a table in memory. Give one file, or data.compute()."

Designer = Callable[[pd.DataFrame], Design]
Keyer = Callable[[pd.DataFrame, Design], "Keyed"]


def _hashed(labels: pd.Index) -> Hashes:
    """The same for a label in any partition, whether that holds it as 3 or as 3.0."""
    numeric = labels.dtype.kind in "iuf" and not (np.abs(labels.to_numpy(float)) > 2**53).any()
    values = labels.to_numpy(float) + 0.0 if numeric else np.array(list(map(level_name, labels)), object)
    return np.asarray(pd.util.hash_array(values), np.uint64)


class _Levels(NamedTuple):
    """One factor in one partition's rows of the fit."""

    hashes: Hashes
    sizes: Ints
    labels: pd.Index  # a few


def _survey(designer: Designer, keyer: Keyer, frame: pd.DataFrame, _partition: int) -> list[_Levels]:
    design, found = designer(frame), []
    live = keyer(frame, design)[0].prior() > 0
    for levels in design.groupings.values():
        sizes = np.bincount(levels.codes[live], minlength=len(levels.categories))
        labels = levels.categories[sizes > 0]
        found.append(_Levels(_hashed(labels), sizes[sizes > 0], labels[:100]))
    return found


@dataclass(frozen=True)
class Reader:
    """Turns any rows of the table into numbers."""

    designer: Designer
    keyer: Keyer
    main: str
    small: Mapping[str, Hashes]  # each other factor's levels, sorted

    def __call__(self, frame: pd.DataFrame, design: Design | None = None) -> Panel:
        design, others, start = design or self.designer(frame), [], 0
        for name, known in self.small.items():
            levels = design.groupings[name]
            places = np.searchsorted(known, _hashed(levels.categories)).clip(max=len(known) - 1)
            others.append(start + np.append(places, 0)[levels.codes])
            start += len(known)
        rows, hashes = self.keyer(frame, design)
        return Panel(rows, design.groupings[self.main].codes.astype(np.intp), others, hashes)


def fit_absorbed(
    outline: Design, run: Callable[..., Iterator[Any]], designer: Designer, keyer: Keyer, method: str | None
) -> OverPartitions:
    """`outline` has no rows. `run` makes a pass over the partitions."""
    if outline.errors.kind == "jackknife":
        raise UnsupportedError(f"The jackknife of a model with absorbed effects {IN_MEMORY}")
    surveys = dict(
        zip(outline.groupings, zip(*run(partial(_survey, designer, keyer), None), strict=True), strict=True)
    )
    levels = {name: np.unique(np.concatenate([it.hashes for it in parts])) for name, parts in surveys.items()}
    for name, parts in surveys.items():
        labels = parts[0].labels.append([it.labels for it in parts[1:]])
        rows = sum(it.sizes.sum() for it in parts)
        refuse_look_alike(outline, name, labels, len(levels[name]), rows)
    main = _main_factor(surveys, levels)
    small = {name: known for name, known in levels.items() if name != main}
    width, sizes = sum(map(len, small.values())), np.concatenate([it.sizes for it in surveys[main]])
    many = width - len(small) + len(outline.columns) > MOST_GLOBAL and not outline.family.linear
    if many and method == "exact":
        raise UnsupportedError(
            f"Exact deletion from a GLM with over {MOST_GLOBAL} parameters beside the effects of {main} "
            f'{IN_MEMORY} Or use method="one-step".'
        )
    slow = many or (has_large_levels(sizes) and not outline.family.linear)
    reader = Reader(designer, keyer, main, small)
    source = Source(
        run=run,
        read=reader,
        outline=keyer(pd.DataFrame(), outline)[0],
        factors=outline.structure.absorbed,
        width=width,
        count=partial(_count, designer),
    )
    fit = OverPartitions(source, "one-step" if method == "one-step" or (slow and not method) else "exact")
    if fit.status[0] == Status.NO_PREDICTORS:
        raise InputError(nothing_left(outline))
    if fit.status[0] == Status.SEPARATED:
        raise UnsupportedError(
            f"The predictors separate the responses. With absorbed effects, that {IN_MEMORY}"
        )
    return fit


def _main_factor(surveys: Mapping[str, Sequence[_Levels]], levels: Mapping[str, Hashes]) -> str:
    """The largest of those whose levels each lie within one partition."""
    by_size = sorted(levels, key=lambda name: -len(levels[name]))
    within = [name for name in by_size if sum(len(it.hashes) for it in surveys[name]) == len(levels[name])]
    others = [name for name in by_size if name not in within[:1]]
    if within and sum(len(levels[name]) for name in others) <= MOST_SMALL_LEVELS:
        return within[0]
    raise UnsupportedError(
        f"The levels of {listing(others)} cannot be absorbed over these partitions. Each level of one factor "
        f"must lie within one partition, as after data.shuffle({by_size[0].split('^')[0]!r}), "
        f"and the others may have {MOST_SMALL_LEVELS:,} levels together. Or use data.compute()."
    )


class _Counted(NamedTuple):
    """One partition's part in fixest's small-sample factor. See `counting.fixest_count`."""

    rows: int
    levels: int  # of the main factor
    nested: Bools  # (factors, ways of clustering), within this partition
    clusters: list[Hashes]  # for each small factor, (1 + ways, levels): its levels, and a cluster of each


def _counted(designer: Designer, share: Share, frame: pd.DataFrame, _dropped: Ints) -> _Counted:
    rows = share.positions[accompanied([share.panel.level[share.positions]])]
    ways = [_hashed(way.labels)[way.codes[rows]] for way in designer(frame).errors.clusters]
    main, *small = factors = [levels[rows] for levels in (share.panel.level, *share.panel.others)]
    nested = np.array([[is_nested(level, way) for way in ways] for level in factors], np.bool_)
    clusters = [
        np.array([level, *ways], np.uint64)[:, np.unique(level, return_index=True)[1]] for level in small
    ]
    return _Counted(len(rows), len(np.unique(main)), nested, clusters)


def _count(designer: Designer, fit: OverPartitions) -> tuple[int, int]:
    parts = fit.each_part(partial(_counted, designer))
    nested = np.all([part.nested for part in parts], axis=0)
    effects = 1 if nested[0].any() else sum(part.levels for part in parts)
    for at, everywhere in enumerate(nested[1:]):
        level, *ways = np.hstack([part.clusters[at] for part in parts])
        if not (everywhere & np.array([is_nested(level.astype(np.intp), way) for way in ways], bool)).any():
            effects += len(np.unique(level)) - 1
    return sum(part.rows for part in parts), effects
