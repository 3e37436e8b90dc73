"""The whole graph, over UDP, against a small autopilot in front of our simulator."""

import os
import select
import signal
import socket
import threading
import time

import pytest
from autopilot_peer import HOVER, PERIOD, Autopilot
from ros_rig import LATCHED, child
from sensor_msgs.msg import BatteryState
from std_msgs.msg import Bool

from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model


class Served(threading.Thread):
    """While it obeys, it waits for the answer to each state, so that a busy machine flies the same flight."""

    def __init__(self, kind):
        super().__init__(daemon=True)
        true = {"output": "rates", "mismatch": "none", "command_max": 9.81 / 4 / HOVER, "sim.start": [0, 0, 0]}
        settings = make_settings(true)
        self.autopilot = Autopilot(kind, plant=make_plant(settings, first_model(settings)))
        self.autopilot.parameters["COM_OF_LOSS_T" if kind == "px4" else "GUID_TIMEOUT"] = 0.5
        self.socket, self.is_over = socket.socket(type=socket.SOCK_DGRAM), False
        self.socket.bind(("127.0.0.1", 0))
        self.url = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"

    def run(self):
        autopilot, address = self.autopilot, None
        while not self.is_over:
            output, began = autopilot.step(), time.monotonic()
            if address:
                self.socket.sendto(output, address)
            while True:
                is_awaited = autopilot.armed and autopilot.mode == "ours" and not autopilot.landed
                patience = 5 * PERIOD if is_awaited and autopilot.steered < autopilot.time else PERIOD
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


def fly_until(rig, autopilot, condition, then=None):
    """On a busy machine the controller may be late, and the bridge then rightly hands back."""

    def take_back():
        if autopilot.mode == "hold" and autopilot.armed and rig.call("arm").success and then:
            rig.call(then)
        elif not autopilot.armed and not then and not condition():
            rig.call("takeoff")
        rig.spin(0.05)

    rig.wait_for(condition, take_back)


def test_an_autopilot_that_starts_late_flies_from_the_ground_to_the_ground(rig, serve):
    served = serve("px4")
    autopilot, landed = served.autopilot, rig.listen(Bool, "landed", LATCHED)
    batteries = rig.listen(BatteryState, "battery")
    fly = rig.fly("plant:=mavlink", f"mavlink.url:={served.url}", "residual:=bias", "out:=out")
    rig.wait_for(lambda: rig.reports["mavlink"])
    assert not rig.call("takeoff").success
    served.start()
    rig.wait_for(lambda: rig.reports["controller"].get("state") == "waiting")
    assert not autopilot.armed

    assert rig.call("takeoff").success
    fly_until(rig, autopilot, lambda: autopilot.state[2] > 0.3)
    assert rig.call("land").success
    fly_until(rig, autopilot, lambda: not autopilot.armed and landed[-1].data, then="land")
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
