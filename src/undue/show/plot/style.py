"""The look that every plot shares. It is set on each artist, so that rcParams stay as the user has them."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from undue.show.plot.figures import ShownAxes, new_figure
from undue.terminal import printable

# Okabe and Ito's colours stay apart in each kind of colour blindness. Shapes or dashes repeat their meaning.
BLUE, ORANGE, SKY, GREEN = "#0072b2", "#d55e00", "#56b4e9", "#009e73"
GREY, FAINT = "#77828c", "#77828c30"
DASHED, DOTTED = (0, (4, 2.5)), (0, (1, 2))

SIZE = (5.2, 3.7)  # inches: legible on a phone, and two fit across a page
SMALL, NORMAL, LARGE = 9.0, 10.0, 11.5  # points
LETTER = 0.53  # the width of an average character, as a share of the font's size
LONGEST_NAME = 30
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

BAND: dict[str, Any] = {"color": SKY, "alpha": 0.3, "linewidth": 0}

Key = list[tuple[Any, str]]  # an artist, or several drawn over one another, and its words


def canvas(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The user's axes or new ones, in our style."""
    if ax is None:
        ax = new_figure(size).add_subplot(axes_class=ShownAxes)
    for side, spine in ax.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=GREY, linewidth=0.7)
    ax.tick_params(labelsize=SMALL, color=GREY, length=3, width=0.7)
    ax.margins(0.06, 0.08)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(FuncFormatter(tick))
    return ax


def tick(value: float, _: object = None) -> str:
    value = float(f"{value:.12g}")
    if 1e6 <= abs(value) < 1e9 and not value % 1e4:
        text = f"{value / 1e6:g}M"
    elif 1e5 <= abs(value) < 1e6 and not value % 1e3:
        text = f"{value / 1e3:g}k"
    else:
        # No comma in four digits, which may be a year.
        text = f"{value:,.12g}" if 1e4 <= abs(value) < 1e9 else f"{value:.8g}"
    return text.replace("-", "\N{MINUS SIGN}")


def log_scale(ax: Axes, side: str, values: Any) -> None:
    """`values` are those that the axis will show."""
    ax.set(**{f"{side}scale": "log"})
    axis = getattr(ax, f"{side}axis")
    decades = np.log10(np.nanmax(values) / np.nanmin(values))
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.5 else (1, 2, 5), numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(tick))


def ratio_scale(ax: Axes, values: Any) -> None:
    """A log scale for x, with ticks even where the ratios span less than a factor of ten."""
    log_scale(ax, "x", values)
    low, high = np.nanmin(values), np.nanmax(values)
    if high < 10 * low:
        ticks = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high))
        ax.xaxis.set_major_locator(FixedLocator(np.union1d(ticks[ticks > 0], 1).tolist()))


def root_scale(ax: Axes, largest: float) -> None:
    """A square-root scale for y, on which one huge value does not flatten the rest."""
    ax.set_yscale("function", functions=(_root, _square))
    ticks = [np.inf]
    for step in np.outer(10 ** (np.floor(np.log10(largest)) - np.arange(3)), [5, 2, 1]).flat:
        if step <= largest and min(np.sqrt(ticks[-1]) - np.sqrt(step), np.sqrt(step)) > 0.12 * np.sqrt(
            largest
        ):
            ticks.append(step)
    ax.yaxis.set_major_locator(FixedLocator([0, *ticks[:0:-1]]))
    ax.yaxis.set_major_formatter(FuncFormatter(tick))


def _root(values: Any) -> Any:
    return np.sign(values) * np.sqrt(abs(values))


def _square(roots: Any) -> Any:
    return roots * abs(roots)


def short(name: object, most: int = LONGEST_NAME) -> str:
    """One line of at most `most` characters. The end is kept, since that is where similar names differ."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def name_ticks(axis: Axis, places: Iterable[float], names: Iterable[object], most: int = 22) -> None:
    axis.set_ticks(list(places), [short(name, most) for name in names], **PLAIN)


def stroke(colour: str, dashes: Any = "-", width: float = 1.4) -> Line2D:
    """A line for the key."""
    return Line2D([], [], color=colour, linestyle=dashes, linewidth=width)


def dot(colour: str, marker: str | None = None) -> Line2D:
    """A marker for the key."""
    return Line2D([], [], color=colour, marker=marker or _marker(colour), markersize=4.5, linestyle="none")


def swatch(alpha: float = 0.3) -> Patch:
    """A shaded band, for the key."""
    return Patch(color=SKY, alpha=alpha, linewidth=0)


def _marker(colour: str) -> str:
    """Orange is for what matters, and a diamond repeats that."""
    return "D" if colour == ORANGE else "o"


def draw_dots(ax: Axes, x: Any, y: Any, colour: str, size: float, gid: str, **look: Any) -> None:
    usual: dict[str, Any] = {"marker": _marker(colour), "zorder": 3}
    ax.scatter(x, y, size, color=colour, gid=gid, **(usual | look))


def draw_limit(
    draw: Callable[..., Any], *place: Any, dashes: Any = DASHED, colour: str = BLUE, **look: Any
) -> Line2D:
    """A line to read the points against, by `ax.axhline`, `ax.axvline` or `ax.plot`. Returns its key."""
    draw(*place, color=colour, linestyle=dashes, linewidth=1.1, **{"gid": "cutoff", **look})
    return stroke(colour, dashes, 1.1)


def draw_curve(ax: Axes, x: Any, y: Any, colour: str, dashes: Any, gid: str, width: float = 1.6) -> Line2D:
    """A fit or a trend, over the points. Returns it for the key."""
    ax.plot(x, y, color=colour, linestyle=dashes, linewidth=width, zorder=4, gid=gid)
    return stroke(colour, dashes)


def finish(ax: Axes, title: str, x: str, y: str, key: Key | None = None) -> Axes:
    """Name the plot and its axes. The key goes under the title, where it can cover no point."""
    ax.set_xlabel(short(x, 64), fontsize=NORMAL, **PLAIN)
    ax.set_ylabel(_wrapped(short(y, 76), 38), fontsize=NORMAL, **PLAIN)
    room = ax.bbox.width * 72 / ax.figure.dpi
    if ax.figure.figure.get_layout_engine() is not None:
        room = 1.29 * room - 55  # the layout will take back the usual margins, less the axis's labels
    lines = 0
    if key:
        words = [printable(text) for _, text in key]
        widths = [SMALL * (LETTER * len(text) + 2.6) for text in words]
        columns = next((n for n in range(len(key), 1, -1) if _key_width(widths, n) <= room), 1)
        lines = -(-len(key) // columns)
        legend = ax.legend(
            [artist for artist, _ in key],
            [""] * len(key),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            frameon=False,
            fontsize=SMALL,
            borderpad=0,
            borderaxespad=0.4,
            handlelength=1.5,
            handletextpad=0.4,
            columnspacing=1.1,
            labelspacing=0.25,
        )
        for text, word in zip(legend.get_texts(), words, strict=True):
            text.set(text=word, **PLAIN)
        legend.set_in_layout(False)
    title = _wrapped(printable(title), int(room / (1.06 * LETTER * LARGE)))
    ax.set_title(title, loc="left", y=1, pad=7 + 1.35 * SMALL * lines, fontsize=LARGE, weight="bold", **PLAIN)
    return ax


def nothing(ax: Axes, title: str, reason: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.set_axis_off()
    words = _wrapped(printable(reason), 44)
    ax.text(0.5, 0.5, words, transform=ax.transAxes, ha="center", va="center", fontsize=NORMAL, **PLAIN)
    return finish(ax, title, "", "")


def _key_width(widths: Sequence[float], columns: int) -> float:
    return sum(column.max() for column in np.array_split(widths, columns))


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, max(width, 20))
