"""A way of any length is smoothed and timed in legs, each from the motion that the one before has reached."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.timing import timing
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.shaping import SPACING, along, at_distances
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.work import CALL, Work
from hmpc_ros.systems.goals import ACCELERATION, POSITION, VELOCITY

_MAX_TILT = math.radians(38)  # the rest is left for dodging
_UNLIMITED = 6.0  # m/s, where the limits are switched off
_BRAKING_SHARE = 0.7  # of the level acceleration, since a change of pace comes on top of the turns
_LEAST_BRAKING = 0.5  # m/s²
_LEG_TIME, _LEG_LENGTHS = 12.0, (3.0, 250.0)  # s at full speed; m at least and at most
_STRIDE, _TURN = 2.0, 0.3  # m and rad between the points that the timing is given
_LEAD = 0.3  # s of its motion, within which the path need not yet be on the curve
_WIDTH, _TOLERANCE = 0.05, 0.05  # m by which the timed path may stray outside the curve, and inside it
_CRAWL, _BOLDNESS = 0.6, 16.0  # m/s where there is no room; and more for each metre of it


class Leg(NamedTuple):
    """A route, and what is known of it at every SPACING or so."""

    route: Route
    progress: Array  # (n,) s
    points: Array  # (n, 3) m
    clearances: Array  # (n,) m, when it was planned
    paces: Array  # (n,) at most, so that a narrow place is passed slowly


def gentled(envelope: Envelope) -> Envelope:
    speed = envelope.speed if envelope.speed < math.inf else _UNLIMITED
    return envelope._replace(speed=speed, tilt=min(envelope.tilt, _MAX_TILT))


def braking(envelope: Envelope) -> float:
    """m/s² by which a route's pace is changed."""
    level = math.sqrt(max(envelope.thrust**2 - envelope.gravity**2, 0.0))
    level = min(level, envelope.gravity * math.tan(envelope.tilt)) if envelope.gravity else level
    return max(_BRAKING_SHARE * level, _LEAST_BRAKING)


def split(corners: Array, envelope: Envelope) -> tuple[Array, Array]:
    """The corners of one leg, and those that are left after its end."""
    known = along(corners)
    length = float(np.clip(_LEG_TIME * envelope.speed, *_LEG_LENGTHS))
    if known[-1] < 1.2 * length:
        return corners, corners[:0]
    return np.vstack([corners[known < length], at_distances(corners, np.array([length]))]), corners[known > length]


def timed(space: Space, curve: Array, setpoint: Array, time: float, envelope: Envelope) -> Work[Leg]:
    """From `setpoint` at `time`, which is near the curve's beginning."""
    position, velocity = setpoint[POSITION], setpoint[VELOCITY]
    lead = _LEAD * float(np.linalg.norm(velocity))
    early = curve[: 2 + math.ceil((math.dist(position, curve[0]) + lead) / SPACING)]
    passed = int(np.linalg.norm(early - position, axis=1).argmin())
    points = _sparse(curve[min(passed + 1 + round(lead / SPACING), len(curve) - 1) :])
    waypoints = yield from timing(
        np.vstack([position, points]), envelope, velocity, setpoint[ACCELERATION], width=_WIDTH, tolerance=_TOLERANCE
    )
    route, known = Route(waypoints, time, braking(envelope)), along(waypoints.positions)
    distances = np.linspace(0, known[-1], 2 + int(known[-1] / SPACING))
    progress = np.interp(distances, known, waypoints.times)
    places = route.places(progress)
    yield 5 * CALL + CALL / 30 * (len(known) + len(places))
    clearances, _ = yield from space.clearances(places)
    assert waypoints.velocities is not None
    speeds = np.interp(progress, waypoints.times, np.linalg.norm(waypoints.velocities, axis=1))
    allowed = _CRAWL + _BOLDNESS * np.maximum(clearances - space.radius, 0)
    allowed[clearances > (space.radius + 3 * space.wanted) / 4] = math.inf
    return Leg(route, progress, places, clearances, np.minimum(allowed / np.maximum(speeds, 1e-9), 1.0))


def _sparse(curve: Array) -> Array:
    """Fewer points where it is straight."""
    if len(curve) < 3:
        return curve
    turns = np.linalg.norm(np.diff(curve, 2, axis=0), axis=1) / SPACING
    counts = np.floor(np.cumsum(SPACING / _STRIDE + turns / _TURN))
    return curve[np.concatenate([[True], np.diff(counts, prepend=0) > 0, [True]])]
