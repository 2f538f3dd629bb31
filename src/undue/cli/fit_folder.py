"""`undue fit` on a folder of Parquet files: workers read the partitions, and write the rows as Parquet."""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from undue.errors import InputError
from undue.files.writing import check_output, write_results
from undue.model.overview import beside, row_names
from undue.model.partitioned.diagnostics import PartitionedDiagnostics

ROWS = "rows.parquet"  # a folder, with a file for each partition
_PART = "part-*.parquet"


def check_folder_output(out: str, source: str) -> None:
    results, data = Path(out).resolve(), Path(source).resolve()
    if results.is_relative_to(data) or data.is_relative_to(results / ROWS):
        raise InputError(f"Writing to {out!r} would change the input folder. Choose a folder outside it.")
    earlier = results / ROWS
    if earlier.is_symlink() or (
        earlier.exists() and not (earlier.is_dir() and set(earlier.iterdir()) == set(earlier.glob(_PART)))
    ):
        raise InputError(
            f"{str(Path(out, ROWS))!r} holds more than an earlier run's rows. Choose another folder."
        )
    check_output(out, ["coefficients.csv", "summary.json"])


def write_folder_results(result: PartitionedDiagnostics, out: str, stale: tuple[str, ...]) -> dict[str, Any]:
    """Write the results and return their summary. Earlier output stays until every row is written."""
    folder = Path(out).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".undue-", dir=folder))
    try:
        (staging / ROWS).mkdir()
        summary = result.overview(partial(_write_part, staging / ROWS))
        write_results(out, {"coefficients.csv": result.coefficients(), "summary.json": summary}, stale=stale)
        if (folder / ROWS).exists():
            (folder / ROWS).rename(staging / "earlier")
        (staging / ROWS).rename(folder / ROWS)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return summary


def _write_part(folder: Path, ids: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Named by its first row, so the files sort in input order and a repeated task replaces its own."""
    # Measures hardly repeat, so a dictionary or compression would cost time and save nothing.
    text = [str(name) for name, kind in rows.dtypes.items() if kind.kind == "O"]
    beside(row_names(rows.index, ids), rows).to_parquet(
        folder / _PART.replace("*", f"{rows.index[0]:015}"),
        index=False,
        use_dictionary=text,
        compression=None,
    )
