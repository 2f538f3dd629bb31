"""Plots of the residuals, which test the model's shape, spread and distribution."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from undue.analysis.result import is_least_squares, once_per_result
from undue.engine.arrays import Floats
from undue.engine.estimators.capabilities import HasPredictive
from undue.model.diagnostics import Diagnostics
from undue.show.plot.curves import envelope, normal_scores, smooth
from undue.show.plot.marks import Labels, draw_rows, influence_key, notable
from undue.show.plot.style import (
    BLUE,
    DOTTED,
    GREY,
    SKY,
    Key,
    canvas,
    draw_curve,
    finish,
    log_scale,
    nothing,
    short,
    stroke,
    swatch,
)
from undue.show.plot.subject import SEED, checked, why_empty
from undue.show.plot.terms import Axis, predictor_axis

MEAN_ROOT = 0.8222  # of the size of a standard normal
PILE = 0.25  # of the rows


@once_per_result
def normal_residuals(d: Diagnostics) -> tuple[Floats, str]:
    return d.require(HasPredictive, "A plot of residuals").normal_residuals(SEED)


@once_per_result
def _sizes(d: Diagnostics) -> Floats:
    """What chooses the rows to name. A count's quantile residual is partly random, and so never does."""
    if "deviance_resid" in d.fit.measures:
        return abs(d.measure("deviance_resid"))
    discrete = d.design.family.counts or d.design.family.proportions
    return abs(d.student_resid if discrete else normal_residuals(d)[0])


def residuals(
    d: Diagnostics, against: str | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Residuals against the fitted values, or against a predictor or any other column of the data."""
    across = None if against is None else predictor_axis(checked(d), against)
    if "martingale_resid" in checked(d).fit.measures:
        across = across or Axis(d.measure("linear_predictor"), "linear predictor")
        values, name = d.measure("martingale_resid"), "martingale residual"
    else:
        values, name = normal_residuals(d)
    if is_least_squares(d) and d.design.weights is None and d.groups is None:
        values, name = np.where(np.isnan(d.std_resid), np.nan, d.data.y - d.fitted), "residual"
    title = f"Residuals against {'fitted values' if across is None else short(across.name)}"
    return _scatter(d, canvas(ax), across, values, 0.0, title, name, labels)


def scale_location(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """The size of the residuals against the fitted values: level if the model has the variance right."""
    values, name = normal_residuals(checked(d))
    unit = f"\N{SQUARE ROOT}|{name}|"
    return _scatter(d, canvas(ax), None, np.sqrt(abs(values)), MEAN_ROOT, "Scale-location", unit, labels)


def qq(d: Diagnostics, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Ordered residuals against normal scores, in a simulated envelope.

    If the model is right, 95% of points are in the dark band, and 95% of samples never leave the light one.
    """
    values, name = normal_residuals(checked(d))
    ax, title = canvas(ax), "Q-Q plot with a simulated envelope"
    used = np.flatnonzero(~np.isnan(values))
    if not len(used):
        return nothing(ax, title, why_empty(d))
    expected = np.full(len(d), np.nan)
    expected[used[np.argsort(values[used])]] = normal_scores(np.arange(len(used)), len(used))
    scores, pointwise, whole = envelope(d, used)
    ax.plot(scores[[0, -1]], scores[[0, -1]], color=BLUE, linewidth=1, zorder=3)
    size = _sizes(d)
    draw_rows(ax, d, expected, values, size, notable(d, size), labels)
    # With very few rows to spare, the band's ends are so wide that they would flatten the points.
    widest = max(6, 1.2 * np.max(abs(values), where=np.isfinite(values), initial=0))
    key: Key = []
    bands = (pointwise, 0.45, "pointwise", "95% of points"), (whole, 0.2, "envelope", "95% of samples")
    for bounds, alpha, gid, words in bands:
        ax.fill_between(scores, *bounds.clip(-widest, widest), color=SKY, alpha=0.25, linewidth=0, gid=gid)
        key.append((swatch(alpha), words))
    key += influence_key(d)
    return finish(ax, title, "expected if the model is right", name, key)


def _scatter(
    d: Diagnostics,
    ax: Axes,
    across: Axis | None,
    values: Floats,
    level: float,
    title: str,
    unit: str,
    labels: Labels,
) -> Axes:
    if np.isnan(values).all():
        return nothing(ax, title, why_empty(d))
    if across is None:
        across = Axis(np.where(np.isnan(values), np.nan, d.fitted), f"fitted {short(d.design.response)}")
        low, high = np.nanmin(across.values), np.nanmax(across.values)
        if not (is_least_squares(d) or d.design.family.proportions) and high > 20 * low > 0:
            log_scale(ax, "x", across.values)
            across = across._replace(name=f"{across.name} (log scale)")
    ax.axhline(level, color=GREY, linestyle=DOTTED, linewidth=1, zorder=3)
    size = _sizes(d)
    draw_rows(ax, d, across.spread(ax), values, size, notable(d, size), labels)
    return finish(ax, title, across.name, unit, [*draw_trend(ax, d, across, values), *influence_key(d)])


def _can_be_symmetric(d: Diagnostics) -> bool:
    """Not so for counts, proportions, or any response that piles up at its least or greatest value."""
    y = d.data.y[d.fit.used]
    if not d.design.family.normal or not len(y):
        return False
    return max(np.mean(y == y.min()), np.mean(y == y.max())) < PILE


def draw_trend(
    ax: Axes,
    d: Diagnostics,
    across: Axis,
    values: Floats,
    precision: Floats | None = None,
    colour: str = BLUE,
    dashes: object = "-",
) -> Key:
    """A smooth or, for a factor, each level's mean. Returns its key."""
    if across.levels is not None:
        known = np.isfinite(values) & np.isfinite(across.values)
        codes = across.values[known].astype(np.intp)
        counts = np.bincount(codes)
        at = np.flatnonzero(counts)
        means = np.bincount(codes, values[known])[at] / counts[at]
        ax.hlines(means, at - 0.35, at + 0.35, colour, linewidth=1.8, zorder=4, gid="trend")
        return [(stroke(colour), "mean")]
    scale = ax.xaxis.get_transform()
    x, y = smooth(scale.transform(across.values), values, precision, _can_be_symmetric(d))
    if len(x) < 2:
        return []
    return [(draw_curve(ax, scale.inverted().transform(x), y, colour, dashes, "trend"), "trend")]
