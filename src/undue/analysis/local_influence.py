"""Cook's (1986, JRSS B 48) local influence: the small change of case weights that moves the fit most."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.analysis.result import Finding, check_fitted, largest, row_table
from undue.engine.arrays import Floats, Ints, lazy
from undue.errors import InputError
from undue.model.cutoffs import exceeds
from undue.model.diagnostics import Diagnostics

TIMES_THE_MEAN = 2  # the cut-off for a row's own curvature (Lesaffre and Verbeke 1998, Biometrics 54)
LEADING = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalInfluence(Finding):
    """Arrays have one entry per input row, with NaN for a row that is not in the fit."""

    words = "local_influence"
    summarised = ("curvature", "share", "leading")

    of: Diagnostics
    direction: Floats  # of length 1, with its largest entry positive
    curvature: float  # of the likelihood displacement, in that direction
    share: float  # that curvature, over the sum of those in all principal directions
    row_curvature: Floats  # where only the row's own weight changes

    @lazy
    def table(self) -> pd.DataFrame:
        """One line per input row, on the input's index: status, direction, curvature, flagged."""
        limit = TIMES_THE_MEAN * np.nanmean(self.row_curvature, keepdims=True)
        columns = {"direction": self.direction, "curvature": self.row_curvature}
        flagged = exceeds(self.row_curvature, limit)
        return pd.DataFrame({"status": self.of.status, **columns, "flagged": flagged}, self.of.index)

    @lazy
    def top(self) -> Ints:
        """The positions of the rows with most of the direction."""
        return largest(np.abs(self.direction), LEADING)

    @property
    def leading(self) -> pd.DataFrame:
        columns = {"direction": self.direction[self.top], "curvature": self.row_curvature[self.top]}
        return row_table(self.of, self.top, columns)


def local_influence(d: Diagnostics) -> LocalInfluence:
    """Find the rows that move the coefficients most when all weights change a little, together.

    With S the rows' scores and I the observed information, the likelihood displacement has the curvature
    2 l' S I^-1 S' l in the direction l. Rows of one sign in the greatest direction pull the same way, so it
    can show a set of rows that single deletions miss. The dispersion is held at its estimate.
    """
    check_fitted(d, "local_influence")
    estimates, used = d.fit.estimates, d.fit.used
    bread, (x, factor) = d.fit.observed()
    columns = np.flatnonzero(np.isfinite(np.diag(bread[0])) & np.isfinite(estimates.coef[0]))
    if estimates.exact_fit[0] or not len(columns):
        raise InputError("The model fits exactly or has no finite estimate, so no weight can move it.")
    inverse = bread[0][np.ix_(columns, columns)] / estimates.dispersion[0]
    root = np.zeros((x.shape[1], len(columns)))
    root[columns] = _root_of(inverse)
    with np.errstate(all="ignore"):
        whitened = x @ root * (1 if factor is None else factor[:, None])
    whitened[~used] = 0
    values, vectors = np.linalg.eigh(whitened.T @ whitened)
    direction = whitened @ vectors[:, -1] / np.sqrt(values[-1])
    direction *= np.sign(direction[np.argmax(np.abs(direction))])
    return LocalInfluence(
        of=d,
        direction=np.where(used, direction, np.nan),
        curvature=2 * float(values[-1]),
        share=float(values[-1] / values.sum()),
        row_curvature=np.where(used, 2 * np.vecdot(whitened, whitened), np.nan),
    )


def _root_of(covariance: Floats) -> Floats:
    """R with R R' the covariance, by way of the correlations so that the columns' units do not matter."""
    scales = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    return scales[:, None] * vectors * np.sqrt(np.maximum(values, 0))
