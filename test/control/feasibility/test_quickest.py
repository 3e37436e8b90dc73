import math

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, Course, HmpcError, Target, Trajectory, make_settings
from hmpc_ros.benchmarks.accuracy.course import least_time
from hmpc_ros.control.feasibility import pacer
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.timing import effort, quickest, timing
from hmpc_ros.control.journal import Journal, read_entry

G = 9.81
AGILE = Envelope(speed=6, thrust=32, gravity=G, tilt=math.radians(60), turning=98)
SQUARE = np.array([[0, 0, 1], [3, 0, 1], [3, 3, 2], [0, 3, 1], [0, 0, 1.0]])


def sampled(waypoints):
    return Trajectory(waypoints).at(np.arange(0, waypoints.times[-1] + 0.1, 0.004))


def misses(positions, points):
    return np.linalg.norm(positions[:, None] - points, axis=2).min(axis=0)


def loop_of(reference=None, **settings):
    return ClosedLoop(make_settings(settings, mismatch="none", residual="none"), reference)


@pytest.mark.parametrize(
    "envelope", [AGILE, AGILE._replace(speed=2.5, tilt=0.3), AGILE._replace(thrust=13, rate=2, turning=20)]
)
@pytest.mark.parametrize("scale", [0.3, 2, 10])
def test_a_path_meets_its_points_from_the_present_motion_and_within_every_limit(envelope, scale):
    random = np.random.default_rng(0)
    for _ in range(4):
        points, velocity = np.cumsum(random.normal(size=(7, 3)) * scale, axis=0), random.uniform(-1.3, 1.3, 3)
        path = sampled(quickest(points, envelope, velocity, (0.5, 0, 0)))
        assert path[0, :6] == pytest.approx([*points[0], *velocity], abs=0.02)
        assert path[-1, :6] == pytest.approx([*points[-1], 0, 0, 0], abs=1e-6)
        assert misses(path[:, :3], points).max() < 0.05
        forces = path[:, 6:9] + (0, 0, G)
        thrusts = np.linalg.norm(forces, axis=1)
        assert np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).max() / 0.004 <= envelope.speed
        assert thrusts.max() <= envelope.thrust
        assert np.arccos(forces[:, 2] / thrusts).max() <= envelope.tilt
        assert (np.linalg.norm(np.cross(forces, path[:, 9:12]), axis=1) / thrusts**2).max() <= envelope.rate


@pytest.mark.parametrize(("distance", "speed", "tilt"), [(30, 6, 60), (30, 50, 20), (5, 1, 45)])
def test_a_straight_line_takes_little_longer_than_a_point_mass_at_its_limits(distance, speed, tilt):
    push = G * math.tan(math.radians(tilt))
    top = min(speed, math.sqrt(distance * push))
    path = quickest(np.array([[0, 0, 1], [distance, 0, 1]]), AGILE._replace(speed=speed, tilt=math.radians(tilt)))
    assert 1 < path.times[-1] / (distance / top + top / push) < 1.2


def test_a_path_strays_no_further_than_its_width_and_never_out_of_the_fence():
    points = SQUARE * (4, 4, 0)
    free, narrow = (sampled(quickest(points, AGILE, width=width))[:, :2] for width in (0.5, 0.1))
    assert 12.2 < free.max() < 12.6
    assert narrow.max() < 12.25
    fenced = quickest(points, AGILE._replace(low=np.full(3, -0.0), high=np.full(3, 12.05)))
    assert np.abs(fenced.accelerations).max() < G * math.tan(AGILE.tilt)
    assert -0.005 < sampled(fenced)[:, :2].min() < sampled(fenced)[:, :2].max() < 12.055


def test_a_turn_on_the_spot_takes_its_time():
    path = quickest(np.ones((2, 3)), AGILE, headings=np.array([2.0, -1.5]))
    assert path.headings[-1] == pytest.approx(math.tau - 1.5)
    assert 1.5 < np.abs(sampled(path)[:, 13]).max() <= AGILE.yaw_rate


@pytest.mark.parametrize("output", ["forces", "rates"])
def test_a_course_that_comes_in_mid_flight_is_flown_through(output):
    loop = loop_of(Target([-6, 0, 1]), output=output)
    loop.run(0.8)
    loop.controller.mission.follow(Course(SQUARE[1:]))
    flight = loop.run(5.5)
    assert flight.errors.max() < 0.15
    assert misses(flight.positions, SQUARE[1:]).max() < 0.1


def zigzag(count):
    return np.column_stack([np.arange(count) + 1.0, np.arange(count) % 2, np.ones(count)])


def test_a_long_course_is_timed_in_small_pieces_which_add_up_to_no_more_than_was_foreseen():
    points = zigzag(500) * (8, 8, 1)
    pieces = list(timing(points, AGILE, (1, 0, 0), (0, 0, 0)))
    assert max(pieces) < 2.5e-3 < 0.02 < sum(pieces) < effort(points, AGILE)


@pytest.mark.parametrize("foresight", [1, 0.1])
def test_the_old_path_is_flown_while_a_long_course_is_timed_and_leads_smoothly_into_it(foresight, monkeypatch):
    monkeypatch.setattr(pacer, "effort", lambda *given: foresight * effort(*given))
    loop = loop_of(Course([[0, 9, 1]]))
    mission, steps = loop.controller.mission, 0
    loop.run(0.8)
    old = mission.reference
    mission.follow(Course(zigzag(500)))
    while isinstance(mission.reference, Course):
        assert mission.path.at(np.array([loop.plant.time])) == pytest.approx(old.at(np.array([loop.plant.time])))
        loop.step()
        steps += 1
    joint = np.array([mission.reference.start])
    assert mission.reference.at(joint)[0, :6] == pytest.approx(old.at(joint)[0, :6], abs=0.03)
    assert (10 < steps < 100, loop.run(1).errors.max() < 0.15) == (True, True)


def test_courses_that_come_faster_than_they_are_timed_are_flown_and_the_last_one_stays():
    loop = loop_of(goal=[0, 0, 1])
    for count in range(270, 300):
        loop.run(0.05)
        loop.controller.mission.follow(Course(zigzag(count) + np.array([5, 0, 0])))
    assert loop.plant.state[0] > 0.5
    loop.run(0.8)
    assert loop.controller.mission.reference.points[-1] == pytest.approx([304, 0, 1])


def test_a_course_waits_for_the_take_off_and_survives_a_restart_meanwhile(tmp_path):
    loop = loop_of(Course([[0, 0, 0], *SQUARE[:3]]), **{"sim.start": [0, 0, 0]})
    loop.run(0.2)
    journal = Journal(tmp_path / "mission.json", {})
    journal.note(loop.controller.mission.record(), 0.0)
    journal.close()
    restored = read_entry(journal.path).record.reference
    assert isinstance(restored, Course)
    assert restored.points == pytest.approx(SQUARE[:3])
    assert misses(loop.run(6).positions, SQUARE[:3]).max() < 0.06


def test_a_dense_course_keeps_only_its_corners():
    along = np.linspace(0, 4, 40_001)
    points = np.column_stack([np.interp(along, np.arange(5), column) for column in SQUARE.T])
    thinned = Course(points).points
    assert len(thinned) < 15
    assert misses(thinned, SQUARE).max() < 0.02


@pytest.mark.parametrize(
    ("points", "headings", "complaint"),
    [
        ([[0, 0], [1, 1]], None, r"\(x, y, z\)"),
        (SQUARE, [0, 1], "a heading for each"),
        ([[0, 0, np.nan]], None, "NaN"),
        (np.random.default_rng(0).normal(size=(600, 3)), None, "at most 500"),
    ],
)
def test_a_bad_course_is_refused(points, headings, complaint):
    with pytest.raises(HmpcError, match=complaint):
        Course(points, headings)


@pytest.mark.parametrize("ends", [(9000, -9000), (9000, 9001)], ids=["long", "far away"])
def test_a_course_that_would_take_an_hour_is_refused_and_the_old_goal_stays(ends):
    loop = loop_of(goal=[0, 0, 1], **{"cost.max_speed": 3})
    loop.run(0.1)
    with pytest.raises(HmpcError, match="in pieces"):
        loop.controller.mission.follow(Course([[x, 0, 1] for x in ends]))
    assert loop.controller.mission.reference.points == pytest.approx(np.array([[0, 0, 1]]))


def test_a_dash_takes_at_most_half_as_long_again_as_the_whole_rigid_bodys_optimum():
    points = np.array([[0, 0, 1], [5, 3, 2.0]])
    assert 1 < quickest(points, AGILE).times[-1] / least_time(points, AGILE, steps=12) < 1.5
