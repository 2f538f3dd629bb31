"""Masking in words."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.masking import Masking
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, named, shown
from undue.terminal import number


def sentences(found: Masking) -> Sentences:
    lines = found.table
    masked, hidden = lines["masked"].to_numpy(), lines["hidden"].to_numpy()
    if not masked.any():
        yield "No rows were found that hide one another."
    else:
        where = "" if found.groups is None else f" in {counted(found.groups, 'group')}"
        count, these = counted(masked.sum(), "row"), named(lines.index[masked].tolist(), 12)
        yield f"{count}{where} lie far from the fit that the majority of rows follows: {these}."
        if missed := (hidden & masked).sum():
            yield f"They hide one another: tested one at a time, {missed:,} of them would pass as ordinary."
        else:
            yield "Each is an outlier by itself too, but they understate one another's influence."
        if found.groups is None:
            joint, apart = number(found.joint_distance[0]), number(found.summed_distance[0])
            yield f"Together their Cook's distance is {joint}; one at a time it sums to {apart}."
    if len(plain := lines.index[~masked & ~hidden]):
        yield f"Outlying without being masked: {named(plain.tolist())}."
    if len(lone := lines.index[~masked & hidden]):
        yield f"Far from the majority's fit, but not from the fit of all other rows: {named(lone.tolist())}."
    yield from (("note", text) for text in _notes(found))


def _notes(found: Masking) -> Iterator[str]:
    if found.rows and found.usual is not None:
        yield (
            f"Most rows have the same value of {found.response}, {number(found.usual)}, so any other value "
            "is far from their fit. That says more about the model than about these rows."
        )
    elif found.rows:
        yield (
            "Check what these rows share: they may be errors, another population, or a sign that the model "
            "misses something. Compare the fits with and without them."
        )
    if found.binary:
        yield "A single yes or no is seldom surprising enough to show, so the search has little power here."


def details(found: Masking) -> list[Block]:
    lines = found.table.sort_values("statistic", key=np.abs, ascending=False).drop(columns="masked")
    return shown(lines, {"observed": 5, "expected": 4, "p_bonferroni": 2, "p_single": 2}, keys=found.keys)
