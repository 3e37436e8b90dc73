"""The client, against services that answer only when the test says so."""

import json
import select
import subprocess
import sys
from functools import partial

from hmpc_ros.nodes.replies import offer_slow_trigger

SERVICES = "takeoff", "arm", "land", "stop"


def test_an_ending_overtakes_a_take_off_and_calls_off_what_waits_behind_that(rig):
    called = []
    for name in SERVICES:
        offer_slow_trigger(rig.node, name, partial(lambda name, reply: called.append((name, reply)), name))
    command = [sys.executable, "-m", "hmpc_ros.nodes.service_client", rig.namespace]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def read():
        rig.wait_for(lambda: select.select([client.stdout], [], [], 0)[0])
        success, message, _, service = json.loads(client.stdout.readline())
        return service, success, message

    with subprocess.Popen(command, start_new_session=True, **pipes) as client:
        rig.processes["client"] = client
        rig.wait_for(lambda: all(rig.node.count_clients(name) for name in SERVICES))
        client.stdin.write(b"takeoff\n")
        rig.wait_for(lambda: called)
        for count, ending in enumerate(("land", "stop"), 2):
            client.stdin.write(f"arm\n{ending}\n".encode())
            assert read() == ("arm", False, f"It was called off by {ending}.")
            rig.wait_for(lambda: len(called) == count)  # noqa: B023
            called[-1][1](True, "down")
            assert read() == (ending, True, "down")

        client.stdin.write(b"arm")  # the input ends, without a newline, while a call is open
        client.stdin.close()
        called[0][1](False, "ended")
        assert read() == ("takeoff", False, "ended")
        rig.wait_for(lambda: len(called) == 4)
        called[-1][1](True, "flying")
        assert (read(), client.wait()) == (("arm", True, "flying"), 0)
    assert [name for name, _ in called] == ["takeoff", "land", "stop", "arm"]
