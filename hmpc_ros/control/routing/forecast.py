"""Where movers may be: each keeps its turn, tightens it, eases it, or goes straight on.

A turn that comes from positions is noisy, and half a second old. So the more a mover has turned lately, the further
apart its futures are. One that holds its course can be passed closely.
"""

import cmath
import math
from collections import deque
from itertools import pairwise

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.obstacles import Obstacles

ODDS = np.array([0.4, 0.2, 0.2, 0.2])  # of each future
_KEPT = np.array([1.0, 1.0, 1.0, 0.0])  # of the present turn, in each
_CHANGES = np.array([0.0, 1.0, -1.0, 0.0])  # of the doubt about it
_LEAST_DOUBT, _MOST_DOUBT = 0.2, 0.5  # rad/s. Between them, it is the least plus the sharpest turn that is remembered.
_LOOKS, _TURNS = 4, 6  # looks over which a rate of turn is taken; and how many such turns are remembered
_SPANS = 0.15, 1.0  # s. Over less, a turn is mostly noise; and over more, it is out of date.
_MAX_TURN, _STALE = 1.5, 0.25  # rad/s; s by which a velocity that comes from positions is late


class Forecast:
    def __init__(self) -> None:
        self._seen: deque[Obstacles] = deque(maxlen=_LOOKS * _TURNS + 1)

    def note(self, movers: Obstacles) -> None:
        self._seen.append(movers)

    def travels(self, movers: Obstacles, ahead: Array) -> Array:
        """(movers, futures, ahead, 3) m from where each is. They are among those that were last noted."""
        level = movers.velocities[:, :2] @ (1, 1j)
        looks = list(self._seen)
        looks = [*looks[:0:-_LOOKS], looks[0]]  # the latest first
        lately = np.array([[_turn(name, *pair) for pair in pairwise(looks)] for name in movers.names])
        lately = lately.reshape(len(movers), len(looks) - 1)
        turns = lately[:, :1].sum(axis=1)
        doubts = np.minimum(_LEAST_DOUBT + np.abs(lately).max(axis=1, initial=0), _MOST_DOUBT)
        angles = (np.outer(turns, _KEPT) + np.outer(doubts, _CHANGES))[:, :, None] * ahead
        present = level * np.exp(1j * turns * _STALE)
        chords = present[:, None, None] * ahead * np.exp(0.5j * angles) * np.sinc(angles / math.tau)
        climbs = np.broadcast_to(movers.velocities[:, 2, None, None] * ahead, chords.shape)
        return np.stack([chords.real, chords.imag, climbs], axis=-1)


def _turn(name: str, later: Obstacles, earlier: Obstacles) -> float:
    """rad/s about the vertical, between two looks."""
    span = later.time - earlier.time
    if not (_SPANS[0] < span < _SPANS[1] and later.names.count(name) == earlier.names.count(name) == 1):
        return 0.0
    after, before = (complex(*look.velocities[look.names.index(name), :2]) for look in (later, earlier))
    return min(max(cmath.phase(after * before.conjugate()) / span, -_MAX_TURN), _MAX_TURN)
