"""The end of a regression's report: how its measures were found, and its settings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from undue.analysis.checks import ModelChecks
from undue.analysis.result import method_that_ran
from undue.engine.estimators.interface import STATUS_WORDS
from undue.errors import counted
from undue.model.diagnostics import Diagnostics
from undue.show.plot.marks import DRAWN_IN_FULL
from undue.show.plot.subject import cutoff_text
from undue.show.words.common import joined, named
from undue.terminal import number

METHODS = {
    "exact": "{} are exact: they are what deleting the row and fitting again would give.",
    "top": "{} are exact for the most influential rows, and one-step approximations for the rest.",
    "one-step": "{} are one-step approximations, which can be far out for the most influential rows.",
}


def method(d: Diagnostics) -> Iterator[str]:
    if d.design.errors.absent:
        yield METHODS[method_that_ran(d)].format("The changes in the coefficients")
    else:
        measures = d.fit.measures
        labels = [measures[name].label for name in ("cooks_d", "dffits", "dfbetas") if name in measures]
        yield METHODS[method_that_ran(d)].format(joined(labels))
        if not d.design.errors.classical and d.design.response:
            yield "They keep their classical definitions; tests, intervals and shifts use the chosen errors."
        if d.design.structure.absorbed:
            yield "Cook's distance covers the regressors, and not the absorbed effects."
        yield (
            "Cut-offs are conventions, not tests, and flag some rows even where nothing is wrong. "
            "In them, n is the number of rows in the fit and p the number of coefficients."
        )
    if not d.complete:
        yield (
            "The fit, the counts and the ranking are of every row. The plots draw a random sample of "
            f"{counted(len(d.sample), 'row')}, and those of influence add the rows furthest past "
            "each cut-off."
        )
    if len(d) > DRAWN_IN_FULL:
        yield (
            "Where a plot's points crowd together, one stands for several, in a darker grey. "
            "The most influential rows are all drawn."
        )
    yield "Nothing in the data has been changed or deleted."


def settings(d: Diagnostics, of_model: ModelChecks) -> dict[str, str]:
    design, fit = d.design, d.fit.estimates
    counts = d.totals.statuses
    statuses = ", ".join(
        f"{counts[code]:,} {STATUS_WORDS[code].replace('_', ' ')}" for code in np.flatnonzero(counts)
    )
    described = {
        "Model": d.fit.title,
        "Formula": design.formula or "",
        "Standard errors": d.inference.label,
        "Focus": named(d.focus.terms, 12),
        "Checks": "" if len(of_model.lines) else of_model.headline,
        "Also given": ", ".join(
            name for name in ("weights", "offset", "exposure", "trials") if getattr(design, name) is not None
        ),
        "Rows": f"{counts.sum():,}: {statuses}" if counts[1:].any() else f"{counts.sum():,}",
    }
    if d.groups is not None:
        by = " and ".join(map(str, d.groups.names))
        described["Groups"] = (
            f"One model per {by}; {np.count_nonzero(fit.fitted):,} of {len(d.groups):,} fitted"
        )
    else:
        effects = ", with the absorbed effects" if design.structure.absorbed else ""
        described["Coefficients estimated (p)"] = f"{fit.rank[0]:,}{effects}"
    if d.groups is None and design.kind not in ("mixed", "instrumental"):  # theirs have sections
        for name, value in zip(d.fit.nuisance_names, fit.nuisance[0], strict=True):
            described[name] = f"{number(value)} ({'estimated' if d.fit.estimates_nuisance else 'fixed'})"
    rules = {
        d.fit.measures[name].label: f"flagged past {cutoff_text(d, name)}"
        for name in d.rules
        if not design.errors.absent
    }
    return {name: text for name, text in (described | rules).items() if text}
