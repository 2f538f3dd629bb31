"""`undue example`: a bundled table as a file to try the command on."""

from pathlib import Path
from typing import Annotated

import typer

from undue.errors import InputError
from undue.examples import ROW_NAMES, example_file


def example(name: Annotated[str, typer.Argument(metavar="NAME", help=f"{' or '.join(ROW_NAMES)}.")]) -> None:
    """Write a small example table, NAME.csv, into this folder."""
    source = example_file(name.removesuffix(".csv"))
    target = Path(source.name)
    if target.exists() and target.read_bytes() != source.read_bytes():
        raise InputError(f"A different {target} is already here. Move it, or run this in another folder.")
    target.write_bytes(source.read_bytes())
    typer.echo(f"Wrote {target}")
