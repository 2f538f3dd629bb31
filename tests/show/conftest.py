from dataclasses import replace

import pytest

import undue
from undue.surveillance.simulate import COLUMNS, simulate

AWKWARD = ["<b>x</b>", "</script>", r"$\x$", "=1+1", "<!--", '"><img src=x>', "_hidden", "ማዕከል {{ 7*7 }}"]


@pytest.fixture(scope="session")
def awkward():
    """Labels that a page, a plot or a spreadsheet might take for something other than text."""
    return AWKWARD


@pytest.fixture(scope="session")
def hills():
    return undue.diagnose("time ~ dist + climb", undue.example("hills"))


@pytest.fixture(scope="session")
def ships():
    return undue.diagnose(
        "incidents ~ type + year", undue.example("ships"), family="poisson", exposure="service"
    )


@pytest.fixture(scope="session")
def reports():
    """Four years of simulated reports, whose first units and regions have awkward names."""
    table = simulate().table
    table = table[table["month"] < "2016"]
    renamed = {
        name: dict(zip(table[name].unique(), AWKWARD, strict=False)) for name in ("facility", "region")
    }
    return table.replace(renamed)


@pytest.fixture(scope="session")
def screening(reports):
    return replace(undue.screen(reports, **COLUMNS), simulated=True)
