"""The influence of whole clusters, such as a facility or a year, by exact deletion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from undue.analysis.affordable import errors_are_quick
from undue.analysis.clusters import grouping
from undue.analysis.result import Finding, check_fitted, keys_of, model_of
from undue.analysis.tipping import Tipping, WholeTerms, crossed, of_whole_terms, tippings_of
from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.interface import Status
from undue.errors import InputError, check_share, counted, listing
from undue.model.cutoffs import exceeds
from undue.model.diagnostics import Diagnostics
from undue.model.first_stage import Strength, strengths
from undue.model.focus import every_term, many_levelled, own_places
from undue.model.inference import LEVEL, critical_value, two_sided_p, wald_statistic
from undue.model.leave_out import estimates_without
from undue.model.set_deletion import SetDeletion, delete_sets
from undue.model.spread import misscales_distances

_STATUSES = {
    Status.ZERO_WEIGHT: "no_rows",
    Status.NO_REFIT: "no_refit",
    Status.REFIT_FAILED: "refit_failed",
    Status.EXACT_FIT: "exact_fit",
    **dict.fromkeys(
        [Status.SEPARATED, Status.TOO_FEW_ROWS, Status.NOT_CONVERGED, Status.NO_PREDICTORS, Status.NO_FIT],
        "no_fit",
    ),
}


FEW = 200  # groups, whose errors are found whatever they cost, as they are for a chosen focus
PATIENCE = 10  # for the errors of more, as a multiple of what a verdict spends unasked
WEAKENING = 3  # groups, without each of which a first stage is fitted again


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Groups(Finding):
    """Each table has a line per group. A coefficient that only the group itself determines is NaN."""

    words = "groups"
    summarised = "table", "dfbeta", "dfbetas"

    # n, status, cooks_d, leverage, flagged, moves_most, shift, cooks_d_focus; any nuisance, such as k
    table: pd.DataFrame
    dfbeta: pd.DataFrame  # each coefficient, less its value without the group
    dfbetas: pd.DataFrame  # the same in standard errors of the full fit
    ranked_by: str  # the distance that ranks and flags: "cooks_d" or "cooks_d_focus"
    limits: Floats  # each group's cut-off for it
    ungrouped: pd.Index  # rows of the fit that are in no group
    any_lost: bool  # some coefficient is determined by one group alone
    level: float
    full: Diagnostics
    deleted: SetDeletion
    changes: Floats  # dfbeta in each model's own coefficients

    @property
    def estimates_are_quick(self) -> bool:
        d, count = self.full, len(self.ranked)
        return d.focus.chosen or count <= FEW or errors_are_quick(d, count, PATIENCE)

    @property
    def noun(self) -> str:
        """What a group is, such as "state"."""
        names = self.table.index.names[keys_of(self.full) :]
        return " and ".join(map(str, names))

    @property
    def ranked(self) -> pd.DataFrame:
        """The lines of the groups that have rows in the fit, the most influential first."""
        return self.table.iloc[self.ranking].query("n > 0")

    @lazy
    def ranking(self) -> Ints:
        """The groups' places, the most influential first."""
        return np.argsort(-self.table[self.ranked_by].to_numpy(), kind="stable")

    def lacking(self, at: int) -> list[str]:
        """The coefficients that have no finite estimate without the group at this place, if any has one."""
        model, lost = self.deleted.models[at], np.isnan(self.changes[at])
        estimated = ~np.isnan(self.full.fit.estimates.coef[model])
        return [] if lost.all() else self.full.term_names[model, lost & estimated].tolist()

    @property
    def leading_model(self) -> int:
        return int(self.deleted.models[self.ranking[0]])

    @property
    def leading_term(self) -> str:
        """The focus coefficient that the most influential group moves most; "" if none has a shift."""
        ranked = self.ranking[self.deleted.models[self.ranking] == self.leading_model]
        return next(filter(None, self.table["moves_most"].to_numpy()[ranked]), "")

    @lazy
    def estimates(self) -> pd.DataFrame:
        """Each coefficient without each group, under the model's own errors.

        The dummies of a large factor are left out, unless they are in the focus.
        """
        design = self.full.design
        controls = {at for term in many_levelled(design) for at in (design.terms or {})[term]}
        controls -= set(self.full.focus.columns)
        return self._estimates([at for at in range(len(design.columns)) if at not in controls])

    def estimates_of(self, name: str, tested: bool = True) -> pd.DataFrame:
        """Those of one coefficient in the leading model. `changed` marks a change in its significance.

        Unless they are `tested` they have no errors, which can take a refit for each group.
        """
        d, model = self.full, self.leading_model
        if not tested or (lines := self.estimates[self.estimates["term"] == name]).empty:
            lines = self._estimates([list(d.design.columns).index(name)], tested)
        if d.groups is not None:
            lines = lines[lines["group"].isin(self.table.index[self.deleted.models == model].tolist())]
        before = d.inference.p_value[model, d.term_names[model] == name].min(initial=np.inf)
        return lines.assign(changed=crossed(before, lines["p_value"].to_numpy(), self.level))

    @lazy
    def whole_terms(self) -> WholeTerms:
        present = self.table["n"].to_numpy() > 0
        return of_whole_terms(self.full, self.deleted, self.changes, present, self.level)

    @lazy
    def tippings(self) -> list[Tipping]:
        """The tests that some group takes across the level; the leading model's coefficients come first."""
        d, models, lines = self.full, self.deleted.models, self.estimates
        names = [d.design.columns[own[0]] for own in d.focus.terms.values() if len(own) == 1]
        places = self.table.index.to_flat_index().get_indexer(lines["group"])
        found: list[Tipping] = []
        for name in filter(None, dict.fromkeys([self.leading_term, *names])):
            own, is_it = (lines["term"] == name).to_numpy(), d.term_names == name
            estimate, after = np.full((2, len(models)), np.nan)
            estimate[places[own]], after[places[own]] = lines[["estimate", "p_value"]].to_numpy()[own].T
            before = d.inference.p_value.min(axis=1, where=is_it, initial=np.inf)[models]
            flips = estimate * d.fit.estimates.coef.sum(axis=1, where=is_it)[models] < 0
            found += tippings_of(name, False, models, before, after, flips, self.level)
        found += self.whole_terms.tippings
        return sorted(found, key=lambda it: it.model != self.leading_model)

    @property
    def swayed(self) -> list[str]:
        """The coefficients among those, in the leading model."""
        return [it.term for it in self.tippings if it.model == self.leading_model and not it.whole]

    @lazy
    def weakest_stage(self) -> tuple[int, Strength] | None:
        """The place of the group without which the leading model's instruments are weakest, and how weak.

        The groups that are tried are those that take most from the classical F.
        """
        d, model = self.full, self.leading_model
        if model not in d.first_stages:
            return None
        own = (self.deleted.models == model) & (self.table["n"].to_numpy() > 0)
        each, found = np.where(own, self.table["first_stage_f"], np.nan), []
        for at in np.argsort(each)[: min(WEAKENING, np.count_nonzero(~np.isnan(each)))].tolist():
            refit = d.inference.without(np.flatnonzero(self.deleted.sets == at))
            if strength := strengths(d.design, refit).get(model):
                found.append((at, strength))
        return min(found, key=lambda pair: pair[1].least, default=None)

    def with_all_rows(self, name: str) -> tuple[float, float, Floats]:
        """One coefficient's estimate, p-value and interval in the leading model."""
        d = self.full
        at = self.leading_model, d.term_names[self.leading_model].tolist().index(name)
        return (
            d.fit.estimates.coef[at],
            d.inference.p_value[at],
            np.array(d.inference.interval(self.level))[:, *at],
        )

    def _estimates(self, listed: list[int], tested: bool = True) -> pd.DataFrame:
        d, models = self.full, self.deleted.models
        wanted = own_places(d.design, d.fit, listed)
        columns = np.flatnonzero(wanted.any(axis=0))
        estimate, error, df = estimates_without(d.inference, self.deleted, self.changes, columns, tested)
        reach = critical_value(df, self.level)[:, None] * error
        shares = np.nan_to_num(d.fit.partial_leverage(columns), nan=0).T
        shares = np.array([np.bincount(self.deleted.sets + 1, it, len(models) + 1)[1:] for it in shares])
        values = {
            "term": d.term_names[:, columns][models],
            "estimate": estimate,
            "std_error": error,
            "conf_low": estimate - reach,
            "conf_high": estimate + reach,
            "p_value": two_sided_p(wald_statistic(estimate, error), df[:, None]),
            "partial_leverage": shares.T if shares.any() else np.full_like(error, np.nan),
        }
        kept = wanted[:, columns][models] & (self.table["n"].to_numpy() > 0)[:, None]
        labels = self.table.index.to_flat_index().repeat(kept.sum(axis=1))
        return pd.DataFrame({"group": labels, **{name: it[kept] for name, it in values.items()}})


def groups(d: Diagnostics, by: Any, *, level: float = LEVEL) -> Groups:
    """Delete each group in turn, exactly. `by` is a column's name, a list of names, or one label per row.

    `cooks_d` is Cook's distance for the whole group, and `cooks_d_focus` the same for the focus alone. A
    group is flagged above 4 / (number of groups), by the second if a focus was chosen or if robust errors
    have set aside the family's own variance. `leverage` is the sum of its rows' hat values. `shift` is how
    far the focus coefficient `moves_most` moves without it, in standard errors. A group that alone determines
    a focus coefficient has the status "no_estimate" and infinite distances.

    Where `d` has a model per group, each loses its own clusters.
    """
    check_fitted(d, "groups", several=True)
    check_share("level", level)
    given, labels = grouping(d, by, "by")
    if len(labels) < 2:
        raise InputError(f"`by` makes {counted(len(labels), 'group')}. Deleting one needs at least two.")
    codes, labels, models = _within_models(d, given, labels)
    fit, fitted, count = d.fit.estimates, d.fit.used, len(labels)
    hat = np.nan_to_num(d.hat) if "hat" in d.fit.measures else np.full(len(d), np.nan)
    n, leverage = (np.bincount(codes + 1, values, count + 1)[1:] for values in (fitted, hat))
    deleted = delete_sets(d.fit, codes, models)
    # With nothing left to estimate, there is no fit to compare with. A baseline's going only renames things.
    emptied = (deleted.lost | np.isnan(fit.coef[models])).all(axis=1) & (n > 0)
    emptied &= ~(leverage < fit.rank[models] - 0.5)
    status = np.where(emptied, Status.NO_REFIT, deleted.deletion.status)
    resting = _resting_on_one(d, deleted, n > 0)
    needed = resting.any(axis=1)
    changes = deleted.changes()
    of_focus = d.focus_distance(changes, models)
    distances = {
        "cooks_d": np.where(emptied | needed, np.inf, deleted.distances()),
        "cooks_d_focus": np.where(
            needed | np.isnan(of_focus) & (status == Status.NO_REFIT), np.inf, of_focus
        ),
    }
    by_focus = d.focus.chosen or (misscales_distances(d) and not np.isnan(of_focus).all())
    ranked_by = "cooks_d_focus" if by_focus else "cooks_d"
    with np.errstate(all="ignore"):
        dfbetas = changes / d.inference.std_error[models]
        limit = 4 / np.bincount(models, n > 0)[models]
    pulls = np.where(own_places(d.design, d.fit, d.focus.columns)[models], dfbetas, np.nan)
    most = np.where(resting, np.inf, np.nan_to_num(np.abs(pulls), nan=-1)).argmax(axis=1)
    shift = -pulls[np.arange(count), most]
    (dfbeta, names), (dfbetas, _) = d.design.by_term(changes, models), d.design.by_term(dfbetas, models)
    columns = {
        "n": n.astype(int),
        "status": np.select(
            [*(status == code for code in _STATUSES), needed], [*_STATUSES.values(), "no_estimate"], "ok"
        ),
        "cooks_d": distances["cooks_d"],
        "leverage": leverage,
        "flagged": exceeds(distances[ranked_by], limit),
        "moves_most": np.where(np.isnan(shift) & ~needed, "", d.term_names[models, most]),
        "shift": shift,
        "cooks_d_focus": distances["cooks_d_focus"],
    }
    if d.fit.estimates_nuisance:
        columns |= dict(zip(d.fit.nuisance_names, deleted.deletion.nuisance.T, strict=True))
    return Groups(
        table=pd.DataFrame(columns, labels),
        dfbeta=pd.DataFrame(dfbeta, labels, names),
        dfbetas=pd.DataFrame(dfbetas, labels, names),
        ranked_by=ranked_by,
        limits=limit,
        ungrouped=d.index[fitted & (given < 0)],
        any_lost=bool(deleted.lost[~emptied & ~needed].any()),
        level=level,
        full=d,
        deleted=deleted,
        changes=changes,
    )


def _resting_on_one(d: Diagnostics, deleted: SetDeletion, present: Bools) -> Bools:
    """The focus coefficients that have no estimate without each group, (groups, p).

    Unless they were chosen, the grouping's own dummies and slopes do not count: most groups take one along.
    """
    models = deleted.models

    def lost_among(columns: list[int]) -> Bools:
        return deleted.lost & own_places(d.design, d.fit, columns)[models]

    def is_usual(lost: Bools) -> Bools:
        return (2 * np.bincount(models, lost.any(axis=1)) > np.bincount(models, present))[models, None]

    resting = lost_among(d.focus.columns)
    if d.focus.chosen or not resting.any():
        return resting
    terms = every_term(d.design, d.fit)
    for name, columns in terms.items():
        if len(columns) > 1 and (own := is_usual(lost_among(columns))).any():
            # Beside x:C(g), the coefficient of x is the baseline's own slope.
            margins = [term for term in terms if set(term.split(":")) <= set(name.split(":"))]
            resting &= ~(own & lost_among([at for term in margins for at in terms[term]]))
    return resting & ~is_usual(resting)


def _within_models(d: Diagnostics, codes: Ints, labels: pd.Index) -> tuple[Ints, pd.Index, Ints]:
    """Split the groups by model: each row's new code, the new labels, and each one's model."""
    if d.groups is None:
        return codes, labels, np.zeros(len(labels), np.intp)
    known = (codes >= 0) & (model_of(d) >= 0)
    pairs, inverse = np.unique((model_of(d) * len(labels) + codes)[known], return_inverse=True)
    codes = np.full(len(d), -1)
    codes[known] = inverse
    models, inner = np.divmod(pairs, len(labels))
    if len(np.unique(models)) == len(models):
        raise InputError(
            f"Each {listing(labels.names)} has a model of its own, which deleting it would leave empty. "
            "Group by another column, or fit one model to all rows."
        )
    levels = [
        part.get_level_values(at) for part in (d.groups[models], labels[inner]) for at in range(part.nlevels)
    ]
    names = [level.name for level in levels]
    names = [f"{name}_{at}" if name in names[:at] else name for at, name in enumerate(names)]
    return codes, pd.MultiIndex.from_arrays(levels, names=names), models
