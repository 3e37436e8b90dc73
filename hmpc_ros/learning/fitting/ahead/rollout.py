"""Open-loop motion of a model under given commands, from many states at once."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import FitSegment
from hmpc_ros.residuals.model import Model, numeric_features, rate_of
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.actuators.timing import MEMORY, delivered_evenly, mean_decay
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric


class Launches(NamedTuple):
    """All that each of n predictions starts from."""

    states: Array  # (n, state size)
    delivered: Array  # (n, steps, controls): the commands after the delay and the lag, over HORIZON
    fed_back: Array  # (n, controls): what a rate loop has measured, after the lag

    @classmethod
    def joined(cls, parts: Iterable["Launches"]) -> "Launches":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def launches(model: Model, segment: FitSegment, rows: Array) -> Launches:
    """Of the rows after each of `rows`, only the commands are read. The voltage is taken to stay."""
    period, actuators = segment.period, model.system.actuator_model
    before, after = math.ceil(MEMORY / period), math.ceil(HORIZON / period)
    around = (np.arange(-before, after + 1)[:, None] + rows).clip(0, len(segment.commands) - 1)
    sent = model.controls_of(segment.commands[around], None if segment.volts is None else segment.volts[rows])
    delivered = delivered_evenly(sent, period, model.delay, model.lag)[before:]
    # The share of each step that falls in each row. A rate loop of 5 ms needs the shorter steps.
    edges = np.linspace(0, HORIZON / period, 51 if actuators.has_rate_loop else 26)[:, None]
    shares = np.diff((edges - np.arange(after + 1)).clip(0, 1), axis=0) / edges[1]
    fed_back = segment.fed_back(segment.states[around[: before + 1]] @ actuators.feedback, model.lag)[-1]
    return Launches(segment.states[rows], np.tensordot(shares, delivered, 1).swapaxes(0, 1), fed_back)


def rolled_out(model: Model, start: Launches, coefficients: Array | None = None) -> Array:
    """(n, steps + 1, state size), by the midpoint rule. `coefficients` may give each prediction its own."""
    system, span = model.system, HORIZON / start.delivered.shape[1]
    step, features = _step(system), numeric_features(system, model.network.inputs if model.network else ())
    coefficients = model.coefficients if coefficients is None else coefficients
    decay = span / model.lag if model.lag else math.inf
    timing = np.array([span, math.exp(-decay), mean_decay(decay), math.exp(-decay / 2), mean_decay(decay / 2)])
    path, fed_back = [start.states], start.fed_back
    with np.errstate(all="ignore"):  # a poor model may diverge
        for delivered in start.delivered.swapaxes(0, 1):
            states, rest = path[-1], np.zeros(len(system.velocities))
            controls = delivered + states @ system.actuator_model.feedback - fed_back
            if model.network:
                rest = rest + model.network(features(states, controls)[0])
            if model.map:
                rest = rest + model.map.accelerations(system, states, controls)
            states, fed_back = step(states, fed_back, delivered, coefficients, rest, timing)
            path.append(states)
    return np.stack(path, axis=1)


@lru_cache(maxsize=16)
def _step(system: System) -> Numeric:
    state, control = system.symbols()
    sizes = control.numel(), len(system.term_names), len(system.velocities), 5
    fed_back, coefficients, rest, timing = (ca.SX.sym("input", size) for size in sizes)
    span, kept, mean_kept, half_kept, half_mean_kept = ca.vertsplit(timing)
    feedback = ca.sparsify(ca.DM(system.actuator_model.feedback.T))

    def rate(at: ca.SX, lagged: ca.SX) -> ca.SX:
        effective = control + feedback @ at - lagged
        return rate_of(system, at, effective, coefficients, rest)

    def lagged(at: ca.SX, kept: ca.SX, mean_kept: ca.SX) -> ca.SX:
        """The lag's exact answer to a state that runs straight to `at`."""
        return feedback @ (at - mean_kept * (at - state)) + kept * (fed_back - feedback @ state)

    middle = state + span / 2 * rate(state, fed_back)
    end = system.normalised(state + span * rate(middle, lagged(middle, half_kept, half_mean_kept)))
    return Numeric([state, fed_back, control, coefficients, rest, timing], ca.cse([end, lagged(end, kept, mean_kept)]))
