"""YAML as people write it: within limits, and without the guesses of YAML 1.1."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import read_text

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # keys included, and with every alias written out
MAX_DEPTH = 30
REPEAT_MARK = "\0"  # in a ROS parameter file, this and a number follow a key that comes again
# YAML 1.1 takes 030 for 24, 1:30 for 90, "no" for false and 2025-01-31 for a date. As text, each setting reads its own.
_STAYS_TEXT = re.compile(r"[-+]?0[\d_]+|[-+]?[\d_]+:.*|\d{4}-.*|yes|no|on|off|=|.{300,}", re.IGNORECASE | re.DOTALL)


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and _STAYS_TEXT.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if isinstance(value := super().construct_object(node, deep), int):
                str(value)  # fails for a number with too many digits to be shown in an error
        except (ValueError, LookupError, AttributeError, TypeError):  # how PyYAML fails on such as "!!bool x"
            raise _problem(node, f"{node.value!r:.40} is no !!{node.tag.rpartition(':')[2]}") from None
        return value


# launch_ros writes this tag before each list.
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"])


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A YAML file of `name: value` lines. An empty file is an empty mapping."""
    content = parse_yaml(read_text(path, MAX_BYTES).replace("\u00a0", " "), str(path), is_file=True)
    if not isinstance(content, dict | None):
        raise HmpcError(f'{path}: expected lines of the form "name: value", with a space after the colon.')
    return {str(key): value for key, value in (content or {}).items()}


def parse_yaml(text: str, source: str, is_file: bool = False) -> Any:
    """One value, such as a list typed after `:=`."""
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        # A file's texts may be parsed in their turn, so aliases in those would multiply the limit.
        for mapping in _mappings(root, source, allow_aliases=is_file):
            _check_keys(mapping, allow_repeats=is_file and "ros__parameters" in text)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Correct the YAML there."
        raise HmpcError(f"{source}{line}: {error.problem}. {fix}") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        raise HmpcError(f"{source}: is not YAML text. Is it the right file?") from None


def _mappings(root: yaml.Node, source: str, allow_aliases: bool) -> list[yaml.MappingNode]:
    """Aliases let a tiny file expand without bound, or contain itself. So it is measured before anything is built."""
    level, seen, values, letters = [root], dict[yaml.Node, None](), 0, 0
    for _ in range(MAX_DEPTH):
        seen |= dict.fromkeys(level)
        values += len(level)
        letters += sum(len(node.value) for node in level if isinstance(node, yaml.ScalarNode))
        if values > len(seen) and not allow_aliases:
            raise HmpcError(f"{source}: an alias works only in a file. Write the value out.")
        if values > MAX_VALUES or letters > MAX_BYTES:
            limits = f"{MAX_VALUES} values, or {MAX_BYTES / 1e6:g} MB with its aliases written out"
            raise HmpcError(f"{source}: holds more than {limits}. Is it the right file?")
        if not (level := list(islice((child for node in level for child in _children(node)), MAX_VALUES))):
            return [node for node in seen if isinstance(node, yaml.MappingNode)]
    raise HmpcError(f"{source}: is nested more than {MAX_DEPTH} deep. Is it the right file?")


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _check_keys(mapping: yaml.MappingNode, allow_repeats: bool) -> None:
    """PyYAML would silently keep the last of a repeated key. ROS allows repeats, and reads them all."""
    seen = set()
    for index, (key, value) in enumerate(mapping.value):
        if not isinstance(key, yaml.ScalarNode):
            raise _problem(key, "a list or a group stands where a name belongs")
        if key.value in seen:
            if not allow_repeats:
                raise _problem(key, f'"{key.value}" is given twice')
            marked = yaml.ScalarNode(_Loader.DEFAULT_SCALAR_TAG, f"{key.value}{REPEAT_MARK}{index}")
            mapping.value[index] = marked, value
        seen.add(key.value)


def _problem(node: yaml.Node, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=node.start_mark)


def name_of(key: Any) -> str:
    """A key as it was written."""
    return str(key).partition(REPEAT_MARK)[0].strip()
