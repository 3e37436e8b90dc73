"""The config that rviz2 opens: the shipped one, with a camera and a grid that suit the flight."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import write_atomically
from hmpc_ros.nodes.drawing.camera import camera_for, floor_of
from hmpc_ros.planning.native.compiler import cache_folder
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import share_folder
from hmpc_ros.systems.base import System

_CELLS, _MOST_CELLS = (1, 5, 25, 100), 30  # m; and how many reach as far as the camera is
_BACKDROP = 0.6  # m behind a system that moves in the x-z plane


def write_rviz_config(settings: Settings, system: System) -> Path:
    """rviz2 offers to save into the file that it opened. So that is a copy, and what is saved there is kept."""
    text = yaml.safe_dump(_config(settings, system), sort_keys=False)
    name = f"hmpc-{hashlib.sha256(text.encode()).hexdigest()[:8]}.rviz"
    with suppress(OSError, HmpcError):
        return _kept(cache_folder() / "rviz" / name, text)
    return _kept(Path(tempfile.mkdtemp(prefix="hmpc-")) / name, text)  # a home that cannot be written


def _kept(path: Path, text: str) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
    return path


def _config(settings: Settings, system: System) -> dict[str, Any]:
    config = yaml.safe_load((share_folder() / "config" / "hmpc.rviz").read_text("utf-8"))
    manager, camera, floor = config["Visualization Manager"], camera_for(settings, system), floor_of(settings, system)
    manager["Views"]["Current"] |= {
        "Focal Point": _xyz(*camera.focus),
        "Distance": round(camera.distance, 3),
        "Yaw": round(camera.yaw, 4),
        "Pitch": camera.pitch,
    }
    displays = {display["Name"]: display for display in manager["Displays"]}
    displays["Plan"]["Line Width"] = round(5 * camera.pixel, 4)
    cell = next((size for size in _CELLS if camera.distance < _MOST_CELLS * size), _CELLS[-1])
    x, y, z = (camera.focus / cell).round() * cell
    count = 2 * min(round(camera.distance / cell), _MOST_CELLS)
    displays["Grid"] |= {"Offset": _xyz(x, y, floor or 0.0), "Cell Size": cell, "Plane Cell Count": count}
    if floor is None and not system.free_axes[1]:
        displays["Grid"] |= {"Plane": "XZ", "Offset": _xyz(x, _BACKDROP, z), "Alpha": 0.15}
    return config


def _xyz(*values: float) -> dict[str, float]:
    return {axis: round(float(value), 3) for axis, value in zip("XYZ", values, strict=True)}
