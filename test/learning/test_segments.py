import numpy as np
import pytest
from flown_logs import VEHICLE, flown

from hmpc_ros.learning.fitting.segments import between, duration, segments_of
from hmpc_ros.logs.flights.reader import FlightSegment, LoggedFlight
from hmpc_ros.systems.actuators.timing import delivered, delivered_evenly


def segments_from(time, states, commands):
    logged = FlightSegment(time, states.copy(), commands)
    return segments_of(LoggedFlight("log", "table", time[1] - time[0], [logged], "force", None, []), VEHICLE)


@pytest.mark.parametrize(("delay", "lag"), [(0, 0), (0.013, 0), (0, 0.04), (0.03, 0.02)])
def test_delivered_controls_are_those_that_the_learner_assumes(delay, lag):
    segment = segments_from(*flown(0))[0][:150]
    expected = delivered(segment.time, segment.commands, segment.time, delay, lag)
    assert delivered_evenly(segment.commands, segment.period, delay, lag)[:-1] == pytest.approx(expected)


def test_nothing_is_differenced_across_an_impact_or_the_ground():
    time, states, commands = flown(0)
    states = states.copy()
    states[:200] = VEHICLE.rest_state((0, 0, 0))
    states[700:, 7] += 10
    segments = segments_from(time, states, commands)
    assert [(round(segment.time[0]), round(segment.time[-1])) for segment in segments] == [(2, 7), (7, 12)]
    assert max(np.abs(segment.specific_force).max() for segment in segments) < 100


def test_the_parts_of_a_flight_share_no_sample():
    segments = segments_from(*flown(0))
    first, last = between(segments, 0, 0.75), between(segments, 0.75, 1)
    assert first[-1].time[-1] < last[0].time[0]
    assert duration(first) + duration(last) == pytest.approx(duration(segments))


@pytest.mark.parametrize("rate", [100, 400, 500])
def test_averaging_a_fast_log_keeps_the_timing_of_its_commands(rate):
    commands = np.random.default_rng(0).uniform(3, 5, (3 * rate, 4))
    states = np.tile(VEHICLE.rest_state((0, 0, 1)), (3 * rate, 1))
    states[1:, 9] = np.cumsum(commands[:-1, 0] - 4) / rate
    (segment,) = segments_from(np.arange(3 * rate) / rate, states, commands)
    assert segment.period == pytest.approx(0.01)
    assert segment.measured[1:, 2] == pytest.approx(segment.acting(segment.commands, 0, 0)[1:, 0] - 4)


def test_the_ground_is_found_at_any_height():
    time, states, commands = (part.copy() for part in flown(0))
    states[:300] = VEHICLE.rest_state((0, 0, 0.75)) + np.eye(13)[[7, 12]].sum(axis=0) * 0.3  # it wanders and turns
    commands[:300] = np.linspace(0, 1, 300)[:, None] * VEHICLE.rest_control()
    (segment,) = segments_from(time, states, commands)
    assert 3 <= segment.time[0] < 3.5


def test_a_vehicle_that_ends_upside_down_is_fitted_only_until_it_failed():
    time, states, commands = (part.copy() for part in flown(0))
    states[800:, 3:] = np.eye(10)[1]
    (segment,) = segments_from(time, states, commands)
    assert segment.time[-1] == pytest.approx(7, abs=0.3)
