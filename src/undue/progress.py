"""A progress bar on standard error, shown only once work turns out to be long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears

_terminal = threading.Lock()


@contextmanager
def progress(title: str, total: float, hint: str = "") -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which any thread may call. One bar shows at a time: the first opened."""
    if not _terminal.acquire(blocking=False):
        yield lambda amount: None
        return
    started, done = time.monotonic(), 0.0
    guard = threading.Lock()
    bar: Any = None

    def advance(amount: float) -> None:
        nonlocal done, bar
        with guard:
            done += amount
            if bar is None and done < total and time.monotonic() - started > PATIENCE:
                bar = _open_bar(title, total, hint)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        _terminal.release()
        if bar is not None:
            bar.stop()


def _open_bar(title: str, total: float, hint: str) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if hint:
        console.print(hint, markup=False, highlight=False, soft_wrap=True)
    bar = Progress(console=console, redirect_stdout=False, redirect_stderr=False)
    bar.add_task(title, total=total)
    bar.start()
    return bar
