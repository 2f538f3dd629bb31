"""What both reports are made of: plots as inline SVG, tables that sort, and the page around them."""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from undue.display import as_html
from undue.errors import counted
from undue.terminal import number, printable
from undue.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DRAWING = threading.Lock()  # matplotlib's settings are global, and the SVG writer has no others
_SETTINGS = {
    "svg.fonttype": "none",
    "figure.dpi": 150,  # of the points that are too many to be drawn one by one
    "figure.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), "#1c2530"),
}
_SVG = Markup('<svg viewBox="0 0 {:g} {:g}" role="group" aria-label="{}">{}{}</svg>')
_SPOT = (
    '<circle class="spot" cx="{x:.2f}" cy="{y:.2f}" r="{radius:.0f}" data-name="{name}">'
    "<title>{name}\n{detail}</title></circle>"
)
_DROPPED = re.compile(r'(?<=<g) id="[^"]*"|<style.*?</style>|(?<=>)\s+(?=<)', re.DOTALL)


class Picture(NamedTuple):
    svg: Markup
    reading: str  # how to read it


def picture(draw: Callable[[], Axes], reading: str) -> list[Picture]:
    """The plot as SVG with its marked points named, or nothing if it had nothing to draw."""
    # A page that the browser draws does without matplotlib, which is slow to load.
    import matplotlib.style
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    from undue.show.plot.figures import for_a_page

    # The salt keeps each plot's ids apart from the others', and the same from run to run.
    settings = {**_SETTINGS, "svg.hashsalt": reading}
    with _DRAWING, for_a_page(), matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser sets the text, and has the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax, text = draw(), io.StringIO()
        if not ax.axison:
            return []
        ax.patch.set_visible(False)
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        FigureCanvasSVG(cast("Figure", ax.figure)).print_svg(text, metadata=metadata)
    drawing = text.getvalue()
    body = drawing[drawing.index(">", drawing.index("<svg")) + 1 : drawing.rindex("</svg>")]
    width, height = ax.figure.bbox.size
    targets = Markup("".join(_hover_targets(ax, height)))
    svg = _SVG.format(width, height, ax.get_title("left"), Markup(_DROPPED.sub("", body)), targets)
    return [Picture(svg, reading)]


def _hover_targets(ax: Axes, height: float) -> Iterable[str]:
    from undue.show.plot.names import Names

    for names in ax.artists:
        for spot in names.spots if isinstance(names, Names) else ():
            x, y = spot.transform.transform((spot.x, spot.y))
            name, detail = escape(printable(spot.name)), escape(spot.detail)
            yield _SPOT.format(x=x, y=height - y, radius=5 + spot.radius, name=name, detail=detail)


class Cell(NamedTuple):
    text: str
    order: str | None = None  # for a number, its value in full, as JavaScript reads it
    marked: bool = False


class Column(NamedTuple):
    name: str
    cells: Sequence[Cell]
    meaning: str = ""
    role: str = ""  # a class for the style sheet and the script
    cutoff: str = ""

    @property
    def numeric(self) -> bool:
        return bool(self.cells) and self.cells[0].order is not None

    def marked(self, flags: Iterable[object]) -> Column:
        return self._replace(
            cells=[
                Cell(text, order, bool(flag))
                for (text, order, _), flag in zip(self.cells, flags, strict=True)
            ]
        )

    def written(self, texts: Iterable[str]) -> Column:
        """With other text for the same values."""
        return self._replace(
            cells=[cell._replace(text=text) for cell, text in zip(self.cells, texts, strict=True)]
        )


def words(name: str, values: Iterable[object], role: str = "") -> Column:
    return Column(name, [Cell("" if value is None else printable(value)) for value in values], role=role)


def figures(name: str, values: Iterable[float], digits: int = 3, meaning: str = "", role: str = "") -> Column:
    cells = [Cell(number(value, digits), _in_javascript(value)) for value in values]
    return Column(name, cells, meaning, role)


def _in_javascript(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:.10g}".replace("inf", "Infinity")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("undue.show.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"version": __version__, "counted": counted, "zip": zip}
    environment.filters |= {"blocks": lambda blocks: Markup(as_html(blocks)), "printable": printable}
    return environment


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(content)
