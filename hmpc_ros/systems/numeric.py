"""CasADi expressions as NumPy functions."""

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array

_MAX_ROWS = 64  # longer batches go through in pieces, which bounds the buffers that are kept
_Buffers = tuple[list[Array], list[Array], Callable[[], None], object]  # inputs, outputs, the call, and their owners


class Numeric:
    """Evaluates expressions on one row, or on a batch of rows.

    It goes through CasADi's buffers, which cost a tenth of an ordinary call. Each thread has its own.
    """

    def __init__(self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX]) -> None:
        self._shapes = [out.shape[:1] if out.is_column() else out.shape for out in outputs]
        # CasADi is column-major, so the transposes come out in NumPy's order.
        self._function = ca.Function("numeric", list(inputs), [ca.densify(ca.vec(out.T)) for out in outputs])
        self._bound: dict[tuple[int, int | None], _Buffers] = {}

    def __call__(self, *arguments: Any) -> list[Array]:
        """The first argument decides whether this is a batch. The others are broadcast against it."""
        first = arguments[0] if isinstance(arguments[0], np.ndarray) else np.asarray(arguments[0])
        rows = None if first.ndim == 1 else len(first)
        if rows is not None and not 0 < rows <= _MAX_ROWS:
            return self._in_pieces(rows, arguments)
        inputs, outputs, evaluate, _ = self._bound.get((get_ident(), rows)) or self._bind(rows)
        for buffer, argument in zip(inputs, arguments, strict=True):
            buffer[...] = argument
        evaluate()
        return list(map(np.ndarray.copy, outputs))

    def _in_pieces(self, rows: int, arguments: Sequence[Any]) -> list[Array]:
        results = [np.empty((rows, *shape)) for shape in self._shapes]
        for start in range(0, rows, _MAX_ROWS):
            part = slice(start, start + _MAX_ROWS)
            piece = [argument[part] if np.ndim(argument) == 2 else argument for argument in arguments]
            for result, values in zip(results, self(*piece), strict=True):
                result[part] = values
        return results

    def _bind(self, rows: int | None) -> _Buffers:
        batch = () if rows is None else (rows,)
        inputs = [np.zeros((*batch, self._function.numel_in(i))) for i in range(self._function.n_in())]
        outputs = [np.zeros((*batch, *shape)) for shape in self._shapes]
        mapped = self._function.map(rows or 1)
        buffers, evaluate = mapped.buffer()
        for index, array in enumerate(inputs):
            if array.size:
                buffers.set_arg(index, array.data)
        for index, array in enumerate(outputs):
            if array.size:
                buffers.set_res(index, array.data)
        return self._bound.setdefault((get_ident(), rows), (inputs, outputs, evaluate, (mapped, buffers)))
