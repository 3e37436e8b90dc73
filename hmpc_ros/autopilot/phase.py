"""Who flies the vehicle, and what a user can ask about that."""

from enum import Enum
from typing import Literal

Order = Literal["takeoff", "arm", "land"]


class Phase(Enum):
    STANDING_BY = "standing by"
    STARTING = "taking control"
    ENGAGED = "in control"
    LEAVING = "giving up control"
    LANDING = "the autopilot is landing"
