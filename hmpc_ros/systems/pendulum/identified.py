"""Discovered equations as the model of a cart-pendulum. The conventions of their log are read off the physics."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.system import Identified
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.pendulum.cart_pole import CartPole
from hmpc_ros.systems.pendulum.linkage import Linkage

_NEWTON_STEPS = 30
_MAX_TURN = 0.5  # rad in one of those steps, so that it stays with the equilibrium that is nearest
_AT_REST = 1e-9  # the largest acceleration at an equilibrium
_NEUTRAL = 1e-3  # 1/s²; with a stiffness below this, a link neither falls nor returns
_SAME_ANGLE = 0.1  # rad
_SERVO_TOLERANCE = 0.1  # an input is the cart's acceleration if its gain is this near 1, and the recoil this near 0
_GRAVITY = 9.81  # m/s²; equations that are off by more than a factor of 2 are in other units
_MAX_RATIO = 3.0  # between the model's response and the simulated plant's; the learner makes up for less
_DRAWN_LENGTH = 0.5  # m; the equations do not hold the last link's length


class _Rest(NamedTuple):
    """An equilibrium, and the motion near it."""

    angles: Array  # rad
    stiffness: Array  # the links' accelerations for each rad, while the cart does not accelerate
    coupling: Array  # the links' accelerations for each unit of the cart's
    gain: float  # the cart's acceleration for each unit of input
    recoil: float  # the cart's largest acceleration for each rad of a link


class IdentifiedPendulum(CartPole, Identified):
    """Found equations, with a pendulum's cost and terms. `StandIn.adopted` makes one."""

    name = "identified-pendulum"
    Constants: Any = Identified.Constants

    @cached_property
    def upright(self) -> _Rest:
        return _equilibrium(self, falling=True)

    @cached_property
    def linkage(self) -> Linkage:
        upright, hanging = self.upright, _equilibrium(self, falling=False)
        lean = -np.linalg.solve(upright.stiffness, upright.coupling)
        return Linkage(hanging.angles, upright.angles, lean, [_DRAWN_LENGTH] * len(self.angles))


class StandIn(NamedTuple):
    """Found equations as the model of a pendulum with so many links. They are no plant: the true pendulum is."""

    links: int

    def adopted(self, found: System) -> System:
        """`found` with a pendulum's cost, or an `HmpcError` that says why it is no such cart."""
        positions, angles, inputs = len(found.constants.positions), len(found.angles), len(found.controls)
        if found.constants.states:
            raise HmpcError("has first-order states, which a cart-pendulum lacks. Fly it with system:=identified.")
        if inputs != 1:
            raise HmpcError(
                f"has {inputs} inputs, and a cart has one. Identify it again, with --input for that column."
            )
        if positions != 1 or not angles:
            raise HmpcError(
                f"has {positions} positions and {angles} angles. Identify it again, with the cart's column alone as "
                "--positions and the links' as --angles."
            )
        if angles != self.links:
            fix = f"Fly it with system:=pendulum{angles}." if angles <= 3 else "At most three links can be controlled."
            raise HmpcError(f"has {angles} angles, and pendulum{self.links} has {self.links}. {fix}")
        system = found if isinstance(found, IdentifiedPendulum) else IdentifiedPendulum(**found.constants.model_dump())
        gravity = 1 / max(abs(system.linkage.lean[0]), 1e-12)
        if not _GRAVITY / 2 < gravity < 2 * _GRAVITY:
            raise HmpcError(
                f"has a gravity of {gravity:.3g}, so its cart's position is not in metres. "
                f"Identify it again from a log in metres and seconds."
            )
        (low,), (high,) = system.limits
        if not low < system.rest_control()[0] < high:
            raise HmpcError(
                "comes from a log whose input pushed one way only. Record one that drives the cart both ways."
            )
        return system

    def plant_constants(self, model: System) -> dict[str, Any]:
        """Those that make the true pendulum take the same kind of input, and measure its angles the same way."""
        assert isinstance(model, IdentifiedPendulum)
        upright = model.upright
        return {
            "input": "acceleration" if max(abs(upright.gain - 1), upright.recoil) < _SERVO_TOLERANCE else "force",
            "zero": "upright" if abs(upright.angles[0]) < math.pi / 2 else "hanging",
            "clockwise": bool(model.linkage.lean[0] > 0),
        }

    def check_plant(self, model: System, plant: System) -> None:
        """Refuse a simulated plant that would answer the model's commands in other terms than the log did."""
        assert isinstance(model, IdentifiedPendulum) and plant.linkage
        for name, value in self.plant_constants(model).items():
            if getattr(plant.constants, name) != value:
                raise HmpcError(f"comes from a log with {name} = {value}, unlike the plant. Leave out actual.{name}.")
        apart = (model.linkage.upright - plant.linkage.upright + math.pi) % math.tau - math.pi
        if np.abs(apart).max() > _SAME_ANGLE or model.linkage.is_relative:
            raise HmpcError(
                "has angles that the simulator lacks: it measures each from the vertical, and not from the link "
                "before. Identify it again from such angles, or fly the real one with plant:=external."
            )
        found, true = model.upright, _equilibrium(plant, falling=True)
        for what, ratio, fix in (
            ("the input moves the cart", found.gain / true.gain, "actual.cart_mass and actual.masses"),
            ("gravity turns the links", np.trace(found.stiffness) / np.trace(true.stiffness), "actual.centres_of_mass"),
        ):
            if not 1 / _MAX_RATIO < ratio < _MAX_RATIO:
                raise HmpcError(
                    f"says that {what} {ratio:.2g} times as fast as in the simulated plant. "
                    f"Set {fix} to those of the log's pendulum, or fly that one with plant:=external."
                )


def _equilibrium(system: System, falling: bool) -> _Rest:
    """The equilibrium from which every link falls, or to which every link returns. Newton's method, from a grid."""
    links = len(system.angles)
    unknowns = ca.SX.sym("unknowns", links + 1)  # the angles, then the input
    acceleration = system.acceleration(ca.vertcat(0, unknowns[:links], ca.SX.zeros(links + 1)), unknowns[links])
    evaluate = Numeric([unknowns], [acceleration, ca.jacobian(acceleration, unknowns)])
    for start in itertools.product((0.0, math.pi, math.pi / 2, -math.pi / 2), repeat=links):
        point = np.array([*start, 0.0])
        for _ in range(_NEWTON_STEPS):
            value, slope = evaluate(point)
            if not (np.isfinite(slope).all() and np.isfinite(value).all() and slope[0, -1]):
                break
            if np.abs(value).max() < _AT_REST:
                coupling = slope[1:, -1] / slope[0, -1]
                stiffness = slope[1:, :-1] - np.outer(coupling, slope[0, :-1])
                if (np.linalg.eigvals(stiffness).real * (1 if falling else -1) > _NEUTRAL).all():
                    angles = (point[:-1] + math.pi / 2) % math.tau - math.pi / 2
                    return _Rest(angles, stiffness, coupling, slope[0, -1], np.abs(slope[0, :-1]).max())
                break
            step = np.linalg.lstsq(slope, value, rcond=None)[0]
            point -= step / max(np.abs(step[:-1]).max() / _MAX_TURN, 1)
    raise HmpcError(
        f"has no pose in which its links stand {'upright' if falling else 'hanging'} on a driven cart. "
        "Identify it again, from a log in which they swing over the top."
    )
