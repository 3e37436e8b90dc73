"""Who flies the vehicle. This alone arms, disarms, changes the mode and lets a command through.

Only `ask` arms, or asks for our mode. The one other way to control is to see somebody else switch into that mode, in
the air and with the controller ready. Whatever ends our control leaves the vehicle in one of the autopilot's own modes.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from hmpc_ros.autopilot.firmware.base import LONGEST_TIMEOUT, Firmware
from hmpc_ros.autopilot.phase import COME_DOWN, Order, Phase
from hmpc_ros.autopilot.telemetry import Status

STALE = 0.15  # s without a command, which leaves time to be holding by 0.2 s
_STALL = 0.05  # s between updates that show this process to have been held up, and perhaps the controller with it
_RESEND = 0.1  # s between requests that have no effect yet
_ANSWERING = 1.0  # s after which a request, or its answer, is taken to be lost
_PRIMING = 0.3  # s of commands before the autopilot is asked to obey them; and in which it reports a lift-off
_FIRST_THRUST = 1.5  # s after arming in which the controller must have begun its ramp
_CHECKING, _SWITCHING, _SPOOLING = 4.0, 2.0, 8.0  # s that each step of a request may take
_EXPLAINING = 0.4  # s after a refusal, in which the autopilot says why
_LIFTED = 0.15  # m; with thrust up, an autopilot takes itself to be flying while it still stands
_STREAM_MEMORY = 2.0  # s for which an autopilot may count our last command as a stream
_IDLE_PERIOD = 0.02  # s between the commands of our own, before a take-off
_UNHEARD, _BUSY = "The autopilot is not heard. Check the link.", "The autopilot is just taking over. Call again."


class Vehicle(Protocol):
    def steer(self, command: Sequence[float], now: float) -> None: ...
    def set_mode(self, mode: int) -> None: ...
    def arm(self) -> None: ...
    def disarm(self, force: bool) -> None: ...


class View(NamedTuple):
    """All that a decision goes by."""

    status: Status | None = None
    fault: str = ""  # why it cannot be flown at this moment
    objection: str = ""  # why we must not begin to
    unchecked: str = ""  # what is still to be found out about that
    height: float = 0.0  # m
    is_overturned: bool = False  # and at rest
    outage: float = LONGEST_TIMEOUT  # s without commands, after which its failsafe may have acted
    spool_time: float = 0.0  # s
    has_touched_down: bool = False  # in its own landing, although it may not say so yet


@dataclass
class Request:
    order: Order
    began: float
    step: Literal["check", "switch", "arm", "spool"] = "check"
    since: float = 0.0  # of that step
    refused: float | None = None  # when the autopilot did
    succeeded: bool | None = None  # None while it is under way
    reason: str = ""


class Authority:
    """Call `update` at least every 20 ms, and after each batch of messages."""

    def __init__(self, firmware: Firmware, vehicle: Vehicle, say: Callable[[str], None], was_engaged: bool = False):
        """`was_engaged` is whether a bridge before this one has died in control."""
        self._firmware, self._modes, self._vehicle, self._say = firmware, firmware.modes, vehicle, say
        self.phase, self.reason = Phase.STANDING_BY, ""
        self._view = View()
        self._request: Request | None = None
        self._from = self._modes.ours  # the mode that we are trying to leave. Any other is somebody else's choice
        self._choices: list[int] = []  # of a mode to leave it for, the best first
        self._unanswered: deque[tuple[float, int]] = deque(maxlen=round(_ANSWERING / _RESEND))  # when, and which
        self._is_ending = self._may_be_failing = self._has_thrust = False
        self._ground = -math.inf  # m, until the vehicle has lifted
        self._updated = self._excused = self._commanded = self._steered = self._sent = self._engaged = -math.inf
        if was_engaged:
            self._leave("the bridge was restarted", after_outage=True)

    def ask(self, order: Order, now: float) -> Request:
        """A user's order. The result is filled in by this call, or by a later `update`."""
        if self._request and self._request.order == order:
            return self._request
        request, status = Request(order, now, since=now), self._view.status
        if order == "land":
            self._land(request)
        elif self.phase is Phase.ENGAGED:
            request.succeeded = True
        elif self._request:
            _refuse(request, f"The {self._request.order} service is still at work. Wait for its reply.")
        elif status is None:
            _refuse(request, _UNHEARD)
        elif self.phase is Phase.LEAVING:
            _refuse(request, _BUSY)
        elif mismatch := _mismatch(order, status):
            _refuse(request, mismatch)
        elif order == "arm" and self._view.has_touched_down:
            _refuse(request, COME_DOWN)
        else:
            self._request, self._from = request, status.mode
            self._enter(Phase.STARTING, "")
        return request

    def command(self, command: Sequence[float], now: float) -> None:
        """From the controller. All zeros mean that its flight is over, or has not begun."""
        status, is_off = self._view.status, not any(command)
        if not is_off:
            self._commanded = now
        if self.phase is Phase.ENGAGED:
            if now - self._steered > self._view.outage:  # to go on could call it back from its failsafe
                self._leave("the commands were interrupted", after_outage=True)
            elif not is_off:
                self._has_thrust = True
                self._steer(command, now)
            elif self._ground == -math.inf:  # before lift-off, its ramp may begin again
                self._end()
        elif is_off or status is None or status.landed or self._view.fault or self._view.objection:
            return
        elif self._request and self._request.order == "arm" and self._request.step == "switch":
            self._steer(command, now)
        elif self._firmware.needs_stream and self.phase is not Phase.LEAVING and self._is_free_to_stream(status):
            self._steer(command, now)  # so that a pilot can hand over

    def refused(self, what: Literal["mode", "arming"], now: float) -> None:
        """The autopilot's answer. It does not say to which mode, but the answers come in order."""
        request = self._request
        if request and request.step == ("switch" if what == "mode" else "arm"):
            request.refused = request.refused or now
        elif self.phase is Phase.LEAVING and what == "mode" and self._take_unanswered(now) in self._choices[:1]:
            self._choices = [*self._choices[1:], self._choices[0]]
            self._sent = -math.inf if self._choices[0] != self._modes.hold else now

    def release(self, reason: str) -> None:
        """Before the bridge ends. Go on updating while the phase is LEAVING."""
        if self._request:
            self._give_up(self._request, f"It was called off: {reason}.")
        elif self.phase is Phase.ENGAGED:
            self._leave(reason)

    def update(self, view: View, now: float) -> None:
        before, self._view = self._view.status, view
        if now - self._updated > _STALL:
            self._excused = now + _STALL
        self._updated = now
        if self._request:
            self._start(self._request, now)
        elif self.phase is Phase.ENGAGED:
            self._supervise(now)
        elif self.phase is not Phase.LEAVING and view.status:
            self._stand_by(before, view.status, now)
        if self.phase is Phase.LEAVING and view.status:
            self._hand_back(view.status, now)

    def _stand_by(self, before: Status | None, status: Status, now: float) -> None:
        view, has_entered = self._view, status.mode == self._modes.ours and not (before and before.mode == status.mode)
        if self.phase is Phase.LANDING:
            if not status.armed or status.mode != self._modes.land:
                self._enter(Phase.STANDING_BY, self._whose(status))
            elif (status.landed or view.is_overturned) and self._is_due(now):
                self._vehicle.disarm(force=not status.landed)
        if not has_entered or status.landed:
            return
        is_switch = before is not None and not (before.in_failsafe or before.landed or status.in_failsafe)
        hindrance = view.fault or view.objection or ("" if self._is_commanded(now) else "the controller is not flying")
        if is_switch and not hindrance:
            self._engage("the pilot has handed over", now, ground=-math.inf)
        elif now - self._steered < _STREAM_MEMORY:  # it would follow the last of our commands
            self._leave(_cause(hindrance) or "nobody was seen to hand over")
        elif is_switch:
            self._say(f"The switch to {self._firmware.mode_name(status.mode)} is not taken as a handover: {hindrance}")

    def _start(self, request: Request, now: float) -> None:
        view, status, ours, waited = self._view, self._view.status, self._modes.ours, now - request.since
        if status is None:
            return self._give_up(request, _UNHEARD)
        if status.mode != ours and (status.mode != self._from or request.step in ("arm", "spool")):
            return self._give_up(request, f"It was called off: {self._whose(status)}.")
        if request.step == "check":
            if view.unchecked and waited < _CHECKING:
                return None
            if reason := view.unchecked or view.objection or view.fault or _mismatch(request.order, status):
                return self._give_up(request, reason)
            request.step, request.since, waited = "switch", now, 0.0
        if view.fault:
            return self._give_up(request, view.fault)
        if request.step != "spool" and (mismatch := _mismatch(request.order, status)):
            return self._give_up(request, mismatch)
        if request.step == "spool":
            self._idle(now, self._firmware.spool_thrust)
            return self._spool(request, status, now)
        if request.order == "takeoff" and (self._firmware.needs_stream or not status.armed):
            self._idle(now, 0.0)
        is_switching = request.step == "switch"
        if is_switching and status.mode == ours and (request.order == "takeoff" or self._is_commanded(now)):
            if request.order == "arm":
                return self._engage("the arm service was called", now, ground=-math.inf)
            request.step, request.since, request.refused = "arm", now, None
        elif not is_switching and status.armed and waited > _PRIMING:  # a pilot who armed it may just have lifted it
            request.step, request.since = "spool", now
        elif waited > _SWITCHING or (request.refused and now - request.refused > _EXPLAINING):
            action = f"enter {self._firmware.mode_name(ours)} mode" if is_switching else "arm"
            is_silent = request.order == "arm" and not self._is_commanded(now)
            self._give_up(
                request, "The controller sends no commands." if is_silent else f"The autopilot would not {action}."
            )
        elif not request.refused and waited > _PRIMING and self._is_due(now, _EXPLAINING):
            if not is_switching:
                self._vehicle.arm()
            elif request.order == "takeoff" or self._is_commanded(now):
                self._vehicle.set_mode(ours)
        return None

    def _spool(self, request: Request, status: Status, now: float) -> None:
        waited = now - request.since
        if not status.armed:
            self._give_up(request, "The autopilot has disarmed again.")
        elif waited >= self._view.spool_time and not (self._firmware.spool_thrust and status.landed):
            self._engage("the takeoff service was called", now, ground=self._view.height)
        elif waited > self._view.spool_time + _SPOOLING:
            self._give_up(request, "The motors did not spool up. Check the safety switch and the motor interlock.")

    def _supervise(self, now: float) -> None:
        view, status = self._view, self._view.status
        # The lowest so far, since the estimate may be reset downward.
        self._ground = -math.inf if view.height > self._ground + _LIFTED else min(self._ground, view.height)
        if status and (status.mode != self._modes.ours or not status.armed):
            if status.in_failsafe and status.armed:
                self._leave("the autopilot's failsafe has acted", after_outage=True)
            else:
                self._enter(Phase.STANDING_BY, self._whose(status))
        elif view.fault or status is None:
            self._leave(_cause(view.fault or _UNHEARD), after_outage=True)
        elif not self._has_thrust and now - self._engaged < _FIRST_THRUST:
            self._idle(now, self._firmware.spool_thrust)
        elif not self._is_commanded(now) and (now > self._excused or now - self._steered > view.outage):
            self._leave("the controller's commands have stopped")

    def _hand_back(self, status: Status, now: float) -> None:
        modes = self._modes
        # Its failsafe may have left it to the sticks of a radio that is not there.
        is_adrift = self._may_be_failing and status.in_failsafe and status.mode == modes.piloted_hold
        is_flown = self._from not in (modes.ours, modes.hold) and not status.landed  # it was only to be disarmed
        if not status.armed or is_flown or (status.mode != self._from and not (is_adrift and not status.has_radio)):
            is_landing = status.armed and status.mode == modes.land and modes.land in self._choices[:1]
            self._enter(Phase.LANDING if is_landing else Phase.STANDING_BY, f"{self.reason}; {self._whose(status)}")
        elif self._is_due(now):
            if not self._choices:
                holds = [modes.hold, *([modes.piloted_hold] if modes.piloted_hold and status.has_radio else [])]
                self._choices = [modes.land, *holds] if self._is_ending else [*holds, modes.land]
            if status.landed or (self._is_ending and self._view.is_overturned):
                self._vehicle.disarm(force=not status.landed)
            else:
                self._unanswered.append((now, self._choices[0]))
                self._vehicle.set_mode(self._choices[0])

    def _take_unanswered(self, now: float) -> int | None:
        while self._unanswered:
            asked, mode = self._unanswered.popleft()
            if now - asked < _ANSWERING:
                return mode
        return None

    def _land(self, request: Request) -> None:
        """For when the controller cannot, since it is not in control."""
        status, request.succeeded = self._view.status, True
        if self._request:
            self._give_up(self._request, "It was called off: the flight was ended.")
        if self.phase is Phase.ENGAGED:
            self._end()
        elif status is None:
            _refuse(request, _UNHEARD)
        elif self.phase is Phase.LEAVING:
            if not self._is_ending:
                _refuse(request, _BUSY)
        elif status.mode == self._modes.land and status.armed:
            self._enter(Phase.LANDING, "it was told to land")
        elif status.landed or status.mode == self._modes.hold:
            self._end(status.mode)
        else:
            mode = self._firmware.mode_name(status.mode)
            _refuse(request, f"The vehicle is in {mode}, and not ours to land. Call arm to take over first.")

    def _engage(self, reason: str, now: float, ground: float) -> None:
        if self._request:
            self._request.succeeded, self._request = True, None
        self._ground, self._has_thrust = ground, ground == -math.inf
        self._from, self._engaged, self._steered = self._modes.ours, now, now
        self._enter(Phase.ENGAGED, reason)

    def _give_up(self, request: Request, reason: str) -> None:
        """Undo what the request has done, or may yet do."""
        _refuse(request, reason)
        self._request, status = None, self._view.status
        would_obey = status and status.armed and status.mode == self._modes.ours
        if request.step == "arm" and status and not status.landed:
            self._leave("a pilot has lifted it")
        elif request.step in ("arm", "spool") and not (status and not status.armed):
            self._end(reason="the take-off has failed")
        elif request.step == "switch" and (request.order == "arm" or would_obey):
            self._leave("taking over has failed")
        else:
            if request.step != "check" and status and status.mode == self._modes.ours and not status.armed:
                self._vehicle.disarm(force=False)  # our request to arm may still be on its way
                if self._from != self._modes.ours:
                    self._vehicle.set_mode(self._from)  # a pilot could not arm it in ours
            self._enter(Phase.STANDING_BY, "")

    def _leave(self, reason: str, after_outage: bool = False) -> None:
        """For the autopilot's hold. A vehicle that has not lifted yet is better off landing."""
        self._from, self._choices, self._sent = self._modes.ours, [], -math.inf
        self._unanswered.clear()
        self._is_ending, self._may_be_failing = self.phase is Phase.ENGAGED and self._ground > -math.inf, after_outage
        self._enter(Phase.LEAVING, reason)

    def _end(self, mode: int | None = None, reason: str = "the flight is over") -> None:
        """The autopilot lands, which also checks the controller's guess of the ground."""
        self._leave(reason)
        self._from, self._is_ending = self._modes.ours if mode is None else mode, True

    def _enter(self, phase: Phase, reason: str) -> None:
        self.phase, self.reason = phase, reason

    def _whose(self, status: Status) -> str:
        return f"the autopilot is in {self._firmware.mode_name(status.mode)}" if status.armed else "it is disarmed"

    def _is_free_to_stream(self, status: Status) -> bool:
        """In our mode it would obey. And from a failsafe that began in our mode, a stream would call it back."""
        return status.mode != self._modes.ours and not status.in_failsafe

    def _is_commanded(self, now: float) -> bool:
        return now - self._commanded <= STALE

    def _is_due(self, now: float, period: float = _RESEND) -> bool:
        if now - self._sent < period:
            return False
        self._sent = now
        return True

    def _idle(self, now: float, thrust: float) -> None:
        """The only commands that are not the controller's. They are sent on the ground, and for a bounded time."""
        if now - self._steered >= _IDLE_PERIOD:
            self._steer((thrust, 0.0, 0.0, 0.0), now)

    def _steer(self, command: Sequence[float], now: float) -> None:
        self._steered = now
        self._vehicle.steer(command, now)


def _mismatch(order: Order, status: Status) -> str:
    if order == "takeoff" and not status.landed:
        return "The vehicle is in the air. Call arm to take over."
    return "The vehicle is on the ground. Call takeoff." if order == "arm" and status.landed else ""


def _cause(sentences: str) -> str:
    """The first one, as a clause."""
    first = sentences.partition(". ")[0].rstrip(".")
    return first[:1].lower() + first[1:] if first[1:2].islower() else first


def _refuse(request: Request, reason: str) -> None:
    request.succeeded, request.reason = False, reason
