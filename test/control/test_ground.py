"""Taking off, landing and crashing, in the in-process loop."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, make_settings
from hmpc_ros.benchmarks.faults.handovers import HEAVY, PLACES, ROUGH, tilts
from hmpc_ros.control.mission import Mode
from hmpc_ros.systems.rotations import inverse, rotated

ON_THE_GROUND = {"sim.start": [0, 0, 0], "reference": "hold"}
WINDY = {"sim.wind": [5, 0, 0], "actual.drag": 0.15}


@pytest.mark.parametrize(
    ("place", "output", "by"),  # every pair of these occurs
    [
        ("table", "forces", "service"),
        ("table", "rates", "goal"),
        ("slope", "forces", "goal"),
        ("slope", "rates", "service"),
    ],
)
def test_a_heavy_vehicle_takes_off_gently_from_a_table_or_a_slope(place, output, by):
    values = HEAVY | ROUGH | ON_THE_GROUND | PLACES[place] | {"output": output, "safety.wait_for_arm": True}
    loop = ClosedLoop(make_settings(values))
    mission, top = loop.controller.mission, loop.plant.state[2] + 1
    loop.run(0.3)
    if by == "service":
        mission.takeoff()
    else:
        mission.arm()
        mission.follow(Target([0, 0, top]))
    assert loop.run(0.1).commands[:, 0].max() < (0.1 if by == "service" else 0.45) * loop.plant.system.limits[1][0]
    assert mission.mode is Mode.TAKING_OFF
    flight = loop.run(5)
    assert tilts(flight).max() < 15
    assert flight.positions[:, 2].max() < top + 0.1
    assert (mission.mode, flight.positions[-1]) == (Mode.FLYING, pytest.approx([0, 0, top], abs=0.03))


@pytest.mark.parametrize("values", [{"system": "planar"}, {"mismatch": "large"}, {"actual.mass": 1.8}])
def test_a_goal_above_an_armed_vehicle_takes_off_whatever_it_weighs(values):
    loop = ClosedLoop(make_settings(ON_THE_GROUND | values))
    assert not loop.run(0.5).commands.any()
    assert loop.controller.mission.mode is Mode.GROUNDED
    loop.controller.mission.follow(Target([1, 0, 1]))
    assert loop.run(10).errors[-1] < 0.02


def test_the_pattern_begins_after_the_climb_and_takeoff_is_refused_in_the_air():
    loop = ClosedLoop(make_settings(ON_THE_GROUND, reference="circle"))
    assert not loop.run(1).commands.any()
    loop.controller.mission.takeoff()
    flight = loop.run(7)
    assert np.abs(flight.positions[flight.positions[:, 2] < 0.9, :2]).max() < 0.03
    assert (flight.errors[-1] < 0.02, flight.positions[-1, 2], flight.states[-1, 7:9].any()) == (
        True,
        pytest.approx(1, abs=0.02),
        True,
    )
    assert np.linalg.norm(flight.states[-1, 7:10]) == pytest.approx(3, abs=0.1)
    with pytest.raises(HmpcError, match="not on the ground"):
        loop.controller.mission.takeoff()


def test_takeoff_in_a_hover_that_looks_like_rest_does_not_drop_the_vehicle():
    loop = ClosedLoop(make_settings(ROUGH, reference="hold", mismatch="none"))
    loop.run(0.3)
    loop.controller.mission.takeoff()
    flight = loop.run(4)
    assert flight.positions[:, 2].min() > 0.97
    assert flight.positions[-1, 2] == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("floor", [0.0, -0.45, 1.03])
def test_with_dead_motors_the_thrust_stays_short_of_full_and_the_take_off_is_gentle(floor):
    values = {"sim.floor": floor, "sim.start": [0, 0, floor], "goal": [0, 0, floor + 1.5], "output": "rates"}
    loop = ClosedLoop(make_settings(ROUGH | values, **{"sim.events": [{"at": 0, "ignored": 1}]}))
    assert loop.run(1).commands[:, 0].max() < 0.55
    flight = loop.run(5)
    assert (tilts(flight).max() < 10, flight.states[:, 9].max() < 2, flight.errors[-1] < 0.03) == (True, True, True)


@pytest.mark.parametrize("residual", ["none", "mlp"])
@pytest.mark.parametrize("ground", [{"sim.floor": -0.7}, {"sim.floor": 0.6, "sim.slope": 8}, {"sim.table": 0.75}])
def test_a_landing_is_gentle_and_ends_on_whatever_ground_there_is(ground, residual):
    loop = ClosedLoop(make_settings(ROUGH | ground, reference="hold", residual=residual, **{"sim.start": [0, 0, 1.5]}))
    model = loop.run(2.5).model
    loop.controller.mission.land("a test")
    flight = loop.run(7)
    assert (loop.controller.mission.mode, loop.controller.mission.reason) == (Mode.STOPPED, "landed")
    assert 0 < loop.plant.impact < 0.8
    assert not flight.commands[-1].any()
    hover = loop.plant.system.rest_state((0, 0, 1)), loop.plant.system.rest_control()
    assert flight.model.acceleration(*hover)[2] == pytest.approx(model.acceleration(*hover)[2], abs=0.3)


def test_a_landing_waits_while_the_vehicle_says_that_it_does_not_obey():
    events = {"sim.events": [{"at": 2, "ignored": 3}], "sim.sends_engaged": True, "sim.start": [0, 0, 2]}
    loop = ClosedLoop(make_settings(events, reference="hold"))
    loop.run(0.5)
    loop.controller.mission.land("a test")
    loop.run(4.6)
    assert loop.controller.mission.mode is Mode.LANDING
    loop.run(6)
    assert (loop.controller.mission.reason, loop.plant.impact < 0.8) == ("landed", True)


@pytest.mark.parametrize("floor", [0.0, 2.0])
def test_lying_upside_down_stops_the_rotors_until_the_vehicle_is_stood_up(floor):
    start = {"sim.floor": floor, "sim.start_state": [0, 0, floor, 0, 1, 0, 0, *[0] * 6], "goal": [0, 0, 3]}
    loop = ClosedLoop(make_settings(ROUGH | start))
    mission, flight = loop.controller.mission, loop.run(1)
    assert (mission.mode, mission.reason) == (Mode.CRASHED, "it lies tilted by 180°")
    assert not flight.commands[50:].any()
    with pytest.raises(HmpcError, match="Stand it upright"):
        mission.takeoff()
    mission.arm()
    assert not loop.run(0.2).commands.any()
    loop.plant.state = loop.plant.system.rest_state((0, 0, floor))
    assert not loop.run(1).commands.any()
    mission.takeoff()
    assert loop.run(8).positions[-1] == pytest.approx([0, 0, 3], abs=0.05)


def test_hitting_the_ground_stops_the_rotors():
    loop = ClosedLoop(
        make_settings(ROUGH, reference="hold", **{"sim.start_state": [0, 0, 0.7, 1, *[0] * 5, -6, 0, 0, 0]})
    )
    flight = loop.run(1)
    assert loop.controller.mission.mode is Mode.CRASHED
    assert "hit the ground at" in loop.controller.mission.reason
    assert not flight.commands[40:].any()


def test_a_velocity_that_only_looks_like_an_impact_does_not_stop_them():
    loop = ClosedLoop(make_settings(reference="hold", residual="none", **{"sim.start": [0, 0, 5]}))
    measure = loop.plant.measure
    loop.plant.measure = lambda: measure() - 4 * np.eye(13)[9] * (1 < loop.plant.time < 1.15)
    assert loop.run(3).commands[-1].all()


def test_a_slow_descent_is_not_taken_for_rest():
    loop = ClosedLoop(make_settings({"safety.landing_speed": 0.05}, reference="hold", residual="none", rate=50))
    loop.run(0.5)
    loop.controller.mission.land("a test")
    assert loop.run(12).positions[-1, 2] == pytest.approx(0.3, abs=0.1)
    assert loop.controller.mission.mode is Mode.LANDING


def test_a_landing_goes_on_when_the_clock_goes_back():
    loop = ClosedLoop(make_settings(reference="hold", residual="none"))
    controller, plant = loop.controller, loop.plant
    for step in range(500):
        plant.step(controller.command(plant.time + 1000 * (step < 100), plant.measure()), 0.01)
        if step == 50:
            controller.mission.land("a test")
    assert (controller.mission.reason, plant.state[2]) == ("landed", 0)


def test_an_estimate_that_wanders_neither_starts_the_rotors_nor_keeps_them_running():
    loop = ClosedLoop(make_settings(ON_THE_GROUND | ROUGH, output="rates", residual="bias"))
    plant, measure, mission = loop.plant, loop.plant.measure, loop.controller.mission
    frequencies = np.array([0.7, 0.9, 0.6])  # rad/s

    def wandering():
        phases, state = frequencies * plant.time, measure()
        return state + 0.2 * np.r_[1 - np.cos(phases), np.zeros(4), frequencies * np.sin(phases), np.zeros(3)]

    plant.measure = wandering
    assert not loop.run(7).commands.any()
    mission.takeoff()
    assert tilts(loop.run(5)).max() < 15
    assert mission.mode is Mode.FLYING
    mission.land("a test")
    loop.run(5)
    assert (mission.reason, plant.state[2]) == ("landed", 0)


@pytest.mark.parametrize("table", [0.0, 1.0])
def test_a_perfect_hover_is_told_from_a_table_and_only_the_table_allows_takeoff(table):
    heavier = {"actual.mass": 1.3, "sim.table": table} if table else {}
    loop = ClosedLoop(make_settings(heavier, reference="hold", mismatch="none", residual="none"))
    mission = loop.controller.mission
    assert loop.run(4).errors.max() < 0.005
    assert mission.mode is (Mode.DEGRADED if table else Mode.FLYING)
    if table:
        mission.takeoff()
        assert loop.run(4).positions[-1, 2] == pytest.approx(2, abs=0.1)
    else:
        with pytest.raises(HmpcError, match="not on the ground"):
            mission.takeoff()


def test_a_pilot_who_stops_a_landing_does_not_make_it_end_in_a_fall():
    values = {"sim.events": [{"at": 2, "ignored": 2.5}], "sim.start": [0, 0, 2.5]}
    loop = ClosedLoop(make_settings(values, reference="hold", residual="none"))
    loop.run(0.5)
    loop.controller.mission.land("a test")
    assert not loop.run(3.9).commands[-1].any()
    loop.run(6)
    assert (loop.controller.mission.reason, 0 < loop.plant.impact < 0.8) == ("landed", True)


@pytest.mark.parametrize("moved", [[0, 0, 2], [3, 0, 0]])
def test_a_landing_is_still_gentle_after_a_pilot_has_flown_off_with_it(moved):
    values = {"sim.events": [{"at": 2, "ignored": 3, "moved": moved}], "sim.start": [0, 0, 2.5]}
    loop = ClosedLoop(make_settings(values, reference="hold", residual="none", rate=50))
    loop.run(0.5)
    loop.controller.mission.land("a test")
    loop.run(14)
    assert (loop.controller.mission.reason, 0 < loop.plant.impact < 0.8) == ("landed", True)


def answers_to_a_path(climbs, height, roll=lambda _: 0.0):
    """The mission, and the height and the command at each step, of a vehicle that climbs so whatever it is told."""
    controller = ClosedLoop(make_settings(reference="hold", residual="none", plant="external")).controller
    heights, commands = height + 0.01 * np.cumsum(climbs), []
    for step, (z, climb) in enumerate(zip(heights, climbs, strict=True)):
        angle = roll(z)
        attitude, velocity = [np.cos(angle / 2), np.sin(angle / 2), 0, 0], [0, np.sin(angle), np.cos(angle)]
        commands.append(controller.command(0.01 * step, np.r_[0, 0, z, attitude, climb * np.array(velocity), 0, 0, 0]))
        controller.review()
    return controller.mission, heights, np.array(commands)


@pytest.mark.parametrize("ground", [0.0, 1.0])
def test_the_bounce_of_a_crash_does_not_start_the_rotors_again(ground):
    mission, _, commands = answers_to_a_path(np.r_[[-4] * 25, np.arange(2, -2, -0.0981), [0] * 20], ground + 1)
    assert (mission.mode, commands[45:].any()) == (Mode.CRASHED, False)


def test_nor_does_tumbling_off_what_it_hit():
    climbs = np.r_[[-4] * 25, [0] * 30, np.arange(0, -3, -0.0981)]
    mission, _, commands = answers_to_a_path(climbs, 2, roll=lambda z: min(max(40 * (0.999 - z), 0), 2))
    assert (mission.mode, commands[45:].any()) == (Mode.CRASHED, False)


def test_an_idling_vehicle_that_a_pilot_has_slowly_taken_up_is_caught_at_once():
    _, heights, commands = answers_to_a_path(np.r_[[0] * 30, [0.5] * 300, np.arange(0.5, -4, -0.0981)], 0)
    assert heights[commands.any(axis=1).argmax()] > 1.4


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_state_that_freezes_in_a_descent_is_no_lasting_crash_unless_stop_is_called(is_stopped):
    loop = ClosedLoop(make_settings({"sim.start": [0, 0, 10], "goal": [0, 0, 2]}, residual="none", mismatch="none"))
    plant, step = loop.plant, loop.plant.step
    loop.run(1.5)
    plant.state[7:], plant.step = 0, lambda _, period: setattr(plant, "time", plant.time + period)
    loop.run(0.3)
    assert loop.controller.mission.mode is Mode.CRASHED
    if is_stopped:
        loop.controller.mission.stop("a test")
    plant.step = step
    assert loop.run(5).positions[-1, 2] == pytest.approx(0 if is_stopped else 2, abs=0.02)


def test_neither_a_hop_nor_a_sinking_estimate_starts_an_idling_vehicle():
    loop = ClosedLoop(make_settings({"sim.start": [0, 0, 0], "goal": [0, 0, 0]}))
    loop.run(0.5)
    measure = loop.plant.measure
    loop.plant.measure = lambda: measure() - 0.2 * np.eye(13)[2] * (loop.plant.time > 1.5)
    loop.controller.mission.follow(Target([0, 0, 0]))
    loop.plant.state[9] = 0.55
    assert not loop.run(2).commands.any()


def test_a_vehicle_that_starts_in_the_air_at_the_height_of_the_ground_is_caught():
    flight = ClosedLoop(make_settings(ON_THE_GROUND | {"sim.floor": None}, plant="external", mismatch="none")).run(2)
    assert -0.05 < flight.positions[:, 2].min() < 0
    assert flight.positions[-1] == pytest.approx([0, 0, 0], abs=0.005)


@pytest.mark.parametrize(("output", "false_sink"), [("forces", 0.0), ("rates", 0.0), ("rates", 0.7)])
def test_a_landing_in_wind_does_not_tip_over_on_ground_that_leaves_the_attitude_free(output, false_sink):
    values = WINDY | {"sim.start": [0, 0, 1.8], "sim.floor": None, "output": output}
    loop = ClosedLoop(make_settings(ROUGH | values, reference="hold", rate=50))
    plant, step, mission, touched = loop.plant, loop.plant.step, loop.controller.mission, []

    def pivoting(command, period):
        step(command, period)
        if touched or plant.state[2] < 1:
            touched.append(plant.state[:3] - (0.1, 0, 0))
            plant.state[:3], plant.state[7:10] = touched[0], 0

    def knocked():
        state = measure()
        state[7:10] -= rotated(
            inverse(state[3:7]), np.array([0, 0, false_sink * 0.993 ** len(touched) * bool(touched)])
        )
        return state

    measure = plant.measure
    plant.step, plant.measure = pivoting, knocked
    lean = tilts(loop.run(3))[-1]
    mission.land("a test")
    leans, thrusts = [], []
    while mission.mode is Mode.LANDING and plant.time < 10:
        leans.append(tilts(flight := loop.run(0.1)).max())
        thrusts.append(flight.commands[:, 0].mean())
    assert min(thrusts[:-1]) > 0.35 * thrusts[0]  # an autopilot cannot steer without thrust
    assert (mission.reason, max(leans) < lean + 5, leans[-1] < lean / 2) == ("landed", True, True)


def test_a_landing_that_an_updraught_holds_up_stays_on_its_way():
    values = WINDY | {"sim.start": [0, 0, 2]}
    loop = ClosedLoop(make_settings(ROUGH | values, reference="hold", rate=50))
    loop.run(2)
    loop.controller.mission.land("a test")
    loop.run(1.9)
    loop.plant.state[9] += 1.2
    assert np.abs(loop.run(6).positions[:, :2]).max() < 0.3
    assert (loop.controller.mission.reason, loop.plant.impact < 0.8) == ("landed", True)


@pytest.mark.parametrize("jump", [0.2, 2.0])
def test_a_reset_of_the_estimator_does_not_restart_the_ramp(jump):
    loop = ClosedLoop(make_settings(ON_THE_GROUND, output="rates", residual="none"))
    loop.run(0.2)
    loop.controller.mission.takeoff()
    thrust, measure = loop.run(0.7).commands[-1, 0], loop.plant.measure
    loop.plant.measure = lambda: measure() + jump * np.eye(13)[0]
    loop.controller.screen.announce_reset(loop.plant.time)
    assert loop.run(0.2).commands[:, 0].min() >= thrust > 0
    assert loop.run(3).positions[-1, :2] == pytest.approx([0, 0], abs=0.05)


@pytest.mark.parametrize("says_so", [False, True])
def test_land_does_not_drop_an_idling_vehicle_that_a_pilot_has_slowly_taken_up(says_so):
    loop = ClosedLoop(make_settings(ON_THE_GROUND, residual="none", rate=50))
    controller, plant = loop.controller, loop.plant
    loop.run(0.3)
    if says_so:
        controller.freedom.tell(False)
    for _ in range(150):
        plant.state[2], plant.state[9], plant.time = plant.state[2] + 0.01, 0.5, plant.time + 0.02
        controller.command(plant.time, plant.measure())
    assert controller.mission.mode is Mode.GROUNDED
    controller.mission.land("a test")
    assert controller.mission.mode is (Mode.LANDING if says_so else Mode.STOPPED)
    controller.freedom.tell(True)
    loop.run(5)
    assert (controller.mission.reason, 0 < plant.impact < 0.8) == ("landed", True)


def test_the_fastest_landing_is_no_crash():
    loop = ClosedLoop(make_settings({"safety.landing_speed": 3, "sim.start": [0, 0, 4]}, reference="hold", rate=50))
    loop.run(0.5)
    loop.controller.mission.land("a test")
    loop.run(3)
    assert (loop.controller.mission.reason, loop.plant.impact > 2.5) == ("landed", True)


def test_a_landing_keeps_to_the_speed_limit_and_does_not_end_in_the_air():
    values = {"reference": "hold", "residual": "none", "rate": 50, "cost.max_speed": 0.3, "safety.landing_speed": 1.5}
    loop = ClosedLoop(make_settings(values | {"mismatch": "none", "sim.start": [0, 0, 0.8]}))
    loop.run(0.1)
    loop.controller.mission.land("asked")
    while not loop.controller.mission.is_off and loop.plant.time < 12:
        loop.run(0.1)
    loop.run(0.5)
    assert (loop.controller.mission.reason, 0 < loop.plant.impact < 0.35) == ("landed", True)
