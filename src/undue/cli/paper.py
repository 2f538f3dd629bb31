"""`undue fit --paper`: the comparison as a table and a paragraph, in place of the verdict."""

from typing import TYPE_CHECKING, Any

from undue.cli.options import Flags, chosen, switch, value, values
from undue.errors import InputError, unknown

if TYPE_CHECKING:
    from undue.analysis.compare import Comparison

FORMS = "latex", "markdown"
FORM = value("--paper", "latex|markdown", "Print the comparison's table and paragraph.")
TABLE = [
    switch("--intervals", "Intervals in place of standard errors."),
    value("--digits", "N", "The digits of the standard errors; by default 3.", type=int),
    values("--terms", "TERM", "A term for the table. Repeatable."),
    values("--labels", "NAME=TEXT", "A better name in the table. Repeatable."),
]


def table_options(flags: Flags) -> dict[str, Any]:
    every = chosen(flags, TABLE)
    options = {name: given for name, given in every.items() if given is not None and given is not False}
    if flags["paper"] is None and options:
        raise InputError(f"--{next(iter(options))} belongs with --paper latex or --paper markdown.")
    if flags["paper"] not in (None, *FORMS):
        raise unknown("form for --paper", flags["paper"], FORMS)
    if bare := [text for text in options.get("labels", ()) if "=" not in text]:
        raise InputError(f"--labels {bare[0]} has no '='. Give NAME=TEXT, such as 'dist=Distance'.")
    return options | {"labels": dict(text.rsplit("=", 1) for text in options.get("labels", ()))}


def paper_text(found: "Comparison", flags: Flags) -> str:
    from undue.show.markup import latex_text, markdown_text

    write, escape = (
        (found.to_latex, latex_text) if flags["paper"] == "latex" else (found.to_markdown, markdown_text)
    )
    ratios = {"exponentiate": flags["exponentiate"]}
    return f"{write(**table_options(flags), **ratios)}\n{escape(found.paragraph(**ratios))}"
