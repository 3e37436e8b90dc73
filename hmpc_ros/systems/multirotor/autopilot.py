"""A multirotor as it looks from behind an autopilot, which takes a thrust and body rates."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import casadi as ca
import numpy as np
from pydantic import PositiveFloat

from hmpc_ros.arrays import Array
from hmpc_ros.schema import setting
from hmpc_ros.systems.actuators.rate_loop import RateLoop
from hmpc_ros.systems.goals import Cost, Errors, Setpoint
from hmpc_ros.systems.multirotor.constants import MultirotorConstants
from hmpc_ros.systems.multirotor.multirotor import Multirotor
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor, QuadrotorConstants

_SATURATION = 40.0  # root of the weight on overload: stiff beside turning, yet a sinking vehicle gets its headroom
_YAW_COMMAND = 1.4  # root of its weight, which leaves about 2 rad/s for each rad of error in the heading


class MultirotorAutopilotConstants(MultirotorConstants):
    rate_response: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = setting(
        (0.08, 0.08, 0.15), "Time constants of the autopilot's roll, pitch and yaw rate loops.", "s"
    )
    max_rates: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = setting(
        (6.0, 6.0, 2.0), "Largest rates to ask for.", "rad/s"
    )


class AutopilotConstants(QuadrotorConstants, MultirotorAutopilotConstants):
    """A quadrotor's."""


class MultirotorBehindAutopilot(Multirotor):
    """Controls: thrust from 0 to 1, linear in force, then body rates in rad/s.

    The rate loop is part of the model. So the planner and the learner deal only in what is really sent, and never
    in rotor forces that the autopilot would not apply.
    """

    name = "multirotor-rates"
    controls: tuple[str, ...] = ("thrust", "roll_rate", "pitch_rate", "yaw_rate")
    Constants: Any = MultirotorAutopilotConstants
    of_rotors: ClassVar[type[Multirotor]] = Multirotor  # the same vehicle without its autopilot
    # The rate loop is fast, and RK4 needs intervals shorter than it is.
    defaults: ClassVar[Mapping[str, Any]] = {**Multirotor.defaults, "planner.horizon": 28, "planner.interval": 0.04}

    @cached_property
    def actuator_model(self) -> RateLoop:
        kind = self.of_rotors
        return RateLoop(self, kind(**self.constants.model_dump(include=set(kind.Constants.model_fields))))

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        rates = self.constants.max_rates
        return [0.0, *(-rate for rate in rates)], [1.0, *rates]

    def control_effect(self, control: ca.SX) -> ca.SX:
        lift = control[0] * self.actuator_model.full_thrust / self.constants.mass
        return ca.vertcat(0, 0, lift, control[1:] / ca.DM(self.constants.rate_response))

    def passive_turning(self, rates: ca.SX) -> ca.SX:
        return -rates / ca.DM(self.constants.rate_response)

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: Cost) -> Errors:
        """Thrust and turning share the rotors, which the limits on each control alone do not say.

        Yaw loops are slow and far from first order. To invert one would swing the heading, so its command is weighed.
        """
        usual = super().errors(state, control, acceleration, goal, cost)
        overload, yaw = self.actuator_model.overload(state, control), control[3] - goal.heading_rate
        return usual._replace(of_effort=ca.vertcat(usual.of_effort, _SATURATION * overload, _YAW_COMMAND * yaw))

    def acceleration_scale(self) -> Array:
        return np.array([1.0, 1.0, 1.0, 5.0, 5.0, 2.0])


class QuadrotorBehindAutopilot(MultirotorBehindAutopilot, Quadrotor):
    name = "quadrotor-rates"
    Constants = AutopilotConstants
    of_rotors = Quadrotor
