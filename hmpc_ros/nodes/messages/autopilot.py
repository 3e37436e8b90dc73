"""What the bridge to an autopilot tells the other nodes, and the services through which the controller asks it."""

import json
from typing import NamedTuple

from std_msgs.msg import String

from hmpc_ros.autopilot.phase import Phase
from hmpc_ros.autopilot.tuning import Tuning

STANDING_TOPIC, LANDED_TOPIC, BATTERY_TOPIC = "_autopilot", "landed", "battery"


def order_service(order: str) -> str:
    return f"_autopilot_{order}"


class Standing(NamedTuple):
    """One message, so that its parts are of one moment."""

    phase: Phase = Phase.STANDING_BY
    landed: bool | None = None  # None while the autopilot is not heard
    tuning: Tuning | None = None
    hindrance: str = "The mavlink node has not started."

    def message(self) -> String:
        return String(data=json.dumps(self._replace(phase=self.phase.value)))  # type: ignore[arg-type]

    @classmethod
    def read(cls, message: String) -> "Standing":
        phase, landed, tuning, hindrance = json.loads(message.data)
        return cls(Phase(phase), landed, tuning and Tuning(*tuning), hindrance)
