"""How well a model predicts a flight: its accelerations, and where it will be in half a second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import FitSegment, angular_axes
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System

_DIVERGED = 1e6  # in SI units


@dataclass(frozen=True)
class Score:
    """Each is the RMS of an error's norm."""

    linear: float  # m/s²
    angular: float  # rad/s²
    position: float | None  # m, after HORIZON; None if a prediction diverged
    attitude: float | None  # rad, likewise


def predicted(model: Model, segment: FitSegment) -> Array:
    return model.acceleration(segment.states, segment.controls(model))


def replayed(learner: OnlineLearner, segment: FitSegment) -> tuple[Array, list[Model]]:
    """Each sample as the online learner predicts it, knowing only the states before those that it is measured from;
    and its model after each state.
    """
    model, models = learner.admitted_model(), []
    sent, accelerations = model.controls_of(segment.commands, segment.volts), np.empty_like(segment.measured)
    timing, controls, done = (model.delay, model.lag), segment.controls(model), 0
    for row in range(len(segment)):
        learner.observe(segment.time[row], segment.states[row], sent[row])
        models.append(learner.admitted_model())
        if learner.admitted_model() is model and row < len(segment) - 1:
            continue
        # The next row's central difference starts from this state, so it still falls to the old model.
        rows = slice(done, row + 2)
        accelerations[rows], done = model.acceleration(segment.states[rows], controls[rows]), row + 2
        model = learner.admitted_model()
        if timing != (model.delay, model.lag):
            timing, controls = (model.delay, model.lag), segment.controls(model)
    return accelerations, models


def acceleration_errors(
    system: System, segments: Sequence[FitSegment], predictions: Sequence[Array]
) -> tuple[float, float]:
    errors = np.vstack([each.smooth(each.measured - part) for each, part in zip(segments, predictions, strict=True)])
    angular = angular_axes(system)
    return _rms(errors[:, ~angular]), _rms(errors[:, angular])


def has_diverged(predictions: Array) -> bool:
    return not (np.abs(predictions) < _DIVERGED).all()


def pose_errors(poses: Array, truth: Array) -> tuple[float | None, float | None]:
    """Of the position and of the attitude. Each row begins with those."""
    if has_diverged(poses):
        return None, None
    angles = (rotation_of(poses[:, 3:7]).inv() * rotation_of(truth[:, 3:7])).magnitude()
    return _rms(poses[:, :3] - truth[:, :3]), _rms(angles[:, None])


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.square(errors).sum(axis=1).mean()))
