"""The numbers of the cost that may change in flight."""

import math
from typing import Any, NamedTuple

import casadi as ca

WEIGHTS = ("position", "velocity", "acceleration", "rates", "angular_acceleration")  # of the cost, that have a factor
NO_SPIN_LIMIT = 1e3  # rad/s


class Restraint(NamedTuple):
    """Numbers for a planner, or their symbols for a cost term. The defaults leave the cost as its settings have it.

    The pace scales time: each further derivative's error is divided by it once more. So the closed loop keeps its
    damping, and its bandwidth falls in proportion.
    """

    pace: Any = 1.0  # of turning, and of the level motion that follows from it
    max_tilt: Any = math.pi  # rad. It counts where it is below cost.max_tilt.
    # Factors on the errors that these weights apply to.
    position: Any = 1.0
    velocity: Any = 1.0
    acceleration: Any = 1.0
    rates: Any = 1.0
    angular_acceleration: Any = 1.0
    heading: Any = 1.0  # on the errors of the heading and of its two rates. At 0, the body may spin.
    dead_rotor: Any = 0.0  # which one the plan must do without, counting from 1
    max_spin: Any = NO_SPIN_LIMIT  # rad/s of yaw

    @property
    def may_spin(self) -> Any:
        """Then no limit on the tilt holds either: the way into a spin leads through steep ones."""
        return self.max_spin < NO_SPIN_LIMIT

    @property
    def paces(self) -> ca.SX:
        """Along the world's x, y and z. The height's loop is of lower order, with twice the delay margin."""
        return ca.vertcat(self.pace, self.pace, 1)
