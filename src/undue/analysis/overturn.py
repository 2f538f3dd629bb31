"""How few rows overturn a finding?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from undue.analysis.clusters import clusters_of
from undue.analysis.overturn_refits import Question, Step
from undue.analysis.overturn_search import search
from undue.analysis.result import Finding, check_fitted
from undue.engine.arrays import Ints, tally
from undue.engine.run.threads import serial_blas
from undue.errors import InputError, UnsupportedError, check_share, unknown
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Grouping, choose_errors
from undue.model.first_stage import Strength, strengths
from undue.model.focus import containing
from undue.model.inference import LEVEL, Inference, two_sided_p
from undue.model.select import coefficient_of, term_of

GOALS = "sign", "significance", "opposite"
USUAL_SHARE = 0.1
USUAL_ROWS = 10  # searched in any case, where they are under half of the rows


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Overturn(Finding):
    words = "overturn"
    summarised = (
        *("term", "goal", "errors", "level"),
        *("found", "rows", "estimate", "std_error", "p_value", "limit", "path", "drop", "dropped"),
    )

    term: str
    interactions: list[str]  # that contain its term, so that the coefficient holds only at their baseline
    goal: str
    errors: str  # their kind, such as classical, HC1 or clustered
    errors_label: str
    level: float
    found: bool
    rows: list[Hashable]  # in the order of removal; empty if no set was found, or none is needed
    positions: Ints
    estimate: float  # without `rows`, like the next two
    std_error: float
    p_value: float
    drop: str | None  # the column whose clusters were removed whole
    dropped: list[Hashable]  # those clusters, in order
    n: int  # rows in the fit, or clusters
    limit: int  # the most of them that the search would remove
    path: pd.DataFrame  # a line per refit: removed, row (the latest), estimate, std_error, low, high, p_value
    first_stage: tuple[Strength, Strength] | None  # of instruments: with all rows, and without `rows`


def overturn(
    d: Diagnostics,
    term: str | int,
    goal: str = "sign",
    *,
    errors: str | None = None,
    cluster: Any = None,
    drop: Any = None,
    level: float = LEVEL,
    max_share: float | None = None,
) -> Overturn:
    """Search for the smallest set of rows whose removal overturns what a coefficient says.

    `goal` is "sign", "significance" (it is no longer significant at `level`) or "opposite" (it is significant
    with the other sign). The standard errors are the model's own, unless `errors` or `cluster` asks for
    others, as in `diagnose`. `drop`, a column's name or one label per row, removes whole clusters in place of
    rows. The search stops at `max_share` of them: by default a tenth, or 10 if that is more. Every figure in
    the result comes from a true refit, but a smaller set may exist.
    """
    check_fitted(d, "overturn")
    check_share("level", level)
    if goal not in GOALS:
        raise unknown("goal", goal, GOALS)
    column, inference = coefficient_of(d.design, term), _inference(d, errors, cluster)
    fit, name = d.fit.estimates, d.design.columns[column]
    if np.isnan(estimate := fit.coef[0, column]):
        why = "is aliased with earlier columns" if fit.aliased[0, column] else "has no finite estimate"
        raise InputError(f"{name} {why}, so there is nothing to overturn. Choose another term.")
    if fit.exact_fit[0] and np.isfinite(fit.df[0]):
        raise InputError("The model fits exactly, so removing rows changes no coefficient.")
    if goal != "sign":
        _check_tested(inference, column, name)
    used, clusters = np.flatnonzero(d.fit.used), None if drop is None else _droppable(d, drop)
    labels = d.index[used] if clusters is None else clusters.labels
    limit = _limit(len(labels), int(fit.rank[0]) + 1 if clusters is None else 2, max_share)
    question = Question(
        column=column,
        goal=goal,
        direction=-1.0 if estimate < 0 else 1.0,
        level=level,
        inference=inference,
        units=None if clusters is None else clusters.codes,
    )
    with np.errstate(all="ignore"), serial_blas():
        steps, found = search(question, limit)
        if not found and clusters is None and (whole := _by_own_clusters(d, question, limit)):
            steps, found = whole, True
        path = _path(labels, steps)
    removed = np.concatenate([step.units for step in (steps if found else steps[:1])])
    positions = used[removed] if clusters is None else _rows_of(clusters.codes, removed)
    last = len(steps) - 1 if found else 0
    return Overturn(
        term=name,
        interactions=containing(d.design, (d.design.terms or {}).get(term_of(d.design, column) or "", ())),
        goal=goal,
        errors=inference.errors.kind,
        errors_label=inference.label,
        level=level,
        found=found,
        rows=d.index[positions].tolist(),
        positions=positions,
        estimate=steps[last].estimate,
        std_error=steps[last].std_error,
        p_value=float(path["p_value"].iat[last]),
        drop=None if clusters is None else clusters.name,
        dropped=[] if clusters is None else labels[removed].tolist(),
        n=len(labels),
        limit=limit,
        path=path,
        first_stage=_first_stage(d, inference, positions),
    )


def _by_own_clusters(d: Diagnostics, question: Question, limit: int) -> list[Step] | None:
    """Under clustered errors, rows may matter only as a whole cluster. The steps are in rows of the fit."""
    for way in question.inference.errors.distinct_clusters:
        clusters = _in_fit(d, way)
        codes = clusters.codes[question.rows]
        affordable = int(np.count_nonzero(np.sort(tally(codes)).cumsum() <= limit))
        if (most := min(affordable, len(clusters.labels) - 2)) > 0:
            steps, found = search(replace(question, units=clusters.codes), most)
            steps = [step._replace(units=_rows_of(codes, step.units)) for step in steps]
            if found and sum(len(step.units) for step in steps) <= limit:
                return steps
    return None


def _first_stage(d: Diagnostics, inference: Inference, rows: Ints) -> tuple[Strength, Strength] | None:
    if not (rows.size and (before := strengths(d.design, inference))):
        return None
    after = strengths(d.design, inference.without(rows))
    return (before[0], after[0]) if after else None


def _inference(d: Diagnostics, errors: str | None, cluster: Any) -> Inference:
    """The model's own, unless others are asked for. A kind that needs clusters may take the model's."""
    own, kind = d.design.errors, str(errors).lower()
    if cluster is None and (errors is None or kind == own.kind.lower()):
        return d.inference
    ways = list(own.clusters) if kind in ("clustered", "jackknife") else []
    if cluster is not None:
        several = isinstance(cluster, list) and 1 < len(cluster) < len(d) and isinstance(cluster[0], str)
        ways = [clusters_of(d, way, "cluster") for way in (cluster if several else [cluster])]
    chosen = choose_errors(errors, {way.name: way.codes for way in ways}, {}, is_survey=False)
    chosen = replace(chosen, clusters=tuple(ways))
    chosen.refuse_blanks(d.fit.used, d.design.labels)
    chosen.refuse_too_few(d.fit.used)
    return Inference(d.fit, chosen)


def _check_tested(inference: Inference, column: int, name: str) -> None:
    if inference.errors.absent:
        raise UnsupportedError("The function returns no covariance, so there is no test to overturn.")
    if not inference.judged:
        raise UnsupportedError(
            f"The fit's standard errors ({inference.label}) cannot be reproduced in a refit, so only the "
            "goal 'sign' can be judged. For the others, choose errors with `errors` or `cluster`."
        )
    if np.isnan([inference.std_error[0, column], inference.df[0]]).any():
        raise InputError(f"{name} has no test with standard errors {inference.label}. Use the goal 'sign'.")


def _droppable(d: Diagnostics, drop: Any) -> Grouping:
    """The clusters that have rows in the fit. A row whose cluster is blank is never removed."""
    clusters = _in_fit(d, clusters_of(d, drop, "drop"))
    if (count := len(clusters.labels)) < 3:
        raise InputError(f"`drop` needs at least three clusters, and {clusters.name} has {count}.")
    return clusters


def _in_fit(d: Diagnostics, clusters: Grouping) -> Grouping:
    present = np.setdiff1d(clusters.codes[d.fit.used], -1)
    codes = np.where(np.isin(clusters.codes, present), np.searchsorted(present, clusters.codes), -1)
    return Grouping(clusters.name, codes, clusters.labels[present])


def _rows_of(codes: Ints, removed: Ints) -> Ints:
    """Cluster by cluster."""
    turns = pd.Index(removed).get_indexer(pd.Index(codes))
    return np.argsort(turns, kind="stable")[np.count_nonzero(turns < 0) :]


def _limit(n: int, least_left: int, share: float | None) -> int:
    if share is not None:
        check_share("max_share", share)
    most = max(int(USUAL_SHARE * n), min(USUAL_ROWS, n // 2)) if share is None else int(share * n + 1e-9)
    return max(min(max(most, 1), n - least_left), 0)


def _path(labels: pd.Index, steps: Sequence[Step]) -> pd.DataFrame:
    estimate, error, freedom, critical = np.array([step[1:] for step in steps]).T
    latest = labels[[step.units[-1] for step in steps[1:]]].tolist()
    columns = {
        "removed": np.cumsum([len(step.units) for step in steps]),
        "row": pd.Series([None, *latest], dtype=object),
        "estimate": estimate,
        "std_error": error,
        "low": estimate - critical * error,
        "high": estimate + critical * error,
        "p_value": two_sided_p(estimate / error, freedom),
    }
    return pd.DataFrame(columns)
