"""The series at each place, from the NetCDF files that Copernicus serves now and used to serve."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, import_extra, listing
from undue.files.sources import Location, decoding, describe, existing_file, is_zip, members, reading

COAST_KM = 25
VARIABLES = {"temperature": ("t2m", "K"), "rainfall": ("tp", "m")}
_RENAMES = {"valid_time": "time", "date": "time", "lat": "latitude", "lon": "longitude"}
_KM_PER_DEGREE = 111.2
_VALUES_PER_READ = 20_000_000
_PRODUCTS = "Download the 'monthly averaged reanalysis', or hourly data with all 24 hours."


@dataclass(frozen=True)
class Sample:
    """One variable of one file, in the file's own units."""

    title: str
    role: str
    values: pd.DataFrame  # times by places
    hourly: bool
    land: bool
    extent: str
    inside: Bools
    moved_km: Floats  # to the nearest land cell: 0 on land, infinite if there is none in reach
    point_km: Floats | None  # to the file's one cell; None if it is a grid


def sample_file(source: Location, places: pd.DataFrame, roles: Sequence[str]) -> list[Sample]:
    xarray = import_extra("xarray", "era5")
    import_extra("h5netcdf", "era5")
    path, samples, variables = existing_file(source), [], []
    with reading(source), decoding("NetCDF file"):
        for name, content, start in _parts(path):
            with xarray.open_dataset(content, engine=_engine(start), decode_timedelta=False) as dataset:
                variables += list(dataset.data_vars)
                for role in roles:
                    if VARIABLES[role][0] in dataset:
                        samples.append(_sample(describe(name), role, dataset, places))
        if not any(variable in variables for variable, _ in VARIABLES.values()):
            raise InputError(
                f"it holds {listing(variables)}. Download '2m temperature' and 'total precipitation'."
            )
    return samples


def _parts(path: Path) -> Iterator[tuple[str, Path | io.BytesIO, bytes]]:
    """Copernicus often sends a ZIP of two files, sometimes under a name that ends in .nc."""
    with path.open("rb") as file:
        start = file.read(8)
    if not is_zip(start):
        yield path.name, path, start
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in members(archive) if name.lower().endswith((".nc", ".nc4", ".grib"))]
        if not names:
            raise InputError("the archive holds no NetCDF (.nc) file.")
        for name in names:
            data = archive.read(name)
            yield f"{path.name}/{name}", io.BytesIO(data), data[:8]


def _engine(start: bytes) -> str:
    if not start.startswith((b"CDF", b"\x89HDF")):
        kind = "GRIB" if start.startswith(b"GRIB") else "not NetCDF"
        raise InputError(f"it is {kind}. Choose the format NetCDF when you download it.")
    return "scipy" if start.startswith(b"CDF") else "h5netcdf"


def _sample(title: str, role: str, dataset: Any, places: pd.DataFrame) -> Sample:
    variable, unit = VARIABLES[role]
    field = _standard(dataset[variable])
    if field.attrs.get("units", unit) != unit:
        raise InputError(
            f"{variable} is in {field.attrs['units']!r}, not {unit!r}. Give the file as downloaded."
        )
    lats, lons = (field[name].to_numpy().astype(float) for name in ("latitude", "longitude"))
    step = _step(lats, lons, field.attrs)
    north = np.abs(lats - places["lat"].to_numpy()[:, None])
    east = np.abs((lons - places["lon"].to_numpy()[:, None] + 180) % 360 - 180)
    inside = np.maximum(north.min(axis=1), east.min(axis=1)) <= step / 2 + 1e-4
    rows, columns = north.argmin(axis=1), east.argmin(axis=1)

    def km_to_cells(which: slice) -> Floats:
        """Places by latitudes by longitudes."""
        shrink = np.cos(np.radians(places["lat"].to_numpy()[which, None]))
        return _KM_PER_DEGREE * np.hypot(north[which, :, None], (shrink * east[which])[:, None, :])

    ends = field.isel(time=sorted({0, min(1, field.sizes["time"] - 1), field.sizes["time"] - 1}))
    dry = np.isfinite(_loaded(ends)).sum(axis=0) > 0
    moved = np.where(inside, 0.0, np.inf)
    for at in np.flatnonzero(inside & ~dry[rows, columns]):
        km = np.where(dry, km_to_cells(slice(at, at + 1))[0], np.inf)
        rows[at], columns[at] = np.unravel_index(km.argmin(), km.shape)
        moved[at] = max(km.min(), 1e-6) if km.min() <= COAST_KM else np.inf

    values = pd.DataFrame(_series(field, rows, columns), _times(field)).sort_index()
    values = values.dropna(how="all") if values.notna().to_numpy().any() else values
    values.loc[:, np.isinf(moved)] = np.nan
    hourly = _is_hourly(values.index, field.attrs, str(dataset.attrs.get("history", "")))
    land = step < 0.2 or not dry.all() or "era5land" in title.lower().replace("-", "").replace("_", "")
    extent = f"lon {lons.min():g} to {lons.max():g} and lat {lats.min():g} to {lats.max():g}"
    point_km = km_to_cells(slice(None))[:, 0, 0] if dry.size == 1 else None
    return Sample(title, role, values, hourly, land, extent, inside, moved, point_km)


def _standard(field: Any) -> Any:
    """The dimensions time, latitude and longitude, after expver if there is one, still unread."""
    renames = {old: new for old, new in _RENAMES.items() if old in field.dims}
    field = field.drop_vars([new for new in renames.values() if new in field.coords]).rename(renames)
    wanted = ("expver", "time", "latitude", "longitude")
    field = field.squeeze([name for name, size in field.sizes.items() if size == 1 and name not in wanted])
    if extra := [name for name in field.dims if name not in wanted]:
        raise InputError(
            f"it has the extra dimension {extra[0]!r}, as an ensemble or forecast does. {_PRODUCTS}"
        )
    if lacking := [name for name in wanted[1:] if name not in field.coords]:
        raise InputError(f"it has no {lacking[0]}. Give the file as downloaded.")
    field = field.expand_dims([name for name in wanted[1:] if name not in field.dims])
    return field.transpose(*wanted, missing_dims="ignore")


def _loaded(field: Any) -> Floats:
    """Times by latitudes by longitudes. Older files keep final and provisional values in two layers."""
    values = field.to_numpy()
    return np.fmax.reduce(values, axis=0) if "expver" in field.dims else values


def _step(lats: Floats, lons: Floats, attributes: dict[str, Any]) -> float:
    """The grid's spacing in degrees. A single cell is 0.25 wide in ERA5 and 0.1 in ERA5-Land."""
    gaps = [float(np.abs(np.diff(axis)).min()) for axis in (lats, lons) if len(axis) > 1]
    return max(gaps) if gaps else float(attributes.get("GRIB_iDirectionIncrementInDegrees") or 0.25)


def _series(field: Any, rows: Ints, columns: Ints) -> Floats:
    """Read only the box around the places, and a part of the times at once."""
    box = field.isel(
        latitude=slice(rows.min(), rows.max() + 1), longitude=slice(columns.min(), columns.max() + 1)
    )
    times = box.sizes["time"]
    step = max(1, _VALUES_PER_READ * times // box.size)
    parts = (_loaded(box.isel(time=slice(start, start + step))) for start in range(0, times, step))
    return np.concatenate(
        [part[:, rows - rows.min(), columns - columns.min()] for part in parts], dtype=float
    )


def _times(field: Any) -> pd.DatetimeIndex:
    stamps = field["time"].to_numpy()
    times = pd.to_datetime(stamps.astype(str), format="%Y%m%d") if stamps.dtype.kind in "iu" else stamps
    return pd.DatetimeIndex(times).as_unit("ns")


def _is_hourly(times: pd.DatetimeIndex, attributes: dict[str, Any], history: str) -> bool:
    """True for every hour and False for monthly means. Other products would give wrong totals."""
    gap = times.to_series().diff().min()
    kind = attributes.get("GRIB_stepType")
    if (times.day == 1).all():
        if kind in ("instant", "accum") and "moda" not in history:
            raise InputError(f"it holds hourly values for only the first day of each month. {_PRODUCTS}")
        if gap < pd.Timedelta(days=28) or '"mnth"' in history or not times.hour.isin([0, 6]).all():
            raise InputError(f"it holds monthly means by hour of day. {_PRODUCTS}")
        return False
    if gap != pd.Timedelta(hours=1) or times.hour.nunique() < 24:
        spacing = "daily values" if gap == pd.Timedelta(days=1) else "values for only some hours or days"
        raise InputError(f"it holds {spacing}. {_PRODUCTS}")
    return True
