"""Checks that every pass over a partitioned table reads the same rows, in whatever order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.engine.run.row_keys import Hashes, hash_rows
from undue.errors import InputError
from undue.notes import warning

_REMEDY = "Run the diagnosis again once nothing is writing to it."
CHANGED = (
    "The table's rows have changed since the diagnosis began, so measures would come from one version of "
    f"the data and the fit from another. {_REMEDY} If the table is computed afresh with other values each "
    "time, as with random numbers, save it with to_parquet() or persist() it first."
)
LABELS_MOVE = warning(
    "This table gives its index labels to other rows each time it is computed, as a merge does, so a label "
    "names no row. table.assign(d=result.cooks_d) puts each measure beside its own row, and "
    "table.set_index() with an ID column gives labels that last."
)


def row_hashes(frame: pd.DataFrame, columns: Sequence[Hashable]) -> Hashes:
    """From the values alone, since a merge hands out its index labels in the order that rows arrive."""
    return hash_rows([_cell_bits(frame[name]) for name in columns], len(frame))


def _cell_bits(column: pd.Series) -> Hashes:
    """The same for a value in any partition, though blanks beside it can make its column floating point."""
    if column.dtype == np.float64:
        return column.to_numpy().view(np.uint64)
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan).view(np.uint64)
    if column.dtype.kind in "mM":
        return pd.util.hash_pandas_object(column, index=False).to_numpy()
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):  # cells that hold lists, which the formula refuses by name
        return np.zeros(len(column), np.uint64)
    texts = np.array([*map(str, distinct), ""], object)
    return np.asarray(pd.util.hash_array(texts, categorize=False))[codes]


def checksum(frame: pd.DataFrame, columns: Sequence[Hashable]) -> np.uint64:
    """A sum, modulo 2^64, so neither the order of rows nor their division into partitions affects a total."""
    return row_hashes(frame, columns).sum()


class Reading(NamedTuple):
    """What one pass found in one partition."""

    checksum: np.uint64
    labelled: np.uint64  # a checksum that also changes when rows trade their numbers in the index


def reading_of(frame: pd.DataFrame, columns: Sequence[Hashable]) -> Reading:
    hashes, index = row_hashes(frame, columns), frame.index
    if not (isinstance(index.dtype, np.dtype) and index.dtype.kind == "i"):
        return Reading(hashes.sum(), np.uint64(0))
    return Reading(hashes.sum(), hashes @ index.to_numpy(np.int64).view(np.uint64))


@dataclass
class Record:
    """What the first pass read."""

    checksums: Hashes | None = None  # one for each partition
    labelled: np.uint64 | None = None
    rows_move: bool = False  # a later pass has found the same rows in other partitions
    labels_move: bool = False  # or under other labels

    def compare(self, readings: Sequence[Reading]) -> bool:
        """Refuse other rows, and say whether each partition holds the rows that it first held."""
        checksums, labelled = np.array(readings, np.uint64).T
        if self.checksums is None:
            self.checksums, self.labelled = checksums, labelled.sum()
        if checksums.sum() != self.checksums.sum():
            raise InputError(CHANGED)
        in_place = np.array_equal(checksums, self.checksums)
        self.rows_move |= not in_place
        self.labels_move |= bool(labelled.sum() != self.labelled)
        return in_place


def is_run(found: np.uint64, checksums: Hashes) -> bool:
    """Whether this is the checksum of one of these partitions, or of several neighbours read as one."""
    ends = np.cumsum(checksums)
    return bool(np.isin(ends - checksums + found, ends).any() if found else (checksums == 0).any())


def watch_files(list_files: Callable[[], Sequence[str]]) -> Callable[[], None]:
    """A check that these files are still those that are there now."""
    return partial(_check_files, list_files, _stamps(list_files()))


def _stamps(paths: Sequence[str]) -> dict[str, tuple[int, int]]:
    return {path: ((stat := Path(path).stat()).st_size, stat.st_mtime_ns) for path in paths}


def _check_files(list_files: Callable[[], Sequence[str]], before: Mapping[str, tuple[int, int]]) -> None:
    changes = [(path, "removed") for path in before if not Path(path).exists()]
    if not changes:
        now = _stamps(list_files())
        changes = [(path, "added") for path in now if path not in before]
        changes += [(path, "rewritten") for path in before if now.get(path) != before[path]]
    if changes:
        path, change = changes[0]
        raise InputError(
            f"The folder has changed since the diagnosis began: {path!r} was {change}. {_REMEDY}"
        )
