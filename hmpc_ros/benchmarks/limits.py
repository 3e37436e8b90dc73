"""How far random flights pass their limits, under random cost weights, a wrong model, delay and noise."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.benchmarks.vehicles import sensor_noise
from hmpc_ros.control.references import Target
from hmpc_ros.planning.costs.restraint import WEIGHTS
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import ClosedLoop, Flight
from hmpc_ros.systems.rotations import uprightness

SEEDS = range(32_000, 32_200)  # for reporting. Develop on others
_LEG = 2.0  # s toward each of three targets
_FENCE = np.array([(-2.5, -2.5, -1.0), (2.5, 2.5, 4.0)])  # m
_MIN_HEIGHT, _START = 1.0, 2.0  # m
_SPEED_TOLERANCE, _TILT_TOLERANCE = 10.0, 3.0  # per cent and deg


class Excess(NamedTuple):
    """The most by which the true state passed each limit. Negative is inside."""

    seed: int
    residual: str
    speed_percent: float
    tilt_deg: float
    fence_cm: float
    height_cm: float


class Summary(NamedTuple):
    residual: str
    flights: int
    too_fast: int
    too_tilted: int
    worst_speed_percent: float
    worst_tilt_deg: float
    worst_fence_cm: float
    worst_height_cm: float


def random_settings(seed: int, residual: str) -> Settings:
    """Each weight is within a factor of 100 of its default, either way. A quarter of the flights keep the defaults."""
    random, usual = np.random.default_rng([14, seed]), CostSettings()
    uniform, spread = random.uniform, 2.0 * (seed % 4 != 0)
    weights = {name: getattr(usual, name) * 10 ** uniform(-spread, spread) for name in (*WEIGHTS, "angle", "terminal")}
    limits = {"max_speed": 4 * 0.2 ** uniform(), "max_tilt": uniform(15, 60), "min_height": _MIN_HEIGHT}
    return make_settings(
        residual=residual,
        seed=seed,
        mismatch=str(random.choice(["slight", "gusty"])),
        output=str(random.choice(["forces", "rates"])),
        reference=str(random.choice(["hold", "figure8"], p=[2 / 3, 1 / 3])),
        cost=weights | limits,
        safety={"fence_min": _FENCE[0].tolist(), "fence_max": _FENCE[1].tolist()},
        sim={"start": (0, 0, _START), "delay": uniform(0, 0.02), "lag": uniform(0.01, 0.03), "noise": sensor_noise(1)},
    )


def fly_legs(settings: Settings) -> list[Flight]:
    """A figure-eight that may be too quick for the limits. Or targets near the fence's corners, in quick succession."""
    loop, random, legs = ClosedLoop(settings), np.random.default_rng(settings.seed), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of references that pass the limits, which is the point
        for _ in range(3):
            if settings.reference == "hold":
                corner = [random.choice([-2.45, 2.45]), random.choice([-2.45, 2.45]), random.choice([1.1, 3.95])]
                loop.controller.mission.follow(Target(corner))
            legs.append(loop.run(_LEG))
    return legs


def excess_of(case: tuple[int, str]) -> Excess:
    settings = random_settings(*case)
    states = np.vstack([leg.states for leg in fly_legs(settings)])
    speed = np.linalg.norm(states[:, 7:10], axis=1).max() / settings.cost.max_speed - 1
    tilt = np.degrees(np.arccos(uprightness(states[:, 4], states[:, 5]).clip(-1, 1))).max() - settings.cost.max_tilt
    fence = np.maximum(_FENCE[0] - states[:, :3], states[:, :3] - _FENCE[1]).max()
    return Excess(*case, 100 * speed, tilt, 100 * fence, 100 * (_MIN_HEIGHT - states[:, 2].min()))


def _summary(residual: str, rows: list[Excess]) -> Summary:
    table = np.array([row[2:] for row in rows if row.residual == residual])
    beyond = (table[:, :2] > (_SPEED_TOLERANCE, _TILT_TOLERANCE)).sum(axis=0).tolist()
    return Summary(residual, len(table), beyond[0], beyond[1], *table.max(axis=0).tolist())


def run(out: Path, quick: bool) -> None:
    residuals = ("mlp", "none")
    rows = in_parallel(
        excess_of, [(seed, each) for seed in (range(4) if quick else SEEDS) for each in residuals], "Flying"
    )
    write_table(out / "limits.csv", rows)
    title = f"Flights over {_SPEED_TOLERANCE:g}% too fast or {_TILT_TOLERANCE:g}° too tilted, and the worst excesses"
    print_table(title, [_summary(residual, rows) for residual in residuals])
