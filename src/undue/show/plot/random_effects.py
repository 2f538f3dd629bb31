"""The random effects of a mixed model."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.groups import groups
from undue.analysis.random_groups import ranked, sources
from undue.engine.estimators.capabilities import HasRandomEffects
from undue.errors import unknown
from undue.model.diagnostics import Diagnostics
from undue.model.inference import critical_value
from undue.model.variances import groupings_of
from undue.show.plot.marks import AS_VECTORS, MOST_MARKED, dot, spots_of
from undue.show.plot.names import Names
from undue.show.plot.style import DOTTED, FAINT, GREY, ORANGE, canvas, finish, nothing, short, stroke
from undue.show.plot.subject import bare_label, checked, one_model
from undue.terminal import number

NAMED = 4
MOST_DRAWN = 2000


def random_effects(
    d: Diagnostics, group: str | None = None, term: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each level's effect in rank order, with its 95% interval, and the influential levels marked.

    `group` is a grouping as the formula names it, by default the first; `term` is one of its effects.
    """
    d, where = one_model(checked(d))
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
    table = ranked(deleted)
    telling = [source.level for source in sources(d, {group: deleted})]
    marked = levels.get_indexer([*dict.fromkeys([*telling, *table.index[table["flagged"]][:MOST_MARKED]])])
    order = np.argsort(modes)[: len(table)]
    rank = np.zeros(len(modes))
    rank[order] = np.arange(1, len(order) + 1)
    others = np.setdiff1d(order[np.linspace(0, len(order) - 1, MOST_DRAWN).astype(int)], marked)
    reach, many = critical_value(np.inf) * errors, len(order) > AS_VECTORS
    ax.axhline(0, color=GREY, linestyle=DOTTED, linewidth=1)
    for some, colour, line, marker in (
        (others, GREY, FAINT if many else GREY, "o"),
        (marked, ORANGE, ORANGE, "D"),
    ):
        ax.vlines(
            rank[some], (modes - reach)[some], (modes + reach)[some], line, linewidth=0.8, rasterized=many
        )
        look: dict[str, Any] = {
            "s": 8 if many else 20,
            "linewidths": 0,
            "zorder": 3,
            "rasterized": many and some is others,
        }
        ax.scatter(
            rank[some],
            modes[some],
            color=colour,
            marker=marker,
            gid="flagged" if some is marked else "levels",
            **look,
        )
    hovered = np.r_[marked, others[: 0 if many else None]]
    distances = table[deleted.ranked_by].reindex(levels[hovered])
    details = (f"Cook's distance {number(value)}" for value in distances)
    spots = spots_of(ax, rank[hovered], modes[hovered], map(bare_label, levels[hovered]), details)
    written = [spot._replace(name=short(spot.name)) for spot in spots[: min(len(marked), NAMED)]]
    Names(ax, spots, written, np.column_stack([rank, modes])[np.r_[others, marked]])
    key = [
        (stroke(GREY, width=0.8), "95% interval"),
        *([(dot(ORANGE, "D"), "influential")] if len(marked) else []),
    ]
    return finish(ax, title, "Level, in order of its effect", f"{term}, less its average", key)
