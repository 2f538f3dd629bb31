"""Outliers that hide one another: each looks ordinary as long as the others hold the fit near it."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.analysis.outliers import bonferroni, tested
from undue.analysis.result import Finding, check_fitted, keys_of, model_of, row_table
from undue.analysis.scatter import yardstick_of
from undue.engine.arrays import Floats, Ints
from undue.engine.estimators.capabilities import HasRobustFit
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL

REINFORCED = 1.5  # the rows' joint Cook's distance over the sum of their own, above which they act together


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Masking(Finding):
    words = "masking"
    summarised = "rows", "table", "seed"

    rows: list[Hashable]  # in input order; empty where there is no masking
    positions: Ints
    table: pd.DataFrame  # every outlier from the majority's fit, masked or not
    seed: int
    groups: int | None  # those with masking, where each has a model
    keys: int  # the columns of `table` that name the group
    joint_distance: Floats  # Cook's, for each model's outliers together
    summed_distance: Floats  # and one at a time
    response: str
    usual: float | None  # a value that most responses share, leaving no spread to judge by
    binary: bool  # every response is a single yes or no


def masking(d: Diagnostics, *, seed: int = 0) -> Masking:
    """Find outliers that single-row deletion misses, from a fit that up to half of the rows cannot bend.

    `rows` holds the outliers from that fit where there are two or more and they hide one another. In `table`,
    `p_bonferroni` tests a row against that fit, `p_single` is the same from `outlier_test`, and `hidden`
    marks a row which that test misses. With a model per group, each is searched by itself.
    """
    check_fitted(d, "masking", several=True)
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"seed is {seed!r}. It must be a whole number, 0 or more.")
    robust = yardstick_of(d).d.require(HasRobustFit, "masking")
    rows, expected, statistic, adjusted = robust.majority_outliers(seed, LEVEL)
    single = bonferroni(d, tested(d, rows)[2], rows) if rows.size else adjusted
    hidden, models, count = ~(single < LEVEL), model_of(d)[rows], d.fit.models
    joint = np.zeros(count)
    if rows.size:
        codes = np.full(len(d), -1)
        codes[rows] = models
        joint[: models.max() + 1] = d.fit.without(codes).cooks_d
    distances = d.cooks_d[rows] if rows.size else adjusted
    apart = np.bincount(models, np.nan_to_num(distances, posinf=np.inf), count).astype(float)
    together = (np.bincount(models, hidden, count) > 0) | (joint > REINFORCED * apart)
    masked = (together & (np.bincount(models, minlength=count) > 1))[models]
    columns = {
        "observed": d.data.y[rows],
        "expected": expected,
        "statistic": statistic,
        "p_bonferroni": adjusted,
        "p_single": single,
        "cooks_d": distances,
        "hidden": hidden,
        "masked": masked,
    }
    family, y = d.design.family, d.data.y[d.fit.used]
    usual = float(np.median(y)) if masked.any() and family.free_dispersion else np.nan
    return Masking(
        rows=d.index[rows[masked]].tolist(),
        positions=rows[masked],
        table=row_table(d, rows, columns),
        seed=int(seed),
        groups=None if d.groups is None else len(np.unique(models[masked])),
        keys=keys_of(d),
        joint_distance=joint,
        summed_distance=apart,
        response=d.design.response,
        usual=usual if 2 * np.count_nonzero(y == usual) > len(y) else None,
        binary=family.proportions and not (y % 1 > 0).any(),
    )
