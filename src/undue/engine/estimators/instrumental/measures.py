"""Every row measure of two-stage least squares, a block of rows at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, spans
from undue.engine.estimators.instrumental.stages import Changes, Stages, inner
from undue.engine.estimators.interface import Deletion, Estimates, Status
from undue.engine.run.threads import in_threads

BLOCK = 32_768  # rows that stay in the cache together


def deletion_of(changes: Changes, root: Floats, full: Estimates) -> Deletion:
    """`root` takes a whitened shift to the coefficients."""
    shift, strength = changes.shift, changes.first_stage_f
    status = np.full(len(strength), Status.EXACT_FIT if full.exact_fit[0] else Status.OK, np.int8)
    status[~changes.sound] = Status.LEVERAGE_ONE
    if status.any():
        known = np.where(status, np.nan, 1)
        shift, strength = shift * known, np.where(strength == 0, 0, strength * known)
    cooks_d = inner(shift, shift) / (len(shift) * full.dispersion)
    return Deletion((-root @ shift).T, cooks_d, strength[:, None], status)


def row_measures(stages: Stages, root: Floats, full: Estimates) -> dict[str, NDArray[Any]]:
    """They share nearly all of their work, so one pass makes them all."""
    n = len(stages.residuals)
    if n <= BLOCK:
        return _of_block(stages, root, full, slice(None))
    shapes = _of_block(stages, root, full, slice(1))
    whole = {name: np.empty((n, *it.shape[1:]), it.dtype, order="F") for name, it in shapes.items()}

    def job(rows: slice) -> None:
        for name, values in _of_block(stages, root, full, rows).items():
            whole[name][rows] = values

    list(in_threads(job, list(spans(n, BLOCK))))
    return whole


def _of_block(stages: Stages, root: Floats, full: Estimates, rows: slice) -> dict[str, NDArray[Any]]:
    variables, weight = stages.variables(rows), stages.weight(rows)
    exogenous, _, x, v, e, _ = variables
    of_exogenous, of_effects = inner(exogenous, exogenous), stages.effect_variances(rows)
    changes = stages.without_rows(rows, variables, of_exogenous)
    deletion = deletion_of(changes, root, full)
    exogenous_shift, shift = np.split(changes.shift, [len(exogenous)])
    # The leverage is the second stage's, as `ivreg`'s is by default.
    predicted = x - v
    hat = (of_effects + of_exogenous + inner(predicted, predicted)) * weight
    miss = e - inner(exogenous, exogenous_shift) - inner(x, shift)
    press = np.where(changes.sound, miss / (1 - of_effects * weight), np.nan)
    # Every row's squared residual at the estimate without this row, less the row's own.
    slope = stages.residual_coordinates[stages.included :] @ stages.loadings
    squares = full.pearson + deletion.cooks_d * (len(changes.shift) * full.dispersion)
    squares += inner(shift, np.dot(stages.unexplained, shift) - 2 * slope[:, None])
    squares -= press * miss * weight
    deleted_sd = np.sqrt(np.maximum(squares, 0) / (full.df - 1))
    scaled = e * np.sqrt(weight / (1 - hat))
    scaled[deletion.status != Status.OK] = np.nan
    dfbetas = deletion.dfbeta.T * (1 / deleted_sd)
    dfbetas *= 1 / np.linalg.norm(root, axis=1, keepdims=True)
    return {
        "status": deletion.status,
        "dfbeta": deletion.dfbeta,
        "dfbetas": dfbetas.T,
        "cooks_d": deletion.cooks_d,
        "first_stage_f": deletion.nuisance[:, 0],
        "hat": hat,
        "press_resid": press,
        "std_resid": scaled / np.sqrt(full.dispersion),
        "student_resid": scaled / deleted_sd,
    }
