"""Plots of where influence comes from: a large residual, high leverage, or both."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.result import is_least_squares, largest
from undue.model.cutoffs import RAW_RESIDUAL
from undue.model.diagnostics import Diagnostics
from undue.model.spread import frees_spread
from undue.show.plot.index import draw_cutoff
from undue.show.plot.marks import Labels, draw_rows, influence_key, notable
from undue.show.plot.style import (
    DASHED,
    DOTTED,
    FAINT,
    GREY,
    ORANGE,
    Key,
    canvas,
    dot,
    draw_limit,
    finish,
    log_scale,
    nothing,
    stroke,
)
from undue.show.plot.subject import checked, cutoff_name, influential, limit_range, ranking, why_empty
from undue.terminal import number

LARGEST_BUBBLE = 520.0  # square points
HAT = "leverage (hat value)"


def residuals_leverage(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Standardised residuals against leverage, with the contours of Cook's distance at 0.5 and 1."""
    ax, title, values = canvas(ax), "Residuals against leverage", checked(d).std_resid
    if np.isnan(values).all():
        return nothing(ax, title, why_empty(d))
    ax.axhline(0, color=FAINT, linewidth=1, zorder=1)
    draw_rows(ax, d, d.hat, values, d.cooks_d, influential(d, 5), labels)
    ax.update_datalim([(0, -2), (0, 2)])
    ax.autoscale_view()
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    unit = "standardised residual" if is_least_squares(d) else "standardised Pearson residual"
    return finish(ax, title, HAT, unit, [*_contours(ax, d), *influence_key(d)])


def _contours(ax: Axes, d: Diagnostics) -> Key:
    """Also at the cut-off, where 0.5 is out of sight. Groups of different rank share no contour."""
    ranks = np.unique(d.fit.estimates.rank[d.fit.estimates.fitted])
    structure = d.design.structure
    if len(ranks) > 1 or structure.random or structure.absorbed or structure.endogenous:
        # Their distances do not follow from their leverages and residuals.
        return []
    hat = np.linspace(0, min(ax.get_xlim()[1], 1), 201)[1:]
    key: Key = []
    name = "D" if is_least_squares(d) else "one-step D"

    def contour(distance: float, dashes: object, text: str) -> None:
        reach = np.sqrt(distance * ranks[0] * (1 - hat) / hat)
        for sign in 1, -1:
            line = draw_limit(
                ax.plot, hat, sign * reach, dashes=dashes, zorder=3, gid=f"contour {distance:g}"
            )
        if reach[-1] < np.abs(ax.get_ylim()).max():
            key.append((line, f"{'' if key else name + ' = '}{text}"))

    if not frees_spread(d):  # or else these marks would depend on the response's unit
        contour(0.5, DASHED, "0.5")
        contour(1, "-", "1")
    limits = limit_range(d, "cooks_d")
    if not key and limits and limits[0] == limits[1]:
        contour(limits[0], DOTTED, cutoff_name(d, "cooks_d"))
    return key


def influence(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """The bubble plot: studentised residuals against leverage, with Cook's distance as each bubble's area."""
    ax, title, values = canvas(ax), "Influence (area: Cook's distance)", checked(d).student_resid
    if np.isnan(values).all():
        return nothing(ax, title, why_empty(d))
    greatest = np.max(d.cooks_d, where=np.isfinite(d.cooks_d), initial=0) or 1
    if np.isinf(d.cooks_d[ranking(d)[:1]]).any():
        greatest = max(2 * greatest, 1)
    full = LARGEST_BUBBLE * np.interp(np.log10(len(d)), [2, 4], [1, 0.3])
    areas = np.maximum(full * np.minimum(d.cooks_d / greatest, 1), 8)
    size = abs(values)
    ax.axhline(0, color=FAINT, linewidth=1, zorder=1)
    named = list(notable(d, size))
    named += [row for row in largest(d.hat, 1) if d.flags["hat"][row] and row not in named]

    def distance(row: int) -> str:
        return f" ({number(d.cooks_d[row], 2)})"

    draw_rows(ax, d, d.hat, values, size, np.array(named, np.intp), labels, areas=areas, suffix=distance)
    ax.margins(0.09, 0.13)
    key = [(line, f"leverage {cutoff_name(d, 'hat')}") for line, _ in draw_cutoff(ax, d, "hat", upright=True)]
    limits = limit_range(d, "student_resid")
    if limits and d.rules["student_resid"].cutoff != RAW_RESIDUAL:
        for sign in 1, -1:
            line = draw_limit(ax.axhline, sign * limits[0], dashes=DOTTED, colour=GREY, zorder=3)
        key.append((line, f"±{cutoff_name(d, 'student_resid')}"))
    key += [(dot(ORANGE, "o"), text) for _, text in influence_key(d)]
    return finish(ax, title, HAT, "studentised residual", key)


def exact_vs_onestep(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """How far the one-step Cook's distance, which R prints, is from that of really deleting each row."""
    ax, title = canvas(ax), "Exact against one-step Cook's distance"
    if not checked(d).fit.exact:
        return nothing(ax, title, 'This result has one-step values only. Diagnose with method="exact".')
    # Rows that move next to nothing would stretch the axes over many decades of no interest.
    greatest = np.fmax.reduce(d.cooks_d_onestep)
    shown = (d.cooks_d_onestep > greatest * 1e-4) & (d.cooks_d > 0)
    if not shown.any():
        return nothing(ax, title, why_empty(d))
    x, y = np.where(shown, d.cooks_d_onestep, np.nan), np.where(shown, d.cooks_d, np.nan)
    log_scale(ax, "x", x)
    log_scale(ax, "y", x)
    ends = [np.nanmin(x) / 1.2, greatest * 1.2]
    ax.plot(ends, ends, color=GREY, linewidth=1, zorder=1)
    draw_rows(ax, d, x, y, y, influential(d, 4), labels)
    key = [(stroke(GREY, "-", 1), "equal"), *draw_cutoff(ax, d, "cooks_d")]
    return finish(ax, title, "one-step approximation (log scale)", "exact (log scale)", key)
