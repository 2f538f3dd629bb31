"""What a refit does to the conclusion about each term of the focus.

A conclusion is the sign and test of a one-column term, or the joint test of a factor or spline. Inside an
interaction, a coefficient holds only at the baseline, so there the term's type II test is what counts.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from undue.analysis.outliers import tested
from undue.analysis.result import group_label, model_of, model_table
from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.capabilities import HasPredictive
from undue.model.diagnostics import Diagnostics
from undue.model.focus import own_places, tested_whole
from undue.model.inference import LEVEL
from undue.model.term_tests import term_tests

# The gravest first. The last is of a coefficient that is significant in neither fit.
CHANGES = ("reverses", "loses significance", "gains significance", "has no estimate", "changes sign")
KINDS = (*CHANGES, "shifts", "borderline", "")
SHIFTS, BORDERLINE, SAME = map(KINDS.index, ("shifts", "borderline", ""))

LARGE_SHIFT = 2  # standard errors
# Clean data seldom move a test's normal score this far: see benchmarks/studies/conclusions.py.
BEYOND_CHANCE = 2.0
BEYOND_CHANCE_VOLATILE = 2.5  # for a joint test, or robust errors
BEYOND_CHANCE_SHIFT = 3  # or an estimate, in standard errors
MOST_KEPT = 200  # of each kind; the table has them all


class Change(NamedTuple):
    term: str
    group: Hashable | None
    kind: str  # one of KINDS
    joint: bool  # the p-values are of the whole term
    width: int  # the term's columns
    coefficient: str  # the one that moves most, to which the other figures belong
    before: Floats  # estimate, standard error, p-value
    after: Floats
    shift: float


@dataclass(frozen=True)
class Conclusions:
    """Arrays are by model and term, after any first axis of estimate, standard error and p-value."""

    d: Diagnostics
    places: Ints  # of the term's coefficient that moves most
    df: Ints  # of its test in the full fit; 0 where that determines none of its coefficients
    joint: Bools  # by term
    before: Floats
    after: Floats
    shift: Floats
    kinds: Ints  # places in KINDS
    joint_test: str

    def count(self, *kinds: str) -> int:
        return int(np.isin(self.kinds, list(map(KINDS.index, kinds))).sum())

    def of_kind(self, *kinds: str) -> list[Change]:
        """The gravest first, and then by shift."""
        models, terms = np.nonzero(np.isin(self.kinds, list(map(KINDS.index, kinds))) & (self.df > 0))
        order = np.lexsort((-np.abs(self.shift[models, terms]), self.kinds[models, terms]))[:MOST_KEPT]
        return [self._change(model, term) for model, term in zip(models[order], terms[order], strict=True)]

    def largest_shift(self) -> Change | None:
        sizes = np.nan_to_num(np.abs(self.shift))
        return self._change(*divmod(int(sizes.argmax()), sizes.shape[1])) if sizes.any() else None

    def untested(self, models: Ints) -> list[str]:
        """The terms that lack a test in either fit of some of these models, though they have estimates."""
        lacking = np.isnan(self.before[2] + self.after[2]) & ~np.isnan(self.before[0] + self.after[0])
        return [term for term, lacks in zip(self.d.focus.terms, lacking[models].any(0), strict=True) if lacks]

    def _change(self, model: int, term: int) -> Change:
        d = self.d
        return Change(
            term=list(d.focus.terms)[term],
            group=group_label(d, model),
            kind=KINDS[self.kinds[model, term]],
            joint=bool(self.joint[term]),
            width=len(list(d.focus.terms.values())[term]),
            coefficient=d.term_names[model, self.places[model, term]],
            before=self.before[:, model, term],
            after=self.after[:, model, term],
            shift=float(self.shift[model, term]),
        )

    def table(self, models: Ints) -> pd.DataFrame:
        """A line for each term that these models estimate."""
        lines, terms = np.nonzero(self.df[models])
        at = models[lines], terms
        columns = {
            "term": np.array(list(self.d.focus.terms), object)[terms],
            "df": self.df[at],
            "p_value": self.before[2][at],
            "p_value_without": self.after[2][at],
            "shift": self.shift[at],
            "change": np.array(KINDS, object)[self.kinds[at]],
        }
        return model_table(self.d, at[0], columns)


def figures_of(d: Diagnostics) -> Floats:
    """The estimates, errors and p-values, (3, G, p)."""
    return np.stack([d.fit.estimates.coef, d.inference.std_error, d.inference.p_value])


def side_by_side(d: Diagnostics, refit: Diagnostics) -> tuple[Floats, Floats, Floats]:
    """Each fit's figures, and the shifts in the full fit's errors."""
    before, after = figures_of(d), figures_of(refit)
    after[:, refit.fit.undetermined(d.fit)] = np.nan
    with np.errstate(all="ignore"):
        return before, after, np.where(before[1] > 0, (after[0] - before[0]) / before[1], np.nan)


def kinds_of(before: Floats, after: Floats, level: float, joint: Bools | bool = False) -> Ints:
    """Places in KINDS, from the signs and tests alone."""
    was, now = before[2] < level, after[2] < level
    # A coefficient that is 0 but for rounding has no sign to change, and an exact fit is its own refit.
    clear = np.minimum(np.abs(before[0]), np.abs(after[0])) > 1e-9 * np.nan_to_num(before[1])
    clear &= before[1] != 0
    flipped = (np.sign(before[0]) == -np.sign(after[0])) & clear & np.logical_not(joint)
    tests = [
        flipped & was & now,
        was & (after[2] >= level),
        now & (before[2] >= level),
        ~np.isnan(before[0]) & np.isnan(after[0]) & np.isnan(after[2]),
        flipped,
    ]
    return np.select(tests, range(len(CHANGES)), SAME)


def conclusions_of(
    d: Diagnostics, refit: Diagnostics, level: float, selected: Ints | None, wald: bool
) -> Conclusions:
    """`selected` are the rows removed, where they were picked for their influence.

    `wald` spares the refits of a likelihood-ratio test, and of the outlier test's yardstick.
    """
    terms, (before, after, shift) = d.focus.terms, side_by_side(d, refit)
    sizes, places, df = np.nan_to_num(np.abs(shift), nan=-1), [], []
    for columns in terms.values():
        own = own_places(d.design, d.fit, columns)
        places.append(np.where(own, sizes, -2).argmax(axis=1))
        df.append(own.sum(axis=1))
    most, counts = np.column_stack(places), np.column_stack(df)
    if (d.fit.estimates.aliased & ~d.fit.estimates.empty).any():  # which may leave less of a term to judge
        counts = term_tests(d.design, d.fit, d.inference, terms, wald=True).df.astype(np.intp)
    at = np.arange(len(most))[:, None], most
    before, after, shift = (np.where(counts > 0, it[..., *at], np.nan) for it in (before, after, shift))

    whole = tested_whole(d.design, terms)
    joint, test = np.array([name in whole for name in terms]), ""
    if whole:
        first = term_tests(d.design, d.fit, d.inference, whole, wald)
        second = first if refit is d else term_tests(refit.design, refit.fit, refit.inference, whole, wald)
        before[2][:, joint], after[2][:, joint], test = first.p_value, second.p_value, first.test
        # A likelihood ratio counts infinite coefficients too.
        counts[:, joint] = np.where((counts[:, joint] > 0) & (first.df > 0), first.df, counts[:, joint])

    kinds = kinds_of(before, after, level, joint)
    if selected is not None and (kinds != SAME).any():
        limit = np.where(joint | (not d.design.errors.classical), BEYOND_CHANCE_VOLATILE, BEYOND_CHANCE)
        beyond = _moved_far(before, after, shift, joint, limit)
        if ((kinds != SAME) & ~beyond).any():
            beyond |= _has_outlier(d, selected, quick=wald)[:, None]
        if d.design.family.proportions:
            # Towards separation a Wald test fades as the effect grows (Hauck and Donner 1977, JASA 72).
            beyond &= ~(grew(before[0], after[0]) & (after[2] > before[2]))
        kinds[(kinds != SAME) & ~beyond] = BORDERLINE
    kinds[(kinds >= BORDERLINE) & (np.abs(shift) > LARGE_SHIFT)] = SHIFTS
    return Conclusions(d, most, counts, joint, before, after, shift, kinds, test)


def grew(before: Floats, after: Floats) -> Bools:
    """The estimates that moved away from 0."""
    return (after - before) * before > 0


def _moved_far(before: Floats, after: Floats, shift: Floats, joint: Bools, limit: Floats) -> Bools:
    """Whether a test or an estimate moved further than removing a clean table's top rows would move it."""
    from scipy.special import ndtri

    with np.errstate(all="ignore"):
        old, new = (-ndtri(it[2] / 2) * np.where(joint, 1, np.sign(it[0])) for it in (before, after))
        test_moved = np.abs(new - old) > limit
    return test_moved | (np.abs(shift) > BEYOND_CHANCE_SHIFT)


def _has_outlier(d: Diagnostics, rows: Ints, quick: bool) -> Bools:
    """Which models have a Bonferroni outlier among these rows."""
    found, models = np.zeros(d.fit.models, bool), model_of(d)[rows]
    if isinstance(d.fit, HasPredictive):
        found[models[tested(d, rows, quick)[2] * d.fit.estimates.n[models] < LEVEL]] = True
    return found
