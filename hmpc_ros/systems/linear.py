"""A system near rest, where small errors in its accelerations have a linear effect."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

PLACE_OF_REST = (0.0, 0.0, 1.0)  # m
_STEPS = 2**14  # of Euler's method, by repeated squaring. They are stable for any mode slower than 0.1 ms.


def slopes_at_rest(system: System, state: ca.SX, control: ca.SX, *expressions: ca.SX) -> list[Array]:
    """Each one's Jacobian by the state and then the control. A slope that does not exist there is zero."""
    variables = ca.vertcat(state, control)
    slopes = Numeric([state, control], [ca.jacobian(each, variables) for each in expressions])
    values = slopes(system.steady_state(PLACE_OF_REST), system.rest_control())
    return [np.where(np.isfinite(value), value, 0.0).reshape(-1, variables.numel()) for value in values]


def held_inputs(dynamics: Array, inputs: Array, duration: float) -> Array:
    """[Φ Γ], which takes x and a constant u to x after `duration`, where  x' = dynamics x + inputs u."""
    size = len(dynamics)
    step = np.eye(size + inputs.shape[1])
    step[:size] += np.hstack([dynamics, inputs]) * duration / _STEPS
    return np.linalg.matrix_power(step, _STEPS)[:size]


def error_inputs(system: System) -> Array:
    """(state size, accelerations): how an error in each acceleration enters the state's rate."""
    return np.eye(system.state_size)[:, system.velocity_part]
