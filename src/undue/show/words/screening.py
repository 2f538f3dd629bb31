"""A screening's findings in a few sentences and tables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from undue.display import Block, Table
from undue.errors import counted
from undue.notes import note_lines
from undue.show.words.common import joined
from undue.show.words.round import by_chance, round_blocks
from undue.surveillance.screening import Screening
from undue.surveillance.season import Season
from undue.terminal import number

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
SIMULATED = "SIMULATED DATA: no facility or count here is real."
STAGES_HEADING = "THE FIVE STAGES: which reports steer the models"
NO_MODEL = "No model could be fitted, so influence is not measured."
NO_FOLDS = "There are too few reports to test whether leaving some out would forecast better."
STATUS_WORDS = {
    "missing": "blank",
    "no_lag": "with no report in the period before",
    "missing_predictor": "with a predictor missing",
    "too_short": "in units that are too short",
    "all_zero": "in units with no cases",
    "separated": "whose zero is fitted exactly",
    "leverage_one": "with a coefficient to themselves",
    "no_refit": "without which the model has no fit",
    "excluded": "excluded",
}


def blocks(s: Screening) -> Iterator[Block]:
    summary = s.summary()
    own = summary.get("by_indicator", {s.indicators[0]: summary})
    if s.simulated:
        yield SIMULATED
    yield from round_blocks(s, summary)
    for one in own.values():
        yield f"{coverage(one)} {suspect_reports(one['suspicion'])}"
    if s.settings.influence:
        yield STAGES_HEADING
        for name, one in own.items():
            if len(own) > 1:
                yield f"For {name!r}:"
            yield from influence_blocks(one, s.part(name).season)
            if s.settings.spatial and (moran := one["morans_i"]) and math.isfinite(moran["p_value"]):
                yield (
                    f"Moran's I of the units' mean influence is {moran['statistic']:.2f} (p = "
                    f"{number(moran['p_value'], 2)} for clustering in space). The column spillover shows how "
                    "far each report moves the neighbours' models."
                )
    yield from note_lines(s.notes)


def coverage(summary: dict[str, Any]) -> str:
    """What was screened, with every row accounted for."""
    modelled = f"{summary['status'].get('ok', 0):,} {'modelled' if 'n' in summary else 'with a count'}"
    others = [
        f"{count:,} {STATUS_WORDS.get(status, f'with status {status}')}"
        for status, count in summary["status"].items()
        if status != "ok"
    ]
    return (
        f"Screened {summary['indicator']!r} in {counted(summary['rows'], 'row')} from "
        f"{counted(summary['units'], 'unit')}, {summary['first_period_name']} to "
        f"{summary['last_period_name']}: {', '.join([modelled, *others])}."
    )


def season_months(season: Season) -> str:
    """'March to May and October to December'."""
    runs: list[list[int]] = []
    for month in season.months:
        if not runs or month != runs[-1][-1] % 12 + 1:
            runs.append([])
        runs[-1].append(month)
    return joined(
        [" to ".join(MONTHS[month - 1] for month in dict.fromkeys((run[0], run[-1]))) for run in runs]
    )


def season_finding(season: Season) -> str:
    """Which months count as the season, and why."""
    if not season.months:
        return (
            "The reports show too little of the year's rise and fall to find a season; --wet-season sets one."
        )
    reason = {
        "given": "as given",
        "rain": "the six wettest months in a row",
        "cases": "the six months with most cases",
    }
    return f"The {season.name} is {season_months(season)}, {reason[season.source]}."


def forecast_finding(summary: dict[str, Any]) -> str:
    """Whether leaving out influential reports helps, judged against the spread over folds."""
    best = summary["threshold"]
    if not summary["folds"]:
        return NO_FOLDS
    model, repeating = _error(best["mae"]), _error(best["mae_repeat_last"])
    if best["percentile"] == 100:
        return (
            "Keeping every report forecasts held-out data at least as well as any of the 50 thresholds. "
            f"Its error is {model} cases, and repeating the last period gives {repeating}."
        )
    kept = _error(summary["rules"][0]["mae_before"])
    leaving = f"the reports above percentile {best['percentile']:.1f} of influence"
    if not best["beats_repeat_last"]:
        standing = "no better than" if best["mae"] >= best["mae_repeat_last"] else "not clearly better than"
        return (
            f"The models forecast {standing} repeating the last period, whose held-out error is {repeating} "
            f"cases. Theirs is {kept} with every report, and {model} at "
            f"best, without {leaving}."
        )
    clear = -best["change"] > 2 * best["change_se"]
    doubt = "As the best of 50 thresholds, that is a little optimistic." if clear else "That could be chance."
    if summary["rules"][0]["mae_before"] > best["mae_repeat_last"]:
        return (
            f"With every report, the models forecast worse than repeating the last period: a held-out "
            f"error of {kept} cases against {repeating}. Without {leaving} it is {model}, "
            f"which is {1 - best['mae'] / best['mae_repeat_last']:.1%} below repeating. {doubt}"
        )
    return (
        f"Leaving out {leaving} lowers held-out error by {-best['change']:.1%}. {doubt} "
        f"It ends at {model} cases, where repeating the last period gives {repeating}."
    )


def suspect_reports(found: dict[str, Any]) -> str:
    """The review list's count, which is of single reports where the findings' is of incidents."""
    return (
        f"Taken one by one, {found['flagged']:,} of {counted(found['reports'], 'report')} look suspect, and "
        f"{by_chance(found['false_alarm_rate'] * found['reports'])} would by chance."
    )


def influence_blocks(summary: dict[str, Any], season: Season) -> Iterator[Block]:
    if not summary["n"]:
        yield f"{NO_MODEL} {season_finding(season)}"
        return
    yield f"{forecast_finding(summary)} An influential report is not necessarily wrong."
    header = ("rule", "influential", "error if kept", "if left out", "change", "s.e.", "repeat last")
    yield Table(header, list(rule_lines(summary)))
    overall, sentences = summary["regions"][-1], [season_finding(season)]
    if overall["flagged"] and season.months:
        sentences.append(
            f"It has {overall['wet_share']:.0%} of the generalised flags and "
            f"{overall['wet_share_of_rows']:.0%} of the rows."
        )
    sentences += [
        f"Units with known problems have {rule['share_of_flagged']:.0%} of the generalised flags and "
        f"{rule['share_of_unflagged']:.0%} of the other rows (p = {number(rule['p_value'], 2)})."
        for rule in summary["quality"]
        if rule["rule"] == "generalised" and not math.isnan(rule["p_value"])
    ]
    yield " ".join(sentences)


def rule_lines(summary: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """Each rule's flags and errors. A fall that still ends above repeating the last period is no gain."""
    for rule in summary["rules"]:
        beaten = rule["change"] < 0 and rule["mae_after"] >= rule["mae_repeat_last"]
        yield (
            rule["rule"],
            f"{rule['flagged']:,} ({_percent(rule['share_flagged'])})",
            _error(rule["mae_before"]),
            _error(rule["mae_after"]),
            *(("no gain", "-") if beaten else (_percent(rule["change"], "+"), _percent(rule["change_se"]))),
            _error(rule["mae_repeat_last"]),
        )


def _error(value: float) -> str:
    return f"{value:,.1f}" if 1 <= value < 1e6 else number(value)


def _percent(value: float, sign: str = "") -> str:
    return "-" if math.isnan(value) else f"{value:{sign}.1%}"
