"""Write a run's files all together or not at all."""

import json
import math
import os
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.errors import InputError
from undue.files.numbers import is_mixed
from undue.files.sources import Location

Content: TypeAlias = pd.DataFrame | Mapping[str, Any] | str | bytes

CELLS_PER_BLOCK = 500_000
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_results(
    folder: Location,
    files: Mapping[str, Content],
    inputs: Iterable[Location] = (),
    stale: Iterable[str] = (),
) -> list[Path]:
    """Write `files` into `folder`, and remove the `stale` ones that an earlier run left there.

    A table becomes CSV or Parquet according to its name, without its index; a mapping becomes JSON.
    """
    folder, inputs = Path(folder), list(inputs)
    check_output(folder, files, inputs)
    leftovers = [
        name
        for name in stale
        if name not in files and (folder / name).is_file() and not _is_input(folder / name, inputs)
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Inside the folder, so that each swap is a rename within one file system.
        with tempfile.TemporaryDirectory(prefix=".undue-", dir=folder) as staging:
            for name, content in files.items():
                _stage(Path(staging, name), content)
            with _uninterrupted():
                _swap(Path(staging), folder, list(files), leftovers)
    except OSError as error:
        raise InputError(
            f"Cannot write to {str(folder)!r}: {error.strerror or error}. Earlier output is unchanged. "
            "Close any of its files that are open, free some space or choose another folder."
        ) from error
    return [folder / name for name in files]


def check_output(folder: Location, names: Iterable[str], inputs: Iterable[Location] = ()) -> None:
    """Refuse a destination that is not a folder, or where a result would replace an input."""
    folder, inputs = Path(folder), list(inputs)
    for place in (folder, *folder.parents):
        if place.exists() and not place.is_dir():
            raise InputError(f"{str(place)!r} is a file, and the results need a folder. Choose another.")
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"{str(target)!r} is a folder, so it cannot be written. Choose another place.")
        if _is_input(target, inputs):
            raise InputError(f"Writing {str(target)!r} would overwrite the input. Choose another folder.")


def to_json(value: object) -> str:
    """Strict JSON, which has no NaN or Infinity: both become null."""
    return json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False)


def _is_input(target: Path, inputs: list[Location]) -> bool:
    if not target.exists():
        return False
    # `undue fit - < rows.csv` reads a file that has no name on the command line.
    sources = [Path("/dev/stdin" if source == "-" else source) for source in inputs]
    return any(source.exists() and target.samefile(source) for source in sources)


def _stage(path: Path, content: Content) -> None:
    with path.open("wb") as file:
        if isinstance(content, pd.DataFrame):
            if path.suffix == ".parquet":
                content.to_parquet(file, index=False)
            else:
                _write_csv(file, content)
        elif isinstance(content, Mapping):
            file.write(f"{to_json(content)}\n".encode())
        else:
            file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())  # a full disk may not be reported until now


def _swap(staging: Path, folder: Path, names: list[str], leftovers: list[str]) -> None:
    """Move the staged files in, and put the earlier ones back if one cannot be replaced."""
    earlier = Path(tempfile.mkdtemp(dir=staging))
    for name in (*names, *leftovers):
        if (folder / name).exists():
            try:
                (earlier / name).hardlink_to(folder / name)
            except OSError:  # memory sticks and some network drives have no hard links
                shutil.copy2(folder / name, earlier / name)
            if name in names:
                shutil.copymode(folder / name, staging / name)
    done: list[str] = []
    try:
        for name in (*names, *leftovers):
            if name in names:
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink()
            done.append(name)
    except BaseException:
        for name in done:
            if (earlier / name).exists():
                (earlier / name).replace(folder / name)
            else:
                (folder / name).unlink()
        raise


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends. Only the main thread receives it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


def _write_csv(file: BinaryIO, table: pd.DataFrame) -> None:
    names = _quoted(pa.array([str(name) for name in table.columns], pa.large_string()))
    file.write((",".join(names.to_pylist()) + "\n").encode())
    columns = [_arrow_column(column) for _, column in table.items()]
    step = CELLS_PER_BLOCK // max(len(columns), 1) + 1
    workers = pa.cpu_count()
    pending: deque[Future[pa.Buffer]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(table) if columns else 0, step):
            pending.append(pool.submit(_lines, [column[start : start + step] for column in columns]))
            if len(pending) > workers:
                file.write(pending.popleft().result())
        for block in pending:
            file.write(block.result())


def _arrow_column(column: pd.Series) -> pa.Array:
    """Numbers as they are; anything else as a dictionary of quoted text."""
    if column.dtype.kind in "iuf":
        values = pa.array(column, from_pandas=True)
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    codes, levels = pd.factorize(column.map(str, na_action="ignore") if is_mixed(column) else column)
    text = pa.array(levels.astype(str).to_numpy(object), pa.large_string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), _quoted(text))


def _quoted(text: pa.Array) -> pa.Array:
    """CSV cells. An apostrophe goes before text that a spreadsheet would run as a formula."""
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(runs, pc.replace_substring_regex(text, "(?s)^(.+)$", r"'\1"), text)
    wrapped = pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), "(?s)^(.+)$", r'"\1"')
    # Semicolons and tabs too: some spreadsheets split on them, which would start a new cell.
    return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), wrapped, text)


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    comma, newline, nothing = (pa.scalar(mark, pa.large_string()) for mark in (",", "\n", ""))
    cells = [column.cast(pa.large_string()) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], nothing, newline, null_handling="replace")
    lines = pc.binary_join_element_wise(*cells, comma, null_handling="replace")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _plain(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | np.ndarray | pd.Series | pd.Index):
        return [_plain(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        return _plain(value.item())
    if isinstance(value, Enum):
        return value.name.lower()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return value if isinstance(value, int | str) else str(value)
