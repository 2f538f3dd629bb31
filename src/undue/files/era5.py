"""Temperature in C and rain in mm for each report, from ERA5 and ERA5-Land downloads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, counted, listing
from undue.files.era5_grids import COAST_KM, VARIABLES, Sample, sample_file
from undue.files.periods import Calendar, Periods
from undue.files.periods.timeline import DAY, Days
from undue.files.sources import Location
from undue.notes import detail, warning

# ERA5-Land's monthly rain is about half its true value in these months.
FAULTY_MONTHS = (np.datetime64("2022-09"), np.datetime64("2024-02"))
_HOUR = np.timedelta64(1, "h")
_COMPLETE = 0.99  # of a period's hours: a download stops one hour short of the end of its last day


def climate_at(
    paths: Iterable[Location],
    places: pd.DataFrame,
    place: Ints,
    periods: Periods,
    roles: Sequence[str],
    notes: list[str],
) -> dict[str, Floats]:
    """For each of `roles` that the files hold, a value for each report; NaN where there is none.

    `places` has the columns lon and lat, and `place` is each report's row in it, or -1.
    """
    samples = [sample for path in paths for sample in sample_file(path, places, roles)]
    found = {}
    for role in roles:
        if own := [sample for sample in samples if sample.role == role]:
            _check_reach(own, places, notes)
            found[role] = _for_reports(_nearest_points(own), place, periods, notes)
        else:
            notes.append(f"The ERA5 files hold no {role} ({VARIABLES[role][0]!r}).")
    return found


def _check_reach(samples: list[Sample], places: pd.DataFrame, notes: list[str]) -> None:
    def named(which: Bools) -> str:
        return listing(f"{name} (lon {lon:g}, lat {lat:g})" for name, lon, lat in places[which].itertuples())

    if (outside := ~np.any([sample.inside for sample in samples], axis=0)).any():
        raise InputError(
            f"Outside the grid of {samples[0].title}, which covers {samples[0].extent}: {named(outside)}. "
            "Check that longitude and latitude are not swapped, download a larger area, or use --exclude."
        )
    moved = np.min([sample.moved_km for sample in samples], axis=0)
    if np.isinf(moved).any():
        raise InputError(
            f"In the sea, more than {COAST_KM} km from any land cell of {samples[0].title}: "
            f"{named(np.isinf(moved))}. Check the coordinates, or use ERA5 in place of ERA5-Land."
        )
    if moved.any():
        where = listing(f"{name} ({km:.0f} km)" for name, km in zip(places.index, moved, strict=True) if km)
        note = detail(f"ERA5-Land has no values over the sea, so the nearest land cell was used: {where}.")
        if note not in notes:
            notes.append(note)


def _nearest_points(samples: list[Sample]) -> list[Sample]:
    """Of the files that hold one cell of the same product, only the nearest serves each place."""
    kept = []
    for sample in samples:
        if sample.point_km is not None:
            rivals = [s.point_km for s in samples if s.point_km is not None and s.land == sample.land]
            farther = sample.point_km > np.min(rivals, axis=0)
            sample = replace(sample, values=sample.values * np.where(farther, np.nan, 1))
        kept.append(sample)
    return kept


def _for_reports(samples: list[Sample], place: Ints, periods: Periods, notes: list[str]) -> Floats:
    role, calendar = samples[0].role, periods.calendar
    tables = []
    if monthly := [sample for sample in samples if not sample.hourly]:
        tables.append(_from_monthly(monthly, calendar))
    # A month's last hour of rain is in the next month's file, so hours are joined before they are summed.
    for accumulated in (False, True):
        if hours := [s.values for s in samples if s.hourly and _accumulates(s) == accumulated]:
            tables.append(_from_hourly(_first_of(hours), role, accumulated, calendar))
    means = _first_of(tables).to_numpy()
    # From kelvin; and from metres a day.
    table = means - 273.15 if role == "temperature" else 1000 * calendar.days[:, None] * means.clip(min=0)
    values = np.pad(table, (0, 1), constant_values=np.nan)[periods.positions, place]

    lacking = np.isnan(values) & (place >= 0)
    faulty = lacking & _meet_faulty_months(calendar.start, calendar.end)[periods.positions]
    faulty &= role == "rainfall" and any(sample.land and not sample.hourly for sample in samples)
    if faulty.any():
        note = (
            "ERA5-Land's monthly rain is about half its true value from September 2022 to February 2024, so "
            f"{counted(int(faulty.sum()), 'report')} got no rain. To fill them, add an ERA5 file with --era5."
        )
        notes.append(warning(note))
    if (uncovered := lacking & ~faulty).any():
        times = [time for sample in samples for time in sample.values.index[[0, -1]]]
        covered = f"{min(times):%Y-%m} to {max(times):%Y-%m}"
        if (uncovered == (place >= 0)).all():
            raise InputError(
                f"The ERA5 {role} covers {covered}, and the reports run from {calendar.start[0]} to "
                f"{calendar.end[-1]}. Download the whole periods of the reports."
            )
        notes.append(
            f"The ERA5 {role} covers {covered}, which leaves {counted(int(uncovered.sum()), 'report')} "
            f"without it ({listing(calendar.names[np.unique(periods.positions[uncovered])], 3)})."
        )
    return values


def _meet_faulty_months(start: Days, end: Days) -> Bools:
    return (end.astype("M8[M]") >= FAULTY_MONTHS[0]) & (start.astype("M8[M]") <= FAULTY_MONTHS[1])


def _first_of(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One table in time order. Where files overlap, the earlier file wins."""
    return pd.concat(tables).groupby(level=0).first()


def _from_monthly(samples: list[Sample], calendar: Calendar) -> pd.DataFrame:
    """Each period's daily mean, where each of its days has the mean of its Gregorian month."""
    if calendar.frequency == "weekly":
        raise InputError(f"{samples[0].title} is monthly, but the reports are weekly. Download hourly data.")
    table = _first_of([_sound_months(sample) for sample in samples])
    first, last = (days.astype("M8[M]") for days in (calendar.start, calendar.end))
    total = np.zeros((len(first), table.shape[1]))
    for step in range((last - first).max().astype(int) + 1):
        month = first + np.timedelta64(step, "M")
        following = np.minimum(month + np.timedelta64(1, "M"), calendar.end + DAY)
        days = ((following - np.maximum(month, calendar.start)) / DAY)[:, None]
        total += np.where(days > 0, days * table.reindex(month.astype(np.int64)).to_numpy(), 0)
    return pd.DataFrame(total / calendar.days[:, None])


def _sound_months(sample: Sample) -> pd.DataFrame:
    """By months since 1970, without ERA5-Land's faulty rain."""
    times = sample.values.index.to_numpy()
    faulty = _meet_faulty_months(times, times)
    table = sample.values.set_axis(times.astype("M8[M]").astype(np.int64))
    return table[~faulty] if sample.land and sample.role == "rainfall" else table


def _accumulates(sample: Sample) -> bool:
    """Hourly ERA5-Land gives the rain since midnight, which only ever falls at 01:00."""
    if sample.role != "rainfall":
        return False
    steps = sample.values.diff()[sample.values.index.hour != 1].to_numpy()
    return bool(-np.nansum(steps[steps < 0]) < 0.05 * np.nansum(steps[steps > 0]))


def _from_hourly(hours: pd.DataFrame, role: str, accumulated: bool, calendar: Calendar) -> pd.DataFrame:
    """Each period's mean temperature, or its mean rain in a day."""
    hours = hours.asfreq("h")
    if accumulated:
        hours = hours.diff().mask(np.broadcast_to((hours.index.hour == 1)[:, None], hours.shape), hours)
    # Rain is stamped at the end of the hour in which it fell.
    starts = hours.index.to_numpy() - _HOUR if role == "rainfall" else hours.index.to_numpy()
    days = starts.astype("M8[D]")
    period = np.searchsorted(calendar.start, days, side="right") - 1
    groups = hours.groupby(np.where(days <= calendar.end[period], period, -1))
    means, counts = (table.reindex(range(len(calendar.days))) for table in (groups.mean(), groups.count()))
    means = means.where(counts.div(24 * calendar.days, axis=0) >= _COMPLETE)
    return 24 * means if role == "rainfall" else means
