"""Each forest is crossed with learning, from nothing, and with plain MPC. Both have the same planner and routes."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.forest.world import GOAL, RATE, TIME_LIMIT, Forest, random_forest
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.control.obstacles.bodies import CENTRE, TIME, VELOCITY, Bodies
from hmpc_ros.control.obstacles.tracks import Sightings
from hmpc_ros.simulation.closed_loop import ClosedLoop

SEEDS = range(400_000, 400_200)  # for reporting. Develop on others
RESIDUALS = {"learning": "mlp", "plain": "none"}
_QUICK = range(4)
_ARRIVED, _SLOW = 0.3, 1.0  # m from the goal, and m/s
_SPEED_SPAN = 10  # steps over which a speed is taken


class Crossing(NamedTuple):
    seed: int
    controller: str
    output: str
    reached: bool
    collided: bool  # the true position was within safety.radius of an obstacle, or touched the ground, at some step
    seconds: float
    top_speed: float  # m/s
    clearance: float  # m from the centre to a surface, at the least
    nearest: str  # what that was
    nearest_at: float  # s


class Summary(NamedTuple):
    controller: str
    flights: int
    collisions: int
    reached: int  # without a collision
    median_s: float
    median_top_speed: float
    least_clearance: float


class ForestLoop(ClosedLoop):
    """The movers are seen as the obstacles topic would show them: now and then, late, noisy and with no velocity."""

    def __init__(self, forest: Forest, residual: str) -> None:
        super().__init__(forest.settings.model_copy(update={"residual": residual}))
        self._forest, self._steps = forest, 0
        self._random = np.random.default_rng([16, forest.settings.seed])

    def step(self) -> None:
        forest, taken = self._forest, self._steps - self._forest.latency
        if taken > 0 and taken % forest.sighting_period == 0:
            rows, centres = forest.movers.rows.copy(), forest.tracks[taken]
            rows[:, CENTRE] = self._random.normal(centres, forest.sighting_noise)
            rows[:, VELOCITY], rows[:, TIME] = np.nan, taken / RATE
            self.controller.obstacles.sight(Sightings(forest.movers.names, rows, np.full(len(rows), math.inf)))
        super().step()
        self._steps += 1


def cross(task: tuple[int, str]) -> Crossing:
    """From a seed, and a key of RESIDUALS."""
    seed, controller = task
    forest = random_forest(seed)
    loop = ForestLoop(forest, RESIDUALS[controller])
    plant, reached = loop.plant, False
    positions = [plant.system.locate(plant.state)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        while len(positions) <= TIME_LIMIT * RATE and not (reached or plant.touched_floor):
            loop.step()
            positions.append(plant.system.locate(plant.state))
            reached = math.dist(positions[-1], GOAL) < _ARRIVED and math.dist(*positions[-2:]) * RATE < _SLOW
    path = np.array(positions)
    clearance, nearest, step = closest_call(forest, path)
    collided = clearance < forest.settings.safety.radius or plant.touched_floor
    speed = np.linalg.norm(path[_SPEED_SPAN:] - path[:-_SPEED_SPAN], axis=1).max(initial=0) * RATE / _SPEED_SPAN
    outcome = reached, collided, plant.time, float(speed), clearance, nearest, step / RATE
    return Crossing(seed, controller, forest.settings.output, *outcome)


def closest_call(forest: Forest, path: Array) -> tuple[float, str, int]:
    """The least distance from a position at each step to where the obstacles truly were; to which; and the step."""
    fixed, movers = Bodies.of(forest.settings.obstacles).as_obstacles(0.0), forest.movers.as_obstacles(0.0)
    from_movers = movers.distances_of(path[:, None] - forest.tracks[: len(path)])[0]
    distances = np.hstack([fixed.distances(path, 0.0)[0], from_movers])
    step, index = np.unravel_index(distances.argmin(), distances.shape)
    return float(distances[step, index]), [*fixed.names, *movers.names][index], int(step)


def summary(controller: str, rows: list[Crossing]) -> Summary:
    rows = [row for row in rows if row.controller == controller]
    counts = len(rows), sum(row.collided for row in rows), sum(row.reached and not row.collided for row in rows)
    seconds, speed = np.median([(row.seconds, row.top_speed) for row in rows], axis=0).tolist()
    return Summary(controller, *counts, seconds, speed, min(row.clearance for row in rows))


def run(out: Path, quick: bool) -> None:
    tasks = [(seed, controller) for seed in (_QUICK if quick else SEEDS) for controller in RESIDUALS]
    rows = in_parallel(cross, tasks, "Crossing forests")
    write_table(out / "forest.csv", rows)
    print_table("Random forests, with obstacles that move", [summary(controller, rows) for controller in RESIDUALS])
