"""A statsmodels linear mixed model as a Design."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints
from undue.errors import InputError
from undue.model.design import Design
from undue.model.error_choice import Convention, Errors
from undue.model.structure import Part, RandomTerm, Structure

# Its errors come from the joint information of the coefficients and the variances.
AS_STATSMODELS = Errors(convention=Convention(reference="normal", observed=True))


def with_random_effects(design: Design, result: Any) -> Design:
    """`design` has the model's fixed effects."""
    model = result.model
    if result.cov_pen is not None or model.fe_pen is not None:
        raise InputError("undue cannot represent a penalised MixedLM fit. Fit it without cov_pen and fe_pen.")
    levels = pd.Categorical(np.array(model.groups))
    name = _column_of(levels, design.data)
    groupings, parts, terms = {name: levels}, {}, []
    if model.k_re:
        z, given = np.array(model.exog_re, float), map(str, model.data.exog_re_names)
        effects = ["Intercept" if (column == 1).all() else it for it, column in zip(given, z.T, strict=True)]
        parts[name] = Part(z, effects, {}, None)
        terms.append(RandomTerm(name, name, _correlated(result)))
    for component, z, within in _variance_components(model):
        grouping = f"{name}:{component}" if within.any() else name
        if within.any():
            pairs = pd.MultiIndex.from_arrays([levels, within]).factorize(sort=True)
            labels = [f"{outer}:{inner + 1}" for outer, inner in pairs[1]]
            groupings[grouping] = pd.Categorical.from_codes(pairs[0], labels)
        part, effect = f"{component} | {name}", "Intercept" if (z == 1).all() else component
        parts[part] = Part(z[:, None], [effect], {}, None)
        terms.append(RandomTerm(part, grouping, True))
    structure = Structure(random=terms)
    return replace(
        design, groupings=groupings, parts=parts, structure=structure, reml=result.reml, errors=AS_STATSMODELS
    )


def _column_of(levels: pd.Categorical, data: pd.DataFrame | None) -> str:
    """statsmodels keeps the groups' values, and not where they came from."""
    values = np.asarray(levels)
    columns = () if data is None else data.items()
    return next((str(name) for name, column in columns if np.array_equal(column, values)), "group")


def _correlated(result: Any) -> bool:
    if (free := result.freepat) is None:
        return True
    pattern = np.asarray(free.cov_re) != 0
    only_correlations_held = np.all(free.fe_params) and np.all(free.vcomp) and pattern.diagonal().all()
    if not (only_correlations_held and pattern.sum() in (len(pattern), pattern.size)):
        raise InputError(
            "undue cannot represent this `free` pattern: only all correlations, or none, held at 0."
        )
    return bool(pattern.all())


def _variance_components(model: Any) -> Iterator[tuple[str, Floats, Ints]]:
    """Each one's name, and each row's entry in it and that entry's column within the row's group."""
    for name, matrices in zip(model.exog_vc.names, model.exog_vc.mats, strict=True):
        z, within = np.zeros(len(model.endog)), np.zeros(len(model.endog), np.intp)
        for label, matrix in zip(model.group_labels, matrices, strict=True):
            matrix = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
            rows = model.row_indices[label]
            if (np.count_nonzero(matrix, axis=1) > 1).any():
                raise InputError(
                    f"undue cannot represent the variance component {name}, which gives a row several "
                    "effects. Write it as one slope, '0 + x', or as one factor, '0 + C(f)'."
                )
            z[rows], within[rows] = matrix.sum(axis=1), np.abs(matrix).argmax(axis=1)
        yield str(name), z, within
