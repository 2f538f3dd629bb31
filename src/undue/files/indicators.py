"""Which counts to screen: columns, data elements, or sums of them such as 'A + B'."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache

from undue.errors import InputError, unknown
from undue.files import headings
from undue.files.headings import names_of
from undue.files.layouts import Long
from undue.files.layouts.long import UNNAMED
from undue.files.names import fold

MOST_TERMS = 100
Terms = dict[str, list[str]]  # each indicator's name, and the parts that it sums
Columns = dict[str, Hashable]  # the column that holds each part, in one file


def possible_parts(asked: Sequence[Hashable]) -> list[str]:
    """Every name that the requests could hold, as a '+' may be a sum or part of a name such as 'Age 5+'."""
    parts = []
    for request in map(str, asked):
        pieces = request.split("+")
        if len(pieces) > MOST_TERMS:
            raise InputError(f"--cases has {len(pieces):,} terms, past the limit of {MOST_TERMS}.")
        for start in range(len(pieces)):
            parts += ["+".join(pieces[start:end]).strip() for end in range(start + 1, len(pieces) + 1)]
    return [part for part in dict.fromkeys(parts) if part]


def choose_indicators(asked: Sequence[Hashable], longs: Sequence[Long]) -> tuple[Terms, list[Columns]]:
    """The indicators, and where each file has their parts."""
    if not asked:
        return _by_default(longs)
    spelling: dict[str, str] = {}
    columns: list[Columns] = [{} for _ in longs]
    terms: Terms = {}
    for request in asked:
        parts = _split(
            str(request), cache(lambda name: any(_column(long, name) is not None for long in longs))
        )
        if parts is None:
            raise _not_found(str(request), longs)
        names = []
        for part in parts:
            labels = [_column(long, part) for long in longs]
            first = str(next(label for label in labels if label is not None))
            names.append(name := spelling.setdefault(fold(first), first))
            for found, label in zip(columns, labels, strict=True):
                found |= {} if label is None else {name: label}
        if len(set(names)) < len(names):
            raise InputError(f"--cases {request!r} would count the same cases twice. Name each part once.")
        terms[" + ".join(names)] = names
    return terms, columns


def _column(long: Long, name: str) -> Hashable | None:
    label = long.find(name)
    if label is None and len(long.elements) == 1 and fold(name) in ("value", UNNAMED):
        return long.find(long.elements[0])
    return label


def _split(request: str, exists: Callable[[str], bool]) -> list[str] | None:
    """The request as names that exist, each as long as it can be."""
    pieces = request.split("+")
    readings: dict[int, list[str]] = {len(pieces): []}  # by the piece that they start from
    for start in reversed(range(len(pieces))):
        for end in sorted(readings):
            if exists(name := "+".join(pieces[start:end]).strip()):
                readings[start] = [name, *readings[end]]
    return readings.get(0)


def _not_found(request: str, longs: Sequence[Long]) -> InputError:
    lacking = (
        part.strip() for part in request.split(" + ") if all(_column(long, part) is None for long in longs)
    )
    kind = "data element" if all(long.elements for long in longs) else "column"
    choices = [label for long in longs for label in long.elements or long.table.columns]
    return unknown(kind, next(lacking, request), choices)


def _by_default(longs: Sequence[Long]) -> tuple[Terms, list[Columns]]:
    """Each file's own counts. Files that give them one name, or no name, hold one indicator."""
    labels = [_usual_counts(long) for long in longs]
    everything = [str(label) for own in labels for label in own]
    named = {fold(name): name for name in reversed(everything) if fold(name) not in (UNNAMED, "value")}

    def indicator(label: Hashable) -> str:
        nameless = next(iter(named.values())) if len(named) == 1 else str(label) if named else everything[0]
        return named.get(fold(label), nameless)

    columns = [{indicator(label): label for label in own} for own in labels]
    return {name: [name] for found in columns for name in found}, columns


def _usual_counts(long: Long) -> list[Hashable]:
    if len(long.elements) == 1 or long.all_counts:
        return [long.find(element) for element in long.elements]
    if (label := headings.usual(long.table, headings.CASES)) is not None:
        return [label]
    if long.elements:
        raise InputError(
            f"The file has {len(long.elements)} data elements. Choose with --cases, once for each to screen: "
            f"{names_of(long.elements)}."
        )
    raise InputError(f"Name the column of counts with --cases. The columns are {names_of(long.table)}.")
