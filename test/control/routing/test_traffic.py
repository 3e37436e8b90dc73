from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Waypoints
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.swerve import Swerve
from hmpc_ros.control.routing.traffic import Traffic, _best
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import finished
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES

OPEN = Space(NO_OBSTACLES, np.array([[-99] * 3, [99] * 3]), np.ones(3, bool), 0.3, 0.35)


def straight(speed):
    ends = np.array([[0, 0, 1], [10 * speed, 0, 1.0]])
    return Route(Waypoints(np.array([0, 10.0]), ends, np.tile([speed, 0, 0], (2, 1))), 0.0, 5.0)


def post(place, velocity, time):
    """The place and the velocity are complex, for x and y."""
    entry = {"shape": "cylinder", "position": [place.real, place.imag, 0], "radius": 0.3, "height": 20}
    mover = Bodies.of(read_obstacles([entry])).as_obstacles(0.0)
    return replace(mover, velocities=np.array([[velocity.real, velocity.imag, 0]]), time=time)


def choose(traffic, route, movers):
    now = Situation(movers.time, route.at(np.array([movers.time]))[0, :3])
    return finished(traffic.give_way(route, now, 1.0, 5.0, OPEN, movers))


@pytest.mark.parametrize(("turn", "gives_way"), [(0.0, False), (-1.0, False), (1.0, True)])
def test_a_mover_that_would_pass_is_given_way_to_only_if_it_turns_toward_the_route(turn, gives_way):
    traffic = Traffic()
    for time in (-0.3, 0.0):
        choice = choose(traffic, straight(3.0), post(7 + 2j, -2 * np.exp(1j * turn * time), time))
    assert (choice != (1.0, None)) == gives_way


@pytest.mark.parametrize("onset", [0.6, 1.0, 1.4])
@pytest.mark.parametrize("side", [1.3, 2.0])
def test_an_oncoming_mover_that_begins_to_turn_in_is_cleared_by_a_path_that_can_be_flown(onset, side):
    times = np.arange(0, 3.5, 0.1)
    velocities = -2 * np.exp(1j * np.clip(times - onset, 0, 1.2))
    places = 15 + side * 1j + np.cumsum(velocities) * 0.1
    route, traffic, setpoints = straight(4.75), Traffic(), []
    for index, time in enumerate(times):
        pace, route.swerve = choose(traffic, route, post(places[index], velocities[max(index - 3, 0)], time))
        route.set_pace(pace, time)
        setpoints.append(route.at(np.array([time + 1e-6]))[0])
    path = np.array(setpoints)
    assert np.abs(path[:, :2] @ (1, 1j) - places).min() - 0.3 > 0.65
    assert np.linalg.norm(path[:, 3:6], axis=1).max() < 5.5
    assert np.linalg.norm(path[:, 6:9], axis=1).max() < 11


def test_a_swerve_that_leads_toward_a_mover_is_given_up_without_a_jolt():
    route, times = straight(1.0), np.array([0.2, 1.2])
    route.swerve = old = Swerve(np.array([0, 1.5, 0]), 0.0, 1.0, 1.2)
    new = choose(Traffic(), route, post(3.2 + 1.5j, -2 + 0j, 0.2)).swerve
    assert new.at(times)[:3, 0] == pytest.approx(old.at(times)[:3, 0])
    assert new.at(times)[0, 1, 1] < 0.3


@pytest.mark.parametrize(
    ("present", "others", "chosen"), [(0, [1.8, -1.8], 2), (1.8, [0, 2.3], 2), (0, [-1.8, 1.8], 1)]
)
def test_a_new_swerve_stays_on_the_side_of_a_trunk_that_the_plan_has(present, others, chosen):
    trunk = {"shape": "cylinder", "position": [0, 0.9, 0], "radius": 0.1, "height": 20}
    space = Space(Bodies.of(read_obstacles([trunk])).as_obstacles(0.0), OPEN.box, OPEN.axes, 0.3, 0.35)
    choices = np.zeros((3, 22, 3))
    choices[:, :, 1] = np.array([present, *others])[:, None]
    assert finished(_best(space, np.zeros((1, 22, 3)), choices, np.array([9.0, 0, 1]))) == chosen
