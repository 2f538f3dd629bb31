"""A result at a glance, as plain values: what `undue fit` prints, and writes as summary.json."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from undue.model.diagnostics import Diagnostics
from undue.model.status import ROW_STATUSES

TOP_ROWS = 5


def overview(result: Diagnostics, labels: pd.DataFrame) -> dict[str, Any]:
    """`labels` has a line per row, and the columns by which to name a row."""
    summary = result.summary()
    if result.groups is None:
        summary["coefficients"] = result.coefficients().to_dict("records")
    else:
        summary = _of_groups(result, summary)
    counts = np.bincount(result.status_codes, minlength=len(ROW_STATUSES))
    summary["statuses"] = {
        status: int(count) for status, count in zip(ROW_STATUSES, counts, strict=True) if count
    }
    # Groups differ in their cut-off. Rows below theirs keep their order, after the rows above.
    flagged_first = np.where(result.flags["cooks_d"], result.cooks_d, -1 / (result.cooks_d + 1e-300))
    top = most_influential(flagged_first)
    columns = {
        "observed": result.data.y,
        **{name: result.measure(name) for name in ("fitted", "cooks_d", "hat")},
    }
    summary["most_influential"] = [
        {
            "labels": names,
            **{name: float(values[at]) for name, values in columns.items()},
            "rules": [name for name, flags in result.flags.items() if flags[at]],
        }
        for at, names in zip(top, labels.iloc[top].to_dict("records"), strict=True)
    ]
    return summary


def most_influential(distances: Any) -> Any:
    """The positions of the largest few, in order. NaN is never among them."""
    ranked = np.flatnonzero(~np.isnan(distances))
    if len(ranked) > TOP_ROWS:
        ranked = ranked[distances[ranked] >= np.partition(distances[ranked], -TOP_ROWS)[-TOP_ROWS]]
    return ranked[np.argsort(-distances[ranked], kind="stable")[:TOP_ROWS]]


def _of_groups(result: Diagnostics, groups: Mapping[Any, Any]) -> dict[str, Any]:
    assert result.groups is not None
    first = next(iter(groups.values()))
    return {
        **{name: first[name] for name in ("formula", "family", "link", "method")},
        "by": [str(name) for name in result.groups.names],
        "n_rows": len(result),
        **{
            name: sum(group[name] for group in groups.values())
            for name in ("n", "n_flagged", "n_influential")
        },
        "cutoffs": {name: {"rule": rule.text} for name, rule in result.rules.items()},
        "notes": list(result.design.notes),
        "groups": {
            ", ".join(map(str, label)) if isinstance(label, tuple) else str(label): group
            for label, group in groups.items()
        },
    }


def model_table(result: Diagnostics, summary: Mapping[str, Any]) -> pd.DataFrame:
    """One line per group, from the overview of a `by` result."""
    assert result.groups is not None
    models = pd.DataFrame(summary["groups"].values()).drop(
        columns=["formula", "family", "link", "method", "cutoffs"]
    )
    models["notes"] = models["notes"].map(" ".join)
    return beside(result.groups.to_frame(index=False), models.dropna(axis=1, how="all"))


def beside(labels: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The labels, then the table. A label column whose name the table has too is renamed, never lost."""
    names = {name: f"id_{name}" for name in labels.columns if name in table.columns}
    return pd.concat(
        [labels.rename(columns=names).reset_index(drop=True), table.reset_index(drop=True)], axis=1
    )
