"""From a name that a user gives to the columns of the design and the values to draw them along."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from undue.analysis.result import once_per_result
from undue.engine.arrays import Floats
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.errors import InputError, unknown
from undue.files.tables import find_column
from undue.model.diagnostics import Diagnostics
from undue.model.select import coefficient_of, columns_of, term_of
from undue.show.plot.style import name_ticks
from undue.show.plot.subject import SEED, ranking
from undue.terminal import label_text

MOST_TICKS = 12


class Axis(NamedTuple):
    """A value for each row; for a factor, its place among `levels`."""

    values: Floats
    name: str
    levels: Sequence[object] | None = None

    def spread(self, ax: Axes) -> Floats:
        """Where to draw each row. A factor's rows fan out about their level, which is named on the axis."""
        if self.levels is None:
            return self.values
        shown = range(0, len(self.levels), -(-len(self.levels) // MOST_TICKS))
        names = [label_text(self.levels[at]) for at in shown]
        name_ticks(ax.xaxis, shown, names, 14)
        if len(names) * max(map(len, names)) > 44:
            for text in ax.get_xticklabels():
                text.set(rotation=35, ha="right", rotation_mode="anchor")
        return self.values + np.random.default_rng(SEED).uniform(-0.18, 0.18, len(self.values))


class Effect(NamedTuple):
    """The columns that one predictor gives, such as x and its square, and what they run along."""

    columns: list[int]
    axis: Axis


@once_per_result
def by_sway(d: Diagnostics) -> list[int]:
    """The estimated coefficients but the intercept, from the one that a single row moves most.

    A focus that the user chose comes first.
    """
    estimated = np.array(np.isfinite(d.fit.estimates.coef).any(axis=0))
    estimated[d.require(HasLinearPredictor, "A plot of effects").constant_columns()] = False
    sway, few = np.zeros(len(estimated)), d.fit.tabled_columns
    pulls = abs(d.measure_at("dfbetas", ranking(d), few))
    sway[slice(None) if few is None else few] = np.fmax.reduce(pulls, axis=0, initial=0)
    # Each level of a large factor rests on a few rows, which is no news and makes a poor picture.
    for term, columns in (d.design.terms or {}).items():
        if d.groups is None and term in d.design.factors and len(columns) > MOST_TICKS:
            sway[list(columns)] = -1 / (1 + sway[list(columns)])
    aside = ~np.isin(np.arange(len(sway)), d.focus.columns) & (d.focus.chosen and d.groups is None)
    return [j for j in np.lexsort((-sway, aside)).tolist() if estimated[j]]


def column_of(d: Diagnostics, term: str | None) -> int | None:
    """A coefficient's place. By default, that of the one that a single row moves most, if there is any."""
    if term is None:
        return next(iter(by_sway(d)), None)
    place = coefficient_of(d.design, term)
    if not np.isfinite(d.fit.estimates.coef[0, place]):
        raise InputError(f"{term!r} has no estimate, so it cannot be drawn. The result's notes say why.")
    return place


def effect_of(d: Diagnostics, name: str | None) -> Effect | None:
    """The effect that a coefficient, a term or a variable belongs to."""
    design = d.design
    terms, reads = design.terms or {}, design.term_variables or {}
    of_term = name is not None and name not in design.columns
    if (column := columns_of(design, str(name))[0] if of_term else column_of(d, name)) is None:
        return None
    term = term_of(design, column)
    if not d.fit.used.any():
        return None
    if term is not None and term in design.factors:
        return Effect(list(terms[term]), _axis(design.factors[term], term))
    if term is not None and len(reads.get(term, ())) == 1 and design.data is not None:
        columns = [j for other in terms if reads.get(other) == reads[term] for j in terms[other]]
        if len(columns) > 1:
            return Effect(columns, _axis(design.data[reads[term][0]], str(reads[term][0])))
    return Effect([column], Axis(design.x[:, column], design.columns[column]))


def predictor_axis(d: Diagnostics, name: str) -> Axis:
    """A factor, a column of the design, or any column of the data."""
    d.check_unchanged()
    design = d.design
    for factor in name, f"C({name})":
        if factor in design.factors:
            return _axis(design.factors[factor], name)
    if name in design.columns:
        values, _ = design.by_term(design.x, d.codes, np.array([list(design.columns).index(name)]))
        return Axis(values[:, 0], name)
    if design.data is None:
        raise unknown("predictor", name, design.columns)
    return _axis(design.data[find_column(design.data, name)], name)


def _axis(values: Any, name: str) -> Axis:
    column = pd.Series(values)
    if column.dtype.kind in "iuf":
        return Axis(column.to_numpy(float, na_value=np.nan), name)
    if column.dtype.kind == "M":
        years = column.dt.year + (column.dt.day_of_year - 1 + column.dt.hour / 24) / (
            365 + column.dt.is_leap_year
        )
        return Axis(years.to_numpy(float, na_value=np.nan), f"{name} (year)")
    codes, levels = pd.factorize(column, sort=True)
    return Axis(np.where(codes < 0, np.nan, codes), name, list(levels) or [""])


def distinct_effects(d: Diagnostics, most: int) -> list[str]:
    """The names of the effects that single rows move most, in the model's order."""
    found: dict[int, str] = {}
    covered: set[int] = set()
    for column in by_sway(d):
        if column not in covered and len(found) < most and (effect := effect_of(d, d.design.columns[column])):
            covered.update(effect.columns)
            found[column] = effect.axis.name
    return [found[column] for column in sorted(found)]
