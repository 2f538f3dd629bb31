"""The deletion of whole groups in words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from undue.analysis.groups import Groups
from undue.analysis.tipping import LIKELIEST, Tipping
from undue.display import Block
from undue.errors import counted, in_rows
from undue.show.words.common import Sentences, errors_text, having, named, p_text, percent, shown
from undue.show.words.first_stage import weakening
from undue.show.words.sensitivity import test_name
from undue.terminal import label_text, number

SHOWN, MOST_RANGES = 8, 2
NOISE = 1e-9  # standard errors


def sentences(found: Groups) -> Sentences:
    yield from finding_sentences(found, found.estimates_are_quick)
    yield from (("note", text) for text in notes(found))


def finding_sentences(found: Groups, tested: bool, noun: str = "group") -> Iterator[str]:
    """Unless they are `tested`, the fits without each group have only their estimates."""
    yield from _ranking(found, noun)
    if (term := found.leading_term) and tested:
        yield from range_sentences(found, [term, *found.swayed], noun)
        yield from other_tests(found, noun)
    elif term:
        yield from _range(found, term, noun, with_tests=False)
        if found.full.inference.judged:
            how = "" if found.estimates_are_quick else " once a focus is chosen"
            yield (
                f"The tests without each {noun} were not examined, as that would take long; "
                f"undue.groups, or --groups, does it{how}."
            )
    if found.weakest_stage:
        at, after = found.weakest_stage
        before = found.full.first_stages[found.leading_model]
        yield from weakening(before, after, f"{noun} {label_text(found.table.index[at])}")


def _ranking(found: Groups, noun: str) -> Iterator[str]:
    table, limit, ranked = found.table, found.limits, found.ranking
    flagged = table["flagged"].to_numpy()
    if table[found.ranked_by].isna().all():
        yield f"No {noun} has a Cook's distance, so none is ranked."
        return
    rule = (
        f"4/{4 / limit[0]:,.0f} = {number(limit[0])}" if np.ptp(limit) == 0 else "4 / (groups in the model)"
    )
    these = f": {named(table.index[ranked[flagged[ranked]]].tolist())}" if flagged.any() else ""
    focus = f" for {named(found.full.focus.terms)}" if found.ranked_by == "cooks_d_focus" else ""
    passing = f"{having(flagged.sum())} a Cook's distance{focus}"
    every = counted(len(found.ranked), noun) + ("" if noun == "group" else f" of {found.noun}")
    every += "" if table["n"].all() else " in the fit"
    every += "" if found.full.groups is None else ", counted in each model"
    yield f"Of {every}, {passing} above {rule}{these}."
    top, label = table.iloc[ranked[0]], table.index[ranked[:1]].tolist()[0]
    if np.isinf(top[found.ranked_by]):
        yield needed_text(found, noun, ranked[0])
    elif table["shift"].abs().max() < NOISE:
        yield f"No {noun} moves a coefficient of the focus that the other {noun}s determine."
    elif top["moves_most"] and not abs(top["shift"]) < NOISE:
        yield (
            f"Without {noun} {label_text(label)} "
            f"({counted(top['n'], 'row')}, distance {number(top[found.ranked_by])}), "
            f"{top['moves_most']} {'rises' if top['shift'] > 0 else 'falls'} by {errors_text(top['shift'])}."
        )


def needed_text(found: Groups, noun: str, at: int) -> str:
    """Of the group at this place in the table, whose distance is infinite."""
    line, without = found.table.iloc[at], f"Without {noun} {label_text(found.table.index[at])}"
    if line["status"] == "no_estimate":
        return f"{without} there is no estimate of {line['moves_most']}: it rests on that group alone."
    if lacking := found.lacking(at):
        return f"{without} there is no finite estimate of {named(lacking)}."
    return f"{without} the model cannot be fitted."


def range_sentences(found: Groups, terms: Sequence[str], noun: str = "group") -> Iterator[str]:
    """Of these coefficients. Past the first few, they are those whose test crosses."""
    terms = list(dict.fromkeys(terms))
    for term in terms[:MOST_RANGES]:
        yield from _range(found, term, noun)
    if rest := terms[MOST_RANGES:]:
        yield f"One {noun} also decides the test of {named(rest)}."


def other_tests(found: Groups, noun: str = "group") -> Iterator[str]:
    """Those that `range_sentences` cannot tell of: whole terms', and those in the other models."""
    others = [it for it in found.tippings if it.whole or it.model != found.leading_model]
    for it in others[:MOST_RANGES]:
        labels, verb = found.table.index[it.places].tolist(), "loses" if it.p_value < found.level else "gains"
        width = len(found.full.focus.terms.get(it.term, ()))
        yield (
            f"The {test_name(width) if it.whole else 'test'} of {tested_term(found, it)} {verb} significance "
            f"without {_any_one_of(labels)}, from {p_text(it.p_value)} to "
            f"{'as far as ' * (len(labels) > 1)}{p_text(it.p_without)}."
        )
    if rest := others[MOST_RANGES:]:
        yield f"One {noun} also decides the test of {named(tested_term(found, it) for it in rest)}."
    if not found.whole_terms.all_tried:
        yield f"Tests of whole terms were repeated only without the {LIKELIEST} {noun}s that move them most."


def tested_term(found: Groups, tipping: Tipping) -> str:
    models = found.full.groups
    return tipping.term if models is None else f"{tipping.term} in {label_text(models[tipping.model])}"


def _range(found: Groups, term: str, noun: str, with_tests: bool = True) -> Iterator[str]:
    """Of one coefficient, without each group in turn."""
    d, model, lines = found.full, found.leading_model, found.estimates_of(term, with_tests)
    estimate, p_value, _ = found.with_all_rows(term)
    tested = lines["p_value"].notna()
    # A verdict on the model's own clusters has named the errors already.
    kind = "" if d.design.errors.classical or noun == "cluster" else f"; standard errors {d.inference.label}"
    test = "" if np.isnan(p_value) else f" ({p_text(p_value)}{kind})"
    where = "" if d.groups is None else f" in {label_text(d.groups[model])}"
    if lines["estimate"].isna().all():
        return
    group = f"{noun} that leaves it an estimate" if lines["estimate"].isna().any() else noun
    yield (
        f"With all rows{where}, {term} is {number(estimate)}{test}; without any one {group}, it lies between "
        f"{number(lines['estimate'].min())} and {number(lines['estimate'].max())}."
    )
    if np.isnan(p_value) or not tested.any():
        return
    was, level = p_value < found.level, f"at {percent(found.level)}"
    if lines["changed"].any():
        changing = lines[lines["changed"]].sort_values("p_value", ascending=not was)["group"].tolist()
        yield f"It {'loses' if was else 'gains'} significance {level} without {_any_one_of(changing)}."
    else:
        fits = "those fits" if tested.all() else f"the {counted(int(tested.sum()), 'fit')} that can test it"
        yield f"It is significant {level} in {'each' if was else 'none'} of {fits}."


def notes(found: Groups) -> Iterator[str]:
    if len(found.ungrouped):
        yield f"In no group, and so kept in every fit: {in_rows(found.ungrouped)}."
    if found.any_lost:
        yield (
            "A coefficient that only one group determines, such as its own dummy, has no change for that "
            "group; the distance covers the other coefficients."
        )
    if (raised := found.table.index[found.table["status"] == "refit_failed"]).size:
        yield f"The function fails without {_any_one_of(raised.tolist())}."
    infinite = found.table[np.isinf(found.table[found.ranked_by])]
    if len(infinite) > 1:
        needed = infinite["status"] == "no_estimate"
        if failed := infinite.index[~needed].tolist():
            yield f"The model has no finite fit without {_any_one_of(failed)}."
        if pairs := [
            f"{term} on {label_text(label)}" for label, term in infinite["moves_most"][needed].items()
        ]:
            yield f"Resting on one group alone: {named(pairs)}."


def details(found: Groups) -> Iterator[Block]:
    if found.full.design.errors.absent and (changes := found.dfbeta.dropna(axis=1, how="all")).size:
        most = changes.abs().idxmax()
        largest = {
            "group": most.map(label_text),
            "dfbeta": [changes.at[group, term] for term, group in most.items()],
        }
        yield "The group whose deletion changes each coefficient most:"
        yield from shown(pd.DataFrame(largest).rename_axis("term"), most=SHOWN)
        return
    top = found.table.iloc[found.ranking]
    top = top.drop(columns="cooks_d_focus" if found.ranked_by == "cooks_d" else "cooks_d")
    top = top[["n", found.ranked_by, *top.columns.drop(["n", found.ranked_by])]]
    yield from shown(top.drop(columns="status") if (top["status"] == "ok").all() else top, most=SHOWN)


def _any_one_of(labels: Sequence[object]) -> str:
    return f"any one of {named(labels)}" if len(labels) > 1 else named(labels)
