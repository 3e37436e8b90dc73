"""The controller's own check on the models that it is given. It does not take the learner's word."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model, acceleration_parts
from hmpc_ros.residuals.plausibility import Vicinity
from hmpc_ros.residuals.uncertainty import Uncertainty
from hmpc_ros.systems.actuators.direct import from_rest
from hmpc_ros.systems.actuators.timing import MEMORY, settling_time
from hmpc_ros.systems.history import History

_WINDOW = 0.3  # s of the latest flight that a model is scored on
_LONGEST_WINDOW = 1.0  # s. At a low rate the window grows, until each part has an interval.
_PARTS = 3  # errors are averaged within each part of the window, which takes out most sensor noise
_WORSE, _MARGIN = 1.5, 0.5  # a model is bad when its error is over this factor, plus this, of its rival's
_FAR_WORSE, _FAR_MARGIN = 3.0, 2.0  # the same, for a new model against the one in use
_FADE_OUT, _FADE_IN = 0.5, 0.25  # of the residual, at each check
_CHECK_PERIOD = 0.1  # s
_MAX_INTERVALS = 60  # in one check, which bounds its time. At a high rate, each spans several states.


class _Errors(NamedTuple):
    """Over the window. The first two are RMS, in units of the system's acceleration scale."""

    nominal: float
    own: float
    means: Array  # (2, accelerations): of the nominal model, and of the one that is scored


class ModelGuard:
    def __init__(self, model: Model, history: History) -> None:
        self.model = model  # the one to plan with
        self.error = self.nominal_error = 0.0  # RMS over the window, in units of the system's acceleration scale
        self._means: Array | None = None
        self._trusted, self._trust = model, 1.0
        self._history, self._rest = history, model.system.rest_control()
        self.free_since = -np.inf  # s; what the vehicle did before that says nothing of a model
        self.further_delay = 0.0  # s beyond a model's own, that it is scored with
        self._checked, self._vicinity = -np.inf, Vicinity()

    @property
    def doubting(self) -> bool:
        return self._trust < 1

    @property
    def missed(self) -> Array | None:
        """The mean error of each acceleration of `model`, in the last window, if there was one."""
        return None if self._means is None else np.array([1 - self._trust, self._trust]) @ self._means

    @property
    def uncertainty(self) -> Uncertainty | None:
        return self._trusted.uncertainty

    def restate(self, model: Model) -> bool:
        """Take its uncertainty, if that is all that is new in it, and say so."""
        old = self._trusted
        if (model.delay, model.lag, model.coefficients.tolist()) != (old.delay, old.lag, old.coefficients.tolist()):
            return False
        one, other = (each.network.parameters if each.network else () for each in (model, old))
        if model.uncertainty is None or not np.array_equal(one, other) or model.map != old.map or model.defect():
            return False
        self._trusted = replace(old, uncertainty=model.uncertainty)
        return True

    def offer(self, model: Model, is_cruising: bool = False) -> str | None:
        """Take `model`, or say why not. In a cruise, one that is next to the last one checked is left to `review`."""
        is_vouched_for = is_cruising and self._trust == 1 and self._vicinity.vouches_for(model)
        if not is_vouched_for and (refusal := self._refusal(model)):
            self._vicinity.forget()
            return refusal
        self.model, self._trusted, self._trust = model, model, 1.0
        return None

    def _refusal(self, model: Model) -> str | None:
        system = self.model.system
        if defect := model.defect():
            return defect
        times, states, commands = self._history.since(np.inf)
        near = (states[0], commands[0]) if len(times) else (system.steady_state((0, 0, 1)), system.rest_control())
        if reason := self._vicinity.check(model, *near):
            return reason
        if len(times) and (errors := self._errors(times[0], model)):
            nominal_error, error, _ = errors
            if not error <= _WORSE * nominal_error + _MARGIN:
                return f"it predicts the last moments worse than the nominal model ({error:.2g} to {nominal_error:.2g})"
            # The learner's next model may well be a little worse on the past, but not many times.
            if (
                error > _FAR_WORSE * self.error + _FAR_MARGIN
                and error > _FAR_WORSE * (self._errors(times[0], self.model) or errors).own
            ):
                return "it predicts the last moments far worse than the model in use"
            self._checked, (self.nominal_error, self.error, self._means) = times[0], errors
        return None

    def review(self, time: float) -> None:
        """Fade the residual out while it predicts worse than none, and back in when it recovers."""
        if abs(time - self._checked) < _CHECK_PERIOD:
            return
        if not (errors := self._errors(time, self._trusted)):
            self._means = None
            return
        self._checked, (self.nominal_error, self.error, self._means) = time, errors
        if not self.error <= _WORSE * self.nominal_error + _MARGIN:
            self._set_trust(max(self._trust - _FADE_OUT, 0.0))
        elif self._trust < 1 and self.error < self.nominal_error + 0.1 * _MARGIN:
            self._set_trust(min(self._trust + _FADE_IN, 1.0))

    def distrust(self) -> None:
        self._set_trust(0.0)

    def _set_trust(self, trust: float) -> None:
        self._trust, self.model = trust, self._trusted.scaled(trust)

    def _errors(self, time: float, model: Model) -> _Errors | None:
        """There are none before there is a window, or on the ground."""
        system, delay = model.system, model.delay + self.further_delay
        recent = self._history.since(time - _LONGEST_WINDOW)[0]
        intervals = max(len(recent) - 1 - int(recent.searchsorted(time - _WINDOW)), _PARTS)
        stride = math.ceil(intervals / _MAX_INTERVALS)
        reach = intervals // stride // _PARTS * _PARTS * stride  # states back to the window's first
        if reach >= len(recent) or not self.free_since <= recent[-reach - 1] <= time - _WINDOW / 3:
            return None
        memory = max(MEMORY / 2, settling_time(delay, model.lag))
        stamps, past, commands = self._history.since(min(recent[-reach - 1], time - _WINDOW) - memory)
        times, states, count = stamps[-reach - 1 :: stride] - time, past[-reach - 1 :: stride], reach // stride
        sent = stamps - time, past, commands
        if stamps[0] > time + times[0] - settling_time(delay, model.lag):  # the first command has yet to arrive
            sent = from_rest(sent, self._rest)
        controls = system.actuator_model.effective(sent, times, delay, model.lag)
        spans, middles = (times[1:] - times[:-1])[:, None], (states[1:] + states[:-1]) / 2
        changes = (states[1:] - states[:-1])[:, system.velocity_part]
        nominal, residual = acceleration_parts(model, middles, controls)
        missed, edges = changes - nominal * spans, times[:: count // _PARTS, None]
        both = np.array([missed, missed - residual * spans]).reshape(2, _PARTS, count // _PARTS, -1)
        parts = both.sum(axis=2) / (edges[1:] - edges[:-1])
        nominal_error, error = (math.hypot(*each) for each in (parts / system.error_scale).reshape(2, -1).tolist())
        return _Errors(nominal_error / math.sqrt(_PARTS), error / math.sqrt(_PARTS), parts.sum(axis=1) / _PARTS)
