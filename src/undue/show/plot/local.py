"""The direction of greatest local influence, row by row."""

from matplotlib.axes import Axes

from undue.analysis.local_influence import LocalInfluence
from undue.analysis.local_influence import local_influence as analysed
from undue.model.diagnostics import Diagnostics
from undue.show.plot.index import draw_stems, places_of
from undue.show.plot.marks import Labels, draw_rows
from undue.show.plot.style import ORANGE, canvas, dot, finish

STANDS_OUT = 2  # times the root mean square entry


def local_influence(
    result: Diagnostics | LocalInfluence, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Each row's part in the small change of weights that moves the fit most. One sign pulls one way."""
    found = result if isinstance(result, LocalInfluence) else analysed(result)
    d, values, ax = found.of, found.direction, canvas(ax)
    marked = found.top[values[found.top] ** 2 > STANDS_OUT**2 / d.fit.used.sum()]
    x, across = places_of(d)
    drawn = draw_rows(ax, d, x, values, abs(values), marked, labels, marked)
    draw_stems(ax, x, values, drawn, marked, 0)
    key = [(dot(ORANGE), "leading rows")] if len(marked) else []
    return finish(ax, "Local influence", across, "direction of greatest curvature", key)
