"""The episodic learner: only watches during a flight, and then fits a model to all the flights so far."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.batch.regression import fit_network, fit_terms
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.stream import SampleStream
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.plausibility import implausibility

MAX_SAMPLES = 5000  # in one fit; past this, the samples are thinned evenly
_BLOCK, _HOLD_OUT_EVERY = 5, 5  # neighbouring samples are alike, so whole blocks are held out: one in five
_TRAINING_STEPS = 300
_CHECKED_POINTS = 10
_BETTER = 0.9  # a candidate must leave at most this share of the held-out error of the model that it replaces


class EpisodicLearner:
    """Stands in for the online learner in a closed loop. Its model changes only in `finish_episode`."""

    def __init__(
        self, model: Model, residual: ResidualKind, inputs: tuple[str, ...], settings: LearnerSettings, seed: int = 0
    ) -> None:
        self._first_model = self._model = model
        self._residual, self._inputs, self._settings = residual, inputs, settings
        self._random = np.random.default_rng(seed)
        self._stream = SampleStream(model, inputs, settings)
        self._training: list[Samples] = []
        self._held_out: list[Samples] = []
        self._visited: list[tuple[Array, Array]] = []  # this episode's states and commands
        self._seen = 0
        self.version = 0

    def admitted_model(self) -> Model:
        return self._model

    def observe(self, time: float, state: Array, command: Array | None) -> None:
        """Take a state, and the command that answered it."""
        stream = self._stream
        if self._residual == "none" or not stream.add(time, state, command):
            return
        if stream.retime():  # the samples so far paired each state with the wrong commands
            self._training, self._held_out, self._seen = [], [], 0
            for earlier in stream.replay():
                self._keep(earlier.sample)
        if stretch := stream.take():
            self._keep(stretch.sample)
            self._visited.append((stream.screen.state, stream.command))

    def finish_episode(self) -> None:
        """Fit, and admit what is plausible and predicts the held-out samples better than the model in use."""
        timing = self._stream.timing
        self._model = replace(self._model, delay=timing.delay, lag=timing.lag)
        if self._held_out:
            self._training, self._held_out = _thinned(self._training), _thinned(self._held_out)
            held_out = Samples.joined(self._held_out)
            for candidate in self._candidates(Samples.joined(self._training)):
                if self._consider(replace(candidate, delay=timing.delay, lag=timing.lag), held_out):
                    break
        self._stream, self._visited = SampleStream(self._model, self._inputs, self._settings), []

    def _keep(self, sample: Samples) -> None:
        # The second block of each five, so that even a very short episode holds one out.
        (self._held_out if self._seen // _BLOCK % _HOLD_OUT_EVERY == 1 else self._training).append(sample)
        self._seen += 1

    def _candidates(self, samples: Samples) -> Iterator[Model]:
        """The named terms alone are the second choice, for when a network is refused."""
        start = self._first_model
        if self._residual == "mlp":
            seed = int(self._random.integers(2**32))
            network = blank_network(start.system, self._inputs, self._settings.hidden, seed)
            yield fit_network(start, network, samples, _TRAINING_STEPS * bool(self._settings.training_steps), seed)
        yield fit_terms(start, samples, self._residual)

    def _consider(self, candidate: Model, held_out: Samples) -> bool:
        scale = candidate.system.error_scale
        nominal, in_use, error = (
            float(np.sqrt(np.square(errors / scale).sum(axis=1).mean()))
            for errors in (held_out.targets, held_out.errors(self._model), held_out.errors(candidate))
        )
        points = self._visited[:: len(self._visited) // _CHECKED_POINTS + 1]
        if not error < _BETTER * in_use or candidate.defect() or any(implausibility(candidate, *at) for at in points):
            return False
        validation = {"method": "a fifth of the samples, held out", "nominal_rms": nominal, "model_rms": error}
        self._model, self.version = replace(candidate, validation=validation), self.version + 1
        return True


def _thinned(samples: list[Samples]) -> list[Samples]:
    return samples[:: len(samples) // MAX_SAMPLES + 1]
