"""The checks of a model in words: what is wrong, what to do, and what chance would give."""

import re
from collections.abc import Iterator

import numpy as np

from undue.analysis.checks import OF_INPUT, ModelChecks
from undue.analysis.result import keys_of
from undue.display import Block
from undue.errors import counted
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL
from undue.model.spread import misscales_distances
from undue.show.words.common import Sentences, continued, named, percent, shown
from undue.terminal import number

HEADLINES = {
    "proportions": "How many trials is each proportion out of?",
    "sampling_weights": "Are these sampling weights?",
    "overdispersion": "The model does not fit: overdispersion",
    "excess_zeros": "The model does not fit: excess zeros",
    "unequal_variance": "The standard errors do not hold: unequal variance",
}
ASSUMPTIONS = {
    "proportions": "response",
    "sampling_weights": "weights",
    "overdispersion": "dispersion",
    "excess_zeros": "zeros",
    "unequal_variance": "variance",
}
LARGE_DISTANCE = 1  # Cook's own mark: the estimates move to the edge of their 50% confidence region
_OPTION = re.compile(r'\b(family|errors|zero|hurdle|trials|weights|sampling_weights)=(?:"(\w+)")?')


def advice(check: str, d: Diagnostics) -> str:
    family = d.design.family
    if check == "proportions":
        return (
            "Give the successes as the response and their totals as trials=, or the totals as weights=. "
            'If there are no trials, use family="quasibinomial".'
        )
    if check == "sampling_weights":
        otherwise = ' If not, errors="HC3" allows for them.' if family.free_dispersion else ""
        return f"If they are a survey's, give them as sampling_weights= in place of weights=.{otherwise}"
    if check == "excess_zeros":
        remedy = 'add zero="1" (zero inflation) or hurdle="1".'
        if d.design.kind != "glm":
            remedy = 'use errors="HC3", which needs only the mean to be right.'
        return (
            remedy[0].upper() + remedy[1:]
            if family.nuisance
            else f'If family="negbin" does not account for them, {remedy}'
        )
    if check == "unequal_variance":
        return 'Use errors="HC3", or model the spread with weights or a transformed response.'
    if d.design.kind == "mixed":
        by_row = "a random effect for each row, as (1 | row) with a column that numbers them."
        if family.proportions:
            return f"Add {by_row}"
        first = "Leave k to be estimated" if family.nuisance else 'Use family="negbin"'
        return f"{first}, or add {by_row}"
    if family.proportions:
        return 'Use family="quasibinomial" or errors="HC3".'
    if d.design.kind == "two_part":
        return 'Use family="negbin", with the same zero part.'
    if family.nuisance:
        return 'Leave k to be estimated, or use errors="HC3".'
    return 'Use family="negbin", family="quasipoisson" or errors="HC3".'


def _symptom(check: str, statistic: float, d: Diagnostics) -> str:
    size = number(statistic, 3 if statistic >= 100 else 2)
    if check == "proportions":
        return "The response holds proportions, and each was taken as one trial, which hides any influence."
    if check == "sampling_weights":
        if d.design.family.free_dispersion:
            return (
                f"They were taken as precisions, but the heavier rows' residuals vary {size} times as much."
            )
        return "They were taken as numbers of identical rows, which sets the errors, p-values and distances."
    if check == "overdispersion":
        return (
            f"The counts vary {size} times as much as the {d.design.family.label} family allows, "
            "so the standard errors are too small and the distances too large."
        )
    if check == "excess_zeros":
        if statistic > 100:
            return "There are many zeros where the model expects almost none."
        return f"There are {size} times as many zeros as the model expects."
    return f"The residuals' variance is {size} times as large in one part of the data as in the rest."


def headline(found: ModelChecks) -> str:
    """Of checks that failed, without a full stop."""
    return HEADLINES[found.faults["check"].iloc[0]]


def fault_sentences(found: ModelChecks) -> Iterator[str]:
    """For each check that failed: the fault, the evidence and the remedy."""
    d = found.of
    for place, (check, lines) in enumerate(found.faults.groupby("check", sort=False)):
        title = HEADLINES[check]
        if place and ": " in title:
            title = f"Also {title.partition(': ')[2]}"
        where, symptom = "", _symptom(check, lines["statistic"].max(), d)
        if d.groups is not None:
            labels = d.groups[lines.sort_values("statistic", ascending=False)["model"]]
            where = f" This is in {len(lines):,} of {counted(len(d.groups), 'group')}: {named(labels)}."
            if len(lines) > 1 and check not in OF_INPUT:
                symptom = f"In {named(labels[:1])}, {continued(symptom)}"
        stop = "" if title.endswith("?") else "."
        yield f"{title}{stop}{where} {symptom} {advice(check, d)}"


def reported_faults(found: ModelChecks) -> Iterator[str]:
    """The evidence against a single model, for a reader who cannot act on a remedy."""
    for check, statistic in found.faults[["check", "statistic"]].itertuples(index=False):
        symptom = continued(_symptom(check, statistic, found.of))
        yield f"The model failed a check of its {ASSUMPTIONS[check]}: {symptom}"


def as_flags(text: str) -> str:
    """With each option of the advice as the command spells it."""
    return _OPTION.sub(lambda it: f"--{it[1].replace('_', '-')} {it[2] or 'COL'}", text)


def sentences(found: ModelChecks) -> Sentences:
    errors = found.of.design.errors
    if found.failed:
        yield from fault_sentences(found)
    elif len(found.lines):
        yield f"No check of the model fails, at a shared level of {percent(found.level)}."
    elif errors.classical or errors.absent:
        yield "None of the checks applies to this model."
    else:
        yield f"No check applies: the standard errors ({errors.label}) allow for what they test."
    if ((found.lines["p_value"] < found.level) & ~found.lines["failed"]).any():
        yield "note", "A significant check does not fail if the departure is small, or is a few rows' doing."
    if not found.of.complete:
        yield "note", f"The checks are of a random sample of {counted(len(found.of), 'row')}."


def details(found: ModelChecks) -> list[Block]:
    lines = found.table.drop(columns="advice").sort_values("failed", ascending=False, kind="stable")
    return shown(lines, {"p_value": 2}, keys=keys_of(found.of))


def chance_sentences(d: Diagnostics) -> list[str]:
    """Whether the largest distance is more than chance would give."""
    if misscales_distances(d.excerpt):  # the user has already disowned the family's variance
        return []
    chances = d.excerpt.max_cooks_p_by_model
    if not (known := np.count_nonzero(~np.isnan(chances))):
        return []
    if not (chances * known < LEVEL).any() and (d.excerpt.cooks_d > LARGE_DISTANCE).any():
        return [f"The largest distance is above {LARGE_DISTANCE}: that row sways the fit, by chance or not."]
    if d.groups is not None:
        beyond = d.groups[np.argsort(chances, kind="stable")[: np.count_nonzero(chances * known < LEVEL)]]
        where = f"{counted(len(beyond), 'group')}: {named(beyond)}" if len(beyond) else "no group"
        return [f"Allowing for the number of groups, the largest distance is more than chance in {where}."]
    (p,) = chances
    size = "p < 0.001" if p < 0.001 else f"p = {number(p, 2)}"
    degree = "more" if p < LEVEL else "no more"
    given = "" if d.excerpt.design.errors.classical else " under the family's own variance"
    if d.excerpt.predictive is not d.excerpt:
        given = " with the dispersion estimated"
    return [f"The largest distance is {degree} than chance would give{given} ({size})."]
