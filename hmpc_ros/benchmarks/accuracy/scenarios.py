"""What `bench accuracy` flies. Every flight has a delay, a lag and noise, and learning starts from nothing."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.vehicles import sensor_noise
from hmpc_ros.control.easing import smooth_step
from hmpc_ros.control.patterns import Pattern, PatternSettings
from hmpc_ros.control.references import Trajectory, Waypoints
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import Flight
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

ROUGH = {"sim.delay": 0.01, "sim.lag": 0.03, "sim.noise": sensor_noise(1)}
_DRAGGY = {"mismatch": "slight", "actual.drag": 0.08}  # as much drag as `gusty` has, in still air
_SIZE, _HEIGHT = 2.0, 1.0  # m: half the figure-eight's length, and where it starts
_RAMP_LOSS = 1.5  # s that a pattern loses by starting from rest
_SPACING, _STEP = 0.05, 1e-3  # s between waypoints; and for their rates
_BEYOND = 3.0  # s of reference after the end, so that no plan sees it stop

JET = {"at": (-1.0, 0.0, _HEIGHT), "velocity": (0.0, 7.0, 0.0), "width": 0.3}  # crossed twice a lap
_JET_SPEED = 2.5  # m/s
_SHIFT, _SHIFT_TIME = np.array([-1.0, 0.0, 0.0]), 2.0  # m and s. The figure's centre moves into the jet
_SKIM_LOW, _SKIM_PERIOD = 0.12, 2.9  # m and s. No lap is a whole number of periods, so only height tells the effect
_EFFECTS: dict[str, dict[str, Any]] = {
    "rotor aerodynamics": {"sim.rotor_aerodynamics": 1.0, "sim.wind": (1.6, 1.2, 0.0)},
    "slung load": {"sim.load": {"mass": 0.25, "length": 0.5}},
    "slow braking": {"sim.braking_lag": 0.08},
}


class Scenario(NamedTuple):
    values: dict[str, Any]  # its settings, beyond ROUGH
    speed: float  # m/s, of the figure-eight
    windows: dict[str, tuple[float, float]]  # s: from when to when each of its figures is scored
    offset: Callable[[Array], Array] | None = None  # from times to what is added to the figure-eight, in m

    @property
    def duration(self) -> float:
        return max(end for _, end in self.windows.values())

    def settings(self, **values: Any) -> Settings:
        return make_settings(ROUGH | self.values | {"duration": self.duration} | values)

    def reference(self) -> Trajectory:
        pattern = PatternSettings(speed=self.speed, size=_SIZE)
        figure = Pattern("figure8", pattern, Quadrotor(), np.array([0.0, 0.0, _HEIGHT]), 0.0)
        times = np.arange(0.0, self.duration + _BEYOND, _SPACING)
        before, now, after = (
            figure.positions(at) + (self.offset(at) if self.offset else 0.0)
            for at in (times - _STEP, times, times + _STEP)
        )
        return Trajectory(Waypoints(times, now, (after - before) / (2 * _STEP), (after - 2 * now + before) / _STEP**2))


class Score(NamedTuple):
    error: float  # m, RMS
    activity: float  # the RMS change of a command from one state to the next


def scored(flight: Flight, window: tuple[float, float]) -> Score:
    """A flight that touched the ground has an infinite error."""
    within = (window[0] <= flight.times) & (flight.times < window[1])
    error = math.inf if flight.touched_floor else math.sqrt(np.mean(flight.errors[within] ** 2))
    return Score(error, math.sqrt(np.mean(np.diff(flight.commands[within], axis=0) ** 2)))


def _after_laps(laps: float, speed: float) -> float:
    return _RAMP_LOSS + laps * math.tau * math.sqrt(2) * _SIZE / speed


def _shifted(times: Array) -> Array:
    """After six laps, on the side that is far from the jet."""
    return np.outer(smooth_step(times - _after_laps(6, _JET_SPEED), _SHIFT_TIME)[0], _SHIFT)


def _skimming(times: Array) -> Array:
    """From the first height down to the lowest, again and again. The first 6 s lead into it."""
    dip = smooth_step(times, 6.0)[0] * (1 - np.cos(math.tau * times / _SKIM_PERIOD)) / 2
    return np.outer(dip, (0.0, 0.0, _SKIM_LOW - _HEIGHT))


def _figure_eight(name: str, values: dict[str, Any], laps: int = 1) -> Scenario:
    """At 3 m/s, scored after two laps."""
    return Scenario(values, 3.0, {name: (_after_laps(2, 3.0), _after_laps(2 + laps, 3.0))})


_LAP_6, _LAP_7, _LAP_8 = (_after_laps(laps, _JET_SPEED) for laps in (5, 6, 7))
SCENARIOS = {
    "gusty": _figure_eight("gusty", {"mismatch": "gusty"}, laps=2),
    "jet": Scenario(
        _DRAGGY | {"sim.jets": [JET]},
        _JET_SPEED,
        {"jet": (_LAP_6, _LAP_7), "jet, new path": (_LAP_7 + _SHIFT_TIME, _LAP_8 + _SHIFT_TIME)},
        _shifted,
    ),
    "ground effect": Scenario(
        _DRAGGY | {"sim.ground_effect": 0.25, "cost.min_height": 0.0},
        2.0,
        {"ground effect": (6 * _SKIM_PERIOD, 10 * _SKIM_PERIOD)},
        _skimming,
    ),
    **{name: _figure_eight(name, _DRAGGY | values) for name, values in _EFFECTS.items()},
    **{name: _figure_eight(name, {"mismatch": name}) for name in ("slight", "large")},
}
