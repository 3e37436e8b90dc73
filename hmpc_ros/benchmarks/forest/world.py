"""A random forest: what stands in it, what moves through it, and the vehicle that crosses it."""

import math
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.vehicles import random_body, sensor_noise
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings

START, GOAL = (0.0, 0.0, 1.5), (24.0, 0.0, 1.5)  # m
HALF_WIDTH, CEILING = 5.0, 3.5  # m, of the geofence. The forest fills it.
MAX_SPEED, TIME_LIMIT, RATE = 5.0, 25.0, 100.0  # m/s; s; Hz
TRUNKS, BOXES, SPHERES, MOVERS = 28, 6, 6, 6
LEAST_BLOCKS = 3  # fixed obstacles in the way of a straight flight
_RADIUS = 0.3  # m, which is safety.radius
_GLADE = 2.5  # m along x at each end, where no fixed obstacle has its centre
_USUAL_SPEED, _USUAL_START = 3.5, 1.0  # m/s and s, from which it is guessed when to send a mover across
_UNMOLESTED = 1.5  # m that the movers keep from the start, for as many seconds


class Forest(NamedTuple):
    settings: Settings  # with the fixed obstacles
    movers: Bodies
    tracks: Array  # (steps, movers, 3) m, where they truly are
    sighting_period: int  # steps
    latency: int  # steps, by which a sighting is old when it comes
    sighting_noise: float  # m


def fixed_obstacles(seed: int) -> list[dict[str, Any]]:
    """As the setting `obstacles` takes them."""
    random = np.random.default_rng([14, seed])
    uniform, line = random.uniform, np.linspace(START, GOAL, 200)

    def place(height: float) -> list[float]:
        return [uniform(_GLADE, GOAL[0] - _GLADE), uniform(-HALF_WIDTH, HALF_WIDTH), height]

    while True:
        entries: list[dict[str, Any]] = []
        for _ in range(TRUNKS):
            trunk = {"radius": uniform(0.1, 0.4), "height": 3 * CEILING, "rotation": [*uniform(-8, 8, 2).tolist(), 0]}
            entries.append({"shape": "cylinder", "position": place(CEILING / 2), **trunk})
        for _ in range(BOXES):
            size = uniform((0.3, 0.8, 1.0), (1.0, 2.5, CEILING + 1)).tolist()
            entries.append(
                {"shape": "box", "position": place(size[2] / 2), "size": size, "rotation": [0, 0, uniform(-90, 90)]}
            )
        for _ in range(SPHERES):
            entries.append({"shape": "sphere", "position": place(uniform(0.5, 3)), "radius": uniform(0.4, 0.9)})
        distances = Bodies.of(read_obstacles(entries)).as_obstacles(0.0).distances(line, 0.0)[0]
        if (distances.min(axis=0) < _RADIUS).sum() >= LEAST_BLOCKS:
            return entries


def random_forest(seed: int) -> Forest:
    """The controller is told nothing of the vehicle, its delays or the air."""
    random = np.random.default_rng([15, seed])
    uniform = random.uniform
    mass, strengths, direction = uniform(0.7, 1.4), uniform(0.85, 1.08, 4), uniform(0, math.tau)
    noise = sensor_noise(uniform(0.5, 1.5))
    settings = make_settings(
        seed=seed,
        rate=RATE,
        mismatch="none",
        output=("forces", "rates")[seed % 2],
        goal=GOAL,
        obstacles=fixed_obstacles(seed),
        cost={"max_speed": MAX_SPEED},
        safety={
            "radius": _RADIUS,
            "fence_min": (START[0] - 3, -HALF_WIDTH, -1.0),
            "fence_max": (GOAL[0] + 3, HALF_WIDTH, CEILING),
        },
        nominal={"command_max": uniform(2, 3.5) * 9.81 * mass / strengths.sum()},
        actual=random_body(random, mass, strengths, least_drag=0.03),
        sim={
            "start": START,
            "lag": uniform(0.01, 0.04),
            "delay": uniform(0.01, 0.03),
            "jitter": uniform(0, 0.005),
            "noise": noise,
            "wind": uniform(0, 3) * np.array([math.cos(direction), math.sin(direction), 0.0]),
            "gusts": uniform(0.5, 1.0),
        },
    )
    entries, tracks = zip(*(_mover(random, index) for index in range(MOVERS)), strict=True)
    seen = int(random.integers(5, 11)), int(random.integers(0, 6)), uniform(0.005, 0.02)
    return Forest(settings, Bodies.of(read_obstacles(entries)), np.stack(tracks, axis=1), *seen)


def _mover(random: np.random.Generator, index: int) -> tuple[dict[str, Any], Array]:
    """It crosses the straight line about when a vehicle would be there. It circles, weaves, and yields to nothing."""
    uniform, times = random.uniform, np.arange(round(TIME_LIMIT * RATE) + 1) / RATE
    shapes: list[dict[str, Any]] = [
        {"shape": "cylinder", "radius": uniform(0.2, 0.35), "height": 3 * CEILING},
        {"shape": "sphere", "radius": uniform(0.3, 0.5)},
        {"shape": "box", "size": uniform((0.4, 0.4, 1.0), (0.8, 0.8, 2.0)).tolist()},
    ]
    while True:
        crossing = np.array([uniform(4, GOAL[0] - 4), 0.0, START[2] + uniform(-0.3, 0.3)])
        speed, when = uniform(1, 2), _USUAL_START + crossing[0] / _USUAL_SPEED + uniform(-0.7, 0.7)
        circling = random.choice((-1, 1)) * speed / uniform(2.5, 6) * (times - when)
        weaving = uniform(0, 0.6) * np.sin(uniform(0.5, 1.5) * times + uniform(0, math.tau))
        bearings = random.choice((-1, 1)) * math.pi / 2 + uniform(-0.6, 0.6) + circling + weaving
        track = np.cumsum(np.column_stack([np.cos(bearings), np.sin(bearings), 0 * times]), axis=0) * speed / RATE
        track += crossing - track[round(when * RATE)]
        if np.linalg.norm(track[times < _UNMOLESTED] - START, axis=1).min() > _UNMOLESTED:
            return {"name": f"mover {index}", "position": track[0].tolist(), **shapes[index % len(shapes)]}, track
