"""A task's parameters as the controller's ROS parameters, which may be set in flight and outlive a restart."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter

from hmpc_ros.control.task_parameters import TaskParameters
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import read_text
from hmpc_ros.nodes.base import FlightNode, as_parameter
from hmpc_ros.nodes.recovery import Recovery
from hmpc_ros.planning.task import GROUP
from hmpc_ros.settings.names import flattened
from hmpc_ros.yaml_text import MAX_BYTES

FORMAT_VERSION = 1
_SUFFIX = ".task"  # of the file beside the mission's record


class TaskInbox:
    def __init__(self, node: FlightNode, parameters: TaskParameters, recovery: Recovery) -> None:
        self._node, self._parameters, self._recovery = node, parameters, recovery
        self._restored: dict[str, Any] = {}  # until they are set again, or this turns out to be another flight
        if recovery.taken_up and node.settings.task:
            self._restore(recovery.taken_up.with_suffix(_SUFFIX))
        fields = type(parameters.values).model_fields
        for name, value in parameters.values.model_dump(mode="json").items():
            # The type is free, since `ros2 param set` takes 1 for an integer and [1, 2.5] for text.
            descriptor = ParameterDescriptor(description=fields[name].description or "", dynamic_typing=True)
            node.declare_parameter(f"{GROUP}.{name}", as_parameter(value), descriptor)
        node.add_on_set_parameters_callback(self._take)

    def update(self) -> None:
        """After each state."""
        if self._restored and not self._recovery.has_resumed:
            given = self._node.settings.task_parameters
            first = [Parameter(f"{GROUP}.{name}", value=as_parameter(given[name])) for name in self._restored]
            self._restored = {}
            self._node.set_parameters_atomically(first)

    def _take(self, parameters: list[Parameter]) -> SetParametersResult:
        ours = {each.name.partition(".")[2]: each.value for each in parameters if each.name.startswith(f"{GROUP}.")}
        if ours:
            try:
                self._node.on_main_thread(partial(self._change, flattened(ours), set(ours)))
            except HmpcError as error:
                return SetParametersResult(successful=False, reason=str(error))
            self._store()
        return SetParametersResult(successful=True)

    def _change(self, values: dict[str, Any], names: set[str]) -> None:
        self._parameters.change(values)
        self._restored = {name: value for name, value in self._restored.items() if name not in names}

    def _store(self) -> None:
        """A few bytes that need only outlive the process, so nothing is synced. The journal tells of a failure."""
        if self._recovery.path is None:
            return
        settings, path = self._node.settings, self._recovery.path.with_suffix(_SUFFIX)
        values = self._parameters.values.model_dump(mode="json")
        content = {"format_version": FORMAT_VERSION, "task": settings.task, "given": settings.task_parameters}
        with suppress(OSError):
            (draft := path.with_suffix(f"{_SUFFIX}-draft")).write_text(json.dumps(content | {"values": values}))
            draft.replace(path)

    def _restore(self, path: Path) -> None:
        """A value that somebody has since given anew wins over the stored one."""
        if not path.exists():
            return
        settings = self._node.settings
        try:
            stored = json.loads(read_text(path, MAX_BYTES))
            if stored["format_version"] != FORMAT_VERSION:
                raise ValueError
            if stored["task"] == settings.task:
                same = [name for name, value in settings.task_parameters.items() if stored["given"].get(name) == value]
                self._parameters.change(changes := {name: stored["values"][name] for name in same})
                self._restored = changes
                self._store()
        except (HmpcError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self._node.warn("task", f"The stored {GROUP} are damaged, or no longer suit the task. Set them again.")
