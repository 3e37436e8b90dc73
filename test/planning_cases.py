"""Small planning problems on every kind of system, and their cost computed without any planner."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.benchmarks.speed.problem import random_network
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.constants import scaled_masses, with_constants
from hmpc_ros.systems.goals import POSITION, SETPOINT_SIZE
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.registry import system_class

SYSTEMS = ("quadrotor", "quadrotor-rates", "planar", "pendulum1", "car")
_TIGHT_LIMITS = {
    "quadrotor": {"command_max": 3.0},
    "quadrotor-rates": {"command_max": 3.0, "max_rates": (0.8, 0.8, 0.8)},
    "planar": {"command_max": 6.0},
    "pendulum1": {"max_force": 2.0},
}


class Car(System):
    coordinates = ("x", "y", "heading")
    velocities = ("speed", "turn_rate")
    controls = ("throttle", "steering")
    angles = ("heading",)

    def kinematics(self, state):
        return ca.vertcat(state[3] * ca.cos(state[2]), state[3] * ca.sin(state[2]), state[4])

    def acceleration(self, state, control):
        return ca.vertcat(control[0] - 0.2 * state[3], 5 * (state[3] * control[1] - state[4]))

    def control_limits(self):
        return [-1.0, -0.6], [1.0, 0.6]


class Case(NamedTuple):
    problem: Problem
    state: np.ndarray
    setpoints: np.ndarray
    model: Model

    def solved_by(self, planner, calls=1):
        for _ in range(calls):
            plan = planner.plan(self.state, self.setpoints, self.model, elapsed=0.0)
        return plan

    def rolled_out(self, controls):
        """The states that `controls` lead to, and their cost."""
        problem, system, states, cost = self.problem, self.problem.system, [self.state], 0.0
        kinematics, errors = _parts(problem)
        for k, control in enumerate([*controls, controls[-1]]):

            def rate(state, control=control):
                return np.concatenate([kinematics(state)[0], self.model.acceleration(state, control)])

            of_state, of_effort = errors(states[k], control, rate(states[k])[system.velocity_part], self.setpoints[k])
            cost += problem.state_weights[k] * of_state @ of_state + problem.effort_weights[k] * of_effort @ of_effort
            if k < len(controls):
                states.append(rk4_step(rate, states[k], problem.intervals[k]))
        return np.array(states), cost


def make_case(name, hidden=(12, 9), **settings):
    """A step that the weak actuators saturate on, under a model with terms and a network."""
    system = Car() if name == "car" else system_class(name)(**_TIGHT_LIMITS[name])
    planner = PlannerSettings(**{"horizon": 12, "interval": 0.04, **settings})
    problem = Problem(system, planner, CostSettings(), 0.02, ("attitude", "velocity", "controls"))
    coefficients = np.random.default_rng(1).normal(0, 0.01, len(system.term_names))
    model = Model(system, "mlp", coefficients, random_network(problem, hidden) if hidden else None)
    state = system.rest_state((0.0, 0.0, 2.0))
    state[system.velocity_part] = 0.3
    setpoints = np.zeros((planner.horizon + 1, SETPOINT_SIZE))
    setpoints[:, POSITION] = system.locate(system.rest_state((0.4, 0.1, 2.4)))
    return Case(problem, state, setpoints, model)


def tumbling_commands(planner_for, steps):
    """What a planner commands, and its limits, for a spinning quadrotor that it believes 16 times as heavy."""
    true = system_class("quadrotor")()
    believed = with_constants(true, **scaled_masses(true, 16))
    case = make_case("quadrotor")
    planner = planner_for(replace(case.problem, system=believed))
    model, state, commands = Model(believed), np.concatenate([case.state[:10], [25.0, -15.0, 5.0]]), []
    for _ in range(steps):
        commands.append(planner.plan(state, case.setpoints, model).controls.copy())
        state = stepped(true, state, commands[-1][0], 0.02)
    return np.array(commands), true.limits


def stepped(system, state, control, duration):
    return _step(system)(state, control, duration)[0]


@cache
def _step(system):
    (state, control), duration = system.symbols(), ca.SX.sym("duration")
    end = rk4_step(lambda at: ca.vertcat(system.kinematics(at), system.acceleration(at, control)), state, duration)
    return Numeric([state, control, duration], [system.normalised(end)])


@cache
def _parts(problem):
    state, control = problem.system.symbols()
    acceleration, setpoint = ca.SX.sym("a", len(problem.system.velocities)), ca.SX.sym("setpoint", SETPOINT_SIZE)
    errors = problem.errors(state, control, acceleration, setpoint)
    return Numeric([state], [problem.system.kinematics(state)]), Numeric(
        [state, control, acceleration, setpoint], errors
    )


def model_of(problem, hidden=(13, 9)):
    coefficients = np.random.default_rng(1).normal(0, 0.01, len(problem.system.term_names))
    return Model(problem.system, "mlp", coefficients, random_network(problem, hidden))


def situation(problem, seed=0, spread=0.1):
    """A disturbed state, and setpoints that stay at one place."""
    random = np.random.default_rng(seed)
    state = problem.system.rest_state((0, 0, 1)) + random.normal(0, spread, problem.system.state_size)
    setpoints = np.zeros((len(problem.times), SETPOINT_SIZE))
    setpoints[:, POSITION] = random.normal((0, 0, 1), 3 * spread)
    return state, setpoints


def assert_same_plan(first, second, share=1e-3):
    low, high = first.problem.system.limits
    np.testing.assert_allclose(first.controls, second.controls, atol=share * (high - low).max())
    np.testing.assert_allclose(first.states, second.states, atol=20 * share)


def random_obstacles(random, count, spread=2.0):
    sizes = np.exp(random.uniform(-2.5, 0.3, (count, 3)))
    sizes[::2] = sizes[::2, :1]
    turns = Rotation.random(count, random).as_matrix()
    centres, velocities = random.normal(0, spread, (count, 3)), random.normal(0, 0.7, (count, 3))
    return Obstacles([*map(str, range(count))], np.arange(count) % 3, centres, turns, sizes, velocities, 0.5)


def lone_obstacle(shape, centre, half_size):
    return Obstacles(
        ["it"], np.array([shape]), np.array([centre], float), np.eye(3)[None], np.array([half_size]), np.zeros((1, 3))
    )
