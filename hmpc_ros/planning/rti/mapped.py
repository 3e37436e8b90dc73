"""CasADi expressions at each node of a plan in turn, by CasADi's interpreter. It is slower than `Batched`."""

from collections.abc import Mapping, Sequence

import casadi as ca
import numpy as np


class Mapped:
    """Fill `given`, call `run`, read `found`. Only the results are in single precision."""

    def __init__(self, inputs: Mapping[str, ca.SX], outputs: Sequence[ca.SX], nodes: int) -> None:
        self.given = {name: np.zeros((nodes, symbol.numel())) for name, symbol in inputs.items()}
        # Most entries are zeros or repeats, so only the distinct ones are computed, and then spread out.
        entries = ca.densify(ca.cse(ca.vertcat(*(ca.vec(output.T) for output in outputs)))).nonzeros()
        _, first, source = np.unique(
            [entry.element_hash() for entry in entries], return_index=True, return_inverse=True
        )
        order = np.argsort(first)  # hashes are addresses, which differ from run to run
        function = ca.Function("node", [*inputs.values()], [ca.vertcat(*(entries[i] for i in first[order]))])
        self._distinct = np.zeros(nodes * len(first))
        self._buffers, self._evaluate = function.map(nodes).buffer()
        self._buffers.set_res(0, self._distinct.data)
        for index, array in enumerate(self.given.values()):
            if array.size:
                self._buffers.set_arg(index, array.data)

        ends = np.cumsum([output.numel() for output in outputs])[:-1]
        sources = np.argsort(order)[source] + len(first) * np.arange(nodes)[:, None]
        self._sources = np.concatenate([part.ravel() for part in np.split(sources, ends, axis=1)])
        self._dense = np.zeros(self._sources.size, np.float32)
        parts = zip(np.split(self._dense, nodes * ends), outputs, strict=True)
        self.found = [part.reshape(nodes, *output.shape) for part, output in parts]

    def run(self) -> None:
        self._evaluate()
        self._distinct.astype(np.float32).take(self._sources, out=self._dense, mode="wrap")  # "raise" would copy
