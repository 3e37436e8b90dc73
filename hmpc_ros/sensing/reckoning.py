"""Measures what lies between two states: how far the second is from where the first was going."""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import heading_of, inverse, product, rotated, turned_by

_MAX_ACCELERATION = 40.0  # m/s²; between two known velocities, it moves a body by at most a t² / 4
_MAX_SPEED = 50.0  # m/s


class Sighting(NamedTuple):
    stamp: float  # s
    state: Array  # as it came


class Reckoning:
    def __init__(self, system: System) -> None:
        state, _ = system.symbols()
        velocity, _ = system.path_motion(state, ca.SX.zeros(len(system.velocities)))
        self._airframe, self._motion = system.airframe, Numeric([state], [system.position(state), velocity])

    def miss(self, before: Array, after: Array, duration: float, mistimed: float) -> tuple[float, float]:
        """m by which `after` is off; and m that flight, an impact or stamps off by `mistimed` s could explain."""
        (start, first), (end, last) = self._motion(before), self._motion(after)
        miss = math.hypot(*(end - start - duration * (first + last) / 2))
        stopped = min(math.dist(first, last), _MAX_SPEED) * duration / 2
        return miss, stopped + _MAX_ACCELERATION * duration**2 / 4 + mistimed * math.hypot(*first)

    def shift(self, before: Array, after: Array, duration: float, least: tuple[float, float]) -> FrameShift:
        """The change of frame between two states. A move or a turn under `least`, in m and rad, is noise."""
        turn = self._turn(before, after, duration)
        turn = turn if abs(turn) > least[1] else 0.0
        (start, first), (end, last) = self._motion(before), self._motion(after)
        expected = start + duration * (first + FrameShift(-turn, np.zeros(3)).turned(last)) / 2
        return FrameShift.taking(expected if math.dist(expected, end) > least[0] else end, end, turn)

    def _turn(self, before: Array, after: Array, duration: float) -> float:
        if self._airframe is None or len(self._airframe.turning_axes) < 3:
            return 0.0
        first, last = self._airframe.to_rigid_body(before), self._airframe.to_rigid_body(after)
        spun = rotated(first[3:7], duration * (first[10:] + last[10:]) / 2)
        return heading_of(*product(last[3:7], inverse(product(turned_by(spun), first[3:7]))))
