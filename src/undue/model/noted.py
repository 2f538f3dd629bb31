"""The fourth layer of a result: what a reader should know of the data and the fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from undue.engine.arrays import lazy
from undue.errors import in_rows
from undue.model.estimation import refusal_of
from undue.model.first_stage import Strength, notes_on_first_stages, strengths
from undue.model.focus import own_places
from undue.model.focused import FocusedRows
from undue.model.lone_clusters import notes_on_lone_clusters
from undue.model.notes import notes_by_model, notes_on_entangled
from undue.notes import by_importance, prefixed
from undue.terminal import label_text


class NotedRows(FocusedRows):
    @lazy
    def first_stages(self) -> dict[int, Strength]:
        """How strong the instruments are, in each model that has any."""
        return strengths(self.design, self.inference)

    @lazy
    def first_stage_notes(self) -> list[tuple[int, str]]:
        return list(notes_on_first_stages(self.design, self.fit, self.first_stages))

    @lazy
    def model_notes(self) -> list[list[str]]:
        """Those on each model's fit and its errors."""
        notes = notes_by_model(self.design, self.fit.estimates, self.codes, self.status_codes, None)
        focus = own_places(self.design, self.fit, self.focus.columns)
        on_focus = [*self.first_stage_notes, *notes_on_entangled(self.design, self.fit, focus)]
        if self.complete:
            on_focus += notes_on_lone_clusters(self.design, self.fit, self.codes, focus, self.focus.terms)
        for model, note in on_focus:
            notes[model].append(note)
        if self.groups is not None and self.design.kind != "glm":
            for model in np.flatnonzero(~self.fit.estimates.fitted).tolist():
                if self.fit.notes(model):  # it has given its own reason
                    notes[model] = []
                elif reason := refusal_of(self.design.group(model, np.flatnonzero(self.codes == model))):
                    notes[model] = [reason]
        return [
            [*self.fit.notes(model), *self.inference.notes(model), *usual]
            for model, usual in enumerate(notes)
        ]

    @lazy
    def _shared_notes(self) -> list[str]:
        """Those that hold for every group."""
        return [*self.design.notes, *self.notes_on_cutoffs()]

    @lazy
    def notes(self) -> list[str]:
        """Anything about the data or the fit that a reader of the measures should know."""
        if self.groups is None:
            return by_importance([*self._shared_notes, *self.model_notes[0]])
        pairs = zip(self.groups, self.model_notes, strict=True)
        of_groups = (prefixed(f"{label_text(label)}: ", note) for label, notes in pairs for note in notes)
        return by_importance([*self._shared_notes, *self._note_on_ungrouped(), *of_groups])

    def _note_on_ungrouped(self) -> Iterator[str]:
        assert self.codes is not None and self.groups is not None
        if (rows := np.flatnonzero(self.codes < 0)).size:
            names = " or ".join(map(str, self.groups.names))
            yield f"Set aside for a missing {names}, and so in no group: {in_rows(self.index[rows])}."
