"""What is known of each report beside its counts: the unit's ID, region, place, population and climate."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from undue.errors import InputError, counted, listing, unknown
from undue.files.era5 import climate_at
from undue.files.extract import Extract
from undue.files.headings import names_of
from undue.files.layouts import Identity
from undue.files.sources import Location
from undue.files.units import USUAL_ROLES, Target, UnitsFile, join_units


def join_predictors(
    reports: Extract,
    target: Target,
    files: Sequence[UnitsFile],
    named: Mapping[str, Hashable | None],
    era5: list[Location],
    notes: list[str],
) -> dict[str, pd.Series]:
    """A column for each role, with a value for each row of `target`, which starts with those of `reports`."""
    rows = pd.RangeIndex(len(target.codes))
    columns = {"unit": pd.Series(target.units.to_numpy()[target.codes], name=target.heading, dtype=object)}
    columns |= {role: column.reindex(rows) for role, column in reports.roles.items()}
    ids = np.array([reports.identities.get(unit, Identity(unit)).id for unit in target.units], object)
    if pd.notna(ids).any():
        columns["unit_id"] = pd.Series(ids[target.codes], name="unit_id", dtype=object)
    columns |= _from_units_files(files, target, {**named, "unit_id": None}, set(columns), notes)
    for role, name in named.items():
        if name is not None and role not in columns:
            raise unknown(
                "column", name, [*reports.headings, *(label for one in files for label in one.table)]
            )
    columns = {role: columns[role] for role in ("unit", "unit_id", *named) if role in columns}
    if "region" not in columns and reports.region is not None:
        columns["guessed_region"] = reports.region.reindex(rows)
    _pair_coordinates(columns, notes)
    return columns | (_climate(era5, columns, target, notes) if era5 else {})


def _from_units_files(
    files: Sequence[UnitsFile],
    target: Target,
    named: Mapping[str, Hashable | None],
    settled: set[str],
    notes: list[str],
) -> dict[str, pd.Series]:
    """Each units file in turn fills what is still blank."""
    sought = {
        role: name
        for role, name in named.items()
        if role not in settled and (name is not None or role in USUAL_ROLES)
    }
    joined = [join_units(file, target, sought, notes) for file in files]
    columns: dict[str, pd.Series] = {}
    for role, values in (item for found in joined for item in found.items()):
        columns[role] = columns[role].where(columns[role].notna(), values) if role in columns else values
    if all(name is None or role in columns for role, name in sought.items()):  # else the name is at fault
        for file, found in zip(files, joined, strict=True):
            if not found and not file.lists_only_names():
                raise InputError(
                    f"Nothing in {file.title} was used. Name its columns with --population, --region, --lon, "
                    f"--lat, --quality or --covariates: {names_of(file.table)}."
                )
    return columns


def _pair_coordinates(columns: dict[str, pd.Series], notes: list[str]) -> None:
    if ("lon" in columns) != ("lat" in columns):
        given, lacking = ("lon", "lat") if "lon" in columns else ("lat", "lon")
        raise InputError(
            f"Column {columns[given].name!r} gives one coordinate. Name the other with --{lacking}."
        )
    if "lon" in columns:
        lon, lat = columns["lon"], columns["lat"]
        if (null_island := (lon == 0) & (lat == 0)).any():
            notes.append("The coordinates 0, 0 are in the ocean, and were read as missing.")
        unknown_place = null_island | lon.isna() | lat.isna()
        columns["lon"], columns["lat"] = lon.mask(unknown_place), lat.mask(unknown_place)


def _climate(
    paths: list[Location], columns: dict[str, pd.Series], target: Target, notes: list[str]
) -> dict[str, pd.Series]:
    places = pd.DataFrame(
        {role: columns.get(role, np.nan) for role in ("lon", "lat")}, range(len(target.codes))
    )
    places = places.groupby(target.codes).first().set_axis(target.units)
    located = target.wanted & places["lon"].notna().to_numpy()
    if not located.any():
        raise InputError(
            "--era5 needs each unit's coordinates. Give --lon and --lat, or a --units file with them."
        )
    if len(lost := target.units[target.wanted & ~located]):
        notes.append(
            f"No coordinates, and so no ERA5 climate, for {counted(len(lost), 'unit')}: {listing(lost)}."
        )
    place = np.where(located, np.cumsum(located) - 1, -1)[target.codes]
    roles = [role for role in ("temperature", "rainfall") if role not in columns]
    if not roles:
        raise InputError(
            "--temperature and --rainfall already name columns. Leave out one of them, or --era5."
        )
    found = climate_at(paths, places[located], place, target.periods, roles, notes)
    return {role: pd.Series(values, name=role) for role, values in found.items()}
