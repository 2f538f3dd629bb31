"""Where robust errors have set aside a family's own variance, by which the measures are still scaled.

With such errors, a Poisson model may be of money or tonnes, whose variance depends on their unit.
"""

import numpy as np

from undue.engine.arrays import Floats
from undue.engine.estimators.interface import Estimates
from undue.engine.likelihood.families import Family, family_of
from undue.model.measured import MeasuredRows

FAR = 2  # times the family's own variance, or as small a share of it
ROUNDING = 1e-16  # a smaller spread is that of an exact fit
QUASI = {"poisson": "quasipoisson", "binomial": "quasibinomial"}


def spread_of(estimates: Estimates) -> Floats:
    """Each model's variance as a multiple of the family's: Pearson's chi-squared over phi (n - p)."""
    with np.errstate(all="ignore"):
        spread = estimates.pearson / (estimates.dispersion * (estimates.n - estimates.rank))
    return np.where(np.isfinite(spread) & (spread > ROUNDING), spread, 1.0)


def misscales_distances(d: MeasuredRows) -> bool:
    """Whether the errors allow for a spread far from the one by which Cook's distance is scaled."""
    if d.design.errors.classical:
        return False
    spread = spread_of(d.fit.estimates)
    # A sharp prediction of a yes or no has small residuals too, with nothing amiss in its scale.
    can_shrink = d.design.family.counts or d.design.weights is not None
    return bool((spread > FAR).any() or (can_shrink and (spread < 1 / FAR).any())) or _is_not_a_count(d)


def frees_spread(d: MeasuredRows) -> bool:
    """Whether the cut-offs allow for the spread."""
    return _has_one_spread(d) and misscales_distances(d)


def family_of_spread(d: MeasuredRows) -> Family | None:
    """The family that estimates the spread, or None where the model's own will do."""
    design = d.design
    if design.errors.classical or design.family.name not in QUASI or not _has_one_spread(d):
        return None
    copies = 1.0 if design.weights is None else design.weights[d.fit.used].mean()
    if (spread_of(d.fit.estimates) > FAR * copies).any() or _is_not_a_count(d):
        return family_of(QUASI[design.family.name], design.family.link.name)
    return None


def _has_one_spread(d: MeasuredRows) -> bool:
    """Whether a single factor could stretch the family's variance. A yes or no has only one variance."""
    family = d.design.family
    if d.design.kind not in ("glm", "absorbed") or family.free_dispersion:
        return False
    return not family.proportions or d.design.trials is not None or d.fractional


def _is_not_a_count(d: MeasuredRows) -> bool:
    return d.design.family.name in QUASI and d.design.trials is None and _has_one_spread(d) and d.fractional
