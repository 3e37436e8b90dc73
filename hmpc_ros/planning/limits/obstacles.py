"""Convex obstacles that move in straight lines, and how far points are from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hmpc_ros.arrays import Array

MAX_OBSTACLES = 1000
ELLIPSE_ITERATIONS = 8  # of Newton's method. Fewer would only err on the safe side.
_TINY = 1e-9  # m


class Shape(IntEnum):
    """As in rviz2, unequal sizes stretch a sphere or a cylinder. A cylinder's axis is its own z."""

    SPHERE = 0
    CYLINDER = 1
    BOX = 2


@dataclass(frozen=True, eq=False)
class Obstacles:
    """A row for each, in the world frame. Whoever makes these has checked that the numbers are finite."""

    names: Sequence[str]  # for messages
    shapes: Array  # (n,) of `Shape`
    centres: Array  # (n, 3) m, at `time`
    rotations: Array  # (n, 3, 3) from its own frame to the world
    half_sizes: Array  # (n, 3) m, above zero, along its own axes
    velocities: Array  # (n, 3) m/s
    time: float = 0.0  # s, on the clock of the states

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, chosen: Array) -> "Obstacles":
        """Those that indices or a mask choose."""
        rows = np.arange(len(self))[chosen]
        parts = self.shapes, self.centres, self.rotations, self.half_sizes, self.velocities
        shapes, centres, rotations, half_sizes, velocities = (part[rows] for part in parts)
        return Obstacles([self.names[i] for i in rows], shapes, centres, rotations, half_sizes, velocities, self.time)

    def centres_at(self, times: Array | float) -> Array:
        """(..., n, 3) m, for times of (..., n) or of a shape that broadcasts to that."""
        return self.centres + (np.asarray(times)[..., None] - self.time) * self.velocities

    @property
    def extents(self) -> Array:
        """(n, 3) m: half the size of an upright box that holds each."""
        return (np.abs(self.rotations) @ self.half_sizes[:, :, None])[:, :, 0]

    def distances(self, points: Array, times: Array | float) -> tuple[Array, Array]:
        """From (m, 3) points at (m,) times: (m, n) distances, negative inside, and (m, n, 3) outward normals.

        The obstacle lies wholly behind the plane that is that far from the point, against that normal.
        """
        return self.distances_of(points[:, None] - self.centres_at(np.asarray(times)[..., None]))

    def distances_of(self, offsets: Array) -> tuple[Array, Array]:
        """The same, from (m, n, 3) offsets from each one's centre."""
        local = np.einsum("nji,mnj->mni", self.rotations, offsets)
        distances, normals = np.empty(local.shape[:2]), np.empty(local.shape)
        for shape, measure in zip(Shape, (_from_ellipsoid, _from_cylinder, _from_box), strict=True):
            if (chosen := self.shapes == shape).any():
                distances[:, chosen], normals[:, chosen] = measure(local[:, chosen], self.half_sizes[chosen])
        return distances, np.einsum("nij,mnj->mni", self.rotations, normals)

    def supports(self, normals: Array) -> Array:
        """(m, n) m: how far each reaches from its centre, along (m, n, 3) unit normals."""
        x, y, z = np.abs(np.einsum("nji,mnj->imn", self.rotations, normals)) * self.half_sizes.T[:, None]
        return np.choose(self.shapes, [np.sqrt(x * x + y * y + z * z), np.hypot(x, y) + z, x + y + z])


NO_OBSTACLES = Obstacles((), np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3, 3)), *np.zeros((2, 0, 3)))


def _from_ellipsoid(points: Array, radii: Array) -> tuple[Array, Array]:
    """In two dimensions or three. The nearest point's normal is along point / (radius² + t), for one t."""
    points = points + _TINY * (np.abs(points) < _TINY)  # the centre has no normal
    squares, stretch = radii**2, np.zeros((*points.shape[:-1], 1))
    if (radii != radii[:, :1]).any():
        for _ in range(ELLIPSE_ITERATIONS):  # on the inverse of the length, which is nearly linear in t
            parts = (radii * points / (squares + stretch)) ** 2
            length, slope = parts.sum(-1, keepdims=True), (parts / (squares + stretch)).sum(-1, keepdims=True)
            stretch = np.maximum(stretch + (np.sqrt(length) - 1) * length / slope, 0)
    normals = points / (squares + stretch)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    return (normals * points).sum(-1) - np.linalg.norm(normals * radii, axis=-1), normals


def _from_cylinder(points: Array, half_sizes: Array) -> tuple[Array, Array]:
    across, outward = _from_ellipsoid(points[..., :2], half_sizes[:, :2])
    distances, shares = _from_corner(np.stack([across, np.abs(points[..., 2]) - half_sizes[:, 2]], axis=-1))
    return distances, np.concatenate([shares[..., :1] * outward, np.copysign(shares[..., 1:], points[..., 2:])], -1)


def _from_box(points: Array, half_sizes: Array) -> tuple[Array, Array]:
    distances, shares = _from_corner(np.abs(points) - half_sizes)
    return distances, np.copysign(shares, points)


def _from_corner(gaps: Array) -> tuple[Array, Array]:
    """From the distances to faces at right angles: the whole distance, and each face's share of the normal."""
    beyond = np.maximum(gaps, 0)
    outside = np.linalg.norm(beyond, axis=-1, keepdims=True)
    nearest = np.eye(gaps.shape[-1])[gaps.argmax(-1)]
    shares = np.where(outside > _TINY, beyond / np.maximum(outside, _TINY), nearest)
    return (shares * gaps).sum(-1), shares
