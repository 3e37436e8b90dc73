"""Obstacles that are sighted again and again: where each is, how it moves, and when it is forgotten."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles import bodies
from hmpc_ros.control.obstacles.bodies import CENTRE, TIME, VELOCITY, Bodies
from hmpc_ros.control.obstacles.settings import MAX_SPEED
from hmpc_ros.sensing.frames import FrameShift

_AVERAGING = 0.3  # s over which steps are averaged to a velocity: 2 cm of noise then gives under 0.1 m/s
_LEAST_SPAN = 0.05  # s; a step over less time would be mostly noise
_JUMP, _MAX_ACCELERATION = 0.5, 20.0  # m and m/s² by which a sighting may miss its prediction and be the same motion
_MAX_FIRST_SPEED = 40.0  # m/s, past which a first step is a jump
_LATENCY = (-0.1, 0.5)  # s from a stamp to the latest state's; outside this, the stamp is of another clock
_REORDERING = 1.0  # s; a stamp that goes back further is of a clock that has restarted
_MISSED, _OVERDUE = 3, (0.5, 2.0)  # intervals, within these s, after which a moving obstacle may as well have stopped
_CARRIED = 5.0  # s, at least, that it is carried on without a sighting
# After the columns of `Bodies`: the last stamp, on its own clock; the time since the one before; the fading sum of
# the intervals that the velocity is averaged over; and the time at which it is forgotten. All are in s.
_STAMP, _INTERVAL, _SPAN, _EXPIRY = range(bodies.COLUMNS, bodies.COLUMNS + 4)
COLUMNS = _EXPIRY + 1


class Sightings(NamedTuple):
    """A row for each. The names differ."""

    names: Sequence[str]
    rows: (
        Array  # as in `Bodies`, but a velocity may be NaN for unknown, and a time is its sender's stamp, or 0 for none
    )
    lifetimes: Array  # s from now, or infinity


class Tracks:
    def __init__(self, names: Sequence[str] = (), rows: Array | None = None) -> None:
        self.names, self.rows = list(names), np.zeros((0, COLUMNS)) if rows is None else rows

    def __len__(self) -> int:
        return len(self.names)

    def keep(self, chosen: Array) -> None:
        if not chosen.all():
            self.names = [name for name, is_kept in zip(self.names, chosen.tolist(), strict=True) if is_kept]
            self.rows = self.rows[chosen]

    def sight(self, seen: Sightings, now: float, room: int) -> int:
        """Returns how many new ones were left out, since there is only `room` for so many in all."""
        rows = np.zeros((len(seen.names), COLUMNS))
        rows[:, : bodies.COLUMNS], stamps = seen.rows, seen.rows[:, TIME]
        is_timely = (stamps != 0) & (now - stamps >= _LATENCY[0]) & (now - stamps <= _LATENCY[1])
        rows[:, TIME], rows[:, _STAMP] = np.where(is_timely, stamps, now), stamps
        index = {name: place for place, name in enumerate(self.names)}
        places = np.array([index.get(name, -1) for name in seen.names], dtype=int)
        is_known = places >= 0
        rows[is_known] = _followed(self.rows[places[is_known]], rows[is_known])
        rows[:, VELOCITY] = np.nan_to_num(rows[:, VELOCITY]).clip(-MAX_SPEED, MAX_SPEED)
        rows[:, _EXPIRY] = now + seen.lifetimes
        self.rows[places[is_known]] = rows[is_known]
        new = np.flatnonzero(~is_known)
        taken = new[: max(room - len(self), 0)]
        if len(taken):
            self.names, self.rows = self.names + [seen.names[i] for i in taken], np.vstack([self.rows, rows[taken]])
        return len(new) - len(taken)

    def expire(self, now: float) -> None:
        self.keep(self.rows[:, _EXPIRY] > now)

    def at(self, now: float) -> tuple[Bodies, float]:
        """The obstacles, and the time until which they hold.

        One that moved and is overdue may have gone on or stopped, so it is in both places for a while.
        """
        if not self.names:
            return Bodies((), self.rows[:, : bodies.COLUMNS]), math.inf
        rows, intervals = self.rows[:, : bodies.COLUMNS].copy(), self.rows[:, _INTERVAL]
        is_moving = rows[:, VELOCITY].any(axis=1)
        overdue = rows[:, TIME] + np.clip(_MISSED * intervals, *_OVERDUE)
        lost = rows[:, TIME] + np.maximum(_MISSED * intervals, _CARRIED)
        doubled = np.flatnonzero(bodies.are_moving(rows) & (overdue <= now) & (now < lost))
        carried = rows[doubled]
        rows[overdue <= now, VELOCITY] = 0
        changes = np.concatenate([self.rows[:, _EXPIRY], overdue[is_moving], lost[is_moving]])
        names = self.names + [self.names[i] for i in doubled]
        return Bodies(names, np.vstack([rows, carried])), changes[changes > now].min(initial=math.inf)

    def shift(self, shift: FrameShift) -> None:
        bodies.shift_frame(self.rows, shift)

    def shift_clock(self, step: float) -> None:
        self.rows[:, [TIME, _EXPIRY]] += step


def _followed(old: Array, new: Array) -> Array:
    """The rows of known obstacles, after another sighting of each."""
    elapsed, step = new[:, _STAMP] - old[:, _STAMP], new[:, CENTRE] - old[:, CENTRE]
    is_stamped = (new[:, _STAMP] != 0) & (old[:, _STAMP] != 0)
    # Zero is a stamp like any other to a clock that has just begun, so long as the next one follows at once.
    is_later = (elapsed > 0) & (is_stamped | (elapsed < _REORDERING))
    miss = np.linalg.norm(step - elapsed[:, None] * old[:, VELOCITY], axis=1)
    leeway = np.where(old[:, _SPAN] > 0, _MAX_ACCELERATION * elapsed**2 / 2, _MAX_FIRST_SPEED * elapsed)
    is_followed = is_later & (miss <= _JUMP + leeway)
    fading = np.exp(-np.abs(elapsed) / _AVERAGING)
    span = fading * old[:, _SPAN] + elapsed
    travel = (fading * np.maximum(old[:, _SPAN], _LEAST_SPAN))[:, None] * old[:, VELOCITY] + step
    measured = is_followed[:, None] * travel / np.maximum(span, _LEAST_SPAN)[:, None]
    new[:, VELOCITY] = np.where(np.isnan(new[:, VELOCITY]), measured, new[:, VELOCITY])
    new[:, _SPAN], new[:, _INTERVAL] = is_followed * span, is_followed * elapsed
    is_repeat = is_stamped & (elapsed == 0) & ~step.any(axis=1)
    new[is_repeat, VELOCITY.start :] = old[is_repeat, VELOCITY.start :]
    is_overtaken = is_stamped & (elapsed < 0) & (elapsed > -_REORDERING)
    new[is_overtaken] = old[is_overtaken]
    return new
