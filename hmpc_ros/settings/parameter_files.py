"""Configs and ROS parameter files, and which of the blocks in those apply to a node or to a whole flight."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hmpc_ros.errors import HmpcError, in_file, note
from hmpc_ros.files import beside
from hmpc_ros.logs.recording.flight_folder import is_old_flight
from hmpc_ros.settings.names import Layer, Pair, dotted
from hmpc_ros.yaml_text import name_of, read_yaml

_NODES = ("controller", "learner", "target", "plant", "mavlink")
_IN_EVERY_DUMP = {"config", "model", "out", "namespace", "lockstep", "planner.horizon", "sim.substep"}


class Block(NamedTuple):
    pattern: str  # a node's full name, which may hold * and **
    pairs: list[Pair]


def config_layers(path: Path, namespace: str | None) -> list[Layer]:
    """Of `config:=`, which is a plain config or a parameter file."""
    content = read_yaml(path)
    with in_file(path):
        blocks = _checked_blocks(content)
        parts = _for_flight(blocks, namespace, path) if blocks else [dotted(content)]
        if any(name == "config" and value for pairs in parts for name, value in pairs):
            raise HmpcError("a config cannot name another. Copy its settings in.")
    found = ([(name, beside(path, value) if name == "model" else value) for name, value in pairs] for pairs in parts)
    return [Layer(pairs, str(path), shared=bool(blocks)) for pairs in found]


def node_layers(path: Path, node: str) -> list[Layer]:
    """Of `--params-file`, in the file's order, as ROS has it."""
    content = read_yaml(path)
    with in_file(path):
        if not (blocks := _checked_blocks(content)) and content:
            raise HmpcError(f"has no ros__parameters block. Give a plain config as: -p config:={path}")
        chosen = [_reusable(block.pairs, path) for block in blocks if matches(block.pattern, node)]
    if blocks and not chosen:
        note(f"{path}: has no block for {node}, so it sets nothing. Head one with /**, or give it as -p config:=FILE.")
    return [Layer(pairs, str(path), shared=True) for pairs in chosen]


def _blocks(content: Mapping[Any, Any], above: str = "") -> Iterator[Block]:
    for key, value in content.items():
        if name_of(key) == "ros__parameters":
            yield Block(above or "/**", dotted(value or {}))
        elif isinstance(value, Mapping):
            yield from _blocks(value, f"{above}/{name_of(key).strip('/')}")


def _checked_blocks(content: Mapping[str, Any]) -> list[Block]:
    """None, for a plain config."""
    blocks = list(_blocks(content))
    stray = next((name for name, _ in dotted(content) if "ros__parameters" not in name.split(".")), None)
    if blocks and stray:
        raise HmpcError(f'"{stray}" is outside every ros__parameters block. Indent it under one.')
    return blocks


def _for_flight(blocks: list[Block], namespace: str | None, path: Path) -> list[list[Pair]]:
    """Blocks with wildcards, and then those that name our nodes. These share one set of settings, so must agree."""
    if len(blocks) == 1:
        return [_reusable(blocks[0].pairs, path)]
    if namespace is None:
        ours = [block for block in blocks if block.pattern.rpartition("/")[2] in (*_NODES, "*", "**")]
        stated = {str(value) for block in ours for name, value in block.pairs if name == "namespace" and value}
        namespace = stated.pop() if len(stated) == 1 else ""
    nodes = [f"/{namespace.strip('/')}/{name}".replace("//", "/") for name in _NODES]
    chosen = [block for block in blocks if any(matches(block.pattern, node) for node in nodes)]
    others = ", ".join(dict.fromkeys(block.pattern for block in blocks if block not in chosen))
    if not chosen:
        raise HmpcError(f"has no block for {nodes[0]}, only for {others:.200}. Give namespace:=NAME, or head one /**.")
    if others:
        note(f"{path}: ignored the blocks of other nodes: {others:.200}.")
    named: list[Pair] = []
    for block in chosen:
        if "*" not in block.pattern:
            known = set(map(repr, named))
            named += [pair for pair in _reusable(block.pairs, path) if repr(pair) not in known]
    return [*(_reusable(block.pairs, path) for block in chosen if "*" in block.pattern), named]


def matches(pattern: str, node: str) -> bool:
    """* stands for one part of a name, and ** for any number."""
    parts = re.findall(r"[^/]+", node)
    reached = {0}  # how many of the parts the pattern can have covered so far
    for word in re.findall(r"[^/]+", pattern):
        if word == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and word in ("*", parts[at])}
    return len(parts) in reached


def _reusable(pairs: list[Pair], path: Path) -> list[Pair]:
    """The output of `ros2 param dump` has its config worked in already, and names the folder that it was flown in."""
    values = dict(pairs)
    if not values.keys() >= _IN_EVERY_DUMP:
        return pairs
    spent = ["config"]
    if isinstance(out := values["out"], str) and out and is_old_flight(out):
        note(f"{path}: ignored out, since {out} holds the flight that was dumped. To record, give out:=FOLDER.")
        spent.append("out")
    return [(name, value) for name, value in pairs if name not in spent]
