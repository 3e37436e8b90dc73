"""The simulated plant."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.hardware import Air, CommandLink, RateLoop, noise_spreads
from hmpc_ros.plants.integrators import make_integrator
from hmpc_ros.plants.settings import Event, SimSettings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.multirotor.rotorcraft import Rotorcraft

_GROUND_EFFECT_HEIGHT = 0.2  # m at which it has halved


class Plant:
    """Holds each command until the next. `state`, `time` and `acceleration` are true; `measure` is what is seen."""

    def __init__(self, system: System, settings: SimSettings | None = None, seed: int = 0) -> None:
        self.system, self._settings = system, settings or SimSettings()
        settings = self._settings
        air, link, self._sensors = np.random.default_rng(seed).spawn(3)
        self.time = 0.0
        self.state = (
            system.rest_state(settings.start) if settings.start_state is None else np.array(settings.start_state)
        )
        self.acceleration = np.zeros(len(system.velocities))
        self.touched_floor = False

        # Behind an autopilot the body is still a plain quadrotor, with the rate loop in between.
        self._rate_loop = RateLoop(system) if isinstance(system, QuadrotorBehindAutopilot) else None
        self._body = system
        if self._rate_loop:
            self._body = Quadrotor(**system.constants.model_dump(include=set(Quadrotor.Constants.model_fields)))
        self._integrate = make_integrator(self._body, settings.integrator)
        self._link = CommandLink(settings, link, system.rest_control(), np.clip(0.0, *system.limits))
        self._air, self._noise = Air(settings, air), noise_spreads(system, settings.noise)
        self._output, self._strength = self._body.rest_control(), np.ones(len(self._body.controls))
        self._events = deque(sorted(settings.events, key=lambda event: event.at))

    @property
    def timed_out(self) -> bool:
        return self._link.timed_out

    def measure(self) -> Array | None:
        """The state as the sensors report it, or None if this report is lost."""
        if self._settings.state_loss and self._sensors.random() < self._settings.state_loss:
            return None
        if not self._noise.any():
            return self.state
        measured = self.state + self._noise * self._sensors.standard_normal(len(self.state))
        if isinstance(self.system, Quadrotor):
            measured[3:7] /= np.linalg.norm(measured[3:7])
        return measured

    def step(self, command: Array | None, duration: float) -> None:
        """Send `command`, if there is one, and let `duration` seconds pass."""
        if command is not None:
            self._link.send(self.time, np.clip(command, *self.system.limits))
        end = self.time + duration
        while self.time < end - 1e-9:
            while self._events and self._events[0].at <= self.time + 1e-9:
                self._apply(self._events.popleft())
            in_force, next_arrival = self._link.in_force(self.time)
            span = min(self._settings.substep, end - self.time, next_arrival - self.time)
            wind = self._air.wind(self.time + span / 2)
            self.state, self.acceleration = self._integrate(self.state, self._actuate(in_force, span), wind, span)
            self.time += span
            self._meet_floor()
        self.time = round(end, 9)

    def _actuate(self, command: Array, span: float) -> Array:
        """The mean output of the actuators over the next `span` seconds."""
        settings = self._settings
        if self._rate_loop:
            command = self._rate_loop.rotor_commands(command, self.state, span)
        if settings.lag:
            settled, gap = -math.expm1(-span / settings.lag), command - self._output
            self._output = self._output + settled * gap
            command = command - gap * settled * settings.lag / span
        gain = 1 + settings.battery_sag * math.expm1(-self.time / settings.battery_time)
        if settings.ground_effect and settings.floor is not None:
            height = self._body.locate(self.state)[2] - settings.floor
            gain *= 1 + settings.ground_effect / (1 + (height / _GROUND_EFFECT_HEIGHT) ** 2)
        return gain * self._strength * command

    def _meet_floor(self) -> None:
        floor, body = self._settings.floor, self._body
        if floor is not None and isinstance(body, Rotorcraft) and (position := body.locate(self.state))[2] < floor:
            half = body.heading(self.state) / 2  # it comes to rest on its feet, facing the way it did
            rest = np.array([*position[:2], floor, math.cos(half), 0, 0, math.sin(half), 0, 0, 0, 0, 0, 0])
            self.state, self.touched_floor = body.from_rigid_body(rest), True

    def _apply(self, event: Event) -> None:
        self._strength[event.actuator - 1] *= event.strength
        if event.wind is not None:
            self._air.mean = np.array(event.wind)
        if event.mass != 1:
            # A payload hangs near the centre, so it adds mass and no inertia.
            scaled = self._body.scaled_constants(event.mass)
            heavier = {name: value for name, value in scaled.items() if "inertia" not in name}
            self._body = type(self._body)(**self._body.constants.model_dump() | heavier)
            self._integrate = make_integrator(self._body, self._settings.integrator)
