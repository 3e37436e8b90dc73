"""An experiment's output folder. It keeps each run as it ends, so that the experiment can be resumed."""

import fcntl
import hashlib
import inspect
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError
from hmpc_ros.experiments.episodes import Run
from hmpc_ros.experiments.results import file_name
from hmpc_ros.experiments.scenario import Case, Procedure, Scenario
from hmpc_ros.experiments.worker import Job
from hmpc_ros.files import claim_folder, write_atomically
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import model_path, save_model
from hmpc_ros.schema import validated
from hmpc_ros.settings import Settings
from hmpc_ros.settings.names import flattened, nested
from hmpc_ros.settings.resolution import with_constants_read
from hmpc_ros.settings.task import task_class
from hmpc_ros.settings.vehicle import chosen_class
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import BUILT_IN, system_class

_MANIFEST = "experiment.json"
_OURS = (
    *("records/case*-run*.json", "models/case*-run*.json", _MANIFEST),
    *("errors.csv", "mean_errors.csv", "runs.csv", "report.html", "animation.gif"),
)
_SOURCE = "the system's source"
_OTHERWISE = "Choose another folder, or pass --overwrite."


@contextmanager
def opened(path: str | Path, scenario: Scenario, overwrite: bool) -> Iterator[Path]:
    """A new folder, or one that holds this same experiment, locked against a second writer."""
    folder = claim_folder(path, overwrite=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HmpcError(f"{path}: an experiment is running in it. Wait, or choose another folder.") from None
        _claim(folder, scenario.cases, overwrite)
        yield folder
    finally:
        os.close(lock)


def _claim(folder: Path, cases: Sequence[Case], overwrite: bool) -> None:
    stale_drafts = [str(Path(ours).with_name(f".{Path(ours).name}.*.tmp")) for ours in _OURS]
    for pattern in [*stale_drafts, *(_OURS if overwrite else ())]:
        for file in folder.glob(pattern):
            file.unlink()
    if (folder / _MANIFEST).exists():
        _check_same(folder, cases)
    else:
        claim_folder(folder, overwrite)
        write_atomically(folder / _MANIFEST, json.dumps([_described(case) for case in cases], indent=1) + "\n")
    for name in ("records", "models"):
        claim_folder(folder / name, overwrite=True)


def _described(case: Case) -> dict[str, Any]:
    """All that a run's numbers depend on. Files count by their content, wherever they lie."""
    settings = case.settings
    values = case.procedure.model_dump() | flattened(settings.model_dump(mode="json", exclude={"config"}))
    if settings.model:
        values["model"] = _digest(Path(model_path(settings.model)).read_bytes())
    if settings.system not in BUILT_IN:
        with suppress(OSError, TypeError):
            values[_SOURCE] = _digest(inspect.getsource(system_class(settings.system)).encode())
    if settings.task:
        with suppress(OSError, TypeError):
            values["task"] += f" {_digest(inspect.getsource(task_class(settings.task)).encode())}"
    return json.loads(json.dumps({"case": case.label} | values, default=str))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _check_same(folder: Path, cases: Sequence[Case]) -> None:
    try:
        saved = [dict(case) for case in json.loads((folder / _MANIFEST).read_text())]
    except (OSError, ValueError, TypeError):
        raise HmpcError(f"{folder / _MANIFEST}: is damaged, so nothing can be resumed. {_OTHERWISE}") from None
    if len(saved) != len(cases):
        raise HmpcError(f"{folder}: holds another experiment, of {len(saved)} cases and not {len(cases)}. {_OTHERWISE}")
    for described, case in zip(saved, cases, strict=True):
        old, new = (_as_read_now(each, chosen_class(case.settings)) for each in (described, _described(case)))
        if key := next((key for key in old | new if old.get(key) != new.get(key)), None):
            difference = f"{key} is {old.get(key)!r:.60} and not {new.get(key)!r:.60}"
            raise HmpcError(f"{folder}: holds another experiment, in which {difference}. {_OTHERWISE}")


def _as_read_now(described: dict[str, Any], kind: type[System]) -> dict[str, Any]:
    """A setting that was added after the folder was written has its default, also inside a list of events."""
    values = flattened(kind.defaults) | {name: value for name, value in described.items() if name != "case"}
    source = values.pop(_SOURCE, None)
    with suppress(HmpcError, ValueError):  # then it is another experiment, and its first difference is reported
        procedure = validated(Procedure, {name: values[name] for name in values.keys() & Procedure.model_fields.keys()})
        settings = validated(Settings, nested({k: v for k, v in values.items() if k not in Procedure.model_fields}))
        values = procedure.model_dump() | flattened(with_constants_read(settings, kind).model_dump(mode="json"))
    return values | {_SOURCE: source}


def save_run(folder: Path, job: Job, run: Run, model: Model) -> None:
    """The record comes last, because it is what marks the run as done."""
    name = file_name(job.case_index, job.number)
    save_model(model, folder / "models" / name)
    write_atomically(folder / "records" / name, json.dumps(asdict(run)))


def saved_run(folder: Path, job: Job) -> Run | None:
    """A run whose record is damaged, or whose model is gone, counts as not flown."""
    name = file_name(job.case_index, job.number)
    try:
        run = Run(**json.loads((folder / "records" / name).read_text()))
    except (OSError, ValueError, TypeError):
        return None
    return run if run.errors and (folder / "models" / name).is_file() else None
