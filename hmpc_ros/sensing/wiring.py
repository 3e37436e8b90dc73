"""Names a twist that is in the wrong frame or unit, from how the pose changes, and converts it."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.odometer import DURATION, MOVED, PUSHED, RATE_TERMS, TO_BODY, TURNED, VELOCITY_TERMS
from hmpc_ros.systems.rotations import inverse, rotated

_BETTER, _TIE = 0.12, 1.5  # a rival may leave this share of the squared error; and this factor on the best one's
_MIN_BLOCKS = 2.2  # that must tell a rival from the reading in use
_SUSPICION, _RISE, _FADE = 0.5, 1.2, 0.985  # gain of the filter on the error; its rise for a new contest; per block
_UNRELATED, _UNRELATED_BLOCKS = 0.8, 60  # share of the motion's square that the twist misses, for so long: about 2 s
_TILT_BLOCKS, _POOLED = 24, 3  # that the acceleration is compared with the tilt in; and that are summed against noise
_MIN_TILT = 0.1  # rad, RMS about its mean
_NORTH_EAST_DOWN = (
    "the vehicle accelerates away from its tilt, so the states' z points down, as in north-east-down. "
    "Convert the pose to east-north-up, and the body frame to forward-left-up"
)


class Reading(NamedTuple):
    """One way to read a vector of the twist."""

    mistake: str
    matrix: Array  # (3, 3), to the right axes and unit
    in_world: bool = False

    def weights(self) -> Array:
        """(3, 30): from the odometer's terms to the body-frame vector."""
        if self.in_world:
            return np.hstack([np.zeros((3, 3)), np.kron(np.eye(3), self.matrix.ravel())])
        return np.hstack([self.matrix, np.zeros((3, 27))])

    def converted(self, attitude: Array, vector: Array) -> Array:
        vector = self.matrix @ vector
        return rotated(inverse(attitude), vector) if self.in_world else vector


_SWAPPED = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, -1.0]])
_FLIPS = {"z": (1, 1, -1), "y": (1, -1, 1), "x": (-1, 1, 1), "x and y": (-1, -1, 1), "x and z": (-1, 1, -1)}
_READINGS = (  # the likelier first
    Reading("", np.eye(3)),
    Reading("is in the world frame", np.eye(3), in_world=True),
    Reading("is forward-right-down", np.diag([1.0, -1.0, -1.0])),
    Reading("is north-east-down", _SWAPPED, in_world=True),
    *(Reading(f"has the sign of {axes} flipped", np.diag(signs)) for axes, signs in _FLIPS.items()),
    Reading("has all signs flipped", -np.eye(3)),
    Reading("has x and y swapped and z flipped, as in north-east-down", _SWAPPED),
    Reading("is in the world frame, with y and z flipped", np.diag([1.0, -1.0, -1.0]), in_world=True),
)
_DEGREES = (
    Reading("is in deg/s", math.radians(1) * np.eye(3)),
    Reading("is in deg/s, and forward-right-down", math.radians(1) * np.diag([1.0, -1.0, -1.0])),
)


class Part(NamedTuple):
    """The linear or the angular half of the twist."""

    name: str
    witness: str
    unit: str
    change: slice  # in the odometer's steps
    terms: slice
    readings: tuple[Reading, ...]
    max_bias: float  # in `unit`: what a sound estimator may have
    max_lag: float  # s, likewise
    least_error: float  # in `unit`, beyond those two, for a rival to be heard
    least_motion: float  # in `unit`, for a twist to be called unrelated


_LINEAR = Part("velocity", "position", "m/s", MOVED, VELOCITY_TERMS, _READINGS, 0.3, 0.25, 0.15, 0.7)
_ANGULAR = Part("angular velocity", "attitude", "rad/s", TURNED, RATE_TERMS, _READINGS + _DEGREES, 0.05, 0.04, 0.2, 1.5)


class Contest:
    """Keeps the reading of one part that explains the pose's changes. It costs little while that one does."""

    def __init__(self, part: Part) -> None:
        self._part, self._weights = part, np.array([reading.weights() for reading in part.readings])
        self.chosen, self._is_unrelated = 0, False
        self._error, self._contested = np.zeros(3), 0.0

    @property
    def reading(self) -> Reading:
        return self._part.readings[self.chosen]

    @property
    def mistake(self) -> str:
        part = self._part
        fix = f"Send it in {part.unit}, in the body frame (forward-left-up), with the pose in east-north-up"
        if self._is_unrelated:
            return f"the twist's {part.name} disagrees with how the {part.witness} changes. {fix}"
        if self.chosen:
            return f"judged by the {part.witness}'s changes, the twist's {part.name} {self.reading.mistake}. {fix}"
        return ""

    def is_due(self, block: Array) -> bool:
        """Whether the error is large, and larger than at the last contest."""
        error = (block[self._part.change] - self._weights[self.chosen] @ block[self._part.terms]) / block[DURATION]
        self._error += _SUSPICION * (error - self._error)
        size = math.hypot(*self._error.tolist())
        self._contested *= _FADE
        if size < max(2 * self._part.least_error, _RISE * self._contested):
            return False
        self._contested = size
        return True

    def hold(self, blocks: Array) -> None:
        if len(blocks) < _MIN_BLOCKS:
            return
        part, durations = self._part, blocks[:, DURATION, None]
        seen = blocks[:, part.change] / durations
        said = (blocks[:, part.terms] / durations) @ self._weights.transpose(0, 2, 1)  # (readings, blocks, 3)
        errors, slopes = seen - said, np.gradient(said, axis=1) / durations
        # Each rival is judged where it differs from the reading in use, so that a long hover does not dilute it.
        weights = np.linalg.norm(said - said[self.chosen], axis=2, keepdims=True) + 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        bias = np.clip((weights * errors[self.chosen]).sum(axis=1, keepdims=True), -part.max_bias, part.max_bias)
        in_use = np.minimum(
            *(self._misfit(errors[self.chosen] - offset, slopes[self.chosen], weights) for offset in (bias, 0))
        )
        rivals, motion = self._misfit(errors, slopes, weights), _total(weights * seen**2)
        wins = (in_use > part.least_error**2) & (rivals < _BETTER * np.minimum(in_use, motion))
        wins &= _total(weights**2) < 1 / _MIN_BLOCKS
        if wins.any():
            overall = np.where(wins, self._misfit(errors, slopes, np.ones(1)), np.inf)
            self.chosen, self._contested = int(np.argmax(overall <= _TIE * overall.min())), 0.0

    def check_relation(self, blocks: Array) -> None:
        """Notice a twist that no reading explains. It goes by medians, so that a short disturbance does not count."""
        part = self._part
        if len(blocks) < _UNRELATED_BLOCKS or not (self._is_unrelated or self._contested > part.least_error):
            return
        rows = _pooled(blocks[-_UNRELATED_BLOCKS:], 2 * _POOLED)
        seen, said = rows[:, part.change], rows[:, part.terms] @ self._weights[self.chosen].T
        missed, motion = np.square(seen - said).sum(axis=1), np.square([seen, said]).sum(axis=2).max(axis=0)
        if np.median(motion) > part.least_motion**2:
            self._is_unrelated = bool(np.median(missed - _UNRELATED * motion) > 0)
        elif np.median(missed) < part.least_error**2:
            self._is_unrelated = False

    def _misfit(self, errors: Array, slopes: Array, weights: Array) -> Array:
        """The weighted squared error that is left by the best lag."""
        lags = _total(weights * errors * slopes) / (_total(weights * slopes**2) + 1e-12)
        lags = np.clip(lags, -self._part.max_lag, self._part.max_lag)
        return _total(weights * (errors - lags[:, None, None] * slopes) ** 2)


class Wiring:
    def __init__(self) -> None:
        self.contests = Contest(_LINEAR), Contest(_ANGULAR)
        self._is_upside_down = False

    @property
    def choice(self) -> tuple[int, int]:
        """Zeros while the twist is taken as it comes."""
        return self.contests[0].chosen, self.contests[1].chosen

    @property
    def mistake(self) -> str:
        mistakes = [contest.mistake for contest in self.contests] + [_NORTH_EAST_DOWN * self._is_upside_down]
        return ". Also, ".join(filter(None, mistakes))

    def converted(self, body: Array) -> Array:
        linear, angular = (contest.reading for contest in self.contests)
        attitude = body[3:7] / math.hypot(*body[3:7].tolist())
        return np.concatenate(
            [body[:7], linear.converted(attitude, body[7:10]), angular.converted(attitude, body[10:])]
        )

    def check(self, blocks: Array, gravity: float) -> None:
        """Look for the mistakes that cannot be converted."""
        for contest in self.contests:
            contest.check_relation(blocks)
        if not self.choice[0]:
            self._check_gravity(blocks, gravity)

    def _check_gravity(self, blocks: Array, gravity: float) -> None:
        """States that are north-east-down throughout agree with themselves. But rotors push along the body's z, so
        what a free vehicle gains sideways is gravity, and that shows which way is down.
        """
        if len(blocks) < _TILT_BLOCKS:
            return
        rows = _pooled(blocks[-_TILT_BLOCKS:], _POOLED)
        rows -= rows.mean(axis=0)  # a steady drag
        up, sideways = rows[:, TO_BODY][:, [2, 5]], rows[:, PUSHED][:, :2] / gravity
        expected, power = up if not self._is_upside_down else -up, np.square(up).sum()
        if power > len(rows) * _MIN_TILT**2 and np.square(sideways - expected).sum() < _BETTER * power:
            self._is_upside_down = not self._is_upside_down


def _pooled(blocks: Array, count: int) -> Array:
    """The mean rates in each `count` blocks."""
    sums = blocks.reshape(-1, count, blocks.shape[1]).sum(axis=1)
    return sums / sums[:, DURATION, None]


def _total(values: Array) -> Array:
    return values.sum(axis=(-2, -1))
