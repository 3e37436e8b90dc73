"""What it takes to swing up and balance links on a cart, whether their equations were derived or discovered."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import Motion, System
from hmpc_ros.systems.pendulum.linkage import Linkage
from hmpc_ros.systems.terms import Term, along


class CartPole(System):
    """State: the cart's position, the links' angles, then their rates. The goal is upright, at the reference's x."""

    @cached_property
    @abstractmethod
    def linkage(self) -> Linkage: ...

    def costed_motion(self, state: ca.SX, acceleration: ca.SX) -> Motion:
        motion = super().costed_motion(state, acceleration)
        return motion._replace(turning=acceleration[1:], rates=state[self.velocity_part][1:])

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
        return np.concatenate([position[:1], self.linkage.hanging, np.zeros(len(self.velocities))])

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
