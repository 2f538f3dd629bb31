from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")
# Otherwise examples draw on the constants of whichever modules are loaded, and so vary with test order.
providers._get_local_constants = lambda: providers._local_constants

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which is not part of the project."""
    if not REAL_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return REAL_DATA
