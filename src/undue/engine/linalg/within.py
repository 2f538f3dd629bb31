"""Regressors beside absorbed factors, by the theorem of Frisch, Waugh (1933) and Lovell (1963).

Their coefficients, and their share of the leverage, are those of what the factors leave of them.
"""

from typing import Any

import numpy as np

from undue.engine.arrays import Bools, Floats, lazy, spans, times
from undue.engine.linalg.factors import Elimination
from undue.engine.linalg.least_squares import Squares, Weighted, least_squares
from undue.engine.run.blocks import InMemory, block_rows

# A column is aliased where less than this share of its length is left. Rounding leaves about 1e-16.
ALIASED = 1e-11


class NoEffects:
    """In place of an `Elimination`, where nothing is absorbed. It copies nothing."""

    rank = 0

    def __init__(self, weights: Floats | None = None) -> None:
        self.weights = weights

    def residuals(self, values: Floats) -> Floats:
        return values


class Within:
    """Weighted least squares on x, which is (p, n), and the factors' dummies, which come first."""

    def __init__(self, effects: Any, x: Floats, lengths: Floats | None = None) -> None:
        """`effects` is an `Elimination` or `NoEffects`. `lengths` are of the columns that x stands for."""
        self.effects: Elimination = effects
        self.weights = self.effects.weights
        self.blocks = InMemory(list(spans(x.shape[1], block_rows(len(x)))) or [slice(0)], x.shape[1])
        self.x = self.effects.residuals(x)
        squares = self._squares()
        if lengths is None:
            lengths = self._lengths(x) if self.effects.rank else squares.norms[0]
        self.lengths: Floats = lengths
        self.absorbed: Bools = squares.norms[0] <= ALIASED * self.lengths  # by the factors alone
        if squares.norms[0, self.absorbed].any():
            self.x[self.absorbed] = 0
            squares = self._squares()
        self.null = squares.null[0]  # in each aliased column, a combination that the factors absorb
        # Rounding error is in proportion to the columns as given, so they set the test's scale.
        while (lost := (np.abs(squares.inverse_r[0].T) @ self.lengths) * ALIASED > 1).any():
            first = int(lost.argmax())
            self.null[:, first], self.x[first] = squares.inverse_r[0, :, first], 0
            squares = self._squares()
        self.aliased: Bools = squares.aliased[0]
        self.root: Floats = squares.inverse_r[0][:, ~self.aliased]  # (p, r): (x W x')^- is root root'
        self.rank = self.effects.rank + self.root.shape[1]

    def _lengths(self, x: Floats) -> Floats:
        def squares(rows: slice) -> Floats:
            weighted = x[:, rows] if self.weights is None else x[:, rows] * self.weights[rows]
            return np.vecdot(x[:, rows], weighted)

        return np.sqrt(self.blocks.reduce(squares))

    def _squares(self) -> Squares:
        def weigh(rows: slice) -> Weighted:
            root = None if self.weights is None else np.sqrt(self.weights[None, None, rows])
            return self.x[None, :, rows], root, self.x[None, :0, rows]

        return least_squares(self.blocks, weigh)

    @lazy
    def z(self) -> Floats:
        """(r, n), orthonormal under the weights."""
        z = np.empty((self.root.shape[1], self.x.shape[1]))
        self.blocks.derive(lambda rows: np.matmul(self.root.T, self.x[:, rows], out=z[:, rows]))
        return z

    def coordinates(self) -> Floats:
        """(r, p): the combination of z that each line of x is, aliased or not."""
        combinations = self.null.copy()
        combinations[:, ~self.aliased] = self.root
        return np.linalg.inv(combinations)[~self.aliased]

    def response_to(self, scores: Floats) -> Floats:
        """The fitted values, where each line of `scores` is weights times values."""
        return self.effects.response_to(scores) + (scores @ self.z.T) @ self.z

    def regress(self, values: Floats) -> tuple[Floats, Floats]:
        """Each line's coefficients, (k, p), with 0 for the aliased; and its residuals, (k, n)."""
        left, whitened = self.effects.residuals(values), np.zeros((len(values), len(self.z)))
        for _ in range(2):  # the second round removes the first one's rounding error
            step = times(left, self.weights) @ self.z.T
            left -= step @ self.z
            whitened += step
        return whitened @ self.root.T, left

    def annihilated(self, values: Floats) -> Floats:
        """I - H times each line, where H is the symmetric hat matrix."""
        root = 1.0 if self.weights is None else np.sqrt(self.weights)
        return self.regress(values / root)[1] * root

    @lazy
    def effect_variances(self) -> Floats:
        return self.effects.variances()

    @lazy
    def slope_variances(self) -> Floats:
        return np.einsum("ji,ji->i", self.z, self.z)

    @lazy
    def variances(self) -> Floats:
        """Of each fitted value, at a dispersion of 1. Times the row's weight, that is its leverage."""
        return self.effect_variances + self.slope_variances
