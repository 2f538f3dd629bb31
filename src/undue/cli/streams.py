"""Messages on standard error, and what becomes of output that nobody reads."""

import os
import sys
from contextlib import suppress

import click


def tell(*messages: str) -> None:
    """Print on standard error, which leaves standard output to the verdict or the JSON."""
    from undue.terminal import printable

    with suppress(OSError):
        for message in messages:
            click.echo("\n".join(printable(line) for line in message.split("\n")), err=True)


def drop_unwritable_output() -> None:
    """Otherwise Python tries it again on the way out, complains, and changes the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
