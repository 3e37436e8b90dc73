"""How the simulated air moves: a mean wind, gusts and jets."""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.settings import Jet, SimSettings
from hmpc_ros.plants.tones import Tones


class Air:
    """Gusts are the same everywhere: sinusoids of random phase, with periods from 2 s to 20 s. Jets are steady."""

    def __init__(self, settings: SimSettings, random: np.random.Generator) -> None:
        self.mean, self._gusty = np.array(settings.wind), settings.gusts > 0
        self._gusts = Tones(random, (1 / 20, 1 / 2), settings.gusts * np.array([1, 1, 0.5]), count=8, steepness=0.5)

    def wind(self, time: float) -> Array:
        """(3,) m/s, world frame, without the jets."""
        return self.mean + self._gusts.at(time) if self._gusty else self.mean


def local_wind(wind: ca.SX, jets: tuple[Jet, ...], position: ca.SX) -> ca.SX:
    """`wind` with the jets that blow at `position`. All are (3,), world frame."""
    for jet in jets:
        offset = position - ca.DM(jet.at)
        along = ca.dot(offset, ca.DM(jet.velocity) / math.hypot(*jet.velocity))
        beside = along if jet.length is None else ca.fmin(ca.fabs(along), jet.length / 2)
        squared_distance = ca.sumsqr(offset) - along**2 + (ca.fabs(along) - ca.fabs(beside)) ** 2
        wind = wind + ca.DM(jet.velocity) * ca.exp(-squared_distance / (2 * jet.width**2))
    return wind
