"""Finds how late and how biased the reported velocity is, by regression on the changes of position."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.odometer import DURATION, GAINED, SLIP, TO_BODY

_POOLED, _MIN_ROWS = 3, 4  # blocks in a row of the regression, about 0.1 s; and the fewest rows
_MIN_LAG, _MAX_LAG = 0.006, 0.3  # s; a simulator's integration alone can account for less
_MIN_BIAS, _BIAS_TIME = 0.02, 2.0  # m/s; and s of flight before one is believed
_EXCITED = 1.5  # m/s², peak to peak. In calmer flight, a position that wanders would pass for a lag.
_LIVELY = 1.0  # m/s, likewise
_CLEAR = 8.0  # times the noise's share of the accelerations' variance
_LEAST_NOISE = 0.005  # m/s in a row
_SIGNIFICANT, _BETTER = 4.0, 25.0  # standard errors of a term; and variances that a new fit must explain
_DRIFT = 2.0  # a bias is at least so many times as uncertain as it varies within the window
_OUTLIER = 5.0  # times the median row's error
_RIDGE = 1e-6  # keeps a term that is zero throughout from making the fit singular
_MAX_CORRELATION = 0.9  # between neighbouring rows' errors


class VelocityError(NamedTuple):
    """The true velocity is  u + lag u' + curvature u'' − bias,  where u is the reported one.

    A low pass has no curvature, and a delay has lag² / 2.
    """

    lag: float = 0.0  # s
    curvature: float = 0.0  # s²
    bias: tuple[float, float, float] = (0.0, 0.0, 0.0)  # m/s, world frame
    in_body: bool = False  # whether it is the body-frame components that lag, or the world-frame ones

    def vector(self) -> Array:
        return np.array([self.lag, self.curvature, *self.bias])


def is_lively(blocks: Array) -> bool:
    """Whether the velocity changes enough in them for a lag to show."""
    velocities = blocks[:, GAINED][:, :3].cumsum(axis=0)
    return bool((velocities.max(axis=0) - velocities.min(axis=0)).max() > _LIVELY)


def refitted(blocks: Array, error: VelocityError, noise: float) -> VelocityError:
    """`error` itself, unless another is significantly better. `noise` is the reported velocity's, in m/s.

    The position is the dependent variable, so its noise costs no accuracy, and the velocity's only shortens the lag.
    """
    rows = len(blocks) // _POOLED
    if rows < _MIN_ROWS:
        return error
    blocks = blocks[-rows * _POOLED :]
    terms, slips = _regression(blocks, error.in_body)
    left = slips - terms @ error.vector()
    duration, accelerations = blocks[:, DURATION].sum(), terms[:, :, 0]
    is_excited = np.ptp(accelerations, axis=0).max() > _EXCITED
    # A lag that is known is not given up for what a hover's noise or one impact suggests.
    if error.lag:
        is_excited &= accelerations[_inliers(left)].var(axis=0).mean() > _CLEAR * 2 * (noise * rows / duration) ** 2
    free = np.array([is_excited] * 2 + [duration > _BIAS_TIME] * 3)
    if not free.any() or _power(left) < _BETTER * _LEAST_NOISE**2:
        return error
    other = _regression(blocks, not error.in_body)
    if not _is_worth_fitting(terms, left, *other):
        return error
    fits = [_fit(terms, slips, error, free)]
    if is_excited:
        fits.append(_fit(*other, error._replace(in_body=not error.in_body), free))
    best, errors = min(fits, key=lambda fit: _power(fit[1]))
    kept = _inliers(errors)
    gain = _power(left[kept]) - _power(errors[kept])
    return best if gain > _BETTER * _variance(errors[kept]) else error


def _regression(blocks: Array, in_body: bool) -> tuple[Array, Array]:
    """The terms of a `VelocityError`, (rows, 3, 5); and the velocity that they are to explain, (rows, 3)."""
    frame, durations = slice(3, 6) if in_body else slice(0, 3), blocks[:, DURATION, None]
    gained = blocks[:, GAINED][:, frame]
    columns = np.empty((len(blocks), 3, 6))
    columns[:, :, 0], columns[:, :, 1] = gained, np.gradient(gained / durations, axis=0)
    columns[:, :, 2:5] = -blocks[:, TO_BODY].reshape(-1, 3, 3) if in_body else -durations[:, None] * np.eye(3)
    columns[:, :, 5] = blocks[:, SLIP][:, frame]
    pooled = columns.reshape(-1, _POOLED, 3, 6).sum(axis=1) / durations.reshape(-1, _POOLED, 1).sum(axis=1)[:, None]
    return pooled[:, :, :5], pooled[:, :, 5]


def _is_worth_fitting(terms: Array, left: Array, other_terms: Array, other_slips: Array) -> bool:
    """A quick look at whether more than noise can be explained, in this frame or in the other."""
    kept = _inliers(left)
    pairs = (terms[kept], left[kept]), (other_terms[kept], other_slips[kept])
    best = min((targets - columns @ _solve(columns, targets) for columns, targets in pairs), key=_power)
    return _power(left) - _power(best) > _BETTER * _variance(best)


def _fit(terms: Array, slips: Array, start: VelocityError, free: Array) -> tuple[VelocityError, Array]:
    """`start`, with those `free` terms changed that are significantly off; and what that leaves."""
    values = start.vector()
    left = slips - terms @ values
    kept = _inliers(left - terms @ _solve(terms, left))
    columns, left = terms[kept], left[kept]
    change = _solve(columns, left)
    errors = left - columns @ change
    deviations = np.sqrt(np.linalg.inv(_gram(columns)).diagonal() * _variance(errors))
    # A position that drifts looks like a bias for a while, but not like a steady one.
    thirds = [part.mean(axis=0) for part in np.array_split(errors, 3)]
    deviations[2:] = np.maximum(deviations[2:], _DRIFT * np.std(thirds))
    if (is_off := free & (np.abs(change) > _SIGNIFICANT * deviations)).any():
        values[is_off] += _solve(columns[:, :, is_off], left)
    lag = min(float(values[0]), _MAX_LAG) if values[0] > _MIN_LAG else 0.0
    x, y, z = (values[2:] * (np.abs(values[2:]) > _MIN_BIAS)).tolist()
    error = VelocityError(lag, min(max(float(values[1]), 0.0), lag**2 / 2), (x, y, z), start.in_body and lag > 0)
    return error, slips - terms @ error.vector()


def _gram(terms: Array) -> Array:
    flat = terms.reshape(-1, terms.shape[2])
    return flat.T @ flat + _RIDGE * np.eye(terms.shape[2])


def _solve(terms: Array, targets: Array) -> Array:
    return np.linalg.solve(_gram(terms), targets.ravel() @ terms.reshape(targets.size, -1))


def _power(errors: Array) -> float:
    return float(np.vdot(errors, errors))


def _inliers(errors: Array) -> Array:
    squares = np.square(errors).sum(axis=1)
    return squares <= _OUTLIER**2 * (np.sort(squares)[len(squares) // 2] + _LEAST_NOISE**2)


def _variance(errors: Array) -> float:
    """Of independent errors that would mislead as much as these, which may be a slow wander."""
    power = _power(errors) + math.ulp(1.0)
    correlation = min(max(float(np.vdot(errors[1:], errors[:-1])) / power, 0.0), _MAX_CORRELATION)
    return power / errors.size * (1 + correlation) / (1 - correlation) + _LEAST_NOISE**2
