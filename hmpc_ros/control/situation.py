"""What the mission is told of one state."""

from collections.abc import Sequence
from typing import NamedTuple

from hmpc_ros.control.manoeuvres import Descent, Hold

_SETTLED = 0.4  # s at rest, after which a vehicle that does not answer is taken to stand on something
_SUNK, _PRESSED = 0.05, 0.45  # m that show a descent under way; m that it sinks on below a vehicle that has stopped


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

    @property
    def here(self) -> Hold:
        return Hold(self.position, self.heading)

    @property
    def is_settled(self) -> bool:
        return self.resting is not None and self.resting > _SETTLED

    def has_touched_down(self, descent: Descent, patience: float) -> bool:
        """On contact the reference goes on sinking, and the vehicle does not.

        One that has not sunk at all may be in the air, under another controller. It is given `patience` seconds.
        """
        resting = min(self.resting or 0.0, self.time - descent.start)
        has_sunk = descent.points[0, 2] - self.position[2] > _SUNK
        if resting <= max(_SETTLED, 0.0 if has_sunk else patience):
            return False
        return bool(self.unfree) or descent.height(self.time - resting) - descent.height(self.time) > _PRESSED
