"""A comparison as a paragraph for a paper: the model, the method and the result."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.compare import Comparison
from undue.analysis.conclusions import CHANGES, Change
from undue.analysis.result import check_fitted, method_that_ran
from undue.engine.estimators.interface import Status
from undue.errors import counted, in_rows
from undue.model.diagnostics import Diagnostics
from undue.model.ranking import is_focused, ranking_of
from undue.model.ratios import check_ratios
from undue.show.words.common import continued, named, percent
from undue.show.words.paper import cautions, estimates_with_intervals, p_label, rounded
from undue.show.words.sensitivity import UNSOUND, kind_of_test, subject, test_name, weakened
from undue.show.words.specification import settings

MOST_QUOTED = 3  # terms, in the paragraph
EPONYMS = "Poisson", "Gaussian", "Cox"
SET_ASIDE = {
    Status.MISSING: "with a missing value",
    Status.SEPARATED: "that an infinite coefficient fits exactly (separation)",
}
OUTCOMES = {
    "reverses": "significant in both fits, with opposite signs",
    "loses significance": "significant only with all rows",
    "gains significance": "significant only in the refit",
    "has no estimate": "not estimable in the refit",
    "changes sign": "of opposite signs in the two fits",
}


def paragraph(found: Comparison, exponentiate: bool) -> str:
    check_fitted(found.full, "A paragraph for a paper")
    check_ratios(found.full.design, exponentiate)
    return " ".join(
        [*_model(found.full), *_method(found), *(_result(found, exponentiate) if found.rows else ())]
    )


def _model(d: Diagnostics) -> Iterator[str]:
    n, counts = int(d.fit.estimates.n[0]), d.totals.statuses
    model = d.design.formula or "a model" + (f" of {d.design.response}" if d.design.response else "")
    title = d.fit.title if d.fit.title.startswith(EPONYMS) else continued(d.fit.title)
    yield f"We fitted {model} to {counted(n, 'observation')} ({title}; standard errors: {d.inference.label})."
    yield from settings(d.design)
    if aside := [f"{counted(int(counts[it]), 'other')} {why}" for it, why in SET_ASIDE.items() if counts[it]]:
        yield f"We set aside {' and '.join(aside)}."
    yield from cautions(d)


def _method(found: Comparison) -> Iterator[str]:
    d = found.full
    if not found.selected:
        yield f"As a sensitivity analysis, we refitted it without {subject(found)}."
        return
    ranking, cutoff = ranking_of(d), d.plain_rules["cooks_d"].cutoff
    if np.isnan(ranking.distances).all():
        lacking = "standard errors" if d.design.errors.absent else "residual variation"
        yield f"Without {lacking} there was no distance to rank observations by, so none was removed."
        return
    measure = "Cook's distance" + (f" for {named(d.focus.terms)}" if ranking.by_focus else "")
    how = {"exact": "exact deletion", "top": "exact deletion of the most influential"}.get(method_that_ran(d))
    count = int(ranking.past.sum())
    yield (
        f"We measured each observation's influence by {measure}, from {how or 'a one-step approximation'}; "
        f"{f'{count:,}' if count else 'none'} exceeded {cutoff}."
    )
    if (alone := np.flatnonzero(d.status_codes == Status.LEVERAGE_ONE)).size:
        yield f"It is undefined at a leverage of 1, in {in_rows(d.index[alone])}."
    if found.needed:
        them = "any one of them" if len(found.needed) > 1 else "it"
        yield f"We kept {in_rows(found.needed)}, as the model has no finite fit without {them}."
    if found.rows:
        how_many = f"{len(found.rows)} " if len(found.rows) > 1 else ""
        which = f"the {how_many}most influential" + (" of the others" if found.needed else "")
        yield f"We refitted the model without {which} ({subject(found)})."
    if found.spared:
        yield f"Removing {'more' if found.rows else in_rows(found.spared[:1])} {UNSOUND}."
    elif count and not (found.rows or found.needed):
        yield "Removing any would have left too few observations for a test."


def _result(found: Comparison, exponentiate: bool) -> Iterator[str]:
    d, conclusions = found.full, found.conclusions
    if found.unestimated:
        what = "that was not" if found.compared else "nothing could be"
        yield f"The data did not determine {named(found.unestimated)}, so {what} compared."
    if not found.compared:
        return
    if found.vanished:
        yield f"These vanished from the refit, which could not estimate them: {named(found.vanished)}."
    notable = conclusions.of_kind(*CHANGES, "shifts", "borderline")
    quoted = notable + conclusions.of_kind("") if d.focus.chosen or not notable else notable
    for change in quoted[: max(MOST_QUOTED, len(found.changed))]:
        yield from _quoted(found, change, exponentiate)
    level = f"the {percent(found.level)} level"
    if d.design.errors.absent:
        yield "There were no standard errors, so nothing was tested."
    elif not d.inference.judged:
        yield "The standard errors could not be reproduced in the refit, so no test was repeated."
    elif found.changed:
        outcomes = "; ".join(f"{change.term} was {OUTCOMES[change.kind]}" for change in found.changed)
        yield f"At {level}, {outcomes}."
    elif conclusions.count("borderline"):
        yield "Removing the most influential observations often moves a borderline result as far by chance."
    elif not notable and not conclusions.untested(found.models):
        scope = f" of {named(found.compared)}" if is_focused(d) or found.unestimated else " of any term"
        yield f"Neither the sign nor the test{scope} changed at {level}."
        if len(levels := found.within_terms):
            terms, names = named(levels["of"].unique()), named(levels["term"])
            test = kind_of_test(found, levels["of"].unique())
            yield f"That is by the {test} of {terms}; taken singly, the sign or test of {names} changed."
    if found.alone is not None and found.alone.changed:
        terms = named(change.term for change in found.alone.changed)
        yield f"Without {subject(found.alone)} alone, the conclusion changed for {terms}."
    elif found.alone is not None and (shifted := found.alone.conclusions.of_kind("shifts")):
        size = f"{abs(shifted[0].shift):.2f} standard errors"
        yield f"Without {subject(found.alone)} alone, {shifted[0].coefficient} moved by {size}."
    elif (
        found.alone is not None and not notable and (tipped := found.alone.conclusions.of_kind("borderline"))
    ):
        terms = named(change.term for change in tipped)
        yield f"Leaving out {subject(found.alone)} alone tipped the result for {terms}, which is borderline."
    yield from weakened(found)


def _quoted(found: Comparison, change: Change, exponentiate: bool) -> Iterator[str]:
    if change.joint and not np.isnan(change.before[2]):
        old, new = (p_label(it[2]) or "no result" for it in (change.before, change.after))
        test = test_name(change.width)
        yield f"The {test} of {change.term} gave {old} with all observations and {new} in the refit."
        if change.kind != "shifts":
            return
    at = list(found.full.design.columns).index(change.coefficient)
    figures = np.array(
        [estimates_with_intervals(one, found.level)[:, at] for one in (found.full, found.refit)]
    )
    figures[1] = np.where(np.isnan(change.after[0]), np.nan, figures[1])
    old, new = (
        f"{estimate} ({percent(1 - found.level)} CI {low} to {high}; {p_label(p_value)})" if low else estimate
        for (estimate, _, low, high), p_value in zip(
            rounded(figures, exponentiate, 2), figures[:, 2], strict=True
        )
    )
    name = f"{'exponentiated ' if exponentiate else ''}coefficient of {change.coefficient}"
    opening = f"The {name} was {old} with all observations"
    if np.isnan(change.after[0]):
        yield f"{opening}."
    else:
        shift = f", a shift of {abs(change.shift):.2f} standard errors" if np.isfinite(change.shift) else ""
        yield f"{opening} and {new} in the refit{shift}."
