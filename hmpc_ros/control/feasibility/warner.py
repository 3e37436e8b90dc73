"""Checks the goal in force a little at each state, and tells the user of each fault once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hmpc_ros.control.course import Course
from hmpc_ros.control.feasibility.check import Check, sample_times
from hmpc_ros.control.goal import Goal, Source
from hmpc_ros.control.references import Reference
from hmpc_ros.control.routing.navigator import is_place
from hmpc_ros.control.streaming import MovingPoint
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.residuals.model import Model

_STREAM = 1.5  # s; goals that follow each other sooner than this are one stream
_SOONEST, _AGAIN = 0.2, 2.0  # s between two checks: of a stream; and of one goal, as the model and the obstacles change
_SELDOM, _SAME_THRUST = 15.0, 0.05  # s, in place of the second, in a cruise whose thrust has changed by less than this
_PIECES = 100  # after which a long check says what it has found so far
_LEISURE = 0.05  # s between the pieces of a check that is not the first


class Warner:
    """`trouble` is what is wrong with the rest of the goal. The caller takes `warnings`, and tells the user."""

    def __init__(self, goal: Goal, surroundings: Surroundings, radius: float) -> None:
        self._goal, self._surroundings, self._radius = goal, surroundings, radius
        self.trouble = ""
        self.warnings: list[str] = []
        self._said: set[str] = set()
        self._seen = self._checked = -1  # of `Goal.count`
        self._came = self._began = self._stepped = -math.inf
        self._steps: Iterator[None] | None = None
        self._check: Check | None = None
        self._subject: tuple[str, float | None] = "", None  # what it is called, and when it starts
        self._pause = self._thrust = 0.0  # s; and m/s², of the envelope that was last checked against
        self._is_routine = False

    @property
    def is_busy(self) -> bool:
        """Whether a check is under way that may well find something."""
        return self._steps is not None and not self._is_routine

    def review(self, time: float, position: Sequence[float], model: Model, is_cruising: bool = False) -> None:
        goal = self._goal
        if (
            goal.reference is None
            or isinstance(goal.reference, Course)
            or goal.source not in (Source.USER, Source.PROGRAMME)
        ):
            self.trouble, self._steps = "", None
            return
        if goal.count != self._seen:
            if not 0 <= time - self._came < _STREAM:
                self._said.clear()
            self._seen, self._came = goal.count, time
        is_new, waited = goal.count != self._checked, abs(time - self._began)
        is_as_strong = math.isclose(goal.envelope.thrust, self._thrust, rel_tol=_SAME_THRUST)
        again = _SELDOM if is_cruising and is_as_strong and not self.trouble else _AGAIN
        if waited >= _SOONEST if is_new else (waited >= again and not self._steps):
            if self._steps:
                self._report()
            self._checked, self._began, self._pause = goal.count, time, 0.0 if is_new else _LEISURE
            self._steps, self._thrust = self._examine(goal.reference, time, position, model), goal.envelope.thrust
            self._is_routine = is_as_strong and not is_new
        if self._steps and abs(time - self._stepped) >= self._pause:
            self._stepped = time
            if next(self._steps, True):
                self._steps = None

    def _examine(self, reference: Reference, time: float, position: Sequence[float], model: Model) -> Iterator[None]:
        goal = self._goal
        obstacles = (
            NO_OBSTACLES if is_place(reference) else self._surroundings.obstacles
        )  # the navigator tells of those
        self._check = check = Check(goal.envelope, model, obstacles, self._radius)
        if len(reference.points) == 1:
            self._subject = "streamed point" if isinstance(reference, MovingPoint) else "target", None
        else:
            self._subject = ("pattern", goal.pattern.start) if goal.pattern else ("trajectory", reference.start)
        for count, times in enumerate(sample_times(reference, time), start=1):
            yield
            check.add(times, reference.at(times), np.asarray(position))
            if count % _PIECES == 0:
                self._report()
        self._report()

    def _report(self) -> None:
        assert self._check is not None
        (name, start), findings = self._subject, self._check.findings
        clauses = {kind: finding.described(start) for kind, finding in findings.items()}
        self.trouble = f"the {name} {'; and '.join(clauses.values())}" if clauses else ""
        if news := [clause for kind, clause in clauses.items() if kind not in self._said]:
            self._said.update(clauses)
            said = f"The {name} {'; and '.join(news)}. It is followed as closely as the limits allow."
            self.warnings.append(said + self._advice() if name == "pattern" else said)

    def _advice(self) -> str:
        assert self._check is not None
        if "thrust" in self._check.findings:
            return " Lower pattern.speed, or raise pattern.size."
        remedies = self._check.remedies
        return f" To fly all of it, set {' '.join(remedies.values())}, or lower pattern.speed." if remedies else ""
