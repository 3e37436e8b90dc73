import math

import numpy as np
import pytest
from sensed_flights import SYSTEM, feed, figure_eight, noisy, reported, screened

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.stream import SampleStream
from hmpc_ros.plants.estimator import Estimator, EstimatorSettings
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.screen import StateScreen, Verdict
from hmpc_ros.settings.vehicle import first_model

HOVER = SYSTEM.rest_state((0.0, 0.0, 2.0))


def verdicts(times, states, system=SYSTEM):
    screen = StateScreen(system, 0.5)
    return [screen.check(*row).name for row in zip(times.tolist(), states, strict=True)]


@pytest.mark.parametrize(
    ("rows", "value", "words"),
    [
        (slice(3, 7), 0.0, ("zero quaternion", "w = 1")),
        (slice(8, 9), math.nan, ("NaN or infinity in vy.", "Check")),
        (slice(None), math.nan, ("every value",)),
        (slice(0, 1), 5e6, ("x is 5e+06", "origin")),
    ],
)
def test_an_unusable_first_state_is_named_with_its_fix(rows, value, words):
    screen, state = StateScreen(SYSTEM, 0.5), HOVER.copy()
    state[rows] = value
    assert screen.check(0.0, state) is Verdict.INVALID
    assert all(word in screen.fault for word in words)
    assert (screen.check(0.01, HOVER), screen.fault) == (Verdict.GOOD, "")


def test_frozen_stamps_are_a_fault_and_one_repeat_is_none():
    screen = StateScreen(SYSTEM, 0.5)
    faults = [(screen.check(7.0, HOVER), screen.fault)[1] for _ in range(5)]
    assert faults[:2] == ["", ""] and "frozen at 7.000 s" in faults[-1]


@pytest.mark.parametrize("speed", [0.1, 12.0])
@pytest.mark.parametrize(("rate", "jump"), [(500, 0.6), (100, 0.9), (100, -0.6), (20, 2.4), (20, -0.7), (8, 2.4)])
def test_three_jumped_states_are_doubted_and_the_fourth_is_believed_with_a_reset(rate, jump, speed):
    times = np.arange(20) / rate
    states = figure_eight(times, speed, size=20)
    states[10:, 0] += jump
    assert verdicts(times, states) == ["GOOD"] * 10 + ["JUMPED"] * 3 + ["BREAK"] + ["GOOD"] * 6


def test_a_system_that_does_not_fly_has_the_same_rule():
    system, times = first_model(make_settings(system="pendulum1")).system, np.arange(8) / 20
    states = np.array([system.rest_state((2.4 * (row >= 3), 0.0, 0.0)) for row in range(8)])
    assert verdicts(times, states, system) == ["GOOD"] * 3 + ["JUMPED"] * 3 + ["BREAK", "GOOD"]


@pytest.mark.parametrize("rate", [8, 20, 100])
def test_fast_flight_and_flight_after_a_dropout_are_not_doubted(rate):
    times = np.arange(4 * rate) / rate
    times = times[(np.abs(times - 1) > 0.15) & (np.abs(times - 3) > 0.6)]
    assert set(verdicts(times, figure_eight(times, speed=20, size=15))) == {"GOOD"}


@pytest.mark.parametrize(("rate", "lag"), [(20, 0.0), (100, 0.0), (100, 0.05)])
def test_an_impact_is_believed_at_once(rate, lag):
    times = np.arange(2 * rate) / rate
    screen, *_ = screened(reported(times, figure_eight(times, 12, 8), velocity_lag=lag))
    stopped = SYSTEM.rest_state(screen.position)
    assert feed(screen, 2.0, stopped) is Verdict.GOOD
    assert screen.state == pytest.approx(stopped, abs=1e-9)
    assert not screen.miswiring


def followed(resets, lateness, rate=100, **settings):
    """How far the shifts that are handed out misplace a goal; how many there were; and the verdicts."""
    times, goal = np.arange(round(1.5 * rate)) / rate, np.array([3.0, -2.0, 2.0])
    estimator = Estimator(SYSTEM, EstimatorSettings(resets=resets, **settings))
    reports = [
        each for row in zip(times.tolist(), figure_eight(times), strict=True) for each in estimator.reports(*row)
    ]
    screen, point, shifts, seen = StateScreen(SYSTEM, 0.5), goal, 0, []
    for index, report in enumerate(reports):
        if 0 <= index - lateness < len(reports) and (earlier := reports[index - lateness]).announces_reset:
            screen.announce_reset(earlier.stamp)
            screen.announce_reset(earlier.stamp)
        seen.append(feed(screen, report.stamp, report.state).name)
        if shift := screen.take_shift():
            point, shifts = shift.moved(point), shifts + 1
    assert not screen.miswiring
    return math.dist(estimator.true_position(point), goal), shifts, seen


@pytest.mark.parametrize("lateness", [-2, 0, 1, 3, 6])
@pytest.mark.parametrize(("shift", "turn"), [((1, 0, 0), 0), ((0, 0.02, 0), 0), ((0, 0, 0), 0), ((-3, 2, 1), 2.5)])
def test_an_announced_reset_is_measured_once_whenever_the_word_comes(shift, turn, lateness):
    error, shifts, seen = followed([{"at": 1, "shift": shift, "turn": turn}], lateness)
    assert error < 0.002 and shifts == 1
    assert seen.count("JUMPED") == (np.clip(lateness, 0, 3) if math.hypot(*shift) > 0.5 else 0)


@pytest.mark.parametrize("lateness", [0, 2, 5])
def test_resets_that_come_close_together_add_up(lateness):
    resets = [{"at": 1, "shift": (1, 0, 0)}, {"at": 1.01, "turn": 1.0}, {"at": 1.03, "shift": (0, 2, 0), "turn": -0.3}]
    assert followed(resets, lateness)[0] < 0.005


@pytest.mark.parametrize("settings", [{"rate": 20}, {"bunch": 4}, {"velocity_lag": 0.04}])
def test_a_reset_is_measured_behind_a_poor_estimator(settings):
    assert followed([{"at": 1.02, "shift": (1, 0, 0), "turn": 0.5}], 0, **settings)[0] < 0.03


def test_the_vehicle_stays_where_it_is_when_its_frame_moves_and_turns():
    resets = [{"at": 2.5, "shift": [1, 0, 0]}, {"at": 3, "shift": [0, -2, 0.5], "turn": 1.5}]
    loop = ClosedLoop(make_settings({"residual": "sparse", "goal": [0.5, 0, 1], "sim.estimator.resets": resets}))
    flight = loop.run(4.5)
    assert np.linalg.norm(flight.positions[240:] - [0.5, 0, 1], axis=1).max() < 0.01
    assert abs(loop.plant.system.heading(flight.states[-1])) < 0.02


def largest_target(reports):
    """Of the samples of a hover, in which the nominal model is right: m/s². And how many there were."""
    stream, targets = SampleStream(Model(SYSTEM), ("velocity",), LearnerSettings()), []
    for stamp, state in reports:
        if stream.add(stamp, state, SYSTEM.rest_control()):
            stream.retime()
            targets += [stretch.sample.targets for stretch in [stream.take()] if stretch]
    targets += [stretch.sample.targets for stretch in stream.replay()]
    return np.abs(targets).max(), len(targets) // 2


@pytest.mark.parametrize(("row", "jump"), [(7, 0.2), (9, -0.2), (8, 3.0), (6, 0.1)])
def test_no_sample_spans_a_jump_of_velocity_or_heading_that_is_not_announced(row, jump):
    times = np.arange(100) / 100
    states = np.tile(HOVER, (100, 1))
    states[:, 0], states[:, 7] = times, 1.0
    states[50:, row] += jump
    largest, count = largest_target(zip(times.tolist(), states, strict=True))
    assert largest < 1e-6 and count == 23


def test_jumps_do_not_spoil_the_estimate_of_the_lag():
    times = np.arange(400) / 100
    resets = [{"at": 1 + 0.7 * n, "shift": (0.3, 0, -0.2), "turn": 0.2 * n, "announced": False} for n in range(4)]
    screen, _, named = screened(reported(times, noisy(figure_eight(times)), velocity_lag=0.04, resets=resets))
    assert screen.velocity_error.lag == pytest.approx(0.04, abs=0.003)
    assert not named and not any(screen.velocity_error.bias)


@pytest.mark.parametrize("pattern", [(8, 8, 8, 16), (10, 10, 50, 10, 20), (6, 14, 9, 11), (2, 2, 2, 500, 2, 2, 2, 2)])
def test_uneven_stamps_and_lost_states_are_taken_as_they_come(pattern):
    times = np.cumsum(np.resize(pattern, 40)) / 1000
    screen = StateScreen(SYSTEM, 0.5)
    for time, state in zip(times.tolist(), figure_eight(times), strict=True):
        assert feed(screen, time, state) is Verdict.GOOD
        assert screen.time == time and np.array_equal(screen.state, state) and not screen.bunching.is_expected


def test_learning_from_states_that_are_stamped_in_fours_beats_plain_mpc():
    settings = {"reference": "figure8", "pattern.speed": 2, "sim.estimator.bunch": 4}
    plain, learned = (ClosedLoop(make_settings(settings, residual=kind)).run(4).rms(2) for kind in ("none", "mlp"))
    assert learned < 0.01 < 0.05 < plain
