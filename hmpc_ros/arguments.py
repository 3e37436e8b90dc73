"""From what a user types or saves to checked `Settings`."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hmpc_ros.assembly import first_model, network_inputs, true_system
from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.files import parse_yaml, read_yaml
from hmpc_ros.learning.priors import MAX_LINEAR_WEIGHTS
from hmpc_ros.residuals.model import feature_count
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.schema import declared, validated
from hmpc_ros.settings import Settings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified import Identified
from hmpc_ros.systems.registry import system_class

_GUSTY_AIR = {"sim.wind": (1.6, 1.2, 0.0), "sim.gusts": 0.25}
_NAMESPACE = re.compile(r"/?|/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*/?", re.ASCII)


def share_folder() -> Path:
    """The folder that holds config/ and launch/: the checkout, or the installed share/hmpc_ros."""
    here = Path(__file__).resolve()
    places = [here.parents[1], *(prefix / "share" / "hmpc_ros" for prefix in [*here.parents, Path(sys.prefix)])]
    return next((place for place in places if (place / "config" / "hmpc.rviz").is_file()), places[0])


def parse_assignments(words: Iterable[str]) -> dict[str, str]:
    """`name:=value` words as a mapping."""
    assignments = {}
    for word in words:
        name, separator, value = word.partition(":=")
        if not separator:
            example = word.lstrip("-").replace("=", ":=", 1) if "=" in word else "duration:=10"
            raise HmpcError(f'"{word}" is not of the form name:=value. Write it like {example}')
        assignments[name] = value
    return assignments


def make_settings(values: Mapping[str, Any] | None = None, **more: Any) -> Settings:
    """Checked settings. Names are dotted or nested, and values are Python's own or text.

    Later wins: the defaults, the system's defaults, the `config` file, then these.
    """
    return resolve_settings({**(values or {}), **more}, {})


def resolve_settings(values: Mapping[str, Any], fallbacks: Mapping[str, Any]) -> Settings:
    """`make_settings`, with `fallbacks` (a launch file's, or the demo's) that the config file wins over."""
    given = dict(flattened(values))
    if not given.get("config"):
        return _resolved({**fallbacks, **given})
    path = _config_path(str(given["config"]))
    saved = _read_config(path)
    try:
        return _resolved({**fallbacks, **saved, **given})
    except HmpcError as error:
        blamed = any(name in str(error) for name in saved.keys() - given.keys())
        raise HmpcError(f"{path}: {error}" if blamed else str(error)) from None


def _config_path(name: str) -> Path:
    path, shipped = Path(name).expanduser(), {file.stem: file for file in share_folder().glob("config/*.yaml")}
    if path.is_file() or (path.exists() and name not in shipped):
        return path
    if name.removeprefix("config/").removesuffix(".yaml") in shipped:
        return shipped[path.stem]
    raise HmpcError(f'config: there is no file "{name}". Check the path.{did_you_mean(name, shipped)}')


def _read_config(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    if len(content) == 1 and isinstance(only := next(iter(content.values())), dict) and "ros__parameters" in only:
        content = only["ros__parameters"] or {}  # a ROS parameter file
    try:
        saved = dict(flattened(content))
    except HmpcError as error:
        raise HmpcError(f"{path}: {error}") from None
    if saved.pop("config", ""):
        raise HmpcError(f"{path}: a config cannot name another. Copy its settings in.")
    if saved.get("model") and (beside := path.parent / str(saved["model"])).exists():
        saved["model"] = str(beside)
    return saved


def flattened(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values under their dotted names, with typed lists and nulls read."""
    fields = dict(declared(Settings))
    if not isinstance(values, Mapping):
        raise HmpcError('Settings must be lines of the form "name: value".')
    for key, value in values.items():
        name = f"{prefix}{key}".strip()
        is_text = name in fields and fields[name].annotation is str
        is_group = name in ("nominal", "actual") or any(field.startswith(f"{name}.") for field in fields)
        value = (str(value) if isinstance(value, Path) else value) if is_text else _typed(value, name)
        if isinstance(value, Mapping):
            yield from flattened(value, f"{name}.")
        elif value is not None or not (is_text or is_group):  # a heading may have nothing under it
            yield name, value


def _typed(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    if value.lstrip().startswith(("[", "{")):
        return parse_yaml(value, name)
    # Numbers stay text, for pydantic to read: YAML would take 010 for 8.
    return None if value.strip() == "null" else value.strip()


def _resolved(given: dict[str, Any]) -> Settings:
    name = str(given.get("system", "quadrotor"))
    if given.get("output") == "rates" and name not in ("quadrotor", "quadrotor-rates"):
        raise HmpcError(f"output:=rates is for system:=quadrotor, not {name}. Leave one of them out.")
    kind = system_class("quadrotor-rates" if given.get("output") == "rates" else name)
    constants = set(kind.Constants.model_fields) - set(Settings.model_fields)
    values = dict(kind.defaults)
    values |= _GUSTY_AIR if given.get("mismatch") == "gusty" else {}
    values |= {"reference": "hold"} if given.get("plant") == "external" else {}
    values |= _fitted_plant(given, kind)
    values |= {f"nominal.{key}" if key in constants else key: value for key, value in given.items()}
    try:
        settings = validated(Settings, _nested(values))
    except HmpcError as error:
        unknown = next((key for key in values if f'no setting "{key}"' in str(error)), "")
        if hint := did_you_mean(unknown, [*constants, *Settings.model_fields]):
            raise HmpcError(f'There is no setting "{unknown}".{hint}') from None
        raise
    _check_together(settings)
    return settings.model_copy(
        update={group: _as_read(getattr(settings, group), kind) for group in ("nominal", "actual")}
    )


def _as_read(constants: Mapping[str, Any], kind: type[System]) -> dict[str, Any]:
    """Constants that were typed as text, as the numbers that they are."""
    fields = kind.Constants.model_fields
    return {
        name: float(value) if name in fields and fields[name].annotation is float else value
        for name, value in constants.items()
    }


def _fitted_plant(given: Mapping[str, Any], kind: type[System]) -> dict[str, Any]:
    """A fitted model is simulated as the vehicle that it describes, which may have no thrust to spare for a preset."""
    model = load_model(str(given["model"]), kind) if given.get("model") else None
    if model and model.calibration and given.get("mismatch", "fitted") == "fitted":
        return {"mismatch": "fitted", "sim.delay": model.delay, "sim.lag": model.lag}
    if given.get("mismatch") == "fitted":
        raise HmpcError("mismatch:=fitted needs a model from hmpc fit. Add model:=FILE, or choose another mismatch.")
    # The errors of identified equations are mismatch enough.
    return {"mismatch": "none"} if model and isinstance(model.system, Identified) else {}


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        *groups, leaf = name.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
            if not isinstance(level, dict):
                raise HmpcError(f'There is no setting "{name}": {group} is a single value.')
        level[leaf] = value
    return nested


def _check_together(settings: Settings) -> None:
    """What no single setting shows. This also builds the systems, and reads the model file."""
    if not _NAMESPACE.fullmatch(settings.namespace):
        raise HmpcError(f"namespace cannot be {settings.namespace!r}: use letters, digits and _, with no digit first.")
    model = first_model(settings)
    system = true_system(settings, model)
    if model.calibration and settings.plant == "sim" and (system.rest_control() >= system.limits[1]).any():
        raise HmpcError(
            f"With mismatch:={settings.mismatch}, this vehicle is too heavy to hover. Use mismatch:=fitted."
        )
    if settings.residual == "mlp" and not feature_count(model.system, network_inputs(settings, model)):
        raise HmpcError("learner.inputs leaves the network with nothing to see. Add velocity.")
    feature_count(model.system, network_inputs(settings, model))
    if settings.learner.hidden[-1] * len(system.velocities) > MAX_LINEAR_WEIGHTS:
        widest = MAX_LINEAR_WEIGHTS // len(system.velocities)
        raise HmpcError(f"learner.hidden: the last layer is too wide to learn in flight. Use at most {widest}.")
    if settings.sim.start_state is not None and len(settings.sim.start_state) != system.state_size:
        raise HmpcError(f"sim.start_state needs {system.state_size} values: {system.coordinates + system.velocities}.")
    if any(event.actuator > len(system.controls) for event in settings.sim.events):
        raise HmpcError(f"sim.events: {system.name} has {len(system.controls)} actuators. Count them from 1.")
    if settings.reference == "goal" and not settings.safety.fences_in(system.locate(system.rest_state(settings.goal))):
        raise HmpcError("goal is outside the geofence. Move it, or safety.fence_min and safety.fence_max.")
