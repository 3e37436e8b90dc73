"""The shape of CEM's sampling distribution: the inverse of the cost's curvature along the plan.

A rotor reaches the position through four integrators, so independent noise on each control is almost all waste. Noise
with the inverse curvature as its covariance strays equally far, in cost, in every direction. A Riccati sweep factors
it into a feedback gain and a noise matrix for each interval, which keeps the work linear in the horizon. That
feedback also keeps the samples of an unstable system from blowing up. The cost's gradient is not used.

A control at its limit is taken as stiffer. Otherwise the shape counts on it to make up for the others, it is clipped,
and the search stalls however many samples there are.
"""

from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.rollouts import Rollouts

NUDGE = 2.0**-8  # for finite differences. A power of two is added exactly, even in single precision.
MIN_CURVATURE = 1e-2  # over a control's range; without it, one that has no effect would be sampled infinitely widely
AT_LIMIT = 1e-3  # of a control's range
HOLD = 10.0  # a factor on the curvature there. With far more, it would neither leave its limit nor give feedback.
LEAST_SPAN = 1e-6  # for a control whose limits are equal


class NoiseShape(NamedTuple):
    gains: Array  # (horizon, control size, state size)
    tangents: Array  # as in `Course`
    noise: Array  # (horizon, control size, control size). It turns unit noise into offsets that each cost about 1.
    whitening: Array  # the inverse of each `noise`


def shape_along(rollouts: Rollouts, states: Array, controls: Array, setpoints: Array) -> NoiseShape:
    """Raises `numpy.linalg.LinAlgError` for a plan so wild that it has no curvature to speak of."""
    low, high = rollouts.problem.system.limits
    spans, diagonal = np.maximum(high - low, LEAST_SPAN), range(len(low))
    dynamics, curvatures, tangents = _linearised(rollouts, states, controls, setpoints, spans)
    curvatures[:-1, diagonal, diagonal] += MIN_CURVATURE / spans**2
    holds = np.where(np.minimum(controls - low, high - controls) < AT_LIMIT * spans, HOLD, 1)
    gains, covariances = _riccati(dynamics, curvatures, holds)
    noise = np.linalg.cholesky(covariances)
    return NoiseShape(gains, tangents, noise.astype(np.float32), np.linalg.inv(noise))


def _linearised(
    rollouts: Rollouts, states: Array, controls: Array, setpoints: Array, spans: Array
) -> tuple[Array, Array, Array]:
    """At each node, over (control, state): the next state's Jacobian, the Gauss-Newton Hessian and the tangent."""
    (nodes, size), width, expressions = states.shape, controls.shape[1], rollouts.expressions
    unknowns, outputs = width + size, len(rollouts.problem.system.velocities)
    centres = np.hstack([np.vstack([controls, controls[-1:]]), states, setpoints, expressions.durations[:, None]])
    nudges = NUDGE * np.append(spans / 8, np.ones(size))
    points = np.repeat(centres.T[:, None, :].astype(np.float32), unknowns + 1, axis=1)
    points[range(unknowns), range(unknowns)] += nudges[:, None]
    results = rollouts.advance(points.reshape(len(points), -1)).reshape(-1, unknowns + 1, nodes).transpose(2, 0, 1)
    slopes = np.ascontiguousarray((results[:, :, :-1] - results[:, :, -1:]) / nudges)
    dynamics, errors, network = np.split(slopes, [size, -outputs], axis=1)
    dynamics[:, :, width:] += np.eye(size)
    tangents = np.dstack([network, results[:, -outputs:, -1:] - network @ centres[:, :unknowns, None]])
    return dynamics, errors.transpose(0, 2, 1) @ (expressions.error_weights[:, :, None] * errors), tangents


def _riccati(dynamics: Array, curvatures: Array, holds: Array) -> tuple[Array, Array]:
    """Each interval's feedback gains and covariance."""
    (horizon, width), size = holds.shape, dynamics.shape[1]
    gains, covariances = np.empty((horizon, width, size)), np.empty((horizon, width, width))
    to_go = curvatures[-1, width:, width:]
    for k in reversed(range(horizon)):
        total = curvatures[k] + dynamics[k].T @ to_go @ dynamics[k]
        np.einsum("ii->i", total)[:width] *= holds[k]
        covariances[k] = np.linalg.inv(total[:width, :width])
        gains[k] = -covariances[k] @ total[:width, width:]
        to_go = total[width:, width:] + total[:width, width:].T @ gains[k]
        to_go = (to_go + to_go.T) / 2
    return gains, covariances
