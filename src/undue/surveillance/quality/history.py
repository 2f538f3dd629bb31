"""The answers in the files against those in the log: which are new, which were read before, and which edited.

An answer is known by what was typed and by the line that it was typed beside, not by its file. So a copy of a
workbook says nothing new, and the same word in a workbook that asks again is a new answer.
"""

from __future__ import annotations

import re
from pathlib import PurePath

import numpy as np
import pandas as pd

from undue.files.answers import NOT_GIVEN, TYPED, WORKBOOKS

APPLIED, OPEN, CHANGED, CONFLICT, REPLACED, WITHDRAWN, UNMATCHED = (
    "applied", "open", "changed", "conflict", "replaced", "withdrawn", "unmatched",
)  # fmt: skip
ENDED = (REPLACED, WITHDRAWN)
NEW = ""  # the status of a line that comes from a file and not from the log
IDENTITY = ["id", "reported", "last", "earlier", *TYPED]


def is_typed(lines: pd.DataFrame) -> pd.Series:
    return (lines["answer"] != "") | lines["corrected"].notna() | (lines["comment"] != "")


def distinct_answers(lines: pd.DataFrame) -> pd.DataFrame:
    """Each answer among the placed `lines` once, the logged ones first.

    `was` is its status in the log, and so is `status` unless an edit has ended it. `read_again` says that a
    file still holds it, and `blank_in_a_copy` that another file of the same name lacks it.
    """
    answers = _with_lost_values(lines[is_typed(lines)].reset_index(drop=True))
    answers["key"] = answers.groupby(IDENTITY, dropna=False).ngroup()
    answers["was"] = answers["status"]
    read, logged = answers[answers["status"] == NEW], answers[answers["status"] != NEW]
    # Of two logs, the one in which an answer has ended is the later.
    logged = logged.sort_values("status", key=lambda status: ~status.isin(ENDED), kind="stable")
    logged = logged.drop_duplicates("key").sort_index()

    in_its_file = _pairs(logged, "file", "key").isin(_pairs(read, "file", "key"))
    typed_back = in_its_file & (logged["status"] == WITHDRAWN)
    new = read[~read["key"].isin(logged["key"][~typed_back])].drop_duplicates("key")

    # A blank withdraws an answer only in the very file that gave it, since the copy that was sent is blank.
    rows, waiting = lines[lines["status"] == NEW], lines[lines["status"] == OPEN]
    edited = _has_row_in(logged, rows, "file", waiting) & ~in_its_file
    sent_again = _has_row_in(_with_names(logged), _with_names(new), "name", waiting)
    ended = logged["status"].isin(ENDED)
    logged["status"] = logged["status"].mask(sent_again & ~ended, REPLACED).mask(edited, WITHDRAWN)

    # An answer follows a file that has moved.
    now_in = logged["key"].map(read.drop_duplicates("key").set_index("key")["file"])
    moved = now_in.notna() & ~in_its_file & ~logged["status"].isin(ENDED)
    logged["file"] = logged["file"].mask(moved, now_in)
    # The workbooks that a run writes are blank until someone types into them.
    sent = [file for file in rows["file"].unique() if PurePath(file).parent.name == WORKBOOKS]
    blanks = _with_names(rows[~is_typed(rows) & ~rows["file"].isin(sent)])
    logged["blank_in_a_copy"] = _has_row_in(_with_names(logged), blanks, "name", waiting)
    answers = pd.concat([logged[~typed_back], new.assign(blank_in_a_copy=False)], ignore_index=True)
    return answers.assign(read_again=answers["key"].isin(read["key"]))


def _with_lost_values(answers: pd.DataFrame) -> pd.DataFrame:
    """A file that has lost its values or its periods is about what it was about when it was first read."""
    same = ["id", "earlier", *TYPED]
    stored = answers[answers["status"] != NEW].drop_duplicates(same, keep="last")
    twin = answers[same].merge(stored, "left", same)
    lost = (answers["reported"] == NOT_GIVEN) | (
        (answers["end"] < 0) & _same_counts(answers["reported"], twin["reported"])
    )
    lost &= twin["status"].notna()
    for name in answers.columns.difference(["status", "source", "file"]):
        answers.loc[lost, name] = twin[name][lost].astype(answers[name].dtype)
    return answers


def _has_row_in(logged: pd.DataFrame, rows: pd.DataFrame, place: str, waiting: pd.DataFrame) -> pd.Series:
    """The logged answers whose own row is among `rows`, with the same value in the column `place`.

    A line that has grown or changed keeps its id, but is another row. A row that has lost its periods is
    taken to be the longest line of that id that is `waiting` in the log.
    """
    on = [place, "id", "earlier"]
    pairs = logged[logged[place] != ""].reset_index(names="at").merge(rows, on=on, suffixes=("", "_now"))
    asked_to = waiting.groupby("id")["end"].max().reindex(pairs["id"]).set_axis(pairs.index)
    same_end = (pairs["end_now"] == pairs["end"]) | ((pairs["end_now"] < 0) & ~(asked_to > pairs["end"]))
    same_value = (pairs["reported_now"] == NOT_GIVEN) | _same_counts(pairs["reported_now"], pairs["reported"])
    return pd.Series(logged.index.isin(pairs["at"][same_end & same_value]), logged.index)


def _same_counts(one: pd.Series, other: pd.Series) -> pd.Series:
    return pd.Series(np.isclose(one, other, rtol=0, equal_nan=True), one.index)


def _pairs(table: pd.DataFrame, *names: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[list(names)])


def _with_names(answers: pd.DataFrame) -> pd.DataFrame:
    """A file that is saved a second time gains a number, as in "North (1).xlsx"."""
    names = [re.sub(r" ?\(\d+\)$", "", PurePath(file).stem) for file in answers["file"]]
    return answers.assign(name=pd.Series(names, answers.index, dtype=str))
