"""The real-time iteration without a C compiler: the slow path, and the twin that the kernel is tested against.

Each interval's RK4 step and the Jacobians at its four stages are evaluated for the whole horizon at once. Everything
dense (the network, the chain rule, the QP) is left to BLAS. As in the kernel, only the QP is in double precision.
"""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Outcome, Planner, shift_rows
from hmpc_ros.planning.limits.walls import Walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti import expressions
from hmpc_ros.planning.rti.batched import at_nodes
from hmpc_ros.planning.rti.condensed_qp import CondensedQp
from hmpc_ros.planning.rti.cuts import Cutter
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import Network

_REACHES = np.array([0.5, 0.5, 1.0, 1.0])  # how far along each RK4 stage's rate the next stage lies
_SHARES = np.array([1, 2, 2, 1]) / 6


class NumpyRti(Planner):
    rethinking = 2

    def __init__(self, problem: Problem, reason: str = "it was asked for") -> None:
        super().__init__(problem)
        self.slow_path = f"The planner is on its slow path, about 20 times slower, because {reason}."
        nodes, size = self.states.shape
        self._every_stage = problem.settings.network_at_every_stage
        features = expressions.features_part(problem)
        self._features = at_nodes(features.inputs, [*features.outputs.values()], nodes)
        self._node = at_nodes(*_node_expressions(problem), nodes)
        self._node.given["duration"][:-1, 0] = problem.intervals
        self._node.given["weights"][:] = np.sqrt(np.column_stack([problem.state_weights, problem.effort_weights]))
        self._damping = problem.state_weights[:, None, None] * np.diag(np.append(expressions.damping(problem), 0.0))
        self._steps = (problem.intervals[:, None, None] * _REACHES[:, None, None, None]).astype(np.float32)
        self._shares = (_SHARES / _REACHES).astype(np.float32)
        width = self.controls.shape[1]
        self._slopes = np.zeros((4, nodes - 1, size, width + size + 1), np.float32)
        self._identity = np.tile(np.eye(size, width + size + 1, width, np.float32), (nodes - 1, 1, 1))
        self._shifted_by, self._shifts = 0.0, [np.eye(nodes), np.eye(nodes - 1)]
        self._network: Network | None = None
        self._qp = CondensedQp(problem)
        self.walls = Walls(problem, self.surroundings)
        self._cutter = Cutter(problem.limits, self.walls)
        self._tune(self._numbers)

    def _tune(self, numbers: Array) -> None:
        self._node.given["tunable"][:] = numbers

    def _restart(self, state: Array) -> None:
        super()._restart(state)
        self._cutter.forget()
        self._qp.step_length.forget()

    def _load(self, model: Model) -> None:
        self._node.given["coefficients"][:] = model.coefficients
        if (network := model.network) is None:
            self._network, self._node.given["network"][:] = None, 0
        elif self._network and self._network.sizes == network.sizes:
            self._network.parameters[...] = network.parameters  # its layers are views of these
        else:
            self._network = Network(network.inputs, network.sizes, network.parameters.astype(np.float32))

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        with np.errstate(all="ignore"):  # a diverged plan is reported as an outcome
            self._node.given["given"][:] = given = self._given(setpoints)
            self._node.given["start"][:] = np.concatenate([state, given[0]])
            self._shift(elapsed)
            self.states[0] = state
            for iteration in range(self.problem.settings.iterations):
                if iteration and self._qp.largest_move() < self.problem.settings.tolerance:
                    break
                (dynamics, cost), limits = self._linearise(), self._node.found[0]
                self.walls.place(limits[:, :3, -1].astype(float), setpoints)
                self._cutter.begin(limits, cost)
                if not self._qp.step(dynamics, cost, self.states, self.controls, self._cutter):
                    return Outcome.FAILED
        return Outcome.SOLVED

    def _shift(self, elapsed: float) -> None:
        if elapsed != self._shifted_by:  # shifting is linear, and mostly by the same time
            self._shifted_by, self._shifts = elapsed, [np.eye(len(shift)) for shift in self._shifts]
            for shift in self._shifts:
                shift_rows(shift, self.problem.times, elapsed)
        self.states[:], self.controls[:] = self._shifts[0] @ self.states, self._shifts[1] @ self.controls

    def _linearise(self) -> tuple[Array, Array]:
        states, width, given = self.states, self.controls.shape[1], self._node.given
        given["state"][:] = states
        given["control"][:-1], given["control"][-1] = self.controls, self.controls[-1]  # the last node has none
        self._evaluate_nodes()
        rows, increment, *jacobians = self._node.found[1:7]
        slopes = self._slopes  # of each stage's move, with a spare column for the constant
        for stage, jacobian in enumerate(jacobians):
            np.multiply(jacobian[:-1], self._steps[stage], out=slopes[stage])
            if stage:
                slopes[stage] += slopes[stage, :, :, width:-1] @ slopes[stage - 1]
        dynamics = (self._shares @ slopes.reshape(4, -1)).reshape(slopes.shape[1:]) + self._identity
        dynamics[:, :, -1] = increment[:-1, :, 0] + states[:-1] - states[1:]
        return dynamics, rows.transpose(0, 2, 1).copy() @ rows + self._damping

    def _evaluate_nodes(self) -> None:
        self._node.given["push"][:] = self.pushes
        if self._network is None:
            self._node.run()
        elif self._every_stage:
            # Each pass finds the next stage's state, where the network is linearised in turn.
            points: list[Array] = [self.states[:, :, None], *self._node.found[7:]]
            for stage, states in enumerate(points):
                self._linearise_network(states[:, :, 0], stage)
                self._node.run()
        else:
            midpoints = self.states.copy()
            midpoints[:-1] += 0.5 * (midpoints[1:] - midpoints[:-1])
            self._linearise_network(midpoints, 0)
            self._node.run()

    def _linearise_network(self, states: Array, stage: int) -> None:
        assert self._network is not None
        self._features.given["state"][:], self._features.given["control"][:] = states, self._node.given["control"]
        self._features.run()
        (features,) = self._features.found
        value, slope = self._network.linearised(features[:, :, 0])
        affine = self._node.given["network"].reshape(len(value), -1, value.shape[1], slope.shape[2] + 1)[:, stage]
        affine[:, :, :-1], affine[:, :, -1] = slope, value - (slope @ features)[:, :, 0]


def _node_expressions(problem: Problem) -> tuple[dict[str, ca.SX], list[ca.SX]]:
    """The inputs and outputs of one node.

    Outputs: the limits and the weighted errors as rows of (Jacobian, value), the step's change of state, the Jacobian
    at each stage with a column of zeros, and, where the network is linearised at every stage, the later stages' states.
    """
    every_stage = problem.settings.network_at_every_stage
    flow = expressions.flow_part(problem)
    errors, row_weights = expressions.errors_part(problem, flow.outputs["jacobian"].sparsity())
    state, control, coefficients, offset, slope = flow.inputs.values()
    outputs, duration, push = offset.numel(), ca.SX.sym("duration"), ca.SX.sym("push", offset.numel())
    network = ca.SX.sym("network", slope.numel() // outputs + 1, outputs * (4 if every_stage else 1))

    points, rates, jacobians = [state], [], []
    evaluate_flow = _function(flow)
    for stage, reach in enumerate(_REACHES):
        affine = ca.horzsplit(network, outputs)[stage if every_stage else 0].T  # rows of (slope, offset)
        rate, jacobian = evaluate_flow(points[-1], control, coefficients, affine[:, -1] + push, ca.vec(affine[:, :-1]))
        points.append(state + reach * duration * rate)
        rates.append(rate)
        jacobians.append(jacobian)

    of_cost = {name: errors.inputs[name] for name in ("given", "weights", "tunable")}
    moving = problem.system.velocity_part
    rows = _function(errors)(state, control, rates[0][moving], ca.vec(jacobians[0][moving, :].T), *of_cost.values())
    inputs = {"state": state, "control": control, "coefficients": coefficients, "network": ca.vec(network)}
    limits = expressions.limits_part(problem)
    limits.inputs["tunable"], start = problem.tunable, limits.inputs["start"]
    return {**inputs, "push": push, "duration": duration, **of_cost, "start": start}, [
        _function(limits)(state, control, of_cost["given"], start, problem.tunable),
        ca.diag(row_weights) @ rows,
        duration * (ca.horzcat(*rates) @ _SHARES),
        *(ca.horzcat(jacobian, ca.SX(state.numel(), 1)) for jacobian in jacobians),
        *(points[1:4] if every_stage else []),
    ]


def _function(part: expressions.Part) -> ca.Function:
    return ca.Function("part", [*part.inputs.values()], [*part.outputs.values()])
