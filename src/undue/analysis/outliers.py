"""The outlier test: is a response further from what the other rows predict than chance allows?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from undue.analysis.laws import law, units_of
from undue.analysis.result import LEVEL, Finding, check_result, check_share, model_of, row_table, shown
from undue.analysis.sample import every_row
from undue.display import Block
from undue.engine.arrays import TINY, Floats, Ints, spans
from undue.engine.threads import as_worker, in_threads
from undue.model.diagnostics import Diagnostics
from undue.model.status import ROW_STATUSES
from undue.model.tables import table

BLOCK = 32_768
DOMINANT = 1.0  # Cook's distance


def outlier_test(d: Diagnostics, level: float = LEVEL) -> pd.DataFrame:
    """Test each row against the fit without it: one line per input row, on the input's index.

    `p_value` is two-sided, `p_bonferroni` is that times the number of rows tested in the row's model, and
    `outlier` is `p_bonferroni < level`. Least squares refers `student_resid` to Student's t. The other
    families use the tail of their own distribution, so a skewed count is not mistaken for an outlier:
    `statistic` is then what is referred to t, on `df` degrees of freedom.
    """
    check_result(d)
    check_share("level", level)
    statistic, freedom, p_value = tested(d)
    adjusted = bonferroni(d, p_value)
    columns = {
        "status": pd.Series(ROW_STATUSES).array.take(d.status_codes),
        "student_resid": d.student_resid.copy(),
        "statistic": statistic,
        "df": freedom,
        "p_value": p_value,
        "p_bonferroni": adjusted,
        "outlier": adjusted < level,
    }
    return table(columns, d.design.by, d.index)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outliers(Finding):
    table: pd.DataFrame  # the lines of `outlier_test` that are significant, the most extreme first

    def details(self) -> Iterator[Block]:
        yield from shown(self.table, {"observed": 5, "predicted": 4, "p_value": 2, "p_bonferroni": 2})


def outliers_of(d: Diagnostics, level: float = LEVEL) -> Outliers:
    """The outlier test in brief, for a verdict or a report."""
    statistic, _, p_value = tested(d)
    adjusted = bonferroni(d, p_value)
    rows = np.flatnonzero(adjusted < level)
    rows = rows[np.lexsort((-np.abs(statistic[rows]), adjusted[rows]))]
    columns = {
        "observed": d.data.y[rows],
        "predicted": d.data.y[rows] - d.press_resid[rows],
        "student_resid": d.student_resid[rows],
        "p_value": p_value[rows],
        "p_bonferroni": adjusted[rows],
    }
    subject = (
        f"{len(rows):,} rows are outliers" if len(rows) > 1 else f"{len(rows) or 'No'} row is an outlier"
    )
    within = "" if d.groups is None else ", group by group"
    return Outliers(
        findings=[f"{subject} by the Bonferroni test at {level * 100:g}%{within}."],
        table=row_table(d, rows, columns),
    )


def bonferroni(d: Diagnostics, p_value: Floats, rows: Any = slice(None)) -> Floats:
    count = d.per_model(~np.isnan(d.student_resid))
    return np.minimum(p_value * count[model_of(d)[rows]], 1)


def tested(d: Diagnostics, rows: Ints | None = None) -> Floats:
    """The statistic, its degrees of freedom and the p-value, (3, rows), of these rows or of all."""
    with np.errstate(all="ignore"):
        test = _Test(d)
    if rows is not None:
        return as_worker(test, rows)
    return np.hstack(list(in_threads(lambda span: as_worker(test, span), list(spans(len(d), BLOCK)))))


def _without_dominant(d: Diagnostics) -> tuple[Ints, Floats]:
    """Each model's row that bends the whole fit, or -1, and the dispersion in a true refit without it.

    Such a row inflates the other rows' residuals, which the one-step dispersion cannot take back.
    """
    dispersion, dominant = d.engine.estimates.dispersion, np.full(d.engine.models, -1)
    rows = np.flatnonzero(np.isfinite(d.cooks_d) & (d.cooks_d > DOMINANT))
    if not rows.size:
        return dominant, dispersion
    rows, models = rows[np.argsort(d.cooks_d[rows])], model_of(d)
    dominant[models[rows]] = rows
    rest = np.flatnonzero(
        (dominant[models] >= 0) & (dominant[models] != np.arange(len(d))) & ~np.isnan(d.hat)
    )
    refitted = np.full(d.engine.models, np.nan)
    found = every_row(d).take(rest).fit(models[rest]).estimates.dispersion
    refitted[: len(found)] = found
    return np.where(np.isnan(refitted), -1, dominant), np.where(np.isnan(refitted), dispersion, refitted)


class _Test:
    """The tail of the leave-one-out predictive distribution, by Laplace's method.

    The likeliest way for the other rows' fit to produce a response is the fit with it. So the squared
    statistic is the response's squared normal score at the full fit, plus the deviance that this fit costs
    the other rows. For least squares that is the squared studentised residual. An estimated dispersion or k
    is taken without the row, and its uncertainty turns the normal reference into a t.
    """

    def __init__(self, d: Diagnostics) -> None:
        self.d, self.family, self.models = d, d.design.family, model_of(d)
        fit, family = d.engine.estimates, self.family
        self.student = d.student_resid
        self.freedom = np.maximum(fit.n - fit.rank - 1, 0) if family.free_dispersion else fit.n + np.inf
        if family.name == "gaussian":
            return
        self.units = units_of(d)
        self.measures = d.engine.measures(
            ["fitted", "linear_predictor", "hat", "std_resid", "press_resid", "deleted_k"]
        )
        mean = np.where(np.isnan(d.hat), np.nan, d.fitted)
        self.dominant, self.rest = np.full(d.engine.models, -1), fit.dispersion
        if family.free_dispersion:
            self.dominant, self.rest = _without_dominant(d)
            # The heavier a distribution's tails, the less its Pearson residuals say about the dispersion.
            dispersion = d.per_row(self.rest)
            if family.name == "gamma":
                excess = np.where(np.isnan(mean), 0, 3 * dispersion / self.units.size)
            else:
                rarer = np.minimum(mean, 1 - mean) if family.proportions else mean
                excess = 3 * np.maximum(dispersion - self.units.step, 0) / (self.units.size * rarer)
            self.freedom = self.freedom / (1 + d.per_model(np.minimum(excess, 4)) / fit.n)
        self.free_k = family.has_k and d.design.k is None
        if self.free_k:
            # A row's information about 1/k is half the square of this.
            self.damped = mean / (1 + mean / d.per_row(fit.k))
            self.information = d.per_model(self.damped**2)
            self.bias = d.per_model(d.hat * self.damped) / self.information
            self.spare = 1 - fit.rank / fit.n

    def __call__(self, rows: Any) -> Floats:
        models = self.models[rows]
        statistic, freedom = self.student[rows], self.freedom[models]
        if self.family.name != "gaussian":
            statistic = self._statistic(rows)
            if self.free_k:
                damped, spare = self.damped[rows], self.spare[models]
                freedom = np.maximum((self.information[models] / damped**2 - 1) * spare, 1)
                # Maximum likelihood underestimates 1/k, as it does a variance.
                statistic /= np.sqrt(1 + damped * self.bias[models] / spare)
        freedom = np.where(np.isnan(statistic), np.nan, freedom)
        return np.stack([statistic, freedom, 2 * stdtr(freedom, -np.abs(statistic))])

    def _statistic(self, rows: Any) -> Floats:
        family, fit, models = self.family, self.d.engine.estimates, self.models[rows]
        mean, eta, hat, standard, press, k = (values[rows] for values in self.measures.values())
        y, units, student, alpha = self.d.data.y[rows], self.units.take(rows), self.student[rows], 1 / fit.k
        deleted_alpha = np.where(np.isnan(k), alpha[models], 1 / k)
        dispersion = fit.dispersion[models] * np.where(standard == 0, 1, standard / student) ** 2
        dominant = self.dominant[models] == (np.r_[rows] if isinstance(rows, slice) else rows)
        dispersion = np.maximum(np.where(dominant, self.rest[models], dispersion), TINY**0.1)
        score = law(family, y, mean, units, dispersion, deleted_alpha).normal_score()

        point = family.at(y, eta, alpha[models])
        one_step = np.abs(point.score() / point.expected()) * hat / (1 - hat)
        exact = np.abs(eta - family.link.of_mean(y - press))
        # The other rows' curvature differs between the two fits: take it halfway.
        move = np.where(np.isfinite(exact), np.sqrt(exact * one_step), one_step)
        cost = np.abs(family.at(y, eta, deleted_alpha).score()) * units.size / dispersion * move
        return np.where(np.isnan(student), np.nan, np.copysign(np.sqrt(score**2 + cost), score))
