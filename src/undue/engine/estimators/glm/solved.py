"""A GLM's solution as plain arrays, for the statistics that fit it again."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, lazy, spans
from undue.engine.estimators.glm.measures import ModelTerms
from undue.engine.estimators.glm.predictor import LinearPredictor
from undue.engine.estimators.glm.rows import Rows
from undue.engine.likelihood.families import Family
from undue.engine.linalg.least_squares import Squares, Weighted, least_squares
from undue.engine.run.batches import Batch
from undue.engine.run.blocks import InMemory, block_rows
from undue.engine.run.threads import serial_blas
from undue.engine.solve.solution import Start


@dataclass(frozen=True, kw_only=True)
class Solved:
    """Each model's fit as finite arrays, with 0 for an aliased column."""

    coef: Floats  # (G, p)
    nuisance: Floats  # (G, m), on the working scale: 1 / k for the negative binomial
    root: Floats  # (G, p, p): the inverse of X'WX is root root'
    aliased: Bools  # (G, p)
    null: Floats  # (G, p, p): in each aliased column, a combination of columns that is 0 in every row
    norms: Floats  # (G, p): the columns' weighted lengths

    def start(self, models: Any = slice(None)) -> Start:
        return Start(self.coef[models], self.nuisance[models])


class Solvable(LinearPredictor):
    batches: Sequence[Batch]
    model_terms: Sequence[ModelTerms]

    @classmethod
    @abstractmethod
    def of(cls, rows: Rows, exact: bool = True, start: Start | None = None) -> Self: ...

    def on_rows(self, part: Rows, start: Start | None) -> "Solvable":
        """The same columns fitted to some of the rows, with one-step measures."""
        return self.of(part, False, start)

    @lazy
    def solved(self) -> Solved:
        count, p = self.models, self.x.shape[1]
        whole = Solved(
            coef=np.zeros((count, p)),
            nuisance=np.zeros((count, len(self.nuisance_names))),
            root=np.zeros((count, p, p)),
            aliased=np.ones((count, p), bool),
            null=np.zeros((count, p, p)),
            norms=np.zeros((count, p)),
        )
        for batch, terms in zip(self.batches, self.model_terms, strict=True):
            solution, squares, at = terms.fit.solution, terms.fit.solution.squares, batch.models
            with np.errstate(all="ignore"):
                whole.coef[at] = solution.given(solution.coef[..., None])[..., 0]
                whole.root[at] = solution.given(terms.fit.whitener)
            whole.nuisance[at] = solution.nuisance
            whole.aliased[at], whole.null[at], whole.norms[at] = squares.aliased, squares.null, squares.norms
        return whole

    def holder_of(self, model: int) -> tuple["Solvable", int]:
        """The fit that solved this model, which may have fewer columns than x, and its place there."""
        return self, model

    def fitted_rows(self) -> tuple[Ints, Rows]:
        """The rows in the fit, and their positions in the input."""
        positions = np.flatnonzero(self.used)
        return positions, self.rows if len(positions) == len(self.rows) else self.rows.take(positions)


def score_sign(family: Family) -> float:
    """A row's score is this times its Pearson residual and the root of its working weight."""
    low, high = family.link.of_mean(np.array([0.4, 0.6]))
    return 1.0 if high > low else -1.0


def row_spans(x: Floats) -> list[slice]:
    return list(spans(len(x), block_rows(x.shape[1])))


def squares_of(
    x: Floats,
    weights: Floats | None,
    responses: Callable[[slice], Floats] | None = None,
    columns: Callable[[Floats], Floats] = np.asarray,
) -> Squares:
    """The engine's weighted least squares, as one model. Each function gives a block's (t, rows) array."""

    def weigh(span: slice) -> Weighted:
        block = columns(x[span].T)[None]
        root = None if weights is None else np.sqrt(weights[span])[None, None]
        return block, root, block[:, :0] if responses is None else responses(span)[None]

    with np.errstate(all="ignore"), serial_blas():
        return least_squares(InMemory(row_spans(x), len(x)), weigh)
