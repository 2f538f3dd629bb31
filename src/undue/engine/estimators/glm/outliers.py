"""The outlier statistic: how far each response is from what the other rows predict."""

from typing import Any

import numpy as np

from undue.engine.arrays import Floats, Ints, spans
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.glm.residuals import units_of
from undue.engine.run.threads import as_worker, in_threads

BLOCK = 32_768
DOMINANT = 1.0  # Cook's distance
MOST_EXCESS = 6.0  # in sparse counts, more would only cost power
# A row is deleted exactly where it moves its own linear predictor, or the variance, by this much.
TELLING_MOVE, TELLING_SPREAD = 0.05, 0.003


def outlier_statistics(model: LinearPredictor, rows: Ints | None) -> Floats:
    if rows is not None and not model.rows.family.free_dispersion:
        return as_worker(_Test(model, rows), slice(None))
    test = _Test(model, slice(None))  # a dispersion depends on the most influential row, wherever it is
    if rows is not None:
        return as_worker(test, rows)
    return np.hstack(
        list(in_threads(lambda span: as_worker(test, span), list(spans(len(model.rows), BLOCK))))
    )


class _Test:
    """The tail of the leave-one-out predictive distribution, by Laplace's method.

    The likeliest way for the other rows' fit to produce a response is the fit with it. So the squared
    statistic is the response's squared normal score at the full fit, plus the deviance that this fit costs
    the other rows. For least squares that is the squared studentised residual. An estimated dispersion or
    nuisance parameter is taken without the row, and its uncertainty turns the normal reference into a t.
    """

    def __init__(self, model: LinearPredictor, scope: Ints | slice) -> None:
        """`scope` are the rows that may be tested. A call chooses among them."""
        fit, family, models = model.estimates, model.rows.family, model.model_of_rows()[scope]
        self.y, self.family, self.student = model.rows.y[scope], family, model.measure("student_resid")[scope]
        spare = np.maximum(fit.n - fit.rank - 1, 0)
        self.freedom = (spare if family.free_dispersion else spare + np.inf)[models]
        if family.normal:
            return
        eta, nuisance, hat = model.linear_predictor, model.nuisance_of_rows(), model.measure("hat")
        self.units, self.eta, self.nuisance = units_of(model).take(scope), eta[scope], nuisance[:, scope]
        point = family.at(self.y, self.eta, *self.nuisance)
        mean, self.widening, self.dispersion = point.base.mean, np.ones(len(models)), fit.dispersion[models]
        self.move = np.abs(point.score() / point.expected()) * hat[scope] / (1 - hat[scope])
        telling = self.move > TELLING_MOVE * family.link.scale(self.eta)
        if (
            model.estimates_nuisance
            and (slopes := family.variance_slope(family.mean(eta), *nuisance)) is not None
        ):
            # A row's information about the parameter is half the square of that slope.
            information, leveraged = (model.sum_in_model(it * slopes)[scope] for it in (slopes, hat))
            slope, share = slopes[scope], (1 - fit.rank / fit.n)[models]
            self.freedom = np.maximum((information / slope**2 - 1) * share, 1)
            # Maximum likelihood underestimates it, as it does a variance.
            self.widening = np.sqrt(1 + slope * leveraged / (information * share))
            telling |= family.deviance(self.y, mean, *self.nuisance) > TELLING_SPREAD * self.freedom
        rows = np.flatnonzero(telling & ~np.isnan(self.student))
        positions = rows if isinstance(scope, slice) else scope[rows]
        distance, reported = _deleted(model, positions)
        deleted = family.working(reported).T
        self.nuisance[:, rows] = np.where(np.isnan(deleted), self.nuisance[:, rows], deleted)
        # The other rows' curvature differs between the two fits: take it halfway.
        stretch = np.sqrt(model.beyond_one_step(positions, distance))
        self.move[rows] *= np.where(np.isfinite(stretch), stretch, 1)
        if family.free_dispersion:
            dominant, rest = _without_dominant(model, rows, distance)
            self.freedom = self.freedom / (
                1 + model.sum_in_model(self._excess(mean, rest[models])) / fit.n[models]
            )
            standardised = model.measure("std_resid")
            self.dispersion *= np.where(standardised == 0, 1, standardised / self.student) ** 2
            self.dispersion[dominant] = rest[models[dominant]]

    def _excess(self, mean: Floats, dispersion: Floats) -> Floats:
        """About half the excess kurtosis: with heavy tails, residuals say less about the dispersion."""
        if self.family.constant_cv:
            excess = np.where(np.isnan(mean), 0, 2 * dispersion)
        else:
            rarer = np.minimum(mean, 1 - mean) if self.family.proportions else mean
            excess = 3 * np.maximum(dispersion - self.units.step, 0) / rarer
        return np.minimum(excess / self.units.size, MOST_EXCESS)

    def __call__(self, rows: Any) -> Floats:
        statistic = self.student[rows]
        if not self.family.normal:
            statistic = np.where(np.isnan(statistic), np.nan, self._statistic(rows))
        freedom = np.where(np.isnan(statistic), np.nan, self.freedom[rows])
        return np.stack([statistic, freedom])

    def _statistic(self, rows: Any) -> Floats:
        y, units, nuisance = self.y[rows], self.units.take(rows), self.nuisance[:, rows]
        point = self.family.at(y, self.eta[rows], *nuisance)
        dispersion = np.maximum(self.dispersion[rows], 1e-30)
        score = self.family.law(y, point.base.mean, units, dispersion, *nuisance).normal_score()
        cost = np.abs(point.score()) * units.size / dispersion * self.move[rows]
        return np.copysign(np.sqrt(score**2 + cost), score) / self.widening[rows]


def _deleted(model: LinearPredictor, rows: Ints) -> tuple[Floats, Floats]:
    """These rows' exact Cook's distances, and the nuisance parameters without each, (rows, m)."""
    m = len(model.nuisance_names)
    if not rows.size:
        return np.zeros(0), np.zeros((0, m))
    if model.exact and m < 2 and len(rows) > 0.02 * len(model.rows):  # all rows at once is then quicker
        return model.measure("cooks_d")[rows], model.measure("deleted_k")[rows, None][:, :m]
    sets = np.full(len(model.rows), -1)
    sets[rows] = np.arange(len(rows))
    deletion = model.without(sets)
    return deletion.cooks_d, deletion.nuisance


def _without_dominant(model: LinearPredictor, rows: Ints, distance: Floats) -> tuple[Ints, Floats]:
    """The row, if any, that bends each model's whole fit, and each dispersion in a true refit without it.

    Such a row inflates the other rows' residuals, which the one-step dispersion cannot take back.
    """
    dispersion, models = model.estimates.dispersion.copy(), model.model_of_rows()
    large = np.isfinite(distance) & (distance > DOMINANT)
    rows = rows[large][np.argsort(-distance[large])]
    bent, first = np.unique(models[rows], return_index=True)
    if not bent.size:
        return rows, dispersion
    kept = np.isin(models, bent) & model.used
    kept[rows[first]] = False
    refits = model.refit(np.flatnonzero(~kept)).estimates.dispersion[bent]
    known = ~np.isnan(refits)
    dispersion[bent[known]] = refits[known]
    return rows[first][known], dispersion
