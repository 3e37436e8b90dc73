"""Where a vehicle may be held up by the ground, at whatever height that is. Its force is nothing to learn."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System

_NEAR_GROUND, _STILL = 0.02, 0.1  # m from z = 0; m/s and rad/s
_WINDOW = 0.2  # s, which averages out the sensors' noise
_WANDERING, _UNSTEADY = 0.5, 1.0  # m/s and m/s² that an estimate may show at rest. On its legs, a vehicle may turn.
_LEAST_MOTION = 1.0  # s, from which the effort of flying is known
_OTHER_SUPPORT = 1.35  # times more or less effort than flying takes. A battery's sag makes less of a difference.
_SPOOLING = 1.0  # s that the thrust may take between that and a lift-off or a touch-down


def may_be_resting(system: System, states: Array) -> Array:
    """Still, at z = 0. A vehicle that hovers there is taken to rest too, which costs it at most _NEAR_GROUND."""
    near_ground = np.abs(system.locate(states)[:, 2]) < _NEAR_GROUND
    return near_ground & (np.abs(states[:, system.velocity_part]).max(axis=1) < _STILL)


def supported(velocities: list[Array], lifts: list[Array], efforts: list[Array], period: float) -> list[Array]:
    """For each stretch of a flight: where it is still, under a thrust that would not keep it so in the air.

    A lift is the specific force along the body's z, less gravity. An effort is anything that grows with the
    commanded thrust, from zero.
    """

    def averaged(values: Array) -> Array:
        return uniform_filter1d(values, round(_WINDOW / period) | 1, axis=0, mode="nearest")

    still = [
        (np.linalg.norm(averaged(velocity), axis=1) < _WANDERING) & (np.abs(averaged(lift)) < _UNSTEADY)
        for velocity, lift in zip(velocities, lifts, strict=True)
    ]
    efforts = [*map(averaged, efforts)]
    moving = np.concatenate([effort[~rows] for effort, rows in zip(efforts, still, strict=True)])
    usual = np.median(moving if len(moving) * period >= _LEAST_MOTION else np.concatenate(efforts))
    found = (
        rows & ((effort < usual / _OTHER_SUPPORT) | (effort > usual * _OTHER_SUPPORT))
        for effort, rows in zip(efforts, still, strict=True)
    )
    # For a moment, the motors' lag can do that in the air too.
    lasting = (averaged(rows.astype(float)) > 0.99 for rows in found)
    return [maximum_filter1d(rows, round(2 * _SPOOLING / period) | 1) for rows in lasting]
