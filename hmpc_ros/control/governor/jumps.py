"""Lets a jump of the reference through slowly, if it is large for the limits."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem

# What a jump of a metre asks for at first under the default cost, with some to spare.
_TILT_PER_METRE, _SPEED_PER_METRE = 60.0, 4.0  # deg/m and 1/s
_RELEASE = 0.3  # s, of each of two lags in a row, so that the release begins gently
_NOTHING = 1e-4  # m


class Jumps:
    """The first swing would otherwise reach the limit, and a delay that is not yet known would carry it over."""

    def __init__(self, problem: Problem) -> None:
        cost = problem.cost
        sizes = {"max_tilt": cost.max_tilt / _TILT_PER_METRE, "max_speed": cost.max_speed / _SPEED_PER_METRE}
        size = min((size for name, size in sizes.items() if problem.has_limit(name)), default=math.inf)
        # Under a tight limit, the model's own errors take more of the room.
        self._largest = size**1.5  # m
        self._pull, self._time = [0.0, 0.0, 0.0], -math.inf
        self._held: Array | None = None  # (2, 3) m

    def forget(self) -> None:
        self._pull, self._held = [0.0, 0.0, 0.0], None

    def held_back(self, time: float, pull: list[float], stiffness: float) -> Array | None:
        """`pull` leads from the vehicle to the reference. This is the part of it not to act on yet, if there is one."""
        held, before, self._pull = self._held, self._pull, pull
        if held is not None:
            share = abs(time - self._time) / _RELEASE
            held = math.exp(-share) * np.array([[1, 0], [share, 1]]) @ held if np.abs(held).max() > _NOTHING else None
        if (size := math.dist(before, self._pull)) > (largest := self._largest / stiffness**2) + _NOTHING:
            held = np.subtract(pull, before) * (1 - largest / size) + (np.zeros((2, 3)) if held is None else held)
        self._time, self._held = time, held
        return None if held is None else held[1]
