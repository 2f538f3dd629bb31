"""`overturn` against a search of every set: python -m benchmarks.studies.overturn

The data are simulated: 16 to 24 rows, with heavy tails in the predictors and the errors. The exhaustive
search shares no code with undue. Problems that need no rows, or more than MOST, are left out.
"""

import itertools
import sys

import numpy as np
from scipy import special

import undue

MOST = 4
GOALS = "sign", "significance", "opposite"


def simulate(rng, family):
    n, p = rng.integers(16, 25), rng.integers(2, 5)
    x = np.column_stack([np.ones(n), rng.standard_t(4, (n, p - 1))])
    signal = x[:, 1] * rng.uniform(0, 0.9)
    if family == "gaussian":
        return x, signal + rng.standard_t(3, n)
    return x, rng.poisson(np.exp(1 + np.clip(signal / 3 + rng.normal(0, 0.3, n), -2, 2))).astype(float)


def fits(x, y, keep, family, errors):
    """The second coefficient and its ratio to the critical value, for each row of the mask `keep`."""
    (_, p), n = x.shape, keep[0].sum()
    weight, target = keep * 1.0, y if family == "gaussian" else np.log(y + 0.5)
    for _ in range(1 if family == "gaussian" else 12):
        cov = np.linalg.inv((x.T * weight[:, None]) @ x)
        coef = (cov @ ((weight * target) @ x)[..., None])[..., 0]
        mean = coef @ x.T if family == "gaussian" else np.exp(coef @ x.T)
        if family == "poisson":
            weight, target = keep * mean, np.log(mean) + (y - mean) / mean
    residuals, variance = (y - mean) * keep, cov[:, 1, 1]
    if errors == "HC1":
        variance = ((cov[:, 1] @ x.T * residuals) ** 2).sum(axis=1) * n / (n - p)
    elif family == "gaussian":
        variance = variance * (residuals**2).sum(axis=1) / (n - p)
    return coef[:, 1] / np.sqrt(variance) / special.stdtrit(n - p if family == "gaussian" else np.inf, 0.975)


def smallest(x, y, family, errors, most=MOST):
    """For each goal that `most` rows can reach, the true least number."""
    n, least = len(y), {}
    sign = np.sign(fits(x, y, np.ones((1, n), bool), family, errors)[0])
    for size in range(most + 1):
        sets = np.array(list(itertools.combinations(range(n), size)), int)
        keep = np.ones((len(sets), n), bool)
        np.put_along_axis(keep, sets, False, axis=1)
        ratio = sign * fits(x, y, keep, family, errors)
        for goal, met in zip(GOALS, (ratio < 0, np.abs(ratio) < 1, ratio < -1), strict=True):
            if met.any():
                least.setdefault(goal, size)
    return {goal: size for goal, size in least.items() if size}


def excesses(family, errors, sets, seed=0, most=MOST):
    """For each problem, how many more rows `overturn` took than needed; infinite where it found no set."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(sets):
        x, y = simulate(rng, family)
        for goal, size in smallest(x, y, family, errors, most).items():
            result = undue.overturn(undue.from_arrays(x, y, family), 1, goal, errors=errors)
            found.append(len(result.rows) - size if result.found else np.inf)
    return np.array(found)


if __name__ == "__main__":
    print(f"{'family':9} {'errors':10} {'problems':>8} {'least':>7} {'worst excess':>13}")
    for family, errors in itertools.product(("gaussian", "poisson"), ("classical", "HC1")):
        more = excesses(family, errors, int([*sys.argv, 150][1]))
        print(f"{family:9} {errors:10} {len(more):8} {np.mean(more == 0):7.1%} {more.max():13g}", flush=True)
