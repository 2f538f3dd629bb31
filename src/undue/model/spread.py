"""Where robust errors have set aside a family's own variance, the family that estimates it instead."""

from undue.engine.estimators.interface import Fitted
from undue.engine.likelihood.families import Family, family_of
from undue.model.design import Design
from undue.model.validate import Prepared

OVERDISPERSED = 2  # times the family's own variance
QUASI = {"poisson": "quasipoisson", "binomial": "quasibinomial"}


def family_of_spread(design: Design, data: Prepared, fit: Fitted) -> Family | None:
    """None where the model's own will do.

    With robust errors, a Poisson model may be of money or tonnes, whose variance depends on their unit.
    """
    family = design.family
    if design.errors.classical or family.name not in QUASI or design.kind not in ("glm", "absorbed"):
        return None
    estimates, used = fit.estimates, fit.used
    fractional = bool((data.y[used] % 1 > 0).any())
    if family.proportions and not (fractional or design.trials is not None):
        return None  # a yes or no has only one possible variance
    copies = 1.0 if design.weights is None else design.weights[used].mean()
    scattered = (estimates.pearson > OVERDISPERSED * copies * (estimates.n - estimates.rank)).any()
    if scattered or (fractional and design.trials is None):
        return family_of(QUASI[family.name], family.link.name)
    return None
