"""The notes on answers that are not used as they were typed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import counted, listing
from undue.notes import detail, warning
from undue.surveillance.quality.history import APPLIED, ENDED, OPEN, UNMATCHED
from undue.surveillance.quality.meanings import CHOICES, OTHER, WHOLE_TOTAL, is_question, meaning_of

SHOWN = 4
DISAGREE, OWN_VALUE, NO_FIT, ONE_PART = "disagree", "own value", "no fit", "one part"
# Why an answer is in conflict, and the remedy. The workbook that asks again says the same.
PROBLEMS = {
    DISAGREE: "the answers contradict each other. Answer again",
    OWN_VALUE: "the answer says that the count is right, and the corrected value contradicts it. "
    "Answer 'wrong' with the value, or leave the value out",
    NO_FIT: "the answers for single periods or units do not fit this total, which includes them. "
    "Give another total, or change them where they were typed",
    ONE_PART: "the value looks like the count of one period or unit, and the line covers several. "
    f"Give their total; if this is it, type {WHOLE_TOTAL!r} as the answer",
}


def notes_on(answers: pd.DataFrame) -> Iterator[str]:
    for problem, words in PROBLEMS.items():
        if len(unused := answers[answers["problem"] == problem].sort_values("id", kind="stable")):
            yield warning(
                f"{counted(unused['id'].nunique(), 'line')} kept on the list, because {words}. "
                f"Not used: {_some(unused)}."
            )
    waiting = answers[answers["status"] == OPEN]
    asks = np.array([is_question(answer) for answer in waiting["answer"]], bool)
    if len(unsure := waiting[asks | waiting["corrected"].notna()]):
        yield warning(
            f"Doubt in {counted(len(unsure), 'answer')}: {_some(unsure)}. Those lines stay on the list, and "
            "no corrected value of theirs is used, until the answer is definite, such as 'wrong'."
        )
    applied = answers[answers["status"] == APPLIED]
    meanings = map(meaning_of, applied["answer"], applied["corrected"])
    if len(free := applied[np.array([meaning == OTHER for meaning in meanings], bool)]):
        yield warning(
            f"Free text in {counted(len(free), 'answer')}: {_some(free)}. Those lines leave the list, but "
            f"the totals treat them as unanswered. The totals understand {', '.join(CHOICES[:-1])}."
        )
    said_again = answers.groupby(["id", "answer", "corrected"], dropna=False).ngroup()
    ended = (answers["was"] == APPLIED) & answers["status"].isin(ENDED)
    if len(dropped := answers[ended & ~said_again.isin(said_again[applied.index])]):
        yield warning(
            f"{counted(len(dropped), 'answer')} changed or cleared since the last run, and no longer used: "
            f"{_some(dropped)}."
        )
    if len(cleared := applied[applied["blank_in_a_copy"] & ~applied["read_again"]]):
        yield warning(
            f"{counted(len(cleared), 'answer')} still in use, though blank in another copy of the workbook, "
            f"which may be from before it was typed: {_some(cleared)}. "
            "To take one back, type 'still checking'."
        )
    if len(adrift := answers[answers["status"] == UNMATCHED]):
        yield detail(
            f"No finding here matches {counted(len(adrift), 'answer')}, which the log keeps: {_some(adrift)}."
        )


def periods_of(answer: Any) -> str:
    return str(answer.first if answer.last in ("", answer.first) else f"{answer.first} to {answer.last}")


def _some(answers: pd.DataFrame) -> str:
    return listing(map(_described, answers.itertuples()), SHOWN)


def _described(answer: Any) -> str:
    value = "" if np.isnan(answer.corrected) else f"{answer.corrected:,.0f}"
    said = " with ".join(filter(None, [answer.answer and repr(answer.answer), value])) or "a comment"
    names = [name for name in (answer.unit, answer.region) if not pd.isna(name) and name != ""]
    place = f" for {names[0]} in {periods_of(answer)}" if names else ""
    return f"{said}{place} ({answer.source})"
