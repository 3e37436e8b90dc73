"""How hard the controller pulls toward its reference: less, as the delay grows or the thrust margin shrinks."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.governor.governor import Governor
from hmpc_ros.control.governor.standoff import Standoff
from hmpc_ros.control.lateness import Lateness
from hmpc_ros.control.rotor_loss import RotorLoss
from hmpc_ros.control.thrust_margin import ThrustMargin
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.interface import Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import POSITION
from hmpc_ros.systems.history import History

_PERIOD = 0.1  # s between changes of the restraint
_TOLERATED = 0.05  # s of delay that need no answer. The default cost's delay margin is 65 ms.
_URGENT, _PATIENCE = 0.09, 1.0  # s of unknown delay; s that a shorter one is left to the learner, which is finer
_SLOWING = 3.5  # 1/s: how the loop's time scale grows with further delay, through which a model's errors grow
_MIN_PACE = 0.5  # a slower loop yields too far to a torque that is not yet learned
_PACE_STEP = 0.02  # in one period, so that a passing error in the delay changes little
_KNOWN_SHARE, _RESOLUTION = 0.25, 0.01  # of a compensated delay, which still costs margin; s that may go unnoticed
_AMPLE, _SCANT, _LEAST = 2.0, 1.6, 1.1  # thrust-to-weight: restraint begins; is whole; and grows no further
_CLIMB_RATE = 3.6  # m/s for each metre of error in height, under the default cost
_MIN_HEIGHT_REACH = 0.3  # m. A shorter one could not pull against a wrong mass.
_MIN_LEVEL_SHARE = 0.5  # of the reach, that is left to a vehicle which is far too low


class Gentleness:
    """Only what flies is restrained. A balancing system that is slowed down falls over.

    `restraint` says how gentle the controller now is, and `further_delay` and `thrust_to_weight` say why.

    Set `is_wary` where no learner times the vehicle and plans will touch a limit, which leaves far less delay margin.
    A delay that goes unnoticed is then taken to be half the tolerated one, and no weight is bolder than its default.
    """

    def __init__(self, planner: Planner, reach: float) -> None:
        self._planner, self._reach = planner, reach
        system = planner.problem.system
        self._gravity = system.airframe.gravity if system.airframe else 0.0
        self._gauges = (Lateness(system), ThrustMargin(system)) if system.airframe else None
        self._governor = Governor(planner, self._gravity) if system.airframe and planner.problem.is_usual_cost else None
        self._standoff = Standoff(planner)
        self.restraint = Restraint(1.0, math.pi, *self._factors(1.0, 1.0))
        self.further_delay = 0.0  # s beyond the model's, which should be compensated too
        self.thrust_to_weight = math.inf  # as measured; infinite while it is unknown
        self._loss: RotorLoss | None = None
        self.is_wary, self._is_new = False, True
        self._scarcity, self._height_reach = 0.0, reach  # of thrust, from 0 to 1; m
        self._looked = -math.inf
        self._late_since = math.inf
        planner.restrain(self.restraint)

    @property
    def is_timing(self) -> bool:
        """Whether a further delay is being looked into, or borne."""
        return self._gauges is not None and (self._gauges[0].is_undecided or self._late_since < math.inf)

    def review(
        self,
        time: float,
        model: Model,
        history: History,
        velocity: Sequence[float],
        is_free: bool,
        is_learned_from: bool,
    ) -> None:
        """After each state. `is_free` is whether the vehicle is in the air and obeys.

        At lift-off, that comes before the learner takes samples.
        """
        self._standoff.review()
        if self._governor:
            self._governor.review(time, velocity, is_free)
        if self._gauges is None or not len(history):
            return
        lateness, margin = self._gauges
        lateness.update(time, model, history, is_free)
        unknown = lateness.beyond(model)
        self._late_since = min(self._late_since, time) if unknown > _TOLERATED else math.inf
        is_due = self.further_delay or lateness.is_guessing or unknown > _URGENT or time - self._late_since > _PATIENCE
        is_due = is_due or not is_learned_from
        if self.is_wary:
            self.further_delay = max(unknown, _TOLERATED / 2 - model.delay - model.lag)
        else:
            self.further_delay = unknown if unknown > _TOLERATED and is_due else 0.0
        if not is_free:
            margin.interrupt()
        if abs(time - self._looked) > _PERIOD - 1e-6:
            self._looked = time
            if is_free:
                margin.update(history)
            self.thrust_to_weight = margin.thrust_to_weight
            late = unknown + _KNOWN_SHARE * (model.delay + model.lag) + self._planner.problem.period / 2 + _RESOLUTION
            stiffness = _TOLERATED / late if is_free and not self.is_wary else 1.0
            self._restrain(model.delay + self.further_delay, stiffness)

    def do_without(self, loss: RotorLoss | None) -> None:
        """From the next plan on."""
        self._loss = loss
        self._pass_on()

    def _pass_on(self) -> None:
        self._planner.restrain(self._loss.restrained(self.restraint) if self._loss else self.restraint)

    def _restrain(self, delay: float, tolerable_stiffness: float) -> None:
        pace = max(1 / (1 + _SLOWING * max(delay - _TOLERATED, 0.0)), _MIN_PACE)
        if not self._is_new:
            pace = min(max(pace, self.restraint.pace - _PACE_STEP), self.restraint.pace + _PACE_STEP)
        self._is_new = False
        lift = max(self.thrust_to_weight, _LEAST)
        self._scarcity = min(max((_AMPLE - lift) / (_AMPLE - _SCANT), 0.0), 1.0)
        # The plan must be able to stop at the drawn-in reference, from the speed which that reference causes.
        stopping = 2 * (lift - 1) * self._gravity / _CLIMB_RATE**2
        self._height_reach = min(max(stopping, _MIN_HEIGHT_REACH), self._reach)
        factors = self._factors(tolerable_stiffness, pace)
        self.restraint = Restraint(pace, math.acos(1 / lift) if self._scarcity else math.pi, *factors)
        self._pass_on()

    def _factors(self, tolerable_stiffness: float, pace: float) -> list[float]:
        return self._governor.factors(tolerable_stiffness, pace) if self._governor else []

    def drawn_in(self, time: float, setpoints: Array, error: list[float], velocity: Sequence[float]) -> Array:
        """`error` leads from the vehicle to where the reference is now. `setpoints` is changed in place."""
        if (pull := self._pull(error)) is not error:
            setpoints[:, POSITION] -= np.subtract(error, pull)
        if self._governor:
            self._governor.govern(time, setpoints, pull, velocity)
        self._standoff.keep_clear(setpoints)
        return setpoints

    def kept_clear(self, setpoints: Array) -> Array:
        """In place of `drawn_in`, for setpoints that are near and gentle."""
        if self._governor:
            self._governor.rest()
        self._standoff.keep_clear(setpoints)
        return setpoints

    def _pull(self, error: list[float]) -> list[float]:
        """A far reference is drawn in, so that the speed and the QP's scale do not grow with distance.

        With little thrust to spare, height comes first. It is drawn in on its own, and further.
        """
        distance = math.hypot(*error)
        if distance <= (self._height_reach if self._scarcity else self._reach):
            return error
        level = vertical = min(self._reach / distance, 1.0)  # the shares of the error that are kept
        x, y, z = error
        if self._scarcity:
            height = self._height_reach / max(abs(z), self._height_reach)
            reach = self._reach * (max(height, _MIN_LEVEL_SHARE) if z > 0 else 1.0)
            level += self._scarcity * (reach / max(math.hypot(x, y), reach) - level)
            vertical += self._scarcity * (height - vertical)
        return [x * level, y * level, z * vertical]
