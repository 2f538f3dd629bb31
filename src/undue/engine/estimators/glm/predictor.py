"""A GLM seen from its rows: the linear predictor, and what the statistics of the follow-ups stand on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints, probe_rows
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Fitted
from undue.engine.likelihood.families import Family


class LinearPredictor(Fitted, HasLinearPredictor):
    """It needs only the rows and the row measures, and nothing of how the model was solved."""

    rows: Rows  # absent where they are not in memory
    family: Family

    @property
    def x(self) -> Floats:
        return self.rows.x

    @property
    def offset(self) -> Floats | None:
        return self.rows.offset

    @property
    def link_name(self) -> str:
        return self.rows.family.link.name

    @property
    def is_least_squares(self) -> bool:
        return self.family.linear

    @property
    def linear_predictor(self) -> Floats:
        return self.measure("linear_predictor")

    @property
    def working_weights(self) -> Floats:
        return self.measure("working_weight")

    def nuisance_of_rows(self) -> Floats:
        """The parameters of each row's model on their working scales, (m, n)."""
        return self.rows.family.working(self.estimates.nuisance).T[:, self.model_of_rows()]

    def mean_at(self, eta: Floats) -> Floats:
        return self.rows.family.mean(eta)

    def working_residuals(self) -> Floats:
        y, eta = self.rows.y, self.linear_predictor
        if self.is_least_squares:
            return y - eta
        with np.errstate(all="ignore"):
            point = self.rows.family.at(y, eta, *self.nuisance_of_rows())
            return (y - point.base.mean) / point.along(point.base.mean_slope())

    def residuals_of(self, values: Floats) -> Floats:
        """I - H times each line, which has a value for each row of a single model's fit."""
        x = self.x[self.used][:, ~self.estimates.aliased[0]]
        basis = np.linalg.qr(x * np.sqrt(self.working_weights[self.used, None]))[0]
        return values - values @ basis @ basis.T

    def constant_columns(self) -> list[int]:
        rows = np.flatnonzero(self.used)
        probe = self.x[rows[probe_rows(len(rows))]]
        alike = np.flatnonzero((probe == probe[:1]).all(axis=0) & probe.any(axis=0))
        return [int(j) for j in alike if (self.x[:, j] == probe[0, j]).all(where=self.used)]

    def partial_leverage(self, columns: Ints) -> Floats:
        x, bread = self.x_within, np.nan_to_num(self.bread())
        if self.rows.codes is None:
            alone, total = x @ bread[0][:, columns], bread[0, columns, columns]
        else:
            codes = self.rows.codes
            alone = np.column_stack([np.vecdot(x, bread[:, :, j][codes]) for j in columns])
            total = bread[:, columns, columns][codes]
        with np.errstate(all="ignore"):
            return alone**2 * self.working_weights[:, None] / total

    def beyond_one_step(self, rows: Ints, distance: Floats) -> Floats:
        """How many times further than one step each deletion moves the fit, given its exact distance."""
        return np.sqrt(distance / self.measure("cooks_d_onestep")[rows])

    def model_of_rows(self) -> Ints:
        """Each row's model; -1 where it has none."""
        return np.zeros(len(self.rows), np.intp) if self.rows.codes is None else self.rows.codes

    def sum_in_model(self, values: NDArray[Any]) -> Floats:
        """For each row, the sum over its model's rows, skipping NaN."""
        if self.rows.codes is None:
            return np.broadcast_to(np.sum(values, dtype=float, where=~np.isnan(values)), len(values))
        places = self.model_of_rows() + 1
        return np.bincount(places, np.where(np.isnan(values), 0, values))[places].astype(float, copy=False)
