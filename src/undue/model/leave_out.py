"""The estimates and standard errors without each set of rows, under the model's own kind of errors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, tally
from undue.engine.estimators.capabilities import HasSubmodels, LeftOut
from undue.engine.estimators.interface import Scores, Status
from undue.engine.run.threads import in_threads, serial_blas
from undue.model import covariance
from undue.model.covariance import Lines, Sizes
from undue.model.error_choice import Errors, cells_of
from undue.model.inference import Inference, reference_df
from undue.model.set_deletion import SetDeletion, one_of_each_model
from undue.progress import progress


class Without(NamedTuple):
    """Some coefficients without each set: (sets, columns), and each set's df."""

    estimate: Floats
    std_error: Floats
    df: Floats


def estimates_without(
    inference: Inference, deleted: SetDeletion, changes: Floats, columns: Ints, tested: bool = True
) -> Without:
    """`changes` is `deleted.changes()`. A refit's own estimates replace those from it, which can cancel."""
    estimates = (inference.fit.estimates.coef[deleted.models] - changes)[:, columns]
    known = ~np.isnan(estimates)
    errors, df = np.full(estimates.shape, np.nan), np.full(len(estimates), np.nan)
    left = np.isin(deleted.deletion.status, [Status.OK, Status.NO_REFIT, Status.EXACT_FIT])
    if not (tested and inference.judged):
        return Without(estimates, errors, df)
    with np.errstate(all="ignore"), serial_blas():
        for sets, variance, freedom in _without_refits(inference, deleted, columns):
            errors[sets], df[sets] = np.sqrt(variance), freedom
            left[sets] = np.isnan(variance).all(axis=1)
        turns = [sets for sets, _ in one_of_each_model(np.flatnonzero(left), deleted.models)]

        def by_refit(sets: Ints) -> Without:
            refit = inference.without(np.flatnonzero(np.isin(deleted.sets, sets)))
            models = deleted.models[sets]
            own = np.ix_(models, columns)
            return Without(refit.fit.estimates.coef[own], refit.std_error[own], refit.df[models])

        with progress("Errors without each group", len(turns)) as advance:
            for sets, found in zip(turns, in_threads(by_refit, turns), strict=True):
                estimates[sets], errors[sets], df[sets] = found
                advance(1)
    estimates[~known] = errors[~known] = np.nan
    return Without(estimates, errors, np.where(df > 0, df, np.nan))


def needs_no_refits(inference: Inference) -> bool:
    """Whether the errors without a set can, as a rule, be had from the full fit."""
    fit, errors = inference.fit, inference.errors
    if not isinstance(fit, HasSubmodels) or inference.models is not None or errors.convention.correction:
        return False
    return not (errors.kind in ("HC2", "HC3") or errors.convention.observed or fit.estimates.infinite.any())


def _without_refits(
    inference: Inference, deleted: SetDeletion, columns: Ints
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some sets, their variances and their df, where the model can give them from the full fit."""
    fit, errors = inference.fit, inference.errors
    if not (isinstance(fit, HasSubmodels) and needs_no_refits(inference)):
        return
    cells = first = None
    if not errors.classical:
        ways = [it.codes for it in errors.groupings] if errors.clusters else [np.arange(len(fit.used))]
        cells = np.where(fit.used if errors.sampled is None else errors.sampled, cells_of(ways), -1)
        cells = cells_of([cells, deleted.sets + 1], compact=True)
        first = np.empty(cells.max() + 2, np.intp)
        first[cells] = np.arange(len(cells))
        first, cells = first[:-1], np.where(fit.used, cells, -1)
    jackknife = errors.kind == "jackknife"
    if jackknife and first is not None and len(np.unique(errors.clusters[0].codes[first])) < len(first):
        return  # a set cuts through a cluster
    for found in fit.left_out(deleted.sets, deleted.deletion, deleted.lost, cells, columns, jackknife):
        variance, df = found.variance, found.df
        if cells is not None and first is not None:
            others = deleted.sets[first] != found.sets[:, None]
            in_fit = tally(cells, count=len(first)) > 0
            variance, df = _from_cells(found, errors.take(first), others, in_fit)
        yield found.sets, variance, reference_df(errors.convention, df, found.n - found.rank)


def _from_cells(found: LeftOut, errors: Errors, others: Bools, in_fit: Bools) -> tuple[Floats, Floats]:
    """Each set's refit is a model whose lines are the cells. `others` marks those outside the set."""
    assert found.influence is not None
    count, present, width = found.influence.shape
    influence, used = found.influence, others & in_fit
    if present < len(in_fit):  # the last cells of a survey may have no row in the fit
        influence = np.pad(influence, ((0, 0), (0, len(in_fit) - present), (0, 0)))
    influence[~used] = 0
    squares, cells = np.einsum("gcq,gcq->gq", influence, influence), used.sum(axis=1).astype(float)
    if errors.kind in ("HC0", "HC1"):
        return squares * covariance.white_factor(errors.kind, found.n, found.rank)[:, None], found.df
    if errors.kind == "jackknife":
        return squares * covariance.jackknife_factor(cells)[:, None], cells - 1
    if errors.kind == "clustered" and [len(np.unique(it.codes)) for it in errors.clusters] == [len(in_fit)]:
        factor = covariance.cluster_factor(cells, found.n, found.rank, errors.convention)
        return squares * factor[:, None], cells - 1
    models, lines = np.divmod(np.arange(used.size), used.shape[1])
    stacked = Lines(Scores(influence.reshape(-1, width), None), used.ravel(), models)
    errors = replace(errors.take(lines), sampled=others.ravel())
    identity = np.broadcast_to(np.eye(width), (count, width, width))
    if errors.kind == "clustered":
        matrix, df = covariance.clustered(Sizes(found.n, found.rank), stacked, errors, identity)
    else:
        matrix, df = covariance.survey(found.rank, *covariance.stratum_sums(stacked, errors, identity))
    return diagonal(matrix), df
