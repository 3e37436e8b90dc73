"""The flight's mode, and the rules for changing it."""

import math
from collections.abc import Sequence
from enum import Enum

import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import MAX_DISTANCE, Reference, Target, Trajectory, Waypoints
from hmpc_ros.errors import HmpcError
from hmpc_ros.schema import Section, Vector3, setting

_RECOVERY = 1.0  # s without a fault, after which a degraded flight is a normal one again
_CONTACT = 1.0  # s without sinking, after which a landing vehicle is taken to stand on something
_FENCE_MARGIN = 0.3  # m inside the fence that a stray vehicle returns to
_TOUCHDOWN, _BELOW_GROUND = 0.03, 0.1  # m above the stated ground at which a landing ends; m under it that disprove it
_OVERSHOOT = 100.0  # m that a descent goes on below the stated ground, in case that is wrong
_STILL, _HELD_UP = 0.05, 0.3  # m that a vehicle in contact moves at most; m that its reference has sunk on below it


class SafetySettings(Section):
    wait_for_arm: bool = setting(False, "Send no command until the arm service is called.")
    reach: float = setting(1.0, "A reference further away than this is approached as if it were this far.", "m", gt=0)
    stale_after: float = setting(0.05, "Without a state for this long, play out the last plan.", "s", gt=0)
    max_jump: float = setting(0.5, "A state that is this far from the last one is doubted.", "m", gt=0)
    fence_min: Vector3 = setting((-1e4, -1e4, -1e4), "The geofence's lowest corner.", "m")
    fence_max: Vector3 = setting((1e4, 1e4, 1e4), "The geofence's highest corner.", "m")
    land_after: float = setting(5.0, "Land after this long outside the fence, or without a valid plan.", "s", gt=0)
    landing_speed: float = setting(0.5, "Rate of descent when landing.", "m/s", gt=0, le=3)
    ground: float = setting(0.0, "Height of the ground, where a landing stops the rotors.", "m")

    @model_validator(mode="after")
    def _check_fence(self) -> "SafetySettings":
        if not all(low < high for low, high in zip(self.fence_min, self.fence_max, strict=True)):
            raise ValueError("fence_min must be below fence_max on every axis")
        return self

    def fences_in(self, points: Array) -> bool:
        return bool(((points >= self.fence_min) & (points <= self.fence_max)).all())


def refusal(goal: str, error: HmpcError) -> str:
    """What the user is told of a goal that comes in flight and cannot be taken. The flight goes on."""
    return f"Refused a {goal}, and kept the old one. {error}"


class Mode(Enum):
    WAITING = "waiting"
    FLYING = "flying"
    DEGRADED = "degraded"
    LANDING = "landing"
    STOPPED = "stopped"


class Supervisor:
    """Owns the mode and the reference in force. Times are those of the states."""

    def __init__(self, settings: SafetySettings, can_land: bool) -> None:
        self._settings, self._can_land = settings, can_land
        self.armed = not settings.wait_for_arm
        self.mode, self.reason = Mode.WAITING, "waiting for the first state"
        self.reference: Reference | None = None
        self._time = self._last_fault = 0.0
        self._position: Sequence[float] = (0.0, 0.0, 0.0)
        self._heading = 0.0
        self._trouble_since: dict[str, float] = {}
        self._touchdown_height = self._still_height = -math.inf

    @property
    def in_flight(self) -> bool:
        return self.mode in (Mode.FLYING, Mode.DEGRADED)

    @property
    def takes_orders(self) -> bool:
        return self.mode not in (Mode.LANDING, Mode.STOPPED)

    def begin(self, position: Sequence[float], heading: float) -> None:
        """A state has come while waiting."""
        self._position, self._heading = position, heading
        if not self.armed:
            self.reason = "waiting to be armed"
            return
        self.mode, self.reason = Mode.FLYING, ""
        self.reference = self.reference or Target(_within_range(position), heading)

    def follow(self, reference: Reference) -> None:
        if not self.takes_orders:
            raise HmpcError(f"The vehicle is {self.mode.value}. Call the arm service first.")
        if not self._settings.fences_in(reference.points):
            raise HmpcError("That leaves the geofence. Stay within safety.fence_min and safety.fence_max.")
        self.reference = reference

    def arm(self) -> None:
        """Start, or take over again after `land` or `stop`, by holding the present position."""
        self.armed = True
        if not self.takes_orders:
            self.mode, self.reason, self.reference = Mode.WAITING, "waiting for a state", None
            self._trouble_since.clear()

    def land(self, reason: str) -> None:
        if self.mode is Mode.WAITING or not self._can_land:
            self.stop(reason)
        elif self.in_flight:
            speed, ground, height = self._settings.landing_speed, self._settings.ground, self._position[2]
            # A vehicle that is below the stated ground proves it wrong. Then only contact ends the landing.
            self._touchdown_height = ground + _TOUCHDOWN if height > ground - _BELOW_GROUND else -math.inf
            drop = max(height - ground, 0) + _OVERSHOOT
            points = np.array(self._position) - np.outer([0, speed / 2, drop], [0, 0, 1])
            velocities = np.outer([0, speed, speed], [0, 0, -1])
            times = np.array([0, 1, 0.5 + drop / speed])
            descent = Waypoints(times, _within_range(points), velocities, np.zeros((3, 3)), np.full(3, self._heading))
            self.mode, self.reason, self.reference = Mode.LANDING, reason, Trajectory(descent, self._time)

    def stop(self, reason: str) -> None:
        self.mode, self.reason = Mode.STOPPED, reason

    def fault(self, reason: str) -> None:
        if self.in_flight:
            self.mode, self.reason, self._last_fault = Mode.DEGRADED, reason, self._time

    def review(self, time: float, position: Sequence[float], heading: float, planned: bool) -> None:
        """After each state. `planned` is whether the planner found a plan for it."""
        self._time, self._position, self._heading = time, position, heading
        if self.mode is Mode.LANDING and self._has_landed(position[2]):
            self.stop("landed")
        if not self.in_flight:
            return
        if self.mode is Mode.DEGRADED and abs(time - self._last_fault) > _RECOVERY:
            self.mode, self.reason = Mode.FLYING, ""
        self._escalate("the planner finds no plan", not planned)
        low, high = self._settings.fence_min, self._settings.fence_max
        outside = not all(a <= value <= b for a, value, b in zip(low, position, high, strict=True))
        if outside and "outside the geofence" not in self._trouble_since:
            margin = np.minimum(_FENCE_MARGIN, np.subtract(high, low) / 2)
            self.reference = Target(_within_range(np.clip(position, low + margin, high - margin)), heading)
        self._escalate("outside the geofence", outside)

    def _has_landed(self, height: float) -> bool:
        """On contact the reference goes on sinking, and the vehicle does not."""
        assert self.reference is not None
        still = abs(height - self._still_height) < _STILL
        self._still_height = self._still_height if still else height
        held_up = height - self.reference.at(np.array([self._time]))[0, 2] > _HELD_UP
        return self._lasts("contact", still and held_up, _CONTACT) or height < self._touchdown_height

    def _escalate(self, trouble: str, present: bool) -> None:
        if present:
            self.fault(trouble)
        if self._lasts(trouble, present, self._settings.land_after):
            self.land(trouble)

    def _lasts(self, trouble: str, present: bool, duration: float) -> bool:
        if not present:
            self._trouble_since.pop(trouble, None)
            return False
        return self._time - self._trouble_since.setdefault(trouble, self._time) >= duration


def _within_range(points: Sequence[float] | Array) -> Array:
    return np.clip(points, -MAX_DISTANCE, MAX_DISTANCE)
