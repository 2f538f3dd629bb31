"""From a table of reports to a `Screening`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from undue.engine.run.dask import cluster
from undue.errors import counted
from undue.files.answers import read_answers
from undue.progress import progress
from undue.surveillance.assemble import build_panels
from undue.surveillance.indicator import ScreenedIndicator
from undue.surveillance.quality.review import suspicion_columns
from undue.surveillance.quality.round import Round
from undue.surveillance.quality.rules import read_rules, rule_texts
from undue.surveillance.quality.since import chosen_periods, notes_on_the_end
from undue.surveillance.quality.suspicion import FALSE_ALARM_RATE
from undue.surveillance.screening import Screening
from undue.surveillance.season import Season, find_season, parse_season
from undue.surveillance.settings import Settings
from undue.surveillance.stages.run import run_stages

STATUS_WITHOUT_MODELS = np.array(["missing", "ok"], object)


def screen(
    data: Any,
    unit: str | None = None,
    time: str | Sequence[str] | None = None,
    cases: str | Sequence[str] | None = None,
    *,
    population: str | None = None,
    temperature: str | None = None,
    rainfall: str | None = None,
    covariates: Sequence[str] = (),
    region: str | None = None,
    quality: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    rule: str | Sequence[str] = (),
    false_alarms: float = FALSE_ALARM_RATE,
    influence: bool = True,
    pooled: bool = False,
    spatial: bool = False,
    difference: str | bool = "auto",
    blank: str = "missing",
    level: float = 0.05,
    wet_season: str | tuple[int, int] | None = None,
    since: str | None = None,
    answers: Any = None,
    seed: int = 0,
    scheduler: Any = None,
    workers: int | None = None,
    **reading: Any,
) -> Screening:
    """Find the surveillance reports that steer each unit's model, and those that look wrong.

    `data` is a table or a path, with a row for each unit and period, or a DHIS2 download; or a list of them.
    The arguments from `unit` to `lat` name its columns, or those of a `units` table. `cases` may list several
    indicators, and "A + B" is a sum.

    rule: a condition that every report should meet, such as "confirmed <= tested"; or a list of them.
    false_alarms: the share of correct reports that may be listed by chance.
    influence: run the five stages, which measure each report's influence on its unit's model.
    pooled: fit one model to all units, for short panels.
    spatial: add the neighbours' lagged incidence to each model.
    difference: "auto" differences a covariate that ADF and KPSS both find non-stationary; "never"; "always".
    blank: a blank count is "missing" (not reported) or "zero".
    level: of the critical values.
    wet_season: its first and last month. By default the six wettest in a row, or the six with most cases.
    since: the first period of the lists; "last" is the newest, with the open and late findings from before.
    answers: answered workbooks or tables of findings, a folder of them, or a list. An answered line stays off
        the list until it changes or grows, and a corrected value is used in the totals.
    seed: of the folds and the permutation tests.
    scheduler: the address or client of a Dask cluster, which then fits the units and the folds.
    workers: start a local Dask cluster of this many processes instead.
    reading: units, era5, exclude, where, date_order, calendar, sheet, delimiter, decimal, header_row and
        encoding.
    """
    if isinstance(difference, bool):
        difference = "auto" if difference else "never"
    wet_months = None if wet_season is None else parse_season(wet_season)
    settings = Settings(
        rule=rule_texts(rule),
        false_alarms=false_alarms,
        influence=influence,
        pooled=pooled,
        spatial=spatial,
        difference=difference,
        blank=blank,
        level=level,
        wet_months=wet_months,
        since=since,
        seed=seed,
    )
    notes: list[str] = []
    answered = read_answers(answers, notes, reading.get("encoding"))
    panels = build_panels(
        data,
        unit=unit,
        time=time,
        cases=cases,
        population=population,
        temperature=temperature,
        rainfall=rainfall,
        covariates=covariates,
        region=region,
        quality=quality,
        lon=lon,
        lat=lat,
        blank=blank,
        **reading,
    )
    stop = chosen_periods(panels, since).stop
    notes += notes_on_the_end(panels[0].calendar, stop)
    checks = Round(panels, stop, read_rules(settings.rule, panels), false_alarms, answered, notes)
    with (
        cluster(scheduler, workers),
        progress(f"Screening {counted(len(panels[0].units), 'unit')}", 100 * len(panels)) as advance,
    ):
        parts = tuple(_screen_indicator(checks, at, settings, advance) for at in range(len(panels)))
    return Screening(parts, checks, settings)


def _screen_indicator(
    checks: Round, at: int, settings: Settings, advance: Callable[[float], None]
) -> ScreenedIndicator:
    panel = checks.panels[at]

    def season_of_trusted() -> Season:
        suspicion = checks.suspicions[at]
        trusted = np.where(suspicion.flagged, suspicion.expected, panel.cases)
        return find_season(panel, trusted, settings.wet_months)

    if settings.influence:
        stages = run_stages(panel, settings, season_of_trusted, advance)
        season, grids = stages.season, dict(stages.grids)
    else:
        stages, season = None, season_of_trusted()
        grids = {"status": STATUS_WITHOUT_MODELS[panel.reported.astype(np.intp)]}
        advance(100)
    suspicion = checks.suspicions[at]
    grids |= suspicion_columns(panel, suspicion, season)
    return ScreenedIndicator(
        panel=panel, season=season, grids=grids, suspicion=suspicion, round=checks, stages=stages
    )
