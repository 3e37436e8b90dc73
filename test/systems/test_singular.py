"""Equations that have no value, or no slope, at rest."""

import casadi as ca
import numpy as np
import pytest

from hmpc_ros import HmpcError, System, Trajectory, Waypoints, fly, make_settings
from hmpc_ros.systems.smoothing import smoothed

PLANNERS = ["casadi", "ipopt", "cem"]
SHORT = {"planner.horizon": 10, "planner.interval": 0.1, "rate": 25, "mismatch": "none"}


class Puck(System):
    coordinates, velocities, controls = ("x", "y"), ("vx", "vy"), ("fx", "fy")

    def acceleration(self, state, control):
        return control - 0.2 * ca.norm_2(state[2:]) * state[2:]

    def control_limits(self):
        return [-4, -4], [4, 4]


class Wing(System):
    coordinates, velocities, controls = ("x", "y"), ("airspeed", "climb"), ("thrust", "lift")

    def kinematics(self, state):
        return state[2] * ca.vertcat(ca.cos(state[3]), ca.sin(state[3]))

    def acceleration(self, state, control):
        airspeed, climb, pressure = state[2], state[3], 0.09 * state[2] ** 2
        along = control[0] - pressure * (0.03 + 0.05 * control[1] ** 2) - 9.81 * ca.sin(climb)
        return ca.vertcat(along, (pressure * control[1] - 9.81 * ca.cos(climb)) / airspeed)

    def control_limits(self):
        return [0, -0.3], [6, 1.3]


class Dome(Puck):
    def acceleration(self, state, control):
        return control + ca.acos(1 - state[0])


@pytest.mark.parametrize("controller", PLANNERS)
def test_drag_that_is_written_with_a_norm_leaves_rest(controller):
    flight = fly(make_settings(SHORT, system=Puck.name, controller=controller, residual="none", duration=2.5))
    assert flight.errors[0] > 0.5
    assert flight.errors[-1] < 0.1


@pytest.mark.parametrize(
    "write",
    [
        lambda v: ca.norm_2(v) * v,
        lambda v: v / ca.sqrt(ca.dot(v, v)) * ca.sumsqr(v),
        lambda v: ca.sumsqr(v) ** 0.75 * v,
        lambda v: ca.hypot(v[0], v[1]) * v,
        lambda v: ca.atan2(v[1], v[0]) * ca.sumsqr(v),
        lambda v: ca.if_else(v[0] > 1, 2, 1) * ca.sqrt(ca.fabs(v)) * v,
    ],
)
def test_smoothing_gives_finite_slopes_at_rest_and_the_same_values_elsewhere(write):
    v = ca.SX.sym("v", 2)
    plain, smooth = write(v), smoothed(write)(v)
    curvature = [ca.hessian(ca.sum1(each), v)[0] for each in (plain, smooth)]
    at = ca.Function("at", [v], [plain, smooth, *curvature])
    assert [bool(np.isfinite(part.full()).all()) for part in at([0, 0])[2:]] == [False, True]
    for point in ([2, -1], [-0.01, 0]):
        assert at(point)[1].full() == pytest.approx(at(point)[0].full(), abs=1e-7)


@pytest.mark.parametrize(("controller", "residual"), [("casadi", "sparse"), ("ipopt", "none"), ("cem", "none")])
def test_a_wing_that_divides_by_its_airspeed_flies(controller, residual):
    times = np.arange(0, 5, 0.1)
    climb = Trajectory(Waypoints(times, np.column_stack([15 * times, 50 + times, 0 * times])))
    start = {"sim.start_state": [0, 50, 15, 0], "cost.max_speed": 30, "duration": 2}
    flight = fly(make_settings(SHORT | start, system=Wing.name, controller=controller, residual=residual), climb)
    assert flight.errors[-1] < 0.2


def test_a_wing_is_trimmed_in_level_flight():
    wing = Wing()
    assert wing.nominal_acceleration(wing.steady_state((0, 0, 0)), wing.rest_control()) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "complaint"), [(Wing, "the rate of climb is -inf"), (Dome, "the rate of vx has no finite derivative by x")]
)
def test_a_start_at_which_the_equations_fail_is_named(kind, complaint):
    with pytest.raises(HmpcError, match=f"{complaint}.*sim.start_state"):
        make_settings(system=kind.name)
