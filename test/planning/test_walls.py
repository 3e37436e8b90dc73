"""Distances to obstacles, and the planes that a plan keeps behind."""

import numpy as np
import pytest
from planning_cases import lone_obstacle, random_obstacles

from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.limits import walls
from hmpc_ros.planning.limits.obstacles import Shape
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.planning.native.kernel_walls import KernelWalls, quickest_walls
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.systems.registry import system_class


def surface(shape, random, count=40_000):
    """Points on the unit shape."""
    points = random.normal(size=(count, 3))
    if shape == Shape.SPHERE:
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    points *= 1e-3 + 3 * random.random((count, 1))
    if shape == Shape.CYLINDER:
        points[:, :2] /= np.maximum(np.linalg.norm(points[:, :2], axis=1, keepdims=True), 1)
    return points.clip(-1, 1)


def both_forms(name="quadrotor", **cost):
    system = system_class(name)()
    problem = Problem(system, PlannerSettings(), CostSettings(**cost), 0.01, ())
    around = Surroundings(len(problem.times))
    around.radius = 0.3
    return problem.times, around, quickest_walls(problem, around), walls.Walls(problem, around)


def room(table, points):
    return (table[:, :, walls.NORMAL] @ points[:, :, None])[:, :, 0] - table[:, :, walls.BOUNDARY]


def test_distances_are_those_to_the_nearest_of_many_points_on_the_surface():
    random = np.random.default_rng(0)
    obstacles, points = random_obstacles(random, 12), random.normal(0, 2.5, (8, 3))
    distances, normals = obstacles.distances(points, 1.5)
    for i, shape in enumerate(obstacles.shapes):
        centre = obstacles.centres[i] + obstacles.velocities[i]
        cloud = centre + surface(shape, random) * obstacles.half_sizes[i] @ obstacles.rotations[i].T
        for point, distance, normal in zip(points, distances[:, i], normals[:, i], strict=True):
            assert ((point - cloud) @ normal).min() >= distance - 1e-9, "it lies behind the plane"
            assert np.linalg.norm(point - cloud, axis=1).min() == pytest.approx(
                max(distance, 0), abs=0.02 + (distance < 0)
            )


@pytest.mark.parametrize("name", ["quadrotor", "planar"])
def test_the_kernel_places_the_walls_as_its_twin_does(name):
    times, around, kernel, twin = both_forms(name, min_height=-0.5)
    assert isinstance(kernel, KernelWalls)
    random, blocked = np.random.default_rng(1), 0
    for _ in range(40):
        around.obstacles, around.time = random_obstacles(random, int(random.integers(0, 30))), random.uniform(0, 1)
        around.margins[:] = np.outer(times, random.uniform(0, 0.3, 5))
        around.fence[:] = np.sort(random.choice([-1e4, -3, -1, 2, 4, 1e4], (3, 2), replace=False)).T
        around.room, around.ignore_below = random.choice([0.05, np.inf]), random.choice([-np.inf, 0.0])
        start, velocity, bend = random.normal(0, (1, 3, 2), (3, 3)).T * system_class(name)().free_axes
        points = start + np.outer(times, velocity) + np.outer(times**2, bend)
        for form in (kernel, twin):
            form.place(points, points + 0.2)
        np.testing.assert_allclose(kernel.table, twin.table, atol=1e-7)
        blocked += len(around.obstacles) and around.obstacles.distances(points, around.time + times)[0].min() < 0
    assert blocked > 5


def test_nodes_that_keep_behind_their_walls_clear_a_pole_between_them_too():
    times, around, kernel, _ = both_forms()
    around.obstacles = lone_obstacle(Shape.CYLINDER, (6 * (times[9] + times[10]), 0.25, 0), (0.02, 0.02, 9))
    points = np.outer(times, (12, 0, 0))
    assert around.obstacles.distances(points, 0.0)[0].min() > around.radius, "every node is clear, and the line is not"
    kernel.place(points, points)
    assert room(kernel.table, points).min() == pytest.approx(0.23 - around.radius, abs=0.012)


@pytest.mark.parametrize(("half_size", "way"), [((0.1, 0.1, 9), (0, 1, 0)), ((0.01, 9, 9), (1, 0, 0))])
def test_a_plan_through_a_pole_is_sent_aside_and_one_through_a_thin_wall_is_held_back(half_size, way):
    times, around, kernel, _ = both_forms()
    around.obstacles, points = lone_obstacle(Shape.BOX, (2.5, 0, 0), half_size), np.outer(times, (5, 0, 0))
    kernel.place(points, points)
    node = room(kernel.table, points).min(axis=1).argmin()
    assert np.abs(kernel.table[node, walls.FACES, walls.NORMAL]) == pytest.approx(way)
    assert way[1] or kernel.table[-1, walls.FACES, 0] == -1, "the nodes beyond it are pulled back, and not pushed on"
