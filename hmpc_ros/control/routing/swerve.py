"""Leaving a route for a moment, to let something pass."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from hmpc_ros.arrays import Array
from hmpc_ros.control.easing import smooth_step

# Quintics that end at rest at zero, from a unit position, velocity and acceleration: (derivative, which, power).
_QUINTICS = np.array([[1, 0, 0, -10, 15, -6], [0, 1, 0, -6, 8, -3], [0, 0, 0.5, -1.5, 1.5, -0.5]])
_FADES = np.array([np.pad(polynomial.polyder(_QUINTICS, order, axis=1), ((0, 0), (0, order))) for order in range(4)])
_RETURN = 1.4  # times as long as the way out


class Swerve(NamedTuple):
    """Aside to `offset`, and back to the route. It begins with the motion of the swerve that it replaces."""

    offset: Array  # (3,) m. With (n, 1, 1, 3), this is n swerves at once.
    start: float  # s
    swing: float  # s that the way out takes
    hold: float  # s before the way back
    origin: Array = np.zeros((3, 3))  # m, m/s and m/s² aside at the start

    def at(self, times: Array) -> Array:
        """(4, times, 3): m from the route, and its first three derivatives."""
        ages, scales = times - self.start, self.swing ** np.arange(4)[:, None]
        along = (ages / self.swing).clip(0, 1)
        fades = (_FADES @ along ** np.arange(6)[:, None]) * (along < 1) / scales[:, None]
        shares = smooth_step(ages, self.swing) - smooth_step(ages - self.swing - self.hold, _RETURN * self.swing)
        return fades.transpose(0, 2, 1) @ (scales[:3] * self.origin) + shares[:, :, None] * self.offset

    @property
    def end(self) -> float:
        return self.start + self.swing + (self.hold + _RETURN * self.swing if self.offset.any() else 0.0)
