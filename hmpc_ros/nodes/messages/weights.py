"""A model as the reply of `get_weights`, and as the message that our learner sends unasked."""

import json
import struct
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, get_args

import numpy as np
from rcl_interfaces.msg import ParameterType, ParameterValue

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network
from hmpc_ros.residuals.uncertainty import Uncertainty

WEIGHTS_TOPIC = "_weights"
# In the order of a reply that was asked for no names. Each is a ParameterValue's type and the field that holds it.
_LAYOUT = {
    "version": (ParameterType.PARAMETER_INTEGER, "integer_value"),
    "system": (ParameterType.PARAMETER_STRING, "string_value"),
    "residual": (ParameterType.PARAMETER_STRING, "string_value"),
    "coefficients": (ParameterType.PARAMETER_DOUBLE_ARRAY, "double_array_value"),
    "network_inputs": (ParameterType.PARAMETER_STRING_ARRAY, "string_array_value"),
    "network_sizes": (ParameterType.PARAMETER_INTEGER_ARRAY, "integer_array_value"),
    "network_parameters": (ParameterType.PARAMETER_DOUBLE_ARRAY, "double_array_value"),
    "delay": (ParameterType.PARAMETER_DOUBLE, "double_value"),
    "lag": (ParameterType.PARAMETER_DOUBLE, "double_value"),
    "uncertainty_covariance": (ParameterType.PARAMETER_DOUBLE_ARRAY, "double_array_value"),
    "uncertainty_noise": (ParameterType.PARAMETER_DOUBLE_ARRAY, "double_array_value"),
    "uncertainty_scale": (ParameterType.PARAMETER_DOUBLE, "double_value"),
    "map_terms": (ParameterType.PARAMETER_STRING_ARRAY, "string_array_value"),
    "map_patches": (ParameterType.PARAMETER_DOUBLE_ARRAY, "double_array_value"),
}
_FIRST_RELEASE = 9  # values in the reply of a learner that was written for release 0.1
_LATER_TERMS = ("wind_x", "wind_y")  # which such a learner has no coefficients for
_KINDS, _NOTHING = get_args(ResidualKind), np.zeros(0)
_NO_NETWORK, _NO_UNCERTAINTY = Network((), (), _NOTHING), Uncertainty(_NOTHING, _NOTHING, 0.0)
_HEAD = struct.Struct("<4s8xIQ")  # CDR's header; no dimensions and no offset; the count of bytes; the first eight


def weights_reply(model: Model, version: int, names: Sequence[str] = ()) -> list[ParameterValue]:
    """As with ROS parameters, an unknown name gets a value that is not set."""
    values = dict(zip(_LAYOUT, _values(model, version), strict=True))

    def entry(name: str) -> ParameterValue:
        value = array("d", values[name].tobytes()) if isinstance(values[name], np.ndarray) else values[name]
        return ParameterValue(type=_LAYOUT[name][0], **{_LAYOUT[name][1]: value})

    return [entry(name) if name in values else ParameterValue() for name in names or _LAYOUT]


def read_weights(reply: Sequence[ParameterValue], like: Model) -> tuple[int, Model]:
    """The version and the model. Whether its numbers are sound is for the controller to judge."""
    kinds = [kind for kind, _ in _LAYOUT.values()]
    if [value.type for value in reply] not in (kinds, kinds[:_FIRST_RELEASE]):
        raise HmpcError(f"the reply does not hold {', '.join(_LAYOUT)}")
    values = (getattr(value, field) for value, (_, field) in zip(reply, _LAYOUT.values(), strict=False))
    return _model([np.frombuffer(each) if getattr(each, "typecode", "") == "d" else each for each in values], like)


def weights_message(model: Model, version: int) -> bytes:
    """The reply's values, as a `std_msgs/UInt8MultiArray`: the size of a description in JSON, that, and the numbers."""
    _, system, residual, coefficients, inputs, sizes, parameters, delay, lag, *later = _values(model, version)
    covariance, noise, scale, terms, patches = later
    parts = np.array([version, delay, lag, scale], float), coefficients, parameters, covariance, noise, patches
    text = _described(system, residual, tuple(inputs), tuple(sizes), tuple(terms), tuple(part.size for part in parts))
    numbers = [part.astype("<f8", copy=False).tobytes() for part in parts]
    return b"".join([_HEAD.pack(b"\0\1\0\0", 8 + len(text) + sum(map(len, numbers)), len(text)), text, *numbers])


def read_weights_message(raw: bytes, like: Model) -> tuple[int, Model]:
    """As `read_weights`."""
    try:
        end = _HEAD.size + _HEAD.unpack_from(raw)[-1]
        system, residual, inputs, sizes, terms, places = _description(raw[_HEAD.size : end])
        numbers = np.frombuffer(raw, "<f8", places[-1].stop, end)
        scalars, coefficients, parameters, covariance, noise, patches = (numbers[place] for place in places)
        version, delay, lag, scale = scalars.tolist()
        values = int(version), system, residual, coefficients, inputs, sizes, parameters, delay, lag
    except (struct.error, ValueError, TypeError, IndexError, OverflowError, RecursionError):
        raise HmpcError(f"its message on {WEIGHTS_TOPIC} is damaged") from None
    return _model([*values, covariance, noise, scale, terms, patches], like)


@lru_cache(maxsize=4)
def _described(*description: object) -> bytes:
    text = json.dumps(description).encode()
    return text + b" " * (-len(text) % 8)


@lru_cache(maxsize=4)
def _description(text: bytes) -> tuple[str, str, tuple[str, ...], tuple[int, ...], tuple[str, ...], list[slice]]:
    system, residual, inputs, sizes, terms, counts = json.loads(text)
    places = [slice(*ends) for ends in pairwise(accumulate(map(int, counts), initial=0))]
    return str(system), str(residual), tuple(map(str, inputs)), tuple(map(int, sizes)), tuple(map(str, terms)), places


def _values(model: Model, version: int) -> list[Any]:
    """In the order of `_LAYOUT`."""
    network, uncertainty, patches = model.network or _NO_NETWORK, model.uncertainty or _NO_UNCERTAINTY, model.map
    return [
        *(version, model.system.name, model.residual, model.coefficients),
        *(list(network.inputs), list(network.sizes), network.parameters, float(model.delay), float(model.lag)),
        *(uncertainty.covariance, uncertainty.noise, float(uncertainty.scale)),
        *((list(patches.terms), patches.rows) if patches else ([], _NOTHING)),
    ]


def _model(values: Sequence[Any], like: Model) -> tuple[int, Model]:
    version, system, residual, coefficients, inputs, sizes, parameters, delay, lag, *later = values
    if system != like.system.name or residual not in _KINDS:
        raise HmpcError(f"it is a {residual!r:.20} model of {system!r:.60}, and this is {like.system.name}")
    if not later:
        released = [name for name in like.system.term_names if name not in _LATER_TERMS]
        if len(coefficients) == len(released):
            known = dict(zip(released, coefficients, strict=True))
            coefficients = np.array([known.get(name, 0.0) for name in like.system.term_names])
    if len(coefficients) != len(like.coefficients):
        raise HmpcError(f"it has {len(coefficients)} coefficients for {len(like.coefficients)} terms")
    network = Network(tuple(inputs), tuple(sizes), parameters) if len(sizes) or len(parameters) else None
    uncertainty = _uncertainty_of(len(coefficients), *later[:3]) if later else None
    patches = ForceMap.of_rows(later[3], later[4]) if later and len(later[4]) else None
    learned = {"coefficients": coefficients, "network": network, "uncertainty": uncertainty, "map": patches}
    return version, replace(like, residual=residual, delay=delay, lag=lag, **learned)


def _uncertainty_of(terms: int, covariance: Array, noise: Array, scale: float) -> Uncertainty | None:
    if not (len(covariance) or len(noise)):
        return None
    if len(covariance) != terms**2:
        raise HmpcError(f"its covariance has {len(covariance)} values for {terms} terms")
    return Uncertainty(covariance.reshape(terms, terms), noise, scale)
