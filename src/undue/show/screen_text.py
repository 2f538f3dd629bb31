"""The terminal's verdict on a screening."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from undue.errors import counted
from undue.terminal import number, paragraph, table

if TYPE_CHECKING:
    from undue.surveillance.screening import Screening

SHOWN = 5
SIMULATED = "SIMULATED DATA: no facility or count here is real."
STATUS_WORDS = {
    "missing": "blank",
    "no_lag": "with no report in the period before",
    "missing_predictor": "with a predictor missing",
    "too_short": "in units that are too short",
    "all_zero": "in units with no cases",
    "excluded": "excluded",
}


def screen_verdict(result: Screening, out: str | None = None) -> str:
    summary = result.summary()
    parts = [
        *([SIMULATED] if result.simulated else []),
        paragraph(coverage(summary)),
        "\n".join(_suspects(result, summary)),
        "\n".join(_influence(summary)),
        "\n".join(paragraph(note, "Note: ") for note in result.notes),
        paragraph(
            "Add --out DIR for the full review list and every table."
            if out is None
            else f"The results are in {out}. Start with review.csv."
        ),
    ]
    return "\n\n".join(part for part in parts if part)


def coverage(summary: dict[str, Any]) -> str:
    """What was screened, with every row accounted for."""
    modelled = f"{summary['status'].get('ok', 0):,} modelled"
    others = [
        f"{count:,} {STATUS_WORDS.get(status, f'with status {status}')}"
        for status, count in summary["status"].items()
        if status != "ok"
    ]
    return (
        f"{counted(summary['rows'], 'row')} from {counted(summary['units'], 'unit')}, "
        f"{summary['first_period']} to {summary['last_period']}: {', '.join([modelled, *others])}."
    )


def forecast_finding(summary: dict[str, Any]) -> str:
    """Whether leaving out influential reports helps, judged against the spread over folds."""
    best = summary["threshold"]
    if not summary["folds"]:
        return "There are too few reports to test whether leaving some out would forecast better."
    if best["percentile"] == 100:
        return "Keeping every report forecasts held-out data better than any of the 50 thresholds."
    clear = -best["change"] > 2 * best["change_se"]
    return (
        f"Leaving out the reports above percentile {best['percentile']:.1f} of influence lowers held-out "
        f"error by {-best['change']:.1%}. "
        + ("As the best of 50 thresholds, that is a little optimistic." if clear else "That could be chance.")
    )


def _suspects(result: Screening, summary: dict[str, Any]) -> Iterator[str]:
    found, review, since = summary["suspicion"], result.review(), result.settings.since
    yield paragraph(
        f"{found['flagged']:,} of {counted(found['reports'], 'report')} look suspect; about "
        f"{found['false_alarm_rate']:.0%} would by chance."
        + ("" if since is None else f" {len(review):,} of them are from {since} on.")
        + (" Check these first:" if len(review) else "")
    )
    if len(review):
        lines = [
            (row.unit, row.period, f"{row.reported:,.0f}", number(row.expected, 2), row.why)
            for row in review[:SHOWN].itertuples()
        ]
        yield table(("unit", "period", "reported", "expected", "why"), lines, left=(0, 1, 4))


def _influence(summary: dict[str, Any]) -> Iterator[str]:
    if not summary["n"]:
        yield "No model could be fitted, so influence is not measured."
        return
    yield paragraph(f"{forecast_finding(summary)} An influential report is not necessarily wrong.")
    lines = [
        (
            rule["rule"],
            f"{rule['flagged']:,} ({rule['share_flagged']:.1%})",
            _error(rule["mae_before"]),
            _error(rule["mae_after"]),
            _percent(rule["change"], "+"),
            _percent(rule["change_se"]),
        )
        for rule in summary["rules"]
    ]
    yield table(("rule", "influential", "error if kept", "if left out", "change", "s.e."), lines)
    overall = summary["regions"][-1]
    if overall["flagged"]:
        sentences = [
            f"The wet season has {overall['wet_share']:.0%} of the generalised flags and "
            f"{overall['wet_share_of_rows']:.0%} of the rows."
        ]
        sentences += [
            f"Units with known problems have {rule['share_of_flagged']:.0%} of those flags and "
            f"{rule['share_of_unflagged']:.0%} of the other rows (p = {number(rule['p_value'], 2)})."
            for rule in summary["quality"]
            if rule["rule"] == "generalised"
        ]
        yield paragraph(" ".join(sentences))


def _error(value: float) -> str:
    return f"{value:,.1f}" if 1 <= value < 1e6 else number(value)


def _percent(value: float, sign: str = "") -> str:
    return "-" if math.isnan(value) else f"{value:{sign}.1%}"
