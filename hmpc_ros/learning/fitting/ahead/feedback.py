"""What the controller that flew a log lets us infer of the disturbances to come.

Its commands answer gusts that no log shows, so a model that obeys them turns where the vehicle did not. Part of an
open-loop prediction's error therefore follows from the prediction itself, and from the tilt, speed and turns that it
began with. That holds under a like controller only, so no planner uses it.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.windows import KNOT_TIMES
from hmpc_ros.logs.flights.attitude import quaternions_of, rotation_of
from hmpc_ros.residuals.calibration import KNOTS
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY

# From a body's direction to the axis about which it tilts that way, so that x and y can share their weights.
_TO_AXIS = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_GROUPS = np.array([0, 0, 1])  # of the body's axes: level ones, and the vertical
_RIDGE = 0.3  # in independent predictions


def fit_feedback(pasts: Array, predicted: Array, truth: Array, independent: float) -> Array:
    """A `Forecast`'s weights, from rigid bodies' states. So many of the predictions count as `independent`."""
    starts = pasts[:, 0]
    clues, errors = _clues(pasts, predicted), _motion(starts, truth) - _motion(starts, predicted)
    weights = []
    for group in range(2):
        causes, effects = (each[:, group == _GROUPS].reshape(-1, *each.shape[2:]) for each in (clues, errors))
        moments = causes.T @ causes
        ridge = np.diag(_RIDGE / independent * moments.diagonal() + 1e-9)
        weights.append(np.linalg.solve(moments + ridge, causes.T @ effects))
    return np.array(weights)


def under_feedback(pasts: Array, predicted: Array, weights: Array) -> Array:
    """(n, KNOTS, 7): the poses of `predicted`, with the error that is to be expected taken out."""
    starts = pasts[:, 0]
    motion = _motion(starts, predicted) + np.einsum("nac,acm->nam", _clues(pasts, predicted), weights[_GROUPS])
    to_world, poses = rotation_of(starts[:, ATTITUDE]), []
    for knot, time in enumerate(KNOT_TIMES):
        way = motion[:, :, KNOTS + knot] @ _TO_AXIS.T + time * starts[:, BODY_VELOCITY]
        attitude = to_world * Rotation.from_rotvec(motion[:, :, knot])
        poses.append(np.hstack([starts[:, :3] + to_world.apply(way), quaternions_of(attitude)]))
    return np.stack(poses, axis=1)


def _motion(starts: Array, later: Array) -> Array:
    """(n, axes, 2 · KNOTS) in the first body frame: the turns, then the ways beyond a constant velocity's."""
    to_body, knots = rotation_of(starts[:, ATTITUDE]).inv(), later.swapaxes(0, 1)
    turns = [(to_body * rotation_of(each[:, ATTITUDE])).as_rotvec() for each in knots]
    ways = [
        (to_body.apply(each[:, :3] - starts[:, :3]) - time * starts[:, BODY_VELOCITY]) @ _TO_AXIS
        for each, time in zip(knots, KNOT_TIMES, strict=True)
    ]
    return np.stack(turns + ways, axis=-1)


def _clues(pasts: Array, predicted: Array) -> Array:
    """(n, axes, CLUES)."""
    starts, *earlier = pasts.swapaxes(0, 1)
    motion, up = _motion(starts, predicted), np.array([0.0, 0.0, 1.0])
    to_body = rotation_of(starts[:, ATTITUDE]).inv()
    tilt, turned = to_body.apply(up) - up, [(to_body * rotation_of(each[:, ATTITUDE])).as_rotvec() for each in earlier]
    present = [motion[..., -1], tilt @ _TO_AXIS, starts[:, BODY_VELOCITY] @ _TO_AXIS, starts[:, BODY_RATES]]
    return np.concatenate([motion[..., :KNOTS], np.stack(present + turned, axis=-1)], axis=-1)
