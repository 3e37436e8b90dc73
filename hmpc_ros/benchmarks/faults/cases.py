"""Random vehicles, and the faults that befall them in flight."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.vehicles import random_body, sensor_noise
from hmpc_ros.control.references import Target
from hmpc_ros.plants.estimator import Report
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.learner import make_learner
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.simulation.closed_loop import ClosedLoop

FAULTS = (
    *("payload_on", "payload_off", "weak_rotor", "sudden_wind", "blackout"),
    *("bad_states", "learner_restart", "bad_weights", "target_flood", "lossy_link"),
    *("ignored", "dead_motors", "hand", "reset", "bunched_stamps"),
)
TAKEOFF = 0.3  # s
_HEIGHT, _TABLE = 2.0, 0.75  # m
_THRUST_TO_WEIGHT = 1.25, 3.5


class Case(NamedTuple):
    """A vehicle that the controller is told nothing about."""

    settings: Settings
    fault: str
    onset: float  # s
    over: float  # s, when the vehicle is ours again
    thrust_to_weight: float  # of a fresh battery, with any payload


def random_case(seed: int) -> Case:
    random = np.random.default_rng([7, seed])
    fault, onset, uniform = FAULTS[seed % len(FAULTS)], round(random.uniform(6, 8), 2), random.uniform
    mass, strengths, direction = uniform(0.6, 1.5), uniform(0.82, 1.08, 4), uniform(0, math.tau)
    downwind, lasting = np.array([math.cos(direction), math.sin(direction), 0.0]), round(0.2 * 50 ** uniform(), 2)
    onset = 0.0 if fault == "dead_motors" else onset
    events: dict[str, dict[str, Any]] = {
        "payload_on": {"mass": uniform(1.15, 1.4)},
        "payload_off": {"mass": uniform(0.65, 0.85)},
        "weak_rotor": {"actuator": int(random.integers(1, 5)), "strength": uniform(0.65, 0.85)},
        "sudden_wind": {"wind": (-uniform(3, 6) * downwind).tolist()},
        "ignored": {"ignored": lasting, "moved": (min(lasting / 4, 1) ** 2 * uniform((-2, -2, 0), (2, 2, 1))).tolist()},
        "dead_motors": {"ignored": lasting},
        "hand": {"held": lasting},
    }
    event = events.get(fault, {})
    # One in ten has the least thrust, and the rest are spread evenly over its logarithm.
    thrust_to_weight = _THRUST_TO_WEIGHT[0] * (_THRUST_TO_WEIGHT[1] / _THRUST_TO_WEIGHT[0]) ** max(
        uniform(-1 / 9, 1), 0
    )
    weight = 9.81 * mass * max(event.get("mass", 1), 1)
    loss = uniform(0.1, 0.3) if fault == "lossy_link" else uniform(0, 0.02)
    noise = sensor_noise(uniform(0, 1.5))
    floor, reset = uniform(-1, 1), {"at": onset, "shift": uniform(-1, 1, 3).tolist(), "turn": uniform(-1, 1)}
    settings = make_settings(
        seed=seed,
        mismatch="none",
        output=("forces", "rates")[seed % 2],
        reference=str(random.choice(["figure8", "circle", "goal"])),
        goal=(*uniform(-3, 3, 2), floor + uniform(2, 3.5)),
        pattern={"speed": uniform(1, 3)},
        safety={"wait_for_arm": True, "takeoff_height": _HEIGHT},
        nominal={"command_max": thrust_to_weight * weight / strengths.sum()},
        actual=random_body(random, mass, strengths, least_drag=0.0),
        sim={
            "start": (0.0, 0.0, floor),
            "floor": floor,
            "slope": np.clip(uniform(-8, 16), 0, 8),
            "table": _TABLE * (uniform() < 0.3),
            "sends_engaged": bool(uniform() < 0.25),
            "lag": uniform(0, 0.04),
            "delay": uniform(0, 0.03),
            "jitter": uniform(0, 0.008),
            "noise": noise,
            "estimator": {
                "velocity_lag": max(uniform(-0.04, 0.04), 0),
                "velocity_delay": max(uniform(-0.04, 0.02), 0),
                "bunch": int(random.integers(2, 5)) if fault == "bunched_stamps" else 1,
                "resets": [reset] * (fault == "reset"),
            },
            "state_loss": loss,
            "command_loss": loss,
            "wind": uniform(0, 3) * downwind,
            "gusts": uniform(0, 0.6),
            "battery_sag": uniform(0, 0.15),
            "ground_effect": uniform(0, 0.2),
            "events": [{"at": onset, **event}] * bool(event),
        },
    )
    return Case(settings, fault, onset, onset + event.get("ignored", event.get("held", 0.0)), thrust_to_weight)


class SabotagedLoop(ClosedLoop):
    """The closed loop, with the faults that the plant's own events cannot give it."""

    def __init__(self, settings: Settings, fault: str, onset: float) -> None:
        super().__init__(settings)
        self._fault, self._onset = fault, onset
        self._random = np.random.default_rng([11, settings.seed])
        self.commands_were_sound = True
        self.warn = lambda _: None  # of references that a weak vehicle cannot follow, which is the point

    def _strikes(self, fault: str, duration: float) -> bool:
        return fault == self._fault and -1e-9 < self.plant.time - self._onset < duration

    def step(self) -> None:
        if self._strikes("bad_states", 2.0) and self._random.random() < 0.2:
            self._send_bad_state()
        if self._strikes("learner_restart", self.period / 2):
            self.learner = make_learner(self._settings, first_model(self._settings))
        if self._strikes("bad_weights", 1.0) and self._settings.residual != "none" and self._random.random() < 0.25:
            self._offer_bad_weights()
        mission = self.controller.mission
        for _ in range(5 * (self._strikes("target_flood", 1.5) and mission.takes_orders)):
            mission.follow(
                Target(
                    self._random.uniform((-3, -3, 2), (3, 3, 3.5)) + self._settings.sim.start,
                    self._random.uniform(-3, 3),
                )
            )
        super().step()

    def _measure(self) -> Array | None:
        return None if self._strikes("blackout", 0.2) else super()._measure()

    def _learn(self, report: Report, command: Array | None) -> None:
        if self._settings.residual != "none":  # it would only keep score, for a third of the flight's CPU time
            super()._learn(report, command)

    def _hand_over_model(self) -> None:
        if not self._strikes("bad_weights", 1.0):  # then the controller hears from the broken learner only
            super()._hand_over_model()

    def _send(self, command: Array | None) -> None:
        self._check(command)
        super()._send(command)

    def _check(self, command: Array | None) -> None:
        low, high = self.controller.system.limits
        self.commands_were_sound &= command is None or bool(((command >= low) & (command <= high)).all())

    def _send_bad_state(self) -> None:
        """One that is NaN, repeated, late or 5 m off."""
        time, state = self.controller.screen.time, self.controller.screen.state
        far = state + 5 * (np.arange(len(state)) == 0)
        spoiled = [(time + 0.002, state * np.nan), (time, state), (time - 0.03, state), (time + 0.002, far)]
        time, state = spoiled[self._random.integers(4)]
        self._check(command := self.controller.command(time, state))
        self.learner.observe(time, state, command)

    def _offer_bad_weights(self) -> None:
        model = self.learner.admitted_model()
        good = model.coefficients
        wild = good + self._random.normal(0, 10 ** self._random.uniform(-2, 1), len(good))
        spoiled = [good * np.nan, good[:-1], -5 * good, wild][self._random.integers(4)]
        self.controller.offer(replace(model, coefficients=spoiled))
