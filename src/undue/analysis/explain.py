"""One row: how it stands out, and what it moves."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.analysis.outliers import bonferroni, tested
from undue.analysis.result import Finding, Tag, check_result, method_that_ran, model_of
from undue.analysis.scatter import yardstick_of
from undue.display import Block
from undue.engine.arrays import Floats
from undue.engine.estimators.capabilities import HasLinearPredictor, HasPredictive, HasSubmodels
from undue.engine.estimators.interface import STATUS_WORDS
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.flagged import Breach
from undue.model.inference import LEVEL
from undue.model.ranking import ranking_of

QUOTED = "cooks_d", "fitted", "hat", "std_resid", "student_resid", "press_resid", "rms_change"
PARAGRAPHS: Sequence[Sequence[Tag]] = ("finding",), ("distance", "broken rules"), ("effect",), ("note",)


class FocusStanding(NamedTuple):
    distance: float
    rank: int
    influential: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Finding):
    words = "explain"
    summarised = "row", "status", "outlier", "high_leverage", "influential", "rank", "rules", "coefficients"

    row: Hashable
    status: str
    outlier: bool  # by the Bonferroni test
    high_leverage: bool
    influential: bool  # by the cut-off for Cook's distance
    rank: int | None  # by Cook's distance within its model, from 1
    rules: Sequence[str]  # those that it breaks
    coefficients: pd.DataFrame  # by term: estimate, estimate_without, dfbetas, shift
    focus: FocusStanding | None  # where rows are ranked by the focus
    rescaled: str | None  # the family whose dispersion scales its measures, if not the model's own
    variance: str  # by which it is tested as an outlier, as a `Yardstick` has it
    exact: bool  # its measures are of true deletion
    position: int
    namesakes: int  # rows with its label
    values: Mapping[str, float]  # observed, p_bonferroni and the QUOTED, where there are any
    breaches: Sequence[Breach]
    following: tuple[Hashable, float] | None  # the next row by Cook's distance, and that
    unusual: str | None  # the column in which it lies furthest out
    of: Diagnostics
    model: int  # the one that the row belongs to
    peers: int  # the rows of that model that have a Cook's distance
    yes_or_no: bool  # the response is 0 or 1 in all of them

    def blocks(self) -> Iterator[Block]:
        """What the row is, how far it stands out, and what follows."""
        return filter(None, (" ".join(self.said(*tags)) for tags in PARAGRAPHS))


def explain(d: Diagnostics, row: Hashable) -> Explanation:
    """Say how the row with this label stands out, what it moves, and what to check.

    Where several rows share the label, it explains the most influential of them.
    """
    check_result(d, "explain")
    if isinstance(row, list | set | np.ndarray | pd.Index | pd.Series):
        raise InputError("explain takes one row label. For several rows together, use compare.")
    found = d.positions(row)
    at = int(found[np.nan_to_num(d.cooks_d[found], nan=-1).argmax()])
    return explain_position(d, at, len(found))


def explain_position(asked: Diagnostics, at: int, namesakes: int = 1) -> Explanation:
    d = asked.predictive
    code, breaches = int(model_of(d)[at]), d.breaches(at)
    values = {name: float(d.measure(name)[at]) for name in QUOTED if name in d.fit.measures}
    values["observed"] = float(d.data.y[at])
    if isinstance(d.fit, HasPredictive):
        values["p_bonferroni"] = float(bonferroni(d, tested(asked, np.array([at]))[2], [at])[0])
    peers = d.cooks_d if d.codes is None else np.where(d.codes == code, d.cooks_d, np.nan)
    below = np.where(peers <= values["cooks_d"], peers, -1)
    below[at] = -1
    following, broken = int(below.argmax()), {breach.measure for breach in breaches}
    label, next_label = d.index[[at, following]].tolist()
    return Explanation(
        row=label,
        status=STATUS_WORDS[d.status_codes[at]],
        outlier=values.get("p_bonferroni", 1) < LEVEL,
        high_leverage="hat" in broken,
        influential="cooks_d" in broken,
        rank=None if np.isnan(values["cooks_d"]) else int(np.count_nonzero(peers > values["cooks_d"])) + 1,
        rules=[breach.rule for breach in breaches],
        coefficients=_coefficients(d, at, code, values, asked.inference.std_error[code]),
        focus=_focus(asked, at, code),
        rescaled=None if d is asked else d.design.family.name,
        variance=yardstick_of(asked).variance,
        exact=method_that_ran(d) == "exact" or bool(d.fit.exact_rows()[at]),
        position=at,
        namesakes=namesakes,
        values=values,
        breaches=breaches,
        following=(next_label, float(below[following])) if below[following] > 0 else None,
        unusual=_unusual(d, at, code, peers) if "hat" in broken else None,
        of=d,
        model=code,
        peers=int(np.count_nonzero(~np.isnan(peers))),
        yes_or_no=d.design.trials is None and bool(np.isin(d.data.y[~np.isnan(peers)], (0, 1)).all()),
    )


def _focus(d: Diagnostics, at: int, code: int) -> FocusStanding | None:
    by_focus, distances, past = ranking_of(d)
    if not by_focus or np.isnan(distances[at]):
        return None
    above = np.count_nonzero((distances > distances[at]) & (model_of(d) == code))
    return FocusStanding(distance=float(distances[at]), rank=int(above) + 1, influential=bool(past[at]))


def _coefficients(
    d: Diagnostics, at: int, code: int, values: Mapping[str, float], errors: Floats
) -> pd.DataFrame:
    fit, terms = d.fit.estimates, [name for name in d.term_names[code] if name]
    own = slice(len(terms))
    coef = fit.coef[code, own] * (1 if code >= 0 else np.nan)
    dfbetas = d.measure_at("dfbetas", np.array([at]))[0, own]
    # A GLM's dfbeta, where possible from the measure that the flags need anyway.
    with np.errstate(all="ignore"):
        ratio = np.divide(values.get("std_resid", np.nan), values.get("student_resid", np.nan))
        dfbeta = dfbetas * (fit.std_error[code, own] * ratio)
        if not (ratio > 0 and isinstance(d.fit, HasSubmodels)):
            dfbeta = d.measure_at("dfbeta", np.array([at]))[0, own]
        shift = -dfbeta / errors[own]
    columns = {"estimate": coef, "estimate_without": coef - dfbeta, "dfbetas": dfbetas, "shift": shift}
    return pd.DataFrame(columns, pd.Index(terms, name="term"))


def _unusual(d: Diagnostics, at: int, code: int, peers: Floats) -> str | None:
    rows = np.flatnonzero(~np.isnan(peers))
    if not isinstance(d.fit, HasLinearPredictor) or not rows.size:
        return None
    x, own = d.fit.x[rows[:: len(rows) // 2000 + 1]], d.fit.x[at]
    with np.errstate(all="ignore"):
        distance = np.abs(own - x.mean(axis=0)) / x.std(axis=0)
    distance[np.isnan(distance) | (np.ptp(x, axis=0) == 0) & (x[0] == own)] = 0
    return str(d.term_names[code, distance.argmax()]) if distance.max() > 1.5 else None
