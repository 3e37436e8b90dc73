"""A link between the simulator and the bridge that can be cut."""

from collections.abc import Iterator
from contextlib import contextmanager
from socket import AF_INET, SOCK_DGRAM, socket
from threading import Event, Thread

from hmpc_ros.benchmarks.autopilot.simulator import LOOPBACK

_LOOKING = 0.1  # s between looks at whether to end


@contextmanager
def relaying(port: int, bridge_port: int, is_cut: Event) -> Iterator[None]:
    """What the simulator sends to `port` goes on to the bridge, and its replies go back."""
    with socket(AF_INET, SOCK_DGRAM) as relay:
        relay.bind((LOOPBACK, port))
        relay.settimeout(_LOOKING)
        is_over = Event()
        thread = Thread(target=_pass_on, args=(relay, (LOOPBACK, bridge_port), is_cut, is_over))
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def _pass_on(relay: socket, bridge: tuple[str, int], is_cut: Event, is_over: Event) -> None:
    simulator = None
    while not is_over.is_set():
        try:
            packet, sender = relay.recvfrom(1 << 16)
        except TimeoutError:
            continue
        if sender != bridge:
            simulator = sender
        if simulator and not is_cut.is_set():
            relay.sendto(packet, simulator if sender == bridge else bridge)
