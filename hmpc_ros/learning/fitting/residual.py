"""Fits the residual, and chooses how far to trust it by cross-validation over the training flights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.batch.regression import fit_terms
from hmpc_ros.learning.fitting.legs import BAND, Leg, between, duration
from hmpc_ros.learning.samples import Samples
from hmpc_ros.residuals.model import Model, ResidualKind, term_matrix
from hmpc_ros.residuals.network import Network, network_features
from hmpc_ros.residuals.plausibility import implausibility
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_MAX_SAMPLES = 12_000  # spread evenly over all the flights
_FOLDS = 3
_STIFFNESSES = (2.0, 10.0, 50.0, 250.0)  # as `correlation` in `fit_terms`: more keeps the terms nearer to zero
_MIN_TURNING_SHARE, _NEARLY_ALL = 0.3, 0.9
_STEPS = 500
_OUTLIER = 8.0  # times the noise. Real errors have long tails, which the model is scored on; only glitches are spared.


@dataclass(frozen=True)
class Choices:
    stiffness: float
    turning_share: float  # of the fitted angular acceleration that carries over to another flight
    network_shares: Array  # the same of each of the network's outputs


@dataclass(frozen=True)
class _Fold:
    samples: Samples
    turning: Array  # (n, accelerations): the measured angular accelerations, and zero for the linear ones

    def hedged(self, share: float) -> Samples:
        """With only a share of the angular accelerations left to be predicted."""
        return replace(self.samples, targets=self.samples.targets - (1 - share) * self.turning)


def angular_axes(system: System) -> Array:
    return np.array([name in ("wx", "wy", "wz", "omega") for name in system.velocities])


def fit_residual(
    nominal: Model, flights: Sequence[Sequence[Leg]], kind: ResidualKind, blank: Network, seed: int
) -> tuple[Model, Model, Choices]:
    """The learned model, a constant bias to set beside it, and what cross-validation chose."""
    folds = _folds(nominal, flights, blank.inputs)
    stiffness, share = _cross_validate_terms(nominal, folds, kind, may_hedge=len(flights) > 1)
    samples = Samples.joined(fold.hedged(share) for fold in folds)
    # Where the terms would make a control too weak or turn it around, they are held back until they do not.
    while _unsafe(model := fit_terms(nominal, samples, kind, stiffness, _OUTLIER), flights):
        stiffness *= 5
    shares: Array = np.zeros(len(nominal.system.velocities))
    if kind == "mlp":
        shares = _cross_validate_network(model, blank, folds, share, stiffness, seed)
        network = _trained(model, blank, samples, seed) if shares.any() else blank
        while _unsafe(replace(model, network=_scaled(network, shares)), flights):
            shares = np.where(shares > 0.1, shares / 2, 0.0)
        model = replace(model, network=_scaled(network, shares))
    bias = fit_terms(nominal, Samples.joined(fold.samples for fold in folds), "bias", outlier=_OUTLIER)
    return model, bias, Choices(stiffness, share, shares)


def _folds(model: Model, flights: Sequence[Sequence[Leg]], inputs: tuple[str, ...]) -> list[_Fold]:
    """Groups of whole flights, or the thirds of a single one."""
    if len(flights) == 1:
        groups = [between(flights[0], index / _FOLDS, (index + 1) / _FOLDS) for index in range(_FOLDS)]
    else:
        groups = [[leg for flight in flights[index::_FOLDS] for leg in flight] for index in range(_FOLDS)]
    system = model.system
    state, control = system.symbols()
    parts = [ca.vec(term_matrix(system, state, control).T), network_features(system, inputs, state, control)]
    evaluate = Numeric([state, control], parts)
    spacing = max(0.2 / BAND, sum(map(duration, flights)) / _MAX_SAMPLES)

    def sampled(leg: Leg) -> _Fold:
        controls = leg.controls(model)
        missed = leg.measured - system.nominal_acceleration(leg.states, controls)
        rows = slice(round((model.delay + 2 * model.lag) / leg.period), None, max(round(spacing / leg.period), 1))
        targets, effects, features, turning = (
            leg.smooth(values)[rows].copy()
            for values in (missed, *evaluate(leg.states, controls), leg.measured * angular_axes(system))
        )
        return _Fold(Samples(targets, effects.reshape(*targets.shape, len(system.term_names)), features), turning)

    sampled_groups = [[sampled(leg) for leg in group] for group in groups if group]
    return [
        _Fold(Samples.joined(part.samples for part in group), np.vstack([part.turning for part in group]))
        for group in sampled_groups
    ]


def _others(folds: Sequence[_Fold], held: _Fold, share: float = 1.0) -> Samples:
    return Samples.joined(fold.hedged(share) for fold in folds if fold is not held)


def _cross_validate_terms(
    nominal: Model, folds: Sequence[_Fold], kind: ResidualKind, may_hedge: bool
) -> tuple[float, float]:
    """The stiffness, and the share of the angular prediction that is best kept.

    A battery that sits elsewhere changes the trim from flight to flight, and a model with the rotors' full authority
    takes that for a large acceleration.
    """
    angular, turning = angular_axes(nominal.system), np.vstack([fold.turning for fold in folds])
    trials = []
    for stiffness in _STIFFNESSES:
        errors = np.vstack(
            [fold.samples.errors(fit_terms(nominal, _others(folds, fold), kind, stiffness, _OUTLIER)) for fold in folds]
        )
        predicted = (turning - errors) * angular
        share = max(float((predicted * turning).sum() / (predicted**2).sum()), _MIN_TURNING_SHARE)
        share = share if may_hedge and share < _NEARLY_ALL else 1.0
        score = np.mean(errors[:, ~angular] ** 2) * np.mean((turning - share * predicted) ** 2)
        trials.append((score, stiffness, share))
    return min(trials)[1:]


def _cross_validate_network(
    model: Model, blank: Network, folds: Sequence[_Fold], share: float, stiffness: float, seed: int
) -> Array:
    """For each output, the factor that makes the network most useful on flight that it has not seen."""
    shared, power = np.zeros((2, blank.sizes[-1]))
    start = replace(model, coefficients=0 * model.coefficients)
    for fold in folds:
        samples = _others(folds, fold, share)
        terms = fit_terms(start, samples, "mlp", stiffness, _OUTLIER)
        predicted = _trained(terms, blank, samples, seed)(fold.samples.features)
        shared += (predicted * fold.samples.errors(terms)).sum(axis=0)
        power += (predicted**2).sum(axis=0)
    return np.clip(shared / (power + 1e-30), 0.0, 1.0)


def _trained(terms: Model, blank: Network, samples: Samples, seed: int) -> Network:
    from hmpc_ros.learning.training import Training  # torch takes seconds to import

    training = Training(terms.system, blank, samples.features, samples.errors(terms), _STEPS, seed)
    training.advance(_STEPS)
    return training.network()


def _scaled(network: Network, shares: Array) -> Network:
    *hidden, (weights, biases) = network.layers
    return Network.of_layers(network.inputs, [*hidden, (weights * shares[:, None], biases * shares)])


def _unsafe(model: Model, flights: Sequence[Sequence[Leg]]) -> bool:
    """Whether the controller would refuse the model, at rest or in the middle of a flight."""
    system = model.system
    places = [(system.rest_state((0.0, 0.0, 1.0)), system.rest_control())]
    places += [(leg.states[len(leg) // 2], leg.controls(model)[len(leg) // 2]) for leg, *_ in flights]
    return any(implausibility(model, *place) for place in places)
