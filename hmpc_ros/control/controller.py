"""The controller: one command for each state, whatever goes wrong."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.compensation import Compensator
from hmpc_ros.control.cruise import Cruise
from hmpc_ros.control.feasibility.pacer import Pacer
from hmpc_ros.control.feasibility.warner import Warner
from hmpc_ros.control.feedforward import Feedforward
from hmpc_ros.control.gentleness import Gentleness
from hmpc_ros.control.gusts import Gusts
from hmpc_ros.control.lookout import Lookout
from hmpc_ros.control.margin import Margin
from hmpc_ros.control.mission import Mission, Mode, Start
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.control.observer import Observer
from hmpc_ros.control.obstacles.known import KnownObstacles
from hmpc_ros.control.probe import Probe
from hmpc_ros.control.references import Path
from hmpc_ros.control.rota import ALERT, Duty, Rota
from hmpc_ros.control.rotor_guard import RotorGuard
from hmpc_ros.control.rotor_loss import RotorLoss
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.setpoints import Setpoints
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.takeoff import ThrustRamp
from hmpc_ros.control.task_parameters import TaskParameters
from hmpc_ros.control.touchdown import Touchdown
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.rehearsal import rehearse
from hmpc_ros.sensing.contact import Contact
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.sensing.freedom import MAX_HINDSIGHT, Freedom
from hmpc_ros.sensing.screen import StateScreen, Verdict
from hmpc_ros.sensing.wander import Wander
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.multirotor import with_rotors

MAX_COAST = 0.5  # s that a plan is played out for without a state
_FAILURES_BEFORE_NOMINAL = 3
_ARRIVED = 0.05  # m
_NUDGE_PERIOD, _MAX_NUDGES = 0.2, 10  # s; and for each reference, since a goal may be out of reach
_HISTORY = 1200  # states: over a second at the highest rate
_PERIOD_GAIN, _MAX_PERIODS = 0.1, 5  # of the filter on the measured period; a gap of more periods is a dropout
_BATCHING = 1200.0  # states that are sensed at once for each second of the period, which they then take a fifth of
_MARGIN_TURNS = 0.24, 0.06  # s between them in a cruise; and while the margin widens steeply
_MODEL_SPACING = 0.25  # s between the earlier models that are kept
_BEFORE_CONTACT = 0.5  # s before its first sign, when a model had learned nothing from the ground


class Controller:
    """Call `command` for each state, send what it returns, and then call `review`.

    All that need not come between a state and its command is in `review`. While the vehicle cruises, most of that is
    done for several states at once.
    """

    def __init__(self, planner: Planner, model: Model, settings: SafetySettings, start: Start = "unknown") -> None:
        self.planner, self.system, self._settings = planner, planner.problem.system, settings
        system = self.system
        self.screen, self.freedom = StateScreen(system, settings.max_jump), Freedom(system)
        self.mission = Mission(system, settings, start, planner.surroundings)
        self.mission.look_again = self._situation
        self.supervisor = self.mission  # its name in release 0.1
        self.obstacles = KnownObstacles(planner.surroundings)
        self._contact = Contact(system.airframe) if system.airframe else None
        self._probe = Probe(system) if system.airframe else None
        self._wander = Wander(system.airframe) if system.airframe else None
        self._history = History(system.state_size, len(system.controls), _HISTORY)
        self.guard, self.gentleness = ModelGuard(model, self._history), Gentleness(planner, settings.reach)
        rotors = with_rotors(system) if planner.problem.is_usual_cost else None
        self._rotors = RotorGuard(rotors, planner, self.gentleness, self._history) if rotors else None
        self.margin, self.observer = Margin(planner, self.guard, settings.margin), Observer(self.guard)
        self._gusts: Gusts | None = None
        self.task_parameters = TaskParameters(planner)
        self._pacer = Pacer(planner, settings, self.mission, self.guard, self._history)
        self.warner = Warner(self.mission.goal, planner.surroundings, settings.radius)
        self._earlier_models = deque([(-math.inf, model)], maxlen=round(MAX_HINDSIGHT / _MODEL_SPACING))
        self._compensator = Compensator(planner.problem)
        self._feedforward = Feedforward(planner) if system.airframe and planner.problem.is_usual_cost else None
        self._lookout = Lookout(planner, self.mission, settings)
        self._ramp: ThrustRamp | None = None
        self._touchdown: Touchdown | None = None
        self._zeros, self.last_command = np.zeros(len(system.controls)), system.rest_control()
        self.error = 0.0  # m from the reference
        self._wanted = [0.0, 0.0, 0.0]
        self._may_stall = not (system.airframe or system.linkage)
        self._period = planner.problem.period  # s, as measured
        self._nudged: tuple[Path | None, float, int] = (None, 0.0, 0)  # toward what, when, and how often
        self._failures = self._repeats = 0
        self._unreviewed, self._felt = False, -math.inf  # s, of the last state that `_contact` has had
        self._setpoints = Setpoints(planner, self.mission, self.screen, self.gentleness)
        self._unsensed: list[tuple[float, Array, Array]] = []  # times, states and commands
        self._cruise = Cruise(self.mission, self.freedom, planner.problem)
        self.is_hurried = False  # set it while the states are answered late, and the duties take longer turns
        self._is_thrifty = False  # for that reason, or in a cruise
        self._observed = -math.inf  # s
        self._margin_duty = Duty(self._review_margin, cruising=_MARGIN_TURNS[0])
        self._rota = Rota(
            [
                Duty(self._sense, cruising=min(max(_BATCHING * self._period**2, ALERT), 0.12)),
                Duty(self._review_mission, cruising=0.12, alert=0.0),
                Duty(self._review_model, cruising=0.24),
                Duty(self._review_air, cruising=0.04),
                Duty(self._review_gentleness, cruising=0.24),
                Duty(self._renew_feedforward, cruising=0.12),
                self._margin_duty,
                Duty(self._look_out, cruising=0.24),
            ]
        )
        planner.load(self._compensator.plannable(model))
        rehearse(system, planner.problem.inputs)

    @property
    def setpoint(self) -> Array:
        """m: where the reference is now."""
        return np.array(self._wanted)

    @property
    def rotor_loss(self) -> RotorLoss | None:
        """The rotor that has died, if one has."""
        return self._rotors.loss if self._rotors else None

    def track_gusts(self) -> None:
        """From now on, for a rotorcraft with a learned model."""
        self._gusts = Gusts(self.system, self._history) if self.system.airframe else None

    def command(self, time: float, state: Array, waited: float | None = None) -> Array | None:
        """The command that answers `state`, or None if there is to be none. It is finite, and zero or within limits.

        `waited` is the time since the last new state, by another clock than the stamps. It tells a frozen stamp from a
        repeated message. By default, each repeat counts as a period.
        """
        self.review()
        screen, mission = self.screen, self.mission
        verdict = screen.check(time, state)
        if verdict is Verdict.REPEATED:
            self._repeats += 1
            age = self._repeats * self._period if waited is None else waited
            # A vehicle in lock-step repeats its state until that is answered, which is after `arm`.
            if self.is_stale(age) or not (mission.awaits_state and mission.armed):
                return self._repeated(age)
        elif verdict is not Verdict.GOOD:
            self._sense(screen.time)
            mission.fault(screen.fault)
            if verdict is not Verdict.BREAK:
                return self._without_state(verdict, time)
        self._repeats = 0
        ramp = self._ramp if screen.elapsed <= MAX_COAST else None  # after a silence, the rotors may have stopped
        if verdict is Verdict.BREAK or (verdict is Verdict.GOOD and screen.elapsed > MAX_COAST):
            self._start_afresh()
        if shift := screen.take_shift():
            self._follow_frame(shift)
        if ramp and not self._ramp:  # a reset of the estimator does not take the thrust back
            self._ramp = ramp
            ramp.stand_at(screen.state, self._situation().velocity)
        if mission.awaits_state:
            self._start_afresh(keeps_contact=True)
            mission.begin(self._situation())
            if mission.awaits_state:
                return None
            self.obstacles.begin(screen.time)
        if mission.is_idle:
            self.last_command = self._zeros.copy()
        else:
            command = self._planned_command(screen.time)
            self.last_command = self._rotors.command(command) if self._rotors else command
        self._unreviewed = True
        return self.last_command

    def review(self) -> None:
        """Check the model and the mode against the last state, and prepare for the next one."""
        if not self._unreviewed:
            return
        self._unreviewed = False
        screen, time, command = self.screen, self.screen.time, self.last_command
        is_even = 0 < screen.elapsed < _MAX_PERIODS * self._period and not screen.bunching.is_expected
        if is_even:
            self._period += _PERIOD_GAIN * (screen.elapsed - self._period)
        screen.note_command(command, defer=True)
        self._history.append(time, screen.state, command)
        self._unsensed.append((time, screen.state, command))
        is_jolted = self._rotors is not None and self._rotors.note(time, screen.state, command, self.is_hurried)
        is_open = not self.obstacles.bodies.names
        if not (is_even and is_open and self._cruise.survives(self.error)):
            self._cruise.end()
        is_hurried = self.is_hurried and is_open and self.mission.in_flight and self.mission.is_clear_of_ground
        if self._failures == _FAILURES_BEFORE_NOMINAL and not self.mission.is_idle:
            self.guard.distrust()
        if is_jolted and (self._cruise.is_on or is_hurried):
            self._sense(time)
        if self._cruise.is_on or is_hurried or (is_even and self._period < 0.75 * ALERT):
            self._rota.take_turns(time, self._period, self._cruise.is_on or is_hurried)
        else:
            self._rota.do_all(time)
        self._is_thrifty = self._cruise.is_on or is_hurried
        if not self.mission.is_off and (path := self.mission.path) is not None:
            self._prepare(time, path)

    def offer(self, model: Model) -> str | None:
        """Plan with `model` from the next state on, or say why not."""
        self.review()
        network, inputs = model.network, self.planner.problem.inputs
        if network and (*network.inputs, "thrust") == inputs:  # a learner need not have been told cost.max_speed
            model = replace(model, network=network.ignoring("thrust", 1))
        elif network and network.inputs != inputs:
            return "its network has other inputs than learner.inputs"
        if self._rotors and self._rotors.is_on_trial:
            return "it may have learned from a rotor that has just died"
        if self.guard.restate(model):
            return None
        if refusal := self.guard.offer(model, self._is_thrifty):
            self.mission.fault(f"a model was refused: {refusal}")
            return refusal
        self.mission.note_new_model()
        if abs(self.screen.time - self._earlier_models[-1][0]) >= _MODEL_SPACING:
            self._earlier_models.append((self.screen.time, model))
        self.planner.load(self._compensator.plannable(model))
        return None

    def expect_period(self, factor: float) -> None:
        """From now on, the states that it gets are so many times as far apart."""
        self._period *= factor

    def is_stale(self, age: float) -> bool:
        """Whether the state after one that is `age` seconds old is overdue, so that it is time to `coast`."""
        return math.inf > age > self._settings.stale_after + self.planner.problem.period + 1e-9

    def coast(self, age: float) -> Array | None:
        """The command for when the last state is `age` seconds old. After MAX_COAST there is none, or zeros."""
        mission = self.mission
        silence = (self.screen.fault if self._repeats else "") or "the states have stopped"
        mission.fault(f"no state for {age:.2f} s" if age < MAX_COAST else silence)
        if mission.is_idle:
            return self._zeros.copy()
        if age >= MAX_COAST or mission.awaits_state:
            return None
        return self.last_command if mission.ramp else self._compensator.coasted(self.planner, age)

    def _repeated(self, age: float) -> Array | None:
        if self.is_stale(age):
            return self.coast(age)
        if self.mission.is_idle:
            return self._zeros.copy()
        return None if self.mission.awaits_state else self.last_command

    def _without_state(self, verdict: Verdict, time: float) -> Array | None:
        if verdict is Verdict.INVALID:
            self.planner.reset()
            if self.mission.mode is Mode.WAITING:
                self.mission.reason = self.screen.fault
        if verdict is Verdict.JUMPED:
            return self.coast(time - self.screen.stamp)
        return self._zeros.copy() if self.mission.is_idle else None

    def _start_afresh(self, keeps_contact: bool = False) -> None:
        self._sense(self.screen.time)
        self._cruise.end()
        self._felt = -math.inf if self._felt > self.screen.time else self._felt
        self.planner.reset()
        self._history.clear()
        self._compensator.clear()
        self.freedom.forget()
        if self._rotors:
            self._rotors.forget()
        if self._gusts:
            self._gusts.reset()
        self._ramp = None
        if self._contact and not keeps_contact:
            self._contact.clear()

    def _follow_frame(self, shift: FrameShift) -> None:
        self._start_afresh()
        self.obstacles.shift(shift)
        self.mission.shift(shift, self._situation())

    def _situation(self) -> Situation:
        screen, contact, freedom = self.screen, self._contact, self.freedom
        for stamp, state, _ in self._unsensed[:-1]:
            self._feel(stamp, state)
        self._feel(screen.time, screen.state)
        now = Situation(
            screen.time,
            screen.position,
            self.system.heading(screen.state),
            min(abs(screen.elapsed), MAX_COAST),
            unfree=freedom.reason,
            is_disengaged=freedom.engaged is False,
            has_answered=freedom.has_answered,
            seems_free=freedom.seems_free,
        )
        if contact is None:
            return now
        crash, rebound = contact.take_crash()
        return now._replace(
            velocity=tuple(contact.velocity),
            tilt=contact.tilt,
            resting=contact.resting,
            is_falling=contact.is_falling,
            crash=crash,
            rebound=rebound,
        )

    def _feel(self, time: float, state: Array) -> None:
        if self._contact and time > self._felt:
            self._contact.add(time, state)
            self._felt = time

    def _sense(self, time: float) -> None:
        """Go through the states that have come since the last turn."""
        if not self._unsensed:
            return
        screen, freedom = self.screen, self.freedom
        screen.catch_up()
        self._review_rotors(*self._unsensed[-1][:2])
        freedom.response.delay = self.guard.model.delay + self.gentleness.further_delay
        for stamp, state, command in self._unsensed:
            freedom.add(stamp, state, command)
            self._feel(stamp, state)
            if self._wander:
                self._wander.add(stamp, state, screen.is_seamless_at(stamp))
        self._unsensed.clear()
        is_drifting, is_on_trial = self._drift is not None, bool(self._rotors and self._rotors.watch.suspect)
        is_wary = self.margin.is_cramped or self.gentleness.is_timing
        is_busy = is_drifting or is_on_trial or is_wary or (self.warner.is_busy and not self.is_hurried)
        self._cruise.review(time, self.planner.setpoints, self._contact, is_busy)

    @property
    def _velocity(self) -> Sequence[float]:
        return self._contact.velocity if self._contact else (0.0, 0.0, 0.0)

    @property
    def _drift(self) -> Array | None:
        return self._wander.drift if self._wander else None

    def _review_mission(self, time: float) -> None:
        screen, mission = self.screen, self.mission
        self.obstacles.advance(time)
        mission.review(self._situation(), planned=not self._failures)
        if self.rotor_loss and mission.mode is Mode.FLYING:
            mission.fault(str(self.rotor_loss))
        self._review_ramp()
        if not mission.is_touching_down or (self.rotor_loss and self.rotor_loss.spins):  # no level attitude holds then
            self._touchdown = None
        elif self._touchdown is None:
            self._touchdown = Touchdown(self.system, self._model_before(time), screen.state)
        if screen.miswiring:
            mission.fault(screen.miswiring)
        if mission.is_idle:
            self.planner.reset()
            self.margin.reset()

    def _review_rotors(self, time: float, state: Array) -> None:
        if (rotors := self._rotors) is None:
            return
        screen, mission = self.screen, self.mission
        is_sound = mission.is_clear_of_ground and not screen.miswiring
        died = rotors.review(
            time, state, self.guard.model, max(self.freedom.since, screen.seamless_since) if is_sound else time
        )
        if (loss := rotors.loss) and died is not None:
            self._go_back(died)
            mission.damage = loss.name
            mission.fault(str(loss))
            self.warner.warnings.append(f"{str(loss).capitalize()}. Call the land service.")
        elif loss and loss.has_halted(time, self._history):
            mission.touch_down()

    def _go_back(self, time: float) -> None:
        """To the model in use at `time`. The learner goes back too, but it may be slow, or dead."""
        while len(self._earlier_models) > 1 and self._earlier_models[-1][0] > time:
            self._earlier_models.pop()
        self.guard.offer(self._earlier_models[-1][1])

    def _review_ramp(self) -> None:
        if not (self.mission.ramp and self._ramp and self._contact):
            self._ramp = None
        elif self.freedom.engaged is not False and (lead := self._ramp.lead(self._contact.velocity)) is not None:
            self.mission.lift_off(lead)
            self._ramp = None
        else:
            self._ramp.advance(
                self.screen.elapsed if 0 < self.screen.elapsed < MAX_COAST else 0.0, self.freedom.engaged
            )
            if self._ramp.trouble and self.mission.mode is Mode.TAKING_OFF:
                self.mission.reason = self._ramp.trouble

    def _review_model(self, time: float) -> None:
        guard, freedom = self.guard, self.freedom
        was_free, guard.free_since = guard.free_since < math.inf, freedom.since if freedom.is_free else math.inf
        if was_free and not freedom.is_free:
            self._go_back(freedom.since)
        if self.mission.is_idle:
            return
        guard.review(time)
        if guard.doubting:
            self.mission.fault("the learned model predicts badly, so it is faded out")

    def _review_air(self, time: float) -> None:
        screen, freedom, guard = self.screen, self.freedom, self.guard
        is_steered = self.mission.is_clear_of_ground and freedom.is_free
        elapsed, self._observed = time - self._observed, time
        self.observer.review(elapsed, screen.state, self.last_command, self.margin.covered if is_steered else 1)
        if self._gusts:
            is_sound = is_steered and not (freedom.is_doubted or guard.doubting or screen.miswiring)
            self._gusts.review(
                time, guard.model, guard.error, max(freedom.since, screen.seamless_since) if is_sound else time
            )

    @property
    def _has_goal(self) -> bool:
        return self.mission.reference is not None and not self.mission.is_off

    def _review_gentleness(self, time: float) -> None:
        if not self._has_goal:
            return
        mission, gentleness = self.mission, self.gentleness
        gentleness.is_wary = self.margin.is_cramped
        is_free = mission.is_airborne and not mission.is_idle
        gentleness.review(time, self.guard.model, self._history, self._velocity, is_free, self.freedom.is_free)
        # The observer would take a delay for a force.
        self.guard.further_delay = gentleness.further_delay if gentleness.is_wary else 0.0

    def _renew_feedforward(self, time: float) -> None:
        if self._feedforward is None or not self._has_goal:
            return
        if self.mission.is_clear_of_ground:
            self._feedforward.renew(self.planner.surroundings.time, self.guard.model)
        else:
            self._feedforward.clear()

    def _review_margin(self, time: float) -> None:
        if not self._has_goal:
            return
        mission, model = self.mission, self.guard.model
        if not mission.is_idle:
            lead = 0.0 if mission.ramp else model.delay + self.gentleness.further_delay + model.lag
            self.margin.review(time, lead, mission.is_airborne and self.freedom.is_free)
        self._margin_duty.cruising = _MARGIN_TURNS[self.margin.is_widening]
        self._pacer.review(time)

    def _look_out(self, time: float) -> None:
        if self._has_goal:
            self._lookout.review(time, self.screen.position, self._contact.tilt if self._contact else 0.0, self.error)
            self.warner.review(time, self.screen.position, self.guard.model, self._cruise.is_on)

    def _prepare(self, time: float, path: Path) -> None:
        """All of the next plan that does not depend on its state."""
        mission, compensator, trend = self.mission, self._compensator, None
        if self._feedforward:
            self._feedforward.fill(self.planner.surroundings.time + self._period)
        if mission.ramp or mission.is_idle:  # on the ground, the commands on their way move nothing
            compensator.clear()
        else:
            model, further = self._planning_model(), self.gentleness.further_delay
            if self._feedforward and model.delay + model.lag + further:
                trend = self._feedforward.trend()
            compensator.prepare_for(self._history, time + self._period, model, further, trend, self._is_thrifty)
        start = time + self._period + compensator.lead
        wanted = self._setpoints.prepare(path, start, self._period if self._is_thrifty else None)
        self._wanted, self.error = wanted, math.dist(self.screen.position, wanted)
        if self._may_stall:
            self._nudge(path)

    def _nudge(self, reference: Path) -> None:
        """At rest, a system that cannot move sideways, such as a car, has no slope toward a goal that is abeam."""
        last, count = self._nudged[1:] if self._nudged[0] is reference else (-math.inf, 0)
        is_due = self.error > _ARRIVED and count < _MAX_NUDGES and self.screen.time - last > _NUDGE_PERIOD
        if is_due and self.planner.leave_saddle(min(self.error, self._settings.reach)):
            self._nudged = reference, self.screen.time, count + 1

    def _planned_command(self, time: float) -> Array:
        screen, mission = self.screen, self.mission
        if mission.ramp and self._contact:
            from_idle = mission.ramp == "from idle"
            self._ramp = ramp = self._ramp or ThrustRamp(
                self.planner.problem, self.guard.model, from_idle, screen.state, self._contact.velocity
            )
            return ramp.command(self._plan(time, ramp.levelled(screen.state), ramp.model))
        command = self._plan(time, screen.state, self._planning_model())
        if self._probe is None:
            return command
        if self._touchdown and mission.is_touching_down:
            command = self._touchdown.command(command, screen.state)
        return self._probe.added_to(command, self.freedom, screen.elapsed)

    def _planning_model(self) -> Model:
        return self._gusts.added_to(self.observer.model) if self._gusts else self.observer.model

    def _model_before(self, contact: float) -> Model:
        earlier = (model for time, model in reversed(self._earlier_models) if time < contact - _BEFORE_CONTACT)
        return next(earlier, self.guard.model)

    def _plan(self, time: float, state: Array, model: Model) -> Array:
        state = self._compensator.predicted(state)
        self.planner.surroundings.time = time = time + self._compensator.lead
        setpoints = self._setpoints.of_plan(time, self._velocity, self._drift, self._cruise.is_on)
        model = self._compensator.plannable(model)
        for _ in range(2):  # a failure resets the planner, and a cold start often succeeds
            plan = self.planner.plan(state, setpoints, model, self.screen.elapsed)
            while self._rotors and self._rotors.rethinking:
                self._rotors.rethinking -= 1
                plan = self.planner.plan(state, setpoints, model, 0.0)
            if plan.outcome is not Outcome.FAILED:
                self._failures = 0
                return self._compensator.command(plan.first_control)
            self.mission.fault(plan.outcome.value)
        self._failures += 1
        return plan.first_control.copy()
