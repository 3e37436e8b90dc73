"""What it takes to swing up and balance links on a cart, whether their equations were derived or discovered."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import CostSettings, Errors, Setpoint, excess, smooth_norm

_SKEW = 0.1  # makes one way round cheaper, or a pendulum that hangs still would have no side to choose


class Stance(NamedTuple):
    """How a system measures its angles. Each array has a value for each link."""

    hanging: Array  # rad
    upright: Array  # rad
    lean: Array  # rad from upright that balances each m/s² of the cart's acceleration

    @property
    def is_relative(self) -> bool:
        """Whether each angle is measured from the link before. All links lean alike, so such angles do not change."""
        return bool(abs(self.lean[-1]) < abs(self.lean[0]) / 2)


class CartPole(System):
    """State: the cart's position, the links' angles, then their rates. The goal is upright, at the reference's x."""

    @property
    @abstractmethod
    def stance(self) -> Stance: ...

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: CostSettings) -> Errors:
        coordinates, rates = state[: len(self.coordinates)], state[self.velocity_part]
        tilts = coordinates[1:] - ca.DM(self.stance.upright) - ca.DM(self.stance.lean) * goal.acceleration[0]
        # How far each tip is from where it should be, on a unit circle. Unlike an angle, that has no seam.
        drops = 1 - ca.cos(tilts)
        return Errors(
            of_state=ca.vertcat(
                math.sqrt(cost.position) * (coordinates[0] - goal.position[0]),
                math.sqrt(cost.velocity) * (rates[0] - goal.velocity[0]),
                math.sqrt(cost.limit) * excess(smooth_norm(rates[0]), cost.max_speed),
                math.sqrt(cost.angle) * ca.vertcat(ca.sin(tilts) + _SKEW * drops, drops),
                math.sqrt(cost.rates) * rates[1:],
            ),
            of_effort=ca.vertcat(
                math.sqrt(cost.acceleration) * (acceleration[0] - goal.acceleration[0]),
                math.sqrt(cost.angular_acceleration) * acceleration[1:],
            ),
        )

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.concatenate([position[:1], self.stance.hanging, np.zeros(len(self.velocities))])

    def from_hanging(self, state: Array) -> Array:
        """The links' angles, with 0 hanging and π/2 pointing to +x."""
        stance = self.stance
        angles = -np.sign(stance.lean[0]) * (state[1 : len(self.coordinates)] - stance.hanging)
        return np.cumsum(angles) if stance.is_relative else angles

    def acceleration_scale(self) -> Array:
        return np.array([1.0, *[4.0] * len(self.angles)])


def control_defaults(links: int) -> dict[str, Any]:
    """The settings that suit so many links."""
    single = {
        "cost.position": 20.0,
        "cost.velocity": 2.0,
        "cost.angle": 50.0,
        "cost.rates": 0.3,
        "cost.acceleration": 0.1,
        "cost.angular_acceleration": 1e-4,
        "planner.horizon": 28,
        "planner.damping": 1.0,
    }
    # More links fall faster, so they need shorter intervals.
    chain = {
        "cost.rates": 1.0,
        "cost.acceleration": 0.2,
        "cost.terminal": 30.0,
        "planner.horizon": 50,
        "planner.interval": 0.025,
        "planner.damping": 3.0,
    }
    return single if links == 1 else single | chain
