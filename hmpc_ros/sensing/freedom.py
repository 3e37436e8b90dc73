"""Decides whether our command is in force and the vehicle is free. The controller and the learner each ask here.

A payload or a gust moves the vehicle first, and the commands follow. On the ground, in a hand or under another
controller it is the other way round: the commands change, and the motion does not. That raises a doubt. The controller
then adds a small, quick probe to its commands, and the answer to that settles it.
"""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.response import SLOW_WINDOWS, Response, full_thrust, quick_window
from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History

DISENGAGED = "the vehicle says that it is not obeying"
UNANSWERED = "the vehicle does not answer its commands: it is held, on the ground, or under another controller"
MAX_HINDSIGHT = SLOW_WINDOWS[-1] + 2  # s that `since` may lie back

# Accelerations are in the units of response.py.
_PERIOD = 0.05  # s between verdicts
_MAX_GAP = 0.5  # s between states
_NOTICED = np.array([2.0, 1.0, 0.8])  # change of the commands, in each slow window
_WEAK, _NIL, _LARGE = 0.35, 0.04, 3.0  # shares of such a change that raise a doubt, and that settle one this large
_EXCITED, _COHERENT, _INCOHERENT = 0.5, 0.7, 0.5  # RMS of the quick commands; shares of the motion that they explain
_FAINT, _USUAL_GAIN = 0.22, 0.5  # a gain under the first is no answer, of a vehicle whose lag leaves it the second
_TURNING_PROOF, _THRUST_PROOF = (0.15, 0.35), 1.0  # quick windows that an answer lasts; the second, once it is held
_UNSETTLED = 3.0  # quick windows, after which an unclear answer counts as none
_LAPSE = 4.0  # quick windows without a sign, after which the vehicle is given another chance
_AFTERMATH = 1.5  # quick windows
_MARGIN = 1.0  # s before a sign, in which the cause may have begun
_IDLE = 0.01  # of full thrust


class Freedom:
    def __init__(self, system: System) -> None:
        self._system, self._response = system, Response(system)
        self._recent = History(system.state_size, len(system.controls), 256)
        self._full = full_thrust(system) / np.square(full_thrust(system)).sum() if system.airframe else None
        self.engaged: bool | None = None  # what the vehicle says, if it does
        self.has_answered = False  # since it was last found not to
        self._is_new_and_inert = False  # from its start, it has done nothing of what was asked
        self.since = -math.inf  # s: when it became free; or else the last time at which it surely was
        self._is_held, self._gain = False, _USUAL_GAIN
        self._time = self._judged = self._began = self._evidence_from = self._last_sign = -math.inf
        self._doubted: float | None = None  # since when
        self._onset, self._interval = math.inf, 0.0
        self._answering: Array = np.zeros(1)  # quick windows, for each group of accelerations

    @property
    def is_free(self) -> bool:
        return not self._is_held and self.engaged is not False

    @property
    def reason(self) -> str:
        return DISENGAGED if self.engaged is False else UNANSWERED if self._is_held else ""

    @property
    def is_doubted(self) -> bool:
        """It hardly moves, so a new model can wait for the verdict."""
        return self._is_new_and_inert or self._doubted is not None

    @property
    def wants_probe(self) -> bool:
        return self.engaged is not False and (self._is_held or self._doubted is not None or self._is_fresh)

    @property
    def _is_fresh(self) -> bool:
        """A gentle start shows nothing of the delay, so the probe goes on until the learner has seen that."""
        return 0 <= self._time - self.since < _AFTERMATH * self.window

    @property
    def window(self) -> float:
        """s in which a probe must be answered."""
        return quick_window(self._interval)

    def tell(self, engaged: bool) -> None:
        """The vehicle's own word. Its yes proves nothing, since it may still stand on the ground."""
        if not engaged and self.is_free:
            self.since = min(self._onset, self._time - _MARGIN)
        elif engaged and self.engaged is False:
            self.since, self._is_held = self._time, False
            self.forget()
        self.engaged = engaged
        self.has_answered &= engaged

    def forget(self) -> None:
        """The next state does not continue the last."""
        self._recent.clear()
        self._doubted, self._onset = None, math.inf

    def add(self, time: float, state: Array, command: Array | None) -> None:
        """Take a believed state, and the command in force from then on, if that is known."""
        elapsed, self._time = time - self._time, time
        if command is None or self.engaged is False or not 0 < elapsed < _MAX_GAP:
            self.forget()
            self.since = min(self.since, time)
            if command is None or self.engaged is False:
                return
        if not len(self._recent):
            self._judged = self._began = self._last_sign = time
            self._evidence_from = time if self.has_answered else time - SLOW_WINDOWS[0]
            self._response.restart(time, at_rest=not self.has_answered)
            if self._is_idle(command[None]) and not self.has_answered:  # only a take-off begins so
                self._hold(time, time)
        self._recent.append(time, state, command)
        if time - self._judged > _PERIOD - 1e-6:
            times, states, commands = self._recent.since(self._judged)
            self._interval += (1 if not self._interval else 0.1) * (
                (time - times[0]) / (len(times) - 1) - self._interval
            )
            self._response.extend(times, states, commands)
            self._judge(time, time - self._judged, commands)
            self._judged = time

    def _judge(self, time: float, elapsed: float, commands: Array) -> None:
        window, is_faint = self.window, False
        if time - self._began >= window * 0.8:
            asked, gain, share = self._response.coherence(time, window)
            answers = (asked > _EXCITED) & (share > _COHERENT) & (gain > _NIL)
            self._answering = (self._answering + elapsed / window) * answers
            # Noise fits a probe by chance now and then, and thrust shows it far less clearly than turning does.
            if self._answering[-1] > _TURNING_PROOF[self._is_held]:
                self._gain += 0.3 * (min(gain[-1], _USUAL_GAIN) - self._gain)
                return self._release(time, answered=True)
            if self._answering[0] > _THRUST_PROOF:
                return self._release(time, answered=True)
            if answers.any():
                return None
            is_faint = asked[-1] > _EXCITED and share[-1] < _INCOHERENT and gain[-1] < _FAINT * self._gain / _USUAL_GAIN
        if self._is_idle_and_upheld(time, commands):
            return self._hold(time, time - 2 * _MARGIN)

        wanted, overdue, seen = self._response.swings(time, max(self._evidence_from, self._began))
        wanted, overdue = (part * (time - self._evidence_from >= SLOW_WINDOWS[0]) for part in (wanted, overdue))
        is_weak = (wanted > _NOTICED) & (seen < _WEAK * self._gain / _USUAL_GAIN * wanted)
        self._is_new_and_inert = not self.has_answered and time - self._began < SLOW_WINDOWS[0] and self._is_inert(time)
        if is_weak.any():
            self._doubted, self._last_sign = time if self._doubted is None else self._doubted, time
            self._onset = min(self._onset, max(time - SLOW_WINDOWS[is_weak.argmax()], self._evidence_from) - _MARGIN)
        doubted = 0.0 if self._doubted is None else (time - self._doubted) / window
        if ((overdue > _LARGE) & (seen < _NIL * overdue)).any() or (is_faint and (self._is_held or doubted > 0.9)):
            self._hold(time, self._onset)
        elif doubted > _UNSETTLED and is_weak.any() and self._full is not None:
            self._hold(time, self._onset)
        elif time - self._last_sign > _LAPSE * window and (self._is_held or self._doubted is not None):
            self._release(time, answered=False)
        return None

    def _is_inert(self, time: float) -> bool:
        asked, seen = self._response.means(np.array([self._began - _PERIOD, self._began, time]))
        wanted = np.abs(asked[1] - asked[0]).max()
        return bool(wanted > _NOTICED[1] and np.abs(seen[1] - seen[0]).max() < _WEAK * _WEAK * wanted)

    def _is_idle(self, commands: Array) -> bool:
        return self._full is not None and (commands @ self._full).max() <= _IDLE

    def _is_idle_and_upheld(self, time: float, commands: Array) -> bool:
        """Without thrust, a free body falls."""
        if not self._is_idle(commands):
            return False
        assert self._system.airframe is not None
        gravity = self._system.airframe.gravity
        asked, seen = self._response.means(np.array([max(time - SLOW_WINDOWS[0] / 2, self._began), time]))
        return bool(asked[0, 0] < 2 * _IDLE * gravity and abs(seen[0, 0]) > 0.8 * gravity)

    def _hold(self, time: float, onset: float) -> None:
        if not self._is_held:
            self.since = min(onset, self._onset, time - _MARGIN)
        self._is_held, self._last_sign, self.has_answered, self._is_new_and_inert = True, time, False, False

    def _release(self, time: float, answered: bool) -> None:
        if self._is_held:
            self.since = time
        self._is_held, self._doubted, self._onset, self._is_new_and_inert = False, None, math.inf, False
        self._evidence_from = time - self.window / 2
        self.has_answered |= answered
