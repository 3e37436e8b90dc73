"""Our CEM step, beside the same step in batched NumPy and in batched torch."""

import time
import timeit
from importlib.util import find_spec
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.speed.problem import WEIGHTS, TimedFlight, benchmark_problem, fly_in_turns, random_network
from hmpc_ros.planning.cem.interpreted import NumpyCem
from hmpc_ros.planning.cem.planner import Cem
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.problem import CemSettings, Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import POSITION, VELOCITY
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import rotation_matrix

_ROLLOUT_REPEATS = 9
BATCH = {"numpy": 5000, "torch": 10_000}  # the most samples at once, at which each is quickest


class CemRow(NamedTuple):
    solver: str
    samples: int
    horizon: int
    median_ms: float  # of a whole step
    p99_ms: float
    setup_s: float
    rms_m: float
    rollouts_ms: float  # of one round's rollouts alone: its samples and its moves


def cem_speed(samples: int, steps: int, seconds_each: float, horizon: int = 20) -> list[CemRow]:
    """A row for each solver. They fly the benchmark problem in turns. NumPy's BLAS must have only one thread."""
    problem = cem_problem(samples, horizon)
    flight, planners, setups = TimedFlight(problem, random_network(problem), steps), {}, {}
    for solver in ["hmpc-cem", "numpy-cem", *(["torch-cem"] if find_spec("torch") else [])]:
        started = time.perf_counter()
        planners[solver] = _planner(solver, problem)
        setups[solver] = time.perf_counter() - started
    timings = fly_in_turns({solver: (flight, planner) for solver, planner in planners.items()}, seconds_each)
    return [
        CemRow(solver, samples, horizon, *found.step_ms, setups[solver], found.rms, _rollouts_ms(planners[solver]))
        for solver, found in timings.items()
    ]


def cem_problem(samples: int, horizon: int) -> Problem:
    problem = benchmark_problem(horizon)
    settings = problem.settings.model_copy(update={"cem": CemSettings(samples=samples, elites=max(samples // 6, 1))})
    return Problem(problem.system, settings, problem.cost, problem.period, problem.inputs)


def _planner(solver: str, problem: Problem) -> Cem:
    if solver == "numpy-cem":
        return NumpyCem(BatchedQuadrotor(problem, np))
    if solver == "torch-cem":
        import torch

        torch.set_num_threads(1)
        return NumpyCem(BatchedQuadrotor(problem, torch))
    planner = make_planner("cem", problem)
    assert isinstance(planner, Cem)
    return planner


def _rollouts_ms(planner: Cem) -> float:
    seconds = timeit.repeat(planner.roll_out, number=1, repeat=_ROLLOUT_REPEATS)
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
        quadratic = Numeric([state, control], [ca.vertcat(rotation_matrix(state[ATTITUDE]).T[:], 0, 0, 0, rate[3:])])
        # The equations lie in the monomials' span, so a fit at random points gives their exact coefficients.
        states, controls = np.split(np.random.default_rng(0).normal(size=(200, 17)), [13], axis=1)
        monomials = np.vstack(_monomials(states.T, controls.T))
        fitted = np.linalg.lstsq(monomials.T, quadratic(states, controls)[0], rcond=None)[0].T.round(10)
        self._physics = self._array(fitted)

        self._scales = np.sqrt(np.roll(WEIGHTS, 4))  # a node is (control, state)
        weights = self.expressions.error_weights[:, len(self.expressions.limits.scales) :] * WEIGHTS
        self._cost_weights = self._array(np.roll(weights, 4, axis=1))
        self._low, self._high = (self._array(limit[:, None]) for limit in system.limits)
        self._rest = np.concatenate([system.rest_control(), system.rest_state((0, 0, 0))])

    def load(self, model: Model) -> None:
        assert model.network is not None
        self._layers = [(self._array(weights), self._array(bias[:, None])) for weights, bias in model.network.layers]

    def advance(self, points: Array) -> Array:
        node, setpoints, duration = np.split(points, [17, len(points) - 1])
        change, output = (np.asarray(each) for each in self._step(self._array(node), self._array(duration)))
        errors = self._scales[:, None] * (node - self._goals(setpoints.T).T)
        no_walls = np.zeros((len(self.expressions.limits.scales), points.shape[1]))
        return np.vstack([change, no_walls, np.roll(errors, -4, axis=0), output])

    def follow(self, course: Course) -> None:
        self._start, self._gains = self._array(course.start[:, None]), self._array(course.gains)
        self._feedforward = self._array(course.controls[:, :, None] - course.gains @ course.states[:-1, :, None])
        self._targets = self._array(self._goals(course.setpoints)[:, :, None])
        self._slopes, self._intercepts = (self._array(part) for part in np.split(course.tangents, [17], axis=2))

    def run(self, offsets: Array, near: int = 0, paths: Array | None = None) -> Array:
        count = offsets.shape[2]
        ends = np.linspace(0, count, -(-count // BATCH[self._library.__name__]) + 1).astype(int).tolist()
        return np.concatenate(
            [self._costs(offsets[:, :, first:end], max(near - first, 0), paths) for first, end in pairwise(ends)]
        )

    def _costs(self, offsets: Array, near: int, paths: Array | None) -> Array:
        library, wished = self._library, self._library.asarray(offsets) + self._feedforward
        node, costs = library.empty((17, offsets.shape[2]), dtype=library.float32), 0
        control, state = node[:4], node[4:]
        state[:] = self._start
        for k, duration in enumerate(self.expressions.durations.tolist()):
            if duration:
                library.matmul(self._gains[k], state, out=control)
                control += wished[k]
                library.minimum(library.maximum(control, self._low, out=control), self._high, out=control)
            if paths is not None:
                paths[k] = np.asarray(node)
            error = node - self._targets[k]
            error *= error
            costs = costs + self._cost_weights[k] @ error
            if duration:
                state += self._step(node, duration, near, k)[0]
        return np.asarray(costs)

    def _step(self, node: Any, duration: Any, near: int = 0, k: int = 0) -> tuple[Any, Any]:
        """RK4's change of state, and the network's output. As in our kernel, the `near` samples take its tangent."""
        control, state, half, outputs = node[:4], node[4:], duration / 2, []
        rate = self._rate(state, control)
        if near:
            outputs.append(self._slopes[k] @ node[:, :near] + self._intercepts[k])
        if near < node.shape[1]:
            outputs.append(self._network(state[:, near:] + half * rate[:, near:], control[:, near:]))
        output = self._join(outputs, 1) if len(outputs) > 1 else outputs[0]
        total = rate
        total[-6:] += output
        for stage, reach in enumerate((half, half, duration)):
            point = reach * rate
            point += state
            rate = self._rate(point, control)
            rate[-6:] += output
            total += rate
            if stage < 2:
                total += rate
        total *= duration / 6
        return total, output

    def _network(self, state: Any, control: Any) -> Any:
        value = self._join([state, control])
        for weights, biases in self._layers[:-1]:
            value = weights @ value
            value += biases
            self._library.tanh(value, out=value)
        weights, biases = self._layers[-1]
        return weights @ value + biases

    def _rate(self, state: Any, control: Any) -> Any:
        terms = self._physics @ self._join(_monomials(state, control))
        turned = terms[:9].reshape(3, 3, -1)
        turned *= state[BODY_VELOCITY]
        self._library.sum(turned, 1, out=terms[9:12])
        return terms[9:]

    def _goals(self, setpoints: Array) -> Array:
        goals = np.tile(self._rest, (len(setpoints), 1))
        goals[:, 4:7], goals[:, 4:][:, BODY_VELOCITY] = setpoints[:, POSITION], setpoints[:, VELOCITY]
        return goals

    def _array(self, values: Array) -> Any:
        return self._library.asarray(np.ascontiguousarray(values, np.float32))


def _monomials(state: Any, control: Any) -> list[Any]:
    """The attitude's squares sum to one, so they span the constant too."""
    attitude = state[ATTITUDE]
    pairs = (attitude[:, None] * (attitude / (attitude * attitude).sum(0))).reshape(16, -1)
    return [control, pairs, (state[3:, None] * state[BODY_RATES]).reshape(30, -1)]
