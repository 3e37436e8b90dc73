"""Whatever happens, in whatever order, nothing is armed or taken over unasked."""

import random

import pytest

from hmpc_ros.autopilot.authority import STALE, Authority, View
from hmpc_ros.autopilot.firmware.registry import FIRMWARES
from hmpc_ros.autopilot.phase import Phase
from hmpc_ros.autopilot.telemetry import Status

PILOT, COMMAND = 2, (0.5, 0.1, 0.1, 0.1)


class Chaos:
    """A vehicle that may obey, beside a pilot, a user, a link and a controller that act at random."""

    def __init__(self, firmware, seed):
        self.random, self.modes, self.needs_stream = random.Random(seed), firmware.modes, firmware.needs_stream
        self.authority = Authority(firmware, self, lambda _: None, was_engaged=seed % 5 == 0)
        self.status, self.view = Status(False, PILOT, False, True, seed % 2 == 0), View()
        self.requests, self.time, self.commanded = [], 0.0, 0.0
        self.is_heard, self.command, self.fault, self.is_overturned = True, COMMAND, "", False

    def is_asked(self, *orders):
        return any(each.succeeded is None and each.order in orders for each in self.requests)

    def chance(self, probability):
        return self.random.random() < probability

    def change(self, **fields):
        self.status = self.status._replace(**fields)

    def steer(self, command, now):
        status, is_engaged = self.view.status, self.authority.phase is Phase.ENGAGED
        if command is COMMAND:
            assert self.commanded == self.time
            is_discarded = self.needs_stream and status and status.mode != self.modes.ours and not status.in_failsafe
            assert is_engaged or self.is_asked("arm") or is_discarded
        else:
            assert self.is_asked("takeoff") or (is_engaged and self.time - self.took_off < 2)

    def set_mode(self, mode):
        assert mode != self.modes.ours or self.is_asked("takeoff", "arm")
        if self.view.status.mode == PILOT and self.view.status.armed:
            assert self.is_asked("takeoff", "arm")
        if self.chance(0.8):
            self.change(mode=mode, in_failsafe=False)

    def arm(self):
        assert self.is_asked("takeoff")
        assert self.view.status.landed
        self.change(armed=self.chance(0.8))

    def disarm(self, force):
        assert self.view.is_overturned if force else self.view.status.landed
        self.change(armed=self.status.armed and not (force or self.status.landed))

    def step(self):
        choose, authority = self.random.choice, self.authority
        self.time += 2.0 if self.chance(0.002) else 0.04
        if self.chance(0.02):
            self.change(mode=choose([PILOT, *filter(None, self.modes)]), in_failsafe=self.chance(0.2))
        if self.chance(0.02):
            self.change(armed=self.chance(0.7), landed=self.chance(0.4))
        self.change(landed=self.status.landed or not self.status.armed)
        if self.chance(0.03):
            self.is_heard, self.fault = self.chance(0.9), "No states." * self.chance(0.1)
            self.command, self.is_overturned = choose([COMMAND] * 4 + [None, (0, 0, 0, 0)]), self.chance(0.1)
        if self.chance(0.02):
            self.requests = [
                *self.requests[-9:],
                authority.ask(choose(["takeoff", "takeoff", "arm", "land"]), self.time),
            ]
        if self.chance(0.01):
            authority.refused(choose(["mode", "arming"]), self.time)
        if self.command:
            self.commanded = self.time if self.command is COMMAND else self.commanded
            authority.command(self.command, self.time)

        before, was_engaged, was_asked = self.view.status, authority.phase is Phase.ENGAGED, self.is_asked("arm")
        was_taking_off, status = self.is_asked("takeoff"), self.status if self.is_heard else None
        self.view = View(status, self.fault, height=self.random.random(), is_overturned=self.is_overturned)
        authority.update(self.view, self.time)
        if authority.phase is not Phase.ENGAGED:
            return None
        assert status.armed
        assert status.mode == self.modes.ours
        assert not self.fault
        if was_engaged:
            return None
        self.took_off = self.time if was_taking_off else -10
        if not (was_asked or was_taking_off):
            assert before.mode != self.modes.ours
            assert not (before.in_failsafe or status.landed)
            assert self.time - self.commanded <= STALE
        return authority.reason


@pytest.mark.parametrize("firmware", FIRMWARES.values(), ids=lambda firmware: firmware.name)
def test_control_begins_only_with_an_order_or_a_handover(firmware):
    beginnings = set()
    for seed in range(40):
        chaos = Chaos(firmware, seed)
        beginnings |= {chaos.step() for _ in range(2000)}
    assert len(beginnings - {None}) == 3  # takeoff, arm and a handover have all been reached
