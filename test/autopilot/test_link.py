import ctypes
import os
import socket
import struct
import time
from contextlib import closing

import numpy as np
import pytest
from autopilot_peer import Autopilot, mavlink

from hmpc_ros.autopilot.link.packets import Packets
from hmpc_ros.autopilot.link.peer import Peer
from hmpc_ros.autopilot.link.ports import open_port
from hmpc_ros.errors import HmpcError

HERE = "127.0.0.1"


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind((HERE, 0))
        return probe.getsockname()[1]


def next_bytes(port):
    deadline = time.monotonic() + 30
    while not (received := port.receive(0.02)):
        assert time.monotonic() < deadline
    return received[0]


def test_every_whole_packet_is_found_among_noise_torn_packets_and_other_dialects_however_it_is_chunked():
    random, link, stream = np.random.default_rng(0), mavlink.MAVLink(None, 1, 1), b""
    for count in range(300):
        link.signing.sign_outgoing, link.signing.secret_key = count % 7 == 1, bytes(32)
        packet = link.heartbeat_encode(2, 12, 0, count, 4).pack(link, force_mavlink1=count % 7 == 0)
        stream += packet + link.meminfo_encode(0xFDFD, 0xFEFE).pack(link) + packet[: random.integers(12)] + b"\0"
        stream += random.bytes(random.integers(40))
    stream += bytes(300)
    packets, cuts = Packets({0}), np.sort(random.integers(len(stream), size=500))
    chunks = (stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    found = [message.custom_mode for chunk in chunks for message in packets.read(chunk, is_whole=False)]
    assert found == sorted(set(found))
    assert len(found) >= 295  # by chance, noise may look like a long packet of another dialect


def test_a_packet_may_span_datagrams_and_a_torn_one_delays_no_other():
    link, packets = mavlink.MAVLink(None, 1, 1), Packets({0})
    beats = [link.heartbeat_encode(2, 12, 0, count, 4).pack(link) for count in range(4)]
    datagrams = beats[0] + beats[1][:4], beats[1][4:15], beats[1][15:], b"\xfd\xff\0\0" + beats[2], beats[3]
    found = [[message.custom_mode for message in packets.read(each, is_whole=True)] for each in datagrams]
    assert found == [[0], [], [1], [2], [3]]


def test_a_vehicle_whose_router_restarts_is_followed_to_its_new_port_but_a_twin_is_never_taken_for_it():
    beat, peer = Autopilot("px4").step(), Peer(None, 0, ())

    def heard(port, now):
        return len(list(peer.messages([(beat, (HERE, port))], now)))

    assert [heard(1, 0), heard(2, 0.5), heard(1, 1)] == [1, 0, 1]
    assert [heard(2, now) for now in range(2, 8)] == [0] * 6
    assert heard(3, 8) == 1


@pytest.mark.parametrize(("listener", "caller"), [("udpin", "udpout"), ("tcpin", "tcp")])
def test_sockets_carry_both_ways_also_after_the_other_end_has_restarted(listener, caller):
    number = free_port(socket.SOCK_DGRAM if caller == "udpout" else socket.SOCK_STREAM)
    with closing(open_port(f"{caller}:{HERE}:{number}")) as ours:
        for word in (b"first", b"second"):
            with closing(open_port(f"{listener}:{HERE}:{number}")) as theirs:
                deadline = time.monotonic() + 30
                while not (received := theirs.receive(0.01)):
                    assert time.monotonic() < deadline
                    ours.receive(0.01)
                    ours.send(word, None)
                theirs.send(word.upper(), received[0][1])
                assert received[0][0].startswith(word)
                assert next_bytes(ours)[0] == word.upper()


def test_tcp_drops_a_connection_that_is_cut_since_its_commands_would_come_late():
    with socket.create_server((HERE, 0)) as server, closing(open_port(f"tcp:{HERE}:{server.getsockname()[1]}")) as ours:
        ours.receive(0)
        with server.accept()[0] as theirs:
            drop_all, attach_filter = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0)), 26
            theirs.setsockopt(socket.SOL_SOCKET, attach_filter, struct.pack("HP", 1, ctypes.addressof(drop_all)))
            ours.send(b"hold", None)
            deadline = time.monotonic() + 10
            while not ours.trouble:
                assert time.monotonic() < deadline
                ours.receive(0.05)


def test_a_serial_port_that_is_plugged_in_late_carries_every_byte_unchanged(tmp_path):
    (theirs, ours), everything = os.openpty(), bytes(range(256))
    with closing(open_port(f"{tmp_path}/tty,921600")) as port:
        assert (port.receive(0), port.trouble) == ([], "no such file or directory")
        (tmp_path / "tty").symlink_to(os.ttyname(ours))
        while port.trouble:
            port.receive(0.02)
        os.write(theirs, everything)
        assert next_bytes(port) == (everything, None)
        port.send(everything, None)
        assert os.read(theirs, 256) == everything
        os.close(theirs)
        assert port.receive(1) == []
        assert port.trouble
    os.close(ours)


def test_a_file_and_a_port_that_is_taken_are_refused(tmp_path):
    (tmp_path / "flight.tlog").touch()
    with pytest.raises(HmpcError, match="not a serial port"):
        open_port(f"{tmp_path}/flight.tlog")
    url = f"udpin:{HERE}:{free_port(socket.SOCK_DGRAM)}"
    with closing(open_port(url)), pytest.raises(HmpcError, match="already in use"):
        open_port(url)
