"""A check that prediction error cannot make: does the model still know which way its controls act?"""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model

# Of the nominal effect. The range covers a believed mass that is 16 times too large or too small.
_MIN_GAIN, _MAX_GAIN = 0.05, 40.0
_MAX_CORRECTION = 1e4  # in units of the system's acceleration scale
_NUDGE = 0.01  # of each control's range, for a finite difference


def implausibility(model: Model, state: Array, control: Array) -> str | None:
    """Why `model` must not be flown near this state and control, if it must not."""
    system = model.system
    low, high = system.limits
    controls = control + np.vstack([np.zeros(len(control)), np.diag(_NUDGE * (high - low))])
    states = np.tile(state, (len(controls), 1))
    scale = system.error_scale
    nominal, correction = system.nominal_acceleration(states, controls), model.correction(states, controls)
    if not np.abs(correction / scale).max() < _MAX_CORRECTION:
        return "its accelerations are absurdly large"
    nominal_effect, added_effect = (nominal[1:] - nominal[0]) / scale, (correction[1:] - correction[0]) / scale
    gains = 1 + np.linalg.eigvals(np.linalg.lstsq(nominal_effect.T, added_effect.T, rcond=1e-6)[0]).real
    if gains.min(initial=1) < _MIN_GAIN or gains.max(initial=1) > _MAX_GAIN:
        return f"it makes the controls {gains.min():.2g} to {gains.max():.2g} times as strong as nominal"
    return None
