"""Stages 3 and 4: each report's influence on its model, and the value that chance alone rarely exceeds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.estimators.interface import STATUS_WORDS
from undue.surveillance.panel import Bools, Floats, Labels, Panel, lagged, log_incidence
from undue.surveillance.stages.bounds import Bounds, check_bounds
from undue.surveillance.stages.generating import ClosedLaw, ExactLaw, ScoreLaw, critical_values, leverage_odds
from undue.surveillance.stages.models import UnitFits, by_model

MEASURES, FORMS = ("generalised", "classical", "dffits"), ("exact", "closed")


@dataclass(frozen=True, eq=False)
class Influence:
    grids: dict[str, Floats]  # the measures, each (U, T)
    influence_function: Floats  # (U, T, p)
    laws: dict[tuple[str, str], ScoreLaw]  # by measure and form, over the flattened grid
    bounds: Bounds  # by unit


def measure_influence(panel: Panel, fits: UnitFits, pooled: bool) -> Influence:
    """The paper's measures, none of which takes a refit."""
    n, rank, k = (fits.by_unit(name)[:, None] for name in ("n", "rank", "k"))
    rank = np.where(rank > 0, rank, np.nan)
    hat, resid, weight = (fits.grid(name) for name in ("hat", "pearson_resid", "working_weight"))
    fitted, distance = fits.grid("fitted"), fits.grid("cooks_d_onestep")
    free = np.where(np.isfinite(distance), 1 - hat, np.nan)
    influence_function = fits.grid("influence_function")

    onestep = influence_function / (n * free)[..., None]
    model_rank = np.fmax.reduce(by_model(rank, pooled), axis=1)
    arrays = [by_model(grid, pooled) for grid in (fits.predictors.x, weight, onestep, resid, hat)]
    bounds = check_bounds(model_rank, *arrays)
    # The change in an infinite coefficient is not defined, so there is nothing to rebuild the distance from.
    checked = (fits.reason == "ok") & (fits.by_unit("infinite") == 0).all(axis=1)
    bounds = Bounds(*(np.where(checked, ratio, np.nan) for ratio in (bounds.valuation, bounds.projection)))

    odds = leverage_odds(by_model(np.nan_to_num(weight), pooled), np.nan_to_num(model_rank))
    closed = np.where(np.isnan(free), np.nan, n * odds.reshape(panel.shape) / rank)
    mu = np.clip(fitted, 1e-100, 1e100)  # a wild count can throw other rows' variance out of range
    mean, size = mu.ravel(), np.broadcast_to(k, panel.shape).ravel()
    scale = n * hat / (rank * free**2 * (mu + mu**2 / k))
    classical, classical_exact, classical_closed = _classical(panel, fits, mean, size)
    laws: dict[tuple[str, str], ScoreLaw] = {
        ("generalised", "exact"): ExactLaw(mean, size, scale.ravel(), mean),
        ("generalised", "closed"): ClosedLaw(closed.ravel()),
        ("classical", "exact"): classical_exact,
        ("classical", "closed"): classical_closed,
        ("dffits", "exact"): ExactLaw(mean, size, (rank * scale).ravel(), mean),
        ("dffits", "closed"): ClosedLaw((rank * closed).ravel()),
    }
    grids = {
        "fitted": fitted,
        "pearson_resid": resid,
        "hat": hat,
        "cooks_d_classical": classical,
        "cooks_d_onestep": distance,
        "dffits": np.sign(resid) * np.sqrt(rank * distance),
        "score": np.where(bounds.violated[:, None], np.nan, n * distance),
    }
    return Influence(grids, influence_function, laws, bounds)


def flag_rows(influence: Influence, used: Bools, pooled: bool, level: float) -> dict[str, NDArray[Any]]:
    """The critical values, and the flags of the fixed rules."""
    exact, closed = (
        critical_values(influence.laws["generalised", form], level).reshape(used.shape) for form in FORMS
    )
    score, n = np.floor(influence.grids["score"]), by_model(used, pooled).sum(axis=1, keepdims=True)
    return {
        "critical_value": exact,
        "critical_value_closed": closed,
        "flag_classical": influence.grids["cooks_d_classical"] > 4 / np.maximum(n, 1),
        "flag_generalised": score > exact,
        "flag_closed": score > closed,
    }


def _classical(panel: Panel, fits: UnitFits, mean: Floats, k: Floats) -> tuple[Floats, ExactLaw, ClosedLaw]:
    """Cook's distance of least squares on log incidence, and its two laws when the count is random."""
    squares = fits.refit(log_incidence(panel) + fits.predictors.offset, "gaussian")
    distance, hat, centre = (fits.grid(name, squares) for name in ("cooks_d", "hat", "fitted"))
    n, rank, variance = (fits.by_unit(name, squares)[:, None] for name in ("n", "rank", "dispersion"))
    defined = np.where(np.isfinite(distance), 1.0, np.nan)
    scale = n * hat / (defined * rank * variance * (1 - hat) ** 2)
    # Equal weights make the Marchenko-Pastur value of h / (1 - h) equal to p / (n - p).
    closed = n / (defined * (n - rank))
    return distance, ExactLaw(mean, k, scale.ravel(), centre.ravel(), logged=True), ClosedLaw(closed.ravel())


def delete_exactly(fits: UnitFits, advance: Callable[[float], None]) -> dict[str, Floats]:
    """Cook's distance without a row, and without a whole report: its row and the next, where it is the lag.

    `advance` receives shares that add up to 1.
    """
    exact = fits.grid("cooks_d")
    advance(0.4)
    feeds = np.roll(fits.used, -1, axis=1)  # nothing wraps round: a first period has no lag, so is never used
    distance = np.where(feeds, np.roll(exact, -1, axis=1), exact)
    both = fits.used & feeds
    if fits.engine is not None and both.any():
        own = np.flatnonzero(both[fits.used])
        distance[both] = fits.engine.without_each(np.column_stack([own, own + 1])).cooks_d
    advance(0.6)
    return {"cooks_d": exact, "cooks_d_report": distance}


def row_status(panel: Panel, fits: UnitFits, bounds: Bounds) -> Labels:
    status = np.empty(panel.shape, object)
    if fits.engine is not None:
        names = np.array(STATUS_WORDS, object)
        status[fits.used] = names[fits.engine.measure("status")]
    status[fits.reason != "ok"] = fits.reason[fits.reason != "ok", None]
    status[bounds.violated] = "internal_error"
    status[~fits.predictors.complete] = "missing_predictor"
    status[np.isnan(lagged(panel.cases))] = "no_lag"
    status[~panel.reported] = "missing"
    return status
