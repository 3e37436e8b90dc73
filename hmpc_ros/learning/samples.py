"""Training samples: what the vehicle did that the nominal model does not explain."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.force_map import ForceMap, presence, term_columns
from hmpc_ros.residuals.model import Model, term_matrix
from hmpc_ros.residuals.network import network_features
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_FEW_ROWS = 48  # that a low pass takes by one product


@dataclass(frozen=True)
class Samples:
    """A right model has  targets = effects @ coefficients + network(features) + the map's part at `places`."""

    targets: Array  # (n, accelerations): measured minus nominal
    effects: Array  # (n, accelerations, terms)
    features: Array  # (n, network inputs)
    places: Array  # (n, 3) m, world frame

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Array) -> "Samples":
        return Samples(self.targets[rows], self.effects[rows], self.features[rows], self.places[rows])

    def errors(self, model: Model) -> Array:
        """What `model` leaves unexplained."""
        left: Array = self.targets - self.effects @ model.coefficients
        if model.map:
            left -= self.map_effects(model.system, model.map) @ model.map.coefficients.ravel()
        return left - model.network(self.features) if model.network else left

    def map_effects(self, system: System, patches: ForceMap) -> Array:
        """As `effects`, of each patch's terms in turn."""
        effects = self.effects[:, :, None, term_columns(system, patches.terms)]
        return (presence(patches.shapes, self.places)[:, None, :, None] * effects).reshape(*self.targets.shape, -1)

    def mean_square(self, model: Model) -> float:
        """Of its errors' norms, in units of the acceleration scale."""
        errors = (self.errors(model) / model.system.error_scale).ravel()
        return float(errors.dot(errors)) / len(self)

    def flat(self) -> Array:
        """One row a sample, so that one filter treats the measured and the modelled side alike."""
        return np.concatenate([self.targets, self.effects.reshape(len(self), -1), self.features, self.places], axis=1)

    def like(self, flat: Array) -> "Samples":
        """The inverse of `flat`, for any number of rows."""
        _, outputs, terms = self.effects.shape
        end = outputs * (1 + terms)
        effects = flat[:, outputs:end].reshape(len(flat), outputs, terms)
        return Samples(flat[:, :outputs], effects, flat[:, end:-3], flat[:, -3:])

    @staticmethod
    def joined(parts: Iterable["Samples"]) -> "Samples":
        columns = zip(*((part.targets, part.effects, part.features, part.places) for part in parts), strict=True)
        return Samples(*(np.concatenate(column) for column in columns))


class Sampler:
    """Makes every sample, whether from a stream of states or from a log's measured accelerations."""

    def __init__(self, system: System, inputs: tuple[str, ...]) -> None:
        state, control = system.symbols()
        rate = ca.vertcat(system.kinematics(state), system.acceleration(state, control))
        effects = ca.vec(term_matrix(system, state, control).T)
        features, place = network_features(system, inputs, state, control), system.position(state)
        self._at = Numeric([state, control], [rate[system.velocity_part], effects, features, place])
        parts = ca.Function("parts", [state, control], [rate, effects])
        first, last, span = ca.SX.sym("first", state.numel()), ca.SX.sym("last", state.numel()), ca.SX.sym("span")
        ends = parts(first, control), parts(last, control)
        middle = system.normalised((first + last) / 2 + span / 8 * (ends[0][0] - ends[1][0]))
        mean_rate, mean_effects = (
            (a + 4 * m + b) / 6 for a, m, b in zip(ends[0], parts(middle, control), ends[1], strict=True)
        )
        target = ((last - first) / span - mean_rate)[system.velocity_part]
        outputs = ca.cse([target, mean_effects, *ca.substitute([features, place], [state], [middle])])
        self._between = Numeric([first, last, control, span], outputs)

    def at(self, states: Array, controls: Array, measured: Array) -> Samples:
        """A sample for each state, whose accelerations were `measured`."""
        nominal, effects, features, places = self._at(states, controls)
        return Samples(measured - nominal, effects.reshape(*nominal.shape, -1), features, places)

    def between(self, times: Array, states: Array, controls: Array) -> Samples:
        """A sample for each interval. `controls` are what the actuators delivered in each, so there is one fewer.

        The change of velocity is compared with the model's mean acceleration. That mean is Simpson's, about a Hermite
        midpoint, so that a long interval does not pass for a model error.
        """
        targets, effects, *rest = self._between(states[:-1], states[1:], controls, (times[1:] - times[:-1])[:, None])
        return Samples(targets, effects.reshape(*targets.shape, -1), *rest)


sampler_of = lru_cache(maxsize=16)(Sampler)


class CausalLowPass:
    """First-order stages in series, on rows that need not be evenly spaced."""

    def __init__(self, *time_constants: float, settling: float = 0.01) -> None:
        """It starts from the mean of its first `settling` seconds. One row's differenced noise grows with the rate."""
        self._settling = settling
        self._time_constants = tuple(max(each, 1e-9) for each in time_constants)
        self._stages: Array | None = None

    def reset(self) -> None:
        self._stages = None

    def __call__(self, rows: Array, spans: Array) -> Array:
        flat = rows.reshape(len(rows), -1)
        stages = self._first_stages(flat, spans) if self._stages is None else self._stages
        both = np.concatenate([stages, flat])
        if len(rows) > _FEW_ROWS:
            _low_pass(both, self._time_constants, spans.tolist())
        else:
            both = _low_pass_matrix(self._time_constants, tuple(round(span, 5) for span in spans.tolist())).dot(both)
        self._stages = both[: len(stages)].copy()
        return both[len(stages) :].reshape(rows.shape)

    def _first_stages(self, rows: Array, spans: Array) -> Array:
        weights = spans * (spans.cumsum() - spans < 0.95 * self._settling)
        return np.tile(weights.dot(rows) / weights.sum(), (len(self._time_constants), 1))


def _low_pass(both: Array, time_constants: Sequence[float], spans: Sequence[float]) -> None:
    """In place: the stages come first, and then a row for each span."""
    stages = list(both[: len(time_constants)])
    for row, span in zip(both[len(stages) :], spans, strict=True):
        value = row
        for stage, time_constant in zip(stages, time_constants, strict=True):
            stage -= math.expm1(-span / time_constant) * (value - stage)
            value = stage
        row[:] = value


@lru_cache(maxsize=256)
def _low_pass_matrix(time_constants: tuple[float, ...], spans: tuple[float, ...]) -> Array:
    """The same spans come again and again, and a product is quicker than the loop."""
    matrix = np.eye(len(time_constants) + len(spans))
    _low_pass(matrix, time_constants, spans)
    return matrix
