"""Import paths that a release documented, and that have moved since. They keep working."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

MOVED = {
    "hmpc_ros.arguments": "hmpc_ros.settings.arguments",
    "hmpc_ros.settings_reference": "hmpc_ros.settings.reference",
    "hmpc_ros.logs.flight": "hmpc_ros.logs.flights.reader",
    "hmpc_ros.logs.recorder": "hmpc_ros.logs.recording.recorder",
    "hmpc_ros.logs.state_log": "hmpc_ros.logs.recording.state_log",
    "hmpc_ros.systems.quadrotor": "hmpc_ros.systems.multirotor.quadrotor",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`, under which an old path gives the very module of the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's default will do, since `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        spec: Any = find_spec(MOVED[name])
        return spec.loader.get_code(spec.name)
