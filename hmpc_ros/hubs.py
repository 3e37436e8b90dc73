"""How rotors are drawn, given their hubs: (rotors, 3), body frame."""

import numpy as np

from hmpc_ros.arrays import Array

_COAXIAL, _STACKED = 0.1, 0.35  # of the mean arm: rotors that are nearer share an axis, and are drawn so far apart


def _gaps(hubs: Array) -> tuple[Array, float]:
    """Between each two, seen from above; and the mean arm."""
    return np.linalg.norm(hubs[:, None, :2] - hubs[:, :2], axis=-1), float(np.linalg.norm(hubs[:, :2], axis=1).mean())


def stacked(hubs: Array) -> Array:
    """With rotors that share a place one above the other, the first on top."""
    gaps, arm = _gaps(hubs)
    shared = gaps < _COAXIAL * arm
    return hubs + np.outer(np.triu(shared).sum(axis=1) - np.tril(shared).sum(axis=1), [0.0, 0.0, _STACKED * arm / 2])


def spacing(hubs: Array) -> tuple[float, float]:
    """The least distance between two rotors' axes, and the greatest."""
    gaps, arm = _gaps(hubs)
    return float(gaps[gaps >= _COAXIAL * arm].min(initial=gaps.max())), float(gaps.max())
