"""A scenario: settings, how to repeat the flight, and what to sweep. docs/how-to/experiments.md describes the file."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hmpc_ros.errors import HmpcError, did_you_mean, in_file, nearest
from hmpc_ros.experiments.sweep import Axis, Point, axes_of, narrowed
from hmpc_ros.files import beside, user_path
from hmpc_ros.schema import Section, no_such_setting, setting, validated
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings, share_folder
from hmpc_ros.settings.names import bare_constants, flattened, overlap
from hmpc_ros.systems.registry import DEFAULT, system_class
from hmpc_ros.yaml_text import read_yaml

MAX_CASES = 200
MAX_RUNS = 10_000  # of all cases together
MAX_STEPS = 5_000_000  # of all runs together: the rows of errors.csv
# Settings of the nodes, which would do nothing here: the value that they may have, and what to use instead.
_NOT_FOR_EXPERIMENTS = {
    "duration": (0, "steps"),
    "out": ("", "--out"),
    "plant": ("sim", "hmpc fly"),
    "namespace": ("", "hmpc fly"),
}


class Procedure(Section):
    """How a case is flown and repeated."""

    steps: int = setting(200, "Steps in an episode. Each lasts 1 / rate seconds.", ge=1, le=100_000)
    episodes: int = setting(5, "Most episodes in a run.", ge=1, le=1000)
    runs: int = setting(3, "Runs of each case. Each starts from nothing, with a seed of its own.", ge=1, le=1000)
    learning: Literal["episodic", "online"] = setting("episodic", "Learn between the episodes, or in flight.")
    threshold: float = setting(0.0, "End a run once an episode's mean error changes by less than this.", "m", ge=0)
    exploration: float = setting(
        0.0, "Noise on the commands, as a share of their range. It fades over an episode's first quarter.", ge=0, le=1
    )
    tolerance: float = setting(0.1, "An episode that ends this near the target counts as reaching it.", "m", gt=0)


class _Presentation(Section):
    description: str = setting("", "A few words for the top of the report.", max_length=2000)
    animate: bool = setting(False, "Also write animation.gif.")


_OWN_KEYS = (*Procedure.model_fields, *_Presentation.model_fields, "sweep")


@dataclass(frozen=True)
class Case:
    label: str  # the swept settings and their values
    procedure: Procedure
    settings: Settings


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    animate: bool
    cases: tuple[Case, ...]
    values: dict[str, Any]  # as they were given, by dotted name
    axes: tuple[Axis, ...]

    @property
    def total_runs(self) -> int:
        return sum(case.procedure.runs for case in self.cases)


def shipped_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(share_folder().glob("config/scenarios/*.yaml"))}


def load_scenario(source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A scenario from its name, its file or its content. Every case is checked."""
    if isinstance(source, Mapping):
        return _scenario("experiment", _flat(source), _flat(overrides or {}))
    path = _find(str(source))
    content = read_yaml(path)
    if not content:
        raise HmpcError(f"{path}: is empty. Start from a copy of one in {share_folder() / 'config' / 'scenarios'}.")
    with in_file(source):
        values = _flat(content)
        for key in values.keys() & {"model", "config", "sweep.model", "sweep.config"}:
            values[key] = beside(path, values[key])
        return _scenario(path.stem, values, _flat(overrides or {}))


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    prose = {key: value for key, value in values.items() if key == "description"}  # it may start with a bracket
    return flattened({key: value for key, value in values.items() if key not in prose}) | prose


def _find(name: str) -> Path:
    path, shipped = user_path(name), shipped_scenarios()
    if name in shipped and not path.is_file():
        return shipped[name]
    if not path.exists():
        raise HmpcError(
            f'There is no scenario "{name}".{did_you_mean(path.stem, shipped)} '
            f"Give a YAML file, or one of: {', '.join(shipped)}."
        )
    return path


def _scenario(name: str, saved: dict[str, Any], overrides: dict[str, Any]) -> Scenario:
    kind = system_class(str((saved | overrides).get("system") or DEFAULT))
    constants = bare_constants(kind) - set(Procedure.model_fields)
    (values, axes), (more, more_axes) = (axes_of(given, constants) for given in (saved, overrides))
    axes = [axis for axis in narrowed(axes, more) if not any(axis.overlaps(other) for other in more_axes)] + more_axes
    swept = {name for axis in axes for name in axis.names}
    values = {key: value for key, value in (values | more).items() if key not in swept}
    given = {key: values.pop(key, None) for key in _Presentation.model_fields}
    shown = validated(_Presentation, {key: value for key, value in given.items() if value is not None})
    if (count := math.prod(len(axis.rows) for axis in axes)) > MAX_CASES:
        raise HmpcError(f"sweep makes {count} cases, and the limit is {MAX_CASES}. Split it into several experiments.")
    cases = tuple(_case(values, points) for points in itertools.product(*(axis.points() for axis in axes)))
    scenario = Scenario(name, shown.description, shown.animate, cases, values, tuple(axes))
    steps = sum(case.procedure.steps * case.procedure.episodes * case.procedure.runs for case in cases)
    for what, total, limit in (("runs", scenario.total_runs, MAX_RUNS), ("steps", steps, MAX_STEPS)):
        if total > limit:
            raise HmpcError(f"That is {total:,} {what} in all, and the limit is {limit:,}. Lower runs, or sweep less.")
    return scenario


def _case(shared: dict[str, Any], points: tuple[Point, ...]) -> Case:
    label = " ".join(text for text, _ in points)
    values = shared | {name: value for _, point in points for name, value in point.items()}
    try:
        procedure = validated(Procedure, {key: values.pop(key) for key in Procedure.model_fields if key in values})
        settings = make_settings(values)
        _check_flyable(settings)
    except HmpcError as error:
        meant = nearest(error.unknown, [*_OWN_KEYS, *Settings.model_fields])
        if meant in _OWN_KEYS and "." not in error.unknown and not error.source:  # a config has no such keys
            raise no_such_setting(error.unknown, meant) from None
        if any(overlap(name, setting) for _, point in points for name in point for setting in error.settings):
            error.args = (f"in the case {label}: {error}",)
        raise
    if settings.model:  # a cluster's workers have other working directories
        settings = settings.model_copy(update={"model": str(user_path(settings.model).resolve())})
    return Case(label or "default", procedure, settings)


def _check_flyable(settings: Settings) -> None:
    for name, (allowed, instead) in _NOT_FOR_EXPERIMENTS.items():
        if getattr(settings, name) != allowed:
            raise HmpcError(
                f"{name} has no meaning in an experiment. Leave it out, and use {instead}.", settings=[name]
            )
    if settings.safety.wait_for_arm:
        message = "safety.wait_for_arm: nothing would arm the vehicle in an experiment. Leave it out."
        raise HmpcError(message, settings=["safety.wait_for_arm"])
    for name in ("system", "task"):
        if getattr(settings, name).startswith("__main__:"):
            message = f"{name}: runs fly in other processes, which must import it. Move the class to a module."
            raise HmpcError(message, settings=[name])
