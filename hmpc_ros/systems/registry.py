"""Systems by name."""

import inspect
import json
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.errors import HmpcError, about, did_you_mean
from hmpc_ros.schema import validated
from hmpc_ros.systems.base import System
from hmpc_ros.systems.user_code import is_class_name, user_class

BUILT_IN = {
    "quadrotor": "hmpc_ros.systems.multirotor.quadrotor:Quadrotor",
    "quadrotor-rates": "hmpc_ros.systems.multirotor.autopilot:QuadrotorBehindAutopilot",
    "multirotor": "hmpc_ros.systems.multirotor.multirotor:Multirotor",
    "multirotor-rates": "hmpc_ros.systems.multirotor.autopilot:MultirotorBehindAutopilot",
    "planar": "hmpc_ros.systems.multirotor.planar:PlanarQuadrotor",
    "pendulum1": "hmpc_ros.systems.pendulum.lagrangian:Pendulum1",
    "pendulum2": "hmpc_ros.systems.pendulum.lagrangian:Pendulum2",
    "pendulum3": "hmpc_ros.systems.pendulum.lagrangian:Pendulum3",
    "identified": "hmpc_ros.systems.identified.system:Identified",
    "identified-pendulum": "hmpc_ros.systems.pendulum.identified:IdentifiedPendulum",
}
DEFAULT = "quadrotor"
WITH_RATES = {"quadrotor": "quadrotor-rates", "multirotor": "multirotor-rates"}  # what output:=rates makes of each
_IMPLIED = (*WITH_RATES.values(), "identified", "identified-pendulum")  # by another setting, or by a model file
CHOICES = ", ".join(name for name in BUILT_IN if name not in _IMPLIED) + ", or module:Class"


def flown_class(name: str, output: str) -> type[System]:
    """The class that the settings `system` and `output` choose."""
    if output == "rates" and name.removesuffix("-rates") not in WITH_RATES:
        message = f"output:=rates is for system:=quadrotor or multirotor, not {name}. Leave one of them out."
        raise HmpcError(message, settings=["system", "output"])
    return system_class(WITH_RATES.get(name, name) if output == "rates" else name)


def argument_for(system: System) -> str:
    """What to type, to fly a model of `system`."""
    if system.is_identified and not system.constants.states and (cart := f"pendulum{len(system.angles)}") in BUILT_IN:
        return f"system:={cart}"
    return "output:=rates" if system.name in WITH_RATES.values() else f"system:={system.name}"


@about("system")
def system_class(name: str) -> type[System]:
    """A built-in name, or `module:Class` for a module on the Python path or in the working directory."""
    if name in BUILT_IN:
        module_name, _, class_name = BUILT_IN[name].partition(":")
        return getattr(import_module(module_name), class_name)
    if not is_class_name(name):
        raise HmpcError(f'There is no system "{name}".{did_you_mean(name, BUILT_IN)} Use {CHOICES} for your own.')
    found: type[System] = user_class(name, System)
    if inspect.isabstract(found):
        raise HmpcError(f'system "{name}" lacks a method. Write {" and ".join(sorted(found.__abstractmethods__))}.')
    return found


def make_system(kind: type[System], constants: Mapping[str, Any], prefix: str = "") -> System:
    """A checked system. `prefix` is the group that errors name the constants under."""
    try:
        given = validated(kind.Constants, dict(constants), prefix)
    except HmpcError as error:
        error.settings += ("system",)  # they may suit another
        raise
    if kind.name in BUILT_IN and not kind.is_identified:
        return _built_in(kind, given.model_dump_json(exclude_unset=True), prefix)
    return _checked(kind(**constants), prefix)


@lru_cache(maxsize=32)
def _built_in(kind: type[System], constants: str, prefix: str) -> System:
    """Equal ones are one object, so the next flight finds all that was derived from its equations."""
    return _checked(kind(**json.loads(constants)), prefix)


def _checked(system: System, prefix: str) -> System:
    try:
        _check(system)
    except Exception as error:  # the user's methods may raise anything
        reason = " ".join(str(error).split())[:300]
        raise HmpcError(f'system "{system.name}": {reason}', settings=[prefix.rstrip("."), "system"]) from None
    return system


def _check(system: System) -> None:
    for part in ("airframe", "linkage"):
        if (value := getattr(system, part)) is not None and not hasattr(value, "outline"):
            raise ValueError(f"System has its own use for the name {part}. Give yours another.")
    state, control = system.symbols()
    for method, expression, names in (
        ("acceleration", system.acceleration(state, control), system.velocities),
        ("kinematics", system.kinematics(state), system.coordinates),
    ):
        if not isinstance(expression, ca.SX) or expression.shape != (len(names), 1):
            raise ValueError(f"{method} must return casadi.vertcat of {len(names)} values, for {', '.join(names)}.")
    low, high = system.limits
    if not (low.shape == high.shape == (len(system.controls),) and np.isfinite([low, high]).all() and all(low <= high)):
        raise ValueError("control_limits must return the lowest values, then the highest: one finite number a control.")
