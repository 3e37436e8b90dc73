"""The limits hold on a wrong model, with a delay that nobody has declared, and with noise."""

import numpy as np
import pytest

import hmpc_ros
from hmpc_ros.benchmarks.limits import excess_of
from hmpc_ros.control.governor.stiffness import Stiffness
from hmpc_ros.planning.costs.restraint import WEIGHTS
from hmpc_ros.planning.costs.total import CostSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the references pass the limits on purpose
ROUGH = {"delay": 0.02, "lag": 0.03, "noise": {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}}


def loop_of(goal_sent=None, sim=ROUGH, **settings):
    return hmpc_ros.ClosedLoop(hmpc_ros.make_settings(sim=sim, **settings), goal_sent)


def fastest(flight):
    return np.linalg.norm(flight.states[:, 7:10], axis=1).max()


def steepest(flight):
    return np.degrees(2 * np.arcsin(np.hypot(flight.states[:, 4], flight.states[:, 5]))).max()


@pytest.mark.parametrize(("residual", "output"), [("mlp", "forces"), ("none", "forces"), ("none", "rates")])
def test_a_figure_eight_that_is_too_quick_is_flown_at_the_speed_limit(residual, output):
    settings = {"residual": residual, "output": output, "mismatch": "gusty", "cost": {"max_speed": 1}}
    flight = hmpc_ros.ClosedLoop(hmpc_ros.make_settings(settings, sim=ROUGH, reference="figure8")).run(4)
    assert (0.7 if residual == "none" else 0.8) < fastest(flight) < 1.1
    assert flight.positions[:, 2].min() > 0.6


@pytest.mark.parametrize(
    ("cost", "limit"), [({"max_tilt": 15}, 15), ({"position": 40000}, 60), ({"position": 1e6}, 60)]
)
def test_a_step_keeps_the_tilt_limit_and_arrives(cost, limit):
    flight = loop_of(cost=cost).run(4)
    assert steepest(flight) < limit + 3
    assert flight.errors[-1] < 0.03 and not flight.touched_floor


def test_a_late_vehicle_that_learns_nothing_does_not_swing_against_a_slow_limit():
    flight = loop_of(residual="none", mismatch="gusty", cost={"max_speed": 0.6}, reference="figure8", seed=1).run(8)
    assert 0.4 < fastest(flight) < 0.66


@pytest.mark.parametrize(
    ("cost", "is_observed"), [({"max_speed": 0.6}, True), ({"max_speed": 0.6, "limit": 0}, False), ({}, False)]
)
def test_plain_mpc_is_told_of_its_error_only_where_a_limit_has_no_room_for_it(cost, is_observed):
    loop = loop_of(residual="none", mismatch="gusty", reference="hold", cost=cost)
    error, controller = loop.run(1.5).errors[-1], loop.controller
    assert (error < 0.05) == (controller.observer.model is not controller.guard.model) == is_observed
    assert not controller.guard.model.coefficients.any()


@pytest.mark.parametrize(
    ("seed", "residual"),
    [(85, "mlp"), (109, "none"), (30045, "none"), (30017, "none"), (78, "none"), (30106, "none")],
    ids=["thrust is nearly free", "an error pushes", "soft, slow", "soft, level", "drawn back", "thrust pumps"],
)
def test_the_limits_hold_under_odd_weights(seed, residual):
    excess = excess_of((seed, residual))
    assert -20 < excess.speed_percent < 10 and excess.tilt_deg < 3 and excess.height_cm < 5


def test_the_first_learned_model_replaces_what_was_observed():
    loop = loop_of(mismatch="gusty", reference="hold", cost={"max_speed": 1})
    controller = loop.controller
    loop.run(0.2)
    assert controller.observer.model is not controller.guard.model
    while controller.guard.model.residual == "none" and loop.plant.time < 1:
        loop.step()
    loop.step()
    assert controller.observer.model is controller.guard.model


def test_plain_mpc_takes_off_and_lands_under_a_slow_limit():
    sim = ROUGH | {"start": [0, 0, 0], "floor": 0}
    loop = loop_of(residual="none", mismatch="gusty", sim=sim, reference="hold", cost={"max_speed": 1})
    loop.run(0.3)
    loop.controller.mission.takeoff()
    assert fastest(loop.run(4)) < 1.1 and loop.plant.state[2] > 0.8
    loop.controller.mission.land("asked")
    assert steepest(loop.run(4.5)) < 15
    assert loop.controller.mission.reason == "landed" and loop.plant.impact < 1


def test_the_floor_holds_under_a_sagging_vehicle_whose_target_is_far_away():
    flight = loop_of(hmpc_ros.Target([20, 0, 1]), residual="none", mismatch="gusty", cost={"min_height": 0.8}).run(3)
    assert flight.positions[:, 2].min() > 0.77


def test_the_floor_holds_while_a_way_round_is_sought_from_just_above_it():
    wall = {"shape": "box", "position": [2, 0, 1], "size": [0.2, 6, 6]}
    settings = {"sim": {"start": [0, 0, 0.52]}, "goal": [4, 0, 1.5], "cost": {"min_height": 0.5}, "obstacles": [wall]}
    assert loop_of(residual="none", mismatch="gusty", **settings).run(1).positions[:, 2].min() > 0.48


def just_above_the_floor():
    """It sags from its goal to within 5 cm of the floor."""
    loop = loop_of(residual="none", sim={"start": [0, 0, 0.6]}, reference="hold", cost={"min_height": 0.5})
    assert 0.5 < loop.run(1).positions[-1, 2] < 0.55
    return loop


def test_the_floor_holds_while_a_course_is_timed_and_begun_from_just_above_it():
    loop = just_above_the_floor()
    loop.controller.mission.follow(hmpc_ros.Course([[3, 0, 0.6], [3, 3, 1.5]]))
    assert loop.run(1).positions[:, 2].min() > 0.48


def test_the_floor_holds_in_a_handover_that_begins_just_above_it():
    loop = just_above_the_floor()
    mission = loop.controller.mission
    mission.follow(hmpc_ros.Target([3, 0, 0.6]))
    mission.resume(mission.record())
    assert loop.run(0.7).positions[:, 2].min() > 0.48 and mission.is_approaching


def test_a_vehicle_that_brakes_poorly_stops_at_a_wall_which_its_reference_goes_through():
    path = hmpc_ros.Waypoints(np.array([0.0, 8.0]), np.array([[0, 0, 1.0], [24, 0, 1]]))
    wall = {"shape": "box", "position": [14, 0, 1], "size": [0.1, 60, 60]}
    flight = loop_of(hmpc_ros.Trajectory(path), residual="bias", cost={"max_tilt": 15}, obstacles=[wall]).run(7.5)
    assert fastest(flight) > 3.5 and steepest(flight) < 18
    assert 0.28 < flight.clearances.min() < 0.5


def test_a_start_far_outside_the_fence_is_reported_and_comes_back_gently():
    loop = loop_of(residual="none", sim={"start": [9, 0, 1]}, goal=[0, 0, 1], safety={"fence_max": [2, 2, 3]})
    flight = loop.run(4)
    assert steepest(flight) < 60 and fastest(flight) < 4
    assert flight.positions[-1, 0] < 2


def test_only_weights_that_stiffen_a_loop_are_drawn_back():
    scaled = {name: 50 * getattr(CostSettings(), name) for name in WEIGHTS}
    assert Stiffness(CostSettings(**scaled), 9.81).factors(1.0) == [1] * 5
    assert Stiffness(CostSettings(position=4), 9.81).factors(1.0) == [1] * 5
    stiff = Stiffness(CostSettings(position=40000), 9.81)
    assert stiff.factors(1.0) == pytest.approx([0.1, 1, 1, 1, 1], abs=0.01)
    assert 0.1 < stiff.factors(1.3)[0] < stiff.factors(stiff.asked)[0] == 1


def test_a_landing_outside_the_fence_goes_straight_down():
    sim = {"start": [8, 0, 0.6], "floor": 0}
    loop = loop_of(residual="none", sim=sim, reference="hold", safety={"fence_max": [2, 2, 3]})
    loop.run(0.02)
    loop.controller.mission.land("asked")
    flight = loop.run(5)
    assert loop.controller.mission.reason == "landed"
    assert flight.positions[-1, 0] == pytest.approx(8, abs=0.15)


def test_walls_do_not_tip_a_vehicle_that_takes_off_right_beside_them():
    wall = {"shape": "box", "position": [-0.42, 0, 1], "size": [0.2, 4, 2]}
    sim, safety = {"start": [0, 0, 0], "floor": 0}, {"fence_max": [2, 2, 3], "fence_min": [-2, 0.2, -1]}
    loop = loop_of(residual="none", sim=sim, reference="hold", goal=[1, 1, 1], safety=safety, obstacles=[wall])
    loop.run(0.3)
    loop.controller.mission.takeoff()
    flight = loop.run(2.5)
    low = flight.positions[:, 2] < 0.04
    assert np.abs(flight.states[low, 4:6]).max() < 0.02 and flight.positions[-1, 2] > 0.3


class Above(hmpc_ros.Task):
    def limits(self, now, parameters):
        return [hmpc_ros.Limit("above", -now.motion.position[2], -0.8)]


def test_a_tasks_limit_does_not_hold_up_a_landing():
    loop = loop_of(residual="none", sim={"floor": 0}, reference="hold", task=f"{__name__}:Above")
    assert loop.run(0.5).positions[:, 2].min() > 0.8
    loop.controller.mission.land("asked")
    flight = loop.run(4)
    assert loop.controller.mission.reason == "landed" and loop.plant.impact < 1 and flight.positions[-1, 2] < 0.02


class SlowClimb(hmpc_ros.Task):
    def limits(self, now, parameters):
        return [hmpc_ros.Limit("the climb", now.motion.velocity[2], 0.5)]


def test_a_limit_that_the_thrust_moves_at_once_is_not_passed_now_and_kept_later():
    flight = loop_of(residual="none", sim={}, goal=[0, 0, 4], task=f"{__name__}:SlowClimb").run(1)
    assert 0.45 < fastest(flight) < 0.51


def test_an_obstacle_that_appears_around_a_low_vehicle_does_not_press_it_into_the_ground():
    loop = loop_of(residual="bias", sim={"start": [0, 0, 0.5], "floor": 0}, reference="hold")
    loop.run(1)
    loop.set_obstacles([{"shape": "box", "position": [0, 0, 0.9], "size": [6, 6, 1.6]}])
    assert not loop.run(2).touched_floor


def test_a_vehicle_that_the_wind_blows_away_at_its_tilt_limit_says_so():
    settings = {"mismatch": "none", "actual": {"drag": 0.3}, "cost": {"max_tilt": 15}, "reference": "hold"}
    loop = loop_of(residual="bias", sim={"start": [0, 0, 5], "wind": [7, 0, 0]}, **settings)
    assert steepest(loop.run(2)) < 18
    assert "at cost.max_tilt" in loop.controller.mission.reason


def test_a_first_learned_model_does_not_end_the_wariness_at_once():
    assert excess_of((31183, "mlp")).speed_percent < 5
