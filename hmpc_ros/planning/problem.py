"""The optimal control problem that every planner solves."""

from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

import casadi as ca
import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.instant import AHEAD, FEEDFORWARD, GIVEN_SIZE, Following, Instant
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.costs.total import CONTROL_TERMS, CostSettings
from hmpc_ros.planning.limits.state import StateLimits
from hmpc_ros.planning.task import Task, flattened, named
from hmpc_ros.residuals.model import term_matrix
from hmpc_ros.residuals.network import network_features
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import Errors, Setpoint

# In `Problem.tunable`, these come after a `Restraint`.
IS_TASK_LIFTED, TASK_PARAMETERS = len(Restraint()), len(Restraint()) + 1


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
    tolerance: float = setting(
        0.0, "casadi: stop after an iteration that moves no control by this share of its range.", ge=0, le=1
    )
    damping: float = setting(0.0, "casadi: weight on changing the planned states in one iteration.", ge=0, le=1e6)
    network_at_every_stage: bool = setting(
        False, "casadi, cem: take the network at all four RK4 stages, not once an interval. Exact, and slower."
    )
    ipopt: IpoptSettings = IpoptSettings()
    cem: CemSettings = CemSettings()


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise  Σₖ state_weights[k] ‖errors.of_state‖² + effort_weights[k] ‖errors.of_effort‖²

    over the nodes k = 0 … horizon, with one RK4 step and one constant control for each interval, within the limits
    on the controls, `limits`, and the walls of limits/walls.py.
    """

    system: System
    settings: PlannerSettings
    cost: CostSettings
    period: float  # s between states
    inputs: tuple[str, ...]  # the feature groups that a model's network may take
    task: Task = field(default_factory=Task)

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

    @cached_property
    def tunable(self) -> ca.SX:
        """What may change in flight: a `Restraint`, whether the task's limits are off, and its parameters."""
        return ca.SX.sym("tunable", len(self.first_numbers))

    @cached_property
    def first_numbers(self) -> Array:
        return np.concatenate([Restraint(), [0], flattened(self.task.parameters)])

    def named(self, tunable: ca.SX) -> SimpleNamespace:
        return named(tunable[TASK_PARAMETERS:], self.task.parameters)

    def instant(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, given: ca.SX, tunable: ca.SX) -> Instant:
        restraint, ahead = (
            Restraint(*ca.vertsplit(tunable[:IS_TASK_LIFTED])),
            given[AHEAD] if given.numel() > AHEAD else 0,
        )
        following = Following(*ca.vertsplit(given[FEEDFORWARD:GIVEN_SIZE], 3)) if given.numel() > AHEAD else Following()
        motion, cost = self.system.costed_motion(state, acceleration), self.cost.at_node(restraint, following)
        return Instant(self.system, state, motion, Setpoint.of(given), cost, restraint, control, ahead, following)

    def errors(
        self, state: ca.SX, control: ca.SX, acceleration: ca.SX, given: ca.SX, tunable: ca.SX | None = None
    ) -> Errors:
        """`given` is a node's setpoint, with or without the rest of what a node is given."""
        tunable = ca.DM(self.first_numbers) if tunable is None else tunable
        now = self.instant(state, control, acceleration, given, tunable)
        usual = self.system.errors(state, control, acceleration, now.goal, now.cost)
        if self.is_usual_cost:
            rows = (row for term in CONTROL_TERMS if (row := term(now)) is not None)
            usual = usual._replace(of_effort=ca.vertcat(usual.of_effort, *rows))
        if (own := self._task_errors) is None:
            return usual
        added = own(state, control, acceleration, ca.vertcat(given, ca.DM(GIVEN_SIZE - given.numel(), 1)), tunable)
        return Errors(*(ca.vertcat(*parts) for parts in zip(usual, added, strict=True)))

    @cached_property
    def _task_errors(self) -> ca.Function | None:
        """Those of the state, and those that use the control or the acceleration."""
        acceleration, given = ca.SX.sym("acceleration", len(self.system.velocities)), ca.SX.sym("given", GIVEN_SIZE)
        symbols = [*self.system.symbols(), acceleration, given, self.tunable]
        if (own := self.task.errors(self.instant(*symbols), self.named(self.tunable))) is None:
            return None
        parts: list[list[ca.SX]] = [[ca.SX(0, 1)], [ca.SX(0, 1)]]
        for row in ca.vertsplit(ca.vec(ca.SX(own))):
            parts[ca.depends_on(row, ca.vertcat(symbols[1], acceleration))].append(row)
        return ca.Function("task", symbols, [ca.vertcat(*part) for part in parts])

    @cached_property
    def limits(self) -> StateLimits:
        return StateLimits(self, self.tunable[IS_TASK_LIFTED])

    def has_limit(self, name: str) -> bool:
        """A system with a cost that is all its own has only those limits of `cost` that somebody has changed."""
        is_changed = getattr(self.cost, name) != CostSettings.model_fields[name].default
        return bool(self.cost.limit) and (is_changed or self.is_usual_cost)

    @cached_property
    def is_usual_cost(self) -> bool:
        """Whether the system's `errors` builds on `cost.errors`, which alone reads the restraint."""
        state, control, acceleration, given = self._symbols()
        now = self.instant(state, control, acceleration, given, self.tunable)
        errors = ca.vertcat(*self.system.errors(state, control, acceleration, now.goal, now.cost))
        return ca.depends_on(ca.SX(errors), self.tunable[:IS_TASK_LIFTED])

    @cached_property
    def cost_scale(self) -> float:
        """Roughly what a unit error in every state costs, at rest."""
        system, (state, control, acceleration, given) = self.system, self._symbols()
        errors = ca.vertcat(*self.errors(state, control, acceleration, given, self.tunable))
        slopes = ca.jacobian(errors, ca.vertcat(state, acceleration))
        at_rest = system.steady_state((0.0, 0.0, 0.0)), np.mean(system.limits, axis=0), 0, self.first_numbers
        values = ca.Function("slopes", [state, control, acceleration, self.tunable], [slopes])(*at_rest).full()
        return float(np.sum(values[np.isfinite(values)] ** 2)) or 1.0

    def _symbols(self) -> tuple[ca.SX, ca.SX, ca.SX, ca.SX]:
        """A state, a control and an acceleration; and what a node is given, all zero."""
        return *self.system.symbols(), ca.SX.sym("acceleration", len(self.system.velocities)), ca.SX.zeros(GIVEN_SIZE)
