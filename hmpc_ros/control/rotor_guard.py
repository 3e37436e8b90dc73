"""The controller's answer to a rotor that seems dead: a trial, and then flight without it."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.gentleness import Gentleness
from hmpc_ros.control.rotor_loss import RotorLoss
from hmpc_ros.planning.interface import Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.rotor_watch import RotorWatch
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.multirotor import Multirotor

_HARD = 2.5  # times the least jolt. In rough flight, a look at every one would take a fifth of the time.


class RotorGuard:
    """It plans without a rotor from the first suspicion on, since each 10 ms of waiting costs a quadrotor 30 cm.

    That rotor's commands are struck from `history`, so that all who read it see what really acted.
    """

    def __init__(self, system: Multirotor, planner: Planner, gentleness: Gentleness, history: History) -> None:
        self._planner, self._gentleness, self._history = planner, gentleness, history
        self.watch, interval = RotorWatch(system), float(planner.problem.intervals[-1])
        self._losses = [RotorLoss(system, rotor, interval) for rotor in range(len(system.controls))]
        self._rest = system.rest_control()
        self._assumed: RotorLoss | None = None
        self._on_trial = 0.0  # the suspect's command in the first part of its trial
        self.loss: RotorLoss | None = None  # once that is sure
        self.rethinking = 0  # further calls of the planner, at the next state

    @property
    def is_on_trial(self) -> bool:
        return self._assumed is not self.loss

    def command(self, wanted: Array) -> Array:
        if self._assumed is None:
            return wanted
        command = self._assumed.command(wanted)
        if self.is_on_trial and not self.watch.wants_stop:
            command[self._assumed.rotor] = self._on_trial
        return command

    def note(self, time: float, state: Array, command: Array, is_hurried: bool) -> bool:
        """Take each state and its command. Returns whether `review` must follow at once."""
        return self.watch.note(time, state, command) > (_HARD if is_hurried else 1) or self._assumed is not None

    def review(self, time: float, state: Array, model: Model, sound_since: float) -> float | None:
        """After a state has been added to the history, and noted. Returns the time of a death, once.

        From `sound_since` on, the states are of a free vehicle.
        """
        if self.loss:
            self.loss.review(state)
            return None
        delay = model.delay + self._gentleness.further_delay
        self.watch.look(time, delay, model.lag, sound_since)
        suspect = self.watch.suspect
        self._assume(suspect and self._losses[suspect.rotor])
        if suspect is None:
            return None
        self._history.since(suspect.onset - delay - model.lag)[2][:, suspect.rotor] = 0.0
        self.loss = self._assumed if self.watch.is_sure else None
        return suspect.onset if self.loss else None

    def forget(self) -> None:
        """The next state does not continue the last. A verdict stands."""
        self.watch.forget()
        self._assume(self.loss)

    def _assume(self, loss: RotorLoss | None) -> None:
        if loss is self._assumed:
            return
        sent = self.watch.history.since(-np.inf)[2]
        if count := min(len(sent), len(self._history)):  # what was struck for another suspect did act
            self._history.since(-np.inf)[2][-count:] = sent[-count:]
            self._on_trial = max(sent[-1, loss.rotor], self._rest[loss.rotor]) if loss else 0.0
        self._assumed, self.rethinking = loss, self._planner.rethinking
        self._gentleness.do_without(loss)
