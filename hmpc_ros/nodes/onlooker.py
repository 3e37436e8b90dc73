"""The target node's knowledge of the obstacles and the limits, which it has from the controller."""

import math

import numpy as np
from std_msgs.msg import Float64MultiArray

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import CENTRE, TIME, VELOCITY, Bodies
from hmpc_ros.logs.flights.scenery import Gauges
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.drawing.surroundings import View
from hmpc_ros.nodes.inbox import Inbox, Letter
from hmpc_ros.nodes.messages.outlook import KNOWN_TOPIC, NO_OUTLOOK, OUTLOOK_TOPIC, read_known, read_outlook
from hmpc_ros.nodes.messages.wire import NANOSECONDS

MAX_SHOWN = 150  # obstacles. rviz2 sets each up anew for each frame.
_BASELINE = 0.1  # s over which the speed of what has no twist is measured


class Onlooker:
    def __init__(self, node: FlightNode) -> None:
        self._system, self._radius = node.model.system, node.settings.safety.radius
        self._known, self._outlook = Bodies.of(node.settings.obstacles), NO_OUTLOOK
        self._known.rows[:, VELOCITY] = 0  # until the controller says when they set out
        self._earlier: tuple[float, Array, float] = (-math.inf, np.zeros(3), 0.0)  # a time, a position and a speed

    def listen(self, inbox: Inbox) -> None:
        inbox.subscribe(Float64MultiArray, KNOWN_TOPIC, self._on_known, LATCHED)
        inbox.subscribe(Float64MultiArray, OUTLOOK_TOPIC, self._on_outlook, 3)

    def view(self, stamp: int, state: Array, command: Array) -> View:
        time, position, outlook = stamp / NANOSECONDS, self._system.locate(state), self._outlook
        near = self._known.nearest(position, time, MAX_SHOWN)
        rows = near.rows.copy()
        rows[:, CENTRE], rows[:, TIME] = near.centres_at(time), time
        speed, tilt, effort = self._readings(time, state, command)
        limited = speed, outlook.max_speed, tilt, outlook.max_tilt, effort
        gauges = Gauges(*limited, self._known.clearance(position, time), self._radius, outlook.margin)
        return View(gauges, rows, len(self._known.rows), outlook.tube, outlook.route)

    def _readings(self, time: float, state: Array, command: Array) -> tuple[float, float, float]:
        system = self._system
        if system.airframe:
            body = system.airframe.to_rigid_body(state).tolist()
            tilt = math.degrees(2 * math.asin(min(math.hypot(*body[4:6]), 1.0)))
            return math.hypot(*body[7:10]), tilt, float(system.actuator_model.throttles(command).max())
        (then, there, speed), position = self._earlier, system.locate(state)
        if abs(time - then) >= _BASELINE:
            speed = math.dist(position, there) / abs(time - then)
            self._earlier = time, position, speed
        limits = np.where(command < 0, *system.limits)
        return speed, math.nan, float(np.divide(command, limits, out=0 * command, where=limits != 0).max())

    def _on_known(self, letter: Letter) -> None:
        self._known = read_known(letter.raw)

    def _on_outlook(self, letter: Letter) -> None:
        self._outlook = read_outlook(letter.raw)
