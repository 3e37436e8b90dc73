"""What Fast DDS really does with the profile, in a process of its own."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, pathlib
from hmpc_ros.nodes import dds
with dds.configure(is_in_the_loop=True):
    import rclpy
    rclpy.init()
    node = rclpy.create_node("alone")
sockets = {os.readlink(each)[8:-1] for each in pathlib.Path("/proc/self/fd").iterdir() if each.exists()}
rows = [line.split() for line in open("/proc/net/udp")]
multicast_port = 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])
print(any(int(row[1][-4:], 16) == multicast_port for row in rows[1:] if row[9] in sockets))
print("/dev/shm/fast" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize(
    ("environment", "shares_memory"),
    [({"ROS_STATIC_PEERS": "localhost;127.0.0.2"}, False), ({"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}, True)],
)
def test_discovery_stays_local_and_shared_memory_is_used_only_on_request(environment, shares_memory, tmp_path):
    environment = os.environ | environment | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr, list(tmp_path.iterdir())) == (["False", str(shares_memory)], "", [])
