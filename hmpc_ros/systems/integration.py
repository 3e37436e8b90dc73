"""The Runge-Kutta step, and many of them in one call to CasADi."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System

_CHUNK = 500  # steps a call


def rk4_step(rate: Callable[[ca.SX], ca.SX], state: ca.SX, duration: ca.SX | float) -> ca.SX:
    first = rate(state)
    second = rate(state + duration / 2 * first)
    third = rate(state + duration / 2 * second)
    fourth = rate(state + duration * third)
    return state + duration / 6 * (first + 2 * second + 2 * third + fourth)


class Rollout:
    """Integrates a system under `policy(state, signal)`, a control that is held for each `period`."""

    def __init__(
        self, system: System, period: float, substeps: int = 1, policy: Callable[[ca.SX, ca.SX], ca.SX] | None = None
    ) -> None:
        start, signal = system.symbols()
        derivative = ca.vertcat(system.kinematics(start), system.acceleration(start, signal))
        slope = ca.Function("slope", [start, signal], [derivative])
        control = policy(start, signal) if policy else signal
        state, step = start, period / substeps
        for _ in range(substeps):
            state = system.normalised(rk4_step(lambda point: slope(point, control), state, step))
        self._steps = ca.Function("step", [start, signal], [state, start, ca.densify(control)]).mapaccum(_CHUNK)

    def __call__(self, start: Array, signals: Array) -> tuple[Array, Array]:
        """For each row of `signals`, the state at the start of that period and the control during it."""
        padded = np.pad(signals, ((0, -len(signals) % _CHUNK), (0, 0)))
        states, controls = [], []
        for first in range(0, len(padded), _CHUNK):
            ends, starts, held = self._steps(start, padded[first : first + _CHUNK].T)
            start = ends[:, -1]
            states.append(starts.full().T)
            controls.append(held.full().T.reshape(_CHUNK, signals.shape[1]))
        return np.concatenate(states)[: len(signals)], np.concatenate(controls)[: len(signals)]
