"""Long work in slices. It is counted and not timed, so that a flight repeats under any load."""

from collections.abc import Generator
from itertools import accumulate
from typing import TypeVar

Result = TypeVar("Result")
Work = Generator[float, None, Result]  # yields about how many seconds each piece has taken

CALL = 1e-4  # s of a few dozen NumPy calls on small arrays


def finished(work: Work[Result]) -> Result:
    """All of it at once."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


def advance(work: Work[None], allowance: float) -> bool:
    """Do `allowance` seconds of it, and return whether any is left."""
    return any(spent >= allowance for spent in accumulate(work))
