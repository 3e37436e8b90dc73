"""Where a flight ends in a crash. An autopilot goes on logging, and takes the vehicle to be flying."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from hmpc_ros.arrays import Array
from hmpc_ros.logs.resample import runs

_WINDOW = 0.5  # s, which averages out the sensors' noise and the motors' lag
_ON_ITS_SIDE, _STILL = 0.5, 0.5  # the cosine of a tilt at which nothing hovers, and m/s
_HOVERING, _POWERLESS = 0.3, 0.3  # of gravity: how far a hover's load may be from it, and what is a free fall
_ENOUGH = 0.85  # of a hover's effort, which gives far more than that on any thrust curve
_RECOVERY = 2.0  # s without an upset, which show that a flip was flown on purpose
_ONSET = 1.0  # s that a vehicle may take from a failure to an upset


def before_crash(upright: Array, speed: Array, load: Array, effort: Array, period: float) -> int:
    """How many rows of an unbroken stretch come before an upset from which it never recovers.

    `upright` is the cosine of the tilt, and `load` the size of the specific force, over gravity. An effort is
    anything that grows with the commanded thrust.
    """
    speed, load, effort = uniform_filter1d([speed, load, effort], round(_WINDOW / period) | 1, mode="nearest")
    upset = (upright < 0) | ((upright < _ON_ITS_SIDE) & (speed < _STILL))
    if (hovering := ~upset & (np.abs(load - 1) < _HOVERING)).any():
        upset |= (load < _POWERLESS) & (effort > _ENOUGH * np.median(effort[hovering]))
    if not upset.any():
        return len(upset)
    end = max((rows.stop for rows in runs(~upset) if (rows.stop - rows.start) * period >= _RECOVERY), default=0)
    return end if end == len(upset) else max(end - round(_ONSET / period), 0)
