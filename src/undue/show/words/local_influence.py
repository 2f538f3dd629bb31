"""Local influence in words."""

from undue.analysis.local_influence import LocalInfluence
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, shown
from undue.terminal import label_text, number


def sentences(found: LocalInfluence) -> Sentences:
    parts, first = found.direction[found.top] ** 2, label_text(found.leading.index[0])
    yield (
        f"Of the small change in weights that moves the fit most, row {first} has "
        f"{parts[0]:.0%} and the leading {counted(len(parts), 'row')} have {parts.sum():.0%}."
    )
    yield f"Its curvature is {number(found.curvature)}, or {found.share:.0%} of that in all directions."
    yield "note", "Rows of one sign pull the same way: compare the fit without them together."


def details(found: LocalInfluence) -> list[Block]:
    return shown(found.leading)
