"""The options that say what is asked of a model: its kind of errors, and its focus."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undue.model.design import Design
from undue.model.diagnostics import group_codes
from undue.model.error_choice import CLASSICAL, Convention, Errors, choose_errors
from undue.model.validate import prepare

if TYPE_CHECKING:
    import pandas as pd


class Question(NamedTuple):
    """As the user gave them."""

    errors: Any = None
    cluster: Any = None
    strata: Any = None
    is_survey: bool = False  # the design's weights are sampling weights
    is_weighted: bool = False  # prior weights were given
    focus: Any = None

    def errors_with(self, clusters: pd.DataFrame | None, strata: pd.DataFrame | None) -> Errors:
        """Given the columns that `cluster` and `strata` name."""
        if self.errors is None and clusters is None and strata is None and not self.is_survey:
            return CLASSICAL
        columns = ({} if table is None else dict(table.items()) for table in (clusters, strata))
        return choose_errors(self.errors, next(columns), next(columns), self.is_survey, self.is_weighted)


PLAIN = Question()
AS_COXPH = Convention(cluster_factor=False, size_factor=False, reference="normal")


def with_question(design: Design, errors: Errors, focus: Any, mean_weight: float | None = None) -> Design:
    """Sampling weights are scaled to a mean of 1 in each model, so that their unit changes no measure.

    `mean_weight` is the whole table's, where these are only some of its rows.
    """
    if errors is design.errors is CLASSICAL and focus is design.focus is None:
        return design
    if np.iterable(focus) and not isinstance(focus, str):
        focus = list(focus) or None
    if design.time is not None and errors.kind == "clustered":
        errors = replace(errors, convention=AS_COXPH)
    if design.time is not None and errors.kind == "survey":
        errors = replace(errors, convention=Convention(reference="normal"))  # as `svycoxph`
    design = replace(design, errors=errors, focus=focus)
    if errors.kind != "survey":
        return design
    weights = design.weights
    assert weights is not None
    codes = None if design.by is None else group_codes(design.by)[0]
    design = replace(design, errors=replace(errors, sampled=~np.isnan(weights)).in_domains(codes))
    if mean_weight is not None:
        return replace(design, weights=weights / mean_weight)
    taken = prepare(design.with_x_named()).weights
    assert taken is not None
    models = np.zeros(len(weights), np.intp) if codes is None else codes + 1
    sums, counts = np.bincount(models, np.where(taken > 0, weights, 0)), np.bincount(models, taken > 0)
    return replace(design, weights=weights / np.where(counts > 0, sums / np.maximum(counts, 1), 1)[models])
