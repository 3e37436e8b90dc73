"""A whole flight in one process, in lock-step, with the same objects that the nodes run."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import Bodies, shift_frame
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.control.references import Reference
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.batch.episodic import EpisodicLearner
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles
from hmpc_ros.plants.estimator import Estimator, Report
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.assembly.controller import make_controller, programme
from hmpc_ros.settings.assembly.learner import make_learner
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model

MAX_STEPS = 10_000_000  # of one `Flight`, which then takes about 2 GB
_PAIRS = 100_000  # of a position and an obstacle, that are measured at once


@dataclass(frozen=True)
class Flight:
    """The truth at each step, and the last model."""

    times: Array  # (n,) s
    states: Array  # (n, state size)
    commands: Array  # (n, controls), in force from each time
    positions: Array  # (n, 3) m
    setpoints: Array  # (n, 3) m, where the reference was
    model: Model
    touched_floor: bool
    _obstacles: Obstacles = NO_OBSTACLES

    @cached_property
    def clearances(self) -> Array:
        """(n,) m from the centre to the nearest obstacle's surface: negative inside one, and infinite with none."""
        parts = np.array_split(np.arange(len(self.times)), 1 + len(self.times) * len(self._obstacles) // _PAIRS)
        distances = (self._obstacles.distances(self.positions[part], self.times[part])[0] for part in parts)
        return np.concatenate([each.min(axis=1, initial=np.inf) for each in distances])

    @property
    def errors(self) -> Array:
        """(n,) m from the reference."""
        return np.linalg.norm(self.positions - self.setpoints, axis=1)

    def rms(self, after: float = 0.0) -> float:
        """The RMS of `errors`, from a time on."""
        return float(np.sqrt(np.mean(self.errors[self.times >= after] ** 2)))


class ClosedLoop:
    """A plant, a controller and a learner. Step it yourself to do something in mid-flight."""

    def __init__(self, settings: Settings, reference: Reference | None = None) -> None:
        model = first_model(settings)
        self.controller = make_controller(settings, model)
        self.learner: OnlineLearner | EpisodicLearner = make_learner(settings, model)
        self.period = 1 / settings.rate
        self.exploration: Callable[[float], Array] | None = None  # from the time to what is added to the command
        self.warn: Callable[[str], object] = partial(warnings.warn, stacklevel=2)
        self._settings, self._reference = settings, reference
        self._begin(settings, model)

    def restart(self, seed: int) -> None:
        """Go back to the start with the learner's model, and with other gusts and noise."""
        model = self.learner.admitted_model()
        self.controller = make_controller(self._settings, model, self.controller.planner)
        self._begin(self._settings.model_copy(update={"seed": seed}), model)

    def set_obstacles(self, obstacles: Sequence[Any]) -> None:
        """Replace them all. The entries are as in the setting, with the true positions that they have now."""
        bodies = Bodies.of(read_obstacles(obstacles), self.plant.time)
        self._obstacles = bodies.as_obstacles(self.plant.time)
        shift_frame(bodies.rows, self.estimator.frame)
        if not self.controller.obstacles.has_begun:
            self.controller.obstacles.advance(self.plant.time)
        self.controller.obstacles.give(bodies)

    def set_task_parameters(self, **values: Any) -> None:
        """Change some of them, from the next step on."""
        self.controller.task_parameters.change(values)

    def _begin(self, settings: Settings, model: Model) -> None:
        self.plant = make_plant(settings, model)
        self.estimator = Estimator(self.plant.system, settings.sim.estimator, settings.seed)
        self._obstacles = Bodies.of(settings.obstacles).as_obstacles(0.0)
        self._offered, self._in_force = self.learner.version, self.controller.last_command
        self.controller.mission.configure(programme(settings))
        if self._reference is not None:
            self.controller.mission.follow(self._reference)

    def step(self) -> None:
        plant, controller = self.plant, self.controller
        if (engaged := getattr(plant, "engaged", None)) is not None:  # a user's own plant need not say
            controller.freedom.tell(engaged)
            self.learner.tell(engaged)
        command = None
        reports = self.estimator.reports(plant.time, self._measure())
        for report in reports:
            command = self._answer(report)
        if not reports and controller.is_stale(age := plant.time - controller.screen.stamp):
            command = controller.coast(age)
        for said in (controller.mission.goal.refusals, controller.warner.warnings):
            while said:
                self.warn(said.pop(0))
        self._hand_over_model()
        self._send(command)

    def _measure(self) -> Array | None:
        return self.plant.measure()

    def _answer(self, report: Report) -> Array | None:
        if report.announces_reset:
            self.controller.screen.announce_reset(report.stamp)
            self.learner.announce_reset(report.stamp)
        command = self._explored(self.controller.command(report.stamp, report.state))
        self.controller.review()
        self._learn(report, command)
        return command

    def _learn(self, report: Report, command: Array | None) -> None:
        self.learner.observe(report.stamp, report.state, command)

    def _hand_over_model(self) -> None:
        if self.learner.version != self._offered:
            self._offered = self.learner.version
            self.controller.offer(self.learner.admitted_model())

    def _send(self, command: Array | None) -> None:
        self._in_force = self._in_force if command is None else command
        self.plant.step(command, self.period)

    def _explored(self, command: Array | None) -> Array | None:
        controller = self.controller
        if self.exploration and command is not None and controller.mission.in_flight:
            command = np.clip(command + self.exploration(self.plant.time), *controller.system.limits)
            controller.last_command = command
        return command

    def run(self, duration: float) -> Flight:
        """Fly on for `duration` seconds."""
        if not 0 <= duration <= MAX_STEPS * self.period:
            raise HmpcError(
                f"duration cannot be {duration!r:.30}: a flight in one process takes from 0 to {MAX_STEPS:,} steps, "
                f"which is {MAX_STEPS * self.period:g} s at this rate. Fly it in pieces, with ClosedLoop.run."
            )
        plant, controller, steps = self.plant, self.controller, round(duration / self.period)
        times, setpoints = np.zeros(steps), np.zeros((steps, 3))
        states, commands = np.zeros((steps, len(plant.state))), np.zeros((steps, len(controller.last_command)))
        for step in range(steps):
            times[step], states[step] = plant.time, plant.state
            self.step()
            commands[step], setpoints[step] = self._in_force, controller.setpoint
            if controller.screen.time != times[step] and (reference := controller.mission.reference):
                setpoints[step] = reference.at(times[step : step + 1])[0, :3]
            setpoints[step] = self.estimator.true_position(setpoints[step])
        positions = plant.system.locate(states)
        model = self.learner.admitted_model()
        return Flight(times, states, commands, positions, setpoints, model, plant.touched_floor, self._obstacles)


def fly(settings: Settings, reference: Reference | None = None) -> Flight:
    """Fly for `settings.duration`, as fast as the machine allows. `reference` replaces `settings.reference`."""
    if settings.duration * settings.rate < 1:
        raise HmpcError("A flight in one process needs an end. Set duration, in seconds.")
    return ClosedLoop(settings, reference).run(settings.duration)
