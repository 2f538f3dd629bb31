"""Array types, and the small batched operations that the engine's modules share."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300
PROBES = 256  # rows on which a guess about the columns is tried first

T = TypeVar("T")


class _Lazy(Generic[T]):
    """A cached property. Before Python 3.12, functools' version holds one lock for all instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


if TYPE_CHECKING:  # so that a lazy attribute may stand for a property
    from functools import cached_property

    lazy = cached_property
else:
    lazy = _Lazy


def times(values: Floats, factor: Floats | None) -> Floats:
    """`values * factor`, where None stands for ones."""
    return values if factor is None else values * factor


def total(values: Floats, weights: Floats | None = None) -> Floats:
    """Weighted sum over the last axis, which is kept."""
    return values.sum(axis=-1, keepdims=True) if weights is None else np.vecdot(values, weights)[..., None]


def inner(a: Floats, b: Floats) -> Floats:
    """Inner products of matching columns: (B, p, n) twice -> (B, 1, n)."""
    return np.einsum("bpn,bpn->bn", a, b)[:, None]


def products(a: Floats, b: Floats) -> Floats:
    """Sums over the rows of all products: (B, p, n) and (B, q, n) -> (B, p, q).

    `@` keeps the interpreter's lock while it makes a small result, however long the sums; `dot` does not.
    """
    if len(a) > 1 or a.shape[2] < 1024:
        return a @ b.mT
    left = a[0] if a[0].flags.forc else a[0].copy()
    return np.dot(left, (left if b is a else b[0]).T)[None]


def diagonal(matrices: Floats) -> Floats:
    """A writable view of each matrix's diagonal: (B, p, p) -> (B, p)."""
    return np.einsum("bii->bi", matrices)


def spans(length: int, most: int) -> Iterator[slice]:
    """Cover range(length) with near-equal slices of at most `most` entries."""
    count = -(-length // max(most, 1))
    for i in range(count):
        yield slice(i * length // count, (i + 1) * length // count)


def tally(codes: Ints, weights: NDArray[Any] | None = None, count: int = 0) -> NDArray[Any]:
    """The count, or the sum of weights, for each of at least `count` codes from 0. Code -1 is left out."""
    return np.bincount(codes + 1, weights, count + 1)[1:]


def order_by_code(codes: Ints) -> Ints:
    """A stable argsort of codes from -1, in a fraction of the time."""
    if codes.max(initial=0) < 2**15:  # short integers are sorted by radix
        return np.argsort(codes.astype(np.int16), kind="stable")
    return np.sort((codes.astype(np.int64) << 32) + np.arange(len(codes))) & (2**32 - 1)


def rows_by_code(codes: Ints, count: int = 0) -> list[Ints]:
    """The positions that hold each of at least `count` codes from 0. Code -1 is left out."""
    ends = np.bincount(codes + 1, minlength=count + 1).cumsum()
    return np.split(order_by_code(codes), ends)[1:-1]


def place_in_run(ordered: Ints) -> Ints:
    """How many entries of the same value come before each."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def placed(values: NDArray[Any], positions: Ints, count: int, blank: Any = np.nan) -> NDArray[Any]:
    """From the rows of a fit, which have these positions, to all `count` rows of the input."""
    whole = np.full((count, *values.shape[1:]), blank, values.dtype, order="F")
    whole[positions] = values
    return whole


def probe_rows(n: int) -> Ints:
    return np.arange(n) if n <= PROBES else np.random.default_rng(0).integers(0, n, PROBES)


def pack(chosen: Bools) -> tuple[Ints, Ints, Bools]:
    """Move each entry's chosen columns to the front: (B, m) -> entries, columns, and which are real."""
    counts = chosen.sum(axis=1)
    entries = np.flatnonzero(counts)
    columns = np.argsort(~chosen[entries], axis=1, kind="stable")[:, : counts.max()]
    return entries, columns, np.arange(columns.shape[1]) < counts[entries, None]


def pick(values: NDArray[Any], entries: Ints, columns: Ints) -> NDArray[Any]:
    """The columns that `pack` chose: (B, ..., m) -> (entries, ..., columns)."""
    if len(entries) == 1:
        return values[entries[0]].take(columns[0], axis=-1)[None]
    inside = values.size // (len(values) * values.shape[-1])
    starts = (entries[:, None] * inside + np.arange(inside)) * values.shape[-1]
    return values.take(starts[..., None] + columns[:, None]).reshape(
        len(entries), *values.shape[1:-1], columns.shape[1]
    )
