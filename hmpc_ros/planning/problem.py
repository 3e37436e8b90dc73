"""The optimal control problem that every planner solves."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.residuals.model import term_matrix
from hmpc_ros.residuals.network import network_features
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import Errors, Setpoint


class IpoptSettings(Section):
    iterations: int | None = setting(
        None, "Most iterations a state. By default, one for each 4 ms between states, at least 3.", ge=1, le=9999
    )
    tolerance: float = setting(1e-2, "IPOPT's tolerance on the optimality error.", ge=1e-12, le=1)


class CemSettings(Section):
    samples: int = setting(128, "Control sequences rolled out in each iteration.", ge=8, le=20_000)
    elites: int = setting(32, "How many of the best samples set the next mean.", ge=1)
    iterations: int = setting(2, "Rounds of sampling for each state.", ge=1, le=200)
    min_spread: float = setting(0.02, "Floor under the noise, in units of the cost's root.", gt=0, le=1)
    correlation: float = setting(0.15, "Time over which the noise is correlated.", "s", ge=0, le=100)
    exploration: float = setting(0.125, "Share of the samples that range over the controls' limits.", ge=0, le=0.5)

    @model_validator(mode="after")
    def _check_elites(self) -> "CemSettings":
        if 2 * self.elites > self.samples:
            raise ValueError(f"elites must be at most half of samples, so lower it to {self.samples // 2} or less")
        return self


class PlannerSettings(Section):
    horizon: int = setting(23, "Number of intervals.", ge=2, le=400)
    interval: float = setting(0.05, "Length of an interval, once they have grown to it.", "s", ge=1e-3, le=1)
    growth: float = setting(
        1.4, "Intervals start at the control period and grow by this factor. 1 makes them all full length.", ge=1, le=10
    )
    iterations: int = setting(1, "casadi: Gauss-Newton iterations for each state.", ge=1, le=200)
    damping: float = setting(0.0, "casadi: weight on changing the planned states in one iteration.", ge=0, le=1e6)
    network_at_every_stage: bool = setting(
        False, "casadi, cem: take the network at all four RK4 stages, not once an interval. Exact, and slower."
    )
    ipopt: IpoptSettings = IpoptSettings()
    cem: CemSettings = CemSettings()


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise  Σₖ state_weights[k] ‖errors.of_state‖² + effort_weights[k] ‖errors.of_effort‖²

    over the nodes k = 0 … horizon, with one RK4 step and one constant control for each interval, within the limits.
    """

    system: System
    settings: PlannerSettings
    cost: CostSettings
    period: float  # s between states
    inputs: tuple[str, ...]  # the feature groups that a model's network may take

    @cached_property
    def intervals(self) -> Array:
        """(horizon,) s. The first control is applied for one period only, so it is planned for one period only."""
        settings = self.settings
        if settings.growth == 1:
            return np.full(settings.horizon, settings.interval)
        return np.minimum(self.period * settings.growth ** np.arange(settings.horizon).clip(max=50), settings.interval)

    @cached_property
    def times(self) -> Array:
        """(horizon + 1,) s from the first node."""
        return np.concatenate([[0.0], np.cumsum(self.intervals)])

    @cached_property
    def state_weights(self) -> Array:
        return np.append(self.intervals / self.settings.interval, self.cost.terminal)

    @cached_property
    def effort_weights(self) -> Array:
        return np.append(self.intervals / self.settings.interval, 0.0)

    def features(self, state: ca.SX, control: ca.SX) -> ca.SX:
        return network_features(self.system, self.inputs, state, control)

    def state_rate(self, state: ca.SX, control: ca.SX, coefficients: ca.SX, network_output: ca.SX) -> ca.SX:
        """d state / dt under the whole model."""
        system = self.system
        residual = term_matrix(system, state, control) @ coefficients + network_output
        return ca.vertcat(system.kinematics(state), system.acceleration(state, control) + residual)

    def errors(
        self, state: ca.SX, control: ca.SX, acceleration: ca.SX, setpoint: ca.SX, restraint: ca.SX | None = None
    ) -> Errors:
        """`restraint` stands for the numbers of a `Restraint`."""
        cost = self.cost if restraint is None else self.cost.restrained(Restraint(*ca.vertsplit(restraint)))
        return self.system.errors(state, control, acceleration, Setpoint.of(setpoint), cost)
