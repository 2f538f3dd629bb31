"""Why a row or a model has no measures: what each status means."""

from collections.abc import Iterable

from undue.engine.estimators.interface import Status
from undue.engine.likelihood.families import Family
from undue.errors import counted, in_rows


def failure(outcome: int, n: int, columns: int, family: Family | None = None) -> str:
    """Why a model could not be fitted."""
    if outcome == Status.TOO_FEW_ROWS:
        return (
            f"The model has {counted(columns, 'coefficient')} and only {counted(n, 'usable row')}. "
            "Diagnostics need more rows than coefficients: add rows or use fewer terms."
        )
    if outcome == Status.NO_FIT:
        return "Its group could not be fitted. The result's notes say why."
    if outcome == Status.REFIT_FAILED:
        return "The function fails on the rows that remain."
    if outcome == Status.NO_PREDICTORS:
        return "Each predictor is 0 in every row of the fit, so nothing is estimated. Add an intercept."
    if outcome == Status.SEPARATED:
        return (
            "The predictors separate the responses completely (or every count is 0), "
            "so no coefficient has a finite estimate and there is no fit to diagnose."
        )
    if family is not None and family.proportions and family.link.bounded:
        ratios = (
            ' For risk ratios, use family="poisson" with errors="HC3".' if family.link.name == "log" else ""
        )
        return (
            f"The fit is at the edge of what the {family.link.name} link allows, and so did not converge: "
            f"the likelihood rises until a fitted probability is {'1' if ratios else '0 or 1'}.{ratios} "
            "The logit link has no such edge."
        )
    return (
        "The fit did not converge: the likelihood has no peak inside the range that the link allows, and "
        "rises towards its edge, where a fitted mean is 0 or infinite, or a probability is 1. "
        "Try fewer terms, or a link that suits every response: logit for the binomial, log for counts "
        "and the gamma, identity for the Gaussian."
    )


EXACT_FIT = "The model fits exactly. The residuals are rounding noise, so no row is ranked."
_EXPLANATIONS = {
    "missing": "Set aside for a missing value: {rows}.",
    "zero_weight": "Set aside for a weight of 0: {rows}.",
    "separated": "Fitted exactly as a coefficient runs to infinity (separation), and so set aside: {rows}.",
    "leverage_one": "Leverage is 1 in {rows}: each alone decides a coefficient, and has no measures.",
    "no_refit": "Without {rows} the model has no finite fit, so Cook's distance is infinite there.",
    "refit_failed": "Without {rows} the function fails, so there are no measures there.",
    "exact_fit": EXACT_FIT,
}


def status_note(status: str, labels: Iterable[object], count: int | None = None) -> str | None:
    """What this status means for these rows, if the model's notes do not say. Of `count`, a few will do."""
    if status not in _EXPLANATIONS:
        return None
    rows = in_rows(labels, count)
    several = status in ("no_refit", "refit_failed") and (count or len(list(labels))) > 1
    return _EXPLANATIONS[status].format(rows=f"any one of {rows}" if several else rows)
