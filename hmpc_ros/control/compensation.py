"""Fits the planner, which knows no delay and plans what the actuators deliver, to a model's actuators."""

from dataclasses import replace
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.actuators.direct import from_rest
from hmpc_ros.systems.actuators.prediction import DelayPredictor
from hmpc_ros.systems.actuators.timing import MEMORY
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric

_STALE = 0.035  # s for which a network's output is kept, in a cruise or in haste


@lru_cache(maxsize=16)
def _rate_and_features(problem: Problem) -> tuple[ca.Function, Numeric]:
    system = problem.system
    state, control = system.symbols()
    weights = ca.SX.sym("coefficients", len(system.term_names)), ca.SX.sym("network", len(system.velocities))
    rate = ca.Function("rate", [state, control, ca.vertcat(*weights)], [problem.state_rate(state, control, *weights)])
    return rate, Numeric([state, control], [problem.features(state, control)])


class Compensator(DelayPredictor):
    def __init__(self, problem: Problem) -> None:
        system = problem.system
        (rate, self._features), self._period = _rate_and_features(problem), problem.period
        super().__init__(system, rate)
        self._no_network = np.zeros(len(system.velocities))
        self._output: tuple[float, Network | None, Array] = (0.0, None, self._no_network)  # when, and of which
        self._rest = system.rest_control()
        self._lag = 0.0  # s
        self._slowed: tuple[Model, Model] | None = None

    def prepare_for(
        self,
        history: History,
        time: float,
        model: Model,
        further_delay: float = 0.0,
        trend: Array | None = None,
        is_thrifty: bool = False,
    ) -> None:
        """Before the state stamped `time` has come. `further_delay` is the seconds that `model` does not know of."""

        def weights_at(state: Array, control: Array) -> Array:
            then, network, output = self._output
            if model.map or not (is_thrifty and network is model.network and 0 <= time - then < _STALE):
                output = model.network(self._features(state, control)[0]) if model.network else self._no_network
                if model.map:
                    output = output + model.map.accelerations(model.system, state, control)
                self._output = time, model.network, output
            return np.concatenate([model.coefficients, output])

        self.clear()
        delay, self._lag = model.delay + further_delay, model.lag
        if len(history) and delay + model.lag:
            stamps, states, commands = history.since(time - MEMORY)
            past = stamps - time, states, commands
            is_whole = stamps[0] <= time - MEMORY
            self.prepare(past if is_whole else from_rest(past, self._rest), delay, model.lag, weights_at, trend)

    def coasted(self, planner: Planner, age: float) -> Array:
        """What to send when the last plan is `age` seconds old."""
        times = planner.problem.times
        control = planner.controls[min(int(times.searchsorted(age, "right")), len(planner.controls)) - 1]
        if not self._actuators.has_rate_loop or not self._fed_back:
            return control.copy()
        # The plan is one lag ahead of the vehicle, so a command meets the rates that the plan had that much earlier.
        planned, arrived = self._fed_back
        stamps, fed = (
            np.append(-self._lag, times),
            np.vstack([arrived, planned, planner.states[1:] @ self._actuators.feedback]),
        )
        feedbacks = np.array([np.interp([age, age - self._lag], stamps, column) for column in fed.T]).T
        return self._through_loop(control, *feedbacks)

    def plannable(self, model: Model) -> Model:
        """`model`, with no loop too fast to plan with. `command` makes up for the difference."""
        if not self._actuators.has_rate_loop:
            return model
        if self._slowed is None or self._slowed[0] is not model:
            coefficients, self._error_scale = self._actuators.plannable(model.coefficients, self._period)
            self._slowed = model, replace(model, coefficients=coefficients)
        return self._slowed[1]
