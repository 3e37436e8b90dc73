"""What the mission is told of one state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hmpc_ros.control.manoeuvres import Hold

_SETTLED = 0.4  # s at rest, after which a vehicle that does not answer is taken to stand on something
_NOT_SINKING, _NOT_TRAVELLING = 0.35, 0.6  # m/s, which allow for an estimate that wanders
_PRESSED, _PRESSED_HARD = 0.35, 1.0  # m above the reference, of a vehicle that does not answer; and of any


class Situation(NamedTuple):
    time: float = 0.0
    position: Sequence[float] = (0.0, 0.0, 0.0)
    heading: float = 0.0
    elapsed: float = 0.0  # s since the last one
    velocity: Sequence[float] = (0.0, 0.0, 0.0)  # m/s, world frame
    tilt: float = 0.0  # rad
    resting: float | None = None  # s for which it has been at rest, or None if it moves
    is_falling: bool = False
    crash: str = ""  # how it has crashed, if it has
    unfree: str = ""  # why it does not follow our commands, if it does not
    is_disengaged: bool = False  # it says so itself
    has_answered: bool = False  # it has been seen to follow them
    seems_free: bool = False  # it has moved, and nothing speaks against that
    rebound: float = 0.0  # m above the point of a crash

    @property
    def here(self) -> Hold:
        return Hold(self.position, self.heading)

    @property
    def is_settled(self) -> bool:
        return self.resting is not None and self.resting > _SETTLED

    @property
    def is_travelling(self) -> bool:
        return math.hypot(*self.velocity[:2]) >= _NOT_TRAVELLING

    def is_held_up(self, above: float) -> bool:
        """On contact the reference goes on sinking, and the vehicle, which is `above` m over it, does not."""
        is_still = abs(self.velocity[2]) < _NOT_SINKING and not self.is_travelling
        return is_still and above > (_PRESSED if self.unfree else _PRESSED_HARD)
