"""A mission's goal: where it came from, and the pattern that renews it."""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.course import Course
from hmpc_ros.control.feasibility.check import where_and_when
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.manoeuvres import Hold, moved
from hmpc_ros.control.patterns import Pattern, PatternSettings, ReferenceName
from hmpc_ros.control.references import Path, Reference, Target, Trajectory
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.streaming import MovingPoint
from hmpc_ros.errors import HmpcError
from hmpc_ros.schema import Vector3
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System

_ABOVE = 0.05  # m; a goal that is no higher than this is no reason to take off
_GRAZE = 0.01  # m by which a curve may pass the fence between two points, as one that is sampled along it does
_SOON = np.array([0.0, 0.5])  # s from now


class Programme(NamedTuple):
    """The settings `reference`, `goal` and `pattern`: what to fly until a user says otherwise."""

    reference: ReferenceName
    goal: Vector3
    pattern: PatternSettings


class Source(Enum):
    FIRST_HOLD = "first hold"  # nobody has asked for anything yet
    PROGRAMME = "programme"
    USER = "user"
    SAFETY = "safety"  # a hold after `arm`, a return into the fence, or a descent
    CLIMB = "climb"  # of the takeoff service; the programme follows it


def refusal(goal: str, error: HmpcError) -> str:
    """What the user is told of a goal that comes in flight and cannot be taken. The flight goes on."""
    return f"Refused a {goal}, and kept the old one. {error}"


class Goal:
    def __init__(self, system: System, settings: SafetySettings) -> None:
        self._system, self._settings = system, settings
        self.programme: Programme | None = None
        self.reference: Reference | None = None
        self.source = Source.FIRST_HOLD
        self.pattern: Pattern | None = None
        self._declined = -math.inf  # m
        self._course_bottom = -math.inf  # m, the lowest of the waypoints, if the goal was given as a course
        self.refusals: list[str] = []  # for the caller to take, and tell the user
        self._refused: Pattern | None = None
        self.count = 0  # of the goals so far. It stays as a pattern goes on, a course is timed or the frame moves.
        # A controller replaces these two.
        self.envelope = Envelope()
        self.pace: Callable[[Course], Reference] = lambda course: course

    @property
    def is_unasked(self) -> bool:
        return self.source in (Source.FIRST_HOLD, Source.PROGRAMME)

    def check(self, reference: Reference) -> None:
        """Refuses one that leaves the fence, at a point or between two."""
        if reference is self.reference:
            return
        points, low, high = reference.points, np.array(self._settings.fence_min), np.array(self._settings.fence_max)
        if not self._settings.fences_in(points):
            given = reference.waypoints
            index = ((given.positions < low) | (given.positions > high)).any(axis=1).argmax()
            place, time = given.positions[index], given.times[index] if np.any(given.times[1:]) else None
        else:
            time = reference.first_exit(low - _GRAZE, high + _GRAZE) if isinstance(reference, Trajectory) else None
            if time is None:
                return
            place = reference.at(np.array([reference.start + time]))[0, :3]
        where = where_and_when(place, time)
        raise HmpcError(f"That leaves the geofence {where}. Stay within safety.fence_min and safety.fence_max.")

    def replace(self, reference: Reference | None, source: Source) -> None:
        bottom = float(reference.points[:, 2].min()) if isinstance(reference, Course) else -math.inf
        reference = self.pace(reference) if isinstance(reference, Course) else reference
        self.count += reference is not self.reference
        if not (reference and abs(reference.points[0, 2] - self._declined) < _ABOVE):  # the same may be sent again
            self._declined = -math.inf
        self.reference, self.source, self.pattern, self._course_bottom = reference, source, None, bottom

    def start_programme(self, position: Sequence[float], heading: float, time: float) -> None:
        """From here and now. Without a programme, hold."""
        programme, system = self.programme, self._system
        self.replace(Hold(position, heading), Source.FIRST_HOLD)
        if programme is None or programme.reference == "hold":
            return
        self.source = Source.PROGRAMME
        if programme.reference == "goal":
            self.reference = Target(system.locate(system.rest_state(programme.goal)))
        else:
            self.start_pattern(position, heading, time)
            self.renew(time)

    def start_pattern(self, origin: Sequence[float], heading: float, start: float) -> None:
        if (programme := self.programme) and programme.reference != "goal" and programme.reference != "hold":
            self.pattern = Pattern(
                programme.reference, programme.pattern, self._system, np.array(origin), start, heading
            )

    def renew(self, time: float) -> None:
        """Go on to the pattern's next piece, set out on a course, or stop at the end of a stream."""
        if isinstance(course := self.reference, Course):
            try:
                self.reference = self.pace(course)
            except HmpcError as error:
                self.reference = Target(course.points[0])
                self.refusals.append(f"The vehicle stays at the first waypoint. {error}")
        if isinstance(self.reference, MovingPoint) and self.reference.has_expired(time):
            self.reference = Target(self.reference.points[0], self.reference.heading)
        if self.pattern and (piece := self.pattern.piece_due(time)):
            try:
                self.check(trajectory := Trajectory(*piece))
                self.reference = trajectory
            except HmpcError as error:
                if self._refused is not self.pattern:
                    self._refused = self.pattern
                    self.refusals.append(refusal("trajectory", error))

    def is_above(self, height: float, time: float) -> bool:
        """Whether somebody wants the vehicle higher. A hold never does: on the ground, only the estimate moves."""
        if self.reference is None or self.source in (Source.FIRST_HOLD, Source.SAFETY):
            return False
        lowest = self.pattern.origin[2] if self.pattern else max(height, self._declined)
        return bool(self.reference.at(time + _SOON)[:, 2].max() > lowest + _ABOVE)

    def height(self, time: float) -> float:
        """In m. A climb that has yet to be placed is above any vehicle."""
        if self.pattern:
            return float(self.pattern.origin[2])
        if self.reference:
            return float(self.reference.at(np.array([time]))[0, 2])
        return math.inf if self.source is Source.CLIMB else -math.inf

    def lowest(self, times: Array, path: Path, heights: Array) -> float:
        """m: how low it asks the vehicle to go at `times`, when `path` leads there through `heights`.

        A low way to a higher goal does not count, and nor does a low goal while the way is still high.
        """
        asked = heights if path is self.reference or self.reference is None else self.reference.at(times)[:, 2]
        return max(min(heights.tolist()), min(asked.tolist()), self._course_bottom)

    def decline(self, time: float) -> None:
        """This goal is no reason to take off, and will not become one when the estimate sinks."""
        is_asked = self.source in (Source.USER, Source.PROGRAMME)
        self._declined = self.reference.at(np.array([time]))[0, 2] if self.reference and is_asked else -math.inf

    def shift(self, shift: FrameShift) -> None:
        self._declined += shift.offset[2]
        self._course_bottom += shift.offset[2]
        if isinstance(course := self.reference, Course):
            self.reference = course.moved(shift)
        else:
            self.reference = self.reference and moved(self.reference, shift)
        if self.pattern:
            self.pattern.origin, self.pattern.heading = (
                shift.moved(self.pattern.origin),
                self.pattern.heading + shift.turn,
            )
