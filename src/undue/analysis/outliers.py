"""The outlier test: is a response further from what the other rows predict than chance allows?"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from undue.analysis.result import Finding, check_result, keys_of, model_of, row_table
from undue.analysis.scatter import AS_FITTED, Yardstick, yardstick_of
from undue.engine.arrays import Floats, Ints
from undue.engine.estimators.capabilities import HasPredictive
from undue.engine.estimators.interface import STATUS_WORDS
from undue.errors import check_share
from undue.model.diagnostics import Diagnostics
from undue.model.inference import LEVEL, two_sided_p
from undue.model.tables import table


def outlier_test(d: Diagnostics, level: float = LEVEL) -> pd.DataFrame:
    """Test each row against the fit without it: one line per input row, on the input's index.

    The table prints as a verdict, with the worst rows first.

    `p_value` is two-sided, `p_bonferroni` is that times the number of rows tested in the row's model, and
    `outlier` is `p_bonferroni < level`. Least squares refers `student_resid` to Student's t. The other
    families use the tail of their own distribution, so a skewed count is not mistaken for an outlier:
    `statistic` is then what is referred to t, on `df` degrees of freedom. So it is where sampling weights are
    set aside, or where robust errors allow a variance that the residuals show to differ from the model's.
    """
    check_result(d, "outlier_test")
    check_share("level", level)
    statistic, freedom, p_value = tested(d)
    adjusted, untested = bonferroni(d, p_value), np.isnan(p_value)
    codes = d.status_codes * untested if untested.any() else np.zeros(len(d), np.int8)
    columns = {
        "status": pd.Series(STATUS_WORDS).array.take(codes),
        "student_resid": d.predictive.student_resid.copy(),
        "statistic": statistic,
        "df": freedom,
        "p_value": p_value,
        "p_bonferroni": adjusted,
        "outlier": adjusted < level,
    }
    result = OutlierTable(table(columns, d.design.by, d.index))
    result.level, result.own_columns, result.variance = level, list(result.columns), yardstick_of(d).variance
    return result


class OutlierTable(pd.DataFrame):  # type: ignore[misc]
    """A table in input order that prints as a verdict. Whatever is made from it is a plain table."""

    _metadata: ClassVar[list[str]] = ["level", "own_columns", "variance"]
    level: float
    variance: str
    own_columns: list[str]

    def _verdict(self) -> "Outliers | None":
        if list(self.columns) != getattr(self, "own_columns", None):  # the user has since changed it
            return None
        p_value, count = self["p_bonferroni"].to_numpy(), int(self["outlier"].sum())
        order = _worst_first(np.flatnonzero(~np.isnan(p_value)), self["statistic"].to_numpy(), p_value)
        untested = "statistic" if self.variance in AS_FITTED else "student_resid"
        lines = self.iloc[order[: max(count, 1)]].drop(columns=["status", untested, "df", "outlier"])
        lines.index = pd.Index(lines.index.to_flat_index(), name="row", tupleize_cols=False)
        return Outliers(
            table=lines[:count],
            level=self.level,
            keys=self.own_columns.index("status"),
            tested=bool(order.size),
            variance=self.variance,
            nearest=lines[count:],
            of_rows=len(self),
        )

    def __repr__(self) -> str:
        return repr(self._verdict() or pd.DataFrame(self))

    def _repr_html_(self) -> str:
        shown: Any = self._verdict() or pd.DataFrame(self)
        return str(shown._repr_html_())


def _worst_first(rows: Ints, statistic: Floats, adjusted: Floats) -> Ints:
    return rows[np.lexsort((-np.abs(statistic[rows]), adjusted[rows]))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outliers(Finding):
    words = "outliers"
    summarised = ("table",)

    table: pd.DataFrame  # the lines of `outlier_test` that are significant, the most extreme first
    level: float
    keys: int  # the columns of `table` that name the group
    tested: bool  # whether any row could be
    variance: str  # as a `Yardstick` has it
    nearest: pd.DataFrame | None = None  # where there is none, the line that comes closest
    of_rows: int | None = None  # the length of the whole table, where this is its printed form


def outliers_of(d: Diagnostics, level: float = LEVEL) -> Outliers:
    """The outlier test in brief, for a verdict or a report."""
    statistic, _, p_value = tested(d)
    adjusted = bonferroni(d, p_value)
    rows = _worst_first(np.flatnonzero(adjusted < level), statistic, adjusted)
    columns = {
        "observed": d.data.y[rows],
        "predicted": d.data.y[rows] - d.press_resid[rows],
        "student_resid": d.predictive.student_resid[rows],
        "p_value": p_value[rows],
        "p_bonferroni": adjusted[rows],
    }
    return Outliers(
        table=row_table(d, rows, columns),
        level=level,
        keys=keys_of(d),
        tested=not np.isnan(p_value).all(),
        variance=yardstick_of(d).variance,
    )


def bonferroni(d: Diagnostics, p_value: Floats, rows: Any = slice(None)) -> Floats:
    count = d.per_model(~np.isnan(d.student_resid))
    return np.minimum(p_value * count[model_of(d)[rows]], 1)


def tested(d: Diagnostics, rows: Ints | None = None, quick: bool = False) -> tuple[Floats, Floats, Floats]:
    """The statistic, its degrees of freedom and the p-value, of these rows or of all.

    `quick` spares the refits of a yardstick, and keeps the model's own weights.
    """
    judge = Yardstick(d.predictive) if quick else yardstick_of(d)
    if judge.statistics:
        statistic, freedom = (it.copy() if rows is None else it[rows] for it in judge.statistics)
    else:
        statistic, freedom = judge.d.require(HasPredictive, "The outlier test").outlier_statistics(rows)
    return statistic, freedom, two_sided_p(statistic, freedom)
