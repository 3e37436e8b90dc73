"""Calibrates a system's constants by nonlinear least squares on its own equations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import BAND, FitSegment
from hmpc_ros.learning.regression import robust_variances
from hmpc_ros.systems.constants import with_constants
from hmpc_ros.systems.multirotor.airframe import Rotorcraft

_SLOW_SHARE = 0.1  # of slow errors is kept: they fix the hover and the trim, but would drag the gains down
_MIN_NOISE = 0.005  # in units of the acceleration scale
_OUTLIER = 3.0  # times the noise
_SPACING = 0.4 / BAND  # s between the errors that are used, since nearer ones repeat each other
_STRENGTH_STD = 0.05  # of a rotor's strength
_REACH, _DRAG_REACH = 6.0, 50.0  # prior standard deviations that a constant may move, and that a drag may grow
_INSIDE = 0.1  # prior standard deviations from a bound, where the search starts
_DRAGS = ("drag", "linear_drag")  # never negative


class _Knob(NamedTuple):
    name: str
    entry: tuple[int, ...]
    prior_std: float  # in the constant's unit, or for a factor in its logarithm
    factor: bool


def _knobs(system: Rotorcraft, free_mass: bool) -> list[_Knob]:
    """One for each entry of the constants that the system has, or for the diagonal of a matrix."""
    mass, reach = system.constants.mass, system.airframe.reach
    priors = [("mass", 1.0, True)] * free_mass + [("drag", 0.05 * mass, False), ("linear_drag", 0.2 * mass, False)]
    if (
        not system.actuator_model.has_rate_loop
    ):  # only the gyroscopic coupling tells the torque constant from the inertia
        priors += [("inertia", 1.0, True), ("centre_of_mass", 0.1 * reach, False), ("torque_constant", 0.1, True)]
    return [
        _Knob(name, entry, prior_std, factor)
        for name, prior_std, factor in priors
        if hasattr(system.constants, name)
        for entry in np.ndindex(np.shape(getattr(system.constants, name)))
        if len(set(entry)) <= 1
    ]


def with_moments(inertia: Array, moments: Array) -> Array:
    """`inertia` with another diagonal. The products scale along, so it stays positive definite."""
    growth = np.sqrt(moments / np.diag(inertia))
    return inertia * np.outer(growth, growth)


def _turned(system: Rotorcraft, knobs: Sequence[_Knob], steps: Array, strengths: Array) -> Rotorcraft:
    values = {knob.name: np.array(getattr(system.constants, knob.name)) for knob in knobs}
    for (name, index, prior_std, factor), step in zip(knobs, steps, strict=True):
        old = values[name][index]
        values[name][index] = old * np.exp(prior_std * step) if factor else old + prior_std * step
    if "inertia" in values and values["inertia"].ndim:
        values["inertia"] = with_moments(np.array(system.constants.inertia), np.diag(values["inertia"]))
    if strengths.size:  # their mean stays, or it would trade against the mass
        factors = 1 + _STRENGTH_STD * (strengths - strengths.mean())
        values["rotor_strength"] = system.constants.rotor_strength * factors
    return with_constants(system, **{name: value.tolist() for name, value in values.items()})


def calibrate(
    system: Rotorcraft, segments: Sequence[FitSegment], controls: Sequence[Array], free_mass: bool
) -> Rotorcraft:
    """`system`, with the constants that explain the flight best. What it does not show stays near its first value."""
    knobs = _knobs(system, free_mass)
    rotors = 0 if system.actuator_model.has_rate_loop else len(system.controls)
    states, acting = np.vstack([segment.states for segment in segments]), np.vstack(controls)
    starts = np.cumsum([len(segment) for segment in segments])[:-1]

    def turned(steps: Array) -> Rotorcraft:
        return _turned(system, knobs, steps[: len(knobs)], steps[len(knobs) :])

    def errors(steps: Array) -> Array:
        predicted = np.split(turned(steps).nominal_acceleration(states, acting), starts)
        return np.vstack([*map(_weighted, segments, predicted)])

    def misfit(steps: Array, trust: Array) -> Array:
        return np.append(errors(steps) * trust, steps)

    bounds = np.outer([-_REACH, _REACH], np.ones(len(knobs) + rotors))
    for index, (name, entry, prior_std, _) in enumerate(knobs):
        if name in _DRAGS:
            bounds[:, index] = -np.array(getattr(system.constants, name))[entry] / prior_std + 1e-9, _DRAG_REACH
    steps = np.maximum(0.0, bounds[0] + _INSIDE)
    for _ in range(2):  # the second round knows each axis' noise, and which rows are outliers
        trust = 1 / np.sqrt(robust_variances(errors(steps), _MIN_NOISE * system.error_scale, _OUTLIER))
        steps = least_squares(misfit, steps, bounds=bounds, args=(trust,), ftol=1e-3, max_nfev=8).x
    return turned(steps)


def _weighted(segment: FitSegment, predicted: Array) -> Array:
    smooth = segment.smooth(segment.measured - predicted)
    mixed = _SLOW_SHARE * smooth + (1 - _SLOW_SHARE) * segment.quick(smooth)
    return segment.settled(mixed)[:: max(round(_SPACING / segment.period), 1)]
