import numpy as np
import pytest
from sensed_flights import SYSTEM, figure_eight, noisy, reported, screened

from hmpc_ros import fly, make_settings
from hmpc_ros.sensing.velocity_fit import VelocityError

TIMES = np.arange(400) / 100


def velocity_miss(states, truth):
    """RMS over the second half, m/s."""
    return np.sqrt(np.square(states - truth)[len(truth) // 2 :, 7:10].sum(axis=1).mean())


@pytest.mark.parametrize(
    ("rate", "frame", "delay", "lag"),
    [
        (100, "world", 0.0, 0.1),
        (100, "body", 0.0, 0.04),
        (100, "body", 0.02, 0.0),
        (500, "world", 0.03, 0.03),
        (20, "world", 0.0, 0.1),
    ],
)
def test_a_late_velocity_is_found_and_brought_up_to_date(rate, frame, delay, lag):
    times = np.arange(3 * rate) / rate
    truth = figure_eight(times)
    reports = reported(times, truth, filter_frame=frame, velocity_delay=delay, velocity_lag=lag)
    screen, states, named = screened(reports)
    assert screen.velocity_error.lag == pytest.approx(delay + lag, rel=0.05)
    assert screen.velocity_error.in_body == (frame == "body") and not named
    assert velocity_miss(states, truth) < 0.1 * velocity_miss(np.array([each.state for each in reports]), truth)


def test_noise_that_comes_after_the_low_pass_is_not_amplified_much():
    truth = figure_eight(TIMES)
    late = noisy(np.array([each.state for each in reported(TIMES, truth, velocity_lag=0.1)]))
    screen, states, _ = screened(zip(TIMES.tolist(), late, strict=True))
    assert screen.velocity_error.lag == pytest.approx(0.1, abs=0.005)
    assert velocity_miss(states, truth) < 0.2 * velocity_miss(late, truth)


@pytest.mark.parametrize("speed", [0.01, 3.0])
def test_a_bias_is_taken_out(speed):
    truth = figure_eight(TIMES, speed, heading=1.0)
    screen, states, named = screened(reported(TIMES, noisy(truth), velocity_bias=(0.2, -0.1, 0.05)))
    assert screen.velocity_error.bias == pytest.approx((0.2, -0.1, 0.05), abs=0.02)
    assert velocity_miss(states[100:], truth[100:]) < 0.05
    assert not screen.velocity_error.lag and not named


@pytest.mark.parametrize("seed", range(4))
def test_a_sound_velocity_is_left_alone_though_the_position_wanders_and_steps(seed):
    random, states = np.random.default_rng(seed), noisy(figure_eight(TIMES, speed=1.0 + seed), seed)
    drift = 0.1 * np.sin(np.outer(TIMES, random.uniform(1, 4, 3)) + random.uniform(0, 6, 3))
    fixes = 0.02 * random.standard_normal((len(TIMES), 3)) * (np.arange(len(TIMES)) % 20 == 0)[:, None]
    states[:, :3] += np.cumsum(0.01 * drift + fixes, axis=0)
    screen, seen, named = screened(zip(TIMES.tolist(), states, strict=True))
    assert screen.velocity_error == VelocityError() and not named
    assert np.array_equal(seen, states)


def test_a_lag_is_remembered_through_an_impact_and_a_long_noisy_rest():
    times = np.arange(900) / 100
    states = figure_eight(times, speed=3)
    states[250:] = SYSTEM.rest_state(states[249, :3])
    late = np.array([each.state for each in reported(times, states, velocity_delay=0.04)])
    screen, _, _ = screened(zip(times.tolist(), noisy(noisy(noisy(late), 1), 2), strict=True))
    assert screen.velocity_error.lag == pytest.approx(0.04, abs=0.006)


def error_on_figure_eight(speed, size, **estimator):
    settings = {"mismatch": "gusty", "reference": "figure8", "pattern": {"speed": speed, "size": size}, "duration": 6}
    settings |= {"learner.training_steps": 0}  # the first new layers would come later
    return fly(make_settings(settings, sim={"estimator": estimator}, cost={"max_speed": 15})).rms(after=3)


@pytest.mark.slow
def test_a_fast_figure_eight_is_tracked_behind_a_low_pass():
    clean = error_on_figure_eight(5, 2)
    assert error_on_figure_eight(5, 2, velocity_lag=0.04) < 0.02
    assert error_on_figure_eight(5, 2, velocity_lag=0.1) < 2 * clean


def test_a_velocity_that_is_older_than_the_attitude_costs_little_at_12_metres_a_second():
    late = error_on_figure_eight(12, 12, velocity_delay=0.02, filter_frame="body")
    assert late < 2 * error_on_figure_eight(12, 12)
