"""The quickest smooth path through points, within an envelope.

A curve through the points is flown as fast as the envelope allows, by a pass forward and a pass back. Its acceleration
then jumps. A moving average spreads each jump over the time that the vehicle needs to tilt, and keeps every limit,
since all are convex. It also cuts the corners a little, so the points are moved outward by as much, and all is redone.
"""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.rounding import Nodes, lengths, rounded
from hmpc_ros.control.references import MAX_POINTS, Waypoints
from hmpc_ros.control.work import CALL, Work, finished
from hmpc_ros.errors import HmpcError

SPACING = 0.05  # s between the samples of the result
# The shares of each limit that a path takes. The rest is the controller's, for errors and gusts.
_SPEED_SHARE, _TILT_SHARE, _THRUST_SHARE, _FALL_SHARE = 0.95, 0.9, 0.8, 0.6
_RATE_SHARE, _TURNING_SHARE = 0.9, 0.6
_MAX_TILT = math.radians(55)  # beyond this, to tilt over takes longer than the harder turn saves
_LEAST_LIFT = 1.1  # times the weight. A model that has less is taken to be wrong, since the vehicle flies.
_TURN_SHARE = 0.95  # of the acceleration, that a turn takes: a third is then left for changing speed
_WINDOW = 0.4  # s of the moving average, for what does not tilt
_OVERRUN = 1.15  # times the allowed acceleration, up to which a fast start goes on, and does not stop and come back
_AT_REST = 0.05  # m/s
_PASSES = 6
_WIDTH, _TOLERANCE = 0.5, 0.02  # m
_SAME = 1e-4  # m between points that are one
_TINY = 1e-9
_NODE = _SAMPLE = 1.5e-7  # s that a piece of the work takes for each node of the curve, or each sample
_SAMPLES_AT_ONCE = 4000
_NODES, _PIECES = 14, 8  # for each point; and in each pass


def quickest(
    points: Array,
    envelope: Envelope,
    velocity: Sequence[float] | Array = (0.0, 0.0, 0.0),
    acceleration: Sequence[float] | Array = (0.0, 0.0, 0.0),
    headings: Array | None = None,
    width: float = _WIDTH,
    tolerance: float = _TOLERANCE,
) -> Waypoints:
    """`timing`, all at once."""
    return finished(timing(points, envelope, velocity, acceleration, headings, width, tolerance))


def timing(
    points: Array,
    envelope: Envelope,
    velocity: Sequence[float] | Array,
    acceleration: Sequence[float] | Array,
    headings: Array | None = None,
    width: float = _WIDTH,
    tolerance: float = _TOLERANCE,
) -> Work[Waypoints]:
    """From the first of (n, 3) `points`, with this velocity and acceleration, to rest at the last.

    It passes each within about `tolerance` m, on the inside of the turn. It strays up to `width` m from the lines
    between them, on the outside, and further only where the first velocity forces it to.
    """
    points, headings = _distinct(np.asarray(points, dtype=float), headings)
    start = np.array([points[0], velocity, acceleration], dtype=float)
    usable = _with_reserve(envelope)
    low = np.maximum(envelope.low, (-np.inf, -np.inf, envelope.floor))
    box = np.minimum(low, points.min(axis=0)), np.maximum(envelope.high, points.max(axis=0))
    window, aims = _window(usable), points.copy()
    for passes_left in reversed(range(_PASSES)):
        positions, turned, passings = yield from _averaged(aims, headings, start, usable, box, width, window)
        misses = points - _between(positions, passings)
        misses[[0, -1]] = 0
        haste = 0.0
        for first in range(0, len(positions), _SAMPLES_AT_ONCE):
            some = positions[first : first + _SAMPLES_AT_ONCE + 4]  # it takes fourth differences
            haste = max(haste, _haste(some, usable))
            yield CALL + _SAMPLE * len(some)
        if not passes_left or (haste <= 1 and lengths(misses).max() <= tolerance):
            break
        grown = max(window, math.ceil(window * min(haste, 2)))
        aims, window = points + (aims - points + misses) * (grown / window) ** 2, grown
    return Waypoints(
        np.arange(len(positions) - 2) * SPACING,
        positions[1:-1].clip(*box),
        (positions[2:] - positions[:-2]) / (2 * SPACING),
        np.diff(positions, 2, axis=0) / SPACING**2,
        turned[1:-1],
    )


def effort(points: Array, envelope: Envelope) -> float:
    """About the most that `timing` yields in all, in s. Refuses points that are plainly too far apart."""
    usable, steps = _with_reserve(envelope), lengths(np.diff(points, axis=0))
    _check_duration(cruise := float(steps.sum()) / usable.speed)
    samples = (cruise + float(np.sqrt(steps / _level(usable)).sum())) / SPACING
    return _PASSES * (_PIECES * (1.5 * CALL + _NODE * _NODES * len(points)) + 3 * _SAMPLE * min(samples, MAX_POINTS))


def within_margins(envelope: Envelope, speed: float, tilt: float) -> Envelope:
    """For `quickest`, where the planner's margins in m/s and rad are wider than the reserve that a path leaves."""
    return envelope._replace(
        speed=min(envelope.speed, (envelope.speed - speed) / _SPEED_SHARE),
        tilt=min(envelope.tilt, (envelope.tilt - tilt) / _TILT_SHARE),
    )


def _check_duration(duration: float, more_samples: int = 0) -> None:
    if not duration / SPACING + more_samples < MAX_POINTS:
        raise HmpcError(
            f"The way through these waypoints takes {duration:.0f} s, and at most {MAX_POINTS * SPACING:.0f} s can "
            "be timed at once. Send them in pieces, or give them times."
        )


def _distinct(points: Array, headings: Array | None) -> tuple[Array, Array]:
    """Without repeats, and at least two."""
    table = np.column_stack([points, np.zeros(len(points)) if headings is None else np.unwrap(headings)])
    kept = np.append(True, lengths(table[1:] - table[:-1]) > _SAME)
    table = table[kept] if kept.sum() > 1 else table[[0, -1]]
    return table[:, :3], table[:, 3]


def _with_reserve(envelope: Envelope) -> Envelope:
    gravity = envelope.gravity
    return envelope._replace(
        speed=_SPEED_SHARE * envelope.speed,
        thrust=gravity + _THRUST_SHARE * (max(envelope.thrust, _LEAST_LIFT * gravity) - gravity),
        least_thrust=gravity - _FALL_SHARE * (gravity - min(envelope.least_thrust, gravity / _LEAST_LIFT)),
        tilt=min(_TILT_SHARE * envelope.tilt, _MAX_TILT),
        rate=_RATE_SHARE * envelope.rate,
        turning=max(_TURNING_SHARE * envelope.turning, envelope.rate),  # a model that cannot hover has none
        yaw_rate=_RATE_SHARE * envelope.yaw_rate,
    )


def _level(envelope: Envelope) -> float:
    """m/s² that are allowed without climbing."""
    spare = math.sqrt(envelope.thrust**2 - envelope.gravity**2)
    return min(spare, envelope.gravity * math.tan(envelope.tilt)) if envelope.gravity else spare


def _window(envelope: Envelope) -> int:
    """Samples in which the vehicle can go from level to its full tilt. A path that swings right over needs more."""
    if not envelope.gravity:
        return round(_WINDOW / SPACING)
    swing = _level(envelope) / envelope.gravity
    return math.ceil(max(swing / envelope.rate, 2 * math.sqrt(swing / envelope.turning)) / SPACING)


def _haste(positions: Array, envelope: Envelope) -> float:
    """How many times too quickly the thrust's axis turns, or begins to."""
    if not envelope.gravity:
        return 0.0
    forces = np.diff(positions, 2, axis=0) / SPACING**2 + (0, 0, envelope.gravity)
    rates = np.diff(forces / (lengths(forces)[:, None] + _TINY), axis=0) / SPACING
    turning = lengths(rates[1:] - rates[:-1]).max(initial=0) / SPACING
    return float(max(lengths(rates).max(initial=0) / envelope.rate, math.sqrt(turning / envelope.turning)))


def _between(samples: Array, places: Array) -> Array:
    """By a parabola through the nearest three."""
    nearest = np.rint(places).astype(int).clip(1, len(samples) - 2)
    before, at, after, past = samples[nearest - 1], samples[nearest], samples[nearest + 1], (places - nearest)[:, None]
    return at + past * (after - before) / 2 + past**2 * (after - 2 * at + before) / 2


def _averaged(
    points: Array,
    headings: Array,
    start: Array,
    envelope: Envelope,
    box: tuple[Array, Array],
    width: float,
    window: int,
) -> Work[tuple[Array, Array, Array]]:
    """Positions and headings at each sample from the one before the start; and the sample of each point."""
    kernel = np.convolve(np.ones(window), np.ones(window // 3 + 1))  # the second rounds off the body rates
    kernel /= kernel.sum()
    lag = (len(kernel) - 1) / 2 * SPACING
    variance = kernel @ (np.arange(len(kernel)) * SPACING - lag) ** 2
    # The average lags. So the raw path has kept up the present motion until now, and is that far ahead.
    position, velocity, push = start
    position, velocity = position + lag * velocity + (lag**2 - variance) / 2 * push, velocity + lag * push
    points = np.vstack([position, points[1:]])
    nodes, speeds, turned = yield from _flown(points, headings, velocity, envelope, box, width)
    steps, velocities = lengths(np.diff(nodes.positions, axis=0)), speeds[:, None] * nodes.tangents
    spans = np.where(
        steps > _SAME / 100,
        2 * steps / (lengths(velocities[1:] + velocities[:-1]) + _TINY),
        np.abs(np.diff(turned)) / envelope.yaw_rate,
    )
    times = np.concatenate([[0.0], np.cumsum(spans)])
    _check_duration(times[-1], len(kernel) + 2)
    now = np.arange(-len(kernel), int(times[-1] / SPACING + len(kernel) + 2)) * SPACING
    yield CALL + _NODE * len(times)
    raw, past = np.empty((len(now), 3)), now[: len(kernel), None]
    for first in range(0, len(now), _SAMPLES_AT_ONCE):
        some = now[first : first + _SAMPLES_AT_ONCE]
        raw[first : first + len(some)] = _hermite(times, nodes.positions, velocities, some)
        yield CALL + _SAMPLE * len(some)
    raw[: len(kernel)] = position + past * velocity + past**2 / 2 * push
    columns = []
    for column in (*raw.T, np.interp(now, times, turned)):
        columns.append(np.convolve(column, kernel, "valid"))
        yield (CALL + _SAMPLE * len(now)) / 4
    return np.column_stack(columns[:3]), columns[3], (times[nodes.at_points] + lag) / SPACING + 1


def _hermite(times: Array, positions: Array, velocities: Array, now: Array) -> Array:
    index = (times.searchsorted(now, "right") - 1).clip(0, len(times) - 2)
    span = (times[index + 1] - times[index])[:, None]
    along = ((now - times[index])[:, None] / (span + _TINY)).clip(0, 1)
    first, step = positions[index], positions[index + 1] - positions[index]
    early, late = span * velocities[index] - step, span * velocities[index + 1] - step
    return first + along * (step + (1 - along) * ((1 - along) * early - along * late))


def _flown(
    points: Array, headings: Array, velocity: Array, envelope: Envelope, box: tuple[Array, Array], width: float
) -> Work[tuple[Nodes, Array, Array]]:
    """The curve, and the speed and the heading at each of its nodes."""
    level, speed = _level(envelope), float(lengths(velocity))
    run_up = envelope.speed**2 / (2 * level) if envelope.speed < math.inf else float(np.ptp(points)) + 1
    if speed < _AT_REST:
        nodes = rounded(points, width, run_up, box)
        turned = _headings(nodes, headings)
        yield 3 * CALL + 2 * _NODE * len(turned)
        return nodes, (yield from _speeds(nodes, turned, 0.0, envelope))[0], turned
    way = velocity / speed
    onward = points[1] - points[0]
    distance = float(lengths(onward))
    turn = onward / (distance + _TINY) - way
    ways = np.array([turn / (lengths(turn) + _TINY), -way])
    turning, braking = (envelope.reach(np.zeros((2, 3)), ways) * _TURN_SHARE).tolist()
    swinging, stopping = speed**2 * float(lengths(turn)) / (2 * turning), speed**2 / (2 * braking)
    # It turns toward the first point at once, if that leaves it able to make the rest. Or else it swings wide.
    for lead in (min(swinging, distance / 2), min(1.5 * swinging, 2 * stopping), 0.0):
        corner = (points[0] + max(lead or stopping, _SAME) * way).clip(*box)
        corners = np.vstack([points[0], corner, points[1:]])
        blend = float(min(lead, math.dist(corner, points[0]))) + _TINY
        nodes = rounded(corners, width, run_up, box, blend)
        nodes = nodes._replace(at_points=np.delete(nodes.at_points, 1))
        turned = _headings(nodes, headings)
        yield 3 * CALL + 2 * _NODE * len(turned)
        speeds, overrun = yield from _speeds(nodes, turned, speed, envelope)
        if overrun <= _OVERRUN:
            break
    return nodes, speeds, turned


def _headings(nodes: Nodes, headings: Array) -> Array:
    """In step with the distance, or on the spot where there is none."""
    progress = np.cumsum(np.append(0.0, lengths(np.diff(nodes.positions, axis=0)) + _TINY))
    return np.interp(progress, progress[nodes.at_points], headings)


def _speeds(nodes: Nodes, headings: Array, first: float, envelope: Envelope) -> Work[tuple[Array, float]]:
    """m/s at each node; and how many times the allowed acceleration it takes, to start at the speed `first`."""
    chords = np.diff(nodes.positions, axis=0)
    steps, bends = lengths(chords), lengths(nodes.sharpness) + _TINY
    # All speeds are squared from here on, since a constant acceleration makes that linear in the distance.
    limits = _TURN_SHARE * envelope.reach(np.zeros(nodes.positions.shape), nodes.sharpness / bends[:, None]) / bends
    limits[[0, -1]] = first**2 * _OVERRUN, 0.0
    wanted = np.minimum(envelope.yaw_rate * (steps + _TINY) / (np.abs(np.diff(headings)) + _TINY**2), envelope.speed)
    wanted = np.minimum(np.append(wanted, 0.0), np.append(wanted[0], wanted)) ** 2
    ways = np.vstack([chords, -chords]) / (np.tile(steps, 2)[:, None] + _TINY)
    squares, pushes = np.zeros(len(limits)), np.full(len(ways), np.inf)
    # First with all the acceleration, which gives too much. Then with what the turns leave of it at that speed.
    for _ in range(2):
        yield 1.5 * CALL + 1.5 * _NODE * len(limits)
        turns = nodes.curvatures * np.minimum(squares, limits)[:, None]
        turns = np.tile((turns[1:] + turns[:-1]) / 2, (2, 1))
        gains = np.zeros((2, len(limits)))
        pushes = np.minimum(pushes, envelope.reach(turns, ways))  # which then holds at any lower speed too
        np.cumsum(2 * steps * pushes.reshape(2, -1), axis=1, out=gains[:, 1:])
        rising, falling = gains
        caps = np.minimum(limits, np.maximum(wanted, first**2 - falling))
        stoppable = np.minimum.accumulate((caps + falling)[::-1])[::-1] - falling
        overrun = first**2 / (stoppable[0] + _TINY)
        stoppable[0] = min(stoppable[0], first**2)
        squares = np.minimum.accumulate(stoppable - rising) + rising
    yield 1.5 * CALL + 1.5 * _NODE * len(limits)
    squares = np.maximum(squares, first**2 - max(overrun, 1.0) * falling)
    return np.sqrt(np.maximum(squares, 0)), overrun
