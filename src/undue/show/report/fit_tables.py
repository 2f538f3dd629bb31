"""The tables of a regression's report."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from undue.analysis.compare import Comparison
from undue.analysis.result import focus_names, keys_of, largest
from undue.analysis.sensitivity import Sensitivity
from undue.display import Block, Table
from undue.engine.arrays import Floats, Ints
from undue.engine.estimators.interface import STATUS_WORDS, largest_in
from undue.errors import listing
from undue.model.cutoffs import RAW_RESIDUAL
from undue.model.diagnostics import Diagnostics
from undue.model.ranking import is_focused, ranking_of
from undue.show.plot.subject import TOP, cutoff_sign, limit_range, row_names, rows_to_check
from undue.show.report.parts import Cell, Column, figures, words
from undue.show.words.common import p_cell, percent, shown
from undue.terminal import number

MOST_UNRANKED, MOST_COEFFICIENTS, MOST_CHANGES = 200, 1000, 8
IN_MODEL_ORDER = 15  # more coefficients than this are listed by how much they change
ALSO_LISTED = "cooks_d_count", "cooks_d_zero", "deviance_resid", "first_stage_f"  # without a cut-off
PRESS = "PRESS is the sum of squared errors in predicting each row from the others; lower is better."
HEADINGS = {
    "cooks_d": "Cook's distance",
    "cooks_d_focus": "Cook's D, focus",
    "first_stage_f": "first-stage F",
    "log_likelihood": "log-likelihood",
    "moves_most": "moves most",
    "p_value": "p",
    "press": "PRESS",
    "press_rest": "PRESS on the shared rows",
    "r_squared": "R-squared",
    "r_squared_within": "within R-squared",
}


def row_columns(d: Diagnostics) -> list[Column]:
    """The most influential rows, then those without a distance, each with the status that says why."""
    if d.design.errors.absent:
        return _change_columns(d)
    rows = np.append(rows_to_check(d), np.flatnonzero(np.isnan(d.cooks_d))[:MOST_UNRANKED])
    columns = [words("Row", row_names(d, rows), "name")]
    if d.design.by is not None:
        columns += [words(str(name), values.iloc[rows], "group") for name, values in d.design.by.items()]
    if d.design.time is not None:
        columns += [figures("Time", d.design.time[rows]), figures("Event", d.data.y[rows])]
    elif d.design.response:
        columns.append(figures("Observed", d.data.y[rows], 5))
    if "fitted" in d.fit.measures:
        title = "Fitted" if d.design.time is None else "Expected events"
        columns.append(figures(title, d.fitted[rows], 4))
    by_focus, distances, past = ranking_of(d)
    if by_focus:
        meaning = f"Cook's distance for {listing(d.focus.terms)} alone"
        columns.append(figures("Cook's D, focus", distances[rows], meaning=meaning).marked(past[rows]))
    listed = (name for name, measure in d.fit.measures.items() if measure.textbook or name in ALSO_LISTED)
    measures = (_measure_column(d, name, rows) for name in listed)
    return [*columns, *measures, *_status_column(d, rows)]


def _status_column(d: Diagnostics, rows: Ints) -> list[Column]:
    codes = d.status_codes[rows]
    return [words("Status", (STATUS_WORDS[code].replace("_", " ") for code in codes))] if codes.any() else []


def _measure_column(d: Diagnostics, measure: str, rows: Ints) -> Column:
    values, limits, digits, cutoff = d.measure_at(measure, rows), limit_range(d, measure), 3, ""
    facts = d.fit.measures[measure]
    if facts.per_coefficient:
        values = largest_in(values).values
    if facts.centre:
        # In a large table it differs from 1 only in a late digit.
        digits = max(3, int(np.log10(d.totals.statuses.sum())) + 1)
    if limits is not None and limits[0] == limits[1] and d.rules[measure].cutoff != RAW_RESIDUAL:
        cutoff = cutoff_sign(d, measure) + number(limits[0])
    title = f"Largest {facts.label}" if facts.per_coefficient else facts.label
    column = figures(title, values.tolist(), digits, facts.meaning)._replace(cutoff=cutoff)
    return column.marked(d.flags[measure][rows]) if measure in d.flags else column


def _change_columns(d: Diagnostics) -> list[Column]:
    """Without a covariance there is no distance. Each coefficient's largest change then counts the same."""
    focus = d.focus.columns[:MOST_CHANGES]
    changes = d.measure("dfbeta")[:, focus]
    sizes = np.nan_to_num(np.abs(changes))
    rows = largest((sizes / np.maximum(sizes.max(axis=0), np.finfo(float).tiny)).max(axis=1), TOP)
    rows = np.append(rows[d.status_codes[rows] == 0], np.flatnonzero(d.status_codes)[:MOST_UNRANKED])
    meaning = d.fit.measures["dfbeta"].meaning
    pairs = zip(focus_names(d), changes[rows].T, strict=False)
    columns = [figures(f"DFBETA, {name}", values, meaning=meaning) for name, values in pairs]
    return [words("Row", row_names(d, rows), "name"), *columns, *_status_column(d, rows)]


def coefficient_columns(d: Diagnostics, both: Sensitivity | None, level: float, ratios: bool) -> list[Column]:
    """Of both fits of a comparison, or else of the one."""
    table = (d.coefficients(level=level) if both is None else _with_intervals(both))[:MOST_COEFFICIENTS]
    columns = [words(str(name), table[name], "group") for name in table.columns[: keys_of(d)]]
    columns.append(words("Term", table["term"], "name"))
    if is_focused(d):
        columns.append(words("Focus", np.where(table["term"].isin(focus_names(d)), "yes", ""), "soft"))
    if both is None:
        return columns + _estimate_columns(d, table, "Estimate", "", level, ratios)
    columns += _estimate_columns(d, table, "All rows", "", both.level, ratios)
    columns += _estimate_columns(d, table, "Without", "_without", both.level, ratios)
    if not d.design.errors.absent:
        columns.append(figures("Shift", table["shift"], 2))
    if table["change"].any():
        columns.append(words("Change", table["change"]).marked(table["change"]))
    return columns


def _with_intervals(both: Sensitivity) -> pd.DataFrame:
    table = both.judged_coefficients(IN_MODEL_ORDER)
    (low, high), (low_without, high_without) = both.intervals()[..., table.index]
    return table.assign(
        conf_low=low, conf_high=high, conf_low_without=low_without, conf_high_without=high_without
    )


def _estimate_columns(
    d: Diagnostics, table: pd.DataFrame, title: str, suffix: str, level: float, ratios: bool
) -> list[Column]:
    """With `ratios`, the interval is that of the ratio, which stands in place of the standard error."""
    estimate, error, p_value, low, high = (
        table[name + suffix].to_numpy()
        for name in ("estimate", "std_error", "p_value", "conf_low", "conf_high")
    )
    columns = [figures(title, estimate, 4, "The coefficient")]
    if ratios:
        with np.errstate(over="ignore"):
            estimate, low, high = np.exp([estimate, low, high])
    digits = _digits(low, high)
    if ratios:
        name = "Ratio" if d.design.time is None else "Hazard ratio"
        columns.append(
            figures(name, estimate, meaning="exp(coefficient)").written(map(number, estimate, digits))
        )
    elif not d.design.errors.absent:
        columns.append(figures("s.e.", error, meaning="Its standard error", role="soft"))
    if d.inference.judged:
        intervals = [  # as words, which can wrap where the table is tight
            Cell("-" if np.isnan(start) else f"{number(start, own)} to\xa0{number(end, own)}")
            for start, end, own in zip(low, high, digits, strict=True)
        ]
        columns.append(Column(f"{percent(1 - level)} interval", intervals, role="soft"))
        columns.append(
            figures("p", p_value, meaning="Its p-value", role="soft").written(map(p_cell, p_value))
        )
    return columns


def _digits(low: Floats, high: Floats) -> list[int]:
    """Enough to show two of each interval's width, as for a ratio near 1."""
    with np.errstate(all="ignore"):
        needed = np.floor(np.log10(np.abs(high))) - np.floor(np.log10(high - low)) + 2
    return np.clip(np.nan_to_num(needed), 3, 8).astype(int).tolist()


def fit_table(d: Diagnostics, both: Sensitivity | None) -> list[Block]:
    """How well each of the two fits."""
    if not isinstance(both, Comparison):
        return []
    fits = both.fits_at_hand.dropna(axis=1, how="all")
    if d.design.structure.random:  # its deviance is given the groups' effects, and compares nothing
        fits = fits.drop(columns="deviance", errors="ignore")
    if "dispersion" in fits and (fits["dispersion"] == 1).all():  # it is fixed
        fits = fits.drop(columns="dispersion")
    if list(fits.columns) == ["fit", "n"]:
        return []
    if d.design.family.linear:
        fits = fits.rename(columns={"deviance": "residual sum of squares", "dispersion": "residual variance"})
    return shown(fits, most=6) + ([PRESS] if "press" in fits else [])


def in_words(blocks: Iterable[Block]) -> list[Block]:
    """With the tables' headings in words, in place of the names that they have in Python."""
    return [
        block._replace(header=[HEADINGS.get(name, name) for name in block.header])
        if isinstance(block, Table)
        else block
        for block in blocks
    ]
