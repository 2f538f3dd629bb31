"""Which checks apply to a GLM, and the guard that keeps a few extreme rows from failing one."""

from collections.abc import Callable

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.capabilities import Evidence
from undue.engine.estimators.glm import misfit
from undue.engine.estimators.glm.misfit import Residuals
from undue.engine.estimators.glm.predictor import LinearPredictor

Check = Callable[[Residuals], Evidence]

EXTREMES = 5  # rows of a model that may be set aside for their residuals, and as many for their influence
STANDS_CLEAR = 25  # times the other rows' mean squared residual: five standard deviations
SLIGHT_SHIFT = 1e-3  # of the fitted values, in mean squared standard deviations: not worth a refit


def evidence(fit: LinearPredictor, level: float, only: str | None = None) -> dict[str, Evidence]:
    if not (checks := {name: check for name, check in _checks_of(fit).items() if only in (None, name)}):
        return {}
    usable = np.isfinite(fit.measure("std_resid"))
    residuals = Residuals(fit, usable)
    found = {name: check(residuals) for name, check in checks.items()}
    # A rule, which has no p-value, reads only the responses and the weights.
    suspect = {name: one.matters & (one.p_value < level) for name, one in found.items()}
    doubted = [name for name, models in suspect.items() if models.any() and name != "proportions"]
    if doubted:
        every_row = Residuals(fit, usable, most=len(usable))  # a sample may miss the row that bends the fit
        rest = _without_extremes(every_row, np.logical_or.reduce([suspect[name] for name in doubted]))
        for name in doubted:
            first, second = found[name], checks[name](rest)
            p_value = np.where(suspect[name], np.fmax(first.p_value, second.p_value), first.p_value)
            found[name] = Evidence(
                first.statistic, p_value, first.matters & (second.matters | ~suspect[name])
            )
    return found


def _checks_of(fit: LinearPredictor) -> dict[str, Check]:
    """Faults in the input come first, since they upset the checks that follow."""
    rows, family = fit.rows, fit.rows.family
    checks: dict[str, Check] = {}
    if family.proportions and not family.quasi and rows.trials is None:
        checks["proportions"] = misfit.proportions_without_trials
    if rows.weights is not None:
        checks["sampling_weights"] = (
            misfit.weights_against_precision if family.free_dispersion else misfit.weights_against_frequency
        )
    if not family.free_dispersion and not (family.nuisance and fit.estimates_nuisance):
        checks["overdispersion"] = misfit.overdispersion
    if family.counts and not family.quasi:
        checks["excess_zeros"] = misfit.excess_zeros
    if family.free_dispersion and not family.quasi:
        checks["unequal_variance"] = misfit.unequal_variance
    return checks


def _without_extremes(residuals: Residuals, suspect: Bools) -> Residuals:
    """Without each suspect model's most influential row, its worst residual, and a few that stand clear."""
    models, squares = residuals.models, _pearson_squares(residuals)
    worst, influential = (
        _leading(values, suspect[models], residuals) for values in (squares, residuals.of("cooks_d_onestep"))
    )
    # Outliers bend the fit and so inflate every residual: what is typical is seen only without them.
    rest = _without(residuals, extremes := np.concatenate([*worst, *influential]))
    typical = rest.total(_pearson_squares(rest)) / rest.count
    clear = extremes[squares[extremes] > STANDS_CLEAR * typical[models[extremes]]]
    return _without(residuals, np.concatenate([worst[0], influential[0], clear]))


def _leading(values: Floats, among: Bools, residuals: Residuals) -> list[Ints]:
    """The places of each model's largest value among these rows, then of its second largest, and so on."""
    places = []
    for _ in range(EXTREMES):
        places.append(_largest_of_each(values, among, residuals))
        among[places[-1]] = False
    return places


def _pearson_squares(residuals: Residuals) -> Floats:
    return residuals.of("std_resid") ** 2 * residuals.fit.estimates.dispersion[residuals.models]


def _without(residuals: Residuals, places: Ints) -> Residuals:
    fit, positions = residuals.fit, np.unique(residuals.rows[places])
    per_row = (fit.estimates.rank / fit.estimates.n)[residuals.models[places]]
    if (residuals.of("cooks_d_onestep")[places] * per_row > SLIGHT_SHIFT).any():
        fit = fit.refit(positions)
    usable = np.isfinite(fit.measure("std_resid"))
    usable[positions] = False
    return Residuals(fit, usable)


def _largest_of_each(values: Floats, among: Bools, residuals: Residuals) -> Ints:
    values = np.where(among, values, -np.inf)
    if residuals.fit.models == 1:
        return np.argmax(values, keepdims=True)[: int(among.any())]
    largest = np.full(residuals.fit.models, -np.inf)
    np.maximum.at(largest, residuals.models, values)
    places = np.flatnonzero(among & (values == largest[residuals.models]))
    return places[np.unique(residuals.models[places], return_index=True)[1]]
