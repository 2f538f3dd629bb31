"""A coefficient and its interval without each whole group."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.groups import Groups
from undue.analysis.result import require
from undue.errors import InputError
from undue.model.ratios import check_ratios
from undue.model.select import coefficient_of
from undue.show.plot.style import (
    BLUE,
    GREY,
    ORANGE,
    SIZE,
    SKY,
    Key,
    canvas,
    dot,
    draw_dots,
    draw_limit,
    finish,
    log_scale,
    name_ticks,
    nothing,
    short,
    swatch,
)
from undue.show.plot.subject import bare_label
from undue.show.words.common import percent

MOST_GROUPS = 30
SHADE = 0.18  # of the band
LINE = 0.17  # inches for each


def groups(
    result: Groups,
    term: str | int | None = None,
    ax: Axes | None = None,
    *,
    exponentiate: bool = False,
    most: int = MOST_GROUPS,
    intervals: bool = True,
) -> Axes:
    """A coefficient without each group, beside the full fit: by default, the focus's that moves most.

    At `most` so many are drawn: those that leave it no estimate, then those that move it furthest. Up to
    half of the places go instead to groups that change its test.
    `exponentiate` shows ratios, on a log scale. Without `intervals`, no group needs a refit.
    """
    found = require(result, Groups, "undue.groups")
    if not (isinstance(most, int) and most > 0):
        raise InputError(f"most is {most!r}. It must be a number of groups, such as {MOST_GROUPS}.")
    d, title = found.full, f"Without each {found.noun}"
    check_ratios(d.design, exponentiate)
    name = found.leading_term if term is None else d.design.columns[coefficient_of(d.design, term)]
    every = found.estimates_of(name, intervals) if name else None
    if every is None or every["estimate"].isna().all():
        return nothing(canvas(ax), title, f"{name or 'The focus'} has no estimate without any one of them.")
    full, p_value, interval = found.with_all_rows(name)
    moved = np.abs(every["estimate"].to_numpy() - full)
    sure = np.isin(np.arange(len(moved)), np.argsort(-moved)[: (most + 1) // 2])
    furthest = np.lexsort((-moved, ~every["changed"].to_numpy(), ~sure, ~np.isnan(moved)))[:most]
    lines = every.iloc[furthest].sort_values("estimate", kind="stable")
    scaled: Any = np.exp if exponentiate else np.asarray
    estimate, low, high = scaled(lines[["estimate", "conf_low", "conf_high"]].to_numpy().T)
    band, places = scaled(interval), np.arange(len(lines))

    ax = canvas(ax, (SIZE[0], max(1.5 + LINE * len(lines), 2.8)))
    if exponentiate:
        _ratio_scale(ax, np.concatenate([estimate, low, high, band]))
    line = draw_limit(ax.axvline, scaled(full), gid="full")
    # The line is drawn over the band, in one entry.
    key: Key = [((swatch(SHADE), line), "all rows")]
    if np.isfinite(band).all():
        ax.axvspan(*band, color=SKY, alpha=SHADE, linewidth=0, gid="band")
    changed = lines["changed"].to_numpy()
    for chosen, colour, gid in (~changed, BLUE, "without"), (changed, ORANGE, "changed"):
        ax.hlines(places[chosen], low[chosen], high[chosen], colour, linewidth=1.2, gid=f"{gid} interval")
        draw_dots(ax, estimate[chosen], places[chosen], colour, 16, gid)
    if changed.any():
        key.append((dot(ORANGE), "no longer significant" if p_value < found.level else "becomes significant"))
    # No effect is marked where it is near enough not to squeeze the intervals.
    (left, right), null = np.log(ax.get_xlim()) if exponentiate else ax.get_xlim(), scaled(0.0)
    if max(left, -right) < right - left:
        ax.axvline(null, color=GREY, linewidth=1, zorder=1, gid="null")
    labels = [
        bare_label(it) + (" (no estimate)" if np.isnan(at) else "")
        for it, at in zip(lines["group"], estimate, strict=True)
    ]
    name_ticks(ax.yaxis, places, labels, 28)
    ax.set_ylim(len(places) - 0.3, -0.7)
    ax.tick_params(axis="y", length=0)
    if len(lines) < len(every):
        title += f": top {len(lines)} of {len(every):,}"
    what = f"{'ratio for' if exponentiate else 'coefficient of'} {short(name)}"
    if intervals and d.inference.judged:
        what += f", with {percent(1 - found.level)} interval"
    return finish(ax, title, what, "", key)


def _ratio_scale(ax: Axes, values: np.ndarray) -> None:
    """Within a narrow range, a log scale keeps the usual ticks."""
    locator = ax.xaxis.get_major_locator()
    log_scale(ax, "x", values)
    if np.nanmax(values) < 8 * np.nanmin(values):
        ax.xaxis.set_major_locator(locator)
