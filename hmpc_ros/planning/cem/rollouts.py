"""What CEM asks of the model, and its form without a C compiler. The sample is always an array's last axis."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.packed import PackedLimits
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import excess
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric


class Course(NamedTuple):
    """What all samples share. A sample's control is  controls[k] + gains[k] (state − states[k]) + its offset[k]."""

    start: Array  # (state size,)
    setpoints: Array  # (horizon + 1, node size): the rows of `Penalty.values`, and then of `Planner.pushes`
    states: Array  # (horizon + 1, state size)
    controls: Array  # (horizon, control size)
    gains: Array  # (horizon, control size, state size)


class Rollouts(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, system = problem, problem.system
        self.limits = limits = PackedLimits(problem)
        state, control = limits.state, limits.control
        setpoint = ca.vertcat(limits.node, ca.SX.sym("push", len(system.velocities)))
        coefficients, self.node_size = ca.SX.sym("coefficients", len(system.term_names)), setpoint.numel()
        output, acceleration = (ca.SX.sym(name, len(system.velocities)) for name in ("output", "acceleration"))
        self._numbers = problem.first_numbers
        of_state, of_effort = problem.errors(state, control, acceleration, limits.given, problem.tunable)
        errors = ca.vertcat(limits.prices * excess(limits.excess, 0), of_state), of_effort
        node = {"state": state, "control": control}
        self.expressions = {
            "features": (node, problem.features(state, control)),
            "state_rate": (
                node | {"coefficients": coefficients, "output": output},
                problem.state_rate(state, control, coefficients, output),
            ),
            "errors": (node | {"acceleration": acceleration, "setpoint": setpoint}, ca.vertcat(*errors)),
        }
        self.error_counts = [ca.SX(part).numel() for part in errors]
        self.durations = np.append(problem.intervals, 0.0)
        self.node_weights = np.column_stack([problem.state_weights, problem.effort_weights])
        self.error_weights = np.repeat(self.node_weights, self.error_counts, axis=1)  # (horizon + 1, errors)

    def tune(self, numbers: Array) -> None:
        """Take the values of `problem.tunable`."""
        self._numbers = numbers

    @abstractmethod
    def load(self, model: Model) -> None:
        """Take a model's numbers."""

    @abstractmethod
    def advance(self, points: Array) -> Array:
        """From rows of (control, state, setpoint, duration) to rows of (an RK4 step's change of state, errors)."""

    @abstractmethod
    def follow(self, course: Course) -> None:
        """Set what the next calls of `run` share."""

    @abstractmethod
    def run(self, offsets: Array, paths: Array | None = None) -> Array:
        """Each sample's cost, for `offsets` of (horizon, control size, samples).

        `paths`, if given, takes every node's (control, state): (horizon + 1, control size + state size, samples),
        contiguous and in single precision.
        """

    def factor(self, dynamics: Array, curvatures: Array) -> tuple[Array, Array]:
        """A Riccati sweep over each node's Jacobian and Hessian: each interval's feedback gains and covariance."""
        horizon, size, width = len(dynamics) - 1, dynamics.shape[1], len(self.problem.system.controls)
        gains, covariances = np.empty((horizon, width, size)), np.empty((horizon, width, width))
        to_go = curvatures[-1, width:, width:]
        for k in reversed(range(horizon)):
            total = curvatures[k] + dynamics[k].T @ to_go @ dynamics[k]
            covariances[k] = np.linalg.inv(total[:width, :width])
            gains[k] = -covariances[k] @ total[:width, width:]
            to_go = total[width:, width:] + total[:width, width:].T @ gains[k]
            to_go = (to_go + to_go.T) / 2
        return gains, covariances


class ArrayRollouts(Rollouts):
    """The slow path, and the twin that the kernel is tested against. The physics runs in CasADi's interpreter."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._features, self._rate, self._errors = (
            Numeric([*inputs.values(), *([problem.tunable] if name == "errors" else [])], [output])
            for name, (inputs, output) in self.expressions.items()
        )

    def load(self, model: Model) -> None:
        self._model = model

    def advance(self, points: Array) -> Array:
        system = self.problem.system
        ends = np.cumsum([len(system.controls), system.state_size, self.node_size])
        controls, states, setpoints, durations = np.split(points.T.astype(float), ends, axis=1)
        return np.hstack(self._step(states, controls, setpoints, durations)).T

    def follow(self, course: Course) -> None:
        self._course = course

    def run(self, offsets: Array, paths: Array | None = None) -> Array:
        course, count = self._course, offsets.shape[2]
        states, costs = np.tile(course.start, (count, 1)), np.zeros(count)
        for k, duration in enumerate(self.durations):
            if k < len(offsets):
                wished = course.controls[k] + (states - course.states[k]) @ course.gains[k].T + offsets[k].T
                controls = np.clip(wished, *self.problem.system.limits)
            if paths is not None:
                paths[k] = np.hstack([controls, states]).T
            change, errors = self._step(states, controls, course.setpoints[k], duration)
            costs += errors**2 @ self.error_weights[k]
            states = states + change
        return costs

    def _step(self, states: Array, controls: Array, setpoints: Array, durations: Array) -> tuple[Array, Array]:
        network, coefficients, rates = self._model.network, self._model.coefficients, []
        every_stage = self.problem.settings.network_at_every_stage
        held = pushes = setpoints[..., -len(self.problem.system.velocities) :]
        if network and not every_stage:
            halfway = states + durations / 2 * self._rate(states, controls, coefficients, held)[0]
            held = pushes + network(self._features(halfway, controls)[0])

        def rate(points: Array) -> Array:
            output = pushes + network(self._features(points, controls)[0]) if network and every_stage else held
            rates.append(self._rate(points, controls, coefficients, output)[0])
            return rates[-1]

        change = rk4_step(rate, states, durations) - states
        accelerations = rates[0][:, self.problem.system.velocity_part]
        return change, self._errors(states, controls, accelerations, setpoints, self._numbers)[0]
