"""The outlier test in words."""

from undue.analysis.outliers import Outliers
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, percent, shown

VARIANCES = {
    "unweighted": "The test sets aside the sampling weights, which say nothing of a row's variance.",
    "estimated": "The residuals reject the model's own variance, so the test uses one estimated from them.",
}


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
    if found.variance in VARIANCES:
        yield "note", VARIANCES[found.variance]
    if found.of_rows is not None:
        rows = counted(found.of_rows, "row")
        yield "note", f"The table itself has all {rows}, in input order: see .head()."


def details(found: Outliers) -> list[Block]:
    lines = found.table if len(found.table) or found.nearest is None else found.nearest
    return shown(lines, {"observed": 5, "predicted": 4, "p_value": 2, "p_bonferroni": 2}, keys=found.keys)
