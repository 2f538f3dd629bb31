"""The outlier test under robust and survey errors: python -m benchmarks.studies.robust_outliers

The data are simulated. Power is for one response whose true tail area is a thousandth of the Bonferroni
limit. "Own" is the test under the variance that the model states, which these errors disown.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import undue

PPML = {"family": "poisson", "errors": "HC1"}
CASES = {
    "sampling weights": ("y ~ x + z", {"sampling_weights": "pop"}),
    "weights, equal variance": ("y ~ x + z | unit", {"weights": "pop", "cluster": "unit"}),
    "weights, true precision": ("y ~ x + z", {"weights": "pop", "errors": "HC1"}),
    "equal variance": ("y ~ x + z", {"errors": "HC3"}),
    "variance follows z": ("y ~ x + z", {"errors": "HC3"}),
    "variance follows |z|": ("y ~ x + z", {"errors": "HC3"}),
    "variance differs by unit": ("y ~ x + z | unit", {"cluster": "unit"}),
    "Poisson, gamma errors": ("y ~ x + z | unit", PPML),
    "Poisson, negative binomial": ("y ~ x + z", PPML),
    "Poisson, quasi-Poisson": ("y ~ x + z", PPML),
}


def simulate(rng, case, n):
    """A clean table, and the law of its response."""
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "unit": np.arange(n) // 10})
    data["pop"] = rng.lognormal(10, 1, n // 10)[data.unit]
    mean = np.exp(2 + data.x)
    law = {
        "weights, true precision": stats.norm(data.x, data["pop"] ** -0.5),
        "variance follows z": stats.norm(data.x, np.exp(0.5 * data.z)),
        "variance follows |z|": stats.norm(data.x, 0.3 + data.z.abs()),
        "variance differs by unit": stats.norm(data.x, np.sqrt(data["pop"]) / 150),
        "Poisson, gamma errors": stats.gamma(2, scale=mean * data["pop"] / 2),
        "Poisson, negative binomial": stats.nbinom(2, 2 / (2 + mean)),
        "Poisson, quasi-Poisson": stats.nbinom(mean / 4, 1 / 5),
    }.get(case, stats.norm(data.x))
    return data.assign(y=law.rvs(random_state=rng).astype(float)), law


def rates(case, n, sets, seed=0):
    """The share of clean sets with an alarm; the same under the model's own variance; and the power."""
    rng, (formula, options), found = np.random.default_rng(seed), CASES[case], []
    own = {"weights": options.get("weights") or options.get("sampling_weights")}
    own["family"] = "quasipoisson" if "family" in options else "gaussian"
    for _ in range(sets):
        data, law = simulate(rng, case, n)
        alarms = [undue.outlier_test(undue.diagnose(formula, data, **it)).outlier for it in (options, own)]
        data.loc[0, "y"] = law.isf(0.05 / (2 * n) / 1000)[0]
        planted = undue.outlier_test(undue.diagnose(formula, data, **options)).outlier[0]
        found.append([alarms[0].any(), alarms[1].any(), planted])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    n, sets = map(int, sys.argv[1:] or (1000, 200))
    print(f"{'case':28} {'alarms':>7} {'own':>7} {'power':>7}")
    for case in CASES:
        print(f"{case:28}", *(f"{rate:7.1%}" for rate in rates(case, n, sets)), flush=True)
