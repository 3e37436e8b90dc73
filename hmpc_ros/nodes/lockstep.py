"""In lock-step, the controller answers a state only once the learner has dealt with the one before.

The plant waits for that answer. So the flight is the same on every run, however the processes are scheduled.
"""

import time
from collections.abc import Callable

from std_msgs.msg import Int64MultiArray

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.base import LATCHED, FlightNode

PROGRESS_TOPIC = "_learned"  # the stamp of the last state that the learner has seen answered, and its model's version
_PATIENCE = 30.0  # s, after which the learner is taken for dead until it speaks again
_BACKLOG = 0.25  # s in which a restarted controller gets the states that the plant has kept, of which the last counts


class Barrier:
    def __init__(self, node: FlightNode, is_restarted: bool = False) -> None:
        self._node, self._backlog = node, _BACKLOG * is_restarted
        self._held: tuple[int, Array] | None = None
        self._held_since = 0.0
        self._answered: int | None = None
        self._answer: Array | None = None
        self._progress: tuple[int, int] | None = (-1, 0)
        self._has_started = False
        node.create_subscription(Int64MultiArray, PROGRESS_TOPIC, self._on_progress, LATCHED)

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def hold(self, stamp: int, state: Array) -> None:
        if self._held is None:
            self._held_since = time.monotonic()
        self._held = stamp, state

    def admitted(
        self, model_version: int, has_goal: bool, is_complete: Callable[[int], bool] = lambda stamp: True
    ) -> tuple[int, Array] | None:
        """The held state, once its turn has come. `is_complete` is asked last, with its stamp."""
        waited = time.monotonic() - self._held_since
        if self._held is None or (not self._has_started and waited < self._backlog):
            return None
        caught_up = self._answered in (None, self._held[0]) or self._progress in (None, (self._answered, model_version))
        # A controller that has restarted may have answered an old state first, which the learner is long past.
        caught_up |= bool(self._progress and self._answered and self._progress[0] > self._answered)
        if not (caught_up and (has_goal or self._has_started) and is_complete(self._held[0])):
            if waited < _PATIENCE:
                return None
            self._progress = None
            self._node.warn("lockstep", "Going on without the learner or the target node, so this is not repeatable.")
        held, self._held, self._has_started = self._held, None, True
        return held

    def note_answer(self, stamp: int, command: Array | None) -> None:
        """The learner has nothing to deal with in a state that got no command."""
        if command is not None:
            self._answered, self._answer = stamp, command.copy()

    def answer_to(self, stamp: int) -> Array | None:
        """The command that a repeated state has had already."""
        return self._answer if stamp == self._answered else None

    def _on_progress(self, message: Int64MultiArray) -> None:
        self._progress = message.data[0], message.data[1]
