"""The model file: JSON with a format version. docs/reference/files.md describes it."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from pydantic import Field

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, did_you_mean, in_file
from hmpc_ros.files import read_text, user_path, write_atomically
from hmpc_ros.residuals.calibration import Calibration
from hmpc_ros.residuals.force_map import AXIS, CENTRE, LENGTH, MAX_PATCHES, WIDTH, ForceMap
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network
from hmpc_ros.residuals.uncertainty import Uncertainty, prior_uncertainty
from hmpc_ros.schema import Section, Vector3, validated
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import BUILT_IN, make_system, system_class

FORMAT_VERSION = 1
MAX_BYTES = 64_000_000
MAX_VALUES = 100_000  # besides the network's numbers and the covariance. pydantic would keep an error for each bad one
_SYMMETRY = 1e-4  # relative; it allows for rounding
_TOO_MANY = f"holds more than {MAX_VALUES:,} values besides its weights. Is it the right file?"


class _StoredSystem(Section):
    name: str
    constants: dict[str, Any]


class _StoredLayer(Section):
    weights: Any  # `_numbers` checks these, and stops at the first that is wrong
    biases: Any


class _StoredNetwork(Section):
    inputs: tuple[str, ...]
    layers: list[_StoredLayer]


class _StoredPatch(Section):
    centre: Vector3
    axis: Vector3
    length: float
    width: float | None  # JSON has no infinity
    terms: dict[str, float]


class _StoredResidual(Section):
    kind: ResidualKind
    terms: dict[str, float]
    network: _StoredNetwork | None
    map: list[_StoredPatch] = Field([], max_length=MAX_PATCHES)


class _StoredUncertainty(Section):
    scale: float
    noise: list[float]
    covariance: dict[str, Any]  # a row for each term
    columns: list[str] | None = None  # JSON's keys have no order, and tools sort them. Without this, the rows' counts.


class _StoredModel(Section):
    format_version: int
    system: _StoredSystem
    residual: _StoredResidual
    delay: float
    lag: float
    validation: dict[str, Any]
    calibration: Calibration | None = None
    with_rates: dict[str, Any] | None = None
    uncertainty: _StoredUncertainty | None = None


def save_model(model: Model, path: str | Path) -> None:
    """Write `model` atomically."""
    if defect := model.defect() or (model.with_rates and model.with_rates.defect()):
        raise HmpcError(f"{path}: the model was not saved, because {defect}.")
    write_atomically(path, json.dumps(_content_of(model), indent=1, allow_nan=False) + "\n")


def _content_of(model: Model) -> dict[str, Any]:
    system, network = model.system, model.network
    terms = zip(system.term_names, model.coefficients.tolist(), strict=True)
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "system": {"name": system.name, "constants": system.constants.model_dump(mode="json")},
        "delay": float(model.delay),
        "lag": float(model.lag),
        "validation": dict(model.validation),
        "calibration": model.calibration and model.calibration.model_dump(mode="json", exclude_defaults=True),
        "residual": {
            "kind": model.residual,
            "terms": {name: value for name, value in terms if value},
            "network": network
            and {
                "inputs": network.inputs,
                "layers": [{"weights": w.tolist(), "biases": b.tolist()} for w, b in network.layers],
            },
        },
    }
    if model.map:
        content["residual"]["map"] = _patches_of(model.map)
    if uncertainty := model.uncertainty:
        rows = dict(zip(system.term_names, uncertainty.covariance.tolist(), strict=True))
        content["uncertainty"] = {
            "scale": uncertainty.scale,
            "noise": uncertainty.noise.tolist(),
            "columns": system.term_names,
            "covariance": rows,
        }
    return content | ({"with_rates": _content_of(model.with_rates)} if model.with_rates else {})


def _patches_of(patches: ForceMap) -> list[dict[str, Any]]:
    return [
        {
            "centre": shape[CENTRE],
            "axis": shape[AXIS],
            "length": shape[LENGTH],
            "width": None if math.isinf(shape[WIDTH]) else shape[WIDTH],
            "terms": dict(zip(patches.terms, coefficients, strict=True)),
        }
        for shape, coefficients in zip(patches.shapes.tolist(), patches.coefficients.tolist(), strict=True)
    ]


def _map_of(stored: list[_StoredPatch]) -> ForceMap:
    """A term that a patch leaves out is zero there."""
    terms = tuple(dict.fromkeys(name for patch in stored for name in patch.terms))
    shapes = [
        [*each.centre, *each.axis, each.length, math.inf if each.width is None else each.width] for each in stored
    ]
    coefficients = [[patch.terms.get(name, 0.0) for name in terms] for patch in stored]
    return ForceMap(terms, np.array(shapes), np.array(coefficients))


def model_path(path: str | Path) -> str | Path:
    """A folder stands for the model file in it."""
    return Path(path) / "model.json" if user_path(path).is_dir() else path


def load_model(path: str | Path, system: type[System] | None = None) -> Model:
    """Read a model file. For a system of your own, import its module first, or pass its class as `system`."""
    path = model_path(path)
    text = read_text(path, MAX_BYTES)
    with in_file(path):
        if text.count("[") + text.count(":") > MAX_VALUES:  # parsed, each would take a hundred times its size
            raise HmpcError(_TOO_MANY)
        try:
            return _model_of(json.loads(text, object_pairs_hook=_once_each, parse_constant=_refuse_constant), system)
        except (ValueError, RecursionError) as error:
            raise HmpcError(f"is not a whole JSON model file ({error}). Is it cut short, or another file?") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise HmpcError(f"gives {repeated[0]!r:.60} twice. Keep one of them.")
    return dict(pairs)


def _refuse_constant(name: str) -> NoReturn:
    raise HmpcError(f"holds {name}, where a finite number belongs. Save or fit it again.")


def _damaged(how: str) -> HmpcError:
    return HmpcError(f"is damaged: {how}. Save or fit it again.")


def _leaves(value: Any, place: tuple[str, ...] = ()) -> Iterator[Any]:
    """Every single value but the network's numbers and the covariance."""
    if isinstance(value, dict):
        for key, entry in value.items():
            if place[-3:] != ("residual", "network", "layers") and place[-2:] != ("uncertainty", "covariance"):
                yield from _leaves(entry, (*place, key))
    elif isinstance(value, list):
        for entry in value:
            yield from _leaves(entry, place)
    else:
        yield value


def _booleans(content: Any) -> int:
    return sum(isinstance(leaf, bool) for leaf in _leaves(content))


def _model_of(content: Any, kind: type[System] | None) -> Model:
    if not isinstance(content, dict) or "format_version" not in content:
        raise HmpcError('has no "format_version", so it is not a model. Use a model.json from fly, fit or identify.')
    if (version := content["format_version"]) != FORMAT_VERSION:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise HmpcError(
                f"has format version {version!r:.20}, and this release reads {FORMAT_VERSION}. Upgrade hmpc_ros."
            )
        raise HmpcError(f"format_version cannot be {version!r:.20}. Write the number {FORMAT_VERSION}, with no quotes.")
    if list(islice(_leaves(content), MAX_VALUES, MAX_VALUES + 1)):
        raise HmpcError(_TOO_MANY)
    stored = validated(_StoredModel, content, unknown="Remove it, or upgrade hmpc_ros.")
    system = make_system(_class_of(stored.system.name, kind), stored.system.constants, "system.constants.")
    optional = {"states", "origins"} if system.is_identified else set()  # release 0.1 had neither
    if missing := sorted(set(system.Constants.model_fields) - set(stored.system.constants) - optional):
        raise HmpcError(f"lacks system.constants.{missing[0]}, and a default would be another vehicle. Add it.")
    named = {*stored.residual.terms, *(stored.uncertainty.covariance if stored.uncertainty else ())}
    if unknown := sorted(named - set(system.term_names)):
        raise HmpcError(f"has the term {unknown[0]!r}, which {system.name} lacks. Upgrade hmpc_ros, or fit it again.")
    coefficients = np.array([stored.residual.terms.get(name, 0.0) for name in system.term_names])
    network = _network_of(stored.residual.network) if stored.residual.network else None
    rest = {name: getattr(stored, name) for name in ("delay", "lag", "validation", "calibration")}
    rest["uncertainty"] = stored.uncertainty and _uncertainty_of(stored.uncertainty, system)
    rest["map"] = _map_of(stored.residual.map) if stored.residual.map else None
    model = Model(system, stored.residual.kind, coefficients, network, with_rates=_with_rates(stored), **rest)
    if defect := model.defect():
        raise _damaged(defect)
    if _booleans(content) != _booleans(_content_of(model)):  # pydantic takes true for 1, and 0 for false
        raise HmpcError("has true or false where a number belongs, or the reverse. Correct it, or fit it again.")
    return model


def _uncertainty_of(stored: _StoredUncertainty, system: System) -> Uncertainty:
    """A term that the file does not know has its prior."""
    names = list(stored.covariance) if stored.columns is None else stored.columns
    if sorted(names) != sorted(stored.covariance):
        raise _damaged("its uncertainty's columns are not the terms that its covariance has rows for")
    rows = [_numbers(stored.covariance[name], "covariance") for name in names]
    if any(len(row) != len(rows) for row in rows):
        raise _damaged("its covariance is not square")
    covariance = prior_uncertainty(system).covariance.copy()
    known = np.array([system.term_names.index(name) for name in names], int)
    covariance[np.ix_(known, known)] = np.reshape(rows, (len(rows), len(rows)))
    uncertainty = Uncertainty(covariance, np.array(stored.noise), stored.scale)
    if defect := uncertainty.defect(system):
        raise _damaged(defect)
    if stored.columns is None and not np.allclose(covariance, covariance.T, rtol=_SYMMETRY, atol=_SYMMETRY**2):
        raise _damaged("its covariance is not symmetric, as if its rows had been put in another order")
    return uncertainty


def _with_rates(stored: _StoredModel) -> Model | None:
    with in_file("with_rates"):
        return None if stored.with_rates is None else _model_of(stored.with_rates, None)


def _class_of(name: str, given: type[System] | None) -> type[System]:
    if given is not None and given.name == name:
        return given
    # Importing runs code, and a data file must not choose which.
    module, _, member = name.partition(":")
    if name not in BUILT_IN and not all(part.isidentifier() for part in [*module.split("."), member]):
        raise HmpcError(
            f"names the system {name!r:.60}, which does not exist.{did_you_mean(name, BUILT_IN)} Correct it."
        )
    if name not in BUILT_IN and module not in sys.modules:
        raise HmpcError(f"is a model of the system {name!r}. Import {module!r} first, or fly with system:={name}.")
    return system_class(name)


def _network_of(stored: _StoredNetwork) -> Network:
    layers, width = [], None
    for layer in stored.layers:
        biases, rows = _numbers(layer.biases), layer.weights if isinstance(layer.weights, list) else []
        weights = [_numbers(row) for row in rows]
        lengths = {len(row) for row in weights} | ({width} if width else set())
        if len(lengths) != 1 or not 0 < len(weights) == len(biases):
            raise _damaged("its network's layers do not fit together")
        layers.append((np.array(weights), biases))
        width = len(biases)
    if not layers:
        raise _damaged("its network has no layers")
    return Network.of_layers(stored.inputs, layers)


def _numbers(row: Any, part: str = "network") -> Array:
    if not isinstance(row, list):
        raise _damaged(f"its {part} has {row!r:.20} where a list belongs")
    for value in row:
        if type(value) not in (int, float) or abs(value) > sys.float_info.max:
            raise _damaged(f"its {part} has {value!r:.20} where a number belongs")
    return np.array(row, float)
