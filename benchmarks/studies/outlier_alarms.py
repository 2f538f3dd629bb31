"""False alarms and power of the Bonferroni outlier test: python -m benchmarks.studies.outlier_alarms

The data are simulated. Power is for one response whose true tail area is a hundredth of the Bonferroni limit;
a binomial response often cannot go that far, and stops at its number of trials.
"""

import itertools
import sys

import numpy as np
from scipy import special, stats

import undue


def true_law(family, mean, spread):
    """The responses' distribution, and the options that fit it."""
    if family in ("negbin", "quasipoisson"):
        k = spread if family == "negbin" else mean / (spread - 1)
        return stats.nbinom(k, k / (k + mean)), {}
    if family == "poisson":
        return stats.poisson(mean), {}
    if family == "gamma":
        return stats.gamma(spread, scale=mean / spread), {"link": "log"}
    if family == "binomial":
        return stats.binom(spread, mean), {"trials": spread}
    size = (50 - spread) / (spread - 1)
    return stats.betabinom(50, mean * size, (1 - mean) * size), {"trials": 50}


def rates(family, level, spread, n=120, p=5, sets=1000, seed=0):
    """The share of clean data sets with an alarm; the same by a normal reference; and our power."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n * sets), rng.normal(size=(n * sets, p - 1))])
    signal = x[:, 1:] @ np.full(p - 1, 0.5 / np.sqrt(p - 1))
    proportions = family.endswith("binomial")
    mean = special.expit(special.logit(level) + signal) if proportions else level * np.exp(signal)
    truth, options = true_law(family, mean, spread)
    y, by = truth.rvs(random_state=rng).astype(float), np.arange(n * sets) // n

    def test():
        return undue.outlier_test(undue.from_arrays(x, y, family, by=by, **options))

    clean = test()
    normal = 2 * n * special.ndtr(-clean["student_resid"].abs()) < 0.05
    alarms = [flags.groupby(by).any().mean() for flags in (clean["outlier"], normal)]
    y[::n] = true_law(family, mean[::n], spread)[0].isf(0.05 / (2 * n) / 100)
    return *alarms, test()["outlier"].to_numpy()[::n].mean()


SETTINGS = {
    "negbin": ((1.5, 10, 60, 300), (0.7, 2, 5, 20)),
    "poisson": ((0.3, 1.5, 10, 300), (1,)),
    "quasipoisson": ((1.5, 10, 300), (2, 10)),
    "gamma": ((5,), (0.7, 2, 20)),
    "binomial": ((0.05, 0.5), (1, 10, 200)),
    "quasibinomial": ((0.05, 0.5), (2, 6)),
}

if __name__ == "__main__":
    n, sets = map(int, sys.argv[1:] or (120, 1000))
    print(f"{'family':14} {'mean':>5} {'spread':>6} {'alarms':>7} {'normal':>7} {'power':>7}")
    for family, grid in SETTINGS.items():
        for level, spread in itertools.product(*grid):
            shares = " ".join(f"{rate:7.1%}" for rate in rates(family, level, spread, n, sets=sets))
            print(f"{family:14} {level:5} {spread:6} {shares}", flush=True)
