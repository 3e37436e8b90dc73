from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Waypoints
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.traffic import Traffic
from hmpc_ros.control.routing.work import finished
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES


@pytest.mark.parametrize(("turn", "gives_way"), [(0.0, False), (-1.0, False), (1.0, True)])
def test_a_mover_that_would_pass_is_given_way_to_only_if_it_turns_toward_the_route(turn, gives_way):
    line = Waypoints(np.array([0, 5.0]), np.array([[0, 0, 1], [15, 0, 1.0]]), np.tile([3.0, 0, 0], (2, 1)))
    space = Space(NO_OBSTACLES, np.array([[-99] * 3, [99] * 3]), np.ones(3, bool), 0.3, 0.35)
    entry = {"shape": "cylinder", "position": [7, 2, 0], "radius": 0.3, "height": 20}
    mover, traffic = Bodies.of(read_obstacles([entry])).as_obstacles(0.0), Traffic()
    for time in (-0.3, 0.0):
        seen = replace(mover, velocities=-2 * np.array([[np.cos(turn * time), np.sin(turn * time), 0]]), time=time)
        choice = finished(traffic.give_way(Route(line, 0.0, 5.0), time, 1.0, space, seen))
    assert (choice != (1.0, None)) == gives_way
