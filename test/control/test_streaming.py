from contextlib import suppress

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, Waypoints, make_settings
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.streaming import MovingPoint, PointStream

OPEN = SafetySettings(ground=-100)


def point(position, velocity, acceleration=None, time_from_start=0.0):
    parts = (None if part is None else np.array([part], dtype=float) for part in (position, velocity, acceleration))
    return Waypoints(np.array([time_from_start]), *parts)


def circle(time, radius=1.0):
    sin, cos = np.sin(1.5 * time / radius), np.cos(1.5 * time / radius)
    return np.array([radius * sin, radius - radius * cos, 1]), 1.5 * np.array([cos, sin, 0])


@pytest.mark.parametrize("seed", range(10))
def test_a_moving_point_starts_as_given_and_its_rates_are_its_derivatives(seed):
    given = np.random.default_rng(seed).normal(size=(3, 3)) * [[1], [seed % 3], [seed % 4]]
    moving, times = MovingPoint(point(*given), 50.0, OPEN), np.linspace(50, 51, 2001)
    setpoints = moving.at(times)
    assert setpoints[0, :9] == pytest.approx(given.ravel())
    assert np.gradient(setpoints[:, :9], times, axis=0)[1:-1] == pytest.approx(setpoints[1:-1, 3:12], abs=1e-3)


@pytest.mark.parametrize(("radius", "every"), [(0.6, 1), (1, 1), (2, 1), (1, 10)])
def test_a_streamed_circle_is_flown_within_three_centimetres_despite_jitter(radius, every):
    loop, stream = ClosedLoop(make_settings(reference="hold", residual="sparse")), PointStream(OPEN)
    random, errors = np.random.default_rng(0), []
    for step in range(600):
        now = loop.plant.time
        if step % every == 0:
            sent = point(*circle(now + random.uniform(0, 0.01), radius))
            loop.controller.supervisor.follow(stream.add(sent, now, now) or Target(sent.positions[0]))
        errors.append(np.linalg.norm(loop.plant.state[:3] - circle(now, radius)[0]))
        loop.step()
    assert max(errors[400:]) < 0.03


def test_a_lone_point_a_slow_repeat_and_a_point_that_stays_put_do_not_move():
    stream = PointStream(OPEN)
    assert stream.add(point(*circle(0)), 0, 0) is None
    assert stream.add(point(*circle(1)), 1, 1) is None
    assert stream.add(point(*circle(1)), 1.01, 1.01) is None
    moving = stream.add(point(*circle(1.02)), 1.02, 1.02)
    assert [moving.has_expired(now) for now in (1.09, 1.11, 0.5)] == [False, True, True]
    assert stream.add(point(*circle(1.02)), 1.03, 1.03) is moving
    assert stream.add(point(*circle(1.02)), 1.2, 1.2) is None


@pytest.mark.parametrize(
    ("start", "velocity", "last_sent"),
    [([0, 0, 4.8], [0, 0, -1.5], 3.0), ([-3.2, 0, 2], [2, 0, 0], 3.0), ([-3.2, 0, 2], [2, 0, 0], 5.0)],
)
def test_a_stream_that_breaks_off_carries_the_vehicle_neither_into_the_floor_nor_through_the_fence(
    start, velocity, last_sent
):
    settings = make_settings({"sim.start": start, "safety.fence_max": [3, 9, 9]}, reference="hold", residual="sparse")
    loop, stream, positions = ClosedLoop(settings), PointStream(settings.safety), []
    supervisor = loop.controller.supervisor
    for now in np.arange(500) / 100:
        sent = point(start + now * np.array(velocity), velocity)
        with suppress(HmpcError):  # a point outside the fence
            if now <= last_sent:
                supervisor.follow(stream.add(sent, now, now) or Target(sent.positions[0]))
        if isinstance(followed := supervisor.reference, MovingPoint) and followed.has_expired(now):
            supervisor.follow(Target(followed.points[0]))
        loop.step()
        positions.append(loop.plant.state[:3])
    assert np.min(positions, axis=0)[2] > 0.15
    assert np.max(positions, axis=0)[0] < 3.05


def test_a_step_in_the_velocity_is_not_taken_for_an_acceleration():
    stream = PointStream(OPEN)
    for step in range(60):
        now = step / 100
        moving = stream.add(point([now + max(now - 0.3, 0), 0, 1], [1 + (now >= 0.3), 0, 0]), now, now)
        assert step == 0 or not moving.at(np.array([now]))[0, 6:9].any()


@pytest.mark.parametrize(
    ("start", "time_from_start", "meant"), [(100, 0, 100), (90, 10.05, 100.05), (99.98, 40, 99.98), (3, 0, 100)]
)
def test_a_point_holds_for_the_time_that_its_sender_can_have_meant(start, time_from_start, meant):
    stream = PointStream(OPEN)
    stream.add(point(*circle(0)), 99.9, 99.9)
    assert stream.add(point(*circle(1), None, time_from_start), start, 100).time == pytest.approx(meant)


def test_a_streamed_nan_is_refused():
    with pytest.raises(HmpcError, match="NaN"):
        PointStream(OPEN).add(point([0, 0, 1], [np.nan, 0, 0]), 0, 0)
