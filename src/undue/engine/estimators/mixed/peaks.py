"""With few rows, the likelihood of the variances can have several peaks, often one of them at 0."""

import numpy as np

from undue.engine.arrays import Floats
from undue.engine.estimators.mixed.covariance import Covariance
from undue.engine.estimators.mixed.gaussian import GaussianLikelihood
from undue.engine.estimators.mixed.likelihood import Likelihood
from undue.engine.solve.quasi_newton import Maximum, maximise

SEARCHED_UP_TO = 2000  # rows
FAR = 1.5  # standard errors; a deletion that moves a small fit further is searched afresh
DISTINCT = 1e-6  # in the log-likelihood
PLAUSIBLE = 3.0  # likewise
# In simulated tables, only those this thin had deletions that raised a new peak without a sign of it.
THIN_ROWS_PER_PARAMETER, MOST_THIN_ROWS = 12, 50


def is_thin(likelihood: Likelihood) -> bool:
    """Whether the variances rest on so few rows that every deletion must be searched as a fresh fit is."""
    parameters = sum(len(fold) for fold in likelihood.folds)
    return len(likelihood.data.y) <= min(THIN_ROWS_PER_PARAMETER * parameters, MOST_THIN_ROWS)


def candidates(covariance: Covariance) -> Floats:
    """Values of theta on a ladder of sizes, and with several parameters in scattered directions too."""
    ladder = np.outer([0, *np.geomspace(0.1, 10, 16)], covariance.start)
    if ladder.shape[1] == 1:
        return ladder
    rng, count = np.random.default_rng(0), 48
    sizes = np.geomspace(0.2, 3, count)[:, None] * (rng.random((count, len(covariance.basis))) < 0.7)
    return np.vstack([ladder[::2], rng.normal(size=(count, ladder.shape[1])) * sizes[:, covariance.columns]])


def scattered_starts(likelihood: Likelihood) -> list[Floats]:
    thetas = np.outer([0.1, 1, 4], likelihood.covariance.start)
    if isinstance(likelihood, GaussianLikelihood):
        tried = candidates(likelihood.covariance)
        thetas[1] = tried[np.nan_to_num(likelihood.objective(tried)[0], nan=-np.inf).argmax()]
    return [np.append(theta, likelihood.start[len(theta) :]) for theta in thetas]


def highest_peak(
    likelihood: Likelihood, first: Maximum, starts: list[Floats]
) -> tuple[Maximum, list[Floats]]:
    """Of `first` and those reached from the starts; and the lower ones that are still plausible."""
    ends = [first, *(maximise(likelihood.objective, start, likelihood.folds) for start in starts)]
    if not (starts and (peaks := [end for end in ends if end.converged])):
        return first, []
    values = likelihood.objective(np.array([peak.parameters for peak in peaks]))[0]
    gaps = np.nanmax(values) - values
    rivals = {
        round(gap, 4): peak.parameters
        for gap, peak in zip(gaps, peaks, strict=True)
        if DISTINCT < gap < PLAUSIBLE
    }
    return peaks[(gaps <= DISTINCT).argmax()], list(rivals.values())
