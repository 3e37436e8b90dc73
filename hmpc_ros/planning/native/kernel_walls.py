"""The walls, placed by kernels/walls.h."""

import ctypes

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.trespass import BELOW_REFERENCE
from hmpc_ros.planning.limits import walls
from hmpc_ros.planning.limits.obstacles import ELLIPSE_ITERATIONS, Obstacles
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.compiler import KernelUnavailable, load_kernel
from hmpc_ros.planning.problem import Problem

_SHARED = """FACES NEAREST FENCE FLOOR FLOOR_FACE FLOOR_PRIORITY NEAR FAR WIDEST_SHARE STRAY_SHARE STRAY_SPEED SKEW
    STEEPEST_DODGE OVERHEAD HEADROOM"""
WALL_CONSTANTS = {
    **{name: getattr(walls, name) for name in _SHARED.split()},
    "WALL_SCALE": walls.SCALE,
    "BELOW_REFERENCE": BELOW_REFERENCE,
    "ELLIPSE_ITERATIONS": ELLIPSE_ITERATIONS,
}
_POINTERS = """sweeps bodies around times recovered least_margins free_axes fence margins points walls sights
    distances"""
_SIGHT_SIZE = 11


class _Scene(ctypes.Structure):
    """Mirrors `struct scene` of kernels/walls.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS.split()),
        *((name, ctypes.c_double) for name in ("most_recovered", "min_height", "seen_at")),
        *((name, ctypes.c_int) for name in ("obstacles", "nodes")),
    )


class KernelWalls(walls.Walls):
    def __init__(self, problem: Problem, surroundings: Surroundings, library: ctypes.CDLL) -> None:
        super().__init__(problem, surroundings)
        nodes = len(self.table)
        self._points, self._scratch = np.zeros((nodes, 3)), np.zeros((2, nodes, _SIGHT_SIZE))
        fixed = self._times, self._recovered, self._least_margins, self._free_axes
        changing = surroundings.fence, surroundings.margins, self._points, self.table, *self._scratch
        addresses = [array.ctypes.data for array in (*fixed, *changing)]
        numbers = self._most_recovered, self._min_height
        self._scene = _Scene(None, None, ctypes.addressof(surroundings), *addresses, *numbers, nodes=nodes)
        self.address = ctypes.addressof(self._scene)
        self._obstacles: Obstacles | None = None
        self._place = library.place_walls
        self._place.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)

    def refresh(self) -> None:
        """Let the kernel see the obstacles as they are now."""
        if (obstacles := self._surroundings.obstacles) is self._obstacles:
            return
        sweeps = np.column_stack([obstacles.centres, obstacles.velocities, obstacles.extents])
        bodies = np.column_stack([obstacles.rotations.reshape(-1, 9), obstacles.half_sizes, obstacles.shapes])
        self._obstacles, self._tables = obstacles, [np.ascontiguousarray(each, float) for each in (sweeps, bodies)]
        self._scene.sweeps, self._scene.bodies = (table.ctypes.data for table in self._tables)
        self._scene.obstacles, self._scene.seen_at = len(obstacles), obstacles.time

    def place(self, points: Array, setpoints: Array) -> None:
        self.refresh()
        self._points[:], setpoints = points, np.ascontiguousarray(setpoints, float)
        self._place(self.address, setpoints.ctypes.data, setpoints.shape[1])


def quickest_walls(problem: Problem, surroundings: Surroundings) -> walls.Walls:
    try:
        return KernelWalls(problem, surroundings, load_kernel("walls", LaneCode(**WALL_CONSTANTS).source))
    except KernelUnavailable:
        return walls.Walls(problem, surroundings)
