"""Checks a flying body's twist against its pose, and corrects what can be corrected."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.continuity import Continuity
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.sensing.odometer import MAX_INTERVAL, Odometer
from hmpc_ros.sensing.velocity_fit import VelocityError, is_lively, refitted
from hmpc_ros.sensing.velocity_lead import VelocityLead
from hmpc_ros.sensing.wiring import Wiring
from hmpc_ros.systems.base import System

_FIT_PERIOD, _SETTLED_PERIOD = 0.2, 1.0  # s between fits; and once they have long found nothing new
_SETTLED = 25  # such fits in a row: the whole window
_WARM_UP, _WARM_UP_STATES = 0.2, 100  # s of states that a retuned lead is fed again; and at most so many
_SETTLING = 0.1  # s that the lead rings for after a jump
_KICK_TO_NOISE = 1 / math.sqrt(18)  # white noise on one axis, over the RMS norm of its second difference on three
_MISLEADING = 0.01  # s of lag that was not compensated; with less, earlier samples are good enough
_SEAMS = 200


class Entry(NamedTuple):
    time: float  # s
    body: Array  # the rigid-body state as it came
    is_break: bool  # it is known not to continue the one before it


class Audit:
    """`corrected` comes between a state and its command. All the estimating is in `review`."""

    def __init__(self, system: System) -> None:
        assert system.airframe
        self._airframe = system.airframe
        self.continuity, self.velocity_error, self.miswiring = Continuity(system), VelocityError(), ""
        self.seams: deque[tuple[float, float]] = deque(maxlen=_SEAMS)
        self.revisions = 0
        self._odometer, self._wiring, self._lead = Odometer(), Wiring(), VelocityLead(system.airframe.gravity)
        self._converts = self._leads = False
        self._waiting: list[Entry] = []
        self._reviewed: deque[Entry] = deque(maxlen=_WARM_UP_STATES)
        self._fitted, self._idle_fits = -math.inf, 0  # when; and how many in a row have changed nothing

    @property
    def _noise(self) -> float:
        """m/s, of the reported velocity on each axis."""
        return _KICK_TO_NOISE * self.continuity.kick

    def converted(self, state: Array) -> Array:
        """`state`, with its twist in the right frame and unit."""
        if not self._converts:
            return state
        return self._airframe.from_rigid_body(self._wiring.converted(self._airframe.to_rigid_body(state)))

    def corrected(self, time: float, state: Array, is_break: bool, supersedes: bool) -> Array:
        """Take a believed state, and return it as it should have been."""
        body = self._airframe.to_rigid_body(state)
        if supersedes:
            is_break |= self._waiting.pop().is_break if self._waiting else True
        self._waiting.append(Entry(time, body, is_break))
        if not (self._converts or self._leads):
            return state
        body = self._wiring.converted(body) if self._converts else body
        return self._airframe.from_rigid_body(self._lead.corrected(time, body, supersedes) if self._leads else body)

    def review(self, spare_last: bool) -> None:
        """Go through the states taken. The last is spared where it may yet be superseded."""
        for step in self._steps(len(self._waiting) - spare_last):
            entry = self._waiting.pop(0)
            last = self._reviewed[-1] if self._reviewed else None
            if last and entry.time < last.time:
                self._reviewed.clear()
                self.seams.clear()
                last = None
            self._reviewed.append(entry)
            if last and not entry.is_break and 0 < entry.time - last.time < MAX_INTERVAL:
                self._take(step, last, entry)
            else:
                self.continuity.restart()
                if last and entry.is_break:
                    self._mark_jump(last.time, entry.time)

    def change_frame(self, shift: FrameShift, before: float, after: float) -> None:
        """The estimator's frame changed between two times."""
        self._mark_jump(before, after)
        if shift.turn:
            self._odometer.clear()
            if any(self.velocity_error.bias):
                x, y, z = shift.turned(np.array(self.velocity_error.bias)).tolist()
                self._revise(self.velocity_error._replace(bias=(x, y, z)))

    def _mark_jump(self, before: float, after: float) -> None:
        self.seams.append((before, after + _SETTLING * (self.velocity_error.lag > 0)))

    def _steps(self, count: int) -> Sequence[Array] | Array:
        """Up to each of the first `count` that wait, from the one before."""
        if count < 1:
            return []
        first = self._reviewed[-1] if self._reviewed else self._waiting[0]
        if count == 1:
            return [self._odometer.step(first.body, self._waiting[0].body, self._waiting[0].time - first.time)]
        times, bodies, _ = zip(first, *self._waiting[:count], strict=True)
        stamps, rows = np.array(times)[:, None], np.array(bodies)
        return self._odometer.step(rows[:-1], rows[1:], stamps[1:] - stamps[:-1])

    def _take(self, step: Array, last: Entry, entry: Entry) -> None:
        if self.continuity.is_jump(step, entry.time):
            self._mark_jump(last.time, entry.time)
        elif (block := self._odometer.add(step)) is not None:
            self._check_wiring(block)
            if abs(entry.time - self._fitted) > (_FIT_PERIOD if self._idle_fits < _SETTLED else _SETTLED_PERIOD):
                self._fitted = entry.time
                self._refit()

    def _check_wiring(self, block: Array) -> None:
        wiring = self._wiring
        for contest in wiring.contests:
            if contest.is_due(block):
                choice, self._idle_fits = wiring.choice, 0
                contest.hold(self._odometer.blocks())
                self._converts, self.miswiring = any(wiring.choice), wiring.mistake
                if wiring.choice != choice:
                    self.revisions += 1
                    self._revise(VelocityError())

    def _refit(self) -> None:
        blocks = self._odometer.blocks()
        self._wiring.check(blocks, self._airframe.gravity)
        self.miswiring = self._wiring.mistake
        error = self.velocity_error
        # A hover shows no lag, so what follows it gets a quick fit.
        self._idle_fits = self._idle_fits + 1 if is_lively(blocks) and not self.miswiring else 0
        if not self.miswiring and (better := refitted(blocks, error, self._noise)) != error:
            moved = better.lag + error.lag if better.in_body != error.in_body else abs(better.lag - error.lag)
            self.revisions += moved > _MISLEADING
            self._revise(better)

    def _revise(self, error: VelocityError) -> None:
        """The next state is corrected differently, so it does not continue the last."""
        self.velocity_error, self._leads, self._idle_fits = error, error != VelocityError(), 0
        now = self._reviewed[-1].time
        self.seams.append((now, math.nextafter(self._waiting[-1].time if self._waiting else now, math.inf)))
        recent = [entry for entry in self._reviewed if entry.time > now - _WARM_UP]
        period = (now - recent[0].time) / (len(recent) - 1) if len(recent) > 1 else MAX_INTERVAL
        self._lead.tune(error, self._noise, period)
        for entry in recent + self._waiting:
            self._lead.corrected(entry.time, entry.body)
