"""When each unit is active, and so which of its blanks are missing reports or zeros."""

import numpy as np

from undue.files.periods import Calendar
from undue.surveillance.panel import Bools, Floats, Ints

SILENT_YEARS = 0.5  # a unit that is silent for this long, through to the end of the data, has closed
UNLIKELY = 1e-3  # a run of zeros that has a smaller chance is taken as an opening or a closing
SIZE = 10  # of the negative binomial that gives that chance: counts vary by about a third, beyond Poisson


def silent_from(reported: Bools) -> Ints:
    """(U,). The period after each unit's last report; T for a unit that has none."""
    return reported.shape[1] - reported[:, ::-1].argmax(axis=1)


def active_periods(
    reported: Bools,
    calendar: Calendar,
    stop: int | None = None,
    queried: Bools | np.bool_ = np.False_,
    closed: Bools | np.bool_ = np.False_,
) -> Bools:
    """(U, T). A unit is active from its first report on, but not in a final silence of six months or more.

    The periods from `stop` on are yet to come. A unit whose silence has been `queried` stays active however
    long that lasts, and one that is known to have `closed` does not, however short.
    """
    stop = reported.shape[1] if stop is None else stop
    silence = silent_from(reported)
    lapsed = stop - silence >= SILENT_YEARS * calendar.per_year
    end = np.where(closed | (lapsed & ~queried), silence, stop)
    return np.logical_or.accumulate(reported, axis=1) & (np.arange(reported.shape[1]) < end[:, None])


def blanks_that_are_zeros(cases: Floats, calendar: Calendar, covered: Bools) -> Bools:
    """(U, T). An active unit's blanks, and any other run of blanks that its counts are small enough to give.

    `covered` (T,) marks the periods that lie within some file of the reports.
    """
    reported = ~np.isnan(cases)
    stop = len(covered) - int(covered[::-1].argmax())
    active = active_periods(reported, calendar, stop)
    before = ~np.logical_or.accumulate(reported, axis=1)
    known = active & covered
    # A negative binomial count is 0 with chance (1 + mean / size) ^ -size.
    log_chance = -SIZE * np.log1p(_usual_counts(cases, calendar, known) / SIZE)
    zeros = known & ~reported
    for run in (before, ~active & ~before, active & ~covered):
        plausible = (log_chance * run).sum(axis=1) > np.log(UNLIKELY)
        zeros |= run & (plausible & reported.any(axis=1))[:, None]
    # Periods after the last count are yet to come, unless all the units together could have had no case.
    if log_chance[active[:, stop - 1], stop:].sum() < np.log(UNLIKELY):
        zeros[:, stop:] = False
    return zeros


def _usual_counts(cases: Floats, calendar: Calendar, known: Bools) -> Floats:
    """Each unit's mean in each period's month of the year, supposing that all its blanks are zeros."""
    in_month = calendar.month[:, None] == np.unique(calendar.month)  # (T, months)
    totals, periods = np.nan_to_num(cases) @ in_month, known.astype(float) @ in_month
    overall = totals.sum(axis=1, keepdims=True) / np.maximum(periods.sum(axis=1, keepdims=True), 1)
    means = np.where(periods > 0, totals / np.maximum(periods, 1), overall)
    usual: Floats = (means @ in_month.T) * known.mean(axis=1, keepdims=True)
    return usual
