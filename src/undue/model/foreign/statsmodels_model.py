"""What a statsmodels model says of itself. Any other object says nothing."""

from typing import Any

import numpy as np

from undue.engine.arrays import Ints


def rows_left_out(model: Any) -> Ints:
    """The positions in the user's table of the rows with a missing value."""
    return np.asarray(getattr(getattr(model, "data", None), "missing_row_idx", ()), np.intp)


def formula_of(model: Any) -> str | None:
    formula = getattr(model, "formula", None)
    return formula if isinstance(formula, str) else None


def terms_of(model: Any) -> dict[str, list[int]] | None:
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is None:
        return None
    places = range(model.exog.shape[1])
    # patsy's terms have a name(); formulaic's print as theirs.
    terms = {
        term.name() if hasattr(term, "name") else str(term): list(places[span])
        for term, span in spec.term_slices.items()
    }
    return {name: columns for name, columns in terms.items() if name not in ("Intercept", "1") and columns}


def is_penalised(result: Any) -> bool:
    return type(result).__name__.startswith(("Regularized", "L1")) or getattr(result, "regularized", False)
