"""Smooth starts, for references."""

import numpy as np

from hmpc_ros.arrays import Array

# The smooth step 10s³ − 15s⁴ + 6s⁵ and its first three derivatives, by powers of s.
_STEP = np.array([[0, 0, 0, 10, -15, 6], [0, 0, 30, -60, 30, 0], [0, 60, -180, 120, 0, 0], [60, -360, 360, 0, 0, 0]])


def smooth_step(ages: Array, duration: float) -> Array:
    """From 0 to 1 in `duration`, and its first three derivatives: (4, ages)."""
    along = (ages / duration).clip(0, 1)
    values = _STEP @ along ** np.arange(6)[:, None] / duration ** np.arange(4)[:, None]
    values[3] *= (along > 0) & (along < 1)
    return values


def eased(ages: Array, duration: float) -> Array:
    """The distance at a unit speed that is reached smoothly in `duration`, and its first three derivatives."""
    along = (ages / duration).clip(0, 1)
    distance = duration * along**4 * (2.5 - 3 * along + along**2) + np.maximum(ages - duration, 0)
    return np.vstack([distance, smooth_step(ages, duration)[:3]])
