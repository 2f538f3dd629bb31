"""The coefficients with and without some rows, and the conclusions that change."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from undue.analysis.clusters import Clusters
from undue.analysis.conclusions import (
    CHANGES,
    KINDS,
    Change,
    Conclusions,
    conclusions_of,
    grew,
    kinds_of,
    side_by_side,
)
from undue.analysis.result import Finding, focus_names, model_of, model_table
from undue.engine.arrays import Bools, Floats, Ints, lazy, place_in_run
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.focus import own_places, tested_whole
from undue.model.inference import LEVEL, critical_value
from undue.model.overview import TOP_ROWS
from undue.model.ranking import ranking_of, shift_bound

ESTIMATES = ("estimate", "std_error", "p_value")
QUICK = 200_000  # rows times coefficients, up to which a few more refits take no noticeable time
RUNAWAY = 2  # times its standard error, as an estimate grows, shows a refit that is close to separation
SLIGHT = 0.2  # standard errors
CLEAR = 1.5  # times by which a standard error would have to change for a test to cross


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sensitivity(Finding):
    words = "sensitivity"
    summarised: ClassVar[Sequence[str]] = "rows", "coefficients", "tests", "changes"

    rows: list[Hashable]
    positions: Ints
    level: float
    full: Diagnostics
    refit: Diagnostics  # the model with those rows at weight 0
    conclusions: Conclusions
    selected: bool  # the rows were picked as the most influential, and not named by the user
    clusters: Clusters | None = None  # where the rows were named by these
    needed: Sequence[Hashable] = ()  # rows that stay in, as the model has no finite fit without any one
    spared: Sequence[Hashable] = ()  # the next most influential, which stay in to keep the refit sound
    alone: "Sensitivity | None" = None  # without only one of each model's selected rows, as a rule the first

    @property
    def changes(self) -> list[str]:
        return self.said("change")

    @lazy
    def changed(self) -> list[Change]:
        return self.conclusions.of_kind(*CHANGES)

    @lazy
    def models(self) -> Ints:
        """Those that are compared: of several, the ones that lose rows."""
        d = self.full
        return np.zeros(1, np.intp) if d.groups is None else np.setdiff1d(model_of(d)[self.positions], -1)

    @lazy
    def tests(self) -> pd.DataFrame:
        """By term of the focus: df, p_value, p_value_without, its largest shift, and change."""
        return self.conclusions.table(self.models)

    @lazy
    def lines(self) -> tuple[Ints, Ints]:
        """The model and the place in it of each line of `coefficients`."""
        d = self.full
        wanted = (d.term_names != "") & (d.groups is None or ~d.fit.estimates.empty)
        models, places = np.nonzero(wanted[self.models])
        return self.models[models], places

    @lazy
    def coefficients(self) -> pd.DataFrame:
        """estimate, std_error and p_value; the same `_without`; shift; and each coefficient's own change."""
        d, at = self.full, self.lines
        before, after, shift = (values[..., *at] for values in side_by_side(d, self.refit))
        columns = {
            "term": d.term_names[at],
            **dict(zip(ESTIMATES, before, strict=True)),
            **{f"{name}_without": values for name, values in zip(ESTIMATES, after, strict=True)},
            "shift": shift,
            "change": np.array(KINDS, object)[kinds_of(before, after, self.level)],
        }
        return model_table(d, at[0], columns)

    @lazy
    def in_focus(self) -> Bools:
        """Of each line of `coefficients`."""
        return np.isin(self.full.term_names[self.lines], focus_names(self.full))

    @lazy
    def unestimated(self) -> list[str]:
        """The terms of the focus that none of the models compared has an estimate of, even with all rows."""
        lacking = (self.conclusions.df[self.models].sum(axis=0) == 0) & bool(self.models.size)
        return [term for term, lacks in zip(self.full.focus.terms, lacking, strict=True) if lacks]

    @property
    def compared(self) -> list[str]:
        """The other terms of the focus."""
        return [term for term in self.full.focus.terms if term not in self.unestimated]

    @lazy
    def vanished(self) -> list[str]:
        """The coefficients of the focus that go with the rows, where that is not a change in their term."""
        d, lines = self.full, self.coefficients
        lost = self.in_focus & lines["estimate"].notna() & lines["estimate_without"].isna()
        terms = {change.term for change in self.conclusions.of_kind("has no estimate")}
        told = [d.design.columns[at] for term in terms for at in d.focus.terms[term]]
        return list(lines["term"][lost & ~lines["term"].isin(told)].unique())

    @lazy
    def within_terms(self) -> pd.DataFrame:
        """The lines of `coefficients` that change in sign or test, in a term whose own test is what counts.

        Tests come before signs, and `of` names the term.
        """
        d, lines = self.full, self.coefficients
        whole = tested_whole(d.design, d.focus.terms)
        terms = {d.design.columns[at]: term for term, own in whole.items() for at in own}
        lines = lines.assign(of=lines["term"].map(terms))
        lines = lines[lines["of"].notna() & ~lines["change"].isin(["", "has no estimate"])]
        return lines.sort_values("change", key=lambda kinds: kinds.map(KINDS.index), kind="stable")

    def judged_coefficients(self, most: int) -> pd.DataFrame:
        """`coefficients`, with a change only where it is a term's. More than `most` are put in order."""
        found, kinds = self.conclusions, np.full(self.full.term_names.shape, KINDS.index(""))
        models, terms = np.nonzero((found.df > 0) & ~found.joint)
        kinds[models, found.places[models, terms]] = found.kinds[models, terms]
        lines = self.coefficients.assign(change=np.array(KINDS, object)[kinds[self.lines]])
        if len(lines) <= most:
            return lines
        return lines.iloc[np.lexsort((-lines["shift"].abs(), kinds[self.lines], ~self.in_focus))]

    def intervals(self) -> Floats:
        """Of each line of `coefficients`: (with and without, low and high, lines)."""
        ends = np.array([one.inference.interval(self.level) for one in (self.full, self.refit)])
        ends[1][:, self.refit.fit.undetermined(self.full.fit)] = np.nan
        return ends[..., *self.lines]


def is_quick(d: Diagnostics) -> bool:
    return d.complete and len(d) * d.term_names.shape[1] <= QUICK


def without_rows(
    d: Diagnostics, positions: Ints, level: float = LEVEL, clusters: Clusters | None = None
) -> Sensitivity:
    """Refit without the rows at these positions."""
    found = _compared(d, positions, d.without(positions), level, selected=False, wald=not d.complete)
    return replace(found, clusters=clusters)


def sensitivity(d: Diagnostics, level: float = LEVEL, brief: bool = True) -> Sensitivity:
    """Refit without the few most influential rows, and without the first alone.

    If `brief`, a large model's joint tests are Wald's, which need no further fits.
    """
    ranking, wald = ranking_of(d), brief and not is_quick(d)
    infinite = ranking.past & np.isinf(ranking.distances)
    top = _top_of_each(d, ranking.distances, ranking.past & ~infinite)
    rows, refit = _finite_refit(d, top)
    found, alone = _compared(d, rows, refit, level, selected=True, wald=wald), None
    first = rows[place_in_run(model_of(d)[rows]) == 0] if rows.size else rows
    if len(rows) > len(first) and (is_quick(d) or shift_bound(d) >= SLIGHT):
        first, refit = _finite_refit(d, first)
        alone = _compared(d, first, refit, level, selected=True, wald=wald) if first.size else None
        if d.groups is None and _is_quiet(found) and (alone is None or _is_quiet(alone)):
            alone = _another_alone(found, wald) or alone
    needed, spared = (d.index[it].tolist() for it in (infinite, top[~np.isin(top, rows)]))
    return replace(found, needed=needed, spared=spared, alone=alone)


def _is_quiet(found: Sensitivity) -> bool:
    return not found.conclusions.count(*CHANGES, "shifts", "borderline")


def _another_alone(together: Sensitivity, wald: bool) -> Sensitivity | None:
    """Rows can cancel. Of those after the first, one that by itself does what all of them do not."""
    d, level = together.full, together.level
    if not (is_quick(d) and (reach := shift_bound(d)) >= SLIGHT):
        return None
    # A row shifts an estimate by up to `reach`, and may change its error too.
    scores, limit = critical_value(np.inf, together.conclusions.before[2]), critical_value(np.inf, level)
    if not ((scores - reach < CLEAR * limit) & (scores + reach > limit / CLEAR)).any():
        return None
    notable = []
    for row in together.positions[1:]:
        rows, refit = _finite_refit(d, np.array([row]))
        if rows.size and not _is_quiet(found := _compared(d, rows, refit, level, selected=True, wald=wald)):
            notable.append(found)
    return max(notable, key=lambda found: bool(found.changed), default=None)


def _compared(
    d: Diagnostics, rows: Ints, refit: Diagnostics, level: float, selected: bool, wald: bool
) -> Sensitivity:
    return Sensitivity(
        rows=d.index[rows].tolist(),
        positions=rows,
        level=level,
        full=d,
        refit=refit,
        conclusions=conclusions_of(d, refit, level, rows if selected else None, wald),
        selected=selected,
    )


def _top_of_each(d: Diagnostics, distances: Floats, wanted: Bools) -> Ints:
    """The few furthest of each model's wanted rows, by model and then in order."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort((-distances[rows], model_of(d)[rows]))]
    models, fit = model_of(d)[rows], d.fit.estimates
    most = np.minimum(TOP_ROWS, fit.n - fit.rank - 1)  # enough rows must remain for a test
    return rows[place_in_run(models) < most[models]]


def _finite_refit(d: Diagnostics, rows: Ints) -> tuple[Ints, Diagnostics]:
    """Those of the rows that can go together and leave all of the focus pinned down, and the refit.

    If not all can, each model's are tried in order. One that a coefficient needs is passed over, such as the
    last of a level. One that brings separation near ends its model's list, as the next would too.
    """
    if not rows.size:
        return rows, d
    models = model_of(d)[rows]
    refit, lacking, unstable = _try_without(d, rows)
    if not (lacking | unstable)[models].any():
        return rows, refit
    going, turns = ~(lacking | unstable)[models], place_in_run(models)
    waiting = ~going
    for turn in range(turns.max() + 1):
        if (tried := waiting & (turns == turn)).any():
            _, lacking, unstable = _try_without(d, rows[going | tried])
            going |= tried & ~(lacking | unstable)[models]
            waiting &= ~unstable[models]
    return rows[going], d.without(rows[going]) if going.any() else d


def _try_without(d: Diagnostics, rows: Ints) -> tuple[Diagnostics, Bools, Bools]:
    """The refit; the models in which some of the focus is undetermined; and those where it is unstable."""
    focus = own_places(d.design, d.fit, d.focus.columns)
    try:
        refit = d.without(rows)
    except InputError:  # a single model has no fit
        return d, np.zeros(1, bool), np.ones(1, bool)
    undetermined = refit.fit.undetermined(d.fit)
    several = np.bincount(model_of(d)[rows], minlength=d.fit.models) > 1
    runaway = np.isnan(refit.fit.estimates.coef) & ~undetermined
    runaway |= _nears_separation(d, refit) & several[:, None]
    return refit, np.any(undetermined & focus, axis=1), np.any(runaway & focus, axis=1)


def _nears_separation(d: Diagnostics, refit: Diagnostics) -> Bools:
    """Of each coefficient. In a yes-or-no model, the most influential rows are those that prevent it."""
    full, rest = d.fit.estimates, refit.fit.estimates
    runaway = grew(full.coef, rest.coef) & (rest.std_error > RUNAWAY * full.std_error)
    return runaway & d.design.family.proportions
