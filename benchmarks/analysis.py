"""The follow-up analyses against their counterparts in R and statsmodels.

Each side starts from a fitted model, except where R's function does its own fitting.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.outliers_influence import variance_inflation_factor

import undue
from benchmarks.timing import Result, best, rscript

MEXICO = Path(__file__).resolve().parents[2] / "shared" / "data" / "mexico_microcredit.csv"
SAMPLED = 5  # of the peer's refits, which all cost the same


def simulate(n: int, p: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    x[:, 0] = 1
    signal = x[:, 2:] @ np.full(p - 2, 0.4 / np.sqrt(p)) + x[:, 1] * 3 / np.sqrt(n)
    counts = rng.poisson(np.exp(1.5 + signal)).astype(float)
    return x, {"gaussian": signal + rng.standard_t(5, n), "poisson": counts}


def mexico() -> Iterator[Result]:
    if not MEXICO.exists():
        return
    data = pd.read_csv(MEXICO)
    peer = 5 * best(lambda: smf.ols("profit ~ treatment", data).fit(), 20)
    for goal in ("sign", "opposite"):
        ours = best(
            lambda g=goal: undue.overturn(undue.diagnose("profit ~ treatment", data), "treatment", g), 20
        )
        yield Result(f"fit and overturn ({goal}), Mexico", ours, "5 statsmodels fits", peer, 1)


def group_deletion() -> Iterator[Result]:
    (x, responses), count = simulate(100_000, 10), 1_000
    labels = np.random.default_rng(1).integers(0, count, len(x))
    poisson = partial(sm.GLM, family=sm.families.Poisson())
    start = poisson(responses["poisson"], x).fit().params
    peers = {
        "gaussian": ("numpy lstsq refits", np.linalg.lstsq),
        "poisson": ("warm statsmodels refits", lambda x, y: poisson(y, x).fit(start_params=start)),
    }
    for family, (name, fit) in peers.items():
        y = responses[family]
        each = min(best(lambda g=g, y=y, f=fit: f(x[labels != g], y[labels != g]), 1) for g in range(SAMPLED))
        ours = best(lambda y=y, f=family: undue.groups(undue.from_arrays(x, y, f), labels))
        yield Result(f"fit and delete 1,000 groups, {family}, 100,000 x 10", ours, name, count * each, 50)


def beside_r() -> Iterator[Result]:
    """Both sides fit the model and then analyse it, since R does part of the work in its fit."""
    x, responses = simulate(10_000, 10)
    robust, power = (
        partial(undue.compare, without=0, robust=True),
        partial(undue.compare, without=0, transform="boxcox"),
    )
    jobs = [
        ("gaussian", "outlier_test", undue.outlier_test, "car::outlierTest(ols())"),
        ("poisson", "outlier_test", undue.outlier_test, "car::outlierTest(pois())"),
        ("gaussian", "collinearity", undue.collinearity, "car::vif(ols())"),
        ("poisson", "collinearity", undue.collinearity, "car::vif(pois())"),
        ("gaussian", "explain", partial(undue.explain, row=0), "influence.measures(ols())"),
        (
            "gaussian",
            "compare",
            partial(undue.compare, without=0),
            "car::compareCoefs(ols(), ols(-1), print=F)",
        ),
        ("gaussian", "compare, Huber", robust, "list(ols(), ols(-1), summary(MASS::rlm(y ~ ., a)))"),
        (
            "poisson",
            "compare, robust",
            robust,
            "list(pois(), pois(-1), robustbase::glmrob(y ~ ., poisson, b))",
        ),
        (
            "gamma",
            "compare, Box-Cox",
            power,
            "list(ols(), ols(-1), MASS::boxcox(exp(y / 4) ~ ., data=a, plotit=F))",
        ),
        ("gaussian", "masking", undue.masking, "robustbase::ltsReg(y ~ ., a, mcd=F)"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.csv")
        pd.DataFrame(np.column_stack([*responses.values(), x[:, 1:]])).to_csv(file, index=False)
        prelude = f"""
            both <- read.csv("{file.as_posix()}")
            a <- cbind(y = both[[1]], both[-(1:2)]); b <- cbind(y = both[[2]], both[-(1:2)])
            ols <- function(rows = TRUE) lm(y ~ ., if (isTRUE(rows)) a else a[rows, ])
            pois <- function(rows = TRUE) glm(y ~ ., poisson, if (isTRUE(rows)) b else b[rows, ])
        """
        for kind, name, analyse, code in jobs:
            family = "gaussian" if kind == "gamma" else kind
            y = np.exp(responses[family] / 4) if kind == "gamma" else responses[family]
            ours = best(lambda y=y, f=family, a=analyse: a(undue.from_arrays(x, y, f)), 10)
            peer = rscript(f"{prelude}\ninvisible({code})\ncat(best(function() {code}, 10))")
            yield Result(f"fit and {name}, {family}, 10,000 x 10", ours, f"R {_called(code)}", peer, 1)
    y = responses["gaussian"]
    yield Result(
        "fit and collinearity, gaussian, 10,000 x 10",
        best(lambda: undue.collinearity(undue.from_arrays(x, y))),
        "statsmodels VIF",
        best(lambda: [variance_inflation_factor(x, j) for j in range(1, 10)]),
        1,
    )


def _called(code: str) -> str:
    return code.rpartition("::")[2].partition("(")[0]


def run() -> Iterator[Result]:
    yield from mexico()
    yield from group_deletion()
    yield from beside_r()
