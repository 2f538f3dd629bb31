"""The result of diagnosing a regression: its fit, refits and tables.

It stands on four layers: `measured`, `flagged`, `focused` and `noted`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from undue.display import Displayed, wording
from undue.engine.arrays import Floats, Ints, lazy, times
from undue.engine.estimators.interface import Capability, Fitted, Status
from undue.engine.measures import PER_COEFFICIENT
from undue.errors import InputError, UnsupportedError, check_share, in_rows, unknown
from undue.model.cutoffs import PRESETS, Cutoffs, rules_of
from undue.model.design import Design
from undue.model.error_choice import CLASSICAL
from undue.model.estimation import fit_design, refusal_of
from undue.model.focus import named_terms
from undue.model.inference import LEVEL
from undue.model.noted import NotedRows
from undue.model.seal import seal_of
from undue.model.spread import family_of_spread
from undue.model.status import failure
from undue.model.validate import prepare
from undue.notes import by_importance

if TYPE_CHECKING:
    import pandas as pd

    from undue.model.tables import Totals

C = TypeVar("C", bound=Capability | Fitted)

MOST_INFLUENTIAL = 200  # rows that an excerpt is sure to hold, by each rule and of each status


class Diagnostics(NotedRows, Displayed):
    """Influence measures for every input row. A row without them has NaN, and a `status` that says why.

    A flag asks for a look. It does not show that a row is wrong, and is no reason to delete it.
    """

    words = "verdict"

    def __init__(
        self,
        design: Design,
        method: str | None = None,
        cutoffs: Cutoffs = "textbook",
        fit: Fitted | None = None,
    ) -> None:
        """`fit` is the design's, where it has been fitted already."""
        self.design = design
        self.cutoffs = dict(cutoffs) if isinstance(cutoffs, Mapping) else cutoffs
        self._seal = seal_of(design.x) if design.borrowed else None
        self.data = prepare(design.with_x_named())
        self._widened = {}
        self.codes = self.groups = None
        if design.by is not None:
            self.codes, self.groups = group_codes(design.by)
        if fit is None and not design.errors.classical:
            live = np.ones(len(self), bool) if self.data.weights is None else self.data.weights > 0
            live = live if self.codes is None else live & (self.codes >= 0)
            design.errors.refuse_blanks(live, design.labels)
            design.errors.refuse_too_few(live)
        self.fit = fit or fit_design(design, self.data, self.codes, method)
        self.method: str = method or self.fit.method
        if not (isinstance(cutoffs, str) and cutoffs in PRESETS):  # a bad one is refused at once
            self.plain_rules = rules_of(cutoffs, self.fit.measures)
        alone = self.groups is None
        if alone and (status := self.fit.status[0]) not in (Status.OK, Status.SEPARATED):
            raise InputError(failure(status, self.fit.estimates.n[0], len(design.columns), design.family))
        if fit is None and (design.focus is not None or not design.errors.classical):
            self._settle_question()
        if self.method == "top":
            self.fit.rank_also_by(self._focus_distance_in)

    def _settle_question(self) -> None:
        """Refuse at once an unknown focus, or errors that cannot be had."""
        if self.design.focus is not None:
            named_terms(self.design, self.design.focus)
        errors = self.inference.std_error
        if self.groups is not None and self.design.errors.clusters and np.isnan(errors).all():
            raise InputError(
                f"No group has standard errors {self.inference.label}: each needs at least two clusters. "
                "Cluster by a smaller unit, or fit one model to all rows."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without the labels that no row has, nor the caches that hold them. See `Design.__getstate__`."""
        state = {name: value for name, value in vars(self).items() if name not in ("index", "_rows")}
        state["_widened"] = {}
        if self.groups is not None:
            from undue.model.copies import bare_index

            state["groups"] = bare_index(self.groups)
        return state

    def __repr__(self) -> str:
        return str(wording(self).text(self))

    @property
    def excerpt(self) -> Diagnostics:
        """What the verdict and the report draw on, in memory: here, every row."""
        return self

    @property
    def sample(self) -> Diagnostics:
        """Those rows of the excerpt that are typical of the table: here, every row."""
        return self

    @lazy
    def outline(self) -> Design:
        """The design. That of a partitioned table has no rows."""
        return self.design

    def close(self) -> None:
        """Let go of the cluster, where `scheduler` or `workers` gave one to a Dask table or a folder."""

    def require(self, capability: Callable[..., C], purpose: str) -> C:
        """The fitted model, if it can do this. `purpose` names the follow-up or plot that asks."""
        kind = cast("type[Capability]", capability)  # as a type, it could not be an abstract one
        if capability is Fitted and not self.complete:  # as each follow-up asks, and no plot
            raise UnsupportedError(f"{purpose} needs a table in memory, and this is only an excerpt of one.")
        if not isinstance(self.fit, kind):
            raise UnsupportedError(f"{purpose} needs {kind.lack}, which this kind of model does not have.")
        self.check_unchanged()
        return cast("C", self.fit)

    def without(self, rows: Ints) -> Diagnostics:
        """The same model with the rows at these positions at weight 0. Splines and scales stay fixed."""
        self.check_unchanged()
        weights = np.ones(len(self)) if self.design.weights is None else self.design.weights.copy()
        weights[rows] = 0
        design = replace(self.design, weights=weights, errors=self.design.errors.without(rows))
        try:
            refit = Diagnostics(design, self.method, self.cutoffs, self.fit.refit(rows))
        except InputError as error:
            reason = (self.complete and self.groups is None and refusal_of(design)) or error
            raise InputError(f"There is no fit without {in_rows(self.index[rows])}. {reason}") from None
        refit.complete = self.complete
        return refit

    @lazy
    def predictive(self) -> Diagnostics:
        """The result by which to judge how far a response strays: this one, or its quasi-likelihood twin."""
        family = family_of_spread(self) if self.complete else None
        if family is None:
            return self
        return Diagnostics(replace(self.design, family=family, errors=CLASSICAL), self.method, self.cutoffs)

    @lazy
    def mahalanobis(self) -> Floats:
        """The squared distance of each row's predictors from their mean in its model, without weights."""
        from undue.model.mahalanobis import squared_distances

        fit = self.require(Fitted, "`mahalanobis`")
        distances = squared_distances(self.design.x, fit.used, self.codes)
        distances.setflags(write=False)
        return distances

    def group(self, label: Hashable) -> Diagnostics:
        """The diagnostics of one group of a `by=` result, for the follow-up analyses."""
        if self.groups is None or label not in self.groups:
            raise unknown("group", label, () if self.groups is None else self.groups)
        self.check_unchanged()
        code = self.groups.get_loc(label)
        code = int(code) if isinstance(code, np.integer) else code
        if not isinstance(code, int):
            raise InputError(
                f"{label!r} does not name one group. Give a label such as {self.groups[code].tolist()[0]!r}."
            )
        if reason := self._refused.get(code):
            raise InputError(reason)
        alone = self.design.group(code, np.flatnonzero(self.codes == code))
        if alone.focus is not None:  # the group may lack a level that it names
            own = {*alone.columns, *(alone.terms or ())}
            own |= {f"count_{name}" for name in own if alone.kind == "two_part"}
            alone = replace(alone, focus=[name for name in self.focus.terms if name in own] or None)
        return Diagnostics(alone, self.method, self.cutoffs)

    def rows(self) -> pd.DataFrame:
        """One line per input row, on the input's index: its status, measures and flags."""
        import pandas as pd

        # From pandas 3, a shallow copy shares the arrays until someone writes to it.
        return self._rows.copy(deep=int(pd.__version__.split(".")[0]) < 3)

    @lazy
    def _rows(self) -> pd.DataFrame:
        from undue.model.tables import largest_pulls, row_columns, row_measures, table

        names, design = row_measures(self.fit), self.design
        self._check_seal(*names)
        few, wide = self.fit.tabled_columns, PER_COEFFICIENT.intersection(names)
        own = self.fit.compute([name for name in (*names, "status") if few is None or name not in wide])
        measures, terms = {name: own[name] for name in names if name not in wide}, list(design.columns)
        for name in wide:
            if few is None:
                measures[name], terms = design.by_term(own[name], self.codes)
            else:
                measures[name], terms = self.fit.measure_at(name, columns=few), [terms[at] for at in few]
        if design.focus is not None:
            measures["cooks_d_focus"] = self.cooks_d_focus
        observed = self.data.y if design.response else None
        columns = row_columns(self.status_codes, observed, measures, self.flags, self.rules, terms)
        columns["exact"] = self.fit.exact_rows()
        if len(terms) < len(design.columns):
            columns |= largest_pulls(self.fit.largest_dfbetas, self.term_names, self.codes)
        return table(columns, design.by, self.index)

    @lazy
    def totals(self) -> Totals:
        """The counts and sums over every row of the input."""
        from undue.model.tables import Totals

        press = np.full(self.fit.models, np.nan)
        if "press_resid" in self.fit.measures:
            with np.errstate(over="ignore"):
                press = self.per_model(times(self.press_resid**2, self.data.weights))
        return Totals(
            statuses=np.bincount(self.status_codes, minlength=len(Status)),
            ranked=int(np.count_nonzero(~np.isnan(self.cooks_d))),
            rows=self.per_model(np.ones(len(self), bool)),
            press=press,
            flagged=self.per_model(np.logical_or.reduce(list(self.flags.values()))),
            past={name: self.per_model(flag) for name, flag in self.flags.items()},
        )

    @lazy
    def max_cooks_p_by_model(self) -> Floats:
        """For each model, the chance of so large a one-step distance if the model is right."""
        from undue.model.adequacy import largest_distance_p

        return largest_distance_p(self.predictive.fit, self.design.errors.kind == "survey")

    def coefficients(self, *, exponentiate: bool = False, level: float = LEVEL) -> pd.DataFrame:
        """One line per coefficient, for each group where there are groups.

        The intervals miss with chance `level`. `exponentiate` gives the estimates and intervals as ratios,
        such as odds ratios; the error and the test stay those of the logarithm.
        """
        from undue.model.ratios import check_ratios
        from undue.model.tables import coefficient_table

        check_ratios(self.outline, exponentiate)
        check_share("level", level)
        return coefficient_table(self.inference, self.term_names, self.groups, exponentiate, level)

    def tests(self, terms: Any = None) -> pd.DataFrame:
        """One line per term, or per named term: its test after every term that does not contain it."""
        from undue.model.tables import table_of_tests

        self.check_unchanged()
        return table_of_tests(self.design, self.inference, terms, self.groups)

    def variances(self, *, changes: bool = True) -> pd.DataFrame:
        """A mixed model's variance components, one to a line. That of a pair of terms is their covariance.

        With `changes`, every group is deleted: `moved_most_by` names the one that moves the standard
        deviation or correlation furthest, and `without_it` is where to.
        """
        from undue.model.variances import of_each_model, variance_table

        return of_each_model(self.design, self.fit, self.groups, partial(variance_table, changes=changes))

    def random_effects(self) -> pd.DataFrame:
        """A mixed model's conditional modes and their standard errors: one line per level and term."""
        from undue.model.variances import effect_table, of_each_model

        return of_each_model(self.design, self.fit, self.groups, effect_table)

    def summary(self) -> dict[Any, Any]:
        """The model as a dict. With `by=`, a dict of them by group."""
        from undue.model.tables import summaries

        if self.design.family.linear:  # R-squared reads X again
            self.check_unchanged()
        notes = [by_importance([*self._shared_notes, *own]) for own in self.model_notes]
        models = summaries(self.fit, self.design, self.method, self.rules, self.limits, self.totals, notes)
        for model, chance in zip(models, self.max_cooks_p_by_model.tolist(), strict=True):
            model["max_cooks_p"] = None if np.isnan(chance) else chance
        for at, strength in self.first_stages.items():
            if not np.isnan(strength.least_wald):
                models[at]["first_stage_wald_f"] = strength.least_wald
        return models[0] if self.groups is None else dict(zip(self.groups.tolist(), models, strict=True))


def group_codes(by: pd.DataFrame) -> tuple[Ints, pd.Index]:
    import pandas as pd

    if by.shape[1] == 1:
        codes, labels = pd.factorize(by.iloc[:, 0], sort=True)
        return codes.astype(np.intp, copy=False), pd.Index(labels, name=by.columns[0])
    grouped = by.groupby(list(by.columns), observed=True)
    return grouped.ngroup().fillna(-1).to_numpy(np.intp), grouped.size().index
