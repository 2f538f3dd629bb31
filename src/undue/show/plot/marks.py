"""Rows as points: thinned where they are many, with the flagged ones marked and the few that matter named."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.result import largest
from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.show.plot.names import Names, Spot
from undue.show.plot.style import GREY, ORANGE, Key, dot, short
from undue.show.plot.subject import cutoff_name, influential, point_names, ranking
from undue.terminal import number

Labels = int | Iterable[Any] | None

MOST_MARKED = 200  # 4/n flags a twentieth of any table, and in a large one that many would hide the rest
DRAWN_IN_FULL = 3000
CELLS = (150, 100)  # above that, one point stands for each cell of this grid, which is finer than a marker
SHADES = ("#a9b2ba", "#9aa3ac", "#8a949e", "#7a8590", "#6a7581")  # from few rows in a cell to many
AS_VECTORS = 300
LARGE_RESIDUAL = 2.0
LONGEST_RULE = 7  # characters that a key has room for


def influence_key(d: Diagnostics) -> Key:
    count, rule = len(influential(d, MOST_MARKED + 1)), cutoff_name(d, "cooks_d")
    rule = rule if len(rule) <= LONGEST_RULE else "cut-off"
    words = f"Cook's D > {rule}" if count <= MOST_MARKED else f"top {MOST_MARKED} by Cook's D"
    return [(dot(ORANGE), words)] if count else []


def draw_rows(
    ax: Axes,
    d: Diagnostics,
    x: Floats,
    y: Floats,
    size: Floats,
    named: Ints,
    labels: Labels,
    marked: Ints | None = None,
    areas: Floats | None = None,
    suffix: Callable[[int], str] | None = None,
) -> Ints:
    """Draw each row that has an x and a y, and return those drawn. `size` ranks the rows for this plot.

    `named` are the rows to name unless `labels` says otherwise. `marked` defaults to the influential ones.
    """
    marked = influential(d, MOST_MARKED) if marked is None else marked
    extreme, named = largest(size, MOST_MARKED), _chosen(d, labels, named, size)
    drawn = _draw_points(ax, x, y, marked, np.r_[named, extreme, ranking(d)], areas)
    hovered = np.r_[named, marked[:MOST_MARKED], drawn if len(drawn) <= AS_VECTORS else extreme[:20]]
    hovered = hovered[np.isfinite(x[hovered]) & ~np.isnan(y[hovered])]
    spots, written = {}, []
    for row, name in zip(hovered.tolist(), point_names(d, hovered), strict=True):
        detail = f"Cook's distance {number(d.cooks_d[row])}"
        detail += f", leverage {number(d.hat[row])}" if "hat" in d.fit.measures else ""
        if np.isinf(y[row]):
            spots[row] = Spot(x[row], float(y[row] > 0), ax.get_xaxis_transform(), name, detail)
        else:
            radius = 0.0 if areas is None else max(np.sqrt(areas[row]) / 2 - 2, 0)
            spots[row] = Spot(x[row], y[row], ax.transData, name, detail, radius)
    for row in filter(spots.__contains__, named.tolist()):
        ending = " (infinite)" if np.isinf(y[row]) else suffix(row) if suffix else ""
        written.append(spots[row]._replace(name=short(spots[row].name) + ending))
    finite = drawn[np.isfinite(y[drawn])]
    Names(ax, list(spots.values()), written, np.column_stack([x[finite], y[finite]]))
    return drawn


def notable(d: Diagnostics, size: Floats) -> Ints:
    """The three most influential rows, then up to two more whose residuals, of this `size`, are large."""
    first, extreme = influential(d, 3), largest(size, 3)
    large = size[extreme] > LARGE_RESIDUAL
    return np.append(first, extreme[large & ~np.isin(extreme, first)][:2])


def _chosen(d: Diagnostics, labels: Labels, default: Ints, size: Floats) -> Ints:
    if labels is None:
        return default
    if not isinstance(labels, Integral):
        return d.positions(labels)
    if int(labels) < 0:
        raise InputError(f"labels is {labels}. Give how many rows to name, or a list of their labels.")
    order = dict.fromkeys([*default.tolist(), *largest(size, int(labels)).tolist()])
    return np.array(list(order)[: int(labels)], np.intp)


def _draw_points(ax: Axes, x: Floats, y: Floats, marked: Ints, keep: Ints, areas: Floats | None) -> Ints:
    """An infinite y is an arrowhead on the edge."""
    finite = np.isfinite(x) & np.isfinite(y)
    count, marked = np.count_nonzero(finite), np.sort(marked[finite[marked]])
    beyond = np.flatnonzero(np.isinf(y) & np.isfinite(x)) if count < len(x) else marked[:0]
    finite[marked] = False
    layers = (
        _thinned(ax, x, y, finite, keep) if count > DRAWN_IN_FULL else [(np.flatnonzero(finite), GREY + "a6")]
    )
    area = float(np.interp(np.log10(count + 1), [1.7, 3.5], [24, 8]))
    for rows, colour in (*layers, (marked, ORANGE)):
        look: dict[str, Any] = {"s": area, "marker": "D" if rows is marked else "o", "linewidths": 0}
        # Thousands of bubbles would be one blot, so then only the marked rows have them.
        if areas is not None and (rows is marked or count <= DRAWN_IN_FULL):
            look = {"s": areas[rows], "alpha": 0.5, "linewidths": 1.2 * (rows is marked)}
        look |= {"gid": "flagged", "zorder": 2.5} if rows is marked else {"gid": "rows", "zorder": 2}
        ax.scatter(
            x[rows],
            y[rows],
            color=colour,
            rasterized=count > AS_VECTORS and (rows is not marked or len(rows) > AS_VECTORS),
            **look,
        )
    for edge, marker in (1, "^"), (0, "v"):
        if len(at := x[beyond[(y[beyond] > 0) == edge]]):
            look = {"color": ORANGE, "clip_on": False, "gid": "infinite", "linestyle": "none"}
            ax.plot(at, np.full(len(at), edge), marker=marker, transform=ax.get_xaxis_transform(), **look)
    return np.concatenate([*(rows for rows, _ in layers), marked, beyond])


def _thinned(ax: Axes, x: Floats, y: Floats, chosen: Bools, keep: Ints) -> list[tuple[Ints, str]]:
    """A row from each cell that has any, and those to `keep`, in layers shaded by how full the cell is.

    Unlike a sample, this never loses a point that stands alone.
    """
    if not chosen.any():
        return []
    cell = np.zeros(len(chosen), np.int32)
    for axis, values, cells in zip((ax.xaxis, ax.yaxis), (x, y), CELLS, strict=True):
        scaled = np.where(chosen, values, values[chosen.argmax()])  # the others must not stretch the grid
        if axis.get_scale() != "linear":
            scaled = axis.get_transform().transform(scaled)
        scaled -= scaled.min()
        scaled *= (cells - 0.001) / (scaled.max() or 1)
        cell *= cells
        cell += scaled.astype(np.int32)
    outside = CELLS[0] * CELLS[1]
    cell[~chosen] = outside
    counts, member = np.bincount(cell, minlength=outside)[:outside], np.zeros(outside + 1, np.int32)
    member[cell] = np.arange(len(cell), dtype=np.int32)
    kept = np.union1d(member[:outside][counts > 0], keep[chosen[keep]])
    shade = (len(SHADES) * np.log(counts[cell[kept]]) / np.log(counts.max() + 1)).astype(np.intp)
    return [(kept[shade == at], SHADES[at]) for at in np.unique(shade)]


def spots_of(ax: Axes, x: Iterable[float], y: Iterable[float], *texts: Iterable[str]) -> list[Spot]:
    """`texts` are the names and, if there are any, the details."""
    return [Spot(at, up, ax.transData, *words) for at, up, *words in zip(x, y, *texts, strict=True)]
