"""Functions that first learn something from a whole column: its mean, its quantiles, a polynomial basis.

Each takes a Sample and returns a function of any stretch of rows. What is learned has one entry per `by`
group. The definitions are R's, so the coefficients are too.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from undue.engine.arrays import Floats, Ints, spans
from undue.engine.run.threads import in_threads
from undue.model.formula.values import (
    ArgumentError,
    Basis,
    is_true,
    items_of,
    number_list,
    one_number,
    whole_number,
)

Groups: TypeAlias = Ints | int  # each row's group; 0 where all rows make one model
Summands: TypeAlias = Callable[[Floats, Groups], Iterable[Floats]]
Transform: TypeAlias = Callable[[Floats, Groups], Floats | Basis]

HIGHEST_DEGREE = 25
MOST_SPLINE_COLUMNS = 500


class Sample(Protocol):
    """The finite values of a function's first argument, wherever they are stored."""

    def means(self, summands: Summands) -> tuple[Floats, Floats]:
        """The count in each group (G,), and the mean of each summand (m, G)."""

    def quantiles(self, shares: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
        """(G, m), of the values from `low` to `high`; R's default definition, which is also NumPy's."""


def _mean(sample: Sample) -> Floats:
    return sample.means(lambda x, g: [x])[1][0]


def _spread(sample: Sample, centre: Floats) -> Floats:
    """Root mean square about `centre`, over n - 1. Zero where the values differ by rounding alone."""
    count, (drift, square) = sample.means(lambda x, g: [x - centre[g], (x - centre[g]) ** 2])
    constant = (square - drift**2 <= 1e-6 * square) & (square <= (1e-9 * centre) ** 2)
    return np.where(constant, 0.0, np.sqrt(square * count / np.maximum(count - 1, 1)))


def _reciprocal(values: Floats) -> Floats:
    """Zero for zero: a group in which a column is constant gets zeros, and the others are still fitted."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values != 0)


@dataclass(frozen=True)
class Summary:
    """A statistic of a column, such as its mean, or a list of them."""

    per_group: Floats  # (G, m)

    def value(self, groups: Groups) -> Floats | float | tuple[float, ...]:
        if len(self.per_group) == 1:
            values = self.per_group[0].tolist()
            return values[0] if len(values) == 1 else tuple(values)
        if isinstance(groups, int) or self.per_group.shape[1] != 1:
            raise ArgumentError("with `by`, breaks and knots cannot come from the data. Give them as numbers")
        return self.per_group[groups, 0]


def scale(sample: Sample, center: object = True, scale: object = True) -> Transform:
    centre = _mean(sample)
    if center is not True:
        centre = np.full_like(centre, one_number(center, "center"))  # FALSE is 0
    if scale is True:
        factor = _reciprocal(_spread(sample, centre))
    else:
        factor = _reciprocal(np.full_like(centre, 1.0 if scale is False else one_number(scale, "scale")))
    return lambda x, g: (x - centre[g]) * factor[g]


def poly(sample: Sample, degree: object = 1, raw: object = False) -> Transform:
    """Orthonormal polynomials, by the three-term recurrence in the standardised values."""
    highest = whole_number(degree, "degree", 1, HIGHEST_DEGREE)
    if is_true(raw, "raw"):
        return lambda x, g: Basis(np.array([x**power for power in range(1, highest + 1)]))
    standardised: Any = scale(sample)
    steps: list[tuple[Floats, Floats]] = []  # each degree's shift and norm

    def recur(x: Floats, g: Groups) -> tuple[Floats, list[Floats], Floats]:
        """The standardised values, the polynomials learned so far, and the next one before it is scaled."""
        z = standardised(x, g)
        done, previous, coming = [], np.ones_like(z), z
        for shift, norm in steps:
            done.append(coming * _reciprocal(norm)[g])
            previous, coming = done[-1], (z - shift[g]) * done[-1] - norm[g] * previous
        return z, done, coming

    def moments(x: Floats, g: Groups) -> list[Floats]:
        z, _, coming = recur(x, g)
        return [coming**2, z * coming**2]

    for _ in range(highest):
        count, (square, moment) = sample.means(moments)
        # With no more distinct values than its degree, a polynomial is rounding noise.
        square = np.where(square > 1e-16, square, 0.0)
        steps.append((moment * _reciprocal(square), np.sqrt(square)))
    unit = _reciprocal(np.sqrt(count))
    return lambda x, g: Basis(np.array(recur(x, g)[1]) * unit[g])


def bs(
    sample: Sample,
    df: object = None,
    knots: object = None,
    degree: object = 3,
    intercept: object = False,
    boundary_knots: object = None,
) -> Transform:
    """B-splines. Beyond the boundary knots, the outermost polynomials continue."""
    power = whole_number(degree, "degree", 1, HIGHEST_DEGREE)
    first = 0 if is_true(intercept, "intercept") else 1
    placed = _knots(sample, df, power + 1 - first, knots, boundary_knots)
    return partial(_in_blocks, lambda x, g: _splines(x, g, placed, power)[first:])


def ns(
    sample: Sample,
    df: object = None,
    knots: object = None,
    intercept: object = False,
    boundary_knots: object = None,
) -> Transform:
    """Natural cubic splines, which are straight beyond the boundary knots."""
    first = 0 if is_true(intercept, "intercept") else 1
    placed = _knots(sample, df, 2 - first, knots, boundary_knots)
    every = np.arange(len(placed))
    curvature = np.stack(
        [_splines(placed[:, end], every, placed, 3, 2)[first:].T for end in (0, -1)], axis=-1
    )
    straight = np.linalg.qr(curvature, mode="complete").Q[..., 2:]  # (G, splines, columns)

    def columns(x: Floats, g: Groups) -> Floats:
        inside = np.clip(x, placed[g, 0], placed[g, -1])
        splines = _splines(inside, g, placed, 3)
        if boundary_knots is not None:
            splines += (x - inside) * _splines(inside, g, placed, 3, 1)
        if isinstance(g, int):
            return straight[g].T @ splines[first:]
        return np.array([np.einsum("sn,ns->n", splines[first:], q[g]) for q in straight.transpose(2, 0, 1)])

    return partial(_in_blocks, columns)


def _in_blocks(columns: Callable[[Floats, Groups], Floats], x: Floats, g: Groups) -> Basis:
    """A spline's many temporary arrays then stay in cache."""
    blocks = list(spans(len(x), 16_384)) or [slice(0, 0)]
    parts = in_threads(lambda rows: columns(x[rows], g if isinstance(g, int) else g[rows]), blocks)
    return Basis(np.concatenate(list(parts), axis=1))


def _knots(sample: Sample, df: object, least_df: int, knots: object, boundary: object) -> Floats:
    """(G, K), ascending, from one boundary to the other."""
    given = np.empty(0) if knots is None else number_list(knots, "knots")
    inner = 0
    if df is not None and knots is None:
        inner = whole_number(df, "df", least_df, MOST_SPLINE_COLUMNS) - least_df
    ends = np.array([-np.inf, np.inf]) if boundary is None else number_list(boundary, "Boundary.knots")
    if len(ends) != 2 or not np.isfinite(given if boundary is None else [*given, *ends]).all():
        raise ArgumentError("knots must be finite, and Boundary.knots must be two of them")
    placed = sample.quantiles(np.linspace(0, 1, inner + 2), *ends)
    if boundary is not None:
        placed[:, [0, -1]] = ends
    low, high = placed[:, :1], placed[:, -1:]
    if knots is not None:
        if len(placed) == 1 and ((given < low) | (given > high)).any():
            raise ArgumentError(f"the knots must lie between {low.item():g} and {high.item():g}")
        return np.hstack([low, np.clip(given, low, high), high])
    # Tied values can put a knot on a boundary. R moves it an eighth of the way to the next knot.
    middle = placed[:, 1:-1]
    for end, side in ((low, 1), (high, -1)):
        gap = np.min(side * (middle - end), axis=1, keepdims=True, where=middle != end, initial=np.inf)
        middle += np.where((middle == end) & np.isfinite(gap), side * gap / 8, 0.0)
    return placed


def _splines(x: Floats, g: Groups, knots: Floats, degree: int, derivative: int = 0) -> Floats:
    """(K + degree - 1, n), by the Cox-de Boor recurrence on the few splines that are not zero at each x."""
    piece = np.zeros(len(x), np.intp)
    for knot in knots[:, 1:-1].T:
        piece += (knot[g] <= x) & (knot < knots[:, -1])[g] | (knot == knots[:, 0])[g]
    padded = np.pad(knots, ((0, 0), (degree, degree)), mode="edge")
    # What depends on the knots alone is worked out for each piece, and then looked up for each row.
    place, flat = g * padded.shape[1] + piece, padded.ravel()
    past = [x - flat[step:].take(place) for step in range(1, 2 * degree + 1)]
    values: Sequence[Any] = [1.0]
    for order in range(1, degree + 1):
        raised: list[Any] = [0.0]
        density = _reciprocal(flat[order:] - flat[:-order])
        for at, value in enumerate(values):
            low, high = degree - order + at, degree + at
            share = value * density[low + 1 :].take(place)
            down, up = (order, order) if order > degree - derivative else (past[high], past[low])
            raised[-1:] = [raised[-1] - down * share, up * share]
        values = raised
    splines = np.zeros((knots.shape[1] + degree - 1, len(x)))
    cells = piece * len(x) + np.arange(len(x))
    for at, value in enumerate(values):
        splines[at:].ravel()[cells] = value
    return splines


def quantile(sample: Sample, probs: object = (0.0, 0.25, 0.5, 0.75, 1.0)) -> Summary:
    shares = items_of(probs)
    if not shares or not all(isinstance(share, float | int) and 0 <= share <= 1 for share in shares):
        raise ArgumentError("probs must be numbers from 0 to 1")
    return Summary(sample.quantiles(np.array(shares, float)))


def equal_breaks(sample: Sample, intervals: object) -> Summary:
    """Those of cut(x, 3): the range in equal parts, with each end moved out by a thousandth of it."""
    count = whole_number(intervals, "the number of intervals", 2, MOST_SPLINE_COLUMNS)
    low, high = sample.quantiles(np.array([0.0, 1.0])).T
    breaks = np.linspace(low, high, count + 1, axis=1)
    breaks[:, 0] -= (high - low) / 1000
    breaks[:, -1] += (high - low) / 1000
    return Summary(breaks)


LEARNED: dict[str, Callable[..., Transform | Summary]] = {
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "scale": scale,
    "center": lambda sample: scale(sample, scale=False),
    "mean": lambda sample: Summary(_mean(sample)[:, None]),
    "sum": lambda sample: Summary(np.multiply(*sample.means(lambda x, g: [x])).T),
    "sd": lambda sample: Summary(_spread(sample, _mean(sample))[:, None]),
    "var": lambda sample: Summary(_spread(sample, _mean(sample))[:, None] ** 2),
    "min": lambda sample: quantile(sample, 0.0),
    "median": lambda sample: quantile(sample, 0.5),
    "max": lambda sample: quantile(sample, 1.0),
    "IQR": lambda sample: Summary(np.diff(sample.quantiles(np.array([0.25, 0.75])))),
    "quantile": quantile,
    "equal breaks": equal_breaks,
}
