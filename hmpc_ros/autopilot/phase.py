"""Who flies the vehicle, and what a user can ask about that."""

from enum import Enum
from typing import Literal

Order = Literal["takeoff", "arm", "land"]
COME_DOWN = "The vehicle has come down. Wait until it is disarmed, and call takeoff."


class Phase(Enum):
    STANDING_BY = "standing by"
    STARTING = "taking control"
    ENGAGED = "in control"
    LEAVING = "giving up control"
    LANDING = "the autopilot is landing"
