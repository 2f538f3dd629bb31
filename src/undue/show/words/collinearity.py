"""Collinearity in words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from undue.analysis.collinearity import CONCERNING, SERIOUS, Collinearity, Inflation
from undue.analysis.symptoms import Symptoms
from undue.display import Block
from undue.show.words.common import Sentences, named, p_text, shown
from undue.terminal import number

HIGH_CONDITION = 30  # Belsley, Kuh and Welsch's
MOST_NAMED = 4  # terms for each symptom
UNHARMED = (
    "Fitted values and predictions within the data are unharmed. To interpret these coefficients, "
    "combine the overlapping predictors or keep one of them."
)


def sentences(found: Inflation) -> Sentences:
    yield from _inflation(found.table, found.partly_aliased)
    if not isinstance(found, Collinearity):
        return
    yield from (("symptom", text) for text in _symptoms(found.effects))
    yield _condition(found.conditions, found.condition_number)
    if not {"serious", "concerning"}.isdisjoint(found.table["level"].tolist()):
        yield "note", UNHARMED
    if not found.has_intercept:
        yield "note", "The model has no intercept, so the VIFs are not centred and may mean little."


def _symptoms(found: Symptoms) -> Iterator[str]:
    if found.p_together is not None:
        yield (
            f"The predictors are significant together ({p_text(found.p_together)}) and no coefficient is by "
            "itself: they overlap too much for any one to take the credit."
        )
    if flips := [f"{name} ({number(a)} alone, {number(b)} in the model)" for name, a, b in found.flips]:
        yield f"The sign flips between a predictor alone and in the model: {named(flips, MOST_NAMED)}."
    if swings := [f"{name} ({p_text(a)} first, {p_text(b)} last)" for name, a, b in found.swings]:
        yield f"A sequential ANOVA's verdict changes with the order of terms: {named(swings, MOST_NAMED)}."


def _inflation(table: pd.DataFrame, partly_aliased: Sequence[str]) -> Iterator[str]:
    levels, vif, centred = (table[name].to_numpy() for name in ("level", "vif", "vif_centred"))
    widening, kinds = table["sqrt_vif"].to_numpy(), np.where(table["df"].to_numpy() > 1, "GVIF", "VIF")
    order = np.argsort(-widening, kind="stable")
    at = {
        level: order[levels[order] == level] for level in ("serious", "concerning", "structural", "aliased")
    }
    if aliased := [*table.index[at["aliased"]], *partly_aliased]:
        yield f"Other columns determine these exactly, so they are aliased: {named(aliased)}."
        yield "The VIFs are of the columns that remain."
    for level, cutoff in (("serious", SERIOUS), ("concerning", CONCERNING)):
        if at[level].size:
            these = named(
                f"{table.index[i]} ({kinds[i]} {number(vif[i])}"
                + (f", or {number(centred[i])} centred)" if centred[i] < 0.9 * vif[i] else ")")
                for i in at[level]
            )
            yield (
                f"Collinearity is {level} (VIF above {cutoff}) in {these}: it widens "
                f"{'their standard errors up to' if len(at[level]) > 1 else 'its standard error'} "
                f"{number(widening[at[level][0]], 2)} times."
            )
    if at["structural"].size:
        these = named(
            f"{table.index[i]} from {number(vif[i])} to {number(centred[i])}" for i in at["structural"]
        )
        yield "Some inflation comes only from powers and interactions, and is harmless."
        yield f"Centring takes the VIF of {these}."
    if aliased or any(map(len, at.values())):
        return
    if len(table) < 2:
        yield "The model has fewer than two terms, so none can overlap with another."
    else:
        measure = "VIF, or GVIF^(1/df)," if (vif > CONCERNING).any() else "VIF"
        yield f"No term has a {measure} above {CONCERNING}: the predictors overlap little."


def _condition(conditions: pd.DataFrame, largest: float) -> str:
    sentence = f"The condition number is {number(largest)}"
    if largest <= HIGH_CONDITION:
        return f"{sentence}."
    tied = conditions.columns[1:][conditions.to_numpy()[-1, 1:] > 0.5]
    through = f", mainly through {named(tied)}" if len(tied) > 1 else ""
    return f"{sentence}, above {HIGH_CONDITION}{through}."


def details(found: Inflation) -> Iterator[Block]:
    table = found.table.sort_values("sqrt_vif", ascending=False, kind="stable")
    yield from shown(
        table.drop(columns="vif_centred") if table["vif"].equals(table["vif_centred"]) else table
    )
