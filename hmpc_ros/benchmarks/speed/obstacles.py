"""A step's time among obstacles: with none, with ten in the way, and with 990 more far off."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.speed.problem import LAP, RADIUS, TimedFlight, figure_eight, fly_in_turns
from hmpc_ros.benchmarks.tables import print_timings, write_table
from hmpc_ros.planning.interface import Plan, Planner
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES, Obstacles, Shape
from hmpc_ros.planning.limits.walls import NORMAL, OFFSET
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.systems.goals import POSITION, VELOCITY

NEAR = 10
_HALF_SIZE, _HALF_HEIGHT = 0.2, 2.0  # m; the second is of cylinders and boxes
_INTRUSION = 0.15  # m by which the reference comes too near to each
_FAR = 6.0, 60.0  # m from the figure-eight's centre
_FAR_SPEED = 0.1  # m/s along each axis at most, so that none drifts into the way
_TOUCHING = 1e-3  # m between a plan and a wall


class ObstacleRow(NamedTuple):
    solver: str
    obstacles: int
    median_ms: float
    mean_ms: float
    p99_ms: float
    binding: float  # the share of the plans that touch a wall
    clearance_m: float  # the least, from the vehicle's centre to a surface
    rms_m: float
    failures: int


def scattered(count: int, seed: int = 0) -> Obstacles:
    """Spheres, cylinders and boxes in turn. The first ten stand along the figure-eight, to its left and its right."""
    random, shapes = np.random.default_rng(seed), np.arange(count) % len(Shape)
    bearings = random.uniform(0, 2 * np.pi, count)
    distances = np.sqrt(random.uniform(_FAR[0] ** 2, _FAR[1] ** 2, count))
    centres = figure_eight(np.zeros(count))[:, POSITION]
    centres[:, :2] += distances[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
    velocities = random.uniform(-_FAR_SPEED, _FAR_SPEED, (count, 3))
    near = np.arange(min(count, NEAR))
    passing = figure_eight(LAP * (near + 0.5) / NEAR)
    bearings[near] = np.arctan2(passing[:, VELOCITY][:, 1], passing[:, VELOCITY][:, 0])
    rotations = Rotation.from_rotvec(np.outer(np.append(bearings, 0), [0, 0, 1])).as_matrix()[:count]
    aside = (-1.0) ** near * (_HALF_SIZE + RADIUS - _INTRUSION)
    centres[near], velocities[near] = passing[:, POSITION] + aside[:, None] * rotations[near, :, 1], 0
    half_sizes = np.full((count, 3), _HALF_SIZE)
    half_sizes[shapes != Shape.SPHERE, 2] = _HALF_HEIGHT
    return Obstacles([str(i) for i in range(count)], shapes, centres, rotations, half_sizes, velocities)


def compare(flight: TimedFlight, peers: Mapping[str, Planner], seconds_each: float) -> list[ObstacleRow]:
    """Ours is timed as a whole step. The `peers` fly among the ten, and are timed by their own `solver_seconds`."""
    flights = {count: replace(flight, obstacles=scattered(count)) for count in (0, NEAR, MAX_OBSTACLES)}
    entries = {("hmpc", count): (each, make_planner("casadi", flight.problem)) for count, each in flights.items()}
    entries |= {(name, NEAR): (flights[NEAR], peer) for name, peer in peers.items()}
    rows = []
    for key, timing in fly_in_turns(entries, seconds_each).items():
        times = 1e3 * (timing.own_seconds if timing.own_seconds.size else timing.seconds)
        figures = np.median(times), times.mean(), np.percentile(times, 99), *_avoidance(*entries[key])
        rows.append(ObstacleRow._make([*key, *map(float, figures), timing.rms, timing.failures]))
    return rows


def report(out: Path, rows: list[ObstacleRow]) -> None:
    write_table(out / "obstacles.csv", rows)
    print_timings("One step among obstacles; acados by its own clock", rows, ObstacleRow._fields[:-2])


def _avoidance(flight: TimedFlight, planner: Planner) -> tuple[float, float]:
    """`binding` and `clearance_m`, from a flight that is not timed."""
    touches: list[bool] = []
    path: list[Array] = []

    def watch(plan: Plan) -> None:
        points, walls = flight.problem.system.locate(plan.states), planner.walls.table
        room = (walls[:, :, NORMAL] @ points[:, :, None])[:, :, 0] - walls[:, :, OFFSET]
        touches.append(room[1:].min() < _TOUCHING)
        path.append(points[0].copy())

    flight.fly(planner, watch)
    distances, _ = flight.obstacles.distances(np.array(path), flight.problem.period * np.arange(len(path)))
    return float(np.mean(touches)), float(distances.min(initial=np.inf))
