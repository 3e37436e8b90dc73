"""What the controller tells those who draw and record: the obstacles that it knows, its limits and its margins."""

import struct
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import COLUMNS, Bodies

KNOWN_TOPIC, OUTLOOK_TOPIC = "_obstacles", "_outlook"  # each a std_msgs/Float64MultiArray
HEARD_TOPIC = "_obstacles_heard"  # the messages of `obstacles`, passed on to be recorded
_HEAD = struct.Struct("<4s3I4x")  # CDR's header; no dimensions, no offset, and the count of the numbers


class Outlook(NamedTuple):
    max_speed: float  # m/s, or infinity
    max_tilt: float  # deg, or infinity
    margin: float  # m, the widest along the plan
    tube: Array  # (nodes, 6) m: the plan's positions, and the margins along the world's axes
    route: Array  # (n, 3) m


NO_OUTLOOK = Outlook(np.inf, np.inf, 0.0, np.zeros((0, 6)), np.zeros((0, 3)))


def outlook_message(outlook: Outlook) -> bytes:
    return _message(np.concatenate([outlook[:3], [len(outlook.tube)], outlook.tube.ravel(), outlook.route.ravel()]))


def read_outlook(raw: bytes) -> Outlook:
    numbers = _numbers(raw)
    (speed, tilt, margin, nodes), rest = numbers[:4].tolist(), numbers[4:]
    tube, route = np.split(rest, [6 * int(nodes)])
    return Outlook(speed, tilt, margin, tube.reshape(-1, 6), route.reshape(-1, 3))


def known_message(rows: Array) -> bytes:
    return _message(np.append(len(rows), rows))  # never empty, which CDR would pad otherwise


def read_known(raw: bytes) -> Bodies:
    rows = _numbers(raw)[1:].reshape(-1, COLUMNS).copy()
    return Bodies(["an obstacle"] * len(rows), rows)


def _message(numbers: Array) -> bytes:
    return _HEAD.pack(b"\x00\x01\x00\x00", 0, 0, len(numbers)) + numbers.astype("<f8").tobytes()


def _numbers(raw: bytes) -> Array:
    return np.frombuffer(raw, "<f8", _HEAD.unpack_from(raw)[-1], _HEAD.size)
