"""The online learner, which offers a better model many times a second."""

import math
from dataclasses import replace

import numpy as np

from hmpc_ros.learning.gate import admissible
from hmpc_ros.learning.learner import Learner
from hmpc_ros.learning.online.checkpoints import Checkpoint, Checkpoints, copied
from hmpc_ros.learning.online.estimators import BiasObserver, SparseFilter
from hmpc_ros.learning.online.two_speed import TwoSpeedNetwork
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.stream import SampleStream, Stretch
from hmpc_ros.residuals.model import Model

_HOLD = 0.25  # s before the first model, so that a late response is not learned as a weak one
_RELEARN_WITHIN = 5.0  # s of flight within which a new delay or lag means learning everything again
_REPORTING = 2.0  # s that the reported errors are averaged over
_METHOD = "each sample before learning from it"

Estimator = TwoSpeedNetwork | SparseFilter | BiasObserver


def _copy_of(estimator: Estimator) -> Estimator:
    return estimator.checkpoint() if isinstance(estimator, TwoSpeedNetwork) else copied(estimator)


class OnlineLearner(Learner):
    may_train = True  # clear this to put off training the hidden layers, and with it importing torch

    def _begin(self) -> None:
        self._start, self._nominal = self._first_model, Model(self._first_model.system)
        self._start_learning()
        self._mean_squares, self._weight = np.zeros(2), 0.0
        self.refusals = self.rollbacks = 0

    @property
    def errors(self) -> list[float]:
        """The recent RMS error of the nominal model and of the admitted one, in units of the acceleration scale."""
        return np.sqrt(self._mean_squares).tolist()

    def reset(self, model: Model | None = None) -> None:
        """Forget all that was learned in this flight, and go on from `model` if one is given."""
        self._start = model or self._first_model
        engaged, self._stream = self._stream.freedom.engaged, SampleStream(self._start, self._inputs, self._settings)
        self._stream.freedom.engaged = engaged
        self._admit(self._start, _METHOD, *self.errors)
        self._start_learning()

    def _start_learning(self) -> None:
        self._estimator, self._flown = self._new_estimator(), 0.0  # s that have been learned from
        self._checkpoints = Checkpoints(self._checkpoint(-math.inf))

    def _checkpoint(self, time: float) -> Checkpoint:
        return Checkpoint(time, _copy_of(self._estimator), copied(self._stream.timing), self._model, self._flown)

    def _go_back(self, time: float) -> None:
        checkpoint = self._checkpoints.back_to(time)
        if checkpoint.flown == self._flown or self._residual == "none":
            return
        self._estimator, self._flown = _copy_of(checkpoint.estimator), checkpoint.flown
        self._stream.timing = copied(checkpoint.timing)
        if isinstance(self._estimator, TwoSpeedNetwork):
            self._estimator.forget_later_samples()
        self.rollbacks, self._weight = self.rollbacks + 1, 0.0  # the reported errors begin again too
        if checkpoint.model is not self._model:
            self._admit(checkpoint.model, _METHOD, *self.errors)

    def _relearn(self) -> None:
        if self._flown < min(_RELEARN_WITHIN, self._stream.age + _HOLD):
            self._estimator = self._new_estimator()
            for earlier in self._stream.replay():
                self._estimator.update(*earlier)

    def _learn(self, stretch: Stretch) -> None:
        to_beat, time = self._score(stretch), self._stream.screen.time
        if self._residual == "none":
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
        squares = [sample.mean_square(self._nominal), sample.mean_square(self._model)]
        self._weight = self._weight * math.exp(-duration / _REPORTING) + duration
        self._mean_squares += (squares - self._mean_squares) * duration / self._weight
        return squares[1]

    def _consider(self, stretch: Stretch, to_beat: float) -> None:
        if self._stream.freedom.is_doubted:
            return
        candidate = self._timed(self._estimator.model())
        if not self._stream.timing.is_confirmed:
            actuators, first = candidate.system.actuator_model, self._start.coefficients
            candidate = replace(
                candidate, coefficients=actuators.believable(candidate.coefficients, first, self._flown)
            )
        if admissible(candidate, [self._stream.place], stretch.sample, to_beat):
            self._admit(candidate, _METHOD, *self.errors)
        else:
            self.refusals += 1

    def _new_estimator(self) -> Estimator:
        model, settings = self._start, self._settings
        if model.network is None and self._residual != "none":
            model = replace(model, residual=self._residual)
        if self._residual == "mlp":
            network = model.network or blank_network(model.system, self._inputs, settings.hidden, self._seed)
            return TwoSpeedNetwork(replace(model, network=network), settings, self._seed)
        if self._residual == "sparse":
            return SparseFilter(model, settings.drift)
        return BiasObserver(model, settings.bias_time)
