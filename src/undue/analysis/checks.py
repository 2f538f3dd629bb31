"""Checks of the model itself: where it is wrong, many rows are flagged through no fault of their own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.analysis.result import Finding, model_table, require
from undue.display import wording
from undue.engine.arrays import lazy
from undue.errors import check_share
from undue.model.adequacy import evidence_against
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL

OF_INPUT = "proportions", "sampling_weights"  # where one fails, the other checks say nothing more


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelChecks(Finding):
    words = "checks"
    summarised = ("table",)

    of: Diagnostics  # the rows that were checked
    level: float
    lines: pd.DataFrame  # model, check, statistic, p_value, failed

    @lazy
    def table(self) -> pd.DataFrame:
        """One line for each check that applies, in each group: check, statistic, p_value, failed, advice."""
        lines = self.lines
        advice = {name: wording(self).advice(name, self.of) for name in lines["check"].unique()}
        columns = {name: lines[name].array for name in ("check", "statistic", "p_value", "failed")}
        columns["advice"] = lines["check"].map(advice).where(lines["failed"], "").array
        return model_table(self.of, lines["model"].to_numpy(), columns)

    @lazy
    def faults(self) -> pd.DataFrame:
        """The failed lines, but for those that a fault in the same model's input explains."""
        failed = self.lines[self.lines["failed"]]
        of_input = failed["check"].isin(OF_INPUT)
        return failed[of_input | ~failed["model"].isin(failed["model"][of_input])]

    @property
    def failed(self) -> bool:
        return bool(len(self.faults))


def check(d: Diagnostics, level: float = LEVEL) -> ModelChecks:
    """Test the model itself: its variance, its zeros, and how its proportions and weights were given.

    The checks, of all groups together, share one `level`: each `p_value` is multiplied by the number of
    tests. A departure that is too small to matter does not fail, nor one that goes with a few extreme rows.
    Robust, clustered and survey errors assume none of these things, so no check applies under them.
    """
    require(d, Diagnostics, "undue.diagnose or undue.from_*")
    check_share("level", level)
    d = d.excerpt.sample
    d.check_unchanged()
    in_each = level / max(int(d.fit.estimates.fitted.sum()), 1)
    found = evidence_against(d.fit, in_each) if d.design.errors.classical else {}
    statistic, p_value, matters = (
        np.array([evidence[part] for evidence in found.values()], float).reshape(-1, d.fit.models).T
        for part in range(3)
    )
    models, places = np.nonzero(~np.isnan(statistic))
    p_value = p_value[models, places]
    p_value = np.minimum(p_value * np.count_nonzero(~np.isnan(p_value)), 1)
    lines = {
        "model": models,
        "check": np.array(list(found), object)[places],
        "statistic": statistic[models, places],
        "p_value": p_value,
        "failed": (matters[models, places] > 0) & ~(p_value >= level),
    }
    return ModelChecks(of=d, level=level, lines=pd.DataFrame(lines))
