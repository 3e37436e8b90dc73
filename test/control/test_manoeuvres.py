"""The references that a mission makes for itself."""

import numpy as np
import pytest

from hmpc_ros import Pattern, Quadrotor, Trajectory
from hmpc_ros.control.manoeuvres import Descent, Hold, Join, moved
from hmpc_ros.control.patterns import PatternSettings
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.goals import ACCELERATION, HEADING, HEADING_RATE, JERK, POSITION, VELOCITY


def circle(random):
    pattern = Pattern("circle", PatternSettings(), Quadrotor(), random.normal(size=3), 0.0, random.uniform(-3, 3))
    return Trajectory(pattern.waypoints(0, 12))


@pytest.mark.parametrize("seed", range(5))
def test_each_rate_is_the_derivative_of_the_one_before(seed):
    random = np.random.default_rng(seed)
    origin, times = Hold(random.normal(size=3), random.uniform(-3, 3)), random.uniform(4, 8, 40)
    shift = FrameShift(random.uniform(-3, 3), random.normal(size=3))
    for reference in (
        Join(origin, circle(random), 4),
        Descent((1, 2, 3), 1, 0.7, 4, (3, -4)),
        moved(circle(random), shift),
    ):
        now, slope = reference.at(times), (reference.at(times + 1e-5) - reference.at(times - 1e-5)) / 2e-5
        for value, rate in (
            (POSITION, VELOCITY),
            (VELOCITY, ACCELERATION),
            (ACCELERATION, JERK),
            (HEADING, HEADING_RATE),
        ):
            assert slope[:, value] == pytest.approx(now[:, rate], abs=0.4)


@pytest.mark.parametrize("seed", range(5))
def test_a_join_leads_from_rest_to_its_goal_and_turns_the_short_way(seed):
    random = np.random.default_rng(seed)
    origin, goal = Hold(random.normal(size=3), 3.0), Hold(random.normal(size=3), -3.0)
    join = Join(origin, goal, 10)
    first, last = join.at(np.array([10.0, 13.0]))
    assert first == pytest.approx(origin.at(np.zeros(1))[0])
    assert (last[POSITION], last[HEADING]) == (pytest.approx(goal.points[0]), pytest.approx(2 * np.pi - 3))
    assert (join.is_over(10.3), join.is_over(13), join.is_over(2)) == (False, True, True)


@pytest.mark.parametrize("seed", range(3))
def test_a_trajectory_that_is_moved_twice_is_the_one_that_it_announces(seed):
    random = np.random.default_rng(seed)
    path, times = circle(random), np.linspace(0, 12, 30)
    first, second = (FrameShift(random.uniform(-3, 3), random.normal(size=3)) for _ in range(2))
    twice = moved(moved(path, first), second)
    assert twice.at(times)[:, POSITION] == pytest.approx(second.moved(first.moved(path.at(times)[:, POSITION])))
    assert Trajectory(twice.waypoints, twice.start).at(times) == pytest.approx(twice.at(times), abs=1e-6)
