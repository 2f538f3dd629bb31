"""The variance by which the outlier test judges a response, where the errors disown the model's own.

A sampling weight says nothing of a row's variance, so it is set aside. Under any robust errors, the log of
the variance may then follow the log weight, the mean, a predictor or its distance from its middle (Harvey
1976, Econometrica 44), and differ by cluster. Each is allowed only where the residuals' ranks call for it,
since one gross error cannot sway ranks.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undue.analysis.moderation import moderated
from undue.analysis.result import model_of, once_per_result
from undue.engine.arrays import Floats, Ints, rows_by_code
from undue.engine.estimators.capabilities import HasPredictive
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import CLASSICAL
from undue.model.inference import LEVEL

KINDS = "glm", "absorbed", "instrumental"
AS_FITTED = "own", "assumed"  # the variances under which the studentised residual is what is tested
FEWEST_ROWS, ENOUGH_ROWS = 20, 10_000
TREND_LEVEL = 0.01  # shared by all that the variance might follow
MOST_TRENDS = 4
ROUNDS = 3  # of estimating the variance and refitting
LEAST_RATIO = 1.5  # of the largest variance to the least, that matters
ALL_BUT_GONE = 1e-6  # times its weight: such a row moves nothing, and still has a fitted value
SEED = 1976


class Yardstick(NamedTuple):
    """The same model and rows, with the family and weights that describe their scatter."""

    d: Diagnostics
    # "own"; "assumed", the same under errors that disown it; "unweighted", without the sampling weights;
    # "estimated", in some model; or "by_cluster", for which there are `statistics` and their df.
    variance: str = "own"
    statistics: tuple[Floats, Floats] | None = None


def yardstick_of(d: Diagnostics) -> Yardstick:
    if d.design.errors.classical:
        return Yardstick(d)
    plain = Yardstick(d.predictive, "assumed")
    if not (d.design.kind in KINDS and d.complete and isinstance(d.fit, HasPredictive)):
        return plain
    found = _reweighted(d) or plain
    return Yardstick(found.d, "by_cluster", statistics) if (statistics := _by_cluster(d)) else found


@once_per_result
def _by_cluster(asked: Diagnostics) -> tuple[Floats, Floats] | None:
    """Within the first of the model's clusters or, failing those, of its absorbed factors."""
    d, design = (_reweighted(asked) or Yardstick(asked.predictive)).d, asked.design
    ways = [way.codes for way in design.errors.distinct_clusters]
    ways += [levels.codes.astype(np.intp) for levels in design.groupings.values()]
    if not (ways and d.design.family.free_dispersion):
        return None
    statistic, freedom = d.require(HasPredictive, "The outlier test").outlier_statistics(None)
    statistic, freedom, any_differ = statistic.copy(), freedom.copy(), False
    for rows in rows_by_code(model_of(d), d.fit.models):
        if found := moderated(statistic[rows], freedom[rows], ways[0][rows]):
            (statistic[rows], freedom[rows]), any_differ = found, True
    return (statistic, freedom) if any_differ else None


@once_per_result
def _reweighted(asked: Diagnostics) -> Yardstick | None:
    d, design = asked.predictive, asked.design
    if unweighted := design.errors.kind == "survey":
        d = _weighted(d, np.sign(_weights(d)))
    if d.design.family.free_dispersion:
        with np.errstate(all="ignore"):
            variance = _relative_variance(d)
        if (variance != 1).any():
            return Yardstick(_weighted(d, _weights(d) / variance), "estimated")
    return Yardstick(d, "unweighted") if unweighted else None


def _weights(d: Diagnostics) -> Floats:
    return np.ones(len(d)) if d.design.weights is None else d.design.weights


def _weighted(d: Diagnostics, weights: Floats) -> Diagnostics:
    d.check_unchanged()
    return Diagnostics(replace(d.design, weights=weights, errors=CLASSICAL), d.method, d.cutoffs)


def _relative_variance(d: Diagnostics) -> Floats:
    """Each row's, over the model's own. After the first look, a model's worst row has no say."""
    tested = np.flatnonzero(np.isfinite(d.std_resid))
    members = [tested[own] for own in rows_by_code(model_of(d)[tested], d.fit.models)]
    members = [rows for rows in members if len(rows) >= FEWEST_ROWS]
    variance, kept, current = np.ones(len(d)), np.ones(len(d)), d
    for turn in range(ROUNDS):
        if turn:
            current = _weighted(d, _weights(d) / variance * kept)
        # The row that is all but gone must be judged as the others are: as if it drew the fit too.
        odds, mean = np.where(kept < 1, current.hat / kept, 0), current.measure("fitted")
        squares = current.std_resid**2 * variance / kept / (1 + odds)
        mean = mean + (d.data.y - mean) * odds / (1 + odds)
        for rows in members:
            variance[rows] = _fitted_variance(d, rows, squares[rows], mean[rows])
            kept[rows] = 1
            kept[rows[np.nan_to_num(squares[rows] / variance[rows]).argmax()]] = ALL_BUT_GONE
        if not (members := [rows for rows in members if (variance[rows] != 1).any()]):
            break
    return variance


def _fitted_variance(d: Diagnostics, rows: Ints, squares: Floats, mean: Floats) -> Floats:
    """Of one model's rows. What it follows is chosen one at a time, the weight and the mean first."""
    from scipy.special import ndtri

    if len(some := np.flatnonzero(np.isfinite(squares))) > ENOUGH_ROWS:
        some = np.random.default_rng(SEED).choice(some, ENOUGH_ROWS, replace=False)
    if len(some) < FEWEST_ROWS:
        return np.ones(len(rows))
    weights = np.ones(len(rows)) if d.data.weights is None else d.data.weights[rows]
    leading = np.column_stack([np.log(weights), _scale_of_mean(d, rows, mean)])
    width, middles = d.design.x.shape[1], np.median(d.design.x[rows[some]], axis=0)

    def candidates(at: Ints | slice, chosen: Ints) -> Floats:
        """Of the leading two, then the predictors, then their distances from their middles."""
        columns = (chosen - 2) % width
        x = d.design.x[np.ix_(rows[at], columns)]
        x = np.where(chosen < 2 + width, x, np.abs(x - middles[columns]))
        return np.where(chosen < 2, leading[at][:, chosen % 2], x)

    ranks = _unit_ranks(candidates(some, np.arange(2 + 2 * width)))
    limit = -ndtri(TREND_LEVEL / 2 / max(int(ranks.any(axis=0).sum()), 1))
    chosen: list[int] = []
    variance = np.ones(len(rows))
    for _ in range(MOST_TRENDS):
        trends = np.abs(_unit_ranks(squares[some, None] / variance[some, None])[:, 0] @ ranks)
        trends[chosen] = 0
        if not (significant := trends * np.sqrt(len(some) - 1) > limit).any():
            break
        chosen.append(int(trends[: 2 if significant[:2].any() else None].argmax()))
        z = candidates(slice(None), np.array(chosen))
        z = np.column_stack([np.ones(len(z)), np.nan_to_num(z - z[some].mean(axis=0)) / z[some].std(axis=0)])
        variance = np.exp(z[:, 1:] @ _log_linear_fit(z[some], squares[some])[1:])
    if chosen:
        # An estimated variance lengthens the tail. Allow for that where the Bonferroni limit lies.
        doubt = 2 * np.vecdot(z[:, 1:] @ np.linalg.pinv(z[some, 1:].T @ z[some, 1:]), z[:, 1:])
        variance *= 1 + doubt * ndtri(LEVEL / 2 / len(rows)) ** 2 / 4
    usable = np.isfinite(variance).all() and variance.max() > LEAST_RATIO * variance.min() > 0
    return variance if usable else np.ones(len(rows))


def _scale_of_mean(d: Diagnostics, rows: Ints, mean: Floats) -> Floats:
    """The log, on which the variance is a power of the mean, wherever there is one."""
    if d.design.family.proportions:
        return np.log(mean * (1 - mean))
    return np.log(mean) if np.nanmin(mean) > 0 <= d.data.y[rows].min() else mean


def _unit_ranks(columns: Floats) -> Floats:
    """Centred and of length 1, so that a product of two is Spearman's correlation. A constant has 0."""
    import pandas as pd

    ranks = pd.DataFrame(columns).rank().to_numpy() - (len(columns) + 1) / 2
    return np.nan_to_num(ranks / np.linalg.norm(ranks, axis=0))


def _log_linear_fit(z: Floats, squares: Floats) -> Floats:
    """A gamma regression of the squares, in which the few largest ratios count only as much as the next."""
    inverse, few = np.linalg.pinv(z), min(2, len(z) // 20)
    coef = inverse @ np.log(np.maximum(squares, 1e-12 * squares.mean()))
    for _ in range(30):
        ratios = squares / np.exp(z @ coef)
        ratios = np.minimum(ratios, np.partition(ratios, -few - 1)[-few - 1])
        step = inverse @ (ratios / ratios.mean() - 1)
        size = float(np.abs(step).max())
        coef += step / max(2 * size, 1)
        if size < 1e-4:
            break
    return coef
