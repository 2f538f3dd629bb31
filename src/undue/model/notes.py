"""The notes on each model of a result: on its fit, and on the rows that lack measures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Ints, rows_by_code
from undue.engine.estimators.interface import STATUS_WORDS, Estimates, Fitted, Status
from undue.errors import listing
from undue.model.design import Design
from undue.model.status import failure, status_note
from undue.notes import warning


def notes_by_model(
    design: Design, estimates: Estimates, models: Ints | None, statuses: NDArray[np.int8], counts: Ints | None
) -> list[list[str]]:
    """`models` holds each row's model where there are groups, and `statuses` its status code.

    Where the design is an excerpt, `counts` says how many rows of the whole table have each status.
    """
    count, refused = len(estimates.status), {} if design.own is None else design.own.refused
    notes = [
        [refused[model]] if model in refused else list(_on_fit(design, estimates, model, names))
        for model, names in enumerate(
            [design.columns] * count if design.own is None else design.term_names(count)
        )
    ]
    if not statuses.any():
        return notes
    models = np.zeros(len(statuses), np.intp) if models is None else models
    members = rows_by_code(models, count)
    if count > 1:  # once here, and not again for each group
        design = replace(design, factors={name: np.asarray(f, object) for name, f in design.factors.items()})
    for model in np.intersect1d(models[statuses > 0], np.flatnonzero(estimates.fitted)):
        rows = members[model]
        notes[model] += _on_rows(design, rows, statuses[rows], counts)
    return notes


def _on_fit(design: Design, estimates: Estimates, model: int, columns: Sequence[str]) -> Iterator[str]:
    # A column that is 0 throughout one group, as for a level that it lacks, is no part of that group's model.
    own = ~(estimates.empty[model] & (design.by is not None))
    if estimates.status[model] != Status.OK:
        yield failure(estimates.status[model], estimates.n[model], own.sum(), design.family)
        return
    if (aliased := estimates.aliased[model] & own).any():
        yield f"Aliased with earlier columns, and so left out of the fit: {_named(columns, aliased)}."
    if estimates.infinite[model].any():
        yield warning(f"No finite estimate exists for: {_named(columns, estimates.infinite[model])}.")
    if estimates.several_peaks[model]:
        inside = " inside the link's range" if design.kind == "glm" else ""
        yield warning(
            f"The likelihood has several peaks. This fit is the highest found{inside}; "
            "other software may stop at another, and deleting a row may move the fit to another."
        )
    if design.family.name == "negbin" and design.k is None and np.isinf(estimates.nuisance[model]).any():
        yield "The counts vary no more than Poisson counts do, so k is infinite and this is the Poisson fit."


def notes_on_entangled(design: Design, fit: Fitted, focus: Bools) -> Iterator[tuple[int, str]]:
    """Of focus coefficients that have an estimate only because another column was left out, by model."""
    estimates = fit.estimates
    dropped = estimates.aliased & ~estimates.empty & estimates.fitted[:, None]
    if not dropped.any():
        return
    entangled, names = fit.null_space().entangled_with(dropped) & focus, design.term_names(fit.models)
    for model in np.flatnonzero(entangled.any(axis=1)).tolist():
        text = (
            f"The data cannot tell {_named(names[model], entangled[model])} apart from what was left out "
            "as aliased, so the estimates and p-values there depend on the order of the terms."
        )
        yield model, warning(text)


def _named(columns: Sequence[str], chosen: Bools) -> str:
    return listing((columns[j] for j in np.flatnonzero(chosen).tolist()), 10)


def _on_rows(design: Design, rows: Ints, codes: NDArray[np.int8], counts: Ints | None) -> Iterator[str]:
    """Notes on one model's rows, given their positions and status codes."""
    found = np.bincount(codes) if counts is None else counts
    for code in np.flatnonzero(found[1:]) + 1:
        chosen = rows[codes == code]
        if note := status_note(STATUS_WORDS[code], design.labels(chosen), int(found[code])):
            if code == Status.LEVERAGE_ONE and found.sum() == len(rows):
                fitted = rows[(codes != Status.MISSING) & (codes != Status.ZERO_WEIGHT)]
                note = " ".join([note, *_lone_levels(design, fitted, chosen[:5])])
            yield note


def _lone_levels(design: Design, fitted: Ints, lone: Ints) -> Iterator[str]:
    for name, levels in design.factors.items():
        values = np.asarray(levels, object)
        for row in lone:
            if (values[fitted] == values[row]).sum() == 1:
                yield f"Row {design.labels(row)} is the only one at level {str(values[row])!r} of {name}."
