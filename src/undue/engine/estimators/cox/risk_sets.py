"""Sums over the risk sets of a Cox model, each by one cumulative sum.

Rows run by stratum and then from the latest time to the earliest, with censored rows before the events of
their time. So the rows at risk at an event are those up to it in its stratum, less those that enter later.
Every array has the rows on its last axis, and may have leading axes for columns or for many fits at once.
"""

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.linalg.runs import Runs
from undue.engine.run.batches import by_size


class RiskSets:
    def __init__(self, time: Ints, entry: Ints | None, event: Bools, strata: Ints, efron: bool) -> None:
        """Times are ranks from 0. A row is at risk in (entry, time]."""
        span = int(time.max(initial=0)) + 2
        key = strata * span + (span - 1 - time)
        self.order = np.argsort(2 * key + event)
        key, strata, self.event, self.efron = key[self.order], strata[self.order], event[self.order], efron
        self._tables = [rows for _, rows in by_size(strata, len(key))] if strata.any() else None

        # The events that share their time with another, and the run of each such tie among them.
        shared = (key[1:] == key[:-1]) & self.event[1:] & self.event[:-1]
        self._tied = np.flatnonzero(np.r_[shared, False] | np.r_[False, shared])
        self._ties = Runs.of_equal(key[self._tied])

        self._by_entry = None
        if entry is not None:
            entry_key = strata * span + (span - 1 - entry[self.order])
            self._by_entry = np.argsort(entry_key)
            # For each row, the last to enter at or after its time, and the first to leave by its entry.
            self._last_absent = _within(np.searchsorted(entry_key[self._by_entry], key, "right") - 1, strata)
            self._first_earlier = _within(np.searchsorted(key, entry_key), strata)

    def shares(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each event's weight in the likelihood, and the share of its tie that has left the risk set.

        Efron (1977, JASA 72): the j-th of d tied events has their mean weight, and j / d of each has left.
        """
        counted = weights * self.event
        own = counted[..., self._tied]
        present = (own > 0).astype(np.float64)
        if not (self.efron and self._tied.size):
            return counted, np.zeros_like(own)
        count, earlier = np.maximum(self._tie_sums(present), 1), np.cumsum(present, axis=-1) - present
        counted[..., self._tied] = present * self._tie_sums(own) / count
        return counted, present * (earlier - self._tie_firsts(earlier)) / count

    def sums(self, values: Floats, left: Floats) -> Floats:
        """At each event, the sum of `values` over the rows at risk."""
        total = self._cumulate(values, 1)
        if self._tied.size:
            own = values[..., self._tied]
            before = self._tie_firsts(total[..., self._tied] - own)
            total[..., self._tied] = before + (1 - left) * self._tie_sums(own)
        if self._by_entry is not None:
            total -= _at(self._cumulate(values[..., self._by_entry], 1), self._last_absent)
        return total

    def accrued(self, increments: Floats, left: Floats) -> Floats:
        """For each row, the sum of `increments` over the events at which it is at risk: `sums` transposed."""
        total = self._cumulate(increments, -1)
        before_entry = None if self._by_entry is None else _at(total, self._first_earlier)
        if self._tied.size:
            own = increments[..., self._tied]
            whole = self._ties.repeat(total[..., self._tied[self._ties.starts]])
            total[..., self._tied] = whole - self._tie_sums(left * own)
        return total if before_entry is None else total - before_entry

    def tie_means(self, values: Floats) -> Floats:
        """`values`, with those of tied events replaced by their mean."""
        if self._tied.size:
            values = values.copy()
            own = values[..., self._tied]
            values[..., self._tied] = self._ties.repeat(self._ties.sum(own) / self._ties.lengths)
        return values

    def _tie_sums(self, values: Floats) -> Floats:
        return self._ties.repeat(self._ties.sum(values))

    def _tie_firsts(self, values: Floats) -> Floats:
        return self._ties.repeat(values[..., self._ties.starts])

    def _cumulate(self, values: Floats, direction: int) -> Floats:
        """Within each stratum, forwards (1) or backwards (-1)."""
        if self._tables is None:
            return np.cumsum(values[..., ::direction], axis=-1)[..., ::direction]
        total = np.empty((*values.shape[:-1], values.shape[-1] + 1))
        for rows in self._tables:
            total[..., rows[:, ::direction]] = np.cumsum(_at(values, rows[:, ::direction]), axis=-1)
        return total[..., :-1]


def _within(places: Ints, strata: Ints) -> Ints:
    """Each row's place, or -1 where that is outside its stratum."""
    inside = (places >= 0) & (places < len(strata)) & (strata.take(places, mode="clip") == strata)
    return np.where(inside, places, -1)


def _at(values: Floats, places: Ints) -> Floats:
    """0 where the place is -1."""
    return np.where(places >= 0, values[..., places], 0)
