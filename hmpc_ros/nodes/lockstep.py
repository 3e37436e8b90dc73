"""In lock-step, the controller answers a state only once the learner has dealt with the one before.

The plant waits for that answer. So the flight is the same on every run, however the processes are scheduled.
"""

import time

from std_msgs.msg import Int64MultiArray

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.base import LATCHED, FlightNode

PROGRESS_TOPIC = "_learned"  # the stamp of the last state that the learner has seen answered, and its model's version
_PATIENCE = 30.0  # s, after which the learner is taken for dead until it speaks again


class Barrier:
    def __init__(self, node: FlightNode) -> None:
        self._node = node
        self._held: tuple[int, Array] | None = None
        self._held_since = 0.0
        self._answered: int | None = None
        self._progress: tuple[int, int] | None = (-1, 0)
        node.create_subscription(Int64MultiArray, PROGRESS_TOPIC, self._on_progress, LATCHED)

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def hold(self, stamp: int, state: Array) -> None:
        if self._held is None:
            self._held_since = time.monotonic()
        self._held = stamp, state

    def admitted(self, model_version: int, has_goal: bool) -> tuple[int, Array] | None:
        """The held state, once its turn has come."""
        if self._held is None:
            return None
        caught_up = self._answered in (None, self._held[0]) or self._progress in (None, (self._answered, model_version))
        # A controller that has restarted may have answered an old state first, which the learner is long past.
        caught_up |= bool(self._progress and self._answered and self._progress[0] > self._answered)
        if not (caught_up and (has_goal or self._answered is not None)):
            if time.monotonic() - self._held_since < _PATIENCE:
                return None
            self._progress = None
            self._node.warn("lockstep", "Going on without the learner or the target node, so this is not repeatable.")
        held, self._held = self._held, None
        self._answered = held[0]
        return held

    def _on_progress(self, message: Int64MultiArray) -> None:
        self._progress = message.data[0], message.data[1]
