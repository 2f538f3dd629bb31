"""Periods with their real dates: a run of them, and the one that each row has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints

Days = NDArray[np.datetime64]
Labels = NDArray[np.object_]
Frequency = Literal["weekly", "monthly", "quarterly"]
# A code such as 2026W1 or 2026SunW1 says when its week starts. With a bare number or date, that is assumed.
KnownBy = Literal["code", "number", "start", "end", "date"]

DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class Calendar:
    """T consecutive weeks, months or quarters, none skipped. Every date is Gregorian."""

    frequency: Frequency
    per_year: int  # 52, 12 or 4; 13 where the Ethiopian Pagume is reported on its own
    system: str  # the calendar that the file is written in: "gregorian", "ethiopian" or "nepali"
    ordinals: Ints  # (T,), each one more than the last
    labels: Labels  # (T,), "2012-W01", "2012-01" or "2012-Q1"
    names: Labels  # (T,), as the file writes them, or would
    start: Days  # (T,), the first day
    end: Days  # (T,), the last day
    known_by: KnownBy = "start"  # what the file gives of each week

    @cached_property
    def days(self) -> Ints:
        return (self.end - self.start) // DAY + 1

    @cached_property
    def middle(self) -> Days:
        return self.start + (self.days - 1) // 2 * DAY

    @cached_property
    def month(self) -> Ints:
        """1 to 12: the month that holds most of the period, or a quarter's middle month.

        Nepali months are split almost evenly. They take the month of their start, so that none is skipped.
        """
        day = self.start if self.frequency == "monthly" else self.middle
        return day.astype("M8[M]").astype(np.int64) % 12 + 1

    @cached_property
    def year(self) -> Ints:
        """The year that holds most of the period."""
        return self.middle.astype("M8[Y]").astype(np.int64) + 1970

    @cached_property
    def phase(self) -> Floats:
        """The middle of the period as a fraction of its year. Gregorian months count as equally long."""
        if self.system == "gregorian" and self.frequency != "weekly":
            return (self.month - 0.5) / 12
        return ((self.middle - self.middle.astype("M8[Y]")) / DAY + 0.5) / 365.2425

    @cached_property
    def exposure(self) -> Floats:
        """1, or the share of a usual period for one that is under half as long, such as Pagume."""
        share = self.days / np.median(self.days)
        return np.where(share < 0.5, share, 1.0)

    def between(self, first: int, last: int) -> Calendar:
        """The part from one ordinal to another."""
        kept = (self.ordinals >= first) & (self.ordinals <= last)
        arrays = ("ordinals", "labels", "names", "start", "end")
        return replace(self, **{name: getattr(self, name)[kept] for name in arrays})


@dataclass(frozen=True, eq=False)
class Periods:
    """The period of each of n rows."""

    ordinals: Ints  # (n,)
    calendar: Calendar  # holds them all
    notes: tuple[str, ...] = ()  # what had to be assumed

    def __getitem__(self, rows: Any) -> Periods:
        return self.at(self.ordinals[rows])

    def at(self, ordinals: Ints) -> Periods:
        """Other periods of the same calendar, whether or not a row has them."""
        return replace(self, ordinals=ordinals)

    @property
    def span(self) -> Calendar:
        """Every period from the first of these to the last."""
        return self.calendar.between(self.ordinals.min(), self.ordinals.max())

    @property
    def positions(self) -> Ints:
        """Each row's place in the arrays of `calendar`."""
        return self.ordinals - self.calendar.ordinals[0]

    @property
    def frequency(self) -> Frequency:
        return self.calendar.frequency

    @property
    def labels(self) -> Labels:
        return self.calendar.labels[self.positions]

    @property
    def names(self) -> Labels:
        return self.calendar.names[self.positions]

    @property
    def first_days(self) -> Days:
        return self.calendar.start[self.positions]

    @property
    def years(self) -> Ints:
        return self.calendar.year[self.positions]
