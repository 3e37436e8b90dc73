"""`Problem` as a nonlinear program on multiple shooting, with the model's numbers as parameters.

Physics is scalar CasADi code, mapped over the nodes. The network stays in matrix form and takes all nodes at once, and
its Jacobian enters the physics as numbers. First derivatives are exact, and the Hessian is Gauss-Newton's.

The unknowns are (control, state) for each node in turn. The last node has a dummy control and no duration.
"""

from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.control.problem import Problem, rk4_step
from hmpc_ros.residuals.network import parameter_count, symbolic_network
from hmpc_ros.systems.goals import SETPOINT_SIZE

_STAGES = 4  # of RK4


class Program:
    """Builds the physics once, so that a solver for another shape of network is quick to make."""

    def __init__(self, problem: Problem) -> None:
        self._problem, system = problem, problem.system
        self._nodes = nodes = problem.settings.horizon + 1
        state, control = system.symbols()
        coefficients = ca.SX.sym("coefficients", len(system.term_names))
        output, acceleration = (ca.SX.sym(name, len(system.velocities)) for name in ("output", "acceleration"))
        setpoint, weights = ca.SX.sym("setpoint", SETPOINT_SIZE), ca.SX.sym("weights", 2)
        errors = problem.errors(state, control, acceleration, setpoint)
        weighted = ca.vertcat(weights[0] * errors.of_state, weights[1] * errors.of_effort)

        self._features = _function("features", [state, control], [problem.features(state, control)])
        rate = problem.state_rate(state, control, coefficients, output)
        self._rate = _function("rate", [state, control, coefficients, output], [rate])
        self._errors = _function("errors", [state, control, acceleration, setpoint, weights], [weighted])
        self._linearised = self._linearised_node().map(nodes)
        self._durations = ca.DM(np.append(problem.intervals, 0.0)).T
        self._weights = ca.DM(np.sqrt([problem.state_weights, problem.effort_weights]))

    def solver(self, sizes: Sequence[int], options: dict[str, Any]) -> ca.Function:
        """IPOPT, for a network of these sizes or for none. Its parameters: setpoints, coefficients, then weights."""
        system, nodes, width = self._problem.system, self._nodes, len(self._problem.system.controls)
        unknowns = ca.MX.sym("unknowns", (width + system.state_size) * nodes)
        ends = np.cumsum([0, SETPOINT_SIZE * nodes, len(system.term_names), parameter_count(sizes)]).tolist()
        parameters = ca.MX.sym("parameters", ends[-1])
        setpoints, coefficients, weights = ca.vertsplit(parameters, ends)
        setpoints, columns = ca.reshape(setpoints, -1, nodes), ca.reshape(unknowns, -1, nodes)
        controls, states = columns[:width, :], columns[width:, :]
        network, tangent = self._network(sizes)
        features, rates = [], []

        def rate(points: ca.MX) -> ca.MX:
            features.append(self._features.map(nodes)(points, controls))
            output = network(features[-1], weights)
            rates.append(self._rate.map(nodes)(points, controls, coefficients, output))
            return rates[-1]

        reached = rk4_step(rate, states, ca.repmat(self._durations, system.state_size, 1))
        gaps = ca.vec(reached[:, :-1] - states[:, 1:])
        errors = self._errors.map(nodes)(states, controls, rates[0][system.velocity_part, :], setpoints, self._weights)
        cost = ca.sumsqr(errors)

        tangents = [tangent(stage, weights) for stage in features]
        slopes, gradient, hessian = self._linearised(
            columns, coefficients, setpoints, self._weights, self._durations, *tangents
        )
        given = [unknowns, parameters]
        factors = [ca.MX.sym("cost_factor"), ca.MX.sym("multipliers", gaps.numel())]
        derivatives = {
            "grad_f": ca.Function("grad_f", given, [cost, ca.densify(ca.vec(gradient))]),
            "jac_g": ca.Function("jac_g", given, [gaps, self._gap_jacobian(slopes)]),
            "hess_lag": ca.Function("hess_lag", given + factors, [factors[0] * _block_diagonal(hessian, nodes)]),
        }
        return ca.nlpsol("plan", "ipopt", {"x": unknowns, "p": parameters, "f": cost, "g": gaps}, options | derivatives)

    def _network(self, sizes: Sequence[int]) -> tuple[ca.Function, ca.Function]:
        """From every node's features to the network's values; and to its values stacked on its Jacobians' rows."""
        inputs, outputs = self._features.numel_out(0), len(self._problem.system.velocities)
        features, weights = ca.MX.sym("features", inputs, self._nodes), ca.MX.sym("weights", parameter_count(sizes))
        value = symbolic_network(features, weights, sizes) if sizes else ca.MX.zeros(outputs, self._nodes)
        # Nodes do not affect one another, so one reverse sweep gives an output's gradient at all of them.
        seeds = [[ca.repmat(ca.DM.eye(outputs)[:, row], 1, self._nodes)] for row in range(outputs)]
        rows = [row for (row,) in ca.reverse([value], [features], seeds)]
        return (
            ca.Function("network", [features, weights], [value]),
            ca.Function("tangent", [features, weights], [ca.densify(ca.vertcat(value, *rows))]),
        )

    def _linearised_node(self) -> ca.Function:
        """One node's step Jacobian, cost gradient and Hessian, given the network's tangent at each RK4 stage."""
        system = self._problem.system
        state, control = system.symbols()
        unknowns = ca.vertcat(control, state)
        inputs, outputs = self._features.numel_out(0), len(system.velocities)
        coefficients, setpoint = ca.SX.sym("coefficients", len(system.term_names)), ca.SX.sym("setpoint", SETPOINT_SIZE)
        weights, duration = ca.SX.sym("weights", 2), ca.SX.sym("duration")
        tangents = [ca.SX.sym("tangent", outputs * (1 + inputs)) for _ in range(_STAGES)]
        rates: list[ca.SX] = []
        anchors, features = [], []

        def rate(point: ca.SX) -> ca.SX:
            value, slope = ca.vertsplit(tangents[len(rates)], [0, outputs, outputs * (1 + inputs)])
            anchors.append(ca.SX.sym("anchor", inputs))
            features.append(self._features(point, control))
            output = value + ca.reshape(slope, inputs, outputs).T @ (features[-1] - anchors[-1])
            rates.append(self._rate(point, control, coefficients, output))
            return rates[-1]

        slope = ca.jacobian(rk4_step(rate, state, duration), unknowns)
        errors = self._errors(state, control, rates[0][system.velocity_part], setpoint, weights)
        rows = ca.jacobian(errors, unknowns)
        # A tangent is anchored at its own stage's features, which is put in only after differentiating.
        results = [slope, 2 * rows.T @ errors, ca.triu(2 * rows.T @ rows)]
        for anchor, value in zip(anchors[::-1], features[::-1], strict=True):
            results = ca.substitute(results, [anchor], [value])
        return _function("node", [unknowns, coefficients, setpoint, weights, duration, *tangents], results)

    def _gap_jacobian(self, slopes: ca.MX) -> ca.MX:
        size, width = slopes.size1(), slopes.size2() // self._nodes
        next_state = ca.horzcat(ca.DM(size, width - size), ca.DM.eye(size))
        following = ca.kron(ca.DM.eye(self._nodes)[1:, :], next_state)
        return _block_diagonal(slopes, self._nodes)[:-size, :] - following


def _function(name: str, inputs: list[ca.SX], outputs: list[ca.SX]) -> ca.Function:
    return ca.Function(name, inputs, outputs, {"cse": True})


def _block_diagonal(side_by_side: ca.MX, count: int) -> ca.MX:
    return ca.diagcat(*ca.horzsplit_n(side_by_side, count))
