"""A second simulated vehicle, which meets the same air and the same faults under plain MPC."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.mission import Mode
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.references import Reference
from hmpc_ros.errors import HmpcError
from hmpc_ros.settings import Settings
from hmpc_ros.settings.assembly.learner import make_learner
from hmpc_ros.simulation.closed_loop import ClosedLoop

MAX_BEHIND = 2.0  # s; a ghost that is further behind does not catch up, but sets out afresh from the vehicle
ERROR_WINDOW = 5.0  # s


class Ghost:
    """Times are those of the simulated plant, from its first command."""

    def __init__(self, settings: Settings) -> None:
        plain = settings.model_copy(update={"residual": "none", "reference": "hold"})
        self._loop, self._seed, self._mode = ClosedLoop(plain), settings.seed, Mode.FLYING
        self._loop.warn = lambda _: None  # the real controller has said it
        # What a model file had learned is left out too. Its constants, delay and lag stay.
        model = self._loop.learner.admitted_model()
        nominal = replace(model.scaled(0.0), residual="none", network=None, map=None, uncertainty=None)
        self._loop.learner = make_learner(plain, nominal)
        self._errors: deque[tuple[float, float, float]] = deque()  # the time, the vehicle's and the ghost's
        self._reference: Reference | None = None
        self._obstacles: Bodies | None = None
        self._given: tuple[object, ...] = ()
        self.restart()

    @property
    def state(self) -> Array:
        return self._loop.estimator.in_frame(self._loop.plant.state)

    def restart(self) -> None:
        self._loop.restart(self._seed)
        self.mirror(self._mode)
        self._errors.clear()

    def follow(self, reference: Reference) -> None:
        self._reference = reference

    def avoid(self, obstacles: Bodies) -> None:
        """Those that the vehicle knows of, in place of the settings'."""
        self._obstacles = obstacles

    def mirror(self, mode: Mode) -> None:
        """Land, stop and take off again as the vehicle does."""
        mission, was_flying = self._loop.controller.mission, self._mode not in (Mode.STOPPED, Mode.CRASHED)
        self._mode = mode
        if mode in (Mode.STOPPED, Mode.CRASHED):
            mission.stop("the vehicle has stopped")
        elif mode is Mode.LANDING:
            mission.land("the vehicle lands")
        elif mission.mode is not Mode.CRASHED or not was_flying:  # a ghost that has crashed lies until the next flight
            mission.arm()

    def keep_up(self, time: float, vehicle: Array) -> bool:
        """Fly on until `time`, at which the vehicle has the given state. False if the ghost had to skip ahead."""
        loop = self._loop
        kept_up = time - loop.plant.time <= MAX_BEHIND
        if not kept_up:
            self.restart()
            loop.plant.time, loop.plant.state = time, vehicle.copy()
        if self._reference:
            with suppress(HmpcError):  # while it lands or is stopped
                loop.controller.mission.follow(self._reference)
        while loop.plant.time < time - loop.period / 2:
            loop.step()
            known = loop.controller.obstacles
            if self._obstacles and known.has_begun and self._given != (known, self._obstacles):
                self._given = known, self._obstacles
                known.give(self._obstacles)
        self._note_errors(time, vehicle)
        return kept_up

    def errors(self) -> tuple[float, float] | None:
        """The vehicle's RMS error and the ghost's, in m, over the last ERROR_WINDOW."""
        if not self._errors:
            return None
        _, vehicle, ghost = np.sqrt(np.mean(np.square(self._errors), axis=0))
        return float(vehicle), float(ghost)

    @property
    def error(self) -> float:
        """m from the reference, now."""
        return self._errors[-1][2] if self._errors else 0.0

    def _note_errors(self, time: float, vehicle: Array) -> None:
        if self._reference is None:
            return
        system, wanted = self._loop.plant.system, self._reference.at(np.array([time]))[0, :3]
        ours, plain = (
            math.hypot(*(system.locate(state) - wanted)[system.free_axes]) for state in (vehicle, self.state)
        )
        self._errors.append((time, ours, plain))
        while self._errors[0][0] < time - ERROR_WINDOW:
            self._errors.popleft()
