import numpy as np
import pytest

from hmpc_ros.benchmarks.forest.campaign import closest_call, cross
from hmpc_ros.benchmarks.forest.world import RATE, START, random_forest


def test_movers_keep_their_speeds_and_turn_and_a_straight_flight_would_collide():
    forest = random_forest(3)
    velocities = np.diff(forest.tracks, axis=0) * RATE
    speeds = np.linalg.norm(velocities, axis=2)
    assert 1 <= speeds.min() < speeds.max() <= 2
    assert ((velocities[0] * velocities).sum(axis=2).min(axis=0) < 0).all()
    assert closest_call(forest, np.linspace(START, forest.settings.goal, 500))[0] < forest.settings.safety.radius
    path = np.tile(START, (50, 1))
    path[40] = forest.tracks[40, 1]
    assert closest_call(forest, path) == (pytest.approx(-forest.movers.rows[1, 8] / 2), "mover 1", 40)


def test_a_forest_is_crossed_quickly_and_without_a_collision():
    crossing = cross((1, "learning"))
    assert (crossing.reached, crossing.collided, 4 < crossing.top_speed < 5.5) == (True, False, True)
