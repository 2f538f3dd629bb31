"""The report on a million rows against that on a thousand: thinning should make them cost much the same."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import undue
from benchmarks.timing import Result, best

SMALL, LARGE, COLUMNS = 1_000, 1_000_000, 10
REPEATS = 3


def simulated(rows: int, family: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, COLUMNS))
    x[:, 0] = 1
    eta = x @ np.full(COLUMNS, 0.2)
    if family == "gaussian":
        return x, eta + rng.standard_t(8, rows)
    return x, rng.poisson(np.exp(eta + 2) * rng.gamma(3, 1 / 3, rows))


def timed(rows: int, family: str, path: Path) -> float:
    """Each run has a fresh result, whose table of rows is already computed, as in `undue fit --out`."""
    x, y = simulated(rows, family)

    def once() -> float:
        result = undue.from_arrays(x, y, family=family)
        result.rows()
        return best(lambda: undue.report(result, path), repeats=1)

    return min(once() for _ in range(REPEATS))


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        for family in "gaussian", "negbin":
            small, large = timed(SMALL, family, path), timed(LARGE, family, path)
            job = f"report, {family}, {LARGE:,} x {COLUMNS} ({path.stat().st_size / 1e6:.1f} MB)"
            yield Result(job, large, f"our report on {SMALL:,} rows", small, 1 / 3)
