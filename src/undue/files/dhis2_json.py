"""DHIS2's JSON responses, as the grid that its CSV download of the same data would give."""

import json
from typing import Any

from undue.errors import InputError
from undue.files.grid import Grid, text_columns
from undue.files.numbers import cell_text

_DIMENSIONS = {"dx": "data", "pe": "period", "ou": "organisationunit", "co": "categoryoptioncombo"}
_FIELDS = (
    "dataElement",
    "period",
    "orgUnit",
    "categoryOptionCombo",
    "attributeOptionCombo",
    "value",
    "deleted",
)


def read_json(data: bytes) -> Grid:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is JSON that is cut short or damaged ({error}). Download it again.") from None
    try:
        names, rows = _data_values(document) if "dataValues" in document else _analytics(document)
        cells = [["" if cell is None else cell_text(cell) for cell in row] for row in rows]
        return Grid(names, text_columns(cells, len(names)))
    except (LookupError, TypeError, AttributeError):
        said = document.get("message") if isinstance(document, dict) else None
        raise InputError(
            f"it is an error from the server: {str(said)[:200]!r}. Download the data again."
            if said
            else "it is JSON, but not DHIS2 analytics or dataValueSets. Save the table as CSV."
        ) from None


def _data_values(document: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """A set may state once the period or unit that all of its values share."""
    rows = [[value.get(key, document.get(key)) for key in _FIELDS] for value in document["dataValues"]]
    return [key.lower() for key in _FIELDS], rows


def _analytics(document: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    about = document.get("metaData") or {}
    titles = about.get("names", {}) | {
        key: item.get("name", key) for key, item in about.get("items", {}).items()
    }
    rows = document["rows"]
    columns: dict[str, list[Any]] = {}
    dimensions: dict[str, list[Any]] = {}
    for at, header in enumerate(document["headers"]):
        name, cells = header["name"], [row[at] for row in rows]
        if name in _DIMENSIONS:
            dimensions[name] = cells
        elif header.get("meta") and name in titles:
            columns[titles[name]] = [titles.get(cell, cell) for cell in cells]
        else:
            columns[name] = cells
    if dimensions:
        # A dimension used as a filter has no column.
        for name, items in about.get("dimensions", {}).items():
            if name in ("dx", "pe", "ou") and len(items) == 1:
                dimensions.setdefault(name, items * len(rows))
    labelled = {}
    for name, cells in dimensions.items():
        labelled[f"{_DIMENSIONS[name]}id"] = cells
        labelled[f"{_DIMENSIONS[name]}name"] = [titles.get(cell, cell) for cell in cells]
    columns = labelled | columns
    if not columns:
        raise LookupError
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]
