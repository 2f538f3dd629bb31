"""A Dask table as the formula code sees it: many stretches of rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.engine.cluster import computed
from undue.errors import InputError, import_extra
from undue.files.numbers import is_number_column
from undue.model.formula.evaluation import Finite, Stretch, interpolate
from undue.model.formula.limits import MOST_COLUMNS

T = TypeVar("T")


@dataclass(frozen=True)
class PartitionedTable:
    partitions: Sequence[Any]  # small or delayed values
    load: Callable[[Any], pd.DataFrame]  # a partition's rows. It runs inside the task that uses them.
    empty: pd.DataFrame  # their columns and index, without rows
    divisions: Sequence[Any] | None = None  # where the index is sorted, its values between the partitions

    def on_rows(self, task: Callable[..., T]) -> Callable[..., T]:
        """A function of a partition, from one of its rows. Further arguments are passed on."""
        load = self.load
        return lambda partition, *others: task(load(partition), *others)

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> PartitionedTable:
        return replace(self, load=self.on_rows(change), empty=change(self.empty))

    def each(self, task: Callable[[Stretch], T]) -> list[T]:
        attempt = import_extra("dask", "dask").delayed(partial(_attempt, task, self.load))
        results = list(computed([attempt(partition) for partition in self.partitions]))
        if errors := [result for result in results if isinstance(result, InputError)]:
            others = f" Problems were found in {len(errors):,} partitions; this is the first." * (
                len(errors) > 1
            )
            raise InputError(f"{errors[0]}{others}")
        return results

    def quantiles(self, finite: Finite, shares: Floats) -> Floats:
        count = sum(self.each(lambda rows: len(finite(rows)[0])))
        if not count:
            return np.zeros((1, len(shares)))
        return interpolate(partial(self._ranked, finite), np.array([count]), shares)

    def _ranked(self, finite: Finite, ranks: Any) -> Floats:
        """Exact order statistics from counts alone, a few bits of each in a pass."""
        found = np.zeros((ranks.size, 1), np.uint64)
        for shift in range(55, -1, -11):
            candidates = found + (
                np.arange(min(2**11, 2 ** (64 - shift)), dtype=np.uint64) << np.uint64(shift)
            )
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
        found = self.each(partial(_commonest, text)) if text else []
        factors = []
        for at, name in enumerate(text):
            counts = pd.concat([counts[at] for counts in found]).groupby(level=0, sort=False).sum()
            if not is_number_column(counts.index, counts):
                factors.append(name)
        numbers = [name for name, kind in kinds if kind.kind in "iuf" or name in text]
        return self.map(partial(_with_types, factors, [name for name in numbers if name not in factors]))


def partitions_of(data: Any, columns: Sequence[Hashable]) -> PartitionedTable:
    """Only these columns are read."""
    chosen = data[list(columns)].optimize()
    divisions = chosen.divisions if chosen.known_divisions else None
    return PartitionedTable(chosen.to_delayed(), lambda frame: frame, chosen._meta, divisions)


def _attempt(
    task: Callable[[Stretch], T], load: Callable[[Any], pd.DataFrame], partition: Any
) -> T | InputError:
    """Bad input comes back as a value. Raised on a worker, it would be logged there with a traceback."""
    try:
        with np.errstate(all="ignore"):
            return task(Stretch(load(partition)))
    except InputError as error:
        return InputError(str(error))


_SIGN = np.uint64(1 << 63)


def _count_below(finite: Finite, candidates: Any, rows: Stretch) -> Any:
    """With its sign bit turned over, and the others too if it is negative, a float sorts as an integer."""
    bits = np.sort(finite(rows)[0] + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    return np.searchsorted(np.where(bits >= _SIGN, ~bits, bits | _SIGN), candidates)


def _commonest(names: Sequence[Hashable], rows: Stretch) -> list[pd.Series]:
    return [rows.frame[name].value_counts().head(MOST_COLUMNS) for name in names]


def _with_types(
    factors: Sequence[Hashable], numbers: Sequence[Hashable], frame: pd.DataFrame
) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in factors:
        frame[name] = frame[name].astype("category")
    frame.attrs = {"unread": {name: "point" for name in numbers if frame[name].dtype.kind in "OU"}}
    return frame
