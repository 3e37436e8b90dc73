import numpy as np
import pytest
from log_samples import real_log
from scipy.spatial.transform import Rotation
from sensed_flights import SYSTEM, figure_eight, noisy, reported, screened

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings

TIMES = np.arange(250) / 100


@pytest.mark.parametrize(
    ("factors", "words"),
    [
        ([1, 1, 1, 57.3, 57.3, 57.3], "angular velocity is in deg/s"),
        ([1, 1, 1, 1, -1, 1], "angular velocity has the sign of y flipped"),
        ([1, 1, -1, 1, 1, 1], "twist's velocity has the sign of z flipped"),
        ([1, -1, -1, 1, -1, -1], "twist's velocity is forward-right-down"),
    ],
)
def test_a_twist_with_wrong_signs_or_units_is_named_and_converted(factors, words):
    truth = noisy(figure_eight(TIMES, heading=0.7))
    screen, states, _ = screened(zip(TIMES.tolist(), truth * np.append(np.ones(7), factors), strict=True))
    assert words in screen.miswiring and "forward-left-up" in screen.miswiring
    assert states[100:] == pytest.approx(truth[100:], abs=0.001)


def test_a_velocity_that_is_not_filled_in_is_named():
    states = figure_eight(TIMES)
    states[:, 7:10] = 0
    assert "velocity disagrees with how the position" in screened(zip(TIMES.tolist(), states, strict=True))[0].miswiring


def test_states_that_are_north_east_down_throughout_are_named():
    states = noisy(figure_eight(TIMES, speed=3)) * [1, -1, -1, 1, 1, -1, -1, 1, -1, -1, 1, -1, -1]
    assert "north-east-down" in screened(zip(TIMES.tolist(), states, strict=True))[0].miswiring


@pytest.mark.parametrize("frame", ["world", "mixed"])
def test_a_twist_in_the_world_frame_is_named_and_flown_with_and_nothing_is_learned(frame):
    facing_y = [0, 0, 1, 0.5**0.5, 0, 0, 0.5**0.5, *[0] * 6]
    loop = ClosedLoop(make_settings(sim={"start_state": facing_y, "estimator": {"twist_frame": frame}}))
    loop.run(0.4)
    assert "velocity is in the world frame" in loop.controller.supervisor.reason
    flight = loop.run(3)
    assert flight.errors[-1] < 0.1 and not flight.touched_floor
    assert not flight.model.coefficients.any()


@pytest.mark.parametrize("settings", [{"velocity_delay": 0.1}, {"velocity_lag": 0.2, "velocity_bias": (0.3, 0, 0.2)}])
@pytest.mark.parametrize("frame", ["world", "body"])
def test_a_poor_estimator_is_no_wiring_mistake(frame, settings):
    assert not screened(reported(TIMES, noisy(figure_eight(TIMES, heading=0.3)), filter_frame=frame, **settings))[2]


@pytest.mark.parametrize("rate", [20, 100])
def test_a_tumble_into_the_ground_is_no_wiring_mistake(rate):
    start = (0, 0, 25, 1, 0, 0, 0, 6, 0, 0, 9, -5, 3)
    plant, random, rows = Plant(SYSTEM, SimSettings(start_state=start, floor=0.0)), np.random.default_rng(0), []
    for _ in range(3 * rate):
        rows.append((plant.time, noisy(plant.state[None], len(rows))[0]))
        plant.step(random.uniform(0, 1, 4), 1 / rate)
    screen, _, named = screened(rows)
    assert plant.touched_floor and not named and not screen.velocity_error.lag


def test_a_real_crazyflies_own_estimate_raises_no_alarm():
    log = np.genfromtxt(real_log("nanobench/B3_figure8_fast_rep1.csv"), delimiter=",", names=True)
    position, attitude, velocity, rates = (
        np.column_stack([log[prefix + axis] for axis in ("wxyz" if prefix.endswith("q") else "xyz")])
        for prefix in ("est_stateEstimate_", "att_stateEstimate_q", "est_stateEstimate_v", "imu_gyro_")
    )
    velocity = Rotation.from_quat(attitude[:, [1, 2, 3, 0]]).apply(velocity, inverse=True)
    states = np.hstack([position, attitude, velocity, rates])
    _, seen, named = screened(zip(log["t"].tolist(), states, strict=True))
    assert not named and np.array_equal(seen, states)
