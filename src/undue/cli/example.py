"""`undue example`: a bundled table as a file to try the command on."""

from pathlib import Path

import click

from undue.cli.options import Command
from undue.examples import ROW_NAMES, example_file


def example(name: str) -> None:
    """Write a small example table, NAME.csv, into this folder."""
    from undue.files.writing import write_file

    source = example_file(name.removesuffix(".csv"))
    write_file(Path(source.name), source.read_bytes())
    click.echo(f"Wrote {source.name}")


COMMAND = Command(example, [click.Argument(["name"], help=f"{' or '.join(ROW_NAMES)}.")], {})
