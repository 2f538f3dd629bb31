"""Sums over consecutive stretches of an array's last axis, such as the rows of each cell."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints


class Runs:
    """None is empty."""

    def __init__(self, lengths: Ints) -> None:
        self.lengths, self.starts = lengths, np.cumsum(lengths) - lengths
        self.count, self.total = len(lengths), int(lengths.sum())

    @classmethod
    def opened_by(cls, first: Bools) -> Self:
        return cls(np.diff(np.flatnonzero(first), append=len(first)))

    @classmethod
    def of_equal(cls, codes: Ints) -> Self:
        """Of neighbours with the same code. No code is negative."""
        return cls.opened_by(np.diff(codes, prepend=-1) != 0)

    @classmethod
    def single(cls, length: int) -> Self:
        return cls(np.array([length]))

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.count == self.total else np.add.reduceat(values, self.starts, axis=-1)

    def max(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def repeat(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each run's value, for each of its members."""
        return values if self.count == self.total else np.repeat(values, self.lengths, axis=-1)

    def spread(self, values: Floats) -> Floats:
        """The same, but a lone run's value is left to broadcast."""
        return values if self.count == 1 else self.repeat(values)

    def span(self, runs: slice) -> slice:
        """The members of these consecutive runs."""
        return slice(self.starts[runs][0], self.starts[runs][-1] + self.lengths[runs][-1])

    def members(self, runs: Ints) -> tuple[Ints, "Runs"]:
        """The places of these runs' members, one run after another, and the runs that they then form."""
        taken = Runs(self.lengths[runs])
        return np.arange(taken.total) + np.repeat(self.starts[runs] - taken.starts, taken.lengths), taken

    def products(self, a: Floats, b: Floats) -> Floats:
        """Each run's sums of all products: (i, m, n) and (j, m, n) -> (i, j, m, runs). An m may be 1."""
        if self.count > 1:
            return np.stack([self.sum(line * b) for line in a])
        return (a.transpose(1, 0, 2) @ b.transpose(1, 2, 0)).transpose(1, 2, 0)[..., None]


def members_by_set(sets: Ints) -> tuple[Ints, Runs]:
    """The places of each set's members, one set after another, and their runs. -1 stands for no set."""
    members = np.flatnonzero(sets >= 0)
    members = members[np.argsort(sets[members], kind="stable")]
    return members, Runs.of_equal(sets[members])


def product(a: Floats, b: Floats) -> Floats:
    """Matrix products over the first two axes: (i, j, ...) and (j, k, ...) -> (i, k, ...)."""
    result = a[:, 0, None] * b[0]
    for j in range(1, len(b)):
        result += a[:, j, None] * b[j]
    return result


def dot(a: Floats, b: Floats) -> Floats:
    """Sums of products over the first axis."""
    return product(a[None], b[:, None])[0, 0]
