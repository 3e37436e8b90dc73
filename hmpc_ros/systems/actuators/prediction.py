"""Predicts the state at which the next command will act."""

import math
from collections.abc import Callable

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.actuators.timing import delivered, mean_decay
from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric


class DelayPredictor:
    """Rolls the state through the delay, under the commands already sent, and then on through one lag, with the
    actuators held where they will be by then. To first order, that state answers a new command at once, so the
    planner needs no actuator states.

    Behind a rate loop, it is the loop's error that lags. So that is what is held, and what a command must set.
    """

    def __init__(self, system: System, rate: ca.Function) -> None:
        """`rate` takes a state, a control and a vector of the model's weights to the state's rate."""
        self._system, self._actuators = system, system.actuator_model
        state, control = system.symbols()
        sizes = (*[control.numel()] * 3, rate.numel_in(2), 2, 3)
        known = ca.SX.sym("known", sum(sizes))
        in_flight, level, fed_earlier, weights, durations, shares = ca.vertsplit(known, np.cumsum([0, *sizes]).tolist())
        loops = ca.sparsify(ca.DM(system.actuator_model.feedback.T))
        newest, mean_left, left = ca.vertsplit(shares)
        # The rate loop's feedback as it comes out of the lag: now, and when the next command arrives.
        fed_now = fed_earlier + newest * loops @ state
        arrived = rk4_step(
            lambda point: rate(point, in_flight + mean_left * (loops @ point - fed_now), weights), state, durations[0]
        )
        fed_then = left * fed_now + loops @ ((mean_left - left) * state + (1 - mean_left) * arrived)
        settled = rk4_step(lambda point: rate(point, level + loops @ point - fed_then, weights), arrived, durations[1])
        self._predict = Numeric([state, known], [system.normalised(settled), loops @ settled, loops @ arrived])
        self._fed_back: list[Array] = []  # at the predicted state, and as the command arrives
        self._known: Array | None = None
        self._error_scale: Array | float = 1.0  # on the loop's error, where the planner's loop is a slower one
        self.lead = 0.0  # s by which `predicted` is ahead of its argument

    def clear(self) -> None:
        self._known, self.lead = None, 0.0

    def prepare(self, past: Past, delay: float, lag: float, weights_at: Callable[[Array, Array], Array]) -> None:
        """Do all that can be done before the next state comes. The stamps of `past` count from its time."""
        stamps, states, commands = past
        in_flight, level = delivered(stamps, commands, np.array([-max(delay, 1e-3), 0.0, 1e-3]), 0.0, lag)
        fed_earlier, shares = np.zeros(len(level)), [0.0, 0.0, 0.0]
        if self._actuators.has_rate_loop and lag:
            newest = 1 - mean_decay(-stamps[-1] / lag)  # the coming state's share in the lagged feedback
            (held,) = self._actuators.lagged_feedback(stamps, states, np.array([-1e-5, 0.0]), lag)
            fed_earlier = held - newest * states[-1] @ self._actuators.feedback
            shares = [newest, mean_decay(delay / lag), math.exp(-delay / lag)]
        self._known = np.concatenate(
            [in_flight, level, fed_earlier, weights_at(states[-1], level), [delay, lag], shares]
        )
        self.lead = delay + lag

    def predicted(self, state: Array) -> Array:
        if self._known is not None:
            state, *self._fed_back = self._predict(state, self._known)
        elif self._actuators.has_rate_loop:
            self._fed_back = [state @ self._actuators.feedback] * 2
        return state

    def command(self, control: Array) -> Array:
        """What to send for a `control` that was planned at the last predicted state."""
        if not self._actuators.has_rate_loop:
            return control.copy()
        planned, arrived = self._fed_back
        command = arrived + self._error_scale * (control - planned)
        return np.clip(command if np.isfinite(command).all() else control, *self._system.limits)
