"""A test for each term, of type II: after every term that does not contain it (Fox 2016, chapter 8)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats
from undue.engine.estimators.capabilities import HasLinearPredictor, HasSmallerFits
from undue.engine.estimators.interface import Fitted
from undue.engine.estimators.stacked import Stacked
from undue.model.design import Design
from undue.model.focus import Terms, containing
from undue.model.inference import Inference, inverse_root

NEGLIGIBLE = 1e-7  # a share in a combination of unit length


class TermTests(NamedTuple):
    """Each array is (G, terms). A term that cannot be tested has NaN for its statistic."""

    df: Floats
    statistic: Floats
    p_value: Floats
    test: str  # "F", "Wald chi-squared" or "likelihood ratio"


def term_tests(
    design: Design, fit: Fitted, inference: Inference, terms: Terms, wald: bool = False
) -> TermTests:
    """`wald` spares the refits of a likelihood ratio."""
    from scipy.special import chdtrc, fdtrc

    places = np.arange(len(design.columns)) if design.own is None else design.own.places
    pairs = [(np.isin(places, it), np.isin(places, _relatives(design, it))) for it in terms.values()]
    found = np.full((2, fit.models, len(terms)), np.nan)
    if inference.errors.as_fitted and not wald and _has_likelihood_ratio(fit):
        for at, (own, relatives) in enumerate(pairs):
            found[:, :, at] = _likelihood_ratio(fit, own, relatives)
        df, statistic = found
        return TermTests(df, statistic, chdtrc(df, statistic), "likelihood ratio")
    for at, (own, relatives) in enumerate(pairs):
        found[:, :, at] = _wald(fit, inference, own, relatives)
    (df, statistic), reference = found, inference.df[:, None]
    if np.isinf(reference).any():
        statistic = np.where(np.isnan(reference), np.nan, statistic)
        return TermTests(df, statistic, chdtrc(df, statistic), "Wald chi-squared")
    statistic = np.where(np.isnan(reference), np.nan, statistic / np.maximum(df, 1))
    return TermTests(df, statistic, fdtrc(df, reference, statistic), "F")


def _relatives(design: Design, columns: Sequence[int]) -> list[int]:
    """The columns of the interactions that contain this term."""
    return [at for term in containing(design, columns) for at in (design.terms or {})[term]]


def _wald(fit: Fitted, inference: Inference, own: Bools, relatives: Bools) -> tuple[Floats, Floats]:
    """The chi-squared of the term with its relatives, less theirs alone. For least squares, that is exact."""
    df, statistic = _chi_squared(fit, inference, own | relatives) - _chi_squared(fit, inference, relatives)
    return df, np.where(df > 0, np.maximum(statistic, 0), np.nan)


def _chi_squared(fit: Fitted, inference: Inference, places: Bools) -> Floats:
    """Each model's df and Wald statistic, (2, G), for doing without the columns at these places."""
    places = np.broadcast_to(places, fit.estimates.coef.shape)
    wanted = places & ~np.isnan(fit.estimates.coef)
    columns, df = np.flatnonzero(wanted.any(axis=0)), wanted.sum(axis=1)
    root, rank = inverse_root(inference.covariance[:, columns[:, None], columns], wanted[:, columns])
    whitened = (np.where(wanted, fit.estimates.coef, 0)[:, None, columns] @ root)[:, 0]
    singular = rank < df  # with too few clusters for so many coefficients
    for model, directions in _taken_over(fit, places):
        axes = np.linalg.qr(root[model].T @ directions[columns])[0]
        whitened[model] -= axes @ (whitened[model] @ axes)
        df[model] -= directions.shape[1]
    return np.array([df, np.where(singular, np.nan, np.vecdot(whitened, whitened))])


def _taken_over(fit: Fitted, places: Bools) -> Iterator[tuple[int, Floats]]:
    """Directions among these coefficients that an aliased column elsewhere would fit in their place.

    They cannot be tested, as a person's schooling cannot beside a dummy for each person.
    """
    estimates = fit.estimates
    elsewhere = estimates.aliased & ~estimates.empty & ~places & estimates.fitted[:, None]
    if not (elsewhere.any() and places.any()):
        return
    combinations, lengths = fit.null_space()
    for model in np.flatnonzero(elsewhere.any(axis=1)).tolist():
        scale = np.where(lengths[model] > 0, lengths[model], 1)[:, None]
        shares = combinations[model][:, elsewhere[model]] * scale
        own = (places[model] & ~np.isnan(estimates.coef[model]))[:, None]
        axes, sizes, _ = np.linalg.svd(own * shares / np.linalg.norm(shares, axis=0), full_matrices=False)
        yield model, axes[:, sizes > NEGLIGIBLE] / scale


def _has_likelihood_ratio(fit: Fitted) -> bool:
    if isinstance(fit, Stacked):
        return all(_has_likelihood_ratio(member.fit) for member in fit.members)
    return isinstance(fit, HasSmallerFits) and not (
        isinstance(fit, HasLinearPredictor) and fit.is_least_squares
    )


def _likelihood_ratio(fit: Fitted, own: Bools, relatives: Bools) -> tuple[Floats, Floats]:
    """The rise in deviance over the dispersion, with any k held."""
    assert isinstance(fit, HasSmallerFits | Stacked)
    larger = fit.without_columns(relatives) if relatives.any() else fit.estimates
    smaller = fit.without_columns(own | relatives)
    sizes = [(~it.aliased).sum(axis=1) for it in (larger, smaller)]
    df = (sizes[0] - sizes[1]).astype(float)
    statistic = np.maximum(smaller.deviance - larger.deviance, 0) / fit.estimates.dispersion
    return df, np.where(df > 0, statistic, np.nan)
