"""Arguments in, files and a verdict out.

Commands import the numerical libraries inside their functions, so that `undue --help` starts at once.
"""

import io
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import click

from undue.cli import demo, example, fit, screen
from undue.cli.streams import drop_unwritable_output, tell
from undue.errors import InputError
from undue.version import __version__

OUR_FAULT, BAD_INPUT, INTERRUPTED = 1, 2, 130


@click.group(
    commands=[fit.COMMAND, screen.COMMAND, demo.COMMAND, example.COMMAND],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="undue %(version)s", help="Print the version.")
def app() -> None:
    """Find the observations with undue influence on a regression, and screen surveillance reports."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 0 when done, 2 for bad input, 1 for our fault, 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the user the verdict.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(args=arguments, prog_name="undue", standalone_mode=False)
    except click.Abort:
        return INTERRUPTED
    except click.UsageError as error:
        with suppress(OSError):
            error.show()
        return BAD_INPUT
    except SystemExit as done:
        # Click exits, with 1, only when a reader such as `head` has had enough. The work is done by then.
        return 0 if done.code == 1 else int(done.code or 0)
    except (InputError, OSError) as error:
        tell(f"Error: {error}")
        return BAD_INPUT
    except MemoryError:
        tell("Error: The job does not fit in this machine's memory. Try fewer rows or fewer terms.")
        return BAD_INPUT
    except Exception:
        tell(
            traceback.format_exc().rstrip(),
            "Error: This is a fault in undue, not in your data. Please report it with the lines above.",
        )
        return OUR_FAULT
    finally:
        drop_unwritable_output()
    return 0
