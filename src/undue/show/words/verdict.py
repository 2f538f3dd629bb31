"""The verdict on a fit: the model, the few rows that matter most, and what to do next."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undue.analysis.checks import check
from undue.analysis.collinearity import serious_collinearity
from undue.analysis.own_clusters import own_clusters
from undue.analysis.random_groups import RandomGroups, random_groups
from undue.analysis.result import focus_names, keys_of, method_that_ran, once_per_result
from undue.analysis.sensitivity import SLIGHT, Sensitivity, sensitivity
from undue.display import Block, Table, as_text
from undue.errors import counted, listing
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL
from undue.model.overview import overview
from undue.model.ranking import ranking_of, shift_bound
from undue.model.spread import misscales_distances
from undue.notes import note_lines
from undue.show.words.checks import chance_sentences, fault_sentences
from undue.show.words.common import continued, named, p_cell, shown
from undue.show.words.first_stage import in_brief
from undue.show.words.random_groups import sections as group_sections
from undue.show.words.specification import conditions
from undue.terminal import number

MOST_COEFFICIENTS = 12
DIGITS = {"observed": 5, "fitted": 4, "cooks_d_focus": 3, "cooks_d": 3, "hat": 3}
METHODS = {"one-step": "one-step approximation", "top": "exact for the most influential rows only"}
NEXT = (
    "Next: check these rows against their source. A flag is no reason to delete a row: if it is right, "
    "report the fit with and without it."
)


class Checks(NamedTuple):
    """What every verdict looks into, unasked."""

    without_top: Sensitivity | None  # the fit without the most influential rows
    collinearity: list[str]  # where it is serious
    in_memory: bool  # as the follow-up that says more must have the table

    def sections(self, pointer: str) -> Iterator[list[Block]]:
        if self.without_top is not None:
            yield list(self.without_top.blocks())
        if self.collinearity:
            yield [" ".join(self.collinearity) + (f" {pointer} says more." if self.in_memory else "")]


def usual_checks(d: Diagnostics, level: float = LEVEL, refit: bool = True) -> Checks:
    excerpt, without_top = d.excerpt, None
    if refit and ranking_of(excerpt).past.any():
        without_top = sensitivity(excerpt, level)
    serious = serious_collinearity(excerpt.sample)
    return Checks(without_top, serious.findings if serious else [], excerpt is d)


@once_per_result  # a notebook asks twice
def _in_python(d: Diagnostics) -> list[list[Block]]:
    findings = list(usual_checks(d).sections("undue.collinearity"))
    findings += [list(clusters.blocks()) for clusters in own_clusters(d.excerpt)]
    summary = {"model_faults": list(fault_sentences(check(d))), **overview(d)}
    return list(sections(d, summary, findings, "rows() has every row's measures.", random_groups(d.excerpt)))


def blocks(d: Diagnostics) -> Iterator[Block]:
    return chain.from_iterable(_in_python(d))


def text(d: Diagnostics) -> str:
    return laid_out(_in_python(d))


def laid_out(parts: Iterable[Sequence[Block]]) -> str:
    """For a terminal, with a blank line between sections."""
    return "\n\n".join("\n".join(as_text([block]) for block in section) for section in parts if section)


def sections(
    d: Diagnostics,
    summary: Mapping[str, Any],
    findings: Iterable[list[Block]],
    pointer: str,
    mixed: RandomGroups | None = None,
) -> Iterator[list[Block]]:
    """`summary` is the `overview` with `model_faults`, and `pointer` says where every row's measures are."""
    yield list(faults := summary["model_faults"])
    yield [*filter(None, [summary["formula"]]), model_sentence(d.excerpt, summary)]
    yield (
        [fitted_groups(summary), *_focus_by_group(d.excerpt)]
        if "groups" in summary
        else _coefficients(d.excerpt, summary["coefficients"])
    )
    yield list(set_aside(d.excerpt))
    if mixed is not None:
        yield from group_sections(mixed)
    yield [*_influence(d.excerpt, summary), *([] if faults else in_context(d.excerpt, summary))]
    yield from findings
    yield list(note_lines(summary["notes"]))
    yield [f"{what_next(d.excerpt, summary, bool(faults))} {pointer}".lstrip()]


def what_next(d: Diagnostics, summary: Mapping[str, Any], at_fault: bool) -> str:
    if at_fault:
        where = " in those groups" if "groups" in summary else ""
        return (
            f"Next: mend the model as above, and refit. Until then, a flag{where} says little about its row."
        )
    return NEXT if summary["n_influential"] or ranking_of(d).past.any() else ""


def model_sentence(d: Diagnostics, summary: Mapping[str, Any]) -> str:
    facts = [d.fit.title]
    if "groups" in summary:
        facts.append(f"one model per {' and '.join(summary['by'])}")
    elif summary.get("r_squared") is not None:
        facts.append(f"R-squared {number(summary['r_squared'])}")
    elif summary["k"] is not None:
        facts.append(f"k = {number(summary['k'])}")
    if d.groups is None and d.first_stages:
        facts.append(in_brief(d.first_stages[0]))
    if (method := method_that_ran(d)) in METHODS:
        facts.append(METHODS[method])
    rows, statuses = counted(summary["n_rows"], "row"), summary["statuses"]
    if d.design.selection:
        rows += f" where {conditions(d.design, 'is')}"
    if set(statuses) != {"ok"}:
        rows += ": " + ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    errors = f" Standard errors: {summary['errors']}." if summary["errors"] != "classical" else ""
    return f"{', '.join(facts)}. {rows}.{errors}"


def set_aside(d: Diagnostics) -> Iterator[str]:
    """The terms that the default focus takes for controls, though the question may be about them."""
    if not d.focus.chosen and (terms := [term for term in d.design.terms or () if term not in d.focus.terms]):
        them = "it" if len(terms) == 1 else "them"
        yield (
            f"The default focus sets aside {named(terms)}, so no conclusion about {them} is judged. "
            "To choose the terms, give focus, or --focus."
        )


def _coefficients(d: Diagnostics, coefficients: Sequence[Mapping[str, Any]]) -> list[Block]:
    """Where not all fit, the focus has the first claim. A focus that the user chose is shown whole."""
    focus, places = d.focus.columns, list(range(len(coefficients)))
    if len(places) > MOST_COEFFICIENTS:
        places = focus if d.focus.chosen else focus[:MOST_COEFFICIENTS]
    rows, more = [coefficients[at] for at in places], len(coefficients) - len(places)
    columns = {
        "term": [row["term"] for row in rows],
        "estimate": [number(row["estimate"], 4) for row in rows],
    }
    if d.design.time is not None:
        with np.errstate(over="ignore"):
            columns["hazard_ratio"] = [number(np.exp(row["estimate"])) for row in rows]
    columns["std_error"] = [number(row["std_error"]) for row in rows]
    if d.inference.judged:
        columns["p_value"] = [p_cell(row["p_value"], 1e-300) for row in rows]
    table = Table.of(columns)
    return [table, f"  and {more:,} more"] if more else [table]


def _focus_by_group(d: Diagnostics) -> list[Block]:
    if not d.focus.chosen:
        return []
    lines = d.coefficients().drop(columns=["statistic", "status", "conf_low", "conf_high"])
    wanted = lines["term"].isin(focus_names(d))
    return shown(lines[wanted], {"estimate": 4, "p_value": 2}, keys=keys_of(d))


def fitted_groups(summary: Mapping[str, Any]) -> str:
    outcomes = Counter(group["status"] for group in summary["groups"].values())
    sentences = [f"Fitted {outcomes.pop('ok', 0):,} of {counted(len(summary['groups']), 'group')}."]
    for outcome in outcomes:
        names = (name for name, group in summary["groups"].items() if group["status"] == outcome)
        sentences.append(
            f"{outcome.replace('_', ' ').capitalize()} ({outcomes[outcome]:,}): {listing(names)}."
        )
    return " ".join(sentences)


def _influence(d: Diagnostics, summary: Mapping[str, Any]) -> list[Block]:
    top, count = summary["most_influential"], summary["n_influential"]
    if changes := summary.get("largest_changes"):
        table = shown(pd.DataFrame(changes), {"estimate": 4, "estimate_without": 4})
        return ["The row whose deletion changes each coefficient most:", *table]
    if not top:
        return ["No row has a Cook's distance, so none is ranked."]
    cutoffs = summary["cutoffs"]
    rule = cutoffs["cooks_d"]["rule"]
    headline = _past(count, rule)
    listed = [row for row in top if "cooks_d" in row["rules"]] or top[:1]
    if "cooks_d_focus" in top[0]:
        listed = top
        if counts_by_focus(d):
            count = int(ranking_of(d).past.sum())
            headline = _past(count, d.plain_rules["cooks_d"].text.replace("cooks_d", "cooks_d_focus"))
            headline = f"Under these errors, {continued(headline)}"
        headline += f". For {named(summary['focus'], 3)}, the most influential:"
    elif not count:
        headline += ". The nearest:"
    else:
        headline += ":" if count == len(listed) else f". The {len(listed)} most influential:"
    names = list(listed[0]["labels"])
    measures = {name: digits for name, digits in DIGITS.items() if name in listed[0]}
    moves = ["moves"] if "moves" in listed[0] else []
    lines = [
        (
            *("" if pd.isna(label) else label for label in row["labels"].values()),
            *(number(row[name], digits) for name, digits in measures.items()),
            *(row[name] for name in moves),
            ", ".join(row["rules"]),
        )
        for row in listed
    ]
    left = {*range(len(names)), len(names) + len(measures), len(names) + len(measures) + len(moves)}
    parts: list[Block] = [headline, Table((*names, *measures, *moves, "rules broken"), lines, left)]
    if rules := [
        _rule(cutoff) for name, cutoff in cutoffs.items() if any(name in row["rules"] for row in listed)
    ]:
        # Hard spaces keep each rule on one line.
        legend = "; ".join(rule.replace(" ", "\xa0") for rule in rules)
        parts.append(f"Rules: {legend}")
    return parts


def counts_by_focus(d: Diagnostics) -> bool:
    """Whether rows are counted by the focus's distance, which is in the chosen errors."""
    return d.complete and misscales_distances(d) and ranking_of(d).by_focus


def _past(count: int, rule: str) -> str:
    return f"{counted(count, 'row') if count else 'No row'} {'have' if count > 1 else 'has'} {rule}"


def in_context(d: Diagnostics, summary: Mapping[str, Any]) -> list[str]:
    """How much to make of the rows past the cut-off, in a model that passes its checks."""
    return [*_reassurance(d, summary), *chance_sentences(d)]


def _reassurance(d: Diagnostics, summary: Mapping[str, Any]) -> list[str]:
    if not summary["n_influential"] or "groups" in summary or not (shift := shift_bound(d)) < SLIGHT:
        return []
    row = "row that has a distance" if "leverage_one" in summary["statuses"] else "one row"
    return [
        f"Even so, no {row} moves a coefficient by more than {number(shift, 2)} standard errors. "
        "In a large table, some rows exceed a cut-off that shrinks with n by chance alone."
    ]


def _rule(cutoff: Mapping[str, Any]) -> str:
    limit = number(cutoff["limit"]) if "limit" in cutoff else ""
    return (
        cutoff["rule"] if cutoff["rule"].endswith(f" {limit}") or not limit else f"{cutoff['rule']} = {limit}"
    )
