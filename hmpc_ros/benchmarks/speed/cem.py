"""Our CEM step, beside the same step with its rollouts in batched NumPy and in batched torch."""

import time
import timeit
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.speed.problem import WEIGHTS, TimedFlight, benchmark_problem, random_network
from hmpc_ros.planning.cem.planner import Cem
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.problem import CemSettings, Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import POSITION, VELOCITY
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import rotation_matrix

_ROLLOUT_REPEATS = 9


class CemRow(NamedTuple):
    solver: str
    samples: int
    horizon: int
    median_ms: float  # of a whole step
    p99_ms: float
    setup_s: float
    rms_m: float
    rollouts_ms: float  # of one batch of rollouts alone


def cem_speed(samples: int, steps: int, horizon: int = 20) -> list[CemRow]:
    """A row for each solver, from a flight of the benchmark problem. NumPy's BLAS must have started with one thread."""
    problem = cem_problem(samples, horizon)
    flight, rows = TimedFlight(problem, random_network(problem), steps), []
    for solver in ["hmpc-cem", "numpy-cem", *(["torch-cem"] if find_spec("torch") else [])]:
        started = time.perf_counter()
        planner = _planner(solver, problem)
        setup, timing = time.perf_counter() - started, flight.fly(planner)
        rows.append(CemRow(solver, samples, horizon, *timing.step_ms, setup, timing.rms, _rollouts_ms(planner)))
    return rows


def cem_problem(samples: int, horizon: int) -> Problem:
    problem = benchmark_problem(horizon)
    settings = problem.settings.model_copy(update={"cem": CemSettings(samples=samples, elites=max(samples // 6, 1))})
    return Problem(problem.system, settings, problem.cost, problem.period, problem.inputs)


def _planner(solver: str, problem: Problem) -> Cem:
    if solver == "numpy-cem":
        return Cem(BatchedQuadrotor(problem, np))
    if solver == "torch-cem":
        import torch

        torch.set_num_threads(1)
        return Cem(BatchedQuadrotor(problem, torch))
    planner = make_planner("cem", problem)
    assert isinstance(planner, Cem)
    return planner


def _rollouts_ms(planner: Cem) -> float:
    seconds = timeit.repeat(lambda: planner.rollouts.run(planner.offsets), number=1, repeat=_ROLLOUT_REPEATS)
    return 1e3 * float(np.median(seconds))


class BatchedQuadrotor(Rollouts):
    """The benchmark problem, written by hand for an array library: NumPy or torch, in single precision.

    Small array operations are slow, so there are as few as can be: the rigid body's equations become two outer
    products, one matrix product and one rotation.
    """

    def __init__(self, problem: Problem, library: ModuleType) -> None:
        super().__init__(problem)
        self._library, system = library, problem.system
        self._join = np.concatenate if library is np else library.cat
        state, control = system.symbols()
        rate = ca.vertcat(system.kinematics(state), system.acceleration(state, control))
        quadratic = Numeric([state, control], [ca.vertcat(rotation_matrix(state[ATTITUDE]).T[:], rate[3:])])
        # The equations lie in the monomials' span, so a fit at random points gives their exact coefficients.
        states, controls = np.split(np.random.default_rng(0).normal(size=(200, 17)), [13], axis=1)
        monomials = np.vstack([*_monomials(states.T, controls.T), np.ones(len(states))])
        fitted = np.linalg.lstsq(monomials.T, quadratic(states, controls)[0], rcond=None)[0].T.round(10)
        self._physics, self._constant = self._array(fitted[:, :-1]), self._array(fitted[:, -1:])

        self._scales = np.sqrt(WEIGHTS)
        self._cost_weights = self._array(self.error_weights[:, len(self.limits.scales) :] * self._scales**2)
        self._low, self._high = (self._array(limit[:, None]) for limit in system.limits)
        self._rest = np.concatenate([system.rest_state((0, 0, 0)), system.rest_control()])

    def load(self, model: Model) -> None:
        assert model.network is not None
        self._layers = [(self._array(weights), self._array(bias[:, None])) for weights, bias in model.network.layers]

    def advance(self, points: Array) -> Array:
        control, state, setpoints, duration = np.split(points, [4, 17, len(points) - 1])
        change = np.asarray(self._next(self._array(state), self._array(control), self._array(duration))) - state
        no_walls = np.zeros((len(self.limits.scales), points.shape[1]))
        return np.vstack(
            [change, no_walls, self._scales[:, None] * (np.vstack([state, control]) - self._goals(setpoints.T).T)]
        )

    def follow(self, course: Course) -> None:
        self._start, self._gains = self._array(course.start[:, None]), self._array(course.gains)
        self._feedforward = self._array(course.controls[:, :, None] - course.gains @ course.states[:-1, :, None])
        self._targets = self._array(self._goals(course.setpoints)[:, :, None])

    def run(self, offsets: Array, paths: Array | None = None) -> Array:
        wished = self._array(offsets) + self._feedforward
        state = self._library.tile(self._start, (1, offsets.shape[2]))
        costs = 0
        for k, duration in enumerate(self.durations.tolist()):
            if duration:
                control = self._library.clip(self._gains[k] @ state + wished[k], self._low, self._high)
            if paths is not None:
                paths[k] = np.asarray(self._join([control, state]))
            error = self._join([state, control]) - self._targets[k]
            costs = costs + self._cost_weights[k] @ (error * error)
            if duration:
                state = self._next(state, control, duration)
        return np.asarray(costs)

    def _next(self, state: Any, control: Any, duration: Any) -> Any:
        """As in our kernel, the network is evaluated once, halfway along the first stage, whose rate is used again."""
        first = self._rate(state, control)
        output = self._network(state + duration / 2 * first, control)
        first[-6:] += output
        return rk4_step(lambda at: first if at is state else self._rate(at, control, output), state, duration)

    def _network(self, state: Any, control: Any) -> Any:
        value = self._join([state, control])
        for weights, biases in self._layers[:-1]:
            value = weights @ value
            value += biases
            self._library.tanh(value, out=value)
        weights, biases = self._layers[-1]
        return weights @ value + biases

    def _rate(self, state: Any, control: Any, output: Any = None) -> Any:
        terms = self._physics @ self._join(_monomials(state, control))
        terms += self._constant
        if output is not None:
            terms[-6:] += output
        velocity = (terms[:9].reshape(3, 3, -1) * state[BODY_VELOCITY]).sum(1)
        return self._join([velocity, terms[9:]])

    def _goals(self, setpoints: Array) -> Array:
        goals = np.tile(self._rest, (len(setpoints), 1))
        goals[:, :3], goals[:, BODY_VELOCITY] = setpoints[:, POSITION], setpoints[:, VELOCITY]
        return goals

    def _array(self, values: Array) -> Any:
        return self._library.asarray(np.ascontiguousarray(values, np.float32))


def _monomials(state: Any, control: Any) -> list[Any]:
    attitude = state[ATTITUDE]
    pairs = (attitude[:, None] * attitude).reshape(16, -1)
    return [control, pairs / pairs[::5].sum(0), (state[3:, None] * state[BODY_RATES]).reshape(30, -1)]
