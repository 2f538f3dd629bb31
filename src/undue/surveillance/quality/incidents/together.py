"""What several indicators say about one another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Floats, Ints
from undue.surveillance.quality.incidents.cells import KIND, cell_table, run_cells
from undue.surveillance.quality.incidents.expectation import Expectation
from undue.surveillance.quality.rules import Rule
from undue.surveillance.quality.suspicion import DISTRUSTED
from undue.surveillance.quality.tails import evidence_of

LEAST_CORRELATION, MOST_CORRELATION = 0.3, 0.9
CORRELATION_PRIOR = 20.0  # reports: what the panel's correlation is worth beside a unit's own
MOVED = 2.0  # the normal score at which another indicator is said to have moved
SHORT = 1.3  # and at which a count is low enough to have lost cases to another
STEADY = np.log(1.5)  # however noisy it is, an indicator that went further the same way is not as usual
LEAST_MOVED = 10  # cases
RULE_EVIDENCE = 4.0  # a broken rule is no matter of chance, so it ranks at least as high as 1 in 10,000


def partners(views: Sequence[Expectation]) -> list[int | None]:
    """For each indicator, the other whose surprises go most closely with its own, if any does."""
    scores = [_ordinary(view) * view.z for view in views]
    alike = np.zeros((len(views), len(views)))
    for one, other in combinations(range(len(views)), 2):
        alike[one, other] = alike[other, one] = _correlation(scores[one], scores[other])
    return [int(row.argmax()) if row.max() >= LEAST_CORRELATION else None for row in alike]


def informed(view: Expectation, partner: Expectation) -> Expectation:
    """The forecast given the partner's report too, by the bivariate normal's conditional distribution.

    Only the more unusual of the two is judged by the other, and only where the other is ordinary. So an error
    in one casts no doubt on its partner, and a fall in both excuses neither.
    """
    both = _ordinary(view) & _ordinary(partner)
    own, other = both * view.z, both * partner.z
    reports = both.sum(axis=1, keepdims=True)
    norms = np.sqrt(np.vecdot(own, own) * np.vecdot(other, other))
    by_unit = (np.vecdot(own, other) / np.maximum(norms, 1e-9))[:, None]
    shrunk = (reports * by_unit + CORRELATION_PRIOR * _correlation(own, other)) / (
        reports + CORRELATION_PRIOR
    )
    correlation = _ordinary(partner) * np.clip(shrunk, 0, MOST_CORRELATION)
    move = correlation * partner.z * view.deviation
    correlation *= np.abs(view.z) > np.abs(partner.z)
    z = (view.z - correlation * partner.z) / np.sqrt(1 - correlation**2)
    return replace(view, z=z, mean=view.mean * np.exp(np.clip(move, -1, 1)))


def broken_rules(
    views: Sequence[Expectation], rules: Sequence[Rule], moved: pd.DataFrame
) -> pd.DataFrame | None:
    """The reports that break a rule. Where cases have `moved` between indicators, the line covers both."""
    tables = [table for own in range(len(views)) for table in _broken_by(views, rules, own)]
    if not tables:
        return None
    cells = pd.concat(tables, ignore_index=True)
    place = ["unit", "period"]
    both = cells.drop(columns="indicator").drop_duplicates(place).merge(moved[[*place, "indicator"]])
    return pd.concat([cells, both]).drop_duplicates([*place, "indicator"])


def _broken_by(views: Sequence[Expectation], rules: Sequence[Rule], own: int) -> Iterator[pd.DataFrame]:
    """For each rule, the reports that break it and of which the indicator `own` is the most unusual."""
    broken = np.full(views[own].z.shape, -1)
    for number, rule in reversed(list(enumerate(rules))):
        if own in rule.indicators:
            oddness = [_oddness(views[one], rule.broken) for one in rule.indicators]
            blamed = np.array(rule.indicators)[np.argmax(oddness, axis=0)] == own
            broken[rule.broken] = np.where(blamed, number, broken[rule.broken])
    for number in range(len(rules)):
        chosen = broken == number
        evidence = np.maximum(evidence_of(views[own].z[chosen]), RULE_EVIDENCE)
        unusual = np.abs(views[own].score[chosen]) > MOVED
        cells = run_cells(KIND["inconsistent"], chosen, evidence, rule=number, unusual=unusual)
        yield cells.assign(indicator=own, listed_under=own)


def _oddness(view: Expectation, cells: Bools) -> Floats:
    """The size of the score. Among counts that have all moved, the one off by the largest factor leads."""
    size = np.abs(view.score[cells])
    return np.where(size > MOVED, MOVED + np.abs(view.error[cells]), size)


def entered_under(views: Sequence[Expectation], own: int, unit: Ints, period: Ints) -> Ints:
    """For each of these cells, the other indicator that has gained about what `own` lacks; -1 for none."""
    at = unit, period
    mean = views[own].mean[at]
    lacking, under = mean - np.nan_to_num(views[own].cases[at]), np.full(len(unit), -1)
    for other, view in enumerate(views):
        usual, count = np.nan_to_num(view.mean[at]), view.cases[at]
        gained = count - usual
        # A unit that never reports the other indicator has no forecast of it.
        unusual = ((view.z[at] > MOVED) | np.isnan(view.mean[at])) & (count > 2 * usual)
        balances = (
            (gained > lacking / 3) & (gained < 3 * lacking) & (lacking > np.maximum(0.4 * mean, LEAST_MOVED))
        )
        under[unusual & balances & (other != own)] = other
    return under


def moved_cases(views: Sequence[Expectation], critical: float, confirmed: Bools) -> pd.DataFrame:
    """Counts that are short by about what another indicator has gained, where either is beyond `critical`.

    Each is one incident of two cells, which is `listed_under` the indicator that lacks the cases.
    Neither is a count that an answer has `confirmed`.
    """
    tables, taken = [], np.zeros(views[0].z.shape, bool)
    for own, view in enumerate(views):
        # A run of zeros stays one line.
        zero = np.pad(view.cases == 0, ((0, 0), (1, 1)))
        in_a_run = zero[:, 1:-1] & (zero[:, :-2] | zero[:, 2:])
        unit, period = np.nonzero(view.free & (view.score < -SHORT) & ~in_a_run & ~taken)
        under = entered_under(views, own, unit, period)
        scores = np.array([other.z[unit, period] for other in views])
        gain = scores[under, np.arange(len(unit))]
        chosen = (under >= 0) & (np.maximum(gain, -scores[own]) > critical)
        chosen &= ~confirmed[own, unit, period] & ~confirmed[under, unit, period]
        unit, period, under = unit[chosen], period[chosen], under[chosen]
        evidence = evidence_of(np.hypot(gain, scores[own])[chosen])
        cells = cell_table(KIND["swapped"], unit, period, period, evidence, under=under, listed_under=own)
        tables += [cells.assign(indicator=own), cells.assign(indicator=under)]
        taken[unit, period] = True
    return pd.concat(tables)


def partner_moves(view: Expectation, partner: Expectation, unit: Ints, period: Ints) -> Floats:
    """For each of these cells: 1 if the partner moved the same way, 0 if not clearly, and else NaN."""
    at = unit, period
    move = partner.score[at] * np.sign(view.error[at])
    usual = np.where((np.abs(move) < MOVED) & partner.free[at], 0, np.nan)
    return np.where(move > MOVED, 1, usual)


def partner_is_steady(view: Expectation, partner: Expectation, unit: Ints, period: Ints) -> Bools:
    """For each of these cells, whether the partner is near its forecast and has not moved in proportion.

    Each indicator has its own forecast, so one can pass as ordinary where both fell alike. The ratio of the
    two counts tells: most of this one's departure must show in it.
    """
    at, both = (unit, period), _ordinary(view) & _ordinary(partner)
    ratio = np.log1p(view.cases) - np.log1p(partner.cases)
    usual = np.where(both, ratio, 0).sum(axis=1) / np.maximum(both.sum(axis=1), 1)
    own, size = np.sign(view.error[at]), np.abs(view.error[at])
    apart = own * (ratio[at] - usual[unit]) > size / 2
    near = (np.abs(partner.score[at]) < MOVED) & (own * partner.error[at] < np.minimum(size / 2, STEADY))
    steady: Bools = partner.free[at] & near & apart
    return steady


def _ordinary(view: Expectation) -> Bools:
    return view.free & (np.abs(view.z) < DISTRUSTED) & (view.cases > 0)


def _correlation(one: Floats, other: Floats) -> float:
    """Of scores about 0, over the cells in which both have one. It is shrunk towards 0 where they are few."""
    squares = np.vdot(one * (other != 0), one), np.vdot(other * (one != 0), other)
    return float(np.vdot(one, other) / (np.sqrt(squares[0] * squares[1]) + CORRELATION_PRIOR))
