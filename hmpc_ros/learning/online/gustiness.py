"""How fast the steady forces are let drift, from whether the filter trails the errors or chases their noise."""

import math
from operator import mul
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array

_CALM = 0.05  # the least share of the usual drift
_RECENT = 0.25  # s, about as long as the filter takes to follow a gust
_ADAPTING = 6.0  # 1/s, so that a gust brings the whole drift back in half a second


class Gustiness(NamedTuple):
    """A velocity's noise reads as forces that come and go.

    A filter that follows those shakes the vehicle. Its errors then point against the recent ones, and in gusts along.
    """

    share: float = 1.0  # of the usual drift
    last: Array = np.zeros(1)  # m/s², the error in the world frame
    recent: Array = np.zeros(1)  # the mean of those before it. Neighbouring samples share their noise.

    def after(self, error: Array, duration: float) -> "Gustiness":
        now, recent = error.tolist(), self.recent.tolist()
        cosine = sum(map(mul, now, recent)) / (math.hypot(*now) * math.hypot(*recent) or 1.0)
        share = min(max(self.share * math.exp(_ADAPTING * duration * cosine), _CALM), 1.0)
        return Gustiness(share, error, self.recent - math.expm1(-duration / _RECENT) * (self.last - self.recent))
