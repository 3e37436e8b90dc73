"""Logs to identify from: a system swinging freely or shaken by a bounded random walk, then measured with noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import casadi as ca
import numpy as np
from scipy import signal

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import Rollout
from hmpc_ros.systems.pendulum.lagrangian import MAX_CART_ACCELERATION

Drive = Literal["walk", "none"]
MAX_SAMPLES = 5_000_000
MIN_RATE = 5.0  # Hz
MAX_STEP = 0.002  # s, of the integrator
WALK_MEMORY = 0.1  # s; the walk is drawn back to zero with this time constant
CART_SHAKE = 14.0  # m/s² RMS, enough to throw the links over the top
CART_STIFFNESS, CART_DAMPING = 16.0, 5.0  # 1/s² and 1/s: the pull that keeps the cart near the origin
FREE_START = (1.5, 3.0)  # rad, the range of the first angles without a drive
CONTROL_SHAKE = 0.1  # of each control's range, RMS, for systems other than pendulums


@dataclass(frozen=True)
class OpenLoopLog:
    system: System
    period: float  # s
    states: Array  # (sample, state)
    controls: Array  # (sample, control), each held until the next sample

    def measured(self, noise: float = 0.0, input_noise: float = 0.0, seed: int = 0) -> dict[str, Array]:
        """What sensors would give, by name. Angles get noise of σ = `noise` rad, other variables a tenth of that."""
        random, system = np.random.default_rng([seed, 1]), self.system
        names, every = system.coordinates + system.first_order, system.coordinates + system.velocities
        deviations = [noise if name in system.angles else noise / 10 for name in names]
        deviations += [input_noise] * len(system.controls)
        values = np.hstack([self.states[:, [every.index(name) for name in names]], self.controls])
        values += np.array(deviations) * random.standard_normal(values.shape)
        return dict(zip(names + system.controls, values.T, strict=True))

    def exact(self) -> dict[str, Array]:
        """The velocities and their rates of change, by name. Each of those is under the control that starts there."""
        system = self.system
        velocities = dict(zip(system.velocities, self.states[:, system.velocity_part].T, strict=True))
        changes = zip(system.velocities, system.nominal_acceleration(self.states, self.controls).T, strict=True)
        unlogged = {name: values for name, values in velocities.items() if name not in system.first_order}
        return unlogged | {f"{name}_dot": values for name, values in changes}


def simulate(
    system: System,
    duration: float = 60.0,
    rate: float = 500.0,
    drive: Drive = "walk",
    seed: int = 0,
    start: Array | None = None,
    strength: float = 1.0,
) -> OpenLoopLog:
    """Run `system` from `start`. By default that is rest, or random angles if there is no drive."""
    substeps = math.ceil(1 / (max(rate, MIN_RATE) * MAX_STEP))
    samples = round(min(duration * rate, MAX_SAMPLES + 1))
    if rate < MIN_RATE or not 2 <= samples <= MAX_SAMPLES // substeps:
        raise HmpcError(
            f"{duration:g} s at {rate:g} Hz is outside the limits: at least 2 samples and {MIN_RATE:g} Hz, and at "
            f"most {MAX_SAMPLES:,} integration steps. Change the duration or the rate."
        )
    random = np.random.default_rng([seed, 0])
    if start is None:
        start = system.steady_state((0.0, 0.0, 0.0))
        for name in system.angles if drive == "none" else ():
            start[system.coordinates.index(name)] = random.uniform(*FREE_START)
    if drive == "walk":
        signals, policy = strength * random_walk(random, samples, len(system.controls), 1 / rate), _shaker(system)
    else:
        signals, policy = np.zeros((samples, len(system.controls))), None
    states, controls = Rollout(system, 1 / rate, substeps, policy)(start, signals)
    if not np.isfinite(states).all():
        moment = np.argmin(np.isfinite(states).all(axis=1)) / rate
        raise HmpcError(f"The simulation diverged at {moment:.3g} s. Raise the rate, or check the constants.")
    return OpenLoopLog(system, 1 / rate, states, controls)


def random_walk(random: np.random.Generator, samples: int, channels: int, period: float) -> Array:
    """An Ornstein-Uhlenbeck process of unit variance, as (sample, channel)."""
    kept = math.exp(-period / WALK_MEMORY)
    steps = random.standard_normal((samples, channels))
    return np.asarray(signal.lfilter([math.sqrt(1 - kept**2)], [1, -kept], steps, axis=0))


def _shaker(system: System) -> Callable[[ca.SX, ca.SX], ca.SX]:
    low, high = (ca.DM(limit) for limit in system.limits)

    def shake_cart(state: ca.SX, walk: ca.SX) -> ca.SX:
        wanted = CART_SHAKE * walk - CART_STIFFNESS * state[0] - CART_DAMPING * state[system.velocity_part][0]
        wanted = ca.fmin(ca.fmax(wanted, -MAX_CART_ACCELERATION), MAX_CART_ACCELERATION)
        drift, driven = (system.acceleration(state, ca.SX(push))[0] for push in (0, 1))
        return ca.fmin(ca.fmax((wanted - drift) / (driven - drift), low), high)

    def shake_controls(_: ca.SX, walk: ca.SX) -> ca.SX:
        return ca.fmin(ca.fmax(ca.DM(system.rest_control()) + CONTROL_SHAKE * (high - low) * walk, low), high)

    return shake_cart if system.linkage else shake_controls
