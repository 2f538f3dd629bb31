"""Plots of a screening's reports: one unit's series, all units over time, and the map."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from undue.analysis.result import largest, require
from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, counted, unknown
from undue.files.periods import Calendar
from undue.show.plot.marks import spots_of
from undue.show.plot.names import Names
from undue.show.plot.style import (
    BAND,
    BLUE,
    GREY,
    ORANGE,
    PLAIN,
    SIZE,
    SKY,
    SMALL,
    Key,
    canvas,
    dot,
    draw_dots,
    finish,
    name_ticks,
    nothing,
    root_scale,
    short,
    stroke,
    swatch,
    tick,
)
from undue.surveillance.indicator import ScreenedIndicator
from undue.surveillance.screening import Screening
from undue.terminal import number

HEAT_MEASURES = ("suspicion", "influence", "cases")
MOST_NAMED_UNITS = 50
TICK_LETTERS = 56  # how many fit along the time axis
BLANK, PEACH = "#d4d8dc", "#f5bd92"
FULL_COLOUR = 5.0  # the suspicion at which the colours stop deepening


def screened(s: Screening, indicator: str | None) -> ScreenedIndicator:
    """The indicator to draw: by default, the first."""
    require(s, Screening, "undue.screen")
    return s.parts[0] if indicator is None else s.part(indicator)


def titled(s: Screening, part: ScreenedIndicator, title: str) -> str:
    """The title, with the indicator where there are several, and a mark on simulated data."""
    title += " (simulated)" if s.simulated else ""
    return f"{title}: {short(s.short_names[part.name])}" if len(s.parts) > 1 else title


def worst_units(part: ScreenedIndicator, flag: str = "flag_suspect") -> Ints:
    """Every unit, by its number of flags and then by its most suspect report."""
    return np.lexsort(
        (-np.nan_to_num(part.grids["suspicion"], nan=-1).max(axis=1), -part.grids[flag].sum(axis=1))
    )


def influential_reports(part: ScreenedIndicator) -> Bools:
    """(U, T). None where influence was not measured."""
    return part.grids["flag_generalised"] if part.stages else np.zeros(part.panel.shape, bool)


def needs_root_scale(part: ScreenedIndicator, units: Ints) -> Bools:
    """Units whose usual counts a linear scale would flatten under one huge count or range."""
    cases = part.panel.cases[units]
    upper_quartile = 3 * part.panel.reported[units].sum(axis=1) // 4
    usual = np.sort(cases)[np.arange(len(cases)), upper_quartile]
    return np.fmax.reduce(np.fmax(cases, part.grids["expected_high"][units]), axis=1) > 6 * (usual + 5)


def series(
    s: Screening, unit: Hashable | None = None, ax: Axes | None = None, *, indicator: str | None = None
) -> Axes:
    """A unit's reports, expected range and flags. By default, the unit with the most suspect report."""
    part = screened(s, indicator)
    grids, panel = part.grids, part.panel
    at = int(np.nan_to_num(grids["suspicion"]).max(axis=1).argmax()) if unit is None else _place(part, unit)
    ax, title, cases = canvas(ax, (7.6, 3.7)), short(panel.units[at], 50), panel.cases[at]
    title = titled(s, part, f"Unit {title}" if title.isdigit() else title)
    if np.isnan(cases).all():
        return nothing(ax, title, "This unit has no reports.")
    time, labels = np.arange(len(cases)), panel.calendar.names
    expected, low, high = (grids[name][at] for name in ("expected", "expected_low", "expected_high"))
    suspect, influential = grids["flag_suspect"][at], influential_reports(part)[at]
    # Each period's range is a block of its own, so that a report between two gaps has one too.
    edges = (time[:, None] + [-0.5, 0.5]).ravel()
    ax.fill_between(edges, low.repeat(2), high.repeat(2), **BAND, gid="band")
    ax.plot(time, expected, color=BLUE, linewidth=1, gid="expected")
    ax.plot(time, cases, color=GREY, linewidth=0.7, marker="o", markersize=2.6, gid="reported")
    (rings,) = ax.plot(time[influential], cases[influential], "o", fillstyle="none", gid="influential")
    rings.set(color=ax.xaxis.label.get_color(), markersize=8.5, markeredgewidth=0.9)
    draw_dots(ax, time[suspect], cases[suspect], ORANGE, 24, "suspect", linewidths=0)
    marked = largest(np.where(suspect | influential, grids["suspicion"][at], np.nan), len(time))
    details = [f"reported {cases[t]:,.0f}, expected {number(expected[t], 2)}" for t in marked]
    spots = spots_of(ax, marked, cases[marked], labels[marked], details)
    crowd = np.column_stack([time, cases])[~np.isnan(cases)]
    Names(ax, spots, spots[: min(suspect.sum(), 5)], crowd)
    ax.margins(0.015, 0.08)
    ax.update_datalim([(0, 0), (0, 1), (time[-1], 0)])
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    if root := needs_root_scale(part, np.array([at]))[0]:
        root_scale(ax, np.nanmax(np.fmax(cases, high)))
    name_ticks(ax.xaxis, *time_ticks(panel.calendar))
    key: Key = [
        (dot(GREY), "reported"),
        (stroke(BLUE), "expected"),
        (swatch(), "expected range"),
        (dot(ORANGE), "suspect"),
    ]
    if s.settings.influence:
        key.append((rings, "influential"))
    return finish(ax, title, "", "cases (square-root scale)" if root else "cases", key)


def heatmap(
    s: Screening,
    measure: str = "suspicion",
    ax: Axes | None = None,
    *,
    units: int | Iterable[Hashable] = 30,
    indicator: str | None = None,
) -> Axes:
    """Units by periods, coloured by "suspicion", "influence" or "cases".

    `units` is a list of names, or how many of those with the most flags to draw.
    """
    if measure not in HEAT_MEASURES:
        raise unknown("measure", measure, HEAT_MEASURES)
    part = screened(s, indicator)
    if measure == "influence":
        part.stages_for("A heatmap of influence")
    panel = part.panel
    flag, word = (
        ("flag_generalised", "influential") if measure == "influence" else ("flag_suspect", "suspect")
    )
    if isinstance(units, Integral):
        rows = worst_units(part, flag)[: max(int(units), 0)]
    else:
        chosen: Any = [units] if isinstance(units, str) else units
        rows = np.array([_place(part, unit) for unit in chosen], np.intp)
    if not len(rows):
        raise InputError(f"units is {units!r}. Give how many units to draw, or a list of their names.")
    ax = canvas(ax, (7.6, 1.6 + 0.155 * np.clip(len(rows), 6, MOST_NAMED_UNITS)))
    values, colours, norm, legend = _heat(part, measure)
    image = ax.imshow(
        values[rows], colours.with_extremes(bad=BLANK), norm, aspect="auto", interpolation="none"
    )
    bar = ax.figure.colorbar(image, ax=ax, fraction=0.035, pad=0.02, aspect=25, format=FuncFormatter(tick))
    bar.set_label(legend, fontsize=SMALL, **PLAIN)
    bar.ax.tick_params(labelsize=SMALL, length=0)
    bar.outline.set_visible(False)
    if measure == "suspicion":
        bar.set_ticks(
            [-FULL_COLOUR, 0, FULL_COLOUR], labels=["too low", "as expected", "too high"], rotation=90
        )
        for text, end in zip(bar.ax.get_yticklabels(), ("bottom", "center", "top"), strict=True):
            text.set_verticalalignment(end)  # type: ignore[arg-type]
    named = rows if len(rows) <= MOST_NAMED_UNITS else rows[:0]
    name_ticks(ax.yaxis, range(len(named)), panel.units[named], 28)
    ax.tick_params("y", length=0, labelsize=SMALL - 1)
    name_ticks(ax.xaxis, *time_ticks(panel.calendar))
    flagged = part.grids[flag][rows] & (len(named) > 0)
    row, period = np.nonzero(flagged)
    ax.scatter(period, row, 3.5, "black", linewidths=0, gid="flagged")
    names = [f"{panel.units[rows[at]]} {panel.calendar.names[t]}" for at, t in zip(row, period, strict=True)]
    details = [f"reported {count:,.0f}" for count in panel.cases[rows][flagged]]
    Names(ax, spots_of(ax, period, row, names, details), [], np.zeros((0, 2)))
    key: Key = [(dot("black", "."), word)] if flagged.any() else []
    if np.isnan(values[rows]).any():
        key.append((Patch(color=BLANK), "not modelled" if measure == "influence" else "no report"))
    some = isinstance(units, Integral) and len(rows) < len(panel.units)
    title = f"The {len(rows):,} units most often flagged" if some else "Reports by unit and period"
    return finish(ax, titled(s, part, title), "", "" if len(named) else counted(len(rows), "unit"), key)


def _heat(part: ScreenedIndicator, measure: str) -> tuple[Floats, LinearSegmentedColormap, Normalize, str]:
    cases, grids, ramp = part.panel.cases, part.grids, LinearSegmentedColormap.from_list
    if measure == "suspicion":
        # Most reports are a little surprising. They stay near white, so that the suspect ones stand out.
        stops = 0, 0.3, 0.44, 0.56, 0.7, 1
        shades = "#004c7a", "#9ccdea", "white", "white", PEACH, "#b34700"
        colours = ramp("suspicion", list(zip(stops, shades, strict=True)))
        signed = np.where(cases < grids["expected"], -1, 1) * grids["suspicion"]
        return signed, colours, Normalize(-FULL_COLOUR, FULL_COLOUR), ""
    if measure == "influence":
        colours = ramp("influence", ["white", PEACH, ORANGE])
        return grids["score"], colours, Normalize(0, 12), "n times Cook's distance (12 or more at the top)"
    peak = np.fmax.reduce(cases, axis=1, keepdims=True)
    colours = ramp("cases", ["white", SKY, BLUE])
    return cases / np.fmax(peak, 1), colours, Normalize(0, 1), "cases, as a share of the unit's highest"


def unit_map(s: Screening, ax: Axes | None = None, *, indicator: str | None = None) -> Axes:
    """Where the units are, with each one's number of suspect reports."""
    part = screened(s, indicator)
    panel, title = part.panel, titled(s, part, "Suspect reports by place")
    ax = canvas(ax, (SIZE[0], 4.6))
    if panel.lon is None or panel.lat is None or np.isnan(panel.lon + panel.lat).all():
        return nothing(ax, title, "There are no coordinates. Give lon and lat to draw a map.")
    reports, suspects = panel.reported.sum(axis=1), part.grids["flag_suspect"].sum(axis=1)
    placed = ~np.isnan(panel.lon + panel.lat)
    order = worst_units(part)
    units = order[placed[order] & (reports[order] > 0)]
    x, y, count = panel.lon[units], panel.lat[units], suspects[units]
    most = int(count.max(initial=1))
    full = np.interp(np.log10(len(units) + 1), [1.7, 3], [110, 60])
    colours = LinearSegmentedColormap.from_list(
        "suspects", ["#c5ccd2", *colormaps["Oranges"](np.linspace(0.4, 0.95, 4))]
    )
    areas = np.linspace(0.12 * full, full, most + 1)  # by the number of suspect reports
    points = ax.scatter(x[::-1], y[::-1], areas[count[::-1]], count[::-1], cmap=colours, vmin=0, vmax=most)
    points.set(edgecolor="white", linewidth=0.3, gid="units", rasterized=len(units) > 2000)
    details = [f"{suspects[at]:,} of {counted(reports[at], 'report')} suspect" for at in units[:1000]]
    spots = spots_of(ax, x[:1000], y[:1000], map(str, panel.units[units[:1000]]), details)
    Names(ax, spots, spots[: int(np.sum(count[:4] > 0))], np.column_stack([x, y]))
    ax.set_aspect(1 / max(np.cos(np.radians(np.mean(panel.lat[placed]))), 0.2), adjustable="datalim")
    key: Key = []
    for step in sorted({0, (most + 1) // 2, most}):
        mark = Line2D([], [], marker="o", ls="none", color=colours(step / most), ms=np.sqrt(areas[step]))
        key.append((mark, f"{step:,}" + (" suspect" if step == most else "")))
    if absent := np.count_nonzero(~placed & (reports > 0)):
        key.append((stroke("none"), f"{absent:,} not placed"))
    return finish(ax, title, "longitude", "latitude", key)


def _place(part: ScreenedIndicator, unit: Hashable) -> int:
    names = [str(name) for name in part.panel.units]
    if str(unit) not in names:
        raise unknown("unit", unit, names)
    return names.index(str(unit))


def time_ticks(calendar: Calendar) -> tuple[list[int], list[str]]:
    """The first period of each year or, in a short panel or another calendar, evenly spaced periods."""
    years = np.array([label.partition("-")[0] for label in calendar.labels])
    starts = np.flatnonzero([label.endswith(("-01", "-W01", "-Q1")) for label in calendar.labels])
    if len(starts) >= 3 and calendar.system == "gregorian":
        places = starts[:: -(-len(starts) // 8)]
        return places.tolist(), years[places].tolist()
    most = min(5, max(TICK_LETTERS // max(map(len, calendar.names)), 2))
    places = np.arange(0, len(years), -(-len(years) // most))
    return places.tolist(), calendar.names[places].tolist()
