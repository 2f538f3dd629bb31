"""The engine's front: fit one model or many, and read off measures in the order of the input rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, inner, lazy, spans
from undue.engine.batches import Batch, batches_of, by_size, run_batches
from undue.engine.blocks import Block, Store, block_rows
from undue.engine.deletion import SLOW_HINT, Deleted, delete_each_row, deleter_for
from undue.engine.downdate import origin_of
from undue.engine.estimates import Estimates, Outcome, assemble, coefficients, estimates_of, outcomes
from undue.engine.families import Family
from undue.engine.fit import Fitted, evaluate
from undue.engine.fitting import Solution, Start, solve, spans_constant
from undue.engine.measures import OF_DELETION, PER_COEFFICIENT, RowMeasures, RowStatus, Scales
from undue.engine.threads import in_threads, serial_blas

R = TypeVar("R")

# Above this many entries, only the latest measure with a value per coefficient stays cached.
LARGE_MATRIX = 8_000_000


class SetDeletion(NamedTuple):
    """One entry per set."""

    dfbeta: Floats  # (m, p)
    cooks_d: Floats
    k: Floats
    status: NDArray[np.int8]  # `RowStatus`


class Regression:
    def __init__(
        self,
        batches: Sequence[Batch],
        shape: tuple[int, int],
        models: int,
        family: Family,
        k: float | None,
        exact: bool,
    ) -> None:
        self.batches, self.shape, self.models, self.family, self.k = batches, shape, models, family, k
        self.exact = exact and not family.linear
        self._cache: dict[str, NDArray[Any]] = {}
        self._lock = threading.RLock()
        with self._working():
            fits = run_batches(lambda batch: evaluate(solve(batch.source, family, k)), batches, "Fitting")
        self._scales = [Scales(fit) for fit in fits]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_small")}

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
    ) -> "Regression":
        """Rows of weight 0, or with a negative group code, take no part. The others must be finite."""
        models = 1 if groups is None else int(groups.max(initial=-1)) + 1
        return cls(
            batches_of(x, y, weights, offset, groups), (x.shape[0], x.shape[1]), models, family, k, exact
        )

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Overflow and 0/0 mark steps and rows that the engine tests for itself. Small jobs never thread BLAS."""
        small = self.shape[0] * self.shape[1] < 4096
        with self._lock, np.errstate(all="ignore"), nullcontext() if small else serial_blas():
            yield

    def _per_model(self, job: Callable[[Scales], NDArray[Any]], default: Any) -> NDArray[Any]:
        values = np.full(self.models, default)
        with self._working():
            for batch, part in zip(self.batches, in_threads(job, self._scales), strict=True):
                values[batch.models] = part
        return values

    @lazy
    def outcome(self) -> Ints:
        return self._per_model(outcomes, int(Outcome.TOO_FEW_ROWS))

    @lazy
    def estimates(self) -> Estimates:
        with self._working():
            parts = list(in_threads(estimates_of, self._scales))
        return assemble(parts, [batch.models for batch in self.batches], self.models, self.shape[1])

    @lazy
    def has_constant(self) -> Bools:
        """Whether each model's columns span a constant, as an intercept or a full set of dummies does."""
        return self._per_model(lambda scales: spans_constant(scales.fit.solution), False)

    @lazy
    def alpha_information(self) -> Floats:
        """The curvature of each model's profile log-likelihood in alpha = 1/k; infinite where k is not estimated."""

        def job(scales: Scales) -> Floats:
            origin = origin_of(scales.fit)
            return (origin.curvature - inner(origin.cross, origin.cross))[:, 0, 0]

        return (
            self._per_model(job, np.nan)
            if self.family.has_k and self.k is None
            else np.full(self.models, np.inf)
        )

    @lazy
    def _deleted(self) -> list[Store[tuple[Fitted, Deleted]]]:
        return run_batches(
            delete_each_row, [scales.fit for scales in self._scales], "Exact deletion", SLOW_HINT
        )

    def blocks(self, deletion: bool = True) -> list[Store[RowMeasures]]:
        """Each batch's measures, block by block. Without `deletion`, those that need it are one-step."""
        with self._working():
            if deletion and self.exact:
                pairs = zip(self._scales, self._deleted, strict=True)
                return [store.derive(lambda item, s=scales: RowMeasures(s, *item)) for scales, store in pairs]  # type: ignore[misc]
            return [s.fit.rows.derive(lambda rows, s=s: RowMeasures(s, rows, None)) for s in self._scales]  # type: ignore[misc]

    def prepare(self, names: Sequence[str]) -> None:
        """Make the passes that these measures need before their own."""
        if "rms_change" in names:
            with self._working():
                list(in_threads(lambda scales: scales.response_metric, self._scales))

    @lazy
    def _small(self) -> dict[bool, RowMeasures]:
        """A model of one block keeps the values that its measures share."""
        return {}

    def _items(self, deletion: bool) -> list[tuple[Batch, Scales, Fitted, Deleted | None]]:
        stores: Sequence[Any] = self._deleted if deletion else [scales.fit.rows for scales in self._scales]
        return [
            (batch, scales, *(item if deletion else (item, None)))
            for batch, scales, store in zip(self.batches, self._scales, stores, strict=True)
            for item in store.items
        ]

    def has(self, name: str) -> bool:
        """Whether this measure has been computed."""
        return name in self._cache

    def measure(self, name: str) -> NDArray[Any]:
        """An attribute of `RowMeasures` for every input row: (n,) or (n, p), read-only."""
        return self._cache[name] if name in self._cache else self.measures([name])[name]

    def measures(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Several measures in one pass."""
        with self._working():
            found = {name: self._cache[name] for name in names if name in self._cache}
            if missing := [name for name in names if name not in found]:
                if self.shape[0] * self.shape[1] > LARGE_MATRIX and not PER_COEFFICIENT.isdisjoint(missing):
                    for name in PER_COEFFICIENT:
                        self._cache.pop(name, None)
                for name, values in zip(missing, self._compute(missing), strict=True):
                    values = values.T if name in PER_COEFFICIENT else values[0]
                    values.flags.writeable = False
                    found[name] = self._cache[name] = values
        return found

    def _compute(self, names: Sequence[str]) -> list[NDArray[Any]]:
        """Each as (1, n) or (p, n)."""
        self.prepare(names)
        deletion = self.exact and not OF_DELETION.isdisjoint(names)
        if deletion not in self._small:
            items = self._items(deletion)
            if len(items) != 1 or items[0][0].positions is not None:
                return self._scatter(items, names)
            self._small[deletion] = RowMeasures(*items[0][1:])
        return [getattr(self._small[deletion], name)[0] for name in names]

    def _scatter(
        self, items: list[tuple[Batch, Scales, Fitted, Deleted | None]], names: Sequence[str]
    ) -> list[NDArray[Any]]:
        n, p = self.shape
        covered = bool(items) and items[0][0].positions is None
        outputs = []
        for name in names:
            # One place more than there are rows, for the padding to land in.
            out = np.empty(
                (p if name in PER_COEFFICIENT else 1, n + 1), np.int8 if name == "status" else float
            )
            if not covered:
                out[:] = RowStatus.UNUSED if name == "status" else np.nan
            outputs.append(out)

        def job(item: tuple[Batch, Scales, Fitted, Deleted | None]) -> None:
            block, positions, measures = item[2].block, item[0].positions, RowMeasures(*item[1:])
            span = slice(block.start, block.start + block.y.shape[2])
            for name, out in zip(names, outputs, strict=True):
                values = getattr(measures, name)
                if positions is None:
                    out[:, span] = values[0]
                else:
                    for column, row in enumerate(out):
                        row[positions[:, span]] = values[:, column]

        list(in_threads(job, items))
        return [out[:, :n] for out in outputs]

    def _refits(self, keep: Sequence[Bools], conclude: Callable[[Solution], R]) -> list[R]:
        (batch,), (scales,) = self.batches, self._scales
        full, family, k = scales.fit.solution, self.family, self.k
        places = slice(None) if batch.positions is None else batch.positions[0]
        coef, source = full.given(full.coef[..., None])[..., 0], batch.source
        warm = bool(full.converged[0]) and not full.infinite.any()

        def job(span: slice) -> R:
            masks = np.stack([np.asarray(keep[i])[places] for i in range(span.start, span.stop)])[:, None]
            same = np.zeros(len(masks), np.intp)

            def masked(block: Block) -> Block:
                return block.take(same).keeping(masks[..., block.start : block.start + block.y.shape[2]])

            return conclude(
                solve(source.derive(masked), family, k, Start(coef[same], full.alpha[same]) if warm else None)
            )

        with self._working():
            return run_batches(
                job, list(spans(len(keep), block_rows(self.shape[1]) // source.rows)), "Refitting"
            )

    def refit(self, keep: Sequence[Bools]) -> Estimates:
        """Fit a single model again to each of several subsets of its rows, given as masks."""
        parts = self._refits(keep, lambda solution: estimates_of(Scales(evaluate(solution))))
        ends = np.cumsum([len(part.outcome) for part in parts])
        return assemble(parts, np.split(np.arange(len(keep)), ends[:-1]), len(keep), self.shape[1])

    def refit_coefficients(self, keep: Sequence[Bools]) -> Floats:
        """`refit(keep).coef`, without the passes that the rest takes."""
        return np.concatenate(self._refits(keep, coefficients))

    def delete_sets(self, sets: Ints) -> SetDeletion:
        """Delete sets of row positions exactly: (m, s), padded with -1, each set within one model."""
        return self._delete_tables([(np.arange(len(sets)), sets)], len(sets))

    def delete_groups(self, codes: Ints) -> SetDeletion:
        """Delete the rows of each code 0, 1, ... exactly, however uneven their numbers."""
        return self._delete_tables(list(by_size(codes, len(codes))), int(codes.max(initial=-1)) + 1)

    def _delete_tables(self, tables: list[tuple[Ints, Ints]], count: int) -> SetDeletion:
        n, p = self.shape
        # Each input row's batch, entry and number; the last place serves the padding.
        home = np.full((3, n + 1), -1)
        for i, batch in enumerate(self.batches):
            positions = np.arange(n)[None] if batch.positions is None else batch.positions
            home[0, positions], home[1:, positions] = i, np.indices(positions.shape)
        home[:, -1] = -1
        work: list[tuple[Scales, list[tuple[Ints, Ints, Ints]]]] = [(scales, []) for scales in self._scales]
        for labels, sets in tables:
            batch_of, entry_of = (home[i, sets].max(axis=1, initial=-1) for i in (0, 1))
            order = np.argsort(batch_of, kind="stable")
            for i, chosen in enumerate(
                np.split(order, np.searchsorted(batch_of[order], np.arange(len(work))))[1:]
            ):
                if chosen.size:
                    work[i][1].append((labels[chosen], entry_of[chosen], home[2, sets[chosen]]))
        nothing = np.full(count, np.nan)
        result = SetDeletion(
            np.full((count, p), np.nan), nothing, nothing.copy(), np.full(count, RowStatus.UNUSED, np.int8)
        )
        with self._working():
            for parts in run_batches(
                lambda task: _delete_from(*task), [task for task in work if task[1]], "Exact deletion"
            ):
                for labels, part in parts:
                    for array, values in zip(result, part, strict=True):
                        array[labels] = values
        return result


def _delete_from(scales: Scales, tables: list[tuple[Ints, Ints, Ints]]) -> list[tuple[Ints, SetDeletion]]:
    fit = scales.fit
    count = sum(len(sets) for _, _, sets in tables)
    deleter = deleter_for(fit, count / len(fit.root), sum(sets.size for _, _, sets in tables) / count)
    parts = []
    for labels, entry, sets in tables:
        change, alpha, failed = deleter.delete(entry, sets)
        usable, perfect, failed = scales.usable[entry, 0, 0], fit.perfect[entry, 0, 0], failed[:, 0, 0]
        change = change * np.where(usable, ~perfect, np.nan)[:, None, None]
        distance = (inner(change, change) / (fit.rank * fit.dispersion)[entry])[:, 0, 0]
        status = np.select(
            [~usable, failed, perfect & fit.solution.family.free_dispersion],
            [RowStatus.NO_FIT, RowStatus.NO_REFIT, RowStatus.EXACT_FIT],
        )
        root = scales.root if len(fit.root) == 1 else scales.root[entry]
        part = SetDeletion(
            (root @ change)[..., 0], np.where(failed, np.inf, distance), 1 / alpha[:, 0, 0], status
        )
        parts.append((labels, part))
    return parts
