"""Reading and writing small files without losing anything."""

import codecs
import os
import time
from pathlib import Path
from typing import Any

import yaml

from hmpc_ros.errors import HmpcError

MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 100_000


def read_text(path: str | Path, max_bytes: int) -> str:
    """A text file in any of the encodings that editors save."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise HmpcError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > max_bytes:
        raise HmpcError(f"{path}: is over the limit of {max_bytes / 1e6:g} MB. Is it the right file?")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    try:
        content = yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Correct the YAML there."
        raise HmpcError(f"{source}{line}: {error.problem}. {fix}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise HmpcError(f"{source}: is not YAML text. Is it the right file?") from None
    # Aliases let a tiny file expand without bound, or contain itself.
    pending = [content]
    for _ in range(MAX_YAML_VALUES):
        if not pending:
            return content
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        if len(pending) > MAX_YAML_VALUES:
            break
    raise HmpcError(f"{source}: holds more than {MAX_YAML_VALUES} values. Is it the right file?")


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A YAML file of `name: value` lines. An empty file is an empty mapping."""
    content = parse_yaml(read_text(path, MAX_YAML_BYTES).replace("\u00a0", " "), str(path))
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise HmpcError(f'{path}: expected lines of the form "name: value", with a space after the colon.')
    return {str(key): value for key, value in content.items()}


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """After a crash or a full disk, `path` holds either the old content or the new."""
    path = Path(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise HmpcError(f"{path}: cannot be written ({error.strerror}). Free space or choose another folder.") from None


def claim_folder(path: str | Path, overwrite: bool = False, fix: str = "pass --overwrite") -> Path:
    """Make an output folder. One that already holds files is refused, unless `overwrite`."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        occupied = any(folder.iterdir())
    except OSError as error:
        raise HmpcError(f"{path}: cannot be an output folder ({error.strerror}). Choose another.") from None
    if occupied and not overwrite:
        raise HmpcError(f"{path}: already holds files. Choose another folder, or {fix}.")
    if not os.access(folder, os.W_OK):
        raise HmpcError(f"{path}: is not writable. Choose another folder.")
    return folder


def unused_name(path: Path) -> Path:
    """`path` if nothing is there, else the first free one of `name-2`, `name-3` and so on."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.stem}-{number}{path.suffix}")
    return candidate


def dated_folder(prefix: str) -> Path:
    """A new name under `runs/`, for a command that was given no output folder."""
    return unused_name(Path("runs") / f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}")


def spreadsheet_text(text: str) -> str:
    """`text` as a CSV cell that no spreadsheet runs as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
