import os
import signal
import sys
from pathlib import Path

import pytest

from hmpc_ros import libraries
from hmpc_ros.threads import ONE_THREAD

os.environ.update(ONE_THREAD, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
os.environ.setdefault("ROS_DOMAIN_ID", "73")  # away from a vehicle on the default domain
# A shell's background job ignores SIGINT, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Processes that tests start run in other folders, and must still find this checkout.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")]))


def pytest_configure():
    venv = libraries.finished_venv()
    if venv and libraries.has_wheels(venv) and sys.prefix == sys.base_prefix and not os.environ.get("ROS_DISTRO"):
        # A system-wide colcon starts the system's Python, in which the wheels' rclpy cannot load.
        python = str(venv / "bin" / "python")
        os.execv(python, [python, *sys.orig_argv[1:]])
    if names := libraries.missing():
        raise pytest.UsageError(libraries.advice(names))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and "HMPC_SLOW" not in os.environ:
        pytest.skip("set HMPC_SLOW=1 to run the slow tests too")


@pytest.fixture(scope="session")
def ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def make_rig(ros, tmp_path):
    from ros_rig import Rig

    rigs = []
    yield lambda: rigs.append(Rig(tmp_path)) or rigs[-1]
    for rig in rigs:
        rig.leave()
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
