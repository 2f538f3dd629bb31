"""Diagnosing another library's model, and saying so where its fit is not the one diagnosed."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from undue.engine.arrays import Floats, times
from undue.errors import counted
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Errors
from undue.model.question import with_question
from undue.model.structure import Part
from undue.notes import warning

NOTICEABLE = 0.1  # standard errors, in the direction in which the two fits differ most

SINGLE_PRECISION = 1e-6
SAME_ERRORS = 5e-3  # a relative difference that another library's stopping rule can explain

ONLY_EFFECTS = "The model has only effects, and no coefficient. Give it a predictor."
FREQUENCY_WEIGHTS = "Frequency weights are taken as prior weights: deleting a row deletes all its copies."


def left_out_note(library: str, rows: int, drops_singletons: bool = False) -> str:
    why = "missing values, or alone in a level" if drops_singletons else "missing values"
    return f"{library} left out {counted(rows, 'row')} with {why}."


def unconverged(library: str) -> str:
    return f"{library} may have stopped before it converged"


def with_note(found: Diagnostics, note: str, **changes: Any) -> Diagnostics:
    """The same fit, with this note and any further changes to its design."""
    design = replace(found.design, notes=[*found.design.notes, note], **changes)
    return Diagnostics(design, found.method, found.cutoffs, found.fit)


def with_instruments(design: Design, endogenous: Collection[str], instruments: Any) -> Design:
    """`endogenous` names columns of the design, and `instruments` is a table."""
    terms = [term for term, own in (design.terms or {}).items() if design.columns[own[0]] in endogenous]
    part = Part(np.array(instruments, float), [str(name) for name in instruments], {}, None)
    return replace(design, parts={"instruments": part}, structure=replace(design.structure, endogenous=terms))


def rates_as_counts(design: Design, exposure: Floats | None, copies: Floats | None = None) -> Design:
    """A Poisson model of count / exposure, weighted by the exposure, is that of the counts with an offset.

    The two have one likelihood. `copies` is the part of the weights that counts a row several times.
    """
    rates, family = design.y, design.family
    if exposure is None or (family.name, family.link.name) != ("poisson", "log") or _are_whole(rates):
        return design
    counts = rates * exposure
    if not _are_whole(counts):
        return design
    if (exposure == 0).any():
        copies = times((exposure != 0).astype(float), copies)
    note = f"{design.response} is taken as a rate, and its weight as the exposure. The results are in counts."
    return replace(design, y=np.rint(counts), weights=copies, exposure=exposure, notes=[*design.notes, note])


def _are_whole(values: Floats) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=SINGLE_PRECISION, atol=0, equal_nan=True))


def diagnose_again(
    design: Design, theirs: Floats, causes: str, method: str | None, cutoffs: Any
) -> Diagnostics:
    diagnostics = Diagnostics(design, method=method, cutoffs=cutoffs)
    if _differs(diagnostics, theirs):
        note = warning(
            f"The coefficients that you passed are not the maximum-likelihood fit to these rows: {causes}. "
            "The diagnostics are for the maximum-likelihood fit."
        )
        return with_note(diagnostics, note)
    return diagnostics


def diagnose_with_own_errors(
    design: Design,
    library: str,
    coef: Floats,
    ours: Errors,
    theirs: Errors,
    focus: Any,
    method: str | None,
    cutoffs: Any,
) -> Diagnostics:
    """`ours` should give `theirs`, which hold the library's covariance."""
    found = diagnose_again(with_question(design, ours, focus), coef, unconverged(library), method, cutoffs)
    return with_errors_checked(found, theirs)


def _differs(diagnostics: Diagnostics, theirs: Floats) -> bool:
    design, fit, offset = diagnostics.design, diagnostics.fit, diagnostics.data.offset
    if design.kind != "glm":
        gaps = np.abs(theirs - fit.estimates.coef[0]) / fit.estimates.std_error[0]
        return bool((gaps > NOTICEABLE).any() and not fit.estimates.aliased.any())
    # By the linear predictor, which does not depend on how aliased columns share a coefficient.
    ours, weight = fit.measure("linear_predictor"), fit.measure("working_weight")
    distance = np.nansum(weight * (design.x @ theirs + (0.0 if offset is None else offset) - ours) ** 2)
    rounding = 1e-10 * np.nansum(weight * ours**2)  # single precision, which scikit-learn may work in
    return bool(distance > NOTICEABLE**2 * fit.estimates.dispersion[0] + rounding)


def with_errors_checked(diagnostics: Diagnostics, theirs: Errors) -> Diagnostics:
    """Where our errors by their convention are not their own, refits' would be wrong too: none is judged."""
    assert theirs.given is not None
    ours = diagnostics.inference.std_error[0]
    with np.errstate(invalid="ignore"):
        differ = np.abs(ours / np.sqrt(np.diag(theirs.given)) - 1) > SAME_ERRORS
    # Beside an aliased or infinite coefficient, theirs are of other parameters.
    comparable = np.isfinite(diagnostics.fit.estimates.coef).all()
    if diagnostics.inference.judged and not (comparable and differ.any()):
        return diagnostics
    note = warning(
        f"Its {theirs.name} standard errors cannot be computed again in a refit, so nothing is said about "
        "significance. The measures and shifts stand."
    )
    return with_note(diagnostics, note, errors=theirs)
