"""Stage 2: a negative binomial model for each unit, or one for all, fitted as one batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.estimators.glm.model import GLM
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import STATUS_WORDS, Estimates
from undue.engine.likelihood.families import family_of
from undue.surveillance.panel import Bools, Floats, Ints, Labels, Panel
from undue.surveillance.stages.predictors import Predictors


@dataclass(frozen=True, eq=False)
class UnitFits:
    """The engine's rows are the True cells of `used`, in order: by unit, then by period."""

    predictors: Predictors
    used: Bools  # (U, T)
    model: Ints  # (U,), each unit's model in the engine; -1 for a unit without one
    reason: Labels  # (U,), "ok" or why there is no model
    engine: GLM | None  # None where no unit has a model, or once its rows have been let go
    estimates: Estimates | None

    def grid(self, name: str, engine: GLM | None = None) -> Floats:
        """A measure of these models or of a refit, as (U, T) or (U, T, p)."""
        engine = engine or self.engine
        by_term = self.predictors.x.shape[2:] if name == "influence_function" else ()
        grid = np.full(self.used.shape + by_term, np.nan)
        if engine is not None:
            grid[self.used] = engine.measure(name)
        return grid

    def by_unit(self, name: str, engine: GLM | None = None) -> Floats:
        """A field of the estimates, with a leading axis of units; NaN for a unit without a model."""
        estimates = self.estimates if engine is None else engine.estimates
        by_term = self.predictors.x.shape[2:] if name in ("coef", "infinite", "std_error") else ()
        values = np.full(self.model.shape + by_term, np.nan)
        if estimates is not None:
            of_models = estimates.nuisance[:, 0] if name == "k" else getattr(estimates, name)
            values[self.model >= 0] = of_models[self.model[self.model >= 0]]
        return values

    def refit(self, response: Floats, family: str, keep: Bools | None = None) -> GLM | None:
        """The same models for another response or without some rows, with one-step measures."""
        weights = None if keep is None else keep[self.used].astype(float)
        return _regress(
            self.predictors, self.used, self.model, response, family, weights=weights, exact=False
        )


def fit_units(panel: Panel, predictors: Predictors, pooled: bool = False) -> UnitFits:
    reason = _obstacles(panel, predictors, pooled)
    fitted = reason == "ok"
    model = np.where(fitted, 0 if pooled else fitted.cumsum() - 1, -1)
    used = predictors.complete & fitted[:, None]
    engine = _regress(predictors, used, model, panel.cases, "negbin")
    if engine is not None:
        reason[fitted] = np.array(STATUS_WORDS, object)[engine.status[model[fitted]]]
    return UnitFits(predictors, used, model, reason, engine, None if engine is None else engine.estimates)


def fewest_rows(terms: Any) -> Any:
    """Two rows for each coefficient and for k."""
    return 2 * (terms + 1)


def by_model(grid: NDArray[Any], pooled: bool) -> NDArray[Any]:
    """A (U, T, ...) grid with a leading axis of models."""
    return grid.reshape(1, -1, *grid.shape[2:]) if pooled else grid


def _obstacles(panel: Panel, predictors: Predictors, pooled: bool) -> Labels:
    complete, x = by_model(predictors.complete, pooled), by_model(predictors.x, pooled)
    first = x[np.arange(len(x)), complete.argmax(axis=1)]
    terms = 1 + ((x != first[:, None]) & complete[..., None]).any(axis=1).sum(axis=1)
    too_short = complete.sum(axis=1) < fewest_rows(terms)
    all_zero = ~(complete & (by_model(panel.cases, pooled) > 0)).any(axis=1)
    obstacles = {
        "no_reports": ~panel.reported.any(axis=1),
        "too_short": too_short | ~predictors.complete.any(axis=1),
        "all_zero": all_zero,
    }
    return np.select(list(obstacles.values()), list(obstacles), "ok").astype(object)


def _regress(
    predictors: Predictors,
    used: Bools,
    model: Ints,
    response: Floats,
    family: str,
    weights: Floats | None = None,
    exact: bool = True,
) -> GLM | None:
    if not used.any():
        return None
    rows = Rows(
        x=predictors.x[used],
        y=response[used],
        family=family_of(family),
        weights=weights,
        offset=predictors.offset[used],
        codes=np.repeat(model, used.sum(axis=1)),
    )
    return GLM.of(rows, exact)
