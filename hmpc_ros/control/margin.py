"""By how much each node of the plan stays inside the limits, because the model may be wrong."""

import math
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.control.tube import tube_of
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.surroundings import PLACE, SPEED, TILT
from hmpc_ros.residuals.model import term_effects
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_PERIOD, _MAX_GAP = 0.05, 0.4  # s between updates: at least; and at most, but for the first
_WIDENING, _NARROWING = 0.15, 0.6  # s, the time constants. A step in a hard constraint would jolt the vehicle.
_STEEP = 0.02  # m still to widen by, which is not done in one long step
_UNKNOWN = 2.0  # in units of the acceleration scale: the most that is allowed for an error which has not been seen
_ABSURD = 20.0  # in the same units: a larger error is an impact, and would take long to fade
_ACQUAINTANCE = 1.0  # s of flight for each factor of e by which the record replaces that, if the model has no band
_HEADROOM, _MEMORY = 1.2, 1.5  # on the largest recent error, which is then about a 95% bound; s in which it fades
_STEADY, _SUDDEN = 0.3, 0.6  # s of a low pass that takes out the sensors' noise; the share that counts without it
_WIDEST = np.array([0.5, 0.5, 0.5, 1.0, math.radians(15)])  # m, m/s and rad, before the factor
_LONGEST_LEAD = 0.09  # s. A later loop has wide margins too, but would not bear an observer's feedback.
_MOST_SHARE = 0.2  # of the speed limit or the tilt limit. An unlearned model's whole margin would stop a slow vehicle.


class Margin:
    """Bounds each acceleration's error, by the model's band or else by the guard's record, and carries it along the
    plan. So it widens even if the learner is dead. It is zero for a pendulum, whose swing is nowhere near rest.

    Where nothing is learned, the margin may not fit inside the speed or the tilt limit, and will not shrink.
    `covered` is the share that does, and `is_cramped` is whether that has been less than all in this flight.
    """

    def __init__(self, planner: Planner, guard: ModelGuard, factor: float) -> None:
        problem, system = planner.problem, planner.problem.system
        self._planner, self._guard, self._factor, self._system = planner, guard, factor, system
        self._tube = tube_of(problem) if factor and not system.linkage else None
        self._turned = _turned(system)
        spans = np.tril(np.append(1e-9, problem.intervals))
        self._so_far = spans / spans.sum(axis=1, keepdims=True)  # a mean over the time up to each node
        # The heading is free, so these axes share one margin.
        self._alike = system.free_axes & (True, True, not system.airframe)
        self._unknown = _UNKNOWN * system.error_scale
        self._most = np.full(TILT + 1, np.inf)
        self._limited = [place for place, name in ((SPEED, "max_speed"), (TILT, "max_tilt")) if problem.has_limit(name)]
        self._most[[SPEED, TILT]] = (
            _MOST_SHARE * problem.cost.max_speed,
            _MOST_SHARE * math.radians(problem.cost.max_tilt),
        )
        self.reset()

    def reset(self) -> None:
        """There is no plan. What the ground did at the end of a flight says nothing of the next."""
        self._record, self._steady = np.zeros((2, len(self._unknown)))
        self._updated, self._watched = -math.inf, 0.0  # s; and s of flight that the record has seen
        self._planner.surroundings.margins[:] = 0.0
        self._whole = self._planner.surroundings.margins.copy()
        self.covered, self.is_cramped, self.is_widening = 1.0, False, False

    @property
    def size(self) -> float:
        """m: the widest margin of the position, along the plan."""
        return float(self._planner.surroundings.margins[-1, PLACE].max())

    def review(self, time: float, lead: float, is_flying: bool) -> None:
        """After a plan. `lead` is the seconds from a state to the plan's first node."""
        elapsed = abs(time - self._updated)
        if self._tube is None or elapsed < _PERIOD - 1e-6:
            return
        self._updated, elapsed = time, elapsed if elapsed < _MAX_GAP else 2 * _PERIOD
        self._record *= math.exp(-elapsed / _MEMORY)
        if is_flying and (missed := self._guard.missed) is not None:
            self._add_to_record(missed, elapsed)
        planner = self._planner
        with np.errstate(all="ignore"):  # the plan may have diverged
            squares = np.fmax(self._stated(), self._record) ** 2
            squares = self._so_far @ self._turned(planner.states, squares)[0]
            responses = self._tube.responses(planner.restraint, lead)
            wanted = np.sqrt(responses**2 @ squares[:, :, None])[:, :, 0]
        place = wanted[:, PLACE]
        place[:, self._alike] = place[:, self._alike].max(axis=1, keepdims=True, initial=0.0)
        if not np.isfinite(wanted).all():
            return
        whole, around = self._whole, planner.surroundings
        change = self._factor * np.minimum(np.maximum.accumulate(wanted), _WIDEST) - whole
        self.is_widening = bool(change[-1, PLACE].max() > _STEEP)
        step = _PERIOD if self.is_widening and elapsed > 2 * _PERIOD else elapsed
        whole -= change * np.where(change > 0, math.expm1(-step / _WIDENING), math.expm1(-elapsed / _NARROWING))
        around.margins[:] = np.minimum(whole, self._most)
        is_unlearned, self.covered = self._guard.model.residual == "none", 1.0
        if is_unlearned and lead < _LONGEST_LEAD:
            self.covered /= float((wanted / self._most)[:, self._limited].max(initial=1.0))
        # A first model comes before the delay is sure, so it does not end the wariness at once.
        self.is_cramped = (is_unlearned or self._watched < _ACQUAINTANCE) and (self.is_cramped or self.covered < 1)
        if self.is_cramped:  # or each plan would use the room at its first nodes, and an unknown delay would pass it
            around.margins[1:, SPEED] = around.margins[-1, SPEED]

    def _add_to_record(self, missed: Array, elapsed: float) -> None:
        if np.isfinite(missed).all():
            self._watched += elapsed
            missed = missed.clip(-_ABSURD * self._system.error_scale, _ABSURD * self._system.error_scale)
            self._steady -= math.expm1(-elapsed / _STEADY) * (missed - self._steady)
            largest = np.maximum(_HEADROOM * np.abs(self._steady), _SUDDEN * np.abs(missed))
            self._record = np.maximum(self._record, largest)

    def _stated(self) -> Array:
        """(nodes, accelerations): the model's own bound on its errors."""
        states, controls = self._planner.states, self._planner.controls
        if (uncertainty := self._guard.uncertainty) is None:
            return np.tile(self._unknown * math.exp(-self._watched / _ACQUAINTANCE), (len(states), 1))
        effects = term_effects(self._system, states, np.vstack([controls, controls[-1:]]))
        return np.fmin(uncertainty.bounds(effects), self._unknown)


@lru_cache(maxsize=16)
def _turned(system: System) -> Numeric:
    """From a state and the squared errors there, to those that do the same at rest. Thrust tilts with it."""
    state, _ = system.symbols()
    count = len(system.velocities)
    squares, accelerations = ca.SX.sym("squares", count), ca.SX.sym("accelerations", count)
    if system.airframe is None:
        return Numeric([state, squares], [squares])
    forces = count - len(system.airframe.turning_axes)
    to_world = ca.jacobian(system.path_motion(state, accelerations)[1], accelerations)[:, :forces]
    turned = (to_world**2 @ squares[:forces])[np.flatnonzero(system.free_axes).tolist()]
    return Numeric([state, squares], [ca.vertcat(turned, squares[forces:])])
