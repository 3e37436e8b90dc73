"""Decides whether a measured state can be believed, and corrects it. The controller and the learner each run one."""

import math
from collections import deque
from collections.abc import Sequence
from enum import Enum
from functools import reduce
from itertools import pairwise

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.audit import Audit
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.sensing.reckoning import Reckoning, Sighting
from hmpc_ros.sensing.stamps import Bunching
from hmpc_ros.sensing.velocity_fit import VelocityError
from hmpc_ros.systems.base import System

MAX_VALUE = 1e5  # beyond this, in SI units, single precision no longer resolves a centimetre
_RESTART = 0.5  # s; a stamp further back than this is a restarted clock, not a late message
_PATIENCE, _PATIENCE_WHEN_LATE = 3, 12  # so many doubtful states in a row are the new truth
_NEAR_GROUND, _STILL = 0.02, 0.1  # m from z = 0; m/s and rad/s
_LEAST_QUATERNION = 1e-3  # a shorter one is no rotation
_SIGHTINGS = 256  # kept for an announcement that comes late: a quarter of a second at the highest rate
_ANNOUNCEMENTS = 16
_SAME_STAMP = 1e-6  # s; a double resolves no better at today's Unix time
_NOISE = 2.0  # times the RMS of what a step leaves unexplained: a smaller reset cannot be told from none
_LEAST_TURN = 1e-3  # rad, likewise without noise
_FROZEN = "the states' stamps are frozen at {:.3f} s. Stamp each state with the time of its measurement"


class Verdict(Enum):
    GOOD = "the state is good"
    BREAK = "the state or its clock jumped, so the plan was reset"
    REPEATED = "a state was repeated"
    LATE = "a state came out of order"
    JUMPED = "a state jumped, and was ignored"
    INVALID = "a state held a NaN, a zero quaternion or a value over 100000, and was dropped"


class StateScreen:
    """Call `check` for each state, and `note_command` once its command is on its way."""

    def __init__(self, system: System, max_jump: float) -> None:
        self._system, self._max_jump = system, max_jump
        self.time = -math.inf  # of the last state believed
        self.stamp = -math.inf  # the same, as it was sent
        self.state = system.rest_state((0.0, 0.0, 0.0))  # that state, corrected, and continuous with those before it
        self.position = [0.0, 0.0, 0.0]
        self.elapsed = 0.0  # s between the last two
        self.fault = ""  # why the last state was not simply good
        self.bunching = Bunching()
        self._audit, self._reckoning = Audit(system) if system.airframe else None, Reckoning(system)
        self._has_quaternion = system.coordinates[3:7] == ("qw", "qx", "qy", "qz")
        self._sightings: deque[Sighting] = deque(maxlen=_SIGHTINGS)  # the states believed
        self._suspects: list[Sighting] = []  # those since, which jumped
        self._doubts = self._repeats = 0
        self._speed = 0.0  # m/s, from the last two positions
        self._announced: deque[float] = deque(maxlen=_ANNOUNCEMENTS)  # resets whose first state is yet to be taken
        self._measured: deque[float] = deque(maxlen=_ANNOUNCEMENTS)  # the stamps of those first states that were
        self._shifts: dict[float, FrameShift] = {}  # by that stamp, until they are taken

    @property
    def miswiring(self) -> str:
        """A lasting mistake in the states, with its fix. Nothing may be learned from them."""
        return self._audit.miswiring if self._audit else ""

    @property
    def velocity_error(self) -> VelocityError:
        """The lag and the bias that are taken out of the velocity."""
        return self._audit.velocity_error if self._audit else VelocityError()

    @property
    def revisions(self) -> int:
        """How often it has turned out that the states so far were misleading."""
        return self._audit.revisions if self._audit else 0

    @property
    def seams(self) -> Sequence[tuple[float, float]]:
        """The latest spans of time, as (start, end), across which the states do not tell how the vehicle moved."""
        return self._audit.seams if self._audit else [(stamp - _SAME_STAMP, stamp) for stamp in self._measured]

    def check(self, time: float, state: Array) -> Verdict:
        """On GOOD and on BREAK, the state has been taken."""
        if defect := self._defect(time, state):
            self.fault = defect
            return Verdict.INVALID
        self._repeats = self._repeats + 1 if time == self.stamp else 0
        if self._repeats:
            self.fault = _FROZEN.format(time) if self._repeats >= _PATIENCE else ""
            return Verdict.REPEATED
        verdict = self._verdict(Sighting(time, state.copy()))
        self.fault = "" if verdict is Verdict.GOOD else verdict.value
        return verdict

    def note_command(self, command: Array) -> None:
        """The command that answered the last state believed."""
        if self._audit:
            self._audit.review(self.bunching.is_expected)
            self._audit.continuity.note_command(self.time, command)

    def announce_reset(self, stamp: float) -> None:
        """The estimator says that its frame changed, from the state with this stamp on. That may have come already."""
        stamp -= _SAME_STAMP
        if stamp > self.stamp:
            self._announced.append(stamp)
            return
        for index in reversed(range(1, len(self._sightings))):
            before, after = self._sightings[index - 1], self._sightings[index]
            if before.stamp < stamp:
                self._measure_shift(before, after)
                return

    def take_shift(self) -> FrameShift | None:
        """The change of frame at the announced resets since the last call."""
        if not self._shifts:
            return None
        shifts, self._shifts = self._shifts, {}
        return reduce(FrameShift.then, (shifts[stamp] for stamp in sorted(shifts)))

    def _defect(self, time: float, state: Array) -> str:
        values = state.tolist()
        if not math.hypot(*values) < MAX_VALUE:
            names = self._system.coordinates + self._system.velocities
            lost = [name for name, value in zip(names, values, strict=True) if not math.isfinite(value)]
            if lost:
                where = "every value" if len(lost) == len(names) else ", ".join(lost)
                return f"a state was dropped: it has NaN or infinity in {where}. Check that the estimator has converged"
            name, value = max(zip(names, values, strict=True), key=lambda pair: abs(pair[1]))
            return (
                f"a state was dropped: its {name} is {value:.3g}, and the limit is {MAX_VALUE:g}. "
                "Send SI units, in a frame whose origin is near"
            )
        if self._has_quaternion and math.hypot(*values[3:7]) < _LEAST_QUATERNION:
            return "a state was dropped: it has a zero quaternion. Fill in pose.orientation; level is w = 1"
        return (
            "" if math.isfinite(time) else "a state was dropped: its stamp is not finite. Check the estimator's clock"
        )

    def _verdict(self, sighting: Sighting) -> Verdict:
        elapsed = sighting.stamp - self.stamp
        position = self._system.locate(sighting.state).tolist()
        is_reset = bool(self._announced) and elapsed > 0 and self._measure_announced(sighting)
        late = -_RESTART < elapsed < 0
        jumped = 0 < elapsed < math.inf and not is_reset and self._has_jumped(sighting, position)
        if (late or jumped) and self._doubts < (_PATIENCE_WHEN_LATE if late else _PATIENCE):
            self._doubts += 1
            if jumped:
                self._suspects.append(sighting)
            return Verdict.LATE if late else Verdict.JUMPED
        if elapsed < 0:
            for stamped in (self._sightings, self._announced, self._measured):
                stamped.clear()
        self._believe(sighting, position, is_break=jumped or is_reset or elapsed < 0)
        return Verdict.BREAK if jumped or elapsed < 0 else Verdict.GOOD

    def _believe(self, sighting: Sighting, position: list[float], is_break: bool) -> None:
        (time, state), bunching = sighting, self.bunching
        if self._audit:
            self._audit.review(bunching.is_expected)  # in case no command answered the last state
        self.elapsed = time - self.stamp
        if 0 < self.elapsed < math.inf:
            bunching.add(self.elapsed)
        else:
            bunching.supersedes = False
        if not is_break:
            self._speed = math.dist(position, self.position) / self.elapsed
        self.time = self.stamp = time
        self.position, self._doubts, self._suspects = position, 0, []
        self._sightings.append(sighting)
        if self._audit:
            state = self._audit.corrected(time, state, is_break, bunching.supersedes)
        self.state = self._system.aligned(state, self.state)

    def _has_jumped(self, sighting: Sighting, position: list[float]) -> bool:
        travel = self._speed * (sighting.stamp - self.stamp)
        if not self._suspects and math.dist(position, self.position) + travel < self._max_jump:
            return False
        miss, explained = self._miss(self._sightings[-1], sighting)
        if miss > self._max_jump + explained + (2 * travel if self.miswiring else 0.0):
            return True
        # What flight could explain grows while states are doubted, so one that follows the last suspect is one too.
        return bool(self._suspects) and self._miss(self._suspects[-1], sighting)[0] < miss

    def _miss(self, before: Sighting, after: Sighting) -> tuple[float, float]:
        duration, mistimed = after.stamp - before.stamp, 0.0
        if self.bunching.is_expected:
            mistimed = max(duration, self.bunching.period)
        return self._reckoning.miss(self._converted(before), self._converted(after), duration, mistimed)

    def _shift(self, before: Sighting, after: Sighting) -> FrameShift:
        duration = self.bunching.period if self.bunching.is_expected else after.stamp - before.stamp
        noise = self._audit.continuity if self._audit else None
        least = (_NOISE * noise.shift, max(_NOISE * noise.turn, _LEAST_TURN)) if noise else (0.0, 0.0)
        return self._reckoning.shift(self._converted(before), self._converted(after), duration, least)

    def _converted(self, sighting: Sighting) -> Array:
        return self._audit.converted(sighting.state) if self._audit else sighting.state

    def _measure_announced(self, sighting: Sighting) -> bool:
        """Whether a reset was announced for this state or for a suspect, and all that jumped since is explained."""
        due = [stamp for stamp in self._announced if stamp <= sighting.stamp]
        for stamp in due:
            self._announced.remove(stamp)
        if not (due and self._sightings):
            return False
        run = [self._sightings[-1], *self._suspects, sighting]
        for before, after in pairwise(run):
            if any(before.stamp < stamp <= after.stamp for stamp in due):
                self._measure_shift(before, after)
        return True

    def _measure_shift(self, before: Sighting, after: Sighting) -> None:
        if after.stamp in self._measured:
            return
        self._measured.append(after.stamp)
        shift = self._shifts[after.stamp] = self._shift(before, after)
        if self._audit:
            self._audit.mark_jump(before.stamp, after.stamp)
            if shift.turn:
                self._audit.turn_frame(shift.turned(np.array(self.velocity_error.bias)))


def may_be_resting(system: System, states: Array) -> Array:
    """Which of a batch of states may be held up by the ground, whose force is nothing to learn.

    A vehicle that hovers there is taken to rest too, which costs it at most _NEAR_GROUND.
    """
    if system.airframe is None:
        return np.zeros(len(states), dtype=bool)
    near_ground = np.abs(system.locate(states)[:, 2]) < _NEAR_GROUND
    return near_ground & (np.abs(states[:, system.velocity_part]).max(axis=1) < _STILL)
