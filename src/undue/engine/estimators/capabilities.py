"""What only some kinds of model can do. A follow-up or plot asks for one with `Diagnostics.require`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.interface import Capability, Deletion, Estimates, Fitted

DISPERSION = 1.2  # the least that matters: standard errors are then a tenth too small


class HasLinearPredictor(Capability, ABC):
    """The mean is a function of eta = x coef + offset, and the fit is weighted least squares near it."""

    lack = "a linear predictor"
    absorbs = False  # whether eta also holds the effects of factors, which x does not

    @property
    @abstractmethod
    def x(self) -> Floats: ...

    @property
    def x_within(self) -> Floats:
        """What any absorbed effects leave of x, under the working weights."""
        return self.x

    @property
    @abstractmethod
    def offset(self) -> Floats | None: ...

    @property
    @abstractmethod
    def link_name(self) -> str: ...

    @property
    @abstractmethod
    def is_least_squares(self) -> bool: ...

    @property
    @abstractmethod
    def linear_predictor(self) -> Floats: ...

    @property
    @abstractmethod
    def working_weights(self) -> Floats: ...

    @abstractmethod
    def mean_at(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def working_residuals(self) -> Floats:
        """The residuals on the scale of the linear predictor: (y - mean) / (d mean / d eta)."""

    @abstractmethod
    def constant_columns(self) -> list[int]:
        """The columns of x that hold one value, other than 0, in every row of the fit."""


class HasPredictive(Capability, ABC):
    """The model gives each response a distribution, or at least a variance."""

    lack = "a distribution for each response"

    @abstractmethod
    def normal_residuals(self, seed: int) -> tuple[Floats, str]:
        """Residuals that are about standard normal where the model is right, and their name."""

    def simulated_residuals(self, rows: Ints, count: int, rng: "np.random.Generator") -> Floats | None:
        """Draws of these rows' normal residuals, (count, rows); None where independent normals will do."""
        return None

    @abstractmethod
    def outlier_statistics(self, rows: Ints | None = None) -> Floats:
        """Each response against the fit without it, (2, rows): a statistic, and the df of its t reference."""


class Evidence(NamedTuple):
    """Against each model, on one count. The statistic is NaN where the check does not apply."""

    statistic: Floats
    p_value: Floats  # NaN for a check that is a rule, and not a test
    matters: Bools  # the departure is large enough to mislead


class HasChecks(Capability, ABC):
    lack = "checks of its assumptions"

    @abstractmethod
    def evidence(self, level: float) -> dict[str, Evidence]:
        """By check. What is significant at `level` is tested again without the few most extreme rows."""

    @abstractmethod
    def largest_distance_p(self, sampled: bool) -> Floats:
        """Each model's chance of so large a one-step distance. `sampled` if its weights are a survey's."""


@dataclass(frozen=True, kw_only=True)
class RobustFit:
    name: str
    coef: Floats
    std_error: Floats
    weights: Floats  # one per input row: 1, or less for a residual that is clipped
    dispersion: float
    k: float
    converged: bool


class Outlying(NamedTuple):
    """The rows that lie far from the fit of the majority, in input order."""

    positions: Ints
    expected: Floats
    statistic: Floats
    p_bonferroni: Floats


class HasRobustFit(Capability, ABC):
    lack = "a robust fit"

    @abstractmethod
    def robust_fit(self) -> RobustFit:
        """Of a single model: a fit that discounts large residuals."""

    @abstractmethod
    def majority_outliers(self, seed: int, level: float) -> Outlying:
        """Test every row against a fit that up to half of its model's rows cannot bend."""


class Component(NamedTuple):
    """A random effect's standard deviation, or its correlation with an `other`."""

    group: str
    effect: str
    other: str = ""

    @property
    def name(self) -> str:
        if self.other:
            return f"cor({self.effect}, {self.other} | {self.group})"
        return f"sd({self.effect} | {self.group})" if self.effect else "sd(residual)"


class RandomEffects(NamedTuple):
    """Of one grouping. A level without a row in the fit has NaN."""

    effects: Sequence[str]
    modes: Floats  # (levels, effects): the conditional modes
    std_error: Floats  # their conditional standard deviations


class HasRandomEffects(Capability, ABC):
    lack = "random effects"
    components: Sequence[Component]  # the first of the model's nuisance parameters

    @abstractmethod
    def random_effects(self) -> dict[str, RandomEffects]:
        """By grouping."""


class Subsets(ABC):
    """One model fitted to each of B sets of m of its rows, as they bear on one coefficient."""

    kept: Ints  # (B, m): places among the rows of the full fit
    fit: Fitted  # B models, of the sets' rows one after another
    undetermined: Bools  # (B,): the coefficient has lost its meaning
    influence: Floats  # (B, m): each row's scores times the coefficient's column of the bread
    column: int

    @abstractmethod
    def narrowed(self, kept: Ints, parents: Ints) -> "Subsets":
        """The fits to smaller sets, each of which lies within the set of its parent."""

    @abstractmethod
    def next_dfbeta(self) -> Floats:
        """The coefficient less its value without each further row; NaN for a row that cannot go."""

    @abstractmethod
    def next_variance(self) -> Floats:
        """Its classical variance without each further row."""

    @abstractmethod
    def next_shift(self, totals: Floats) -> Floats:
        """How deleting each row changes the sum of `totals` times `influence` over the other rows."""


class LeftOut(NamedTuple):
    """A single model without each of m sets of rows, as it bears on q coefficients."""

    sets: Ints
    n: Ints
    rank: Ints
    df: Floats
    variance: Floats  # (m, q), classical
    influence: Floats | None  # (m, cells, q): each cell's summed scores times the bread


class Nested(NamedTuple):
    """The k directions in the coefficients that one set of rows alone determines, as its own dummy's is."""

    lost: Bools  # (sets, p): the coefficients that have no estimate without the set
    models: Ints  # (k,)
    axes: Floats  # (k, p): a change times one is its part in that direction, in unscaled standard errors


class HasSmallerFits(Capability, ABC):
    lack = "fits without some of its predictors"

    @abstractmethod
    def without_columns(self, dropped: Bools) -> Estimates:
        """With the columns marked in (p,) or (G, p) aliased, and the nuisance parameters held."""


class HasNestedFits(HasLinearPredictor, HasSmallerFits):
    lack = HasSmallerFits.lack

    @abstractmethod
    def covariance_root(self) -> tuple[Ints, Floats, Floats]:
        """The columns that are not aliased, their coefficients, and R with R R' the inverse of X'WX."""

    @abstractmethod
    def covariance_root_of(self, columns: Callable[[Floats], Floats]) -> Floats | None:
        """That R for other columns, made from each (p, rows) block of x; None if one of them is aliased."""

    @abstractmethod
    def with_columns(self, columns: Sequence[int]) -> Estimates:
        """The fit to only these columns, with the nuisance parameters held, as R's `anova` holds them."""


class HasSubmodels(HasNestedFits):
    """The model is quickly fitted to some of its rows or columns. Most methods are for a single model."""

    lack = "a matrix of predictors that can be fitted in parts"

    @abstractmethod
    def box_cox(self, logs: Floats, power: float | None) -> tuple[Floats, float]:
        """(y^power - 1) / power from the fitted rows' log y, and the power: by default the likeliest."""

    @abstractmethod
    def nested_in(self, sets: Ints, models: Ints) -> Nested:
        """`models` has each set's."""

    @abstractmethod
    def left_out(
        self, sets: Ints, deletion: Deletion, lost: Bools, cells: Ints | None, columns: Ints, deleted: bool
    ) -> Iterator[LeftOut]:
        """For the sets that need no refit. With `deleted`, a cell's influence is that of deleting it too."""

    @abstractmethod
    def subsets(self, column: int) -> Subsets:
        """The fit to all of its rows, from which to narrow."""
