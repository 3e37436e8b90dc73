"""From the rotors' commands to a nominal model: timing, thrust curve, layout and constants, in that order."""

from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting.constants import calibrate, with_moments
from hmpc_ros.learning.fitting.response import (
    AXES,
    LIVELIER,
    MIN_EXPLAINED,
    Response,
    find_layout,
    find_response,
    fit_curve,
)
from hmpc_ros.learning.fitting.segments import FitSegment, angular_axes, liveliest
from hmpc_ros.learning.fitting.start import Start
from hmpc_ros.residuals.calibration import ThrustCurve
from hmpc_ros.residuals.model import MAX_DELAY, Model
from hmpc_ros.systems.constants import scaled_masses, with_constants
from hmpc_ros.systems.multirotor.airframe import Rotorcraft

_MIN_CORRELATION = 0.2  # of the rotors' yaw torque with the yaw acceleration
_THRUST_TO_WEIGHT = 1.5  # is assumed, where no log shows more
_MIN_TURNING = 0.1  # rad/s² RMS


def fit_vehicle(start: Start, flown: Sequence[FitSegment], notes: list[str]) -> Model:
    segments, system = liveliest(flown), start.system
    curve = _first_curve(start, flown)

    def controls_of(segment: FitSegment) -> Array:
        return curve.force(segment.commands, segment.volts) if curve else segment.commands

    response = find_response(segments, controls_of)
    _check_excitation(response, system, notes)
    if curve:
        curve = fit_curve(segments, curve, system.constants.mass, response.delay, response.lag)
        if not curve.full_force > 0:
            raise HmpcError("The thrust points down. Check --axes and --quaternion-order.")
        response, system = find_response(segments, controls_of), _in_newtons(system)
    controls = [segment.acting(controls_of(segment), response.delay, response.lag) for segment in segments]
    if not curve:
        system = _with_hover(system, segments, controls)
    system = _with_authority(system, response, not start.has_layout, notes)
    system = calibrate(system, segments, controls, free_mass=not curve)
    system = _with_limits(system, start, curve, max(controls_of(segment).max() for segment in flown), notes)
    return start.calibrated(Model(system, delay=response.delay, lag=response.lag), curve)


def _first_curve(start: Start, segments: Sequence[FitSegment]) -> ThrustCurve | None:
    if start.command_kind == "force":
        return None
    low, high = start.command_range or (0.0, max(float(np.abs(segment.commands).max()) for segment in segments) or 1.0)
    return ThrustCurve(kind=start.command_kind, low=low, high=high, full_force=1.0, exponent=2.0, voltage=None)


def _check_excitation(response: Response, system: Rotorcraft, notes: list[str]) -> None:
    explained, sizes = response.explained, np.sqrt(np.mean(response.effects**2, axis=0))
    for axis in (1 + turn for turn in system.airframe.turning_axes[:2]):  # yaw may be weak
        if sizes[axis] < _MIN_TURNING:
            raise HmpcError(f"The vehicle hardly turns in {AXES[axis]}, so its response cannot be fitted. {LIVELIER}")
        if explained[axis] < MIN_EXPLAINED:
            share = f"{explained[axis]:.0%} of the quick changes in {AXES[axis]} acceleration"
            raise HmpcError(f"The commands explain only {share}, which is too little to fit. {LIVELIER}")
    if max(response.delay, response.lag) >= MAX_DELAY:
        notes.append(f"The delay or the lag is at its limit of {MAX_DELAY} s. Check that the log has one clock.")


def _in_newtons(system: Rotorcraft) -> Rotorcraft:
    """The same vehicle, with a control of 1 standing for 1 N."""
    constants = system.constants
    if not hasattr(constants, "force_constant"):
        return system
    unit = constants.force_constant
    limits = {"command_min": unit * constants.command_min, "command_max": unit * constants.command_max}
    return with_constants(system, force_constant=1.0, torque_constant=constants.torque_constant / unit, **limits)


def _with_hover(system: Rotorcraft, segments: Sequence[FitSegment], controls: Sequence[Array]) -> Rotorcraft:
    """A first mass, from the mean thrust."""
    acting, rest = np.vstack(controls), system.rest_state((0.0, 0.0, 0.0))
    thrusts = system.nominal_acceleration(np.tile(rest, (2, 1)), np.array([acting.mean(axis=0), 0 * acting[0]]))
    lift = (thrusts[0] - thrusts[1])[~angular_axes(system)][-1]
    measured = np.concatenate([segment.specific_force[:, 2] for segment in segments]).mean()
    if not lift * measured > 0:
        raise HmpcError("The commands do not hold the vehicle up. Check --commands, --command-kind and --axes.")
    return with_constants(system, **scaled_masses(system, lift / measured))


def _with_authority(system: Rotorcraft, response: Response, unknown_layout: bool, notes: list[str]) -> Rotorcraft:
    """A layout that agrees with the response, and a first inertia."""
    if len(system.airframe.turning_axes) == 1:  # there is no layout to find, and the inertia is one number
        gain = response.gains(np.tile(-system.airframe.hubs[:, 0], (3, 1)))[0][1]
        if gain <= 0:
            raise HmpcError("The two rotors turn the vehicle the wrong way. Swap them in --commands.")
        return with_constants(system, inertia=1 / gain)
    if unknown_layout:
        try:
            system = with_constants(system, **find_layout(response, system.constants.arm))
        except HmpcError:
            raise HmpcError("The flights do not show the rotors' places and spins. List them in a --config.") from None
    gains, correlations = response.gains(system.constants.mixer()[1:])
    # One that agrees with the data explains most of what a free mix of the rotors does.
    wrong = correlations < np.sqrt(response.explained[1:] / 2) * [1, 1, 0] - [0, 0, _MIN_CORRELATION]
    if wrong.any():
        fix = LIVELIER if unknown_layout else "Reorder --commands, correct the config, or leave the config out."
        raise HmpcError(
            f"The rotors' places and spins do not explain the {AXES[1 + wrong.argmax()]} that was flown. {fix}"
        )
    inertia = np.array(system.constants.inertia)
    moments = 1 / gains.clip(1e-12)
    # A flat body's yaw inertia is near the sum of the other two, so the yaw's gain goes into the rotors' torque.
    moments[2] = inertia[2, 2] * moments[:2].sum() / np.trace(inertia[:2, :2])
    torque = system.constants.torque_constant * gains[2] * moments[2]
    if correlations[2] < _MIN_CORRELATION:
        guessed = "the rotors' spins and yaw torque are" if unknown_layout else "the rotors' yaw torque is"
        notes.append(f"The flights hardly show the yaw response, so {guessed} a guess. Fly some quick turns in yaw.")
        torque = system.constants.torque_constant
    return with_constants(system, inertia=with_moments(inertia, moments).tolist(), torque_constant=torque)


def _with_limits(
    system: Rotorcraft, start: Start, curve: ThrustCurve | None, highest: float, notes: list[str]
) -> Rotorcraft:
    if curve and curve.kind == "normalised":
        return with_constants(system, command_min=0.0, command_max=curve.full_force)
    if start.source != "nothing":
        return with_constants(system, command_max=max(system.constants.command_max, float(highest)))
    least = _THRUST_TO_WEIGHT * system.constants.mass * system.constants.gravity / len(system.controls)
    limit = max(float(highest), least)
    notes.append(f"The logs do not give a rotor's highest force, so it is taken to be {limit:.3g} N. See --config.")
    return with_constants(system, command_max=limit)
