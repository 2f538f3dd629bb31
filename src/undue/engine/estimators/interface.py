"""The one interface between a fitted model and everything that uses it.

A `Fitted` is G independent models, usually one, of n input rows, with up to p reported coefficients each.
Arrays by row follow the input's order, with NaN for a row that is not in the fit. What only some kinds of
model can do is a capability, which a follow-up asks for with `Diagnostics.require`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy, spans
from undue.engine.linalg.least_squares import involved
from undue.engine.measures import MEASURES as MEASURES
from undue.engine.measures import Measure as Measure


class Status(IntEnum):
    """Why a row, a deleted set or a whole model lacks some measures. Users see the name, in lower case."""

    OK = 0
    ZERO_WEIGHT = 1
    SEPARATED = 2  # fitted exactly in the limit, as a coefficient runs to infinity
    LEVERAGE_ONE = 3
    NO_REFIT = 4
    EXACT_FIT = 5
    TOO_FEW_ROWS = 6
    NOT_CONVERGED = 7
    NO_PREDICTORS = 8  # x is 0 in every row
    MISSING = 9
    REFIT_FAILED = 10  # the user's own function raised
    NO_FIT = 11  # for a reason of its kind of model, which a note gives


STATUS_WORDS = tuple(status.name.lower() for status in Status)


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """One entry per model along the first axis. A model that could not be fitted has NaN."""

    status: Ints  # `Status`
    coef: Floats  # (G, p); NaN if aliased or infinite
    std_error: Floats  # (G, p), as the model itself implies: see `undue.model.inference`
    aliased: Bools  # (G, p)
    empty: Bools  # (G, p): aliased because the column is 0 in every row
    infinite: Bools  # (G, p)
    nuisance: Floats  # (G, m), under the model's `nuisance_names`
    dispersion: Floats
    n: Ints  # rows in the fit, which separated rows are not
    rank: Ints
    df: Floats  # of the t distribution that a coefficient's test refers to; infinite for the normal
    pearson: Floats
    deviance: Floats
    exact_fit: Bools
    several_peaks: Bools  # the likelihood was found to have more than one

    @property
    def fitted(self) -> Bools:
        return self.status == Status.OK

    def widened(self, columns: Ints, width: int) -> Self:
        """With its coefficients in these of `width` columns. The others are aliased."""
        wide = {}
        for name, blank in (
            ("coef", np.nan),
            ("std_error", np.nan),
            ("aliased", True),
            ("empty", True),
            ("infinite", False),
        ):
            wide[name] = np.full((len(self.status), width), blank)
            wide[name][:, columns] = getattr(self, name)
        return type(self)(**vars(self) | wide)

    @classmethod
    def blank(cls, count: int, columns: int, nuisances: int) -> Self:
        """Of models without rows. An estimator replaces what it knows."""
        shape = count, columns
        fields: dict[str, Any] = {
            "status": np.full(count, Status.TOO_FEW_ROWS, np.intp),
            "nuisance": np.full((count, nuisances), np.nan),
            **{name: np.full(shape, np.nan) for name in ("coef", "std_error")},
            **{name: np.zeros(shape, bool) for name in ("aliased", "empty", "infinite")},
            **{name: np.full(count, np.nan) for name in ("dispersion", "df", "pearson", "deviance")},
            **{name: np.zeros(count, np.intp) for name in ("n", "rank")},
            **{name: np.zeros(count, bool) for name in ("exact_fit", "several_peaks")},
        }
        return cls(**fields)

    @classmethod
    def joined(cls, parts: Sequence[tuple[Ints, Self]], count: int, columns: int, nuisances: int) -> Self:
        """Put the estimates of these models in model order. A model in no part had no rows."""
        if len(parts) == count == 1 and parts[0][1].coef.shape == (1, columns):
            return parts[0][1]
        joined = cls.blank(count, columns, nuisances)
        for models, part in parts:
            joined.aliased[models] = joined.empty[models] = True  # past its own columns, a model has none
            for name, values in vars(part).items():
                getattr(joined, name)[(models, *map(slice, values.shape[1:]))] = values
        return joined


class Deletion(NamedTuple):
    """What deleting each of m sets of rows does."""

    dfbeta: Floats  # (m, p): each coefficient less its value without the set
    cooks_d: Floats
    nuisance: Floats  # (m, len(nuisance_names)): their values without the set
    status: NDArray[np.int8]

    def put(self, lines: Ints, other: Self) -> None:
        self.dfbeta[lines], self.cooks_d[lines], self.nuisance[lines], self.status[lines] = other

    @classmethod
    def blank(cls, count: int, columns: int, nuisances: int) -> Self:
        """Of sets that hold no row of the fit."""
        return cls(
            dfbeta=np.full((count, columns), np.nan),
            cooks_d=np.full(count, np.nan),
            nuisance=np.full((count, nuisances), np.nan),
            status=np.full(count, Status.ZERO_WEIGHT, np.int8),
        )


class Pulls(NamedTuple):
    """Each row's value that is furthest from 0, and its column."""

    values: Floats
    columns: Ints


def largest_in(values: Floats) -> Pulls:
    columns = np.zeros(len(values), np.intp)
    for span in spans(len(values), 4096):
        columns[span] = np.fmax(np.abs(values[span]), -1).argmax(axis=1)
    return Pulls(values[np.arange(len(values)), columns], columns)


class Scores(NamedTuple):
    """Each row's scores are its line of `x` times its `factor`. A row outside the fit may hold anything."""

    x: Floats  # (n, p)
    factor: Floats | None  # (n,); None for ones


class NullSpace(NamedTuple):
    """Why columns are aliased."""

    combinations: Floats  # (G, p, p): in each aliased column, a combination that no row of the fit informs
    lengths: Floats  # (G, p): of the columns, by which to judge each one's part in a combination

    def entangled_with(self, lost: Bools) -> Bools:
        """These aliased columns, and the others in their combinations."""
        return involved(self.combinations * lost[:, None], self.lengths) | lost


class SmallSample(NamedTuple):
    """What the factor G / (G - 1) * (n - 1) / (n - parameters) of clustered errors counts."""

    parameters: Ints  # of each model
    by_fewest: bool = False  # with several ways, G is the fewest clusters throughout, as in fixest
    # If not every row counts: those that do, and each model's n.
    counted: tuple[Bools | None, Ints] | None = None


class Fitted(ABC):
    title: str  # such as "Poisson, log link" or "Least squares"
    models: int
    exact: bool  # whether the row measures are of true deletion, and not of one step towards it
    nuisance_names: Sequence[str]  # such as "k"
    estimates_nuisance: bool  # or else the user has fixed them
    measures: Mapping[str, Measure]  # the row measures that this model offers
    method: str = "exact"  # or "one-step" or "top": the one that runs where the user chose none
    tabled_columns: Ints | None = None  # the coefficients in the row table, where all would be too many
    # Further distances from dfbeta, for "top" to make exact.
    rankings: Sequence[Callable[[Floats], Floats]] = ()

    @property
    @abstractmethod
    def estimates(self) -> Estimates: ...

    @property
    def status(self) -> Ints:
        """Of each model. It can be quicker to learn than the estimates."""
        return self.estimates.status

    @property
    @abstractmethod
    def used(self) -> Bools:
        """The rows in the fit."""

    @abstractmethod
    def measure(self, name: str) -> NDArray[Any]:
        """One of `measures`, or the rows' `status`: (n,) or (n, p), read-only, computed on first use."""

    def measure_at(self, name: str, rows: Ints | None = None, columns: Ints | None = None) -> Floats:
        """Part of a measure. With a value per coefficient, that may cost far less than the whole."""
        values = self.measure(name) if rows is None else self.measure(name)[rows]
        return values if columns is None else values[:, columns]

    def known_limits(self, rows: Ints) -> Floats:
        """For rows without a finite refit, the dfbeta of any coefficients known to have a limit; else NaN."""
        return np.full((len(rows), self.estimates.coef.shape[1]), np.nan)

    @lazy
    def largest_dfbetas(self) -> Pulls:
        return largest_in(self.measure("dfbetas"))

    def compute(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Several measures, in one pass where that is quicker."""
        return {name: self.measure(name) for name in names}

    def notes(self, model: int) -> Sequence[str]:
        """On that model's fit, beyond what its estimates and statuses say."""
        return ()

    def exact_rows(self) -> Bools:
        """The rows whose measures are of true deletion."""
        return self.used & self.exact

    def rank_also_by(self, distance: Callable[[int, Floats], Floats]) -> None:
        """Have "top" make a further distance exact at its top. It takes a model's number and its dfbeta."""
        self.rankings = [partial(distance, 0)]

    def trace(self) -> Floats:
        """The sum of each model's leverages. Random effects take it above the rank."""
        return self.estimates.rank.astype(float)

    def reads_input(self, name: str) -> bool:
        """Whether computing this measure now would read the caller's x again."""
        return True

    def statistics(self) -> dict[str, Floats]:
        """What describes each model as a whole, by the name that it has in a summary."""
        return dict(zip(self.nuisance_names, self.estimates.nuisance.T, strict=True))

    @abstractmethod
    def scores(self) -> Floats:
        """Each row's share of the estimating equations, (n, p); 0 for a row that is not in the fit."""

    @abstractmethod
    def bread(self) -> Floats:
        """The inverse of those equations' derivative, (G, p, p); NaN for a coefficient without an estimate.

        Times the dispersion it is the classical covariance, and `scores() @ bread()` is each row's influence.
        """

    def factored_scores(self) -> Scores:
        """The scores, in a form that may spare a large copy."""
        return Scores(self.scores(), None)

    def observed(self) -> tuple[Floats, Scores]:
        """The bread and scores by the observed information, where the model's own are by the expected."""
        return self.bread(), self.factored_scores()

    def partial_leverage(self, columns: Ints) -> Floats:
        """Each row's share of the information on these coefficients, given the others; NaN if undefined."""
        return np.full((len(self.used), len(columns)), np.nan)

    def small_sample(self, clusters: Sequence[Ints]) -> SmallSample:
        """`clusters` holds the rows' codes for each way. Effects nested in one need not count."""
        return SmallSample(self.estimates.rank)

    @abstractmethod
    def without(self, sets: Ints) -> Deletion:
        """Delete each set in turn, exactly. `sets` gives each row's set, or -1. No set spans two models."""

    @abstractmethod
    def refit(self, without: Ints) -> Self:
        """The same models of the same input, with the rows at these positions at weight 0."""

    def null_space(self) -> NullSpace:
        """By default, a column is aliased only by being 0."""
        aliased = self.estimates.aliased
        return NullSpace(np.eye(aliased.shape[1]) * aliased[:, None], np.ones(aliased.shape))

    def undetermined(self, full: Self) -> Bools:
        """The coefficients of `full` that mean nothing in this refit, as when a baseline level is gone."""
        lost = self.estimates.aliased & ~full.estimates.aliased
        if not (lost & ~self.estimates.empty).any():
            return lost
        return self.null_space().entangled_with(lost)

    def dfbeta_from(self, full: Self) -> Floats:
        """The coefficients of `full` less those of this refit, (G, p); NaN where they are undetermined."""
        return np.where(self.undetermined(full), np.nan, full.estimates.coef - self.estimates.coef)


class Capability:
    """Something that only some kinds of model can do."""

    lack: ClassVar[str]  # what a refusal says that the model does not have
