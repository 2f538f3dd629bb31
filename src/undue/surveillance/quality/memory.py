"""Answers set against this run's findings: which lines are settled, which are open, and their log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from undue.files.answers import ABOUT, COLUMNS, NOT_GIVEN, TYPED, VERSION
from undue.files.names import keyword
from undue.surveillance.panel import Bools, Panel
from undue.surveillance.quality.answer_notes import DISAGREE, NO_FIT, ONE_PART, OWN_VALUE, notes_on
from undue.surveillance.quality.answers import PLACES, Cells, Locator, same_count, total
from undue.surveillance.quality.corrections import (
    ANSWERED_CLOSED,
    ANSWERED_WRONG,
    CORRECTED,
    Decision,
    corrections,
    looks_like_a_part,
)
from undue.surveillance.quality.findings import Findings
from undue.surveillance.quality.history import (
    APPLIED,
    CHANGED,
    CONFLICT,
    ENDED,
    NEW,
    OPEN,
    REPLACED,
    UNMATCHED,
)
from undue.surveillance.quality.incidents.steps import FEWEST
from undue.surveillance.quality.meanings import (
    CLOSED,
    OTHER,
    PENDING,
    RIGHT,
    WHOLE_TOTAL,
    WRONG,
    meaning_of,
    passing_cause,
)


@dataclass(frozen=True, eq=False)
class Memory:
    answers: pd.DataFrame  # each with its status, its `line` among the findings, and a conflict's `problem`
    corrections: pd.DataFrame  # the counts that they set
    settled: Bools  # by finding: answered, and so off the list
    followed: Bools  # by finding: about reports that an earlier round listed
    notes: tuple[str, ...]

    def log(self, findings: Findings, listed: Bools) -> pd.DataFrame:
        """The stored format: every answer ever given, then the lines that still wait for one."""
        waiting = (listed | self.followed) & ~self.settled
        lines = findings.table.loc[waiting, list(ABOUT)].assign(status=OPEN)
        tables = [table for table in (self.answers[list(COLUMNS)], lines) if len(table)]
        log = pd.concat(tables or [lines], ignore_index=True).reindex(columns=list(COLUMNS))
        return log.assign(version=VERSION)


@dataclass(frozen=True)
class _Ruling:
    """What the answers to one line come to."""

    problem: str = ""  # a key of PROBLEMS, if they cannot be used
    decisions: list[Decision] = field(default_factory=list)
    whole: bool = False  # they settle all of the line as it is now


def recall(
    answers: pd.DataFrame,
    blank: pd.DataFrame,
    panels: Sequence[Panel],
    findings: Findings,
    notes: Sequence[str] = (),
) -> Memory:
    """`answers` are those of `distinct_answers`, and `blank` the lines that nobody has typed into."""
    if answers.empty and blank.empty:
        none = np.zeros(len(findings.table), bool)
        answers = answers.reindex(columns=[*COLUMNS, "line", "by_id", "problem"])
        return Memory(answers, corrections((), panels)[0], none, none, tuple(notes))
    locator = Locator(panels, findings)
    answers = locator.follow(locator.place(answers))
    rows = list(answers.itertuples())
    about = [None if answer.status in ENDED else locator.unchanged(answer) for answer in rows]
    status = [_status_alone(answer, cells, locator) for answer, cells in zip(rows, about, strict=True)]
    rivals: dict[tuple[str, int], tuple[Cells, list[Any]]] = {}
    for answer, cells in zip(rows, about, strict=True):
        if cells is not None and status[answer.Index] == APPLIED:
            rivals.setdefault((answer.id, cells.period.max()), (cells, []))[1].append(answer)
            status[answer.Index] = REPLACED  # unless it is among the standing ones

    standing = [(cells, _standing(group)) for cells, group in rivals.values()]
    rulings = [_ruling(group, cells, locator) for cells, group in standing]
    counts, impossible = corrections([one for ruling in rulings for one in ruling.decisions], panels)
    rulings = [ruling if impossible.isdisjoint(ruling.decisions) else _Ruling(NO_FIT) for ruling in rulings]
    settled = _wholly_answered([one for ruling in rulings for one in ruling.decisions], panels, findings)
    problem = [""] * len(rows)
    for (_, group), ruling in zip(standing, rulings, strict=True):
        for answer in group:
            status[answer.Index] = CONFLICT if ruling.problem else APPLIED
            problem[answer.Index] = ruling.problem
        if ruling.whole:
            settled[group[0].line] = True
    answers = _restated(answers, about, locator).assign(status=status, problem=problem)
    answers.loc[_overtaken(answers, settled), ["status", "problem"]] = REPLACED, ""
    followed = _followed(locator.place(blank), answers, panels, findings)
    return Memory(answers, counts, settled, followed, (*notes, *notes_on(answers)))


def _standing(rivals: list[Any]) -> list[Any]:
    """A new answer takes the place of a conflict, and of an answer that only the log still has."""
    if all(answer.status != NEW for answer in rivals):
        return rivals
    return [answer for answer in rivals if answer.read_again and answer.status != CONFLICT]


def _ruling(answers: Sequence[Any], cells: Cells, locator: Locator) -> _Ruling:
    meanings = {meaning_of(answer.answer, answer.corrected) for answer in answers} - {OTHER}
    values = {answer.corrected for answer in answers if not np.isnan(answer.corrected)}
    if len(values) > 1 or (WRONG in meanings and len(meanings) > 1):
        return _Ruling(DISAGREE)
    meaning = next((meaning for meaning in (WRONG, CLOSED, RIGHT) if meaning in meanings), OTHER)
    corrected, counts, first = next(iter(values), np.nan), cells.of(locator.cases), answers[0]
    reported = total(counts)
    # The cases of two periods can be misplaced, and their total right.
    misplaced = meaning == WRONG and first.kind in ("merged", "swapped") and len(counts) > 1
    as_reported = values and same_count(corrected, reported) and not misplaced
    if as_reported and meaning == WRONG:
        return _decided(first, RIGHT, "corrected in the data", np.nan, cells, locator)
    if as_reported or (meanings == {CLOSED} and corrected == 0 and np.isnan(reported)):
        corrected = np.nan
    if np.isnan(corrected):
        cause = passing_cause(first.answer) or "correct"
        reason = {WRONG: ANSWERED_WRONG, CLOSED: ANSWERED_CLOSED}.get(meaning, f"answered {cause}")
        return _decided(first, meaning, reason, corrected, cells, locator)
    if meaning != WRONG and not np.isnan(reported):
        return _Ruling(OWN_VALUE)
    insists = any(keyword(answer.answer) == WHOLE_TOTAL for answer in answers)
    if not insists and looks_like_a_part(corrected, cells, counts, locator.expected(cells, first.line)):
        return _Ruling(ONE_PART)
    return _decided(first, meaning, CORRECTED, corrected, cells, locator)


def _decided(
    answer: Any, meaning: str, reason: str, corrected: float, cells: Cells, locator: Locator
) -> _Ruling:
    """What an answer about `cells` settles, and whether that is the whole of its line as it is now.

    Nobody has seen the periods that a line has gained since. Only a closure explains more blanks or zeros,
    and a step that is right explains its own going on: an odd report or a new step in it has its own line.
    """
    covered, whole, kind, lasting = [cells], False, answer.kind, False
    if answer.line >= 0:
        kind_now = locator.findings.table["kind"].iat[answer.line]
        kind, lasting = kind or kind_now, bool(locator.findings.table["lasting"].iat[answer.line])
        own, *others = locator.cells_of(answer.line)
        gained = own.of(locator.cases)[~np.isin(own.period, cells.period)]
        still_closed = meaning == CLOSED and not (gained > 0).any()
        # A region's line is of one kind whether it passes or lasts, so its length tells which was answered.
        seen_as_step = kind == "shift" or (lasting and len(np.unique(cells.period)) >= FEWEST)
        new_level = (
            kind == kind_now and seen_as_step and meaning == RIGHT and not passing_cause(answer.answer)
        )
        whole = not len(gained) or ((still_closed or new_level) and np.isnan(corrected))
        if whole and np.isnan(corrected):
            covered += [own, *others]
    decisions = [
        Decision(
            answer.id, kind, meaning, reason, corrected, one, locator.expected(one, answer.line), lasting
        )
        for one in covered
    ]
    if meaning == CLOSED and kind != "region" and (silence := _silence_after(cells, locator)).period.size:
        nothing = np.zeros(silence.period.size)
        decisions += [
            Decision(answer.id, as_kind, CLOSED, ANSWERED_CLOSED, np.nan, silence, nothing, False)
            for as_kind in ("missing", "shift")
        ]
    return _Ruling(decisions=decisions, whole=whole)


def _silence_after(cells: Cells, locator: Locator) -> Cells:
    """The blanks and zeros that follow, up to the unit's next case. They may make lines of several kinds."""
    unit, start = cells.unit[0], cells.period.max() + 1
    later = locator.cases[cells.indicator][unit, start:]
    periods = start + np.flatnonzero(np.cumsum(later > 0) == 0)
    return Cells(cells.indicator, np.full(len(periods), unit), periods)


def _overtaken(answers: pd.DataFrame, settled: Bools) -> pd.Series:
    """The conflicts and the answers such as "still checking" whose periods have a usable answer too.

    Of the same doubt month after month, only the last is kept.
    """
    answered_to = answers["end"].where(answers["status"] == APPLIED).groupby(answers["id"]).transform("max")
    known = (answered_to >= answers["end"]) & (answers["end"] >= 0)
    said_again = answers.duplicated(["id", "status", *TYPED], keep="last") & (answers["status"] == OPEN)
    unused = answers["status"].isin([OPEN, CONFLICT])
    return said_again | (unused & (known | answers["line"].isin(np.flatnonzero(settled))))


def _status_alone(answer: Any, cells: Cells | None, locator: Locator) -> str:
    """The status of an answer before it is compared with others to the same line."""
    if answer.status in ENDED:
        return str(answer.status)
    pending = meaning_of(answer.answer, answer.corrected) == PENDING
    if pending and (answer.line >= 0 or (cells is not None and locator.in_a_line(cells))):
        return OPEN
    if cells is not None:
        return UNMATCHED if pending else APPLIED
    return CHANGED if answer.line >= 0 or next(locator.candidates(answer), None) else UNMATCHED


def _wholly_answered(decisions: Sequence[Decision], panels: Sequence[Panel], findings: Findings) -> Bools:
    """The findings whose every cell has an answer. New data can split a line, or change its id."""
    answered = np.zeros((len(panels), *panels[0].shape), np.uint8)
    # An answer about a region or a shift says nothing of one odd report within it, nor the other way round.
    # Nor does one about a region's step say anything of a passing event within that.
    bit_of = {("region", False): 2, ("region", True): 4, ("shift", False): 8, ("shift", True): 8}
    for one in decisions:
        answered[one.cells.indicator, one.cells.unit, one.cells.period] |= bit_of.get(
            (one.kind, one.lasting), 1
        )
    cells, kinds = findings.cells, zip(findings.table["kind"], findings.table["lasting"], strict=True)
    needed = np.array([bit_of.get(kind, 1) for kind in kinds], np.uint8)
    lacking = answered[cells["indicator"], cells["unit"], cells["period"]] & needed[cells["finding"]] == 0
    return np.bincount(cells["finding"], lacking, len(needed)) == 0


def _restated(answers: pd.DataFrame, about: Sequence[Cells | None], locator: Locator) -> pd.DataFrame:
    """The answers with their lines described as undue describes them, whatever a spreadsheet made of that."""
    if answers.empty:
        return answers
    answers = answers.astype({name: object for name in ABOUT if name != "reported"})
    listed = answers["by_id"]
    now = locator.findings.table.iloc[answers["line"][listed]].set_axis(answers.index[listed])
    for name in ("indicator", "region", "unit", "unit_id", "first"):
        answers[name] = answers[name].mask(listed, now[name])
    answers["kind"] = answers["kind"].mask(listed & (answers["kind"] == ""), now["kind"])
    labels = locator.panels[0].calendar.labels
    known = list(zip(about, answers["last"], answers["reported"], strict=True))
    return answers.assign(
        last=[last if cells is None else labels[cells.period.max()] for cells, last, _ in known],
        reported=[
            total(cells.of(locator.cases)) if cells and seen == NOT_GIVEN else seen
            for cells, _, seen in known
        ],
    )


def _followed(
    blank: pd.DataFrame, answers: pd.DataFrame, panels: Sequence[Panel], findings: Findings
) -> Bools:
    """The findings that an earlier round listed, or that cover a report or a blank that it did."""
    followed = np.zeros(len(findings.table), bool)
    earlier = pd.concat([table[["line", "kind", *PLACES]] for table in (blank, answers)])
    followed[earlier["line"][earlier["line"] >= 0]] = True
    placed = earlier[PLACES].min(axis=1) >= 0
    spans = earlier[placed & ~earlier["kind"].isin(["region", "shift", "swapped"])]
    if len(spans):
        listed = np.zeros((len(panels), *panels[0].shape), bool)
        for _, _, indicator, unit, start, end in spans.itertuples(index=False):
            listed[indicator, unit, start : end + 1] = True
        cells = findings.cells
        touched = cells["finding"][listed[cells["indicator"], cells["unit"], cells["period"]]].to_numpy()
        followed[touched[findings.table["kind"].to_numpy()[touched] != "region"]] = True
    return followed
