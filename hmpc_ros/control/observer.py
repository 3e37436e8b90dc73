"""A disturbance observer, for that part of a model's error which no margin has room for."""

import math
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.residuals.model import Model, term_effects

_SMOOTHING = 0.1  # s, which is about the time between two of the guard's measurements
_LARGEST = 10.0  # in units of the acceleration scale. More is an impact or a hand, and would wind up.
_NOTHING = 1e-6  # of a coefficient


class Observer:
    """A limit is only as good as the plan's prediction. Under a large steady error, each plan expects a recovery that
    never comes, and presses ever harder on what acts soonest: it cuts the thrust to shed level speed, and sinks.

    So the plan is told of the measured error, as a constant force and torque. Nothing of it is kept or published.
    """

    def __init__(self, guard: ModelGuard) -> None:
        self._guard, self._system = guard, guard.model.system
        self._biases = [i for i, term in enumerate(self._system.terms(*self._system.symbols())) if term.is_bias]
        self._added = np.zeros(len(self._system.term_names))
        self._corrected: tuple[Model, Model] | None = None

    @property
    def model(self) -> Model:
        """The one to plan with. While nothing is added, it is the guard's own."""
        return self._corrected[1] if self._corrected and self._corrected[0] is self._guard.model else self._guard.model

    def review(self, elapsed: float, state: Array, control: Array, covered: float) -> None:
        """`covered` is the share of the error that the margins have room for. Its square is left to them."""
        missed = self._guard.missed if covered < 1 else None
        if missed is None and self._corrected is None:
            return
        wanted, model = np.zeros(len(self._added)), self._guard.model
        if model.residual != "none":  # a learned model has the error in it, which would count twice while this fades
            self._added[:], self._corrected = 0.0, None
            return
        if missed is not None and np.isfinite(missed).all():
            effects = term_effects(self._system, state, control)[:, self._biases]
            missed = missed.clip(-_LARGEST * self._system.error_scale, _LARGEST * self._system.error_scale)
            wanted[self._biases] = (1 - covered**2) * np.linalg.lstsq(effects, missed, rcond=None)[0]
        self._added -= math.expm1(-min(abs(elapsed), _SMOOTHING) / _SMOOTHING) * (wanted - self._added)
        self._corrected = None
        if np.abs(self._added).max(initial=0.0) > _NOTHING:
            self._corrected = model, replace(model, coefficients=model.coefficients + self._added)
