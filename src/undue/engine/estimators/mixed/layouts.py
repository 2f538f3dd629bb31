"""How cells share random effects, and the factorisation of H = I + Lambda'Z'WZ Lambda that this allows.

H is given as each cell's r x r share of it, and a right-hand side as each cell's share of that. A solution,
and the part of the inverse that a cell touches, come back for each cell.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.linalg.runs import Runs

SPARSE_FROM = 200_000  # entries of the block that links crossed factors
SPARSE_BELOW = 0.05  # of them filled


class Factorisation(Protocol):
    log_det: Floats  # (m, units)

    def solve(self, right: Floats) -> Floats:
        """(r, k, m, cells), for k right-hand sides."""

    def inverse(self) -> Floats:
        """(r, r, m, cells)."""


class Nested:
    """Each level lies within one of the next factor's. Eliminating from the inside out leaves no fill-in."""

    def __init__(self, first: Bools) -> None:
        """`first` (r, cells) marks the cell at which each effect passes to a new level, innermost first."""
        self.first, self.units = first, Runs.opened_by(first[-1])
        outer = [*first[1:], first[-1]]
        self.parents = [Runs.opened_by(above[own]) for own, above in zip(first, outer, strict=True)]

    def take(self, cells: Ints | slice) -> "Nested":
        """Of whole units."""
        return Nested(self.first[:, cells])

    def factorise(self, shares: Floats) -> Factorisation:
        return _Elimination(shares, self.parents)


class _Elimination:
    """Gaussian elimination of the first effect in every level at once, and then of the rest."""

    def __init__(self, shares: Floats, parents: Sequence[Runs]) -> None:
        self.parent, self.pivot = parents[0], 1 + shares[0, 0]
        self.multipliers = shares[0, 1:] / self.pivot
        self.log_det: Floats = self.parent.sum(np.log(self.pivot))
        self.rest = None
        if len(shares) > 1:
            complement = shares[1:, 1:] - self.multipliers[:, None] * shares[0, 1:]
            self.rest = _Elimination(self.parent.sum(complement), parents[1:])
            for runs in parents[1:]:
                self.log_det = runs.sum(self.log_det)
            self.log_det = self.log_det + self.rest.log_det

    def solve(self, right: Floats) -> Floats:
        if self.rest is None:
            return right / self.pivot
        multipliers = self.multipliers[:, None]
        others = self.parent.repeat(self.rest.solve(self.parent.sum(right[1:] - multipliers * right[0])))
        own = right[0] / self.pivot - (multipliers * others).sum(axis=0)
        return np.concatenate([own[None], others])

    def inverse(self) -> Floats:
        """By Takahashi's recurrence (Erisman and Tinney 1975, Communications of the ACM 18)."""
        size = len(self.multipliers) + 1
        inverse = np.empty((size, size, *self.pivot.shape))
        inverse[0, 0] = 1 / self.pivot
        if self.rest is not None:
            inverse[1:, 1:] = self.parent.repeat(self.rest.inverse())
            inverse[0, 1:] = inverse[1:, 0] = -(inverse[1:, 1:] * self.multipliers).sum(axis=1)
            inverse[0, 0] -= (inverse[0, 1:] * self.multipliers).sum(axis=0)
        return inverse


class Crossed:
    """The first factor's block of H is block diagonal, and the Schur complement of the others is dense."""

    def __init__(self, levels: Ints, width: int) -> None:
        """`levels` (r, cells) is each effect's level. The first `width` effects are the first factor's."""
        counts = levels.max(axis=1) + 1
        self.width, self.units = width, Runs.single(levels.shape[1])
        self.levels = Runs(np.bincount(levels[0]))
        self.shape = self.levels.count * width, int(counts[width:].sum())
        self.inner = levels[:width] * width + np.arange(width)[:, None]
        self.outer = levels[width:] + Runs(counts[width:]).starts[:, None]
        self.first = np.zeros(levels.shape, bool)
        for first, codes in zip(self.first, levels, strict=True):
            first[np.unique(codes, return_index=True)[1]] = True

    def factorise(self, shares: Floats) -> Factorisation:
        return _Schur(self, shares[:, :, 0])


class _Schur:
    """For one parameter vector. With H = [[D, B], [B', C]], it holds E = D^-1 B and (C - B'E)^-1."""

    def __init__(self, layout: Crossed, shares: Floats) -> None:
        from scipy.linalg.lapack import dpotrf, dpotri

        self.layout, width, outer, size = layout, layout.width, layout.outer, layout.shape[1]
        self.own = _Elimination(
            layout.levels.sum(shares[:width, :width, None]), [Runs(np.ones(layout.levels.count, int))] * width
        )
        self.own_inverse = layout.levels.repeat(self.own.inverse())[:, :, 0]
        link = shares[:width, width:]
        self.reduced = np.einsum("ijc,jkc->ikc", self.own_inverse, link)  # each cell's share of E
        self.multipliers = self._matrix(self.reduced)
        complement = _summed(shares[width:, width:], outer[:, None], outer, (size, size)) + np.eye(size)
        root, failed = dpotrf(np.asarray(complement - self._matrix(link).T @ self.multipliers))
        root = np.full_like(root, np.nan) if failed else root
        self.log_det: Floats = np.full((1, 1), self.own.log_det.sum() + 2 * np.log(root.diagonal()).sum())
        upper = dpotri(root)[0]
        self.covariance = upper + np.triu(upper, 1).T

    def _matrix(self, shares: Floats) -> Any:
        layout = self.layout
        if layout.shape[0] * layout.shape[1] < max(SPARSE_FROM, shares.size / SPARSE_BELOW):
            return _summed(shares, layout.inner[:, None], layout.outer, layout.shape)
        from scipy.sparse import csr_array

        rows, columns = np.broadcast_arrays(layout.inner[:, None], layout.outer)
        return csr_array((shares.ravel(), (rows.ravel(), columns.ravel())), layout.shape)

    def solve(self, right: Floats) -> Floats:
        layout, width, count = self.layout, self.layout.width, right.shape[1]
        inner, sides = layout.levels.sum(right[:width]), np.arange(count)[:, None]
        outer = _summed(right[width:, :, 0], layout.outer[:, None], sides, (layout.shape[1], count))
        others = self.covariance @ (
            outer - self.multipliers.T @ inner.transpose(3, 0, 2, 1).reshape(-1, count)
        )
        own = self.own.solve(inner).transpose(3, 0, 2, 1).reshape(-1, count) - self.multipliers @ others
        return np.concatenate([own[layout.inner], others[layout.outer]]).transpose(0, 2, 1)[:, :, None]

    def inverse(self) -> Floats:
        layout, width, outer = self.layout, self.layout.width, self.layout.outer
        link = -(self.multipliers @ self.covariance)[layout.inner[:, None], outer]
        through_others = layout.levels.sum(np.einsum("ikc,jkc->ijc", link, self.reduced))
        inverse = np.empty((len(layout.first), *layout.first.shape))
        inverse[:width, :width] = self.own_inverse - layout.levels.repeat(through_others)
        inverse[:width, width:], inverse[width:, :width] = link, link.swapaxes(0, 1)
        inverse[width:, width:] = self.covariance[outer[:, None], outer]
        return inverse[:, :, None]


def _summed(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Floats:
    places = (rows * shape[1] + columns).ravel()
    return np.bincount(places, values.ravel(), shape[0] * shape[1]).reshape(shape).astype(float, copy=False)


def arrange(codes: Sequence[Ints], widths: Sequence[int]) -> tuple[Ints, Runs, Nested | Crossed]:
    """The order that brings each cell's rows together, those runs of rows, and the cells' layout.

    `codes` has each row's level of each factor, from the factor with the most levels to that with the fewest.
    """
    nested = all(map(lies_within, codes, codes[1:]))
    order = np.lexsort(codes if nested else codes[::-1])
    ordered = np.stack([levels[order] for levels in codes])
    first = np.diff(ordered, axis=1, prepend=-1) != 0
    cells = Runs.opened_by(first.any(axis=0))
    if nested:
        return order, cells, Nested(np.repeat(first[:, cells.starts], widths, axis=0))
    levels = [np.unique(line, return_inverse=True)[1] for line in ordered[:, cells.starts]]
    return order, cells, Crossed(np.repeat(levels, widths, axis=0), widths[0])


def lies_within(inner: Ints, outer: Ints) -> bool:
    parent = np.empty(inner.max(initial=0) + 1, np.intp)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())
