"""Whole clusters of rows, named by a column and its values."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Ints
from undue.errors import InputError, unknown
from undue.model.diagnostics import Diagnostics, group_codes
from undue.model.error_choice import Grouping
from undue.model.formula.options import read_by
from undue.terminal import label_text

Clusters = Mapping[str, list[Hashable]]  # a column's name, and some of its values


def grouping(d: Diagnostics, by: Any, option: str) -> tuple[Ints, pd.Index]:
    """Each row's group, -1 where it is missing, and the groups' labels. A level of the index is a column."""
    by = _within_strata(d, by) or by
    if isinstance(by, Grouping):  # a model's own clusters
        return by.codes, pd.Index(by.labels, name=by.name, tupleize_cols=False)
    if isinstance(by, str) and any(term.grouping == by for term in d.design.structure.random):
        own = d.design.groupings[by]
        return own.codes.astype(np.intp), own.categories.rename(by)
    frame = pd.DataFrame(index=d.index) if d.design.data is None else d.design.data
    asked = [name for name in (by if isinstance(by, list) else [by]) if isinstance(name, str)]
    if levels := [name for name in d.index.names if name in asked]:
        frame = frame.assign(**{name: d.index.get_level_values(name) for name in levels if name not in frame})
    elif d.design.data is None and isinstance(by, str):
        raise InputError(
            f"This model was not fitted from a table, so it has no column {by!r}. "
            f"Give `{option}` one label per row."
        )
    if (keys := read_by(by, frame, option)) is None:
        raise InputError(f"`{option}` needs a column's name, or one label per row.")
    return group_codes(keys)


def clusters_of(d: Diagnostics, by: Any, option: str) -> Grouping:
    """`by` is the name of the model's own clusters, or anything that `grouping` takes."""
    for own in d.design.errors.distinct_clusters:
        if isinstance(by, str) and by == own.name:
            return own
    codes, labels = grouping(d, by, option)
    name = " and ".join(str(name) for name in labels.names if name is not None)
    return Grouping(name or "cluster", codes, labels)


def _within_strata(d: Diagnostics, by: Any) -> Grouping | None:
    """A survey's clusters, if `by` names them and their labels start again in each stratum."""
    errors = d.design.errors
    if not (isinstance(by, str) and errors.strata is not None and errors.clusters):
        return None
    (written,), (units,) = errors.clusters, errors.distinct_clusters
    return units if units.name != written.name and by in (written.name, units.name) else None


def rows_in(d: Diagnostics, wanted: Mapping[Any, Any]) -> tuple[Ints, Clusters]:
    """The rows that have, in each of these columns, its value or one of its values; and those as found."""
    chosen, found = np.full(len(d), bool(wanted)), {}
    for name, values in wanted.items():
        # Beside its stratum, a cluster's own label names it.
        written = [way for way in d.design.errors.clusters if way.name == name and len(wanted) > 1]
        clusters = written[0] if written else clusters_of(d, name, "without")
        asked = values if pd.api.types.is_list_like(values) else [values]
        places = list(dict.fromkeys(_place(clusters, value) for value in asked))
        chosen &= np.isin(clusters.codes, places)
        found[clusters.name] = clusters.labels[places].tolist()
    if len(found) > 1 and not chosen.any():
        raise InputError(f"No row has all of {found}. Name one column, or values that occur together.")
    return np.flatnonzero(chosen), found


def _place(clusters: Grouping, value: Any) -> int:
    """A value may be given as it prints, as on the command line it must be."""
    for place, label in enumerate(clusters.labels.tolist()):
        if label == value or str(value) in (str(label), label_text(label)):
            return place
    raise unknown(clusters.name, value, clusters.labels[:10_000])
