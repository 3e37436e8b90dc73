"""A check that prediction error cannot make: does the model still know which way its controls act?"""

from functools import lru_cache

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.force_map import term_columns
from hmpc_ros.residuals.model import Model, acceleration_parts
from hmpc_ros.residuals.uncertainty import prior_uncertainty
from hmpc_ros.systems.base import System

# Of the nominal effect. The range covers a believed mass that is 16 times too large or too small.
_MIN_GAIN, _MAX_GAIN = 0.05, 40.0
_MAX_CORRECTION = 1e4  # in units of the system's acceleration scale
_NUDGE = 0.01  # of each control's range, for a finite difference
_NEAR_TERM, _NEAR_OUTPUT = 0.1, 1.0  # of a prior's standard deviation; and of the acceleration scale, if all adds up
_ROOM = 0.4  # of the nominal effect, which is twice what all that can change of a multirotor's
_MOST_VOUCHED = 12  # models in a row: half a second's worth


def implausibility(model: Model, state: Array, control: Array) -> str | None:
    """Why `model` must not be flown near this state and control, if it must not."""
    return Vicinity().check(model, state, control)


def _control_gains(model: Model, state: Array, control: Array) -> list[float] | None:
    """Of the controls' effect over the nominal one, in each of its own directions. An absurd model has none."""
    system = model.system
    controls, scale = control + _nudges(system), system.error_scale
    nominal, correction = acceleration_parts(model, state[None].repeat(len(controls), axis=0), controls)
    if not np.abs(correction / scale).max() < _MAX_CORRECTION:
        return None
    nominal_effect, added_effect = (nominal[1:] - nominal[0]) / scale, (correction[1:] - correction[0]) / scale
    return (1 + np.linalg.eigvals(np.linalg.lstsq(nominal_effect.T, added_effect.T, rcond=1e-6)[0]).real).tolist()


@lru_cache(maxsize=32)
def _nudges(system: System) -> Array:
    low, high = system.limits
    return np.vstack([np.zeros(len(low)), np.diag(_NUDGE * (high - low))])


class Vicinity:
    """The models so near to one that has passed with room to spare, that another check would tell nothing new."""

    def __init__(self) -> None:
        self._checked: Model | None = None
        self._left = 0
        self._reach: tuple[Array, Array] | None = None  # of the coefficients, and of the network's parameters

    def check(self, model: Model, state: Array, control: Array) -> str | None:
        """As `implausibility`. The vicinity is then that of `model`."""
        self.forget()
        if (gains := _control_gains(model, state, control)) is None:
            return "its accelerations are absurdly large"
        least, most = min(gains, default=1.0), max(gains, default=1.0)
        if least < _MIN_GAIN or most > _MAX_GAIN:
            return f"it makes the controls {least:.2g} to {most:.2g} times as strong as nominal"
        if not (self._checked and _shape(model) == _shape(self._checked)):
            self._reach = None
        self._checked, self._left = (
            model,
            _MOST_VOUCHED if least > _MIN_GAIN + _ROOM and most < _MAX_GAIN - _ROOM else 0,
        )
        return None

    def forget(self) -> None:
        self._left = 0

    def vouches_for(self, model: Model) -> bool:
        """Also that it has no defect."""
        checked, self._left = self._checked, self._left - 1
        if checked is None or self._left < 0 or _shape(model) != _shape(checked):
            return False
        self._reach = self._reach or _reach(checked)
        pairs: list[tuple[Array, Array, Array | None]] = [(model.coefficients, checked.coefficients, self._reach[0])]
        if model.network and checked.network:
            pairs.append((model.network.parameters, checked.network.parameters, self._reach[1]))
        if model.map and checked.map:
            local = self._reach[0][term_columns(model.system, checked.map.terms)]
            pairs += [
                (model.map.shapes, checked.map.shapes, None),
                (model.map.coefficients, checked.map.coefficients, local),
            ]
        is_near = all((new == old if reach is None else abs(new - old) <= reach).all() for new, old, reach in pairs)
        return is_near and not (model.uncertainty and model.uncertainty.defect(model.system))


def _shape(model: Model) -> tuple[object, ...]:
    network, patches = model.network, model.map
    return (
        *(model.delay, model.lag, model.coefficients.shape, model.with_rates),
        network and (network.inputs, network.sizes, network.parameters.shape),
        patches is not None and (patches.terms, patches.shapes.shape, patches.coefficients.shape),
    )


def _reach(model: Model) -> tuple[Array, Array]:
    """Only the last layer may change. Its inputs lie between −1 and 1."""
    system, network = model.system, model.network
    of_terms, of_network = _NEAR_TERM * np.sqrt(prior_uncertainty(system).covariance.diagonal()), np.zeros(0)
    if network:
        of_network, (*_, width, outputs) = np.zeros(network.parameters.shape), network.sizes
        of_network[-outputs * (width + 1) : -outputs] = np.repeat(_NEAR_OUTPUT * system.error_scale / width, width)
    return of_terms, of_network
