"""Weighted least squares on the dummies of some factors, without ever forming the dummies.

Let D1 be the dummies of the factor with most levels, the main one, and D2 those of all the others. The block
N = D1'W D1 is diagonal, so the main factor is eliminated (Golub and Van Loan). That leaves

    S = D2'W D2 - T' N^-1 T,    T = D1'W D2,

the Schur complement, with one line for each level of the other factors. Nothing here iterates.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, lazy, order_by_code, spans, tally, times
from undue.engine.run.threads import in_threads

MOST_OTHER_LEVELS = 20_000  # S is dense: 3.2 GB at this size
DENSE_TABLE = 12  # T is held whole while it has no more than this many cells for each row
REDUNDANT = 1e-10  # of a dummy's squared length, when the earlier dummies have been taken out of it
THREADED_ROWS = 50_000
BLOCK_CELLS = 2_000_000


def renumbered(codes: Ints) -> Ints:
    """Codes of 0 or more, with the levels that do not occur closed up."""
    present = np.bincount(codes) > 0
    return codes if present.all() else (np.cumsum(present) - 1)[codes]


def occupied(sets: Ints) -> tuple[Ints, Ints]:
    """The sets that hold a row, and each row's place among them. A row in no set has -1 throughout."""
    present = np.flatnonzero(tally(sets))
    return present, renumbered(np.append(sets + 1, 0))[:-1] - 1


def holders(level: Ints, sets: Ints) -> Ints:
    """For each level, the set that holds all of its rows; or -1."""
    holder = np.full(level.max() + 1, -1, np.intp)
    holder[level] = sets
    holder[level[holder[level] != sets]] = -1
    return holder


class Factors:
    """The levels of n rows in one or more factors. Levels without a row are left out."""

    def __init__(self, codes: Sequence[Ints]) -> None:
        self.codes = [renumbered(np.asarray(each, np.intp)) for each in codes]
        self.sizes = [int(each.max(initial=-1)) + 1 for each in self.codes]
        main, *rest = np.argsort(np.negative(self.sizes), kind="stable").tolist()
        self.level, self.levels = self.codes[main], self.sizes[main]
        starts = np.cumsum([0, *(self.sizes[at] for at in rest)]).tolist()
        # Each row's column of D2, for each of the other factors.
        self.others = [self.codes[at] + start for at, start in zip(rest, starts, strict=False)]
        self.width: int = starts[-1]
        self.redundant: Bools | None = None  # columns of D2; the first `Elimination` finds them

    @classmethod
    def of_part(cls, level: Ints, others: Sequence[Ints], width: int) -> "Factors":
        """Of some whole main levels of a larger table, with that table's columns of D2."""
        factors = cls([level])
        factors.others, factors.width = list(others), width
        return factors

    def __len__(self) -> int:
        return len(self.level)


class Triangle(NamedTuple):
    """Cholesky's factor of S, with a line of the identity for each redundant column."""

    upper: Floats
    kept: Bools

    @classmethod
    def of(cls, schur: Floats, redundant: Bools) -> "Triangle":
        """It overwrites `schur`."""
        from scipy.linalg import cholesky

        dropped = np.flatnonzero(redundant)
        schur[dropped], schur[:, dropped], schur[dropped, dropped] = 0, 0, 1
        return cls(cholesky(schur.T, overwrite_a=True, check_finite=False), ~redundant)

    def solve(self, sums: Floats) -> Floats:
        """S^- times each line."""
        from scipy.linalg import cho_solve

        return cho_solve((self.upper, False), (sums * self.kept).T, check_finite=False).T


class Elimination:
    """The factors under positive weights, or None for equal ones. Values are (k, n): one line per variable.

    `np.linalg.LinAlgError` is raised if the weights are so unequal that S has no correct digit.
    """

    def __init__(
        self, factors: Factors, weights: Floats | None = None, whole: Triangle | None = None
    ) -> None:
        """With a larger table's triangle, `variances` and `whitened` are those within that table."""
        self.factors, self.weights = factors, weights
        self.totals: Floats = np.bincount(factors.level, weights, factors.levels).astype(float)
        self.rank = factors.levels
        if not factors.others:
            return
        self._table, schur, lengths = schur_complement(factors, weights, self.totals)
        if whole is None and factors.redundant is None:
            factors.redundant = _redundant(factors, weights, schur, lengths)
        self._triangle = whole or Triangle.of(schur, np.asarray(factors.redundant))
        self.rank += int(self._triangle.kept.sum())

    def response_to(self, values: Floats, weights: Floats | None = None) -> Floats:
        """D (D'WD)^- D' times each line's scores, which are weights times values: the fitted values."""
        factors, fitted = self.factors, np.empty(values.shape)

        def sums_of(j: int) -> tuple[Any, Floats]:
            scores = times(values[j], weights)
            return np.bincount(factors.level, scores, factors.levels), level_sums(factors, scores)

        main, sums = map(np.array, zip(*self._each(sums_of, values), strict=True))
        main = main / self.totals
        if factors.others:
            other = self._triangle.solve(sums - main @ self._table)
            main -= other @ self._table.T / self.totals

        def spread(j: int) -> None:
            main[j].take(factors.level, out=fitted[j], mode="clip")
            for columns in factors.others:
                fitted[j] += other[j].take(columns, mode="clip")

        self._each(spread, values)
        return fitted

    def residuals(self, values: Floats) -> Floats:
        """What the effects leave of each line."""
        left = self.response_to(values, self.weights)
        np.subtract(values, left, out=left)
        # Where most of a line has cancelled, a second round removes the first one's rounding error.
        if (again := np.vecdot(left, left) < 1e-4 * np.vecdot(values, values)).any():
            left[again] -= self.response_to(left[again], self.weights)
        return left

    def variances(self) -> Floats:
        """d'(D'WD)^- d for each row's dummies d. Times its weight, that is its leverage."""
        factors = self.factors
        variance = (1 / self.totals)[factors.level]
        if not factors.others:
            return variance
        from scipy.linalg.lapack import dpotri

        # With t the mean of D2 in the row's main level, the rest is (d2 - t)' S^- (d2 - t).
        inverse = dpotri(self._triangle.upper)[0].T
        for span in spans(len(inverse), 256):  # mirror its lower triangle, a strip at a time
            inverse[span, span] += np.tril(inverse[span, span], -1).T
            inverse[: span.start, span] = inverse[span, : span.start].T
        inverse[~self._triangle.kept] = 0
        mixed = self._table_times(inverse) * variance
        level_mean = np.bincount(factors.level, times(mixed, self.weights)) / self.totals
        variance += level_mean[factors.level] - 2 * mixed
        for columns in factors.others:
            variance += inverse.diagonal()[columns]
        for first, second in combinations(factors.others, 2):
            variance += 2 * inverse[first, second]
        return variance

    def whitened(self, rows: Ints) -> Floats:
        """These rows of D2, less their main levels' means, in coordinates in which S is the identity."""
        factors = self.factors
        if not factors.others:
            return np.zeros((len(rows), 0))
        levels, place = np.unique(factors.level[rows], return_inverse=True)
        lines = (self._table[levels] @ self._root / -self.totals[levels, None])[place]
        for columns in factors.others:
            lines += self._root[columns[rows]]
        return lines

    @lazy
    def _root(self) -> Floats:
        from scipy.linalg.lapack import dtrtri

        return np.ascontiguousarray(dtrtri(self._triangle.upper)[0][:, self._triangle.kept])

    def _table_times(self, matrix: Floats) -> Floats:
        """For each row, its main level's line of T @ matrix, summed over the row's own columns."""
        factors, found = self.factors, np.zeros(len(self.factors))
        order = order_by_code(factors.level)
        starts = np.append(0, np.cumsum(np.bincount(factors.level)))

        def job(span: slice) -> None:
            rows, product = order[starts[span.start] : starts[span.stop]], self._table[span] @ matrix
            first = (factors.level[rows] - span.start) * factors.width
            found[rows] = sum(product.take(first + columns[rows]) for columns in factors.others)

        list(in_threads(job, list(spans(factors.levels, BLOCK_CELLS // 8 // factors.width))))
        return found

    @staticmethod
    def _each(job: Any, values: Floats) -> list[Any]:
        lines = range(len(values))
        return list(in_threads(job, lines) if values.shape[1] >= THREADED_ROWS else map(job, lines))


def level_sums(factors: Factors, values: Floats | None) -> Floats:
    """D2' values."""
    return np.sum([np.bincount(columns, values, factors.width) for columns in factors.others], 0, float)


def schur_complement(factors: Factors, weights: Floats | None, totals: Floats) -> tuple[Any, Floats, Floats]:
    """T, dense or sparse; S; and the diagonal of D2'W D2."""
    width, count = factors.width, len(factors.others)
    cells = np.ones(len(factors)) if weights is None else weights
    lines, columns = factors.level, factors.others[0]
    if count > 1:
        cells, lines, columns = np.tile(cells, count), np.tile(lines, count), np.concatenate(factors.others)
    table: Any
    schur: Any
    if factors.levels * width <= DENSE_TABLE * len(cells):
        table = np.bincount(lines * width + columns, cells, factors.levels * width).reshape(-1, width)

        def block(span: slice) -> Floats:
            scaled = table[span] / np.sqrt(totals[span, None])
            return np.dot(scaled.T, scaled)

        schur = -sum(in_threads(block, list(spans(factors.levels, max(BLOCK_CELLS // 8 // width, width)))))
    else:
        from scipy.sparse import csr_array

        table = csr_array((cells, (lines, columns)), (factors.levels, width))
        schur = (table.T @ (table * (-1 / totals[:, None]))).toarray(order="C")
    schur[np.diag_indices(width)] += (lengths := level_sums(factors, weights))
    for first, second in combinations(factors.others, 2):
        for pair in (first, second), (second, first):
            np.add.at(schur, pair, cells[: len(factors)])
    return table, schur, lengths


def _redundant(factors: Factors, weights: Floats | None, schur: Floats, lengths: Floats) -> Bools:
    """Columns of D2 without which the dummies have the same span, and full rank."""
    redundant = np.zeros(factors.width, bool)
    if len(factors.others) == 1:
        # Two factors lose one level in each connected set (Abowd, Creecy and Kramarz 2002).
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        component = connected_components(csr_array(schur != 0), directed=False)[1]
        heaviest_first = np.argsort(-lengths, kind="stable")
        redundant[heaviest_first[np.unique(component[heaviest_first], return_index=True)[1]]] = True
        return redundant
    if weights is not None:  # no such count holds for more factors, and equal weights are safest for a rank
        _, schur, lengths = schur_complement(factors, None, np.bincount(factors.level).astype(float))
    return redundant_by_pivoting(schur, lengths)


def redundant_by_pivoting(schur: Floats, lengths: Floats) -> Bools:
    from scipy.linalg.lapack import dpstrf

    scale, redundant = np.sqrt(lengths + TINY), np.ones(len(schur), bool)
    scaled = schur / scale
    scaled /= scale[:, None]
    if scaled.diagonal().max(initial=0) > REDUNDANT:
        _, pivots, rank, _ = dpstrf(scaled.T, tol=REDUNDANT, overwrite_a=True)
        redundant[pivots[:rank] - 1] = False
    return redundant
