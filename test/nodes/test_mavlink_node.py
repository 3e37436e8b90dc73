"""The whole graph, over UDP, against a small autopilot in front of our simulator."""

import json
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from autopilot_peer import HOVER, PERIOD, Autopilot
from ros_rig import LATCHED, child, shares_memory
from sensor_msgs.msg import BatteryState
from std_msgs.msg import Bool

from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model

# The bridge's time-outs run on the autopilot's clock, so a busy machine is never a reason to hand back.
SHARED_CLOCK = """
import mmap, sys
if "mavlink" in sys.orig_argv:
    from hmpc_ros.autopilot.bridge import Bridge
    with open({path!r}, "r+b") as file:
        clock = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
    Bridge.__init__.__defaults__ = (*Bridge.__init__.__defaults__[:-1], lambda: clock[0])
"""


class Served(threading.Thread):
    """While it obeys, it waits for the answer to each state, so that a busy machine flies the same flight."""

    def __init__(self, kind):
        super().__init__(daemon=True)
        self._clock, self._patience = [0.0], 5 * PERIOD
        true = {"output": "rates", "mismatch": "none", "command_max": 9.81 / 4 / HOVER, "sim.start": [0, 0, 0]}
        settings = make_settings(true)
        self.autopilot = Autopilot(kind, plant=make_plant(settings, first_model(settings)))
        self.autopilot.parameters["COM_OF_LOSS_T" if kind == "px4" else "GUID_TIMEOUT"] = 0.5
        self.socket, self.is_over = socket.socket(type=socket.SOCK_DGRAM), False
        self.socket.bind(("127.0.0.1", 0))
        self.url = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"

    def share_clock(self, folder):
        """Returns the environment for the nodes."""
        (path := folder / "clock").write_bytes(bytes(8))
        (folder / "sitecustomize.py").write_text(SHARED_CLOCK.format(path=str(path)))
        with path.open("r+b") as file:
            self._clock, self._patience = memoryview(mmap.mmap(file.fileno(), 0)).cast("d"), 0.3
        return {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ['PYTHONPATH']}"}

    def run(self):
        autopilot, address = self.autopilot, None
        while not self.is_over:
            output, began = autopilot.step(), time.monotonic()
            self._clock[0] = autopilot.time
            if address:
                self.socket.sendto(output, address)
            while True:
                is_awaited = autopilot.armed and autopilot.mode == "ours" and autopilot.setpoint[0] > 0.02
                patience = self._patience if is_awaited and autopilot.steered < autopilot.time else PERIOD
                if not select.select([self.socket], [], [], max(began + patience - time.monotonic(), 0))[0]:
                    break
                data, address = self.socket.recvfrom(4096)
                autopilot.receive(data)


@pytest.fixture
def serve():
    served = []
    yield lambda kind: served.append(Served(kind)) or served[-1]
    for each in served:
        each.is_over = True
        each.join()
        each.socket.close()


def test_an_autopilot_that_starts_late_flies_from_the_ground_to_the_ground(rig, serve):
    served = serve("px4")
    autopilot, landed = served.autopilot, rig.listen(Bool, "landed", LATCHED)
    batteries = rig.listen(BatteryState, "battery")
    arguments = "plant:=mavlink", f"mavlink.url:={served.url}", "residual:=bias", "out:=out"
    fly = rig.fly(*arguments, **served.share_clock(rig.folder))
    rig.wait_for(lambda: rig.reports["mavlink"])
    assert not rig.call("takeoff").success
    served.start()
    rig.wait_for(lambda: rig.reports["controller"].get("state") == "waiting")
    assert not autopilot.armed

    assert rig.call("takeoff").success
    rig.wait_for(lambda: autopilot.state[2] > 0.3)
    assert not (shares_memory(fly, "controller") or shares_memory(fly, "mavlink"))
    autopilot.detects_landing = False
    assert rig.call("land").success
    rig.wait_for(lambda: autopilot.mode != "ours")
    assert (autopilot.mode, autopilot.state[2]) == ("land", 0)
    assert "has come down" in rig.call("arm").message
    autopilot.detects_landing = True
    rig.wait_for(lambda: not autopilot.armed and landed[-1].data)
    assert autopilot.plant.impact < 1
    assert False in [message.data for message in landed]
    assert (batteries[-1].voltage, batteries[-1].current) == pytest.approx((15.8, -12.5))
    fly.send_signal(signal.SIGINT)
    assert fly.wait() == 0
    assert load_model(rig.folder / "out").system.rest_control()[0] == pytest.approx(HOVER)
    assert "Traceback" not in rig.output


def test_a_pilot_hands_over_and_a_killed_controller_and_ctrl_c_each_leave_the_vehicle_holding(rig, serve):
    served = serve("ardupilot")
    autopilot = served.autopilot
    autopilot.fly_by_hand()
    served.start()
    fly = rig.fly("plant:=mavlink", f"mavlink.url:={served.url}", "residual:=none")
    rig.wait_for(lambda: int(rig.reports["controller"].get("steps", 0)) > 20)
    assert autopilot.count("SET_ATTITUDE_TARGET") == 0
    autopilot.switch("ours")
    rig.wait_for(lambda: autopilot.setpoint[0])
    assert autopilot.setpoint[0] == pytest.approx(HOVER, abs=0.1)

    autopilot.parameters["MOT_THST_HOVER"] = 0.3  # it learns that in flight, but our nodes must agree on one model
    os.kill(child(fly, "controller"), signal.SIGKILL)
    rig.wait_for(lambda: autopilot.mode == "hold" and "Resumed" in rig.output)
    os.kill(child(fly, "mavlink"), signal.SIGKILL)
    rig.wait_for(lambda: rig.output.count("hovers at 0.42") == 2)
    assert autopilot.mode == "hold"
    rig.wait_for(lambda: rig.call("arm").success)
    fly.send_signal(signal.SIGINT)
    assert (fly.wait(), autopilot.mode, autopilot.armed) == (0, "hold", True)
    assert "Traceback" not in rig.output


def test_takeoff_is_refused_in_the_air_and_stop_lands_and_bars_a_handover_even_after_a_crash(rig, serve):
    served = serve("ardupilot")
    autopilot, environment = served.autopilot, served.share_clock(rig.folder)
    autopilot.plant = None  # it does not answer, so the controller doubts that it is free
    autopilot.fly_by_hand()
    served.start()
    for node in ("mavlink", "controller"):
        words = "-p", "plant:=mavlink", "-p", f"mavlink.url:={served.url}", "-p", "residual:=none"
        rig.start_alone(node, *words, **environment)

    def hand_over_in_vain(refusals):
        autopilot.switch("pilot")
        autopilot.fly_by_hand()
        began = autopilot.time
        rig.wait_for(lambda: autopilot.time > began + 2.1 and rig.reports["mavlink"]["mode"] == "Loiter")
        autopilot.switch("ours")
        rig.wait_for(lambda: rig.output.count("not taken as a handover") == refusals or "handed over" in rig.output)
        assert "handed over" not in rig.output

    rig.wait_for(lambda: int(rig.reports["controller"].get("steps", 0)) > 20)
    assert rig.call("arm").success
    rig.wait_for(lambda: rig.reports["controller"]["state"] == "degraded" and autopilot.setpoint[0])
    assert "in the air" in rig.call("takeoff").message

    autopilot.detects_landing = False
    assert rig.call("stop").message == "stopped"
    rig.wait_for(lambda: autopilot.mode == "land")
    assert autopilot.armed
    assert all(each.thrust > 0 for each in autopilot.heard if each.get_type() == "SET_ATTITUDE_TARGET")
    hand_over_in_vain(1)

    assert rig.call("arm").success
    autopilot.state[3:7] = 0, 1, 0, 0
    rig.wait_for(lambda: not autopilot.armed)
    client = [sys.executable, "-m", "hmpc_ros.nodes.service_client", rig.namespace]
    replies = subprocess.run(client, input="sotp\nstop\n", capture_output=True, text=True, check=True).stdout
    assert [json.loads(line)[1] for line in replies.splitlines()] == [
        "Write one of takeoff, arm, land, stop.",
        "crashed",
    ]
    autopilot.state[3:7] = 1, 0, 0, 0
    hand_over_in_vain(2)
    assert "Traceback" not in rig.output
