"""The coefficients without each set of rows, where some of them may not survive the deletion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, place_in_run, rows_by_code
from undue.engine.estimators.capabilities import HasSubmodels, Nested
from undue.engine.estimators.interface import Deletion, Fitted, Status


class SetDeletion(NamedTuple):
    fit: Fitted
    sets: Ints  # each row's, or -1
    models: Ints  # each set's
    deletion: Deletion
    nested: Nested

    @property
    def lost(self) -> Bools:
        return self.nested.lost

    def distances(self) -> Floats:
        """Cook's, over the coefficients that are not nested in the sets: as if those were absorbed."""
        estimates, distances = self.fit.estimates, self.deletion.cooks_d.copy()
        for model in np.unique(self.nested.models):
            axes, rank = self.nested.axes[self.nested.models == model], estimates.rank[model]
            if len(axes) < rank:  # or else the model is only the sets' own coefficients
                own = np.flatnonzero((self.models == model) & np.isfinite(distances))
                along = np.nan_to_num(self.deletion.dfbeta[own]) @ axes.T
                rest = distances[own] * rank - np.vecdot(along, along) / estimates.dispersion[model]
                distances[own] = np.maximum(rest, 0) / (rank - len(axes))
        return distances

    def changes(self) -> Floats:
        """dfbeta, with NaN for only those coefficients that have no finite estimate without the set."""
        changes = np.where(self.lost, np.nan, self.deletion.dfbeta)
        unsettled = np.flatnonzero(self.deletion.status == Status.NO_REFIT)
        for sets, models in one_of_each_model(unsettled, self.models):
            changes[sets] = change_by_refit(self.fit, np.flatnonzero(np.isin(self.sets, sets)), models)
        return changes


def delete_sets(fit: Fitted, sets: Ints, models: Ints) -> SetDeletion:
    deletion = fit.without(sets)
    if isinstance(fit, HasSubmodels):
        return SetDeletion(fit, sets, models, deletion, fit.nested_in(sets, models))
    lost = np.isnan(deletion.dfbeta) & ~np.isnan(fit.estimates.coef[models])
    lost[deletion.status != Status.OK] = False
    return SetDeletion(fit, sets, models, deletion, Nested(lost, models[:0], deletion.dfbeta[:0]))


def one_of_each_model(waiting: Ints, owners: Ints | None) -> Iterator[tuple[Ints, Ints]]:
    """Rows or sets in turns, with their models. The models share no rows, so one refit serves a turn."""
    models = np.zeros_like(waiting) if owners is None else owners[waiting]
    order = np.argsort(models, kind="stable")
    for turn in rows_by_code(place_in_run(models[order])):
        yield waiting[order[turn]], models[order[turn]]


def change_by_refit(fit: Fitted, rows: Ints, model: int | Ints) -> Floats:
    """Where deleting these rows sends some coefficients to infinity, the others still have a limit."""
    return fit.refit(rows).dfbeta_from(fit)[model]
