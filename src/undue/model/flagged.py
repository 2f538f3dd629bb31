"""The second layer of a result: the cut-offs, and the rows that are past them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, lazy
from undue.model.cutoffs import RAW_RESIDUAL, Cutoffs, Rule, exceeds, rules_of
from undue.model.measured import MeasuredRows
from undue.model.spread import frees_spread, spread_of
from undue.terminal import number


class Breach(NamedTuple):
    """A rule that a row broke."""

    measure: str
    rule: str
    value: float
    limit: float


class FlaggedRows(MeasuredRows):
    cutoffs: Cutoffs

    @lazy
    def rules(self) -> dict[str, Rule]:
        return rules_of(self.cutoffs, self.fit.measures, frees_spread(self))

    @lazy
    def plain_rules(self) -> dict[str, Rule]:
        """For a size in the chosen standard errors, which have allowed for the spread already."""
        return rules_of(self.cutoffs, self.fit.measures)

    @lazy
    def limits(self) -> dict[str, Floats]:
        """Each rule's cut-off, model by model."""
        return {name: self._limit(rule, spread_of(self.fit.estimates)) for name, rule in self.rules.items()}

    def plain_limit(self, measure: str) -> Floats:
        return self._limit(self.plain_rules[measure], 1.0)

    def _limit(self, rule: Rule, spread: Floats | float) -> Floats:
        estimates, name = self.fit.estimates, rule.measure.name
        count, total = self.size_sums.get(name, (1, np.nan))
        p = self.fit.trace() if name == "hat" else estimates.rank
        return rule.limit(estimates.n, p, total / np.maximum(count, 1), spread)

    def notes_on_cutoffs(self) -> Iterator[str]:
        if frees_spread(self) and self.rules != self.plain_rules:
            own = "each group's" if self.groups is not None else number(spread_of(self.fit.estimates)[0])
            yield (
                "The measures take the family's own variance, which these errors set aside. So the cut-offs "
                f"allow for the spread, Pearson's chi-squared over n - p ({own})."
            )

    @lazy
    def size_sums(self) -> dict[str, Floats]:
        """The count and sum of each model's finite sizes, for each rule that needs their mean."""
        sizes = {name: self.size(name) for name, rule in self.rules.items() if rule.needs_mean}
        return {
            name: np.array([self.per_model(np.isfinite(size)), self.per_model(np.nan_to_num(size, posinf=0))])
            for name, size in sizes.items()
        }

    def size(self, measure: str) -> Floats:
        """What this measure's rule compares with its cut-off, row by row."""
        rule = self.rules[measure]
        if measure == "dfbetas" and self.fit.tabled_columns is not None:
            return np.abs(self.fit.largest_dfbetas.values)
        if rule.cutoff != RAW_RESIDUAL:
            return rule.size(self.measure(measure))
        n, total, squares = self.residual_sums
        with np.errstate(all="ignore"):
            return np.abs(self._residuals()) / self.per_row(np.sqrt((squares - total**2 / n) / (n - 1)))

    def _residuals(self) -> Floats:
        return np.where(np.isnan(self.std_resid), np.nan, self.data.y - self.fitted)

    @lazy
    def residual_sums(self) -> Floats:
        """The count, sum and sum of squares of each model's raw residuals."""
        raw = self._residuals()
        return np.array([self.per_model(values) for values in (~np.isnan(raw), raw, raw**2)])

    @lazy
    def flags(self) -> dict[str, Bools]:
        """For each measure that has a rule, the rows that break it."""
        return {name: exceeds(self.size(name), self.per_row(limit)) for name, limit in self.limits.items()}

    def breaches(self, position: int) -> list[Breach]:
        """The rules that the row at this position breaks, each with its value and cut-off."""
        model = 0 if self.codes is None else self.codes[position]
        found = []
        for name, rule in self.rules.items():
            if self.flags[name][position]:
                sizes = (
                    self.size(name)[position:]
                    if rule.cutoff == RAW_RESIDUAL
                    else rule.size(self.measure_at(name, np.array([position])))
                )
                found.append(Breach(name, rule.text, float(sizes[0]), float(self.limits[name][model])))
        return found
