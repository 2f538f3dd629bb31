"""A statsmodels zero-inflated or hurdle result as a Design. The count part's coefficients come first."""

from dataclasses import replace
from typing import Any

import numpy as np

from undue.engine.arrays import Ints
from undue.engine.likelihood.families import Family, family_of
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.foreign.by_function import UnrepresentedError
from undue.model.foreign.refit import with_note
from undue.model.kinds.two_part import with_both_parts
from undue.model.structure import Part

MODELS = ("ZeroInflatedPoisson", "ZeroInflatedNegativeBinomialP", "HurdleCountModel")


def count_family(model: Any) -> Family:
    hurdle = hasattr(model, "model2")
    count = model.model2.model_main if hurdle else model.model_main
    if getattr(count, "parameterization", 2) != 2:
        raise UnrepresentedError(f"undue cannot represent the nb{count.parameterization:g} form, only nb2.")
    if hurdle and hasattr(model.model1.model_main, "parameterization"):
        raise UnrepresentedError("undue cannot represent a hurdle with zerodist='negbin', only 'poisson'.")
    return family_of("negbin" if hasattr(count, "parameterization") else "poisson")


def with_zero_part(design: Design, model: Any) -> tuple[Design, Ints]:
    """`design` has the count part. With it come the places of its coefficients among statsmodels' own."""
    names, width = [str(name) for name in model.exog_names], design.x.shape[1]
    hurdle = hasattr(model, "model2")
    z = design.x if hurdle else np.array(model.exog_infl, float).reshape(len(design.y), -1)
    first = z.shape[1]
    count = list(map(str, getattr(model.data.orig_exog, "columns", names[first : first + width])))
    if hurdle:
        # A Poisson count is above 0 with the chance 1 - exp(-mean): the complementary log-log link.
        parts, link = {"hurdle": Part(z, count, design.terms or {}, None)}, "cloglog"
    else:
        own = [name.removeprefix("inflate_") for name in names[:first]]
        parts, link = {"zero": Part(z, own, {}, None)}, model.inflation
    design = replace(design, columns=count, parts=parts, structure=replace(design.structure, zero_link=link))
    return with_both_parts(design), np.r_[first : first + width, :first]


def with_errors_noted(found: Diagnostics, result: Any, places: Ints) -> Diagnostics:
    """statsmodels' zero-inflated Poisson errors can differ from the observed information's."""
    if result.normalized_cov_params is None:
        return found
    with np.errstate(invalid="ignore"):
        theirs = np.sqrt(np.diag(result.normalized_cov_params))[places]
        gap = np.fmax.reduce(np.abs(theirs / found.fit.estimates.std_error[0] - 1))
    if not gap > 0.01:
        return found
    note = f"Standard errors here are from the observed information. statsmodels' differ by up to {gap:.0%}."
    return with_note(found, note)
