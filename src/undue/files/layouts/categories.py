"""Several rows for one report: categories, which are summed, or copies and namesakes, which are refused."""

import re
from collections.abc import Hashable, Sequence

import pandas as pd

from undue.errors import InputError, in_rows, listing
from undue.files import headings
from undue.files.grid import TOTAL
from undue.files.layouts.columns import category_columns, is_uid
from undue.files.layouts.long import Categories, Long, codes_of, repeats
from undue.files.names import fold, keyword, unaccented

_EVERYONE = re.compile(r"(all|both|tod[oa]s|tous|ambos)( (ages|age groups|sexes|los sexos))?")


def check_parts(long: Long, keys: Sequence[Hashable], categories: Sequence[Hashable]) -> None:
    """Rows with the same keys may be summed only where a category tells them apart."""
    table = long.table
    if (copies := repeats(codes_of(table, [*keys, *categories]))).any():
        raise _repeated(long, keys, table[copies])
    shared = repeats(codes_of(table, keys))
    if not shared.any():
        return
    varying = [label for label in categories if table[label].nunique() > 1]
    for label in varying:
        for level in table[label].dropna().unique():
            if _is_everyone(level):
                raise InputError(
                    f"Column {label!r} has {level!r} beside its other categories, so their sum would count "
                    f"each case twice. Choose with --where '{label}={level}'."
                )
    named = [label for label in varying if keyword(label).endswith("name")] or varying or categories
    long.notes.append(
        f"Values were summed over the categories in {named[0]!r} ({listing(table[named[0]].unique())}). "
        f"--where '{named[0]}=...' selects one."
    )


def categories_in(frame: pd.DataFrame) -> Categories:
    """IDs are kept apart from names, as two files may give one category in each way."""
    found = {}
    for label in category_columns(frame):
        levels = pd.DataFrame(frame[label]).iloc[:, 0].dropna().unique()
        if len(levels) and levels.dtype.kind != "f":  # a mean age is no category
            found[keyword(label) + (" ID" if all(map(is_uid, levels)) else "")] = frozenset(map(fold, levels))
    return found


def are_apart(one: Categories, other: Categories) -> bool:
    """Whether two files count different people, so that their counts add up."""
    pairs = [(one[key], other[key]) for key in one.keys() & other.keys()]
    everyone = any(_is_everyone(level) for own, others in pairs for level in own ^ others)
    return not everyone and any(own.isdisjoint(others) for own, others in pairs)


def lacking(earlier: Categories, later: Categories) -> list[str]:
    """The categories that would be lost if the later file's counts replaced the earlier's."""
    keys = [key for key in earlier if key in later and not any(map(_is_everyone, later[key]))]
    named = [key for key in keys if not key.endswith(("id", "ID", "code"))] or keys
    return sorted(level for key in named for level in earlier[key] - later[key])


def _is_everyone(level: object) -> bool:
    return bool(TOTAL.fullmatch(unaccented(level)) or _EVERYONE.fullmatch(unaccented(level)))


def _repeated(long: Long, keys: Sequence[Hashable], copies: pd.DataFrame) -> InputError:
    row = copies.iloc[0]
    said = f"The value for {listing(row[list(keys)])} is given more than once, in {in_rows(copies.index)}."
    identity = long.identities.get(row.get(long.unit))
    distinct = long.table.loc[:, ~long.table.columns.duplicated(keep=False)]
    pasted = repeats(codes_of(distinct, distinct.columns)).sum() == len(copies)
    if identity is None or identity.id or pasted or not headings.is_dhis2_unit(long.unit):
        return InputError(f"{said} Remove the copies, or select one category with --where.")
    return InputError(
        f"{said} Two facilities seem to share the name {identity.name!r}, and the file does not tell them "
        "apart. Download it again with IDs: choose the table layout as CSV, or the ID scheme."
    )
