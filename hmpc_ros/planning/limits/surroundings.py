"""What a plan must keep clear of, and by how much. All of it may change from one state to the next."""

import ctypes

import numpy as np

from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles

# The columns of `Surroundings.margins`.
PLACE, SPEED, TILT = slice(0, 3), 3, 4  # m along the world's axes; m/s; rad


class Surroundings(ctypes.Structure):
    """The kernels read its numbers where they are, as `struct surroundings` of walls.h. So write arrays in place."""

    time: float  # s of the plan's first node, on the obstacles' clock
    radius: float  # m that the tracked point keeps from any obstacle
    room: float  # m: the largest margin to obstacles, so that one does not close a narrow way
    ignore_below: float  # m; obstacles whose top is no higher are left out, such as what is landed on
    lowest_goal: float  # m, which the floor gives way to. Until it is set, the lowest setpoint stands in.
    avoids: bool  # whether the obstacles count at all
    has_floor: bool  # whether cost.min_height does
    _fields_ = (
        *((name, ctypes.c_double) for name in ("time", "radius", "room", "ignore_below", "lowest_goal")),
        *((name, ctypes.c_bool) for name in ("avoids", "has_floor")),
    )

    def __init__(self, nodes: int) -> None:
        super().__init__(room=np.inf, ignore_below=-np.inf, lowest_goal=-np.inf, avoids=True, has_floor=True)
        self.obstacles: Obstacles = NO_OBSTACLES
        self.fence = np.repeat([[-np.inf], [np.inf]], 3, axis=1)  # m, its lowest and its highest corner
        self.margins = np.zeros((nodes, 5))  # by which each node stays inside the limits, for the model's errors
