"""One GLM or many behind the `Fitted` interface, with measures in the order of the input rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.deletion.routes import SLOW_HINT, Deleted, delete_each_row
from undue.engine.estimators.glm.estimates import estimates_of, r_squared, spans_constant
from undue.engine.estimators.glm.follow_ups import FollowUps
from undue.engine.estimators.glm.measures import ModelTerms, RowMeasures
from undue.engine.estimators.glm.observed import observed_bread
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.glm.sets import delete_tables
from undue.engine.estimators.interface import Deletion, Estimates, NullSpace, Scores, Status
from undue.engine.likelihood.families import Family
from undue.engine.measures import MEASURES, OF_DELETION, PER_COEFFICIENT
from undue.engine.run.batches import Batch, batches_of, by_size, run_batches
from undue.engine.run.blocks import Store
from undue.engine.run.threads import in_threads, serial_blas
from undue.engine.solve.leverage import ModelFit, RowFit, evaluate
from undue.engine.solve.solution import Fixed, Start, solve

# Above this many entries, only the latest measure with a value per coefficient stays cached.
LARGE_MATRIX = 8_000_000
SMALL = 4096  # entries of x: BLAS threads no product this small, and the cost of a measure is all overhead

# Measures that share most of their work are computed together.
_OF_FIT: tuple[str, ...] = ("hat", "std_resid", "student_resid", "cooks_d_onestep", "covratio")
_OF_DELETION = ("cooks_d", "dffits", "press_resid")
_ALL_USUAL = (*_OF_FIT, *_OF_DELETION, "dfbetas", "dfbeta", "influence_function", "rms_change")

_MEASURES = {name: measure for name, measure in MEASURES.items() if measure.of_glm}
_WITHOUT_NUISANCE = {**_MEASURES, "deleted_k": replace(MEASURES["deleted_k"], tabled=False)}


class _Piece(NamedTuple):
    """A block in memory, with what its measures need."""

    batch: Batch
    terms: ModelTerms
    rows: RowFit
    deleted: Deleted | None


class GLM(FollowUps):
    """A model that cannot be fitted raises nothing: see `status`."""

    def __init__(
        self,
        batches: Sequence[Batch],
        shape: tuple[int, int],
        models: int,
        family: Family,
        fixed: Fixed = (),
        exact: bool = True,
        start: Start | None = None,
    ) -> None:
        self.batches, self.shape, self.models, self.family = batches, shape, models, family
        self.title, self.exact = family.title, exact or family.linear
        self.method = "exact" if exact else "one-step"
        self.nuisance_names = [parameter.name for parameter in family.nuisance]
        self.fixed, self.estimates_nuisance = fixed, not fixed
        deleted = [f"deleted_{name}" for name in self.nuisance_names if exact and not fixed]
        self.measures = _MEASURES if not MEASURES.keys().isdisjoint(deleted) else _WITHOUT_NUISANCE
        self._small = shape[0] * shape[1] < SMALL
        self._cache: dict[str, NDArray[Any]] = {}
        # A model of one block keeps the values that its measures share: with exact deletion, and without.
        self._whole: dict[bool, RowMeasures] = {}
        self._lock = threading.RLock()
        with self.working():
            fits = run_batches(partial(_fit, family=family, fixed=fixed, start=start), batches, "Fitting")
        self.model_terms = [ModelTerms(fit) for fit in fits]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_whole": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @classmethod
    def of(cls, rows: Rows, exact: bool = True, start: Start | None = None) -> Self:
        return cls.fitted_to(rows, exact, start)

    @classmethod
    def fitted_to(cls, rows: Rows, exact: bool, start: Start | None) -> Self:
        models = 1 if rows.codes is None else int(rows.codes.max(initial=-1)) + 1
        batches = batches_of(rows.x, rows.y, rows.weights, rows.offset, rows.codes)
        fit = cls(batches, (len(rows), rows.x.shape[1]), models, rows.family, rows.fixed, exact, start)
        fit.rows = rows
        return fit

    @contextmanager
    def working(self) -> Iterator[None]:
        """The setting for any pass. Overflow and 0/0 mark steps and rows that the engine tests for itself."""
        with self._lock, np.errstate(all="ignore"), nullcontext() if self._small else serial_blas():
            yield

    def per_model(
        self, job: Callable[[ModelTerms], NDArray[Any]], default: Any, axes: int = 0
    ) -> NDArray[Any]:
        """What `job` gives for each batch, in model order, with this many further axes of coefficients."""
        values = np.full((self.models, *self.shape[1:] * axes), default)
        with self.working():
            for batch, part in zip(self.batches, in_threads(job, self.model_terms), strict=True):
                values[batch.models] = part
        return values

    @lazy
    def status(self) -> Ints:
        if sum(np.count_nonzero(terms.usable) for terms in self.model_terms) == self.models:
            return np.zeros(self.models, np.intp)
        return self.per_model(attrgetter("status"), int(Status.TOO_FEW_ROWS))

    @lazy
    def estimates(self) -> Estimates:
        with self.working():
            found = list(in_threads(estimates_of, self.model_terms))
        parts = [(batch.models, part) for batch, part in zip(self.batches, found, strict=True)]
        return Estimates.joined(parts, self.models, self.shape[1], len(self.nuisance_names))

    @lazy
    def used(self) -> Bools:
        return ~np.isnan(self.measure("hat"))

    @lazy
    def has_constant(self) -> Bools:
        """Whether each model's columns span a constant, as an intercept or a full set of dummies does."""
        return self.per_model(spans_constant, False)

    @lazy
    def _r_squared(self) -> Floats:
        return self.per_model(r_squared, np.nan)

    def statistics(self) -> dict[str, Floats]:
        return {"r_squared": self._r_squared} if self.family.linear else super().statistics()

    def scores(self) -> Floats:
        return np.where(self.used[:, None], self.rows.x * self.measure("score")[:, None], 0)

    def factored_scores(self) -> Scores:
        return Scores(self.rows.x, self.measure("score"))

    def observed(self) -> tuple[Floats, Scores]:
        return observed_bread(self, self.estimates_nuisance)

    @property
    def whitener(self) -> Floats:
        """Of a single model: R with R R' the inverse of X'WX, and 0 for a coefficient without an estimate."""
        return np.nan_to_num(self.per_model(attrgetter("covariance_root"), 0.0, axes=2)[0])

    def bread(self) -> Floats:
        inverse = self.per_model(
            lambda terms: terms.covariance_root @ terms.covariance_root.mT, np.nan, axes=2
        )
        return np.where(self.status[:, None, None] == Status.OK, inverse, np.nan)

    def refit(self, without: Ints) -> Self:
        return self.of(self.rows.without(without), self.exact)

    def null_space(self) -> NullSpace:
        return NullSpace(
            self.per_model(attrgetter("fit.solution.squares.null"), 0.0, axes=2),
            self.per_model(attrgetter("fit.solution.squares.norms"), 0.0, axes=1),
        )

    @lazy
    def _deleted(self) -> list[Store[tuple[RowFit, Deleted]]]:
        fits = [terms.fit for terms in self.model_terms]
        return run_batches(delete_each_row, fits, "Exact deletion", SLOW_HINT)

    def _prepare(self, names: Sequence[str]) -> bool:
        """Make the passes that these measures need before their own, and say if one is exact deletion."""
        if "rms_change" in names:
            list(in_threads(lambda terms: terms.response_metric, self.model_terms))
        return self.method != "one-step" and not self.family.linear and not OF_DELETION.isdisjoint(names)

    def measure_blocks(self, names: Sequence[str]) -> Store[RowMeasures]:
        """These measures of a single model, block by block, for stores too large to gather."""
        (terms,) = self.model_terms
        with self.working():
            if self._prepare(names):
                return self._deleted[0].derive(lambda item: RowMeasures(terms, *item))
            return terms.fit.rows.derive(lambda rows: RowMeasures(terms, rows, None))

    def reads_input(self, name: str) -> bool:
        """Whether computing this measure now would read the caller's x again, rather than a working copy."""
        if name in self._cache or self.batches[0].positions is not None:
            return False
        if not self.family.linear:
            return self.method != "one-step" and name in OF_DELETION and "_deleted" not in vars(self)
        return name in PER_COEFFICIENT or (name == "rms_change" and not self.model_terms[0].unweighted)

    def measure(self, name: str) -> NDArray[Any]:
        """An attribute of `RowMeasures` for every input row: (n,) or (n, p), read-only."""
        cached = self._cache.get(name)
        if cached is not None:
            return cached
        if self._small and self.family.linear:
            return self.compute([name] if "hat" in self._cache else [name, *_ALL_USUAL])[name]
        groups = [_OF_FIT, _OF_DELETION]
        if self.family.linear:
            free = all(terms.unweighted for terms in self.model_terms)  # or it needs a pass over x
            groups = [(*_OF_FIT, *_OF_DELETION, "rms_change") if free else (*_OF_FIT, *_OF_DELETION)]
        return self.compute(next((group for group in groups if name in group), [name]))[name]

    def compute(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        with self.working():
            found: dict[str, Any] = {name: self._cache.get(name) for name in names}
            if missing := [name for name, values in found.items() if values is None]:
                if self.shape[0] * self.shape[1] > LARGE_MATRIX and not PER_COEFFICIENT.isdisjoint(missing):
                    for name in PER_COEFFICIENT:
                        self._cache.pop(name, None)
                for name, values in zip(missing, self._compute(missing), strict=True):
                    values = values.T if name in PER_COEFFICIENT else values[0]
                    values.setflags(write=False)
                    found[name] = self._cache[name] = values
        return found

    def _compute(self, names: Sequence[str]) -> list[NDArray[Any]]:
        """Each as (1, n) or (p, n)."""
        deletion = self._prepare(names)
        if deletion not in self._whole:
            stores: Sequence[Any] = (
                self._deleted if deletion else [terms.fit.rows for terms in self.model_terms]
            )
            pieces = [
                _Piece(batch, terms, *item) if deletion else _Piece(batch, terms, item, None)
                for batch, terms, store in zip(self.batches, self.model_terms, stores, strict=True)
                for item in store.items
            ]
            if len(pieces) != 1 or pieces[0].batch.positions is not None:
                return _scatter(pieces, names, self.shape)
            self._whole[deletion] = RowMeasures(*pieces[0][1:])
        return [getattr(self._whole[deletion], name)[0] for name in names]

    def without(self, sets: Ints) -> Deletion:
        return self._without(list(by_size(sets, len(sets))), int(sets.max(initial=-1)) + 1)

    def without_each(self, sets: Ints) -> Deletion:
        """The same for sets that may overlap, given as row positions: (m, s), padded with -1."""
        return self._without([(np.arange(len(sets)), sets)], len(sets))

    def _without(self, tables: Sequence[tuple[Ints, Ints]], count: int) -> Deletion:
        result = Deletion.blank(count, self.shape[1], len(self.nuisance_names))
        with self.working():
            delete_tables(result, self.batches, self.model_terms, self.shape[0], tables)
        return result


def _fit(batch: Batch, family: Family, fixed: Fixed, start: Start | None) -> ModelFit:
    near = start and Start(start.coef[batch.models], start.nuisance[batch.models])
    return evaluate(solve(batch.source, family, fixed, near))


def _scatter(pieces: Sequence[_Piece], names: Sequence[str], shape: tuple[int, int]) -> list[NDArray[Any]]:
    """Have each block write its rows of the measures."""
    n, p = shape
    whole = [piece.rows.eta.size for piece in pieces if piece.batch.positions is None or piece.batch.run]
    outputs = []
    for name in names:
        # One place more than there are rows, for the padding to land in.
        out = np.empty((p if name in PER_COEFFICIENT else 1, n + 1), np.int8 if name == "status" else float)
        if sum(whole) < n:
            out[:] = Status.ZERO_WEIGHT if name == "status" else np.nan
        outputs.append(out)

    def job(piece: _Piece) -> None:
        block, batch, measures = piece.rows.block, piece.batch, RowMeasures(*piece[1:])
        span = slice(block.start, block.start + block.y.shape[2])
        for name, out in zip(names, outputs, strict=True):
            values = getattr(measures, name)
            if batch.positions is None:
                out[:, span] = values[0]
            elif batch.run:
                out[:, batch.run].reshape(len(out), len(values), -1)[..., span] = values.swapaxes(0, 1)
            else:
                for column, row in enumerate(out):
                    row[batch.positions[:, span]] = values[:, column]

    list(in_threads(job, pieces))
    return [out[:, :n] for out in outputs]
