"""What every benchmark shares: the clock, R, and one row of the table."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    job: str
    ours: float  # seconds
    peer_name: str = ""
    peer: float | None = None  # seconds; None where there is no peer, or it is not installed
    target: float | None = None  # the least peer / ours that we accept


def best(job: Callable[[], object], repeats: int = 5, budget: float = 5.0) -> float:
    """The least wall time of up to `repeats` runs, starting no run after `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


R_PRELUDE = """
best <- function(job, repeats = 3, budget = 5) {
  times <- c()
  while (length(times) < repeats && sum(times) < budget) {
    started <- Sys.time()
    job()
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  min(times)
}
"""


def rscript(code: str) -> float | None:
    """The number that R code prints last, or None without R. `best(job)` is defined there too."""
    program = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if program is None:
        return None
    done = subprocess.run([program, "-"], input=R_PRELUDE + code, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])
