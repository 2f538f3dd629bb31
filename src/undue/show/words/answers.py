"""What has been answered about a line that is still on the list, and why it is back."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from undue.surveillance.quality.answer_notes import PROBLEMS, periods_of
from undue.surveillance.quality.history import APPLIED, CHANGED, REPLACED, WITHDRAWN
from undue.surveillance.screening import Screening

FATES = {CHANGED: "the value has changed since", WITHDRAWN: "withdrawn"}


def earlier_answers(s: Screening) -> pd.Series:
    """By listed line: its own answers, and the corrections to other lines that its total would include."""
    answers, lines = s.memory.answers, s.listed()
    if answers.empty:
        return pd.Series(dtype=object)
    own = answers[answers["status"] != REPLACED]
    corrected = own[(own["status"] == APPLIED) & own["corrected"].notna()].rename(
        columns={"line": "own_line"}
    )
    within = corrected.merge(_ids_within_lines(s), on="id").query("line != own_line")
    shown = pd.concat([own, within])
    said: dict[int, list[Any]] = {}
    for answer in shown[shown["line"].isin(lines.index)].itertuples():
        said.setdefault(answer.line, []).append(answer)
    regional = lines["kind"] == "region"
    return pd.Series({line: _in_words(all_, regional[line]) for line, all_ in said.items()}, dtype=object)


def _ids_within_lines(s: Screening) -> pd.DataFrame:
    """Each `line`, with the `id` of each answer that sets any of its cells."""
    cells, width = s.incidents.cells, s.parts[0].panel.shape[1]
    cells = cells.assign(line=cells["finding"], cell=cells["unit"] * width + cells["period"])
    given = s.memory.corrections.astype({"indicator": np.intp, "cell": np.intp, "id": str})
    return cells.merge(given, on=["indicator", "cell"])[["line", "id"]].drop_duplicates()


def _in_words(answers: list[Any], regional: bool) -> str:
    problems = dict.fromkeys(PROBLEMS[answer.problem] for answer in answers if answer.problem)
    sentences = [" | ".join(_one(answer, regional) for answer in answers)]
    sentences += (f"Not used, because {problem}" for problem in problems)
    if not problems and any(one.status == APPLIED and not np.isnan(one.corrected) for one in answers):
        sentences.append("Corrections stay: include them in any total for this line")
    return ". ".join(sentences) + "."


def _one(answer: Any, regional: bool) -> str:
    value = "" if np.isnan(answer.corrected) else f"{answer.corrected:,.0f}"
    words = ", ".join(filter(None, [answer.answer, value, answer.comment]))
    unit = f"{answer.unit}, " if regional and answer.kind != "region" else ""
    fate = f"; {FATES[answer.status]}" if answer.status in FATES else ""
    return f"{unit}{periods_of(answer)}: {words}{fate}"
