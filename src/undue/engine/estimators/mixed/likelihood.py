"""What the Gaussian and the Laplace likelihoods share: their data, and what is asked of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy, spans
from undue.engine.estimators.mixed.covariance import Covariance
from undue.engine.estimators.mixed.layouts import Crossed, Nested
from undue.engine.linalg.runs import Runs
from undue.engine.run.threads import in_threads

BATCH = 40_000  # cells or rows, over all parameter vectors, that are worked on at once


@dataclass(frozen=True, kw_only=True)
class Sorted:
    """The rows of the fit, cell by cell. x is whitened, and the offset holds the GLM's fit."""

    x: Floats  # (p, n)
    z: Floats  # (r, n)
    y: Floats
    weights: Floats
    offset: Floats
    cells: Runs
    layout: Nested | Crossed

    @lazy
    def units(self) -> Runs:
        """The rows of each."""
        return Runs(self.layout.units.sum(self.cells.lengths))

    @lazy
    def all_cells(self) -> Runs:
        """As one run, for parameters that every cell shares."""
        return Runs.single(self.cells.count)

    @lazy
    def cell_of_row(self) -> Ints:
        return self.cells.repeat(np.arange(self.cells.count))

    @lazy
    def unit_of_row(self) -> Ints:
        return self.units.repeat(np.arange(self.units.count))

    @lazy
    def blocks(self) -> list[tuple["Sorted", slice]]:
        """Stretches of whole units that fit in the cache, each with its cells."""
        if len(parts := _stretches(self.units.lengths)) == 1 or not isinstance(self.layout, Nested):
            return [(self, slice(None))]
        blocks = []
        for units in parts:
            cells, rows = self.layout.units.span(units), self.units.span(units)
            blocks.append((self.take(rows, cells, self.layout.take(cells)), cells))
        return blocks

    def take(self, rows: Ints | slice, cells: Ints | slice, layout: Nested) -> "Sorted":
        x, z = (it[:, rows] if isinstance(rows, slice) else it.take(rows, axis=1) for it in (self.x, self.z))
        vectors = {name: getattr(self, name)[rows] for name in ("y", "weights", "offset")}
        return Sorted(x=x, z=z, **vectors, cells=Runs(self.cells.lengths[cells]), layout=layout)

    def copies(self, units: Ints) -> tuple[Ints, Nested]:
        """The cells of these units, one unit after another, and their layout."""
        assert isinstance(self.layout, Nested)
        cells = self.layout.units.members(units)[0]
        return cells, self.layout.take(cells)


class Cuts(NamedTuple):
    """Each takes some rows from one unit."""

    units: Ints
    rows: Ints  # one cut after another
    runs: Runs  # of `rows`

    def take(self, cuts: Ints) -> "Cuts":
        places, runs = self.runs.members(cuts)
        return Cuts(self.units[cuts], self.rows[places], runs)


class Profile(NamedTuple):
    """What m parameter vectors imply."""

    value: Floats  # the log-likelihood, but for a constant
    gradient: Floats
    beta: Floats
    dispersion: Floats


class Likelihood(ABC):
    """A function of K sums over the units. Its parameters are theta, then any not profiled out."""

    start: Floats
    folds: list[Ints]  # sets of parameters whose sign may be changed together, to no effect
    costs: Ints  # the work of each unit, in cells or rows

    def __init__(self, data: Sorted, covariance: Covariance) -> None:
        self.data, self.covariance = data, covariance
        self.start, self.folds = covariance.start, covariance.folds

    def total(self, parameters: Floats) -> Floats:
        """(m, q) -> (m, K)."""
        most = BATCH // int(self.costs.sum()) if isinstance(self.data.layout, Nested) else 1
        return np.vstack([self._total(parameters[span]) for span in spans(len(parameters), most)])

    def objective(self, parameters: Floats) -> tuple[Floats, Floats]:
        return self.profile(self.total(parameters))[:2]

    def nuisance(self, parameters: Floats) -> Floats:
        """The family's, on their working scale: (q, ...) -> (nuisances, ...)."""
        return parameters[:0]

    @abstractmethod
    def _total(self, parameters: Floats) -> Floats: ...

    @abstractmethod
    def of_units(self, units: Ints, parameters: Floats, cuts: Cuts | None) -> Floats:
        """The sums of each of m units at its own parameters, after its cut where it has one: (m, K)."""

    @abstractmethod
    def profile(self, sums: Floats) -> Profile:
        """NaN where the sums determine no fit."""

    @abstractmethod
    def modes(self, parameters: Floats) -> Floats:
        """The conditional modes u, (r, cells)."""

    def removed(self, cuts: Cuts, parameters: Floats) -> Floats:
        """What each cut takes from the sums."""
        sums = self.of_units(cuts.units, parameters, None)
        partial = np.flatnonzero(cuts.runs.lengths < self.data.units.lengths[cuts.units])
        if partial.size:
            sums[partial] -= self.of_units(cuts.units[partial], parameters[partial], cuts.take(partial))
        return sums


def _stretches(costs: Ints) -> list[slice]:
    """Of items whose costs add up to about `BATCH`."""
    ends = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // BATCH, append=-1)) + 1
    return [slice(*pair) for pair in pairwise([0, *ends.tolist()])]


def in_batches(job: Callable[[slice], Floats], costs: Ints) -> Floats:
    return np.vstack(list(in_threads(job, _stretches(costs))))
