"""Plots of the follow-up analyses: collinearity, with and without, and the path that overturns a finding."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from undue.analysis.collinearity import CONCERNING, SERIOUS, Collinearity, collinearity
from undue.analysis.overturn import Overturn
from undue.analysis.result import keys_of, require
from undue.analysis.sensitivity import Sensitivity, sensitivity
from undue.engine.arrays import Floats
from undue.errors import counted
from undue.model.diagnostics import Diagnostics
from undue.model.ratios import check_ratios
from undue.show.plot.marks import spots_of
from undue.show.plot.names import Names
from undue.show.plot.style import (
    BAND,
    BLUE,
    DASHED,
    DOTTED,
    GREY,
    ORANGE,
    PLAIN,
    SKY,
    SMALL,
    Key,
    canvas,
    dot,
    draw_dots,
    draw_limit,
    finish,
    log_scale,
    name_ticks,
    nothing,
    ratio_scale,
    short,
    stroke,
    swatch,
)
from undue.show.plot.subject import bare_label, one_model, row_words
from undue.show.words.common import clusters_text, percent
from undue.terminal import number

MOST_BARS, MOST_PAIRS = 15, 8
ALIKE = 20  # intervals that reach within this factor of one another can share their units
LARGEST_LOG = 20


def vif(result: Diagnostics | Collinearity, ax: Axes | None = None) -> Axes:
    """Variance inflation factors, the largest first. A term of several columns has GVIF^(1/df)."""
    ax, group = canvas(ax), ""
    if not isinstance(result, Collinearity):
        model, group = one_model(result)
        result = collinearity(model)
    title = f"Variance inflation{group}"
    if result.table.empty:
        return nothing(ax, title, "The model has no predictors to overlap.")
    each = (result.table["sqrt_vif"] ** 2).fillna(np.inf)
    order = np.argsort(-each.to_numpy(), kind="stable")[:MOST_BARS]
    values, table = each.to_numpy()[order], result.table.iloc[order]
    centred = table["vif_centred"].to_numpy() ** (1 / np.maximum(table["df"].to_numpy(), 1))
    edge = max(2 * SERIOUS, 3 * np.max(values, where=np.isfinite(values), initial=1))
    places, drawn, high = np.arange(len(values)), np.minimum(values, edge), values > CONCERNING
    log_scale(ax, "x", [1, edge])
    ax.hlines(places, 1, drawn, np.where(high, ORANGE, GREY).tolist(), linewidth=1.2)
    draw_dots(ax, drawn[~high], places[~high], GREY, 26, "vif", clip_on=False)
    for chosen, marker in (high & (values < edge), "D"), (values > edge, ">"):
        draw_dots(ax, drawn[chosen], places[chosen], ORANGE, 26, "vif", marker=marker, clip_on=False)
    for place, value, at in zip(places, values, drawn, strict=True):
        words, offset = (number(value), (6, 0)) if value < edge else ("aliased", (-34, 6))
        ax.annotate(
            words, (at, place), offset, textcoords="offset points", va="center", fontsize=SMALL, **PLAIN
        )
    key: Key = []
    for limit, dashes, words in (CONCERNING, DOTTED, "concerning"), (SERIOUS, DASHED, "serious"):
        key.append((draw_limit(ax.axvline, limit, dashes=dashes), f"{limit}: {words}"))
    if (eased := centred < 0.9 * values).any():
        draw_dots(ax, centred[eased], places[eased], BLUE, 60, "centred", marker="|", zorder=4)
        key.append((dot(BLUE, "|"), "if centred"))
    name_ticks(ax.yaxis, places, table.index)
    ax.set(xlim=(0.95, edge), ylim=(len(places) - 0.4, -0.6))
    if len(order) < len(each):
        title += f": top {len(order)} of {len(each):,}"
    unit = "VIF" if (table["df"] <= 1).all() else "VIF, or GVIF^(1/df)"
    return finish(ax, title, f"{unit} (log scale)", "", key)


def compare(result: Diagnostics | Sensitivity, ax: Axes | None = None, *, exponentiate: bool = False) -> Axes:
    """The focus coefficients' intervals with and without the rows of a comparison, or the most influential.

    The axis is in the coefficients' units or, where those differ widely, in standard errors of the full fit.
    `exponentiate` draws ratios, such as odds ratios.
    """
    both = sensitivity(result) if isinstance(result, Diagnostics) else result
    require(both, Sensitivity, "undue.compare or undue.diagnose")
    check_ratios(both.full.design, exponentiate)
    ax, title = canvas(ax), "Coefficients with and without"
    table = both.judged_coefficients(MOST_PAIRS)
    table = table[both.in_focus[table.index] & (table["std_error"] > 0)]
    if table.empty or not both.rows:
        return nothing(ax, title, both.headline)
    if len(table) > MOST_PAIRS:
        title, table = f"The {MOST_PAIRS} coefficients that change most", table[:MOST_PAIRS]
    table = table.sort_index()
    # (with and without, estimate and both ends, lines)
    estimates = table[["estimate", "estimate_without"]].to_numpy().T
    values = np.concatenate([estimates[:, None], both.intervals()[..., table.index]], axis=1)
    values, drawn, unit = _on_one_axis(ax, values, table["std_error"].to_numpy(), exponentiate)
    places = np.arange(len(table))
    for at, (colour, gid) in enumerate([(BLUE, "with"), (ORANGE, "without")]):
        heights, (middle, low, high) = places + (2 * at - 1) * (0.08 + 0.016 * len(table)), drawn[at]
        ax.hlines(heights, low, high, colour, linewidth=1.5, gid=f"{gid} interval")
        draw_dots(ax, middle, heights, colour, 20, gid)
        for height, estimate in zip(heights, values[at, 0], strict=True):
            look = {"color": colour, "fontsize": SMALL, "va": "center", **PLAIN}
            words = "no estimate" if np.isnan(estimate) else number(estimate)
            ax.text(1.01, height, words, transform=ax.get_yaxis_transform(), **look)
    ax.axvline(int(exponentiate), color=GREY, linewidth=1, zorder=1)
    keys = table.iloc[:, : keys_of(both.full)].to_numpy()
    groups = [f"{short(bare_label(tuple(key)), 12)}: " if len(key) else "" for key in keys]
    name_ticks(ax.yaxis, places, map("{}{}".format, groups, table["term"]), 26)
    ax.set_ylim(len(places) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    left_out = short(clusters_text(both.clusters, 2)) if both.clusters else row_words(both.rows)
    interval = f", with {percent(1 - both.level)} interval" if both.full.inference.judged else ""
    return finish(
        ax, title, unit + interval, "", [(dot(BLUE), "all rows"), (dot(ORANGE), f"without {left_out}")]
    )


def _on_one_axis(ax: Axes, values: Floats, errors: Floats, exponentiate: bool) -> tuple[Floats, Floats, str]:
    """The values as they are written and as they are drawn, and the axis's name."""
    if exponentiate:
        ratios = np.exp(values.clip(-LARGEST_LOG, LARGEST_LOG))
        ratio_scale(ax, np.append(ratios, 1))
        return ratios, ratios, "ratio (log scale)"
    reaches = np.nanmax(np.abs(values), axis=(0, 1))
    if reaches.max() <= ALIKE * reaches.min():
        ax.locator_params("x", nbins=5)
        return values, values, "estimate"
    return values, values / errors, "estimate in standard errors"


def overturn(result: Overturn, ax: Axes | None = None) -> Axes:
    """A coefficient and its interval as the rows that `undue.overturn` found are removed in turn."""
    ax, path = canvas(ax), require(result, Overturn, "undue.overturn").path
    x, y = path["removed"].to_numpy(float), path["estimate"].to_numpy()
    if len(path) > 1:
        ax.fill_between(x, path["low"], path["high"], **BAND, gid="band")
    else:
        ax.vlines(x, path["low"], path["high"], SKY, linewidth=8, alpha=0.3, gid="band")
    ax.axhline(0, color=GREY, linewidth=1, zorder=1)
    ax.plot(
        x, y, color=BLUE, linewidth=1.6, marker="o" if len(path) <= 40 else "", markersize=3.5, gid="path"
    )
    key: Key = []
    if path["low"].notna().any():
        key.append((swatch(), f"{percent(1 - result.level)} interval"))
    unit = "row" if result.drop is None else "cluster"
    if result.found:
        draw_dots(ax, x[-1:], [result.estimate], ORANGE, 34, "overturned", linewidths=0)
        goal = {"sign": "sign flips", "significance": "not significant", "opposite": "significant, reversed"}
        key.append((dot(ORANGE), f"{goal[result.goal]} without {counted(int(x[-1]), unit)}"))
    else:
        key.append((stroke("none"), "not overturned"))
    # A step of several rows has no one name.
    steps = 1 + np.flatnonzero(np.diff(x) == 1)[:200]
    details = [f"then {number(y[at])}, p = {number(path['p_value'].iat[at], 2)}" for at in steps]
    names = (bare_label(it) if result.drop else row_words([it]) for it in path["row"].iloc[steps])
    spots = spots_of(ax, x[steps], y[steps], names, details)
    Names(ax, spots, spots[:5], np.column_stack([x, y]))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    term = short(result.term)
    return finish(ax, f"Overturning {term}", f"{unit}s removed", f"coefficient of {term}", key)
