"""Where and when a reference asks for more than the vehicle may or can do."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.rounding import lengths
from hmpc_ros.control.references import Reference
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import ACCELERATION, POSITION, VELOCITY

_SPACING = 0.04  # s between samples, at which a parabola's peak is missed by a few in a thousand
_STRIDE, _FEWEST, _MOST = 0.1, 32, 2000  # a slow span needs fewer: one for so many m, within these bounds
_SAMPLES, _SPANS = 64, 1024  # that are looked at in one step; and that are divided into samples at once
_NEAREST = 16  # obstacles that are measured in one step
_SLACK, _GRAZE = 1.02, 0.01  # a factor on each limit; and m. They allow for rounding, in a path that is at its limit.
_PEAK = 0.999  # of the highest value, from which a plateau begins
_SPEED_ROOM, _TILT_ROOM = 1.3, 20.0  # a factor, and degrees, on what a reference needs
_WEIGHTLESS = 0.5  # m/s² of thrust, under which its direction means nothing


class Finding(NamedTuple):
    """The worst of one kind."""

    excess: float  # in its own unit
    what: str  # a clause that begins with a verb
    place: Array  # (3,) m
    time: float  # s

    def described(self, start: float | None) -> str:
        """Its time counts from `start`. A point has none."""
        return f"{self.what}, {where_and_when(self.place, None if start is None else self.time - start)}"


def where_and_when(place: Array, time: float | None) -> str:
    x, y, z = (np.round(place, 2) + 0.0).tolist()
    return f"at ({x:.2f}, {y:.2f}, {z:.2f}) m" + ("" if time is None else f", {time:.2f} s from its start")


def sample_times(reference: Reference, now: float) -> Iterator[Array]:
    """All that is left of it, in pieces that take a fraction of a period each."""
    if len(reference.points) == 1:
        yield np.array([now])
        return
    times, positions = (np.asarray(part, dtype=float) for part in reference.waypoints[:2])
    begun = min(max(int(times.searchsorted(now - reference.start)) - 1, 0), len(times) - 2)
    for first in range(begun, len(times) - 1, _SPANS):
        knots, distances = times[first : first + _SPANS + 1], np.diff(positions[first : first + _SPANS + 1], axis=0)
        counts = np.minimum(np.diff(knots) / _SPACING, (lengths(distances) / _STRIDE).clip(_FEWEST, _MOST))
        counted = np.append(0, np.cumsum(counts))
        for sample in range(0, math.ceil(counted[-1]), _SAMPLES - 1):  # neighbours share one
            indices = np.arange(sample, min(sample + _SAMPLES, counted[-1] + 1))
            yield np.maximum(reference.start + np.interp(indices, counted, knots), now)


class Check:
    """Takes a reference's samples piece by piece, and keeps the worst of each kind in `findings`."""

    def __init__(self, envelope: Envelope, model: Model, obstacles: Obstacles, radius: float) -> None:
        self.findings: dict[str, Finding] = {}
        self._envelope, self._model, self._radius = envelope, model, radius
        self._fixed = np.flatnonzero(~obstacles.velocities.any(axis=1))
        extents = obstacles.extents[self._fixed] + radius
        self._obstacles, centres = obstacles, obstacles.centres[self._fixed]
        self._low, self._high = centres - extents, centres + extents
        self._has_risen = False

    def add(self, times: Array, setpoints: Array, here: Array) -> None:
        """`here` is where the vehicle is, which counts along the axes that it cannot move on."""
        envelope, free = self._envelope, self._model.system.free_axes
        places, velocities = np.where(free, setpoints[:, POSITION], here), setpoints[:, VELOCITY] * free
        self._times, self._places = times, places
        speeds = lengths(velocities)
        # Velocities that were sent with the points may hide a jump between them.
        speeds[1:] = np.maximum(speeds[1:], lengths(np.diff(places, axis=0)) / np.maximum(np.diff(times), 1e-3))
        self._note("speed", speeds, envelope.speed, "needs {:.1f} m/s, where cost.max_speed is {:g}")
        self._add_obstacles()
        if envelope.gravity:
            forces = setpoints[:, ACCELERATION] * free + (0, 0, envelope.gravity) - self._pushes(velocities)
            thrusts = lengths(forces)
            tilts = np.degrees(np.arctan2(lengths(forces[:, :2]), forces[:, 2])) * (thrusts > _WEIGHTLESS)
            limit = round(math.degrees(envelope.tilt), 6)
            self._note("tilt", tilts, limit, "needs {:.0f}° of tilt, where cost.max_tilt is {:g}")
            learned = self._model.network or self._model.coefficients.any()
            what = "needs {:.2f} g of thrust, where the rotors give {:.2f}" + " by the learned model" * bool(learned)
            self._note("thrust", thrusts / envelope.gravity, envelope.thrust / envelope.gravity, what)
            self._add_height()

    @property
    def remedies(self) -> dict[str, str]:
        """For each finding that is a matter of settings, one that leaves room for the margins and for corrections."""
        envelope, excess, found = self._envelope, {kind: each.excess for kind, each in self.findings.items()}, {}
        if "speed" in excess:
            found["speed"] = f"cost.max_speed:={min(math.ceil(_SPEED_ROOM * (envelope.speed + excess['speed'])), 100)}"
        if "tilt" in excess:
            tilt = math.ceil(math.degrees(envelope.tilt) + excess["tilt"] + _TILT_ROOM)
            found["tilt"] = f"cost.max_tilt:={tilt if tilt < 90 else 180}"
        return found

    def _note(self, kind: str, values: Array, limit: float, what: str) -> None:
        values = np.nan_to_num(values)
        worst = int((values >= _PEAK * values.max()).argmax())
        if values[worst] > _SLACK * limit:
            self._keep(kind, values[worst] - limit, what.format(values[worst], limit), worst)

    def _keep(self, kind: str, excess: float, what: str, index: int) -> None:
        """Of the laps of a pattern, which are all alike, the first."""
        if kind not in self.findings or excess > _SLACK * self.findings[kind].excess:
            self.findings[kind] = Finding(excess, what, self._places[index], float(self._times[index]))

    def _pushes(self, velocities: Array) -> Array:
        """(n, 3) m/s² that drag and wind add to a level vehicle. The envelope has what lifts it at rest already."""
        system, airframe = self._model.system, self._model.system.airframe
        assert airframe is not None
        rest, part = system.rest_state((0.0, 0.0, 1.0)), system.velocity_part
        body = airframe.to_rigid_body(rest)  # which is level, so its own velocity is the world's
        ways = np.array([airframe.from_rigid_body(body + row)[part] for row in np.eye(len(body))[7:10]])
        states = np.tile(rest, (_SAMPLES + 1, 1))  # always as many, since each size has buffers to be made
        states[: len(velocities), part] = velocities @ ways
        pushes = self._model.acceleration(states, system.rest_control()) @ ways.T
        return pushes[: len(velocities)] - (0, 0, pushes[-1, 2])

    def _add_height(self) -> None:
        """A path may begin under the floor, as from the ground."""
        heights, floor = self._places[:, 2], self._envelope.floor
        counts = np.logical_or.accumulate(heights >= floor) | self._has_risen | (len(heights) == 1)
        depths, self._has_risen = (floor - heights) * counts if floor > -math.inf else 0 * heights, bool(counts[-1])
        if depths[worst := int(depths.argmax())] > _GRAZE:
            what = f"goes down to {heights[worst]:.2f} m, where cost.min_height is {floor:g} and gives way to it"
            self._keep("height", depths[worst], what, worst)

    def _add_obstacles(self) -> None:
        places = self._places
        near = np.flatnonzero(((self._low < places.max(axis=0)) & (self._high > places.min(axis=0))).all(axis=1))
        if len(near) > _NEAREST:
            inside = np.minimum(places[:, None] - self._low[near], self._high[near] - places[:, None])
            near = near[np.argsort(-inside.min(axis=2).max(axis=0))[:_NEAREST]]
        if not len(near):
            return
        obstacles = self._obstacles[self._fixed[near]]
        distances = obstacles.distances(places, obstacles.time)[0]
        index, which = divmod(int(distances.argmin()), len(near))
        distance, name = distances[index, which], obstacles.names[which]
        if distance < self._radius - _GRAZE:
            close = f"comes within {distance:.2f} m of the obstacle {name}, where safety.radius is {self._radius:g}"
            self._keep(
                "obstacle", self._radius - distance, close if distance > 0 else f"enters the obstacle {name}", index
            )
