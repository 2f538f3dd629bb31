"""The verdict on a fit: the model, the few rows that matter most, and what to do next."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from undue.display import Block, Table, as_text
from undue.errors import counted, listing
from undue.terminal import number, paragraph

MOST_COEFFICIENTS = 12
MOST_NOTES = 6
SLIGHT = 0.2  # standard errors

_MODELS = {
    "gaussian": "Gaussian",
    "poisson": "Poisson",
    "negbin": "Negative binomial",
    "binomial": "Binomial",
    "gamma": "Gamma",
    "quasipoisson": "Quasi-Poisson",
    "quasibinomial": "Quasi-binomial",
}


def fit_verdict(
    summary: Mapping[str, Any], findings: Sequence[str] = (), out: str | None = None, report: bool = False
) -> str:
    """`summary` is that of `undue.model.overview`; `findings` are further sections, already laid out."""
    sections = [
        *("\n".join(as_text([block]) for block in blocks) for blocks in _sections(summary)),
        *findings,
        _notes(summary["notes"]),
        paragraph(_next_step(summary, out, report)),
    ]
    return "\n\n".join(filter(None, sections))


def fit_blocks(summary: Mapping[str, Any], notes: Sequence[str]) -> Iterator[Block]:
    """The same verdict, for a result that is shown in Python."""
    for blocks in _sections(summary):
        yield from blocks
    yield from (f"Note: {note}" for note in notes[:MOST_NOTES])
    if len(notes) > MOST_NOTES:
        yield f"And {counted(len(notes) - MOST_NOTES, 'more note')}, in .notes."


def model_name(family: str, link: str) -> str:
    return (
        "Least squares" if (family, link) == ("gaussian", "identity") else f"{_MODELS[family]}, {link} link"
    )


def _sections(summary: Mapping[str, Any]) -> Iterator[list[Block]]:
    yield _model(summary)
    yield _groups(summary) if "groups" in summary else _coefficients(summary["coefficients"])
    yield _influence(summary)


def _model(summary: Mapping[str, Any]) -> list[Block]:
    facts = [model_name(summary["family"], summary["link"])]
    if "groups" in summary:
        facts.append(f"one model per {' and '.join(summary['by'])}")
    elif summary.get("r_squared") is not None:
        facts.append(f"R-squared {number(summary['r_squared'])}")
    elif summary["k"] is not None:
        facts.append(f"k = {number(summary['k'])}")
    if summary["method"] != "exact":
        facts.append("one-step approximation")
    rows, statuses = counted(summary["n_rows"], "row"), summary["statuses"]
    if set(statuses) != {"ok"}:
        rows += ": " + ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    return [*filter(None, [summary["formula"]]), f"{', '.join(facts)}. {rows}."]


def _coefficients(coefficients: Sequence[Mapping[str, Any]]) -> list[Block]:
    lines = [
        (row["term"], number(row["estimate"], 4), number(row["std_error"]), _p_value(row["p_value"]))
        for row in coefficients[:MOST_COEFFICIENTS]
    ]
    more = len(coefficients) - len(lines)
    return [
        Table(("term", "estimate", "std_error", "p_value"), lines),
        *[f"  and {more:,} more"] * bool(more),
    ]


def _p_value(p: float) -> str:
    return "< 1e-300" if p < 1e-300 else number(p, 2)


def _groups(summary: Mapping[str, Any]) -> list[Block]:
    outcomes = Counter(group["status"] for group in summary["groups"].values())
    sentences = [f"Fitted {outcomes.pop('ok', 0):,} of {counted(len(summary['groups']), 'group')}."]
    for outcome in outcomes:
        names = (name for name, group in summary["groups"].items() if group["status"] == outcome)
        sentences.append(
            f"{outcome.replace('_', ' ').capitalize()} ({outcomes[outcome]:,}): {listing(names)}."
        )
    return [" ".join(sentences)]


def _influence(summary: Mapping[str, Any]) -> list[Block]:
    top, count = summary["most_influential"], summary["n_influential"]
    if not top:
        return ["No row has a Cook's distance, so none is ranked."]
    cutoffs = summary["cutoffs"]
    shown = [row for row in top if "cooks_d" in row["rules"]] or top[:1]
    headline = f"No row has {cutoffs['cooks_d']['rule']}. The nearest:"
    if count:
        headline = f"{counted(count, 'row')} {'has' if count == 1 else 'have'} {cutoffs['cooks_d']['rule']}"
        headline += ":" if count == len(shown) else f". The {len(shown)} most influential:"
    names = list(shown[0]["labels"])
    measures = {"observed": 5, "fitted": 4, "cooks_d": 3, "hat": 3}  # with their digits
    lines = [
        (
            *("" if pd.isna(label) else label for label in row["labels"].values()),
            *(number(row[name], digits) for name, digits in measures.items()),
            ", ".join(row["rules"]),
        )
        for row in shown
    ]
    left = {*range(len(names)), len(names) + len(measures)}
    parts: list[Block] = [headline, Table((*names, *measures, "rules broken"), lines, left)]
    if rules := [
        _rule(cutoff) for name, cutoff in cutoffs.items() if any(name in row["rules"] for row in shown)
    ]:
        # Hard spaces keep each rule on one line.
        legend = "; ".join(rule.replace(" ", "\xa0") for rule in rules)
        parts.append(f"Rules: {legend}")
    # By the Cauchy-Schwarz inequality, no coefficient moves by more than this many standard errors.
    if count and "groups" not in summary and (shift := (summary["rank"] * top[0]["cooks_d"]) ** 0.5) < SLIGHT:
        parts.append(
            f"Even so, no one row moves a coefficient by more than {number(shift, 2)} standard errors. "
            "In a large table, some rows exceed a cut-off that shrinks with n by chance alone."
        )
    return parts


def _rule(cutoff: Mapping[str, Any]) -> str:
    limit = number(cutoff["limit"]) if "limit" in cutoff else ""
    return (
        cutoff["rule"] if cutoff["rule"].endswith(f" {limit}") or not limit else f"{cutoff['rule']} = {limit}"
    )


def _notes(notes: Sequence[str]) -> str:
    lines = [paragraph(note, "Note: ") for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(f"And {counted(len(notes) - MOST_NOTES, 'more note')}, which --json prints.")
    return "\n".join(lines)


def _next_step(summary: Mapping[str, Any], out: str | None, report: bool) -> str:
    files = f"Every row's measures are in {out}." + " Start with report.html." * report
    if out is None:
        files = "--out DIR writes every row's measures" + (" and a report." if report else ".")
    if not summary["n_influential"]:
        return files
    return (
        "Next: check these rows against their source. A flag is no reason to delete a row: if it is right, "
        f"report the fit with and without it. {files}"
    )
