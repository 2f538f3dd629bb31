"""A result at a glance, as plain values: what `undue fit` prints, and writes as summary.json."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.estimators.interface import STATUS_WORDS
from undue.model.diagnostics import Diagnostics
from undue.model.ids import beside, row_names
from undue.model.ranking import ranking_of
from undue.model.set_deletion import change_by_refit
from undue.terminal import label_text

TOP_ROWS = 5


def overview(result: Diagnostics) -> dict[str, Any]:
    result = result.excerpt
    summary = result.summary()
    if result.groups is None:
        summary["coefficients"] = result.coefficients().to_dict("records")
    else:
        summary = _of_groups(result, summary)
    counts = result.totals.statuses.tolist()
    summary["statuses"] = {status: count for status, count in zip(STATUS_WORDS, counts, strict=True) if count}
    if result.design.selection:
        summary["where"] = {str(name): list(values) for name, values in result.design.selection.items()}
    summary["focus"] = list(result.focus.terms)
    summary["most_influential"] = _top_rows(result)
    if result.design.errors.absent:
        summary["largest_changes"] = largest_changes(result)
    return summary


def ids_of(result: Diagnostics) -> pd.DataFrame:
    """The ID columns, apart from those that are groups too, on the input's own index."""
    ids, by = result.design.ids, result.design.by
    if ids is None:
        return pd.DataFrame(index=result.index)
    return ids if by is None else ids.drop(columns=by.columns, errors="ignore")


def _top_rows(result: Diagnostics) -> list[dict[str, Any]]:
    ranking, flags = ranking_of(result), result.flags
    top = ranking.top(TOP_ROWS)
    names = ids_of(result).iloc[top].copy()
    for name, column in () if result.design.by is None else result.design.by.items():
        names[name] = column.array[top]
    offered = [name for name in ("fitted", "cooks_d", "hat") if name in result.fit.measures]
    return [
        {
            "labels": labels,
            **({"observed": float(result.data.y[at])} if result.design.response else {}),
            **{name: float(result.measure(name)[at]) for name in offered},
            **({"moves": _part_moved(result, at)} if "cooks_d_zero" in result.fit.measures else {}),
            **({"cooks_d_focus": float(ranking.distances[at])} if ranking.by_focus else {}),
            "rules": [name for name, broken in flags.items() if broken[at]],
        }
        for at, labels in zip(top, row_names(names).to_dict("records"), strict=True)
    ]


def largest_changes(result: Diagnostics) -> list[dict[str, Any]]:
    """Without a covariance there is no distance, but each coefficient still has a row that moves it most."""
    dfbeta, coef, found = result.measure("dfbeta"), result.fit.estimates.coef[0], []
    sizes = np.nan_to_num(np.abs(dfbeta))
    for column in result.focus.columns:
        if sizes[at := sizes[:, column].argmax(), column] > 0:
            term, row = result.design.columns[column], result.index[[at]].tolist()[0]
            without = float(coef[column] - dfbeta[at, column])
            found.append(
                {"term": term, "row": row, "estimate": float(coef[column]), "estimate_without": without}
            )
    return found


def _part_moved(result: Diagnostics, at: int) -> str:
    """The part of a two-part model whose distance is clearly the larger."""
    count, zero = np.nan_to_num([result.measure(f"cooks_d_{part}")[at] for part in ("count", "zero")])
    if np.isinf(result.cooks_d[at]):  # then it is the part that loses a finite estimate
        model = 0 if result.codes is None else result.codes[at]
        lost = np.isnan(change_by_refit(result.fit, np.array([at]), model))
        names = result.term_names[model][lost & ~np.isnan(result.fit.estimates.coef[model])]
        in_zero = [name.startswith("zero_") for name in names]
        count, zero = not all(in_zero), any(in_zero)
    if count == zero == 0:
        return ""
    return "count part" if count > 2 * zero else "zero part" if zero > 2 * count else "both parts"


def _of_groups(result: Diagnostics, groups: Mapping[Any, Any]) -> dict[str, Any]:
    assert result.groups is not None
    first = next(iter(groups.values()))
    return {
        **{name: first[name] for name in ("formula", "family", "link", "method", "errors")},
        "by": [str(name) for name in result.groups.names],
        "n_rows": len(result),
        **{
            name: sum(group[name] for group in groups.values())
            for name in ("n", "n_flagged", "n_influential")
        },
        "cutoffs": {name: {"rule": rule.text} for name, rule in result.rules.items()},
        "notes": result.notes,
        "groups": {
            ", ".join(map(label_text, label if isinstance(label, tuple) else [label])): group
            for label, group in groups.items()
        },
    }


def model_table(result: Diagnostics, summary: Mapping[str, Any]) -> pd.DataFrame:
    """One line per group, from the overview of a `by` result."""
    assert result.groups is not None
    models = pd.DataFrame(summary["groups"].values()).drop(
        columns=["formula", "family", "link", "method", "errors", "cutoffs"]
    )
    models["notes"] = models["notes"].map(" ".join)
    return beside(result.groups.to_frame(index=False), models.dropna(axis=1, how="all"))
