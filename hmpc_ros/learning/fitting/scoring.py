"""How well a model predicts a flight: its accelerations, and where it will be in half a second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.legs import Leg
from hmpc_ros.learning.fitting.residual import angular_axes
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

HORIZON = 0.5  # s
_MAX_PREDICTIONS = 300  # spread evenly over a flight


@dataclass(frozen=True)
class Score:
    """Each is the RMS of an error's norm."""

    linear: float  # m/s²
    angular: float  # rad/s²
    position: float | None = None  # m, after HORIZON
    attitude: float | None = None  # rad, after HORIZON


def predicted(model: Model, leg: Leg) -> Array:
    return model.acceleration(leg.states, leg.controls(model))


def hovering(system: System, leg: Leg) -> Array:
    """The prediction without a model: the thrust equals the weight, and nothing else acts."""
    if leg.measured.shape == leg.felt.shape:
        return leg.measured - leg.felt + np.array([0, 0, system.constants.gravity, 0, 0, 0])
    angle = leg.states[:, 2]
    return system.constants.gravity * np.column_stack([-np.sin(angle), np.cos(angle) - 1, 0 * angle])


def replayed(learner: OnlineLearner, leg: Leg) -> Array:
    """Each sample as the online learner predicts it, knowing only the states before those that it is measured from."""
    model = learner.admitted_model()
    sent, accelerations, done = model.controls_of(leg.commands, leg.volts), np.empty_like(leg.measured), 0
    timing, controls = (model.delay, model.lag), leg.controls(model)
    for row in range(len(leg)):
        learner.observe(leg.time[row], leg.states[row], sent[row])
        if learner.admitted_model() is model and row < len(leg) - 1:
            continue
        # The next row's central difference starts from this state, so it still falls to the old model.
        rows = slice(done, row + 2)
        accelerations[rows], done = model.acceleration(leg.states[rows], controls[rows]), row + 2
        model = learner.admitted_model()
        if timing != (model.delay, model.lag):
            timing, controls = (model.delay, model.lag), leg.controls(model)
    return accelerations


def acceleration_errors(system: System, legs: Sequence[Leg], predictions: Sequence[Array]) -> tuple[float, float]:
    errors = np.vstack([leg.smooth(leg.measured - part) for leg, part in zip(legs, predictions, strict=True)])
    angular = angular_axes(system)
    return _rms(errors[:, ~angular]), _rms(errors[:, angular])


def score(model: Model, legs: Sequence[Leg]) -> Score:
    accelerations = acceleration_errors(model.system, legs, [predicted(model, leg) for leg in legs])
    return Score(*accelerations, *_prediction_errors(model, legs))


def _prediction_errors(model: Model, legs: Sequence[Leg]) -> tuple[float | None, float | None]:
    """Open loop, from measured states and under the logged commands."""
    system, period = model.system, legs[0].period
    steps = round(HORIZON / period)
    stride = max(steps // 5, math.ceil(sum(map(len, legs)) / _MAX_PREDICTIONS), 1)
    firsts, lasts, controls = [], [], []
    for leg in legs:
        starts = np.arange(steps // 2, len(leg) - steps, stride)
        output = leg.delivered(model.controls_of(leg.commands, leg.volts), model.delay, model.lag)
        firsts.append(leg.states[starts])
        lasts.append(leg.states[starts + steps])
        controls.append(output[starts[:, None] + np.arange(steps)])
    ends, truth = _rolled_out(model, np.vstack(firsts), np.vstack(controls), period), np.vstack(lasts)
    if not (np.abs(ends) < 1e6).all():
        return None, None
    bodies = [np.array([system.pose(state) for state in states]) for states in (ends, truth)]
    one, other = (body[:, 3:7] / np.linalg.norm(body[:, 3:7], axis=1, keepdims=True) for body in bodies)
    angles = 2 * np.arccos(np.abs((one * other).sum(axis=1, keepdims=True)).clip(max=1))
    return _rms(system.locate(ends) - system.locate(truth)), _rms(angles)


def _rolled_out(model: Model, states: Array, controls: Array, period: float) -> Array:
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
