"""`residual:=mlp`: a Kalman filter on the last layer, while the hidden layers are trained a little at a time."""

from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.mapping.survey import Survey
from hmpc_ros.learning.online.buffer import DiverseBuffer
from hmpc_ros.learning.online.checkpoints import copied
from hmpc_ros.learning.online.estimators import BIAS_RCOND, KalmanFilter
from hmpc_ros.learning.priors import feature_scaling
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.stream import Stretch
from hmpc_ros.learning.training import Training
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.frames import FrameShift

_FRESH = 120  # samples of lively flight that make another round of training worth its time
_LONGEST_WAIT = 8  # times as many. It doubles with each round in a row that brings nothing.
_STEPS = 200
_SETTLING, _TRIAL = 0.5, 3.0  # s of a trial before its scoring starts, and in all
_SMOOTHING = 0.25  # s, on a trial's errors. Sensor noise would hide the difference.
_BETTER = 0.9  # new layers must leave at most this share of the squared error
_REPLAYED, _REPLAYED_IF_BUSY = 16, 4  # samples at each update
_BUFFER_NOISE = 0.5  # in units of the acceleration scale: how far a buffered sample is trusted
_Kind = TypeVar("_Kind", bound="TwoSpeedNetwork")


class TwoSpeedNetwork:
    """New hidden layers get a filter of their own, which runs beside the one in use on flight that neither has seen.

    They take over only if they predict it better.
    """

    def __init__(self, model: Model, settings: LearnerSettings, seed: int) -> None:
        assert model.network is not None
        self._settings, self._seed = settings, seed
        self._filter = KalmanFilter(model, settings.drift)
        self._buffer = DiverseBuffer(settings.buffer, feature_scaling(model.system, model.network.inputs)[1])
        self.may_train = True  # the caller clears this while it is short of time
        self._rounds = self._defeats = self._trained_at = self._added = 0
        self._training: Training | None = None
        self._challenger: KalmanFilter | None = None
        self._begin_trial()
        self._first_network, survey = model.network, Survey(model.system)
        self._survey = survey if settings.map and survey.is_possible else None
        self._remapped: KalmanFilter | None = None  # it has a new map, and is catching up
        self._replayed = 0  # the serial of the next sample that it takes

    def update(self, sample: Samples, duration: float, noise: Array) -> None:
        self._filter.update(sample, duration, noise)
        self._buffer.add(sample, self._added)
        self._added += 1
        if self._survey:
            self._survey.add(Stretch(sample, duration, noise), self._filter.surprise)
            self._map(self._survey)
        if self._remapped:
            return
        if self._challenger:
            self._challenger.update(sample, duration, noise)
            self._judge(self._challenger, duration)
        elif self.may_train and self._settings.training_steps:
            self._train()

    def model(self) -> Model:
        return self._filter.model()

    def term_covariance(self) -> Array:
        return self._filter.term_covariance()

    def checkpoint(self: _Kind) -> _Kind:
        """It shares the buffer and the survey, and has no training or trial under way."""
        twin = copy(self)
        twin._filter, twin._training, twin._challenger, twin._remapped = copied(self._filter), None, None, None
        return twin

    def forget_later_samples(self) -> None:
        """Those that came into the shared buffer after this checkpoint."""
        self._buffer.forget_from(self._added)
        if self._survey:
            self._survey.forget_from(self._added)

    def change_frame(self, shift: FrameShift) -> None:
        """The map stays where the air is."""
        self._remapped = None
        if self._survey and (patches := self._survey.change_frame(shift, self._filter.map)):
            moved = KalmanFilter(replace(self._filter.model(), map=patches), self._settings.drift)
            if moved.covariance.shape == self._filter.covariance.shape:  # a stored map may have had fewer terms
                moved.covariance = self._filter.covariance
            self._filter, self._training, self._challenger = moved, None, None
            self._buffer.forget_from(0)

    def _map(self, survey: Survey) -> None:
        """The terms and the network have explained what they could of a new patch. So all learn the past again."""
        if self._remapped is None:
            if not (self.may_train and (patches := survey.better_map(self._filter.map))):
                return
            start = replace(self._filter.model(), network=self._first_network, map=patches)
            self._remapped, self._replayed = KalmanFilter(start, self._settings.drift), survey.oldest
            self._training = self._challenger = None
        self._replayed = max(self._replayed, survey.oldest)
        for stretch in survey.since(self._replayed, _REPLAYED if self.may_train else _REPLAYED_IF_BUSY):
            self._remapped.update(*stretch)
            survey.revise(self._replayed, self._remapped.surprise)
            self._replayed += 1
        if self._replayed == survey.count:
            self._filter, self._remapped = self._remapped, None

    def _train(self) -> None:
        if self._training:
            self._training.advance(self._settings.training_steps)
            if not self._training.steps_left:
                self._challenger, self._training = self._filter_for(self._training), None
                self._begin_trial()
        elif self._buffer.moves >= self._trained_at + _FRESH * min(2**self._defeats, _LONGEST_WAIT):
            model, samples = self._filter.model(), self._buffer.samples()
            assert model.network is not None
            # The biases in use hold the gust of the moment, which is nothing for the network to learn.
            biases, errors = samples.effects[:, :, self._filter.part.is_bias], samples.errors(model)
            shift = np.linalg.lstsq(biases.reshape(errors.size, -1), errors.ravel(), rcond=BIAS_RCOND)[0]
            targets = errors - biases @ shift + model.network(samples.features)
            self._trained_at, self._rounds = self._buffer.moves, self._rounds + 1
            seed = self._seed + self._rounds
            self._training = Training(model.system, model.network, samples.features, targets, _STEPS, seed)

    def _filter_for(self, training: Training) -> KalmanFilter:
        """It is as sure of the terms and the map as the one in use, and of its last layer as the buffer allows."""
        network, system = training.network(), self._filter.part.model.system
        challenger = KalmanFilter(replace(self._filter.model(), network=network), self._settings.drift)
        terms, width = challenger.part.of_network.start, network.sizes[-2]
        challenger.covariance[:terms, :terms] = self._filter.covariance[:terms, :terms]
        hidden = network.hidden(self._buffer.samples().features)
        hidden -= hidden.mean(axis=0)  # the biases share the mean, so the buffer does not fix it
        prior = (challenger.part.prior_stds[terms] / system.error_scale[0]) ** 2
        posterior = np.linalg.inv(np.eye(width) / prior + hidden.T @ hidden / _BUFFER_NOISE**2)
        challenger.covariance[terms:, terms:] = np.kron(np.diag(system.error_scale**2), posterior)
        return challenger

    def _begin_trial(self) -> None:
        self._trial_age, self._scores, self._trial_errors = 0.0, np.zeros(2), np.zeros((2, 1))

    def _judge(self, challenger: KalmanFilter, duration: float) -> None:
        self._trial_age += duration
        errors = np.array([challenger.surprise.error, self._filter.surprise.error])
        self._trial_errors = self._trial_errors - np.expm1(-duration / _SMOOTHING) * (errors - self._trial_errors)
        if self._trial_age > _SETTLING:
            self._scores += np.square(self._trial_errors / challenger.part.model.system.error_scale).sum(axis=1)
        if self._trial_age > _TRIAL:
            has_won = self._scores[0] < _BETTER * self._scores[1]
            self._filter, self._defeats = (challenger, 0) if has_won else (self._filter, self._defeats + 1)
            self._challenger = None
