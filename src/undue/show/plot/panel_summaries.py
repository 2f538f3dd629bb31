"""Plots of a screening as a whole: influence by month and by region, and the cross-validated threshold."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from undue.engine.arrays import Bools
from undue.show.plot.panel import screened, titled
from undue.show.plot.style import (
    BAND,
    BLUE,
    DOTTED,
    GREEN,
    GREY,
    ORANGE,
    SIZE,
    SKY,
    canvas,
    dot,
    draw_dots,
    draw_limit,
    finish,
    name_ticks,
    nothing,
    short,
    stroke,
    swatch,
)
from undue.show.words.screening import MONTHS, NO_FOLDS, NO_MODEL
from undue.surveillance.screening import Screening
from undue.surveillance.stages.summaries import mean_by_month

REGION_LOOKS = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), ("#cc79a7", "D"), ("#e69f00", "v"), (SKY, "P"))
MOST_REGIONS = 60


def seasons(s: Screening, ax: Axes | None = None, *, indicator: str | None = None) -> Axes:
    """Mean influence by calendar month, over all units and for each region."""
    part = screened(s, indicator)
    part.stages_for("plot.seasons")
    ax, title, panel = canvas(ax), titled(s, part, "Influence through the year"), part.panel
    scored = np.isfinite(part.grids["score"])
    if not scored.any():
        return nothing(ax, title, NO_MODEL)
    months = np.arange(1, 13)
    # A quarter is drawn at its middle month.
    marked = slice(1, None, 3) if panel.calendar.frequency == "quarterly" else slice(None)

    def draw(units: Bools, **look: Any) -> Artist:
        means = mean_by_month(panel, part.grids["cooks_d_onestep"], scored & units[:, None])
        return ax.plot(months[marked], means[marked], **look)[0]

    for month in part.season.months:
        ax.axvspan(month - 0.5, month + 0.5, color=SKY, alpha=0.16, linewidth=0, antialiased=False)
    line = draw(scored.any(axis=1), color=ax.xaxis.label.get_color(), lw=2, marker=".", zorder=3, gid="all")
    key = [(line, "all units")]
    if part.season.months:
        key.append((swatch(0.25), part.season.name))
    codes, names = pd.factorize(np.where(scored.any(axis=1), panel.regions, None), sort=True)  # type: ignore[arg-type]
    if 1 < len(names) <= len(REGION_LOOKS):
        for code, (colour, marker) in enumerate(REGION_LOOKS[: len(names)]):
            line = draw(codes == code, color=colour, marker=marker, markersize=3.5, lw=0.9, gid="region")
            key.append((line, short(names[code], 18)))
    elif 1 < len(names) <= MOST_REGIONS:
        for code in range(len(names)):
            draw(codes == code, color=GREY, lw=0.6, alpha=0.6, gid="region")
        key.append((stroke(GREY, "-", 0.7), f"each of {len(names)} regions"))
    name_ticks(ax.xaxis, months, [name[:3] for name in MONTHS])
    ax.update_datalim([(1, 0)])
    ax.set(xlim=(0.5, 12.5), ylim=(0, None))
    return finish(ax, title, "", "mean generalised Cook's distance", key)


def regions(s: Screening, ax: Axes | None = None, *, indicator: str | None = None) -> Axes:
    """The season's share of each region's influential reports, beside its share of all the reports."""
    part = screened(s, indicator)
    table = part.stages_for("plot.regions").tables["regions"]
    table = table[table["flagged"] > 0]
    overall, each = table[-1:], table[:-1].nlargest(MOST_REGIONS, "flagged").sort_values("wet_share")
    title = titled(s, part, f"Influence in the {part.season.name}")
    ax = canvas(ax, (SIZE[0], 1.7 + 0.2 * max(len(each), 5)))
    if table.empty or not part.season.months:
        return nothing(ax, title, "There is no season, or no report is influential.")
    table = pd.concat([overall, each])
    places, flags, rows = np.arange(len(table)), 100 * table["wet_share"], 100 * table["wet_share_of_rows"]
    ax.hlines(places, rows, flags, color=GREY, linewidth=0.8)
    draw_dots(ax, rows, places, GREY, 22, "rows", linewidths=0)
    draw_dots(ax, flags, places, ORANGE, 28, "flags", linewidths=0)
    names = [
        f"{short(name, 22)} ({count:,})"
        for name, count in zip(table["region"], table["flagged"], strict=True)
    ]
    name_ticks(ax.yaxis, places, names, 32)
    ax.set(xlim=(-2, 102), ylim=(-0.7, len(table) - 0.3))
    key = [(dot(ORANGE), "influential reports"), (dot(GREY), "all reports")]
    return finish(ax, title, f"% that fall in the {part.season.name}", "region (influential reports)", key)


def thresholds(s: Screening, ax: Axes | None = None, *, indicator: str | None = None) -> Axes:
    """Held-out error against the percentile of influence above which reports are left out."""
    part = screened(s, indicator)
    stages = part.stages_for("plot.thresholds")
    ax, title, table = canvas(ax), titled(s, part, "Leaving reports out"), stages.tables["thresholds"]
    if not stages.folds:
        return nothing(ax, title, NO_FOLDS)
    x, error, kept = table["percentile"], table["mae"], table["mae"].iloc[-1]
    # Folds differ far more than thresholds do, and the pairing takes that out.
    doubt = kept * table["change_se"]
    ax.fill_between(x, error - doubt, error + doubt, **BAND, gid="band")
    baseline = draw_limit(ax.axhline, kept, colour=GREY, gid="baseline")
    ax.axhline(table["mae_repeat_last"].iloc[0], color=GREEN, linestyle=DOTTED, linewidth=1.6, gid="repeat")
    ax.plot(x, error, color=BLUE, linewidth=1.6, gid="curve")
    best = table[table["chosen"]].iloc[0]
    draw_dots(ax, [best["percentile"]], [best["mae"]], ORANGE, 34, "chosen", linewidths=0)
    choice = "keep all" if best["percentile"] == 100 else f"{best['percentile']:.1f}"
    key = [
        (baseline, "all kept"),
        (stroke(GREEN, DOTTED, 1.6), "repeating the last period"),
        (dot(ORANGE), f"best: {choice}"),
        (swatch(), "± 1 s.e. of the change"),
    ]
    return finish(
        ax, title, "reports above this percentile of influence are left out", "held-out error (cases)", key
    )
