"""A comparison as a table for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from undue.analysis.checks import check
from undue.analysis.compare import Comparison
from undue.analysis.conclusions import figures_of
from undue.analysis.result import check_fitted
from undue.engine.arrays import Floats
from undue.errors import InputError, unknown
from undue.model.diagnostics import Diagnostics
from undue.model.focus import named_terms, tested_whole
from undue.model.inference import critical_value
from undue.model.ranking import is_focused
from undue.model.ratios import check_ratios
from undue.model.term_tests import term_tests
from undue.notes import Importance, importance_of
from undue.show.markup import PaperTable
from undue.show.words.checks import reported_faults
from undue.show.words.common import clusters_text, named, percent, rows_text
from undue.show.words.sensitivity import subject, test_name, weakened
from undue.show.words.specification import response_or_formula, settings
from undue.terminal import number

MOST_DECIMALS, LARGEST_PLAIN = 8, 1e12  # past these, a power of ten
NONE = "\N{EN DASH}"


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
        cells = (_cell(texts, intervals) for texts in rounded(figures, exponentiate, digits))
        lines.append([labels.get(name, name), *cells])
        if not np.isnan(figures[:, 2]).all():
            lines.append(["", *map(p_label, figures[:, 2])])
    joint = list(_joint_tests(models, chosen, labels))
    header = ["", *(labels.get(model.name, model.name) for model in models)]
    omitted = [term for term, columns in (d.design.terms or {}).items() if shown.isdisjoint(columns)]
    note = _note(found, intervals, exponentiate, [labels.get(it, it) for it in omitted])
    return PaperTable(header, [part for part in (lines, joint, list(_sizes(models))) if part], note)


def _models(found: Comparison) -> Iterator[Model]:
    d, level = found.full, found.level
    yield Model("All rows", estimates_with_intervals(d, level), d)
    for one in found.alone, found:
        if one is not None and one.rows:
            figures = np.where(
                one.refit.fit.undetermined(d.fit), np.nan, estimates_with_intervals(one.refit, level)
            )
            left_out = clusters_text(one.clusters, 2) if one.clusters else rows_text(one.rows)
            yield Model(f"Without {left_out}", figures, one.refit)
    if found.robust is not None:
        estimate, error, p_value = found.coefficients.filter(like="_robust").to_numpy().T
        reach = critical_value(d.fit.estimates.df[0], level) * error
        figures = np.array([estimate, error, p_value, estimate - reach, estimate + reach])
        yield Model(f"{found.robust.name} fit", figures, d, tested_jointly=False)
    if found.transformed is not None:
        yield Model(
            found.transformed.design.response,
            estimates_with_intervals(found.transformed, level),
            found.transformed,
        )


def estimates_with_intervals(d: Diagnostics, level: float) -> Floats:
    return np.concatenate([*figures_of(d), *d.inference.interval(level)])


def rounded(figures: Floats, exponentiate: bool, digits: int) -> list[list[str]]:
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


def p_label(p_value: float) -> str:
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
        yield [title, *(p_label(value) or NONE for value in line)]


def _sizes(models: Sequence[Model]) -> Iterator[list[str]]:
    yield ["n", *(f"{model.d.fit.estimates.n[0]:,}" for model in models)]
    if stages := [model.d.first_stages[0] for model in models if model.d.first_stages]:
        if not np.isnan(stages[0].least_wald):
            yield [f"First-stage F ({stages[0].wald_name})", *(number(it.least_wald) for it in stages)]
        yield [f"First-stage F ({stages[0].classical_name})", *(number(it.classical) for it in stages)]
    for way in models[0].d.design.errors.distinct_clusters:
        counts = (len(np.unique(way.codes[model.d.fit.used])) for model in models)
        yield [f"Clusters ({way.name})", *(f"{count:,}" for count in counts)]


def cautions(d: Diagnostics) -> list[str]:
    """The checks that fail, and every warning on the fit. A reader of the paper must know them too."""
    warnings = [note for note in d.model_notes[0] if importance_of(note) == Importance.WARNING]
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
    return " ".join([*parts, *cautions(d), *weakened(found)])
