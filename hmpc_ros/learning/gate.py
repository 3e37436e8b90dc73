"""The gate that a model must pass before it is flown."""

import math
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import Samples
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.plausibility import implausibility

_REPORTING = 2.0  # s that the reported errors are averaged over


class Gate:
    """Holds the admitted model, and scores every model on a sample that it has not learned from."""

    def __init__(self, model: Model) -> None:
        self.model, self.version = model, 0
        self.refusals = 0
        self._mean_squares, self._weight = np.zeros(2), 0.0

    @property
    def errors(self) -> tuple[float, float]:
        """The recent RMS error of the nominal model and of the admitted one, in units of the acceleration scale."""
        nominal, admitted = np.sqrt(self._mean_squares)
        return float(nominal), float(admitted)

    def score(self, held_out: Samples, duration: float) -> float:
        """Record, and return, the admitted model's squared error."""
        squares = np.array([self._squared(held_out.targets), self._squared(held_out.errors(self.model))])
        self._weight = self._weight * math.exp(-duration / _REPORTING) + duration
        self._mean_squares += (squares - self._mean_squares) * duration / self._weight
        return float(squares[1])

    def consider(self, candidate: Model, held_out: Samples, to_beat: float, state: Array, control: Array) -> None:
        """Admit `candidate` if it is sound, and predicts `held_out` with a squared error under `to_beat`."""
        if (
            not self._squared(held_out.errors(candidate)) < to_beat
            or candidate.defect()
            or implausibility(candidate, state, control)
        ):
            self.refusals += 1
        else:
            self.admit(candidate)

    def admit(self, model: Model) -> None:
        nominal, admitted = self.errors
        validation = {"method": "each sample before learning from it", "nominal_rms": nominal, "model_rms": admitted}
        self.model, self.version = replace(model, validation=validation), self.version + 1

    def _squared(self, errors: Array) -> float:
        return float(np.square(errors / self.model.system.error_scale).sum())
