"""How a flying body must turn to follow its reference, through the air that its model knows."""

import math
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.attitude import FREE_FALL
from hmpc_ros.planning.interface import Planner
from hmpc_ros.residuals.model import Model, acceleration_parts
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import ACCELERATION, JERK, SETPOINT_SIZE, VELOCITY
from hmpc_ros.systems.numeric import Numeric

_SPACING = 0.05  # s between the table's rows, and between its renewals
_SETTLED, _OPEN = 0.1, 0.25  # s ahead: rows that are nearer than the first stay as they are
_OFFSETS = 256  # whole milliseconds between a row and a plan, whose matrices are kept
_RENEWAL, _MOST_TICKS = 0.5, 3  # of a row that is further than the second, for each spacing since the last; at most
# The table's columns: those of `Following`, with the thrust's rate for its last; and then the controls' trend.
_TREND = slice(10, None)
_PARTS = np.repeat(np.eye(3), [6, 3, 1], axis=1)[:, None]  # masks of the air and its rate, the turning, and the thrust


class Feedforward:
    """Fills `planner.feedforward`. Without it, the weights on turning would pull a fast vehicle off its path.

    The air's force is read along the plan, which follows the measured state. So that this closes no second loop, it
    goes into a table over time, whose nearest rows are left alone.
    """

    def __init__(self, planner: Planner) -> None:
        problem, system = planner.problem, planner.problem.system
        assert system.airframe
        self._planner, self._times = planner, problem.times
        self._air, self._following = _air(system), _following(system.airframe.gravity)
        driven = np.eye(len(problem.intervals))[[*range(len(problem.intervals)), -1]]
        self._driven_and_idle = np.vstack([driven, 0 * driven])  # from a plan's controls to two for each node
        self._feedback = system.actuator_model.feedback
        self._ahead = np.arange(math.ceil(self._times[-1] / _SPACING) + 2) * _SPACING
        self._slopes: Array = np.asarray(np.gradient(np.eye(len(self._ahead)), _SPACING, axis=0))
        self._renewal = _RENEWAL * np.clip((self._ahead[:, None] - _SETTLED) / (_OPEN - _SETTLED), 0, 1)
        self._halves = np.append(problem.intervals, 0.0) / 2
        self._reading, self._writing = lru_cache(_OFFSETS)(self._to_nodes), lru_cache(_OFFSETS)(self._to_rows)
        self._rows = np.arange(len(self._ahead))
        self._table: Array = np.zeros(0)
        self._to_first: Array = np.zeros(0)
        self._parts: Array = np.zeros(0)  # the table once for each of _PARTS, with zeros in the other columns
        self._tick: int | None = None  # the first row's time, in spacings
        planner.feedforward[:] = 0

    def renew(self, start: float, model: Model) -> None:
        """After the plan that began at the time `start`. It does nothing until the next row is due."""
        if (tick := math.floor(start / _SPACING + 1e-6)) == self._tick:
            return
        if not self._planner.setpoints[:, VELOCITY].any():
            self.clear()
            return
        with np.errstate(all="ignore"):  # the plan may have diverged
            fresh = self._along_plan(round(start - tick * _SPACING, 3), model)
        if not math.isfinite(fresh.sum()):
            fresh[:] = 0
        if self._tick is None or not 0 < (ticks := tick - self._tick) < len(fresh):
            self._table = fresh * (self._renewal > 0)
        else:
            kept = self._table.take(self._rows + ticks, axis=0, mode="clip")
            self._table = fresh + (1 - self._renewal) ** min(ticks, _MOST_TICKS) * (kept - fresh)
        self._tick, self._parts = tick, (self._table[:, : _TREND.start] * _PARTS).reshape(-1, _TREND.start)

    def fill(self, start: float) -> None:
        """For a plan that will begin then."""
        if self._tick is not None:
            to_nodes, self._to_first = self._reading(round(1000 * (start - self._tick * _SPACING)))
            to_nodes.dot(self._parts, out=self._planner.feedforward)

    def trend(self) -> Array | None:
        """(2, controls): the first two derivatives in time of that plan's controls, as it begins."""
        return None if self._tick is None else self._to_first.dot(self._table)[_TREND].reshape(2, -1)

    def clear(self) -> None:
        if self._tick is not None:
            self._tick, self._planner.feedforward[:] = None, 0.0

    def _along_plan(self, offset: float, model: Model) -> Array:
        """The table's rows, from a plan that began `offset` seconds after the first."""
        planner, slopes, nodes = self._planner, self._slopes, len(self._times)
        states, controls = np.concatenate([planner.states] * 2), self._driven_and_idle.dot(planner.controls)
        nominal, residual = acceleration_parts(model, states, controls)
        both = nominal + residual
        (air,) = self._air(planner.states, both[:nodes], both[nodes:])
        of_nodes, of_middles = self._writing(offset)
        air, lagging = of_nodes.dot(air), of_middles.dot(controls[:nodes] - planner.states.dot(self._feedback))
        air_rate, control_rate = slopes.dot(air), slopes.dot(lagging)
        rates, thrust_rate = self._following(of_nodes.dot(planner.setpoints), air, air_rate)
        columns = air, air_rate, slopes.dot(rates), thrust_rate, control_rate, slopes.dot(control_rate)
        return np.concatenate(columns, axis=1)

    def _to_nodes(self, milliseconds: int) -> tuple[Array, Array]:
        """The matrices from `_parts` to a plan's nodes, and from the table to its first.

        The air is read at the nodes, and the rest in the middle of their intervals.
        """
        nodes, middles = (
            _interpolation(milliseconds / 1000 + self._times + later, self._ahead) for later in (0, self._halves)
        )
        return np.hstack([nodes, middles, middles * self._halves[:, None]]), nodes[0]

    def _to_rows(self, offset: float) -> list[Array]:
        """The matrices from a plan's nodes, and from the middles of its intervals, to the table."""
        return [_interpolation(self._ahead - offset, times) for times in (self._times, self._times + self._halves)]


def _interpolation(wanted: Array, known: Array) -> Array:
    """Linear, and holding both ends."""
    places = np.interp(wanted, known, np.arange(len(known)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(known))), 0)


@lru_cache(maxsize=16)
def _following(gravity: float) -> Numeric:
    """From a setpoint, the air's specific force and its rate, to the rates of the thrust's direction and size."""
    setpoint, air, air_rate = ca.SX.sym("setpoint", SETPOINT_SIZE), ca.SX.sym("air", 3), ca.SX.sym("air_rate", 3)
    force, rate = setpoint[ACCELERATION] + ca.DM([0, 0, gravity]) - air, setpoint[JERK] - air_rate
    square = ca.fmax(ca.sumsqr(force), FREE_FALL)
    return Numeric([setpoint, air, air_rate], [ca.cross(force, rate) / square, ca.dot(force, rate) / ca.sqrt(square)])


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
