"""How hard the controller pulls toward its reference."""

import math

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import POSITION
from hmpc_ros.systems.history import History


class Gentleness:
    def __init__(self, planner: Planner, reach: float) -> None:
        self._planner, self._reach = planner, reach

    def review(self, time: float, model: Model, history: History, is_free: bool) -> None:
        """After each state. `is_free` is whether the vehicle is in the air and obeys."""

    def drawn_in(self, setpoints: Array, error: Array) -> Array:
        """A far reference is drawn in, so that the speed and the QP's scale do not grow with distance.

        `error` leads from the vehicle to where the reference is now. `setpoints` is changed in place.
        """
        if (distance := math.hypot(*error)) > self._reach:
            setpoints[:, POSITION] -= error * (1 - self._reach / distance)
        return setpoints
