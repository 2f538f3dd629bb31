"""A Dask table as the formula code sees it: many stretches of rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.engine.run.blocks import Tick, ticking
from undue.engine.run.dask import computed, on_this_version
from undue.errors import InputError, import_extra
from undue.files.numbers import is_number_column
from undue.model.formula.evaluation import Finite, Stretch, interpolate
from undue.model.formula.limits import MOST_COLUMNS
from undue.model.partitioned.changes import CHANGED, Reading, Record, reading_of

T = TypeVar("T")


class RowsMovedError(InputError):
    """A pass that names rows within their partitions has found them in other partitions."""


@dataclass(frozen=True)
class PartitionedTable:
    partitions: Sequence[Any]  # small or delayed values
    load: Callable[[Any], pd.DataFrame]  # a partition's rows. It runs inside the task that uses them.
    empty: pd.DataFrame  # their columns and index, without rows
    watched: Sequence[Hashable] = ()  # the columns whose values every pass must find the same
    source: Any = None  # the Dask DataFrame that the partitions come from, if they do
    check_files: Callable[[], None] = lambda: None
    change: Callable[[pd.DataFrame], pd.DataFrame] = lambda frame: frame  # applied to the loaded rows
    client: Any = None  # runs the passes; by default, Dask's current one
    record: Record = field(default_factory=Record)

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> PartitionedTable:
        earlier = self.change
        return replace(self, change=lambda frame: change(earlier(frame)), empty=change(self.empty))

    def run(
        self,
        task: Callable[[pd.DataFrame, int], T],
        tick: Tick = None,
        in_place: bool = False,
        measuring: bool = False,
    ) -> Iterator[T]:
        """One pass: `task` on each partition's rows and number. It ends in an error if the rows have changed.

        `in_place` is for tasks that need each partition to hold the rows that it first held.
        """
        # A folder's file times stand in for checksums between its first pass and the one that is `measuring`.
        checking = measuring or self.source is not None or self.record.checksums is None
        readings, errors = [], []
        for found, result in ticking(self._attempts(task, checking), len(self.partitions), tick):
            if found is not None:
                readings.append(found)
            if isinstance(result, InputError):
                errors.append(result)
            else:
                yield result
        if len(readings) == len(self.partitions) and not self.record.compare(readings) and in_place:
            raise RowsMovedError(CHANGED)
        if len(errors) > 1:
            others = f"Problems were found in {len(errors):,} partitions; this is the first."
            raise InputError(f"{errors[0]} {others}")
        if errors:
            raise errors[0]

    def _attempts(
        self, task: Callable[[pd.DataFrame, int], Any], checking: bool = True
    ) -> Iterator[tuple[Reading | None, Any]]:
        delayed = import_extra("dask", "dask").delayed
        attempt = partial(_attempt, self.load, self.watched if checking else None, self.change, task)
        # The task is one node of the graph, so that it is sent once and not with every partition.
        shared = delayed(on_this_version(attempt), traverse=False)
        call = delayed(lambda attempt, partition, number: attempt(partition, number), pure=False)
        try:
            calls = [call(shared, part, number) for number, part in enumerate(self.partitions)]
            yield from computed(calls, self.client)
        except FileNotFoundError as error:
            raise InputError(f"A file that the table needs is gone: {error}") from None
        self.check_files()

    def each(self, task: Callable[[Stretch], T]) -> list[T]:
        return list(self.run(lambda frame, _: task(Stretch(frame))))

    def readings(self) -> list[Reading]:
        """Those of the partitions as they are now, which are not compared with the record."""
        return [found for found, _ in self._attempts(lambda *_: None) if found is not None]

    def quantiles(self, finite: Finite, shares: Floats) -> Floats:
        count = sum(self.each(lambda rows: len(finite(rows)[0])))
        if not count:
            return np.zeros((1, len(shares)))
        return interpolate(partial(self._ranked, finite), np.array([count]), shares)

    def _ranked(self, finite: Finite, ranks: Any) -> Floats:
        """Exact order statistics from counts alone, a few bits of each in a pass."""
        found = np.zeros((ranks.size, 1), np.uint64)
        for shift in range(55, -1, -11):
            digits = np.arange(min(2**11, 2 ** (64 - shift)), dtype=np.uint64)
            candidates = found + (digits << np.uint64(shift))
            below = np.sum(self.each(partial(_count_below, finite, candidates)), axis=0)
            last = (below <= ranks.reshape(-1, 1)).sum(axis=1, keepdims=True) - 1
            found = np.take_along_axis(candidates, last, axis=1)
        return np.where(found >= _SIGN, found ^ _SIGN, ~found).view(np.float64).reshape(ranks.shape)

    def typed(self, columns: Sequence[Hashable]) -> PartitionedTable:
        """Settle whether each column is numbers or categories, since one partition alone can mislead."""
        kinds = list(self.empty.dtypes[list(columns)].items())
        text = [
            name for name, kind in kinds if kind.kind in "OU" and not isinstance(kind, pd.CategoricalDtype)
        ]
        found = self.each(lambda rows: [_counts(rows.frame[name]) for name in text]) if text else []
        factors = []
        for at, name in enumerate(text):
            counts = pd.concat([counts[at] for counts in found]).groupby(level=0, sort=False).sum()
            if not is_number_column(counts.index, counts):
                factors.append(name)
        numbers = [name for name, kind in kinds if kind.kind in "iuf" or name in text]
        return self.map(partial(_with_types, factors, [name for name in numbers if name not in factors]))


def _attempt(
    load: Callable[[Any], pd.DataFrame],
    watched: Sequence[Hashable] | None,
    change: Callable[[pd.DataFrame], pd.DataFrame],
    task: Callable[[pd.DataFrame, int], T],
    partition: Any,
    number: int,
) -> tuple[Reading | None, T | InputError]:
    """The checksums of the rows, if they are `watched` and can be read, and the task's result.

    Bad input comes back as a value. Raised on a worker, it would be logged there with a traceback.
    """
    found = None
    try:
        with np.errstate(all="ignore"):
            frame = load(partition)
            found = None if watched is None else reading_of(frame, watched)
            return found, task(change(frame), number)
    except InputError as error:
        return found, InputError(str(error))


_SIGN = np.uint64(1 << 63)


def _count_below(finite: Finite, candidates: Any, rows: Stretch) -> Any:
    """With its sign bit turned over, and the others too if it is negative, a float sorts as an integer."""
    bits = np.sort(finite(rows)[0] + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    return np.searchsorted(np.where(bits >= _SIGN, ~bits, bits | _SIGN), candidates)


def _counts(column: pd.Series) -> pd.Series:
    try:
        counts = column.value_counts().head(MOST_COLUMNS)
        set(counts.index)  # pandas may count cells that it cannot group
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {column.name!r} holds lists or the like, not single values.") from None
    return counts


def _with_types(
    factors: Sequence[Hashable], numbers: Sequence[Hashable], frame: pd.DataFrame
) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in factors:
        frame[name] = frame[name].astype("category")
    frame.attrs = {"unread": {name: "point" for name in numbers if frame[name].dtype.kind in "OU"}}
    return frame
