"""A model's numbers where the C kernels read them."""

import ctypes

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import MAX_HIDDEN_LAYERS, MAX_WIDTH, Network

NETWORK_LIMITS = {"MAX_WIDTH": MAX_WIDTH, "MAX_LAYERS": MAX_HIDDEN_LAYERS + 1}


class KernelModel(ctypes.Structure):
    """Mirrors `struct model` of kernels/network.h, and keeps alive the arrays that it points to."""

    _fields_ = (
        ("numbers", ctypes.c_void_p),
        ("coefficients", ctypes.c_void_p),
        ("parameters", ctypes.c_void_p),
        ("layers", ctypes.c_int),
        ("sizes", ctypes.c_int * (MAX_HIDDEN_LAYERS + 2)),
    )

    def __init__(self, numbers: Array, terms: int) -> None:
        self._numbers, self._coefficients = numbers, np.zeros(terms, np.float32)
        self._parameters = np.zeros(0, np.float32)
        self._sizes: tuple[int, ...] = ()
        super().__init__(numbers.ctypes.data, self._coefficients.ctypes.data)

    def tune(self, numbers: Array) -> None:
        self._numbers[: len(numbers)] = numbers

    def load(self, model: Model) -> None:
        network = model.network
        if (network.sizes if network else ()) != self._sizes:
            self._reshape(model, network)
        self._coefficients[...] = model.coefficients
        if network:
            self._parameters[...] = network.parameters

    def _reshape(self, model: Model, network: Network | None) -> None:
        # The kernel trusts these sizes with its memory.
        if defect := model.defect():
            raise ValueError(f"This model cannot be planned with: {defect}.")
        self._sizes = network.sizes if network else ()
        self._parameters = np.zeros(network.parameters.size if network else 0, np.float32)
        self.parameters, self.layers = self._parameters.ctypes.data, max(len(self._sizes) - 1, 0)
        self.sizes[: len(self._sizes)] = self._sizes


def aligned_bytes(size: int) -> Array:
    """Zeroed memory on a cache line, as the kernels' vector loads need."""
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]
