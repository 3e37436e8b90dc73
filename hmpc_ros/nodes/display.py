"""The target node's `markers` and TF: keeps the latest of all that is drawn, and publishes frames of it."""

import time
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from geometry_msgs.msg import Vector3
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import MarkerArray

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Reference
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.drawing.picture import Picture, Sighting, Status
from hmpc_ros.nodes.inbox import Inbox, Letter
from hmpc_ros.nodes.launching.graph import CABLE_TOPIC, GHOST_TOPIC
from hmpc_ros.nodes.messages.states import state_messages
from hmpc_ros.nodes.messages.transforms import pose_broadcaster
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.onlooker import Onlooker
from hmpc_ros.nodes.weights_clients import MapClient

FRAME_PERIOD = 0.028  # s, at least, which is just over rviz2's 30 frames a second
_RECORDED_PERIOD = 0.39  # s, which is two of the node's looks while nobody watches
_WIPING = 1.0  # s for which each frame deletes all, once somebody new looks. Any one frame may be lost.
_SILENT = 2.0  # s without word from a node, after which its last is no longer shown


class Display:
    def __init__(self, node: FlightNode, inbox: Inbox) -> None:
        self._node, self._system = node, node.model.system
        settings, system = node.settings, node.model.system
        self._picture, self._states = Picture(settings, system), state_messages(system)
        self.onlooker, self.learned = Onlooker(node), MapClient(node)
        self._picture.show_map(self.learned.map)
        self.viewers, self._joined = 0, -np.inf
        self.is_live = False  # whether anybody takes the frames or TF
        self._publisher = node.create_publisher(MarkerArray, "markers", 1)
        self._broadcast = pose_broadcaster(node) if settings.plant == "sim" else None
        # A simulated vehicle is drawn where it will start, before it sends anything.
        self.vehicle: tuple[int, Array] | None = (
            (0, settings.sim.first_state(system)) if settings.plant == "sim" else None
        )
        self.command: Array = np.clip(0.0, *system.limits)
        self.force: Array = np.zeros(3)
        self.reference: Reference | None = None
        self._ghost: tuple[int, Array] | None = None
        self._status, self._status_heard, self._ghost_heard = Status(), np.inf, 0.0
        inbox.subscribe(self._states.message_type, GHOST_TOPIC, self._on_ghost, 1)
        self._cable: Array | None = None
        if settings.plant == "sim" and settings.sim.load.mass:
            inbox.subscribe(Vector3, CABLE_TOPIC, self._on_cable, 1)

    def show_reference(self, reference: Reference) -> None:
        self.reference = reference
        self._picture.show_reference(reference)

    def show_report(self, message: str, values: Mapping[str, str]) -> None:
        """The controller's diagnostic status."""
        mode, _, reason = message.partition(": ")
        dead = values.get("dead_rotor", "")
        self._status = Status(mode, reason, values.get("model_version", "0"), int(dead) if dead.isdecimal() else 0)
        self._status_heard = time.monotonic()

    def sighting(self, stamp: int, state: Array) -> Sighting:
        if self.reference is None:
            return Sighting(state, np.full(3, np.nan))
        wanted = self.reference.at(np.array([stamp / NANOSECONDS]))[0, :3]
        return Sighting(state, np.where(self._system.free_axes, wanted, self._system.locate(state)))

    def update(self, recording: bool) -> bytes | None:
        """Publish a frame, if one is due and somebody looks. Returns it if it is also one to record."""
        node = self._node
        if self.vehicle is None or not node.due("frame", FRAME_PERIOD):
            return None
        is_followed = self._broadcast is not None and self.vehicle[0] > 0 and self._broadcast(*self.vehicle)
        to_record = recording and self.vehicle[0] > 0 and node.due("recorded frame", _RECORDED_PERIOD)
        before, self.viewers = self.viewers, self._publisher.get_subscription_count()
        self.is_live = is_followed or self.viewers > 0
        if not (to_record or self.viewers):
            return None
        now = time.monotonic()
        if self.viewers > before:
            self._joined = now
        if now - self._joined < _WIPING:
            self._picture.wipe()
        if self.learned.update():
            self._picture.show_map(self.learned.map)
        ghost = self.sighting(*self._ghost) if self._ghost and now - self._ghost_heard < _SILENT else None
        status = self._status
        if now - self._status_heard > _SILENT:
            status = status._replace(mode="no controller", reason="it has stopped reporting")
        view = self.onlooker.view(*self.vehicle, self.command)
        vehicle = self.sighting(*self.vehicle)._replace(cable=self._cable)
        frame = self._picture.frame(vehicle, ghost, self.command, self.force, status, view)
        self._publisher.publish(frame)
        return frame if to_record else None

    def _on_cable(self, letter: Letter) -> None:
        message = deserialize_message(letter.raw, Vector3)
        self._cable = np.array([message.x, message.y, message.z])

    def _on_ghost(self, letter: Letter) -> None:
        with suppress(HmpcError):
            self._ghost, self._ghost_heard = self._states.read(letter.raw), time.monotonic()
