"""The deletion measures that any model in memory gets from its estimates, scores, bread and refits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.deletion.top import exact_at_top
from undue.engine.estimators.interface import Deletion, Estimates, Fitted, Status
from undue.engine.linalg.factors import occupied
from undue.engine.linalg.runs import members_by_set
from undue.engine.measures import MEASURES, PER_COEFFICIENT
from undue.engine.run.threads import in_threads, serial_blas
from undue.progress import progress

EXACT_UP_TO = 5000  # rows; above that, a model whose exact deletion is quadratic defaults to "top"
SHARED_MEASURES = ("cooks_d", "cooks_d_onestep", "dfbetas", "dfbeta", "influence_function")


@contextmanager
def working() -> Iterator[None]:
    """With BLAS on one thread, and no warning of an overflow or 0 / 0, which the engine tests for itself."""
    with np.errstate(all="ignore"), serial_blas():
        yield


class Shortcut(NamedTuple):
    """What a method that is quicker than refits finds for each of m sets. See `Deletion`."""

    dfbeta: Floats
    nuisance: Floats
    settled: Bools  # the others need a refit


class SingleModel(Fitted):
    """A kind of model supplies `estimates`, `used`, `scores`, `bread` and `refit`.

    Each measure is the attribute of its name. A kind may add some, list them in `offers`, and override
    `one_step` and `shortcut` with something better than a scoring step and refits.
    """

    models = 1
    nuisance_names: Sequence[str] = ()
    estimates_nuisance = True
    offers: ClassVar[Sequence[str]] = SHARED_MEASURES

    def __init__(self, rows: int, method: str | None, quadratic: bool) -> None:
        """`quadratic` says whether deleting every row exactly takes time that grows as their square."""
        self.method = method or ("top" if quadratic and rows > EXACT_UP_TO else "exact")
        self.exact = self.method == "exact"
        self.measures = {name: measure for name, measure in MEASURES.items() if name in self.offers}

    def measure(self, name: str) -> NDArray[Any]:
        if name != "status" and self.status[0] != Status.OK:
            shape = len(self.used), self.estimates.coef.shape[1]
            return np.full(shape if name in PER_COEFFICIENT else shape[0], np.nan)
        with working():
            values = getattr(self, "row_status" if name == "status" else name)
        values.setflags(write=False)
        return values

    def bare_estimates(self, converged: bool, aliased: Bools, empty: Bools, infinite: Bools) -> Estimates:
        """Of a likelihood without a dispersion, whose tests refer to the normal. The values are left NaN."""
        known = ~(aliased | infinite)
        status = Status.OK if converged else Status.NOT_CONVERGED
        if not known.any():
            status = Status.SEPARATED if infinite.any() else Status.NO_PREDICTORS
        return replace(
            Estimates.blank(1, len(known), len(self.nuisance_names)),
            status=np.array([status], np.intp),
            aliased=aliased[None],
            empty=empty[None],
            infinite=infinite[None],
            dispersion=np.ones(1),
            n=np.array([np.count_nonzero(self.used)]),
            rank=np.array([np.count_nonzero(known)]),
            df=np.full(1, np.inf),
        )

    def scores_from_influence(self) -> Floats:
        """For a kind that has its own `_influence`, with any further parameters profiled out."""
        scores, known = np.zeros((len(self.used), self.estimates.coef.shape[1])), self._estimated
        if known.size:
            with working():
                scores[:, known] = np.nan_to_num(self._influence[:, known]) @ np.linalg.inv(self._bread)
        return scores

    def one_step(self) -> Floats:
        """The approximate dfbeta of every row, (n, p)."""
        return self._influence

    def without(self, sets: Ints) -> Deletion:
        deletion = self.blank_deletion(int(sets.max(initial=-1)) + 1)
        present, numbers = occupied(np.where(self.used, sets, -1))
        deletion.status[present] = self.status[0]
        if present.size and self.status[0] == Status.OK:
            with working():
                found = self.shortcut(numbers, len(present))
                deletion.dfbeta[present], deletion.nuisance[present] = found.dfbeta, found.nuisance
                self.fill_distances(deletion)
            self.fill_by_refits(deletion, sets, present[~found.settled])
        return deletion

    def shortcut(self, sets: Ints, count: int) -> Shortcut:
        """Exact deletion without refits. Each set holds a row of the fit, and any other row's set is -1."""
        blank = self.blank_deletion(count)
        return Shortcut(blank.dfbeta, blank.nuisance, np.zeros(count, bool))

    def without_rows(self, rows: Ints) -> Deletion:
        """Delete each of these rows in turn, exactly."""
        sets = np.full(len(self.used), -1)
        sets[rows] = np.arange(len(rows))
        return self.without(sets)

    def lone_rows(self) -> Ints:
        """Those that are known, without deleting them, to determine a coefficient alone."""
        return np.empty(0, np.intp)

    def lose_coefficients(self, deletion: Deletion) -> Bools:
        """Which of these deleted rows prove to have done so."""
        return (deletion.status == Status.OK) & np.isnan(deletion.dfbeta[:, self._estimated]).any(axis=1)

    def blank_deletion(self, count: int) -> Deletion:
        return Deletion.blank(count, self.estimates.coef.shape[1], len(self.nuisance_names))

    def fill_distances(self, deletion: Deletion) -> None:
        """From its dfbeta. The distance is infinite where no finite refit exists."""
        failed = deletion.status == Status.NO_REFIT
        deletion.cooks_d[:] = np.where(failed, np.inf, self.distance(deletion.dfbeta))

    def fill_by_refits(self, deletion: Deletion, sets: Ints, unsettled: Ints) -> None:
        """For the sets, in order, that a quicker method could not settle. `sets` gives each input row's."""
        if unsettled.size:
            members, runs = members_by_set(np.where(np.isin(sets, unsettled), sets, -1))
            deletion.put(unsettled, self.by_refits(np.split(members, runs.starts[1:])))

    def by_refits(self, sets: Sequence[Ints]) -> Deletion:
        """Delete each set of row positions by a refit."""
        full, deletion = self.estimates, self.blank_deletion(len(sets))
        with progress("Exact deletion", len(sets)) as advance:
            for at, refit in enumerate(in_threads(self.refit, sets)):
                rest = refit.estimates
                finite = rest.fitted[0] and not (rest.infinite & ~full.infinite).any()
                deletion.status[at] = Status.OK if finite else Status.NO_REFIT
                if finite:
                    deletion.dfbeta[at] = refit.dfbeta_from(self)
                    deletion.nuisance[at] = rest.nuisance
                advance(1)
        self.fill_distances(deletion)
        return deletion

    def distance(self, dfbeta: Floats) -> Floats:
        """Cook's distance of each line: its quadratic form in the classical covariance, over their number."""
        change = dfbeta if len(self._estimated) == dfbeta.shape[1] else dfbeta[:, self._estimated]
        whitened = self._whitener.T @ change.T
        squares = np.einsum("ij,ij->j", whitened, whitened)
        # Where some coefficients went with the rows, the distance covers those that the others can estimate.
        lacking = np.flatnonzero(np.isnan(squares))
        for line in lacking[~np.isnan(change[lacking]).all(axis=1)]:
            kept = ~np.isnan(change[line])
            covariance = self._bread[np.ix_(kept, kept)] * self.estimates.dispersion[0]
            squares[line] = change[line, kept] @ np.linalg.solve(covariance, change[line, kept])
        return squares / change.shape[1]

    @lazy
    def _estimated(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.estimates.coef[0]))

    @lazy
    def _bread(self) -> Floats:
        return self.bread()[0][np.ix_(self._estimated, self._estimated)]

    @lazy
    def _whitener(self) -> Floats:
        return np.linalg.inv(np.linalg.cholesky(self._bread)).T / np.sqrt(self.estimates.dispersion[0])

    @lazy
    def _influence(self) -> Floats:
        """The derivative of the coefficients in each row's log weight, (n, p)."""
        influence = np.full((len(self.used), self.estimates.coef.shape[1]), np.nan)
        influence[:, self._estimated] = self.scores()[:, self._estimated] @ self._bread
        influence[~self.used] = np.nan
        return influence

    @lazy
    def deleted(self) -> tuple[Deletion, Bools]:
        """Each row's deletion by the chosen method, and which are exact."""
        count, full = len(self.used), self.estimates
        each = self.blank_deletion(count)
        if not full.fitted[0]:
            each.status[self.used] = full.status[0]
            return each, np.zeros(count, bool)

        def delete(rows: Ints) -> Floats:
            found = self.without_rows(rows)
            lone = self.lose_coefficients(found)
            found.status[lone], found.dfbeta[lone] = Status.LEVERAGE_ONE, np.nan
            each.nuisance[rows], each.status[rows] = found.nuisance, found.status
            return found.dfbeta

        exact, alone = self.used & self.exact, self.lone_rows()
        if self.exact:
            each.dfbeta[exact] = delete(np.flatnonzero(exact))
        else:
            each.dfbeta[:], each.status[self.used] = self.one_step(), Status.OK
        each.dfbeta[alone], each.status[alone] = np.nan, Status.LEVERAGE_ONE
        if self.method == "top":
            exact = exact_at_top(each.dfbeta, delete, [self.distance, *self.rankings])
        self.fill_distances(each)
        return each, exact

    def exact_rows(self) -> Bools:
        self.measure("status")
        return self.deleted[1]

    @lazy
    def row_status(self) -> NDArray[np.int8]:
        return self.deleted[0].status

    @lazy
    def dfbeta(self) -> Floats:
        return self.deleted[0].dfbeta

    @lazy
    def dfbetas(self) -> Floats:
        return self.dfbeta / self.estimates.std_error

    @lazy
    def cooks_d(self) -> Floats:
        return self.deleted[0].cooks_d

    @lazy
    def cooks_d_onestep(self) -> Floats:
        return self.distance(self.one_step())

    @lazy
    def influence_function(self) -> Floats:
        return self._influence * self.estimates.n[0]
