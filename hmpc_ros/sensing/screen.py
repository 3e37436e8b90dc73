"""Decides whether a measured state can be believed, and corrects it. The controller and the learner each run one."""

import math
from collections.abc import Sequence
from enum import Enum

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.audit import Audit
from hmpc_ros.sensing.defects import defect
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.sensing.reckoning import Reckoning, Sighting
from hmpc_ros.sensing.resets import Resets
from hmpc_ros.sensing.stamps import Bunching
from hmpc_ros.sensing.velocity_fit import VelocityError
from hmpc_ros.systems.base import System

_RESTART = 0.5  # s; a stamp further back than this is a restarted clock, not a late message
_PATIENCE, _PATIENCE_WHEN_LATE = 3, 12  # so many doubtful states in a row are the new truth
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
        self._resets = Resets(self._measure_shift)
        self._suspects: list[Sighting] = []  # the states that jumped, since the last one believed
        self._doubts = self._repeats = 0
        self._is_answered = True
        self._speed = 0.0  # m/s, from the last two positions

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
        return self._audit.seams if self._audit else self._resets.spans

    @property
    def seamless_since(self) -> float:
        return seams[-1][1] if (seams := self.seams) else -math.inf

    def is_seamless_at(self, time: float) -> bool:
        """Whether the states from `time` on continue each other, with stamps and twists that can be trusted."""
        return not (self.seamless_since >= time or self.miswiring or self.bunching.is_expected)

    def check(self, time: float, state: Array) -> Verdict:
        """On GOOD and on BREAK, the state has been taken."""
        if problem := defect(self._system, time, state.tolist()):
            self.fault = f"a state was dropped: {problem}"
            return Verdict.INVALID
        self._repeats = self._repeats + 1 if time == self.stamp else 0
        if self._repeats:
            self.fault = _FROZEN.format(time) if self._repeats >= _PATIENCE else ""
            return Verdict.REPEATED
        verdict = self._verdict(Sighting(time, state.copy()))
        self.fault = "" if verdict is Verdict.GOOD else verdict.value
        return verdict

    def note_command(self, command: Array, defer: bool = False) -> None:
        """The command that answered the last state believed. With `defer`, that state is audited in `catch_up`."""
        if self._audit:
            self._audit.continuity.note_command(self.time, command)
            if not defer:
                self.catch_up()
        self._is_answered = True

    def catch_up(self) -> None:
        if self._audit:
            self._audit.review(self.bunching.is_expected)

    def announce_reset(self, stamp: float) -> None:
        """The estimator says that its frame changed, from the state with this stamp on. That may have come already."""
        self._resets.announce(stamp)

    def take_shift(self) -> FrameShift | None:
        """The change of frame at the announced resets since the last call."""
        return self._resets.take()

    def _verdict(self, sighting: Sighting) -> Verdict:
        elapsed = sighting.stamp - self.stamp
        position = self._system.locate(sighting.state).tolist()
        is_reset = bool(self._resets.awaited) and elapsed > 0 and self._resets.explains([*self._suspects, sighting])
        late = -_RESTART < elapsed < 0
        jumped = 0 < elapsed < math.inf and not is_reset and self._has_jumped(sighting, position)
        if (late or jumped) and self._doubts < (_PATIENCE_WHEN_LATE if late else _PATIENCE):
            self._doubts += 1
            if jumped:
                self._suspects.append(sighting)
            return Verdict.LATE if late else Verdict.JUMPED
        if elapsed < 0:
            self._resets.restart()
        if jumped or is_reset:
            self._resets.believed.extend(self._suspects)  # they were true, and more resets may lie between them
        self._believe(sighting, position, is_break=jumped or is_reset or elapsed < 0)
        return Verdict.BREAK if jumped or elapsed < 0 else Verdict.GOOD

    def _believe(self, sighting: Sighting, position: list[float], is_break: bool) -> None:
        (time, state), bunching = sighting, self.bunching
        if not self._is_answered:
            self.catch_up()
        self._is_answered = False
        self.elapsed = time - self.stamp
        if 0 < self.elapsed < math.inf:
            bunching.add(self.elapsed)
        else:
            bunching.supersedes = False
        if not is_break:
            self._speed = math.dist(position, self.position) / self.elapsed
        self.time = self.stamp = time
        self.position, self._doubts, self._suspects = position, 0, []
        self._resets.believed.append(sighting)
        if self._audit:
            state = self._audit.corrected(time, state, is_break, bunching.supersedes)
        self.state = self._system.aligned(state, self.state)

    def _has_jumped(self, sighting: Sighting, position: list[float]) -> bool:
        travel = self._speed * (sighting.stamp - self.stamp)
        if not self._suspects and math.dist(position, self.position) + travel < self._max_jump:
            return False
        miss, explained = self._miss(self._resets.believed[-1], sighting)
        if miss > self._max_jump + explained + (2 * travel if self.miswiring else 0.0):
            return True
        # What flight could explain grows while states are doubted, so one that follows the last suspect is one too.
        return bool(self._suspects) and self._miss(self._suspects[-1], sighting)[0] < miss

    def _miss(self, before: Sighting, after: Sighting) -> tuple[float, float]:
        duration, mistimed = after.stamp - before.stamp, 0.0
        if self.bunching.is_expected:
            mistimed = max(duration, self.bunching.period)
        return self._reckoning.miss(self._converted(before), self._converted(after), duration, mistimed)

    def _measure_shift(self, before: Sighting, after: Sighting) -> FrameShift:
        if self._is_answered:
            self.catch_up()
        audit, states = self._audit, (self._converted(before), self._converted(after))
        duration = self.bunching.period if self.bunching.is_expected else after.stamp - before.stamp
        if audit is None:
            return self._reckoning.shift(*states, duration, (0.0, 0.0))
        least = _NOISE * audit.continuity.shift, max(_NOISE * audit.continuity.turn, _LEAST_TURN)
        shift = self._reckoning.shift(*states, duration, least)
        audit.change_frame(shift, before.stamp, after.stamp)
        return shift

    def _converted(self, sighting: Sighting) -> Array:
        return self._audit.converted(sighting.state) if self._audit else sighting.state
