"""Predicts the state at which the next command will act."""

import math
from dataclasses import replace

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem, rk4_step
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.actuators.timing import MEMORY, History, delivered, lagged_feedback
from hmpc_ros.systems.numeric import Numeric


class Compensator:
    """Rolls the state through the delay, under the commands already sent, and then on through one lag, with the
    actuators held where they will be by then. To first order, that state answers a new command at once, so the
    planner needs no actuator states.

    Behind an inner loop, it is the loop's error that lags. So that is what is held, and what a command must set.
    """

    def __init__(self, problem: Problem) -> None:
        system = self._system = problem.system
        state, control = system.symbols()
        self._features = Numeric([state, control], [problem.features(state, control)])
        self._no_network = np.zeros(len(system.velocities))
        sizes = (*[control.numel()] * 3, len(system.term_names), len(system.velocities), 2, 3)
        known = ca.SX.sym("known", sum(sizes))
        parts = ca.vertsplit(known, np.cumsum([0, *sizes]).tolist())
        in_flight, level, fed_earlier, coefficients, network, durations, shares = parts
        rate = ca.Function("rate", [state, control, known], [problem.state_rate(state, control, coefficients, network)])
        loops = ca.sparsify(ca.DM(system.feedback.T))
        newest, mean_left, left = ca.vertsplit(shares)
        # The inner loops' feedback as it comes out of the lag: now, and when the next command arrives.
        fed_now = fed_earlier + newest * loops @ state
        arrived = rk4_step(
            lambda point: rate(point, in_flight + mean_left * (loops @ point - fed_now), known), state, durations[0]
        )
        fed_then = left * fed_now + loops @ ((mean_left - left) * state + (1 - mean_left) * arrived)
        settled = rk4_step(lambda point: rate(point, level + loops @ point - fed_then, known), arrived, durations[1])
        self._predict = Numeric([state, known], [system.normalised(settled), loops @ settled, loops @ arrived])
        self._fed_back: list[Array] = []  # by the inner loops: at the predicted state, and as the command arrives
        self._period = problem.period
        self._slowed: tuple[Model, Model] | None = None
        self._error_scale: Array | float = 1.0
        self._known: Array | None = None
        self.lead = 0.0  # s by which `predicted` is ahead of its argument

    def prepare(self, history: History, time: float, model: Model) -> None:
        """Do all that can be done before the state stamped `time` has come."""
        self._known, self.lead = None, 0.0
        if not len(history) or model.delay + model.lag == 0:
            return
        stamps, states, commands = history.since(time - MEMORY)
        edges = np.array([-max(model.delay, 1e-3), 0.0, 1e-3])
        in_flight, level = delivered(stamps - time, commands, edges, 0.0, model.lag)
        network = model.network(self._features(states[-1], level)[0]) if model.network else self._no_network
        fed_earlier, shares = np.zeros(len(level)), [0.0, 0.0, 0.0]
        if self._system.inner_loops and model.lag:
            newest = 1 - _mean_decay((time - stamps[-1]) / model.lag)  # the coming state's share in the lagged feedback
            (held,) = lagged_feedback(self._system, stamps - time, states, np.array([-1e-5, 0.0]), model.lag)
            fed_earlier = held - newest * states[-1] @ self._system.feedback
            shares = [newest, _mean_decay(model.delay / model.lag), math.exp(-model.delay / model.lag)]
        self._known = np.concatenate(
            [in_flight, level, fed_earlier, model.coefficients, network, [model.delay, model.lag], shares]
        )
        self.lead = model.delay + model.lag

    def predicted(self, state: Array) -> Array:
        if self._known is not None:
            state, *self._fed_back = self._predict(state, self._known)
        elif self._system.inner_loops:
            self._fed_back = [state @ self._system.feedback] * 2
        return state

    def plannable(self, model: Model) -> Model:
        """`model`, with no inner loop too fast to plan with. `command` makes up for the difference."""
        if not self._system.inner_loops:
            return model
        if self._slowed is None or self._slowed[0] is not model:
            coefficients, self._error_scale = self._system.slowed(model.coefficients, self._period)
            self._slowed = model, replace(model, coefficients=coefficients)
        return self._slowed[1]

    def command(self, control: Array) -> Array:
        """What to send for a `control` that was planned at the last predicted state."""
        if not self._system.inner_loops:
            return control.copy()
        planned, arrived = self._fed_back
        command = arrived + self._error_scale * (control - planned)
        return np.clip(command if np.isfinite(command).all() else control, *self._system.limits)


def _mean_decay(time_constants: float) -> float:
    """The mean of exp(−t) from 0 to `time_constants`."""
    return -math.expm1(-time_constants) / time_constants if time_constants > 0 else 1.0
