"""Ours beside its rivals on one flight. All have the same MPC, and each rival is tuned for that flight."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.accuracy.scenarios import Score, scored
from hmpc_ros.benchmarks.peers.indi import IndiLoop
from hmpc_ros.control.references import Reference
from hmpc_ros.errors import HmpcError
from hmpc_ros.plants.integrators import is_multirotor
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.simulation.closed_loop import ClosedLoop

Window = tuple[float, float]  # s

_UNMAPPED, _TRAILING = "mlp, no map", "mlp, no trackers"
_LEFT_OUT = {_UNMAPPED: "learner.map", _TRAILING: "learner.gusts"}
_TUNING_SEED = 100
_TRIAL = (4.0, 10.0)  # s. A rival remembers nothing for long, so one lap shows what it can do.
_MIDDLE, _OCTAVES = 16.0, 3.0  # rad/s; and how far the search reaches to each side of it
_HALVINGS = 5
_HEADROOM = 1.05  # on plain MPC's activity. Where ours is calmer than that, a rival could not be so at any tuning.
_SMOOTHING = 0.015  # s. With more, a slow observer is no calmer, and later.


class Comparison(NamedTuple):
    """Medians over the seeds."""

    window: str
    controller: str
    error_cm: float
    activity: float
    bandwidth_rad_s: float  # NaN for one that is not tuned


def compare_controllers(
    values: Mapping[str, Any],
    reference: Reference,
    windows: Mapping[str, Window],
    seeds: Sequence[int] = (0,),
    make_plant: Callable[[Settings], Any] | None = None,
    halvings: int = _HALVINGS,
) -> list[Comparison]:
    """Flies plain MPC, the observer, INDI, `sparse`, and `mlp`: without its map, without its gust trackers, and whole.

    It scores each window. The first three are told the delay and the lag of `sim`. Plain MPC flies one seed.
    """
    if not (seeds and windows and halvings > 0 and all(0 <= start < end for start, end in windows.values())):
        raise HmpcError("A comparison needs a seed, a halving, and windows such as {'last lap': (20, 26)}, in seconds.")
    flights = _Flights(values, reference, make_plant)

    def medians(controller: str, bandwidth: float = math.nan) -> list[Comparison]:
        flown = seeds[:1] if controller == "none" else seeds
        scores = np.median([flights.fly(controller, bandwidth, seed, *windows.values()) for seed in flown], axis=0)
        return [
            Comparison(name, controller, 100 * error, activity, bandwidth)
            for name, (error, activity) in zip(windows, scores.tolist(), strict=True)
        ]

    plain, ours = medians("none"), medians("mlp")
    limit = max(*(row.activity for row in ours), *(_HEADROOM * row.activity for row in plain))
    rivals = [
        row for rival in flights.rivals for row in medians(rival, tuned(partial(flights.trial, rival), limit, halvings))
    ]
    unmapped = medians(_UNMAPPED) if flights.found_map else [row._replace(controller=_UNMAPPED) for row in ours]
    return [*plain, *rivals, *medians("sparse"), *unmapped, *medians(_TRAILING), *ours]


def tuned(trial: Callable[[float], Score], limit: float, halvings: int = _HALVINGS) -> float:
    """The bandwidth of least error whose activity is within `limit`; or if none is, that of least error."""
    tried: dict[float, Score] = {}

    def rank(octave: float) -> tuple[bool, float]:
        error, activity = tried[octave]
        return not (activity <= limit and error < math.inf), error

    low, high = -_OCTAVES, _OCTAVES
    for _ in range(halvings):
        octave = (low + high) / 2
        tried[octave] = trial(_MIDDLE * 2**octave)
        is_better = not rank(octave)[0] and octave == min(tried, key=rank)
        low, high = (octave, high) if is_better else (low, octave)
    # A loop can ring within the limit, and then the best lies below all that were tried.
    while (best := min(tried, key=rank)) == min(tried) and best - 1 >= -_OCTAVES:
        tried[best - 1] = trial(_MIDDLE * 2 ** (best - 1))
    return _MIDDLE * 2**best


class _Flights:
    def __init__(
        self, values: Mapping[str, Any], reference: Reference, make_plant: Callable[[Settings], Any] | None
    ) -> None:
        self._values, self._reference, self._make_plant = values, reference, make_plant
        settings = make_settings(values)
        sim, system = settings.sim, first_model(settings).system
        lag = sim.lag if sim.braking_lag is None else (sim.lag + sim.braking_lag) / 2
        self._told, self._period = {"learner.delay": sim.delay, "learner.lag": lag}, 1 / settings.rate
        takes_forces = is_multirotor(system) and not system.actuator_model.has_rate_loop
        self.rivals = ("bias", "indi") if takes_forces else ("bias",)
        self.found_map = False  # until one flight does, those without a map would be the same

    def trial(self, rival: str, bandwidth: float) -> Score:
        return self.fly(rival, bandwidth, _TUNING_SEED, _TRIAL)[0]

    def fly(self, controller: str, bandwidth: float, seed: int, *windows: Window) -> list[Score]:
        own: dict[str, Any] = dict(self._told) if controller in ("none", *self.rivals) else {}
        if controller in _LEFT_OUT:
            own[_LEFT_OUT[controller]], controller = False, "mlp"
        if controller == "bias":
            own["learner.bias_time"], own["learner.smoothing"] = 1 / bandwidth, min(1 / bandwidth, _SMOOTHING)
            own["learner.period"] = max(self._period, 0.005)
        settings = make_settings(self._values, residual=controller.replace("indi", "none"), seed=seed, **own)
        build = partial(IndiLoop, bandwidth=bandwidth) if controller == "indi" else ClosedLoop
        loop = build(settings, self._reference)
        loop.warn = lambda _: None  # one that is tuned too fast has much to say
        if self._make_plant:
            loop.plant = self._make_plant(settings)
        flight = loop.run(max(end for _, end in windows))
        self.found_map |= bool(flight.model.map)
        return [scored(flight, window) for window in windows]
