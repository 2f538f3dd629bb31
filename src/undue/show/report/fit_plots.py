"""Which plots a regression's report shows, each with a line on how to read it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.axes import Axes

from undue.analysis.collinearity import Collinearity
from undue.analysis.groups import Groups
from undue.analysis.local_influence import LocalInfluence
from undue.analysis.overturn import Overturn
from undue.analysis.random_groups import RandomGroups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.errors import UnsupportedError
from undue.model.diagnostics import Diagnostics
from undue.show.plot.decisions import compare, overturn, vif
from undue.show.plot.effects import added_variable, component_residual, leave_one_out
from undue.show.plot.groups import groups
from undue.show.plot.index import cooks, dfbetas
from undue.show.plot.leverage_plots import exact_vs_onestep, residuals_leverage
from undue.show.plot.local import local_influence
from undue.show.plot.random_effects import random_effects
from undue.show.plot.residual import qq, residuals, scale_location
from undue.show.plot.subject import one_model, ranking
from undue.show.plot.terms import distinct_effects
from undue.show.report.parts import Picture, picture

Plot = Callable[..., Axes]

READINGS: dict[Plot, str] = {
    compare: "Each coefficient of the focus, in both fits. "
    "Look first at how far it moves, and then at whether an interval crosses the line of no effect.",
    leave_one_out: "Each line is the fit without one row, along the predictor that single rows sway most. "
    "A line that leaves the bundle belongs to a row that steers the fit.",
    cooks: "How far deleting each row moves the whole fit. "
    "A row far above the rest matters more than one just past the line.",
    residuals_leverage: "Influence takes both a large residual (up or down) and unusual predictors "
    "(to the right). Any curve joins points of equal Cook's distance.",
    residuals: "The trend should stay level, at 0. A curve suggests a missing term or a transform.",
    scale_location: "The points should centre on the dotted line throughout. If they rise or fall, "
    "the model has the spread wrong, and classical standard errors do not hold.",
    qq: "If the model is right, most points lie in the dark band and, 19 times in 20, all lie in the "
    "light one. A run of points outside suggests another distribution; a lone one, an outlier.",
    dfbetas: "The furthest that each row pulls any coefficient, in standard errors, "
    "with that coefficient in brackets.",
    added_variable: "What this predictor adds to the others. "
    "The slope is its coefficient, and points far to the left or right set it.",
    component_residual: "The points should scatter about the fit. "
    "A trend that bends away suggests another shape for this predictor.",
    exact_vs_onestep: "The usual formula for Cook's distance in such a model is an approximation. "
    "It understates the rows above the diagonal.",
    local_influence: "Each row's part in the small change of weights that moves the fit most. "
    "Rows on one side of the line pull the same way.",
    vif: "How many times its overlap with the other predictors multiplies each term's variance. "
    "Past 5 or 10, their separate effects are hard to tell apart.",
    groups: "The coefficient without each whole group, against the fit to all rows. "
    "A point far from the dashed line belongs to a group that the finding leans on.",
    random_effects: "How far each group lies from the average. One far from the rest widens the variance; "
    "a marked one moves the coefficients, or is most of a variance.",
    overturn: "The coefficient as the rows that move it most are removed, one after another. "
    "The fewer it takes, the more fragile the finding.",
}
# An excerpt has more than its share of extreme rows, which would bend the trends in these.
OF_TYPICAL_ROWS = (residuals, scale_location, qq, added_variable, component_residual)


def drawn(plot: Plot, result: object, **options: object) -> list[Picture]:
    """Nothing, if the model lacks what the plot needs."""
    try:
        return picture(partial(plot, result, **options), READINGS[plot])
    except UnsupportedError:
        return []


def comparison_pictures(d: Diagnostics, both: Sensitivity, ratios: bool) -> list[Picture]:
    return drawn(compare, both, exponentiate=ratios) + drawn(leave_one_out, d)


def effect_pictures(mixed: RandomGroups) -> Iterator[Picture]:
    for group, term in mixed.effects[["group", "term"]].drop_duplicates().to_numpy():
        if group in mixed.deleted:
            yield from drawn(random_effects, mixed.full, group=group, term=term)


def model_pictures(d: Diagnostics, overlap: Collinearity | None) -> Iterator[Picture]:
    plots: list[Plot] = []
    if len(ranking(d)):
        plots += [cooks, residuals_leverage, residuals, scale_location, qq, dfbetas]
        if isinstance(d.fit, HasLinearPredictor) and len(distinct_effects(one_model(d)[0], 2)) > 1:
            plots += [added_variable, component_residual]
        if not d.design.family.linear and "cooks_d_onestep" in d.fit.measures:
            plots.append(exact_vs_onestep)
    for plot in plots:
        yield from drawn(plot, d.sample if plot in OF_TYPICAL_ROWS else d)
    if overlap is not None and len(overlap.table) > 1:
        yield from drawn(vif, overlap)


def finding_pictures(found: Finding) -> list[Picture]:
    if isinstance(found, Groups):
        return drawn(groups, found, intervals=found.estimates_are_quick)
    if isinstance(found, LocalInfluence):
        return drawn(local_influence, found)
    return drawn(overturn, found) if isinstance(found, Overturn) else []
