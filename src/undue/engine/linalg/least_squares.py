"""Weighted least squares over blocks: by the Gram matrix where conditioning allows, else by QR.

Both give the triangle R with R'R = X'WX (Golub and Van Loan, Matrix Computations). A rough R
from the Gram matrix is made as good as QR's by a second round on the columns that it whitens (CholeskyQR2:
Yamamoto and others 2015, ETNA 44). For QR itself, the blocks' triangles are stacked and factored again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from undue.engine.arrays import EPS, TINY, Bools, Floats, diagonal, products, times
from undue.engine.run.blocks import Store

A = TypeVar("A")

# The Gram matrix loses as many digits as the largest (uncentred) variance inflation factor has.
GRAM_INFLATION = 1e6
# With two rounds it need only keep a few. They are quicker than QR from about this many rows.
TWO_ROUND_INFLATION, TWO_ROUND_ROWS = 1e12, 2_000
# A unit-length column is aliased where a combination of the earlier ones matches it this closely.
ALIASED = 1e-12

# x (B, p, n), the square roots of the weights (B, 1, n), and any number of responses (B, t, n)
Weighted = tuple[Floats, Floats | None, Floats]


@dataclass(frozen=True)
class Squares:
    inverse_r: Floats  # (B, p, p), upper triangular: whitens x under the weights; 0 for aliased columns
    projected: Floats  # (B, p, t): the responses in that basis, so the coefficients are inverse_r @ projected
    aliased: Bools  # (B, p)
    null: Floats  # (B, p, p): in each aliased column, a combination of columns that is 0 in every row
    norms: Floats  # (B, p): the columns' weighted lengths
    precision: Floats  # (B,): about how far inverse_r' x is from orthonormal


def least_squares(blocks: Store[A], weigh: Callable[[A], Weighted]) -> Squares:
    def gram(block: A, whitener: Floats | None = None) -> tuple[Floats, Floats]:
        x, root_weights, responses = weigh(block)
        x = times(x if whitener is None else whitener.mT @ x, root_weights)
        return products(x, x), products(x, times(responses, root_weights))

    def triangle(block: A) -> Floats:
        x, root_weights, responses = weigh(block)
        return _triangle(times(np.concatenate([x, responses], axis=1), root_weights).mT)

    crossed, moments = blocks.reduce(gram)
    if squares := _from_gram(crossed, moments, GRAM_INFLATION):
        return squares
    if blocks.rows >= TWO_ROUND_ROWS and (rough := _from_gram(crossed, moments, TWO_ROUND_INFLATION)):
        whitened = blocks.reduce(partial(gram, whitener=rough.inverse_r))
        if squares := _second_round(rough, *whitened):
            return squares
    return _from_triangle(blocks.reduce(triangle, _stack), moments.shape[1])


def _triangle(rows: Floats) -> Floats:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _stack(upper: Floats, lower: Floats) -> Floats:
    return _triangle(np.concatenate([upper, lower], axis=1))


def _from_gram(crossed: Floats, moments: Floats, most_inflation: float) -> Squares | None:
    squares = diagonal(crossed)
    empty = squares == 0
    norms = np.sqrt(squares)
    null = np.zeros(crossed.shape)
    if has_empty := np.count_nonzero(empty):
        diagonal(null)[:] = empty
        crossed = crossed + null
    try:
        inverse_r = np.linalg.inv(np.linalg.cholesky(crossed, upper=True))
    except np.linalg.LinAlgError:
        return None
    inflation = (np.vecdot(inverse_r, inverse_r) * squares).max(axis=1, initial=1)
    if not inflation.max() < most_inflation:
        return None
    if has_empty:
        inverse_r -= null
    return Squares(inverse_r, inverse_r.mT @ moments, empty, null, norms, EPS * inflation)


def _second_round(rough: Squares, crossed: Floats, moments: Floats) -> Squares | None:
    """From the sums of the columns that `rough` whitens; None unless those are nearly orthonormal."""
    fine = _from_gram(crossed, moments, 2)
    if fine is None or not (rough.aliased | (np.abs(fine.norms - 1) < 0.1)).all():
        return None
    inverse_r = rough.inverse_r @ fine.inverse_r
    precision = EPS * np.abs(inverse_r * rough.norms[..., None]).max(axis=(1, 2), initial=1)
    return replace(rough, inverse_r=inverse_r, projected=fine.projected, precision=precision)


def _from_triangle(triangle: Floats, columns: int) -> Squares:
    """Orthogonalise the columns of R in order, so that of two aliased columns the later one goes, as in R."""
    norms = np.hypot.reduce(triangle[..., :columns], axis=1, initial=0)
    scale = np.where(norms > 0, norms, 1)
    unit = (triangle[..., :columns] / scale[:, None]).mT.copy()
    basis = np.zeros_like(unit)
    # Row j of these is column j of the result.
    inverse_r, null = np.zeros((2, len(unit), columns, columns))
    aliased = np.zeros(norms.shape, bool)
    for j in range(columns):
        rest = unit[:, j : j + 1]
        recipe = np.zeros((len(unit), 1, columns))
        recipe[..., j] = 1
        for _ in range(2):  # the second round removes the first one's rounding error
            shares = rest @ basis[:, :j].mT
            rest = rest - shares @ basis[:, :j]
            recipe -= shares @ inverse_r[:, :j]
        length = np.linalg.norm(rest, axis=2, keepdims=True)
        kept = length > ALIASED * np.linalg.norm(recipe, axis=2, keepdims=True)
        factor = kept / np.maximum(length, TINY)
        basis[:, j : j + 1] = rest * factor
        inverse_r[:, j : j + 1] = recipe * factor
        null[:, j : j + 1] = recipe * ~kept
        aliased[:, j] = ~kept[:, 0, 0]
    precision = EPS * np.abs(inverse_r).max(axis=(1, 2), initial=1)
    scale = scale[..., None]
    return Squares(
        inverse_r.mT / scale, basis @ triangle[..., columns:], aliased, null.mT / scale, norms, precision
    )


def gram_schmidt(gram: Floats, rounding: Callable[[int, Floats], float]) -> tuple[Floats, Bools, Floats]:
    """Orthonormalise the columns under a (p, p) Gram matrix, in order: of two aliased ones the later goes.

    Column j is aliased where the combination left of it has a sum of squares within `rounding(j, it)`.
    Returns a (p, rank) basis, the aliased columns, and a (p, p) matrix with their combinations.
    """
    basis, null, aliased = np.zeros(gram.shape), np.zeros(gram.shape), np.zeros(len(gram), bool)
    for j, axis in enumerate(np.eye(len(gram))):
        combination = axis - basis @ (basis.T @ gram[:, j])
        left = combination @ gram @ combination
        if left > rounding(j, combination):
            basis[:, j] = combination / np.sqrt(left)
        else:
            null[:, j], aliased[j] = combination, True
    return basis[:, ~aliased], aliased, null


def involved(null: Floats, norms: Floats) -> Bools:
    """The columns that take part in any of these null combinations: (B, p, m) -> (B, p)."""
    sizes = np.abs(null) * norms[..., None]
    return (sizes > 1e-7 * sizes.max(axis=1, keepdims=True, initial=0)).any(axis=2)
