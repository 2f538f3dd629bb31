"""Coefficients that rest on very few clusters, as when one state alone is treated.

Each cluster's partial leverage is its share of the information on a coefficient (MacKinnon, Nielsen and Webb
2023, Stata Journal 23). One over the sum of the squared shares is the number of clusters that count.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from undue.engine.arrays import tally
from undue.engine.estimators.interface import Fitted
from undue.errors import listing
from undue.model.design import Design
from undue.notes import warning

FEWEST = 3.5  # clusters that count
LEAST_EXCESS = 3  # times as many in the data; with fewer, the note on few clusters says enough
MOST_COLUMNS = 20


def notes_on_lone_clusters(design: Design, fit: Fitted, focus: Sequence[int]) -> Iterator[str]:
    """For a single model."""
    columns = np.array([at for at in focus if not np.isnan(fit.estimates.coef[0, at])][:MOST_COLUMNS])
    if design.errors.kind != "clustered" or not columns.size:
        return
    by_row = np.nan_to_num(fit.partial_leverage(columns))
    for cluster in design.errors.clusters:
        shares = np.array([tally(cluster.codes, values) for values in by_row.T])
        count = np.count_nonzero(tally(cluster.codes, fit.used))
        few = np.vecdot(shares, shares) > 1 / min(FEWEST, count / LEAST_EXCESS)
        if few.any():
            names = listing(design.columns[at] for at in columns[few])
            yield warning(
                f"Three or fewer of the {count:,} clusters of {cluster.name} hold most of the information on "
                f"{names}, so the clustered standard error and p-value there may be far too small."
            )
