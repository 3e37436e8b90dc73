"""The settings that keep a flight safe."""

from collections.abc import Sequence

import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, Vector3, setting

_FENCE_MARGIN = 0.3  # m inside the fence that a stray vehicle returns to


class SafetySettings(Section):
    wait_for_arm: bool = setting(False, "Send no command until the arm or the takeoff service is called.")
    reach: float = setting(1.0, "A reference further away than this is approached as if it were this far.", "m", gt=0)
    stale_after: float = setting(0.05, "Without a state for this long, play out the last plan.", "s", gt=0)
    max_jump: float = setting(0.5, "A state that is this far from the last one is doubted.", "m", gt=0)
    fence_min: Vector3 = setting((-1e4, -1e4, -1e4), "The geofence's lowest corner.", "m")
    fence_max: Vector3 = setting((1e4, 1e4, 1e4), "The geofence's highest corner.", "m")
    radius: float = setting(0.3, "How far the vehicle's centre keeps from any obstacle.", "m", ge=0, le=100)
    margin: float = setting(
        1.0, "Factor on the margin that plans keep from limits and obstacles, for the model's errors.", ge=0, le=10
    )
    land_after: float = setting(5.0, "Land after this long outside the fence, or without a valid plan.", "s", gt=0)
    landing_speed: float = setting(0.5, "Rate of descent when landing.", "m/s", gt=0, le=3)
    takeoff_height: float = setting(1.0, "How far the takeoff service climbs.", "m", ge=0.1, le=100)
    ground: float = setting(0.0, "A vehicle that starts at rest at this height is on the ground.", "m")

    @model_validator(mode="after")
    def _check_fence(self) -> "SafetySettings":
        if not all(low < high for low, high in zip(self.fence_min, self.fence_max, strict=True)):
            raise ValueError("fence_min must be below fence_max on every axis")
        return self

    def fences_in(self, points: Array) -> bool:
        return bool(((points >= self.fence_min) & (points <= self.fence_max)).all())

    def is_outside(self, position: Sequence[float]) -> bool:
        return not all(a <= value <= b for a, value, b in zip(self.fence_min, position, self.fence_max, strict=True))

    def nearest_inside(self, position: Sequence[float]) -> Array:
        margin = np.minimum(_FENCE_MARGIN, np.subtract(self.fence_max, self.fence_min) / 2)
        return np.clip(position, self.fence_min + margin, self.fence_max - margin)
