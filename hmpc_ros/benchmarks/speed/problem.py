"""The problem that every planner is timed on, and the closed-loop flight that times it."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple, TypeVar

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feedforward import Feedforward
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.interface import Outcome, Plan, Planner
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.residuals.model import Model, feature_count
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.goals import ACCELERATION, JERK, POSITION, SETPOINT_SIZE, VELOCITY, Cost, Errors, Setpoint
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY, Quadrotor
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.terms import Term

PERIOD = 0.05  # s, of the closed loop and of each interval
SPEED = 3.0  # m/s, at the figure-eight's crossing
RADIUS = 0.3  # m that the vehicle keeps from an obstacle
WEIGHTS = np.repeat([50, 5, 1, 0.1, 0.1], [3, 4, 3, 3, 4])  # of position, attitude, velocity, body rates and forces
_REACH = np.array([3.0, 1.5, 0.0])  # m
_CYCLES = np.array([1.0, 2.0, 0.0])  # in a lap
LAP = math.tau * float(np.linalg.norm(_REACH * _CYCLES)) / SPEED  # s
_KICK = np.array([1.5, -1.5, -2.0, 6.0, -6.0, 2.0])  # m/s and rad/s, body frame: enough to saturate the rotors
_WOBBLE = 0.01  # each weight moves by up to this share of itself from step to step
_HEIGHT = 2.0  # m
_TURNS = 40  # that each planner gets
Key = TypeVar("Key")


class DiagonalCostQuadrotor(Quadrotor):
    """The default quadrotor under plain least squares about level flight, which every peer can express."""

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        return []  # the residual is the network alone, for us as for the peers

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: Cost) -> Errors:
        hover = self.constants.mass * self.constants.gravity / 4
        pose = ca.vertcat(state[:3] - goal.position, state[ATTITUDE] - ca.DM([1, 0, 0, 0]))
        errors = ca.vertcat(pose, state[BODY_VELOCITY] - goal.velocity, state[BODY_RATES], control - hover)
        errors *= ca.DM(np.sqrt(WEIGHTS))
        return Errors(of_state=errors[: self.state_size], of_effort=errors[self.state_size :])


def benchmark_problem(horizon: int = 20) -> Problem:
    settings = PlannerSettings(horizon=horizon, interval=PERIOD, growth=1)
    return Problem(DiagonalCostQuadrotor(), settings, CostSettings(terminal=2), PERIOD, ("state", "controls"))


def random_network(problem: Problem, hidden: Sequence[int] = (32, 32), seed: int = 0) -> Network:
    """A network that adds accelerations of about 1 m/s² and 1 rad/s²."""
    random = np.random.default_rng(seed)
    sizes = (feature_count(problem.system, problem.inputs), *hidden, len(problem.system.velocities))
    layers = [
        (random.normal(0, 1 / math.sqrt(inputs), (outputs, inputs)), random.normal(0, 0.1, outputs))
        for inputs, outputs in pairwise(sizes)
    ]
    layers[0][0][:] /= 2  # the inputs are a few units large, and should not saturate the first layer
    return Network.of_layers(problem.inputs, layers)


def figure_eight(times: Array) -> Array:
    """Setpoints, one row for each time."""
    frequencies = _CYCLES * math.tau / LAP
    setpoints = np.zeros((len(times), SETPOINT_SIZE))
    for order, part in enumerate((POSITION, VELOCITY, ACCELERATION, JERK)):
        setpoints[:, part] = _REACH * frequencies**order * np.sin(np.outer(times, frequencies) + order * math.pi / 2)
    setpoints[:, 2] += _HEIGHT
    return setpoints


class Step(NamedTuple):
    seconds: float
    own_seconds: float | None  # by the planner's own clock, if it has one
    error: float  # m
    control: Array
    has_failed: bool


class Timing(NamedTuple):
    seconds: Array  # that each call of the planner took, the first and the kick included
    controls: Array  # (steps, controls)
    errors: Array  # (steps,) m from the reference
    failures: int
    own_seconds: Array = np.zeros(0)  # of each call, by the planner's own clock, if it has one

    @staticmethod
    def of(steps: Sequence[Step], count: int) -> "Timing":
        """The seconds are of all `steps`, and the rest of the first `count`, which are one flight."""
        seconds, own, errors, controls, failed = zip(*steps, strict=True)
        own_seconds = np.array([each for each in own if each is not None])
        flight = np.array(controls[:count]), np.array(errors[:count]), sum(failed[:count])
        return Timing(np.array(seconds), *flight, own_seconds)

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))

    @property
    def step_ms(self) -> tuple[float, float]:
        """The median and the 99th percentile."""
        median, p99 = np.percentile(1e3 * self.seconds, [50, 99]).tolist()
        return median, p99


@dataclass
class TimedFlight:
    """A figure-eight with a kick halfway. The vehicle obeys `network` and the terms' `coefficients`.

    The planner gets new values of both at every step. Under the usual cost, it gets the controller's feed-forward too.
    """

    problem: Problem
    network: Network
    steps: int
    obstacles: Obstacles = NO_OBSTACLES
    coefficients: Array = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        system = self.problem.system
        state, control = system.symbols()
        residual = ca.SX.sym("residual", len(system.velocities))
        self._features = Numeric([state, control], [self.problem.features(state, control)])
        coefficients = ca.DM(Model(system, coefficients=self.coefficients).coefficients)
        end = rk4_step(
            lambda at: self.problem.state_rate(at, control, coefficients, residual), state, self.problem.period / 2
        )
        self._half_step = Numeric([state, control, residual], [system.normalised(end)])
        self._phases = np.random.default_rng(0).uniform(0, math.tau, self.network.parameters.size)

    def fly(self, planner: Planner, watch: Callable[[Plan], None] = lambda plan: None) -> Timing:
        return Timing.of(list(self.stepwise(planner, watch)), self.steps)

    def stepwise(self, planner: Planner, watch: Callable[[Plan], None] = lambda plan: None) -> Iterator[Step]:
        problem, system = self.problem, self.problem.system
        start = figure_eight(np.zeros(1))[0]
        state = system.rest_state(start[POSITION])
        state[BODY_VELOCITY] = start[VELOCITY]
        own_clock = getattr(planner, "solver_seconds", None)
        planner.reset()
        feedforward = Feedforward(planner) if problem.is_usual_cost else None
        planner.surroundings.obstacles, planner.surroundings.radius = self.obstacles, RADIUS
        for step in range(self.steps):
            if step == self.steps // 2:
                state[system.velocity_part] += _KICK
            setpoints, model = figure_eight(step * problem.period + problem.times), self._model(step)
            planner.surroundings.time = step * problem.period
            started = time.perf_counter()
            plan = planner.plan(state, setpoints, model)
            control = plan.first_control
            seconds, error = time.perf_counter() - started, math.dist(state[:3], setpoints[0, POSITION])
            taken = Step(seconds, own_clock and own_clock(), error, control.copy(), plan.outcome is Outcome.FAILED)
            watch(plan)
            if feedforward:
                feedforward.renew(step * problem.period, model)
                feedforward.fill((step + 1) * problem.period)
            state = self._advanced(state, control)
            yield taken

    def _model(self, step: int) -> Model:
        network = self.network
        parameters = network.parameters * (1 + _WOBBLE * np.sin(self._phases + step))
        coefficients = self.coefficients * (1 + _WOBBLE * np.sin(np.arange(self.coefficients.size) + step))
        return Model(self.problem.system, "mlp", coefficients, Network(network.inputs, network.sizes, parameters))

    def _advanced(self, state: Array, control: Array) -> Array:
        for _ in range(2):
            (state,) = self._half_step(state, control, self.network(self._features(state, control)[0]))
        return state


def fly_in_turns(entries: Mapping[Key, tuple[TimedFlight, Planner]], seconds_each: float) -> dict[Key, Timing]:
    """In each turn, a planner flies on for its share of `seconds_each`: at most a flight, and at least a share of one.

    So a slow spell of the machine falls on all of them.
    """
    flying = {key: chain.from_iterable(map(each.stepwise, repeat(planner))) for key, (each, planner) in entries.items()}
    flown: dict[Key, list[Step]] = {key: [] for key in entries}
    for _ in range(_TURNS):
        for key, (flight, _) in entries.items():
            left = seconds_each / _TURNS
            for count, step in enumerate(islice(flying[key], flight.steps), 1):
                flown[key].append(step)
                if (left := left - step.seconds) < 0 and count * _TURNS >= flight.steps:
                    break
    return {key: Timing.of(steps, entries[key][0].steps) for key, steps in flown.items()}
