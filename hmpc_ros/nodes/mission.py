"""The target node's goals: the configured reference, and a user's last one again for a controller that restarted."""

import json
import math
from contextlib import suppress

import numpy as np
from geometry_msgs.msg import PoseStamped
from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros.control.patterns import Pattern
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.messages import goals as messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS

_RETRY = 0.25  # s


class Mission:
    """Goes by what the controller announces on `reference`, so it works whichever node starts or restarts first."""

    def __init__(self, node: FlightNode) -> None:
        self._node, self._settings = node, node.settings
        self._targets = node.create_publisher(PoseStamped, "target", 5)
        self._trajectories = node.create_publisher(MultiDOFJointTrajectory, "trajectory", 5)
        self._users_goal: messages.TrajectoryMessage | None = None
        self._pattern: Pattern | None = None
        self._piece = b""
        self._controller_has_none = False

    def note_reference(self, reference: messages.TrajectoryMessage) -> None:
        self._controller_has_none = reference.mark == messages.FIRST_HOLD
        if reference.mark not in (messages.FIRST_HOLD, messages.DEFAULT):
            self._users_goal = reference
        shape = self._settings.reference
        if self._pattern is None and shape != "goal" and shape != "hold":
            # A start that is still to come means: at the next update. In lock-step, time has waited for us.
            origin, start = reference.waypoints.positions[0].tolist(), math.inf
            with suppress(IndexError, ValueError, TypeError):  # a pattern that is under way says how it began
                *origin, start = map(float, json.loads(reference.names[1]))
            self._pattern = Pattern(shape, self._settings.pattern, self._node.model.system, np.array(origin), start)

    def update(self, time: float | None) -> None:
        """`time` is that of the latest state."""
        retry = (
            self._controller_has_none and self._trajectories.get_subscription_count() and self._node.due("goal", _RETRY)
        )
        if goal := self._users_goal:
            if retry:
                self._trajectories.publish(messages.trajectory_message(goal.waypoints, goal.stamp, [messages.RESTORED]))
        elif self._pattern and time is not None:
            if piece := self._pattern.piece_due(time):
                beginning = json.dumps([*self._pattern.origin.tolist(), self._pattern.start])
                self._piece = messages.trajectory_message(
                    piece[0], round(piece[1] * NANOSECONDS), [messages.DEFAULT, beginning]
                )
            if piece or retry:
                self._trajectories.publish(self._piece)
        elif retry and self._settings.reference == "goal":
            self._targets.publish(messages.target_message(self._settings.goal, 0.0, messages.DEFAULT_STAMP))
