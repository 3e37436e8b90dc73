"""The compiled planner's inequalities: against DAQP, against plain geometry, and where they cannot be kept."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from planning_cases import assert_same_plan, lone_obstacle, model_of, random_obstacles, situation

from hmpc_ros import HmpcError, Limit, Task
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.limits.obstacles import Shape
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.planning.rti.compiled import CompiledRti
from hmpc_ros.planning.rti.interpreted import NumpyRti
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import POSITION, SETPOINT_SIZE
from hmpc_ros.systems.registry import system_class


def problem_of(name="quadrotor", **cost):
    system = system_class(name)()
    return Problem(system, PlannerSettings(), CostSettings(**cost), 0.01, system.network_inputs)


def converged(planner, goal, velocity=(0, 0, 0)):
    system = planner.problem.system
    state, setpoints, model = (
        system.rest_state((0, 0, 1)),
        np.zeros((len(planner.states), SETPOINT_SIZE)),
        Model(system),
    )
    state[7:10], setpoints[:, POSITION] = velocity, goal
    for _ in range(30):
        plan = planner.plan(state, setpoints, model, 0.0)
    assert plan.outcome is Outcome.SOLVED
    return plan.states


def speeds(states):
    return np.linalg.norm(states[:, 7:10], axis=1)


def tilts(states):
    return np.degrees(2 * np.arcsin(np.hypot(states[:, 4], states[:, 5])))


@pytest.mark.parametrize("name", ["quadrotor", "planar"])
def test_the_dual_method_agrees_with_daqp_where_limits_and_walls_bind(name):
    problem = problem_of(name, max_speed=1.2, max_tilt=25, min_height=0.5)
    kernel, twin, model, bound = CompiledRti(problem), NumpyRti(problem), model_of(problem), 0
    for seed in range(8):
        (state, setpoints), random = situation(problem, seed), np.random.default_rng(seed)
        setpoints[:, POSITION] += random.normal(0, 0.5, 3)
        obstacles = random_obstacles(random, 6, spread=1.5)
        for planner in (kernel, twin):
            planner.reset()
            around = planner.surroundings
            around.obstacles, around.radius, around.fence[1] = obstacles, 0.1, (0.5, 0.5, 1.5)
            around.margins[:] = np.outer(problem.times, [0.05] * 5)
        for _ in range(6):  # a long step may meet a ball's cuts in another order, so the last and short one counts
            twin.states[:], twin.controls[:] = kernel.states, kernel.controls
            assert {planner.plan(state, setpoints, model).outcome for planner in (kernel, twin)} == {Outcome.SOLVED}
        assert_same_plan(kernel, twin, share=4e-3)
        bound += not kernel.sweeps
    assert bound >= 4


@pytest.mark.parametrize("position", [400, 40000])
def test_a_plan_rides_its_limits_and_does_not_pass_them_whatever_the_weights(position):
    planner = CompiledRti(problem_of(position=position, max_speed=1, max_tilt=15))
    states = converged(planner, (2, 1, 1))
    assert 0.97 < speeds(states).max() < 1.005
    assert 13 < tilts(states).max() <= 15
    assert planner.breach() is None


def test_a_limit_weight_of_zero_switches_off_speed_and_tilt_but_not_the_fence():
    planner = CompiledRti(problem_of(max_speed=1, max_tilt=15, limit=0))
    planner.surroundings.fence[1, 0] = 0.8
    states = converged(planner, (1, 1, 1))
    assert speeds(states).max() > 1.5 and tilts(states).max() > 25
    assert states[:, 0].max() == pytest.approx(0.78, abs=1e-3)


def test_margins_tighten_the_limits_by_their_size():
    planner = CompiledRti(problem_of(max_speed=2))
    around = planner.surroundings
    around.obstacles, around.radius, around.margins[1:] = (
        lone_obstacle(Shape.BOX, (2, 0, 1), (1, 9, 9)),
        0.3,
        (0.2, 0, 0, 0.3, 0),
    )
    states = converged(planner, (1, 2, 1))
    assert states[:, 0].max() == pytest.approx(1 - 0.3 - 0.2, abs=2e-3)
    assert speeds(states).max() == pytest.approx(1.7, abs=0.01)


def test_a_wall_that_cannot_be_missed_is_named_and_the_tilt_limit_still_holds():
    planner = CompiledRti(problem_of(max_tilt=20))
    planner.surroundings.obstacles = lone_obstacle(Shape.BOX, (2, 0, 1), (1, 9, 9))
    states = converged(planner, (0, 0, 1), velocity=(4, 0, 0))
    assert 18 < tilts(states).max() < 20.5
    assert "safety.radius from it" in str(planner.breach())


def test_a_start_outside_is_named_and_won_back():
    planner = CompiledRti(problem_of(max_speed=1))
    states = converged(planner, (3, 0, 1), velocity=(1.4, 0, 0))
    assert planner.breach()[:3] == ("cost.max_speed", pytest.approx(0.4, abs=0.02), "m/s")
    assert speeds(states)[-1] < 1.02


@pytest.mark.parametrize(
    ("limit", "complaint"),
    [
        (lambda now: Limit("push", now.motion.acceleration, 1), "uses an acceleration"),
        (lambda now: Limit("box", now.motion.position, ca.DM([1, 2, 3])), "one bound"),
        (lambda now: Limit("flat", now.state[0], 1, scale=0), "scale above zero"),
    ],
)
def test_a_limit_that_cannot_be_planned_with_is_refused_by_name(limit, complaint):
    task = type("Own", (Task,), {"limits": lambda self, now, parameters: [limit(now)]})()
    with pytest.raises(HmpcError, match=complaint):
        CompiledRti(replace(problem_of(), task=task))
