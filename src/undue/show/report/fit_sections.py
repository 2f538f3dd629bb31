"""The sections that only some regressions' reports have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from undue.analysis.checks import ModelChecks
from undue.analysis.result import Finding, largest
from undue.display import Block, Table
from undue.model.diagnostics import Diagnostics
from undue.model.first_stage import WEAK
from undue.show.plot.subject import row_names
from undue.show.report.fit_plots import finding_pictures
from undue.show.report.fit_tables import in_words
from undue.show.report.parts import Picture
from undue.show.words import checks
from undue.show.words.common import named
from undue.terminal import number

ADJUSTED = "Each p-value is adjusted for the number of tests."
WEAKENING = 5  # rows listed under the first stage
TITLES = {
    "Collinearity": "Collinearity",
    "Comparison": "Another comparison",
    "Explanation": "One row explained",
    "Groups": "Deleting whole groups",
    "Inflation": "Collinearity",
    "LocalInfluence": "Local influence",
    "Masking": "Rows that hide one another",
    "Outliers": "The outlier test",
    "Overturn": "How few rows overturn it?",
}


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    pictures: Sequence[Picture] = ()
    finding: str = ""  # for the opening of the page


def finding_section(found: Finding) -> Section:
    return Section(
        TITLES.get(type(found).__name__, "More"), in_words(found.blocks()), finding_pictures(found)
    )


def check_section(found: ModelChecks) -> list[Section]:
    """Where any check applies. The page opens with what failed, so that is not said again."""
    if found.lines.empty:
        return []
    blocks = [*checks.details(found), *found.notes] if found.failed else list(found.blocks())
    return [Section("Checks of the model", in_words([*blocks, ADJUSTED]))]


def first_stage_section(d: Diagnostics) -> list[Section]:
    """Of a single model with instruments. With `by`, each group's strength is among the notes."""
    if d.groups is not None or not (notes := [note for _, note in d.first_stage_notes]):
        return []
    design, without, strength = d.design, d.measure("first_stage_f"), d.first_stages[0]
    instruments = [name for name in design.parts["instruments"].columns if name not in design.columns]
    rows = largest(-without, WEAKENING)
    lines = [
        (name, number(without[row]), number(d.cooks_d[row]))
        for name, row in zip(row_names(d, rows), rows, strict=True)
    ]
    blocks: list[Block] = [
        f"Endogenous: {named(design.structure.endogenous)}. Instruments: {named(instruments, 12)}. "
        f"With all rows, the first stage's {strength.text}; below about {WEAK}, the instruments are weak. "
        f"The {strength.classical_name} F falls furthest without these rows:",
        Table(("row", "F without it", "Cook's distance"), lines),
    ]
    return [Section("The first stage", blocks, finding=" ".join(notes))]
