"""How many parameters absorbed factors stand for, and what a reader should know of that."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Ints
from undue.engine.linalg.within import Within
from undue.errors import counted, listing


def accompanied(codes: Sequence[Ints]) -> Bools:
    """The rows that are left when those alone in a level have been dropped, again and again."""
    kept = np.ones(len(codes[0]), bool)
    while True:
        before = np.count_nonzero(kept)
        for level in codes:
            if (alone := np.bincount(level, kept) == 1).any():
                kept &= ~alone[level]
        if np.count_nonzero(kept) == before:
            return kept


def fixest_count(codes: Sequence[Ints], clusters: Sequence[Ints]) -> tuple[int, Bools]:
    """The effects and the rows that a small-sample factor counts, as fixest 0.14 does by default.

    Singletons do not count. Each factor counts as its levels less one, unless it is nested in some way of
    clustering.
    """
    kept = accompanied(codes)
    effects, ways = 1, [way[kept] for way in clusters]
    for level in (each[kept] for each in codes):
        if not any(is_nested(level, way) for way in ways):
            effects += int(np.count_nonzero(np.bincount(level))) - 1
    return effects, kept


def is_nested(level: Ints, cluster: NDArray[np.integer]) -> bool:
    one_of_each = np.empty(level.max(initial=0) + 1, cluster.dtype)
    one_of_each[level] = cluster
    return bool((one_of_each[level] == cluster).all())


def notes_on(
    within: Within, infinite: Bools, factors: Sequence[str], columns: Sequence[str]
) -> Iterator[str]:
    if columns and (absorbed := within.absorbed & (within.lengths > 0) & ~infinite).any():
        names = listing((columns[j] for j in np.flatnonzero(absorbed).tolist()), 10)
        yield f"The effects of {listing(factors)} leave no variation in: {names}."
    sizes = within.effects.factors.sizes
    if redundant := sum(sizes) - len(sizes) + 1 - within.effects.rank:
        why = f"fall into {redundant + 1:,} sets that share no row" if len(sizes) == 2 else "overlap"
        yield (
            f"The levels of {listing(factors)} {why}, so they stand for "
            f"{counted(within.effects.rank, 'parameter')}, and not {within.effects.rank + redundant:,}."
        )
