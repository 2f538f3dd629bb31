"""The outlier test where clusters differ in variance: Smyth's moderated t (2004, SAGMB 3, article 3).

The clusters' variances are taken as drawn from one scaled inverse chi-squared law. A row is judged by the
other rows of its cluster, shrunk towards that law, and on the degrees of freedom of both.
"""

import numpy as np

from undue.engine.arrays import Floats, Ints, tally

LEVEL = 0.01  # of the test that the clusters scatter alike
FEWEST_CLUSTERS = 5


def moderated(statistic: Floats, freedom: Floats, clusters: Ints) -> tuple[Floats, Floats] | None:
    """Statistics of unit variance and their degrees of freedom, or None if the clusters scatter alike."""
    clusters = np.where(np.isfinite(statistic), clusters, -1)
    squares = np.where(clusters >= 0, statistic, 0) ** 2
    sizes, sums = tally(clusters), tally(clusters, squares)
    usable = (sizes > 1) & (sums > 0)
    if usable.sum() < FEWEST_CLUSTERS or not _ranks_differ(squares[clusters >= 0], clusters[clusters >= 0]):
        return None
    prior_df, prior_variance = _prior(sums[usable] / sizes[usable], sizes[usable])
    if np.isinf(prior_df):
        return None
    df = prior_df + sizes[clusters] - 1
    variance = (prior_df * prior_variance + np.maximum(sums[clusters] - squares, 0)) / df
    return statistic / np.sqrt(variance), np.minimum(df, freedom)


def _ranks_differ(squares: Floats, clusters: Ints) -> bool:
    """By Kruskal and Wallis's test."""
    import pandas as pd
    from scipy.special import chdtrc

    ranks = pd.Series(squares).rank().to_numpy() - (len(squares) + 1) / 2
    sizes = tally(clusters)
    between = np.sum(tally(clusters, ranks) ** 2 / np.maximum(sizes, 1))
    return bool(chdtrc(np.count_nonzero(sizes) - 1, between / ranks.var(ddof=1)) < LEVEL)


def _prior(variances: Floats, sizes: Ints) -> tuple[float, float]:
    """The law's degrees of freedom and scale, from the moments of the logs (Smyth, section 6.2)."""
    from scipy.optimize import brentq
    from scipy.special import digamma, polygamma

    logs = np.log(variances) - digamma(sizes / 2) + np.log(sizes / 2)
    excess = float(logs.var(ddof=1) - polygamma(1, sizes / 2).mean())
    if not excess > 1e-6:
        return np.inf, float(np.exp(logs.mean()))
    half = brentq(lambda half: polygamma(1, half) - excess, 1e-4, 1e7)
    return 2 * half, float(np.exp(logs.mean() + digamma(half) - np.log(half)))
