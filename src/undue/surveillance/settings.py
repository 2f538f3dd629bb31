"""The choices that steer a screening, checked before any work is done."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real

from undue.errors import InputError, check_share, unknown

DIFFERENCE = ("auto", "never", "always")
FEWEST_ALARMS, MOST_ALARMS = 1e-9, 0.2


@dataclass(frozen=True)
class Settings:
    rule: tuple[str, ...]
    false_alarms: float
    influence: bool
    pooled: bool
    spatial: bool
    difference: str
    blank: str
    level: float
    wet_months: tuple[int, ...] | None  # None leaves them to the data
    since: str | None
    seed: int

    def __post_init__(self) -> None:
        check_share("level", self.level)
        if not (isinstance(self.false_alarms, Real) and FEWEST_ALARMS <= self.false_alarms <= MOST_ALARMS):
            raise InputError(
                f"false_alarms is {self.false_alarms!r}. Give a share of the reports from {FEWEST_ALARMS:g} "
                f"to {MOST_ALARMS}, such as 0.01 for 1%."
            )
        for name in ("pooled", "spatial"):
            if getattr(self, name) and not self.influence:
                raise InputError(
                    f"--{name} changes the models of influence, which --no-influence skips. Leave out one."
                )
        if self.difference not in DIFFERENCE:
            raise unknown("choice of differencing", self.difference, DIFFERENCE)
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed is {self.seed!r}. Give a whole number, 0 or more.")
