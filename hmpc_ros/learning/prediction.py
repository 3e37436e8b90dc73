"""The error that a model's band is about: that of the position, half a second on from a measured state."""

from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model, numeric_features, rate_of
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_STEPS = 50  # of the midpoint rule, which is then stable for a rate loop of 5 ms


class Passage(NamedTuple):
    """About half a second of unbroken flight. Its times count from its end."""

    past: Past  # with the commands from before it, which still act
    first: int  # the row at which it begins

    @property
    def place(self) -> tuple[Array, Array]:
        """Its first state, and the command that answered it."""
        return self.past[1][self.first], self.past[2][self.first]


def prediction_error(model: Model, passage: Passage) -> float:
    """m from the measured end, in open loop under the commands that were sent. It is infinite if that diverges.

    The network and the map are taken along the measured states, all at once, which is many times quicker.
    """
    system, (stamps, states, _) = model.system, passage.past
    edges = np.linspace(stamps[passage.first], 0.0, _STEPS + 1)
    controls = system.actuator_model.effective(passage.past, edges, model.delay, model.lag)
    outputs = np.zeros((_STEPS, len(system.velocities)))
    measured = states[stamps.searchsorted(edges[:-1])]
    if network := model.network:
        outputs += network(numeric_features(system, network.inputs)(measured, controls)[0])
    if model.map:
        outputs += model.map.accelerations(system, measured, controls)
    inputs = np.hstack([controls, outputs]).ravel()
    (end,) = rollout_of(system)(states[passage.first], inputs, model.coefficients, edges[1] - edges[0])
    error = float(np.linalg.norm(system.locate(end) - system.locate(states[-1])))
    return error if error < np.inf else np.inf


@lru_cache(maxsize=32)
def rollout_of(system: System) -> Numeric:
    state, control = system.symbols()
    output, coefficients = ca.SX.sym("output", len(system.velocities)), ca.SX.sym("c", len(system.term_names))
    rate, span = rate_of(system, state, control, coefficients, output), ca.SX.sym("span")
    end = ca.cse(state + span * ca.substitute(rate, state, state + span / 2 * rate))
    step = ca.Function("step", [state, ca.vertcat(control, output), coefficients, span], [end])
    sizes = state.numel(), step.numel_in(1) * _STEPS, coefficients.numel(), 1
    start, inputs, weights, duration = symbols = [ca.MX.sym("input", size) for size in sizes]
    ends = step.mapaccum(_STEPS)(start, ca.reshape(inputs, -1, _STEPS), weights, duration)
    return Numeric(symbols, [ends[:, -1]])
