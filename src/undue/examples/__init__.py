"""Two small classic tables, as distributed in R's MASS package (Venables and Ripley).

hills: record times in 1984 of 35 Scottish hill races; `dist` in miles, `climb` in feet, `time` in minutes.
From A. C. Atkinson (1986), Statistical Science 1, 397-402.

ships: damage `incidents` and months of `service` for cargo ships, by `type`, `year` built and `period` of
operation; the 34 classes that saw service. From P. McCullagh and J. A. Nelder (1983), Generalized Linear
Models.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from undue.errors import unknown

if TYPE_CHECKING:
    import pandas as pd

ROW_NAMES = {"hills": "race", "ships": None}


def example_file(name: str) -> Path:
    if name not in ROW_NAMES:
        raise unknown("example", name, ROW_NAMES)
    return Path(__file__).with_name(f"{name}.csv")


def example(name: str) -> pd.DataFrame:
    """A bundled table: "hills" (race times, labelled by race) or "ships" (counts, with an exposure)."""
    from undue.files.tables import read_table

    frame = read_table(example_file(name))
    return frame.set_index(ROW_NAMES[name]) if ROW_NAMES[name] else frame
