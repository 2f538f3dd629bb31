"""`undue demo`."""

import shlex
from dataclasses import replace

import click

from undue.cli.options import JSON, NO_REPORT, Command, value
from undue.cli.screen import deliver

TEMPLATE, TRUTH = "simulated.csv", "simulated-truth.csv"

FLAGS = [
    value("--out", "DIR", "Write the input and results here.", default="demo-output"),
    value("--seed", "N", "Seeds the simulation.", type=click.IntRange(min=0), default=0),
    JSON,
    NO_REPORT,
]


def demo(out: str, seed: int, json: bool, no_report: bool) -> None:
    """Screen simulated malaria reports from 47 facilities, and write their file as a template."""
    from undue.cli.screen_files import Extras, checked_folder, kept_answers
    from undue.surveillance.pipeline import screen
    from undue.surveillance.simulate import COLUMNS, simulate
    from undue.terminal import printable

    extras = Extras(report=not no_report)
    folder = checked_folder(out, extras, examples=(TEMPLATE, TRUTH))
    template = folder.path / TEMPLATE
    simulation = simulate(seed=seed)
    table = simulation.table.set_axis(simulation.table.index + 1)  # files count their rows from 1
    result = replace(screen(table, **COLUMNS, answers=kept_answers(folder)), simulated=True)
    deliver(result, folder, extras, json, examples={TEMPLATE: table, TRUTH: simulation.truth})
    if not json:
        flags = " ".join(f"--{role} {column}" for role, column in COLUMNS.items())
        click.echo(
            f"\nThe errors and outbreaks that were simulated are in {TRUTH}.\n"
            f"To screen your own reports, lay them out like {TEMPLATE} and run this on your file:\n"
            f"  undue screen {printable(shlex.quote(str(template)))} {flags} --out results"
        )


COMMAND = Command(demo, [], {"Options": FLAGS})
