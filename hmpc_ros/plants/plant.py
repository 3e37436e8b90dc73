"""The simulated plant."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.air import Air
from hmpc_ros.plants.carrier import Carrier
from hmpc_ros.plants.hardware import CommandLink, noise_deviations
from hmpc_ros.plants.integrators import make_integrator
from hmpc_ros.plants.load import LONGEST_STEP, hanging
from hmpc_ros.plants.settings import Event, SimSettings
from hmpc_ros.systems.actuators.timing import through_lag
from hmpc_ros.systems.base import System
from hmpc_ros.systems.constants import scaled_masses, with_constants
from hmpc_ros.systems.numeric import Numeric

_GROUND_EFFECT_HEIGHT = 0.2  # m at which it has halved
_TIPS_OVER = math.radians(75)  # of tilt, at which a vehicle that touches the ground ends on its back
_ON_GROUND = 1e-3  # m


class Plant:
    """Holds each command until the next. `state`, `time` and `acceleration` are true; `measure` is what is seen."""

    def __init__(self, system: System, settings: SimSettings | None = None, seed: int = 0) -> None:
        self.system, self._settings = system, settings or SimSettings()
        settings = self._settings
        air, link, self._sensors, self._hands = np.random.default_rng(seed).spawn(4)
        self.time = 0.0
        self.state = settings.first_state(system)
        self.acceleration = np.zeros(len(system.velocities))
        self.touched_floor = False
        self.impact = 0.0  # m/s, of the hardest touch so far. It is infinite once the vehicle has overturned
        self._other: Carrier | None = None

        self._body, self._mix = system.actuator_model.body, system.actuator_model.simulated_mixer()
        state, _ = system.symbols()
        self._normalised = Numeric([state], [system.normalised(state)])
        self._integrate = make_integrator(self._body, settings)
        self._link = CommandLink(
            settings, link, system.rest_control() * self._is_airborne(), np.zeros(len(system.controls))
        )
        self._air, self._noise = Air(settings, air), noise_deviations(system, settings.noise)
        self._output, self._strength = (
            self._body.rest_control() * self._is_airborne(),
            np.ones(len(self._body.controls)),
        )
        self._events = deque(sorted(settings.events, key=lambda event: event.at))
        self.load, self._substep = np.zeros(0), settings.substep  # the load's world position and velocity, if any
        if settings.load.mass:
            self.load = hanging(settings.load, self.state, system.constants.mass, system.constants.gravity)
            self._substep = min(settings.substep, LONGEST_STEP)
            self._rest_load()

    @property
    def timed_out(self) -> bool:
        return self._link.timed_out

    @property
    def engaged(self) -> bool | None:
        """What the vehicle says of whether it obeys, if it says anything."""
        if not self._settings.sends_engaged:
            return None
        return not any(event.at <= self.time + 1e-9 < event.at + event.ignored for event in self._settings.events)

    def measure(self) -> Array | None:
        """The state as the sensors report it, or None if this report is lost."""
        if self._settings.state_loss and self._sensors.random() < self._settings.state_loss:
            return None
        if not self._noise.any():
            return self.state
        return self._normalised(self.state + self._noise * self._sensors.standard_normal(len(self.state)))[0]

    def step(self, command: Array | None, duration: float) -> None:
        """Send `command`, if there is one, and let `duration` seconds pass."""
        if command is not None:
            self._link.send(self.time, np.clip(command, *self.system.limits) * np.any(command))  # zeros switch it off
        end = self.time + duration
        while self.time < end - 1e-9:
            while self._events and self._events[0].at <= self.time + 1e-9:
                self._apply(self._events.popleft())
            in_force, next_arrival = self._link.in_force(self.time)
            span = min(self._substep, end - self.time, next_arrival - self.time)
            wind = self._air.wind(self.time + span / 2)
            self._advance(in_force, wind, span)
            self.time += span
            self._meet_ground()
            self._rest_load()
        self.time = round(end, 9)

    def _advance(self, command: Array, wind: Array, span: float) -> None:
        other = self._other = self._other if self._other and self.time < self._other.end - 1e-9 else None
        if other is None or other.motors_run:
            output = self._actuate(command, span)
        else:  # they do what keeps the vehicle up, and an autopilot's integrator rests
            output = self._output = self._body.rest_control() * other.is_airborne
        if other is None:
            self.state, self.load, self.acceleration = self._integrate(self.state, self.load, output, wind, span)
        else:
            self.load = self._integrate(self.state, self.load, output, wind, span)[1]
            before, self.state = self.state, other.state(self.time + span)
            self.acceleration = (self.state - before)[self.system.velocity_part] / span

    def _actuate(self, command: Array, span: float) -> Array:
        """The mean output of the actuators over the next `span` seconds."""
        settings = self._settings
        self._output, command = self._through_lag(self._mix(command, self.state, span), span)
        gain = 1 + settings.battery_sag * math.expm1(-self.time / settings.battery_time)
        if settings.ground_effect and settings.floor is not None:
            position = self._body.locate(self.state)
            height = position[2] - settings.ground_at(position)
            gain *= 1 + settings.ground_effect / (1 + (height / _GROUND_EFFECT_HEIGHT) ** 2)
        return gain * self._strength * command

    def _through_lag(self, command: Array, span: float) -> tuple[Array, Array]:
        output, settings = self._output, self._settings
        usual = through_lag(output, command, span, settings.lag)
        if settings.braking_lag is None:
            return usual
        braked = through_lag(output, command, span, settings.braking_lag)
        end, mean = np.where((command - output) * output < 0, braked, usual)
        return end, mean

    def _is_airborne(self) -> bool:
        position = self._body.locate(self.state)
        return not self._body.airframe or bool(position[2] > self._settings.ground_at(position) + _ON_GROUND)

    def _meet_ground(self) -> None:
        """The ground neither springs nor lets anything slide."""
        body, settings = self._body, self._settings
        if body.airframe and (position := body.locate(self.state))[2] < (ground := settings.ground_at(position)):
            rigid = body.airframe.to_rigid_body(self.state)
            overturned = math.hypot(*rigid[4:6]) > math.sin(_TIPS_OVER / 2)
            self.impact = max(self.impact, math.inf if overturned else math.hypot(*rigid[7:10]))
            heading = 2 * math.atan2(rigid[4], rigid[5]) if overturned else body.heading(self.state)
            self.state = body.airframe.from_rigid_body(settings.standing((*position[:2], ground), heading, overturned))
            self.touched_floor = True

    def _rest_load(self) -> None:
        if len(self.load) and self.load[2] < (ground := self._settings.ground_at(self.load[:3])):
            self.load = np.array([*self.load[:2], ground, 0, 0, 0])

    def _apply(self, event: Event) -> None:
        self._strength[event.actuator - 1] *= event.strength
        if event.ignored or event.held:
            self._other = Carrier(self._body, self.state, self.time, event, self._is_airborne(), self._hands)
        if event.wind is not None:
            self._air.mean = np.array(event.wind)
        if event.mass != 1:
            # A payload hangs near the centre, so it adds mass and no inertia.
            scaled = scaled_masses(self._body, event.mass)
            self._body = with_constants(self._body, **{name: scaled[name] for name in scaled if "inertia" not in name})
            self._integrate = make_integrator(self._body, self._settings)
