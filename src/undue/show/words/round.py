"""The round in words: what to check, regional events, completeness, the trend and the answers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from undue.display import Block, Table
from undue.errors import counted, listing
from undue.surveillance.quality.history import APPLIED, CHANGED, CONFLICT, OPEN, WITHDRAWN
from undue.surveillance.screening import Screening
from undue.terminal import number

SHOWN = 5
LONGEST_WHY = 70  # characters
ANSWER_WORDS = {
    APPLIED: "in use",
    CHANGED: "about a value that has changed since",
    CONFLICT: "in conflict",
    OPEN: "still being checked",
    WITHDRAWN: "withdrawn",
}
BESIDE_CHANCE = (
    "{incidents} in {reports}, where chance alone would give {chance}."  # the page fills it in too
)


def round_blocks(s: Screening, summary: dict[str, Any]) -> Iterator[Block]:
    lines = s.findings()
    regional = lines["kind"] == "region"
    yield to_check(summary["findings"]) + (" Check first:" if (~regional).any() else "")
    if (~regional).any():
        yield _table(s, lines[~regional], "unit")
    if regional.any():
        yield (
            f"In {counted(int(regional.sum()), 'regional event')}, most of the units moved together. A rise "
            "may be an outbreak or a bad import, and a fall a stock-out or a disruption."
            + (f" The first {SHOWN}:" if regional.sum() > SHOWN else "")
        )
        yield _table(s, lines[regional].astype({"region": object}).fillna({"region": "(all)"}), "region")
    yield from context(s, summary)


def context(s: Screening, summary: dict[str, Any]) -> Iterator[str]:
    """Completeness and the trend, for each indicator, and what became of the answers."""
    trend = s.trend()
    for facts in summary["completeness"]:
        name = facts["indicator"]
        subject = f" for {s.short_names[name]!r}" if len(s.parts) > 1 else ""
        yield f"Completeness{subject}: {_completeness(facts)}{_trend(trend[trend['indicator'] == name])}"
    yield from _no_longer_due(s, summary["completeness"])
    if answers := summary["answers"]:
        said = [f"{answers[status]:,} {words}" for status, words in ANSWER_WORDS.items() if status in answers]
        if others := sum(count for status, count in answers.items() if status not in ANSWER_WORDS):
            said.append(f"{others:,} replaced or about no finding here")
        yield f"Answers: {', '.join(said)}. An answered line stays off the list until it changes or grows."


def _no_longer_due(s: Screening, completeness: list[dict[str, Any]]) -> Iterator[str]:
    """Said once, where the same units have stopped for every indicator."""
    alike = all(facts["no_longer_due"] == completeness[0]["no_longer_due"] for facts in completeness)
    for facts in completeness[:1] if alike else completeness:
        if stopped := facts["no_longer_due"]:
            subject = "" if alike else f" for {s.short_names[facts['indicator']]!r}"
            names = listing((f"{one['unit']} (last report {one['last_report']})" for one in stopped), SHOWN)
            rest = f" ({len(stopped):,} in all, which the summary lists)" if len(stopped) > SHOWN else ""
            reason = "after six months of silence or the answer 'closed'"
            yield f"No longer due{subject}, {reason}: {names}{rest}."


def to_check(found: dict[str, Any]) -> str:
    """How many lines there are for the chosen periods, beside the number that chance would give."""
    first, last, kinds = found["first_period_name"], found["last_period_name"], found["kinds"]
    missing, earlier, chance = kinds.get("missing", 0), found["from_before"], by_chance(found["by_chance"])
    unusual = sum(kinds.values()) - missing
    incidents = counted(unusual, "incident") if unusual else "no incident"
    return (
        f"To check, {first if first == last else f'{first} to {last}'}: "
        + BESIDE_CHANCE.format(
            incidents=incidents, reports=counted(found["reports"], "report"), chance=chance
        )
        + (f" The list also has {counted(missing, 'run')} of missing reports." if missing else "")
        + (
            f" It keeps {counted(earlier, 'line')} from earlier periods, still open or reported late."
            if earlier
            else ""
        )
    )


def by_chance(count: float) -> str:
    return f"about {count:,.0f}" if count >= 1 else "fewer than 1"


def _table(s: Screening, lines: pd.DataFrame, place: str) -> Table:
    top = lines[:SHOWN]
    columns = {
        place: top[place],
        **({"indicator": top["indicator"].map(s.short_names)} if len(s.parts) > 1 else {}),
        "period": top["period_name"],
        "reported": ["-" if math.isnan(count) else f"{count:,.0f}" for count in top["reported"]],
        "expected": [number(count, 2) for count in top["expected"]],
        "why": top["why"].map(_opening),
    }
    left = [at for at, name in enumerate(columns) if name not in ("reported", "expected")]
    return Table.of(columns, left)


def _opening(why: str) -> str:
    """The first clause of a reason, and as many more as fit a terminal's line."""
    cut = why.rfind("; ", 0, LONGEST_WHY + 2) if len(why) > LONGEST_WHY else len(why)
    return why[:cut] if cut > 0 else why.partition("; ")[0]


def _completeness(facts: dict[str, Any]) -> str:
    if not facts["active"]:
        return "no report was due."
    due = counted(facts["active"], "report")
    words = f"{facts['reported']:,} of the {due} due ({_share(facts['completeness'])})"
    if facts["lowest_region"] is not None and facts["missing"]:
        words += f", lowest in {facts['lowest_region']} ({_share(facts['lowest_completeness'])})"
    if facts["nothing_due"]:
        words += f", but none was due from {listing(facts['nothing_due'])}, where every unit has stopped"
    turnover = [
        f"{counted(facts[name], 'unit')} {verb}"
        for name, verb in (("new", "began to report"), ("closed", "stopped"))
        if facts[name]
    ]
    return f"{words}; {' and '.join(turnover)}." if turnover else f"{words}."


def _share(value: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * value + 1e-9) / 10:g}%"


def _trend(trend: pd.DataFrame) -> str:
    whole = trend.dropna(subset="change_reported")
    if len(whole) < 2:
        return ""
    first, last = whole.iloc[0], whole.iloc[-1]
    return (
        f" From {first['year']} to {last['year']} the total changed by {last['change_reported']:+z.1%} as "
        f"reported, {last['change_without_suspect']:+z.1%} with suspect counts replaced, and "
        f"{last['change_completed']:+z.1%} with the gaps filled too."
    )
