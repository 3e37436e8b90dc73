"""A node's command line. It imports no ROS.

Parameters are read here and not by rcl, which refuses [1, 2.5], takes 030 for 24 and hides where a name came from.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hmpc_ros.errors import HmpcError, note
from hmpc_ros.files import user_path
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import layered_settings
from hmpc_ros.settings.names import Layer, dotted
from hmpc_ros.settings.parameter_files import matches, node_layers
from hmpc_ros.yaml_text import parse_yaml

_PARAMETER_FLAGS = ("-p", "--param", "--params-file")


@dataclass
class RosArguments:
    for_rcl: list[str] = field(default_factory=list)  # all but the parameters
    parameters: list[tuple[str, str]] = field(default_factory=list)  # each flag, and the word after it
    remaps: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, words: Sequence[str]) -> "RosArguments":
        found, inside, rest = cls(), False, iter(words)
        for word in rest:
            inside = word == "--ros-args" or (inside and word != "--")
            if inside and word in (*_PARAMETER_FLAGS, "-r", "--remap"):
                if (value := next(rest, None)) is None:
                    raise HmpcError(f"{word} is the last argument. Give its value after it.")
                if word in _PARAMETER_FLAGS:
                    found.parameters.append((word, value))
                else:
                    found.remaps.append(value)
                    found.for_rcl += [word, value]
            else:
                if not inside and ":=" in word:
                    note(f"{word} sets no setting here. A node takes one as: --ros-args -p {word}")
                found.for_rcl.append(word)
        return found

    def full_names(self, node: str, topic: str) -> list[str]:
        """Those that a relative `topic` may come to have, before rcl is there to say."""
        full_name = self._full_name(node)
        rules = (rule.partition(":=") for rule in self.remaps)
        names = [topic, *(new for old, _, new in rules if old.replace(":", "/").endswith(f"/{topic}") or old == topic)]
        namespace = full_name.rpartition("/")[0]
        return [name if name.startswith("/") else f"{namespace}/{name}" for name in names]

    def layers(self, node: str, shared: bool = False) -> list[Layer]:
        """Later wins. With `shared`, even -p may hold what a parent launch file sets for all its nodes."""
        full_name, layers = self._full_name(node), []
        for flag, word in self.parameters:
            if flag == "--params-file":
                layers += node_layers(user_path(word), full_name)
                continue
            name, separator, text = word.partition(":=")
            if not (name and separator):
                raise HmpcError(f'"{flag} {word}" is not of the form name:=value. Write it like -p duration:=10')
            only, _, name = name.rpartition(":")
            if not only or matches(only, full_name):
                layers.append(Layer(dotted({name: parse_yaml(text, f"{flag} {name}")}), shared=shared))
        return layers

    def settings(self, node: str, layers: list[Layer]) -> Settings:
        return layered_settings(layers, namespace=self._full_name(node).rpartition("/")[0] or None)

    def _full_name(self, node: str) -> str:
        def remapped(what: str, name: str, default: str) -> str:
            rules = (re.fullmatch(rf"(?:{re.escape(name)}:)?__(?:{what}):=(.*)", rule) for rule in self.remaps)
            return next((rule[1] for rule in rules if rule), default)

        node = remapped("node|name", node, node)
        return f"{remapped('ns', node, '').rstrip('/')}/{node}"


def log_arguments() -> list[str]:
    """A ROS process dies if it cannot write its log file. With these it then logs to the screen only."""
    home = os.environ.get("ROS_HOME") or (os.environ.get("HOME") and "~/.ros") or os.devnull
    with suppress(OSError, HmpcError):
        folder = user_path(os.environ.get("ROS_LOG_DIR") or f"{home}/log")
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK | os.X_OK):
            return []
    return ["--ros-args", "--disable-external-lib-logs"]


def explain_rcl_error(error: Exception) -> HmpcError:
    """rcl's message, without the places in its source."""
    if type(error).__name__ == "UnknownROSArgsError":
        return HmpcError(f"ROS does not know the arguments {error}. Give a setting as: -p name:=value")
    reason = re.split(r", at \S+:\d+|\. Error: Expected lexeme", str(error))[0].rpartition("rcl: ")[2].rstrip(".")
    fix = "Write it like -r state:=odom or -r __ns:=/uav1" if "remap" in reason else "Correct that."
    return HmpcError(f"ROS could not start: {reason}. {fix}")
