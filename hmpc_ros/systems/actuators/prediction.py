"""Predicts the state at which the next command will act."""

import math
from collections.abc import Callable
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.actuators.timing import delivered, mean_decay
from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric

_LONGEST_STEP = 0.05  # s of delay in one step. It sees only the mean command, and misses when a torque acted.
_MAX_STEPS = 5


class DelayPredictor:
    """Rolls the state through the delay, under the commands already sent, and then on through one lag, from where the
    actuators will be by then. That state answers a new command at once, so a planner's controls are what the actuators
    deliver, and it needs no states for them.

    Through the lag, the actuators follow the trend that the plan gives them, and a command is their output plus the lag
    times its rate. So on a smooth path nothing is lost. With no trend, they are held, which is right to first order.

    Behind a rate loop, it is the loop's error that lags. So that is what is held, and what a command must set.
    """

    def __init__(self, system: System, rate: ca.Function) -> None:
        """`rate` takes a state, a control and a vector of the model's weights to the state's rate."""
        self._system, self._actuators = system, system.actuator_model
        self._predictors = [_predictor(system, rate, steps + 1) for steps in range(_MAX_STEPS)]
        self._predict = self._predictors[0]
        self._fed_back: list[Array] = []  # at the predicted state, and as the command arrives
        self._no_trend = np.zeros((2, len(system.controls)))
        self._known: Array | None = None
        self._bend: Array | None = None  # by which the plan, one lag on, is beyond the tangent that a command follows
        self._error_scale: Array | float = 1.0  # on the loop's error, where the planner's loop is a slower one
        self.lead = 0.0  # s by which `predicted` is ahead of its argument

    def clear(self) -> None:
        self._known, self._bend, self.lead = None, None, 0.0

    def prepare(
        self,
        past: Past,
        delay: float,
        lag: float,
        weights_at: Callable[[Array, Array], Array],
        trend: Array | None = None,
    ) -> None:
        """Do all that can be done before the next state comes. The stamps of `past` count from its time.

        `trend` is the first two derivatives of what the actuators are to deliver, at the predicted time.
        """
        stamps, states, commands = past
        steps, edges = _steps(delay)
        levels = delivered(stamps, commands, edges, 0.0, lag)  # in each step, and at the end
        fed_earlier, shares = self._no_trend[0], [0.0, 0.0, 0.0]
        if self._actuators.has_rate_loop and lag:
            newest = 1 - mean_decay(-stamps[-1] / lag)  # the coming state's share in the lagged feedback
            (held,) = self._actuators.lagged_feedback(stamps, states, np.array([-1e-5, 0.0]), lag)
            fed_earlier = held - newest * states[-1] @ self._actuators.feedback
            shares = [newest, mean_decay(delay / steps / lag), math.exp(-delay / steps / lag)]
        self._bend = None if trend is None else lag**2 / 2 * trend[1]
        trend, weights = self._no_trend if trend is None else trend, weights_at(states[-1], levels[-1])
        self._known = np.concatenate([levels, trend, fed_earlier, weights, [delay / steps, lag, *shares]], axis=None)
        self._predict, self.lead = self._predictors[steps - 1], delay + lag

    def predicted(self, state: Array) -> Array:
        if self._known is not None:
            state, *self._fed_back = self._predict(state, self._known)
        elif self._actuators.has_rate_loop:
            self._fed_back = [state @ self._actuators.feedback] * 2
        return state

    def command(self, control: Array) -> Array:
        """What to send for a `control` that was planned at the last predicted state."""
        if self._bend is not None:
            control = np.minimum(np.maximum(control - self._bend, self._system.limits[0]), self._system.limits[1])
        if not self._actuators.has_rate_loop:
            return control.copy()
        return self._through_loop(control, *self._fed_back)

    def _through_loop(self, control: Array, planned: Array, arrived: Array) -> Array:
        """From the rate loop's feedback in the plan, and its feedback when the command arrives."""
        command = arrived + self._actuators.deliverable(self._error_scale * (control - planned))
        return np.clip(command if np.isfinite(command).all() else control, *self._system.limits)


@lru_cache(maxsize=16)
def _steps(delay: float) -> tuple[int, Array]:
    """How many the delay is taken in; and their edges, with a moment more at the end."""
    steps = min(max(math.ceil(delay / _LONGEST_STEP), 1), _MAX_STEPS)
    return steps, np.array([*(max(delay, 1e-3) * (step / steps - 1) for step in range(steps)), 0.0, 1e-3])


@lru_cache(maxsize=16 * _MAX_STEPS)
def _predictor(system: System, rate: ca.Function, steps: int) -> Numeric:
    """From a state and what `prepare` found, to the predicted state and the two feedbacks of `_through_loop`."""
    state, control = system.symbols()
    sizes = (*[control.numel()] * (steps + 4), rate.numel_in(2), 2, 3)
    known = ca.SX.sym("known", sum(sizes))
    parts = ca.vertsplit(known, np.cumsum([0, *sizes]).tolist())
    *in_flight, level, slope, curvature, fed_earlier, weights, durations, shares = parts
    rise = durations[1] * (slope - 2 / 3 * durations[1] * curvature)
    loops = ca.sparsify(ca.DM(system.actuator_model.feedback.T))
    newest, mean_left, left = ca.vertsplit(shares)

    def step(start: ca.SX, fed: ca.SX, command: ca.SX) -> tuple[ca.SX, ca.SX]:
        """`fed` is the rate loop's feedback as it comes out of the lag."""
        end = rk4_step(lambda at: rate(at, command + mean_left * (loops @ at - fed), weights), start, durations[0])
        return end, left * fed + loops @ ((mean_left - left) * start + (1 - mean_left) * end)

    arrived, fed = state, fed_earlier + newest * loops @ state
    for command in in_flight:
        arrived, fed = step(arrived, fed, command)
    outputs = (level + along * rise for along in (0, 0.5, 0.5, 1))  # at the four stages
    settled = rk4_step(lambda at: rate(at, next(outputs) + loops @ at - fed, weights), arrived, durations[1])
    return Numeric(
        [state, known],
        ca.cse([system.normalised(settled), *(loops @ each for each in (settled, arrived) if loops.nnz())]),
    )
