"""With and without: both fits side by side and, on request, a robust fit and a transformed response."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from undue.analysis.clusters import Clusters, rows_in
from undue.analysis.conclusions import figures_of
from undue.analysis.overturn import Overturn
from undue.analysis.result import check_fitted, check_result, is_least_squares, model_table, row_table
from undue.analysis.sensitivity import ESTIMATES, Sensitivity, is_quick, sensitivity, without_rows
from undue.analysis.transform import transformed_fit
from undue.display import wording
from undue.engine.arrays import Bools, Floats, Ints, lazy, times
from undue.engine.estimators.capabilities import HasRobustFit, RobustFit
from undue.errors import InputError, check_share
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL, two_sided_p, wald_statistic


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Sensitivity):
    """`fits` and `standing` need every row's deletion, and so are computed when asked for."""

    words = "compare"
    summarised = *Sensitivity.summarised, "fits", "standing", "power"

    robust: RobustFit | None
    transformed: Diagnostics | None
    power: float | None  # of the Box-Cox transform; 0 for the log

    @lazy
    def fits(self) -> pd.DataFrame:
        """With and without: n, r_squared or deviance, press, press_rest, dispersion, k."""
        return self._fits(press="press_resid" in self.full.fit.measures)

    @property
    def fits_at_hand(self) -> pd.DataFrame:
        """The same, but without PRESS where that would be slow."""
        closed_form = not self.full.fit.exact or is_least_squares(self.full)
        return self.fits if closed_form or is_quick(self.full) else self._fits(press=False)

    @lazy
    def standing(self) -> pd.DataFrame:
        """The rows in question, under each fit that has them."""
        columns = _standing(self.full, self.positions, "")
        if self.robust is not None:
            columns["robust_weight"] = self.robust.weights[self.positions]
        if self.transformed is not None:
            columns |= _standing(self.transformed, self.positions, "_transformed")
        return row_table(self.full, self.positions, columns)

    def to_latex(self, **options: Any) -> str:
        """The fits in columns, as a `tabular` and a note that need no package. See `to_markdown`."""
        return str(wording(self).as_latex(wording(self).paper_table(self, **options)))

    def to_markdown(self, **options: Any) -> str:
        """The fits in columns, with standard errors, p-values and n.

        `intervals=True` gives intervals in place of the errors, and `exponentiate=True` ratios with theirs.
        `digits` are those of the errors, `terms` chooses the lines, and `labels` maps names to better ones.
        """
        return str(wording(self).as_markdown(wording(self).paper_table(self, **options)))

    def paragraph(self, *, exponentiate: bool = False) -> str:
        """The method and the result, in plain text for a paper."""
        return str(wording(self).paragraph(self, exponentiate))

    def _fits(self, press: bool) -> pd.DataFrame:
        d, shared = self.full, self.refit.fit.used if press else None
        models = self.models
        first, second = _described(d, shared), _described(self.refit, shared)
        columns = {name: np.column_stack([first[name], second[name]])[models].ravel() for name in first}
        return model_table(d, models.repeat(2), {"fit": ["with", "without"] * len(models), **columns})


def compare(
    d: Diagnostics,
    without: Any = None,
    *,
    robust: bool = False,
    transform: str | None = None,
    level: float = LEVEL,
) -> Comparison:
    """Fit the model with and without some rows, and say which conclusions change.

    `without` is a row label, a list of them, a boolean mask, whole clusters as {"state": "LA"}, or the result
    of `overturn` or `masking`; by default, the few most influential rows. Conclusions are those about the
    model's focus, under its own errors. `robust` adds a fit that discounts large residuals in place of
    removing them. `transform`, "log" or "boxcox", adds a least-squares fit to that scale of the response.
    Both keep every row. `press_rest` sums over the rows that both fits share, so it compares like with like.
    """
    check_result(d, "compare")
    check_share("level", level)
    check_fitted(d, "A robust or transformed fit", several=not robust and transform is None)
    if without is None:
        both = sensitivity(d, level, brief=False)
    else:
        positions, clusters = _named(d, without)
        both = without_rows(d, positions, level, clusters)
    sturdy = d.require(HasRobustFit, "compare with robust=True").robust_fit() if robust else None
    rescaled, power = (None, None) if transform is None else transformed_fit(d, transform)
    shared = {field.name: getattr(both, field.name) for field in fields(both)}
    found = Comparison(**shared, robust=sturdy, transformed=rescaled, power=power)
    if sturdy is not None:
        found.coefficients[[f"{name}_robust" for name in ESTIMATES]] = _robust_figures(d, sturdy).T
    if rescaled is not None:
        found.coefficients[[f"{name}_transformed" for name in ESTIMATES]] = figures_of(rescaled)[:, 0].T
    return found


def _named(d: Diagnostics, without: Any) -> tuple[Ints, Clusters | None]:
    clusters = None
    if isinstance(without, Mapping):
        positions, clusters = rows_in(d, without)
    else:
        positions = pd.unique(d.positions(without))
    if isinstance(without, Overturn) and without.drop is not None:
        clusters = {without.drop: without.dropped}
    if not positions.size:
        raise InputError("`without` names no row. Give row labels, or leave it out for the most influential.")
    return positions, clusters


def _robust_figures(d: Diagnostics, fit: RobustFit) -> Floats:
    """Its errors are for independent rows of the model's variance, so beside other errors it has none."""
    coef, error = fit.coef.ravel(), fit.std_error.ravel() * (1 if d.design.errors.classical else np.nan)
    return np.array([coef, error, two_sided_p(wald_statistic(coef, error), d.fit.estimates.df[0])])


def _standing(d: Diagnostics, rows: Ints, suffix: str) -> dict[str, Any]:
    columns = {name: d.measure(name) for name in ("student_resid", "cooks_d") if name in d.fit.measures}
    return {
        name + suffix: values[rows] for name, values in {**columns, "influential": d.flags["cooks_d"]}.items()
    }


def _described(d: Diagnostics, shared: Bools | None) -> dict[str, Any]:
    """Each model as a whole. It has PRESS if the rows that both fits share are given."""
    fit, statistics = d.fit.estimates, d.fit.statistics()
    nuisance = {name: statistics.pop(name) for name in d.fit.nuisance_names}
    described = {"n": fit.n, **statistics, "deviance": fit.deviance}
    if shared is not None:
        with np.errstate(all="ignore"):
            errors, known = times(d.press_resid**2, d.data.weights), np.where(fit.fitted, 1, np.nan)
        described["press"] = d.per_model(errors) * known
        described["press_rest"] = d.per_model(np.where(shared, errors, 0)) * known
    return described | ({"dispersion": fit.dispersion} if np.isfinite(fit.df).any() else {}) | nuisance
