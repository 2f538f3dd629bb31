"""The third layer of a result: its standard errors, its focus, and each row's distance in those."""

from __future__ import annotations

import numpy as np

from undue.engine.arrays import Floats, lazy
from undue.engine.estimators.interface import Status
from undue.model.flagged import FlaggedRows
from undue.model.focus import Focus, FocusDistance, focus_of, own_places
from undue.model.inference import Inference
from undue.model.set_deletion import change_by_refit, one_of_each_model


class FocusedRows(FlaggedRows):
    complete = True  # or else these are only some rows of a partitioned table: see `excerpt`

    @lazy
    def inference(self) -> Inference:
        """The standard errors, tests and intervals, under the model's own kind of errors."""
        return Inference(self.fit, self.design.errors, self.codes)

    @lazy
    def focus(self) -> Focus:
        """The terms that the question is about: by default, all but the intercept and large factors."""
        return focus_of(self.design, self.fit)

    @lazy
    def focus_distance(self) -> FocusDistance:
        return FocusDistance(self.inference.covariance, own_places(self.design, self.fit, self.focus.columns))

    def _focus_distance_in(self, model: int, changes: Floats) -> Floats:
        return self.focus_distance(changes, np.full(len(changes), model))

    @lazy
    def cooks_d_focus(self) -> Floats:
        """Cook's distance for the focus alone, in the chosen covariance."""
        few = None if self.fit.tabled_columns is None else self.focus_distance.columns
        distances = self.focus_distance(self.measure_at("dfbeta", columns=few), self.codes)
        unsettled = np.flatnonzero(self.status_codes == Status.NO_REFIT)
        distances[unsettled] = np.inf
        # A row that sends only a control's dummy to infinity still moves the focus by a finite amount.
        if self.complete and len(self.focus.columns) + 1 < len(self.design.columns):
            own = None if self.codes is None else self.codes[unsettled]
            distances[unsettled] = self.focus_distance(self.fit.known_limits(unsettled), own)
            unsettled = unsettled[np.isnan(distances[unsettled])]
            for rows, models in one_of_each_model(unsettled, self.codes):
                changes = change_by_refit(self.fit, rows, models)
                distances[rows] = np.fmin(self.focus_distance(changes, models), np.inf)
        distances.setflags(write=False)
        return distances
