"""The search for rows that overturn a finding, in words."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.overturn import Overturn
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, named, p_text, shown
from undue.show.words.first_stage import weakening
from undue.terminal import number

EFFECTS = {
    "sign": "flips the sign of {term}",
    "significance": "takes the significance from {term}",
    "opposite": "makes {term} significant in the opposite direction",
}
PATH_LINES = 12


def sentences(search: Overturn) -> Sentences:
    n, effect = search.n, EFFECTS[search.goal].format(term=search.term)
    first, last = (
        _figures(*line) for line in search.path[["estimate", "std_error", "p_value"]].to_numpy()[[0, -1]]
    )
    removed, unit = int(search.path["removed"].iat[-1]), "row" if search.drop is None else "cluster"
    share, of = f"{number(100 * removed / n, 2)}%", "" if search.drop is None else f" of {search.drop}"
    if not search.found:
        within = f"{share} of the {unit}s{of} ({removed:,} of {n:,})"
        yield f"No set was found within {within} that {effect}."
        if removed:
            yield f"The furthest that the search moved it is from {first} to {last}."
        yield "note", "That proves nothing: the search does not try every set, and a larger one may do it."
    elif search.rows:
        yield (f"Removing {removed:,} of {counted(n, unit)}{of} ({share}) {effect}: from {first} to {last}.")
        they = "It is" if removed == 1 else "They are"
        if search.drop is None:
            yield f"{they} {'row' if removed == 1 else 'rows'} {named(search.rows, 12)}."
        else:
            size = counted(len(search.rows), "row")
            yield f"{they} {search.drop} {named(search.dropped, 12)}, with {size}."
        if search.first_stage:
            yield from weakening(*search.first_stage, "it" if removed == 1 else "them")
        if removed > 1:
            yield "note", "The count is an upper bound, confirmed by a refit: a smaller set may exist."
        yield "note", f"It shows how much rests on a few {unit}s, not that they are wrong."
    else:
        yield f"{search.term} is not significant to begin with: {first}."
    if search.interactions:
        yield (
            f"That is the coefficient {search.term}, which holds only where the rest of "
            f"{named(search.interactions)} is at its baseline or 0. The term's own test is in tests()."
        )
    if search.errors == "foreign":
        yield f"A refit cannot reproduce the standard errors ({search.errors_label}), so nothing is tested."
    elif search.errors != "classical":
        yield f"Standard errors: {search.errors_label}."


def _figures(estimate: float, error: float, p_value: float) -> str:
    return number(estimate, 4) + ("" if np.isnan(p_value) else f" (SE {number(error)}, {p_text(p_value)})")


def details(search: Overturn) -> Iterator[Block]:
    if len(search.path) > 1:
        lines = np.unique(np.linspace(0, len(search.path) - 1, PATH_LINES).round().astype(int))
        path = search.path.iloc[lines].drop(columns=["low", "high"]).fillna({"row": ""})
        path = path.drop(columns=["std_error", "p_value"] if search.errors == "foreign" else [])
        yield from shown(
            path.rename(columns={"row": "cluster" if search.drop else "row"}), {"estimate": 4, "p_value": 2}
        )
