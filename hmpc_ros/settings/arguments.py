"""From what a user types or saves to checked `Settings`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from hmpc_ros.errors import HmpcError, did_you_mean, note, one_line
from hmpc_ros.files import user_path
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.schema import validated
from hmpc_ros.settings.checks import check_together
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.settings.names import Pair, dotted, is_ours, nested, once_each, typed
from hmpc_ros.settings.parameter_files import for_flight, read_blocks
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.system import Identified
from hmpc_ros.systems.registry import system_class
from hmpc_ros.yaml_text import read_yaml

_GUSTY_AIR = {"sim.wind": (1.6, 1.2, 0.0), "sim.gusts": 0.25}
_ROS_OWN = ("start_type_description_service", "qos_overrides")


class Layer(NamedTuple):
    """Values from one place, by their dotted names."""

    pairs: list[Pair]
    source: str = ""  # the file, if any
    shared: bool = False  # whether other nodes read it too, so that not every name is ours


def share_folder() -> Path:
    """The folder that holds config/ and launch/: the checkout, or the installed share/hmpc_ros."""
    here = Path(__file__).resolve()
    places = [here.parents[2], *(prefix / "share" / "hmpc_ros" for prefix in [*here.parents, Path(sys.prefix)])]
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
    earlier = {name: value for name, value in (values or {}).items() if name not in more}
    return layered_settings([Layer(list(dotted(earlier))), Layer(list(dotted(more)))])


def resolve_settings(values: Mapping[str, Any], fallbacks: Mapping[str, Any]) -> Settings:
    """`make_settings`, with `fallbacks` (a launch file's, or the demo's) that the config file wins over."""
    return layered_settings([Layer(list(dotted(values)))], fallbacks)


def layered_settings(
    layers: Sequence[Layer], fallbacks: Mapping[str, Any] | None = None, namespace: str | None = None
) -> Settings:
    """Later layers win, and all win over the config that they name. `namespace` picks that file's blocks."""
    if config := last_value(layers, "config"):
        stated = last_value(layers, "namespace")
        layers = [*_config_layers(_config_path(str(config)), str(stated) if stated else namespace), *layers]
    layers = [Layer(list(dotted(fallbacks or {}))), *layers]
    try:
        kind = _system_of(layers)
    except HmpcError as error:
        raise _blamed(error, layers) from None
    given = _merged(layers, kind)
    try:
        return _resolved(given, kind)
    except HmpcError as error:
        raise _blamed(error, layers) from None


def last_value(layers: Sequence[Layer], name: str) -> Any:
    values = (value for layer in reversed(layers) for key, value in layer.pairs if key == name)
    return next((value for value in values if value is not None), None)


def bare_constants(kind: type[System]) -> set[str]:
    """Those that need no `nominal.` before them."""
    return set(kind.Constants.model_fields) - set(Settings.model_fields)


def _merged(layers: Sequence[Layer], kind: type[System]) -> dict[str, Any]:
    constants, given = bare_constants(kind), dict[str, Any]()
    ignored: dict[str, list[str]] = {}
    for layer in layers:
        pairs = []
        for name, value in layer.pairs:
            if name.partition(".")[0] in _ROS_OWN:
                continue
            if layer.shared and not is_ours(name, value, constants):
                ignored.setdefault(layer.source or "-p", []).append(name)
            else:
                pairs.append((name, value))
        try:
            given |= once_each(typed(pairs), constants)
        except HmpcError as error:
            raise HmpcError(f"{layer.source}: {error}" if layer.source else str(error)) from None
    for source, names in ignored.items():
        note(f"{source}: ignored what is no setting of ours: {', '.join(dict.fromkeys(names))}.")
    return given


def _blamed(error: HmpcError, layers: Sequence[Layer]) -> HmpcError:
    """With the name of the file, if the setting that the error is about came from one."""
    sources, message = dict[str, str](), str(error).partition("Did you mean")[0]
    for layer in layers:
        for name, value in layer.pairs:
            signs = [f'no setting "{name.partition(".")[0]}"', *([name] if name != "config" else [])]
            signs += [f"{value}:"] if name in ("model", "out") and value else []
            sources |= dict.fromkeys(map(one_line, signs), layer.source)
    source = sources.get(max((sign for sign in sources if sign in message), key=len, default=""))
    return HmpcError(f"{source}: {error}") if source else error


def _config_path(name: str) -> Path:
    path, shipped = user_path(name), {file.stem: file for file in share_folder().glob("config/*.yaml")}
    if path.is_file() or (path.exists() and name not in shipped):
        return path
    if name.removeprefix("config/").removesuffix(".yaml") in shipped:
        return shipped[path.stem]
    raise HmpcError(f'config: there is no file "{name}". Check the path.{did_you_mean(name, shipped)}')


def _config_layers(path: Path, namespace: str | None) -> list[Layer]:
    content = read_yaml(path)
    try:
        blocks = read_blocks(content)
        parts = for_flight(blocks, namespace, path) if blocks else [list(dotted(content))]
        if any(name == "config" and value for pairs in parts for name, value in pairs):
            raise HmpcError("a config cannot name another. Copy its settings in.")
    except HmpcError as error:
        raise HmpcError(f"{path}: {error}") from None
    return [
        Layer(
            [(name, beside(path, value) if name == "model" else value) for name, value in pairs],
            str(path),
            bool(blocks),
        )
        for pairs in parts
    ]


def beside(file: Path, name: Any) -> Any:
    """A file that another one names is looked for beside that one first."""
    if isinstance(name, list):
        return [beside(file, each) for each in name]
    with suppress(OSError):  # whoever opens it says what is wrong with it
        if name and (near := file.parent / str(name)).exists():
            return str(near)
    return name


def _system_of(layers: Sequence[Layer]) -> type[System]:
    name = str(last_value(layers, "system") or "quadrotor")
    if str(last_value(layers, "output")).strip() != "rates":
        return system_class(name)
    if name not in ("quadrotor", "quadrotor-rates"):
        raise HmpcError(f"output:=rates is for system:=quadrotor, not {name}. Leave one of them out.")
    return system_class("quadrotor-rates")


def _resolved(given: dict[str, Any], kind: type[System]) -> Settings:
    values = dict(kind.defaults)
    values |= _GUSTY_AIR if given.get("mismatch") == "gusty" else {}
    values |= {"reference": "hold"} if given.get("plant") == "external" else {}
    values |= _fitted_plant(given, kind)
    values |= given
    try:
        settings = validated(Settings, nested(values))
    except HmpcError as error:
        names = (name for key in values for name in (key, key.partition(".")[0]))
        unknown = next((name for name in names if f'no setting "{name}"' in str(error)), "")
        if "." in unknown:  # the group is right, and the hint is for a name in it
            raise
        if hint := did_you_mean(unknown, [*bare_constants(kind), *Settings.model_fields]):
            raise HmpcError(f'There is no setting "{unknown}".{hint}') from None
        raise
    check_together(settings)
    return with_constants_read(settings, kind)


def with_constants_read(settings: Settings, kind: type[System]) -> Settings:
    """Constants that were typed as text, as the numbers and truth values that they are."""
    types: dict[str, Any] = {name: field.annotation for name, field in kind.Constants.model_fields.items()}

    def read(constants: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: TypeAdapter(types[name]).validate_python(value) if types.get(name) in (float, bool) else value
            for name, value in constants.items()
        }

    return settings.model_copy(update={"nominal": read(settings.nominal), "actual": read(settings.actual)})


def _fitted_plant(given: Mapping[str, Any], kind: type[System]) -> dict[str, Any]:
    """A fitted model is simulated as the vehicle that it describes, which may have no thrust to spare for a preset."""
    model = load_model(str(given["model"]), kind) if given.get("model") else None
    if model and model.calibration and given.get("mismatch", "fitted") == "fitted":
        return {"mismatch": "fitted", "sim.delay": model.delay, "sim.lag": model.lag}
    if given.get("mismatch") == "fitted":
        raise HmpcError("mismatch:=fitted needs a model from hmpc fit. Add model:=FILE, or choose another mismatch.")
    # The errors of identified equations are mismatch enough.
    return {"mismatch": "none"} if model and isinstance(model.system, Identified) else {}
