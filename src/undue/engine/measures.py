"""What each row measure is: its name in words, its shape and its usual cut-offs. A model computes it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Measure:
    name: str
    label: str
    meaning: str
    per_coefficient: bool = False  # (n, p) in place of (n,)
    of_deletion: bool = False  # it needs the fit without the row
    of_glm: bool = True  # or else only some other kind of model has it
    tabled: bool = True  # a column of `rows()`
    centre: float | None = None  # where both sides count: the value of a row that does nothing
    textbook: str | float | None = None  # its cut-off in Belsley, Kuh and Welsch (1980)
    r: str | float | None = None  # and in R's `influence.measures`
    spread_factor: str = ""  # by which it grows where the responses' variance is `spread` times the family's


# In the order of the columns of `rows()`.
_MEASURES = (
    Measure(name="fitted", label="Fitted", meaning="The fitted mean; a proportion for the binomial"),
    Measure(
        name="cooks_d",
        label="Cook's distance",
        meaning="How far deleting the row moves the whole fit",
        of_deletion=True,
        textbook="4/n",
        r="F(0.5)",
        spread_factor="spread",
    ),
    Measure(name="cooks_d_onestep", label="One-step distance", meaning="The approximation that R prints"),
    Measure(
        name="cooks_d_count",
        label="Count part's distance",
        meaning="Cook's distance for a two-part model's count coefficients",
        of_deletion=True,
        of_glm=False,
    ),
    Measure(
        name="cooks_d_zero",
        label="Zero part's distance",
        meaning="Cook's distance for a two-part model's zero coefficients",
        of_deletion=True,
        of_glm=False,
    ),
    Measure(
        name="hat", label="Leverage", meaning="How unusual its predictors are", textbook="2p/n", r="3p/n"
    ),
    Measure(name="std_resid", label="Standardised residual", meaning="Its residual in standard errors"),
    Measure(
        name="student_resid",
        label="Studentised residual",
        meaning="How far it is from the fit, in standard deviations",
        centre=0,
        textbook="t(0.975)",
        spread_factor="sqrt(spread)",
    ),
    Measure(name="press_resid", label="PRESS residual", meaning="The other rows' miss", of_deletion=True),
    Measure(
        name="dffits",
        label="DFFITS",
        meaning="How far it pulls its own fitted value, in standard errors",
        of_deletion=True,
        centre=0,
        textbook="2sqrt(p/n)",
        r="3sqrt(p/(n-p))",
        spread_factor="sqrt(spread)",
    ),
    Measure(
        name="dfbetas",
        label="DFBETAS",
        meaning="How far it pulls a coefficient, in standard errors",
        per_coefficient=True,
        of_deletion=True,
        centre=0,
        textbook="2/sqrt(n)",
        r=1,
        spread_factor="sqrt(spread)",
    ),
    Measure(
        name="covratio",
        label="COVRATIO",
        meaning="Above 1 it makes the estimates more precise; below 1, less",
        centre=1,
        textbook="3p/n",
        r="3p/(n-p)",
    ),
    Measure(
        name="rms_change", label="RMS change", meaning="How far all fitted values move", of_deletion=True
    ),
    Measure(name="deleted_k", label="k without it", meaning="The negative binomial's k", of_deletion=True),
    Measure(
        name="martingale_resid",
        label="Martingale residual",
        meaning="Its events less those expected",
        of_glm=False,
    ),
    Measure(
        name="deviance_resid", label="Deviance residual", meaning="The same, made symmetric", of_glm=False
    ),
    Measure(
        name="first_stage_f",
        label="First-stage F without it",
        meaning="The instruments' strength",
        of_glm=False,
    ),
    Measure(
        name="dfbeta",
        label="DFBETA",
        meaning="Each coefficient less its value without the row",
        per_coefficient=True,
        of_deletion=True,
        tabled=False,
    ),
    Measure(
        name="influence_function",
        label="Influence function",
        meaning="Hampel's empirical influence function",
        per_coefficient=True,
        tabled=False,
    ),
)
MEASURES = {measure.name: measure for measure in _MEASURES}
PER_COEFFICIENT = frozenset(measure.name for measure in _MEASURES if measure.per_coefficient)
OF_DELETION = frozenset({"status", *(measure.name for measure in _MEASURES if measure.of_deletion)})
