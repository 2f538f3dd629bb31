"""Find the observations with undue influence on a regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undue.errors import InputError as InputError
    from undue.model.arrays import from_arrays as from_arrays
    from undue.model.diagnostics import Diagnostics as Diagnostics
    from undue.examples import example as example
    from undue.model.diagnose import diagnose as diagnose
    from undue.model.foreign.sklearn import from_sklearn as from_sklearn
    from undue.model.foreign.statsmodels import from_statsmodels as from_statsmodels
    from undue.surveillance.pipeline import screen as screen

__version__ = "0.1.0"

# Each name is imported on first use, so that the command starts without the numerical libraries.
_HOMES = {
    "Diagnostics": "undue.model.diagnostics",
    "InputError": "undue.errors",
    "from_arrays": "undue.model.arrays",
    "diagnose": "undue.model.diagnose",
    "example": "undue.examples",
    "from_sklearn": "undue.model.foreign.sklearn",
    "from_statsmodels": "undue.model.foreign.statsmodels",
    "screen": "undue.surveillance.pipeline",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'undue' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
