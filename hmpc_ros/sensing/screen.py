"""Decides whether a measured state can be believed. The controller and the learner apply the same rules."""

import math
from enum import Enum

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System

MAX_VALUE = 1e5  # beyond this, in SI units, single precision no longer resolves a centimetre
_RESTART = 0.5  # s; a stamp further back than this is a restarted clock, not a late message
_PATIENCE, _PATIENCE_WHEN_LATE = 3, 12  # so many doubtful states in a row are the new truth
_MAX_SPEED, _USUAL_PERIOD = 50.0, 0.01  # m/s and s; a longer wait for a state allows a larger jump, at this speed
_NEAR_GROUND, _STILL = 0.02, 0.1  # m from z = 0; m/s and rad/s


class Verdict(Enum):
    GOOD = "the state is good"
    BREAK = "the state or its clock jumped, so the plan was reset"
    REPEATED = "a state was repeated"
    LATE = "a state came out of order"
    JUMPED = "a state jumped, and was ignored"
    INVALID = "a state held a NaN, a zero quaternion or a value over 100000, and was dropped"


class StateScreen:
    def __init__(self, system: System, max_jump: float) -> None:
        self._system, self._max_jump = system, max_jump
        self.time = -math.inf  # of the last state believed
        self.state = system.rest_state((0.0, 0.0, 0.0))  # that state, continuous with those before it
        self.position = [0.0, 0.0, 0.0]
        self.elapsed = 0.0  # s between the last two
        self.miswiring = ""  # a lasting mistake in the states, with its fix. Nothing may be learned from them
        self.fault = ""  # why the last state was not simply good
        self.stamp = -math.inf  # of the last state believed, as it was sent
        self._doubts = 0

    def note_command(self, command: Array) -> None:
        """The command that answered the last state believed."""

    def announce_reset(self, stamp: float) -> None:
        """The estimator says that its frame changed, from the state with this stamp on. That may have come already."""

    def take_shift(self) -> FrameShift | None:
        """The change of frame at an announced reset, once."""
        return None

    def check(self, time: float, state: Array) -> Verdict:
        """On GOOD and on BREAK, the state has been taken."""
        verdict = self._verdict(time, state)
        self.fault = "" if verdict in (Verdict.GOOD, Verdict.REPEATED) else verdict.value
        return verdict

    def _verdict(self, time: float, state: Array) -> Verdict:
        if not math.hypot(*state.tolist()) < MAX_VALUE:
            return Verdict.INVALID
        elapsed = time - self.time
        position = self._system.locate(state).tolist()
        if elapsed == 0:
            return Verdict.REPEATED
        late = -_RESTART < elapsed < 0
        reach = self._max_jump + _MAX_SPEED * max(elapsed - _USUAL_PERIOD, 0)
        jumped = elapsed > 0 and math.dist(position, self.position) > reach
        if (late or jumped) and self._doubts < (_PATIENCE_WHEN_LATE if late else _PATIENCE):
            self._doubts += 1
            return Verdict.LATE if late else Verdict.JUMPED
        self.time, self.elapsed, self.position, self._doubts = time, elapsed, position, 0
        self.stamp = time
        self.state = self._system.aligned(state, self.state)
        return Verdict.BREAK if jumped or elapsed < 0 else Verdict.GOOD


def may_be_resting(system: System, states: Array) -> Array:
    """Which of a batch of states may be held up by the ground, whose force is nothing to learn.

    A vehicle that hovers there is taken to rest too, which costs it at most _NEAR_GROUND.
    """
    if system.airframe is None:
        return np.zeros(len(states), dtype=bool)
    near_ground = np.abs(system.locate(states)[:, 2]) < _NEAR_GROUND
    return near_ground & (np.abs(states[:, system.velocity_part]).max(axis=1) < _STILL)
