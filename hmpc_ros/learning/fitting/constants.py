"""Calibrates a system's constants by nonlinear least squares on its own equations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.legs import BAND, Leg
from hmpc_ros.systems.constants import with_constants
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor

_SLOW_SHARE = 0.1  # of slow errors is kept: they fix the hover and the trim, but would drag the gains down
_MIN_NOISE = 0.005  # in units of the acceleration scale
_SETTLING = 0.2  # s


class _Knob(NamedTuple):
    name: str
    entry: tuple[int, ...]
    spread: float  # how far it may be expected to move: in its unit, or for a factor in its logarithm
    factor: bool = False


def _knobs(system: Rotorcraft, free_mass: bool) -> list[_Knob]:
    mass, reach = system.constants.mass, system.airframe.reach
    knobs = [_Knob("mass", (), 1.0, factor=True)] * free_mass + [_Knob("drag", (), 0.05 * mass)]
    if isinstance(system, PlanarQuadrotor):
        return [*knobs, _Knob("inertia", (), 1.0, factor=True), _Knob("centre_of_mass", (), 0.1 * reach)]
    knobs += [_Knob("linear_drag", (axis,), 0.2 * mass) for axis in range(3)]
    if system.actuators.has_rate_loop:
        return knobs + [_Knob("rate_response", (axis,), 0.5, factor=True) for axis in range(3)]
    return [
        *knobs,
        *(_Knob("inertia", (axis, axis), 1.0, factor=True) for axis in range(3)),
        *(_Knob("centre_of_mass", (axis,), 0.1 * reach) for axis in range(2)),
        _Knob("torque_constant", (), 0.1, factor=True),  # only the gyroscopic coupling tells it from the inertia
    ]


def _turned(system: Rotorcraft, knobs: Sequence[_Knob], steps: Array, strengths: Array) -> Rotorcraft:
    values = {knob.name: np.array(getattr(system.constants, knob.name)) for knob in knobs}
    for (name, index, spread, factor), step in zip(knobs, steps, strict=True):
        old = values[name][index]
        values[name][index] = old * np.exp(spread * step) if factor else old + spread * step
    if "inertia" in values and values["inertia"].ndim:  # the products scale along, so it stays positive definite
        before = np.array(system.constants.inertia)
        growth = np.sqrt(np.diag(values["inertia"]) / np.diag(before))
        values["inertia"] = before * np.outer(growth, growth)
    if strengths.size:  # their mean stays, or it would trade against the mass
        values["rotor_strength"] = system.constants.rotor_strength * (1 + 0.05 * (strengths - strengths.mean()))
    return with_constants(system, **{name: value.tolist() for name, value in values.items()})


def calibrate(system: Rotorcraft, legs: Sequence[Leg], controls: Sequence[Array], free_mass: bool) -> Rotorcraft:
    """`system`, with the constants that explain the legs best. What they do not show stays near its first value."""
    knobs = _knobs(system, free_mass)
    rotors = 0 if system.actuators.has_rate_loop else len(system.controls)
    states, acting = np.vstack([leg.states for leg in legs]), np.vstack(controls)
    starts = np.cumsum([len(leg) for leg in legs])[:-1]

    def turned(steps: Array) -> Rotorcraft:
        return _turned(system, knobs, steps[: len(knobs)], steps[len(knobs) :])

    def errors(steps: Array) -> Array:
        predicted = np.split(turned(steps).nominal_acceleration(states, acting), starts)
        return np.vstack([_weighted(leg, leg.measured - part) for leg, part in zip(legs, predicted, strict=True)])

    def misfit(steps: Array, trust: Array) -> Array:
        return np.append(errors(steps) * trust, steps)

    lowest = [
        -np.array(getattr(system.constants, name))[index] / spread + 1e-9 if "drag" in name else -6.0
        for name, index, spread, _ in knobs
    ]
    bounds = (
        np.append(lowest, [-6.0] * rotors),
        np.array([50.0 if "drag" in k.name else 6.0 for k in knobs] + [6.0] * rotors),
    )
    steps = np.maximum(0.0, bounds[0] + 0.1)
    for _ in range(2):  # the second round knows each axis' noise, and which rows are outliers
        left = errors(steps)
        noise = np.maximum(1.5 * np.median(np.abs(left), axis=0), _MIN_NOISE * system.error_scale)
        trust = 1 / np.sqrt(noise**2 + left**2 / 9)
        steps = least_squares(misfit, steps, bounds=bounds, args=(trust,), ftol=1e-3, max_nfev=8).x
    return turned(steps)


def _weighted(leg: Leg, errors: Array) -> Array:
    smooth = leg.smooth(errors)
    mixed = _SLOW_SHARE * smooth + (1 - _SLOW_SHARE) * leg.quick(smooth)
    return mixed[round(_SETTLING / leg.period) :: max(round(0.4 / BAND / leg.period), 1)]
