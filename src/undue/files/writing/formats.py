"""A table, a summary or a page as the bytes of a file."""

import json
import math
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.engine.arrays import spans
from undue.engine.run.threads import in_threads
from undue.files.numbers import is_mixed
from undue.files.writing.proof import PAGES, sealed

Content: TypeAlias = pd.DataFrame | Iterator[pd.DataFrame] | Mapping[str, Any] | str | bytes

CELLS_PER_BLOCK = 500_000
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def save(staged: Path, files: Mapping[str, Content]) -> None:
    """Put `files` in a staging folder. A name such as `regions/North.csv` makes a sub-folder.

    A table, or an iterator of its pieces, becomes CSV without the index; a mapping becomes JSON; a web page
    gains its checksum.
    """
    for name, content in files.items():
        path = staged / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            if isinstance(content, pd.DataFrame):
                _write_csv(file, content)
            elif isinstance(content, Iterator):
                for number, piece in enumerate(content):
                    _write_csv(file, piece, header=number == 0)
            elif isinstance(content, Mapping):
                file.write(f"{to_json(content)}\n".encode())
            else:
                data = content.encode() if isinstance(content, str) else content
                file.write(sealed(data) if path.suffix.lower() in PAGES else data)


def to_json(value: object) -> str:
    """Strict JSON, which has no NaN or Infinity: both become null."""
    return json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False)


def _write_csv(file: BinaryIO, table: pd.DataFrame, header: bool = True) -> None:
    names = _quoted(pa.array([str(name) for name in table.columns], pa.large_string()))
    if header:
        file.write((",".join(names.to_pylist()) + "\n").encode())
    columns = [_arrow_column(column) for _, column in table.items()]
    blocks = list(spans(len(table), CELLS_PER_BLOCK // len(columns) + 1)) if columns else []
    file.writelines(in_threads(lambda rows: _lines([column[rows] for column in columns]), blocks))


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
