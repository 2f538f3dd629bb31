"""The outlier test in words."""

from collections.abc import Iterator

from undue.analysis.outliers import Outliers
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, percent, shown

VARIANCES = {
    "unweighted": "The test sets aside the sampling weights, which say nothing of a row's variance.",
    "estimated": "The residuals reject the model's own variance, so the test uses one estimated from them.",
    "by_cluster": "Where clusters differ in variance, as here, the test leans on a row's own cluster.",
}
DOUBT = "The test needs a variance, unlike these errors: a row may stand out where the data vary more."


def on_variance(variance: str, any_outlier: bool) -> Iterator[str]:
    if variance in VARIANCES:
        yield VARIANCES[variance]
    if any_outlier and variance != "own":
        yield DOUBT


def sentences(found: Outliers) -> Sentences:
    count = len(found.table)
    within = ", group by group" if found.keys else ""
    subject = f"{count:,} rows are outliers" if count > 1 else f"{count or 'No'} row is an outlier"
    if found.tested:
        yield f"{subject} by the Bonferroni test at {percent(found.level)}{within}."
    else:
        yield "No row could be tested: the fits without each leave no spread to judge it by."
    if found.nearest is not None and len(found.nearest):
        yield "The nearest:"
    yield from (("note", text) for text in on_variance(found.variance, count > 0))
    if found.of_rows is not None:
        rows = counted(found.of_rows, "row")
        yield "note", f"The table itself has all {rows}, in input order: see .head()."


def details(found: Outliers) -> list[Block]:
    lines = found.table if len(found.table) or found.nearest is None else found.nearest
    return shown(lines, {"observed": 5, "predicted": 4, "p_value": 2, "p_bonferroni": 2}, keys=found.keys)
