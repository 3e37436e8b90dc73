"""The same system with other constants."""

from typing import Any, TypeVar

import numpy as np

from hmpc_ros.systems.base import System

SystemT = TypeVar("SystemT", bound=System)


def with_constants(system: SystemT, **changes: Any) -> SystemT:
    return type(system)(**system.constants.model_dump() | changes)


def scaled_masses(system: System, factor: float) -> dict[str, Any]:
    """Every mass and inertia among the constants, multiplied by `factor`."""
    return {
        name: (factor * np.asarray(value)).tolist()
        for name, value in system.constants.model_dump().items()
        if ("mass" in name or "inertia" in name) and "centre" not in name and "center" not in name and value is not None
    }
