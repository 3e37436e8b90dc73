"""Links that are slow, that lose requests, or that end."""

from collections import deque

import pytest
from autopilot_peer import HOVER, PERIOD, Autopilot, Bench, mavlink

SET_MODE, SET_INTERVAL = mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
both = pytest.mark.parametrize("kind", ["px4", "ardupilot"])


class Poor(Bench):
    """What the bridge sends is `delay` s on its way, unless it `is_lost`."""

    def __init__(self, autopilot, delay=0.0, is_lost=lambda _: False, **settings):
        self.delay, self.is_lost, self._queue = delay, is_lost, deque()
        super().__init__(autopilot, **settings)

    def send(self, packet, address):
        if not self.is_lost(mavlink.MAVLink(None).decode(bytearray(packet))):
            self._queue.append((self.time + self.delay, packet, address))

    def receive(self, timeout):
        while self._queue and self._queue[0][0] < self.time + PERIOD / 2:
            super().send(*self._queue.popleft()[1:])
        return super().receive(timeout)


@both
def test_a_slow_link_blocks_the_take_off_until_it_is_mended(kind):
    bench = Poor(autopilot := Autopilot(kind), delay=0.24)
    bench.run(3)
    assert bench.ask("takeoff").startswith("The link takes 0.25 s there and back")
    assert autopilot.commands(SET_MODE) == []
    bench.delay = 0.05
    bench.run(1)
    assert (bench.ask("takeoff"), bench.bridge.report().round_trip) == ("", pytest.approx(0.06))


def test_neither_a_hiccup_nor_the_answer_to_another_is_taken_for_a_slow_link():
    bench, link = Poor(Autopilot("px4")), mavlink.MAVLink(None, 1, 1)
    bench.noise = [(link.timesync_encode(1, 5).pack(link), ("127.0.0.1", 0))]
    bench.run(3)
    for bench.delay in (0.3, 0.0, 0.0):
        for _ in range(20):
            bench.run(PERIOD)
            assert bench.bridge.report().round_trip < 0.1


def test_a_link_that_cannot_be_timed_is_flown_with_a_warning():
    bench = Poor(Autopilot("px4"), is_lost=lambda message: message.get_type() == "TIMESYNC")
    bench.run(4)
    assert (bench.ask("takeoff"), "TIMESYNC" in bench.bridge.report().advice[0]) == ("", True)


@pytest.mark.parametrize("delay", [0.0, 0.11, 0.25])
@pytest.mark.parametrize(("refuses", "mode"), [({"hold"}, "pilot"), ({"hold", "pilot"}, "land")])
def test_the_late_refusal_of_hold_is_not_taken_for_one_of_position(delay, refuses, mode):
    bench = Poor(autopilot := Autopilot("px4", COM_OF_LOSS_T=5.0))
    autopilot.has_radio = True
    autopilot.fly_by_hand()
    bench.command = HOVER, 0, 0, 0
    bench.run(2)
    assert bench.ask("arm") == ""
    autopilot.refuses, bench.delay, bench.command = refuses, delay, None
    bench.run(1.2)
    assert autopilot.mode == mode


def test_a_lost_request_for_one_stream_is_made_again_and_the_others_are_not():
    def is_lost(message):
        return bench.time < 1.5 and getattr(message, "param1", 0) == mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS

    bench = Poor(autopilot := Autopilot("px4"), is_lost=is_lost)
    autopilot.has_position = False
    bench.run(5)
    assert "no position" in bench.ask("takeoff")
    assert len(autopilot.commands(SET_INTERVAL)) == 4


def test_an_optional_parameter_that_was_given_up_is_asked_for_again_before_a_take_off():
    def is_lost(message):
        return bench.time < 3 and getattr(message, "param_id", "") == "MAV_FWDEXTSP"

    bench = Poor(Autopilot("px4", MAV_FWDEXTSP=0), is_lost=is_lost)
    bench.run(3)
    assert bench.ask("takeoff").startswith("MAV_FWDEXTSP is 0")


@pytest.mark.parametrize("name", ["SYSID_MYGCS", "MAV_GCS_SYSID"], ids=["up to 4.6", "later"])
@pytest.mark.parametrize(
    ("watched", "action", "timeout", "is_advised", "beats"),
    [
        (255, 0, 5.0, True, 2),
        (255, 7, 2.0, True, 2),
        (3, 7, 5.0, True, 2),
        (3, 7, 2.0, False, 5),
        (3, 5, 0.5, False, 19),
    ],
)
def test_ardupilots_failsafe_is_advised_but_never_written_and_gets_the_heartbeats_that_it_needs(
    name, watched, action, timeout, is_advised, beats
):
    autopilot = Autopilot("ardupilot", 3, **{name: watched}, FS_GCS_ENABLE=action, FS_GCS_TIMEOUT=timeout)
    bench = Bench(autopilot, set_parameters=True)
    bench.run(2)
    before = autopilot.count("HEARTBEAT")
    bench.run(2)
    assert autopilot.count("HEARTBEAT") - before == pytest.approx(beats, abs=1)
    assert any(f"set {name} to 3" in advice for advice in bench.bridge.report().advice) == is_advised
    assert (bench.ask("takeoff"), autopilot.count("PARAM_SET")) == ("", 0)


def test_a_short_failsafe_does_not_trip_while_its_time_out_is_still_unread():
    autopilot = Autopilot("ardupilot", SYSID_MYGCS=1, FS_GCS_ENABLE=7, FS_GCS_TIMEOUT=0.5)
    Bench(autopilot).run(0.5)
    assert autopilot.count("HEARTBEAT") > 2


def test_a_later_ardupilot_is_advised_by_its_own_name_for_the_ground_stations_id():
    bench = Bench(Autopilot("ardupilot", FS_GCS_ENABLE=0, FS_GCS_TIMEOUT=5.0))
    bench.run(2)
    assert "set MAV_GCS_SYSID to 1" in bench.bridge.report().advice[0]
