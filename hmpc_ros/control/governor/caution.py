"""How much slower the setpoints move, where the speed limit has no room for the model's whole margin."""

import math

from hmpc_ros.planning.limits.surroundings import Surroundings

_LEAST, _FIRST, _MOST = 0.1, 0.3, 0.5  # of the limit
_CLOSE, _GAIN = 0.8, 3.0  # of the limit, from where more is given up; and how much, for each share beyond that
_MEMORY = 3.0  # s


class Caution:
    """A margin bounds an error in any direction, so it is taken only as far as the speed shows a need for it.

    As a tighter constraint, it would press the plan against that, and set a late vehicle swinging.
    """

    def __init__(self, surroundings: Surroundings, max_speed: float) -> None:
        self._surroundings, self._max_speed, self._share = surroundings, max_speed, _FIRST

    @property
    def reserve(self) -> float:
        """m/s."""
        return min(self._share * self._max_speed, self._surroundings.withheld_speed)

    def review(self, speed: float, elapsed: float) -> None:
        needed = min(_LEAST + _GAIN * max(speed / self._max_speed - _CLOSE, 0), _MOST)
        self._share = max(self._share * math.exp(-elapsed / _MEMORY), needed)
