"""Adds up how the pose changed and what the twist said, so that the two can be compared over any stretch."""

from collections import deque
from functools import cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import rotation_matrix

# The columns of a step. A pair is for the world frame, and then the body frame.
DURATION = 0  # s
SLIP = slice(1, 7)  # a pair, m: the change of position, less the velocity's integral
GAINED = slice(7, 13)  # a pair, m/s: the change of the velocity's components
TO_BODY = slice(13, 22)  # s: the integral of the rotation from the world to the body, by rows
PUSHED = slice(22, 25)  # m/s, body frame: the change of the world velocity
MOVED, TURNED = slice(25, 28), slice(28, 31)  # m and rad, body frame: the change of the pose
# The integral of a vector x of the twist as it came, then of each element of TO_BODY times each element of x.
VELOCITY_TERMS, RATE_TERMS = slice(31, 61), slice(61, 91)
TRAVELLED, SPUN = slice(31, 34), slice(61, 64)  # m and rad: the first of those

MAX_INTERVAL = 0.13  # s; across a longer one, the twist at its ends says too little
_BLOCK, _BLOCKS = 0.029, 160  # s of steps that are summed; and how many such sums are kept


class Odometer:
    def __init__(self) -> None:
        self._step = Numeric(*_step())
        self._blocks: deque[Array] = deque(maxlen=_BLOCKS)
        self._sum: Array | None = None

    def step(self, before: Array, after: Array, duration: Array | float) -> Array:
        """What happened between two rigid-body states, or between those of two batches."""
        return self._step(before, after, duration)[0]

    def add(self, step: Array) -> Array | None:
        """Returns the block that this step completes, if it does."""
        block = step if self._sum is None else self._sum + step
        if block[DURATION] < _BLOCK:
            self._sum = block
            return None
        self._sum = None
        self._blocks.append(block)
        return block

    def blocks(self) -> Array:
        """The last few seconds, oldest first."""
        return np.array(self._blocks)

    def clear(self) -> None:
        self._sum = None
        self._blocks.clear()


@cache
def _step() -> tuple[list[ca.SX], list[ca.SX]]:
    before, after, duration = ca.SX.sym("before", 13), ca.SX.sym("after", 13), ca.SX.sym("duration")
    first, last = (body[3:7] / ca.norm_2(body[3:7]) for body in (before, after))
    last *= 2 * (ca.dot(first, last) >= 0) - 1
    to_body = rotation_matrix(first + last).T
    velocities = [rotation_matrix(body[3:7]) @ body[7:10] for body in (before, after)]
    moved, gained = after[:3] - before[:3], velocities[1] - velocities[0]
    slip = moved - duration * (velocities[0] + velocities[1]) / 2
    axis = first[0] * last[1:] - last[0] * first[1:] - ca.cross(first[1:], last[1:])
    sine = ca.sqrt(ca.sumsqr(axis) + 1e-18)
    turned = 2 * ca.atan2(sine, ca.dot(first, last)) * axis / sine
    rows, twist = ca.vec(to_body.T), duration * (before[7:] + after[7:]) / 2
    pairs = slip, to_body @ slip, gained, after[7:10] - before[7:10]
    terms = (ca.vertcat(part, ca.kron(rows, part)) for part in (twist[:3], twist[3:]))
    step = ca.vertcat(duration, *pairs, duration * rows, to_body @ gained, to_body @ moved, turned, *terms)
    return [before, after, duration], [step]
