"""What the plots of a regression need to know of it: names, rules, and which rows matter most."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from undue.analysis.result import largest, once_per_result, require
from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.interface import Fitted
from undue.errors import InputError, UnsupportedError, counted
from undue.model.cutoffs import RAW_RESIDUAL
from undue.model.diagnostics import MOST_INFLUENTIAL, Diagnostics
from undue.model.ranking import ranking_of
from undue.model.status import EXACT_FIT
from undue.show.plot.style import short
from undue.terminal import label_text, number

Rows = Hashable | Iterable[Hashable]

SEED = 7_352_914  # not one that simulated data is likely to share
TOP = 1000  # rows that no thinning removes


def checked(d: object) -> Diagnostics:
    result = require(d, Diagnostics, "undue.diagnose or undue.from_*")
    if not hasattr(result, "design"):  # its rows are not in memory
        result.require(Fitted, "A plot")
    return result


@once_per_result
def ranking(d: Diagnostics) -> Ints:
    """The most influential rows, in order, with those past the cut-off first: groups differ in theirs."""
    return _in_order(d, d.cooks_d, d.flags["cooks_d"])


@once_per_result
def rows_to_check(d: Diagnostics) -> Ints:
    """The same, but by their effect on the focus where that leaves terms out."""
    by_focus, distances, past = ranking_of(d)
    return _in_order(d, distances, past) if by_focus else ranking(d)


def _in_order(d: Diagnostics, distances: Floats, past: Bools) -> Ints:
    most = TOP if d.complete else MOST_INFLUENTIAL
    flagged = largest(np.where(past, distances, np.nan), most)
    if len(flagged) == most:
        return flagged
    return np.append(flagged, largest(np.where(past, np.nan, distances), most - len(flagged)))


def influential(d: Diagnostics, count: int) -> Ints:
    top = ranking(d)[:count]
    return top[d.flags["cooks_d"][top]]


def row_names(d: Diagnostics, rows: Ints) -> list[str]:
    return [bare_label(label) for label in d.index[rows]]


def point_names(d: Diagnostics, rows: Ints) -> list[str]:
    """In a plot of several models' rows, each name ends with its group."""
    names = row_names(d, rows)
    if d.design.by is None:
        return names
    groups = d.design.by.iloc[rows].itertuples(index=False, name=None)
    return [f"{name} ({bare_label(group)})" for name, group in zip(names, groups, strict=True)]


def bare_label(label: object) -> str:
    """Without the brackets and commas of a label in several parts."""
    return " ".join(map(bare_label, label)) if isinstance(label, tuple) else label_text(label)


def row_words(labels: Sequence[object]) -> str:
    """'row 4', 'Knock Hill' or '3 rows'."""
    if len(labels) != 1:
        return counted(len(labels), "row")
    name = bare_label(labels[0])
    return f"row {name}" if name.isdigit() else short(name)


def limit_range(d: Diagnostics, measure: str) -> tuple[float, float] | None:
    """The least and greatest cut-off over the models that were fitted, if the measure has a rule."""
    if measure not in d.rules:
        return None
    limits = d.limits[measure][d.fit.estimates.fitted]
    limits = limits[np.isfinite(limits)]
    return (float(limits.min()), float(limits.max())) if len(limits) else None


def cutoff_name(d: Diagnostics, measure: str) -> str:
    """Such as '4/n'."""
    cutoff = d.rules[measure].cutoff
    if cutoff == RAW_RESIDUAL:
        return "2 SD of the raw residuals"
    return (
        cutoff.replace("sqrt(n)", "sqrtn").replace("sqrt", "√") if isinstance(cutoff, str) else f"{cutoff:g}"
    )


def cutoff_sign(d: Diagnostics, measure: str) -> str:
    """What goes before a cut-off that applies on both sides."""
    centre = d.fit.measures[measure].centre
    return "" if centre is None else f"{centre:g} ± " if centre else "±"


def cutoff_text(d: Diagnostics, measure: str) -> str:
    """Such as '4/n = 0.114', or '±2/√n = ±0.338'."""
    sign, cutoff, limits = cutoff_sign(d, measure), d.rules[measure].cutoff, limit_range(d, measure)
    name = sign + cutoff_name(d, measure)
    if limits is None or not isinstance(cutoff, str) or cutoff == RAW_RESIDUAL:
        return name
    return f"{name} = {sign}{' to '.join(dict.fromkeys(map(number, limits)))}"


def one_model(d: Diagnostics) -> tuple[Diagnostics, str]:
    """A single model and a suffix for titles: of a `by=` result, the group with the most influential row."""
    return (d, "") if checked(d).groups is None else _leading_group(d)


@once_per_result
def _leading_group(d: Diagnostics) -> tuple[Diagnostics, str]:
    assert d.codes is not None
    codes = np.append(d.codes[ranking(d)[:1]], np.flatnonzero(d.fit.estimates.fitted))
    if not len(codes):
        raise InputError(
            "No group could be fitted, so there is no model to draw. The result's notes say why."
        )
    return group_of(d, codes[0])


def group_of(d: Diagnostics, code: int) -> tuple[Diagnostics, str]:
    assert d.groups is not None
    return d.group(d.groups[code]), f", in {short(bare_label(d.groups[code]))}"


def finite_fit(d: Diagnostics) -> Diagnostics:
    """The same fit with every coefficient finite: separated rows, which take no part, are given no weight."""
    d.check_unchanged()
    if not d.fit.estimates.infinite.any():
        return d
    if not d.complete:
        raise UnsupportedError("This plot of a fit with an infinite coefficient needs the table in memory.")
    return d.without(np.flatnonzero(~d.fit.used))


def why_empty(d: Diagnostics) -> str:
    if d.fit.estimates.exact_fit.any():
        return EXACT_FIT
    return "No row has this measure: there is no fit, or too few rows are left once one is deleted."
