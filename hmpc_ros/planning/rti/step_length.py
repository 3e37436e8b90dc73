"""How much of its QP's solution an iteration takes. `choose_share` in kernels/rti.c is the tuned twin.

Large multipliers weigh a curvature of the dynamics that Gauss-Newton leaves out. Whole steps then jump to and fro.
"""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System

LONG_STEP = 0.05  # RMS, of the controls' ranges. Noise alone makes shorter ones.
LEAST_SHARE, REGROWTH = 0.1, 1.3


def quaternion_at(system: System) -> int:
    """Where the state's quaternion begins, or -1. A step stretches it, and the next would take that for a gain."""
    state, _ = system.symbols()
    attitude = system.costed_motion(state, ca.SX.sym("acceleration", len(system.velocities))).attitude
    starts = (
        i for i in range(system.state_size - 3) if attitude is not None and ca.is_equal(state[i : i + 4], attitude)
    )
    return next(starts, -1)


class StepLength:
    def __init__(self, ranges: Array) -> None:
        self._ranges, self._share = np.maximum(ranges, 1e-6), 1.0
        self._last: Array | None = None

    def share(self, moves: Array, is_bound: bool) -> float:
        """`moves` is the change of each control, and `is_bound` whether any limit or wall binds."""
        last, self._last = self._last, moves / self._ranges if is_bound else None
        if last is None or self._last is None:
            self._share = 1.0
        elif np.vdot(last, self._last) < 0 and np.mean(self._last**2) > LONG_STEP**2:
            self._share = max(self._share / 2, LEAST_SHARE)
        else:
            self._share = min(REGROWTH * self._share, 1.0)
        return self._share

    def forget(self) -> None:
        self._last = None
