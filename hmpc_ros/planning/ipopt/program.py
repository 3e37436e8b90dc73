"""`Problem` as a nonlinear program on multiple shooting, with the model's numbers as parameters.

Physics is scalar CasADi code, mapped over the nodes. The network stays in matrix form and takes all nodes at once, and
its Jacobian enters the physics as numbers. First derivatives are exact, and the Hessian is Gauss-Newton's.

The unknowns are (control, state) for each node in turn. The last node has a dummy control and no duration.
Then come each node's slacks: one for each limit, the floor and the other walls, all at one cost. The constraints are
the gaps between the nodes, and then each node's limits and walls.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.planning.limits.packed import TIGHTEST, PackedLimits
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.network import parameter_count, symbolic_network
from hmpc_ros.systems.integration import rk4_step

_LEAST_PRICE = 1e-3
# Of a unit of slack. At 1, its slope in a row is so small that IPOPT takes a limit that must give way for infeasible.
SLACK_COST = 30.0


class Solvers(NamedTuple):
    free: ca.Function  # without the limits, the walls and their slacks
    limited: ca.Function


class Program:
    """Builds the physics once, so that a solver for another shape of network is quick to make."""

    def __init__(self, problem: Problem) -> None:
        self._system, self._nodes = problem.system, problem.settings.horizon + 1
        self.limits = PackedLimits(problem)
        self._node, self._inequalities = _Node(problem, self.limits), _Inequalities(problem, self.limits)
        self._goal_size = self.limits.node.numel() + problem.tunable.numel()  # a goal is the one, then the other
        self._durations = ca.DM(np.append(problem.intervals, 0.0)).T
        self._scales = ca.DM(np.sqrt([problem.state_weights, problem.effort_weights]))

    def programs(self, sizes: Sequence[int]) -> tuple["Nlp", "Nlp"]:
        """The free one and the limited one, for a network of these sizes or for none.

        Their parameters: goals, pushes, coefficients, then weights.
        """
        system, node, nodes, width = self._system, self._node, self._nodes, len(self._system.controls)
        unknowns = ca.MX.sym("unknowns", (width + system.state_size) * nodes)
        of_nodes = self._goal_size * nodes, len(system.velocities) * nodes
        ends = np.cumsum([0, *of_nodes, len(system.term_names), parameter_count(sizes)]).tolist()
        parameters = ca.MX.sym("parameters", ends[-1])
        goals, pushes, coefficients, weights = ca.vertsplit(parameters, ends)
        goals, pushes, columns = (ca.reshape(part, -1, nodes) for part in (goals, pushes, unknowns))
        controls, states = columns[:width, :], columns[width:, :]
        features, outputs = [], []

        def rate(points: ca.MX) -> ca.MX:
            features.append(node.features.map(nodes)(points, controls))
            outputs.append(symbolic_network(features[-1], weights, sizes) + pushes if sizes else pushes)
            return node.rate.map(nodes)(points, controls, coefficients, outputs[-1])

        reached = rk4_step(rate, states, ca.repmat(self._durations, system.state_size, 1))
        gaps = ca.vec(reached[:, :-1] - states[:, 1:])
        cost = ca.sum2(node.cost.map(nodes)(columns, coefficients, goals, self._scales, outputs[0]))

        tangent = self._tangent(sizes)
        tangents = [tangent(stage, weights, pushes) for stage in features]
        slopes = node.step_slope.map(nodes)(columns, coefficients, self._durations, *tangents)
        hessians = node.hessian.map(nodes)(columns, coefficients, goals, self._scales, tangents[0])
        free = Nlp(unknowns, parameters, cost, gaps, self._gap_jacobian(slopes), self._block_diagonal(hessians))
        return free, self._limited(free, goals)

    def _limited(self, free: "Nlp", goals: ca.MX) -> "Nlp":
        nodes, bounds, planned = self._nodes, self._inequalities, free.unknowns.numel()
        unknowns = ca.MX.sym("unknowns", planned + self.limits.prices.numel() * nodes)
        columns, slacks = (ca.reshape(part, -1, nodes) for part in (unknowns[:planned], unknowns[planned:]))
        parts = [free.cost, free.rows, free.jacobian, free.hessian]
        cost, gaps, slopes, hessian = ca.graph_substitute(parts, [free.unknowns], [unknowns[:planned]])
        rows = ca.vertcat(gaps, ca.vec(bounds.excess.map(nodes)(columns, slacks, goals)))
        jacobian = ca.vertcat(
            ca.horzcat(slopes, ca.MX(gaps.numel(), slacks.numel())),
            ca.horzcat(*(self._block_diagonal(part) for part in bounds.slopes.map(nodes)(columns, goals))),
        )

        def padded(square: ca.MX) -> ca.MX:
            return ca.diagcat(square, ca.MX(slacks.numel(), slacks.numel()))

        def curvature(multipliers: ca.MX) -> ca.MX:
            own = ca.reshape(multipliers[gaps.numel() :], -1, nodes)
            return padded(self._block_diagonal(bounds.hessian.map(nodes)(columns, goals, own)))

        cost += SLACK_COST * ca.sum1(unknowns[planned:])
        return Nlp(unknowns, free.parameters, cost, rows, jacobian, padded(hessian), curvature)

    def _tangent(self, sizes: Sequence[int]) -> ca.Function:
        """From every node's features to the network's values plus the pushes, stacked on the rows of its Jacobians."""
        inputs, outputs = self._node.features.numel_out(0), len(self._system.velocities)
        features, weights = ca.MX.sym("features", inputs, self._nodes), ca.MX.sym("weights", parameter_count(sizes))
        value = symbolic_network(features, weights, sizes) if sizes else ca.MX.zeros(outputs, self._nodes)
        # Nodes do not affect one another, so one reverse sweep gives an output's gradient at all of them.
        seeds = [[ca.repmat(ca.DM(np.eye(outputs)[row]), 1, self._nodes)] for row in range(outputs)]
        rows = [row for (row,) in ca.reverse([value], [features], seeds)]
        pushes = ca.MX.sym("pushes", outputs, self._nodes)
        return ca.Function("tangent", [features, weights, pushes], [ca.densify(ca.vertcat(value + pushes, *rows))])

    def _gap_jacobian(self, slopes: ca.MX) -> ca.MX:
        size = self._system.state_size
        next_state = ca.horzcat(ca.DM(size, len(self._system.controls)), ca.DM.eye(size))
        return self._block_diagonal(slopes)[:-size, :] - ca.kron(ca.DM.eye(self._nodes)[1:, :], next_state)

    def _block_diagonal(self, side_by_side: ca.MX) -> ca.MX:
        return ca.diagcat(*ca.horzsplit_n(side_by_side, self._nodes))


class Nlp(NamedTuple):
    unknowns: ca.MX
    parameters: ca.MX
    cost: ca.MX
    rows: ca.MX
    jacobian: ca.MX
    hessian: ca.MX  # of the cost
    curvature: Callable[[ca.MX], ca.MX] | None = None  # of the rows, from their multipliers

    def derivatives(self) -> dict[str, ca.Function]:
        """By the names of `nlpsol`'s options."""
        given = [self.unknowns, self.parameters]
        factor, multipliers = ca.MX.sym("cost_factor"), ca.MX.sym("multipliers", self.rows.numel())
        hessian = factor * self.hessian + self.curvature(multipliers) if self.curvature else factor * self.hessian
        return {
            "jac_g": ca.Function("jac_g", given, [self.rows, self.jacobian]),
            "hess_lag": ca.Function("hess_lag", [*given, factor, multipliers], [hessian]),
        }

    def solver(self, options: dict[str, Any]) -> ca.Function:
        program = {"x": self.unknowns, "p": self.parameters, "f": self.cost, "g": self.rows}
        return ca.nlpsol("plan", "ipopt", program, options)


class _Node:
    """The functions of one node. They see the network only as its output, or as its tangent."""

    def __init__(self, problem: Problem, limits: PackedLimits) -> None:
        system = problem.system
        state, control = system.symbols()
        unknowns, coefficients = ca.vertcat(control, state), ca.SX.sym("coefficients", len(system.term_names))
        output, goal = ca.SX.sym("output", len(system.velocities)), ca.vertcat(limits.node, problem.tunable)
        scales, duration = ca.SX.sym("scales", 2), ca.SX.sym("duration")
        features, rate = problem.features(state, control), problem.state_rate(state, control, coefficients, output)
        of_state, of_effort = problem.errors(state, control, rate[system.velocity_part], limits.given, problem.tunable)
        errors = ca.vertcat(scales[0] * of_state, scales[1] * of_effort)
        self.features = _function("features", [state, control], features)
        self.rate = _function("rate", [state, control, coefficients, output], rate)
        self.cost = _function("cost", [unknowns, coefficients, goal, scales, output], ca.sumsqr(errors))

        tangent = ca.SX.sym("tangent", output.numel() * (1 + features.numel()))
        value, slope = tangent[: output.numel()], ca.reshape(tangent[output.numel() :], -1, output.numel()).T

        def jacobian(of: ca.SX) -> ca.SX:
            through_network = ca.jacobian(of, output) @ (slope @ ca.jacobian(features, unknowns))
            return ca.substitute(ca.jacobian(of, unknowns) + through_network, output, value)

        rows = jacobian(errors)
        hessian = ca.triu(2 * rows.T @ rows)
        self.hessian = _function("hessian", [unknowns, coefficients, goal, scales, tangent], hessian)

        # RK4 on the state together with its sensitivities is the exact derivative of RK4.
        flow = ca.horzcat(ca.substitute(rate, output, value), jacobian(rate))
        stage, tangents = _function("stage", [state, control, coefficients, tangent], flow), []
        of_control, of_state = ca.vertsplit(ca.SX.eye(unknowns.numel()), [0, control.numel(), unknowns.numel()])

        def joint_rate(joint: ca.SX) -> ca.SX:
            tangents.append(ca.SX.sym("tangent", tangent.numel()))
            here = stage(joint[:, 0], control, coefficients, tangents[-1])
            return ca.horzcat(here[:, 0], here[:, 1:] @ ca.vertcat(of_control, joint[:, 1:]))

        step_slope = rk4_step(joint_rate, ca.horzcat(state, of_state), duration)[:, 1:]
        self.step_slope = _function("step_slope", [unknowns, coefficients, duration, *tangents], step_slope)


class _Inequalities:
    """One node's limits and walls, which are to stay below zero."""

    def __init__(self, problem: Problem, limits: PackedLimits) -> None:
        unknowns, goal = ca.vertcat(limits.control, limits.state), ca.vertcat(limits.node, problem.tunable)
        slacks = ca.SX.sym("slacks", limits.prices.numel())
        given_way = SLACK_COST * slacks / ca.fmax(limits.prices, _LEAST_PRICE)
        excess = ca.vertcat(limits.beyond_limits, limits.beyond_walls)
        excess -= ca.vertcat(given_way, ca.repmat(given_way[-1], TIGHTEST - 1))
        multipliers, hessian = ca.SX.sym("multipliers", excess.numel()), ca.SX(unknowns.numel(), unknowns.numel())
        for i, each in enumerate(problem.limits.all):
            if each.is_ball:  # the length's own curvature, as Gauss-Newton takes that of the cost
                value, length = each.limit.value, limits.sizes[i]
                slopes, across = ca.jacobian(value, unknowns), ca.SX.eye(value.numel()) - value @ value.T / length**2
                hessian += ca.fmax(multipliers[i], 0) / length * slopes.T @ across @ slopes
        self.excess = _function("excess", [unknowns, slacks, goal], excess)
        self.slopes = ca.Function("slopes", [unknowns, goal], [ca.jacobian(excess, by) for by in (unknowns, slacks)])
        self.hessian = _function("curvature", [unknowns, goal, multipliers], ca.triu(hessian))


def _function(name: str, inputs: list[ca.SX], output: ca.SX) -> ca.Function:
    return ca.Function(name, inputs, [output], {"cse": True})
