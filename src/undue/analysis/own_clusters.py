"""The clusters of a model's own standard errors, each left out in turn, as every verdict has them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from undue.analysis.affordable import deletion_is_quick, errors_are_quick
from undue.analysis.decisive import without_decisive
from undue.analysis.groups import Groups, groups
from undue.analysis.result import Finding
from undue.analysis.sensitivity import Sensitivity
from undue.engine.estimators.capabilities import HasRandomEffects
from undue.errors import InputError
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Grouping
from undue.model.inference import LEVEL
from undue.model.variances import groupings_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OwnClusters(Finding):
    """One way in which the errors are clustered."""

    words = "own_clusters"
    summarised = ()

    name: str
    in_memory: bool
    deleted: Groups | None = None  # None where they were not examined
    tested: bool = False  # whether the tests without each were
    decisive: Sensitivity | None = None  # the fit without a cluster that decides a test


def own_clusters(d: Diagnostics, level: float = LEVEL, asked: Iterable[Finding] = ()) -> list[OwnClusters]:
    """Any result of `groups` among those `asked` for is used. A mixed model's groups are told elsewhere."""
    at_hand = {found.noun: found for found in asked if isinstance(found, Groups)}
    random = groupings_of(d.design, d.fit) if isinstance(d.fit, HasRandomEffects) else ()
    found = []
    for way in d.design.errors.distinct_clusters:
        if way.name not in random:
            # There may be nothing to delete, as where each cluster has a model of its own.
            with suppress(InputError):
                found.append(_examined(d, way, level, at_hand.get(way.name)))
    return found


def _examined(d: Diagnostics, way: Grouping, level: float, asked: Groups | None) -> OwnClusters:
    if asked is None and not (d.complete and deletion_is_quick(d, len(way.labels))):
        return OwnClusters(name=way.name, in_memory=d.complete)
    deleted = asked or groups(d, way, level=level)
    tested = asked.estimates_are_quick if asked else errors_are_quick(d, len(deleted.ranked))
    decisive = without_decisive(deleted) if tested and deleted.leading_term else None
    return OwnClusters(name=way.name, in_memory=True, deleted=deleted, tested=tested, decisive=decisive)
