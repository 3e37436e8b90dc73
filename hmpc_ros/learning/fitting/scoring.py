"""How well a model predicts a flight: its accelerations, and where it will be in half a second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import FitSegment, angular_axes
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.actuators.timing import delivered_evenly
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_MAX_PREDICTIONS, _MAX_OVERLAP = 300, 5  # evenly over a flight, and under way at one time
_DIVERGED = 1e6  # in SI units


@dataclass(frozen=True)
class Score:
    """Each is the RMS of an error's norm."""

    linear: float  # m/s²
    angular: float  # rad/s²
    position: float | None = None  # m, after HORIZON
    attitude: float | None = None  # rad, after HORIZON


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


def score_accelerations(system: System, segments: Sequence[FitSegment], predictions: Sequence[Array]) -> Score:
    errors = np.vstack([each.smooth(each.measured - part) for each, part in zip(segments, predictions, strict=True)])
    angular = angular_axes(system)
    return Score(_rms(errors[:, ~angular]), _rms(errors[:, angular]))


def score(model: Model, segments: Sequence[FitSegment]) -> Score:
    """Its positions and attitudes are predicted in open loop, from measured states and under the logged commands."""
    system, period = model.system, segments[0].period
    steps = round(HORIZON / period)
    stride = max(steps // _MAX_OVERLAP, math.ceil(sum(map(len, segments)) / _MAX_PREDICTIONS), 1)
    result = score_accelerations(system, segments, [predicted(model, segment) for segment in segments])
    firsts, lasts, controls = [], [], []
    for segment in segments:
        starts = np.arange(steps // 2, len(segment) - steps, stride)
        sent = model.controls_of(segment.commands, segment.volts)
        output = segment.effective(model, delivered_evenly(sent, segment.period, model.delay, model.lag))
        firsts.append(segment.states[starts])
        lasts.append(segment.states[starts + steps])
        controls.append(output[starts[:, None] + np.arange(steps)])
    ends, truth = rolled_out(model, np.vstack(firsts), np.vstack(controls), period), np.vstack(lasts)
    if not (np.abs(ends) < _DIVERGED).all():
        return result
    one, other = (rotation_of(np.array([system.world_pose(state)[3:] for state in states])) for states in (ends, truth))
    angles = (one.inv() * other).magnitude()[:, None]
    return replace(result, position=_rms(system.locate(ends) - system.locate(truth)), attitude=_rms(angles))


def rolled_out(model: Model, states: Array, controls: Array, period: float) -> Array:
    """By the midpoint rule. `controls` is (states, steps, controls)."""
    symbol, _ = model.system.symbols()
    kinematics = Numeric([symbol], [model.system.kinematics(symbol)])

    def rate(points: Array, control: Array) -> Array:
        return np.hstack([kinematics(points)[0], model.acceleration(points, control)])

    with np.errstate(all="ignore"):  # a poor model may diverge
        for control in controls.swapaxes(0, 1):
            states = states + period * rate(states + period / 2 * rate(states, control), control)
    return states


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.square(errors).sum(axis=1).mean()))
