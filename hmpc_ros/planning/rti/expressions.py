"""The expressions that a Gauss-Newton iteration evaluates, shared by the compiled planner and its NumPy twin.

Derivatives are with respect to w = (control, state). The network enters as numbers, offset + slope · features, so it
is never expanded into scalar code.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.instant import GIVEN_SIZE
from hmpc_ros.planning.problem import Problem

MAX_CHANGE = 1e4  # a plan in which a state moves further than this in one iteration has diverged
TOLERANCE = 1e-6  # of a limit's scale
REFINEMENT = 0.01  # of a limit's scale: a step that leaves a ball by more than this, between its cuts, gets another
REFINING_ROUNDS = 5
_CONTROL_DAMPING = 1e-3  # over a control's range; it keeps one that has no effect from wandering
_REVERSE_MODE = {"allow_forward": False}  # a tenth fewer operations than CasADi's own choice


class Part(NamedTuple):
    inputs: dict[str, ca.SX]
    outputs: dict[str, ca.SX]


def features_part(problem: Problem) -> Part:
    state, control = problem.system.symbols()
    return Part({"state": state, "control": control}, {"inputs": problem.features(state, control)})


def flow_part(problem: Problem) -> Part:
    """The state's rate and its Jacobian."""
    system = problem.system
    state, control = system.symbols()
    features, outputs = problem.features(state, control), len(system.velocities)
    coefficients = ca.SX.sym("coefficients", len(system.term_names))
    offset, slope = ca.SX.sym("offset", outputs), ca.SX.sym("slope", outputs * features.numel())
    network = offset + ca.reshape(slope, outputs, features.numel()) @ features
    rate = problem.state_rate(state, control, coefficients, network)
    return Part(
        {"state": state, "control": control, "coefficients": coefficients, "offset": offset, "slope": slope},
        {"rate": rate, "jacobian": ca.jacobian(rate, ca.vertcat(control, state), _REVERSE_MODE)},
    )


def errors_part(problem: Problem, flow_pattern: ca.Sparsity) -> tuple[Part, ca.SX]:
    """The cost's errors, as rows of (Jacobian, value); and each row's weight."""
    system = problem.system
    state, control = system.symbols()
    unknowns, outputs = ca.vertcat(control, state), len(system.velocities)
    acceleration, slope = ca.SX.sym("acceleration", outputs), ca.SX.sym("slope", flow_pattern.size2() * outputs)
    given, weights = ca.SX.sym("given", GIVEN_SIZE), ca.SX.sym("weights", 2)
    errors = problem.errors(state, control, acceleration, given, problem.tunable)
    stacked = ca.vertcat(*errors)
    pattern = ca.DM(flow_pattern, 1)[system.velocity_part, :].sparsity()
    acceleration_slope = ca.project(ca.reshape(slope, -1, outputs).T, pattern)[:, : unknowns.numel()]
    jacobian = ca.jacobian(stacked, unknowns) + ca.jacobian(stacked, acceleration) @ acceleration_slope
    row_weights = ca.vertcat(*(ca.repmat(weights[i], ca.SX(part).numel()) for i, part in enumerate(errors)))
    inputs = {"acceleration": acceleration, "acceleration_slope": slope, "given": given, "weights": weights}
    inputs = {"state": state, "control": control, **inputs, "tunable": problem.tunable}
    return Part(inputs, {"rows": ca.horzcat(jacobian, stacked)}), row_weights


def limits_part(problem: Problem) -> Part:
    """`StateLimits.rows`, as rows of (Jacobian, value)."""
    limits = problem.limits
    jacobian = ca.jacobian(limits.rows, ca.vertcat(limits.inputs["control"], limits.inputs["state"]))
    return Part(dict(limits.inputs), {"rows": ca.horzcat(jacobian, limits.rows)})


def damping(problem: Problem) -> Array:
    """What is added to the Hessian's diagonal. It slows the iteration, and leaves its fixed point where it was."""
    low, high = problem.system.limits
    on_controls = _CONTROL_DAMPING / np.maximum(high - low, 1e-6) ** 2
    return np.concatenate([on_controls, np.full(problem.system.state_size, problem.settings.damping)])
