"""One row, in a few plain sentences."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.explain import Explanation
from undue.analysis.result import focus_names
from undue.analysis.scatter import AS_FITTED
from undue.model.inference import LEVEL
from undue.model.status import failure, status_note
from undue.show.words.common import Sentences, joined, named, p_text
from undue.show.words.outliers import on_variance
from undue.terminal import from_to, label_text, number

MOST_NAMED = 3


def sentences(found: Explanation) -> Sentences:
    yield from _unmeasured(found) if found.rank is None else _measured(found)
    if found.namesakes > 1:
        where = f"This is the most influential, at position {found.position} from 0."
        yield "note", f"{found.namesakes:,} rows have this label. {where}"


def _unmeasured(found: Explanation) -> Sentences:
    if found.status == "ok":
        yield (f"Row {label_text(found.row)} has no Cook's distance, as the model has no standard errors.")
        lines = found.coefficients[["estimate", "estimate_without"]].dropna()
        changes = [
            f"{term} goes {from_to(full, rest)}" for term, full, rest in lines.itertuples() if full != rest
        ]
        yield "effect", f"Without it, {named(changes, 2 * MOST_NAMED) or 'no coefficient changes'}."
        return
    yield f"Row {label_text(found.row)} has no influence measures."
    fit, model = found.of.fit.estimates, found.model
    yield status_note(found.status, [found.row]) or failure(
        fit.status[model], fit.n[model], len(found.coefficients)
    )
    if found.status == "leverage_one":
        yield "Check whether it is the only row at some level of a factor, perhaps through a misspelling."


def _measured(found: Explanation) -> Sentences:
    d, values, terms = found.of, found.values, named(found.of.focus.terms, MOST_NAMED)
    traits = {"an outlier": found.outlier} if np.isfinite(values.get("p_bonferroni", np.nan)) else {}
    traits |= {"high in leverage": found.high_leverage} if "hat" in values else {}
    traits |= {"influential": found.influential}
    if found.focus is not None and found.focus.influential != found.influential:
        del traits["influential"]
        traits["influential overall"] = found.influential
        traits[f"influential for {terms}"] = found.focus.influential
    has, lacks = ([name for name, value in traits.items() if value == wanted] for wanted in (True, False))
    parts = ([joined(has, "and")] if has else []) + ([f"not {joined(lacks, 'or')}"] if lacks else [])
    place = "" if d.groups is None else f" of group {label_text(d.groups[found.model])}"
    yield f"Row {label_text(found.row)}{place} is {', but '.join(parts)}."
    if d.design.time is not None:
        yield _outcome(found, d.design.time[found.position])
    elif "fitted" in values:
        yield _residual(found)
        yield from on_variance(found.variance, values.get("p_bonferroni", np.nan) < LEVEL)
    if "hat" in values:
        relative = values["hat"] * d.fit.estimates.n[found.model] / max(d.fit.trace()[found.model], 1)
        yield f"Its leverage is {number(values['hat'])}, {number(relative, 2)} times the average."
    yield "distance", _distance(found)
    if (focus := found.focus) is not None:
        yield "distance", f"For {terms} alone it is {number(focus.distance)}, {_place(focus.rank)}."
    if passed := [f"{b.rule} ({number(b.value)} against {number(b.limit)})" for b in found.breaches]:
        yield "broken rules", f"It breaks these rules: {'; '.join(passed)}."
    else:
        yield "distance", "It breaks no rule."
    if found.status != "no_refit":
        yield from (("effect", text) for text in _effects(found))
    if found.rescaled:
        yield (
            "distance",
            f"The spread is not the family's own, so these measures are scaled as for {found.rescaled}, "
            "unlike those in the table of rows.",
        )
    if not found.exact:
        yield "effect", "These figures are one-step approximations, and not those of a refit."
    yield "effect", _advice(found)


def _residual(found: Explanation) -> str:
    values, y, test = found.values, found.values["observed"], ""
    source, predicted = "the other rows predict", y - values.get("press_resid", np.nan)
    if np.isnan(predicted):
        source, predicted = "the fit gives", values["fitted"]
    name = found.of.design.response + ("" if found.of.design.trials is None else " as a proportion")
    if not np.isnan(p_value := values.get("p_bonferroni", np.nan)):
        residual = f"studentised residual {number(values['student_resid'])}; " * (found.variance in AS_FITTED)
        test = f" ({residual}Bonferroni {p_text(p_value)})"
    return f"Its value of {name} is {number(y, 5)} where {source} {number(predicted, 4)}{test}."


def _outcome(found: Explanation, time: float) -> str:
    outcome = "had the event" if found.values["observed"] else "was censored"
    expected = number(found.values["fitted"])
    return f"It {outcome} at time {number(time, 5)}, by when the model expects {expected} events."


def _place(rank: int | None) -> str:
    return "the largest" if rank == 1 else f"number {rank:,}"


def _distance(found: Explanation) -> str:
    if np.isinf(distance := found.values["cooks_d"]):
        return "Without it the model has no finite fit, so its Cook's distance is infinite."
    sentence = f"Its Cook's distance, {number(distance)}, is {_place(found.rank)} of {found.peers:,}"
    if found.following is None:
        return f"{sentence}."
    row, below = found.following
    gap = number(distance / below, 2)
    ratio = "about the same as" if gap == "1" else f"{gap} times"
    return f"{sentence}, and {ratio} the next (row {label_text(row)})."


def _effects(found: Explanation) -> Iterator[str]:
    values, lines = found.values, found.coefficients
    if found.focus is not None:
        lines = lines[lines.index.isin(focus_names(found.of))]
    coef, without, _, shift = lines.to_numpy().T
    sizes = np.nan_to_num(np.abs(shift), nan=-1)
    ranked = np.argsort(-sizes, kind="stable")
    moved = ranked[sizes[ranked] > found.of.plain_limit("dfbetas")[found.model]]
    changes = [
        f"{lines.index[j]} goes {from_to(coef[j], without[j])} ({number(sizes[j], 2)} standard errors)"
        for j in (moved if moved.size else ranked[:1])
        if sizes[j] >= 0
    ]
    if changes:
        calm = " the focus moves little: at most," if found.focus else " no coefficient moves much: at most,"
        yield f"Without it,{'' if moved.size else calm} {named(changes, MOST_NAMED)}."
    if {"rms_change", "press_resid", "fitted"} <= values.keys():
        own = values["observed"] - values["press_resid"] - values["fitted"]
        yield (
            f"The fitted values of {found.of.design.response} then move by {number(values['rms_change'])} "
            f"(root mean square), and its own by {number(abs(own))}."
        )


def _advice(found: Explanation) -> str:
    influential = found.influential or (found.focus is not None and found.focus.influential)
    if not (found.outlier or found.high_leverage or influential):
        if np.isnan(found.values.get("p_bonferroni", np.nan)):
            return "Its influence calls for no check. It has not been tested as an outlier."
        return "Nothing here calls for a check."
    design, checks = found.of.design, []
    if design.time is not None:
        checks.append("its time and outcome against the source")
    elif found.outlier or not found.high_leverage:
        denominators = [name for name in ("exposure", "trials") if getattr(design, name) is not None]
        values = " and ".join(filter(None, [design.response, *denominators[:1]]))
        slip = (
            "in case it was recorded the wrong way round" if found.yes_or_no else "for a wrong digit or unit"
        )
        checks.append(f"its value{f' of {values}' if values else 's'} against the source, {slip}")
    if found.high_leverage:
        checks.append("its predictors" + ("" if found.unusual is None else f", above all {found.unusual}"))
    after = " If it is right, report the fit with and without it." if influential else ""
    return (
        f"Check {'; '.join(checks)}; and whether it belongs to the population that the model is for.{after}"
    )
