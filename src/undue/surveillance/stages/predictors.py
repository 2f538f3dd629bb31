"""The paper's predictors, for every unit and period."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from undue.surveillance.panel import Bools, Floats, Panel, lagged, log_incidence

INTERCEPT, OWN_LAG = "Intercept", "lag(log incidence)"
SEASON = {"sin(season)": np.sin, "cos(season)": np.cos}


@dataclass(frozen=True, eq=False)
class Predictors:
    terms: tuple[str, ...]  # (p,)
    x: Floats  # (U, T, p)
    offset: Floats  # (U, T)
    differenced: Bools  # (U, p)
    applies: Bools  # (U, p): the sine and cosine stand in only for units without climate
    complete: Bools  # (U, T): there is a count, and every predictor is known


def build_predictors(
    panel: Panel, differenced: Mapping[str, Bools], extra: Mapping[str, Floats]
) -> Predictors:
    """`differenced` marks, for a covariate, the units that difference it. `extra` holds more (U, T) grids."""
    never = np.zeros(len(panel.units), bool)
    columns = [(INTERCEPT, np.ones(panel.shape), never)]
    no_climate = ~never
    for name, values in panel.covariates.items():
        if name in (panel.temperature, panel.rainfall):
            no_climate &= np.isnan(values).all(axis=1)
        changes = differenced[name]
        values = _constant_where_absent(np.where(changes[:, None], values - lagged(values), values))
        columns.append((str(name), values, changes))
        if name == panel.rainfall:
            columns.append((f"lag({name})", lagged(values), changes))
    if (no_climate & panel.reported.any(axis=1)).any():
        angle = 2 * np.pi * panel.calendar.phase
        columns += [(term, np.outer(no_climate, wave(angle)), never) for term, wave in SEASON.items()]
    columns.append((OWN_LAG, lagged(log_incidence(panel)), never))
    for name, values in extra.items():
        columns.append((name, _constant_where_absent(values), never))

    terms, grids, changed = zip(*columns, strict=True)
    x = np.stack(grids, axis=-1)
    offset = np.zeros(panel.shape) if panel.population is None else np.log(panel.population)
    offset += np.log(panel.calendar.exposure)
    complete = panel.reported & ~np.isnan(offset) & ~np.isnan(x).any(axis=-1)
    applies = no_climate[:, None] | ~np.isin(terms, list(SEASON))
    return Predictors(terms, x, offset, np.stack(changed, axis=-1), applies, complete)


def _constant_where_absent(values: Floats) -> Floats:
    """Give the overall mean to units that lack a predictor. Their own models then drop it as constant."""
    absent = np.isnan(values).all(axis=1, keepdims=True)
    if not absent.any():
        return values
    known = values[~np.isnan(values)]
    return np.where(absent, known.mean() if len(known) else 0.0, values)
