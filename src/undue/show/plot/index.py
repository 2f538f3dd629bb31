"""Index plots: one measure for each row, in the order of the data, against its cut-off."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from undue.analysis.result import largest
from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import counted
from undue.model.cutoffs import exceeds
from undue.model.diagnostics import Diagnostics
from undue.model.select import coefficient_of
from undue.show.plot.marks import MOST_MARKED, Labels, draw_rows
from undue.show.plot.style import (
    BLUE,
    DASHED,
    FAINT,
    GREY,
    ORANGE,
    Key,
    canvas,
    dot,
    draw_limit,
    finish,
    nothing,
    root_scale,
    short,
    stroke,
)
from undue.show.plot.subject import checked, cutoff_text, limit_range, why_empty

NAMED = 5
WITH_STEMS = 150


def cooks(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Cook's distance: how far deleting each row moves the whole fit."""
    return _whole(d, ax, "cooks_d", "Cook's distance", labels)


def leverage(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Leverage: how unusual each row's predictors are."""
    return _whole(d, ax, "hat", "leverage (hat value)", labels)


def dffits(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """DFFITS: how far each row pulls its own fitted value, in standard errors."""
    return _whole(d, ax, "dffits", "pull on own fit (standard errors)", labels)


def covratio(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """COVRATIO: above 1, a row makes the estimates more precise; below 1, less."""
    return _whole(d, ax, "covratio", "variance without / with the row", labels)


def dfbetas(
    d: Diagnostics, term: str | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """DFBETAS: how far each row pulls a coefficient. Without `term`, the one that it pulls furthest."""
    columns, unit = checked(d).design.columns, "pull (standard errors)"
    if term is not None:
        column = coefficient_of(d.design, term)
        if d.design.own is None:
            pulls = d.measure_at("dfbetas", columns=np.array([column]))[:, 0]
        else:
            pulls = d.design.by_term(d.measure("dfbetas"), d.codes, np.array([column]))[0][:, 0]
        flagged = exceeds(abs(pulls), d.per_row(d.limits["dfbetas"]))
        return _index(d, ax, "dfbetas", pulls, f"DFBETAS of {short(columns[column])}", unit, labels, flagged)

    def which(row: int) -> str:
        names = d.term_names[0 if d.codes is None else d.codes[row]]
        return f" ({short(names[most[row]], 14)})"

    pulls, most = d.fit.largest_dfbetas
    return _index(d, ax, "dfbetas", pulls, "DFBETAS: each row's largest", unit, labels, suffix=which)


def _whole(d: Diagnostics, ax: Axes | None, measure: str, unit: str, labels: Labels) -> Axes:
    return _index(d, ax, measure, checked(d).measure(measure), d.fit.measures[measure].label, unit, labels)


def _index(
    d: Diagnostics,
    ax: Axes | None,
    measure: str,
    values: Floats,
    title: str,
    unit: str,
    labels: Labels,
    flagged: Bools | None = None,
    suffix: Callable[[int], str] | None = None,
) -> Axes:
    ax = canvas(ax)
    known = int(np.count_nonzero(~np.isnan(values)))
    if not known:
        return nothing(ax, title, why_empty(d))
    flagged = d.flags[measure] if flagged is None else flagged
    centre = d.fit.measures[measure].centre or 0.0
    size: Floats = abs(values - centre)
    past = np.flatnonzero(flagged)
    marked = past[largest(size[past], MOST_MARKED)]
    named = marked[:NAMED] if len(past) else largest(size, 1)
    x, across = places_of(d)
    limits = limit_range(d, measure)
    highest = np.max(values, where=np.isfinite(values), initial=0)
    if measure == "cooks_d" and limits and highest > 50 * limits[0]:
        root_scale(ax, highest)
        unit += " (square-root scale)"
    drawn = draw_rows(ax, d, x, values, size, named, labels, marked, suffix=suffix)
    draw_stems(ax, x, values, drawn, past, centre)
    key = draw_cutoff(ax, d, measure)
    if count := len(past):
        if not d.complete and np.array_equal(flagged, d.flags[measure]):
            count, known = int(d.totals.past[measure].sum()), d.totals.ranked
        share = f"{count:,} of {known:,}" if count == len(marked) else f"top {len(marked)} of the {count:,}"
        key.append((dot(ORANGE), f"{share} past it"))
    if unseen := int(np.sum(np.isnan(values) & d.fit.used)):
        key.append((stroke("none"), f"{counted(unseen, 'row')} with no value"))
    return finish(ax, title, across, unit, key)


def draw_stems(ax: Axes, x: Floats, values: Floats, drawn: Ints, flagged: Ints, centre: float) -> None:
    """The line of no effect and, where there are few rows, a stem from it to each."""
    stems = drawn if np.count_nonzero(~np.isnan(values)) <= WITH_STEMS else drawn[:0]
    stems = stems[np.isfinite(values[stems])]
    colours = np.where(np.isin(stems, flagged), ORANGE, GREY).tolist()
    ax.vlines(x[stems], centre, values[stems], colours, linewidth=0.7, alpha=0.55)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    ax.axhline(centre, color=FAINT, linewidth=1, zorder=1)


def draw_cutoff(ax: Axes, d: Diagnostics, measure: str, upright: bool = False) -> Key:
    """A line on each side, or a band where groups differ in their cut-offs. Returns its key."""
    if (limits := limit_range(d, measure)) is None:
        return []
    line, band = (ax.axvline, ax.axvspan) if upright else (ax.axhline, ax.axhspan)
    centre = d.fit.measures[measure].centre
    for side in (1,) if centre is None else (-1, 1):
        places = sorted({(centre or 0) + side * limit for limit in limits})
        if centre and places[-1] < 0:  # a ratio is never negative
            continue
        for place in places:
            draw_limit(line, place, zorder=3)
        if len(places) > 1:
            band(places[0], places[1], color=BLUE, alpha=0.08, linewidth=0)
    return [(stroke(BLUE, DASHED, 1.1), f"cut-off {cutoff_text(d, measure)}")]


def places_of(d: Diagnostics) -> tuple[Floats, str]:
    """The rows' own numbers, where they have them in order."""
    index = d.index if d.complete or d.design.ids is None else d.design.ids.index
    if index.dtype.kind in "iu" and index.is_monotonic_increasing:
        return index.to_numpy(float), "row" if index.name is None else str(index.name)
    return np.arange(1.0, len(d) + 1), f"position in the {'data' if d.complete else 'excerpt'}"
