"""The two stages, and what deleting rows does to each, in closed form (Phillips 1977).

After any effects are absorbed, let V be the first-stage residuals of X, and e = y - Xb with its own residual
u on the instruments. The estimate solves (X'X - V'V) b = X'y - V'y: a difference of residual cross-products.
Deleting a set S takes r_S'(I - H_SS)^-1 r_S from any such cross-product, so the estimate moves by

    (I - lost(X, X) + lost(V, V))^-1 (lost(V, u) - lost(X, e))

in coordinates where X'X - V'V is the identity.
"""

from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, tally, times
from undue.engine.estimators.absorbed.linear import for_sets, inflated, lost
from undue.engine.linalg.factors import holders
from undue.engine.linalg.within import NoEffects, Within

NO_STRENGTH = 1e-6  # a smaller F is rounding error
UNIDENTIFIED = 1e-9  # a canonical correlation of regressors and instruments, or a share of information


class Variables(NamedTuple):
    """Of some rows, less any effects. Each has a line for each variable, but for the last two."""

    exogenous: Floats  # orthonormal
    excluded: Floats  # the instruments that are no regressors, orthonormal to those too
    x: Floats  # the endogenous regressors, less what the exogenous ones explain, whitened
    v: Floats  # their first-stage residuals. The exogenous regressors have none.
    e: Floats
    u: Floats


class Changes(NamedTuple):
    shift: Floats  # (r, m): the whitened estimate without each set, less that with it; the exogenous first
    sound: Bools  # the other rows identify every coefficient
    first_stage_f: Floats  # without each set


class Stages:
    """One orthonormal basis spans the exogenous regressors, then the instruments, then the other regressors.

    The fit is small algebra on the variables' coordinates in it. The first stage keeps the leading ones.
    """

    squares: float  # of the residuals, weighted

    def __init__(self, x: Floats, instruments: Floats, y: Floats, endogenous: Ints, effects: Any) -> None:
        """Arrays have a line for each variable. `effects` is an `Elimination` or `NoEffects`."""
        exogenous = np.setdiff1d(np.arange(len(x)), endogenous)
        variables = [*(x[j] for j in exogenous), *instruments, *(x[j] for j in endogenous)]
        self.basis = basis = Within(effects, np.array(variables))
        self.effects, self.weights = effects, effects.weights
        # How many lines of the basis the exogenous regressors span, and how many all instruments do.
        self.included = int(np.count_nonzero(~basis.aliased[: len(exogenous)]))
        self.spanned = int(np.count_nonzero(~basis.aliased[: len(exogenous) + len(instruments)]))
        self.excluded = self.spanned - self.included
        place = np.empty(len(x), np.intp)  # each regressor's among the variables
        place[exogenous] = np.arange(len(exogenous))
        place[endogenous] = np.arange(len(variables) - len(endogenous), len(variables))
        self.regressors = Within(NoEffects(), basis.coordinates().T[place], basis.lengths[place])
        self.identified = self._whiten()
        if self.identified:
            self._estimate(effects.residuals(y[None])[0])

    def _whiten(self) -> bool:
        """Find coordinates in which the first stage's fits are orthonormal, if the instruments allow any."""
        of_exogenous, of_rest = np.split(self.regressors.z, [self.included], axis=1)
        complement = np.linalg.qr(of_exogenous, mode="complete").Q[:, self.included :]
        endogenous = of_rest.T @ complement
        correlations = np.linalg.svd(endogenous[: self.excluded], compute_uv=False)
        if not len(complement) or np.count_nonzero(correlations > UNIDENTIFIED) < complement.shape[1]:
            return False
        turn = np.linalg.inv(np.linalg.qr(endogenous[: self.excluded], mode="r"))
        self.root = self.regressors.root @ np.hstack([of_exogenous, complement @ turn])
        self.loadings = endogenous @ turn  # `Variables.x`, in the basis beyond the exogenous regressors
        self.unexplained = self.loadings[self.excluded :].T @ self.loadings[self.excluded :]  # V'V
        return True

    def _estimate(self, y: Floats) -> None:
        z, whitened, self.residuals = self.basis.z, np.zeros(self.root.shape[1]), y
        self.residual_coordinates = z @ times(y, self.weights)
        for _ in range(2):  # a second round removes the first one's rounding error, where that shows
            exogenous, excluded, _ = np.split(self.residual_coordinates, [self.included, self.spanned])
            step = np.append(exogenous, excluded @ self.loadings[: self.excluded])
            if whitened.any() and step @ step < 1e-24 * self.squares:
                break
            whitened += step
            self.residuals = self.residuals - self._coordinates(step) @ z
            weighted = times(self.residuals, self.weights)
            self.residual_coordinates, self.squares = z @ weighted, float(weighted @ self.residuals)
        self.coef = self.root @ whitened
        self.exact_fit = self.squares <= 1e-26 * np.square(self._coordinates(whitened)).sum()

    def _coordinates(self, whitened: Floats) -> Floats:
        """Of the fitted values at these whitened coefficients."""
        return np.append(whitened[: self.included], self.loadings @ whitened[self.included :])

    def weight(self, rows: slice) -> Floats | float:
        return 1.0 if self.weights is None else self.weights[rows]

    def effect_variances(self, rows: slice) -> Floats | float:
        return self.basis.effect_variances[rows] if self.effects.rank else 0.0

    def predicted(self) -> Floats:
        """The regressors as the first stage fits them, less any effects."""
        return self.regressors.x[:, : self.spanned] @ self.basis.z[: self.spanned]

    def variables(self, rows: slice) -> Variables:
        z, e = self.basis.z[:, rows], self.residuals[rows]
        exogenous, excluded, beyond = np.split(z, [self.included, self.spanned])
        x, v = self.loadings.T @ z[self.included :], np.dot(self.loadings[self.excluded :].T, beyond)
        u = e - np.dot(self.residual_coordinates[self.included : self.spanned], excluded)
        return Variables(exogenous, excluded, x, v, e, u)

    def first_stage_f(
        self, lost_xx: Any = 0, lost_vv: Any = 0, lost_df: Any = 0, lost_instruments: Any = 0
    ) -> Floats:
        """The classical F of the excluded instruments. Losses are of cross-products, (k, k, sets).

        Of k endogenous regressors it is the least F of any combination: Cragg and Donald's (1993) statistic.
        """
        vv, k = self.unexplained[..., None], len(self.unexplained)
        share = _most_unexplained(vv - lost_vv, vv + np.eye(k)[..., None] - lost_xx)
        df = len(self.residuals) - self.effects.rank - self.spanned - lost_df
        excluded = self.excluded - lost_instruments
        strength = (1 / share - 1) * np.divide(df, excluded)
        return np.where((excluded < k) | (strength < NO_STRENGTH), 0, strength)

    def without_rows(self, rows: slice, variables: Variables, of_exogenous: Floats) -> Changes:
        """Each loss has rank one, so Woodbury's identity leaves a 2 x 2 system for each row.

        `of_exogenous` is each row's sum of squares in those regressors.
        """
        exogenous, excluded, x, v, e, u = variables
        weight = self.weight(rows)
        # One over a row's weight, less its leverage per unit of weight: with the effects, and so on.
        of_effects = 1 / weight - self.effect_variances(rows)
        of_included = of_effects - of_exogenous
        of_all = of_included - inner(excluded, excluded)
        xx = inner(x, x) - of_included
        # A row that alone decides an instrument's coefficient has no first-stage residual to lose.
        spare, spare_of_included = of_all > UNIDENTIFIED / weight, of_included > UNIDENTIFIED / weight
        lost_df: Any = 1
        lost_instruments: Any = 0
        if not spare.all():
            of_all = np.where(spare, of_all, 1 / weight)
            of_included = np.where(spare_of_included, of_included, 1 / weight)
            lost_df, lost_instruments = spare, spare_of_included & ~spare
        xv, vv = inner(x, v), inner(v, v) + of_all
        determinant = xx * vv - xv * xv
        along_x, along_v = (vv * e - xv * u) / determinant, (xx * u - xv * e) / determinant
        shift = np.empty((len(exogenous) + len(x), len(e)))
        np.multiply(exogenous, along_x, out=shift[: self.included])
        shift[self.included :] = x * along_x + v * along_v
        sound = (determinant < -UNIDENTIFIED * of_effects * vv) & (of_effects > UNIDENTIFIED / weight)
        losses = x[:, None] * x / of_included, v[:, None] * v / of_all
        return Changes(shift, sound, self.first_stage_f(*losses, lost_df, lost_instruments))

    def without_sets(self, sets: Ints, count: int) -> Changes:
        """`sets` gives each row's, or -1. Every set has a row."""
        variables, r = self.variables(slice(None)), self.root.shape[1]
        stacked = np.vstack(variables)
        ends = np.cumsum([len(np.atleast_2d(lines)) for lines in variables])
        changes = Changes(np.zeros((r, count)), np.zeros(count, bool), np.zeros(count))
        lost_df = tally(sets, count=count) - self._whole_levels(sets, count)

        def job(at: Ints, table: Ints) -> None:
            exogenous, excluded, x, v, e, u, effects = np.split(self._gathered(stacked, table), ends, axis=2)
            taken = lost(effects, np.dstack([exogenous, x, e, exogenous, excluded]))
            gained, of_z = -taken[:, : r + 1, : r + 1], taken[:, r + 1 :, r + 1 :]
            first_stage = lost(np.dstack([exogenous, excluded, effects]), np.dstack([v, u]))
            gained[:, self.included :, self.included :] += first_stage
            # A set that holds all of a column's variation takes that column along.
            gone, included_gone = (
                (np.linalg.eigvalsh(it) > 1 - 1e3 * UNIDENTIFIED).sum(axis=1)
                for it in (of_z, of_z[:, : self.included, : self.included])
            )
            information = np.eye(r) + gained[:, :r, :r]
            changes.sound[at] = sound = np.linalg.eigvalsh(information)[:, 0] > 1e3 * UNIDENTIFIED
            changes.shift[:, at[sound]] = np.linalg.solve(information[sound], gained[sound, :r, r:])[..., 0].T
            losses = lost(np.dstack([exogenous, effects]), x).T, first_stage[:, :-1, :-1].T
            changes.first_stage_f[at] = self.first_stage_f(*losses, lost_df[at] - gone, gone - included_gone)

        width = len(stacked) + (self.effects.factors.width if self.effects.rank else 0)
        for_sets(job, sets, width)
        return changes

    def _gathered(self, lines: Floats, table: Ints) -> Floats:
        """(sets, rows, variables), weighted, and followed by any effects but those of the main factor."""
        if self.effects.rank:
            return inflated(self.effects, lines, table)
        root = (table >= 0) * (1.0 if self.weights is None else np.sqrt(self.weights[table]))
        return lines.T[table] * root[..., None]

    def _whole_levels(self, sets: Ints, count: int) -> Ints:
        """How many effects go with each set."""
        whole = np.zeros(count, np.intp)
        for level in self.effects.factors.codes if self.effects.rank else ():
            whole += tally(holders(level, sets), count=count)
        return whole


def inner(a: Floats, b: Floats) -> Floats:
    """Of each row's values."""
    return a[0] * b[0] if len(a) == 1 else np.einsum("ji,ji->i", a, b)


def _most_unexplained(part: Floats, whole: Floats) -> Floats:
    """The largest root r of det(part - r whole), for each of (k, k, sets) cross-products."""
    if len(whole) < 2:
        return part[0, 0] / whole[0, 0] if len(whole) else np.zeros(1)
    if len(whole) == 2:  # the quadratic formula is many times quicker than an eigenvalue for each row
        a, c = (it[0, 0] * it[1, 1] - it[0, 1] ** 2 for it in (whole, part))
        b = (part[0, 0] * whole[1, 1] + part[1, 1] * whole[0, 0]) / 2 - part[0, 1] * whole[0, 1]
        return (b + np.sqrt(np.maximum(b * b - a * c, 0))) / a
    scale = np.nan_to_num(diagonal(whole.T) ** -0.5, posinf=0)[..., None]
    values, vectors = np.linalg.eigh(scale * whole.T * scale.mT)
    root = scale * vectors / np.sqrt(np.where(values > UNIDENTIFIED, values, np.inf))[:, None]
    return np.linalg.eigvalsh(root.mT @ part.T @ root)[:, -1]
