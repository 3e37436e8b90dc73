"""The search and the smoothing, against distances that are sampled along the result."""

import numpy as np
import pytest

from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.control.routing import search as searching
from hmpc_ros.control.routing.search import nearest_free, search
from hmpc_ros.control.routing.shaping import along, at_distances, shortened, smoothed
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.work import finished

RADIUS, ROOM = 0.3, 0.35
START, GOAL = np.array([0.0, 0, 1]), np.array([8.0, 0, 1])
FENCED, OPEN = np.array([[-1, -3, 0.15], [9, 3, 3]]), np.array([[-1e4, -1e4, 0.15], [1e4, 1e4, 1e4]])


def box(position, size, yaw=0.0):
    return {"shape": "box", "position": position, "size": size, "rotation": [0, 0, yaw]}


def space_of(entries, fence=OPEN):
    return Space(Bodies.of(read_obstacles(entries)).as_obstacles(0.0), fence, np.ones(3, bool), RADIUS, ROOM)


def window(width):
    """In a slanting wall of four boxes that overlap."""
    across, offset = np.array([-np.sin(0.4), np.cos(0.4), 0]), 10 + width / 2
    centre = np.array([4, 0, 2.1]) + 1.7 * across
    shifts = offset * np.array([across, -across, [0, 0, 1], [0, 0, -1]])
    return [box((centre + shift).tolist(), [0.05, 20, 20], np.degrees(0.4)) for shift in shifts]


def way(space, goal=GOAL):
    """Its length, and its least clearance."""
    curve = finished(smoothed(space, finished(shortened(space, finished(search(space, START, goal)).corners))))
    points = at_distances(curve, np.arange(0, along(curve)[-1], 0.1))
    assert (curve[[0, -1]] == [START, goal]).all()
    assert ((points >= space.box[0]) & (points <= space.box[1])).all()
    return along(curve)[-1], space.obstacles.distances(points, 0.0)[0].min()


def test_a_window_that_is_hardly_wider_than_the_vehicle_is_found_and_a_narrower_one_is_not():
    assert way(space_of(window(0.7), FENCED))[1] > 0.33
    assert finished(search(space_of(window(0.58), FENCED), START, GOAL)) == (None, True)


def test_a_long_low_wall_is_flown_over_with_room_to_spare():
    length, clearance = way(space_of([box([4, 0, 0], [0.2, 500, 6])]))
    assert length < 1.1 * 2 * np.hypot(4, 2 + RADIUS + ROOM)
    assert clearance > RADIUS + 0.9 * ROOM


def test_a_thousand_trunks_are_crossed_in_small_pieces_of_work():
    places = np.random.default_rng(0).uniform((2, -100, 5), (38, 100, 5), (1000, 3)).tolist()
    space = space_of([{"shape": "cylinder", "position": place, "radius": 0.3, "height": 30} for place in places])
    length, clearance = way(space, goal := np.array([40.0, 0, 1]))
    assert (length < 46, clearance > RADIUS) == (True, True)
    assert max(search(space, START, goal)) < 2e-3


def test_a_goal_that_is_shut_in_is_known_as_such_without_searching_the_world(monkeypatch):
    room = [box((GOAL + sign * axis).tolist(), (2.1 - 2 * axis).tolist()) for axis in np.eye(3) for sign in (-1, 1)]
    monkeypatch.setattr(searching, "MAX_PLACES", 1000)
    assert finished(search(space_of([*room, box([900, 0, 0], [1, 1, 1])]), START, GOAL)) == (None, True)
    monkeypatch.setattr(searching, "MAX_PLACES", 20)
    assert finished(search(space_of(room), START, GOAL)) == (None, False)


def test_the_free_place_for_a_target_in_a_wall_is_on_the_vehicle_s_side():
    place = finished(nearest_free(space_of([box([8, 0, 0], [1, 50, 50])]), GOAL, START))
    assert place == pytest.approx([7.5 - RADIUS - ROOM, 0, 1], abs=0.15)


def test_a_line_s_clearance_is_never_overstated_and_is_close():
    random = np.random.default_rng(1)
    shapes = {"shape": "sphere", "radius": 2}, {"shape": "cylinder", "radius": 0.5, "height": 4}, box(0, [1, 5, 0.1])
    for shape in shapes:
        space = space_of([shape | {"position": [0, 0, 0], "rotation": [20, 30, 40]}])
        starts, ends = random.uniform(-5, 5, (2, 100, 3))
        samples = np.linspace(starts, ends, 500).reshape(-1, 3)
        truth = space.obstacles.distances(samples, 0.0)[0].reshape(500, -1).min(axis=0).clip(0, space.wanted)
        errors = truth - finished(space.line_clearances(starts, ends)).clip(0)
        assert -1e-9 < errors.min() <= errors.max() < 0.03
        assert ((truth > 0) & (truth < space.wanted)).sum() > 5
