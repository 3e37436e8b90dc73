"""Predicts the state at which the next command will act."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.problem import Problem, rk4_step
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.actuation import MEMORY, History, delivered
from hmpc_ros.systems.numeric import Numeric


class Compensator:
    """Rolls the state through the delay, under the commands already sent, and then on through one lag, with the
    actuators held where they will be by then. To first order, that state answers a new command at once, so the
    planner needs no actuator states.
    """

    def __init__(self, problem: Problem) -> None:
        system = problem.system
        state, control = system.symbols()
        self._features = Numeric([state, control], [problem.features(state, control)])
        self._no_network = np.zeros(len(system.velocities))
        sizes = (control.numel(), control.numel(), len(system.term_names), len(system.velocities), 2)
        known = ca.SX.sym("known", sum(sizes))
        in_flight, level, coefficients, network, durations = ca.vertsplit(known, np.cumsum([0, *sizes]).tolist())
        rate = ca.Function("rate", [state, control, known], [problem.state_rate(state, control, coefficients, network)])
        arrived = rk4_step(lambda point: rate(point, in_flight, known), state, durations[0])
        settled = rk4_step(lambda point: rate(point, level, known), arrived, durations[1])
        self._predict = Numeric([state, known], [system.normalised(settled)])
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
        self._known = np.concatenate([in_flight, level, model.coefficients, network, [model.delay, model.lag]])
        self.lead = model.delay + model.lag

    def predicted(self, state: Array) -> Array:
        return state if self._known is None else self._predict(state, self._known)[0]
