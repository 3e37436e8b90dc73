"""Logged velocities, checked against how the pose moves, or derived from it where there are none."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import savgol_filter

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.logs.options import LogOptions, MissingOption, how_to_say
from hmpc_ros.logs.reader import Log

POSITION, ATTITUDE, VELOCITY, RATES = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)
DERIVATIVE_WINDOW = 0.05  # s
MIN_SAMPLES = 5  # what a derivative needs
_CHECK_WINDOW = 0.2  # s. Averaging over this keeps noise out of the comparisons.
_CHECK_SAMPLES = 200_000
_BLOCK = 100_000  # rows rotated at a time, to bound the memory
FAST_IN_METRES = 80.0  # m/s. A position that usually moves faster is in a smaller unit.
_DISAGREEMENT = 0.5  # of the pose's rate of change, by which a logged one may differ, beyond these slacks:
_VELOCITY_SLACK, _RATES_SLACK = 0.1, 0.05  # m/s and rad/s RMS
_UNDERGROUND = -0.2  # m. A flight that is usually lower may have z pointing down.
_DEGREES_RATIO = 20  # Rates in deg/s would be 57 times too large.


def _derivative(values: Array, period: float) -> Array:
    window = min(max(round(DERIVATIVE_WINDOW / period), MIN_SAMPLES), len(values) - 1) | 1
    return savgol_filter(values, window, 3, deriv=1, delta=period, axis=0)


def _world_velocity(states: Array, period: float) -> Array:
    return _derivative(states[:, POSITION], period)


def _body_rates(states: Array, period: float) -> Array:
    """ω = 2 q* ⊗ q̇"""
    attitude = states[:, ATTITUDE]
    change = _derivative(attitude, period)
    return 2 * (
        attitude[:, :1] * change[:, 1:] - change[:, :1] * attitude[:, 1:] - np.cross(attitude[:, 1:], change[:, 1:])
    )


def _in_body(states: Array, world: Array) -> Array:
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(states), _BLOCK))
    return np.concatenate([rotation_of(states[rows, ATTITUDE]).apply(world[rows], inverse=True) for rows in blocks])


def complete_motion(log: Log, columns: LogOptions, pieces: Sequence[Array], period: float) -> None:
    """Put the body velocity and the body rates into each (n, 13) piece, in place of what was logged."""
    longest = max(pieces, key=len)
    sample = longest[max(0, (len(longest) - _CHECK_SAMPLES) // 2) :][:_CHECK_SAMPLES]
    for need in check_units(log, columns, sample, period):
        raise need
    velocity_frame = _velocity_frame(log, columns, sample, period) if columns.velocity else "world"
    if not columns.velocity:
        log.note("There is no velocity, so it is differentiated from the position.")
    if not columns.body_rates:
        log.note("There is no angular velocity, so it is differentiated from the attitude.")
    for states in pieces:
        if not columns.velocity:
            states[:, VELOCITY] = _world_velocity(states, period)
        if velocity_frame == "world":
            states[:, VELOCITY] = _in_body(states, states[:, VELOCITY])
        if not columns.body_rates:
            states[:, RATES] = _body_rates(states, period)
        elif columns.rates_frame == "world":
            states[:, RATES] = _in_body(states, states[:, RATES])
    if columns.body_rates:
        _check_rates(log, columns, sample, period)


def _size(values: Array, period: float) -> float:
    """The RMS of the norm of the slow part."""
    slow = uniform_filter1d(values, max(round(_CHECK_WINDOW / period), 1), axis=0)
    return float(np.sqrt(np.mean(np.sum(slow**2, axis=1))))


def check_units(log: Log, columns: LogOptions, states: Array, period: float) -> Iterator[MissingOption]:
    """The vectors that state no unit, and are too large for SI. The rates are as logged."""

    def unit_of(names: Sequence[str], unit: str) -> str:
        return f"Give its unit with {how_to_say('units', ','.join(f'{name}={unit}' for name in names))}"

    def is_unstated(names: Sequence[str]) -> bool:
        return bool(names) and not log.unit(names[0])

    speed = np.median(np.linalg.norm(_world_velocity(states, period), axis=1))
    if is_unstated(columns.position) and speed > FAST_IN_METRES:
        problem = f"the position moves by {speed:.0f} a second, so it is hardly in metres."
        yield MissingOption(log.source, f"{problem} {unit_of(columns.position, 'mm')}, or check --time-unit.")
    logged = np.median(np.linalg.norm(states[:, VELOCITY], axis=1))
    if is_unstated(columns.velocity) and logged > FAST_IN_METRES and columns.velocity_frame is None:
        problem = f"the velocity is usually {logged:.0f}, so it is hardly in m/s."
        unit = "cm/s" if 30 * speed < logged < 300 * speed else "mm/s"
        yield MissingOption(log.source, f"{problem} {unit_of(columns.velocity, unit)}.")
    if is_unstated(columns.body_rates) and _is_too_large(states[:, RATES], _body_rates(states, period), period):
        problem = "the angular velocity is far larger than the attitude's rate of change, so it is hardly in rad/s."
        yield MissingOption(log.source, f"{problem} {unit_of(columns.body_rates, 'deg/s')}.")


def _is_too_large(logged: Array, turned: Array, period: float) -> bool:
    return _size(logged, period) > _DEGREES_RATIO * _size(turned, period) + 0.2


def check_axes(log: Log, columns: LogOptions, heights: Array) -> None:
    if columns.axes is None and np.quantile(heights, 0.9) < 0 and np.median(heights) < _UNDERGROUND:
        raise MissingOption(
            log.source,
            "z is below zero throughout, so it may point down. Say ned if so, and enu if it points up, "
            f"with {how_to_say('axes', 'ned')}.",
        )


def _velocity_frame(log: Log, columns: LogOptions, states: Array, period: float) -> str:
    moved, logged = _world_velocity(states, period), states[:, VELOCITY]
    errors = {"world": _size(logged - moved, period), "body": _size(logged - _in_body(states, moved), period)}
    best, other = sorted(errors, key=errors.__getitem__)
    frame = columns.velocity_frame or best
    if errors[frame] > _DISAGREEMENT * _size(moved, period) + _VELOCITY_SLACK:
        fix = f"--velocity-frame {best}" if frame != best else "its unit, its columns and the quaternion's order"
        problem = f"velocity differs from the position's rate of change by {errors[frame]:.2g} m/s RMS. Check {fix}."
        if columns.velocity_frame is None:
            raise HmpcError(f"{log.source}: the {problem} To use it anyway, pass --velocity-frame world or body.")
        log.note(f"The {problem}")
    elif frame != best and errors[frame] > 3 * errors[best] + 0.02:
        log.note(
            f"The velocity is read in the {frame} frame, but fits the {best} frame better. Check --velocity-frame."
        )
    elif columns.velocity_frame is None:
        log.note(
            f"The velocity is taken to be in the {best} frame, where it is within {errors[best]:.2g} m/s RMS of the "
            f"position's rate of change ({other}: {errors[other]:.2g}). If not, pass --velocity-frame {other}."
        )
    return frame


def _check_rates(log: Log, columns: LogOptions, states: Array, period: float) -> None:
    turned, logged = _body_rates(states, period), states[:, RATES]
    size = _size(turned, period)
    if (error := _size(logged - turned, period)) > _DISAGREEMENT * size + _RATES_SLACK:
        log.note(
            f"The angular velocity differs from the attitude's rate of change by {error:.2g} rad/s RMS. "
            "Check the units, --rates-frame and --quaternion-order."
        )
