"""What leaving out each of a model's own clusters shows, and the headlines that a group can earn."""

from collections.abc import Iterator

import numpy as np

from undue.analysis.conclusions import LARGE_SHIFT
from undue.analysis.groups import Groups
from undue.analysis.own_clusters import OwnClusters
from undue.analysis.sensitivity import Sensitivity
from undue.display import Block
from undue.errors import counted
from undue.show.words.common import Sentences, clusters_text, errors_text
from undue.show.words.groups import finding_sentences, tested_term
from undue.terminal import label_text


def sentences(found: OwnClusters) -> Sentences:
    if (deleted := found.deleted) is None:
        slow = "would take long in this model; undue.groups, or --groups, does it"
        why = slow if found.in_memory else "needs the table in memory"
        yield f"Clusters of {found.name} were not examined. Leaving each out {why}."
        return
    yield from opening(found)
    yield from finding_sentences(deleted, found.tested, "cluster")


def opening(found: OwnClusters) -> Iterator[str]:
    """What it comes to, where that is anything."""
    if headline := effect(found) or tipped(found):
        yield f"{headline}."
        yield from found.decisive.changes if found.decisive else ()


def details(found: OwnClusters) -> list[Block]:
    return []


def effect(found: OwnClusters) -> str | None:
    """A headline, where one cluster makes a difference."""
    if found.deleted is None:
        return None
    return changes_without(found.decisive) or rests_on_one(found.deleted)


def tipped(found: OwnClusters) -> str | None:
    return borderline(found.deleted, "cluster") if found.deleted and found.tested else None


def changes_without(both: Sensitivity | None) -> str | None:
    if both is None or not both.changed:
        return None
    return f"A conclusion changes without {clusters_text(both.clusters or {})}"


def rests_on_one(found: Groups) -> str | None:
    """A headline, where an estimate goes with one group or moves far without it."""
    table = found.ranked
    sizes = np.where(table["status"] == "no_estimate", np.inf, table["shift"].abs().fillna(0))
    if not sizes.max(initial=0) > LARGE_SHIFT:
        return None
    at = int(sizes.argmax())
    term, group = table["moves_most"].iloc[at], group_name(found, table.index[at])
    if np.isinf(sizes[at]):
        return f"The estimate of {term} rests on {group} alone"
    return f"Without {group}, {term} moves by {errors_text(sizes[at])}"


def borderline(found: Groups, noun: str) -> str | None:
    """A headline, where groups tip a test but none of them is to blame."""
    if not found.tippings:
        return None
    term = tested_term(found, found.tippings[0])
    first, *others = found.table.index[found.tippings[0].places].tolist()
    which = f"any one of {counted(1 + len(others), noun)}" if others else group_name(found, first)
    return f"The test of {term} is borderline: leaving out {which} tips it"


def group_name(found: Groups, label: object) -> str:
    """Such as 'firm 12' or, where each group has a model, 'firm 12 in north'."""
    if found.full.groups is not None and isinstance(label, tuple):
        model = label[:-1] if len(label) > 2 else label[0]
        return f"{found.noun} {label_text(label[-1])} in {label_text(model)}"
    return f"{found.noun} {label_text(label)}"
