"""The real-time iteration without a C compiler: the slow path, and the twin that the kernel is tested against."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control import rti_parts
from hmpc_ros.control.condensed_qp import CondensedQp
from hmpc_ros.control.planner import Outcome, Planner
from hmpc_ros.control.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.numeric import Numeric

_LATER_STAGES = ((0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))  # of RK4: (reach, share)


class NumpyRti(Planner):
    def __init__(self, problem: Problem, reason: str = "it was asked for") -> None:
        super().__init__(problem)
        self.slow_path = f"The planner is on its slow path, about 20 times slower, because {reason}."
        features, flow = rti_parts.features_part(problem), rti_parts.flow_part(problem)
        errors, weights = rti_parts.errors_part(problem, flow.outputs["jacobian"].sparsity())
        self._features = Numeric([*features.inputs.values()], [*features.outputs.values()])
        self._flow = Numeric([*flow.inputs.values()], [ca.horzcat(flow.outputs["jacobian"], flow.outputs["rate"])])
        self._errors = Numeric([*errors.inputs.values()], [errors.outputs["rows"], weights])
        self._weights = np.column_stack([problem.state_weights, problem.effort_weights])
        self._damping = problem.state_weights[:, None, None] * np.diag(np.append(rti_parts.damping(problem), 0.0))
        self._durations = np.append(problem.intervals, 0.0)[:, None, None]
        self._qp = CondensedQp(problem)

    def _load(self, model: Model) -> None:
        self._coefficients, self._network = model.coefficients, model.network

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        self._shift(elapsed)
        self.states[0] = state
        with np.errstate(all="ignore"):  # a diverged plan is reported as an outcome
            for _ in range(self.problem.settings.iterations):
                if not self._qp.step(*self._linearise(setpoints), self.states, self.controls):
                    return Outcome.FAILED
        return Outcome.SOLVED

    def _linearise(self, setpoints: Array) -> tuple[Array, Array]:
        states, width, durations = self.states, self.controls.shape[1], self._durations
        controls = np.concatenate([self.controls, self.controls[-1:]])  # the last node has none of its own
        every_stage = self.problem.settings.network_at_every_stage
        midpoints = (states + np.concatenate([states[1:], states[-1:]])) / 2
        network = self._linearised_network(states if every_stage else midpoints, controls)

        (stage,) = self._flow(states, controls, self._coefficients, *network)  # rows of (Jacobian, rate)
        acceleration = stage[:, self.problem.system.velocity_part]
        slope = acceleration[:, :, :-1].reshape(len(states), -1)
        rows, weights = self._errors(states, controls, acceleration[:, :, -1], slope, setpoints, self._weights)
        cost = (rows * weights[:, :, None]).transpose(0, 2, 1) @ rows + self._damping

        mean = stage / 6
        for reach, share in _LATER_STAGES:
            moved = stage * (reach * durations)
            point = states + moved[:, :, -1]
            if every_stage:
                network = self._linearised_network(point, controls)
            (stage,) = self._flow(point, controls, self._coefficients, *network)
            moved[:, :, -1] = 0
            stage += stage[:, :, width:-1] @ moved
            mean += share * stage
        dynamics = (mean * durations)[:-1]
        dynamics[:, :, width:-1] += np.eye(states.shape[1])
        dynamics[:, :, -1] += states[:-1] - states[1:]
        return dynamics, cost

    def _linearised_network(self, states: Array, controls: Array) -> tuple[Array, Array]:
        if self._network is None:
            return np.zeros(1), np.zeros(1)
        (features,) = self._features(states, controls)
        value, slope = self._network.linearised(features)
        return value - (slope @ features[:, :, None])[:, :, 0], slope.transpose(0, 2, 1).reshape(len(states), -1)
