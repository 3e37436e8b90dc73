"""Ways round, stopping short, take-offs and landings among obstacles, in the in-process loop."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, Trajectory, Waypoints, make_settings
from hmpc_ros.control.mission import Mode
from hmpc_ros.control.routing.forecast import Forecast
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.swerve import Swerve

QUICK = {"residual": "none", "mismatch": "none", "rate": 50}
FENCED = {"safety.fence_min": [-1, -1.5, -1], "safety.fence_max": [5, 1.5, 2]}
RADIUS = 0.3


def box(name, position, size):
    return {"name": name, "shape": "box", "position": position, "size": size}


def door(width):
    return [box("wall", [2, 0.6 + side * (5 + width / 2), 0], [0.2, 10, 20]) for side in (-1, 1)]


def loop_of(obstacles, values):
    return ClosedLoop(make_settings(QUICK | {"obstacles": obstacles, "goal": [4, 0, 1]} | values))


WALL = box("wall", [2, 0, 0], [0.2, 3, 20])
TRAP = [WALL, *(box("side", [0.5, y, 0], [3, 0.2, 20]) for y in (-1.5, 1.5))]


@pytest.mark.parametrize(
    ("obstacles", "values"),
    [
        (TRAP, {"output": "rates", "cost.max_speed": 3}),
        (TRAP, {"system": "examples.car:Car", "goal": [4, 0, 0]}),
        (door(0.8), FENCED),
        ([box("wall", [2, 0, 0], [0.2, 1, 5])], {"system": "planar", "sim.start": [0, 0, 0]}),
    ],
    ids=["trap", "car", "door", "planar from the ground"],
)
def test_a_goal_behind_a_wall_is_reached_by_a_way_round(obstacles, values):
    loop = loop_of(obstacles, values)
    flight = loop.run(7.5)
    assert (flight.errors[-1] < 0.1, flight.clearances.min() > RADIUS) == (True, True)
    assert np.linalg.norm(np.diff(flight.positions, axis=0), axis=1).max() * 50 < values.get("cost.max_speed", 6)
    assert (loop.controller.mission.reason, len(loop.controller.mission.navigator.points)) == ("", 0)


def test_an_obstacle_that_is_not_in_the_way_changes_no_path():
    loop = loop_of([box("wall", [2, 3, 0], [0.2, 3, 20])], {})
    for _ in range(50):
        loop.step()
        assert loop.controller.mission.path is loop.controller.mission.reference


def test_with_no_way_it_stops_short_and_says_why_and_goes_on_once_there_is_one():
    loop = loop_of(door(0.5), FENCED)
    with pytest.warns(UserWarning, match='There is no way round "wall"') as told:
        flight = loop.run(3.5)
    assert (len(told), 'no way round "wall"' in loop.controller.mission.reason) == (1, True)
    assert flight.positions[-1] == pytest.approx([1.25, 0, 1], abs=0.1)
    loop.set_obstacles(door(1.0))
    flight = loop.run(4.5)
    assert (flight.errors[-1] < 0.1, flight.clearances.min() > RADIUS) == (True, True)


def test_the_way_back_into_the_fence_goes_round_a_wall():
    loop = loop_of([box("wall", [6, 0, 0], [0.2, 1, 20])], FENCED | {"reference": "hold", "sim.start": [7, 0, 1]})
    flight = loop.run(3.5)
    assert (flight.positions[-1, 0] < 5, flight.clearances.min() > RADIUS) == (True, True)


def test_a_target_inside_an_obstacle_is_approached_as_near_as_is_safe():
    loop = loop_of([{"name": "ball", "shape": "sphere", "position": [2, 0, 1], "radius": 0.5}], {"goal": [2, 0, 1]})
    with pytest.warns(UserWarning, match='The target is inside "ball"'):
        flight = loop.run(2.5)
    assert RADIUS < flight.clearances.min() <= flight.clearances[-1] < 0.8


def test_a_wall_that_appears_on_the_route_is_gone_round_too_while_the_target_is_streamed():
    loop = loop_of([WALL], {"goal": [12, 0, 1]})
    loop.run(1)
    loop.set_obstacles([WALL, box("late", [8, 0, 0], [0.2, 5, 20])])
    clearances = []
    for step in range(130):
        loop.controller.mission.follow(Target([12, 0.02 * min(step, 50), 1]))
        clearances.append((flight := loop.run(0.04)).clearances.min())
    assert (flight.errors[-1] < 0.15, min(clearances) > RADIUS) == (True, True)


class LoopWithJump(ClosedLoop):
    jump = 0.0  # s, of the states' clock

    def _answer(self, report):
        return super()._answer(report._replace(stamp=report.stamp + 1000 + self.jump))


@pytest.mark.parametrize(("when", "jump"), [(0.3, -500), (0.6, -500), (1.5, -1.2), (0.6, 30)])
def test_a_route_is_sought_anew_when_the_clock_jumps(when, jump):
    loop = LoopWithJump(make_settings(QUICK | {"obstacles": [WALL], "goal": [4, 0, 1]}))
    loop.run(when)
    assert loop.controller.mission.navigator.is_under_way
    loop.jump = jump
    flight = loop.run(3)
    assert flight.positions[-1] == pytest.approx([4, 0, 1], abs=0.1)
    assert flight.clearances.min() > RADIUS + 0.1


def test_a_turn_of_the_estimators_frame_is_not_taken_for_a_movers_turn(monkeypatch):
    travels, turns = Forecast.travels, []

    def noted(self, movers, ahead):
        futures = travels(self, movers, ahead)
        turns.append(np.abs(futures[:, 0] - futures[:, -1]).max(initial=0))  # with its turn, and straight on
        return futures

    monkeypatch.setattr(Forecast, "travels", noted)
    mover = {"shape": "sphere", "position": [0, 3, 1], "radius": 0.3, "velocity": [0, -1, 0]}
    loop = loop_of([WALL, mover], {"goal": [4, 0, 1], "sim.estimator.resets": [{"at": 0.6, "turn": 1.0}]})
    loop.run(0.7)
    before = len(turns)
    loop.run(0.8)
    assert 0 < before < len(turns)
    assert max(turns) < 1e-6


def test_a_route_gives_way_to_what_crosses_it():
    crossing = {"shape": "cylinder", "position": [6, -4.2, 0], "radius": 0.4, "height": 20, "velocity": [0, 1.5, 0]}
    loop = loop_of([box("post", [1.5, 0, 0], [0.2, 0.2, 20]), crossing], {"goal": [9, 0, 1], "cost.max_speed": 3})
    gaps = []
    for _ in range(125):
        loop.run(0.04)
        aim = loop.controller.mission.path.at(np.array([loop.plant.time]))[0]
        gaps.append(np.hypot(aim[0] - 6, aim[1] + 4.2 - 1.5 * loop.plant.time) - 0.4)
    assert (min(gaps) > RADIUS + 0.2, aim[0] > 7) == (True, True)


def test_a_route_swerves_round_what_comes_along_it_and_not_into_the_wall_beside_it():
    oncoming = {"shape": "cylinder", "position": [11, 0, 0], "radius": 0.3, "height": 20, "velocity": [-2, 0, 0]}
    obstacles = [box("hurdle", [1, 0, 0], [0.1, 9, 1.8]), box("wall", [5, 0.8, 0], [20, 0.2, 20]), oncoming]
    loop = loop_of(obstacles, {"goal": [9, 0, 1], "cost.max_speed": 2})
    aims = []
    for _ in range(50):
        loop.run(0.1)
        aims.append(loop.controller.mission.path.at(np.array([loop.plant.time]))[0, :2])
    x, y = np.transpose(aims)
    assert np.hypot(x - 11 + 0.2 * np.arange(1, 51), y).min() - 0.3 > RADIUS + 0.2
    assert (y.max() < 0.2, x[-1] > 3) == (True, True)


def test_a_trajectory_is_not_rerouted_and_its_sender_is_told():
    loop = loop_of(door(0.1), {})
    loop.controller.mission.follow(Trajectory(Waypoints(np.array([0, 2.0]), np.array([[0, 0, 1.0], [3, 0, 1]]))))
    with pytest.warns(UserWarning) as told:
        flight = loop.run(3.5)
    assert any('"wall" keeps the vehicle from its trajectory' in str(each.message) for each in told)
    assert flight.positions[-1, :2] == pytest.approx([1.55, 0], abs=0.1)


@pytest.mark.parametrize(("size", "words", "height"), [(1, "lands beside it", 0), (20, "lands on it", 0.4)])
def test_a_landing_over_an_obstacle_goes_beside_it_or_else_onto_it(size, words, height):
    values = FENCED | {"reference": "hold", "sim.floor": height, "sim.start": [0, 0, 1.2], "safety.landing_speed": 1}
    loop = loop_of([box("crate", [0, 0, 0], [size, size, 0.8]) | {"rotation": [0, 8, 0]}], values)
    loop.run(0.1)
    loop.controller.mission.land("asked")
    with pytest.warns(UserWarning, match=f'"crate" is below.* {words}'):
        flight = loop.run(5.5)
    assert (loop.controller.mission.reason, flight.positions[-1, 2]) == ("landed", height)
    assert loop.plant.impact < 1.3
    assert height or flight.clearances.min() > RADIUS


def test_a_take_off_stays_under_a_roof_and_is_refused_under_a_low_one():
    floor = box("floor", [0, 0, -0.5], [9, 9, 1])
    values = {"sim.start": [0, 0, 0], "reference": "hold", "safety.wait_for_arm": True}
    loop = loop_of([floor, box("roof", [0, 0, 0.6], [9, 9, 0.2])], values)
    loop.run(0.3)
    with pytest.raises(HmpcError, match='no room to climb under "roof"'):
        loop.controller.mission.takeoff()
    loop.set_obstacles([floor, box("roof", [0, 0, 1.3], [9, 9, 0.2])])
    loop.controller.mission.takeoff()
    with pytest.warns(UserWarning, match='climbs by only 0.55 m, since "roof" is above'):
        flight = loop.run(3.5)
    assert (loop.controller.mission.mode, flight.positions[-1, 2]) == (Mode.FLYING, pytest.approx(0.55, abs=0.05))


def test_a_slowed_and_swerving_route_s_rates_are_those_of_its_positions():
    route = Route(Waypoints(np.array([0, 2, 4.0]), np.array([[0, 0, 0], [3, 1, 0], [4, 5, 1.0]])), 10.0, braking=3.0)
    origin = np.array([[0.3, 0, 0], [0, -1, 0], [1, 0, 2.0]])
    route.swerve = Swerve(np.array([0, 1, 0.5]), 11.0, 0.8, 0.2, origin)
    assert route.swerve.at(np.array([11.0]))[:3, 0] == pytest.approx(origin)
    route.halt(11.0, free=9.0, patience=0.5)
    times = np.array([11.2, 11.7, 11.9, 12.5, 14.0])
    rates = (route.at(times + 1e-6) - route.at(times - 1e-6)) / 2e-6
    assert rates[:, :9] == pytest.approx(route.at(times)[:, 3:12], abs=1e-5)
    assert route.at(times)[-1, :3] == pytest.approx(route.places(np.array([route.last_progress]))[0])
    assert (route.is_over(11.9), route.is_over(14.0), route.last_progress < 3) == (False, True, True)
