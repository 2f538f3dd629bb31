"""The files that `undue fit` writes. For a folder, the workers write the rows, as Parquet."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from undue.analysis.own_clusters import OwnClusters
from undue.analysis.result import flat
from undue.cli.follow_up import FollowUp, file_names, follow_up
from undue.cli.options import Flags
from undue.cli.streams import tell
from undue.files.writing import ResultFolder, save
from undue.model.diagnostics import Diagnostics
from undue.model.ids import beside, row_names
from undue.model.overview import ids_of, model_table

PARTS = "rows.parquet"  # a folder, with a file for each partition


def checked_folder(source: str, flags: Flags, partitioned: bool) -> ResultFolder:
    """The folder for the results, with nothing in their way."""
    names = [
        *([] if partitioned else ["rows.csv"]),
        "coefficients.csv",
        *(["models.csv"] if flags["by"] else []),
        *file_names(flags),
        "summary.json",
        *([] if flags["no_report"] else ["report.html"]),
    ]
    folder = ResultFolder(flags["out"], [source])
    folder.check(names, whole=[PARTS] if partitioned else [])
    return folder


def write_results(result: Diagnostics, folder: ResultFolder, flags: Flags) -> FollowUp:
    """Earlier output stays until all of the new is written."""
    if hasattr(result, "digest"):
        with folder.staged() as staged:
            (staged / PARTS).mkdir()
            result.digest(partial(write_part, staged / PARTS))
            found = follow_up(result, flags)
            save(staged, _files(result, found, folder, flags))
    else:
        found, rows = follow_up(result, flags), beside(row_names(ids_of(result)), result.rows())
        folder.write({"rows.csv": rows, **_files(result, found, folder, flags)})
    tell(*folder.notes)
    return found


def _files(result: Diagnostics, found: FollowUp, folder: ResultFolder, flags: Flags) -> dict[str, Any]:
    coefficients = result.coefficients(exponentiate=flags["exponentiate"], level=flags["level"])
    files = {"coefficients.csv": coefficients, "summary.json": found.summary}
    if result.groups is not None:
        files["models.csv"] = model_table(result, found.summary)
    if not flags["no_report"]:
        from undue.show.report.fit import fit_page
        from undue.show.words.checks import as_flags

        files["report.html"] = fit_page(
            result, found.results, flags["level"], flags["exponentiate"], as_flags
        )
    files |= found.files
    for clusters in found.results:
        if isinstance(clusters, OwnClusters) and clusters.deleted and clusters.deleted not in found.results:
            name = folder.free_names([*files, "groups.csv"])[-1]
            files[name] = flat(clusters.deleted.table)
            found.written.append(f"Every cluster of {clusters.name} is in {name}.")
    return files


def write_part(folder: Path, ids: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Named by its first row, so the files sort in input order and a repeated task replaces its own."""
    # Measures hardly repeat, so a dictionary or compression would cost time and save nothing.
    text = [str(name) for name, kind in rows.dtypes.items() if kind.kind == "O"]
    beside(row_names(ids), rows).to_parquet(
        folder / f"part-{rows.index[0]:015}.parquet",
        index=False,
        use_dictionary=text,
        compression=None,
    )
