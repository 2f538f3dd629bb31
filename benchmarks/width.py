"""Awkward shapes through every interface, at a usual size and ten times that, to show how the time grows."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import undue
from benchmarks.timing import Result, best
from undue.cli import main

SHAPES = {
    # name: family, method, the usual number of rows
    "10 columns": ("negbin", "exact", 100_000),
    "heavy tails": ("negbin", "exact", 10_000),
    "98% zeros": ("negbin", "exact", 10_000),
    "very uneven groups": ("negbin", "exact", 20_000),
    "200 columns, least squares": ("gaussian", "exact", 10_000),
    "200 columns, Poisson": ("poisson", "exact", 2_000),
    "1,000 levels, least squares": ("gaussian", "exact", 4_000),
    "1,000 levels, Poisson": ("poisson", "exact", 2_000),
}


def table(shape: str, family: str, n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    p = 199 if "200" in shape else 2 if "levels" in shape else 9
    x = rng.standard_t(1.5, (n, p)) if shape == "heavy tails" else rng.normal(size=(n, p))
    eta = np.clip(x @ rng.normal(0, 0.5 / np.sqrt(p), p), -3, 3) + (-4 if "zeros" in shape else 2.5)
    data = pd.DataFrame(x).add_prefix("x")
    if "levels" in shape:
        data["level"] = np.char.add("at ", (np.arange(n) % 1000).astype(str))
    if "groups" in shape:
        data["group"] = np.minimum(rng.zipf(1.5, n), 500)
    mean = np.exp(eta) * (rng.gamma(2, 0.5, n) if family == "negbin" else 1)
    return data.assign(y=eta + rng.normal(size=n) if family == "gaussian" else rng.poisson(mean))


def timings(shape: str, n: int, folder: Path) -> tuple[dict[str, float], dict[str, float]]:
    """Seconds for each interface, and for each follow-up."""
    family, method, _ = SHAPES[shape]
    data, by = table(shape, family, n), "group" if "groups" in shape else None
    options = {"family": family, "method": method}
    data.to_parquet(folder / "data.parquet")
    command = [
        "fit",
        str(folder / "data.parquet"),
        "y ~ .",
        "--family",
        family,
        *(["--by", by] if by else []),
    ]
    d = undue.diagnose("y ~ .", data, by=by, **options)
    x, y = d.design.x, d.design.y

    def run_command() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(command) == 0

    interfaces = {
        "arrays": lambda: undue.from_arrays(x, y, by=data.get("group"), **options).rows(),
        "formula": lambda: undue.diagnose("y ~ .", data, by=by, **options).rows(),
        "command": run_command,
    }
    one = d.group(1) if by else d
    d.rows(), one.rows()
    follow_ups = {
        "outlier_test": lambda: undue.outlier_test(d),
        "explain": lambda: undue.explain(d, 0),
        "compare": lambda: undue.compare(d, without=[0, 1]),
        "groups": lambda: undue.groups(d, np.arange(n) % 7),
        "overturn": lambda: undue.overturn(one, "x0"),
        "masking": lambda: undue.masking(one),
        "collinearity": lambda: undue.collinearity(one),
        "report": lambda: undue.report(d, folder / "report.html"),
    }

    def timed(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
        return {name: best(job, repeats=2, budget=1) for name, job in jobs.items()}

    return timed(interfaces), timed(follow_ups)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for shape, (_, _, n) in SHAPES.items():
            (usual, usual_next), (large, large_next) = (timings(shape, m, Path(folder)) for m in (n, 10 * n))
            peer = f"10 x its time at {n:,}"
            for jobs, small, role in (large, usual, "interface"), (large_next, usual_next, "follow-up"):
                name = max(jobs, key=jobs.__getitem__)
                yield Result(
                    f"{shape}, {10 * n:,} rows: slowest {role}, {name}", jobs[name], peer, 10 * small[name]
                )
