"""The controller: one command for each state, whatever goes wrong."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.compensation import Compensator
from hmpc_ros.control.gentleness import Gentleness
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.control.references import Reference, Target
from hmpc_ros.control.supervisor import Mode, SafetySettings, Supervisor
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.screen import StateScreen, Verdict
from hmpc_ros.systems.goals import POSITION
from hmpc_ros.systems.history import History

MAX_COAST = 0.5  # s that a plan is played out for without a state
_FAILURES_BEFORE_NOMINAL = 3
_ARRIVED = 0.05  # m
_NUDGE_PERIOD, _MAX_NUDGES = 0.2, 10  # s; and for each reference, since a goal may be out of reach
_HISTORY = 1200  # states: over a second at the highest rate
_PERIOD_GAIN, _MAX_PERIODS = 0.1, 5  # of the filter on the measured period; a gap of more periods is a dropout
_SAMPLING_STEP = 2e-3  # s over which the sampled reference is taken as linear


class Controller:
    """Call `command` for each state, send what it returns, and then call `review`.

    All that need not come between a state and its command is in `review`.
    """

    def __init__(self, planner: Planner, model: Model, settings: SafetySettings) -> None:
        self.planner, self.system, self._settings = planner, planner.problem.system, settings
        self.screen = StateScreen(self.system, settings.max_jump)
        self.supervisor = Supervisor(settings, can_land=self.system.airframe is not None)
        self._history = History(self.system.state_size, len(self.system.controls), _HISTORY)
        self.guard = ModelGuard(model, self._history)
        self._compensator = Compensator(planner.problem)
        self._gentleness = Gentleness(planner, settings.reach)
        self._idle = np.clip(0.0, *self.system.limits)
        self.last_command = self.system.rest_control()
        self.error = 0.0  # m from the reference
        self.setpoint: Array = np.zeros(3)  # m, where the reference is now
        self._period = planner.problem.period  # s, as measured
        self._nudged: tuple[Reference | None, float, int] = (None, 0.0, 0)  # toward what, when, and how often
        self._failures = 0
        self._unreviewed = False
        self._sampled: tuple[Reference | None, float, Array, Array] = (None, 0.0, np.zeros(0), np.zeros(0))
        planner.load(self._compensator.plannable(model))

    def command(self, time: float, state: Array) -> Array | None:
        """The command that answers `state`, or None if there is to be none. It is always finite and within limits."""
        self.review()
        screen, supervisor = self.screen, self.supervisor
        verdict = screen.check(time, state)
        if verdict is not Verdict.GOOD:
            if verdict is Verdict.REPEATED:
                return None if supervisor.mode is Mode.WAITING else self.last_command
            supervisor.fault(screen.fault)
            if verdict is not Verdict.BREAK:
                return self._without_state(verdict, time)
        if verdict is Verdict.BREAK or screen.elapsed > MAX_COAST:
            self._start_afresh()
        if supervisor.mode is Mode.WAITING:
            self._start_afresh()
            supervisor.begin(screen.position, self.system.heading(screen.state))
            if not supervisor.armed:
                return None
        self.last_command = self._idle if supervisor.mode is Mode.STOPPED else self._planned_command(screen.time)
        self._unreviewed = True
        return self.last_command

    def review(self) -> None:
        """Check the model and the mode against the last state, and prepare for the next one."""
        if not self._unreviewed:
            return
        self._unreviewed = False
        screen, supervisor, time = self.screen, self.supervisor, self.screen.time
        if 0 < screen.elapsed < _MAX_PERIODS * self._period:
            self._period += _PERIOD_GAIN * (screen.elapsed - self._period)
        screen.note_command(self.last_command)
        if shift := screen.take_shift():
            self._start_afresh()
            supervisor.reference = Target(
                shift.moved(supervisor.reference.points[0]), supervisor.reference.heading + shift.turn
            )
        if screen.miswiring:
            supervisor.fault(screen.miswiring)
        self._history.append(time, screen.state, self.last_command)
        supervisor.review(time, screen.position, self.system.heading(screen.state), planned=not self._failures)
        if supervisor.reference is None or supervisor.mode is Mode.STOPPED:
            return
        self.guard.review(time)
        if self._failures == _FAILURES_BEFORE_NOMINAL:
            self.guard.distrust()
        if self.guard.doubting:
            supervisor.fault("the learned model predicts badly, so it is faded out")
        self._gentleness.review(time, self.guard.model, self._history, True)
        self._compensator.prepare_for(self._history, time + self._period, self.guard.model)
        self._sample(supervisor.reference, time + self._period + self._compensator.lead)
        self.error = math.dist(screen.position, self.setpoint)
        self._nudge(supervisor.reference)

    def _nudge(self, reference: Reference) -> None:
        """At rest, a system that cannot move sideways, such as a car, has no slope toward a goal that is abeam."""
        last, count = self._nudged[1:] if self._nudged[0] is reference else (-math.inf, 0)
        is_due = self.error > _ARRIVED and count < _MAX_NUDGES and self.screen.time - last > _NUDGE_PERIOD
        may_stall = is_due and not (self.system.airframe or self.system.linkage)
        if may_stall and self.planner.leave_saddle(min(self.error, self._settings.reach)):
            self._nudged = reference, self.screen.time, count + 1

    def offer(self, model: Model) -> str | None:
        """Plan with `model` from the next state on, or say why not."""
        self.review()
        network = model.network
        if network and network.inputs != self.planner.problem.inputs:
            return "its network has other inputs than learner.inputs"
        if refusal := self.guard.offer(model):
            self.supervisor.fault(f"a model was refused: {refusal}")
            return refusal
        self.planner.load(self._compensator.plannable(model))
        return None

    def is_stale(self, age: float) -> bool:
        """Whether the state after one that is `age` seconds old is overdue, so that it is time to `coast`."""
        return math.inf > age > self._settings.stale_after + self.planner.problem.period + 1e-9

    def coast(self, age: float) -> Array | None:
        """The command for when the last state is `age` seconds old. After MAX_COAST there is none."""
        self.supervisor.fault(f"no state for {age:.2f} s" if age < MAX_COAST else "the states have stopped")
        if age >= MAX_COAST or self.supervisor.mode in (Mode.WAITING, Mode.STOPPED):
            return None
        return self._compensator.coasted(self.planner, age)

    def _without_state(self, verdict: Verdict, time: float) -> Array | None:
        if verdict is Verdict.JUMPED:
            return self.coast(time - self.screen.time)
        if verdict is Verdict.INVALID:
            self.planner.reset()
        return None

    def _start_afresh(self) -> None:
        self.planner.reset()
        self._history.clear()
        self._compensator.clear()

    def _planned_command(self, time: float) -> Array:
        state = self._compensator.predicted(self.screen.state)
        setpoints = self._setpoints(time + self._compensator.lead)
        model = self._compensator.plannable(self.guard.model)
        for _ in range(2):  # a failure resets the planner, and a cold start often succeeds
            plan = self.planner.plan(state, setpoints, model, self.screen.elapsed)
            if plan.outcome is not Outcome.FAILED:
                self._failures = 0
                return self._compensator.command(plan.first_control)
            self.supervisor.fault(plan.outcome.value)
        self._failures += 1
        return plan.first_control.copy()

    def _sample(self, reference: Reference, time: float) -> None:
        """Sample the reference for the expected time, with its rate, so that the real time needs one multiply-add."""
        nodes = time + self.planner.problem.times
        values = reference.at(np.concatenate([nodes, nodes + _SAMPLING_STEP, [self.screen.time]]))
        setpoints, later = values[: len(nodes)], values[len(nodes) : -1]
        self._sampled = reference, time, setpoints, (later - setpoints) / _SAMPLING_STEP
        self.setpoint = np.where(self.system.free_axes, values[-1, POSITION], self.screen.position)

    def _setpoints(self, time: float) -> Array:
        reference = self.supervisor.reference
        assert reference is not None
        if reference is not self._sampled[0] or abs(time - self._sampled[1]) > _SAMPLING_STEP:
            self._sample(reference, time)
        _, expected, setpoints, rates = self._sampled
        return self._gentleness.drawn_in(setpoints + (time - expected) * rates, self.setpoint - self.screen.position)
