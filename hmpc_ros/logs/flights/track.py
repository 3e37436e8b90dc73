"""What a view shows of a flight: where the vehicle was, and where it was meant to be."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError

_MAX_ROTORS = 64
Caption = tuple[float, str]  # a text, and the time from which it holds


@dataclass(frozen=True)
class Track:
    """In the world frame, with z up. A row of NaN breaks the trail."""

    time: Array  # (n,) s, increasing
    position: Array  # (n, 3) m
    orientation: Array  # (n, 4) quaternions (w, x, y, z) from body to world
    target: Array | None = None  # (n, 3) or (3,) m, NaN while there is none
    label: str = ""
    titles: Sequence[Caption] = ()
    messages: Sequence[Caption] = ()
    rotors: Array | None = field(default=None, kw_only=True)  # (rotors, 3), body frame, to any scale; by default a plus

    def __post_init__(self) -> None:
        count = len(self.time)
        if np.shape(self.position) != (count, 3) or np.shape(self.orientation) != (count, 4):
            raise HmpcError(f"A track of {count} times needs positions ({count}, 3) and quaternions ({count}, 4).")
        if self.target is not None and np.shape(self.target) not in ((3,), (count, 3)):
            raise HmpcError(f"A track of {count} times needs a target of shape (3,) or ({count}, 3).")
        if self.rotors is not None and not are_rotors(self.rotors):
            raise HmpcError("A track's rotors must be rows of (x, y, z), finite, in two places or more.")
        if not np.isfinite(self.position).all(axis=1).any():
            raise HmpcError("A track needs at least one finite position.")

    @classmethod
    def of_planar(cls, time: Array, states: Array, target: Array | None = None, label: str = "") -> "Track":
        """From the planar quadrotor's rows of (x, y, θ, ...), and targets (x, y)."""
        poses = planar_poses(np.asarray(states))
        target = None if target is None else np.insert(np.asarray(target, float), 1, 0.0, axis=-1)
        return cls(np.asarray(time), poses[:, :3], poses[:, 3:], target, label)

    @property
    def targets(self) -> Array:
        return np.broadcast_to(np.nan if self.target is None else self.target, np.shape(self.position))

    @property
    def is_planar(self) -> bool:
        """Whether it never leaves the x-z plane."""
        return not any(np.any(np.abs(part) > 1e-9) for part in (self.position[:, 1], self.orientation[:, 1::2]))

    def row_at(self, time: float) -> int:
        return max(int(np.searchsorted(self.time, time + 1e-9)) - 1, 0)

    def body_axes(self, row: int) -> Array:
        """The body's x, y and z in the world, as rows."""
        w, x, y, z = self.orientation[row] / (np.linalg.norm(self.orientation[row]) or np.nan)
        vector = np.array([x, y, z])
        turned = 2 * np.cross(vector, np.eye(3))
        return np.eye(3) + w * turned + np.cross(vector, turned)


def are_rotors(hubs: Array) -> bool:
    is_table = np.ndim(hubs) == 2 and np.shape(hubs)[1] == 3 and 0 < len(hubs) <= _MAX_ROTORS
    return bool(is_table and (np.abs(hubs) < 1e9).all() and np.ptp(np.asarray(hubs)[:, :2], axis=0).max() > 1e-9)


def planar_poses(states: Array) -> Array:
    """(x, y, θ) as a position and a quaternion. The plane's y is the world's z, so θ turns about the world's −y."""
    x, y, half = states[..., 0], states[..., 1], states[..., 2] / 2
    half, zero = np.where(np.isinf(half), np.nan, half), np.zeros_like(half)
    return np.stack([x, zero, y, np.cos(half), zero, -np.sin(half), zero], axis=-1)


def caption_at(captions: Sequence[Caption], time: float) -> str:
    return next((text for start, text in reversed(captions) if start <= time), "")
