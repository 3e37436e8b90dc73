"""The steering of a vehicle that seems to have touched down, until its landing ends."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.takeoff import hover_throttle, split_thrust
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import inverse, rotated

_LEVELLING = 1.5  # 1/s: slow enough to yield to a slope, and to cost little in the air
_DAMPING = 6.0  # 1/s, which a delay of 0.2 s leaves stable
_LEAST_THRUST = 0.5  # of the weight: with none, an autopilot cannot steer either
_STEP = 0.05  # of a control's range, over which its effect is taken
_UP = np.array([0.0, 0.0, 1.0])


class Touchdown:
    """Keeps the planned thrust, down to what steering needs, and only eases the vehicle level.

    On the ground, to lean against a level error or the wind moves nothing, so the planner would lean ever further.
    """

    def __init__(self, system: System, model: Model, state: Array) -> None:
        """`model` is from before the contact."""
        assert system.airframe is not None
        self._system, self._airframe, self._model = system, system.airframe, model
        full, rest, (low, high) = system.actuator_model.full_command, system.rest_control(), system.limits
        steps, at_rest = _STEP * (high - low), self._turning(state, rest)
        effect = np.column_stack([self._turning(state, rest + step) - at_rest for step in np.diag(steps)]) / steps
        self._steering = np.linalg.pinv([split_thrust(system, row)[1] for row in effect], rcond=1e-6)
        self._least = _LEAST_THRUST * hover_throttle(system, model, state) * full

    def command(self, planned: Array, state: Array) -> Array:
        body = self._airframe.to_rigid_body(state).copy()
        thrust = np.maximum(split_thrust(self._system, planned)[0], self._least)
        rates = _LEVELLING * np.cross(_UP, rotated(inverse(body[3:7]), _UP))
        wanted, body[10:] = _DAMPING * (rates - body[10:]), rates
        lacking = wanted - self._turning(self._airframe.from_rigid_body(body), thrust)
        return self._system.actuator_model.on_ground((thrust + self._steering @ lacking).clip(*self._system.limits))

    def _turning(self, state: Array, control: Array) -> Array:
        """The angular acceleration, in rad/s² about the body's axes."""
        acceleration = self._model.acceleration(state, control)
        return self._airframe.to_rigid_body(np.append(state[: -len(acceleration)], acceleration))[10:]
