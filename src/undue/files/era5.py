"""Temperature in C and rain in mm for each report, from ERA5 and ERA5-Land downloads."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.errors import InputError, counted, listing
from undue.files.era5_grids import COAST_KM, VARIABLES, Sample, sample_file
from undue.files.periods import Periods
from undue.files.sources import Location

# ERA5-Land's monthly rain is about half its true value in these months.
FAULTY_MONTHS = (np.datetime64("2022-09"), np.datetime64("2024-02"))
_HOUR = pd.Timedelta(hours=1)
_COMPLETE = 0.99  # of a period's hours: a download stops one hour short of the end of its last day


def climate_at(
    paths: Iterable[Location],
    places: pd.DataFrame,
    place: NDArray[np.intp],
    periods: Periods,
    roles: Sequence[str],
    notes: list[str],
) -> dict[str, NDArray[np.float64]]:
    """For each of `roles` that the files hold, a value for each report; NaN where there is none.

    `places` has the columns lon and lat, and `place` is each report's row in it, or -1.
    """
    samples = [sample for path in paths for sample in sample_file(path, places, roles)]
    found = {}
    for role in roles:
        if own := [sample for sample in samples if sample.role == role]:
            _check_reach(own, places, notes)
            found[role] = _for_reports(own, place, periods, notes)
        else:
            notes.append(f"The ERA5 files hold no {role} ({VARIABLES[role][0]!r}).")
    return found


def _check_reach(samples: list[Sample], places: pd.DataFrame, notes: list[str]) -> None:
    def named(which: NDArray[np.bool_]) -> str:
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
        note = f"ERA5-Land has no values over the sea, so the nearest land cell was used: {where}."
        if note not in notes:
            notes.append(note)


def _for_reports(
    samples: list[Sample], place: NDArray[np.intp], periods: Periods, notes: list[str]
) -> NDArray[np.float64]:
    role = samples[0].role
    tables = [_from_monthly(sample, periods) for sample in samples if not sample.hourly]
    # A month's last hour of rain is in the next month's file, so hours are joined before they are summed.
    for accumulated in (False, True):
        if hours := [s.values for s in samples if s.hourly and _accumulates(s) == accumulated]:
            tables.append(_from_hourly(_first_of(hours), role, accumulated, periods))
    table = _first_of(tables)
    row = table.index.get_indexer(periods.first_days.astype("M8[ns]"))
    values = np.pad(table.to_numpy(), (0, 1), constant_values=np.nan)[row, place]

    lacking = np.isnan(values) & (place >= 0)
    month = periods.first_days.astype("M8[M]")
    faulty = lacking & (month >= FAULTY_MONTHS[0]) & (month <= FAULTY_MONTHS[1])
    faulty &= role == "rainfall" and any(sample.land and not sample.hourly for sample in samples)
    if faulty.any():
        notes.append(
            "ERA5-Land's monthly rain is about half its true value from September 2022 to February 2024, so "
            f"{counted(int(faulty.sum()), 'report')} got no rain. To fill them, add an ERA5 file with --era5."
        )
    if (uncovered := lacking & ~faulty).any():
        covered = (
            f"{table.index.min():%Y-%m} to {table.index.max():%Y-%m}" if len(table) else "no whole period"
        )
        if (uncovered == (place >= 0)).all():
            span = np.sort(periods.labels)
            raise InputError(
                f"The ERA5 {role} covers {covered}, and the reports run from {span[0]} to {span[-1]}. "
                "Download the periods of the reports."
            )
        notes.append(
            f"The ERA5 {role} covers {covered}, which leaves {counted(int(uncovered.sum()), 'report')} "
            f"without it ({listing(np.unique(periods.labels[uncovered]), 3)})."
        )
    return values


def _first_of(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One table in time order. Where files overlap, the earlier file wins."""
    return pd.concat(tables).groupby(level=0).first()


def _from_monthly(sample: Sample, periods: Periods) -> pd.DataFrame:
    if periods.frequency != "monthly":
        raise InputError(f"{sample.title} is monthly, but the reports are weekly. Download hourly data.")
    months = sample.values.index.to_numpy().astype("M8[M]")
    table = sample.values.set_axis(pd.DatetimeIndex(months.astype("M8[ns]")))
    if sample.role == "temperature":
        return table - 273.15
    rain = table.clip(lower=0).mul(1000 * table.index.days_in_month.to_numpy(), axis=0)  # from metres a day
    if sample.land:
        rain.loc[(months >= FAULTY_MONTHS[0]) & (months <= FAULTY_MONTHS[1])] = np.nan
    return rain


def _accumulates(sample: Sample) -> bool:
    """Hourly ERA5-Land gives the rain since midnight, which only ever falls at 01:00."""
    if sample.role != "rainfall":
        return False
    steps = sample.values.diff()[sample.values.index.hour != 1].to_numpy()
    return bool(-np.nansum(steps[steps < 0]) < 0.05 * np.nansum(steps[steps > 0]))


def _from_hourly(hours: pd.DataFrame, role: str, accumulated: bool, periods: Periods) -> pd.DataFrame:
    hours = hours.asfreq("h")
    if accumulated:
        hours = hours.diff().mask(np.broadcast_to((hours.index.hour == 1)[:, None], hours.shape), hours)
    # Rain is stamped at the end of the hour in which it fell.
    starts = hours.index - _HOUR if role == "rainfall" else hours.index
    spans = starts.to_period("M" if periods.frequency == "monthly" else "W")
    groups = hours.groupby(spans)
    means = groups.mean()
    length = (((means.index + 1).start_time - means.index.start_time) / _HOUR).to_numpy()
    means = means.where(groups.count().div(length, axis=0) >= _COMPLETE)
    table = means - 273.15 if role == "temperature" else means.clip(lower=0).mul(1000 * length, axis=0)
    return table.set_axis(means.index.start_time.as_unit("ns")).dropna(how="all")
