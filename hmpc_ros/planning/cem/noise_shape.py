"""The shape of CEM's sampling distribution: the inverse of the cost's curvature along the plan.

A rotor reaches the position through four integrators, so independent noise on each control is almost all waste. Noise
with the inverse curvature as its covariance strays equally far, in cost, in every direction. A Riccati sweep factors
it into a feedback gain and a noise matrix for each interval, which keeps the work linear in the horizon. That
feedback also keeps the samples of an unstable system from blowing up. The cost's gradient is not used.
"""

from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.rollouts import Rollouts

_NUDGE = 2.0**-8  # for finite differences. A power of two is added exactly, even in single precision.
_MIN_CURVATURE = 1e-2  # over a control's range; without it, one that has no effect would be sampled infinitely widely


class NoiseShape(NamedTuple):
    gains: Array  # (horizon, control size, state size)
    noise: Array  # (horizon, control size, control size). It turns unit noise into offsets that each cost about 1.


def shape_along(rollouts: Rollouts, states: Array, controls: Array, setpoints: Array) -> NoiseShape:
    """Raises `numpy.linalg.LinAlgError` for a plan so wild that it has no curvature to speak of."""
    width = controls.shape[1]
    dynamics, curvatures = _linearised(rollouts, states, controls, setpoints)
    low, high = rollouts.problem.system.limits
    curvatures[:, :width, :width] += np.diag(_MIN_CURVATURE / np.maximum(high - low, 1e-6) ** 2)
    gains, covariances = rollouts.factor(dynamics, curvatures)
    return NoiseShape(gains, np.linalg.cholesky(covariances).astype(np.float32))


def _linearised(rollouts: Rollouts, states: Array, controls: Array, setpoints: Array) -> tuple[Array, Array]:
    """At each node, the next state's Jacobian and the Gauss-Newton Hessian, with respect to (control, state)."""
    (nodes, size), width = states.shape, controls.shape[1]
    unknowns = width + size
    centres = np.hstack([np.vstack([controls, controls[-1:]]), states, setpoints, rollouts.durations[:, None]]).T
    nudges = np.full(unknowns, _NUDGE)
    low, high = rollouts.problem.system.limits
    nudges[:width] *= np.maximum(high - low, 1e-6) / 8
    points = np.repeat(centres[:, None, :].astype(np.float32), unknowns + 1, axis=1)
    points[range(unknowns), range(unknowns)] += nudges[:, None]
    results = rollouts.advance(points.reshape(len(points), -1)).reshape(-1, unknowns + 1, nodes).transpose(2, 0, 1)
    slopes = np.ascontiguousarray((results[:, :, :-1] - results[:, :, -1:]) / nudges)
    dynamics, errors = slopes[:, :size], slopes[:, size:]
    dynamics[:, :, width:] += np.eye(size)
    return dynamics, errors.transpose(0, 2, 1) @ (rollouts.error_weights[:, :, None] * errors)
