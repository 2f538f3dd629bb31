"""Units that look like the total of other units."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats
from undue.errors import counted
from undue.files.grid import TOTAL
from undue.files.layouts import MAX_REPORTS
from undue.files.names import unaccented
from undue.files.units import Target
from undue.notes import warning

_AREA = re.compile(
    r"^(zone|zona|province|provincia|region|regiao|district|distrito|total)\b(?!.*(hosp|hopital|clinic|cent))"
    r"|\b(zone|province|region|district|dho|total|national|nacional)$"
)
_FEWEST_PERIODS = 6  # over fewer, sums agree by chance


def totals_note(target: Target, counts: Floats) -> list[str]:
    period_codes, distinct = pd.factorize(target.periods.ordinals)
    size = len(target.units) * len(distinct)
    if size > MAX_REPORTS or not target.wanted.any():
        return []
    usable = np.where((counts > 0) & (counts < 2**53), counts, 0)
    grid = np.bincount(target.codes * len(distinct) + period_codes, usable, size).reshape(-1, len(distinct))
    names = target.units[target.wanted]
    totals = names[likely_totals(names.tolist(), grid[target.wanted].astype(float))]
    if not len(totals):
        return []
    flags = " ".join(f"--exclude {shlex.quote(str(name))}" for name in totals)
    looks = "looks like a total" if len(totals) == 1 else "look like totals"
    return [
        warning(f"{counted(len(totals), 'unit')} {looks} of others. To avoid counting twice, add {flags}")
    ]


def likely_totals(names: Sequence[object], counts: Floats) -> Bools:
    """`counts` is units by periods, with 0 for a blank, and the units are in the order of the file."""
    spelled = [unaccented(name) for name in names]
    sizes = counts.sum(axis=1)
    found = np.array([bool(TOTAL.fullmatch(name)) for name in spelled])
    area = np.array([bool(_AREA.search(name)) for name in spelled])
    if 0 < area.sum() < len(names) / 2:
        found |= area & (sizes > 3 * np.median(sizes[~area]))
    if len(names) > 2:
        found |= _largest_sum_to_the_rest(counts, sizes)
        telling = (counts > 0).sum(axis=1) >= _FEWEST_PERIODS
        found |= telling & (_sums_of_those_after(counts) | _sums_of_those_after(counts[::-1])[::-1])
    return found


def _largest_sum_to_the_rest(counts: Floats, sizes: Floats) -> Bools:
    """Each level of totals adds up to the facilities once more, give or take a few late reports."""
    order = np.argsort(-sizes, kind="stable")
    above = np.cumsum(sizes[order])[: len(order) // 3]
    levels = above / np.maximum(sizes.sum() - above, 1)
    found = np.zeros(len(order), dtype=bool)
    close = (np.abs(levels - levels.round()) < 0.005) & (levels > 0.5) & (levels < 6)
    for last in sorted(np.flatnonzero(close), key=lambda at: abs(levels[at] - levels[at].round()))[:20]:
        top = counts[order[: last + 1]].sum(axis=0)
        rest = levels[last].round() * (counts.sum(axis=0) - top)
        # The allowance stays well inside the Poisson noise that separates unrelated sums.
        agree = (np.abs(top - rest) <= np.minimum(0.005 * top, 0.2 * np.sqrt(top)))[top > 0]
        if agree.sum() >= max(_FEWEST_PERIODS, 0.8 * len(agree)):
            found[order[: last + 1]] = True
            break
    return found


def _sums_of_those_after(counts: Floats) -> Bools:
    """A subtotal stands next to its units. One weighted sum of each unit finds the only run that can fit."""
    marks = counts @ (1 + np.arange(counts.shape[1]) * 7919 % 101)
    running = np.cumsum(marks)
    ends = np.minimum(np.searchsorted(running, running + marks), len(marks) - 1)
    found = (running[ends] == running + marks) & (marks > 0)
    for unit in np.flatnonzero(found):
        parts = counts[unit + 1 : ends[unit] + 1]
        found[unit] = parts.any(axis=1).sum() > 1 and np.array_equal(parts.sum(axis=0), counts[unit])
    return found
