"""Decides whether a rotor has died. The controller and the learner each ask here.

A suspicion comes within a state or two, and a trial follows. The controller plans without that rotor, and yet at first
still commands it: after a mere knock, the vehicle then swings back. Then it stops the rotor: if another one has died,
or something else pulls, the vehicle then swings on. A suspicion that outlasts both becomes the verdict.
"""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.rotor_fit import TILTING, Loss, RotorFit, rotor_effects
from hmpc_ros.systems.actuators.direct import from_rest
from hmpc_ros.systems.actuators.timing import settling_time
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.multirotor import BODY_RATES, Multirotor

_WINDOW, _LONGEST_WINDOW = 0.3, 0.8  # s that are fitted; and at most, in a trial
_BEFORE = 0.15  # s of that before the death, which show what is usual
_LEAST_INTERVALS, _MAX_INTERVALS = 4, 45  # in a fit. At a high rate, each spans several states.
_CAPACITY = 2000  # states: all that a fit takes, at the highest rate
_PERIOD = 0.01  # s between looks
_JOLT, _JOLT_TIME = 0.15, 0.04  # of the turning that a rotor's loss causes, over these s: with less, nothing is fitted
_LOST = 0.6, 0.8  # of a rotor's effect: the range of what counts as death
_SLACK, _SURE = 0.15, 2.0  # of that effect; standard deviations
_POOR_FIT, _GOOD_FIT = 2.5, 1.5  # times the squared error of noise: the most for a suspicion, and for a verdict
_UNEXPLAINED = 0.15  # of the squared error that a death explains, may be left too: no inertia is known exactly
_LATER = (0.0, 0.0), (0.01, 0.025), (0.04, 0.03), (0.1, 0.03)  # s more of delay and lag, that are tried too
_ANSWER = 0.04  # s beyond the delay and the lag, that each part of a trial lasts
_LEAD = 16.0  # of squared error, by which a verdict must lead every other cause


def _misfit(loss: Loss) -> float:
    return (loss.left - _UNEXPLAINED * (loss.unharmed - loss.left)) / loss.size


class RotorWatch:
    """It finds the first death only, and never takes a verdict back."""

    def __init__(self, system: Multirotor) -> None:
        self._system, self._rest, self._stopped = system, system.rest_control(), np.clip(0.0, *system.limits)
        turning = np.linalg.norm(rotor_effects(system)[:, TILTING], axis=1) * self._rest
        self._jolt = _JOLT * float(np.median(turning))  # rad/s²
        # One that can still carry its share is better kept: the learner makes up for it, and nothing spins.
        self._lost = float(np.clip(1 - np.median(self._rest / system.limits[1]), *_LOST))
        self.history = History(system.state_size, len(system.controls), _CAPACITY)  # with the commands as sent
        self._rates: deque[tuple[float, float, float]] = deque()  # the time, roll rate and pitch rate, over _JOLT_TIME
        self.suspect: Loss | None = None
        self.wants_stop = self.is_sure = False  # whether the trial is in its second part; or is over
        self._timing = 0.0, 0.0  # s: the delay and the lag that fit best
        self._looked = self._jolted = -math.inf  # s
        self._start = self._accused = 0.0  # s: where the window begins, and since when this rotor has been the suspect

    def forget(self) -> None:
        """The next state does not continue the last."""
        self.history.clear()
        self._rates.clear()
        self.suspect = self.suspect if self.is_sure else None

    def note(self, time: float, state: Array, command: Array) -> float:
        """Take a state and its command. Returns the jolt: over 1, `look` should follow at once."""
        if self.is_sure:
            return 0.0
        self.history.append(time, state, command)
        rates, (roll, pitch, _) = self._rates, state[BODY_RATES].tolist()
        rates.append((time, roll, pitch))
        while len(rates) > 1 and rates[1][0] <= time - _JOLT_TIME:
            rates.popleft()
        return self._jolt_since(*rates[0])

    def is_alert(self, time: float) -> bool:
        """Whether a look would fit anything, even with no new jolt."""
        return self.suspect is not None or 0 <= time - self._jolted < _WINDOW / 2

    def look(self, time: float, delay: float, lag: float, sound_since: float) -> None:
        """At the last state. From `sound_since` on, the states are of a free vehicle."""
        if self.is_sure or not self._rates or abs(time - self._looked) < _PERIOD - 1e-6:
            return
        self._looked, last = time, self.suspect
        if last is None:
            if not self._is_jolted(time, sound_since):
                return
            self._start, self._timing = time - _WINDOW, (delay, lag)
        start = max(max(self._start, time - _LONGEST_WINDOW) - 1e-6, sound_since)
        fit = self._fit(start, *self._timing)
        if fit is None or (last is None and fit.missed_turning(_JOLT_TIME) < self._jolt):
            self.suspect = None
            return
        loss = fit.likeliest(last)
        is_suspect = self._is_suspect(time, loss)
        # Only a decision is worth the time that other timings take: to begin a trial, or to end it either way.
        if is_suspect if last is None else not is_suspect or self._is_proven(time, loss, delay + lag):
            loss = self._retimed(loss, start, delay, lag)
            is_suspect = self._is_suspect(time, loss)
        self.suspect = loss if is_suspect else None
        if last is None:
            self._start = max(self._start, loss.onset - _BEFORE)
        if last is None or last.rotor != loss.rotor:
            self._accused, self.wants_stop = time, False
        self.is_sure = bool(is_suspect) and self._is_proven(time, loss, delay + lag)
        self.wants_stop |= time - self._accused > self._part(delay + lag)

    def _is_jolted(self, time: float, sound_since: float) -> bool:
        first = self._rates[0]
        if first[0] < sound_since:
            first = next(each for each in reversed(self._rates) if each[0] <= sound_since)
        if self._jolt_since(*first) > 1:
            self._jolted = time
        return 0 <= time - self._jolted < _WINDOW / 2

    def _jolt_since(self, then: float, first_roll: float, first_pitch: float) -> float:
        time, roll, pitch = self._rates[-1]
        return math.hypot(roll - first_roll, pitch - first_pitch) / (self._jolt * max(time - then, _JOLT_TIME) + 1e-12)

    def _is_suspect(self, time: float, loss: Loss) -> bool:
        if self.suspect:  # noise must not end a trial
            is_lost = loss.torque.value > self._lost - _SLACK and loss.left < loss.unharmed
        else:
            least = self._lost + _SLACK * (time - loss.onset > _WINDOW - _BEFORE)
            is_lost = loss.torque.value - _SURE * loss.torque.deviation > least and loss.left < loss.unharmed - _LEAD
        return (
            is_lost
            and loss.thrust.value + _SURE * loss.thrust.deviation + _SLACK > self._lost
            and loss.turned > self._jolt * _JOLT_TIME  # one that is held misses every command, and stays still
            and _misfit(loss) < _POOR_FIT
        )

    def _is_proven(self, time: float, loss: Loss, lateness: float) -> bool:
        return bool(
            self.wants_stop
            and self.history.since(time - self._part(lateness))[2][:, loss.rotor].max() <= self._stopped[loss.rotor]
            and loss.thrust.value > max(self._lost, loss.thrust.deviation)  # which no mere torque shows
            and loss.torque.value > self._lost
            and loss.left < min(loss.unharmed, loss.runner_up) - _LEAD
            and _misfit(loss) < _GOOD_FIT
        )

    def _part(self, lateness: float) -> float:
        """s that each part of a trial lasts."""
        return _ANSWER + max(lateness, sum(self._timing)) - 1e-6

    def _retimed(self, loss: Loss, start: float, delay: float, lag: float) -> Loss:
        """After a quiet hover, nobody knows the true delay and lag. Others may fit better, with a death or without."""
        unharmed = loss.unharmed
        timings = [(0.0, 0.0), *((delay + later, lag + slower) for later, slower in _LATER)]
        for timing in [each for each in timings if each != self._timing]:
            if fit := self._fit(start, *timing):
                unharmed = min(unharmed, fit.misfit)
                if self.suspect and (rival := fit.likeliest(self.suspect)).left < loss.left - _LEAD:
                    loss, self._timing = rival, timing
        return loss._replace(unharmed=unharmed)

    def _fit(self, start: float, delay: float, lag: float) -> RotorFit | None:
        stamps, states, commands = self.history.since(start - 2 * settling_time(delay, lag))
        count = len(stamps) - 1 - int(stamps.searchsorted(start))
        if count < _LEAST_INTERVALS:
            return None
        stride, past = math.ceil(count / _MAX_INTERVALS), (stamps - stamps[-1], states, commands)
        rows = slice(-1 - count // stride * stride, None, stride)
        sent = from_rest(past, self._rest) if len(stamps) == len(self.history) else past
        controls = self._system.actuator_model.effective(sent, past[0][rows], delay, lag)
        return RotorFit(self._system, stamps[rows], states[rows], controls)
