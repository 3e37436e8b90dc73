"""An autopilot's rate loop, between our thrust and body rates and the rotors."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.systems.actuators.direct import Actuators, Mixer, Past
from hmpc_ros.systems.rotations import TURNS

if TYPE_CHECKING:
    from hmpc_ros.systems.base import System

_FASTEST_PLANNED = 0.08  # s; RK4 and the cost both need a loop that is slower than the planner's intervals
_INTEGRAL_TIME, _MAX_INTEGRAL = 1.0, 2.0  # s and rad/s, of the simulated autopilot
_TURNING_RESERVE = 1.5  # on the throttle that turning takes, since the true inertia may be larger than the model's
_HEADROOM = 0.1  # of the throttle at each end, for the autopilot's trim of a weak rotor, which we cannot see
_ROUNDING = 0.08  # of the throttle. At a sharp corner in the cost, one iteration a step makes the commands chatter.
_LEAST_ROOM = 0.2  # of the throttle, that roll and pitch may take at any thrust
_WEAKENING = 0.8  # s of learning for each factor of e by which a loop may be found slower than it was said to be
_YAW_DOUBT = 0.3  # of the yaw acceleration that is asked for. Smoothing and slew limits shape what comes of it.
_RATES = slice(-3, None)  # of the state, and of the command


def _ramp(value: ca.SX) -> ca.SX:
    """max(value, 0), with a parabola for its corner. With a longer tail, Gauss-Newton steps would overshoot."""
    within = ca.fmin(ca.fmax(value + _ROUNDING, 0), 2 * _ROUNDING)
    return within**2 / (4 * _ROUNDING) + ca.fmax(value - _ROUNDING, 0)


class RateLoop(Actuators):
    """What lags is the loop's error, and not the command alone."""

    has_rate_loop = True

    def __init__(self, system: "System", body: "System") -> None:
        super().__init__(system)
        self._system, self.body = system, body
        self.feedback[_RATES, _RATES] = np.eye(3)
        self._allocation = system.constants.allocation()
        self.full_thrust = float(system.constants.mixer()[0].sum() * system.constants.command_max)  # N

    @property
    def full_command(self) -> Array:
        return np.array([1.0, 0.0, 0.0, 0.0])

    @cached_property
    def _authorities(self) -> list[int]:
        return [self._system.term_names.index(f"{turn}_authority") for turn in TURNS]

    @cached_property
    def _throttle_per_error(self) -> Array:
        """(rotors, 3) s/rad: what each rate's error adds to each rotor's throttle."""
        constants = self._system.constants
        per_turning = self._allocation[:, 1:] @ np.array(constants.inertia) / constants.command_max
        return per_turning / np.maximum(constants.rate_response, _FASTEST_PLANNED)

    def deliverable(self, error: Array) -> Array:
        """Near full thrust, hard turning costs lift. The plan then asks for more of both, and swings without end."""
        spread = np.abs(self._throttle_per_error[:, :2] @ error[1:3]).max()
        if spread > (room := max(1 - error[0], _LEAST_ROOM)):
            error[1:3] *= room / spread
        return error

    def on_ground(self, command: Array) -> Array:
        """A yaw rate that the ground resists winds the autopilot up, until two rotors lift it off."""
        return np.append(command[:-1], 0.0)

    def effective(self, past: Past, edges: Array, delay: ArrayLike, lag: ArrayLike) -> Array:
        lags, which = np.unique(lag, return_inverse=True)
        fed_back = self.lagged_feedback(past[0], past[1], edges, np.append(lags, 0.0))
        return super().effective(past, edges, delay, lag) + (fed_back[-1] - fed_back[which.reshape(np.shape(lag))])

    def undelivered(self, states: Array, controls: Array, coefficients: Array) -> Array | float:
        """Learned as weakness, that would make us ask for still more.

        A loop that is believed slow asks little of the rotors. So its samples count, and can correct that belief.
        A yaw loop is far from first order. If that were learned as a torque, the heading would ring.
        """
        constants = self._system.constants
        inertia, mixer = np.array(constants.inertia), constants.mixer()
        turning = (controls[:, _RATES] - states[:, _RATES]) / np.maximum(constants.rate_response, _FASTEST_PLANNED)
        turning *= np.minimum(1 + coefficients[self._authorities], 1)
        rotors = np.column_stack([controls[:, 0] * self.full_thrust, turning @ inertia]) @ self._allocation.T
        lost = np.abs(rotors - rotors.clip(constants.command_min, constants.command_max)).max(axis=0)
        linear = np.full(3, lost @ mixer[0] / constants.mass)
        angular = np.abs(np.linalg.solve(inertia, mixer[1:])) @ lost
        angular[2] += _YAW_DOUBT * np.abs(turning[:, 2]).max()
        return np.concatenate([linear, angular])

    def overload(self, state: ca.SX, control: ca.SX) -> ca.SX:
        """How far each rotor's throttle is beyond its safe range.

        It goes by the command, and not by a learned response. A loop that is wrongly believed weak would otherwise be
        driven into saturation, where it looks weaker still.
        """
        constants = self._system.constants
        turning = ca.DM(self._throttle_per_error) @ (control[_RATES] - state[_RATES])
        throttles = control[0] + _TURNING_RESERVE * turning
        low, high = constants.command_min / constants.command_max + _HEADROOM, 1 - _HEADROOM
        return _ramp(throttles - high) - _ramp(low - throttles)

    def loop_gains(self, coefficients: Array) -> Array:
        return 1 + coefficients[self._authorities[:2]]

    def believable(self, coefficients: Array, first: Array, flown: float) -> Array:
        """Until its delay is known, a late loop looks weak. To make up for that would set it swinging."""
        terms, believed = self._authorities, coefficients.copy()
        believed[terms] = np.maximum(believed[terms], (1 + first[terms]) * math.exp(-flown / _WEAKENING) - 1)
        return believed

    def plannable(self, coefficients: Array, period: float) -> tuple[Array, Array]:
        response, terms = self._system.constants.rate_response, self._authorities
        gains = np.maximum(1 + coefficients[terms], 1e-3) / response  # 1/s
        planned, slowed = np.minimum(gains, 1 / _FASTEST_PLANNED), coefficients.copy()
        slowed[terms] += (planned - gains) * response
        return slowed, np.append(1.0, np.expm1(-planned * period) / np.expm1(-gains * period))

    def throttles(self, command: Array) -> Array:
        return np.full(len(self.body.controls), command[0])

    def simulated_mixer(self) -> Mixer:
        """A proportional-integral loop. It knows its vehicle's inertia, but no weak rotor."""
        constants, rotors, integral = self._system.constants, len(self.body.controls), np.zeros(3)
        ideal = constants.model_copy(update={"rotor_strength": (1.0,) * rotors, "centre_of_mass": (0.0, 0.0)})
        per_rate_error = ideal.allocation()[:, 1:] @ np.array(ideal.inertia) / ideal.rate_response
        low, high = constants.command_min, constants.command_max

        def mix(command: Array, state: Array, duration: float) -> Array:
            if command[0] <= 0 and not command[_RATES].any():
                integral[:] = 0
                return np.zeros(rotors)
            error = command[_RATES] - state[_RATES]
            integral[:] = (integral + error * duration / _INTEGRAL_TIME).clip(-_MAX_INTEGRAL, _MAX_INTEGRAL)
            return (command[0] * high + per_rate_error @ (error + integral)).clip(low, high)

        return mix
