"""How stiff a cost makes a flying vehicle's loops, and the weights that a delay leaves room for.

No limit holds under a loop that oscillates. So weights that are bolder than the defaults are drawn back toward them.
"""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.restraint import WEIGHTS
from hmpc_ros.planning.costs.total import CostSettings

_IS_BOLDER_ABOVE = np.array([True, True, False, True, False])  # for each of WEIGHTS: the errors, and not the efforts
_SHARES = np.linspace(0, 1, 41)  # of the way from the defaults to the weights, by their logarithms
_CLIMB_RESERVE = 1.3  # the height's loop may be so much stiffer, since it has more delay margin


class Answer(NamedTuple):
    """What a cost asks of the vehicle, in 1/s."""

    level: float  # speed, for each metre of a level error that never shrinks
    vertical: float
    level_braking: float  # acceleration, for each m/s that the speed differs from that
    vertical_braking: float


class Stiffness:
    """A loop's gain on its highest rate, over that under the default cost. The delay margin falls in proportion."""

    def __init__(self, cost: CostSettings, gravity: float) -> None:
        given, usual = (np.array([getattr(each, name) for name in WEIGHTS]) for each in (cost, CostSettings()))
        is_bolder = (given > usual) == _IS_BOLDER_ABOVE
        ratios = np.where(is_bolder & (given > 0), usual / np.maximum(given, 1e-300), 1.0)
        shares = _SHARES if (ratios != 1).any() else _SHARES[-1:]
        self._factors = ratios ** (1 - shares[:, None])
        poles = [_poles(given * factors, gravity) for factors in self._factors]
        gains = np.array([_gains(each) for each in poles]) / _gains(_poles(usual, gravity))
        self._stiffnesses = np.maximum.accumulate(np.maximum(gains[:, 0], gains[:, 1] / _CLIMB_RESERVE))
        self._answers = np.array([_answer(each) for each in poles])
        self._last: tuple[tuple[float, float], Answer] | None = None
        self.asked = float(self._stiffnesses[-1])

    def factors(self, allowed: float) -> list[float]:
        """On each weight's root, so that the stiffness is at most `allowed`, which is at least 1."""
        if self.asked <= allowed + 1e-9:
            return [1.0] * len(WEIGHTS)
        return [math.sqrt(np.interp(allowed, self._stiffnesses, column)) for column in self._factors.T]

    def answer(self, allowed: float, pace: float) -> Answer:
        if self._last is None or self._last[0] != (allowed, pace):
            rates = [np.interp(allowed + 1e-9, self._stiffnesses, column) for column in self._answers.T]
            self._last = (allowed, pace), Answer(*np.multiply(rates, (pace, 1, pace, 1)).tolist())
        return self._last[1]


def _poles(weights: Array, gravity: float) -> list[Array]:
    """1/s, negated: of the optimal regulators of the level motion and of the height."""
    position, velocity, acceleration, rates, turning = weights
    level = [turning, -rates, acceleration * gravity**2, -velocity * gravity**2, position * gravity**2]
    return [np.sqrt(np.roots(squares) + 0j) for squares in (level, [acceleration, -velocity, position])]


def _answer(poles: list[Array]) -> Answer:
    level, vertical = (np.poly(-each).real for each in poles)
    return Answer(level[-1] / level[-2], vertical[-1] / vertical[-2], level[-2] / level[-3], vertical[-2])


def _gains(poles: list[Array]) -> Array:
    return np.array([each.real.sum() for each in poles])
