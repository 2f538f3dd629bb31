"""The thread pool, with BLAS held at one thread while it runs."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from undue.engine.arrays import Floats, spans

A = TypeVar("A")
R = TypeVar("R")

STRETCH = 1_000_000  # entries of an array that one thread reads at a time

_here = threading.local()
_lock = threading.Lock()
_holders = 0
_limit: Any = None


def thread_count() -> int:
    """UNDUE_THREADS, or else the cores that this process may use."""
    asked = os.environ.get("UNDUE_THREADS", "")
    if asked.isdigit():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, "undue")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    # Freeing one large array raises glibc's threshold for handing memory back to the system. Below that
    # threshold, every block's temporaries would be faulted in afresh.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread. The setting is process-wide, so the last holder restores it."""
    global _holders, _limit
    with _lock:
        if not _holders:
            _limit = _blas().limit(limits=1, user_api="blas")
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.restore_original_limits()


def as_worker(job: Callable[[A], R], item: A) -> R:
    """Run one item on a thread that others share the cores with, so that it starts no threads of its own."""
    before, _here.working = getattr(_here, "working", False), True
    try:
        # Overflow and 0/0 mark steps and rows that the engine tests for itself.
        with serial_blas(), np.errstate(all="ignore"):
            return job(item)
    finally:
        _here.working = before


def in_threads(job: Callable[[A], R], items: Sequence[A]) -> Iterator[R]:
    """`map`, in order, so that sums do not depend on the number of threads. Few results wait at a time."""
    if len(items) < 2 or getattr(_here, "working", False) or (threads := thread_count()) == 1:
        return map(job, items)
    return _in_pool(job, items, threads)


def in_stretches(job: Callable[[Floats], R], array: Floats) -> Iterator[R]:
    """`job` of each stretch of an array's entries, in the order in which they lie in memory."""
    entries = array.ravel("K")
    if entries.size <= STRETCH:
        return iter([job(entries)])
    return in_threads(job, [entries[span] for span in spans(entries.size, STRETCH)])


def _in_pool(job: Callable[[A], R], items: Sequence[A], threads: int) -> Iterator[R]:
    pool = _pool(threads, os.getpid())
    waiting: deque[Future[R]] = deque()
    with serial_blas():
        try:
            for item in items:
                waiting.append(pool.submit(as_worker, job, item))
                if len(waiting) > 4 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()
