"""Names beside points, placed afresh at each drawing so that they never overlap, at any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import IdentityTransform, Transform

from undue.engine.arrays import Floats
from undue.show.plot.style import GREY, PLAIN, SMALL, short

GAPS = (5.0, 11.0, 19.0, 30.0, 44.0, 62.0, 85.0)  # from a point to its name, in points
_TURNS = np.radians([0, 180, 90, 270, 35, 145, 325, 215, 65, 115, 295, 245])  # the preferred sides first
_DIRECTIONS = np.tile(np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]), (len(GAPS), 1))
_DISTANCES = np.repeat(GAPS, len(_TURNS))
MOST_AVOIDED = 800


class Spot(NamedTuple):
    """A point with a name."""

    x: float
    y: float
    transform: Transform
    name: str
    detail: str = ""
    radius: float = 0.0  # of a bubble, in points


class Names(Artist):
    """Writes the names of the `written` spots. A page shows those of all the `spots` on hovering."""

    zorder = 4.9  # just before the text that it moves

    def __init__(self, ax: Axes, spots: Sequence[Spot], written: Sequence[Spot], crowd: Floats) -> None:
        super().__init__()
        self.ax, self.spots, self.written = ax, spots, written
        # The last points drawn are the marked ones, which matter most.
        self.crowd = np.r_[crowd[:-MOST_AVOIDED][:: len(crowd) // MOST_AVOIDED + 1], crowd[-MOST_AVOIDED:]]
        self.texts = [self._text(spot) for spot in written]
        self.set_in_layout(False)
        ax.add_artist(self)

    def _text(self, spot: Spot) -> Annotation:
        text = self.ax.annotate(
            short(spot.name, 48),
            (spot.x, spot.y),
            xycoords=spot.transform,
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=SMALL,
            zorder=5,
            annotation_clip=False,
            bbox={"facecolor": self.ax.get_facecolor(), "alpha": 0.6, "linewidth": 0, "pad": 0.6},
            **PLAIN,
        )
        text.set_in_layout(False)
        return text

    def draw(self, renderer: Any) -> None:
        if not self.written:
            return
        point = renderer.points_to_pixels(1.0)
        anchors = np.array([spot.transform.transform((spot.x, spot.y)) for spot in self.written]) / point
        crowd = self.ax.transData.transform(self.crowd) / point
        frame = self.ax.bbox.get_points() / point + [[2, 1], [0, 0]]  # clear of the axis lines
        taken: list[tuple[Floats, Floats]] = []
        leaders: list[Floats] = []
        strokes = _along_lines(self.ax) / point
        for spot, anchor, text in zip(self.written, anchors, self.texts, strict=True):
            text.set(visible=True, position=(0, 0))
            half = text.get_window_extent(renderer).size / point / 2 + 0.8
            ends = anchor + _DIRECTIONS * (_DISTANCES[:, None] + spot.radius)
            centres = ends + np.clip(1.8 * _DIRECTIONS, -1, 1) * half
            centres[:, 0] = centres[:, 0].clip(frame[0, 0] + half[0], frame[1, 0] - half[0])
            cost = _costs(centres, half, anchor, anchors, crowd, strokes, taken, leaders)
            cost[((centres - half < frame[0] - 0.1) | (centres + half > frame[1] + 0.1)).any(axis=1)] = np.inf
            best = int(cost.argmin())
            in_view = ((frame[0] - 3 <= anchor) & (anchor <= frame[1] + 1)).all()
            # Held by the end next to its point, it stays there when a browser sets it in a narrower font.
            offset = centres[best] - anchor
            side = int(np.sign(offset[0])) if abs(offset[0]) > half[0] / 2 else 0
            offset[0] -= side * (half[0] - 0.8)
            visible = bool(in_view and cost[best] < np.inf)
            text.set(visible=visible, position=offset, ha=("center", "left", "right")[side])
            if text.get_visible():
                taken.append((centres[best], half))
                nearest = anchor.clip(centres[best] - half, centres[best] + half)
                if (
                    spot.radius < np.hypot(*(nearest - anchor)) - 7
                    if spot.radius
                    else _needs_leader(anchor, nearest, crowd)
                ):
                    start = anchor + 3 * (nearest - anchor) / np.hypot(*(nearest - anchor))
                    leaders.append(np.linspace(start, nearest, 12))
        for path in leaders:
            line = Line2D(
                *(point * path[[0, -1]]).T, color=GREY, linewidth=0.6, transform=IdentityTransform()
            )
            line.set_figure(self.ax.figure)
            line.draw(renderer)


def _along_lines(ax: Axes) -> Floats:
    """Points along the fits, cut-offs and contours, in pixels."""
    points = [np.zeros((0, 2))]
    for line in ax.lines:
        corners = line.get_transform().transform(line.get_xydata())
        if line.get_linestyle() != "None" and 1 < len(corners) < 500:
            points.append(np.linspace(corners[:-1], corners[1:], 80 // len(corners) + 1).reshape(-1, 2))
    return np.concatenate(points)


def _needs_leader(anchor: Floats, nearest: Floats, crowd: Floats) -> bool:
    """Whether a name is far from its point, or about as near to another."""
    gap = np.hypot(*(nearest - anchor))
    return bool(gap > GAPS[0] + 2 or (gap > 3 and (np.hypot(*(crowd - nearest).T) < gap + 3).sum() > 1))


def _costs(
    centres: Floats,
    half: Floats,
    anchor: Floats,
    anchors: Floats,
    crowd: Floats,
    strokes: Floats,
    taken: Sequence[tuple[Floats, Floats]],
    leaders: Sequence[Floats],
) -> Floats:
    """Of each place for a name: its distance, what it would cover, and what its leader would cross."""

    def covered(points: Floats, margin: float) -> Floats:
        across, up = (abs(centres[:, None, side] - points[:, side]) < half[side] + margin for side in (0, 1))
        return (across & up).sum(axis=1)

    cost = _DISTANCES + np.arange(len(centres)) % len(_TURNS) * 0.3
    cost = cost + 22 * np.sqrt(covered(crowd, 2.5)) + 300 * covered(anchors, 3)
    # A name that is next to another point could be taken for that one's.
    cost += 7 * np.sqrt(covered(crowd[(abs(crowd - anchor) > 0.01).any(axis=1)], 8))
    cost += 7 * np.sqrt(covered(strokes, 0))
    for path in leaders:
        cost += 60 * (covered(path, 0) > 0)
    paths = np.linspace(anchor, anchor.clip(centres - half, centres + half), 8)
    for centre, size in taken:
        cost += 60 * (abs(paths - centre) < size).all(axis=2).any(axis=0)
        cost[(abs(centres - centre) < half + size).all(axis=1)] = np.inf
    return cost
