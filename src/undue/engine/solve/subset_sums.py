"""The negative binomial's likelihood, with the log link, on many subsets of the same rows at once.

The subsets share x, so their sums over the rows are matrix products. The shapes are m subsets, p coefficients
and n rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, spans
from undue.engine.likelihood.condense import condensed
from undue.engine.likelihood.families import Family
from undue.engine.likelihood.families.negbin import HEAD
from undue.engine.likelihood.nuisance import Summary, each
from undue.engine.run.blocks import RowBlock
from undue.engine.solve.newton import LogLikelihood, Objective

_MOST_SUBSETS = 128  # at once
_TILE = 200_000  # linear predictors held at once: enough for other threads to work while NumPy does


@dataclass(frozen=True, kw_only=True)
class Subsets(Objective):
    """The subsets' likelihoods as one batch. The blocks hold the rows just once."""

    kept: Bools  # (m, n)
    tally: Summary  # of each subset's counts
    precision: type[np.floating[Any]] = np.float64  # of the rows' terms

    @classmethod
    def of(cls, whole: Objective, kept: Bools) -> Self:
        """`kept` is (F, S, n): F series of subsets, in which each differs little from the one before."""
        y = np.concatenate(whole.blocks.reduce(lambda block: [block.y[0, 0]]))
        tally, kept = _tally(whole.family, y, kept), kept.reshape(-1, len(y))
        facts = repeated(whole, len(kept))
        return cls(blocks=whole.blocks, family=whole.family, free=True, kept=kept, tally=tally, **facts)

    def log_likelihood(self, entries: Ints, coef: Floats, nuisance: Floats) -> LogLikelihood:
        def job(block: RowBlock, span: slice) -> tuple[Floats, Floats, Floats]:
            return self._block_sums(block, entries[span], coef[span], nuisance[span, 0])

        parts = [self.blocks.reduce(partial(job, span=span)) for span in spans(len(entries), _MOST_SUBSETS)]
        value, gradient, information = map(np.concatenate, zip(*parts, strict=True))
        counted = self.tally.map(lambda array: array[entries]).derivatives(*each(nuisance))
        gradient[:, -1] += counted.score[0].ravel()
        information[:, -1, -1] += counted.observed[0].ravel()
        diagonal(information)[:, :-1] += self.aliased[entries]
        return LogLikelihood(value + counted.value.ravel(), gradient, information)

    def _block_sums(
        self, block: RowBlock, entries: Ints, coef: Floats, alpha: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """What `block_sums` gives without the tally, in a third of the time, by summing as early as can be.

        In the terms of `_Sums`, with E = k (k L - w), a row's score in alpha is E - y w and its information
        k (2 E - y w + cross). Near the Poisson limit those cancel, and E = w^2 / 2 + alpha w^3 / 3 + ...
        """
        assert block.offset is not None
        (size, p), kept = coef.shape, block.within(self.kept)[entries]
        near = np.flatnonzero(alpha * self.mean_y[entries] < np.cbrt(np.finfo(self.precision).eps))
        columns = np.vstack([block.x[0], block.offset[0], block.y[0]], dtype=self.precision)
        parameters = np.column_stack([coef, np.ones(size), alpha]).astype(self.precision)
        tiles = (
            _tile_sums(columns[:, span].copy(), parameters, kept[:, span].astype(self.precision), near)
            for span in spans(columns.shape[1], _TILE // size)
        )
        sums = _Sums(*(np.sum(parts, axis=0, dtype=float) for parts in zip(*tiles, strict=True)))

        excess = (sums.logarithm / alpha - sums.w) / alpha
        curvature = (2 * excess - sums.y_w + sums.cross) / alpha
        excess[near] = sums.w_squared / 2 + alpha[near] * sums.w_cubed / 3
        curvature[near] = 2 * sums.w_cubed / 3 - sums.y_w_squared
        information, (left, right) = np.empty((size, p + 1, p + 1)), np.triu_indices(p)
        information[:, left, right] = information[:, right, left] = sums.xx_observed
        information[:, p] = information[:, :, p] = np.column_stack([sums.x_cross, curvature])
        value = sums.y_part - (sums.w + alpha * excess)
        return value, np.column_stack([sums.x_score, excess - sums.y_w]), information


class _Sums(NamedTuple):
    """Over each subset's rows. With k = 1 / alpha, w = mean / (1 + alpha mean) and L = log(1 + alpha mean):

    value = y eta - (y + k) L        score = (y - mean) / (1 + alpha mean)
    cross = w score                  observed = w + alpha cross
    """

    y_part: Floats  # y (eta - L)
    logarithm: Floats  # L
    w: Floats
    y_w: Floats
    cross: Floats
    x_score: Floats  # (m, p), like the next
    x_cross: Floats
    xx_observed: Floats  # the upper triangle
    w_squared: Floats  # only of the subsets near the Poisson limit, like the next two
    y_w_squared: Floats
    w_cubed: Floats


def _tile_sums(columns: Floats, parameters: Floats, kept: Floats, near: Ints) -> _Sums:
    """`columns` are x, the offset and y; `parameters` are the coefficients, 1 and alpha.

    Arrays are reused, to stay in cache. Products are by `dot`, which lets other threads run meanwhile.
    """
    x, y, alpha = columns[:-2], columns[-1], parameters[:, -1:]
    ones, (left, right) = np.ones_like(y), np.triu_indices(len(x))
    eta = parameters[:, :-1].dot(columns[:-1])
    eta *= kept
    mean = np.exp(eta)
    inflation = alpha * mean
    logarithm = np.log1p(inflation)
    logarithm *= kept
    y_part = eta.dot(y) - logarithm.dot(y)

    inflation += 1
    shrinkage = np.divide(kept, inflation, out=kept)
    score = np.subtract(y, mean, out=inflation)
    score *= shrinkage
    w = np.multiply(mean, shrinkage, out=mean)
    cross = np.multiply(w, score, out=shrinkage)
    observed = np.multiply(alpha, cross, out=eta)
    observed += w
    square = np.square(w[near])
    return _Sums(
        y_part=y_part,
        logarithm=logarithm.dot(ones),
        w=w.dot(ones),
        y_w=w.dot(y),
        cross=cross.dot(ones),
        x_score=score.dot(x.T),
        x_cross=cross.dot(x.T),
        xx_observed=observed.dot((x[left] * x[right]).T),
        w_squared=square.dot(ones),
        y_w_squared=square.dot(y),
        w_cubed=np.vecdot(square, w[near]),
    )


def repeated(one: Objective, times: int) -> dict[str, Any]:
    """The fields of one model's objective that have an entry for each model, for a batch of its copies."""
    names = ("aliased", "radius", "mean_weight", "mean_y", "max_y")
    return {name: getattr(one, name).repeat(times, axis=0) for name in names}


def _tally(family: Family, y: Floats, kept: Bools) -> Summary:
    """Of the counts in each subset. Only the rows that differ from the subset before are read."""
    (series, subsets, _), (counts, which) = kept.shape, np.unique(y, return_inverse=True)
    frequency, running = np.empty((series, subsets, len(counts))), np.zeros((series, len(counts)))
    before = np.zeros_like(kept[:, 0])
    for subset in range(subsets):
        now = kept[:, subset]
        own, row = np.divmod(np.flatnonzero(now != before), len(y))
        np.add.at(running.ravel(), own * len(counts) + which[row], np.where(now[own, row], 1.0, -1.0))
        frequency[:, subset], before = running, now
    small, frequency = np.searchsorted(counts, HEAD, "right"), frequency.reshape(1, -1, len(counts))
    nodes, weights = condensed(counts[None, small:], frequency[..., small:], HEAD)
    nodes, weights = np.append(counts[:small], nodes), np.hstack([frequency[0, :, :small], weights[0]])
    return family.summarise_sets(np.broadcast_to(nodes, weights.shape)[..., None], weights[..., None])
