"""Random vehicles, and the faults that befall them in flight."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hmpc_ros.control.references import Target
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly import first_model, make_learner
from hmpc_ros.simulation.closed_loop import ClosedLoop

DURATION = 10.0  # s
FAULTS = (
    *("payload_on", "payload_off", "weak_rotor", "sudden_wind", "blackout"),
    *("bad_states", "learner_restart", "bad_weights", "target_flood", "lossy_link"),
)
_HEIGHT = 2.0  # m


def random_settings(seed: int) -> tuple[Settings, str, float]:
    """A vehicle that the controller is told nothing about; its fault; and when that strikes."""
    random = np.random.default_rng([7, seed])
    fault, onset, uniform = FAULTS[seed % len(FAULTS)], round(random.uniform(3, 6), 2), random.uniform
    mass, direction = uniform(0.6, 1.5), uniform(0, math.tau)
    downwind = np.array([math.cos(direction), math.sin(direction), 0.0])
    events: dict[str, dict[str, Any]] = {
        "payload_on": {"mass": uniform(1.15, 1.4)},
        "payload_off": {"mass": uniform(0.65, 0.85)},
        "weak_rotor": {"actuator": int(random.integers(1, 5)), "strength": uniform(0.65, 0.85)},
        "sudden_wind": {"wind": (-uniform(3, 6) * downwind).tolist()},
    }
    loss = uniform(0.1, 0.3) if fault == "lossy_link" else uniform(0, 0.02)
    noise = uniform(0, 1.5) * np.array([0.002, 0.002, 0.02, 0.02])
    settings = make_settings(
        seed=seed,
        duration=DURATION,
        mismatch="none",
        output=str(random.choice(["forces", "rates"], p=[0.75, 0.25])),
        reference=str(random.choice(["figure8", "circle", "goal"])),
        goal=(*uniform(-3, 3, 2), uniform(1.5, 3)),
        pattern={"speed": uniform(1, 3)},
        actual={
            "mass": mass,
            "inertia": mass * uniform(0.75, 1.35, 3) * [0.01, 0.01, 0.02],
            "centre_of_mass": uniform(-0.015, 0.015, 2),
            "rotor_strength": uniform(0.82, 1.08, 4),
            "drag": uniform(0, 0.12),
            "linear_drag": uniform(0, 0.25, 3),
        },
        sim={
            "start": (0.0, 0.0, _HEIGHT),
            "lag": uniform(0, 0.04),
            "delay": uniform(0, 0.03),
            "jitter": uniform(0, 0.008),
            "noise": dict(zip(("position", "attitude", "velocity", "rates"), noise, strict=True)),
            "state_loss": loss,
            "command_loss": loss,
            "wind": uniform(0, 3) * downwind,
            "gusts": uniform(0, 0.6),
            "battery_sag": uniform(0, 0.15),
            "battery_time": 20.0,
            "ground_effect": uniform(0, 0.2),
            "events": [{"at": onset, **events[fault]}] if fault in events else [],
        },
    )
    return settings, fault, onset


class Saboteur:
    """Flies the closed loop, and does to it what the plant's own events cannot."""

    def __init__(self, settings: Settings, fault: str, onset: float) -> None:
        self.loop, self._settings, self._onset = ClosedLoop(settings), settings, onset
        self._random = np.random.default_rng([11, settings.seed])
        self._strike: Callable[[float], bool | None] | None = getattr(self, f"_{fault}", None)
        self.commands_were_sound = True

    def step(self) -> None:
        since = self.loop.plant.time - self._onset
        took_the_step = since > -1e-9 and self._strike is not None and self._strike(since)
        if not took_the_step:
            self.loop.step()
        self._check(self.loop.controller.last_command)

    def _check(self, command: np.ndarray | None) -> None:
        low, high = self.loop.controller.system.limits
        self.commands_were_sound &= command is None or bool(((command >= low) & (command <= high)).all())

    def _blackout(self, since: float) -> bool:
        if since >= 0.2:
            return False
        loop = self.loop
        age = loop.plant.time - loop.controller.screen.time
        command = loop.controller.coast(age) if age > self._settings.safety.stale_after else None
        self._check(command)
        loop.plant.step(command, loop.period)
        return True

    def _bad_states(self, since: float) -> None:
        screen = self.loop.controller.screen
        if since < 2 and self._random.random() < 0.2:
            far = screen.state + 5 * (np.arange(len(screen.state)) == 0)
            offset, state = [(0.002, screen.state * np.nan), (0.0, screen.state), (-0.03, screen.state), (0.002, far)][
                self._random.integers(4)
            ]
            time = screen.time + offset
            command = self.loop.controller.command(time, state)
            self._check(command)
            self.loop.learner.observe(time, state, command)

    def _learner_restart(self, since: float) -> None:
        if since < self.loop.period / 2:
            self.loop.learner = make_learner(self._settings, first_model(self._settings))

    def _bad_weights(self, since: float) -> bool:
        """For a second, the controller hears from a broken learner only."""
        if since >= 1 or self._settings.residual == "none":
            return False
        loop, model = self.loop, self.loop.learner.admitted_model()
        good = model.coefficients
        if self._random.random() < 0.25:
            wild = good + self._random.normal(0, 10 ** self._random.uniform(-2, 1), len(good))
            spoiled = [good * np.nan, good[:-1], -5 * good, wild][self._random.integers(4)]
            loop.controller.offer(replace(model, coefficients=spoiled))
        state = loop.plant.measure()
        loop.plant.step(None if state is None else loop.controller.command(loop.plant.time, state), loop.period)
        return True

    def _target_flood(self, since: float) -> None:
        supervisor = self.loop.controller.supervisor
        for _ in range(5 * (since < 1.5 and supervisor.takes_orders)):
            supervisor.follow(Target(self._random.uniform((-3, -3, 1.5), (3, 3, 3)), self._random.uniform(-3, 3)))
