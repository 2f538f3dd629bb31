"""The whole table's fit behind the `Fitted` interface, and views of it from some of its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.absorbed.model import Absorbed
from undue.engine.estimators.absorbed.partitioned.deletion import with_deletions
from undue.engine.estimators.absorbed.partitioned.newton import maximise, reduced, separated_levels, total
from undue.engine.estimators.absorbed.partitioned.share import Share, WholeFit
from undue.engine.estimators.absorbed.partitioned.sums import Globals, Panel
from undue.engine.estimators.capabilities import Evidence
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Deletion, Estimates, Fitted, NullSpace, SmallSample, Status
from undue.engine.estimators.single import SingleModel
from undue.engine.run.row_keys import look_up
from undue.errors import UnsupportedError

T = TypeVar("T")

# What an excerpt needs beside the measures.
BY_ROW = "status", "linear_predictor", "working_weight", "x_within"


@dataclass(frozen=True)
class Source:
    run: Callable[..., Iterator[Any]]  # makes a pass over the partitions
    read: Callable[..., Panel]  # gives the numbers of one
    outline: Rows  # without rows
    factors: Sequence[str]
    width: int  # the small factors' levels
    # For a fit, the rows and the effects that a small-sample factor counts.
    count: Callable[["OverPartitions"], tuple[int, int]]
    dropped: Sequence[int] = ()  # keys

    def passes(self, job: Callable[[Panel], T]) -> list[T]:
        read, dropped = self.read, self.dropped
        return list(self.run(lambda data, _: job(read(data).without(dropped)), None))


def _no_passes(*_: Any) -> NoReturn:
    raise UnsupportedError("A copy of a fit to a Dask table cannot read that table. Diagnose it again.")


class OverPartitions(Absorbed):
    """It has no rows itself. A `view` of it has some, whose measures the partitions are asked for."""

    panel: Panel  # of a view

    def __init__(self, source: Source, method: str, start: Globals | None = None) -> None:
        self.source, self.rows, self.family = source, source.outline, source.outline.family
        self.shape, fixed = self.rows.x.shape, self.rows.fixed
        SingleModel.__init__(self, 0, method, False)
        self.describe(source.factors, fixed)
        self._fetched: dict[str, Any] = {}
        separated = separated_levels(source.passes, self.family, source.width)
        nuisance = self.family.first_nuisance(fixed)
        at = start or Globals(np.zeros(source.width), np.zeros(self.shape[1]), nuisance, separated)
        with np.errstate(all="ignore"):
            at, status = maximise(source.passes, self.family, at._replace(separated=separated))
            self.estimates = Estimates.blank(1, self.shape[1], len(self.nuisance_names))
            self.estimates.status[:] = status
            if status == Status.OK:
                self._conclude(at)

    def __getstate__(self) -> dict[str, Any]:
        """A worker makes no passes, and cannot be sent the client that does."""
        return {**vars(self), "source": replace(self.source, run=_no_passes), "_fetched": {}}

    def _conclude(self, at: Globals) -> None:
        sums = total(self.source.passes, at, observed=False)
        assert sums is not None
        found, family = reduced(sums), self.family
        if found.aliased.any() and at.coef[found.aliased].any():  # a start's, which the others must take over
            at = maximise(self.source.passes, family, at._replace(coef=at.coef * ~found.aliased))[0]
            return self._conclude(at)
        pearson = 0.0 if sums.pearson < 1e-26 * sums.moments[2] else sums.pearson
        self.root, status = found.root, Status.OK
        if sums.n <= found.rank or found.aliased.all():
            status = Status.NO_PREDICTORS if found.aliased.all() else Status.TOO_FEW_ROWS
        estimates = replace(
            self.estimates,
            status=np.array([status]),
            coef=at.coef[None],
            aliased=found.aliased[None],
            empty=sums.squares[None] == 0,
            nuisance=family.reported(at.nuisance[None]),
            n=np.array([sums.n]),
            rank=np.array([found.rank]),
            pearson=np.array([pearson]),
            deviance=np.array([sums.deviance]),
            exact_fit=np.array([pearson == 0]),
        )
        self.estimates = self.completed(estimates)
        self.whole = WholeFit(at, found, self.estimates, self.source.factors, self.method)
        return None

    def _changed(self, start: bool = True, **changes: Any) -> "OverPartitions":
        return OverPartitions(replace(self.source, **changes), self.method, self.whole.at if start else None)

    def measuring(self) -> WholeFit:
        """Make the passes that the measures need."""
        needed = self.exact and not self.family.linear and self.estimates.dispersion[0] > 0
        if needed and self.whole.expansion is None:
            with np.errstate(all="ignore"):
                self.whole = with_deletions(self.source.passes, self.whole, self._without_key)
        return self.whole

    def _without_key(self, key: int) -> Deletion:
        rest = self._changed(dropped=[*self.source.dropped, key]).estimates
        status = np.where(rest.fitted, Status.OK, Status.NO_REFIT).astype(np.int8)
        return Deletion(self.estimates.coef - rest.coef, np.full(1, np.nan), rest.nuisance, status)

    def each_part(self, job: Callable[[Share, Any, Ints], T]) -> list[T]:
        """One pass. `job` gets a partition's fit, its data, and its dropped rows."""
        read, dropped, whole = self.source.read, self.source.dropped, replace(self.whole, method="one-step")

        def task(data: Any, _partition: int) -> T:
            kept = (panel := read(data)).without(dropped)
            return job(Share(kept, whole), data, np.flatnonzero(kept.rows.prior() != panel.rows.prior()))

        return list(self.source.run(task, None))

    def small_sample(self, clusters: Sequence[Ints]) -> SmallSample:
        n, effects = self.source.count(self)
        return SmallSample(
            np.array([self.root.shape[1] + effects]), by_fewest=True, counted=(None, np.array([n]))
        )

    def notes(self, model: int) -> Sequence[str]:
        return ()

    def sums_of_squares(self) -> tuple[float, float]:
        (weight, first, second), coef = self.whole.reduced.sums.moments, self.whole.at.coef
        gram = self.whole.reduced.gram[: len(coef), : len(coef)]
        return second - first**2 / weight, float(coef @ gram @ coef)

    def null_space(self) -> NullSpace:
        return Fitted.null_space(self)

    def covariance_root(self) -> tuple[Ints, Floats, Floats]:
        columns = np.flatnonzero(~self.whole.reduced.aliased)
        return columns, self.whole.at.coef[columns], self.root[columns]

    def covariance_root_of(self, columns: Callable[[Floats], Floats]) -> Floats | None:
        sums = total(self.source.passes, self.whole.at, observed=False, columns=columns)
        return None if sums is None or (found := reduced(sums)).aliased.any() else found.root

    def without_columns(self, dropped: Bools) -> Estimates:
        read, fixed = self.source.read, tuple(self.estimates.nuisance[0].tolist())

        def narrowed(data: Any) -> Panel:
            panel = read(data)
            return replace(panel, rows=replace(panel.rows, x=np.where(dropped, 0, panel.rows.x), fixed=fixed))

        return self._changed(
            False, read=narrowed, outline=replace(self.source.outline, fixed=fixed)
        ).estimates

    def view(self, panel: Panel) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        for name in "used", "linear_predictor":
            vars(view).pop(name, None)
        view.panel, view.rows = panel, panel.rows
        return view

    def refit(self, without: Ints) -> Any:
        gone = self.panel.keys[without[self.rows.prior()[without] > 0]].tolist()
        refit = self._changed(dropped=[*self.source.dropped, *gone])
        return refit.view(replace(self.panel, rows=self.rows.without(without)))

    @lazy
    def used(self) -> Bools:
        return ~np.isnan(self.measure("hat"))

    @property
    def x_within(self) -> Floats:
        return self.measure("x_within")

    @lazy
    def linear_predictor(self) -> Floats:
        return self.measure("linear_predictor")

    def exact_rows(self) -> Bools:
        return self.used & self.exact

    def measure(self, name: str) -> NDArray[Any]:
        live, values = self.rows.prior() > 0, self.unmeasured(name, self.status[0])
        if self.status[0] != Status.OK or not live.any():
            return values
        keys = self.panel.keys[live]
        if "keys" not in self._fetched or not look_up(keys, self._fetched["keys"])[0].all():
            self._fetched.update(self._fetch(keys))
        values[live] = self._fetched[name][look_up(keys, self._fetched["keys"])[1]]
        return values

    def _fetch(self, keys: Ints) -> dict[str, NDArray[Any]]:
        """One pass for every measure of these rows. Other views share the answer."""
        whole, names = self.measuring(), [*self.measures, *BY_ROW]

        def job(panel: Panel) -> list[NDArray[Any]]:
            share, wanted = Share(panel, whole), np.isin(panel.keys, keys) & (panel.rows.prior() > 0)
            return [panel.keys[wanted], *(share.measure(name)[wanted] for name in names)]

        found = [np.concatenate(parts) for parts in zip(*self.source.passes(job), strict=True)]
        order = np.argsort(found[0])
        return {name: values[order] for name, values in zip(["keys", *names], found, strict=True)}

    def without(self, sets: Ints) -> Deletion:
        """Only of single rows."""
        rows = np.flatnonzero(sets >= 0)[np.argsort(sets[sets >= 0])]
        if len(rows) != sets.max(initial=-1) + 1:
            raise UnsupportedError(
                "Deleting groups from a model with absorbed effects needs a table in memory."
            )
        dfbeta, distance, k, status = (
            self.measure(name)[rows] for name in ("dfbeta", "cooks_d", "deleted_k", "status")
        )
        return Deletion(dfbeta, distance, k[:, None][:, : len(self.nuisance_names)], status)

    def beyond_one_step(self, rows: Ints, distance: Floats) -> Floats:
        hat, student = self.measure("hat")[rows], self.measure("student_resid")[rows]
        return np.abs(self.measure("dffits")[rows] / student) * np.sqrt((1 - hat) / hat)

    def log_chance_below(self, largest: Floats, sampled: bool) -> Floats:
        return np.sum(
            self.each_part(
                lambda share, *_: share.log_chance_below(largest, sampled) if share.used.any() else [0.0]
            ),
            axis=0,
        )

    def evidence(self, level: float) -> dict[str, Evidence]:
        """None: a sample of rows holds too little of any level to be fitted alone."""
        return {}

    def simulated_residuals(self, rows: Ints, count: int, rng: "np.random.Generator") -> Floats | None:
        return None
