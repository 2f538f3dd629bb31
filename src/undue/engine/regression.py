"""The engine's front: fit one model or many, and read off measures in the order of the input rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, spans
from undue.engine.batches import Batch, batches_of, by_size, run_batches
from undue.engine.blocks import Store, block_rows
from undue.engine.deletion import SLOW_HINT, Deleted, delete_each_row
from undue.engine.estimates import (
    Estimates,
    Outcome,
    assemble,
    estimates_of,
    outcomes,
    r_squared,
    spans_constant,
)
from undue.engine.families import Family
from undue.engine.fit import Fit, Fitted, evaluate
from undue.engine.fitting import Start, solve
from undue.engine.measures import OF_DELETION, PER_COEFFICIENT, RowMeasures, RowStatus, Scales
from undue.engine.sets import SetDeletion, delete_tables
from undue.engine.threads import in_threads, serial_blas

# Above this many entries, only the latest measure with a value per coefficient stays cached.
LARGE_MATRIX = 8_000_000
SMALL = 4096  # entries of x: BLAS threads no product this small, and the cost of a measure is all overhead

# Measures that share most of their work are computed together.
_OF_FIT: tuple[str, ...] = ("hat", "std_resid", "student_resid", "cooks_d_onestep", "covratio")
_OF_DELETION = ("cooks_d", "dffits", "press_resid")


class _Piece(NamedTuple):
    """A block in memory, with what its measures need."""

    batch: Batch
    scales: Scales
    rows: Fitted
    deleted: Deleted | None


class Regression:
    """Fitted models. One that cannot be fitted raises nothing: see `outcome`."""

    def __init__(
        self,
        batches: Sequence[Batch],
        shape: tuple[int, int],
        models: int,
        family: Family,
        k: float | None = None,
        exact: bool = True,
        start: Start | None = None,
    ) -> None:
        self.batches, self.shape, self.models, self.family, self.k = batches, shape, models, family, k
        self.exact = exact and not family.linear
        self._small = shape[0] * shape[1] < SMALL
        self._cache: dict[str, NDArray[Any]] = {}
        # A model of one block keeps the values that its measures share: with exact deletion, and without.
        self._whole: dict[bool, RowMeasures] = {}
        self._lock = threading.RLock()
        with self.working():
            fits = run_batches(partial(_fit, family=family, k=k, start=start), batches, "Fitting")
        self.scales = [Scales(fit) for fit in fits]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_whole": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @classmethod
    def from_arrays(
        cls,
        x: Floats,
        y: Floats,
        family: Family,
        weights: Floats | None = None,
        offset: Floats | None = None,
        k: float | None = None,
        groups: Ints | None = None,
        exact: bool = True,
        start: Start | None = None,
    ) -> "Regression":
        """Rows of weight 0, or with a negative group code, take no part. The others must be finite."""
        models = 1 if groups is None else int(groups.max(initial=-1)) + 1
        batches = batches_of(x, y, weights, offset, groups)
        return cls(batches, (x.shape[0], x.shape[1]), models, family, k, exact, start)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The setting for any pass. Overflow and 0/0 mark steps and rows that the engine tests for itself."""
        with self._lock, np.errstate(all="ignore"), nullcontext() if self._small else serial_blas():
            yield

    def _per_model(self, job: Callable[[Scales], NDArray[Any]], default: Any) -> NDArray[Any]:
        values = np.full(self.models, default)
        with self.working():
            for batch, part in zip(self.batches, in_threads(job, self.scales), strict=True):
                values[batch.models] = part
        return values

    @property
    def all_fitted(self) -> bool:
        """A quicker way to learn that every outcome is OK."""
        return sum(np.count_nonzero(scales.usable) for scales in self.scales) == self.models

    @lazy
    def outcome(self) -> Ints:
        return self._per_model(outcomes, int(Outcome.TOO_FEW_ROWS))

    @lazy
    def estimates(self) -> Estimates:
        with self.working():
            parts = list(in_threads(estimates_of, self.scales))
        return assemble(parts, [batch.models for batch in self.batches], self.models, self.shape[1])

    @lazy
    def has_constant(self) -> Bools:
        """Whether each model's columns span a constant, as an intercept or a full set of dummies does."""
        return self._per_model(spans_constant, False)

    @lazy
    def r_squared(self) -> Floats:
        return self._per_model(r_squared, np.nan)

    @lazy
    def _deleted(self) -> list[Store[tuple[Fitted, Deleted]]]:
        fits = [scales.fit for scales in self.scales]
        return run_batches(delete_each_row, fits, "Exact deletion", SLOW_HINT)

    def _prepare(self, names: Sequence[str]) -> bool:
        """Make the passes that these measures need before their own, and say if one is exact deletion."""
        if "rms_change" in names:
            list(in_threads(lambda scales: scales.response_metric, self.scales))
        return self.exact and not OF_DELETION.isdisjoint(names)

    def measure_blocks(self, names: Sequence[str]) -> Store[RowMeasures]:
        """These measures of a single model, block by block, for stores too large to gather."""
        (scales,) = self.scales
        with self.working():
            if self._prepare(names):
                return self._deleted[0].derive(lambda item: RowMeasures(scales, *item))
            return scales.fit.rows.derive(lambda rows: RowMeasures(scales, rows, None))

    def reads_input(self, name: str) -> bool:
        """Whether computing this measure now would read the caller's x again, rather than a working copy."""
        if name in self._cache or self.batches[0].positions is not None:
            return False
        if not self.family.linear:
            return self.exact and name in OF_DELETION and "_deleted" not in vars(self)
        return name in PER_COEFFICIENT or (name == "rms_change" and not self.scales[0].unweighted)

    def measure(self, name: str) -> NDArray[Any]:
        """An attribute of `RowMeasures` for every input row: (n,) or (n, p), read-only."""
        cached = self._cache.get(name)
        if cached is not None:
            return cached
        groups = [_OF_FIT + _OF_DELETION] if self.family.linear else [_OF_FIT, _OF_DELETION]
        if self._small and self.family.linear:
            groups = [(name, *groups[0], "dfbetas", "rms_change")]
        return self.measures(next((group for group in groups if name in group), [name]))[name]

    def measures(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Several measures in one pass."""
        with self.working():
            found = {name: self._cache[name] for name in names if name in self._cache}
            if missing := [name for name in names if name not in found]:
                if self.shape[0] * self.shape[1] > LARGE_MATRIX and not PER_COEFFICIENT.isdisjoint(missing):
                    for name in PER_COEFFICIENT:
                        self._cache.pop(name, None)
                for name, values in zip(missing, self._compute(missing), strict=True):
                    values = values.T if name in PER_COEFFICIENT else values[0]
                    values.setflags(write=False)
                    found[name] = self._cache[name] = values
        return {name: found[name] for name in names}

    def _compute(self, names: Sequence[str]) -> list[NDArray[Any]]:
        """Each as (1, n) or (p, n)."""
        deletion = self._prepare(names)
        if deletion not in self._whole:
            stores: Sequence[Any] = self._deleted if deletion else [scales.fit.rows for scales in self.scales]
            pieces = [
                _Piece(batch, scales, *item) if deletion else _Piece(batch, scales, item, None)
                for batch, scales, store in zip(self.batches, self.scales, stores, strict=True)
                for item in store.items
            ]
            if len(pieces) != 1 or pieces[0].batch.positions is not None:
                return _scatter(pieces, names, self.shape)
            self._whole[deletion] = RowMeasures(*pieces[0][1:])
        return [getattr(self._whole[deletion], name)[0] for name in names]

    def refit(self, keep: Sequence[Bools]) -> Estimates:
        """Fit a single model again to each of several subsets of its rows, given as masks."""
        (batch,), (scales,) = self.batches, self.scales
        full, family, k, source = scales.fit.solution, self.family, self.k, batch.source
        places = slice(None) if batch.positions is None else batch.positions[0]
        coef, alpha = full.given(full.coef[..., None])[..., 0], full.alpha
        warm = bool(full.converged[0]) and not full.infinite.any()

        def job(span: slice) -> Estimates:
            masks = np.stack([np.asarray(keep[i])[places] for i in range(span.start, span.stop)])
            same = np.zeros(len(masks), np.intp)

            rest = source.derive(lambda block: block.subset(same, masks))
            start = Start(coef[same], alpha[same]) if warm else None
            return estimates_of(Scales(evaluate(solve(rest, family, k, start))))

        parts = list(spans(len(keep), block_rows(self.shape[1]) // source.rows))
        with self.working():
            fits = run_batches(job, parts, "Refitting")
        return assemble(fits, [np.arange(span.start, span.stop) for span in parts], len(keep), self.shape[1])

    def delete_sets(self, sets: Ints) -> SetDeletion:
        """Delete sets of row positions exactly: (m, s), padded with -1, each set within one model."""
        with self.working():
            return delete_tables(
                self.batches, self.scales, self.shape, [(np.arange(len(sets)), sets)], len(sets)
            )

    def delete_groups(self, codes: Ints) -> SetDeletion:
        """Delete the rows of each code 0, 1, ... exactly, however uneven their numbers."""
        tables, count = list(by_size(codes, len(codes))), int(codes.max(initial=-1)) + 1
        with self.working():
            return delete_tables(self.batches, self.scales, self.shape, tables, count)


def _fit(batch: Batch, family: Family, k: float | None, start: Start | None) -> Fit:
    near = start and Start(start.coef[batch.models], start.alpha[batch.models])
    return evaluate(solve(batch.source, family, k, near))


def _scatter(pieces: Sequence[_Piece], names: Sequence[str], shape: tuple[int, int]) -> list[NDArray[Any]]:
    """Have each block write its rows of the measures."""
    n, p = shape
    whole = [piece.rows.eta.size for piece in pieces if piece.batch.positions is None or piece.batch.run]
    outputs = []
    for name in names:
        # One place more than there are rows, for the padding to land in.
        out = np.empty((p if name in PER_COEFFICIENT else 1, n + 1), np.int8 if name == "status" else float)
        if sum(whole) < n:
            out[:] = RowStatus.UNUSED if name == "status" else np.nan
        outputs.append(out)

    def job(piece: _Piece) -> None:
        block, batch, measures = piece.rows.block, piece.batch, RowMeasures(*piece[1:])
        span = slice(block.start, block.start + block.y.shape[2])
        for name, out in zip(names, outputs, strict=True):
            values = getattr(measures, name)
            if batch.positions is None:
                out[:, span] = values[0]
            elif batch.run:
                out[:, batch.run].reshape(len(out), len(values), -1)[..., span] = values.swapaxes(0, 1)
            else:
                for column, row in enumerate(out):
                    row[batch.positions[:, span]] = values[:, column]

    list(in_threads(job, pieces))
    return [out[:, :n] for out in outputs]
