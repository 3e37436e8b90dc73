"""Whether our command is in force and the vehicle is free."""

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.screen import may_be_resting
from hmpc_ros.systems.base import System


class Freedom:
    def __init__(self, system: System) -> None:
        self._system, self.is_free = system, True

    def add(self, time: float, state: Array, command: Array | None) -> None:
        """Take a believed state, and the command in force from then on."""
        self.is_free = not may_be_resting(self._system, state[None])[0]
