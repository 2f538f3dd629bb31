"""How often `masking` speaks on clean data, and finds a planted cluster: python -m benchmarks.studies.masking

The data are simulated. The cluster is a tenth of the rows, far out on one predictor and off the trend.
"""

import sys

import numpy as np
from scipy import special

import undue

SHAPES = (15, 2), (20, 4), (30, 10), (50, 5), (120, 5), (1000, 10)
FAMILIES = "gaussian", "poisson", "negbin", "quasipoisson", "gamma", "binomial"


def simulate(rng, family, n, p, planted=0):
    """The diagnostics of a data set whose first `planted` rows are the cluster."""
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    x[:planted, 1] = rng.normal(6, 0.3, planted)
    signal = x[:, 1:] @ np.full(p - 1, 0.4 / np.sqrt(p - 1))
    signal[:planted] += {"gaussian": 10, "binomial": -5}.get(family, 4)
    mean, options = 8 * np.exp(signal), {}
    if family == "gaussian":
        y = signal + rng.normal(size=n)
    elif family == "binomial":
        y, options = rng.binomial(30, special.expit(signal)), {"trials": 30}
    elif family == "gamma":
        y, options = rng.gamma(5, mean / 5), {"link": "log"}
    else:
        k = {"poisson": 1e9, "negbin": 5, "quasipoisson": mean / 2}[family]
        y = rng.poisson(rng.gamma(k, mean / k))
    return undue.from_arrays(x, y, family, **options)


def rates(family, n, p, sets, seed=0):
    """Clean data sets with rows reported; the cluster's rows found by `masking`, and by `outlier_test`."""
    rng, planted = np.random.default_rng(seed), max(n // 10, 2)
    alarms = np.mean([bool(undue.masking(simulate(rng, family, n, p)).rows) for _ in range(sets)])
    fits = [simulate(rng, family, n, p, planted) for _ in range(sets // 5)]
    found = np.mean([np.isin(range(planted), undue.masking(d).rows) for d in fits])
    return alarms, found, np.mean([undue.outlier_test(d)["outlier"][:planted] for d in fits])


if __name__ == "__main__":
    print(f"{'family':14} {'n':>5} {'p':>3} {'alarms':>7} {'found':>7} {'singly':>7}")
    for family in sys.argv[2:] or FAMILIES:
        for n, p in SHAPES:
            shares = " ".join(f"{rate:7.1%}" for rate in rates(family, n, p, int([*sys.argv, 200][1])))
            print(f"{family:14} {n:5} {p:3} {shares}", flush=True)
