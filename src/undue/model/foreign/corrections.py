"""The small-sample corrections of pyfixest and linearmodels, so that each refit has the user's errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.absorbed.counting import accompanied, is_nested
from undue.engine.estimators.interface import Fitted
from undue.model.covariance import Lines, Sizes, clustered, white_squares
from undue.model.error_choice import Convention, Errors


class Counts(NamedTuple):
    """Of each model."""

    n: Ints
    coefficients: Ints
    effects: int  # the levels of each absorbed factor, less one
    unnested: int  # the same, of the factors that lie within no way of clustering
    clusters: Floats  # the fewest of any way


@dataclass(frozen=True, kw_only=True, eq=False)
class Correction(ABC):
    """The covariance without any correction, times a library's factor."""

    factors: tuple[Ints, ...]  # each row's level in each absorbed factor
    drops_singletons: bool
    least_squares: bool = True
    each_way: bool = False  # each way of clustering has its own G / (G - 1)

    @abstractmethod
    def factor_and_df(self, counts: Counts, errors: Errors) -> tuple[Floats, Floats]: ...

    def __call__(self, fit: Fitted, models: Ints | None, errors: Errors) -> tuple[Floats, Floats]:
        kept, bread = self._counted_rows(fit.used), np.nan_to_num(fit.bread())
        counts = self._counts(fit, kept, errors)
        if errors.classical:
            spread = fit.estimates.pearson / counts.n if self.least_squares else np.ones(len(bread))
            plain = bread * spread[:, None, None]
        elif errors.clusters:
            bare = replace(errors, convention=Convention(cluster_factor=self.each_way, size_factor=False))
            sizes = Sizes(counts.n, counts.coefficients, counted=kept)
            plain, df = clustered(sizes, Lines(fit.factored_scores(), fit.used, models), bare, bread)
            counts = counts._replace(clusters=df + 1)
        else:
            plain = white_squares(fit, Lines(fit.factored_scores(), fit.used, models), errors.kind, bread)
        factor, df = self.factor_and_df(counts, errors)
        return plain * factor[:, None, None], df

    def _counted_rows(self, used: Bools) -> Bools:
        kept = used.copy()
        if self.factors and self.drops_singletons and used.any():
            kept[used] = accompanied([codes[used] for codes in self.factors])
        return kept

    def _counts(self, fit: Fitted, kept: Bools, errors: Errors) -> Counts:
        effects = unnested = 0
        for level in (codes[kept] for codes in self.factors):
            free = int(np.count_nonzero(np.bincount(level))) - 1
            effects += free
            if not any(is_nested(level, way.codes[kept]) for way in errors.clusters):
                unnested += free
        n = kept.sum(keepdims=True) if self.factors else fit.estimates.n
        return Counts(n, (~fit.estimates.aliased).sum(axis=1), effects, unnested, np.full(len(n), np.nan))


@dataclass(frozen=True, kw_only=True, eq=False)
class AsPyfixest(Correction):
    """The fields are those of `pyfixest.ssc`."""

    k_adj: bool
    k_fixef: str
    by_fewest: bool  # G / (G - 1), for the way with the fewest clusters

    def factor_and_df(self, counts: Counts, errors: Errors) -> tuple[Floats, Floats]:
        n, clusters = counts.n, counts.clusters
        effects = {"none": 0, "full": counts.effects + 1, "nonnested": counts.unnested + 1}[self.k_fixef]
        residual = n - counts.coefficients - (effects if self.factors else 0)
        is_white = not (errors.classical or errors.clusters)
        factor = (n if is_white else n - 1) / residual if self.k_adj else np.ones(len(n))
        if errors.classical and self.least_squares:  # it divides the squared residuals by n - 1
            factor = factor * n / (n - 1)
        if errors.clusters and self.by_fewest:
            factor = factor * clusters / (clusters - 1)
        df = clusters - 1 if errors.clusters else residual.astype(float)
        return factor, df if self.least_squares else np.full(len(n), np.inf)


@dataclass(frozen=True, kw_only=True, eq=False)
class AsLinearmodels(Correction):
    debiased: bool
    counts_effects: bool
    constant: bool  # it reports one beside the effects, and counts it as a coefficient

    def factor_and_df(self, counts: Counts, errors: Errors) -> tuple[Floats, Floats]:
        n, coefficients = counts.n, counts.coefficients + self.constant
        effects = counts.effects + (not self.constant) if self.factors else 0
        counted = (effects if self.counts_effects else 0) + (coefficients if self.debiased else 0)
        factor = (n - 1 if self.each_way else n) / (n - counted)
        return factor, np.where(self.debiased, n - coefficients - effects, np.inf)
