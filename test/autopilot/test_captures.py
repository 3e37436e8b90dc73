"""What the real firmwares sent: PX4 of April 2025 and ArduCopter 4.6.2, in their own simulators.

Each file has the stock parameters from the start of a link, and then all traffic of 0.8 s on a figure-eight.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest
from autopilot_peer import PERIOD, Bench, mavlink
from scipy.spatial.transform import Rotation


class Replay(Bench):
    def __init__(self, name):
        super().__init__()
        log = lzma.decompress((Path(__file__).parents[1] / f"fixtures/mavlink/{name}.tlog.xz").read_bytes())
        self.packets, self.sent = [], b""
        while log:  # a stamp in µs, and then a packet
            size = log[9] + (12 if log[8] == 0xFD else 8)
            self.packets.append((int.from_bytes(log[:8], "big") / 1e6, log[8 : 8 + size]))
            log = log[8 + size :]

    def receive(self, timeout):
        self.time += PERIOD
        due = b""
        while self.packets and self.packets[0][0] < self.time:
            due += self.packets.pop(0)[1]
        return [(due[:37], None), (due[37:], None)]

    def send(self, packet, address):
        self.sent += packet


@pytest.mark.parametrize(
    ("name", "firmware", "mode", "hover", "curve", "complaint"),
    [
        ("px4", "PX4", "Offboard", 0.5, 0.0, "COM_OBL_RC_ACT is 0"),
        ("ardupilot", "ArduPilot", "Guided", 0.39, 0.65, ""),
    ],
)
def test_real_traffic_gives_the_tuning_and_consistent_states_and_no_control(
    name, firmware, mode, hover, curve, complaint
):
    replay = Replay(name)
    replay.command = hover, 0, 0, 0
    replay.run(replay.packets[-1][0])
    report = replay.bridge.report()
    assert (report.firmware, report.mode, report.status.armed, report.status.landed) == (firmware, mode, True, False)
    assert (report.tuning.hover, report.tuning.curve, report.hindrance) == (hover, curve, "")
    assert " ".join(report.advice).startswith(complaint)
    assert 10 < report.battery.voltage < 17

    times = np.array([state.stamp for state in replay.states]) / 1e9
    states = np.array([state.rigid_body() for state in replay.states])
    attitudes, steps = Rotation.from_quat(np.roll(states[:, 3:7], -1, axis=1)), np.diff(times)[:, None]
    assert (len(states) > 75, replay.resets) == (True, [])
    moved = (attitudes.apply(states[:, 7:10])[1:] * steps).sum(axis=0)
    assert np.linalg.norm(moved) > 1
    assert states[-1, :3] - states[0, :3] == pytest.approx(moved, abs=0.4)  # GNSS corrects the position
    turned = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()
    assert np.linalg.norm(turned - states[1:, 10:] * steps) < 0.3 * np.linalg.norm(turned)

    sent = mavlink.MAVLink(None).parse_buffer(replay.sent)
    assert {each.get_type() for each in sent} == {"HEARTBEAT", "PARAM_REQUEST_READ", "COMMAND_LONG", "TIMESYNC"}
    asked = {each.command for each in sent if each.get_type() == "COMMAND_LONG"}
    assert asked == {mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}
