"""A GLM on parts of its rows: many refits in one batch, and what only one part determines."""

from dataclasses import replace

import numpy as np

from undue.engine.arrays import Floats, Ints, rows_by_code, tally
from undue.engine.estimators.capabilities import Nested, Subsets
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.glm.solved import Solvable, score_sign
from undue.engine.linalg.least_squares import involved
from undue.engine.solve.solution import Start

WHOLE = 1 - 1e-8  # a set with this share of the information in some direction has all of it


class BatchedSubsets(Subsets):
    """The forecasts are Pregibon's (1981) one step: exact for least squares with classical errors."""

    def __init__(self, full: Solvable, rows: Rows, column: int, kept: Ints, start: Start) -> None:
        self.full, self.rows, self.column, self.kept = full, rows, column, kept
        count, size = kept.shape
        part = rows if size == len(rows) else rows.take(kept.ravel())
        fit = full.on_rows(replace(part, codes=np.arange(count).repeat(size) if count > 1 else None), start)
        self.x, self.solved, self.estimates = part.x.reshape(count, size, -1), fit.solved, fit.estimates
        self.fit, self.undetermined = fit, fit.undetermined(full)[:, column]
        measures = fit.compute(["hat", "working_weight", "pearson_resid"]).values()
        separated = (self.estimates.n < size).any()
        self.hat, self.weight, self.resid = (
            (np.nan_to_num(values) if separated else values).reshape(kept.shape) for values in measures
        )
        self.used, self.one_minus_hat = self.weight > 0, 1 - self.hat
        self.score = self.resid * np.sqrt(self.weight) * score_sign(rows.family)
        root = self.solved.root
        self.per_score = (self.x @ (root @ root[:, column, :, None]))[..., 0]  # x' times the bread's column
        self.influence = self.per_score * self.score
        self.deleted_score = self.score / self.one_minus_hat
        self.bread_change = self.weight * self.per_score / self.one_minus_hat  # by Sherman and Morrison

    def narrowed(self, kept: Ints, parents: Ints) -> Subsets:
        return BatchedSubsets(self.full, self.rows, self.column, kept, self.solved.start(parents))

    def next_dfbeta(self) -> Floats:
        dfbeta = self.per_score * self.deleted_score
        dfbeta[~self.used | (self.one_minus_hat <= 1e-8)] = np.nan
        return dfbeta

    def next_variance(self) -> Floats:
        fit, unscaled = self.estimates, (self.solved.root[:, self.column] ** 2).sum(axis=1, keepdims=True)
        variance = unscaled + self.bread_change * self.per_score
        if self.rows.family.free_dispersion:
            rest = np.maximum(fit.pearson[:, None] - self.resid**2 / self.one_minus_hat, 0)
            variance *= rest / np.maximum(fit.n - fit.rank - 1, 1)[:, None]
        return variance

    def next_shift(self, totals: Floats) -> Floats:
        """Deleting a row moves the others' scores, and the bread, here to first order."""
        root = self.solved.root
        sums = np.stack([totals * self.per_score * self.weight, totals * self.score], axis=1) @ self.x
        through = (sums @ root @ root.mT) @ self.x.mT
        own = 2 * totals * self.per_score * self.deleted_score * self.hat
        return through[:, 0] * self.deleted_score + through[:, 1] * self.bread_change - own


def nested_in(model: Solvable, sets: Ints, models: Ints) -> Nested:
    lost, codes = np.zeros((len(models), model.x.shape[1]), bool), np.where(model.used, sets, -1)
    # The hat values sum to the rank, so there are no more such sets than coefficients.
    heavy = np.flatnonzero(tally(codes, model.measure("hat")) > WHOLE)
    owners, directions = [], []
    if not heavy.size:
        return Nested(lost, heavy, np.zeros((0, lost.shape[1])))
    members = rows_by_code(codes)
    for one in heavy:
        rows, (holder, place) = members[one], model.holder_of(models[one])
        root, norms = holder.solved.root[place], holder.solved.norms[place]
        x = model.x[rows, : len(root)] * np.sqrt(model.working_weights[rows, None])
        # Only the columns that the set fills take part, which for a design of dummies are few.
        filled = np.flatnonzero(x.any(axis=0))
        basis, small = np.linalg.qr(root[filled].T)
        whitened = x[:, filled] @ small.T
        shares, axes = np.linalg.eigh(whitened.T @ whitened)
        free = basis @ axes[:, shares > WHOLE]
        lost[one, : len(root)] = involved((root @ free)[None], norms[None])[0]
        for axis in (x @ (root @ free)).T @ x:
            owners.append(models[one])
            directions.append(np.pad(axis, (0, lost.shape[1] - len(axis))))
    return Nested(lost, np.array(owners, np.intp), np.reshape(directions, (-1, lost.shape[1])))
