"""Find the observations with undue influence on a regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undue.errors import InputError as InputError

__version__ = "0.1.0"

# Each name is imported on first use, so that the command starts without the numerical libraries.
_HOMES = {
    "InputError": "undue.errors",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'undue' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
