"""Answers set against this run's findings: which lines are settled, which are open, and their log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import counted, listing
from undue.files.answers import ABOUT, COLUMNS, NOT_GIVEN, TYPED, VERSION
from undue.notes import detail, warning
from undue.surveillance.panel import Bools, Panel
from undue.surveillance.quality.answers import (
    CHOICES,
    CLOSED,
    OTHER,
    PENDING,
    RIGHT,
    WRONG,
    Cells,
    Locator,
    is_passing,
    is_question,
    meaning_of,
    same_count,
    total,
)
from undue.surveillance.quality.corrections import Decision, corrections
from undue.surveillance.quality.findings import Findings
from undue.surveillance.quality.incidents.steps import FEWEST

APPLIED, OPEN, CHANGED, CONFLICT, REPLACED, UNMATCHED = (
    "applied", "open", "changed", "conflict", "replaced", "unmatched",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Memory:
    answers: pd.DataFrame  # every line that was typed into, with its status and its `line` among the findings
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


def recall(
    lines: pd.DataFrame, panels: Sequence[Panel], findings: Findings, notes: Sequence[str] = ()
) -> Memory:
    """`lines` are those of `read_answers`."""
    if lines.empty:
        none = np.zeros(len(findings.table), bool)
        answers = lines.reindex(columns=[*COLUMNS, "line"])
        return Memory(answers, corrections((), panels)[0], none, none, tuple(notes))
    locator = Locator(panels, findings)
    lines = locator.place(lines)
    typed = (lines["answer"] != "") | lines["corrected"].notna() | (lines["comment"] != "")
    answers = _without_repeats(lines[typed])
    rows = list(answers.itertuples())
    about = [None if answer.status == REPLACED else locator.unchanged(answer) for answer in rows]
    status = [_status_alone(answer, cells, locator) for answer, cells in zip(rows, about, strict=True)]
    rivals: dict[tuple[str, int], tuple[Cells, list[Any]]] = {}
    for answer, cells in zip(rows, about, strict=True):
        if cells is not None and status[answer.Index] == APPLIED:
            rivals.setdefault((answer.id, cells.period.max()), (cells, []))[1].append(answer)

    decisions, closing = [], {}
    for (name, _), (cells, group) in rivals.items():
        # An answer from a file takes the place of one that only the log has.
        newest = [answer for answer in group if not answer.status] or group
        agreed = _agreed(newest, total(cells.of(locator.cases)))
        for answer in group:
            status[answer.Index] = REPLACED
        for answer in newest:
            status[answer.Index] = CONFLICT if agreed is None else APPLIED
        if agreed is not None:
            decided, whole = _decided(newest[0], *agreed, cells, locator)
            decisions += decided
            if whole:
                closing[name] = newest[0].line

    counts, impossible = corrections(decisions, panels)
    settled = _wholly_answered([one for one in decisions if one.id not in impossible], panels, findings)
    settled[[line for name, line in closing.items() if name not in impossible]] = True
    answers = _restated(answers, about, locator).assign(status=status)
    answers.loc[answers["id"].isin(impossible) & (answers["status"] == APPLIED), "status"] = CONFLICT
    answers.loc[_overtaken(answers, settled), "status"] = REPLACED
    followed = _followed(lines[~typed], answers, panels, findings)
    return Memory(answers, counts, settled, followed, (*notes, *_notes(answers, impossible)))


def _decided(
    answer: Any, meaning: str, corrected: float, cells: Cells, locator: Locator
) -> tuple[list[Decision], bool]:
    """What an answer about `cells` settles, and whether that is the whole of its line as it is now.

    Nobody has seen the periods that a line has gained since. Only a closure explains more blanks or zeros,
    and a step that is right explains its own going on: an odd report or a new step in it has its own line.
    """
    covered, whole, kind, lasting = [cells], False, answer.kind, False
    if answer.line >= 0:
        kind_now = locator.findings.table["kind"].iat[answer.line]
        kind, lasting = kind or kind_now, bool(locator.findings.table["lasting"].iat[answer.line])
        own, *others = locator.cells_of(answer.line)
        gained = own.of(locator.cases)[own.period > cells.period.max()]
        still_closed = meaning == CLOSED and not (gained > 0).any()
        # A region's line is of one kind whether it passes or lasts, so its length tells which was answered.
        seen_as_step = kind == "shift" or (lasting and len(np.unique(cells.period)) >= FEWEST)
        new_level = kind == kind_now and seen_as_step and meaning == RIGHT and not is_passing(answer.answer)
        whole = not len(gained) or ((still_closed or new_level) and np.isnan(corrected))
        if whole and np.isnan(corrected):
            covered += [own, *others]
    return [
        Decision(answer.id, kind, meaning, corrected, one, locator.expected(one, answer.line), lasting)
        for one in covered
    ], whole


def _overtaken(answers: pd.DataFrame, settled: Bools) -> pd.Series:
    """The answers such as "still checking" whose periods have had a definite answer too."""
    answered_to = answers["end"].where(answers["status"] == APPLIED).groupby(answers["id"]).transform("max")
    known = (answered_to >= answers["end"]) & (answers["end"] >= 0)
    return (answers["status"] == OPEN) & (known | answers["line"].isin(np.flatnonzero(settled)))


def _without_repeats(answers: pd.DataFrame) -> pd.DataFrame:
    """An answer that is read again counts once, as coming from a file if any copy does."""
    same = ["id", *TYPED]
    answers = answers.reset_index(drop=True)
    stored = answers[answers["status"] != ""].drop_duplicates(same, keep="last")
    twin = answers[same].merge(stored, "left", same)
    # A file that has lost its values or its periods is about what it was about when it was first read.
    same_value = np.isclose(answers["reported"], twin["reported"], rtol=0, equal_nan=True)
    lost = (answers["reported"] == NOT_GIVEN) | ((answers["end"] < 0) & same_value)
    lost &= twin["status"].notna()
    for name in answers.columns.difference(["status", "source"]):
        answers.loc[lost, name] = twin[name][lost].astype(answers[name].dtype)
    preference = answers["status"].map({"": 0, REPLACED: 1}).fillna(2)
    preferred = answers.iloc[np.argsort(preference.to_numpy(), kind="stable")]
    return preferred.drop_duplicates([*same, "reported", "last"]).sort_index().reset_index(drop=True)


def _status_alone(answer: Any, cells: Cells | None, locator: Locator) -> str:
    """The status of an answer before it is compared with others to the same line."""
    if answer.status == REPLACED:
        return REPLACED
    pending = meaning_of(answer.answer, answer.corrected) == PENDING
    if pending and (answer.line >= 0 or (cells is not None and locator.in_a_line(cells))):
        return OPEN
    if cells is not None:
        return UNMATCHED if pending else APPLIED
    return CHANGED if answer.line >= 0 or next(locator.candidates(answer), None) else UNMATCHED


def _agreed(answers: Sequence[Any], reported: float) -> tuple[str, float] | None:
    """The meaning and corrected value of answers to one line, or None if they contradict each other."""
    meanings = {meaning_of(answer.answer, answer.corrected) for answer in answers} - {OTHER}
    values = {answer.corrected for answer in answers if not np.isnan(answer.corrected)}
    corrected = next(iter(values), np.nan)
    if len(values) > 1 or (WRONG in meanings and len(meanings) > 1):
        return None
    if meanings == {CLOSED} and corrected == 0 and np.isnan(reported):
        return CLOSED, np.nan
    if values and same_count(corrected, reported):
        return RIGHT, np.nan
    if values and WRONG not in meanings and not np.isnan(reported):
        return None
    return next((meaning for meaning in (WRONG, CLOSED, RIGHT) if meaning in meanings), OTHER), corrected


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
    listed = answers["line"] >= 0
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
    earlier = pd.concat(
        [table[["line", "kind", "at_indicator", "at_unit", "start", "end"]] for table in (blank, answers)]
    )
    followed[earlier["line"][earlier["line"] >= 0]] = True
    placed = earlier[["at_indicator", "at_unit", "start", "end"]].min(axis=1) >= 0
    spans = earlier[placed & ~earlier["kind"].isin(["region", "shift", "swapped"])]
    if len(spans):
        listed = np.zeros((len(panels), *panels[0].shape), bool)
        for _, _, indicator, unit, start, end in spans.itertuples(index=False):
            listed[indicator, unit, start : end + 1] = True
        cells = findings.cells
        touched = cells["finding"][listed[cells["indicator"], cells["unit"], cells["period"]]].to_numpy()
        followed[touched[findings.table["kind"].to_numpy()[touched] != "region"]] = True
    return followed


def _notes(answers: pd.DataFrame, impossible: set[str]) -> Iterator[str]:
    def some(chosen: pd.DataFrame) -> str:
        values = [f" with {value:,.0f}" if not np.isnan(value) else "" for value in chosen["corrected"][:6]]
        said = zip(chosen["answer"], values, chosen["source"], strict=False)
        return listing((f"{answer!r}{value} ({source})" for answer, value, source in said), 4)

    unused = answers[answers["status"] == CONFLICT].sort_values("id", kind="stable")
    if len(totals := unused[unused["id"].isin(impossible)]):
        yield warning(
            f"The answers for single units do not fit the corrected total of "
            f"{counted(totals['id'].nunique(), 'line')}: {some(totals)}. "
            "The units' answers are used. The total is not, and its line stays on the list."
        )
    if len(clashing := unused[~unused["id"].isin(impossible)]):
        yield warning(
            f"Answers contradict each other, or their corrected value, for "
            f"{counted(clashing['id'].nunique(), 'line')}: {some(clashing)}. "
            "None of these is used, and the lines stay on the list until the answers agree."
        )
    waiting = answers[answers["status"] == OPEN]
    asks = np.array([is_question(answer) for answer in waiting["answer"]], bool)
    if len(unsure := waiting[asks | waiting["corrected"].notna()]):
        yield warning(
            f"Doubt in {counted(len(unsure), 'answer')}: {some(unsure)}. Those lines stay on the list, and "
            "no corrected value of theirs is used, until the answer is definite, such as 'wrong'."
        )
    applied = answers[answers["status"] == APPLIED]
    meanings = map(meaning_of, applied["answer"], applied["corrected"])
    if len(free := applied[np.array([meaning == OTHER for meaning in meanings], bool)]):
        yield warning(
            f"Free text in {counted(len(free), 'answer')}: {some(free)}. Those lines leave the list, but the "
            f"totals treat them as unanswered. The totals understand {', '.join(CHOICES[:-1])}."
        )
    if len(adrift := answers[answers["status"] == UNMATCHED]):
        yield detail(
            f"No finding here matches {counted(len(adrift), 'answer')}, which the log keeps: {some(adrift)}."
        )
