"""Coefficients that rest on very few clusters, as when one state alone is treated.

Each cluster's partial leverage is its share of the information on a coefficient (MacKinnon, Nielsen and Webb
2023, Stata Journal 23). One over the sum of the squared shares is the number of clusters that count.
"""

from collections.abc import Iterator

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, tally
from undue.engine.estimators.interface import Fitted
from undue.errors import listing
from undue.model.covariance import cells_in_models
from undue.model.design import Design
from undue.model.focus import Terms, own_places
from undue.notes import warning

FEWEST = 3.5  # clusters that count
LEAST_EXCESS = 3  # times as many in the data; with fewer, the note on few clusters says enough
LIBERAL = 0.15  # the true size of a 5% joint test, past which it gets a warning
MOST_COLUMNS = 20


def notes_on_lone_clusters(
    design: Design, fit: Fitted, models: Ints | None, focus: Bools, terms: Terms
) -> Iterator[tuple[int, str]]:
    """Each after its model's number. `models` holds each row's, and `focus` marks each one's coefficients.

    `terms` are those of the focus.
    """
    columns = np.flatnonzero(focus.any(axis=0))[:MOST_COLUMNS]
    if design.errors.kind != "clustered" or not columns.size:
        return
    by_row, names = np.nan_to_num(fit.partial_leverage(columns)), design.term_names(fit.models)
    for cluster in design.errors.clusters:
        cells, owners = cells_in_models(models, [cluster.codes], fit.used)
        squares = (tally(cells, shares, len(owners)) ** 2 for shares in by_row.T)
        concentration = np.column_stack([tally(owners, it, fit.models) for it in squares])
        counts = tally(owners, count=fit.models)
        few = focus[:, columns] & (concentration * np.minimum(FEWEST, counts / LEAST_EXCESS)[:, None] > 1)
        for model in np.flatnonzero(few.any(axis=1)).tolist():
            text = (
                f"Three or fewer of the {counts[model]:,} clusters of {cluster.name} hold most of the "
                f"information on {listing(names[model, columns[few[model]]])}, so the clustered standard "
                "error and p-value there may be far too small."
            )
            yield model, warning(text)
        for term, own in terms.items():
            places = own_places(design, fit, own) & ~np.isnan(fit.estimates.coef)
            seen, widths = places[:, columns], places.sum(axis=1)
            with np.errstate(all="ignore"):
                effective = seen.sum(axis=1) / (concentration * seen).sum(axis=1)
            liberal = (widths > 1) & (_true_size(widths, effective, counts) > LIBERAL)
            for model in np.flatnonzero(liberal).tolist():
                text = (
                    f"The joint test of {term} covers {widths[model]} coefficients, which rest on about "
                    f"{effective[model]:.0f} clusters of {cluster.name}, so its p-value may be far too small."
                )
                yield model, warning(text)


def _true_size(widths: Ints, effective: Floats, counts: Ints) -> Floats:
    """How often a 5% F test rejects a true hypothesis, were it Hotelling's on the clusters that count."""
    from scipy.special import fdtrc, fdtri

    spare = effective - widths
    with np.errstate(all="ignore"):
        size = fdtrc(widths, spare, fdtri(widths, counts - 1, 0.95) * spare / (effective - 1))
    return np.where(spare <= 0, 1.0, size)
