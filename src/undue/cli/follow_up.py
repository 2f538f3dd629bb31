"""The flags of `undue fit` that take a flagged row on to a decision."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from undue.cli.options import Flags, switch, value, values
from undue.cli.paper import paper_text, table_options
from undue.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from undue.analysis.compare import Comparison
    from undue.analysis.own_clusters import OwnClusters
    from undue.analysis.random_groups import RandomGroups
    from undue.analysis.result import Finding
    from undue.display import Block
    from undue.model.diagnostics import Diagnostics

FLAGS = [
    values("--explain", "ROW", "Describe this row: its number from 1, or its --id."),
    values("--without", "ROWS", "Compare with and without rows such as 4,9,20-25, or clusters: state=LA,TX."),
    switch("--robust", "Add a robust fit to the comparison."),
    value("--transform", "log|boxcox", "Add a fit to a transformed response."),
    values("--groups", "COL", "Delete each whole group in turn. Repeatable."),
    value("--overturn", "TERM", "Find a few rows that overturn a coefficient."),
    value("--goal", "NAME", "For --overturn: sign, significance or opposite."),
    value("--drop", "COL", "For --overturn: remove whole clusters, not rows."),
    value("--max-share", "SHARE", "Stop --overturn at this share of rows.", type=float),
    switch("--masking", "Look for outliers that hide one another."),
    value("--seed", "N", "For the random starts of --masking.", default=0),
    switch("--outliers", "Test every row as an outlier, with Bonferroni."),
    switch("--collinearity", "Show the VIFs and the symptoms of overlap."),
    switch("--check", "Show every check of the model itself."),
    switch("--local-influence", "Find the weights that sway the fit most."),
    value("--level", "ALPHA", "The level of the tests in these analyses.", default=0.05),
]

# Each analysis's tables, and the files that they go to.
_FILES = {
    "sensitivity": {"coefficients": "comparison.csv"},
    "comparison": {"coefficients": "comparison.csv", "fits": "comparison_fits.csv"},
    "outliers": {"table": "outliers.csv"},
    "collinearity": {"table": "vif.csv", "correlation": "correlation.csv", "conditions": "conditions.csv"},
    "group_deletion": {
        "table": "groups.csv",
        "dfbeta": "groups_dfbeta.csv",
        "estimates": "groups_estimates.csv",
    },
    "overturn": {"path": "overturn.csv", "rows": "overturn_rows.csv"},
    "masking": {"table": "masking.csv"},
    "check": {"table": "checks.csv"},
    "local_influence": {"table": "local_influence.csv"},
    "random_groups": {"table": "levels.csv", "variances": "variances.csv", "effects": "random_effects.csv"},
}
# The flag of an analysis has its name, except for these. The sensitivity analysis needs none.
_ASKED_BY = {"comparison": ("without", "robust", "transform", "paper"), "group_deletion": ("groups",)}


@dataclass
class FollowUp:
    """The summary, and what the analyses add to the verdict and the folder of results."""

    results: list["Finding"] = field(default_factory=list)  # for the report
    sections: list[list["Block"]] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    files: dict[str, "pd.DataFrame"] = field(default_factory=dict)
    mixed: "RandomGroups | None" = None
    written: list[str] = field(default_factory=list)  # where to find the tables that no flag named

    def keep_tables(self, name: str, result: "Finding") -> None:
        import pandas as pd

        from undue.analysis.result import flat

        for part, file in _FILES.get(name, {}).items():
            if part == "estimates" and not getattr(result, "estimates_are_quick", True):
                continue
            table = getattr(result, part)
            self.files[file] = pd.DataFrame({"row": table}) if isinstance(table, list) else flat(table)

    def add_clusters(self, clusters: "OwnClusters", told: bool) -> None:
        """If --groups has `told` of the same clusters, the verdict need only say what they come to."""
        from undue.show.words.own_clusters import opening

        self.results.append(clusters)
        self.summary.setdefault("cluster_deletion", {})[clusters.name] = {"findings": clusters.findings}
        if said := " ".join(opening(clusters) if told else clusters.findings):
            self.sections.append([said])

    def add(self, name: str, result: "Finding") -> None:
        self.results.append(result)
        self.sections += [[block] for block in result.blocks()]
        self.keep_tables(name, result)
        if name == "explanations":
            self.summary.setdefault(name, []).append(result.summary())
        else:
            self.summary[name] = result.summary()


def file_names(flags: Flags) -> list[str]:
    """The files that the analyses will write, as far as the flags tell."""
    asked = [name for name in _FILES if any(map(flags.get, _ASKED_BY.get(name, [name])))]
    return list(dict.fromkeys(file for name in ("sensitivity", *asked) for file in _FILES[name].values()))


def follow_up(d: "Diagnostics", flags: Flags) -> FollowUp:
    from undue.analysis.checks import check
    from undue.analysis.own_clusters import own_clusters
    from undue.analysis.random_groups import random_groups
    from undue.errors import check_share
    from undue.model.overview import ids_of, overview
    from undue.show.words.checks import as_flags, fault_sentences
    from undue.show.words.verdict import usual_checks

    check_share("--level", flags["level"])
    table_options(flags)
    asked = list(_asked(d.excerpt, ids_of(d.excerpt).index, flags))  # a folder is refused these flags
    checks = usual_checks(d, flags["level"], refit="comparison" not in dict(asked))
    if flags["collinearity"]:
        checks = checks._replace(collinearity=[])
    of_model = check(d, flags["level"])
    summary = {"model_faults": list(map(as_flags, fault_sentences(of_model))), **overview(d)}
    done = FollowUp(sections=list(checks.sections("--collinearity")), summary=summary)
    for clusters in own_clusters(d.excerpt, flags["level"], dict(asked).values()):
        done.add_clusters(clusters, told=clusters.deleted in dict(asked).values())
    if flags["check"]:
        done.add("check", of_model)
        if of_model.failed:  # the verdict opens with its findings
            del done.sections[-len(list(of_model.blocks()))]
    if (usual := checks.without_top) is not None:
        done.summary["sensitivity"] = {name: getattr(usual, name) for name in ("findings", "rows", "changes")}
        done.keep_tables("sensitivity", usual)
    if (mixed := random_groups(d.excerpt, flags["level"])) is not None:
        done.mixed, done.summary["random_groups"] = mixed, mixed.summary()
        done.results.append(mixed)
        done.keep_tables("random_groups", mixed)
    if checks.collinearity:
        done.summary["collinearity"] = {"findings": checks.collinearity}
    for name, result in asked:
        done.add(name, result)
    if flags["paper"]:
        done.summary["paper"] = paper_text(cast("Comparison", dict(asked)["comparison"]), flags)
    return done


def _asked(d: "Diagnostics", numbers: "pd.Index", flags: Flags) -> Iterator[tuple[str, "Finding"]]:
    import undue
    from undue.analysis.outliers import outliers_of

    level, names = flags["level"], ("goal", "drop", "max_share")
    search = {name: flags[name] for name in names if flags[name] is not None}
    if search and flags["overturn"] is None:
        raise InputError(f"--{next(iter(search)).replace('_', '-')} belongs with --overturn TERM.")
    explained, without = _rows(d.index, numbers, flags["explain"] or ()), flags["without"] or ()
    dropped = _clusters(d, without) or _rows(d.index, numbers, without)
    for row in explained:
        yield "explanations", undue.explain(d, row)
    if dropped or flags["robust"] or flags["paper"] or flags["transform"] is not None:
        extras = {name: flags[name] for name in ("robust", "transform")}
        yield "comparison", undue.compare(d, dropped or None, level=level, **extras)
    if flags["outliers"]:
        yield "outliers", outliers_of(d, level)
    if flags["collinearity"]:
        yield "collinearity", undue.collinearity(d)
    if flags["groups"]:
        yield "group_deletion", undue.groups(d, list(flags["groups"]), level=level)
    if flags["overturn"] is not None:
        yield "overturn", undue.overturn(d, flags["overturn"], level=level, **search)
    if flags["masking"]:
        yield "masking", undue.masking(d, seed=flags["seed"])
    if flags["local_influence"]:
        yield "local_influence", undue.local_influence(d)


def _clusters(d: "Diagnostics", given: Sequence[str]) -> dict[str, list[str]]:
    """Those typed as COLUMN=VALUES. A value may hold commas, so the whole text is tried first."""
    from undue.analysis.clusters import clusters_of

    named = [text for text in given if "=" in text and text not in d.index]
    if 0 < len(named) < len(given):
        raise InputError(f"--without has both rows and clusters ({named[0]}). Give one or the other.")
    clusters: dict[str, list[str]] = {}
    for text in named:
        column, typed = (part.strip() for part in text.split("=", 1))
        whole = typed in map(str, clusters_of(d, column, "--without").labels)
        clusters.setdefault(column, []).extend([typed] if whole else map(str.strip, typed.split(",")))
    return clusters


def _rows(labels: "pd.Index", numbers: "pd.Index", given: Sequence[str]) -> list[Any]:
    """The labels of rows as typed. An ID may hold commas or hyphens, so the whole text is tried first."""
    numeric = labels.dtype.kind in "iu"

    def find(text: str) -> Iterator[Any]:
        if not numeric and text in labels:
            yield text
        elif text != text.strip() or "," in text:
            yield from (row for part in text.split(",") if part.strip() for row in find(part.strip()))
        elif span := re.fullmatch(r"(-?\d{1,18})(?:-(\d{1,18}))?", text):
            # Where the IDs are whole numbers, a number is an ID and never a place in the file.
            known, first, last = labels if numeric else numbers, int(span[1]), int(span[2] or span[1])
            if first > last or first not in known or last not in known:
                raise InputError(
                    f"There is no row {text} among those read, which run from {known.min()} to {known.max()}."
                )
            yield from labels[(known >= first) & (known <= last)].tolist()
        elif numeric:
            raise InputError(
                f"There is no row {text!r}. Give its number, or name rows by a column with --id."
            )
        else:
            raise unknown("row", text, labels[:10_000])

    rows = list(dict.fromkeys(row for text in given for row in find(text)))
    if given and not rows:
        raise InputError("No row was named. Give row numbers such as 4,9,20-25, or IDs with --id.")
    return rows
