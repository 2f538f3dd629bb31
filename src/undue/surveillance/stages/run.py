"""The five stages in turn, for one indicator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.engine.run.batches import batch_mapper
from undue.engine.run.threads import in_threads
from undue.errors import counted, listing
from undue.notes import detail, warning
from undue.surveillance.panel import Bools, Floats, Labels, Panel
from undue.surveillance.season import Season
from undue.surveillance.settings import Settings
from undue.surveillance.stages import summaries, unit_tables
from undue.surveillance.stages.influence import (
    Influence,
    delete_exactly,
    flag_rows,
    measure_influence,
    row_status,
)
from undue.surveillance.stages.models import UnitFits, fewest_rows, fit_units
from undue.surveillance.stages.predictors import Predictors, build_predictors
from undue.surveillance.stages.spatial import morans_i, neighbour_incidence, spillover
from undue.surveillance.stages.stationarity import unit_root_tests
from undue.surveillance.stages.threshold import CrossValidation, cross_validate

NEIGHBOURS_LAG = "lag(neighbours' log incidence)"
SMALL = 16_384  # rows: too few to share one stage among threads, so independent stages run side by side


@dataclass(frozen=True, eq=False, repr=False)
class Stages:
    """What the five stages found. The summaries of it are made when they are first needed."""

    panel: Panel
    settings: Settings
    season: Season
    stationarity: pd.DataFrame
    fits: UnitFits
    shared_predictors: Predictors  # of a model for all units
    grids: Mapping[str, NDArray[Any]]  # the status, measures and flags, each as units by periods
    influence: Influence
    validation: CrossValidation

    @property
    def terms(self) -> tuple[str, ...]:
        return self.fits.predictors.terms

    @property
    def folds(self) -> int:
        return len(self.validation.curve)

    @cached_property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        panel, grids, settings = self.panel, self.grids, self.settings
        return {
            "units": unit_tables.unit_table(panel, self.fits, self.influence.bounds, grids),
            "stationarity": self.stationarity,
            "coefficients": unit_tables.coefficient_table(panel, self.fits, grids, settings.pooled),
            "thresholds": summaries.threshold_table(self.validation, grids["score"]),
            "rules": summaries.rule_table(self.validation, grids),
            "seasons": summaries.season_table(panel, grids, self.season.months),
            "regions": summaries.region_table(panel, grids, self.season.covers(panel.calendar)),
            "quality": summaries.quality_table(panel, grids, settings.seed),
        }

    @cached_property
    def morans_i(self) -> Mapping[str, Any] | None:
        return morans_i(self.panel, self.tables["units"]["mean_score"].to_numpy(), self.settings.seed)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = tuple(_unit_notes(self.tables["units"], len(self.terms), self.settings.pooled))
        if self.settings.pooled and self.settings.spatial:
            notes += ("Spillover needs a model for each unit, so it is blank with a pooled model.",)
        return notes


def run_stages(
    panel: Panel, settings: Settings, find_season: Callable[[], Season], advance: Callable[[float], None]
) -> Stages:
    """`advance` receives each step's rough share of the time, out of 100.

    Only the summaries need the season, so `find_season` runs beside the stages.
    """
    pooled = settings.pooled
    stationarity, differenced = _choose_differencing(panel, settings)
    extra = {NEIGHBOURS_LAG: neighbour_incidence(panel)} if settings.spatial else {}
    predictors = build_predictors(panel, differenced, extra)
    shared = predictors if pooled else build_predictors(panel, _by_majority(panel, differenced), extra)
    advance(2)
    fits = fit_units(panel, predictors, pooled)
    advance(3)
    influence = measure_influence(panel, fits, pooled)
    score = influence.grids["score"]
    advance(4)

    def by_unit() -> tuple[Labels, dict[str, Floats]]:
        nonlocal fits
        exact = delete_exactly(fits, lambda part: advance(51 * part))
        status = row_status(panel, fits, influence.bounds)
        if settings.spatial:
            exact["spillover"] = spillover(panel, fits)
        fits = replace(fits, engine=None)  # its rows take a third of the memory, and the folds need the room
        return status, exact

    def by_fold() -> tuple[dict[str, Any], CrossValidation]:
        flags = flag_rows(influence, fits.used, pooled, settings.level)
        rules = {rule: flags[summaries.RULES[rule]] for rule in ("classical", "generalised")}
        validation = cross_validate(
            panel, shared, score, rules, settings.seed, lambda part: advance(40 * part)
        )
        return flags | {"flag_cv": score > validation.cutoffs[validation.best]}, validation

    small = predictors.complete.sum() <= SMALL and batch_mapper.get() is in_threads
    steps: list[Any] = [by_unit, by_fold, find_season]
    (status, exact), (flags, validation), season = (in_threads if small else map)(call, steps)
    critical = {name: flags.pop(name) for name in ("critical_value", "critical_value_closed")}
    grids = {"status": status, **influence.grids, **critical, **exact, **flags}
    return Stages(
        panel=panel,
        settings=settings,
        season=season,
        stationarity=stationarity,
        fits=fits,
        shared_predictors=shared,
        grids=grids,
        influence=influence,
        validation=validation,
    )


def _choose_differencing(panel: Panel, settings: Settings) -> tuple[pd.DataFrame, dict[str, Bools]]:
    """The table of tests, and for each covariate the units that difference it."""
    units, periods = panel.shape
    series = (
        np.reshape(list(panel.covariates.values()), (-1, units, periods)).swapaxes(0, 1).reshape(-1, periods)
    )
    tests = unit_root_tests(series)
    # A switch, such as before and after a bed-net campaign, would be differenced into a single pulse.
    low, high = (extreme.reduce(series, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    switch = ~((low < series) & (series < high)).any(axis=1)
    chosen = np.where(
        settings.difference == "auto", tests.nonstationary & ~switch, settings.difference == "always"
    )
    by_covariate = chosen.reshape(units, -1).T
    differenced = dict(zip(panel.covariates, by_covariate, strict=True))
    if settings.pooled:
        differenced = _by_majority(panel, differenced)
    applied = np.array(list(differenced.values()), bool).T.ravel()
    return unit_tables.stationarity_table(panel, tests, applied), differenced


def _by_majority(panel: Panel, differenced: dict[str, Bools]) -> dict[str, Bools]:
    """One model needs one choice: that of most units that have both reports and the covariate."""
    choices = {}
    for name, units in differenced.items():
        voters = (panel.reported & ~np.isnan(panel.covariates[name])).any(axis=1)
        choices[name] = np.full(len(units), 2 * (units & voters).sum() > voters.sum())
    return choices


def _unit_notes(units: pd.DataFrame, terms: int, pooled: bool) -> Iterator[str]:
    def some(chosen: pd.Series) -> str:
        return f"{counted(int(chosen.sum()), 'unit')} ({listing(units['unit'][chosen], 3)})"

    status = units["status"]
    reasons = {
        "no_reports": "no reports",
        "too_short": f"fewer than {fewest_rows(terms)} reports with every predictor and the period before",
        "all_zero": "no cases in the reports that a model could use",
    }
    for reason in status[~status.isin(["ok", "internal_error"])].unique():
        note = f"No model for {some(status == reason)}: {reasons.get(reason, reason.replace('_', ' '))}."
        yield detail(note) if reason in ("no_reports", "all_zero") else note
    if not pooled and len(units) > 1 and 2 * (status == "too_short").sum() > (status != "no_reports").sum():
        yield warning(
            "Most units are too short for a model of their own. Fit one to all with --pooled (pooled=True)."
        )
    if (reduced := units["dropped_terms"] != "").any():
        yield detail(
            f"A reduced model for {some(reduced)}, without predictors that are constant, absent or have no "
            "finite estimate. The units table names them."
        )
    if (broken := status == "internal_error").any():
        yield warning(
            f"Internal error: a distance exceeds its bound for {some(broken)}, so do not rely on those "
            "measures. This is a fault in undue, not in your data. Please report it."
        )
