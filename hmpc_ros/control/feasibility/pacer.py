"""Times a course from the motion that the vehicle has, once it flies.

That takes several steps. Meanwhile the vehicle flies an interim path, from which the timed one sets out a moment later.
"""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.course import Course, interim_of, with_interim
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.rounding import lengths
from hmpc_ros.control.feasibility.timing import effort, timing, within_margins
from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.control.references import Path, Reference, Trajectory, Waypoints
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.work import Work, advance
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.surroundings import SPEED, TILT
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import ACCELERATION, HEADING, POSITION, VELOCITY
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric

_RENEWAL = 1.0  # s between two envelopes, as the model changes
_ON_TRACK = 0.3, 1.0  # m and m/s from its path, within which a vehicle's motion is taken to be that path's
_BASELINE = 0.06  # s over which any other's acceleration is measured
_STARTED = 0.1  # m; a first point that is this near is where the vehicle is
_LOW = 0.2  # m above a standing vehicle, under which the first points of a course are left to the take-off
_SLICE = 0.2  # of each period, that the timing may take
_GAP = 0.5  # s between two states, after which an interim path is out of date
_BRAKING, _LEAST_STOP = 3.0, 0.6  # m/s² and s, of an interim path for a vehicle that is on no other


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
        self._time, self._position = -math.inf, np.zeros(3)  # s and m, of the latest state that the timing has seen
        self._timing: Work[None] | None = None
        self._subject: Course | None = None  # of the timing
        self._timed: Trajectory | None = None
        mission.goal.pace = self._paced
        self._has_margins = False
        self._renew(-_RENEWAL)

    def review(self, time: float) -> None:
        """After the margins are written."""
        self._renew(time)
        if self._has_margins:
            return
        self._has_margins, goal = True, self._mission.goal
        if isinstance(goal.reference, Course):
            goal.renew(time)

    def _renew(self, time: float) -> None:
        if abs(time - self._renewed) >= _RENEWAL and (model := self._guard.model) is not self._model:
            self._model, self._renewed = model, time
            self._mission.goal.envelope = Envelope.of(self._problem, self._safety, model)

    def _paced(self, course: Course) -> Reference:
        """Called as it is given, and then after each state until it returns a trajectory."""
        mission = self._mission
        if not (len(self._history) and self._has_margins):
            return course
        times, states, _ = self._history.since(self._history.since(math.inf)[0][0] - _BASELINE)
        elapsed, self._time = times[-1] - self._time, times[-1]
        self._position = self._problem.system.locate(states[-1])
        is_grounded = mission.mode is Mode.GROUNDED or mission.ramp
        is_free = mission.in_flight and mission.is_airborne and not (is_grounded or mission.is_approaching)
        present = mission.reference
        interim = interim_of(present) if isinstance(present, Course) and is_free and 0 <= elapsed < _GAP else None
        if interim is None:
            self._timing = None
            course = with_interim(course, None) if interim_of(course) else course
        if is_grounded:
            first = int((course.points[:, 2] > self._position[2] + _LOW).argmax())
            headings = None if course.headings is None else course.headings[first:]
            return Course(course.points[first:], headings) if first else course
        if not is_free:
            return course
        if course is present and interim:
            return self._advanced(course, elapsed) if elapsed else course
        effort(np.vstack([self._position, course.points]), mission.goal.envelope)  # refuses while the old goal stands
        # A timing that is under way goes on, or a stream of courses would never be flown.
        return with_interim(course, interim or self._interim(times, states))

    def _advanced(self, course: Course, elapsed: float) -> Reference:
        if self._timing is None:
            self._timing, self._subject, self._timed = self._time_it(course), course, None
        try:
            if advance(self._timing, _SLICE * min(elapsed, 2 * self._problem.period)):
                return course
        except HmpcError:
            if course is self._subject:
                self._timing = None
                raise
        self._timing = None
        if self._timed is None:
            return course
        return self._timed if course is self._subject else with_interim(course, self._timed)

    def _time_it(self, course: Course) -> Work[None]:
        system, period = self._problem.system, self._problem.period
        envelope = within_margins(self._mission.goal.envelope, self._margins[SPEED], self._margins[TILT])
        lead = effort(course.points, envelope) / _SLICE + period
        while True:
            began = self._time
            origin = course.at(np.array([start := began + lead]))[0]
            place, heading = np.where(system.free_axes, origin[POSITION], self._position), origin[HEADING]
            velocity, acceleration = origin[VELOCITY] * system.free_axes, origin[ACCELERATION] * system.free_axes
            points = np.vstack([place, np.where(system.free_axes, course.points, place)])
            if len(points) > 2 and lengths(points[1] - points[0]) < _STARTED:
                points[1] = points[0]
            headings = np.full(len(points), heading)
            if course.headings is not None and system.airframe and 2 in system.airframe.turning_axes:
                headings[1:] = course.headings
            waypoints = yield from timing(points, envelope, velocity, acceleration, headings)
            yield math.inf  # the next piece cannot be divided, so it has a step to itself
            if self._time <= start:
                break
            lead = 1.5 * (self._time - began)
        timed = Trajectory(waypoints, start)
        while self._time < start:
            yield math.inf
        self._timed = timed

    def _interim(self, times: Array, states: Array) -> Path:
        """The present path if the vehicle is on it, since that has no noise and leaves errors to be corrected.

        Or else a stop, from its measured motion.
        """
        system, path = self._problem.system, self._mission.path
        position, (earlier, velocity) = self._position, self._velocity(states[[0, -1]])[0]
        if path is not None and not isinstance(self._mission.reference, Course):
            setpoint = path.at(times[-1:])[0]
            errors = np.array([setpoint[POSITION] - position, setpoint[VELOCITY] - velocity])
            if (lengths(errors * system.free_axes) < _ON_TRACK).all():
                return path
        acceleration = (velocity - earlier) / max(times[-1] - times[0], _BASELINE)
        span = max(float(lengths(velocity)) / _BRAKING, _LEAST_STOP)
        end, rest = position + velocity * span / 2 + acceleration * span**2 / 12, np.zeros(3)
        motion = np.array([[position, end], [velocity, rest], [acceleration, rest]])
        headings = np.full(2, system.heading(states[-1]))
        return Trajectory(Waypoints(np.array([0, span]), motion[0], motion[1], motion[2], headings), times[-1])
