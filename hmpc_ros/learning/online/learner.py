"""The online learner: sees states and commands, and offers a better model many times a second."""

import math
from dataclasses import replace

from hmpc_ros.arrays import Array
from hmpc_ros.learning.gate import Gate
from hmpc_ros.learning.online.estimators import BiasObserver, Estimator, SparseFilter
from hmpc_ros.learning.online.two_speed import TwoSpeedNetwork
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.stream import SampleStream
from hmpc_ros.residuals.model import Model, ResidualKind

_HOLD = 0.25  # s before the first model, so that a late response is not learned as a weak one
_RELEARN_WITHIN = 5.0  # s of flight within which a new delay or lag means learning everything again


class OnlineLearner:
    """Starts from `model`, and changes the part of it that `residual` names."""

    def __init__(
        self, model: Model, residual: ResidualKind, inputs: tuple[str, ...], settings: LearnerSettings, seed: int = 0
    ) -> None:
        self._first_model, self._residual, self._inputs = model, residual, inputs
        self._settings, self._seed = settings, seed
        self.may_train = True  # clear this to put off training the hidden layers, and with it importing torch
        self.gate = Gate(model)
        self._flown = 0.0  # s that have been learned from
        self._begin()

    @property
    def version(self) -> int:
        """Counts the admitted models."""
        return self.gate.version

    def admitted_model(self) -> Model:
        return self.gate.model

    def reset(self, model: Model | None = None) -> None:
        """Forget all that was learned in this flight, and go on from `model` if one is given."""
        self._begin(model)
        self.gate.admit(self._start)

    def observe(self, time: float, state: Array, command: Array | None) -> None:
        """Take a state, and the command that answered it."""
        stream = self._stream
        if not stream.add(time, state, command):
            return
        learning = self._residual != "none"
        if learning and stream.retime() and self._flown < min(_RELEARN_WITHIN, stream.age + _HOLD):
            self._estimator = self._new_estimator()
            for earlier in stream.replay():
                self._estimator.update(*earlier)
        if not (stretch := stream.take()):
            return
        self._flown += stretch.duration
        to_beat = self.gate.score(stretch.sample, stretch.duration)
        if not learning:
            return
        if isinstance(self._estimator, TwoSpeedNetwork):
            self._estimator.may_train = self.may_train
        if self._residual == "bias":  # an observer is a fixed linear filter, and a gate would only slow it
            self._estimator.update(*stretch)
            self.gate.consider(self._candidate(), stretch.sample, math.inf, stream.screen.state, stream.command)
            return
        if self._flown > _HOLD * stream.timing.estimating:
            self.gate.consider(self._candidate(), stretch.sample, to_beat, stream.screen.state, stream.command)
        self._estimator.update(*stretch)

    def _begin(self, model: Model | None = None) -> None:
        self._start = model or self._first_model
        self._stream = SampleStream(self._start, self._inputs, self._settings)
        self._estimator, self._flown = self._new_estimator(), 0.0

    def _candidate(self) -> Model:
        return replace(self._estimator.model(), delay=self._stream.timing.delay, lag=self._stream.timing.lag)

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
