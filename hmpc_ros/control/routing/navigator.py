"""Which goals need a way round, what is flown for them, and which work on that gets a share of each step."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.manoeuvres import Descent, Hold
from hmpc_ros.control.references import Path, Reference, Target
from hmpc_ros.control.routing import legs
from hmpc_ros.control.routing.diversion import Diversion
from hmpc_ros.control.routing.hindrance import Hindrance
from hmpc_ros.control.routing.pilot import Pilot
from hmpc_ros.control.routing.space import Blockage
from hmpc_ros.control.routing.survey import MOVED, Survey
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import CALL, Work, advance
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import POSITION

_SLICE, _LONGEST_PERIOD = 0.2, 0.05  # of each period that routing may take; s
_WATCH, _PACING = 0.2, 0.1  # s between looks at the way, and between changes of pace
_STREAM = 0.03  # s between looks, for targets that keep coming
_STEPS = -0.05, 0.5  # s from one state to the next. Beyond these, a route's times no longer say where the vehicle is.
_SMOOTHING = 0.1  # s, of a velocity that is taken from positions
_NO_POINTS = np.zeros((0, 3))


class Navigator:
    """After each state, call `review` if the vehicle is free to go, and `pause` if not."""

    def __init__(self, system: System, settings: SafetySettings, surroundings: Surroundings) -> None:
        self._system, self._surroundings = system, surroundings
        self._survey = Survey(system, settings, surroundings)
        self._hindrance = Hindrance(self._survey)
        self._pilot = Pilot(self._survey, self._hindrance)
        self._diversion = Diversion(self._survey, self._pilot, self._hindrance)
        self._reference: Reference | None = None
        self._watching: Work[None] | None = None
        self._pacing: Work[None] | None = None
        self._watched = self._paced = -math.inf  # s
        self._is_new = False

    @property
    def is_under_way(self) -> bool:
        return self._pilot.journey is not None

    @property
    def is_diverting(self) -> bool:
        """Whether a landing is on its way to a free place."""
        return self._pilot.site is not None

    @property
    def points(self) -> Array:
        """(n, 3) m along the way round, if there is one."""
        return self._pilot.journey.points if self._pilot.journey else _NO_POINTS

    @property
    def trouble(self) -> str:
        """Why the vehicle does not do as it was asked."""
        return self._hindrance.words or (self.news if self._pilot.journey and self._pilot.journey.is_short else "")

    @property
    def news(self) -> str:
        journey = self._pilot.journey
        return self._hindrance.words or (journey.outcome.value.format(journey.obstacle) if journey else "")

    def path(self, reference: Reference) -> Path:
        """What to fly for this goal."""
        if self._pilot.journey and isinstance(reference, Target) and (is_place(reference) or self.is_diverting):
            self._pilot.journey.route.heading = reference.heading
            return self._pilot.journey.route
        return reference

    def headroom(self, now: Situation, height: float) -> Blockage | None:
        """What stands in the way of a climb by `height`."""
        self._survey.now = now
        return self._survey.headroom(height)

    def pause(self, now: Situation, ground: float | None = None) -> None:
        """`ground` is the height at which the vehicle stands, if it does."""
        self._survey.now, self._survey.is_landing, self._reference = now, False, None
        self._drop()
        self._survey.forget_landing()
        if ground is not None:
            self._survey.stand_on(ground)

    def review(self, now: Situation, reference: Reference, envelope: Envelope, ground: float, is_joining: bool) -> None:
        """While `is_joining`, the vehicle is eased into the path, and no leg may begin."""
        survey, pilot = self._survey, self._pilot
        last, survey.now, survey.ground, pilot.is_joining = survey.now, now, ground, is_joining
        if not (len(self._surroundings.obstacles) or pilot.journey or self._hindrance.words):
            return
        if not _STEPS[0] < now.time - last.time < _STEPS[1]:
            self._drop()
        if self._system.airframe is None and now.elapsed:
            moved = np.subtract(now.position, last.position) - now.elapsed * np.array(last.velocity)
            survey.now = now._replace(velocity=tuple(last.velocity + moved / max(_SMOOTHING, now.elapsed)))
        survey.envelope = envelope
        if reference is not self._reference:
            self._take(reference)
        if journey := pilot.journey:
            journey.now, journey.envelope = survey.now, legs.gentled(envelope)
        allowance = _SLICE * min(now.elapsed, last.elapsed, _LONGEST_PERIOD) or CALL
        if self._watching is None and abs(now.time - self._watched) >= (_STREAM if self._is_new else _WATCH):
            self._watched, self._watching, self._is_new = now.time, self._watch(), False
        is_overdue = self._watching and abs(now.time - self._watched) > _WATCH  # a crowd must not crowd it out
        if journey and not (self._pacing or is_overdue) and abs(now.time - self._paced) >= _PACING:
            self._paced, self._pacing = now.time, pilot.pace(journey)
        if self._pacing:
            self._pacing = self._pacing if advance(self._pacing, allowance) else None
            allowance /= 2
        elif self._watching:
            self._watching = self._watching if advance(self._watching, allowance) else None
            allowance /= 2
        if pilot.planning and not advance(pilot.planning, allowance):
            pilot.planning = None
        if pilot.journey is None:
            self._surroundings.room = math.inf

    def _take(self, reference: Reference) -> None:
        old, self._reference, self._survey.is_landing = self._reference, reference, isinstance(reference, Descent)
        if old is not None and is_place(old) and is_place(reference):
            self._is_new |= math.dist(old.points[0], reference.points[0]) > MOVED
        elif old is None or type(old) is not type(reference) or isinstance(reference, Descent):
            words = self._hindrance.words if isinstance(old, Descent) and isinstance(reference, Descent) else ""
            self._drop()
            self._hindrance.words = words
            if not words:
                self._diversion.reset()

    def _drop(self) -> None:
        self._pilot.drop()
        self._hindrance.clear()
        self._watching = self._pacing = None
        self._watched, self._surroundings.room = -math.inf, math.inf

    def _watch(self) -> Work[None]:
        """What is looked at, a few times a second."""
        survey, pilot, reference = self._survey, self._pilot, self._reference
        assert reference is not None
        here = np.array(survey.now.position)
        aim = reference.at(np.array([survey.now.time]))[0, POSITION] if pilot.site is None else pilot.site
        aim = np.where(self._system.free_axes, aim, here)
        space = survey.space(aim)
        yield survey.effort
        if isinstance(reference, Descent):
            yield from self._diversion.watch(space, aim)
        elif not is_place(reference):
            yield from self._hindrance.watch_trajectory(space, aim)
        elif (yield from self._hindrance.is_stuck(pilot.journey, aim)):
            survey.be_wary()
            pilot.seek(survey.space(aim), aim, None)
        elif pilot.journey:
            yield from pilot.watch(pilot.journey, space, aim)
        elif blockage := (yield from space.blockage(here, aim)):
            pilot.seek(space, aim, blockage)


def is_place(reference: Reference) -> bool:
    """Whether any way there will do. Not so for a descent, a stream of points, or waypoints."""
    return type(reference) in (Target, Hold)
