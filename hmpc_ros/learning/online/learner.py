"""The online learner, which offers a better model many times a second."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.band import shrunk_prior
from hmpc_ros.learning.learner import Learner
from hmpc_ros.learning.mapping.survey import in_new_frame
from hmpc_ros.learning.online.band import FadingMean, OnlineBand
from hmpc_ros.learning.online.checkpoints import Checkpoint, Checkpoints, copied
from hmpc_ros.learning.online.estimators import BiasObserver, SparseFilter
from hmpc_ros.learning.online.fast_air import FastAirNetwork
from hmpc_ros.learning.online.two_speed import TwoSpeedNetwork
from hmpc_ros.learning.prediction import rollout_of
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.stream import SampleStream, Stretch
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.plausibility import Vicinity
from hmpc_ros.residuals.rehearsal import rehearse
from hmpc_ros.residuals.uncertainty import Uncertainty
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System

_HOLD = 0.25  # s before the first model, so that a late response is not learned as a weak one
_RELEARN_WITHIN = 5.0  # s of flight within which a new delay or lag means learning everything again
_REPORTING = 2.0  # s that the reported errors are averaged over
_RESTATING = 0.4  # s after which the admitted model gets a new band, if no other has replaced it
_COVARIANCE_AGE, _EARLY_SHARE = 0.4, 0.25  # s for which the terms' is kept; or at first, this share of the flight
_METHOD = "each sample before learning from it"

Estimator = TwoSpeedNetwork | SparseFilter | BiasObserver


def _copy_of(estimator: Estimator) -> Estimator:
    return estimator.checkpoint() if isinstance(estimator, TwoSpeedNetwork) else copied(estimator)


@lru_cache(maxsize=16)
def _turning_terms(system: System) -> list[bool]:
    """Of a quadrotor, those that act on its rates."""
    return [not ca.SX(term.effect)[3:].is_zero() for term in system.terms(*system.symbols())]


class OnlineLearner(Learner):
    may_train, slowdown = True, 1  # as in an `Effort`, for a caller that is short of time
    between_replays: Callable[[], None] = staticmethod(lambda: None)  # a chance for such a caller to rest

    def _begin(self) -> None:
        self._start = self._first_model
        self._start_learning()
        self._mean_squares = FadingMean(_REPORTING)
        self.refusals = self.rollbacks = self._stretches = 0
        self._vicinity = Vicinity()
        rehearse(self._start.system, self._inputs)
        rollout_of(self._start.system)

    @property
    def errors(self) -> list[float]:
        """The recent RMS error of the nominal model and of the admitted one, in units of the acceleration scale."""
        return np.sqrt(self._mean_squares.value).tolist() if self._mean_squares.value.ndim else [0.0, 0.0]

    @property
    def until_update(self) -> float:
        """s from the last state until the next model is worth having. While nothing surprises it, that can wait."""
        stream = self._stream
        is_settled = self._flown > _RELEARN_WITHIN and self._checkpoints.is_calm(stream.screen.time)
        return stream.until_complete + (is_settled and stream.freedom.seems_free) * self._settings.period

    def reset(self, model: Model | None = None) -> None:
        """Forget all that was learned in this flight, and go on from `model` if one is given."""
        self._start = model or self._first_model
        engaged, self._stream = self._stream.freedom.engaged, SampleStream(self._start, self._inputs, self._settings)
        self._stream.freedom.engaged = engaged
        self._admit(self._start, _METHOD, *self.errors)
        self._start_learning()

    def _start_learning(self) -> None:
        self._estimator, self._flown = self._new_estimator(), 0.0  # s that have been learned from
        self._band, self._stated = OnlineBand(self._start.system), 0.0  # s of flight since the model got its band
        self._covariance: tuple[float, Array] | None = None  # of the terms, and at what `_flown`
        self._checkpoints = Checkpoints(self._checkpoint(-math.inf))

    def _checkpoint(self, time: float) -> Checkpoint:
        estimator, timing = _copy_of(self._estimator), copied(self._stream.timing)
        return Checkpoint(time, estimator, timing, self._model, self._band.checkpoint(), self._flown, self._gains())

    def _gains(self) -> Array:
        actuators = self._start.system.actuator_model
        return actuators.loop_gains(self._estimator.model().coefficients) if actuators.has_rate_loop else np.zeros(0)

    def _go_back(self, time: float) -> None:
        checkpoint = self._checkpoints.back_to(time)
        if checkpoint.flown == self._flown or self._residual == "none":
            return
        self._estimator, self._flown = _copy_of(checkpoint.estimator), checkpoint.flown
        self._stream.timing, self._band = copied(checkpoint.timing), checkpoint.band.checkpoint()
        if isinstance(self._estimator, TwoSpeedNetwork):
            self._estimator.forget_later_samples()
        self.rollbacks, self._mean_squares.weight = self.rollbacks + 1, 0.0  # the reported errors begin again too
        if checkpoint.model is not self._model:
            self._admit(checkpoint.model, _METHOD, *self.errors)

    def _change_frame(self, shift: FrameShift) -> None:
        """A map stays where the air is, in every model that may yet be flown or started from."""
        self._first_model, self._start = in_new_frame(self._first_model, shift), in_new_frame(self._start, shift)
        if isinstance(self._estimator, TwoSpeedNetwork):
            self._estimator.change_frame(shift)
        else:
            self._estimator.part.model = in_new_frame(self._estimator.part.model, shift)
        if self._model.map:
            self._admit(in_new_frame(self._model, shift), _METHOD, *self.errors)
        if self._model.map or self._start.map or self._estimator.model().map:
            self._checkpoints = Checkpoints(self._checkpoint(-math.inf))

    def _relearn(self) -> None:
        if self._flown < min(_RELEARN_WITHIN, self._stream.age + _HOLD):
            self._estimator = self._new_estimator()
            for earlier in self._stream.replay():
                self._estimator.update(*earlier)
                self.between_replays()

    def _learn(self, stretch: Stretch) -> None:
        self._stream.period = self._settings.period * self.slowdown
        to_beat = self._score(stretch)
        self._band.score(self._stream)
        self._stated += stretch.duration
        if self._residual != "none":
            self._improve(stretch, to_beat)
        if self._stated > _RESTATING and not self._stream.freedom.is_doubted:
            self._model = self._with_band(self._model, stretch)
            self.version += self._residual != "none"  # where nothing is learned, nothing is announced
        self._stretches += 1
        if self._stretches % self.slowdown == 0:
            self._band.predict(self._stream.now, self._model)

    def _improve(self, stretch: Stretch, to_beat: float) -> None:
        time = self._stream.screen.time
        has_rate_loop = self._start.system.actuator_model.has_rate_loop
        if has_rate_loop and (earlier := self._checkpoints.before_collapse(time, self._gains())):
            self._go_back(earlier.time)
            self._stream.begin_run()
            return
        if earlier := self._checkpoints.winner(time, stretch.sample, stretch.duration, to_beat):
            self._go_back(earlier.time)
            return
        if self._checkpoints.is_due(time) and self._flown:
            self._checkpoints.add(self._checkpoint(time - stretch.duration))
        self._flown += stretch.duration
        if isinstance(self._estimator, TwoSpeedNetwork):
            self._estimator.may_train = self.may_train
        if self._residual == "bias":  # an observer is a fixed linear filter, and a contest would only slow it
            self._estimator.update(*stretch)
            self._consider(stretch, math.inf)
        else:
            if self._flown > _HOLD * self._stream.timing.estimating:
                self._consider(stretch, to_beat)
            self._estimator.update(*stretch)

    def _score(self, stretch: Stretch) -> float:
        """Record, and return, the admitted model's squared error."""
        sample, duration, _ = stretch
        errors = np.concatenate([sample.targets, sample.errors(self._model)])
        squares = np.square(errors / self._model.system.error_scale).sum(axis=1)
        self._mean_squares.add(squares, duration)
        self._band.add_errors(errors[1], duration)
        return float(squares[1])

    def _with_band(self, model: Model, stretch: Stretch) -> Model:
        noise, self._stated = self._band.noise, 0.0
        if isinstance(self._estimator, BiasObserver):
            covariance = shrunk_prior(model.system, stretch.sample.effects, noise)
        else:
            lifetime = min(_COVARIANCE_AGE * self.slowdown, _EARLY_SHARE * self._flown)
            if self._covariance is None or abs(self._flown - self._covariance[0]) > lifetime:
                self._covariance = self._flown, self._estimator.term_covariance()
            covariance = self._covariance[1]
        return replace(model, uncertainty=Uncertainty(covariance, noise, self._band.scale))

    def _consider(self, stretch: Stretch, to_beat: float) -> None:
        if self._stream.freedom.is_doubted:
            return
        candidate = self._timed(self._estimator.model())
        actuators = candidate.system.actuator_model
        if not self._stream.timing.is_confirmed:
            believed = actuators.believable(candidate.coefficients, self._start.coefficients, self._flown)
            candidate = replace(candidate, coefficients=believed)
        if actuators.has_rate_loop and not self._is_flyable(candidate):
            candidate = self._forces_of(candidate)
        if stretch.sample.mean_square(candidate) < to_beat and self._is_flyable(candidate):
            self._admit(self._with_band(candidate, stretch), _METHOD, *self.errors)
        else:
            self.refusals += 1

    def _is_flyable(self, candidate: Model) -> bool:
        if self._vicinity.vouches_for(candidate):
            return True
        return not (candidate.defect() or self._vicinity.check(candidate, *self._stream.place))

    def _forces_of(self, candidate: Model) -> Model:
        """A gyro's noise can make a rate loop look dead or reversed for long. The forces are still worth having."""
        coefficients = np.where(_turning_terms(candidate.system), self._model.coefficients, candidate.coefficients)
        return replace(candidate, coefficients=coefficients, network=self._model.network)

    def _new_estimator(self) -> Estimator:
        model, settings = replace(self._start, uncertainty=None), self._settings
        if model.network is None and self._residual != "none":
            model = replace(model, residual=self._residual)
        if self._residual == "mlp":
            network = model.network or blank_network(model.system, self._inputs, settings.hidden, self._seed)
            kind = FastAirNetwork if "thrust" in network.inputs else TwoSpeedNetwork
            return kind(replace(model, network=network), settings, self._seed)
        if self._residual == "sparse":
            return SparseFilter(model, settings.drift)
        return BiasObserver(model, settings.bias_time)
