"""The kinds of flag, and those that the commands share: how to read a file, where to run, what to write."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import getdoc
from itertools import chain
from typing import Any

import click

from undue.errors import InputError

Flags = Mapping[str, Any]  # the values of a command's flags, by name


class Command(click.Command):
    """A function as a command. Its docstring is the help, which lists the flags under their headings."""

    def __init__(
        self,
        function: Callable[..., None],
        arguments: Sequence[click.Argument],
        sections: Mapping[str, Sequence[click.Option]],
    ) -> None:
        self.sections = sections
        super().__init__(
            function.__name__,
            callback=function,
            params=[*arguments, *chain(*sections.values())],
            help=getdoc(function),
            no_args_is_help=bool(arguments),
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, flags in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([line for flag in flags if (line := flag.get_help_record(ctx))])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a second value for a flag that takes one, where the parser would silently keep the last."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
                raise InputError(f"{flag.opts[0]} takes one value, and was given {times} times. Keep one.")
        return super().parse_args(ctx, args)


def value(flag: str, metavar: str, text: str, **settings: Any) -> click.Option:
    """A flag that takes one value: text, unless its `type` or `default` is a number."""
    return click.Option([flag], metavar=metavar, help=text, show_default=True, **settings)


def values(flag: str, metavar: str, text: str) -> click.Option:
    """A flag that may be repeated. It gives a list, or None."""
    return value(
        flag, metavar, text, multiple=True, callback=lambda _context, _flag, given: list(given) or None
    )


def switch(flag: str, text: str, default: bool = False) -> click.Option:
    return click.Option([flag], is_flag=True, default=default, help=text)


def chosen(flags: Flags, section: Iterable[click.Option]) -> dict[str, Any]:
    """The values of one section's flags."""
    return {flag.name: flags[flag.name] for flag in section}


READING = [
    value("--sheet", "NAME", "The workbook's sheet, by name or number from 1."),
    value("--delimiter", "comma|semicolon|tab|pipe", "What separates the columns, if in doubt."),
    value("--decimal", "point|comma", "The decimal mark, where 1.234 could be read two ways."),
    value("--header-row", "N", "The line that holds the column names, counted from 1.", type=int),
    value("--encoding", "NAME", "The text's encoding, such as windows-1250, if not UTF-8."),
]
WHERE = values("--where", "COL=VALUE", "Use only these rows. Repeat it for more columns or more values.")
DASK = [
    value("--scheduler", "ADDRESS", "Run on this Dask cluster."),
    value("--workers", "N", "Run on a local Dask cluster of N processes.", type=int),
]
OUT = value("--out", "DIR", "Write the results to this folder.")
JSON = switch("--json", "Print the summary as JSON, for scripts.")
NO_REPORT = switch("--no-report", "Write the tables without report.html.")
