"""The report on a regression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from undue.analysis.collinearity import Collinearity, collinearity
from undue.analysis.compare import Comparison, compare
from undue.analysis.explain import Explanation, explain_position
from undue.analysis.result import LEVEL, Finding, shown
from undue.analysis.sensitivity import Sensitivity, influential_rows, sensitivity
from undue.display import Block
from undue.engine.arrays import Ints
from undue.errors import InputError, counted
from undue.model.diagnostics import Diagnostics
from undue.model.status import ROW_STATUSES
from undue.model.verdict import model_name
from undue.show.plot.subject import cutoff_text, influential, label_text, ranking, row_names, why_empty
from undue.show.report.fit_plots import comparison_pictures, finding_pictures, model_pictures
from undue.show.report.parts import Column, figure_cell, figures, render, words
from undue.terminal import number

EXPLAINED = 3
MOST_COEFFICIENTS = 1000
PRESS_CELLS = 200_000  # a larger model is spared the second exact deletion that the refit's PRESS takes
MEASURES = {
    "cooks_d": ("Cook's distance", "How far deleting the row moves the whole fit"),
    "hat": ("Leverage", "How unusual its predictors are"),
    "student_resid": ("Studentised residual", "How far it is from the fit, in standard deviations"),
    "dffits": ("DFFITS", "How far it pulls its own fitted value, in standard errors"),
    "dfbetas": ("Largest DFBETAS", "The furthest that it pulls a coefficient, in standard errors"),
    "covratio": ("COVRATIO", "Above 1 it makes the estimates more precise; below 1, less"),
}
TITLES = {
    "Collinearity": "Collinearity",
    "Comparison": "Another comparison",
    "Explanation": "One row explained",
    "Groups": "Deleting whole groups",
    "Masking": "Rows that hide one another",
    "Outliers": "The outlier test",
    "Overturn": "How few rows overturn it?",
}


def fit_page(d: Diagnostics, include: Sequence[Finding] = (), level: float = LEVEL) -> str:
    """`include` are follow-up analyses of `d`. The first comparison among them replaces the usual one."""
    both = next((found for found in include if isinstance(found, Sensitivity)), None) or _usual_comparison(
        d, level
    )
    further = [found for found in include if found is not both]
    overlap = next((found for found in further if isinstance(found, Collinearity)), None)
    if overlap is None and d.groups is None and len(d.design.terms or d.design.columns) > 1:
        overlap = collinearity(d)
        further += [overlap] * bool(overlap.table["level"].isin(["concerning", "serious"]).any())
    explained = [explain_position(d, int(row)) for row in influential(d, EXPLAINED)]
    rows = _listed(d)
    return render(
        "fit.html",
        subject=d.design.formula or f"{d.design.response} on {counted(len(d.design.columns), 'column')}",
        warning=None,
        headline=_headline(d, both),
        findings=list(_findings(d, both, explained, further)),
        columns=_row_columns(d, rows),
        listed=len(rows),
        total=len(d),
        explained=[(_row_name(label_text(one.row)), " ".join(one.findings)) for one in explained],
        both=both,
        coefficients=_coefficient_columns(d.coefficients() if both is None else both.coefficients),
        fits=_fits(both),
        comparison_pictures=[] if both is None else list(comparison_pictures(d, both)),
        pictures=list(model_pictures(d, overlap)),
        further=[
            (TITLES.get(type(one).__name__, "More"), one.blocks(), finding_pictures(one)) for one in further
        ],
        notes=d.notes,
        exact=d.method == "exact" or d.design.family.linear,
        settings=_settings(d),
    )


def _usual_comparison(d: Diagnostics, level: float) -> Sensitivity | None:
    """Without the few most influential rows or, where none passes the cut-off, the nearest. None if no fit is left."""
    rows = influential_rows(d)
    for chosen in (rows, ranking(d)[:1]) if len(rows) else (ranking(d)[:1],):
        try:
            if len(chosen) and d.groups is None and d.design.x.size <= PRESS_CELLS:
                return compare(d, np.isin(np.arange(len(d)), chosen), level=level)
            if len(chosen):
                return sensitivity(d, None if chosen is rows else chosen, level)
        except InputError:
            continue
    return None


def _row_name(name: str) -> str:
    return f"Row {name}" if name.isdigit() else name


def _headline(d: Diagnostics, both: Sensitivity | None) -> str:
    if not len(ranking(d)):
        return "The model fits exactly" if d.engine.estimates.exact_fit.any() else "No row could be ranked"
    if both is not None and both.changes:
        some = _row_name(label_text(both.rows[0])) if len(both.rows) == 1 else counted(len(both.rows), "row")
        what = "a conclusion" if len(both.changes) == 1 else "the conclusions"
        return f"{some} {'changes' if len(both.rows) == 1 else 'change'} {what}"
    if not len(top := influential(d, 1)):
        return "No row stands out for its influence"
    name = _row_name(row_names(d, top)[0])
    if np.isinf(d.cooks_d[top[0]]):
        return (
            f"{name} is all that gives the model a finite fit"
            if np.isinf(d.cooks_d).sum() == 1
            else "The model has a finite fit only through single rows"
        )
    return f"{name} is the most influential" + ("" if both is None else ", but the conclusions hold")


def _findings(
    d: Diagnostics, both: Sensitivity | None, explained: Sequence[Explanation], further: Sequence[Finding]
) -> Iterator[str]:
    if not len(top := ranking(d)[:1]):
        yield why_empty(d)
        return
    count, ranked = int(d.flags["cooks_d"].sum()), np.count_nonzero(~np.isnan(d.cooks_d))
    passing = (
        f"{count:,} of {counted(ranked, 'row')} {'passes' if count == 1 else 'pass'}"
        if count
        else f"None of {counted(ranked, 'row')} passes"
    )
    name, distance = row_names(d, top)[0], d.cooks_d[top[0]]
    sentences = [
        f"{passing} the cut-off for Cook's distance, {cutoff_text(d, 'cooks_d')}.",
        f"The largest is {number(distance)}, for {'row ' * name.isdigit()}{name}.",
    ]
    if count > 20 and d.rules["cooks_d"].cutoff in ("4/n", "4/(n-p)"):
        sentences.append("This cut-off flags about 1 row in 20 even where nothing is wrong.")
    yield " ".join(sentences)
    if both is not None:
        yield " ".join(both.findings)
    for one in further:
        if not isinstance(one, Explanation):
            yield one.findings[0]
    if explained:
        yield "A flag is no reason to delete a row. Check it at its source and, if it is right, report the fit with and without it."


def _listed(d: Diagnostics) -> Ints:
    """The most influential rows, then some that are in the data but have no distance, each with its status."""
    return np.append(ranking(d), np.flatnonzero(np.isnan(d.cooks_d))[:200])


def _row_columns(d: Diagnostics, rows: Ints) -> list[Column]:
    columns = [words("Row", row_names(d, rows), "name")]
    if d.design.by is not None:
        columns += [words(str(name), values.iloc[rows]) for name, values in d.design.by.items()]
    columns += [
        figures("Observed", d.data.y[rows], form=partial(number, digits=5)),
        figures("Fitted", d.fitted[rows], form=partial(number, digits=4)),
    ]
    for measure, (name, meaning) in MEASURES.items():
        values = d.measure(measure)[rows]
        if measure == "dfbetas":
            values = d.rules[measure].size(values)
        flags = d.flags[measure][rows] if measure in d.flags else np.zeros(len(rows), bool)
        columns.append(Column(name, list(map(figure_cell, values.tolist(), flags)), meaning))
    if (codes := d.status_codes[rows]).any():
        columns.append(words("Status", (ROW_STATUSES[code].replace("_", " ") for code in codes)))
    return columns


def _coefficient_columns(table: pd.DataFrame) -> list[Column]:
    if "change" in table and len(table) > 15:
        table = table.iloc[np.lexsort((-table["shift"].abs(), table["change"] == ""))]
    table = table[:MOST_COEFFICIENTS]
    two, four = partial(number, digits=2), partial(number, digits=4)
    columns = [words(str(name), table[name]) for name in table.columns[: table.columns.get_loc("term")]]
    columns.append(words("Term", table["term"], "name"))
    for name, suffix in ("All rows", ""), ("Without", "_without"):
        if f"estimate{suffix}" in table:
            columns += [
                figures(name, table[f"estimate{suffix}"], "The estimate", four, "estimate"),
                figures("s.e.", table[f"std_error{suffix}"], "Its standard error", role="soft"),
                figures("p", table[f"p_value{suffix}"], "Its p-value", _p_value, "soft"),
            ]
    if "change" in table:
        columns.append(
            figures("Shift", table["shift"], "The change, in standard errors of the fit to all rows", two)
        )
        if table["change"].any():
            changes = words("Change", table["change"])
            columns.append(
                changes._replace(cells=[cell._replace(marked=bool(cell.text)) for cell in changes.cells])
            )
    return columns


def _p_value(value: float) -> str:
    return "< 1e-16" if value < 1e-16 else number(value, 2)


def _fits(both: Sensitivity | None) -> list[Block]:
    if not isinstance(both, Comparison):
        return []
    names = {"r_squared": "R-squared", "press": "PRESS", "press_rest": "PRESS on the shared rows"}
    return shown(both.fits.rename(columns=names), most=6)


def _settings(d: Diagnostics) -> dict[str, str]:
    design, fit = d.design, d.engine.estimates
    counts = np.bincount(d.status_codes)
    statuses = ", ".join(
        f"{counts[code]:,} {ROW_STATUSES[code].replace('_', ' ')}" for code in np.flatnonzero(counts)
    )
    described = {
        "Model": model_name(design.family.name, design.family.link.name),
        "Formula": design.formula or "",
        "Also given": ", ".join(
            name for name in ("weights", "offset", "exposure", "trials") if getattr(design, name) is not None
        ),
        "Rows": f"{len(d):,}: {statuses}" if counts[1:].any() else f"{len(d):,}",
    }
    if d.groups is not None:
        by = " and ".join(map(str, d.groups.names))
        described["Groups"] = (
            f"One model per {by}; {np.count_nonzero(fit.outcome == 0):,} of {len(d.groups):,} fitted"
        )
    else:
        described["Coefficients estimated (p)"] = str(fit.rank[0])
        if design.family.has_k:
            described["k"] = f"{number(fit.k[0])} ({'estimated' if design.k is None else 'fixed'})"
    rules = {f"Cut-off: {MEASURES[measure][0]}": cutoff_text(d, measure) for measure in d.rules}
    return {name: text for name, text in (described | rules).items() if text}
