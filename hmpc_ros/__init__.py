"""Model predictive control that learns what its model gets wrong. This list is the whole public Python API.

Names are imported when first used, so that a node loads only what it needs.
"""

import sys
from importlib import import_module
from typing import Any

from hmpc_ros import libraries as _libraries
from hmpc_ros.moved import MovedModules as _MovedModules

_libraries.borrow()
_libraries.explain_missing()
sys.meta_path.insert(0, _MovedModules())  # first, since a colcon workspace keeps the files of an older build

_HOMES = {
    "HmpcError": "errors",
    "Constants": "schema:Section",
    "System": "systems.base",
    "Task": "planning.task",
    "Limit": "planning.task",
    "Term": "systems.terms",
    "Model": "residuals.model",
    "load_model": "residuals.model_file",
    "save_model": "residuals.model_file",
    "symbolic_network": "residuals.network",
    "Recording": "identify.signals.recording",
    "discover": "identify.pipeline:identify",
    "Target": "control.references",
    "Trajectory": "control.references",
    "Waypoints": "control.references",
    "Course": "control.course",
    "make_settings": "settings.arguments",
    "fly": "simulation.closed_loop",
    "Flight": "simulation.closed_loop",
    "ClosedLoop": "simulation.closed_loop",
    "compare_controllers": "benchmarks.accuracy.comparison",
    "load_scenario": "experiments.scenario",
    "run_experiment": "experiments.runner",
    "Errors": "systems.goals",
    "Quadrotor": "systems.multirotor.quadrotor",
    "Multirotor": "systems.multirotor.multirotor",
    "describe_model": "residuals.wording:describe",
    "DiscoveryOptions": "identify.pipeline:Options",
    "Pattern": "control.patterns",
    "Settings": "settings",
    "parse_assignments": "settings.arguments",
    "launch_description": "nodes.launching",
    "predict_ahead": "learning.fitting.ahead.forecast",
    "read_log": "logs.reader",
    "LogOptions": "logs.reader",
    "read_flight": "logs.flights.reader",
    "Recorder": "logs.recording.recorder",
    "StateLogWriter": "logs.recording.state_log",
    "TerminalView": "views.terminal",
    "Track": "views.animation",
    "animate_flights": "views.animation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hmpc_ros' has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(import_module(f"hmpc_ros.{module}"), original or name)


def __dir__() -> list[str]:
    return __all__
