"""From what a user types or saves to checked `Settings`."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError, about, did_you_mean, in_file
from hmpc_ros.files import user_path
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.settings.names import Layer, bare_constants, dotted, last_value, overlap, own_layers
from hmpc_ros.settings.parameter_files import config_layers
from hmpc_ros.settings.resolution import resolved
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import DEFAULT, WITH_RATES, flown_class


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
    return layered_settings([Layer(dotted(earlier)), Layer(dotted(more))])


def resolve_settings(values: Mapping[str, Any], fallbacks: Mapping[str, Any]) -> Settings:
    """`make_settings`, with `fallbacks` (a launch file's, or the demo's) that the config file wins over."""
    return layered_settings([Layer(dotted(values))], fallbacks)


def layered_settings(
    layers: Sequence[Layer], fallbacks: Mapping[str, Any] | None = None, namespace: str | None = None
) -> Settings:
    """Later layers win, and all win over the config that they name. `namespace` picks that file's blocks."""
    if config := last_value(layers, "config"):
        with about("config"):
            stated = last_value(layers, "namespace")
            layers = [*config_layers(_config_path(str(config)), str(stated) if stated else namespace), *layers]
    layers = [Layer(dotted(fallbacks or {})), *layers]
    with _blamed_on(layers):
        kind = _flown_class(layers)
    layers = own_layers(layers, bare_constants(kind))
    with _blamed_on(layers):
        return resolved({name: value for layer in layers for name, value in layer.pairs}, kind)


def _flown_class(layers: Sequence[Layer]) -> type[System]:
    name, is_bridged = str(last_value(layers, "system", DEFAULT)), last_value(layers, "plant") == "mavlink"
    output = str(last_value(layers, "output", "rates" if is_bridged else "")).strip()
    if is_bridged and (output != "rates" or name.removesuffix("-rates") not in WITH_RATES):
        message = "plant:=mavlink sends a multirotor's thrust and body rates. Leave out system and output."
        raise HmpcError(message, settings=["output", "system", "plant"])
    return flown_class(name, output)


@contextmanager
def _blamed_on(layers: Sequence[Layer]) -> Iterator[None]:
    """An error starts with the name of the file, if the setting that it is about came from one."""
    try:
        yield
    except HmpcError as error:
        given = [(name, layer.source) for layer in reversed(layers) for name, _ in layer.pairs]
        sources = (source for setting in error.settings for name, source in given if overlap(name, setting))
        with in_file(next(sources, "")):
            raise


def _config_path(name: str) -> Path:
    path, shipped = user_path(name), {file.stem: file for file in share_folder().glob("config/*.yaml")}
    if path.is_file() or (path.exists() and name not in shipped):
        return path
    if name.removeprefix("config/").removesuffix(".yaml") in shipped:
        return shipped[path.stem]
    raise HmpcError(f'config: there is no file "{name}". Check the path.{did_you_mean(name, shipped)}')
