"""The thrust ramp, which finds the vehicle's weight without being told it."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import facing, inverse, product

# Thrusts are in units of the weight that the model believes in.
_RATE = 0.9  # 1/s
_FROM_HOVER = 0.95
_FIRST_TOP = 1.65
_GROWTH = 1.05  # a ramp that ends without lift-off may have met dead motors: the next is a little higher
_MAX_THROTTLE = 0.9  # the rest is for steering
_MOVING = 0.1  # m/s
_LATE = 0.15  # s between lift-off and its showing


def hover_throttle(system: System, model: Model, state: Array) -> float:
    """The share of full thrust that `model` hovers with."""
    assert system.airframe is not None
    level, command = system.rest_state(system.locate(state)), system.actuator_model.full_command
    idle, full = (system.airframe.world_force(level, model.acceleration(level, share * command))[2] for share in (0, 1))
    return float(min(idle / (idle - full), _MAX_THROTTLE)) if idle < min(full, 0) else _MAX_THROTTLE


def split_thrust(system: System, command: Array) -> tuple[Array, Array]:
    """The part of `command` that is collective thrust, and the rest, which steers."""
    full = system.actuator_model.full_command
    thrust = full * (command @ full) / (full @ full)
    return thrust, command - thrust


class ThrustRamp:
    """Sets the collective thrust, and leaves the steering to the planner."""

    def __init__(
        self, problem: Problem, model: Model, from_idle: bool, state: Array, velocity: Sequence[float]
    ) -> None:
        system = problem.system
        assert system.airframe is not None
        self._system, self._airframe = system, system.airframe
        self.model = model  # a later one may have been learned from the ground
        self._stiffness = math.sqrt(problem.cost.position / problem.cost.acceleration)  # 1/s², of the planned height
        self._full = system.actuator_model.full_command
        self._hover = hover_throttle(system, model, state)
        self._bottom = self._thrust = 0.0 if from_idle else _FROM_HOVER
        self._top, self.trouble = _FIRST_TOP, ""
        self.stand_at(state, velocity)

    def stand_at(self, state: Array, velocity: Sequence[float]) -> None:
        """This is what rest looks like: at the start, and after a reset of the estimator."""
        self._drift = np.clip(velocity, -_MOVING / 2, _MOVING / 2)  # an estimator's, at rest
        # On a slope, steering toward level would only wind up an autopilot's integrator.
        self._untilt = product(facing(self._system.heading(state)), inverse(self._airframe.to_rigid_body(state)[3:7]))

    def levelled(self, state: Array) -> Array:
        """`state`, as if the ground were level."""
        body = self._airframe.to_rigid_body(state).copy()
        body[3:7] = product(self._untilt, body[3:7])
        return self._airframe.from_rigid_body(body)

    def command(self, planned: Array) -> Array:
        _, steering = split_thrust(self._system, planned)
        command = self._thrust * self._hover * self._full + min(self._thrust, 1.0) * steering
        return command.clip(*self._system.limits)

    def advance(self, elapsed: float, engaged: bool | None) -> None:
        self._thrust = self._bottom if engaged is False else self._thrust + _RATE * elapsed
        if self._thrust > min(math.inf if engaged else self._top, _MAX_THROTTLE / self._hover):
            self.trouble = (
                f"it does not lift with {self._thrust:.1f} times the model's weight. Check the motors and mass"
            )
            self._top *= _GROWTH
            self._thrust = min(_FROM_HOVER, _MAX_THROTTLE / self._hover - _RATE / 2)

    def lead(self, velocity: Sequence[float]) -> float | None:
        """Once the vehicle moves: how far above it a reference must be, in m, for the planner to keep it up."""
        x, y, climb = velocity - self._drift
        if math.hypot(x, y, climb) < _MOVING:
            return None
        if climb < -_MOVING / 2:  # it was in the air all along
            return 0.0
        weight = max(self._thrust - _RATE * _LATE, self._bottom)
        return (weight - 1) * self._airframe.gravity / self._stiffness
