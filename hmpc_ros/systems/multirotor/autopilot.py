"""A quadrotor as it looks from behind an autopilot, which takes a thrust and body rates."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import casadi as ca
import numpy as np
from pydantic import PositiveFloat

from hmpc_ros.arrays import Array
from hmpc_ros.schema import setting
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor, QuadrotorConstants
from hmpc_ros.systems.terms import Term, along

_FASTEST_PLANNED = 0.08  # s; RK4 and the cost both need a loop that is slower than the planner's intervals


class AutopilotConstants(QuadrotorConstants):
    rate_response: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = setting(
        (0.08, 0.08, 0.15), "Time constants of the autopilot's roll, pitch and yaw rate loops.", "s"
    )
    max_rates: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = setting(
        (6.0, 6.0, 2.0), "Largest rates to ask for.", "rad/s"
    )


class QuadrotorBehindAutopilot(Quadrotor):
    """Controls: thrust from 0 to 1, linear in force, then body rates in rad/s.

    The rate loop is part of the model. So the planner and the learner deal only in what is really sent, and never
    in rotor forces that the autopilot would not apply.
    """

    name = "quadrotor-rates"
    controls = ("thrust", "roll_rate", "pitch_rate", "yaw_rate")
    inner_loops: ClassVar[Mapping[int, int]] = {1: 10, 2: 11, 3: 12}
    Constants = AutopilotConstants
    # The rate loop is fast, and RK4 needs intervals shorter than it is.
    defaults: ClassVar[Mapping[str, Any]] = {**Quadrotor.defaults, "planner.horizon": 28, "planner.interval": 0.04}

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        rates = self.constants.max_rates
        return [0.0, *(-rate for rate in rates)], [1.0, *rates]

    def full_thrust(self) -> float:
        """N, at a thrust of 1."""
        return float(self.constants.mixer()[0].sum() * self.constants.command_max)

    def doubt(self, states: Array, controls: Array) -> Array | float:
        """What the rotors probably could not deliver. Learned as weakness, it would make us ask for still more."""
        constants, mixer = self.constants, self.constants.mixer()
        inertia = np.array(constants.inertia)
        turning = (controls[:, 1:] - states[:, 10:]) / np.maximum(constants.rate_response, _FASTEST_PLANNED)
        rotors = np.column_stack([controls[:, 0] * self.full_thrust(), turning @ inertia]) @ np.linalg.inv(mixer).T
        lost = np.abs(rotors - rotors.clip(constants.command_min, constants.command_max)).max(axis=0)
        linear = np.full(3, lost @ mixer[0] / constants.mass)
        return np.concatenate([linear, np.abs(np.linalg.solve(inertia, mixer[1:])) @ lost])

    def _driven(self, control: ca.SX) -> ca.SX:
        lift = control[0] * self.full_thrust() / self.constants.mass
        return ca.vertcat(0, 0, lift, control[1:] / ca.DM(self.constants.rate_response))

    def _passive_turning(self, rates: ca.SX) -> ca.SX:
        return -rates / ca.DM(self.constants.rate_response)

    def _actuator_terms(self, control: ca.SX, rates: ca.SX) -> list[Term]:
        return [Term("control_gain", along(2, 6, self._driven(control)[2]), 1.0, 0.002)]

    def _turning_terms(self, turn: str, row: int, driven: ca.SX, passive: ca.SX) -> list[Term]:
        return [Term(f"{turn}_authority", along(row, 6, driven[row] + passive[row - 3]), 0.4, 0.002)]

    def slowed(self, coefficients: Array, period: float) -> tuple[Array, Array]:
        terms = [self.term_names.index(f"{turn}_authority") for turn in ("roll", "pitch", "yaw")]
        gains = np.maximum(1 + coefficients[terms], 1e-3) / self.constants.rate_response  # 1/s
        planned, slowed = np.minimum(gains, 1 / _FASTEST_PLANNED), coefficients.copy()
        slowed[terms] += (planned - gains) * self.constants.rate_response
        return slowed, np.append(1.0, np.expm1(-planned * period) / np.expm1(-gains * period))

    def acceleration_scale(self) -> Array:
        return np.array([1.0, 1.0, 1.0, 5.0, 5.0, 2.0])
