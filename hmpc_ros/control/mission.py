"""The one state machine of a flight: its mode, its goal, and the path that the planner is given."""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.approach import Approach
from hmpc_ros.control.goal import Goal, Programme, Source
from hmpc_ros.control.ground import Ground, Sinking
from hmpc_ros.control.manoeuvres import Descent, Hold
from hmpc_ros.control.references import Path, Reference, Target
from hmpc_ros.control.routing.navigator import Navigator
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.situation import Situation
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System

_RECOVERY = 1.0  # s without a fault, after which a degraded flight is a normal one again
_CARRIED, _CARRYING = 0.3, 0.6  # m and m/s of a rise that is more than the wandering of an estimate
_SUNK, _CONTACT = 0.05, 0.4  # m that show a descent under way; s that it is then held up for, before it has landed
_HOP = 0.15  # m that a knock may throw an idling vehicle up
_TOUCHDOWN = 0.03  # m above safety.ground at which a landing ends, where there is no ground to touch
_BENEFIT_OF_DOUBT = 1.0  # s after lift-off, in which the vehicle has yet to show that it is free
_UNDOUBTED = 1.2  # s after which a vehicle is taken to have flown, if nothing has said otherwise
_OVERSPEED = 1.25  # times safety.landing_speed, up to which an impact is the landing that was asked for
_MAX_TAKEOFF_TILT = math.radians(30)
_DESCENT_SHARE = 0.7  # of cost.max_speed. To fall behind a faster descent would look like a contact.
_LEAST_CLIMB = 0.1  # m under an obstacle, without which a take-off is refused

Start = Literal["unknown", "airborne", "groundless"]  # what is known beforehand. Only a simulation is not unknown.


class Mode(Enum):
    WAITING = "waiting"
    GROUNDED = "on the ground"
    TAKING_OFF = "taking off"
    FLYING = "flying"
    DEGRADED = "degraded"
    LANDING = "landing"
    STOPPED = "stopped"
    CRASHED = "crashed"


class MissionRecord(NamedTuple):
    """All that a restarted controller needs in order to go on."""

    mode: Mode
    reason: str
    armed: bool
    source: Source
    reference: Reference | None  # not of a pattern, or of a descent
    pattern: tuple[Sequence[float], float, float] | None  # its origin, heading and start
    programme: Programme | None
    ground: float | None = None  # m


class Mission:
    """Times are those of the states. Call `begin` with a state while `awaits_state`, and `review` after every one."""

    def __init__(
        self,
        system: System,
        settings: SafetySettings,
        start: Start = "unknown",
        surroundings: Surroundings | None = None,
    ) -> None:
        self._settings, self._flies, self._start = settings, system.airframe is not None, start
        self.goal = Goal(system, settings)
        self.navigator = Navigator(system, settings, surroundings or Surroundings(1))
        self._news = self._trouble = ""  # the navigator's, as last told
        self.armed, self.awaits_state = not settings.wait_for_arm, True
        self.mode, self.reason = Mode.WAITING, "waiting for the first state"
        self.ramp: Literal["from idle", "from hover"] | None = None  # while the thrust is raised until lift-off
        self.is_aloft = False  # an autopilot says that the vehicle is in the air, and not under our control
        self.damage = ""  # that forbids another take-off
        self._now = Situation()
        self.look_again: Callable[[], Situation] = lambda: self._now  # in a cruise, the last review is some states old
        self._approach, self._ground, self._sinking = Approach(), Ground(settings.ground), Sinking()
        self._has_flown = self._starts_idle = self._is_adopted = False
        self._last_fault = self._lifted = self._clear_height = -math.inf
        self._since: dict[str, float] = {}

    @property
    def reference(self) -> Reference | None:
        """The goal in force."""
        return self.goal.reference

    @property
    def path(self) -> Path | None:
        """What to plan along: the goal, the gentle way to it, or the way round what lies between."""
        return self.reference and self._approach.path(self.navigator.path(self.reference))

    @property
    def is_approaching(self) -> bool:
        """Whether it is still on the gentle way to its goal."""
        return not self._approach.is_over(self._now.time)

    @property
    def in_flight(self) -> bool:
        return self.mode in (Mode.FLYING, Mode.DEGRADED)

    @property
    def is_off(self) -> bool:
        """`arm` and `takeoff` end this. So does a fall from what was taken for the ground, unless `stop` has come."""
        return self.mode in (Mode.STOPPED, Mode.CRASHED)

    @property
    def is_idle(self) -> bool:
        """Whether the command is zero."""
        return self.is_off or self.mode is Mode.GROUNDED

    @property
    def is_airborne(self) -> bool:
        """Whether the vehicle is taken to be free. Just after lift-off, it has yet to show that."""
        now = self._now
        has_lifted = 0 <= now.time - self._lifted < _BENEFIT_OF_DOUBT and not now.is_disengaged
        return (has_lifted or not now.unfree) and not self.ramp

    @property
    def is_clear_of_ground(self) -> bool:
        """Whether it can be steered: it is airborne, and has risen from where it lifted off."""
        now = self._now
        is_rising = now.position[2] < self._clear_height and 0 <= now.time - self._lifted < _BENEFIT_OF_DOUBT
        return self.is_airborne and not (self.is_idle or self.awaits_state or is_rising or self.is_touching_down)

    @property
    def is_touching_down(self) -> bool:
        """Whether a landing seems to have met the ground. It may yet turn out to be in the air."""
        return self.mode is Mode.LANDING and self._flies and self._sinking.is_stalled and not self._approach.anchor

    @property
    def takes_orders(self) -> bool:
        return not self.is_off and self.mode is not Mode.LANDING

    def lowest_goal(self, times: Array, path: Path, heights: Array) -> float:
        """m: the height that cost.min_height gives way to, where `path` has these `heights` at `times`."""
        if self._approach.is_held_under(self.goal.envelope.floor):  # the floor would throw it up
            return min(heights.tolist())
        return self.goal.lowest(times, path, heights)

    # Orders.

    def configure(self, programme: Programme) -> None:
        """It never displaces a goal that a user has sent, or a programme that is under way."""
        self.goal.programme = self.goal.programme or programme
        if self.goal.source is Source.FIRST_HOLD and isinstance(hold := self.reference, Hold) and self.takes_orders:
            self.goal.start_programme(hold.points[0].tolist(), hold.heading, self._now.time)

    def follow(self, reference: Reference, source: Source = Source.USER, is_checked: bool = False) -> None:
        """`is_checked` says that `goal.check` has passed it."""
        if not self.takes_orders:
            raise HmpcError(f"The vehicle is {self.mode.value}. Call the arm or the takeoff service first.")
        if not is_checked:
            self.goal.check(reference)
        self.goal.replace(reference, source)
        self._starts_idle = False

    def arm(self) -> None:
        """Start, or take over again after `land`, `stop` or a crash, by holding the present position."""
        self.armed, self._is_adopted = True, False
        if not self.takes_orders:
            self._wait(Mode.WAITING, "waiting for a state")
            self.goal.replace(None, Source.SAFETY)

    def takeoff(self) -> None:
        """Arm, climb by `takeoff_height`, and then start the programme."""
        if self.mode is Mode.TAKING_OFF and self.goal.source is Source.CLIMB:
            return
        self.check_takeoff()
        self.armed, self._starts_idle = True, not self.in_flight and self.ramp != "from hover"
        self._is_adopted = False
        self._wait(Mode.TAKING_OFF, "")
        self.goal.replace(None, Source.CLIMB)

    def check_takeoff(self) -> None:
        """Raises the reason for which `takeoff` would be refused."""
        now = self._now
        if not self._flies:
            raise HmpcError("This system does not fly. Call the arm service to start it.")
        if self.mode is Mode.LANDING or (
            (self.in_flight or (self.mode is Mode.TAKING_OFF and not self.ramp))
            and not now.unfree
            and (self._has_flown or now.resting is None)
        ):
            raise HmpcError(f"The vehicle is {self.mode.value}, and not on the ground. Send it a target, or call arm.")
        if self.damage:
            raise HmpcError(f"The vehicle cannot take off, since {self.damage}. Repair it, and restart the controller.")
        if now.tilt > _MAX_TAKEOFF_TILT:
            raise HmpcError(f"The vehicle is tilted by {math.degrees(now.tilt):.0f}°. Stand it upright first.")
        roof = (
            None if self.awaits_state and not now.time else self.navigator.headroom(now, self._settings.takeoff_height)
        )
        if roof and roof.distance < _LEAST_CLIMB:
            raise HmpcError(f'There is no room to climb under "{roof.name}". Move the vehicle, or lower safety.radius.')

    def land(self, reason: str) -> None:
        if self.is_off or self.mode is Mode.LANDING:
            return
        now, has_stood = self._now, self.mode is Mode.GROUNDED or self.ramp == "from idle"
        is_taken_up = has_stood and not self.awaits_state and now.position[2] > self._ground.height + _CARRIED
        if not is_taken_up and (has_stood or self.mode is Mode.WAITING or not self._flies or self._is_about_to_ramp()):
            self.stop(reason)
            return
        if self.in_flight:
            self._now = self.look_again()
        self._enter(Mode.LANDING, reason)
        self._descend()
        if is_taken_up and not now.is_disengaged:  # only the estimate may have risen, so the rotors wait for a fall
            self.stop(reason)
            self._ground.touch(now)

    def stop(self, reason: str) -> None:
        if self.mode is not Mode.CRASHED:
            self._enter(Mode.STOPPED, reason)
        self.awaits_state = self._starts_idle = False
        self._ground.settle()

    def fault(self, reason: str) -> None:
        if self.in_flight:
            self.mode, self.reason, self._last_fault = Mode.DEGRADED, reason, self._now.time

    # What the vehicle does.

    def begin(self, now: Situation) -> None:
        """A state has come after the start, a restart, `arm` or `takeoff`."""
        self._now = now
        if not self.armed:
            self.reason = "waiting to be armed"
            return None
        self.awaits_state, was, goal = False, self.mode, self.goal
        may_stand = self._flies and now.resting is not None and self._start == "unknown" and not self.is_aloft
        stands = may_stand and (was is Mode.GROUNDED or self._ground.is_at(now))
        self._start = "unknown" if self._start == "airborne" else self._start
        if now.crash:
            return self._enter(Mode.CRASHED, now.crash)
        is_left_below = may_stand and goal.height(now.time) > now.position[2] + _CARRIED
        if (stands or is_left_below) and self._is_adopted and self._settings.wait_for_arm:  # that flight is over
            self.armed, self._is_adopted = False, False
            goal.replace(None, Source.FIRST_HOLD)
            return self._wait(Mode.WAITING, "waiting to be armed")
        self._is_adopted = False
        if was is Mode.LANDING:
            return self.stop("landed") if stands else self._descend()
        if goal.source is Source.CLIMB and goal.reference is None:
            x, y, z = now.position
            top = min(z + self._settings.takeoff_height, max(self._settings.nearest_inside((x, y, math.inf))[2], z))
            if roof := self.navigator.headroom(now, top - z):
                top = z + roof.distance
                goal.refusals.append(f'The take-off climbs by only {top - z:.2f} m, since "{roof.name}" is above.')
            goal.reference = Hold((x, y, top), now.heading)
        elif goal.pattern:
            goal.renew(now.time)
        elif goal.is_unasked and goal.reference is None:
            goal.start_programme(now.position, now.heading, now.time)
        goal.reference = goal.reference or Hold(now.position, now.heading)

        if (may_stand or (goal.source is Source.CLIMB and not self.is_aloft)) and goal.is_above(
            now.position[2], now.time
        ):
            self._start_ramp(from_idle=stands or (self._starts_idle and now.resting is not None))
        elif stands:
            self._stand()
            self._ground.assume(now)
        else:
            self._enter(Mode.FLYING, "")
            if was not in (Mode.WAITING, Mode.GROUNDED) and self._flies:  # it has drifted while nobody flew it
                self._approach.set_out(now.here, goal.reference, now.time)
        self._starts_idle = False
        return None

    def review(self, now: Situation, planned: bool = True) -> None:
        """After each state. `planned` is whether the planner found a plan for it."""
        self._now = now
        if self.is_off and self._ground.is_disproved(now):
            self._fly_on()
        if not (self.awaits_state or self.is_off):
            self._review_mode(planned)
        self._navigate()

    def lift_off(self, lead: float) -> None:
        """The ramp has set the vehicle moving. A reference that is `lead` m above it keeps that thrust."""
        now, mode = self._now, Mode.FLYING if self._has_flown else Mode.TAKING_OFF
        assert self.reference is not None
        rise = self.reference.at(np.array([now.time]))[0, 2] - now.position[2]
        self._enter(mode, "")
        origin = Hold(np.add(now.position, (0, 0, min(lead, max(rise, 0) / 2))), now.heading)
        self._approach.set_out(origin, self.reference, now.time)
        self._approach.let_slide(now)
        self._lifted, self._clear_height = now.time, now.position[2] + _SUNK

    def touch_down(self) -> None:
        """There is a sure sign of the ground, so a landing ends at once."""
        if self.mode is Mode.LANDING:
            self.stop("landed")
            self._ground.touch(self._now)

    def note_new_model(self) -> None:
        self._approach.note_new_model(self._now)

    def shift(self, shift: FrameShift, now: Situation) -> None:
        """The estimator's frame has changed. What was wanted stays where it physically is."""
        self._now, self._ground.height = now, self._ground.height + float(shift.offset[2])
        self._ground.settle()
        self.goal.shift(shift)
        self.navigator.pause(now)
        if self.mode is Mode.LANDING:
            self._descend()
        elif self.path:
            self._approach.begin_again(now)

    # Restarts.

    def record(self) -> MissionRecord:
        goal, pattern = self.goal, self.goal.pattern
        reference = None if pattern or not self.takes_orders else goal.reference
        placed = None if pattern is None else (pattern.origin.tolist(), pattern.heading, pattern.start)
        return MissionRecord(
            self.mode, self.reason, self.armed, goal.source, reference, placed, goal.programme, self._ground.height
        )

    def resume(self, record: MissionRecord, is_adopted: bool = False) -> None:
        """`is_adopted` is whether somebody has started this controller anew, perhaps with other settings."""
        if record.reference and record.source is Source.USER and not self._settings.fences_in(record.reference.points):
            record = record._replace(reference=None, source=Source.SAFETY)
        self._is_adopted = is_adopted and record.mode not in (Mode.WAITING, Mode.LANDING)
        self._ground.height = self._settings.ground if record.ground is None else record.ground
        self.armed, self.goal.programme = record.armed, record.programme or self.goal.programme
        self.goal.replace(record.reference, record.source)
        if record.pattern:
            self.goal.start_pattern(*record.pattern)
        if record.mode is Mode.GROUNDED and isinstance(record.reference, Target):
            self.goal.decline(self._now.time)
        self._wait(record.mode, record.reason)
        self.awaits_state = not self.is_off
        self._start = "unknown" if self._start == "airborne" and record.mode is not Mode.WAITING else self._start

    def _review_mode(self, planned: bool) -> None:
        now = self._now
        if now.crash and not now.is_disengaged:
            self._review_crash()
        elif self.mode is Mode.LANDING:
            self._review_landing()
        else:
            self.goal.renew(now.time)
            if self.mode is Mode.GROUNDED or self.ramp:
                self._review_ground()
            else:
                self._review_flight(planned)

    def _navigate(self) -> None:
        now, navigator, approach = self._now, self.navigator, self._approach
        if self.reference is None or self.awaits_state or self.is_idle or approach.anchor:
            navigator.pause(now, self._ground.height if self.is_idle or self.ramp else None)
        else:
            was_under_way, was_diverting = navigator.is_under_way, navigator.is_diverting
            navigator.review(
                now, self.reference, self.goal.envelope, self._ground.height, not approach.is_over(now.time)
            )
            if navigator.is_under_way and not was_under_way:
                approach.divert(navigator.path(self.reference), now.time)
            if self.mode is Mode.LANDING and was_diverting != navigator.is_diverting:
                self._sinking = Sinking()
                if was_diverting:
                    self._descend()
        if (trouble := navigator.trouble) and trouble != self._trouble:
            self.goal.refusals.append(f"{trouble[0].upper()}{trouble[1:]}.")
        self._trouble, news = trouble, navigator.news
        if self.mode in (Mode.FLYING, Mode.TAKING_OFF) and self.reason in ("", self._news):
            self.reason = news
        elif self.mode is Mode.LANDING and news != self._news:
            self.reason = "; ".join(filter(None, (self.reason.removesuffix(f"; {self._news}"), news)))
        self._news = news

    def _enter(self, mode: Mode, reason: str, anchor: Hold | None = None) -> None:
        self.mode, self.reason, self.ramp = mode, reason, None
        self._approach.wait_at(anchor)
        self._has_flown &= not self.is_idle
        self._since.clear()

    def _wait(self, mode: Mode, reason: str) -> None:
        self._enter(mode, reason)
        self.awaits_state, self._has_flown = True, False
        self._ground.settle()

    def _is_about_to_ramp(self) -> bool:
        return self._starts_idle and self._now.resting is not None

    def _start_ramp(self, from_idle: bool) -> None:
        """One that may be in the air, under another controller, must get no less than its weight."""
        if self.damage and from_idle:
            self.stop(self.damage)
            return
        if self._has_flown:
            self._enter(Mode.DEGRADED, self._now.unfree, self._now.here)
        else:
            self._enter(Mode.TAKING_OFF, "", self._now.here)
        self.ramp = "from idle" if from_idle else "from hover"
        if from_idle:
            self._ground.height = self._now.position[2]

    def _fly_on(self) -> None:
        """What was taken for the ground has let the vehicle fall."""
        now, was_landing = self._now, isinstance(self.reference, Descent)
        self._enter(Mode.LANDING if was_landing else Mode.FLYING, "it had not reached the ground", now.here)
        self._has_flown = True

    def _stand(self) -> None:
        self._enter(Mode.GROUNDED, "call takeoff, or send a goal above it", self._now.here)
        self.goal.decline(self._now.time)

    def _review_crash(self) -> None:
        now, is_upright = self._now, self._now.tilt < _MAX_TAKEOFF_TILT
        if (
            self.mode is Mode.LANDING
            and is_upright
            and 0 < self._sinking.speed < _OVERSPEED * self._settings.landing_speed
        ):
            self.stop("landed")
        else:
            self._enter(Mode.CRASHED, now.crash)
        if is_upright:
            self._ground.touch(now)

    def _review_ground(self) -> None:
        """At idle, or during the ramp."""
        now, anchor = self._now, self._approach.anchor
        assert anchor is not None
        rise = now.position[2] - anchor.points[0, 2]
        is_carried = rise > _CARRIED and now.velocity[2] > _CARRYING
        has_fallen = now.is_falling and not -_SUNK < rise < _HOP  # it may have been taken up slowly
        is_wanted_up = self.goal.is_above(now.position[2], now.time)
        if self._ground.was_airborne(now) and not self.ramp:
            self._enter(Mode.FLYING, "")
        elif is_carried or (has_fallen and not self.ramp) or (self.ramp == "from hover" and not is_wanted_up):
            self._enter(Mode.FLYING, "", now.here)
        elif is_wanted_up and not self.ramp:
            self._start_ramp(from_idle=True)
        elif self.ramp and not is_wanted_up:
            self._stand()
        else:
            self._approach.stay_with(now)

    def _review_flight(self, planned: bool) -> None:
        now = self._now
        if self.mode is Mode.DEGRADED and abs(now.time - self._last_fault) > _RECOVERY:
            self.mode, self.reason = Mode.FLYING, ""
        if not self.is_airborne:
            return self._stand_by()
        if self._approach.anchor:
            self._take_over(self._approach.anchor)
        if not self.is_clear_of_ground:
            self._approach.let_slide(now)
        self._has_flown |= self._lasts("free", now.seems_free, 0.0 if now.has_answered else _UNDOUBTED)
        if self._approach.is_over(now.time) and (self.mode is Mode.TAKING_OFF or self.goal.source is Source.CLIMB):
            self._end_climb()
        self._escalate("the planner finds no plan", not planned)
        outside = self._settings.is_outside(now.position) and self.in_flight
        if outside and "outside the geofence" not in self._since:
            self.goal.replace(Hold(self._settings.nearest_inside(now.position), now.heading), Source.SAFETY)
        return self._escalate("outside the geofence", outside)

    def _stand_by(self) -> None:
        now, height = self._now, self._now.position[2]
        self.mode = Mode.FLYING if self.mode is Mode.TAKING_OFF else self.mode
        self.fault(now.unfree)
        self._since.clear()
        if self._flies:
            self._approach.stand_by(now)
        if not now.is_settled or now.is_disengaged:
            return
        is_at_ground = self._ground.is_at(now) and self._start != "groundless"
        if self.goal.is_above(height + _CARRIED * (self._has_flown and not is_at_ground), now.time):
            self._start_ramp(from_idle=False)
        elif is_at_ground:
            self._stand()

    def _take_over(self, anchor: Hold) -> None:
        now, goal = self._now, self.goal
        if not self._has_flown:  # another has flown it until now, so this is where our flight begins
            if goal.is_unasked:
                goal.start_programme(now.position, now.heading, now.time)
            elif goal.source is Source.SAFETY:
                goal.reference = now.here
        assert goal.reference is not None
        self._approach.set_out(anchor, goal.reference, now.time)

    def _end_climb(self) -> None:
        self.mode = Mode.FLYING if self.mode is Mode.TAKING_OFF else self.mode
        if self.goal.source is Source.CLIMB and isinstance(top := self.reference, Target):
            self.goal.start_programme(top.points[0].tolist(), top.heading, self._now.time)
            is_there = not self.navigator.is_under_way
            if self.reference and self.goal.source is Source.PROGRAMME and not self.goal.pattern and is_there:
                self._approach.set_out(top, self.reference, self._now.time)

    def _descend(self) -> None:
        now = self._now
        ahead = np.multiply(now.velocity, (1, 1, 0)) * Descent.braking_time(now.velocity) / 2
        place, velocity = now.position + ahead, now.velocity
        if self._settings.is_outside(place.tolist()):  # then it brakes as hard as it can
            place, velocity = np.array(now.position), (0.0, 0.0, 0.0)
        speed = min(self._settings.landing_speed, _DESCENT_SHARE * self.goal.envelope.speed)
        self.goal.replace(Descent(place, now.heading, speed, now.time, velocity), Source.SAFETY)
        self._approach.wait_at(None)
        self._sinking = Sinking()
        self._since.clear()

    def _review_landing(self) -> None:
        now, descent = self._now, self.reference
        assert isinstance(descent, Descent)
        if now.is_disengaged:
            return self._approach.wait_at(now.here)
        if self._approach.anchor or now.time < descent.start:  # it is ours again, or the clock has gone back
            return self._descend()
        if self.navigator.is_diverting:
            return None
        height, top = now.position[2], descent.top
        self._sinking.add(now, descent)
        # One that has not sunk at all may be in the air, under another controller.
        patience = _CONTACT if top - height > _SUNK or self._ground.is_at(now) else self._settings.land_after
        has_passed = self._start == "groundless" and height < self._ground.height + _TOUCHDOWN < top + _CARRIED
        if self._lasts("contact", self._sinking.is_held_up, patience) or has_passed:
            self.stop("landed")
            if not has_passed:
                self._ground.touch(now)
        return None

    def _escalate(self, trouble: str, present: bool) -> None:
        if present:
            self.fault(trouble)
        if self._lasts(trouble, present, self._settings.land_after):
            self.land(trouble)

    def _lasts(self, condition: str, present: bool, duration: float) -> bool:
        if not present:
            self._since.pop(condition, None)
            return False
        return self._now.time - self._since.setdefault(condition, self._now.time) >= duration
