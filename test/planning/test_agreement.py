"""Under limits, the three planners find the same plan, and plain geometry says that it keeps them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import casadi as ca
import numpy as np
import pytest
from planning_cases import make_case
from scipy.spatial.transform import Rotation

from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles, Shape
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.planning.task import Limit, Task
from hmpc_ros.systems.goals import POSITION

SPEED, TILT, FLOOR, RADIUS = 1.2, 25.0, 1.7, 0.3
TURNED = Rotation.from_euler("z", 30, degrees=True)


class Rail(Task):
    def limits(self, now, parameters):
        return [Limit("rail", now.state[0], 0.3), Limit("power", ca.sum1(now.control), 10.5, 2.0)]


class Scene(NamedTuple):
    goal: tuple
    excess: Callable  # from the states, the controls and the times, to how far each node is outside
    velocity: tuple = (0, 0, 0)
    obstacles: Obstacles = NO_OBSTACLES
    fence: tuple = (np.inf, np.inf, np.inf)  # its highest corner
    system: str = "quadrotor"
    in_hand: float = 0.03  # how far inside a plan may stay, and still count as touching


def one(shape, centre, half_sizes, velocity=(0, 0, 0)):
    rows = (np.array([row], float) for row in (centre, TURNED.as_matrix(), half_sizes, velocity))
    return Obstacles(["it"], np.array([shape]), *rows)


def length(vectors):
    return np.linalg.norm(vectors, axis=1)


def speed(x, u, t):
    return length(x[:, 7:10]) - SPEED


def tilt(x, u, t):
    return np.arccos(Rotation.from_quat(x[:, [4, 5, 6, 3]]).as_matrix()[:, 2, 2]) - np.radians(TILT)


SCENES = {
    "speed": Scene((0.3, 0.2, 3.2), speed),
    "tilt": Scene((1.0, 0.3, 2), tilt, velocity=(-0.8, 0, 0), in_hand=0.1),
    "floor": Scene((0, 0, 1.76), lambda x, u, t: FLOOR - x[:, 2], velocity=(0, 0, -1.1)),
    "fence": Scene((0.6, 0.1, 2), lambda x, u, t: x[:, 0] - 0.25, fence=(0.25, 9, 9)),
    "sphere": Scene(
        (0.6, 0, 2),
        lambda x, u, t: RADIUS + 0.2 - length(x[:, :3] - (0.7, 0.25, 2.1)),
        obstacles=one(Shape.SPHERE, (0.7, 0.25, 2.1), (0.2, 0.2, 0.2)),
    ),
    "cylinder": Scene(
        (0.6, 0, 2),
        lambda x, u, t: RADIUS + 0.2 - length(x[:, :2] - (0.7, -0.25)),
        obstacles=one(Shape.CYLINDER, (0.7, -0.25, 2), (0.2, 0.2, 3)),
    ),
    "box": Scene(
        (0.6, 0, 2),
        lambda x, u, t: (
            RADIUS - length(np.maximum(np.abs(TURNED.inv().apply(x[:, :3] - (0.8, 0, 2))) - (0.2, 2, 2), 0))
        ),
        obstacles=one(Shape.BOX, (0.8, 0, 2), (0.2, 2, 2)),
    ),
    "moving": Scene(
        (0, 0, 2),
        lambda x, u, t: RADIUS + 0.2 - length(x[:, :3] - (0.7, 0.2, 2) + np.outer(t, (0.4, 0, 0))),
        obstacles=one(Shape.SPHERE, (0.7, 0.2, 2), (0.2, 0.2, 0.2), (-0.4, 0, 0)),
        in_hand=0.1,
    ),
    "a task's state": Scene((0.8, 0, 2), lambda x, u, t: x[:, 0] - 0.3, system="planar"),
    "a task's control": Scene((0, 0, 2.4), lambda x, u, t: (u.sum(1) - 10.5) / 2, system="planar"),
}


@cache
def case_of(system):
    case = make_case(system, (), horizon=14, interval=0.06, ipopt={"iterations": 200, "tolerance": 1e-6})
    cost = CostSettings(max_speed=SPEED, max_tilt=TILT, min_height=FLOOR)
    return case._replace(problem=replace(case.problem, cost=cost, task=Rail() if system == "planar" else Task()))


@cache
def planner_of(name, system):
    return make_planner(name, case_of(system).problem)


def converged(name, scene):
    """Walls are placed along the last plan, so even IPOPT needs several calls."""
    case = case_of(scene.system)
    planner = make_planner(name, case.problem) if name == "cem" else planner_of(name, scene.system)
    state, setpoints = case.problem.system.rest_state((0.0, 0.0, 2.0)), np.zeros_like(case.setpoints)
    if scene.system == "quadrotor":
        state[7:10] = scene.velocity
    setpoints[:, POSITION] = scene.goal
    around = planner.surroundings
    around.obstacles, around.radius, around.fence[1] = scene.obstacles, RADIUS, scene.fence
    planner.reset()
    calls = {"casadi": 200, "cem": 80, "ipopt": 10 if len(scene.obstacles) else 3}[name]
    return case._replace(state=state, setpoints=setpoints).solved_by(planner, calls), planner


def excesses(plan, scene):
    return scene.excess(plan.states, plan.controls, case_of(scene.system).problem.times)


def assert_agree(scene):
    (ours, _), (optimum, _) = converged("casadi", scene), converged("ipopt", scene)
    assert ours.outcome is optimum.outcome is Outcome.SOLVED
    np.testing.assert_allclose(ours.states, optimum.states, atol=5e-3)
    np.testing.assert_allclose(ours.controls, optimum.controls, atol=1e-2)
    return ours, optimum


@pytest.mark.parametrize("name", SCENES)
def test_casadi_converges_to_ipopts_optimum_which_touches_the_limit_and_keeps_it(name):
    scene = SCENES[name]
    for plan in assert_agree(scene):
        assert -scene.in_hand < excesses(plan, scene).max() < 1e-4


@pytest.mark.parametrize("name", SCENES)
def test_cem_comes_near_the_limit_and_keeps_it(name):
    scene = SCENES[name]
    assert -2 * scene.in_hand < excesses(converged("cem", scene)[0], scene).max() < 0.01


def test_from_a_start_outside_they_agree_on_the_way_back():
    scene = SCENES["speed"]._replace(velocity=(0, 0, 1.8))
    for plan in (*assert_agree(scene), converged("cem", scene)[0]):
        outside = excesses(plan, scene)
        assert outside.max() < outside[0] + 0.1 and outside[-1] < outside[0] / 4


def test_where_no_plan_keeps_a_limit_they_agree_and_each_says_so():
    scene = SCENES["fence"]._replace(velocity=(0, 0, 1.15), fence=(9, 9, 2.01), goal=(0, 0, 1.9))  # it coasts up 7 cm
    assert_agree(scene)
    for name in ("casadi", "ipopt", "cem"):
        plan, planner = converged(name, scene)
        assert planner.breach().name == "the geofence"
        assert planner.breach().excess == pytest.approx(plan.states[:, 2].max() - 2.01, abs=1e-4)


@pytest.mark.parametrize(("name", "given_way"), [("casadi", 1e-3), ("ipopt", 1e-3), ("cem", 0.03)])
def test_under_a_ceiling_that_is_too_low_the_floor_gives_way_last(name, given_way):
    scene = SCENES["floor"]._replace(velocity=(0, 0, 0), goal=(0, 0, 1.9), fence=(9, 9, FLOOR - 0.3))
    assert FLOOR - given_way < converged(name, scene)[0].states[:, 2].min() < FLOOR + 0.05


def test_cems_commands_keep_a_limit_on_the_control_before_it_has_converged():
    case = case_of("planar")
    setpoints = np.zeros_like(case.setpoints)
    setpoints[:, POSITION] = 0, 0, 6
    planner = make_planner("cem", case.problem)
    sums = [case._replace(setpoints=setpoints).solved_by(planner).first_control.sum() for _ in range(10)]
    assert max(sums) == pytest.approx(10.5, abs=1e-3)
