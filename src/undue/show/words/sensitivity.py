"""The conclusions that change without some rows, in words."""

from collections.abc import Iterable, Iterator

import numpy as np

from undue.analysis.conclusions import CHANGES, LARGE_SHIFT, Change, grew
from undue.analysis.result import keys_of
from undue.analysis.sensitivity import Sensitivity
from undue.display import Block
from undue.errors import counted, in_rows
from undue.model.focus import own_places, tested_whole
from undue.model.overview import TOP_ROWS
from undue.model.ranking import is_focused, ranking_of
from undue.show.words.common import Sentences, clusters_text, errors_text, named, p_text, percent, shown
from undue.show.words.first_stage import weakening
from undue.terminal import from_to, label_text, number

MOST_CHANGES = 4  # that are spelt out
UNSOUND = "left an estimate undefined or unstable"


def sentences(found: Sensitivity) -> Sentences:
    """One row alone comes last, unless it changes what all of them together do not."""
    first = leading(found)
    yield verdict(first) + (":" if first.changed else ".")
    yield from results(first)
    yield from _within_terms(first)
    yield from (("change", change_text(change)) for change in found.changed)
    if first is not found:
        yield f"{verdict(found)}."
        yield from results(found)
    elif found.alone is not None and found.compared:
        yield from _alone(found.alone, found)
    yield from weakened(found)
    if found.vanished:
        yield f"These vanish from the refit, which cannot estimate them: {named(found.vanished)}."
    if found.unestimated and found.compared and found.rows:
        yield f"Not compared, as even all the rows do not determine them: {named(found.unestimated)}."
    if found.needed and found.rows:
        yield f"Influential too, but kept in, as estimates would run to infinity: {in_rows(found.needed)}."
    if found.spared and found.rows:
        yield f"Also kept in, as removing more rows {UNSOUND}: {in_rows(found.spared)}."
    if found.full.inference.judged and found.rows and (untested := found.conclusions.untested(found.models)):
        yield f"One fit or both have no test of {named(untested)}.{_why_untested(found)}"


def weakened(found: Sensitivity) -> Iterator[str]:
    """Where the instruments are weak only in the refit. If they are with all rows, a note says so."""
    for model, before in found.full.first_stages.items():
        if not before.weak and (after := found.refit.first_stages.get(model)) and after.weak:
            groups = found.full.groups
            left_out = subject(found) if groups is None else f"those rows in {label_text(groups[model])}"
            yield from weakening(before, after, left_out)


def _why_untested(found: Sensitivity) -> str:
    errors = found.full.design.errors
    for d in (found.full, found.refit) if errors.clusters else ():
        wanted = own_places(d.design, d.fit, d.focus.columns) & (d.inference.df > 0)[:, None]
        if (wanted & np.isnan(d.inference.std_error))[found.models].any():
            return " One cluster alone determines it." if errors.kind == "jackknife" else ""
    return " There are too few clusters." if errors.clusters else ""


def leading(found: Sensitivity) -> Sensitivity:
    return found.alone if found.alone is not None and found.alone.changed and not found.changed else found


def subject(found: Sensitivity) -> str:
    """What is left out."""
    if found.clusters:
        return f"{clusters_text(found.clusters)} ({counted(len(found.rows), 'row')})"
    if found.selected and found.full.groups is not None:
        if len(found.rows) == len(found.models):
            return f"each group's most influential row ({len(found.rows):,} in all)"
        return f"each group's most influential rows (up to {TOP_ROWS}; {len(found.rows):,} in all)"
    return in_rows(found.rows)


def verdict(found: Sensitivity) -> str:
    """The headline, without its stop."""
    if not found.rows:
        if found.needed:
            return f"The model has no finite fit without {in_rows(found.needed)}, so nothing is compared"
        if found.spared:
            return f"Removing {in_rows(found.spared[:1])} {UNSOUND}, so nothing is compared"
        if np.isnan((ranking := ranking_of(found.full)).distances).all():
            return "No row has a Cook's distance, so none was chosen: name the rows with `without`"
        if ranking.past.any():
            return "Removing a row would leave too few for a test, so nothing is compared"
        return "No row is above the cut-off for Cook's distance, so both fits are the same"
    if not found.compared:
        return f"Nothing could be compared: the data do not determine {named(found.unestimated)}"
    conclusions, without, level = found.conclusions, f"without {subject(found)}", percent(found.level)
    count, judged = conclusions.count(*CHANGES), found.full.inference.judged
    untested = conclusions.untested(found.models)
    verb, shifted = "changes" if count == 1 else "change", conclusions.count("shifts")
    if count and (found.changed[0].kind != CHANGES[-1]):
        return f"{counted(count, 'conclusion')} {verb} {without}"
    if count:
        signs = f"{counted(count, 'sign')} {verb}"
        settled = judged and not (
            shifted or untested or conclusions.count("borderline") or _any_crosses(found)
        )
        return f"No test crosses {level} {without}, but {signs}" if settled else f"{signs} {without}"
    if shifted:
        moves = "moves" if shifted == 1 else "move"
        return f"{counted(shifted, 'estimate')} {moves} by more than {LARGE_SHIFT} standard errors {without}"
    if found.full.design.errors.absent:
        return f"No sign{_of_focus(found)} changes {without}"
    if not judged:
        return f"No estimate{_of_focus(found)} moves by more than {LARGE_SHIFT} standard errors {without}"
    if conclusions.count("borderline"):
        return f"No conclusion changes by more than chance {without}"
    if untested:
        others = (
            f", and no test that both fits have crosses {level}"
            if len(untested) < len(found.compared)
            else ""
        )
        return f"No sign{_of_focus(found) or ' of a term'} flips {without}{others}"
    return f"No conclusion changes {without}: {_scope(found)}no sign flips and no test crosses {level}"


def _any_crosses(found: Sensitivity) -> bool:
    """Whether any coefficient's own test does, in the focus or not."""
    return bool(found.coefficients["change"].isin(CHANGES[:3]).any())


def _of_focus(found: Sensitivity) -> str:
    return f" of {named(found.compared, 3)}" if is_focused(found.full) else ""


def _scope(found: Sensitivity) -> str:
    """What the claim that nothing changes is confined to."""
    joint = found.within_terms["of"].unique().tolist()
    jointly = f"with {named(joint, 3)} judged by a {kind_of_test(found, joint)}, " if joint else ""
    if is_focused(found.full):
        return f"for {named(found.compared, 3)}, {jointly}"
    others = (found.coefficients["change"] != "").to_numpy() & ~found.in_focus
    return jointly + ("the intercept apart, " if others.any() else "")


def kind_of_test(found: Sensitivity, terms: Iterable[str]) -> str:
    """What to call the test of these terms of the focus, each of which is tested whole."""
    return test_name(min(len(found.full.focus.terms[term]) for term in terms))


def test_name(width: int) -> str:
    return "joint test" if width > 1 else "type II test"


def _within_terms(found: Sensitivity) -> Iterator[str]:
    """A reader of the table sees each level's own test, so one that crosses is named."""
    lines = found.within_terms
    if found.changed or lines.empty or not found.full.inference.judged:
        return
    first = lines.iloc[0]
    name = first["term"]
    if keys := keys_of(found.full):
        name += f" in {label_text(tuple(first.iloc[:keys]) if keys > 1 else first.iloc[0])}"
    old, new = (
        f"{number(first[f'estimate{it}'])} ({p_text(first[f'p_value{it}'])})" for it in ("", "_without")
    )
    others = (
        f" So too for {named(dict.fromkeys(lines['term'][1:]), 3)}, in sign or test."
        if len(lines) > 1
        else ""
    )
    which = f"Within {first['of']}, {name} by itself"
    if len(found.full.focus.terms[first["of"]]) == 1:
        which = f"The coefficient {name}, which holds only at the baseline of its interactions,"
    yield f"{which} {first['change']}, from {old} to {new}.{others}"


def results(found: Sensitivity) -> Iterator[str]:
    """What changes, what moves far and what is borderline or, failing all that, what moves most."""
    conclusions = found.conclusions
    room = MOST_CHANGES
    for kinds, rest in (CHANGES, "changed"), (["shifts"], "moved far"), (["borderline"], "borderline"):
        spelt, count = conclusions.of_kind(*kinds)[:room], conclusions.count(*kinds)
        yield from map(change_text, spelt)
        if count > len(spelt):
            yield f"And {count - len(spelt):,} more." if spelt else f"Also {rest}: {count:,}."
        room -= len(spelt)
    grown = any(grew(change.before[0], change.after[0]) for change in conclusions.of_kind("shifts"))
    if grown and found.selected and found.full.design.family.proportions:
        yield "In such a model the most influential rows go against the trend, so estimates tend to grow."
    if conclusions.count("borderline"):
        yield "Removing the most influential rows often tips a borderline result, even in clean data."
    elif not conclusions.count(*CHANGES, "shifts") and (most := conclusions.largest_shift()):
        yield f"{_moves_most(most)}."


def _alone(alone: Sensitivity, together: Sensitivity) -> Iterator[str]:
    if alone.full.groups is not None:
        yield from _alone_in_groups(alone, together)
        return
    opening, conclusions = f"Without {in_rows(alone.rows)} alone,", alone.conclusions
    if notable := conclusions.of_kind(*CHANGES, "shifts", "borderline"):
        others = named(change.term for change in notable[1:])
        yield f"{opening} {change_text(notable[0])}" + (f" That row also sways {others}." if others else "")
    elif most := conclusions.largest_shift():
        yield f"{opening} {_moves_most(most)}."


def _alone_in_groups(alone: Sensitivity, together: Sensitivity) -> Iterator[str]:
    """Only what the rows together do not do as well."""
    told = {(it.term, it.group, it.kind) for it in together.conclusions.of_kind(*CHANGES, "shifts")}
    notable = alone.conclusions.of_kind(*CHANGES, "shifts")
    if news := [it for it in notable if (it.term, it.group, it.kind) not in told]:
        others = named(_in_group(change.term, change) for change in news[1:])
        also = f" Such a row also sways {others}." if others else ""
        yield f"Without its group's most influential row alone, {change_text(news[0])}{also}"


def _in_group(name: str, change: Change) -> str:
    return name if change.group is None else f"{name} in {label_text(change.group)}"


def _moves_most(change: Change) -> str:
    return (
        f"{_in_group(change.coefficient, change)} moves most, {from_to(change.before[0], change.after[0])} "
        f"({errors_text(change.shift)})"
    )


def change_text(change: Change) -> str:
    before, after, term = change.before, change.after, _in_group(change.term, change)
    if change.joint and change.kind != "shifts":
        old, new = p_text(before[2]), p_text(after[2])
    else:
        old, new = (
            number(estimate) + ("" if change.joint or np.isnan(p_value) else f" ({p_text(p_value)})")
            for estimate, _, p_value in (before, after)
        )
    size = errors_text(change.shift)
    jointly = f" in its {test_name(change.width)}" if change.joint else ""
    if change.kind == "has no estimate":
        return f"{term} has no estimate" + ("." if change.joint else f"; it was {old}.")
    if change.kind == "shifts":
        tests = [p_text(it[2]) for it in (before, after) if change.joint and not np.isnan(it[2])]
        differ = len(set(tests)) == 2
        also = f"; the {test_name(change.width)} goes from {tests[0]} to {tests[1]}" if differ else ""
        return f"{_in_group(change.coefficient, change)} moves by {size}, from {old} to {new}{also}."
    flips = not change.joint and before[0] * after[0] < 0
    if change.kind == "borderline":
        return f"{term} is borderline{jointly}{' in its sign' if flips else ''}, going from {old} to {new}."
    sign = " and changes sign" if flips and change.kind in CHANGES[1:3] else ""
    far = ""
    if abs(change.shift) > LARGE_SHIFT:
        far = f"; {change.coefficient} moves by {size}" if change.joint else f", a shift of {size}"
    return f"{term} {change.kind}{sign}{jointly}, from {old} to {new}{far}."


def joint_tests(found: Sensitivity) -> list[Block]:
    """The table of the terms that are tested whole."""
    whole = tested_whole(found.full.design, found.full.focus.terms)
    if not (whole and found.full.inference.judged):
        return []
    lines = found.tests[found.tests["term"].isin(whole)].drop(columns="shift")
    test = f"{kind_of_test(found, whole)} ({found.conclusions.joint_test})"
    titles = {"term": test, "p_value": "p", "p_value_without": "p without"}
    lines = lines if lines["change"].any() else lines.drop(columns="change")
    return shown(lines.rename(columns=titles), {"p": 2, "p without": 2}, keys=keys_of(found.full))


def details(found: Sensitivity) -> list[Block]:
    return []
