"""Step halving: the safeguard of Newton's method for a single model, whatever form its parameters take."""

from collections.abc import Callable
from typing import Protocol, TypeVar

SHORTEST = 1e-9  # of a full step


class Trial(Protocol):
    @property
    def value(self) -> float:
        """The log-likelihood; NaN or minus infinity outside the parameters' range."""


T = TypeVar("T", bound=Trial)


def halve_step(
    trial_at: Callable[[float], T], floor: float, share: float = 1.0, shortest: float = SHORTEST
) -> tuple[T, float] | None:
    """The first trial to reach `floor`, at this share of the step or a halving of it, and its share.

    Near the peak a change in the likelihood is only noise, so `floor` should be the present value less its
    rounding error. None if even the shortest share falls below that.
    """
    while not (trial := trial_at(share)).value >= floor:
        share /= 2
        if share < shortest:
            return None
    return trial, share
