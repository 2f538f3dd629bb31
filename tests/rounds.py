"""A simulated panel, and the steps of a monthly round on it."""

import numpy as np
import openpyxl
import pandas as pd

import undue
from undue.cli import main

KEYS = {"unit": "unit", "time": "month", "cases": "cases", "region": "district"}
FLAGS = [word for role, column in KEYS.items() for word in (f"--{role}", column)]
MONTHS = pd.period_range("2021-01", "2024-03", freq="M").astype(str)
PLANTED = {
    ("N1", "2024-01"): 5000,
    ("N2", "2024-01"): 4000,
    ("N3", "2024-01"): 3000,
    ("S1", "2024-01"): 6000,
    ("S2", "2024-01"): np.nan,
    ("S3", "2021-06"): 7000,
}


def reports(until="2024-01", changes=None):
    """Simulated: 24 units of about 200 cases a month, which vary as a fixed sequence does."""
    units = [f"{side}{number}" for side in "NS" for number in range(1, 13)]
    table = pd.MultiIndex.from_product([units, MONTHS], names=["unit", "month"]).to_frame(index=False)
    table["district"] = table["unit"].str[0].map({"N": "North", "S": "South"})
    table["cases"] = 170.0 + table.index**2 * 37 % 61
    for (unit, month), count in (PLANTED | (changes or {})).items():
        table.loc[(table["unit"] == unit) & (table["month"] == month), "cases"] = count
    return table[table["month"] <= until]


def screened(answers=None, table=None, **options):
    table = reports() if table is None else table
    return undue.screen(table, **KEYS, influence=False, answers=answers, **options)


def run(folder, table, *flags):
    table.to_csv(folder / "reports.csv", index=False)
    options = ["--no-influence", "--no-report", "--split-by", "region", "--out", folder / "out", *flags]
    assert main(["screen", str(folder / "reports.csv"), *FLAGS, *map(str, options)]) == 0
    return pd.read_csv(folder / "out" / "findings.csv")


def read_sheet(path):
    return pd.read_excel(path, engine="openpyxl")


def type_into(path, **by_unit):
    book = openpyxl.load_workbook(path)
    headings, *rows = book.active.rows
    for row in rows:
        cells = {heading.value: cell for heading, cell in zip(headings, row, strict=True)}
        for name, value in zip(
            ("answer", "corrected", "comment"), by_unit.pop(cells["unit"].value, ()), strict=False
        ):
            cells[name].value = value
    book.save(path)
    return path.read_bytes()


def units(s):
    return {unit for unit, _ in listed(s.findings())}


def listed(findings):
    """Without the small lines that chance gives."""
    findings = findings[findings["at_stake"].abs() > 100]
    return set(zip(findings["unit"], findings["first"], strict=True))


def answered(**by_unit):
    """The findings, with an answer and a corrected value for these units."""
    found = screened().findings()
    given = pd.DataFrame.from_dict(by_unit, "index", columns=["answer", "corrected"], dtype=object)
    return found[found["at_stake"].abs() > 100].join(given, on="unit")


def adjusted(s, unit, month="2024-01"):
    return s.adjusted().set_index(["unit", "period"])["adjusted"][unit, month]
