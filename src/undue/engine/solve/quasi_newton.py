"""Maximise a likelihood of a few parameters from its value and gradient.

The information comes from differences of the gradient, and is kept up by the BFGS formula for as long as the
steps shrink quickly (Nocedal and Wright 2006). Parameters should be of the order of 1.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Floats, Ints

Objective = Callable[[Floats], tuple[Floats, Floats]]  # (m, q) -> values (m,) and gradients (m, q)

MOST_STEPS = 200
TOLERANCE = 1e-9  # standard errors from the maximum
ROUNDING = 1e-4  # within this many, steps that have stopped shrinking are rounding noise
FLAT = 1e-10  # of the largest curvature
ZERO = 1e-5
SHORT = 1e-3  # of a parameter's size: the longest step that can be the last
LARGEST = 1e7


class Maximum(NamedTuple):
    parameters: Floats
    converged: bool


def information_at(
    objective: Objective, at: Floats, axes: Ints | None = None, slope: Floats | None = None
) -> Floats:
    """Minus the second derivatives on these axes: by central differences, or forward from a known `slope`."""
    axes = np.arange(len(at)) if axes is None else axes
    spacing = (2e-5 if slope is None else 1e-6) * _size(at)[axes, None]
    steps = np.eye(len(at))[axes] * spacing
    if slope is None:
        ahead, behind = np.split(objective(at + np.vstack([steps, -steps]))[1], 2)
        differences = (behind - ahead) / (2 * spacing)
    else:
        differences = (slope - objective(at + steps)[1]) / spacing
    return (differences[:, axes] + differences[:, axes].T) / 2


def maximise(
    objective: Objective, start: Floats, folds: Sequence[Ints], information: Floats | None = None
) -> Maximum:
    """A fold is a set of parameters whose sign does not matter, so that 0 is a peak or a saddle."""
    for _ in range(len(folds) + 2):
        at, converged = _ascend(objective, start, information)
        at = snapped(at, folds)
        near_zero = zero_axes(at * (np.abs(at) > SHORT), folds)  # steps away from a saddle start short
        if not converged or (higher := _off_saddle(objective, at, near_zero)) is None:
            return Maximum(at, converged)
        start, information = higher, None
    return Maximum(start, False)


def snapped(parameters: Floats, folds: Sequence[Ints]) -> Floats:
    """With exact zeros for each fold that has all but vanished: (..., q)."""
    parameters = parameters.copy()
    for fold in folds:
        parameters[..., fold] *= np.abs(parameters[..., fold]).max(axis=-1, keepdims=True) > ZERO
    return parameters


def zero_axes(at: Floats, folds: Sequence[Ints]) -> Ints:
    return np.array([axis for fold in folds if not at[fold].any() for axis in fold], np.intp)


def _size(at: Floats) -> Floats:
    return np.maximum(np.abs(at), 1)


def _one(objective: Objective, at: Floats) -> tuple[float, Floats]:
    value, slope = objective(at[None])
    return float(value[0]) if np.isfinite(slope).all() else np.nan, slope[0]


def _ascend(objective: Objective, at: Floats, information: Floats | None) -> Maximum:
    value, slope = _one(objective, at)
    last, age = np.inf, 1  # the last step's length, and the steps since the information was computed
    for _ in range(MOST_STEPS):
        if information is None:
            information, age = information_at(objective, at, slope=slope), 0
        if not (np.isfinite(value) and np.isfinite(information).all() and np.abs(at).max() < LARGEST):
            break
        size = _size(at)
        curvatures, axes = np.linalg.eigh(information * np.outer(size, size))
        curvatures = np.maximum(np.abs(curvatures), FLAT * max(np.abs(curvatures).max(), 1))
        direction = axes @ (axes.T @ (slope * size) / curvatures)
        reach, length = np.abs(direction).max(), np.sqrt(direction @ (slope * size))
        # A likelihood that rises for ever has steps that are short in standard errors, but not in themselves.
        if reach < SHORT and (length < TOLERANCE or (last / 2 < length < ROUNDING and not age)):
            return Maximum(at + direction * size, True)
        step = direction * size * min(1, 0.9 / reach)
        for halvings in range(30):  # noqa: B007
            new_value, new_slope = _one(objective, at + step)
            # Near the peak, the slope tells a better point long after the value has ceased to.
            near = length < 1e-2 and abs(new_slope @ step) < slope @ step and new_value > value - 1e-3
            if near or new_value >= value - 1e-13 * abs(value):
                break
            step = step / 2
        else:
            if not age:
                return Maximum(at, length < ROUNDING)
            information = None
            continue
        slow = halvings > 1 or (length > last / 2 and (age >= len(at) or length < ROUNDING))
        root = axes * np.sqrt(curvatures) / size[:, None]
        information = None if slow else _updated(root @ root.T, step, slope - new_slope)
        at, value, slope, last, age = at + step, new_value, new_slope, length, age + 1
    return Maximum(at, False)


def _updated(information: Floats, step: Floats, fall: Floats) -> Floats | None:
    """BFGS; None where the likelihood is not concave along the step."""
    expected = information @ step
    if not fall @ step > 0.05 * (expected @ step):
        return None
    return (
        information + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)
    )


def _off_saddle(objective: Objective, at: Floats, axes: Ints) -> Floats | None:
    """A higher point, if the likelihood curves upwards from 0 on these axes."""
    if not axes.size:
        return None
    curvatures, directions = np.linalg.eigh(information_at(objective, at, axes))
    if curvatures[0] > -1e-6:
        return None
    points = np.tile(at, (12, 1))
    points[1:, axes] = np.outer(0.4 ** np.arange(11), directions[:, 0])
    best = int(np.nanargmax(objective(points)[0]))
    return points[best] if best else None
