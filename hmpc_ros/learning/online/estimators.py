"""The fast half of learning: recursive updates of the weights that the prediction is linear in.

Each `update` takes one sample that stands for `duration` seconds, whose targets have standard deviation `noise`.
"""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.mapping.survey import Surprise
from hmpc_ros.learning.online.gustiness import Gustiness
from hmpc_ros.learning.priors import LinearPart
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.sparse import given_the_rest, significant_terms, without_others
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model import Model

BIAS_RCOND = 1e-3  # a mix of the biases that has less than this share of the largest effect is left alone
_JUMPINESS_TIME, _MAX_JUMP = 0.3, 3.0  # s that the errors' jumps are averaged over; standard deviations that one counts
_CHANGED = 25.0  # a squared normalised innovation above this means that the vehicle has changed
_REOPENED, _MAX_EXCESS = 8e-4, 50  # of a prior's variance comes back for each further _CHANGED, up to so many
_LOADED, _LOADED_SHARE = 9.0, 0.4  # the same for a payload: along the thrust alone, and as a share of the whole
_LOAD_VARIANCE = 0.02  # of the thrust's coefficient comes back for each further _LOADED
_LOPSIDED = 16  # updates after which rounding's asymmetry is taken out of the covariance, long before it has grown
_SLOW = 6.0  # m/s up to which the air is not expected to surprise
_RESELECTION, _EARLY_SHARE = 0.5, 0.25  # s between choices of the sparse terms; or at first, this share of the flight
_LOUDNESS_TIME = 1.0  # s that a term's effect is averaged over


class BiasObserver:
    """A first-order disturbance observer on the system's bias terms."""

    def __init__(self, model: Model, time_constant: float) -> None:
        self.part, self._time_constant = LinearPart(model, with_network=False), time_constant
        self._weights = self.part.start.copy()

    def update(self, sample: Samples, duration: float, noise: Array) -> None:
        (design,), (target,) = self.part.regression(sample)
        step = np.linalg.lstsq(design[:, self.part.is_bias], target - design @ self._weights, rcond=BIAS_RCOND)[0]
        self._weights[self.part.is_bias] -= np.expm1(-duration / self._time_constant) * step

    def model(self) -> Model:
        return self.part.model_with(self._weights)


class KalmanFilter:
    """Recursive least squares in which each weight has its own prior and its own rate of drift.

    The prior keeps what is not excited near the nominal model, and no variance ever grows past it.
    """

    def __init__(self, model: Model, drift: float, with_network: bool = True, breadth: float = 1.0) -> None:
        """`breadth` is a factor on the network's prior."""
        self.part, self.drift = LinearPart(model, with_network), drift
        self.part.prior_stds[self.part.of_network] *= breadth
        self.weights = self.part.start.copy()
        self._prior, self._updates = self.part.prior_stds**2, 0
        self.covariance = np.diag(self._prior)
        is_gusty = np.isin(np.arange(len(self.weights)), self.part.gusty_terms)
        self._drifts = self.part.drifts**2 * [~is_gusty, is_gusty]
        self._jumpiness, self._last_error = np.zeros((2, len(model.system.velocities)))
        self.surprise = Surprise(*np.zeros((3, len(model.system.velocities))))  # at the last sample
        self._gustiness = Gustiness()
        self.speed = 0.0  # m/s, of an airframe at the last sample

    def update(self, sample: Samples, duration: float, noise: Array) -> None:
        part = self.part
        (design,), (target,) = part.regression(sample)
        error = target - design.dot(self.weights)
        variances = self._believable(noise, error, duration)
        if part.drag_term is not None:
            self.speed = math.sqrt(math.hypot(*design[:, part.drag_term].tolist()))
        # On the squared errors that mean a change. What is not yet known of the air grows with the drag.
        tolerance = max(self.speed / _SLOW, 1.0) ** 4
        if part.gusty_terms:
            self._gustiness = self._gustiness.after(error.dot(design.take(part.gusty_terms, axis=1)), duration)
        steady, gusty = self._drifts
        self._widen(self.drift**2 * duration * (steady + self._gustiness.share**2 * gusty))
        shared, inverse = self._innovation(design, variances)
        normalised = float(error.dot(inverse).dot(error)) / tolerance
        if normalised > _LOADED and self._reopen_thrust(design, error, inverse / tolerance):
            shared, inverse = self._innovation(design, variances)
            normalised = float(error.dot(inverse).dot(error)) / tolerance
        if (excess := normalised / _CHANGED - 1) > 0:
            # A payload or a failing rotor changes gains at a stroke, which their slow drift would take minutes to find.
            reopened = part.prior_stds**2 * min(excess, _MAX_EXCESS) * _REOPENED
            reopened[part.of_network] = 0
            reopened[part.of_map] *= np.abs(design[:, part.of_map]).max(axis=0).clip(max=1)
            self._widen(reopened * (part.drifts > 0))
            shared, inverse = self._innovation(design, variances)
        gain, precisions = inverse.dot(shared), inverse.diagonal()
        self.surprise = Surprise(error, 1 / precisions, 1 - variances * precisions)
        self.weights += error.dot(gain)
        self.covariance -= shared.T.dot(gain)
        self._updates += 1
        if self._updates % _LOPSIDED == 0:
            self.covariance = (self.covariance + self.covariance.T) / 2

    def model(self) -> Model:
        return self.part.model_with(self.weights)

    @property
    def map(self) -> ForceMap | None:
        return self.part.map_with(self.weights)

    def term_covariance(self) -> Array:
        return given_the_rest(self.covariance, self.part.terms)

    def _reopen_thrust(self, design: Array, error: Array, inverse: Array) -> bool:
        """If the error looks like a payload. A bias would take its weight, and misjudge every tilt for seconds."""
        if (term := self.part.payload_term) is None:
            return False
        weighted = inverse @ design[:, term]
        along = (weighted @ error) ** 2 / (weighted @ design[:, term] + 1e-12)
        if along <= max(_LOADED, _LOADED_SHARE * error @ inverse @ error):
            return False
        self._widen((np.arange(len(self.weights)) == term) * _LOAD_VARIANCE * (along / _LOADED - 1))
        return True

    def _believable(self, noise: Array, error: Array, duration: float) -> Array:
        """Errors that keep jumping about, as with lost commands, are beyond any model and count as noise.

        A real change gives errors that jump once and then shrink smoothly, which raises this only a little.
        Returns the noise's variances.
        """
        variances = np.maximum(noise * noise, self._jumpiness / 2)
        jump, self._last_error = np.minimum((error - self._last_error) ** 2, _MAX_JUMP**2 * variances), error
        self._jumpiness -= math.expm1(-duration / _JUMPINESS_TIME) * (jump - self._jumpiness)
        return variances

    def _innovation(self, design: Array, variances: Array) -> tuple[Array, Array]:
        """Its covariance with the weights, and the inverse of its own."""
        shared = design.dot(self.covariance)
        own = shared.dot(design.T)
        own.reshape(-1)[:: len(own) + 1] += variances
        return shared, np.linalg.inv(own)

    def _widen(self, variances: Array) -> None:
        diagonal = self.covariance.reshape(-1)[:: len(variances) + 1]
        diagonal += np.minimum(variances, np.maximum(self._prior - diagonal, 0))


class SparseFilter(KalmanFilter):
    """Estimates every term, and keeps only those that the data insists on.

    Feedback ties the commands to the sensors' noise, which makes a control that was never used look certain. So a
    term is kept only if its effect has at some time stood above that noise.
    """

    def __init__(self, model: Model, drift: float) -> None:
        super().__init__(model, drift, with_network=False)
        self._kept = np.ones(len(self.weights), dtype=bool)
        self._age = self._selected_at = 0.0
        # The mean square of each term's effect for a coefficient of 1, in units of the noise: now, and at its peak.
        self._loudness, self._peak = np.zeros(len(self.weights)), np.full(len(self.weights), 1e-12)

    def update(self, sample: Samples, duration: float, noise: Array) -> None:
        super().update(sample, duration, noise)
        self._age += duration
        loudness = np.square(sample.effects[0] / noise[:, None]).sum(axis=0)
        self._loudness += (loudness - self._loudness) * duration / min(self._age, max(_LOUDNESS_TIME, duration))
        np.maximum(self._peak, self._loudness, out=self._peak)
        if self._age - self._selected_at > min(_RESELECTION, _EARLY_SHARE * self._selected_at):
            self._kept = significant_terms(self.weights, self.covariance, self.part.is_bias, self._peak**-0.5)
            self._selected_at = self._age

    def model(self) -> Model:
        return self.part.model_with(without_others(self.weights, self.covariance, self._kept))
