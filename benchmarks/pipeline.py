"""`screen` against a statsmodels script, its growth with the facilities, and a national monthly round."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.tsa.stattools import adfuller, kpss

import undue
from benchmarks.timing import Result, best
from undue.surveillance.screening import ROUND_TABLES, STAGE_TABLES
from undue.surveillance.simulate import COLUMNS, simulate

TERMS = ["const", "temperature", "rainfall", "rain_lag", "incidence_lag"]
INDICATORS = {"suspected": 3.0, "tested": 2.5, "confirmed": 1.0, "treated": 0.9, "admitted": 0.05}
RELEASE_SECONDS = 134.0  # the first release: five times its time for one of the round's indicators


def statsmodels_script(table: pd.DataFrame) -> np.ndarray:
    """Stages 1, 2, 3 and 5 with one-step measures only. Refits start warm and hold k at the fold's value."""
    parts = []
    for number, (_, unit) in enumerate(table.astype({"cases": float}).groupby("facility")):
        unit = unit.assign(const=1.0, fold=number % 10, offset=np.log(unit["population"]))
        for name in ("temperature", "rainfall"):
            series = unit[name].to_numpy()
            if (adfuller(series, autolag="BIC")[1] > 0.05) & (kpss(series, "ct")[1] < 0.05):
                unit[name] = unit[name].diff()
        unit["incidence"] = np.log((unit["cases"] + 0.5) / unit["population"])
        unit = unit.assign(
            rain_lag=unit["rainfall"].shift(), incidence_lag=unit["incidence"].shift()
        ).dropna()
        x, y, offset = (unit[name].to_numpy() for name in (TERMS, "cases", "offset"))
        start, family = _negative_binomial(y, x, offset)
        # The GLM only supplies the hat values: left to iterate, it runs away on some units.
        influence = sm.GLM(y, x, family, offset=offset).fit(start, maxiter=1).get_influence(observed=False)
        unit["classical"] = sm.OLS(unit["incidence"].to_numpy(), x).fit().get_influence().cooks_distance[0]
        parts.append(unit.assign(score=len(unit) * influence.cooks_distance[0]))

    rows = pd.concat(parts)
    x, y, offset, score, fold = (
        rows[name].to_numpy() for name in (TERMS, "cases", "offset", "score", "fold")
    )
    errors = np.empty((10, 51))
    for number in range(10):
        held = fold == number
        start, family = _negative_binomial(y[~held], x[~held], offset[~held])
        for at, percentile in enumerate([100, *np.linspace(99.5, 90, 50)]):
            keep = ~held & (score <= np.percentile(score[~held], percentile))
            start = sm.GLM(y[keep], x[keep], family, offset=offset[keep]).fit(start).params
            errors[number, at] = np.abs(y[held] - np.exp(x[held] @ start + offset[held])).mean()
    return errors.mean(axis=0)


def _negative_binomial(y: np.ndarray, x: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, object]:
    params = sm.NegativeBinomial(y, x, offset=offset).fit(disp=0).params
    return params[:-1], sm.families.NegativeBinomial(alpha=params[-1])


def seconds(facilities: int) -> float:
    table = simulate(facilities).table
    return best(lambda: undue.screen(table, **COLUMNS).rows())


def seconds_for_everything(facilities: int) -> float:
    """With all that is made only when it is asked for: the findings, the summary and every table."""
    table = simulate(facilities).table

    def job() -> None:
        result = undue.screen(table, **COLUMNS)
        for name in ("rows", "summary", *ROUND_TABLES, *STAGE_TABLES):
            getattr(result, name)()

    return best(job)


def spatial_seconds(weeks: int) -> float:
    """The simulated months stand in for weeks."""
    table = simulate(47, weeks).table
    table["month"] = np.tile(pd.date_range("2001-01-01", periods=weeks, freq="7D"), 47)
    return best(lambda: undue.screen(table, **COLUMNS, spatial=True).rows())


def round_command(folder: Path, facilities: int) -> list[str]:
    """Write simulated reports of five indicators, in districts of 70 facilities. Returns the arguments."""
    table = simulate(facilities).table[["facility", "month", "cases"]]
    counts, random = table.pop("cases").astype(float), np.random.default_rng(0)
    table["district"] = "District " + pd.Series(np.arange(len(table)) // (70 * 120)).astype(str)
    for name, ratio in INDICATORS.items():
        drawn = pd.Series(random.poisson(ratio * counts.fillna(0)), dtype="Int64")
        table[name] = drawn.mask(counts.isna())
    table.to_csv(folder / "reports.csv", index=False)
    columns = ["--unit", "facility", "--time", "month", "--region", "district"]
    columns += [word for name in INDICATORS for word in ("--cases", name)]
    options = ["--no-influence", "--split-by", "region", "--out", str(folder / "results")]
    return ["screen", str(folder / "reports.csv"), *columns, *options]


def round_seconds(facilities: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "undue", *round_command(Path(folder), facilities)]
        return best(lambda: subprocess.run(command, check=True, capture_output=True))


def run() -> Iterator[Result]:
    for facilities, target in (47, 12), (470, None):
        table = simulate(facilities).table
        with warnings.catch_warnings(action="ignore"):
            peer = best(lambda table=table: statsmodels_script(table))
        job = f"`screen`, {facilities} facilities x 120 months"
        yield Result(job, seconds(facilities), "statsmodels script, one-step only", peer, target)
        job = "The same, with the findings, the summary and every table"
        yield Result(job, seconds_for_everything(facilities), "the same script", peer)
    job = "`screen` with `spatial=True`, 47 facilities x 1,040 weeks"
    yield Result(job, spatial_seconds(1_040), "8 x its time at 130 weeks", 8 * spatial_seconds(130), 1)
    thousand = seconds(1_000)
    yield Result("`screen`, 1,000 facilities", thousand)
    yield Result("`screen`, 10,000 facilities", seconds(10_000), "12 times the row above", 12 * thousand, 1)
    job = "The round, CSV to workbooks: 7,000 facilities x 120 months x 5 indicators"
    yield Result(job, round_seconds(7_000), "the first release, as timed once", RELEASE_SECONDS, 8)
