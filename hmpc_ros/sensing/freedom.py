"""Decides whether our command is in force and the vehicle is free. The controller and the learner each ask here.

A payload or a gust moves the vehicle first, and the commands follow. On the ground, in a hand or under another
controller it is the other way round: the commands change, and the motion does not. That raises a doubt. The controller
then adds a small, quick probe to its commands, and the answer to that settles it.
"""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.response import SLOW_WINDOWS, Response, Swings, quick_window
from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History

DISENGAGED = "the vehicle says that it is not obeying"
UNANSWERED = "the vehicle does not answer its commands: it is held, on the ground, or under another controller"
MAX_HINDSIGHT = SLOW_WINDOWS[-1] + 2  # s that `since` may lie back

_PERIOD, _CALM_PERIOD = 0.05, 0.1  # s between verdicts; and while nothing is in doubt
_MAX_GAP = 0.5  # s between states
_MARGIN = 1.0  # s before a sign, in which its cause may have begun

# Slow changes. Accelerations are in the units of response.py.
_NOTICED = np.array([2.0, 1.0, 0.8])  # change of the commands, in each slow window
_WEAK, _NIL, _LARGE = 0.35, 0.04, 3.0  # shares of such a change that raise a doubt, and that settle one this large
_TOLERANCE_STEP = 1.25  # a factor on that for each false alarm, so that rough air is not probed always
_MAX_TOLERANCE = 2.5
_UNPROVEN = 2.0  # s without any motion, after which a probe tells a perfect hover from the ground
_STILL = 0.12  # share of the first commands
_STIRRED, _STIRRING = 1.0, 0.2  # a change of motion that no sensor's noise accounts for, as a mean over these s
_SAGGED = 0.02  # m, as much of a sign
_UPHELD, _LITTLE_THRUST, _IDLE = 0.3, 0.2, 0.02  # s; shares of the model's weight
_UPHOLDING = 0.7  # such a share: with more just now, there is no need to look further back

# Quick changes. Durations are in quick windows.
_EXCITED, _COHERENT, _INCOHERENT = 0.5, 0.7, 0.55  # RMS of the commands; shares of the motion that they explain
_ECHO = 2.0  # a higher gain in thrust is only the feedback of a noisy velocity
_PLAIN = 0.3  # a gain that noise does not feign, so that the second share will do
_PROBED, _PROBED_HARD = 0.7, 2.8  # RMS of commands that hold a probe; and one at its strongest
_FAINT, _USUAL_GAIN = 0.13, 0.5  # a gain under the first is no answer, of a vehicle whose lag leaves it the second
_GAIN_STEP = 0.3  # of the filter on that gain
# How long an answer must last. Noise fits a probe by chance now and then, and thrust shows it less well than turning.
_ENDS_DOUBT, _ENDS_HOLD, _BY_THRUST = 0.15, 0.35, 1.0
_FILLED, _UNSETTLED = 0.8, 3.0  # of probing, after which a faint answer counts as none; and an unclear one
_UNPROBED = 1.2  # after which a doubt is dropped if no probe has come, as in a log
_LAPSE = 4.0  # without a sign, after which the vehicle is given another chance
_LULL = 0.25  # s after quiet commands in which only a doubt is worth listening for an answer
_AFTERMATH = 1.5  # that the probe goes on for: a gentle start would show the learner nothing of the delay


class Freedom:
    def __init__(self, system: System) -> None:
        self._gravity = system.airframe.gravity if system.airframe else None
        self.response, self._locate, self._first_height = Response(system), system.locate, 0.0
        self._recent = History(system.state_size, len(system.controls), 256)
        self.engaged: bool | None = None  # what the vehicle says, if it does
        self.has_answered = False  # since it was last found not to
        self.is_unclear = False  # whether a stronger probe would tell more
        self.since = -math.inf  # s: when it became free; or else the last time at which it surely was
        self._is_held = self._is_inert = self._has_stirred = self._began_idle = False
        self._time = self._judged = self._began = self._evidence_from = self._last_sign = -math.inf
        self._doubted: float | None = None  # since when
        self._onset, self._interval, self._gain = math.inf, 0.0, _USUAL_GAIN
        self.window = quick_window(self._interval)  # s in which a probe must be answered
        self._tolerance, self._quiet = 1.0, -math.inf  # s: when the commands last had no quick changes to answer
        self._answering: Array = np.zeros(1)  # for how long, in each group of accelerations

    @property
    def is_free(self) -> bool:
        return not self._is_held and self.engaged is not False

    @property
    def reason(self) -> str:
        return DISENGAGED if self.engaged is False else UNANSWERED if self._is_held else ""

    @property
    def is_doubted(self) -> bool:
        """It hardly moves, so a new model can wait for the verdict."""
        return self._is_inert or self._doubted is not None

    @property
    def seems_free(self) -> bool:
        return self.is_free and self._has_stirred and self._doubted is None

    @property
    def wants_probe(self) -> bool:
        is_fresh = 0 <= self._time - self.since < _AFTERMATH * self.window
        return self.engaged is not False and (self._is_held or self._doubted is not None or is_fresh)

    def tell(self, engaged: bool) -> None:
        """The vehicle's own word. Its yes proves nothing, since it may still stand on the ground."""
        if not engaged and self.is_free:
            self.since = min(self._onset, self._time - _MARGIN)
        elif engaged and self.engaged is False:
            self.since, self._is_held = self._time, False
        self.engaged = engaged
        self.has_answered &= engaged

    def forget(self) -> None:
        """The next state does not continue the last."""
        self._recent.clear()
        self._doubted, self._onset = None, math.inf

    def add(self, time: float, state: Array, command: Array | None) -> None:
        """Take a believed state, and the command in force from then on, if that is known."""
        elapsed, self._time, self.since = time - self._time, time, min(self.since, time)
        if command is None or self.engaged is False:
            self._has_stirred = False
            return self.forget()
        if not 0 < elapsed < _MAX_GAP or not len(self._recent):
            self._begin(time, is_idle=not command.any())
            self._first_height = self._height(state)
        self._recent.append(time, state, command)
        is_calm = self._has_stirred and not self._is_held and self._doubted is None
        if time - self._judged > (_CALM_PERIOD if is_calm else _PERIOD) - 1e-6:
            times, states, commands = self._recent.since(self._judged)
            interval = (time - times[0]) / (len(times) - 1)
            self._interval += (interval - self._interval) * (_PERIOD if self._interval else 1)
            self.window = quick_window(self._interval)
            self.response.extend(times, states, commands)
            self._judge(time, time - self._judged)
            self._judged = time
        return None

    def _height(self, state: Array) -> float:
        return float(self._locate(state)[2])

    def _begin(self, time: float, is_idle: bool) -> None:
        self.forget()
        self._judged = self._began = self._last_sign = time
        self._evidence_from, self._began_idle = time if self._has_stirred else time - SLOW_WINDOWS[0], is_idle
        self.response.restart(time, at_rest=not self._has_stirred)

    def _judge(self, time: float, elapsed: float) -> None:
        swings = self.response.swings(time, max(self._evidence_from, self._began))
        if time - self._evidence_from < SLOW_WINDOWS[0]:
            swings = Swings(0 * swings.asked, 0 * swings.overdue, swings.seen)
        is_weak = (swings.asked > self._tolerance * _NOTICED) & (
            swings.seen < _WEAK * self._gain / _USUAL_GAIN * swings.asked
        )
        is_suspect = True in is_weak.tolist()
        is_dead = True in ((swings.overdue > _LARGE) & (swings.seen < _NIL * swings.overdue)).tolist()
        if self.seems_free and not (is_suspect or is_dead) and 0 <= time - self._quiet < _LULL:
            may_be_upheld = self._gravity and self.response.last_thrust < _UPHOLDING * self._gravity
            return self._hold(time) if may_be_upheld and self._is_upheld(time) else None
        is_probed, is_faint = self._listen(time, elapsed)
        if self._answering.any():
            return None
        is_weighed_down = self._is_weighed_down(time)
        if is_suspect:
            self._doubted, self._last_sign = time if self._doubted is None else self._doubted, time
            self._onset = min(self._onset, max(time - SLOW_WINDOWS[is_weak.argmax()], self._evidence_from) - _MARGIN)
        elif self._gravity and not self._has_stirred and self._doubted is None and time - self._began > _UNPROVEN:
            self._doubted = self._last_sign = time
        probed = 0.0 if self._doubted is None else (time - self._doubted - self.response.delay) / self.window
        if (
            is_dead
            or (is_faint and (self._is_held or probed > _FILLED))
            or (is_probed and is_suspect and probed > _UNSETTLED)
            or (is_weighed_down and not self._is_held)  # once: a steady hover that is joined late looks the same
            or self._is_upheld(time)
        ):
            self._hold(time)
        elif self._is_held or self._doubted is not None:
            is_unprobed = probed > _UNPROBED and not (is_probed or self._is_held)
            if is_unprobed or time - self._last_sign > _LAPSE * self.window:
                self._release(time)
        return None

    def _listen(self, time: float, elapsed: float) -> tuple[bool, bool]:
        """Follow the answer to the quick commands. Returns whether they hold a probe, and clearly get none."""
        if time - self._began < _FILLED * self.window:
            self._answering = np.zeros(1)
            return False, False
        asked, gain, share = self.response.coherence(time, self.window)
        self._quiet = time if max(asked.tolist()) < _EXCITED and self._has_stirred else -math.inf
        answers = (asked > _EXCITED) & (gain > _NIL) & (share > np.where(gain > _PLAIN, _INCOHERENT, _COHERENT))
        answers[0] &= gain[0] < _ECHO or not self._gravity
        self._answering = (self._answering + elapsed / self.window) * answers
        is_turning = self._answering[-1] > (_ENDS_HOLD if self._is_held else _ENDS_DOUBT)
        if is_turning:
            self._gain += _GAIN_STEP * (min(gain[-1], _USUAL_GAIN) - self._gain)
        if is_turning or self._answering[0] > _BY_THRUST:
            self._release(time)
            self.has_answered = True
        is_probed = bool(asked[-1] > _PROBED)
        self.is_unclear = bool(gain[-1] > _NIL and not answers[-1])
        is_sure = self.has_answered or asked[-1] > _PROBED_HARD  # that a small gain is not just a slow vehicle's
        faint = _FAINT * self._gain / _USUAL_GAIN if is_sure else _NIL
        return is_probed, is_probed and share[-1] < _INCOHERENT and gain[-1] < faint

    def _is_weighed_down(self, time: float) -> bool:
        """Whether, from its start, more or less thrust has not moved it. At first, a long delay looks the same."""
        self._is_inert, age = False, time - self._began
        if self._has_stirred:
            return False
        means = self.response.means(np.array([max(time - _STIRRING, self._began), time]))
        asked, seen = (np.abs(part[0] - self.response.steady) for part in means)
        has_sagged = (
            bool(self._gravity) and abs(self._height(self._recent.since(time)[1][-1]) - self._first_height) > _SAGGED
        )
        self._has_stirred = has_sagged or bool(seen.max() * min(age / _STIRRING, 1) > _STIRRED)
        self._is_inert = bool(age < SLOW_WINDOWS[0] and asked.max() > _STIRRED and seen.max() < _STILL * asked.max())
        is_overdue = bool(self._gravity) and age > _UPHELD + self.response.delay
        return is_overdue and not self._has_stirred and asked[0] > _STIRRED and seen[0] < _WEAK * asked[0]

    def _is_upheld(self, time: float) -> bool:
        """Without thrust, a free body falls. So it does at the start of a take-off's ramp."""
        if self._gravity is None or time - self._began < _UPHELD + self.response.delay:
            return False
        asked, seen = (part[0, 0] / self._gravity for part in self.response.means(np.array([time - _UPHELD, time])))
        is_ramp = self._began_idle and time - self._began < 2 * _UPHELD + self.response.delay
        return bool(asked < (_LITTLE_THRUST if is_ramp else _IDLE) and abs(abs(seen) - 1) < _LITTLE_THRUST)

    def _hold(self, time: float) -> None:
        if not self._is_held:
            self.since = min(self._onset, time - _MARGIN - _UPHELD) if self._has_stirred else self._began - _PERIOD
        self._is_held, self._last_sign, self.has_answered, self._is_inert = True, time, False, False

    def _release(self, time: float) -> None:
        if self._is_held:
            self.since = time
        elif self._doubted is not None:
            self._tolerance = min(self._tolerance * _TOLERANCE_STEP, _MAX_TOLERANCE)
        self._is_held, self._doubted, self._onset = False, None, math.inf
        self._is_inert, self._has_stirred, self._evidence_from = False, True, time - self.window / 2
