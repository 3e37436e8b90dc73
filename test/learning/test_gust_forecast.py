"""The trackers alone, and what they do to a flight."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.learning.online.gust_forecast import GustForecast

STILL = np.zeros(2)


def forecasts(missed, duration=0.04, drift=1.0):
    tracker = GustForecast(2, drift)
    return np.array([STILL if (added := tracker.update(row, STILL, duration)) is None else added for row in missed])


@pytest.mark.parametrize("duration", [0.005, 0.04, 0.3])
def test_a_force_that_grows_steadily_is_not_trailed(duration):
    slope, middles = np.array([0.03, -0.01]), (np.arange(round(20 / max(duration, 0.02))) + 0.5) * duration
    ahead = (forecasts(np.outer(middles, slope), duration)[-1] - middles[-1] * slope) / slope
    assert ahead == pytest.approx([duration / 2 + 0.03] * 2, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_the_velocity_is_not_taken_for_gusts(seed):
    missed = np.diff(np.random.default_rng(seed).normal(0, 0.01, (500, 2)), axis=0) / 0.04
    assert missed.std() > 0.3
    assert np.abs(forecasts(missed)[100:]).max() < 0.005


def test_what_the_model_takes_over_is_not_counted_twice():
    tracker, force = GustForecast(2, 1.0), np.array([0.4, 0.0])
    for _ in range(150):
        added = tracker.update(force, STILL, 0.04)
    assert added == pytest.approx(force, abs=1e-3)
    assert tracker.update(force, 0.75 * force, 0.04) == pytest.approx(0.25 * force, abs=1e-3)


def test_a_forecast_is_bounded_and_there_is_none_without_drift():
    shove = np.full((50, 2), 30.0)
    assert np.abs(forecasts(shove)).max() == 1.0
    assert not forecasts(shove, drift=0.0).any()


def test_it_halves_the_error_in_gusts_and_goes_when_the_vehicle_stops_obeying():
    noise = {"position": 0.002, "velocity": 0.02, "rates": 0.02}
    settings = make_settings(mismatch="gusty", residual="sparse", reference="hold", sim={"gusts": 1.0, "noise": noise})
    trailing, forecasting = ClosedLoop(settings), ClosedLoop(settings)
    trailing.learner._level_forces = []
    assert forecasting.run(8).rms(after=3) < 0.5 * trailing.run(8).rms(after=3)
    learner, plant = forecasting.learner, forecasting.plant
    version = learner.version
    assert learner.admitted_model() is not learner._model
    learner.tell(False)
    learner.observe(plant.time, plant.measure(), forecasting.controller.last_command)
    assert learner.admitted_model() is learner._model
    assert learner.version > version
