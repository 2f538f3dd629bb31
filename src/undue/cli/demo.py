"""`undue demo`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from undue.cli import options
from undue.cli.screen import deliver
from undue.errors import InputError

TEMPLATE, TRUTH = "simulated.csv", "simulated-truth.csv"


def demo(
    out: Annotated[
        str, typer.Option(metavar="DIR", help="Write the input and results here.")
    ] = "demo-output",
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the simulation.")] = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
) -> None:
    """Screen simulated malaria reports from 47 facilities, and write their file as a template."""
    from undue.surveillance.pipeline import screen
    from undue.surveillance.simulate import COLUMNS, simulate
    from undue.terminal import printable

    template = Path(out, TEMPLATE)
    _spare_a_filled_in(template)
    simulation = simulate(seed=seed)
    table = simulation.table.set_axis(simulation.table.index + 1)  # files count their rows from 1
    result = replace(screen(table, **COLUMNS), simulated=True)
    deliver(result, out, json, no_report, more={TEMPLATE: table, TRUTH: simulation.truth})
    if not json:
        flags = " ".join(f"--{role} {column}" for role, column in COLUMNS.items())
        typer.echo(
            f"\nThe errors and outbreaks that were simulated are in {TRUTH}.\n"
            f"To screen your own reports, lay them out like {TEMPLATE} and run this on your file:\n"
            f"  undue screen {printable(shlex.quote(str(template)))} {flags} --out results"
        )


def _spare_a_filled_in(template: Path) -> None:
    if template.is_file() and not all(
        b"Simulated" in line for line in template.read_bytes().splitlines()[1:]
    ):
        raise InputError(
            f"{str(template)!r} holds rows that are not simulated, and the demo would overwrite it. "
            "Rename it, or give --out another folder."
        )
