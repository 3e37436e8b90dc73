"""The values that a task's parameters have now."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.task import GROUP, checked_parameters


class TaskParameters:
    """They begin as the task's own, also with a planner that has flown before."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self.values = planner, planner.problem.task.parameters
        planner.tune(self.values)

    def change(self, changes: Mapping[str, Any]) -> None:
        """All of them, from the next plan on; or else none."""
        values = checked_parameters(type(self.values), {**dict(self.values), **changes})
        for name in changes:
            if not _is_shaped(getattr(values, name), like := getattr(self.values, name)):
                raise HmpcError(f"{GROUP}.{name} keeps its size in flight. Give {np.size(like)} numbers.")
        self._planner.tune(values)
        self.values = values


def _is_shaped(value: Any, like: Any) -> bool:
    try:
        return np.shape(value) == np.shape(like)
    except ValueError:  # its rows differ in length
        return False
