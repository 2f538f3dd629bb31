"""What the standard errors of a single GLM need without each set of rows, found with no refit.

Coordinates are whitened: z = R'x with R R' the full fit's bread, so that its information is the identity.
Without set g, least squares has information I - A_g, for A_g the sum of w z z' over the set. Other families
are evaluated at the exact coefficients without it.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy, rows_by_code, spans, tally
from undue.engine.estimators.capabilities import LeftOut
from undue.engine.estimators.glm.solved import Solvable
from undue.engine.estimators.glm.subsets import WHOLE
from undue.engine.estimators.interface import Deletion
from undue.engine.run.batches import by_size
from undue.engine.run.blocks import add
from undue.engine.run.threads import in_threads

HELD = 500_000  # entries of the cells' totals that are held at once
IN_CACHE = 65_536  # entries of a block of rows by sets
EVALUATED = 262_144  # rows times sets at which a family is evaluated in one go
WIDEST = 40  # columns, beyond which summing the information costs a GLM as much as a refit
MOST_STEPS = 30


class _Cells(NamedTuple):
    """Cells of like size, padded with rows of weight 0."""

    numbers: Ints  # (c,)
    rows: Ints  # (c, s)
    z: Floats  # (c, s, p)
    weights: Floats  # (c, s, 1)


class _WithoutSets:
    def __init__(self, model: Solvable, sets: Ints, cells: Ints | None, columns: Ints) -> None:
        """`cells` are those whose summed influence is wanted. No cell may span two sets."""
        self.model, self.rows, self.family, self.cells = model, model.rows, model.family, cells
        self.sets, self.columns = np.where(model.used, sets, -1), columns
        self.kept = np.flatnonzero(~model.solved.aliased[0])
        self.root = model.solved.root[0][:, self.kept]
        self.z = self.rows.x @ self.root
        self.z[~model.used] = 0
        self.sizes = tally(self.sets)

    def tables(self, codes: Ints, most_rows: int) -> Iterator[_Cells]:
        weights = self.rows.prior()
        for numbers, rows in by_size(codes, most_rows):
            rows, real = np.where(rows < 0, rows[:, :1], rows), rows >= 0
            yield _Cells(numbers, rows, self.z.take(rows, axis=0), (weights[rows] * real)[..., None])

    def chunks(self, wanted: Ints, held: int = HELD) -> Iterator[Ints]:
        width = len(self.kept)
        cells = 0 if self.cells is None else self.cells.max() + 1
        return (wanted[span] for span in spans(len(wanted), held // (width * max(cells, width))))

    def left_out(
        self, sets: Ints, inverse: Floats, pearson: Floats, lost: Ints, totals: Floats | None
    ) -> LeftOut:
        """`inverse` is that of each set's information, and `totals` the cells' scores, (sets, cells, p)."""
        full, root = self.model.estimates, self.root[self.columns]
        n, rank = full.n - self.sizes[sets], full.rank - lost
        dispersion = pearson / (n - rank) if self.family.free_dispersion else np.ones(len(sets))
        bread = inverse @ root.T
        return LeftOut(
            sets=sets,
            n=n,
            rank=rank,
            df=self.family.reference_df((n - rank).astype(float)),
            variance=np.vecdot(bread.mT, root) * dispersion[:, None],
            influence=None if totals is None else totals @ bread,
        )


class LeastSquaresWithout(_WithoutSets):
    @lazy
    def _residuals(self) -> Floats:
        return np.where(self.model.used, self.model.working_residuals(), 0)

    def _sums(self, table: _Cells) -> tuple[Floats, Floats]:
        """Of each cell, A and the total of the scores."""
        weighted = (table.z * table.weights).mT
        return weighted @ table.z, (weighted @ self._residuals[table.rows, None])[..., 0]

    def _all_sums(self, codes: Ints) -> tuple[Floats, Floats]:
        width = len(self.kept)
        shares, scores = np.zeros((codes.max() + 1, width, width)), np.zeros((codes.max() + 1, width))
        for table in self.tables(codes, IN_CACHE // width):
            shares[table.numbers], scores[table.numbers] = self._sums(table)
        return shares, scores

    @lazy
    def _cell_sums(self) -> tuple[Floats, Floats] | None:
        """None where they would take more room than the rows do."""
        assert self.cells is not None
        small = (self.cells.max() + 1) * len(self.kept) <= max(len(self.z), HELD // len(self.kept))
        return self._all_sums(self.cells) if small else None

    @lazy
    def _members(self) -> list[Ints]:
        return rows_by_code(self.sets)

    def _inverse(self, one: int) -> tuple[Floats, Floats, int]:
        """Of a set: the pseudo-inverse of I - A, its total, and how many directions only it determines."""
        rows = self._members[one]
        root_weights = np.sqrt(self.rows.prior()[rows])
        z = self.z[rows] * root_weights[:, None]
        _, values, axes = np.linalg.svd(z, full_matrices=False)
        lost = values**2 > WHOLE
        gain = np.where(lost, -1, values**2 / (1 - values**2))
        total = (self._residuals[rows] * root_weights) @ z
        return np.eye(z.shape[1]) + (axes.T * gain) @ axes, total, int(lost.sum())

    def each(self, wanted: Ints, deleted: bool) -> Iterator[LeftOut]:
        """With `deleted`, a cell's influence is the exact change when it goes too."""
        width, full = len(self.kept), self.model.estimates
        if deleted and self._cell_sums is None:
            return
        sums = self._all_sums(self.sets) if len(self.sizes) * width**2 <= 16 * HELD else None
        squares = tally(self.sets, self.rows.prior() * self._residuals**2)
        for sets in self.chunks(wanted):
            inverse: Any
            if sums is not None and np.trace(sums[0][sets], axis1=1, axis2=2).max() < WHOLE:
                inverse, own = np.linalg.inv(np.eye(width) - sums[0][sets]), sums[1][sets]
                lost = np.zeros(len(sets), np.intp)
            else:
                inverse, own, lost = map(np.array, zip(*map(self._inverse, sets), strict=True))
            change = (inverse @ own[..., None])[..., 0]
            pearson = full.pearson - squares[sets] - np.vecdot(change, own)
            totals = None if self.cells is None else self._totals(change)
            if deleted and totals is not None:
                totals = self._until_deleted(sets, inverse, totals)
            # Where the set holds nearly all of the residuals, these differences have lost their digits.
            pearson = np.where(pearson > 1e-7 * full.pearson, pearson, np.nan)
            if totals is not None:
                totals[np.isnan(pearson)] = np.nan
            yield self.left_out(sets, inverse, pearson, lost, totals)

    @lazy
    def _cell_tables(self) -> list[_Cells]:
        assert self.cells is not None
        return list(self.tables(self.cells, IN_CACHE))

    def _totals(self, change: Floats) -> Floats:
        assert self.cells is not None
        if self._cell_sums is not None:
            shares, scores = self._cell_sums
            return scores + (change @ shares.reshape(-1, change.shape[1]).T).reshape(-1, *scores.shape)
        totals = np.zeros((len(change), self.cells.max() + 1, change.shape[1]))
        for table in self._cell_tables:
            moved = (table.z.reshape(-1, change.shape[1]) @ change.T).reshape(*table.rows.shape, -1)
            scores = (self._residuals[table.rows, None] + moved) * table.weights
            totals[:, table.numbers] = (scores.mT @ table.z).swapaxes(0, 1)
        return totals

    def _until_deleted(self, sets: Ints, inverse: Floats, totals: Floats) -> Floats:
        """Solve t = total + A_cell (I - A_set)^-1 t by iteration; NaN for a set that does not settle."""
        assert self._cell_sums is not None and self.cells is not None
        set_of = np.full(totals.shape[1] + 1, -1)
        set_of[self.cells] = self.sets
        other, step = (set_of[:-1] != sets[:, None])[..., None], totals
        enough = 1e-9 * np.abs(totals).max(axis=(1, 2))
        for _ in range(MOST_STEPS):
            step = ((step @ inverse).swapaxes(0, 1) @ self._cell_sums[0]).swapaxes(0, 1) * other
            totals += step
            if not (unsettled := np.abs(step).max(axis=(1, 2)) > enough).any():
                break
        totals[unsettled] = np.nan
        return totals


class _Chunk(NamedTuple):
    """Sets that are evaluated together."""

    places: Ints  # of every set among them, or -1; the last entry serves a row in no set
    step: Floats  # (p + 1, m): z and eta, times this, are eta without each
    nuisance: Floats
    totals: Floats | None  # (m, cells, p), to be filled


class LikelihoodWithout(_WithoutSets):
    def each(self, wanted: Ints, deletion: Deletion) -> Iterator[LeftOut]:
        """`wanted` are sets without which every coefficient has a finite estimate."""
        if (width := len(self.kept)) > WIDEST:
            return
        used = self.model.used
        codes = np.where(used, np.arange(len(used)) // 256, -1) if self.cells is None else self.cells
        for sets in self.chunks(wanted, 8 * HELD):
            places = np.full(len(self.sizes) + 1, -1)
            places[sets] = np.arange(len(sets))
            change = np.linalg.solve(self.root[self.kept], deletion.dfbeta[sets][:, self.kept].T)
            chunk = _Chunk(
                places=places,
                step=np.vstack([-change, np.ones(len(sets))]),
                nuisance=self.family.working(deletion.nuisance[sets]).T,
                totals=None if self.cells is None else np.zeros((len(sets), codes.max() + 1, width)),
            )
            tables = list(self.tables(codes, EVALUATED // len(sets)))
            products, pearson = reduce(add, in_threads(partial(self._at, chunk), tables))
            information = np.zeros((len(sets), width, width))
            first, second = self._pairs
            information[:, first, second] = information[:, second, first] = products
            inverse: Any = np.linalg.inv(information)
            yield self.left_out(sets, inverse, pearson, np.zeros_like(sets), chunk.totals)

    @lazy
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self.kept))

    def _at(self, chunk: _Chunk, table: _Cells) -> tuple[Floats, Floats]:
        """These rows' share of each set's information and Pearson sum. It fills their cells' totals."""
        rows, z = table.rows.ravel(), table.z.reshape(-1, len(self.kept))
        weighted, eta = table.z * table.weights, self.model.linear_predictor[rows]
        places = chunk.places[self.sets[rows]]
        own = np.flatnonzero(places >= 0), places[places >= 0]
        moved = np.column_stack([z, eta]) @ chunk.step
        moved[own] = eta[own[0]]  # a set's own rows might leave the link's range
        point = self.family.at(self.rows.y[rows, None], moved, *chunk.nuisance)

        def of_others(values: Floats) -> Floats:
            values = values if values.shape == moved.shape else np.broadcast_to(values, moved.shape).copy()
            values[own] = 0
            return values

        pearson = np.zeros(moved.shape[1])
        if self.family.free_dispersion:
            pearson = table.weights.ravel() @ of_others(point.pearson() ** 2)
        scores, information = point.score(), point.expected()
        if chunk.totals is not None:
            scores = of_others(scores).reshape(*table.rows.shape, -1)
            chunk.totals[:, table.numbers] = (scores.mT @ weighted).swapaxes(0, 1)
        first, second = self._pairs
        return of_others(information).T @ (weighted.reshape(z.shape)[:, first] * z[:, second]), pearson
