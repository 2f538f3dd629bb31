"""The random effects of a mixed model."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.groups import groups
from undue.analysis.random_groups import sources
from undue.engine.estimators.capabilities import HasRandomEffects
from undue.errors import unknown
from undue.model.diagnostics import Diagnostics
from undue.model.inference import critical_value
from undue.model.variances import groupings_of
from undue.show.plot.marks import AS_VECTORS, MOST_MARKED, spots_of
from undue.show.plot.names import Names
from undue.show.plot.style import (
    DOTTED,
    FAINT,
    GREY,
    ORANGE,
    Key,
    canvas,
    dot,
    draw_dots,
    finish,
    nothing,
    short,
    stroke,
)
from undue.show.plot.subject import bare_label, one_model
from undue.terminal import number

NAMED = 4
MOST_DRAWN = 2000


def random_effects(
    d: Diagnostics, group: str | None = None, term: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each level's effect in rank order, with its 95% interval, and the influential levels marked.

    `group` is a grouping as the formula names it, by default the first; `term` is one of its effects.
    """
    d, where = one_model(d)
    every = d.require(HasRandomEffects, "plot.random_effects").random_effects()
    group = next(iter(groupings_of(d.design, d.fit) or every)) if group is None else group
    if group not in every:
        raise unknown("grouping", group, every)
    found = every[group]
    if (term := found.effects[0] if term is None else term) not in found.effects:
        raise unknown("random effect", term, found.effects)
    modes, errors = (values[:, found.effects.index(term)] for values in (found.modes, found.std_error))
    ax, title = canvas(ax), f"Random effects of {short(group)}{where}"
    if not np.nanmax(errors) > 0:
        return nothing(ax, title, f"The variance of {term} is estimated as 0, so every level's effect is 0.")

    levels, deleted = d.design.groupings[group].categories, groups(d, group)
    table = deleted.ranked
    telling = [source.level for source in sources(d, {group: deleted})]
    marked = levels.get_indexer([*dict.fromkeys([*telling, *table.index[table["flagged"]][:MOST_MARKED]])])
    order = np.argsort(modes)[: len(table)]
    rank = np.zeros(len(modes))
    rank[order] = np.arange(1, len(order) + 1)
    others = np.setdiff1d(order[np.linspace(0, len(order) - 1, MOST_DRAWN).astype(int)], marked)
    reach, many = critical_value(np.inf) * errors, len(order) > AS_VECTORS
    ax.axhline(0, color=GREY, linestyle=DOTTED, linewidth=1)
    for some, colour, gid in (others, GREY, "levels"), (marked, ORANGE, "flagged"):
        crowded = many and some is others
        low, high, line = (modes - reach)[some], (modes + reach)[some], FAINT if crowded else colour
        ax.vlines(rank[some], low, high, line, linewidth=0.8, rasterized=many)
        draw_dots(
            ax, rank[some], modes[some], colour, 8 if many else 20, gid, linewidths=0, rasterized=crowded
        )
    hovered = np.r_[marked, others[: 0 if many else None]]
    distances = table[deleted.ranked_by].reindex(levels[hovered])
    details = (f"Cook's distance {number(value)}" for value in distances)
    spots = spots_of(ax, rank[hovered], modes[hovered], map(bare_label, levels[hovered]), details)
    written = [spot._replace(name=short(spot.name)) for spot in spots[: min(len(marked), NAMED)]]
    Names(ax, spots, written, np.column_stack([rank, modes])[np.r_[others, marked]])
    key: Key = [(stroke(GREY, width=0.8), "95% interval")]
    if len(marked):
        key.append((dot(ORANGE), "influential"))
    return finish(ax, title, "Level, in order of its effect", f"{term}, less its average", key)
