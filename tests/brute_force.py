"""Plain, slow fits that share no code with undue: the oracle for exact deletion."""

import numpy as np
from scipy import optimize, special, stats

LINKS = {
    # name: link, inverse, slope of the inverse
    "identity": (lambda m: m, lambda e: e, np.ones_like),
    "log": (np.log, np.exp, np.exp),
    "sqrt": (np.sqrt, np.square, lambda e: 2 * e),
    "inverse": (np.reciprocal, np.reciprocal, lambda e: -1 / e**2),
    "logit": (special.logit, special.expit, lambda e: special.expit(e) * special.expit(-e)),
    "probit": (special.ndtri, special.ndtr, stats.norm.pdf),
    "cloglog": (
        lambda m: np.log(-np.log1p(-m)),
        lambda e: -np.expm1(-np.exp(e)),
        lambda e: np.exp(e - np.exp(e)),
    ),
    "cauchit": (stats.cauchy.ppf, stats.cauchy.cdf, stats.cauchy.pdf),
}


def rest(link, eta):
    """1 - mean, without cancellation."""
    return np.exp(-np.exp(eta)) if link == "cloglog" else LINKS[link][1](-eta)


def variance(family, link, eta, k):
    mu = LINKS[link][1](eta)
    if "binomial" in family:
        return np.maximum(mu * rest(link, eta), 1e-300)
    return {"gaussian": np.ones_like(mu), "gamma": mu**2}.get(family, mu + mu**2 / k)


def score(family, link, y, eta, k):
    _, inverse, slope = LINKS[link]
    mu = inverse(eta)
    residual = y * rest(link, eta) - (1 - y) * mu if "binomial" in family else y - mu
    return residual * slope(eta) / variance(family, link, eta, k)


def count_log_likelihood(y, mu, w, alpha):
    if alpha == 0:
        return w @ (special.xlogy(y, mu) - mu)
    k = 1 / alpha
    gammas = special.gammaln(y + k) - special.gammaln(k)
    return w @ (gammas + special.xlogy(y, mu / (k + mu)) - k * np.log1p(mu / k))


def scoring(x, y, family, link, w, offset, k, coef):
    """Fisher scoring with step halving, to the last digits."""
    _, inverse, slope = LINKS[link]
    with np.errstate(all="ignore"):
        for _ in range(2000):
            eta = x @ coef + offset
            curvature = w * slope(eta) ** 2 / variance(family, link, eta, k)
            if (family, link) == ("negbin", "log"):  # Newton's step: scoring crawls where there are outliers
                curvature *= (1 + y / k) / (1 + inverse(eta) / k)
            gradient = x.T @ (w * score(family, link, y, eta, k))
            step = np.linalg.solve((x.T * curvature) @ x, gradient)
            if gradient @ step < 1e-24 * len(y):
                return coef + step
            # Halve on the slope along the step: near the top, the likelihood itself is rounding noise.
            while True:
                ahead = x @ (coef + step) + offset
                along = (w * score(family, link, y, ahead, k)) @ (x @ step)
                allowed = family == "gaussian" or (inverse(ahead) >= 0).all()
                if (
                    allowed
                    and along > -0.5 * gradient @ step
                    and np.abs(ahead - eta).max() < 50 + np.abs(eta).max()
                ):
                    break
                step = step / 2
            coef = coef + step
    raise ArithmeticError("no convergence")


def fit(x, y, family, link, w=None, offset=None, k=np.inf, start=None, near=None):
    """Coefficients and k. With k=None, the highest peak of the profile likelihood, or that `near` a k."""
    w = np.ones(len(y)) if w is None else w
    offset = np.zeros(len(y)) if offset is None else offset
    if start is None:
        start = np.linalg.lstsq(
            x, LINKS[link][0](np.average(y, weights=w)) - offset + offset.mean(), rcond=None
        )[0]
    if k is not None:
        return scoring(x, y, family, link, w, offset, k, start), k
    steps = np.arange(y.max())

    def at(alpha):
        nonlocal start
        start = scoring(x, y, family, link, w, offset, 1 / alpha if alpha else np.inf, start)
        return start, LINKS[link][1](x @ start + offset)

    def slope(alpha):
        mu = at(alpha)[1]
        if alpha == 0:
            return w @ ((y - mu) ** 2 - y) / 2
        counted = np.concatenate([[0], np.cumsum(steps / (1 + steps * alpha))])[y.astype(int)]
        return w @ (counted + np.log1p(alpha * mu) / alpha**2 - (y + 1 / alpha) * mu / (1 + alpha * mu))

    grid = [0, *np.geomspace(1e-4, 300, 14)] if near is None else [0.7 / near, 1.3 / near]
    slopes = [slope(alpha) for alpha in grid]
    peaks = [0.0] if slopes[0] <= 0 else []
    for i in range(len(grid) - 1):
        if slopes[i] > 0 >= slopes[i + 1]:
            peaks.append(optimize.brentq(slope, grid[i], grid[i + 1], xtol=1e-14, rtol=1e-12))
    best = max(peaks, key=lambda a: count_log_likelihood(y, at(a)[1], w, a))
    return at(best)[0], 1 / best if best else np.inf


def information(x, coef, family, link, w, offset, k):
    eta = x @ coef + offset
    return x.T @ (x * (w * LINKS[link][2](eta) ** 2 / variance(family, link, eta, k))[:, None])


def simulate(seed, family, link, n, p, heavy=False, outliers=0, weighted=False, with_offset=False):
    """x, y, weights and offset. Links with a bounded range get predictors that stay well inside it."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.standard_t(2.5 if heavy else 30, (n, p - 1))])
    offset = rng.normal(0, 0.2, n) if with_offset else np.zeros(n)
    signal = x[:, 1:] @ rng.normal(0, 0.5 / np.sqrt(p), p - 1) + offset
    w = rng.integers(1, 5, n).astype(float) if weighted else np.ones(n)
    if "binomial" in family:
        mu = special.expit(np.clip(signal, -3, 3))
        y = rng.binomial(w.astype(int), mu) / w
    else:
        mu = rng.choice([2.0, 8.0, 60.0]) * np.exp(np.clip(signal, -2, 2))
        if family == "gaussian":
            y = mu + rng.normal(0, 0.2 * mu.mean(), n)
        elif family == "gamma":
            y = rng.gamma(8, mu / 8)
        else:
            k = rng.choice([1.0, 5.0, 1e3]) if family != "poisson" else 1e6
            y = rng.poisson(rng.gamma(k, mu / k)).astype(float)
    chosen = rng.choice(n, outliers, replace=False)
    y[chosen] = 1 - y[chosen] if "binomial" in family else 8 * y[chosen] + 5
    return x, y, w, offset
