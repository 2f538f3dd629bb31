"""A zero-inflated or hurdle model as a `Fitted`. The count part's coefficients come first."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, placed
from undue.engine.estimators.capabilities import DISPERSION, Evidence, HasChecks
from undue.engine.estimators.interface import Estimates, NullSpace, Status
from undue.engine.estimators.single import SHARED_MEASURES, Shortcut, SingleModel, working
from undue.engine.estimators.two_part.deletion import delete_sets, leverage_in
from undue.engine.estimators.two_part.dispersion import dispersion_test, positive_residuals
from undue.engine.estimators.two_part.peak import Peak, highest_peak
from undue.engine.estimators.two_part.rows import Predictor, TwoPartRows
from undue.engine.linalg.least_squares import involved
from undue.engine.linalg.runs import members_by_set
from undue.errors import counted
from undue.notes import warning

EXTREMES = 3  # rows that a failed check must do without: by residual, and as many by influence


class TwoPartModel(SingleModel, HasChecks):
    offers = ("fitted", *SHARED_MEASURES, "cooks_d_count", "cooks_d_zero", "deleted_k")

    def __init__(self, given: TwoPartRows, method: str | None, near: Peak | None = None) -> None:
        super().__init__(int(np.count_nonzero(given.weights)), method, quadratic=True)
        family = given.law.family
        label = family.label if family.name == "poisson" else family.label.lower()
        self.title = f"Hurdle {label}" if given.law.hurdle else f"Zero-inflated {label}"
        if given.law.link.name != "logit":
            self.title += f", {given.law.link.name} link for the zero part"
        self.nuisance_names = [parameter.name for parameter in family.nuisance]
        self.estimates_nuisance = not given.fixed
        if not family.nuisance:
            self.measures = {name: it for name, it in self.measures.items() if name != "deleted_k"}
        with working():
            self.given, (rows, self._peak) = given, highest_peak(given, near)
        self.rows = rows if self._peak is None else self._peak.rows

    @property
    def peak(self) -> Peak:
        assert self._peak is not None
        return self._peak

    @property
    def used(self) -> Bools:
        return self.rows.used

    @lazy
    def _basis(self) -> Floats:
        """From the free parameters to the coefficients, (p, free). NaN for one without an estimate."""
        count, zero, _ = self.rows.places
        basis, width = np.zeros((len(self._aliased), len(self.peak.theta))), self.given.count.x.shape[1]
        basis[:width, count], basis[width:, zero] = self.rows.count.basis, self.rows.zero.basis
        basis[self._aliased | self._infinite] = np.nan
        return basis[:, self.peak.free]

    @lazy
    def _aliased(self) -> Bools:
        return np.append(self.given.count.squares.aliased, self.given.zero.squares.aliased)

    @lazy
    def _infinite(self) -> Bools:
        count = _lost(self.given.count, self.rows.count)
        if self._peak is not None and self.peak.log_series:  # the mean runs to 0 in every row
            part = self.rows.count
            count |= involved(
                (part.basis @ part.nearest(part.offset + 1))[None, :, None], part.squares.norms
            )[0]
        return np.append(count, _lost(self.given.zero, self.rows.zero)) & ~self._aliased

    @lazy
    def _covariance(self) -> Floats:
        """Of the free parameters."""
        return np.asarray(np.linalg.inv(self.peak.information[np.ix_(self.peak.free, self.peak.free)]), float)

    def _reported(self, theta: Floats) -> Floats:
        """The nuisance parameters in each line of theta."""
        with np.errstate(divide="ignore"):
            nuisance = self.rows.law.family.reported(theta[:, self.rows.places[2]])
        return np.zeros_like(nuisance) if self.peak.log_series else nuisance

    @lazy
    def estimates(self) -> Estimates:
        empty = np.append(self.given.count.squares.norms, self.given.zero.squares.norms) == 0
        found = self.bare_estimates(self._peak is not None, self._aliased, empty, self._infinite)
        found.several_peaks[0] = self._peak is not None and self.peak.several
        if np.count_nonzero(self.given.weights) <= np.count_nonzero(~self._aliased):
            found.status[0] = Status.TOO_FEW_ROWS
        if found.fitted[0]:
            found.coef[0] = self._basis @ self.peak.theta[self.peak.free]
            found.std_error[0] = np.sqrt(np.vecdot(self._basis @ self._covariance, self._basis))
            found.nuisance[:] = self._reported(self.peak.theta[None])
        return found

    def statistics(self) -> dict[str, Floats]:
        from scipy.special import gammaln

        constant = self.rows.weights @ gammaln(self.rows.y + 1)
        value = self.peak.value - constant if self.estimates.fitted[0] else np.nan
        return {**super().statistics(), "log_likelihood": np.array([value])}

    def evidence(self, level: float) -> dict[str, Evidence]:
        if self.nuisance_names:
            return {}
        with np.errstate(all="ignore"):
            dispersion, p_value = dispersion_test(self.peak)
            if (matters := dispersion >= DISPERSION) and p_value < level:
                positive, squares, _ = positive_residuals(self.peak)
                sizes = squares, self.measure("cooks_d_onestep")[positive]
                rest = self.refit(np.unique([positive[np.argsort(size)[-EXTREMES:]] for size in sizes]))
                again = dispersion_test(rest.peak) if rest.estimates.fitted[0] else (0, 1)
                matters, p_value = again[0] >= DISPERSION, max(p_value, again[1])
        return {"overdispersion": Evidence(np.array([dispersion]), np.array([p_value]), np.array([matters]))}

    def largest_distance_p(self, sampled: bool) -> Floats:
        """Unknown: a row's distance has a part for each predictor, and is no multiple of one residual."""
        return np.full(1, np.nan)

    def notes(self, model: int) -> Sequence[str]:
        return list(self._notes()) if self.estimates.fitted[0] else []

    def _notes(self) -> Iterator[str]:
        rows, faded = self.rows, self.peak.faded
        plain = f"the plain {rows.law.family.name} fit"
        if not (rows.weights > 0)[rows.y == 0].any():
            rest = "that of counts which cannot be 0 (zero-truncated)" if rows.law.hurdle else plain
            yield warning(
                f"No count is 0, so the zero part has nothing to estimate. The count part is {rest}."
            )
        elif not rows.law.hurdle and (rows.zero.limit[rows.weights > 0] < 0).all():
            yield warning(
                "There is no inflation: the count part explains every zero, so the chance of an extra zero "
                f"is estimated as 0 and this is {plain}. The zero part can be left out."
            )
        elif held := np.count_nonzero(rows.zero.limit[rows.weights > 0]):
            event = "a count above 0" if rows.law.hurdle else "an extra zero"
            limits = np.unique(rows.zero.limit[(rows.weights > 0) & (rows.zero.limit != 0)]) > 0
            cause = "reaches a limit" if faded.any() else "is separated"
            yield warning(
                f"The zero part {cause}: the chance of {event} is estimated as exactly "
                f"{' or '.join(str(int(limit)) for limit in limits)} in {counted(int(held), 'row')}. "
                "The finite estimates hold in that limit. Fewer terms in the zero part may avoid it."
            )
        if self.peak.log_series:
            yield warning(
                "The positive counts have so long a tail that k runs to 0 (the logarithmic series), and the "
                "count part's level to minus infinity. Its slopes hold in that limit."
            )

    @lazy
    def _influence(self) -> Floats:
        """With k, and any finite combination of infinite coefficients, profiled out."""
        used = np.flatnonzero(self.used)
        theta = np.broadcast_to(self.peak.theta, (len(used), len(self.peak.theta)))
        scores = self.rows.row_scores(used, theta)[:, self.peak.free]
        return placed(scores @ (self._covariance @ self._basis.T), used, len(self.used))

    def scores(self) -> Floats:
        return self.scores_from_influence()

    def bread(self) -> Floats:
        if not self.estimates.fitted[0]:
            return np.full((1, len(self._aliased), len(self._aliased)), np.nan)
        return (self._basis @ self._covariance @ self._basis.T)[None]

    def refit(self, without: Ints) -> Self:
        return type(self)(self.given.without(without), self.method, self._peak)

    def null_space(self) -> NullSpace:
        from scipy.linalg import block_diag

        count, zero = self.given.count.squares, self.given.zero.squares
        return NullSpace(block_diag(count.null[0], zero.null[0])[None], np.hstack([count.norms, zero.norms]))

    def shortcut(self, sets: Ints, count: int) -> Shortcut:
        theta, settled = delete_sets(self.peak, *members_by_set(sets))
        dfbeta = self.estimates.coef - theta[:, self.peak.free] @ self._basis.T
        return Shortcut(dfbeta, self._reported(theta), settled)

    def lone_rows(self) -> Ints:
        alone = (leverage_in(part) > 1 - 1e-9 for part in (self.rows.count, self.rows.zero))
        return np.flatnonzero(np.logical_or(*alone) & self.used)

    @lazy
    def row_status(self) -> NDArray[np.int8]:
        separated = (self.given.weights > 0) & ~self.used
        return np.where(separated, Status.SEPARATED, self.deleted[0].status).astype(np.int8)

    @lazy
    def fitted(self) -> Floats:
        theta, rows = self.peak.theta, self.rows
        eta, zeta = rows.predictors(theta)
        if rows.law.hurdle:  # its zeros have a mean count too, although they do not inform it
            zeros = rows.y == 0
            eta[zeros] = (
                rows.count.x[zeros] @ (rows.count.basis @ theta[rows.places[0]]) + rows.count.offset[zeros]
            )
        return np.where(self.used, rows.law.mean(eta, zeta, *theta[rows.places[2], None]), np.nan)

    @lazy
    def deleted_k(self) -> Floats:
        return self.deleted[0].nuisance[:, 0]

    @lazy
    def cooks_d_count(self) -> Floats:
        return self._distance_within(self._estimated < self.given.count.x.shape[1])

    @lazy
    def cooks_d_zero(self) -> Floats:
        return self._distance_within(self._estimated >= self.given.count.x.shape[1])

    def _distance_within(self, part: Bools) -> Floats:
        """Cook's distance for some of the finite coefficients, in their own block of the covariance."""
        change = self.dfbeta[:, self._estimated[part]]
        return np.vecdot(change @ np.linalg.inv(self._bread[np.ix_(part, part)]), change) / np.sum(part)


def _lost(whole: Predictor, rest: Predictor) -> Bools:
    """The coefficients that fewer rows no longer determine."""
    lost = rest.squares.aliased & ~whole.squares.aliased
    return involved(rest.squares.null * lost[:, None], whole.squares.norms)[0]
