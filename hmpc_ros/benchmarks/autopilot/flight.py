"""One flight of the figure-eight, by either controller, and its score."""

import math
from typing import NamedTuple

from hmpc_ros.benchmarks.autopilot.station import Station
from hmpc_ros.benchmarks.autopilot.track import Track, Tracking
from hmpc_ros.control.references import Path

BOOT_TIME = 60.0  # s within which a warm autopilot and the nodes must be ready to arm
CLIMB_TIME = 20.0  # s
_LANDING_TIME = 60.0  # s


class Flight(NamedTuple):
    tracking: Tracking | None = None  # None if the pattern never began
    stayed_up: bool = False  # through the pattern
    has_landed: bool = False
    real_time_factor: float = math.nan  # under 1 if the machine could not keep up
    at_limit: tuple[float, ...] = ()  # for each of our commands, its share of the pattern's time

    @classmethod
    def of(cls, track: Track, reference: Path, start: float, duration: float, has_landed: bool) -> "Flight":
        end = start + duration
        tracking = track.tracking(reference, start, end)
        return cls(tracking, track.stayed_up(start, end), has_landed, track.real_time_factor(start, end))

    @property
    def is_complete(self) -> bool:
        """Whether it went from the ground to the ground."""
        return self.stayed_up and self.has_landed


def landed(station: Station) -> bool:
    """Wait for the landing. A vehicle that is disarmed in the air has not landed."""
    return station.wait(_LANDING_TIME, lambda: not station.is_armed) and station.track.stands
