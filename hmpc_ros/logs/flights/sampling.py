"""An autopilot logs each signal at a rate of its own. The slow ones are filled in from the fast ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from hmpc_ros.arrays import Array
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.logs.flights.motion import ATTITUDE, RATES, VELOCITY
from hmpc_ros.logs.resample import Signal

_SLOWER = 1.5  # times the samples of another signal, from which it has something to add
_DROPOUT = 0.06  # s. A busy logger often loses so much, which is too little to end a segment for.


@dataclass(frozen=True)
class Sampling:
    """How often each was logged in flight, in Hz."""

    commands: float
    gyro: float
    attitude: float
    velocity: float  # 0, if it was never estimated
    accelerometer: float  # 0, if there is none
    remedy: str  # for what is too slow

    def described(self, commands: str) -> str:
        rates = {
            commands if name == "commands" else name: rate for name, rate in vars(self).items() if name != "remedy"
        }
        return ", ".join(f"{name} {rate:.0f} Hz" for name, rate in rates.items() if rate)


def rate_within(signal: Signal, times: list[Array]) -> float:
    """Hz, over these stretches of time."""
    count = sum(np.ptp(np.searchsorted(signal.time, time[[0, -1]])) for time in times)
    return float(count / sum(map(np.ptp, times)))


def mended(signal: Signal, limit: float) -> Signal:
    """Without values beyond `limit`, which only damage gives, and without short gaps."""
    kept = np.flatnonzero(np.abs(signal.values) <= limit)
    time, gaps = signal.time[kept], (np.diff(kept) > 1) | signal.gaps[kept[:-1]]
    return replace(signal, time=time, values=signal.values[kept], gaps=gaps & (np.diff(time) > _DROPOUT))


def fill_attitude(time: Array, states: Array, logged: Signal, gyro: Signal) -> None:
    """q̇ = q ⊗ ω / 2, in place."""
    if len(gyro.time) > _SLOWER * len(logged.time):
        attitude, rates = states[:, ATTITUDE], states[:, RATES]
        scalar, vector = attitude[:, :1], attitude[:, 1:]
        change = np.hstack([-(vector * rates).sum(axis=1, keepdims=True), scalar * rates + np.cross(vector, rates)]) / 2
        _fill(time, attitude, logged.time, change)
        attitude /= np.linalg.norm(attitude, axis=1, keepdims=True)


def fill_velocity(time: Array, states: Array, specific_force: Array, logged: Signal, accelerometer: Signal) -> None:
    """The world velocity, in place. Gravity is constant, so it drops out as the accelerometer's bias does."""
    if len(accelerometer.time) > _SLOWER * len(logged.time):
        _fill(time, states[:, VELOCITY], logged.time, rotation_of(states[:, ATTITUDE]).apply(specific_force))


def _fill(time: Array, values: Array, logged_at: Array, change: Array) -> None:
    """Keep `values` where they were logged, and follow their rate of `change` in between."""
    knots = np.concatenate([time[:1], logged_at[(logged_at > time[0]) & (logged_at < time[-1])], time[-1:]])
    for column, integral in zip(values.T, cumulative_trapezoid(change, time, axis=0, initial=0).T, strict=True):
        column[:] = integral + np.interp(time, knots, np.interp(knots, time, column - integral))
