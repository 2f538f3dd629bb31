"""A comparison of fits in words."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.compare import Comparison
from undue.analysis.result import keys_of
from undue.display import Block
from undue.engine.estimators.capabilities import RobustFit
from undue.engine.estimators.interface import STATUS_WORDS
from undue.errors import in_rows
from undue.model.diagnostics import Diagnostics
from undue.model.ranking import ranking_of
from undue.show.markup import as_latex as as_latex
from undue.show.markup import as_markdown as as_markdown
from undue.show.words import sensitivity
from undue.show.words.common import MOST_LINES, Sentences, named, shown
from undue.show.words.paper import paper_table as paper_table
from undue.show.words.paragraph import paragraph as paragraph
from undue.terminal import number

DISCOUNTED = 0.5  # a robust weight below this is that of a residual beyond 2.7 standard deviations
HIGH_LEVERAGE = 0.5  # Huber's own mark, for tables so small that no row passes the cut-off


def sentences(found: Comparison) -> Sentences:
    yield from sensitivity.sentences(found)
    if not ((own := found.full.inference).errors.classical or own.errors.absent):
        yield f"Standard errors: {own.label}."
    if own.errors.absent:
        yield "There are no standard errors, so nothing is tested."
    elif not own.judged:
        yield "A refit cannot reproduce them, so nothing is tested."
    if found.robust is not None:
        yield from _robust(found, found.robust)
    if found.transformed is not None:
        yield from _transformed(found, found.transformed)
    yield from (("note", text) for text in _notes(found))


def _robust(found: Comparison, sturdy: RobustFit) -> Iterator[str]:
    d, rows = found.full, found.positions[found.full.fit.used[found.positions]]
    if not sturdy.converged:
        yield f"The {sturdy.name} fit did not converge, so read its figures with care."
    if not rows.size:
        return
    lines = found.coefficients.dropna(subset=["estimate_without", "estimate_robust", "std_error"])
    with_rows, without = (
        (((lines["estimate_robust"] - lines[name]) / lines["std_error"]) ** 2).sum()
        for name in ("estimate", "estimate_without")
    )
    if with_rows != without:
        nearer = f"{'with' if with_rows < without else 'without'} {'it' if len(rows) == 1 else 'them'}"
        yield f"The {sturdy.name} fit keeps every row, and is nearer the fit {nearer}."
    else:
        yield f"The {sturdy.name} fit keeps every row."
    low, stood_out = rows[sturdy.weights[rows] < DISCOUNTED], ranking_of(d).past
    if low.size:
        weights = named(number(weight, 2) for weight in sturdy.weights[low])
        standing = "Still standing" if stood_out[low].all() else "Standing"
        yield f"{standing} out in it: {in_rows(d.index[low])}, at weight {weights}."
    else:
        negation = "No longer" if stood_out[rows].all() else "Not"
        yield f"{negation} standing out in it: {in_rows(d.index[rows])}."
    kept = np.setdiff1d(rows, low)
    if sturdy.name == "Huber" and (d.flags["hat"][kept] | (d.hat[kept] > HIGH_LEVERAGE)).any():
        yield "A Huber fit follows a row of high leverage, though, so it may be drawn to it too."


def _transformed(found: Comparison, fit: Diagnostics) -> Iterator[str]:
    rows = found.positions[~np.isnan(fit.cooks_d[found.positions])]
    high, calm = rows[fit.flags["cooks_d"][rows]], rows[~fit.flags["cooks_d"][rows]]
    opening, rule = f"Fitted to {fit.design.response},", fit.rules["cooks_d"].text
    if high.size:
        still = "still " if ranking_of(found.full).past[high].all() else ""
        verb = "stands" if len(high) == 1 else "stand"
        yield f"{opening} {in_rows(fit.index[high])} {still}{verb} out ({rule})."
    if calm.size:
        verb = "does" if len(calm) == 1 else "do"
        yield f"{'There,' if high.size else opening} {in_rows(fit.index[calm])} {verb} not stand out."


def _notes(found: Comparison) -> Iterator[str]:
    d, rows = found.full, found.positions
    if not d.index.is_unique and len(set(found.rows)) < len(rows):
        yield "A label that several rows share stands for all of them."
    if (idle := rows[~d.fit.used[rows]]).size:
        reasons = named(dict.fromkeys(STATUS_WORDS[code] for code in d.status_codes[idle]))
        yield f"Not in the fit to begin with ({reasons}): {in_rows(d.index[idle])}."
    if found.robust is not None and not d.design.errors.classical:
        yield f"The {found.robust.name} fit has no standard errors of that kind, and so no tests."
    if found.changed or found.conclusions.count("shifts"):
        yield "Unless the rows prove wrong at their source, report both fits."


def details(found: Comparison) -> Iterator[Block]:
    d, lines = found.full, found.judged_coefficients(MOST_LINES)
    keys = keys_of(d)
    titles = {"estimate": "with", "std_error": "se", "p_value": "p"}
    titles |= {"estimate_without": "without", "std_error_without": "se ", "p_value_without": "p "}
    titles |= {"change": "change"} if lines["change"].any() else {}
    titles |= {} if found.robust is None else {"estimate_robust": "robust", "p_value_robust": "p  "}
    digits = {"with": 4, "without": 4, "robust": 4, "p": 2, "p ": 2, "p  ": 2}
    if not d.inference.judged:
        titles = {name: title for name, title in titles.items() if title.strip() != "p" and title != "se "}
    most = max(MOST_LINES, len(d.focus.columns)) if d.focus.chosen else MOST_LINES
    yield from shown(lines[[*lines.columns[: keys + 1], *titles]].rename(columns=titles), digits, most, keys)
    yield from sensitivity.joint_tests(found)
    yield from shown(found.fits_at_hand, dict.fromkeys(("deviance", "press", "press_rest"), 4), 6, keys)
    if found.robust is not None or found.transformed is not None:
        yield from shown(found.standing.filter(regex="resid$|^cooks|^robust"))
