"""Finds the steps that no flight explains: an estimator's jumps, and impacts."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.odometer import DURATION, MOVED, PUSHED, SPUN, TRAVELLED, TURNED
from hmpc_ros.systems.base import System

_LEAST_SHIFT, _LEAST_TURN, _LEAST_KICK = 0.1, 0.02, 0.02  # m, rad and m/s; smaller jumps do no harm
_SUDDEN = 8.0  # m/s² by which a gust or a payload may change the acceleration at once
_OUTLIER = 4.0  # times a quantity's recent RMS
_STEPS, _FIRST_STEPS = 30, 5  # that the RMS is taken over; and that pass unchecked, to start it
_THRUST_MEMORY, _THRUST_ERROR = 0.25, 3.0  # s in which a command may take effect; and a factor for a light vehicle
_BACKLOG = 0.15  # s by which a step may be looked at late


class Continuity:
    def __init__(self, system: System) -> None:
        self._system = system
        self.shift = self.turn = self.kick = 0.0  # m, rad and m/s: the RMS of what a step leaves unexplained
        self._acceleration: tuple[float, float, float] | None = None  # m/s², body frame, in the last step
        self._commands: deque[tuple[float, Array]] = deque()
        self._steps = 0

    def note_command(self, time: float, command: Array) -> None:
        self._commands.append((time, command))
        while not time - _THRUST_MEMORY - _BACKLOG <= self._commands[0][0] <= time:
            self._commands.popleft()

    def restart(self) -> None:
        self._acceleration = None

    def is_jump(self, step: Array, time: float) -> bool:
        """The step ends at `time`. The twist's own size is allowed for, so that one in the wrong frame is no jump."""
        values = step[: SPUN.stop].tolist()
        duration, travelled, spun, (x, y, z) = values[DURATION], values[TRAVELLED], values[SPUN], values[PUSHED]
        acceleration = (x / duration, y / duration, z / duration)
        shift, turn = math.dist(values[MOVED], travelled), math.dist(values[TURNED], spun)
        kick = duration * math.dist(acceleration, self._acceleration or acceleration)
        max_shift = _LEAST_SHIFT + _OUTLIER * self.shift + 2 * math.hypot(*travelled)
        max_turn = _LEAST_TURN + _OUTLIER * self.turn + 2 * math.hypot(*spun)
        max_kick = _LEAST_KICK + _OUTLIER * self.kick + _SUDDEN * duration
        self._steps += 1
        if is_known := self._steps > _FIRST_STEPS:
            if kick > max_kick and self._acceleration:
                sideways = duration * math.dist(acceleration[:2], self._acceleration[:2])
                max_kick += duration * self._thrust_swing(time, duration) if sideways < max_kick else 0.0
        else:
            max_shift = max_turn = max_kick = math.inf
        gain = 1 / min(self._steps, _STEPS)
        self.shift = _rms(self.shift, min(shift, max_shift), gain)
        self.turn = _rms(self.turn, min(turn, max_turn), gain)
        self.kick = _rms(self.kick, min(kick, max_kick), gain)
        jumped = is_known and (shift > max_shift or turn > max_turn or kick > max_kick)
        self._acceleration = None if jumped else acceleration
        return jumped

    def _thrust_swing(self, time: float, duration: float) -> float:
        """m/s² by which the commands before `time` may have changed the acceleration."""
        system = self._system
        assert system.airframe
        if not (
            earlier := [command for stamp, command in self._commands if 0 < time - stamp <= _THRUST_MEMORY + duration]
        ):
            return 0.0
        commands = np.array(earlier)
        rest = np.tile(system.steady_state((0.0, 0.0, 0.0)), (len(commands), 1))
        linear = system.nominal_acceleration(rest, commands)[:, : -len(system.airframe.turning_axes)]
        return _THRUST_ERROR * float(np.ptp(linear, axis=0).max())


def _rms(rms: float, value: float, gain: float) -> float:
    return math.sqrt((1 - gain) * rms * rms + gain * value * value)
