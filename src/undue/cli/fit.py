"""`undue fit`: a file and a formula in, a verdict and tables out."""

from pathlib import Path
from typing import Any

import click

from undue.cli import follow_up, paper
from undue.cli.options import (
    DASK,
    JSON,
    NO_REPORT,
    OUT,
    READING,
    WHERE,
    Command,
    chosen,
    switch,
    value,
    values,
)
from undue.errors import InputError
from undue.family_names import family_choices

ARGUMENTS = [
    click.Argument(["file"], help="A table, a folder of Parquet files, or - for standard input."),
    click.Argument(["formula"], help='As in R: "y ~ log(x) + C(group)".'),
]
# The flags that `undue.diagnose` takes under the same names.
MODEL = [
    value("--family", "NAME", f"{family_choices()}.", default="gaussian"),
    value("--link", "NAME", "Another link than R's default, such as log or probit."),
    value("--weights", "COL", "Prior weights."),
    value("--offset", "COL", "Added to the linear predictor."),
    value("--exposure", "COL", "Population or time at risk; its log is an offset."),
    value("--trials", "COL", "Binomial trials; the response counts successes."),
    value("--k", "NUMBER", "Fix the negative binomial's k, else estimated.", type=float),
    value("--zero", "TERMS", "Zero-inflate the counts, by these predictors or 1."),
    value("--hurdle", "TERMS", "A hurdle at zero, by these predictors or 1."),
    switch("--reml/--no-reml", "Fit a Gaussian mixed model by REML, the default, or else by ML.", True),
    value("--errors", "KIND", "Standard errors: classical, HC0 to HC3, or jackknife with --cluster."),
    values("--cluster", "COL", "Cluster the standard errors. Repeatable."),
    value("--sampling-weights", "COL", "A survey's weights, with its errors."),
    value("--strata", "COL", "A survey's strata."),
    values("--focus", "TERM", "A term that your question is about. Repeatable."),
    value("--method", "exact|top|one-step", "Exact deletion of every row, of the top rows, or of none."),
    value("--cutoffs", "RULES", 'textbook, r, or changes such as "cooks_d=1".', default="textbook"),
    WHERE,
    *DASK,
]
IDS = values("--id", "COL", "Name rows by this column. Repeatable.")
BY = values("--by", "COL", "Fit one model per group. Repeatable.")
RESULTS = [
    OUT,
    switch("--exponentiate", "Give ratios with intervals, such as odds ratios."),
    JSON,
    NO_REPORT,
]
FOR_A_FOLDER = {*(flag.name for flag in (*ARGUMENTS, *MODEL, IDS, *RESULTS)), "check", "level"}


def fit(file: str, formula: str, **flags: Any) -> None:
    """Fit a regression and name the rows that sway it."""
    import undue
    from undue.files.tables import read_table
    from undue.model.ratios import check_ratios
    from undue.show.words.ratios import ratios
    from undue.show.words.verdict import laid_out, sections

    context, partitioned = click.get_current_context(), Path(file).is_dir()
    if partitioned:
        _refuse_flags_for_a_file(context)
    folder = None
    if flags["out"] is not None:
        from undue.cli.fit_files import checked_folder, write_results

        folder = checked_folder(file, flags, partitioned)
    data = file if partitioned else read_table(file, **chosen(flags, READING))
    result = undue.diagnose(formula, data, by=flags["by"], ids=flags["id"], **chosen(flags, MODEL))
    context.call_on_close(result.close)
    check_ratios(result.outline, flags["exponentiate"])

    if folder is None:
        found = follow_up.follow_up(result, flags)
        pointer = "--out DIR writes every row's measures" + ("." if flags["no_report"] else " and a report.")
    else:
        found = write_results(result, folder, flags)
        pointer = " ".join([f"Every row's measures are in {folder}.", *found.written])
        if not flags["no_report"]:
            pointer += " Start with report.html."
    if flags["exponentiate"]:
        found.sections.insert(0, ratios(result, flags["level"]))
    if flags["json"]:
        from undue.files.writing import to_json

        click.echo(to_json(found.summary))
    else:
        verdict = sections(result, found.summary, found.sections, pointer, found.mixed)
        click.echo(found.summary.get("paper") or laid_out(verdict))


def _refuse_flags_for_a_file(context: click.Context) -> None:
    for flag in context.command.params:
        typed = context.get_parameter_source(flag.name) == click.ParameterSource.COMMANDLINE
        if typed and flag.name not in FOR_A_FOLDER:
            raise InputError(f"{flag.opts[0]} needs a single file, and cannot be used on a folder of them.")


COMMAND = Command(
    fit,
    ARGUMENTS,
    {
        "The model": [*MODEL, BY, IDS],
        "From a flag to a decision": follow_up.FLAGS,
        "For a paper": [paper.FORM, *paper.TABLE],
        "Reading the file": READING,
        "The results": RESULTS,
    },
)
