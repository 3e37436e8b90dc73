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
from hmpc_ros.systems.terms import Term, along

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

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        """Forces on the cart, which turn the links as the input does; and changes in how the links answer each other.

        A gain on each axis alone would bend the coupling that balancing rests on, and can topple a double pendulum.
        """
        size, rates = len(self.velocities), state[self.velocity_part]
        acceleration = self.acceleration(state, control)
        slope = ca.jacobian(acceleration, control)
        push = slope / slope[0]  # all the accelerations, for 1 m/s² of the cart's
        terms = [
            Term("control_gain", slope * control, 0.5, 0.005),
            Term("cart_force", push, 0.5, 0.2, is_bias=True),
            Term("cart_friction", push * rates[0], 0.2, 0.002),
            Term("cart_recoil", push * (acceleration[0] - slope[0] * control), 0.2, 0.002),
        ]
        for link in range(1, size):
            terms += [
                Term(f"link{link}_torque", along(link, size, 1.0), 0.5, 0.2, is_bias=True),
                Term(f"link{link}_friction", along(link, size, rates[link]), 0.2, 0.002),
            ]
            for other in range(1, size):
                name = f"link{link}_response" if other == link else f"link{link}_from_link{other}"
                effect = along(link, size, acceleration[other] * ca.cos(state[link] - state[other]))
                terms.append(Term(name, effect, 0.1, 0.002))
        return terms

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.concatenate([position[:1], self.stance.hanging, np.zeros(len(self.velocities))])

    def from_hanging(self, state: Array) -> Array:
        """The links' angles, with 0 hanging and π/2 pointing to +x."""
        stance = self.stance
        angles = -np.sign(stance.lean[0]) * (state[1 : len(self.coordinates)] - stance.hanging)
        return np.cumsum(angles) if stance.is_relative else angles

    def acceleration_scale(self) -> Array:
        return np.array([1.0, *[2.0] * len(self.angles)])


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
