"""A model for each group of rows, each fitted by itself, as one `Fitted`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.capabilities import HasPredictive
from undue.engine.estimators.interface import Deletion, Estimates, Fitted, NullSpace, SmallSample, Status


class Member(NamedTuple):
    fit: Any  # a `Fitted` of these models and rows alone, with only the columns that they need
    models: Ints
    rows: Ints


class Refusal(NamedTuple):
    """Of a model that is in no member."""

    reason: str
    status: Status
    rows: Ints


class Stacked(Fitted):
    def __init__(
        self, members: Sequence[Member], shape: tuple[int, int], models: int, refusals: Mapping[int, Refusal]
    ) -> None:
        self.members, self.shape, self.models, self.refusals = members, shape, models, refusals
        for name in "title", "method", "nuisance_names", "estimates_nuisance", "measures":
            setattr(self, name, getattr(members[0].fit, name))
        self.exact = all(member.fit.exact for member in members)
        self._measures: dict[str, NDArray[Any]] = {}

    @lazy
    def estimates(self) -> Estimates:
        parts = [(member.models, member.fit.estimates) for member in self.members]
        joined = Estimates.joined(parts, self.models, self.shape[1], len(self.nuisance_names))
        for model, refusal in self.refusals.items():
            joined.status[model] = refusal.status
        return joined

    @lazy
    def _fitted(self) -> list[Member]:
        """A refit can leave a member without a fit."""
        return [member for member in self.members if member.fit.estimates.fitted.any()]

    @lazy
    def used(self) -> Bools:
        return self._by_row([member.fit.used for member in self.members], False)

    def notes(self, model: int) -> Sequence[str]:
        if model in self.refusals:
            return [self.refusals[model].reason]
        return next(member.fit.notes(0) for member in self.members if model in member.models)

    def rank_also_by(self, distance: Callable[[int, Floats], Floats]) -> None:
        for member in self.members:
            member.fit.rankings = [partial(distance, int(member.models[0]))]

    def trace(self) -> Floats:
        return filled(np.zeros(self.models), [(member.models, member.fit.trace()) for member in self.members])

    def exact_rows(self) -> Bools:
        return self._by_row([member.fit.exact_rows() for member in self.members], False)

    def measure(self, name: str) -> NDArray[Any]:
        if name not in self._measures:
            blank = Status.TOO_FEW_ROWS if name == "status" else np.nan
            values = self._by_row([member.fit.measure(name) for member in self.members], blank)
            if name == "status":
                for refusal in self.refusals.values():
                    values[refusal.rows] = refusal.status
            values.setflags(write=False)
            self._measures[name] = values
        return self._measures[name]

    def scores(self) -> Floats:
        return filled(np.zeros(self.shape), [(member.rows, member.fit.scores()) for member in self._fitted])

    def bread(self) -> Floats:
        blank = np.full((self.models, self.shape[1], self.shape[1]), np.nan)
        return filled(blank, [(member.models, member.fit.bread()) for member in self._fitted])

    def partial_leverage(self, columns: Ints) -> Floats:
        shares = super().partial_leverage(columns)
        for member in self._fitted:
            own = np.flatnonzero(columns < member.fit.estimates.coef.shape[1])
            shares[np.ix_(member.rows, own)] = member.fit.partial_leverage(columns[own])
        return shares

    def small_sample(self, clusters: Sequence[Ints]) -> SmallSample:
        parameters, rows, n = np.zeros(self.models, np.intp), self.used.copy(), self.estimates.n.copy()
        by_fewest = False
        for member in self._fitted:
            own = member.fit.small_sample([codes[member.rows] for codes in clusters])
            by_fewest = own.by_fewest
            parameters[member.models] = own.parameters
            if own.counted is not None:
                rows[member.rows], n[member.models] = own.counted
        return SmallSample(parameters, by_fewest, (rows, n))

    def without(self, sets: Ints) -> Deletion:
        return without_by_member(self._fitted, sets, self.shape[1], len(self.nuisance_names))

    def refit(self, without: Ints) -> Self:
        members = [
            member._replace(fit=member.fit.refit(own))
            if (own := np.flatnonzero(np.isin(member.rows, without))).size
            else member
            for member in self.members
        ]
        return type(self)(members, self.shape, self.models, self.refusals)

    def without_columns(self, dropped: Bools) -> Estimates:
        """Where the members have smaller fits."""
        dropped = np.broadcast_to(dropped, (self.models, self.shape[1]))
        parts = [
            (models, fit.without_columns(dropped[models, : fit.estimates.coef.shape[1]]))
            for fit, models, _ in self.members
        ]
        return Estimates.joined(parts, self.models, self.shape[1], len(self.nuisance_names))

    def null_space(self) -> NullSpace:
        whole = super().null_space()
        for member in self._fitted:
            for array, values in zip(whole, member.fit.null_space(), strict=True):
                filled(array, [(member.models, values)])
        return whole

    def _by_row(self, values: Sequence[NDArray[Any]], blank: Any) -> NDArray[Any]:
        whole = np.full(self.shape[: values[0].ndim], blank, values[0].dtype)
        return filled(whole, [(member.rows, part) for member, part in zip(self.members, values, strict=True)])


class PredictiveStack(Stacked, HasPredictive):
    """Of members that each give their responses a distribution."""

    def normal_residuals(self, seed: int) -> tuple[Floats, str]:
        if self.members[0].fit.is_least_squares:  # studentised ones have tails that differ by group
            return self.measure("std_resid"), "standardised residual"
        residuals, names = zip(*(member.fit.normal_residuals(seed) for member in self._fitted), strict=True)
        rows = [member.rows for member in self._fitted]
        return filled(np.full(self.shape[0], np.nan), list(zip(rows, residuals, strict=True))), names[0]

    def outlier_statistics(self, rows: Ints | None = None) -> Floats:
        return self._outlier_statistics if rows is None else self._outlier_statistics[:, rows]

    @lazy
    def _outlier_statistics(self) -> Floats:
        parts = [(member.rows, member.fit.outlier_statistics().T) for member in self._fitted]
        return filled(np.full((self.shape[0], 2), np.nan), parts).T


def without_by_member(members: Sequence[Member], sets: Ints, columns: int, nuisances: int) -> Deletion:
    whole = Deletion.blank(int(sets.max(initial=-1)) + 1, columns, nuisances)
    for member in members:
        inside, numbers = np.unique(np.append(sets[member.rows], -1), return_inverse=True)
        for array, values in zip(whole, member.fit.without(numbers[:-1] - 1), strict=True):
            filled(array, [(inside[1:], values)])
    return whole


def filled(whole: Any, parts: Sequence[tuple[Ints, Any]]) -> NDArray[Any]:
    """With each part's values in its lines and, where they run over coefficients, in the first columns."""
    for lines, values in parts:
        whole[(lines, *map(slice, values.shape[1:]))] = values
    return whole
