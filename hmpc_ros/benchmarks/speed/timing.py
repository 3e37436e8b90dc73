"""Times several planners in turns, so that a slow spell of the machine falls on all of them."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from hmpc_ros.benchmarks.speed.problem import Flight, Flown
from hmpc_ros.planning.interface import Planner

_ROUNDS = 10
Key = TypeVar("Key")


class Timing(NamedTuple):
    median_ms: float  # over every step of every flight, the first and the kick included
    p99_ms: float
    rms_m: float
    failures: int  # in one flight


def fly_in_turns(entries: Mapping[Key, tuple[Flight, Planner]], seconds_each: float) -> dict[Key, Timing]:
    """Each planner flies once in every round, unless it is ahead of its share of `seconds_each`."""
    flown: dict[Key, list[Flown]] = {key: [] for key in entries}
    for turn in range(1, _ROUNDS + 1):
        for key, (flight, planner) in entries.items():
            if sum(past.seconds.sum() for past in flown[key]) <= seconds_each * turn / _ROUNDS:
                flown[key].append(flight.fly(planner))
    return {key: _summary(flights) for key, flights in flown.items()}


def _summary(flights: list[Flown]) -> Timing:
    median, p99 = np.percentile([1e3 * flight.seconds for flight in flights], [50, 99]).tolist()
    return Timing(median, p99, flights[0].rms, flights[0].failures)
