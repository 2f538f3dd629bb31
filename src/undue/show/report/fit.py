"""The report on a regression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from undue.analysis.checks import ModelChecks, check
from undue.analysis.collinearity import Collinearity, collinearity, serious_collinearity
from undue.analysis.compare import compare
from undue.analysis.explain import Explanation
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity, is_quick, sensitivity, without_rows
from undue.engine.run.threads import serial_blas
from undue.errors import InputError, UnsupportedError, counted
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL
from undue.model.overview import overview
from undue.model.ranking import ranking_of
from undue.show.plot.subject import rows_to_check
from undue.show.report import fit_opening as opening
from undue.show.report.fit_groups import GroupStory, group_stories
from undue.show.report.fit_method import method, settings
from undue.show.report.fit_plots import comparison_pictures, model_pictures
from undue.show.report.fit_sections import check_section, finding_section, first_stage_section
from undue.show.report.fit_tables import coefficient_columns, fit_table, in_words, row_columns
from undue.show.report.parts import render
from undue.show.words import checks
from undue.show.words.sensitivity import joint_tests, verdict
from undue.show.words.verdict import what_next


@serial_blas()  # idle BLAS threads spin, and would take the core that the refit needs
def fit_page(
    d: Diagnostics,
    include: Sequence[Finding] = (),
    level: float = LEVEL,
    exponentiate: bool = False,
    spelt: Callable[[str], str] = str,
) -> str:
    """`include` are follow-up analyses of `d`. The first comparison among them replaces the usual one.

    `spelt` rewrites advice that names an option, for those who gave theirs as flags.
    """
    d = d.excerpt
    d.check_unchanged()
    ratios = exponentiate or d.design.time is not None
    asked = next((found for found in include if isinstance(found, Sensitivity)), None)
    overlap, unasked = _collinearity(d, include)
    columns = row_columns(d)
    # Drawing keeps one core busy, so the refits and tests of a large model run beside it.
    with ThreadPoolExecutor(1) as pool:
        comparing = pool.submit(lambda: asked or _usual_comparison(d, level))
        deleting = pool.submit(group_stories, d, include, level, ratios)
        summing, checking = pool.submit(overview, d), pool.submit(check, d, level)
        explaining = pool.submit(lambda: [] if checking.result().failed else opening.explained(d))
        pictures = list(model_pictures(d, overlap))
    summary, of_model = summing.result(), checking.result()
    both, stories = comparing.result(), deleting.result()
    told = [both, *(found for story in stories for found in story.told)]
    further = [
        found for found in (*include, *unasked) if found not in told and not isinstance(found, ModelChecks)
    ]
    model, first_stage = opening.about_the_model(d, summary), first_stage_section(d)
    findings = [
        *map(spelt, checks.fault_sentences(of_model)),
        model,
        *(story.finding for story in stories),
        *(section.finding for section in first_stage),
        opening.about_the_rows(d, summary, of_model.failed),
        both and " ".join(text for text in both.findings if text not in model),
        *(found.headline for found in further if not isinstance(found, Explanation)),
        what_next(d, summary, of_model.failed),
    ]
    before = [*(story.section() for story in stories), *first_stage]
    after = [finding_section(found) for found in further]
    if of_model.failed:
        before = check_section(of_model) + before
    else:
        after = check_section(of_model) + after
    return render(
        "fit.html",
        subject=d.design.formula
        or f"{d.design.response or 'A model'} on {counted(len(d.design.columns), 'column')}",
        warning=None,
        headline=_headline(d, of_model, stories, both),
        findings=list(filter(None, findings)),
        before=before,
        columns=columns,
        total=int(d.totals.statuses.sum()),
        has_errors=not d.design.errors.absent,
        explained=explaining.result(),
        at_fault=of_model.failed,
        verdict=both and verdict(both),
        errors=d.inference.label,
        coefficients=coefficient_columns(d, both, level, ratios),
        under_coefficients=[] if both is None else in_words([*joint_tests(both), *fit_table(d, both)]),
        comparison_pictures=[] if both is None else comparison_pictures(d, both, ratios),
        after=after,
        pictures=pictures,
        notes=[note for note in d.notes if note not in findings],
        method=" ".join(method(d)),
        settings=settings(d, of_model),
    )


def _headline(
    d: Diagnostics, of_model: ModelChecks, stories: Sequence[GroupStory], both: Sensitivity | None
) -> str:
    """A failed check comes first. Groups come before rows, unless only the rows make a difference."""
    if of_model.failed:
        return checks.headline(of_model)
    candidates = [
        *(story.effect for story in stories),
        opening.effect_headline(both) if stories else None,
        *(story.standing for story in stories),
    ]
    return next(filter(None, candidates), None) or opening.row_headline(d, both)


def _collinearity(d: Diagnostics, include: Sequence[Finding]) -> tuple[Collinearity | None, list[Finding]]:
    """That to draw, and that which deserves a section although nobody asked for one."""
    overlap = next((found for found in include if isinstance(found, Collinearity)), None)
    unasked: list[Finding] = []
    several = len(d.design.terms or d.design.columns) > 1
    if overlap is None and d.groups is None and d.fit.estimates.fitted[0] and several:
        with suppress(UnsupportedError):
            overlap = collinearity(d)
            if overlap.table["level"].isin(["concerning", "serious"]).any():
                unasked.append(overlap)
    if not d.complete and (serious := serious_collinearity(d.sample)):
        unasked.append(serious)
    return overlap, unasked


def _usual_comparison(d: Diagnostics, level: float) -> Sensitivity | None:
    """Without the few most influential rows or, if none is past the cut-off, the first."""
    whole = d.groups is None and is_quick(d)
    if ranking_of(d).past.any():
        return compare(d, level=level) if whole else sensitivity(d, level)
    with suppress(InputError):
        if len(first := rows_to_check(d)[:1]):
            mask = np.arange(len(d)) == first
            return compare(d, mask, level=level) if whole else without_rows(d, first, level)
    return None
