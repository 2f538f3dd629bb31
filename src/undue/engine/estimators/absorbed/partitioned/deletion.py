"""What the partitions of a GLM need in order to delete their rows exactly.

That is a polynomial for the whole table's score, and its true value at the largest deletions. As in
`deletion.units`, those are checked from the top down until the polynomial alone is right.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from undue.engine.arrays import Floats, Ints
from undue.engine.deletion.units import LEAST_SHIFT, MOST_ROUNDS, PROBES, TOLERANCE, interpolate
from undue.engine.estimators.absorbed.partitioned.newton import Passes
from undue.engine.estimators.absorbed.partitioned.share import Expansion, Share, WholeFit
from undue.engine.estimators.absorbed.partitioned.sums import Panel
from undue.engine.estimators.interface import Deletion

Arrays = tuple[Any, ...]

CUBIC_UP_TO = 10  # global parameters; more get a quadratic


def _on_shares(passes: Passes, whole: WholeFit, job: Callable[[Share], list[Arrays]]) -> list[Any]:
    """Each of the job's arrays, from all partitions that have a row in the fit, joined."""

    def task(panel: Panel) -> list[Arrays]:
        share = Share(panel, whole)
        return job(share) if len(share.solution.eta) else []

    return [np.concatenate(parts) for parts in zip(*chain.from_iterable(passes(task)), strict=True)]


def _solved(share: Share, rows: Ints) -> tuple[Ints, Floats]:
    return share.deleter.keys[rows], share.deleter.shifts(rows)[1]


def _largest(share: Share, done: Ints, count: int) -> list[Arrays]:
    """The keys and shifts of the largest deletions that are not done, with any that are unsettled."""
    rows = np.flatnonzero(~np.isnan(share.step_factor) & ~np.isin(share.deleter.keys, done))
    return [_top(*_solved(share, rows), count)] if rows.size else []


def _top(keys: Ints, shifts: Floats, count: int) -> tuple[Ints, Floats]:
    lengths = np.nan_to_num(np.linalg.norm(shifts, axis=1), nan=np.inf)
    order = np.argsort(-lengths)[: count + np.count_nonzero(np.isnan(shifts[:, 0]))]
    return keys[order], shifts[order]


def _again(share: Share, keys: Ints) -> list[Arrays]:
    rows = np.flatnonzero(np.isin(share.deleter.keys, keys))
    return [_solved(share, rows)] if rows.size else []


def with_deletions(
    passes: Passes, whole: WholeFit, unit: float, refit: Callable[[int], Deletion]
) -> WholeFit:
    """`refit` deletes the row with that key by fitting the others."""
    (parts,) = _on_shares(passes, whole, lambda share: [(share.deleter.levels.information()[None],)])
    root = np.linalg.inv(np.linalg.cholesky(parts.sum(axis=0) / unit)).T
    q, bare = len(root), whole

    def total(shifts: Floats) -> Floats:
        (scores,) = _on_shares(
            passes, bare, lambda it: [(it.deleter.levels.passes(shifts @ root.T)[0][None],)]
        )
        return scores.sum(axis=0) @ root / unit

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

    count = 8 * PROBES
    while found := _on_shares(
        passes, current(), partial(_largest, done=np.array([*defects, *refitted]), count=count)
    ):
        keys, shifts = _top(found[0], found[1], count)
        missed = corrected(keys, shifts)
        enough = not np.isin(keys[-PROBES:], missed).any()
        for _ in range(MOST_ROUNDS):
            if missed.size:
                missed = corrected(*_on_shares(passes, current(), partial(_again, keys=missed)))
        refitted.update((key, refit(key)) for key in missed.tolist())
        if enough:
            break
        count *= 4
    return current()
