"""Predictions that need no model, and that a model must beat."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.windows import KNOT_TIMES, Windows, as_bodies
from hmpc_ros.learning.fitting.segments import FitSegment
from hmpc_ros.logs.flights.attitude import quaternions_of, rotation_of
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY

BASELINES = {"none": "a hover", "constant_velocity": "a constant velocity", "no_turn": "no turn"}


def baselines(segments: Sequence[FitSegment], windows: Windows) -> dict[str, tuple[list[Array], Array]]:
    """The accelerations in each segment, and the poses in each window.

    A hover has a thrust that equals the weight, and stays where it is. A constant velocity keeps its rates too.
    No turn keeps its attitude, with that same thrust.
    """
    system = windows.system
    starts = as_bodies(system, windows.starts)
    to_world, times = rotation_of(starts[:, ATTITUDE]), KNOT_TIMES[:, None]
    staying = np.repeat(starts[:, None, :7], len(times), axis=1)
    coasting = staying.copy()
    coasting[..., :3] += times * to_world.apply(starts[:, BODY_VELOCITY])[:, None]
    tilted, up = coasting.copy(), np.array([0.0, 0.0, system.constants.gravity])
    tilted[..., :3] += times**2 / 2 * (to_world.apply(up) - up)[:, None]
    for knot, time in enumerate(KNOT_TIMES):
        coasting[:, knot, ATTITUDE] = quaternions_of(to_world * Rotation.from_rotvec(time * starts[:, BODY_RATES]))
    hovering = [segment.hovering for segment in segments]
    rows = (hovering, staying), ([*map(_unaccelerated, segments)], coasting), (hovering, tilted)
    return dict(zip(BASELINES, rows, strict=True))


def _unaccelerated(segment: FitSegment) -> Array:
    """A steady velocity still changes in the frame of a body that turns."""
    accelerations = np.zeros_like(segment.measured)
    if accelerations.shape == segment.twist.shape:
        accelerations[:, :3] = np.cross(segment.twist[:, :3], segment.twist[:, 3:])
    return accelerations
