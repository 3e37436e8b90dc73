"""Times a course from the motion that the vehicle has, once it flies."""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.course import Course
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.rounding import lengths
from hmpc_ros.control.feasibility.timing import quickest, within_margins
from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.control.references import Reference, Trajectory
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.surroundings import SPEED, TILT
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import ACCELERATION, POSITION, VELOCITY
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric

_RENEWAL = 1.0  # s between two envelopes, as the model changes
_ON_TRACK = 0.3, 1.0  # m and m/s from its path, within which a vehicle's motion is taken to be that path's
_BASELINE = 0.06  # s over which any other's acceleration is measured
_STARTED = 0.1  # m; a first point that is this near is where the vehicle is
_LOW = 0.2  # m above a standing vehicle, under which the first points of a course are left to the take-off


class Pacer:
    """It also keeps the goal's envelope up with the learned model."""

    def __init__(
        self, planner: Planner, safety: SafetySettings, mission: Mission, guard: ModelGuard, history: History
    ) -> None:
        self._problem, self._safety, self._mission = planner.problem, safety, mission
        self._guard, self._history, self._margins = guard, history, planner.surroundings.margins[-1]
        system = planner.problem.system
        state, _ = system.symbols()
        self._velocity = Numeric([state], [system.path_motion(state, ca.SX.zeros(len(system.velocities)))[0]])
        self._model: Model | None = None
        self._renewed = -math.inf
        mission.goal.pace = self._paced
        self._has_margins = False
        self._renew(-_RENEWAL)

    def review(self, time: float) -> bool:
        """After the margins are written. Returns whether the goal has changed."""
        self._renew(time)
        if self._has_margins:
            return False
        self._has_margins, goal = True, self._mission.goal
        if is_course := isinstance(goal.reference, Course):
            goal.renew(time)
        return is_course

    def _renew(self, time: float) -> None:
        if abs(time - self._renewed) >= _RENEWAL and (model := self._guard.model) is not self._model:
            self._model, self._renewed = model, time
            self._mission.goal.envelope = Envelope.of(self._problem, self._safety, model)

    def _paced(self, course: Course) -> Reference:
        mission, system = self._mission, self._problem.system
        if not (len(self._history) and self._has_margins):
            return course
        times, states, _ = self._history.since(self._history.since(math.inf)[0][0] - _BASELINE)
        position = system.locate(states[-1])
        if mission.mode is Mode.GROUNDED or mission.ramp:
            first = int((course.points[:, 2] > position[2] + _LOW).argmax())
            headings = None if course.headings is None else course.headings[first:]
            return Course(course.points[first:], headings) if first else course
        if not (mission.in_flight and mission.is_airborne) or mission.is_approaching:
            return course
        start, heading = self._motion(times, states, position), system.heading(states[-1])
        points = np.vstack([start[0], np.where(system.free_axes, course.points, start[0])])
        headings = np.append(
            heading, np.full(len(course.points), heading) if course.headings is None else course.headings
        )
        if len(points) > 2 and lengths(points[1] - points[0]) < _STARTED:
            points[1] = points[0]
        if not system.airframe or 2 not in system.airframe.turning_axes:
            headings[:] = heading
        envelope = within_margins(mission.goal.envelope, self._margins[SPEED], self._margins[TILT])
        return Trajectory(quickest(points, envelope, start[1], start[2], headings), times[-1])

    def _motion(self, times: Array, states: Array, position: Array) -> Array:
        """Position, velocity and acceleration. The path's own have no noise, and leave its errors to be corrected."""
        velocities, free = self._velocity(states[[0, -1]])[0], self._problem.system.free_axes
        acceleration = (velocities[1] - velocities[0]) / max(times[-1] - times[0], _BASELINE)
        measured = np.array([position, velocities[1], acceleration])
        if (path := self._mission.path) is None or isinstance(self._mission.reference, Course):
            return measured
        setpoint = path.at(times[-1:])[0]
        planned = np.where(free, [setpoint[part] for part in (POSITION, VELOCITY, ACCELERATION)], measured)
        return planned if (lengths(planned - measured)[:2] < _ON_TRACK).all() else measured
