"""Exact deletion of sets of input rows: pairs of reports, clusters, whole years."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Ints, inner, rows_by_code
from undue.engine.deletion.routes import deleter_for
from undue.engine.estimators.glm.measures import ModelTerms
from undue.engine.estimators.interface import Deletion, Status
from undue.engine.run.batches import Batch, run_batches


class _SimilarSets(NamedTuple):
    """Sets of similar size from one batch."""

    labels: Ints  # (m,): their places in the result
    entries: Ints  # (m,)
    numbers: Ints  # (m, s), padded with -1


def delete_tables(
    result: Deletion,
    batches: Sequence[Batch],
    models: Sequence[ModelTerms],
    n: int,
    tables: Sequence[tuple[Ints, Ints]],
) -> None:
    """Each table gives some sets' places in the result, and their rows among the n, padded with -1."""
    # Each input row's batch, entry and number; the last place serves the padding.
    home = np.full((3, n + 1), -1)
    for i, batch in enumerate(batches):
        positions = np.arange(n)[None] if batch.positions is None else batch.positions
        home[0, positions], home[1:, positions] = i, np.indices(positions.shape)
    home[:, -1] = -1

    work: list[list[_SimilarSets]] = [[] for _ in batches]
    for labels, sets in tables:
        batch_of, entry_of = (home[i, sets].max(axis=1, initial=-1) for i in (0, 1))
        for share, chosen in zip(work, rows_by_code(batch_of, len(batches)), strict=True):
            if chosen.size:
                share.append(_SimilarSets(labels[chosen], entry_of[chosen], home[2, sets[chosen]]))

    tasks = [task for task in zip(models, work, strict=True) if task[1]]
    for (_, share), parts in zip(tasks, run_batches(_delete, tasks, "Exact deletion"), strict=True):
        for table, part in zip(share, parts, strict=True):
            result.put(table.labels, part)


def _delete(task: tuple[ModelTerms, list[_SimilarSets]]) -> list[Deletion]:
    terms, tables = task
    fit = terms.fit
    count = sum(len(table.labels) for table in tables)
    deleter = deleter_for(fit, count / len(fit.whitener), sum(table.numbers.size for table in tables) / count)
    parts = []
    for _, entry, numbers in tables:
        change, nuisance, failed = deleter.delete(entry, numbers)
        usable, perfect, failed = terms.usable[entry, 0, 0], fit.perfect[entry, 0, 0], failed[:, 0, 0]
        change = change * np.where(usable, ~perfect, np.nan)[:, None, None]
        distance = (inner(change, change) / (fit.rank * fit.dispersion)[entry])[:, 0, 0]
        status = np.select(
            [~usable, failed, perfect & fit.solution.family.free_dispersion],
            [terms.status[entry], Status.NO_REFIT, Status.EXACT_FIT],
        )
        dfbeta = (terms.covariance_root[entry if len(fit.whitener) > 1 else slice(None)] @ change)[..., 0]
        cooks_d, reported = np.where(failed, np.inf, distance), fit.solution.family.reported(nuisance[..., 0])
        parts.append(Deletion(dfbeta=dfbeta, cooks_d=cooks_d, nuisance=reported, status=status))
    return parts
