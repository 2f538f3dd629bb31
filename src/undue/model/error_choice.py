"""Which standard errors a model has, and the clusters and strata that they need."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, tally
from undue.errors import InputError, counted, in_rows, listing, unknown
from undue.terminal import label_text

if TYPE_CHECKING:
    import pandas as pd

WHITE = ("HC0", "HC1", "HC2", "HC3")
KINDS = ("classical", *WHITE, "clustered", "jackknife")  # that a user may ask for by name


class Grouping(NamedTuple):
    name: str
    codes: Ints  # each row's place in `labels`, or -1
    labels: pd.Index

    @classmethod
    def of(cls, name: object, values: Any) -> Grouping:
        import pandas as pd

        try:
            codes, labels = pd.factorize(values)
        except TypeError:
            raise InputError(f"Column {name!r} holds lists or the like, not single values.") from None
        if isinstance(labels.dtype, pd.CategoricalDtype):  # whose unused categories need not be kept
            labels = np.asarray(labels)
        found = cls(str(name).strip("_"), codes.astype(np.intp, copy=False), pd.Index(labels))
        if labels.dtype.kind in "OUT":
            empty = [at for at, label in enumerate(labels) if isinstance(label, str) and not label.strip()]
            if empty:
                found.codes[np.isin(codes, empty)] = -1
        return found

    def take(self, rows: Any) -> Grouping:
        return self._replace(codes=self.codes[rows])

    def present(self) -> Grouping:
        """Without the labels that no row has."""
        occurs = tally(self.codes, count=len(self.labels)) > 0
        return Grouping(self.name, np.append(np.cumsum(occurs) - 1, -1)[self.codes], self.labels[occurs])

    def nested_in(self, outer: Grouping) -> Grouping:
        """Where a label recurs in several of `outer`, a group for each pair: "75/2" of "stratum/psu"."""
        import pandas as pd

        codes = cells_of([outer.codes, self.codes], compact=True)
        first = np.unique(np.append(-1, codes), return_index=True)[1][1:] - 1
        if len(first) == len(np.unique(self.codes[first])):
            return self
        pairs = zip(outer.labels[outer.codes[first]], self.labels[self.codes[first]], strict=True)
        labels = pd.Index([f"{label_text(stratum)}/{label_text(own)}" for stratum, own in pairs])
        return Grouping(f"{outer.name}/{self.name}", codes, labels)


@dataclass(frozen=True, kw_only=True)
class Convention:
    """The details in which libraries differ. The defaults are those of R's sandwich, and of Stata."""

    cluster_factor: bool = True  # G / (G - 1), for G clusters
    size_factor: bool = True  # (n - 1) / (n - parameters), with clusters
    further_parameters: int = 0  # that it counts beside the coefficients
    reference: str | None = None  # "normal", or t on the "residual" df, in place of the kind's own
    observed: bool = False  # the bread is the inverse of the observed information, not the expected
    # Where those cannot express it: the covariance and df of a fit, given each row's model and the errors.
    correction: Callable[[Any, Ints | None, Errors], tuple[Floats, Floats]] | None = None


@dataclass(frozen=True, kw_only=True)
class Errors:
    """`kind` is one of `KINDS`, "survey", or "foreign" for another library's that cannot be reproduced."""

    kind: str = "classical"
    clusters: tuple[Grouping, ...] = ()
    strata: Grouping | None = None
    sampled: Bools | None = None  # of a survey: its rows, whether or not they are complete
    planned: Ints | None = None  # each stratum's units in the survey from which these rows were selected
    outside: Ints | None = None  # (models, strata): sampled units that have no row in the model
    derived: bool = False  # of a refit or one group, where a stratum may well have only one cluster
    convention: Convention = field(default_factory=Convention)
    name: str | None = None  # what another library calls them
    given: Floats | None = None  # of "foreign" errors: the full fit's covariance
    # Where the rows are not in memory: how to find the covariance and df of a fit to them all.
    over_partitions: Callable[[Any, Errors], tuple[Floats, Floats]] | None = None

    @property
    def classical(self) -> bool:
        return self.kind == "classical"

    @property
    def as_fitted(self) -> bool:
        """Whether they are the very ones that the model implies."""
        return self.classical and not self.convention.observed and self.convention.correction is None

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.clusters if self.strata is None else (*self.clusters, self.strata)

    @property
    def distinct_clusters(self) -> tuple[Grouping, ...]:
        """`clusters` as they are counted and deleted. One label in two strata names two of them."""
        ways = (way if self.strata is None else way.nested_in(self.strata) for way in self.clusters)
        return tuple(way.present() for way in ways)

    @property
    def absent(self) -> bool:
        """Whether the model has no standard errors at all."""
        return self.name == NO_ERRORS.name

    @property
    def label(self) -> str:
        """It reads after "standard errors:"."""
        names = " and ".join(cluster.name for cluster in self.clusters)
        if self.kind == "survey":
            parts = ["for sampling weights", names and f"clustered by {names}"]
            return ", ".join(filter(None, [*parts, self.strata and f"stratified by {self.strata.name}"]))
        labels = {"clustered": f"clustered by {names}", "jackknife": f"jackknife by {names}"}
        return self.name or labels.get(self.kind, self.kind)

    def take(self, rows: Ints) -> Errors:
        return replace(
            self,
            clusters=tuple(cluster.take(rows) for cluster in self.clusters),
            strata=self.strata and self.strata.take(rows),
            sampled=None if self.sampled is None else self.sampled[rows],
            derived=True,
        )

    def without(self, rows: Ints) -> Errors:
        """Those of the refit without the rows at these positions."""
        sampled = None if self.sampled is None else self.sampled.copy()
        if sampled is not None:
            sampled[rows] = False
        return replace(self, sampled=sampled, given=None, derived=True)

    def within(self, survey: Errors) -> Errors:
        """As a subset of that survey, whose other units stay in the design."""
        planned = survey.units_by_stratum()[0]
        if self.strata is not None and survey.strata is not None:
            planned = planned[survey.strata.labels.get_indexer(self.strata.labels)]
        return replace(self, planned=planned)

    def in_domains(self, models: Ints | None) -> Errors:
        """Each model keeps every unit of the survey, as under R's `subset` and `svyby`."""
        if self.planned is None and models is None:
            return self
        planned = self.units_by_stratum() if self.planned is None else self.planned
        return replace(self, outside=np.maximum(planned - self.units_by_stratum(models), 0))

    def of_model(self, model: int, rows: Ints) -> Errors:
        return replace(self.take(rows), outside=None if self.outside is None else self.outside[[model]])

    def stratum_codes(self) -> Ints:
        assert self.sampled is not None
        return np.zeros(len(self.sampled), np.intp) if self.strata is None else self.strata.codes

    def units_by_stratum(self, models: Ints | None = None) -> Ints:
        """How many units were sampled, (models, strata). `models` holds each row's."""
        assert self.sampled is not None
        strata, units = self.stratum_codes(), self.sampling_units()
        models = np.zeros_like(strata) if models is None else models
        cells = np.where(self.sampled & (strata >= 0), cells_of([models, units]), -1)
        first = np.unique(np.append(-1, cells), return_index=True)[1][1:] - 1
        counts = np.zeros(
            (models.max(initial=0) + 1, 1 if self.strata is None else len(self.strata.labels)), np.intp
        )
        np.add.at(counts, (models[first], strata[first]), 1)
        return counts

    def refuse_blanks(self, live: Bools, labels: Callable[[Ints], Any]) -> None:
        """`live` marks the rows that take part, and `labels` names rows by their positions."""
        for role, grouping in [*(("cluster", it) for it in self.clusters), ("stratum", self.strata)]:
            if grouping is not None and (blank := np.flatnonzero((grouping.codes < 0) & live)).size:
                raise InputError(
                    f"The {role} is missing in {in_rows(labels(blank))}: {grouping.name} is blank. "
                    "Fill it in, or fit without those rows."
                )

    def refuse_too_few(self, live: Bools) -> None:
        for cluster in self.clusters:
            codes = cluster.codes if live.all() else cluster.codes[live]
            if codes.size and codes.min() == codes.max():
                raise InputError(
                    f"All rows are in one cluster: {cluster.name} is {cluster.labels[codes[0]]}. "
                    "Clustered errors need at least two."
                )
        if self.strata is not None and self.sampled is not None and not self.derived:
            counts = self.units_by_stratum()[0] if self.planned is None else self.planned
            refuse_lone_units(self.strata, counts)

    def sampling_units(self) -> Ints:
        """Each row's unit in a survey. One cluster label in two strata names two units."""
        assert self.sampled is not None
        if not self.clusters:
            return np.arange(len(self.sampled))
        return cells_of([grouping.codes for grouping in self.groupings])


NO_ERRORS = Errors(kind="foreign", name="none")  # of a function that returns no covariance


def refuse_lone_units(strata: Grouping, counts: Ints | Floats) -> None:
    """`counts` holds each stratum's sampling units."""
    if (lone := np.flatnonzero(counts == 1)).size:
        raise InputError(
            f"Only one cluster or row was sampled where {strata.name} is {listing(strata.labels[lone])}, so "
            "the variance there is unknown. Merge each such stratum with a similar one."
        )


def cells_of(codes: list[Ints], compact: bool = False) -> Ints:
    """Number the combinations of these codes, with -1 where any is. `compact` skips no number."""
    cells, *others = codes
    for other in others:
        known = (cells >= 0) & (other >= 0)
        cells = np.where(known, cells * (other.max(initial=0) + 1) + other, -1)
        if cells.max(initial=0) > 4 * len(cells):
            cells[known] = np.unique(cells[known], return_inverse=True)[1]
        elif compact:
            cells = np.append(np.cumsum(tally(cells) > 0) - 1, -1)[cells]
    return cells


CLASSICAL = Errors()


def choose_errors(
    errors: Any,
    clusters: Mapping[Any, Any],
    strata: Mapping[Any, Any],
    is_survey: bool,
    is_weighted: bool = False,
) -> Errors:
    """From the user's options. `clusters` and `strata` hold columns of labels by name."""
    names = {kind.lower(): kind for kind in KINDS} | {"cluster": "clustered"}
    kind = None if errors is None else names.get(str(errors).lower())
    if errors is not None and kind is None:
        raise unknown("kind of standard errors", errors, KINDS)
    if fault := _contradiction(kind, len(clusters), len(strata), is_survey, is_weighted):
        raise InputError(fault)
    groupings = tuple(Grouping.of(name, values) for name, values in clusters.items())
    if is_survey:
        stratum = next((Grouping.of(name, values) for name, values in strata.items()), None)
        return Errors(kind="survey", clusters=groupings, strata=stratum)
    if groupings and kind != "jackknife":
        return Errors(kind="clustered", clusters=groupings, convention=Convention(size_factor=kind != "HC0"))
    return Errors(kind=kind or "classical", clusters=groupings)


def _contradiction(kind: str | None, clusters: int, strata: int, is_survey: bool, is_weighted: bool) -> str:
    """What is wrong with this choice, given how many columns `cluster` and `strata` name; or nothing."""
    if is_survey and is_weighted:
        return (
            "`weights` and `sampling_weights` are both given. Keep `sampling_weights` if rows stand for "
            "different numbers of people, and `weights` if they differ in precision."
        )
    if is_survey and kind not in (None, "clustered"):
        return (
            f"`sampling_weights` bring the errors of a survey, and `errors` asks for {kind}. "
            "Leave out `errors`."
        )
    if strata and not is_survey:
        return "`strata` are those of a survey, so they need `sampling_weights`: give 1 for equal ones."
    if strata > 1:
        return f"`strata` has {counted(strata, 'column')}. Give one, which may combine them."
    if clusters > 1 and (is_survey or kind == "jackknife"):
        subject = "A survey" if is_survey else "The jackknife"
        return f"{subject} takes one `cluster` column, not {clusters}. Give the largest unit."
    if kind == "clustered" and not clusters:
        return "Clustered errors need `cluster`: a column's name, or one label per row."
    if kind == "jackknife" and not clusters:
        return "The jackknife deletes whole clusters, so it needs `cluster`. For single rows, use errors HC3."
    if clusters and kind == "classical":
        return "`cluster` asks for clustered errors, and `errors` for classical ones. Give one."
    if clusters and kind in ("HC2", "HC3"):
        return (
            f"{kind} errors are for independent rows, and `cluster` says that they are not. "
            "Leave out `errors`, or use the jackknife, which is their like for clusters."
        )
    return ""
