"""The controller's clearance from obstacles, and what it sends for the picture of its surroundings."""

import math

import numpy as np
from std_msgs.msg import Float64MultiArray

from hmpc_ros.arrays import Array
from hmpc_ros.control.controller import Controller
from hmpc_ros.control.obstacles.bodies import VELOCITY, Bodies
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.messages.outlook import KNOWN_TOPIC, OUTLOOK_TOPIC, Outlook, known_message, outlook_message
from hmpc_ros.planning.limits.surroundings import PLACE

_MEASURING = 0.035  # s on the states' clock; at 5 m/s, the least clearance is then right to a centimetre
_TELLING = 0.095  # s


class OutlookPublisher:
    def __init__(self, node: FlightNode, controller: Controller) -> None:
        self._node, self._controller = node, controller
        self._known = node.create_publisher(Float64MultiArray, KNOWN_TOPIC, LATCHED)
        self._publisher = node.create_publisher(Float64MultiArray, OUTLOOK_TOPIC, 1)
        self._told: Bodies | None = None
        self._measured = self._looked = -math.inf
        self.clearance = self.least_clearance = math.inf  # m from the centre to the nearest obstacle; and in flight

    def update(self, has_state: bool) -> None:
        controller, known = self._controller, self._controller.obstacles
        if not known.bodies.names:
            self.clearance = math.inf
        elif has_state and abs(known.time - self._measured) > _MEASURING:
            self._measured, self.clearance = known.time, known.clearance(np.array(controller.screen.position))
            if controller.mission.in_flight:
                self.least_clearance = min(self.least_clearance, self.clearance)
        if known.bodies is not self._told and self._node.due("known obstacles", _TELLING):
            self._told, rows = known.bodies, known.bodies.rows.copy()
            rows[:, VELOCITY] *= known.has_begun
            self._known.publish(known_message(rows))
        elif has_state and abs(known.time - self._looked) > _TELLING:
            self._looked = known.time
            if self._publisher.get_subscription_count():
                self._publisher.publish(outlook_message(self._look()))

    def _look(self) -> Outlook:
        controller, cost, planner = self._controller, self._node.settings.cost, self._controller.planner
        tube: Array = np.hstack([controller.system.locate(planner.states), planner.surroundings.margins[:, PLACE]])
        tilt = min(cost.max_tilt, math.degrees(planner.restraint.max_tilt))
        max_speed, max_tilt = (cost.max_speed, tilt) if cost.limit else (math.inf, math.inf)
        is_planning = controller.obstacles.has_begun and not controller.mission.is_idle
        route = controller.mission.navigator.points
        return Outlook(max_speed, max_tilt, controller.margin.size, tube if is_planning else tube[:0], route)
