"""From flights behind an autopilot to a nominal model: timing, each axis' rate response, thrust and drag."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import uniform_filter1d

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting.constants import calibrate
from hmpc_ros.learning.fitting.response import EXPONENTS, LIVELIER, MIN_EXPLAINED, in_band
from hmpc_ros.learning.fitting.segments import FitSegment, liveliest, settled
from hmpc_ros.learning.fitting.start import Start
from hmpc_ros.learning.timing import explained, search_timing
from hmpc_ros.residuals.calibration import ThrustCurve
from hmpc_ros.residuals.model import MAX_DELAY, Model
from hmpc_ros.systems.constants import scaled_masses, with_constants
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.rotations import TURNS

_MIN_TILTING = 0.02  # rad/s RMS of slow roll and pitch rates. Less is a hover.
_SLOW_TURNING = 1.0  # Hz
_ROUNDS, _STRETCH = 6, 0.5  # of reweighting, and the s over which the misfit is taken for that
_YAW_FILTERS = np.linspace(0.0, 0.15, 11)  # s, the further lags that are tried
_OUTLYING = 4.0  # times the usual power of that misfit, at which a stretch counts half
_RESPONSES = (0.01, 3.0)  # s: the time constants that a rate loop may have
_CLEAR_THRUST = 0.6  # of the quick changes of lift, which the thrust must explain for its slope to count
_LEAST_VARIATION = 0.05  # RMS of the thrust's quick changes, over its mean. With less, a lag passes for a bend.
_STRAIGHT = 0.15  # by which an exponent may differ from 1, and be left to the residual
_MAX_THRUST_TO_WEIGHT = 4.0  # to which a curve is followed. Flights seldom show more.


class _Axis(NamedTuple):
    gain: float
    explained: float  # the share of the effect's variance
    left: Array  # what is not explained, at each sample


def fit_rate_loop(start: Start, flown: Sequence[FitSegment], notes: list[str]) -> tuple[Model, list[int]]:
    """The model, and the axes whose response the flights do not show. Those keep that of `start`."""
    slow_turning = np.vstack([each.smooth(each.twist[:, 3:5], _SLOW_TURNING) for each in flown])
    if np.sqrt(np.mean(slow_turning**2)) < _MIN_TILTING:
        raise HmpcError(f"The vehicle hardly turns, so its response cannot be fitted. {LIVELIER}")
    system, first = start.system, np.array(start.system.constants.rate_response)
    timing, responses, curve, unknown = (start.model.delay, start.model.lag), first, None, [0, 1, 2]
    if segments := liveliest([each for each in flown if each.response_band]):
        found, axes = _turning(segments)
        unknown = [index for index, axis in enumerate(axes) if not _is_clear(axis)]
        responses = np.array([first[index] if index in unknown else 1 / axis.gain for index, axis in enumerate(axes)])
        timing = timing if {0, 1} <= set(unknown) else found
        notes += _doubts(axes, unknown, found)
        curve = _curve(segments, system, notes) if start.command_kind == "normalised" else None
    segments = segments or liveliest(flown)
    system = with_constants(system, rate_response=responses.tolist())
    model = start.calibrated(Model(system, delay=timing[0], lag=timing[1]), curve)
    controls = [segment.controls(model) for segment in segments]
    # An autopilot's thrust has no unit, so there the mass stays. Our own recording keeps the scale that it flew with.
    is_ours = start.command_kind == "force"
    system = calibrate(_hovering(system, segments, controls, is_ours), segments, controls, free_mass=is_ours)
    if not is_ours:
        system = _hovering(system, segments, controls, is_ours)
    return replace(model, system=system), unknown


def _regressed(causes: Array, effect: Array, trust: Array | float = 1.0) -> _Axis:
    """With the first cause's gain. `trust` weighs the samples."""
    signals = np.vstack([causes.T, effect]) * trust
    moments = signals @ signals.T
    gains = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=None)[0]
    share = explained(moments, positive=True) / (moments[-1, -1] + 1e-30)
    return _Axis(float(gains[0]), float(share), effect - causes @ gains)


def _turning(segments: Sequence[FitSegment]) -> tuple[tuple[float, float], list[_Axis]]:
    """The delay and lag with which the loop's error explains roll and pitch best, and what it then does on each axis.

    The error's integral has a free gain too. Both firmwares have one, and it would pass for a lag. So would a limit,
    of the rotors or of ArduPilot's on the angular acceleration, so stretches that are explained badly count for less.
    """

    def with_integral(segment: FitSegment, values: Array) -> Array:
        return in_band(segment, np.hstack([values, cumulative_trapezoid(values, segment.time, axis=0, initial=0)]))

    sent = [with_integral(each, each.commands[:, 1:]) for each in segments]
    rates = [with_integral(each, each.twist[:, 3:]) for each in segments]
    effects = settled(segments, (in_band(each, each.turning) for each in segments))

    trust, window = np.ones(effects.T.shape), round(_STRETCH / segments[0].period)

    def axes(delay: float, lag: float) -> list[_Axis]:
        parts = zip(segments, sent, rates, strict=True)
        errors = settled(
            segments, (each.acting(asked, delay, lag) - each.fed_back(own, lag) for each, asked, own in parts)
        )
        return [_regressed(errors[:, axis::3], effects[:, axis], trust[axis]) for axis in range(3)]

    for _ in range(_ROUNDS):
        timing = search_timing(lambda delay, lag: np.array([axis.explained for axis in axes(delay, lag)[:2]]))
        # Both firmwares can low-pass the yaw's error, and do by default.
        yaw = max((axes(timing[0], timing[1] + more)[2] for more in _YAW_FILTERS), key=lambda axis: axis.explained)
        found = [*axes(*timing)[:2], yaw]
        unexplained = uniform_filter1d(np.square([axis.left for axis in found]), window).clip(0)
        trust = 1 / (1 + unexplained / (_OUTLYING * np.median(unexplained, axis=1, keepdims=True) + 1e-12))
    return timing, found


def _is_clear(axis: _Axis) -> bool:
    return axis.explained >= MIN_EXPLAINED and 1 / _RESPONSES[1] < axis.gain < 1 / _RESPONSES[0]


def _doubts(axes: Sequence[_Axis], unknown: Sequence[int], timing: tuple[float, float]) -> list[str]:
    doubts = [
        f"The {TURNS[index]} response is not fitted: the commands explain {axes[index].explained:.0%} of its quick "
        f"changes. It is learned in flight. To fit it, fly some quick turns in {TURNS[index]}."
        for index in unknown
    ]
    if {0, 1} <= set(unknown):
        doubts.append("Without roll or pitch, the delay and the lag are not fitted either.")
    elif max(timing) >= MAX_DELAY:
        doubts.append(f"The delay or the lag is at its limit of {MAX_DELAY} s. Check that the log has one clock.")
    return doubts


def _curve(segments: Sequence[FitSegment], system: Rotorcraft, notes: list[str]) -> ThrustCurve | None:
    """The bend that the firmware's own curve leaves: the slope of the lift, over the ratio that holds in a hover."""
    parts = [
        in_band(
            each, np.column_stack([each.commands[:, 0], each.twist[:, 2], each.specific_force[:, 2]]), each.force_band
        )
        for each in segments
    ]
    varying, climb, lift = settled(segments, parts).T

    def axis(delay: float, lag: float) -> _Axis:
        thrust = settled(
            segments, (each.acting(part[:, :1], delay, lag) for each, part in zip(segments, parts, strict=True))
        )
        return _regressed(np.column_stack([thrust, -climb]), lift)

    slope, share, _ = axis(*search_timing(lambda delay, lag: np.array(axis(delay, lag).explained)))
    setpoint = np.concatenate([each.commands[:, 0] for each in segments]).mean()
    if share < _CLEAR_THRUST or varying.std() < _LEAST_VARIATION * setpoint:
        notes.append(
            "The flights hardly vary the thrust, so it is taken to be linear. Fly some quick climbs and drops."
        )
        return None
    mean_lift = np.concatenate([each.specific_force[:, 2] for each in segments]).mean()
    exponent = float(np.clip(slope * setpoint / mean_lift, *EXPONENTS))
    if abs(exponent - 1) < _STRAIGHT:
        return None
    high = min(setpoint * (_MAX_THRUST_TO_WEIGHT * system.constants.gravity / mean_lift) ** (1 / exponent), 1.0)
    return ThrustCurve(kind="collective", low=0.0, high=high, full_force=1.0, exponent=exponent, voltage=None)


def _hovering(
    system: Rotorcraft, segments: Sequence[FitSegment], controls: Sequence[Array], by_mass: bool
) -> Rotorcraft:
    """With the lift that was measured, on average."""
    states, acting = np.vstack([each.states for each in segments]), np.vstack(controls)
    unpowered = system.nominal_acceleration(states, 0 * acting)[:, 2]
    lift = (system.nominal_acceleration(states, acting)[:, 2] - unpowered).mean()
    measured = (np.concatenate([each.measured[:, 2] for each in segments]) - unpowered).mean()
    if not lift * measured > 0:
        raise HmpcError("The commands do not hold the vehicle up. Is it a multirotor's flight?")
    if by_mass:
        return with_constants(system, **scaled_masses(system, lift / measured))
    return with_constants(system, command_max=system.constants.command_max * measured / lift)
