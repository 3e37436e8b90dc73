"""The episodic learner: only watches during a flight, and then fits a model to all the flights so far."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.band import LEAST_NOISE, calibrated, relative_error, shrunk_prior
from hmpc_ros.learning.gate import admissible
from hmpc_ros.learning.learner import Learner
from hmpc_ros.learning.prediction import Passage
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.regression import fit_network, fit_terms
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.stream import SampleStream, Stretch
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON, Uncertainty

MAX_SAMPLES = 5000  # in one fit; past this, the samples are thinned evenly
_BLOCK, _HOLD_OUT_EVERY = 5, 5  # neighbouring samples are alike, so whole blocks are held out: one in five
_TRAINING_STEPS = 300
_CHECKED_PLACES = 10  # of an episode, at which a candidate must be flyable
_SPACING, _MAX_PASSAGES = 0.1, 200  # s between the predictions that calibrate the band; it grows to keep to so many
_BETTER = 0.9  # a candidate must leave at most this share of the held-out RMS error of the model that it replaces


class EpisodicLearner(Learner):
    """Its model changes only in `finish_episode`."""

    def _begin(self) -> None:
        self._random, self._seen = np.random.default_rng(self._seed), 0
        self._training: list[Samples] = []
        self._held_out: list[Samples] = []
        self._visited: list[tuple[Array, Array]] = []  # this episode's states and commands
        self._marks: list[tuple[float, int, int]] = []  # in this episode: a time, and how many samples preceded it
        self._begin_passages()

    def _begin_passages(self) -> None:
        self._passages: list[tuple[float, Passage]] = []  # of this episode, each with its start
        self._starts: list[float] = []  # s, of those that have not ended
        self._spacing, self._started = _SPACING, -np.inf

    def observe(self, time: float, state: Array, command: Array | None) -> None:
        if self._residual != "none":
            super().observe(time, state, command)

    def finish_episode(self) -> None:
        """Fit, and admit the first candidate that predicts the held-out samples better than the model in use."""
        self._model = self._timed(self._model)
        if self._held_out:
            self._training, self._held_out = _thinned(self._training), _thinned(self._held_out)
            held_out, places = Samples.joined(self._held_out), _thinned(self._visited, _CHECKED_PLACES)
            to_beat = _BETTER**2 * held_out.mean_square(self._model)
            for candidate in map(self._timed, self._candidates(Samples.joined(self._training))):
                if admissible(candidate, places, held_out, to_beat):
                    errors = (held_out.mean_square(each) ** 0.5 for each in (Model(candidate.system), candidate))
                    self._admit(candidate, "a fifth of the samples, held out", *errors)
                    break
            self._calibrate(held_out)
        self._begin_passages()
        self._stream, self._visited, self._marks = SampleStream(self._model, self._inputs, self._settings), [], []

    def _calibrate(self, held_out: Samples) -> None:
        """On the last episode, which is the most like the next."""
        model, system = self._model, self._model.system
        noise = np.sqrt(np.mean(held_out.errors(model) ** 2, axis=0)) + LEAST_NOISE * system.error_scale
        uncertainty = model.uncertainty or Uncertainty(shrunk_prior(system, held_out.effects, noise), noise)
        model = replace(model, uncertainty=uncertainty)
        errors = [relative_error(model, passage) for _, passage in self._passages]
        self._model = calibrated(model, uncertainty, errors, self._spacing)

    def _keep_passages(self, now: float) -> None:
        while self._starts and not 0 <= now - self._starts[0] < HORIZON:
            if passage := self._stream.passage(start := self._starts.pop(0)):
                self._passages.append((start, passage))
        if len(self._passages) > _MAX_PASSAGES:
            self._passages, self._spacing = self._passages[::2], 2 * self._spacing
        if abs(now - self._started) >= self._spacing:
            self._starts, self._started = [*self._starts, now], now

    def _learn(self, stretch: Stretch) -> None:
        self._marks.append((self._stream.screen.time, len(self._training), len(self._held_out)))
        self._keep(stretch.sample)
        self._visited.append(self._stream.place)
        self._keep_passages(self._stream.now)

    def _go_back(self, time: float) -> None:
        self._passages = [each for each in self._passages if each[0] + HORIZON <= time]
        while self._marks and self._marks[-1][0] > time:
            _, training, held_out = self._marks.pop()
            del self._training[training:], self._held_out[held_out:], self._visited[-1]

    def _relearn(self) -> None:
        self._training, self._held_out, self._seen = [], [], 0
        for earlier in self._stream.replay():
            self._keep(earlier.sample)

    def _keep(self, sample: Samples) -> None:
        # The second block of each five, so that even a very short episode holds one out.
        (self._held_out if self._seen // _BLOCK % _HOLD_OUT_EVERY == 1 else self._training).append(sample)
        self._seen += 1

    def _candidates(self, samples: Samples) -> Iterator[Model]:
        """A network whose last layer is fitted again together with the terms; or, if that is refused, the terms."""
        start = self._first_model
        if self._residual == "mlp":
            seed, steps = int(self._random.integers(2**32)), _TRAINING_STEPS * bool(self._settings.training_steps)
            blank = blank_network(start.system, self._inputs, self._settings.hidden, seed)
            network = fit_network(fit_terms(replace(start, network=None), samples, "mlp"), blank, samples, steps, seed)
            yield fit_terms(replace(start, network=network.scaled(0.0)), samples, "mlp")
        yield fit_terms(start, samples, self._residual)


def _thinned(items: list, most: int = MAX_SAMPLES) -> list:
    return items[:: len(items) // most + 1]
