"""`undue fit`: a file and a formula in, a verdict and tables out."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from undue.cli import options

if TYPE_CHECKING:
    import pandas as pd

RESULTS = ("rows.csv", "coefficients.csv", "models.csv", "summary.json")


def _flag(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def fit(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table: CSV, Excel, Parquet; - for standard input.")
    ],
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='As in R: "y ~ log(x) + C(group)".')],
    family: Annotated[
        str, _flag("NAME", "gaussian, poisson, negbin, binomial, gamma, quasipoisson or quasibinomial.")
    ] = "gaussian",
    link: Annotated[
        str | None, _flag("NAME", "Another link than R's default, such as log or probit.")
    ] = None,
    weights: Annotated[str | None, _flag("COL", "Prior weights.")] = None,
    offset: Annotated[str | None, _flag("COL", "Added to the linear predictor.")] = None,
    exposure: Annotated[str | None, _flag("COL", "Population or time at risk; its log is an offset.")] = None,
    trials: Annotated[str | None, _flag("COL", "Binomial trials; the response counts successes.")] = None,
    k: Annotated[
        float | None, _flag("NUMBER", "Fix the negative binomial's k, else estimated.", "--k")
    ] = None,
    by: Annotated[list[str] | None, _flag("COL", "Fit one model per group. Repeatable.")] = None,
    method: Annotated[str, _flag("exact|one-step", "Exact deletion, or R's approximation.")] = "exact",
    cutoffs: Annotated[str, _flag("RULES", 'textbook, r, or changes such as "cooks_d=1".')] = "textbook",
    ids: Annotated[list[str] | None, _flag("COL", "Name rows by this column. Repeatable.", "--id")] = None,
    where: options.Where = None,
    sheet: options.Sheet = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    out: Annotated[str | None, _flag("DIR", "Write the results to this folder.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON, for scripts.")] = False,
) -> None:
    """Fit a regression and name the rows that sway it."""
    from undue.engine.families import family_of
    from undue.files.tables import find_column, read_table, select_rows
    from undue.files.writing import check_output, to_json, write_results
    from undue.model.diagnose import formula_design
    from undue.model.diagnostics import Diagnostics
    from undue.model.overview import beside, model_table, overview
    from undue.show.verdict import fit_verdict

    if out is not None:
        check_output(out, RESULTS, [file])
    distribution = family_of(family, link)
    given = {"weights": weights, "offset": offset, "exposure": exposure, "trials": trials}
    frame = read_table(file, sheet=sheet, delimiter=delimiter, decimal=decimal, header_row=header_row)
    frame = select_rows(frame, where)
    id_columns = list(dict.fromkeys(find_column(frame, name) for name in ids or ()))
    numbers = frame.index.to_frame(name="row")
    frame = _labelled(frame, id_columns)
    design = formula_design(formula, frame, distribution, given, k=k, by=by, reserved=id_columns)
    result = Diagnostics(design, method, cutoffs)

    by_columns = [] if design.by is None else list(design.by.columns)
    id_columns = [name for name in id_columns if name not in by_columns]
    summary = overview(result, _row_names(numbers, frame[[*id_columns, *by_columns]]))
    findings: list[str] = []  # further sections of the verdict
    files: dict[str, Any] = {"summary.json": summary}

    if out is not None:
        files["rows.csv"] = beside(_row_names(numbers, frame[id_columns]), result.rows())
        files["coefficients.csv"] = result.coefficients()
        if by_columns:
            files["models.csv"] = model_table(result, summary)
        write_results(out, files, [file], stale=RESULTS)
    typer.echo(to_json(summary) if json else fit_verdict(summary, findings, out))


def _row_names(numbers: "pd.DataFrame", names: "pd.DataFrame") -> "pd.DataFrame":
    """`row`, which counts the file's data rows from 1, then the user's own names for each."""
    from undue.model.overview import beside

    both = beside(names, numbers)
    return both[["row", *both.columns[:-1]]]


def _labelled(frame: "pd.DataFrame", ids: Sequence[Hashable]) -> "pd.DataFrame":
    """The table with its IDs as row labels. A blank or repeated ID gains the row's number, to be unique."""
    import pandas as pd

    from undue.model.formula.values import level_name

    if not ids:
        return frame
    if (
        len(ids) == 1
        and frame[ids[0]].dtype.kind in "iO"
        and frame[ids[0]].notna().all()
        and frame[ids[0]].is_unique
    ):
        return frame.set_axis(pd.Index(frame[ids[0]].array))
    labels = pd.Series("", frame.index)
    for name in ids:
        codes, distinct = pd.factorize(frame[name])
        labels += pd.Series([*(f" {level_name(value)}" for value in distinct.tolist()), ""]).array.take(codes)
    unclear = labels.duplicated(keep=False) | (labels == "")
    labels[unclear] += " #" + frame.index[unclear].astype(str)
    return frame.set_axis(pd.Index(labels.str.strip()))
