"""Where the vehicle may go at present: which obstacles count, inside which box, and with how much room."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.routing.scenery import parted
from hmpc_ros.control.routing.space import Blockage, Space
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import CALL, finished
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.planning.limits.surroundings import PLACE, Surroundings
from hmpc_ros.systems.base import System

MOVED = 0.01  # m
CLOSE = 0.3  # m beyond the radius and the margin
AROUND = 1.5  # m beyond the radius, within which a mover is gone round by a vehicle that is stuck or lands
UNDERFOOT = 0.1  # m above the ground, up to which an obstacle is part of it
_ROOM, _BEYOND_MARGIN = 0.35, 0.15  # m that a route would like beyond the radius; and at least beyond the margin
_WARY = 5.0  # s of caution, after the vehicle has been stuck


class Survey:
    """Keep `now`, `envelope`, `ground` and `is_landing` up to date."""

    def __init__(self, system: System, settings: SafetySettings, surroundings: Surroundings) -> None:
        self._system, self.surroundings, self.radius = system, surroundings, settings.radius
        self._fence = np.array([settings.fence_min, settings.fence_max])
        self.now, self.envelope, self.ground = Situation(), Envelope(), settings.ground
        self.is_landing = self.is_leaving_ground = False
        self._onto = self._wary_until = -math.inf  # m, the top of what it lands on; s

    @property
    def margin(self) -> float:
        return float(self.surroundings.margins[:, PLACE].max())

    @property
    def effort(self) -> float:
        """s that it takes to go through all the obstacles."""
        return 2 * CALL + CALL / 200 * len(self.surroundings.obstacles)

    @property
    def lands_on_obstacle(self) -> bool:
        return self._onto > -math.inf

    def land_on(self, blockage: Blockage) -> None:
        self._onto = self.surroundings.ignore_below = blockage.top + MOVED

    def forget_landing(self) -> None:
        self._onto = -math.inf

    def stand_on(self, ground: float) -> None:
        self.ground, self.is_leaving_ground = ground, True
        self.surroundings.ignore_below = self._underfoot()

    def be_wary(self) -> None:
        """For a while, nearby movers are gone round too."""
        self._wary_until = self.now.time + _WARY

    def headroom(self, height: float) -> Blockage | None:
        start = np.array(self.now.position)
        if not len(self.surroundings.obstacles):
            return None
        return finished(self.space(start).blockage(start, start + np.array([0, 0, height])))

    def space(self, target: Array) -> Space:
        now, obstacles = self.now, self.surroundings.obstacles
        is_wary, stopped = now.time < self._wary_until <= now.time + _WARY, None
        if is_wary or self.is_landing:
            gaps = np.abs(obstacles.centres_at(now.time) - now.position) - obstacles.extents
            stopped = gaps.max(axis=1, initial=-np.inf) < self.radius + AROUND
        return self.parted(target, stopped)[0]

    def parted(self, target: Array, stopped: Array | None = None) -> tuple[Space, Obstacles]:
        """The space among the scenery; and the movers."""
        now = self.now
        self.surroundings.ignore_below = above = self._underfoot()
        scenery, movers = parted(self.surroundings.obstacles, now.time, above, stopped)
        box = self._fence.copy()
        if self._system.airframe:  # the floor gives way to a lower target
            floor = self.envelope.floor if self.envelope.floor > -math.inf else self.ground + UNDERFOOT
            box[0, 2] = max(box[0, 2], min(floor, target[2], now.position[2]))
        box = np.array([np.minimum(box[0], now.position), np.maximum(box[1], now.position)])
        room = max(_ROOM, self.margin + _BEYOND_MARGIN)
        return Space(scenery, box, self._system.free_axes, self.radius, room), movers

    def _underfoot(self) -> float:
        """The height up to which obstacles are what the vehicle stands on, or is to stand on."""
        height, ground = self.now.position[2], self.ground + UNDERFOOT
        if not self._system.free_axes[2]:
            return height + MOVED
        self.is_leaving_ground &= height < ground + self.radius
        is_near = self.is_leaving_ground or (self.is_landing and height > ground - 2 * UNDERFOOT)
        return max(ground if is_near else -math.inf, self._onto)
