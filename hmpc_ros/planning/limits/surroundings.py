"""What a plan must keep clear of, and by how much. All of it may change from one state to the next."""

import numpy as np

from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles

# The columns of `Surroundings.margins`.
PLACE, SPEED, TILT = slice(0, 3), 3, 4  # m along the world's axes; m/s; rad


class Surroundings:
    """Arrays are written in place, since the compiled planner reads them where they are."""

    def __init__(self, nodes: int) -> None:
        self.obstacles: Obstacles = NO_OBSTACLES
        self.avoids = True  # whether the obstacles count at all
        self.has_floor = True  # whether cost.min_height does
        self.time = 0.0  # s of the plan's first node, on the obstacles' clock
        self.radius = 0.0  # m that the tracked point keeps from any obstacle
        self.room = np.inf  # m: the largest margin to obstacles, so that one does not close a narrow way
        self.ignore_below = -np.inf  # m; obstacles whose top is no higher are left out, such as what is landed on
        self.lowest_goal = -np.inf  # m, which the floor gives way to. Until it is set, the lowest setpoint stands in.
        self.fence = np.repeat([[-np.inf], [np.inf]], 3, axis=1)  # m, its lowest and its highest corner
        self.margins = np.zeros((nodes, 5))  # by which each node stays inside the limits, for the model's errors
