"""A cart that carries a chain of links, derived from its Lagrangian and a Rayleigh dissipation function."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import casadi as ca
import numpy as np
from pydantic import model_validator

from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.pendulum.cart_pole import CartPole, control_defaults
from hmpc_ros.systems.pendulum.identified import StandIn
from hmpc_ros.systems.pendulum.linkage import Linkage

MAX_CART_ACCELERATION = 4 * 9.81  # m/s²
_PER_LINK = ("masses", "lengths", "centres_of_mass", "inertias", "joint_frictions")


class PendulumConstants(Section):
    """Lists hold one value for each link, from the cart outward. Values beyond the last link are not used."""

    input: Literal["force", "acceleration"] = setting("force", "What the control sets on the cart.")
    zero: Literal["hanging", "upright"] = setting("hanging", "Where a link is at an angle of 0.")
    clockwise: bool = setting(False, "Whether angles grow clockwise, seen with x to the right.")
    cart_mass: float = setting(1.0, "Mass of the cart.", "kg", gt=0)
    cart_friction: float = setting(0.5, "Viscous friction of the cart.", "N s/m", ge=0)
    masses: tuple[float, ...] = setting((0.3, 0.25, 0.2), "Mass of each link.", "kg")
    lengths: tuple[float, ...] = setting((0.6, 0.5, 0.5), "From each joint to the next.", "m")
    centres_of_mass: tuple[float, ...] = setting((0.35, 0.3, 0.3), "From each joint to its link's centre of mass.", "m")
    inertias: tuple[float, ...] = setting((0.012, 0.007, 0.006), "About each link's centre of mass.", "kg m²")
    joint_frictions: tuple[float, ...] = setting((0.02, 0.01, 0.008), "Viscous friction of each joint.", "N m s")
    max_force: float = setting(60.0, "Largest force on the cart. An acceleration is limited to 4 g.", "N", gt=0)
    gravity: float = setting(9.81, "Gravity.", "m/s²", gt=0)

    @model_validator(mode="after")
    def _check_links(self) -> "PendulumConstants":
        if any(value <= 0 for value in (*self.masses, *self.lengths, *self.centres_of_mass)):
            raise ValueError("masses, lengths and centres_of_mass must be positive")
        if any(value < 0 for value in (*self.inertias, *self.joint_frictions)):
            raise ValueError("inertias and joint_frictions cannot be negative")
        return self


class Pendulum(CartPole):
    """State: the cart's x, each link's angle, and their rates. Angles are absolute; by default π/2 points to +x."""

    Constants: Any = PendulumConstants
    links: int

    def __init__(self, **constants: Any) -> None:
        super().__init__(**constants)
        self.angles = tuple(f"theta{link + 1}" for link in range(self.links))
        self.coordinates = ("x", *self.angles)
        self.velocities = ("vx", *(f"omega{link + 1}" for link in range(self.links)))
        self.controls = (self.constants.input,)

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        limit = self.constants.max_force if self.constants.input == "force" else MAX_CART_ACCELERATION
        return [-limit], [limit]

    @cached_property
    def linkage(self) -> Linkage:
        ones, hanging = np.ones(self.links), np.pi * (self.constants.zero == "upright")
        sense = -1 if self.constants.clockwise else 1
        lean = -sense / self.constants.gravity * ones
        return Linkage(hanging * ones, (np.pi - hanging) * ones, lean, self.constants.lengths[: self.links])

    def energies(self, state: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """The kinetic and the potential energy, J, and Rayleigh's dissipation function, W."""
        constants = self.constants
        for name in _PER_LINK:
            if len(getattr(constants, name)) < self.links:
                raise ValueError(f"{name} needs a value for each of the {self.links} links.")
        rates, sense = state[self.velocity_part], -1 if constants.clockwise else 1
        kinetic, potential = constants.cart_mass * rates[0] ** 2 / 2, 0
        dissipation = constants.cart_friction * rates[0] ** 2 / 2
        joint_height, joint_velocity, inner_rate = 0, ca.vertcat(rates[0], 0), 0
        for link in range(self.links):
            mass, length, centre, inertia, friction = (getattr(constants, name)[link] for name in _PER_LINK)
            angle, rate = sense * (state[link + 1] - self.linkage.hanging[link]), sense * rates[link + 1]
            swing = rate * ca.vertcat(ca.cos(angle), ca.sin(angle))
            kinetic += (mass * ca.sumsqr(joint_velocity + centre * swing) + inertia * rate**2) / 2
            potential += mass * constants.gravity * (joint_height - centre * ca.cos(angle))
            dissipation += friction * (rate - inner_rate) ** 2 / 2
            joint_height -= length * ca.cos(angle)
            joint_velocity, inner_rate = joint_velocity + length * swing, rate
        return kinetic, potential, dissipation

    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        # Differentiation needs plain symbols, and `state` may be any expression.
        symbol, command = self.symbols()
        coordinates, rates = symbol[: self.links + 1], symbol[self.velocity_part]
        kinetic, potential, dissipation = self.energies(symbol)
        momentum = ca.gradient(kinetic, rates)
        mass = ca.jacobian(momentum, rates)
        forces = (
            ca.gradient(kinetic - potential, coordinates)
            - ca.jtimes(momentum, coordinates, rates)
            - ca.gradient(dissipation, rates)
        )
        if self.constants.input == "force":
            result = _solve_symmetric(mass, forces + ca.vertcat(command, ca.SX.zeros(self.links)))
        else:
            result = ca.vertcat(command, _solve_symmetric(mass[1:, 1:], forces[1:] - mass[1:, 0] * command))
        return ca.Function("acceleration", [symbol, command], [ca.cse(result)])(state, control)


def _solve_symmetric(matrix: ca.SX, right: ca.SX) -> ca.SX:
    return ca.ldl_solve(right, *ca.ldl(ca.densify(matrix), False))


class Pendulum1(Pendulum):
    name = "pendulum1"
    links = 1
    defaults, stand_in = control_defaults(links), StandIn(links)


class Pendulum2(Pendulum):
    name = "pendulum2"
    links = 2
    defaults, stand_in = control_defaults(links), StandIn(links)


class Pendulum3(Pendulum):
    name = "pendulum3"
    links = 3
    defaults, stand_in = control_defaults(links), StandIn(links)
