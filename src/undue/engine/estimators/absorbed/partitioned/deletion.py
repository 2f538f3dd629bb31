"""What the partitions of a GLM need in order to delete their rows exactly.

That is a polynomial for the whole table's score, and its true value at the largest deletions. As in
`deletion.units`, those are checked from the top down until the polynomial alone is right.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.deletion.units import LEAST_SHIFT, MOST_ROUNDS, PROBES, TOLERANCE, interpolate
from undue.engine.estimators.absorbed.partitioned.newton import Passes
from undue.engine.estimators.absorbed.partitioned.share import Expansion, Share, WholeFit
from undue.engine.estimators.absorbed.partitioned.sums import Panel
from undue.engine.estimators.interface import Deletion

T = TypeVar("T")
Shifts = tuple[Ints, Floats]  # some rows' keys, and their whitened shifts

CUBIC_UP_TO = 10  # global parameters; more get a quadratic


def _on_shares(passes: Passes, whole: WholeFit, job: Callable[[Share], T]) -> list[T]:
    """The job's result for each partition that has a row in the fit."""

    def task(panel: Panel) -> list[T]:
        share = Share(panel, whole)
        return [job(share)] if share.positions.size else []

    return list(chain.from_iterable(passes(task)))


def _shifts_of(passes: Passes, whole: WholeFit, job: Callable[[Share], Shifts]) -> Shifts:
    keys, shifts = zip(*_on_shares(passes, whole, job), strict=True)
    return np.concatenate(keys), np.concatenate(shifts)


def _solved(share: Share, chosen: Bools) -> Shifts:
    rows = np.flatnonzero(chosen)
    if not rows.size:
        return rows, np.zeros((0, len(share.deleter.expansion.root)))
    return share.deleter.keys[rows], share.deleter.shifts(rows)[1]


def _largest(share: Share, done: Ints, count: int) -> Shifts:
    """The largest deletions that are not done, with any that are unsettled."""
    return _top(*_solved(share, ~np.isnan(share.step_factor) & ~np.isin(share.deleter.keys, done)), count)


def _top(keys: Ints, shifts: Floats, count: int) -> Shifts:
    lengths = np.nan_to_num(np.linalg.norm(shifts, axis=1), nan=np.inf)
    order = np.argsort(-lengths)[: count + np.count_nonzero(np.isnan(shifts[:, 0]))]
    return keys[order], shifts[order]


def _again(share: Share, keys: Ints) -> Shifts:
    return _solved(share, np.isin(share.deleter.keys, keys))


def with_deletions(passes: Passes, whole: WholeFit, refit: Callable[[int], Deletion]) -> WholeFit:
    """`refit` deletes the row with that key by fitting the others."""
    information = np.sum(_on_shares(passes, whole, lambda share: share.deleter.levels.information()), axis=0)
    root = np.linalg.inv(np.linalg.cholesky(information)).T
    q, bare = len(root), whole

    def total(shifts: Floats) -> Floats:
        scores = _on_shares(passes, bare, lambda share: share.deleter.levels.passes(shifts @ root.T)[0])
        return np.sum(scores, axis=0) @ root

    at_fit, radius = total(np.zeros((1, q))), max(np.sqrt(q / whole.estimates.n[0]), LEAST_SHIFT)
    polynomial = interpolate(lambda shifts: total(shifts) - at_fit, q, 2 + (q <= CUBIC_UP_TO), radius)
    defects: dict[int, Floats] = {}
    refitted: dict[int, Deletion] = {}

    def current() -> WholeFit:
        return replace(
            bare, expansion=Expansion(root, polynomial, at_fit, dict(defects)), refitted=dict(refitted)
        )

    def corrected(keys: Ints, shifts: Floats) -> Ints:
        """Take the true score at these shifts, and give the keys of those that it moves too far."""
        lost = np.isnan(shifts[:, 0])
        refitted.update((key, refit(key)) for key in set(keys[lost].tolist()))
        keys, shifts = keys[~lost], shifts[~lost]
        if not keys.size:
            return keys
        before = np.array([defects.get(key, at_fit[0]) for key in keys.tolist()])
        now = total(shifts) - sum(polynomial.terms(shifts))
        defects.update(zip(keys.tolist(), now, strict=True))
        allowed = TOLERANCE * np.maximum(np.linalg.norm(shifts, axis=1), LEAST_SHIFT)
        return keys[~(np.linalg.norm(now - before, axis=1) < allowed)]

    count, enough = 8 * PROBES, False
    while not enough:
        largest = partial(_largest, done=np.array([*defects, *refitted]), count=count)
        keys, shifts = _top(*_shifts_of(passes, current(), largest), count)
        missed = corrected(keys, shifts)
        enough = not np.isin(keys[-PROBES:], missed).any()
        for _ in range(MOST_ROUNDS):
            if missed.size:
                missed = corrected(*_shifts_of(passes, current(), partial(_again, keys=missed)))
        refitted.update((key, refit(key)) for key in missed.tolist())
        count *= 4
    return current()
