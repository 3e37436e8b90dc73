"""How a flying body must turn to follow its reference, through the air that its model knows."""

import math
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.attitude import FREE_FALL
from hmpc_ros.planning.interface import Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import ACCELERATION, JERK, VELOCITY
from hmpc_ros.systems.numeric import Numeric

_SPACING = 0.05  # s between the table's rows, and between its renewals
_SETTLED, _OPEN = 0.1, 0.25  # s ahead: rows that are nearer than the first stay as they are
_OFFSETS = 128  # whole milliseconds between a row and a plan, whose matrices are kept
_RENEWAL = 0.5  # of a row that is further than the second
# The table's columns: those of `Following`, with the thrust's rate for its last; and then the controls' trend.
_AIR, _TURNING, _THRUST, _TREND = slice(0, 6), slice(6, 9), 9, slice(10, None)


class Feedforward:
    """Fills `planner.feedforward`. Without it, the weights on turning would pull a fast vehicle off its path.

    The air's force is read along the plan, which follows the measured state. So that this closes no second loop, it
    goes into a table over time, whose nearest rows are left alone.
    """

    def __init__(self, planner: Planner) -> None:
        problem, system = planner.problem, planner.problem.system
        assert system.airframe
        self._planner, self._times = planner, problem.times
        self._gravity, self._air = np.array([0, 0, system.airframe.gravity]), _air(system)
        self._feedback = system.actuator_model.feedback
        self._ahead = np.arange(math.ceil(self._times[-1] / _SPACING) + 2) * _SPACING
        self._slopes = np.gradient(np.eye(len(self._ahead)), _SPACING, axis=0)
        self._renewal = _RENEWAL * np.clip((self._ahead[:, None] - _SETTLED) / (_OPEN - _SETTLED), 0, 1)
        self._halves = np.append(problem.intervals, 0.0) / 2
        self._reading, self._writing = lru_cache(_OFFSETS)(self._to_nodes), lru_cache(_OFFSETS)(self._to_rows)
        self._table = np.zeros(0)
        self._tick: int | None = None  # the first row's time, in spacings
        self.trend: Array | None = None  # (2, controls): their first two derivatives in time, as the next plan begins
        planner.feedforward[:] = 0

    def review(self, start: float, next_start: float, model: Model) -> None:
        """After the plan that began at the time `start`."""
        filled, tick = self._planner.feedforward, math.floor(start / _SPACING + 1e-6)
        if tick != self._tick:
            if not self._planner.setpoints[:, VELOCITY].any():
                self.clear()
                return
            self._renew(tick, start, model)
        rows = self._reading(round(next_start - tick * _SPACING, 3)) @ self._table
        filled[:, _AIR], filled[:, _TURNING] = rows[: len(filled), _AIR], rows[len(filled) :, _TURNING]
        filled[:, _THRUST] = rows[: len(filled), _THRUST] * self._halves
        self.trend = rows[0, _TREND].reshape(2, -1)

    def clear(self) -> None:
        if self._tick is not None:
            self._tick, self.trend, self._planner.feedforward[:] = None, None, 0.0

    def _renew(self, tick: int, start: float, model: Model) -> None:
        with np.errstate(all="ignore"):  # the plan may have diverged
            fresh = self._along_plan(round(start - tick * _SPACING, 3), model)
        if not np.isfinite(fresh).all():
            fresh[:] = 0
        if self._tick is None or not 0 < tick - self._tick < len(fresh):
            self._table = fresh * (self._renewal > 0)
        else:
            kept = self._table[np.minimum(np.arange(len(fresh)) + tick - self._tick, len(fresh) - 1)]
            self._table = kept + self._renewal * (fresh - kept)
        self._tick = tick

    def _along_plan(self, offset: float, model: Model) -> Array:
        """The table's rows, from a plan that began `offset` seconds after the first."""
        planner, slopes = self._planner, self._slopes
        states, controls = planner.states, np.vstack([planner.controls, planner.controls[-1]])
        both = model.acceleration(np.vstack([states, states]), np.vstack([controls, 0 * controls]))
        (air,) = self._air(states, both[: len(states)], both[len(states) :])
        of_nodes, of_middles = self._writing(offset)
        air, setpoints = of_nodes @ air, of_nodes @ planner.setpoints
        lagging = of_middles @ (controls - states @ self._feedback)
        air_rate, control_rate = slopes @ air, slopes @ lagging
        force, rate = setpoints[:, ACCELERATION] + self._gravity - air, setpoints[:, JERK] - air_rate
        squares = np.maximum((force**2).sum(axis=1, keepdims=True), FREE_FALL)
        turning, thrust_rate = slopes @ (np.cross(force, rate) / squares), (force * rate).sum(axis=1, keepdims=True)
        return np.hstack([air, air_rate, turning, thrust_rate / np.sqrt(squares), control_rate, slopes @ control_rate])

    def _to_nodes(self, offset: float) -> Array:
        """The matrix from the table to a plan's nodes, and then to the middles of its intervals."""
        return _interpolation(offset + np.concatenate([self._times, self._times + self._halves]), self._ahead)

    def _to_rows(self, offset: float) -> list[Array]:
        """The matrices from each of those to the table."""
        return [_interpolation(self._ahead - offset, times) for times in (self._times, self._times + self._halves)]


def _interpolation(wanted: Array, known: Array) -> Array:
    """Linear, and holding both ends."""
    places = np.interp(wanted, known, np.arange(len(known)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(known))), 0)


@lru_cache(maxsize=16)
def _air(system: System) -> Numeric:
    """From a state and its accelerations with and without the control, to the specific force that is not thrust."""
    assert system.airframe
    (state, _), count = system.symbols(), len(system.velocities)
    driven, idle = ca.SX.sym("driven", count), ca.SX.sym("idle", count)
    with_control, without = (system.path_motion(state, each)[1] for each in (driven, idle))
    axis = system.costed_motion(state, driven).thrust_axis
    thrust = with_control - without if axis is None else axis * ca.dot(axis, with_control - without)
    return Numeric([state, driven, idle], [with_control - thrust + ca.DM([0, 0, system.airframe.gravity])])
