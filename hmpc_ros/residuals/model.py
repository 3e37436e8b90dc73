"""A whole model: a system's nominal physics, plus what has been learned about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.residuals.calibration import Calibration, ThrustCurve
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.network import MAX_HIDDEN_LAYERS, MAX_WIDTH, Network, network_features, parameter_count
from hmpc_ros.residuals.uncertainty import Uncertainty, prior_uncertainty
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.registry import WITH_RATES

ResidualKind = Literal["mlp", "sparse", "bias", "none"]
MAX_DELAY = 0.25  # s, for the delay and for the lag


@dataclass(frozen=True, eq=False)
class Model:
    """acceleration = nominal + Σ coefficient · term + network + map.

    Every kind of residual has this one form, so a planner takes any of them as plain numbers.
    """

    system: System
    residual: ResidualKind = "none"
    coefficients: Array = field(default_factory=lambda: np.zeros(0))  # one for each of `system.term_names`
    network: Network | None = None
    delay: float = 0.0  # s from a state's stamp until its command reaches the actuators
    lag: float = 0.0  # s, the actuators' time constant
    validation: Mapping[str, Any] = field(default_factory=dict)  # how well it did on held-out data
    calibration: Calibration | None = None  # of a model that comes from `hmpc fit`
    with_rates: "Model | None" = None  # the same vehicle behind its autopilot, where a fit has found that too
    uncertainty: Uncertainty | None = None  # none, until a learner or a fit has measured it
    map: ForceMap | None = None  # none, unless the place was found to matter

    def __post_init__(self) -> None:
        if not self.coefficients.size:
            object.__setattr__(self, "coefficients", np.zeros(len(self.system.term_names)))

    def acceleration(self, state: ArrayLike, control: ArrayLike = ()) -> Array:
        """Nominal plus residual, for one state or a batch of them. `control` is what the actuators deliver."""
        nominal, correction = acceleration_parts(self, *self._checked(state, control))
        return nominal + correction

    def derivative(self, state: ArrayLike, control: ArrayLike = ()) -> Array:
        """The rate of change of the whole state, for one state or a batch."""
        accelerations = self.acceleration(state, control)
        rates = _kinematics(self.system)(np.asarray(state, dtype=float))[0] if self.system.coordinates else None
        return accelerations if rates is None else np.concatenate([rates, accelerations], axis=-1)

    def band(self, state: ArrayLike, control: ArrayLike = ()) -> Array:
        """The distance, in m, that holds 95% of the errors of predicting the position half a second on from here.

        For one state or a batch. Until a model's errors have been measured, it is that of the priors, and wide.
        """
        effects = term_effects(self.system, *self._checked(state, control))
        return (self.uncertainty or prior_uncertainty(self.system)).band(self.system, effects)

    def controls_of(self, commands: ArrayLike, volts: ArrayLike | None = None) -> Array:
        """The controls that commands stand for, when they are written as in the logs that the model was fitted to."""
        return self._through_curve(ThrustCurve.force, commands, volts)

    def commands_of(self, controls: ArrayLike, volts: ArrayLike | None = None) -> Array:
        """The inverse of `controls_of`: what to send to the vehicle."""
        return self._through_curve(ThrustCurve.command, controls, volts)

    def _through_curve(self, way: Callable[..., Array], values: ArrayLike, volts: ArrayLike | None) -> Array:
        given, curve = np.asarray(values, dtype=float), self.calibration and self.calibration.thrust_curve
        if curve and curve.kind == "collective":  # the rates that follow the thrust stay as they are
            return np.concatenate([way(curve, given[..., :1], volts), given[..., 1:]], axis=-1)
        return way(curve, given, volts) if curve else given

    def correction(self, states: Array, controls: Array) -> Array:
        """The residual alone."""
        return acceleration_parts(self, states, controls)[1]

    def scaled(self, factor: float) -> "Model":
        """With this share of the residual."""
        network, patches = self.network and self.network.scaled(factor), self.map and self.map.scaled(factor)
        return replace(self, coefficients=factor * self.coefficients, network=network, map=patches)

    def _checked(self, state: ArrayLike, control: ArrayLike) -> tuple[Array, Array]:
        system = self.system
        states = np.asarray(state, dtype=float)
        controls = np.atleast_1d(np.asarray(() if control is None else control, dtype=float))
        for kind, values, names in (
            ("state", states, system.coordinates + system.velocities),
            ("control", controls, system.controls),
        ):
            if values.ndim not in (1, 2) or values.shape[-1] != len(names):
                raise HmpcError(f"A {kind} has {len(names)} values ({', '.join(names)}), not shape {values.shape}.")
        if controls.ndim == 2 and controls.shape[:-1] != states.shape[:-1]:
            raise HmpcError(f"Got {len(controls)} controls for states of shape {states.shape}. Give one for each.")
        return states, controls

    def defect(self) -> str | None:
        """Why these numbers cannot be a model of the system, if they cannot."""
        if self.coefficients.shape != (len(self.system.term_names),):
            return f"it has {self.coefficients.size} coefficients for {len(self.system.term_names)} terms"
        if not (0 <= self.delay <= MAX_DELAY and 0 <= self.lag <= MAX_DELAY):
            return f"its delay and lag are not both between 0 and {MAX_DELAY} s"
        if not np.isfinite(self.coefficients).all():
            return "its coefficients are not finite"
        if self.uncertainty and (defect := self.uncertainty.defect(self.system)):
            return defect
        if self.map is not None and (defect := self.map.defect(self.system)):
            return defect
        if self.with_rates and not (
            self.system.name in WITH_RATES and self.with_rates.system.name in WITH_RATES.values()
        ):
            return "only a quadrotor or a multirotor has a model with rates, and that is one behind an autopilot"
        if self.network is None:
            return None
        sizes = self.network.sizes
        if not (3 <= len(sizes) <= MAX_HIDDEN_LAYERS + 2 and min(sizes) > 0 and max(sizes) <= MAX_WIDTH):
            return f"its network must have 1 to {MAX_HIDDEN_LAYERS} hidden layers, at most {MAX_WIDTH} wide"
        ends = feature_count(self.system, self.network.inputs), len(self.system.velocities)
        if (sizes[0], sizes[-1]) != ends or self.network.parameters.shape != (parameter_count(sizes),):
            return f"its network's weights do not lead from {ends[0]} inputs to {ends[1]} outputs"
        return None if np.isfinite(self.network.parameters).all() else "its network's weights are not finite"


def acceleration_parts(model: Model, states: Array, controls: Array) -> tuple[Array, Array]:
    """The nominal accelerations and the residual's, of one state or of a batch."""
    network = model.network
    parts = _parts(model.system, network.inputs if network else ())
    nominal, residual, features = parts(states, controls, model.coefficients)
    if model.map:
        residual += model.map.accelerations(model.system, states, controls)
    if network:
        residual += network(features)
    return nominal, residual


def term_matrix(system: System, state: ca.SX, control: ca.SX) -> ca.SX:
    """Each term's effect as a column: (accelerations, terms)."""
    return ca.horzcat(ca.SX(len(system.velocities), 0), *(term.effect for term in system.terms(state, control)))


def rate_of(system: System, state: ca.SX, control: ca.SX, coefficients: ca.SX, rest: ca.SX | float = 0.0) -> ca.SX:
    """The state's rate of change, with the terms and with `rest`, the accelerations of the network and the map."""
    residual = term_matrix(system, state, control) @ coefficients + rest
    return ca.vertcat(system.kinematics(state), system.acceleration(state, control) + residual)


def term_effects(system: System, states: Array, controls: Array) -> Array:
    """`term_matrix`, of one state or of a batch."""
    (effects,) = _term_effects(system)(states, controls)
    return effects.reshape(*states.shape[:-1], len(system.velocities), len(system.term_names))


@lru_cache(maxsize=32)
def _term_effects(system: System) -> Numeric:
    state, control = system.symbols()
    return Numeric([state, control], [ca.vec(term_matrix(system, state, control).T)])


@lru_cache(maxsize=32)
def _kinematics(system: System) -> Numeric:
    state, _ = system.symbols()
    return Numeric([state], [system.kinematics(state)])


@lru_cache(maxsize=32)
def numeric_features(system: System, inputs: tuple[str, ...]) -> Numeric:
    state, control = system.symbols()
    return Numeric([state, control], [network_features(system, inputs, state, control)])


@lru_cache(maxsize=32)
def feature_count(system: System, inputs: Sequence[str]) -> int:
    return int(network_features(system, inputs, *system.symbols()).numel())


@lru_cache(maxsize=32)
def _parts(system: System, inputs: tuple[str, ...]) -> Numeric:
    state, control = system.symbols()
    coefficients = ca.SX.sym("coefficients", len(system.term_names))
    terms = term_matrix(system, state, control) @ coefficients
    outputs = [system.acceleration(state, control), terms, network_features(system, inputs, state, control)]
    return Numeric([state, control, coefficients], ca.cse(outputs))
