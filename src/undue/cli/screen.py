"""`undue screen`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from undue.cli.options import DASK, JSON, NO_REPORT, OUT, READING, WHERE, Command, switch, value, values
from undue.cli.streams import tell
from undue.errors import InputError, unknown

if TYPE_CHECKING:
    from undue.cli.screen_files import Extras
    from undue.files.writing import Content, ResultFolder
    from undue.surveillance.screening import Screening

FIGURE_FORMATS = ("pdf", "svg", "png")

FILES = click.Argument(
    ["files"],
    nargs=-1,
    required=True,
    metavar="FILE...",
    help="Tables of reports or DHIS2 downloads; - reads standard input.",
)
COLUMNS = [
    value("--unit", "COL", "The facility or district that reports."),
    values("--time", "COL", "The week, month or quarter. Give it twice for a year and a month."),
    values("--cases", "COL", 'The count to screen; "A + B" is a sum. Repeatable.'),
    value("--population", "COL", "The population served."),
    value("--temperature", "COL", "The mean temperature."),
    value("--rainfall", "COL", "The total rain."),
    values("--covariates", "COL", "Another predictor. Repeatable."),
    value("--region", "COL", "The unit's region."),
    value("--quality", "COL", "Yes for units with known reporting problems."),
    value("--lon", "COL", "The unit's longitude."),
    value("--lat", "COL", "The unit's latitude."),
]
SCREENING = [
    switch("--influence/--no-influence", "Run the five stages, or skip them for a quick round.", True),
    values("--rule", "TEXT", 'A condition such as "confirmed <= tested". Repeatable.'),
    value("--false-alarms", "P", "The share of correct reports listed by chance.", default=0.01),
    switch("--pooled", "One model for all units, for short panels."),
    switch("--spatial", "Add the neighbours' lagged incidence to each model."),
    value("--difference", "auto|never|always", "When to difference a covariate.", default="auto"),
    value("--blank", "missing|zero", "What a blank count means.", default="missing"),
    value("--level", "P", "The level of the critical values.", default=0.05),
    value("--wet-season", "FIRST-LAST", "Its months, as in 11-4; else found from rain or cases."),
    value(
        "--since",
        "PERIOD|last",
        "List from this period on; last is the newest, with open and late lines.",
    ),
    values("--answers", "FILE", "Answered workbooks or findings, or a folder of them. Repeatable."),
    value("--seed", "N", "Seeds the folds and permutation tests.", default=0),
    *DASK,
]
INPUT = [
    values("--units", "FILE", "A table of population, region, coordinates or quality by unit. Repeatable."),
    values("--era5", "FILE", "An ERA5 download (.nc or .zip) of temperature or rain. Repeatable."),
    values("--exclude", "UNIT", "Leave a unit out, such as a total. Repeatable; * matches any text."),
    WHERE,
    value("--date-order", "dmy|mdy", "Day or month first, where 01/02/2024 could be either."),
    value("--calendar", "gregorian|ethiopian|nepali", "The periods' calendar, where no month name tells."),
    switch("--accept-cut", "Go on with an Excel download that DHIS2 cut at 256 columns."),
    *READING,
]
RESULTS = [
    OUT,
    value("--split-by", "region", "Write each region's Excel workbook and report."),
    switch("--adjusted", "Write adjusted.csv: each count, its adjusted value and why."),
    value("--figures", "pdf|svg|png", "Write the paper's table and figures."),
    JSON,
    NO_REPORT,
]


def screen(
    files: tuple[str, ...],
    out: str | None,
    split_by: str | None,
    adjusted: bool,
    figures: str | None,
    json: bool,
    no_report: bool,
    **choices: Any,  # the arguments of `undue.screen`
) -> None:
    """Screen case counts by week, month or quarter: which look wrong, and which steer the models."""
    from undue.cli.screen_files import Extras, checked_folder, kept_answers
    from undue.surveillance import pipeline

    _check_extras(out, choices["influence"], adjusted, split_by, figures)
    extras = Extras(not no_report, adjusted, split_by is not None, figures and figures.lower())
    inputs = [*files, *(choices["units"] or ()), *(choices["era5"] or ())]
    folder = None if out is None else checked_folder(out, extras, choices["influence"], inputs)
    if folder is not None:
        choices["answers"] = [*kept_answers(folder), *(choices["answers"] or ())]
    deliver(pipeline.screen(list(files), **choices), folder, extras, json)


def _check_extras(
    out: str | None, influence: bool, adjusted: bool, split_by: str | None, figures: str | None
) -> None:
    for flag, given in (("--adjusted", adjusted), ("--split-by", split_by), ("--figures", figures)):
        if given and out is None:
            raise InputError(f"{flag} writes files. Add --out DIR.")
    if split_by is not None and split_by.lower() != "region":
        raise InputError(
            f"--split-by is {split_by!r}. Give --split-by region, and name its column with --region."
        )
    if figures is not None and figures.lower() not in FIGURE_FORMATS:
        raise unknown("format of figures", figures, FIGURE_FORMATS)
    if figures and not influence:
        raise InputError("--figures draws the five stages, which --no-influence skips. Leave out one.")


def deliver(
    result: "Screening",
    folder: "ResultFolder | None",
    extras: "Extras",
    json: bool,
    examples: "Mapping[str, Content] | None" = None,
) -> None:
    """Write the results and any example data, then print the verdict."""
    from undue.cli.screen_files import write_results
    from undue.display import as_text
    from undue.files.writing import to_json

    closing = "Add --out DIR for the full list and every table."
    if folder is not None:
        write_results(result, folder, extras, examples or {})
        tell(*folder.notes)
        first = "findings.csv or report.html" if extras.report else "findings.csv"
        closing = f"The results are in {folder}. Start with {first}."
    if folder is not None and extras.workbooks:
        closing += " Send each region its file from the folder workbooks, and read them back with --answers."
        if extras.report:
            closing += " Each has a report of its own in the folder pages."
    click.echo(to_json(result.summary()) if json else as_text([*result.blocks(), closing]))


COMMAND = Command(
    screen,
    [FILES],
    {"The columns": COLUMNS, "The screening": SCREENING, "Reading the files": INPUT, "The results": RESULTS},
)
