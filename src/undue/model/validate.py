"""Check a design's values, and turn it into what the engine takes."""

from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from undue.engine.arrays import Bools, Floats, times
from undue.engine.likelihood.support import Response
from undue.engine.run.threads import in_stretches
from undue.errors import InputError, in_rows
from undue.model.design import Design

LARGEST = 1e100
_EVERY_ROW = np.ones(1, bool)


@dataclass(frozen=True)
class Prepared:
    """One entry per input row."""

    y: Floats  # a proportion for the binomial
    weights: Floats | None  # prior weights times trials; 0 for the rows that take no part
    offset: Floats | None  # with the log of the exposure
    missing: Bools | None  # None where no row is


def prepare(design: Design) -> Prepared:
    _check_options(design)
    given = {
        design.response: design.y,
        "The weight": design.weights,
        "The offset": design.offset,
        "The exposure": design.exposure,
        "The number of trials": design.trials,
    }
    vectors = [(name, values) for name, values in given.items() if values is not None]
    missing = None
    if not (_ordinary(design.x) and all(_ordinary(values) for _, values in vectors)):
        odd = np.flatnonzero(~(np.einsum("ij,ij->i", design.x, design.x) < LARGEST**2))
        missing = np.logical_or.reduce([np.isnan(values) for _, values in vectors])
        missing[odd] |= np.isnan(design.x[odd]).any(axis=1)
        columns = np.flatnonzero((np.abs(design.x[odd]) > LARGEST).any(axis=0))
        for name, values in [*vectors, *((design.columns[j], design.x[:, j]) for j in columns.tolist())]:
            _check_range(design, _live(design, missing), values, name)
        missing = missing if missing.any() else None
    live = _live(design, missing)
    response = Response(
        name=design.response,
        y=design.y,
        trials=design.trials,
        live=live,
        mean_only=not design.errors.classical or design.errors.convention.correction is not None,
        refuse_rows=partial(_refuse, design),
    )
    y, weights, offset = design.family.checked(response), design.weights, design.offset
    if weights is not None:
        _refuse(design, live & (weights < 0), weights, "The weight is negative")
    if design.trials is not None:
        weights = times(design.trials, weights)
    if design.exposure is not None:
        remedy = "An exposure must be above 0; leave it blank to set such rows aside."
        _refuse(
            design, live & (design.exposure <= 0), design.exposure, "The exposure is not positive", remedy
        )
        offset = np.log(np.where(live, design.exposure, 1)) + (0 if offset is None else offset)
    if missing is not None:
        weights = np.where(missing, 0, 1.0 if weights is None else weights)
    return Prepared(y, weights, offset, missing)


def _ordinary(values: Floats) -> bool:
    """A quick test that nothing is missing, infinite or of extreme size."""
    # BLAS would leave its own threads spinning on the cores that the fit needs next.
    squares = sum(in_stretches(lambda entries: float(np.einsum("i,i", entries, entries)), values))
    return LARGEST**-2 < squares < LARGEST**2


def _check_range(design: Design, live: Bools, values: Floats, name: str) -> None:
    sizes = np.where(live, np.abs(values), 0)
    _refuse(design, np.isinf(sizes), values, f"{name} is infinite")
    remedy = "Its square would be out of range: rescale it."
    _refuse(design, sizes > LARGEST, values, f"{name} is beyond {LARGEST:g}", remedy)
    if sizes.max(initial=0) < 1 / LARGEST:
        _refuse(design, sizes > 0, values, f"{name} is below {1 / LARGEST:g}", remedy)


def _live(design: Design, missing: Bools | None) -> Bools:
    """The rows whose values matter."""
    live = _EVERY_ROW if missing is None else ~missing
    return live if design.weights is None else live & (design.weights != 0)


def _check_options(design: Design) -> None:
    family, k = design.family, design.k
    if k is not None and [parameter.name for parameter in family.nuisance] != ["k"]:
        raise InputError(
            f"k belongs to the negative binomial, and the family is {family.name}. Use family negbin."
        )
    if k is not None and not (isinstance(k, Real) and k > 0):
        raise InputError(f"k is {k!r}. It must be a number above 0, or be left out to be estimated.")
    if design.trials is not None and not family.proportions:
        raise InputError(
            f"Trials belong to the binomial, and the family is {family.name}. Use family binomial."
        )
    if design.exposure is not None and family.link.name not in ("log", "cloglog"):
        raise InputError(
            f"An exposure needs the log link, and this {family.name} model has the {family.link.name} link. "
            "Choose a count family such as poisson or negbin, or give an offset."
        )
    if not design.x.shape[1]:
        raise InputError("The model has no coefficients. Give it a predictor or an intercept.")


def _refuse(design: Design, wrong: Bools, values: Floats, fault: str, remedy: str = "") -> None:
    if wrong.any():
        rows = np.flatnonzero(wrong)
        value = f"{'it is' if len(rows) == 1 else 'the first is'} {values[rows[0]]:.10g}"
        raise InputError(f"{fault} in {in_rows(design.labels(rows))}: {value}. {remedy}".strip())
