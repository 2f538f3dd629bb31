"""Arrange rows into batches of models, and decide where the batches run."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy, order_by_code, spans, times
from undue.engine.run.blocks import InMemory, RowBlock, Store, block_rows, cut, ticking
from undue.engine.run.threads import in_threads
from undue.progress import progress

A = TypeVar("A")
R = TypeVar("R")

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

# Whole batches are independent, so a cluster can stand in for the thread pool.
batch_mapper: ContextVar[Mapper] = ContextVar("batch_mapper", default=in_threads)


@dataclass(frozen=True)
class Batch:
    source: Store[RowBlock]
    models: Ints  # (B,)
    positions: Ints | None  # (B, n): each row's place in the input, -1 for padding; None if in input order

    @lazy
    def run(self) -> slice | None:
        """The input rows, where the batch's models are of one size and lie one after another."""
        if self.positions is None:
            return None
        places, first = self.positions.ravel(), int(self.positions[0, 0])
        return slice(first, first + len(places)) if (np.diff(places) == 1).all() else None


def run_batches(job: Callable[[A], R], items: Sequence[A], title: str, hint: str = "") -> list[R]:
    if len(items) == 1:
        return [job(items[0])]
    with progress(title, 1, hint) as tick:
        return list(ticking(batch_mapper.get()(job, items), len(items), tick))


def by_size(codes: Ints, most_rows: int) -> Iterator[tuple[Ints, Ints]]:
    """Group row positions by code, in tables of near-equal groups: (codes, positions padded with -1).

    Rows with a negative code are left out.
    """
    sizes, order = np.bincount(codes + 1), order_by_code(codes)
    starts, sizes = sizes.cumsum()[:-1], sizes[1:]
    ranked = np.argsort(sizes, kind="stable")
    ranked = ranked[sizes[ranked] > 0]
    while ranked.size:
        similar, ranked = np.split(
            ranked, [np.searchsorted(sizes[ranked], 1.3 * sizes[ranked[0]] + 8, "right")]
        )
        for span in spans(len(similar), most_rows // sizes[similar[-1]]):
            groups = similar[span]
            steps = np.arange(sizes[groups[-1]])
            places = order.take(starts[groups, None] + steps, mode="clip")
            yield groups, np.where(steps < sizes[groups, None], places, -1)


def batches_of(
    x: Floats, y: Floats, weights: Floats | None, offset: Floats | None, groups: Ints | None
) -> list[Batch]:
    if groups is None and (weights is None or weights.all()):
        vectors = (None if a is None else a[None, None] for a in (weights, offset))
        whole = RowBlock(x.T[None], y[None, None], *vectors)  # type: ignore[arg-type]
        return [Batch(InMemory(cut(whole), len(y)), np.zeros(1, np.intp), None)]

    def block_of(positions: Ints, span: slice) -> RowBlock:
        real = positions[:, span] >= 0
        # Padding repeats a real row at weight 0, so that it is as finite as the rest.
        rows = np.where(real, positions[:, span], positions[:, :1])[:, None]
        prior = None if weights is None else weights[rows]
        if not real.all():
            prior = times(real[:, None].astype(np.float64), prior)
        taken = x.take(rows[:, 0], axis=0).mT if x.flags.c_contiguous else x.T[:, rows[:, 0]].swapaxes(0, 1)
        return RowBlock(taken, y[rows], prior, None if offset is None else offset[rows], span.start)

    def gather(table: tuple[Ints, Ints]) -> Batch:
        models, positions = table
        parts = list(spans(positions.shape[1], block_rows(x.shape[1])))
        blocks = list(in_threads(partial(block_of, positions), parts))
        return Batch(InMemory(blocks, positions.shape[1]), models, positions)

    if groups is None:
        kept = np.flatnonzero(weights > 0)  # type: ignore[operator]
        return [gather((np.zeros(1, np.intp), kept[None]))] if kept.size else []
    codes = groups if weights is None else np.where(weights > 0, groups, -1)
    return list(in_threads(gather, list(by_size(codes, block_rows(x.shape[1])))))
