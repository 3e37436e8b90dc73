"""How far a model's accelerations may be off, and what that does to a prediction of the position."""

from dataclasses import dataclass
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.linear import error_inputs, held_inputs, slopes_at_rest

HORIZON = 0.5  # s that a prediction looks ahead
COVERAGE = 0.95  # the share of such predictions that the band is to hold
GAUSSIAN_SCALE = 2.0  # standard deviations that hold about that share
_LARGEST = 1e30  # of any entry, so that no product of them overflows


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Each acceleration is off by up to  scale · √(effects · covariance · effectsᵀ + noise²)."""

    covariance: Array  # (terms, terms) of the coefficients: what the data has not shown yet
    noise: Array  # (accelerations,) the standard deviation of what the model does not explain
    scale: float = GAUSSIAN_SCALE  # calibrated, so that the band holds COVERAGE of the errors

    def bounds(self, effects: Array) -> Array:
        """(..., accelerations), where the terms have these (..., accelerations, terms) effects."""
        unseen = np.maximum(((effects @ self.covariance) * effects).sum(axis=-1), 0.0)
        return self.scale * np.sqrt(unseen + self.noise**2)

    def band(self, system: System, effects: Array) -> Array:
        """(...) m: how far errors of that size move the position within HORIZON."""
        return np.sqrt(self.bounds(effects) ** 2 @ _leverage(system))

    def defect(self, system: System) -> str | None:
        terms, accelerations = len(system.term_names), len(system.velocities)
        if (self.covariance.shape, self.noise.shape) != ((terms, terms), (accelerations,)):
            return f"its uncertainty is not that of {terms} terms and {accelerations} accelerations"
        sizes = np.concatenate([self.covariance.diagonal(), self.noise, [self.scale]])
        if not (sizes.min() >= 0 and sizes.max() < _LARGEST and np.abs(self.covariance).max(initial=0) < _LARGEST):
            return "its uncertainty is negative, or not finite"
        return None


@lru_cache(maxsize=32)
def prior_uncertainty(system: System) -> Uncertainty:
    """Before any data."""
    variances = [term.spread**2 for term in system.terms(*system.symbols())]
    return Uncertainty(np.diag(np.array(variances, float)), np.zeros(len(system.velocities)))


@lru_cache(maxsize=32)
def _leverage(system: System) -> Array:
    """The squared distance by which a steady unit error in each acceleration moves the system from rest, in HORIZON."""
    state, control = system.symbols()
    rate, size = ca.vertcat(system.kinematics(state), system.acceleration(state, control)), system.state_size
    dynamics, position = slopes_at_rest(system, state, control, rate, system.position(state))
    with np.errstate(all="ignore"):
        moved = position[:, :size] @ held_inputs(dynamics[:, :size], error_inputs(system), HORIZON)[:, size:]
        leverage: Array = np.square(moved).sum(axis=0)
    # Where rest says nothing of it, each is taken to move a free mass.
    return leverage if 0 < leverage.sum() < _LARGEST else (HORIZON**2 / 2 / system.error_scale) ** 2
