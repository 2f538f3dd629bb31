"""Plots of one predictor's effect, and of what single rows do to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from undue.analysis.result import largest, once_per_result
from undue.engine.arrays import Floats
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.select import term_of
from undue.show.plot.marks import Labels, draw_rows, influence_key
from undue.show.plot.residual import draw_trend
from undue.show.plot.style import (
    BLUE,
    DASHED,
    GREEN,
    GREY,
    ORANGE,
    Key,
    canvas,
    dot,
    draw_curve,
    finish,
    nothing,
    root_scale,
    short,
    stroke,
)
from undue.show.plot.subject import (
    Rows,
    checked,
    finite_fit,
    group_of,
    influential,
    one_model,
    ranking,
    row_words,
    why_empty,
)
from undue.show.plot.terms import Axis, Effect, column_of, effect_of
from undue.terminal import number

MOST_LINES = 200
STEPS = 60
NO_PREDICTOR = "The model has no predictor with an estimate to draw along."


def _linear(d: Diagnostics) -> HasLinearPredictor:
    """`require` reads all of a borrowed X, which `finite_fit` has just done for each plot."""
    return (
        d.fit if isinstance(d.fit, HasLinearPredictor) else d.require(HasLinearPredictor, "A plot of effects")
    )


@once_per_result
def _working_residuals(d: Diagnostics) -> Floats:
    return _linear(d).working_residuals()


def added_variable(
    d: Diagnostics, term: str | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """The response against a predictor, each less what the others explain. The slope is its coefficient."""
    (d, group), ax = one_model(d), canvas(ax)
    if (j := column_of(d, term)) is None:
        return nothing(ax, "Added variable", NO_PREDICTOR)
    d = finite_fit(d)
    fit, bread, name = _linear(d), d.fit.bread()[0], short(d.design.columns[j])
    slope, root = d.fit.estimates.coef[0, j], np.sqrt(fit.working_weights)
    # Column j of the inverse of X'WX, over its own entry j, takes the other columns out of column j.
    x = root * _combined(fit.x_within, bread[j] / bread[j, j])
    y = slope * x + root * _working_residuals(d)
    pull = abs(d.measure_at("dfbetas", columns=np.array([j]))[:, 0])
    pull[np.isinf(d.cooks_d)] = np.inf
    named = largest(pull, 3)
    named = named[d.flags["cooks_d"][named] | (pull[named] > d.limits["dfbetas"][0])]
    draw_rows(ax, d, x, y, pull, named, labels)
    ends = np.array([np.nanmin(x), np.nanmax(x)])
    key = [
        (draw_curve(ax, ends, slope * ends, BLUE, "-", "fit"), f"slope {number(slope)}"),
        *influence_key(d),
    ]
    rest = ", given the rest" + ("" if fit.is_least_squares and d.design.weights is None else ", weighted")
    across = f"predicted {name}" if term_of(d.design, j) in d.design.structure.endogenous else name
    return finish(ax, f"Added variable: {name}{group}", across + rest, _linked(d) + rest, key)


def component_residual(
    d: Diagnostics, term: str | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """A predictor's fitted effect plus the residuals. A trend that leaves the fit suggests another shape."""
    (d, group), ax = one_model(d), canvas(ax)
    if (effect := effect_of(d, term)) is None:
        return nothing(ax, "Component plus residual", NO_PREDICTOR)
    d = finite_fit(d)
    coef = np.nan_to_num(d.fit.estimates.coef[0, effect.columns])
    fit = _linear(d)
    residual = _working_residuals(d)
    component = _combined(fit.x[:, effect.columns], coef)
    centre = np.mean(component, where=~np.isnan(residual))
    y = component - centre + residual
    draw_rows(ax, d, effect.axis.spread(ax), y, abs(residual), influential(d, 3), labels)
    along, basis = _path(d, effect)
    along, heights = _stepped(effect.axis, along, basis @ coef - centre)
    key: Key = [(draw_curve(ax, along, heights, BLUE, "-", "fit"), "fit")]
    if effect.axis.levels is None:
        key += draw_trend(ax, d, effect.axis, y, fit.working_weights, GREEN, DASHED)
    title = f"Component plus residual: {short(effect.axis.name)}{group}"
    return finish(ax, title, effect.axis.name, f"effect on {_linked(d)} + residual", key + influence_key(d))


def leave_one_out(
    d: Diagnostics, term: str | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """The fit without each row in turn, along one predictor, with the most influential row's picked out."""
    (d, group), ax = one_model(d), canvas(ax)
    title = f"Without each row in turn{group}"
    if (effect := effect_of(d, term)) is None:
        return nothing(ax, title, NO_PREDICTOR)
    d = finite_fit(d)
    view, coef = _slice(d, effect), d.fit.estimates.coef
    rows = ranking(d)[np.isfinite(d.cooks_d[ranking(d)])][:MOST_LINES]
    without = coef - d.measure_at("dfbeta", rows)
    curves = view.curves(without)
    unit = view.scale(ax)
    draw_rows(ax, d, effect.axis.spread(ax), view.y, d.cooks_d, influential(d, 3), labels)
    key: Key = [(view.draw(ax, coef, BLUE, "-", "fit"), "all rows")]
    if len(rows):
        bundle = LineCollection(
            list(curves), colors=GREY, linewidths=0.7, alpha=0.45, zorder=3, gid="deleted"
        )
        bundle.set_rasterized(curves.size > 10_000)
        ax.add_collection(bundle, autolim=False)
        key.append(
            (view.draw(ax, without[:1], ORANGE, DASHED, "without"), f"without {row_words(d.index[rows[:1]])}")
        )
        others = "others" if len(rows) < MOST_LINES else f"others of the top {MOST_LINES}"
        key.append((stroke(GREY, "-", 0.8), others))
    if len(needed := np.flatnonzero(np.isinf(d.cooks_d))):
        key.append((stroke("none"), f"no finite fit without {row_words(d.index[needed])}"))
    return finish(ax, title, effect.axis.name, unit, key)


def with_without(
    d: Diagnostics,
    without: Rows | None = None,
    term: str | None = None,
    ax: Axes | None = None,
    *,
    labels: Labels = None,
) -> Axes:
    """The fit along one predictor, with all rows and `without` some: by default, the most influential one."""
    rows = ranking(checked(d))[:1] if without is None else np.unique(checked(d).positions(without))
    group, ax = "", canvas(ax)
    if not len(rows):
        return nothing(ax, "With and without", why_empty(d) if without is None else "No row was chosen.")
    if d.codes is not None:
        code = d.codes[rows].max()
        if code < 0 or (d.codes[rows] != code).any():
            raise InputError("Each group has its own fit, so choose rows from one group.")
        rows = np.searchsorted(np.flatnonzero(d.codes == code), rows)
        d, group = group_of(d, code)
    title = f"With and without {row_words(d.index[rows])}{group}"
    if (effect := effect_of(d, term)) is None:
        return nothing(ax, title, NO_PREDICTOR)
    d = finite_fit(d)
    view, coef = _slice(d, effect), d.fit.estimates.coef
    named = rows[largest(np.nan_to_num(d.cooks_d[rows]), 5)]
    unit = view.scale(ax)
    draw_rows(ax, d, effect.axis.spread(ax), view.y, d.cooks_d, named, labels, rows)
    key: Key = []
    fits = (
        ("all rows", coef, BLUE, "-", "fit"),
        ("without", d.fit.refit(rows).estimates.coef, ORANGE, DASHED, "without"),
    )
    for words, estimate, colour, dashes, gid in fits:
        if (np.isnan(estimate) & ~np.isnan(coef)).any():
            key.append((stroke("none"), "without: some coefficient has no estimate"))
            continue
        if len(effect.columns) == 1 and not effect.axis.levels:
            words += f": slope {number(estimate[0, effect.columns[0]])}"
        key.append((view.draw(ax, estimate, colour, dashes, gid), words))
    return finish(ax, title, effect.axis.name, unit, [*key, (dot(ORANGE), "left out")])


class _Slice(NamedTuple):
    """The model along one predictor, with the others and the offset at their means."""

    d: Diagnostics
    axis: Axis
    along: Floats  # (m,)
    x: Floats  # (m, p)
    offset: float
    on_link_scale: bool
    y: Floats  # each row's response, moved to those means
    name: str

    def scale(self, ax: Axes) -> str:
        """Spare skewed counts from being flattened by the largest. Returns the name of the axis."""
        counts = self.d.design.family.counts and not self.on_link_scale
        if counts and np.nanmax(self.y) > 12 * np.nanmean(self.y):
            root_scale(ax, np.nanmax(self.y))
            return f"{self.name} (square-root scale)"
        return self.name

    def draw(self, ax: Axes, coef: Floats, colour: str, dashes: object, gid: str) -> Line2D:
        """One fit, (1, p). Returns its line for the key."""
        along, heights = self.curves(coef)[0].T
        return draw_curve(ax, along, heights, colour, dashes, gid, 1.8)

    def curves(self, coef: Floats) -> Floats:
        """(fits, p) -> (fits, points, 2)."""
        eta = np.nan_to_num(coef) @ self.x.T + self.offset
        with np.errstate(all="ignore"):
            heights = eta if self.on_link_scale else _linear(self.d).mean_at(eta)
        return np.stack(np.broadcast_arrays(*_stepped(self.axis, self.along, heights)), axis=-1)


def _slice(d: Diagnostics, effect: Effect) -> _Slice:
    fit, used = _linear(d), d.fit.used
    eta, (along, basis) = fit.linear_predictor, _path(d, effect)
    means = np.ones(used.sum()) @ (fit.x if used.all() else fit.x[used]) / used.sum()
    x = np.tile(means, (len(along), 1))
    x[:, effect.columns] = basis
    rest = eta - _combined(fit.x[:, effect.columns], d.fit.estimates.coef[0, effect.columns])
    shift = rest - rest[used].mean()
    offset = 0.0 if fit.offset is None else float(fit.offset[used].mean())
    if fit.absorbs:  # the effects make up for any change in the slopes, so the curves turn about the means
        x, offset = x - means, float(eta[used].mean())
    name, on_link_scale = short(d.design.response), False
    if np.nanmax(abs(shift)) <= 1e-9 * np.nanmax(abs(eta)):
        y = np.where(used, d.data.y, np.nan)
    else:
        if fit.is_least_squares:
            y = d.data.y - shift
        elif fit.link_name == "log":
            y = d.data.y * np.exp(-shift)
        else:
            y, name, on_link_scale = eta - shift + _working_residuals(d), _linked(d), True
        name += ", adjusted for the rest"
    return _Slice(d, effect.axis, along, x, offset, on_link_scale, y, name)


def _path(d: Diagnostics, effect: Effect) -> tuple[Floats, Floats]:
    """Points along the effect's axis, and the values of its columns there."""
    used = np.flatnonzero(d.fit.used)
    values = effect.axis.values[used]
    if effect.axis.levels is not None:
        along, first = np.unique(values, return_index=True)
    else:
        along = np.linspace(values.min(), values.max(), STEPS)
        if len(effect.columns) == 1:
            return along, along[:, None]
        # A basis is known only where there is a row, so take the next row after each step.
        order = np.argsort(values)
        first = order[np.unique(np.searchsorted(values[order], along).clip(None, len(order) - 1))]
    return values[first], _linear(d).x[used[first]][:, effect.columns]


def _stepped(axis: Axis, along: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """For a factor, a short level line at each level, with gaps between."""
    if axis.levels is None:
        return along, heights
    return (along[:, None] + [-0.35, 0.35, np.nan]).ravel(), np.repeat(heights, 3, axis=-1)


def _combined(x: Floats, coef: Floats) -> Floats:
    """x @ coef, where a coefficient without an estimate is 0 and a row outside the fit may hold anything."""
    with np.errstate(all="ignore"):
        return x @ np.nan_to_num(coef)


def _linked(d: Diagnostics) -> str:
    link, response = _linear(d).link_name, short(d.design.response)
    return response if link == "identity" else f"{link}({response})"
