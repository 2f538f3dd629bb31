"""The headline and first paragraphs of a regression's report, on the facts of the printed verdict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from undue.analysis.conclusions import LARGE_SHIFT
from undue.analysis.explain import explain_position
from undue.analysis.result import FINDINGS
from undue.analysis.sensitivity import SLIGHT, Sensitivity, is_quick
from undue.engine.estimators.interface import Status
from undue.errors import counted
from undue.model.diagnostics import Diagnostics
from undue.model.focus import own_places
from undue.model.ranking import is_focused, ranking_of, shift_bound
from undue.show.plot.style import short
from undue.show.plot.subject import (
    bare_label,
    cutoff_text,
    ranking,
    row_names,
    row_words,
    rows_to_check,
    why_empty,
)
from undue.show.words.common import continued, named
from undue.show.words.verdict import counts_by_focus, fitted_groups, in_context, model_sentence, set_aside
from undue.terminal import from_to, number

EXPLAINED = 3  # but one in a large table, where each takes a full pass


def _opening(name: str) -> str:
    return f"Row {name}" if name.isdigit() else short(name, 60)


def row_headline(d: Diagnostics, both: Sensitivity | None) -> str:
    if not len(top := rows_to_check(d)[:1]):
        if d.design.errors.absent:
            return "The row that changes each coefficient most"
        return "The model fits exactly" if d.fit.estimates.exact_fit.any() else "No row could be ranked"
    (name,), (by_focus, distances, past) = map(_opening, row_names(d, top)), ranking_of(d)
    if np.isinf(distances[top[0]]):
        return f"{name} is needed for {'the' if d.groups is None else 'its'} model to have a finite fit"
    if effect := effect_headline(both):
        return effect
    if resting := _resting_on_one(d):
        return resting
    if not past[top[0]]:
        return "No row stands out for its influence"
    if shift_bound(d) < SLIGHT:
        return "No single row moves the fit by much"
    focus = f", for {named(d.focus.terms, 3)}" if by_focus else ""
    return f"{name} is the most influential of {counted(d.totals.ranked, 'row')}{focus}"


def _resting_on_one(d: Diagnostics) -> str | None:
    """A row of leverage 1 has no distance to be ranked by, but an estimate of the focus may go with it."""
    rows = np.flatnonzero(d.status_codes == Status.LEVERAGE_ONE)
    if not (rows.size and d.complete):
        return None
    lost = np.isnan(d.fit.refit(rows).dfbeta_from(d.fit)) & own_places(d.design, d.fit, d.focus.columns)
    if not lost.any():
        return None
    cause = f"{row_words(d.index[rows])} alone" if len(rows) == 1 else "rows of leverage 1"
    return f"The estimate of {named(dict.fromkeys(d.term_names[lost]), 2)} rests on {cause}"


def effect_headline(compared: Sensitivity | None) -> str | None:
    """Where leaving the rows out makes a difference."""
    if compared is None:
        return None
    both = compared  # rows act together only if the first does not do as much alone
    if (alone := compared.alone) and (
        alone.changed or (alone.conclusions.count("shifts") and not both.changed)
    ):
        both = alone
    if both.changed:
        verb, what = "change", "a conclusion" if len(both.changed) == 1 else "the conclusions"
    elif both.conclusions.count("shifts"):
        verb, what = "move", f"an estimate by more than {LARGE_SHIFT} standard errors"
    else:
        return None
    if len(both.rows) == 1:
        return f"{_opening(bare_label(both.rows[0]))} {verb}s {what}"
    if both.full.groups is not None:
        return f"In some groups, a few rows {verb} {what}"
    return f"{counted(len(both.rows), 'row')} together {verb} {what}"


def about_the_model(d: Diagnostics, summary: Mapping[str, Any]) -> str:
    """`summary` is its `overview`."""
    sentences = [model_sentence(d, summary)]
    if summary["errors"] == "classical":
        sentences.append("Standard errors: classical.")
    if is_focused(d):
        sentences.append(f"Focus: {named(d.focus.terms)}.")
    sentences += set_aside(d)
    if d.groups is not None:
        sentences.append(fitted_groups(summary))
    return " ".join(sentences)


def about_the_rows(d: Diagnostics, summary: Mapping[str, Any], at_fault: bool) -> str:
    if changes := summary.get("largest_changes"):
        return " ".join(map(_largest_change, changes))
    if not len(top := ranking(d)[:1]):
        return why_empty(d)
    by_focus, distances, past = ranking_of(d)
    if counts_by_focus(d):
        cutoff = f"the focus's Cook's distance, {d.plain_rules['cooks_d'].cutoff}"
        sentences = [f"Under these errors, {continued(_count(d, int(past.sum()), cutoff))}"]
    else:
        count = summary["n_influential"]
        first = "The largest" if d.groups is None or not count else "Their largest"
        sentences = [
            _count(d, count, f"Cook's distance, {cutoff_text(d, 'cooks_d')}"),
            f"{first} is {number(d.cooks_d[top[0]])}, for {row_words(d.index[top])}.",
        ]
    if not at_fault:
        sentences += in_context(d, summary)
    if by_focus:
        top = rows_to_check(d)[:1]
        sentences.append(
            f"For {named(d.focus.terms, 3)}, the most influential is {row_words(d.index[top])}, "
            f"at a distance of {number(distances[top[0]])}."
        )
    return " ".join(sentences)


def _count(d: Diagnostics, count: int, cutoff: str) -> str:
    return (
        f"{f'{count:,}' if count else 'None'} of {counted(d.totals.ranked, 'row')} "
        f"{'are' if count > 1 else 'is'} above the cut-off for {cutoff}."
    )


def _largest_change(line: Mapping[str, Any]) -> str:
    change = from_to(line["estimate"], line["estimate_without"])
    return f"{line['term']} changes most without {row_words([line['row']])}, {change}."


def explained(d: Diagnostics) -> list[tuple[str, list[str]]]:
    """The first few rows in words, but for their cut-offs, which the table shows."""
    if not d.complete:
        return []
    top = rows_to_check(d)[: EXPLAINED if is_quick(d) else 1]
    tags = [tag for tag in FINDINGS if tag != "broken rules"]
    explanations = (explain_position(d, row) for row in top[ranking_of(d).past[top]].tolist())
    return [(_opening(bare_label(found.row)), found.said(*tags)) for found in explanations]
