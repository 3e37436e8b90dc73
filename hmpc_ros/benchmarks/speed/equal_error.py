"""Ours and IPOPT, each at its fastest setting that tracks as closely as converged IPOPT does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hmpc_ros.benchmarks.speed.problem import TimedFlight, fly_in_turns
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.registry import make_planner

SAME_ERROR = 0.005  # the share by which a closed-loop error may exceed the converged solver's
OUR_SETTINGS: tuple[dict[str, Any], ...] = (
    {"iterations": 1},
    {"iterations": 5, "tolerance": 0.1},
    {"iterations": 2},
    {"iterations": 3},
    {"iterations": 5, "tolerance": 0.01, "network_at_every_stage": True},
)
# The first is the converged one.
IPOPT_SETTINGS: tuple[dict[str, Any], ...] = (
    {},
    *({"tol": tolerance} for tolerance in (1, 10, 0.1, 0.01)),
    *({"max_iter": count} for count in (1, 2, 3)),
)
_QUICK = 2  # of each


class SettingRow(NamedTuple):
    solver: str
    setting: str
    median_ms: float
    mean_ms: float
    rms_m: float
    is_equal: bool


def compare(flight: TimedFlight, ipopt: Any, seconds_each: float, quick: bool = False) -> list[SettingRow]:
    """`ipopt` is a peer that has `with_options`."""
    problem, count = flight.problem, _QUICK if quick else None
    planners: dict[tuple[str, str], Planner] = {}
    for changes in OUR_SETTINGS[:count]:
        tuned = replace(problem, settings=problem.settings.model_copy(update=changes))
        planners["hmpc", _label(changes)] = make_planner("casadi", tuned)
    for changes in IPOPT_SETTINGS[:count]:
        planners["ipopt", _label(changes)] = ipopt.with_options(**_loosened(changes))
    timings = fly_in_turns({key: (flight, planner) for key, planner in planners.items()}, seconds_each)
    most = (1 + SAME_ERROR) * timings["ipopt", _label(IPOPT_SETTINGS[0])].rms
    return [
        SettingRow(
            *key, found.step_ms[0], 1e3 * found.seconds.mean(), found.rms, found.rms <= most and not found.failures
        )
        for key, found in timings.items()
    ]


def fastest(rows: list[SettingRow], solver: str) -> SettingRow | None:
    """Of those with equal error."""
    return min(
        (row for row in rows if row.solver == solver and row.is_equal), key=lambda row: row.median_ms, default=None
    )


def _loosened(changes: Mapping[str, Any]) -> dict[str, Any]:
    """IPOPT stops only when its three absolute tolerances hold too."""
    if (tolerance := changes.get("tol")) is None:
        return dict(changes)
    return {**changes, "compl_inf_tol": tolerance, "constr_viol_tol": tolerance, "dual_inf_tol": max(tolerance, 1)}


def _label(changes: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in changes.items()) or "converged"
