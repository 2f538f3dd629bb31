"""The three tables of a result: one entry per row, per coefficient and per model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats
from undue.engine.estimates import Estimates
from undue.engine.families import Family
from undue.model.cutoffs import Rule
from undue.model.status import ROW_STATUSES

ROW_MEASURES = (
    "fitted",
    "cooks_d",
    "cooks_d_onestep",
    "hat",
    "std_resid",
    "student_resid",
    "press_resid",
    "dffits",
    "covratio",
    "rms_change",
)


def row_columns(
    status: NDArray[np.int8],
    observed: Floats,
    measures: Mapping[str, Floats],
    flags: Mapping[str, Bools],
    rules: Mapping[str, Rule],
    terms: Sequence[str],
) -> dict[str, Any]:
    """`measures` holds ROW_MEASURES, dfbetas and, to have a column for it, deleted_k."""
    broken = np.zeros(len(status), np.int8)
    for bit, flag in enumerate(flags.values()):
        broken |= flag.view(np.int8) << bit
    texts = [rules[name].text for name in flags]
    lists = [
        "; ".join(text for bit, text in enumerate(texts) if code >> bit & 1)
        for code in range(1 << len(texts))
    ]
    return {
        "status": _texts(status, ROW_STATUSES),
        "observed": observed,
        **{name: values for name, values in measures.items() if name != "dfbetas"},
        "flagged": broken > 0,
        "rules": _texts(broken, lists),
        **{f"flag_{name}": flag for name, flag in flags.items()},
        **{f"dfbetas_{term}": measures["dfbetas"][:, j] for j, term in enumerate(terms)},
    }


def _texts(codes: NDArray[np.int8], choices: Sequence[str]) -> Any:
    """Plain text, not categories, so that counts and group-bys show only what occurs."""
    return pd.Series(choices).array.take(codes)


def coefficient_columns(estimates: Estimates, family: Family, terms: Sequence[str]) -> dict[str, Any]:
    """Model by model. Tests are t tests where the dispersion is estimated, and z tests otherwise."""
    from scipy.special import ndtr, stdtr

    error = np.sqrt(np.einsum("gii->gi", estimates.cov) * estimates.dispersion[:, None])
    with np.errstate(all="ignore"):
        statistic = np.where(error > 0, estimates.coef / error, np.nan)
    freedom = (estimates.n - estimates.rank)[:, None]
    tail = stdtr(freedom, -np.abs(statistic)) if family.free_dispersion else ndtr(-np.abs(statistic))
    status = np.select(
        [estimates.infinite, estimates.outcome[:, None] != 0, estimates.aliased],
        ["infinite", "no_fit", "aliased"],
        "ok",
    )
    return {
        "term": list(terms) * len(error),
        "estimate": estimates.coef.ravel(),
        "std_error": error.ravel(),
        "statistic": statistic.ravel(),
        "p_value": 2 * tail.ravel(),
        "status": status.ravel(),
    }


def model_columns(estimates: Estimates, family: Family) -> dict[str, list[Any]]:
    """What the summary of each model takes from its estimates, as plain Python values."""
    return {
        "n": estimates.n.tolist(),
        "rank": estimates.rank.tolist(),
        "df_resid": (estimates.n - estimates.rank).tolist(),
        "k": estimates.k.tolist() if family.has_k else [None] * len(estimates.k),
        "dispersion": estimates.dispersion.tolist(),
        "deviance": estimates.deviance.tolist(),
        "pearson_chi2": estimates.pearson.tolist(),
    }
