"""Says what makes a state unusable, and how to fix it."""

import math

from hmpc_ros.systems.base import System

MAX_VALUE = 1e5  # beyond this, in SI units, single precision no longer resolves a centimetre
_LEAST_QUATERNION = 1e-3  # a shorter one is no rotation
_QUATERNION = ("qw", "qx", "qy", "qz")


def defect(system: System, stamp: float, values: list[float]) -> str:
    """Empty for a usable state."""
    if not math.hypot(*values) < MAX_VALUE:
        named = list(zip(system.coordinates + system.velocities, values, strict=True))
        if lost := [name for name, value in named if not math.isfinite(value)]:
            where = "every value" if len(lost) == len(named) else ", ".join(lost)
            return f"it has NaN or infinity in {where}. Check that the estimator has started, and fills in every field"
        name, value = max(named, key=lambda pair: abs(pair[1]))
        return f"its {name} is {value:.3g}, and the limit is {MAX_VALUE:g}. Send SI units, from an origin that is near"
    if system.coordinates[3:7] == _QUATERNION and math.hypot(*values[3:7]) < _LEAST_QUATERNION:
        return "it has a zero quaternion. Fill in pose.orientation; level is w = 1"
    return "" if math.isfinite(stamp) else "its stamp is not finite. Check the estimator's clock"
