"""A comparison for a paper: a table with the fits in columns, and a paragraph on the method and result."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from undue.analysis.checks import check
from undue.analysis.compare import Comparison
from undue.analysis.conclusions import CHANGES, Change, figures_of
from undue.analysis.result import check_fitted, method_that_ran
from undue.engine.arrays import Floats
from undue.engine.estimators.interface import Status
from undue.errors import InputError, counted, in_rows, unknown
from undue.model.diagnostics import Diagnostics
from undue.model.focus import named_terms, tested_whole
from undue.model.inference import critical_value
from undue.model.ranking import is_focused, ranking_of
from undue.model.ratios import check_ratios
from undue.model.term_tests import term_tests
from undue.notes import Importance, importance_of
from undue.show.markup import PaperTable
from undue.show.words.checks import reported_faults
from undue.show.words.common import clusters_text, continued, named, percent, rows_text
from undue.show.words.sensitivity import UNSOUND, kind_of_test, subject, test_name
from undue.show.words.specification import response_or_formula, settings
from undue.terminal import number

MOST_DECIMALS, LARGEST_PLAIN = 8, 1e12  # past these, a power of ten
MOST_QUOTED = 3  # terms, in the paragraph
EPONYMS = "Poisson", "Gaussian", "Cox"
NONE = "\N{EN DASH}"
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


class Model(NamedTuple):
    """A column of the table."""

    name: str
    figures: Floats  # (5, p): estimate, standard error, p-value, and the ends of the interval
    d: Diagnostics
    tested_jointly: bool = True


def paper_table(
    found: Comparison,
    *,
    intervals: bool = False,
    exponentiate: bool = False,
    digits: int = 3,
    terms: Any = None,
    labels: Mapping[str, str] | None = None,
) -> PaperTable:
    d, labels = found.full, labels or {}
    check_fitted(d, "A table for a paper")
    check_ratios(d.design, exponentiate)
    if not (isinstance(digits, int | np.integer) and 1 <= digits <= 12):
        raise InputError(f"digits is {digits!r}. Give a whole number from 1 to 12.")
    models, intervals = list(_models(found)), intervals or exponentiate
    chosen = d.focus.terms if terms is None else named_terms(d.design, terms)
    known = [*d.design.columns, *(d.design.terms or ()), *(model.name for model in models)]
    if stray := [name for name in labels if name not in known]:
        raise unknown("coefficient, term or column to label", stray[0], known)
    shown = {at for columns in chosen.values() for at in columns}
    if terms is None and not is_focused(d):
        shown.update(range(len(d.design.columns)))
    lines = []
    for at in sorted(shown):
        figures, name = np.array([model.figures[:, at] for model in models]), d.design.columns[at]
        cells = (_cell(texts, intervals) for texts in _rounded(figures, exponentiate, digits))
        lines.append([labels.get(name, name), *cells])
        if not np.isnan(figures[:, 2]).all():
            lines.append(["", *map(_p, figures[:, 2])])
    joint = list(_joint_tests(models, chosen, labels))
    header = ["", *(labels.get(model.name, model.name) for model in models)]
    omitted = [term for term, columns in (d.design.terms or {}).items() if shown.isdisjoint(columns)]
    note = _note(found, intervals, exponentiate, [labels.get(it, it) for it in omitted])
    return PaperTable(header, [part for part in (lines, joint, list(_sizes(models))) if part], note)


def _models(found: Comparison) -> Iterator[Model]:
    d, level = found.full, found.level
    yield Model("All rows", _figures(d, level), d)
    for one in found.alone, found:
        if one is not None and one.rows:
            figures = np.where(one.refit.fit.undetermined(d.fit), np.nan, _figures(one.refit, level))
            left_out = clusters_text(one.clusters, 2) if one.clusters else rows_text(one.rows)
            yield Model(f"Without {left_out}", figures, one.refit)
    if found.robust is not None:
        estimate, error, p_value = found.coefficients.filter(like="_robust").to_numpy().T
        reach = critical_value(d.fit.estimates.df[0], level) * error
        figures = np.array([estimate, error, p_value, estimate - reach, estimate + reach])
        yield Model(f"{found.robust.name} fit", figures, d, tested_jointly=False)
    if found.transformed is not None:
        yield Model(found.transformed.design.response, _figures(found.transformed, level), found.transformed)


def _figures(d: Diagnostics, level: float) -> Floats:
    return np.concatenate([*figures_of(d), *d.inference.interval(level)])


def _rounded(figures: Floats, exponentiate: bool, digits: int) -> list[list[str]]:
    """A coefficient's estimate, error and interval in each model, with "" for what is unknown.

    All end at the decimal place at which the least error has `digits` digits.
    """
    estimate, error, _, low, high = figures.T
    if exponentiate:
        with np.errstate(over="ignore"):
            estimate, low, high = np.exp([estimate, low, high])
            error = error * estimate
    scales = np.abs(error if (error > 0).any() else estimate)
    least = np.min(scales, where=np.isfinite(scales) & (scales > 0), initial=np.inf)
    decimals = max(digits - 1 - int(np.floor(np.log10(least))), 0) if np.isfinite(least) else digits

    def text(value: float) -> str:
        plain = decimals <= MOST_DECIMALS and abs(value) < LARGEST_PLAIN
        return "" if np.isnan(value) else f"{value:z,.{decimals}f}" if plain else f"{value:.{digits - 1}e}"

    return [list(map(text, model)) for model in zip(estimate, error, low, high, strict=True)]


def _cell(texts: Sequence[str], intervals: bool) -> str:
    estimate, error, low, high = texts
    if not estimate:
        return NONE
    if intervals:
        return f"{estimate} [{low}, {high}]" if low else estimate
    return f"{estimate} ({error})" if error else estimate


def _p(p_value: float) -> str:
    return "" if np.isnan(p_value) else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _joint_tests(
    models: Sequence[Model], terms: Mapping[str, Sequence[int]], labels: Mapping[str, str]
) -> Iterator[list[str]]:
    several = tested_whole(models[0].d.design, terms)
    if not several or not models[0].d.inference.judged:
        return
    p_values = [
        term_tests(d.design, d.fit, d.inference, several).p_value[0]
        if tested
        else np.full(len(several), np.nan)
        for _, _, d, tested in models
    ]
    for name, line in zip(several, np.transpose(p_values), strict=True):
        title = f"{labels.get(name, name)}, {test_name(len(several[name]))}"
        yield [title, *(_p(value) or NONE for value in line)]


def _sizes(models: Sequence[Model]) -> Iterator[list[str]]:
    yield ["n", *(f"{model.d.fit.estimates.n[0]:,}" for model in models)]
    if "first_stage_f" in models[0].d.fit.measures:
        yield ["First-stage F", *(number(model.d.fit.estimates.nuisance[0, 0]) for model in models)]
    for way in models[0].d.design.errors.clusters:
        counts = (len(np.unique(way.codes[model.d.fit.used])) for model in models)
        yield [f"Clusters ({way.name})", *(f"{count:,}" for count in counts)]


def _cautions(d: Diagnostics) -> list[str]:
    """The checks that fail and what the estimator warns of. A reader of the paper must know them too."""
    notes = [*d.fit.notes(0), *(note for _, note in d.first_stage_notes)]
    warnings = [note for note in notes if importance_of(note) == Importance.WARNING]
    return [*reported_faults(check(d)), *warnings]


def _note(found: Comparison, intervals: bool, exponentiate: bool, omitted: Sequence[str]) -> str:
    d = found.full
    beside = f"{percent(1 - found.level)} confidence intervals" if intervals else "standard errors"
    estimates = "Exponentiated estimates" if exponentiate else "Estimates"
    parts = [f"{d.fit.title}.", *response_or_formula(d.design), *settings(d.design)]
    if d.design.errors.absent:
        parts.append(f"{estimates}, without standard errors.")
    else:
        parts.append(f"{estimates}, with {beside} in brackets. Standard errors: {d.inference.label}.")
    if omitted:
        parts.append(f"Also in the model: {named(omitted, 12)}.")
    if len(found.rows) > 1:
        parts.append(f"Left out: {subject(found)}.")
    return " ".join([*parts, *_cautions(d)])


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
    yield from _cautions(d)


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


def _quoted(found: Comparison, change: Change, exponentiate: bool) -> Iterator[str]:
    if change.joint and not np.isnan(change.before[2]):
        old, new = (_p(it[2]) or "no result" for it in (change.before, change.after))
        test = test_name(change.width)
        yield f"The {test} of {change.term} gave {old} with all observations and {new} in the refit."
        if change.kind != "shifts":
            return
    at = list(found.full.design.columns).index(change.coefficient)
    figures = np.array([_figures(one, found.level)[:, at] for one in (found.full, found.refit)])
    figures[1] = np.where(np.isnan(change.after[0]), np.nan, figures[1])
    old, new = (
        f"{estimate} ({percent(1 - found.level)} CI {low} to {high}; {_p(p_value)})" if low else estimate
        for (estimate, _, low, high), p_value in zip(
            _rounded(figures, exponentiate, 2), figures[:, 2], strict=True
        )
    )
    name = f"{'exponentiated ' if exponentiate else ''}coefficient of {change.coefficient}"
    opening = f"The {name} was {old} with all observations"
    if np.isnan(change.after[0]):
        yield f"{opening}."
    else:
        shift = f", a shift of {abs(change.shift):.2f} standard errors" if np.isfinite(change.shift) else ""
        yield f"{opening} and {new} in the refit{shift}."
