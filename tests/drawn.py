"""Read back what a plot has drawn."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg


def artists(ax, *gids):
    return [artist for artist in ax.get_children() if artist.get_gid() in gids]


def points(ax, *gids):
    """The points of these collections, by default all rows, sorted by x."""
    found = np.concatenate([artist.get_offsets() for artist in artists(ax, *(gids or ("rows", "flagged")))])
    return np.asarray(found[np.lexsort(found.T[::-1])])


def pairs(x, y):
    """The same, from expected values."""
    both = np.column_stack([x, y]).astype(float)
    both = both[np.isfinite(both).all(axis=1)]
    return both[np.lexsort(both.T[::-1])]


def line(ax, gid):
    (found,) = artists(ax, gid)
    return np.asarray(found.get_xydata()).T


def band(ax, gid):
    """x, and the least and greatest y at each."""
    corners = np.concatenate([path.vertices for path in artists(ax, gid)[0].get_paths()])
    x = np.unique(corners[:, 0])
    heights = [corners[corners[:, 0] == at, 1] for at in x]
    return x, np.array([y.min() for y in heights]), np.array([y.max() for y in heights])


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def names(ax):
    return [text.get_text() for text in ax.texts]


def render(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return canvas.get_renderer()
