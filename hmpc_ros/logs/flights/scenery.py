"""What a flight's log holds besides its states: the obstacles, the routes, and the readings beside their limits."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.logs.flights.track import Track

OBSTACLE_SIZE = 14  # numbers: a shape, a centre, a quaternion (w, x, y, z), three whole sizes and a velocity


class Gauges(NamedTuple):
    """NaN or infinity stands for what a flight does not have."""

    speed: float = math.nan  # m/s
    max_speed: float = math.inf
    tilt: float = math.nan  # deg
    max_tilt: float = math.inf
    effort: float = math.nan  # the share of its limit that the busiest actuator gives
    clearance: float = math.inf  # m from the centre to the nearest obstacle
    radius: float = 0.0  # m that it is to keep
    margin: float = 0.0  # m more, for the model's errors


@dataclass
class Scenery:
    """Each entry begins with its time."""

    gauges: list[tuple[float, ...]] = field(default_factory=list)
    obstacles: list[tuple[float, Array]] = field(default_factory=list)  # (n, OBSTACLE_SIZE), until the next entry
    routes: list[tuple[float, Array]] = field(default_factory=list)  # (n, 3) m


@dataclass(frozen=True)
class ScenicTrack(Track):
    scenery: Scenery = field(default_factory=Scenery)
