"""Turns a stream of states and commands into smoothed samples, one for each stretch of flight."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.prediction import Passage
from hmpc_ros.learning.samples import CausalLowPass, Samples, sampler_of
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.timing import USUAL_INTERVAL, TimingEstimator
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.sensing.freedom import Freedom
from hmpc_ros.sensing.rotor_watch import RotorWatch
from hmpc_ros.sensing.screen import StateScreen, Verdict
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.actuators.timing import MEMORY, settling_time
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.multirotor import with_rotors

_MAX_JUMP = 0.5  # m
_MAX_GAP = 0.11  # s between states, or three of the usual intervals if that is longer
_MAX_SILENCE = 0.3  # s without a command, after which nobody knows what the actuators do
_MODEL_ERROR = 0.04  # in units of the acceleration scale: what no residual is expected to explain
_TIMING_ERROR = 0.15  # of the change in the controls' effect within a stretch
_MAX_SWING = 1.0  # m/s: an interval times the acceleration's change in it. Past this, a tumble outruns the sampling.
_NOISE_KEPT = 0.07  # of the noise of one interval of USUAL_INTERVAL, once filtered
_CAPACITY = 4000  # states that are kept for learning again
_NOISE_STRETCHES = 25  # the sensors' noise is the median of so many
_NOISE_INTERVAL = 0.025  # s. Between states that are further apart, motion would pass for noise.
_ROUGHNESS_TO_NOISE = math.sqrt(math.pi / 70)  # white noise's first difference, RMS, over its fourth's mean size
_JOLTED_FROM = 0.05  # s into a run, in which a jolt is measured from the run's beginning
_SATURATION_ROWS = 6  # before a stretch, whose saturation may still act in it


class Stretch(NamedTuple):
    sample: Samples  # one row
    duration: float  # s
    noise: Array  # the standard deviation of its targets


class _Row(NamedTuple):
    time: float
    state: Array
    command: Array
    is_commanded: bool
    is_break: bool


class SampleStream:
    def __init__(self, model: Model, inputs: tuple[str, ...], settings: LearnerSettings) -> None:
        system = self._system = model.system
        self._settings, self._sampler = settings, sampler_of(system, inputs)
        self.period = settings.period  # s of flight in a stretch
        self.screen, self.freedom = StateScreen(system, _MAX_JUMP), Freedom(system)
        self._watch = RotorWatch(rotors) if (rotors := with_rotors(system)) else None
        self.misled_since: float | None = None  # s, when a rotor died. The caller clears it.
        self.timing = TimingEstimator(model, settings)
        self.coefficients = model.coefficients  # of the admitted model
        self._history = History(system.state_size, len(system.controls), _CAPACITY)
        self._low_pass = CausalLowPass(settings.smoothing, settings.smoothing)
        self._roughness, self._measured = np.zeros((_NOISE_STRETCHES, len(system.velocities))), 0  # a ring
        self._sensor_noise = np.zeros(len(system.velocities))
        self._command = self._rest_control = system.rest_control()
        self._commanded = -math.inf  # when
        self._began = self._taken = 0.0  # the times of this unbroken run's first state, and of the last one used
        self._now, self._interval = -math.inf, math.inf  # the time of the last state appended, and since the one before
        self._is_blind, self._looked = False, -math.inf  # s, at the rotors
        self._held: _Row | None = None
        self._revisions, self._sound_since = 0, -math.inf  # the screen's that are known here; and when the last was

    @property
    def age(self) -> float:
        """Seconds of unbroken flight."""
        return self._now - self._began

    @property
    def place(self) -> tuple[Array, Array]:
        """The latest state and command."""
        return self.screen.state, self._command

    def add(self, time: float, state: Array, command: Array | None) -> bool:
        """Returns whether a stretch is now complete. Without a `command`, the last one stays in force."""
        verdict = self.screen.check(time, state)
        if verdict not in (Verdict.GOOD, Verdict.BREAK):
            return False
        screen = self.screen
        if command is not None and math.isfinite(sum(efforts := command.tolist())):
            low, high = self._system.limits
            self._command = np.minimum(np.maximum(command, low), high) if any(efforts) else np.zeros(len(efforts))
            self._commanded = screen.time
        screen.note_command(self._command, defer=True)
        is_commanded = 0 <= screen.time - self._commanded <= _MAX_SILENCE
        row = _Row(screen.time, screen.state, self._command, is_commanded, verdict is Verdict.BREAK)
        # Of a bunch, only the last state is stamped truly and answered lastingly. The next bunch shows which that was.
        held, self._held = self._held, None
        if held and screen.bunching.supersedes:
            row, held = row._replace(is_break=row.is_break or held.is_break), None
        is_complete = held is not None and self._append(*held)
        if not screen.bunching.is_expected:
            return self._append(*row)
        self._held = row
        return is_complete

    def _append(self, time: float, state: Array, command: Array, is_commanded: bool, is_break: bool) -> bool:
        elapsed, self._now = time - self._now, time
        self.freedom.add(time, state, command if is_commanded else None)
        if self._is_complete(elapsed) or is_break or self._is_blind or not (is_commanded and self.freedom.seems_free):
            self.screen.catch_up()
        if not is_commanded or is_break or elapsed > max(_MAX_GAP, 3 * self._interval):
            self._history.clear()
        self._interval = elapsed
        if not is_commanded:
            return False
        # What a held vehicle was told is kept, since it still acts when the vehicle comes free.
        was_blind, self._is_blind = self._is_blind, not self.freedom.is_free or bool(self.screen.miswiring)
        if was_blind or self._is_blind or not len(self._history):
            self.begin_run()
        if not len(self._history):
            self._history.append(time - 1e-6, state, self._rest_control)  # the best guess at what went before
        self._history.append(time, state, command)
        self._watch_rotors(time, state, command)
        return self._is_complete(elapsed)

    def _is_complete(self, elapsed: float) -> bool:
        """Whether the last state, `elapsed` s after the one before, is the nearest to the stretch's end."""
        return self._now - self._taken > self.period - min(elapsed, self.period) / 2

    @property
    def until_complete(self) -> float:
        """s from the last state to the one that is expected to complete a stretch."""
        left = self._taken + self.period - self._now
        return (
            max(round(left / self._interval), 1) * self._interval if 0 < self._interval < self.period else self.period
        )

    @property
    def suspects_rotor(self) -> bool:
        return bool(self._watch and self._watch.suspect and not self._watch.is_sure)

    def _watch_rotors(self, time: float, state: Array, command: Array) -> None:
        """The controller stops a dead rotor. Then the old model holds again, and only the moments between mislead."""
        if (watch := self._watch) is None or watch.is_sure:
            return
        if len(self._history) <= 2:
            watch.forget()
        delay, lag = self.timing.delay, self.timing.lag
        if not (watch.note(time, state, command) > 1 or watch.is_alert(time) or time - self._began < _JOLTED_FROM):
            return
        if watch.suspect is None and 0 <= time - self._looked < self.period - self._settings.period:
            return  # a learner that has slowed down takes its time over this too
        self._looked = time
        self.screen.catch_up()
        watch.look(time, delay, lag, max(self._began, self.screen.seamless_since))
        if watch.is_sure and (loss := watch.suspect):
            self._history.since(loss.onset - delay - lag)[2][:, loss.rotor] = 0.0
            self.misled_since = loss.onset
            self.begin_run()

    def begin_run(self) -> None:
        """What came before the last state is not learned from, or replayed."""
        self._began = self._taken = self._now
        self._low_pass.reset()
        self.timing.reset_filters()

    def retime(self) -> bool:
        """Let the complete stretch inform the delay and the lag.

        Returns whether what was learned is in doubt: they changed, or the screen found that the velocity is late.
        """
        if self._revisions != self.screen.revisions:
            self._revisions, self._sound_since = self.screen.revisions, self._now
            self.timing.reset_filters()
            return True
        if not self._is_sound(self._taken, self._now):
            return False
        self._measure_noise()
        return self.timing.estimating and self.timing.update(*self._window(self._taken, self._now), self._sensor_noise)

    def take(self) -> Stretch | None:
        """The complete stretch, unless what the actuators did in it is unknown."""
        start, self._taken = self._taken, self._now
        return self._stretch(start, self._taken)

    def replay(self) -> Iterator[Stretch]:
        """The stretches of this unbroken run that were already taken, timed as is now believed."""
        self._low_pass.reset()
        times = self._history.since(self._began)[0]
        start = times[0]
        for end in times[times <= self._taken]:
            if end == self._taken > start or end - start > 0.9 * self._settings.period:
                if stretch := self._stretch(start, end):
                    yield stretch
                start = end

    @property
    def now(self) -> float:
        """s: the time of the last state that was used."""
        return self._now

    def passage(self, start: float) -> Passage | None:
        """From the state of that time to the one nearest HORIZON later, if that was all free flight."""
        later = self._history.since(start)[0][1:]
        if not (len(later) and self._began <= start < self._now):
            return None
        end = later[np.abs(later - start - HORIZON).argmin()]
        (stamps, states, commands), times, _ = self._window(start, end)
        passage = Passage((stamps, states.copy(), commands.copy()), len(stamps) - len(times))
        return passage if self._is_sound(start, end) else None

    def _window(self, start: float, end: float) -> tuple[Past, Array, Array]:
        """The history that bears on an interval; and its own times and states. Times count from `end`."""
        stamps, states, commands = self._history.since(start - MEMORY)
        first, last = stamps.searchsorted((start, end)).tolist()
        stamps = stamps[: last + 1] - end
        return (stamps, states[: last + 1], commands[: last + 1]), stamps[first:], states[first : last + 1]

    def _is_sound(self, start: float, end: float) -> bool:
        """Whether the states between two times tell how the vehicle moved."""
        if start < self._sound_since <= self._now:
            return False
        return not any(first < end and start < last for first, last in self.screen.seams)

    def _stretch(self, start: float, end: float) -> Stretch | None:
        delay, lag = self.timing.delay, self.timing.lag
        if start < self._began + settling_time(delay, lag) or not self._is_sound(start, end):
            return None
        past, times, states = self._window(start, end)
        system, spans, commands = self._system, times[1:] - times[:-1], past[2]
        controls = system.actuator_model.effective(past, times, delay, lag)
        # At both ends of the last interval; then at its end, under the commands from before and after the stretch.
        tried = np.array([controls[-1], controls[-1], commands[-len(times) - 1], commands[-2]])
        nominal = system.nominal_acceleration(states.take([-2, -1, -1, -1], axis=0), tried)
        swing, change = nominal[1::2] - nominal[::2]
        if max((np.abs(swing) / system.error_scale).tolist()) * spans[-1] > _MAX_SWING:
            return None
        raw = self._sampler.between(times, states, controls)
        sample = raw.like((spans / (end - start))[None].dot(self._low_pass(raw.flat(), spans)))
        # Where the controls change fast, a small error in their timing would pass for a large one in the model.
        mistimed = _TIMING_ERROR * self.timing.estimating * change
        sensed = _NOISE_KEPT * (end - start) / len(spans) / USUAL_INTERVAL * self._sensor_noise
        noise = np.hypot(_MODEL_ERROR * system.error_scale, sensed)
        rows = slice(-len(times) - _SATURATION_ROWS, None)
        undelivered = system.actuator_model.undelivered(past[1][rows], commands[rows], self.coefficients)
        return Stretch(sample, end - start, np.hypot(noise, mistimed) + undelivered)

    def _measure_noise(self) -> None:
        """From the fourth difference of the velocities, in which smooth flight leaves almost nothing."""
        times, states, _ = self._history.since(max(self._taken - 4.5 * self._interval, self._began))
        if (count := len(times) - 4) > 0 and self._interval < _NOISE_INTERVAL:
            roughness = np.abs(_fourth_difference(len(times)).dot(states[:, self._system.velocity_part])).sum(axis=0)
            interval = float(times[-1] - times[0]) / (len(times) - 1)
            self._roughness[self._measured % _NOISE_STRETCHES] = _ROUGHNESS_TO_NOISE / count / interval * roughness
            self._measured += 1
            kept = np.sort(self._roughness[: self._measured], axis=0)
            self._sensor_noise = kept[(len(kept) - 1) // 2]


@lru_cache(maxsize=8)
def _fourth_difference(rows: int) -> Array:
    return np.diff(np.eye(rows), 4, axis=0)
