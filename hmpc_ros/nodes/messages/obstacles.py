"""The markers of `obstacles`, read as rviz2 reads them.

rclpy takes many periods to deserialize a thousand, so they are read from the raw bytes, a few at a time.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from visualization_msgs.msg import Marker

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import ATTITUDE, CENTRE, COLUMNS, SHAPE, SIZE, TIME, VELOCITY
from hmpc_ros.control.obstacles.settings import MAX_LENGTH
from hmpc_ros.control.obstacles.tracks import Sightings
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.drawing.canvas import MARKER_TYPES
from hmpc_ros.nodes.messages.states import LEAST_QUATERNION, WORLD
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES

OBSTACLES_TOPIC = "obstacles"
_MAX_MARKERS = 2 * MAX_OBSTACLES + 1  # enough to delete each obstacle and add another
_MAX_NAME = 200  # bytes of a namespace that tell it from another
_AT_ONCE = 100  # markers
_FRAMES = (WORLD.encode(), f"/{WORLD}".encode(), b"")
_THINNEST = 1e-3  # m; rviz2 draws a marker with a scale of zero flat
_SHORTEST_LIFE = 1e-4  # s; to rviz2, a lifetime up to this means for ever
_TOO_MANY = f"Send the nearest {MAX_OBSTACLES:,} at most."
# In words of 4 bytes, from a marker's pose: its colour, its lifetime, and the count of its points.
_COLOUR, _LIFETIME, _POINTS = 20, 24, 27


class Changes(NamedTuple):
    """What a message comes to: forget what is `removed`, and then take in the sightings."""

    sightings: Sightings  # named ns/id
    deleted: set[str]
    cleared: set[str]  # namespaces; the empty one stands for all
    spared: set[str]  # those that come again, even if they were refused
    complaint: str
    fault: str  # the same for all complaints of a kind

    def removed(self, names: list[str]) -> set[str]:
        cleared = self.cleared and [name for name in names if "" in self.cleared or _namespace(name) in self.cleared]
        return self.deleted.union(cleared) - self.spared


def read_changes(raw: bytes) -> Generator[None, None, Changes]:
    """Yields after each short piece of work. Raises an `HmpcError` if the message is refused whole."""
    order = "<" if raw[1] & 1 else ">"
    words = np.frombuffer(raw, f"{order}u4", len(raw) // 4 - 1, 4)
    try:
        names, frames, places = yield from _walk(raw, words.astype("=u4", copy=False).data)
    except IndexError:
        raise HmpcError("It is cut short, or of another version of visualization_msgs.") from None
    stamps, ids, poses = np.array(places, dtype=int).reshape(-1, 3).T
    signed, numbers = words.view(f"{order}i4"), np.frombuffer(raw, f"{order}f8", len(words) // 2, 4)
    types, actions, geometry = signed[ids + 1], signed[ids + 2], numbers[poses[:, None] // 2 + np.arange(10)]
    colours = words.view(f"{order}f4")[poses[:, None] + _COLOUR + np.arange(4)]
    is_added = actions == Marker.ADD
    if is_added.sum() > MAX_OBSTACLES:
        raise HmpcError(f"It adds {is_added.sum():,} obstacles. {_TOO_MANY}")
    faults = {
        "holds a NaN or an infinity": ~(np.isfinite(geometry).all(axis=1) & np.isfinite(colours).all(axis=1)),
        "has the unknown action {action}": ~is_added & (actions != Marker.DELETE) & (actions != Marker.DELETEALL),
        "is of type {type}, and not a CUBE, SPHERE or CYLINDER": is_added
        & ~np.isin(types, list(MARKER_TYPES.values())),
        f"is in the frame {{frame!r:.40}}, and not in {WORLD}": is_added
        & np.array([frame not in _FRAMES for frame in frames], dtype=bool),
        f"has a number over {MAX_LENGTH:g}": is_added & (np.abs(geometry) > MAX_LENGTH).any(axis=1),
    }
    is_refused, complaint, fault = np.logical_or.reduce(list(faults.values())), "", ""
    if is_refused.any():
        first, others = is_refused.argmax(), is_refused.sum() - 1
        fault = next(fault for fault, has_it in faults.items() if has_it[first])
        reason = fault.format(action=actions[first], type=types[first], frame=frames[first].decode(errors="replace"))
        complaint = f"Refused the obstacle {names[first]!r:.60}{f' and {others} more' * bool(others)}: it {reason}."
    yield
    added, deleted, cleared, spared = _net_effect(names, actions.tolist(), is_refused.tolist())
    yield
    kept = np.fromiter(added.values(), int, len(added))
    stamped, lasting = (signed[at] + words[at + 1] / NANOSECONDS for at in (stamps[kept], poses[kept] + _LIFETIME))
    rows, lifetimes = _rows(types[kept], geometry[kept], stamped), np.where(lasting > _SHORTEST_LIFE, lasting, np.inf)
    if not complaint and (is_point := ~geometry[kept, 7:].any(axis=1)).any():
        complaint = f"The obstacle {names[kept[is_point.argmax()]]!r:.60} has no scale, so it is a point. Set its size."
    return Changes(Sightings(list(added), rows, lifetimes), deleted, cleared, spared, complaint, fault)


def _walk(raw: bytes, words: memoryview) -> Generator[None, None, tuple[list[str], list[bytes], list[int]]]:
    """Each marker's name and frame, and the words at which its stamp, its id and its pose begin."""
    if (count := words[0]) > _MAX_MARKERS:
        raise HmpcError(f"It has {count:,} markers. {_TOO_MANY}")
    names, frames, places, at = [], [], list[int](), 1
    for number in range(1, count + 1):
        stamp, size = at, words[at + 2]
        frames.append(raw[4 * at + 16 : 4 * at + 15 + size])
        at += 3 + (size + 3) // 4
        size = words[at]
        namespace = raw[4 * at + 8 : 4 * at + 7 + (size if size < _MAX_NAME else _MAX_NAME)].decode("utf-8", "replace")
        at += 1 + (size + 3) // 4
        names.append(f"{namespace}/{(words[at] ^ 2**31) - 2**31}")  # the id is signed
        pose = (at + 4) & ~1  # a double begins at an even word
        places += stamp, at, pose
        at = pose + _POINTS + 1 + 6 * words[pose + _POINTS]
        at += 1 + 4 * words[at]  # colors
        at += 3 + (words[at] + 3) // 4  # texture_resource, and the texture's stamp
        at += 1 + (words[at] + 3) // 4  # its frame
        at += 1 + (words[at] + 3) // 4  # its format
        at += 1 + (words[at] + 3) // 4  # its data
        at += 1 + 2 * words[at]  # uv_coordinates
        at += 1 + (words[at] + 3) // 4  # text
        at += 1 + (words[at] + 3) // 4  # mesh_resource
        at += 1 + (words[at] + 3) // 4  # the mesh's file name
        at += 2 + words[at] // 4  # its data, and mesh_use_embedded_materials
        if not number % _AT_ONCE:
            yield
    return names, frames, places


def _net_effect(
    names: list[str], actions: list[int], are_refused: list[bool]
) -> tuple[dict[str, int], set[str], set[str], set[str]]:
    """Of the actions in their order: which marker stands for each name, and the other fields of `Changes`."""
    added, deleted, cleared, refused = dict[str, int](), set[str](), dict[str, int](), set[str]()
    for index, (name, action, is_refused) in enumerate(zip(names, actions, are_refused, strict=True)):
        if is_refused:
            refused.add(name)
        elif action == Marker.ADD:
            added[name] = index
        elif action == Marker.DELETE:
            deleted.add(name)
            added.pop(name, None)
        else:
            cleared[_namespace(name)] = index
    if cleared:
        last = cleared.get("", -1)
        added = {name: at for name, at in added.items() if at > last and at > cleared.get(_namespace(name), -1)}
    if refused and not added:  # it was meant to replace what is known, and has nothing to put in its place
        cleared.clear()
    return added, deleted, set(cleared), refused.union(added)


def _namespace(name: str) -> str:
    return name.rpartition("/")[0]


def _rows(types: Array, geometry: Array, stamps: Array) -> Array:
    rows = np.zeros((len(types), COLUMNS))
    for shape, marker_type in MARKER_TYPES.items():
        rows[types == marker_type, SHAPE] = shape
    attitudes = geometry[:, [6, 3, 4, 5]]
    attitudes[np.linalg.norm(attitudes, axis=1) <= LEAST_QUATERNION] = 1, 0, 0, 0
    rows[:, ATTITUDE] = attitudes / np.linalg.norm(attitudes, axis=1, keepdims=True)
    rows[:, SIZE] = np.maximum(np.abs(geometry[:, 7:]), _THINNEST)  # a negative scale mirrors, which changes nothing
    rows[:, CENTRE], rows[:, VELOCITY], rows[:, TIME] = geometry[:, :3], np.nan, stamps
    return rows
