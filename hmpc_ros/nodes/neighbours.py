"""The controller listens to the `state` of each vehicle that `neighbours` names."""

import math

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.obstacles.neighbours import as_sightings
from hmpc_ros.control.obstacles.settings import MAX_LENGTH
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.inbox import take
from hmpc_ros.nodes.messages.states import state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.systems.rotations import rotated

_PERIOD = 0.035  # s between looks at them, on the states' clock
_SILENT, _REMINDING = 2.0, 10.0  # s before a silence is warned of; and between warnings


class Neighbours:
    def __init__(self, node: FlightNode, controller: Controller) -> None:
        self._node, self._controller, self._states = node, controller, state_messages(controller.system)
        names = {f"/{name.strip('/')}" for name in node.settings.neighbours} - {node.get_namespace()}
        self._silences, self._looked = dict.fromkeys(sorted(names), 0.0), -math.inf
        qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        kind = self._states.message_type
        self._topics = {
            name: node.create_unserved_subscription(kind, f"{name.rstrip('/')}/state", qos) for name in self._silences
        }

    def update(self) -> None:
        """Once there is a state of our own."""
        controller, node = self._controller, self._node
        if not self._silences or (elapsed := abs(controller.screen.time - self._looked)) < _PERIOD:
            return
        self._looked = controller.screen.time
        latest = {name: letter.raw for name, topic in self._topics.items() if (letter := take(topic))}
        seen = {name: row for name, raw in latest.items() if (row := self._read(name, raw))}
        if seen:
            rows, radius, system = np.array(list(seen.values())), node.settings.safety.radius, controller.system
            sightings = as_sightings(list(seen), rows, radius, np.array(controller.screen.position), system.free_axes)
            controller.obstacles.sight_neighbours(sightings)
        for name, silence in self._silences.items():
            self._silences[name] = 0.0 if name in seen else silence + min(elapsed, _SILENT / 4)
            if self._silences[name] > _SILENT and node.due(f"silent {name}", _REMINDING):
                node.warn(
                    name, f"The neighbour {name} sends no state. It is avoided only where it was last, if at all."
                )

    def _read(self, name: str, raw: bytes) -> list[float] | None:
        system = self._controller.system
        try:
            stamp, state = self._states.read(raw)
            if not (self._states.is_usable(state) and np.abs(state).max() < MAX_LENGTH):
                raise HmpcError("It holds a NaN, a zero quaternion or a huge number.")
        except HmpcError as error:
            self._node.warn(name, f"A state of the neighbour {name} was dropped. {error}")
            return None
        body = system.airframe.to_rigid_body(state) if system.airframe else None
        velocity = np.full(3, np.nan) if body is None else rotated(body[3:7], body[7:10])
        return [stamp / NANOSECONDS, *system.locate(state), *velocity]
