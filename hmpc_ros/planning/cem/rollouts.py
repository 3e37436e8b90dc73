"""What CEM in NumPy asks of the model, and the form that suits any system. The sample is an array's last axis."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.expressions import Expressions
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric


class Course(NamedTuple):
    """What all samples share. A sample's control is  controls[k] + gains[k] (state − states[k]) + its offset[k].

    Near the plan, the network's output over interval k is  tangents[k] (control, state, 1).
    """

    start: Array  # (state size,)
    setpoints: Array  # (horizon + 1, size of `Expressions.setpoint`)
    states: Array  # (horizon + 1, state size)
    controls: Array  # (horizon, control size)
    gains: Array  # (horizon, control size, state size)
    tangents: Array  # (horizon + 1, accelerations, control size + state size + 1)


class Rollouts(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.expressions = problem, Expressions(problem)
        self._numbers = problem.first_numbers

    def tune(self, numbers: Array) -> None:
        """Take the values of `problem.tunable`."""
        self._numbers = numbers

    @abstractmethod
    def load(self, model: Model) -> None:
        """Take a model's numbers."""

    @abstractmethod
    def advance(self, points: Array) -> Array:
        """From rows of (control, state, setpoint, duration) to rows of (an RK4 step's change, errors, network)."""

    @abstractmethod
    def follow(self, course: Course) -> None:
        """Set what the next calls of `run` share."""

    @abstractmethod
    def run(self, offsets: Array, near: int = 0, paths: Array | None = None) -> Array:
        """Each sample's cost, for `offsets` of (horizon, control size, samples).

        The first `near` samples take the network's tangent in its place, unless it is wanted at every stage.
        `paths`, if given, takes every node's (control, state): (horizon + 1, control size + state size, samples).
        """


class ArrayRollouts(Rollouts):
    """The slow path, and the twin of kernels/rollout.h. The physics runs in CasADi's interpreter."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        features, rate, errors = self.expressions.features, self.expressions.state_rate, self.expressions.errors
        self._features, self._rate = (Numeric([*part.inputs.values()], [part.output]) for part in (features, rate))
        self._errors = Numeric([*errors.inputs.values(), problem.tunable], [errors.output])

    def load(self, model: Model) -> None:
        self._model = model

    def advance(self, points: Array) -> Array:
        system = self.problem.system
        ends = len(system.controls), len(system.controls) + system.state_size, -1
        controls, states, setpoints, durations = np.split(points.T.astype(float), ends, axis=1)
        outputs = self._outputs(states, controls, setpoints, durations)
        return np.hstack([*self._step(states, controls, setpoints, durations, outputs), outputs]).T

    def follow(self, course: Course) -> None:
        self._course = course

    def run(self, offsets: Array, near: int = 0, paths: Array | None = None) -> Array:
        course, count = self._course, offsets.shape[2]
        states, costs = np.tile(course.start, (count, 1)), np.zeros(count)
        for k, duration in enumerate(self.expressions.durations):
            if k < len(offsets):
                wished = course.controls[k] + (states - course.states[k]) @ course.gains[k].T + offsets[k].T
                controls = np.clip(wished, *self.problem.system.limits)
            nodes, tangent = np.hstack([controls, states]), course.tangents[k]
            if paths is not None:
                paths[k] = nodes.T
            far = self._outputs(states[near:], controls[near:], course.setpoints[k], duration)
            outputs = np.vstack([nodes[:near] @ tangent[:, :-1].T + tangent[:, -1], far])
            change, errors = self._step(states, controls, course.setpoints[k], duration, outputs)
            costs += errors**2 @ self.expressions.error_weights[k]
            states = states + change
        return costs

    def _outputs(self, states: Array, controls: Array, setpoints: Array, durations: Array) -> Array:
        """The network's, halfway along the first stage, to be held over the interval."""
        network, size = self._model.network, len(self.problem.system.velocities)
        if not network or self.problem.settings.network_at_every_stage:
            return np.zeros((len(states), size))
        rates = self._rate(states, controls, self._model.coefficients, setpoints[..., -size:])[0]
        return network(self._features(states + durations / 2 * rates, controls)[0])

    def _step(
        self, states: Array, controls: Array, setpoints: Array, durations: Array, outputs: Array
    ) -> tuple[Array, Array]:
        network = self._model.network if self.problem.settings.network_at_every_stage else None
        pushes, rates = setpoints[..., -len(self.problem.system.velocities) :], []

        def rate(points: Array) -> Array:
            added = pushes + (network(self._features(points, controls)[0]) if network else outputs)
            rates.append(self._rate(points, controls, self._model.coefficients, added)[0])
            return rates[-1]

        change = rk4_step(rate, states, durations) - states
        accelerations = rates[0][:, self.problem.system.velocity_part]
        return change, self._errors(states, controls, accelerations, setpoints, self._numbers)[0]
