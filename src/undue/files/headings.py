"""The usual headings of each kind of column, best first, as `keyword` spells them."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

import pandas as pd

from undue.errors import listing
from undue.files.names import keyword
from undue.files.periods import is_period
from undue.files.tables import find_column

UNIT_ID = ("organisationunitid", "orgunitid", "orgunituid")
OWN_ID = ("unitid", "facilityid", "facilityuid")  # in a table that is not DHIS2's
UNIT_CODE = ("organisationunitcode", "orgunitcode")
DHIS2_UNIT = (
    *("organisationunitname", "orgunitname", "organisationunit", "organizationunit", "orgunit", "ou"),
    *("organisationunitperiod", *UNIT_CODE, *UNIT_ID),
)
UNIT = (
    *(*DHIS2_UNIT, "unit", "facility", "facilityname", "healthfacility"),
    *("unidadesanitaria", "formationsanitaire", "location", "site", "clinic"),
)
_AREAS = (  # from the largest
    *("country", "pais", "pays", "adm0", "admin0", "region", "regiao", "state", "estado", "province"),
    *("provincia", "department", "departamento", "adm1", "admin1", "zone", "county", "district", "distrito"),
    *("lga", "woreda", "adm2", "admin2", "subcounty", "municipality", "municipio", "adm3", "admin3"),
)
AREA = tuple(area + ending for area in _AREAS for ending in ("name", ""))
BREAKDOWN = ("categoryoptioncombo", "attributeoptioncombo", "categoryoptioncomboid", "attributeoptioncomboid")
CATEGORY = (
    *BREAKDOWN,
    *("categoryoptioncomboname", "age", "agegroup", "ageband", "sex", "gender", "sexo", "sexe"),
)
DHIS2_PERIOD = ("periodid", "periodcode", "periodname", "periodorganisationunit")
PERIOD = (*DHIS2_PERIOD, "period", "pe", "timeperiod", "yearmonth", "periodo", "periode")
DATE = ("date", "time", "fecha", "weekstart", "weekstartdate", "weekending", "weekenddate")
START = ("startdate", "start", "enddate")  # of a report if the table has cases, but else of a unit
QUARTER = ("quarter", "trimestre")
YEAR = ("year", "ano", "annee", "yr", "epiyear", "isoyear", "mmwryear", "cdcyear")
_MONTH = ("month", "mes", "mois")
_WEEK = ("week", "epiweek", "isoweek", "yearweek", "semana", "semaine", "mmwrweek", "cdcweek")
WITHIN_YEAR = (*_MONTH, *_WEEK)
ELEMENT = ("dataname", "dataelementname", "dataelement", "data", "dx", "datacode", "dataid", "indicator")
CASES = ("cases", "casos", "cas", "diseasecases", "malariacases", "confirmedcases")
REGION = ("region", "subregion", "regiao", "zone", "province", "provincia", "district", "distrito")
QUALITY = ("quality", "qualityflag", "qualityproblem", "qualityissue", "poorquality", "dataquality")
LON = ("lon", "longitude", "long", "lng", "x")
LAT = ("lat", "latitude", "y")
POINT = ("coordinates", "geometry")


def usual(frame: pd.DataFrame, headings: Iterable[str]) -> Hashable | None:
    """The column with the first of `headings` that the table has and has filled in."""
    return next(every(frame, headings), None)


def every(frame: pd.DataFrame, headings: Iterable[str]) -> Iterator[Hashable]:
    """The columns with any of `headings` that are filled in, in the order of the headings."""
    labels = {keyword(label): label for label in reversed(frame.columns.tolist())}
    found = (find_column(frame, labels[heading]) for heading in headings if heading in labels)
    return (label for label in found if frame[label].notna().any())


def usual_area(frame: pd.DataFrame) -> Hashable | None:
    """The column of the smallest areas, which are the units where there are no facilities."""
    areas = list(every(frame, AREA))
    return max(reversed(areas), key=lambda label: frame[label].nunique(), default=None)


def usual_element(frame: pd.DataFrame) -> list[Hashable]:
    """The column that names each row's data element; empty if there is none."""
    return list(islice(every(frame, ELEMENT), 1))


def names_of(labels: Iterable[Hashable]) -> str:
    """Headings to choose from, for a message."""
    return listing(map(repr, labels), 100)


def is_dhis2_unit(label: Hashable) -> bool:
    return keyword(label) in DHIS2_UNIT


def period_names(frame: pd.DataFrame) -> pd.Series | None:
    """The column in which DHIS2 names its periods in words, if the table has it."""
    label = usual(frame, ["periodname"])
    return None if label is None else frame[label]


def usual_time(frame: pd.DataFrame) -> list[Hashable]:
    """The column of periods, or the columns of years and of their parts; empty if there is neither."""
    if (period := usual(frame, PERIOD)) is not None:
        return [period]
    year, within, date = usual(frame, YEAR), usual(frame, WITHIN_YEAR), usual(frame, DATE)
    if date is None and usual(frame, CASES) is not None:
        date = usual(frame, START)
    if within is None and date is None:
        within = usual(frame, QUARTER)
    if within is not None:
        if is_period(frame[within].dropna().iloc[0]):
            return [within]
        if year is not None:
            return [year, within]
    return [label for label in (date, within, year) if label is not None][:1]
