"""Which plots a regression's report shows, each with a line on how to read it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from undue.analysis.collinearity import Collinearity
from undue.analysis.overturn import Overturn
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity
from undue.model.diagnostics import Diagnostics
from undue.show.plot import decisions, effects, index, leverage_plots, residual
from undue.show.plot.subject import one_model, ranking
from undue.show.plot.terms import distinct_effects
from undue.show.report.parts import Picture, picture


def comparison_pictures(d: Diagnostics, both: Sensitivity) -> Iterator[Picture]:
    yield from picture(
        partial(decisions.compare, both),
        "A conclusion changes where one interval crosses 0 and the other does not, or they lie on opposite sides.",
    )
    yield from picture(
        partial(effects.leave_one_out, d),
        "Each line is the fit without one row, along the predictor that single rows sway most. "
        "A line that leaves the bundle belongs to a row that steers the fit.",
    )


def model_pictures(d: Diagnostics, overlap: Collinearity | None) -> Iterator[Picture]:
    if not len(ranking(d)):
        return
    plots = [
        (
            index.cooks,
            "How far deleting each row moves the whole fit. A row far above the rest matters more than one just past the line.",
        ),
        (
            leverage_plots.residuals_leverage,
            "Influence takes both a large residual (up or down) and unusual predictors (to the right). "
            "Each curve joins points of equal Cook's distance.",
        ),
        (
            residual.residuals,
            "The points should form a level band about 0. A curved trend suggests a missing term or a transform.",
        ),
        (
            residual.scale_location,
            "The trend should stay near the dotted line. If it rises or falls, the model has the spread wrong, and so its standard errors.",
        ),
        (
            residual.qq,
            "If the model is right, most points lie in the dark band and, 19 times in 20, all lie in the light one. "
            "A run of points outside means another distribution; a lone one, an outlier.",
        ),
        (
            index.dfbetas,
            "The furthest that each row pulls any coefficient, in standard errors, with that coefficient in brackets.",
        ),
    ]
    if len(distinct_effects(one_model(d)[0], 2)) > 1:
        plots += [
            (
                effects.added_variable,
                "What this predictor adds to the others. The slope is its coefficient, and points far to the left or right set it.",
            ),
            (
                effects.component_residual,
                "The points should scatter about the fit. A trend that bends away suggests another shape for this predictor.",
            ),
        ]
    if not d.design.family.linear:
        plots.append(
            (
                leverage_plots.exact_vs_onestep,
                "The usual formula for Cook's distance in such a model is an approximation. It understates the rows above the line.",
            )
        )
    for plot, reading in plots:
        yield from picture(partial(plot, d), reading)
    if overlap is not None and len(overlap.table) > 1:
        yield from picture(
            partial(decisions.vif, overlap),
            "How many times overlap with the other predictors multiplies each term's variance. "
            "Past 5 or 10, their separate effects are hard to tell apart.",
        )


def finding_pictures(found: Finding) -> list[Picture]:
    if isinstance(found, Overturn):
        return picture(
            partial(decisions.overturn, found),
            "The coefficient as the rows that move it most are removed, one after another. The fewer it takes, the more fragile the finding.",
        )
    return []
