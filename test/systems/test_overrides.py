"""What a user's subclass may rely on, beside the documented overrides."""

import casadi as ca
import numpy as np
import pytest

from examples.car import Car
from hmpc_ros import HmpcError, Quadrotor, fly, make_settings
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.systems.goals import SETPOINT_SIZE, Setpoint
from hmpc_ros.systems.registry import make_system


class Camera(Quadrotor):
    actuators = pose = motion = driven = "names that a user may well have taken"

    def position(self, state):
        return state[:3] - ca.DM([0, 0, 0.3])


def test_the_cost_tracks_the_point_that_a_quadrotors_subclass_names():
    flight = fly(make_settings(system=Camera.name, mismatch="none", residual="none", duration=4))
    assert flight.states[-1, :3] == pytest.approx([2, 2, 2.3], abs=0.01)


def test_the_default_cost_has_three_rows_each_for_position_and_velocity():
    car = Car()
    goal = Setpoint.of(ca.SX(np.zeros(SETPOINT_SIZE)))
    errors = car.errors(*car.symbols(), ca.SX.sym("acceleration", 2), goal, CostSettings())
    assert [part.numel() for part in errors] == [3 + 3 + 1, 3 + 2]


def test_a_name_that_system_needs_is_refused_with_the_fix():
    with pytest.raises(HmpcError, match="own use for the name linkage"):
        make_system(type("Rocker", (Car,), {"linkage": 0.3}), {})
