"""The one interface of all planners: state, reference and model in; a plan and an outcome out."""

from abc import ABC, abstractmethod
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.costs.instant import AHEAD, FEEDFORWARD, GIVEN_SIZE, IS_LAST, SPEED_MARGIN, TILT_MARGIN
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.limits.breaches import Breach, Breaches
from hmpc_ros.planning.limits.surroundings import SPEED, TILT, Surroundings
from hmpc_ros.planning.limits.walls import Walls
from hmpc_ros.planning.problem import IS_TASK_LIFTED, TASK_PARAMETERS, Problem
from hmpc_ros.planning.task import flattened
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model import Model
from hmpc_ros.schema import Section

_STALLED = 0.05  # of the way to the goal
_NUDGE = 0.3  # in each velocity's own unit


class Outcome(Enum):
    SOLVED = "solved"
    UNFINISHED = "the solver stopped early, so the plan is usable but not optimal"
    FAILED = "the plan diverged, so the planner has been reset"


_FAILED = Outcome.FAILED  # an enum is slow to look into


class Plan(NamedTuple):
    """The arrays are the planner's own, and its next call overwrites them. The controls are always within limits."""

    states: Array  # (horizon + 1, state size)
    controls: Array  # (horizon, control size)
    outcome: Outcome

    @property
    def first_control(self) -> Array:
        return self.controls[0]


class Planner(ABC):
    """Holds the last plan, which warm-starts the next."""

    slow_path: str | None = None  # why this planner is not on its tuned path, if it is not
    rethinking = 8  # further calls of `plan` that a sudden change of the cost is worth, and that there is time for
    walls: Walls  # around the last plan

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        system, horizon = problem.system, problem.settings.horizon
        self.states = np.zeros((horizon + 1, system.state_size))
        self.controls = np.zeros((horizon, len(system.controls)))
        self.pushes = np.zeros((horizon + 1, len(system.velocities)))  # what the model's map adds in each interval
        self._rest_control = system.rest_control()
        self.restraint = Restraint()
        self.surroundings = Surroundings(horizon + 1)
        self._breaches = Breaches(problem, self.surroundings)
        self.setpoints = np.zeros((horizon + 1, AHEAD))  # of the last plan
        self.feedforward = np.zeros((horizon + 1, GIVEN_SIZE - FEEDFORWARD))  # each node's `Following`, to be filled
        self._numbers = problem.first_numbers.copy()
        self._model: Model | None = None
        self._warm = False

    def plan(self, state: Array, setpoints: Array, model: Model, elapsed: float | None = None) -> Plan:
        """Plan from `state`, along `setpoints`: the reference sampled at `problem.times`.

        `elapsed` is the time since the last call, by default one period. With 0, calls iterate on the same problem.
        """
        if model is not self._model:
            self.load(model)
        if not self._warm:
            self._restart(state)
            self._warm, elapsed = True, 0.0
        self.setpoints = setpoints
        elapsed = self.problem.period if elapsed is None else elapsed
        if model.map:
            self._read_map(model.map, elapsed)
        outcome = self._improve(state, setpoints, elapsed)
        if outcome is _FAILED:
            self._restart(state)
            self._warm = False
        return tuple.__new__(Plan, (self.states, self.controls, outcome))  # a third of the time of Plan(...)

    def load(self, model: Model) -> None:
        """Take a model's weights now, so that the next `plan` need not."""
        if model.network is not None and model.network.inputs != self.problem.inputs:
            raise HmpcError(
                f"The model's network takes {list(model.network.inputs)}, and the planner was built for "
                f"{list(self.problem.inputs)}. Set learner.inputs to match."
            )
        self._load(model)
        if self._model is not None and self._model.map is not None:
            self.pushes[:] = 0.0
        self._model = model

    def _read_map(self, patches: ForceMap, elapsed: float) -> None:
        """Along the last plan, and without slopes: a map is known along the paths flown, and hardly across them."""
        of_states, of_controls = _halfway(self.problem, round(elapsed, 3))
        self.pushes[:] = patches.accelerations(
            self.problem.system, of_states @ self.states, of_controls @ self.controls
        )

    def restrain(self, restraint: Restraint) -> None:
        """Plan with these numbers in the cost from now on."""
        self.restraint = self._numbers[: len(restraint)] = restraint
        self._tune(self._numbers)

    def tune(self, parameters: Section) -> None:
        """Plan with these values of the task's `Parameters` from now on."""
        values = flattened(parameters)
        if values.size != self._numbers.size - TASK_PARAMETERS or not np.isfinite(values).all():
            raise HmpcError("A task's parameters must be finite, and each must keep its length. Send other values.")
        self._numbers[TASK_PARAMETERS:] = values
        self._tune(self._numbers)

    def lift_task(self, is_lifted: bool) -> None:
        """Switch the task's limits on the state off, or on again."""
        self._numbers[IS_TASK_LIFTED] = is_lifted
        self._tune(self._numbers)

    def breach(self) -> Breach | None:
        """The limit that the last plan passes furthest, if it passes any."""
        if not self._warm:
            return None
        given = self._given(self.setpoints)
        return self._breaches.worst(self.states, self.controls, given, self._numbers, self.walls.table)

    def is_overturned(self) -> bool:
        """Whether the last plan began so far from its reference's attitude that the cost is righting it."""
        given = self._given(self.setpoints)[0]
        return self._warm and self.problem.limits.is_overturned(self.states[0], given, self._numbers)

    def _given(self, setpoints: Array) -> Array:
        """(nodes, GIVEN_SIZE)."""
        given = np.zeros((len(setpoints), GIVEN_SIZE))
        given[:, :AHEAD], given[:, AHEAD], given[-1, IS_LAST] = setpoints, self.problem.times, 1
        margins = self.surroundings.margins
        # The tilt nears its bound slowly anyway, so its whole margin counts at once.
        given[:, SPEED_MARGIN], given[:, TILT_MARGIN] = margins[:, SPEED], margins[-1, TILT]
        given[:, FEEDFORWARD:] = self.feedforward
        return given

    def _tune(self, numbers: Array) -> None:  # noqa: B027
        """Copy the values of `problem.tunable` to wherever `_improve` reads them."""

    def reset(self) -> None:
        """Forget the last plan."""
        self._warm = False

    def leave_saddle(self, distance: float) -> bool:
        """If the plan is to stand still, `distance` from its goal, set it moving and say so."""
        system = self.problem.system
        is_stalled = np.ptp(system.locate(self.states), axis=0).max() < _STALLED * distance
        self.states[1:, system.velocity_part] += _NUDGE * is_stalled
        return bool(is_stalled)

    def _restart(self, state: Array) -> None:
        self.states[:] = state
        self.controls[:] = self._rest_control

    def _shift(self, elapsed: float) -> None:
        """Move the last plan on by `elapsed` seconds, holding its end."""
        for values in (self.states, self.controls):
            shift_rows(values, self.problem.times, elapsed)

    @abstractmethod
    def _load(self, model: Model) -> None:
        """Copy the model's numbers to wherever `_improve` reads them."""

    @abstractmethod
    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        """Shift `states` and `controls` by `elapsed`, and improve them in place."""


@lru_cache(maxsize=64)
def _halfway(problem: Problem, elapsed: float) -> tuple[Array, Array]:
    """The matrices that take a plan's states and controls to the middle of each interval, `elapsed` seconds later."""
    of_states, of_controls = np.eye(len(problem.times)), np.eye(len(problem.intervals))
    shift_rows(of_states, problem.times, elapsed + np.append(problem.intervals, 0.0) / 2)
    shift_rows(of_controls, problem.times, elapsed)
    return of_states, np.vstack([of_controls, of_controls[-1]])


def shift_rows(values: Array, times: Array, elapsed: float | Array) -> None:
    """Replace each row, which belongs to one of `times`, by what the rows hold `elapsed` seconds later."""
    times = times[: len(values)]
    place = np.interp(times + elapsed, times, np.arange(len(values)))
    before = np.minimum(place.astype(int), len(values) - 2)
    values[:] = values[before] + (place - before)[:, None] * (values[before + 1] - values[before])
