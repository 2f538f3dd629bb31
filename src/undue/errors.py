"""The error that bad input raises, and the phrases that its messages share."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from numbers import Real
from types import ModuleType

from undue.terminal import label_text


class InputError(ValueError):
    """Input that cannot be used. The message gives the value, the place and the remedy."""


class UnsupportedError(InputError):
    """Something that this kind of model or result does not offer. A report leaves such a part out."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from error.__cause__


def counted(number: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], most: int = 5) -> str:
    """'4, 9, 17', ending in '...' after `most` items."""
    shown = [label_text(item) for item in islice(items, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."])


def in_rows(labels: Iterable[object], number: int | None = None) -> str:
    """'row 4', 'rows 4, 9', or '12 rows (rows 4, 9, 17, 20, 31, ...)'. Given `number`, six labels do."""
    number = number or (len(labels) if isinstance(labels, Sized) else len(labels := list(labels)))
    if number > 5:
        return f"{counted(number, 'row')} (rows {listing(labels)})"
    return f"{'row' if number == 1 else 'rows'} {listing(labels)}"


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one as a suggestion."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    near = get_close_matches(str(name).casefold(), names, n=1)
    advice = f"Did you mean {names[near[0]]!r}?" if near else f"Choose from: {listing(names.values(), 12)}."
    return InputError(f"There is no {kind} {name!r}. {advice}")


def check_share(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} is {value!r}. It must be a number between 0 and 1, such as 0.05.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs the {extra!r} extra. In your copy of undue, run: pip install ".[{extra}]"'
        ) from error
