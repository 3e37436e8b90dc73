"""A model as the reply of `get_weights`, and the clients of that service."""

import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from rcl_interfaces.msg import ParameterType, ParameterValue
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import UInt32

from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network
from hmpc_ros.residuals.uncertainty import Uncertainty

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
_PATIENCE = 0.5  # s before an unanswered request is made again
_MAP_PERIOD, _MAP_PATIENCE = 1.0, 3.0  # s between requests for the map; and before one is given up
_MAX_PENDING = 20  # requests; a busy learner answers late, and its answer still counts


def weights_reply(model: Model, version: int, names: Sequence[str] = ()) -> list[ParameterValue]:
    """As with ROS parameters, an unknown name gets a value that is not set."""
    network = model.network or Network((), (), np.zeros(0))
    uncertainty = model.uncertainty or Uncertainty(np.zeros(0), np.zeros(0), 0.0)
    patches = model.map or ForceMap.of_rows((), np.zeros(0))
    values: dict[str, Any] = {
        "version": version,
        "system": model.system.name,
        "residual": model.residual,
        "coefficients": array("d", model.coefficients.tobytes()),
        "network_inputs": list(network.inputs),
        "network_sizes": array("q", network.sizes),
        "network_parameters": array("d", network.parameters.tobytes()),
        "delay": float(model.delay),
        "lag": float(model.lag),
        "uncertainty_covariance": array("d", uncertainty.covariance.tobytes()),
        "uncertainty_noise": array("d", uncertainty.noise.tobytes()),
        "uncertainty_scale": float(uncertainty.scale),
        "map_terms": list(patches.terms),
        "map_patches": array("d", patches.rows.tobytes()),
    }
    return [
        ParameterValue(type=_LAYOUT[name][0], **{_LAYOUT[name][1]: values[name]})
        if name in values
        else ParameterValue()
        for name in names or _LAYOUT
    ]


def read_weights(reply: Sequence[ParameterValue], like: Model) -> tuple[int, Model]:
    """The version and the model. Whether its numbers are sound is for the controller to judge."""
    kinds = [kind for kind, _ in _LAYOUT.values()]
    if [value.type for value in reply] not in (kinds, kinds[:_FIRST_RELEASE]):
        raise HmpcError(f"the reply does not hold {', '.join(_LAYOUT)}")
    values = (getattr(value, field) for value, (_, field) in zip(reply, _LAYOUT.values(), strict=False))
    version, system, residual, coefficients, inputs, sizes, parameters, delay, lag, *later = values
    if system != like.system.name or residual not in get_args(ResidualKind):
        raise HmpcError(f"it is a {residual!r:.20} model of {system!r:.60}, and this is {like.system.name}")
    released = [name for name in like.system.term_names if name not in _LATER_TERMS]
    if not later and len(coefficients) == len(released):
        known = dict(zip(released, coefficients, strict=True))
        coefficients = array("d", (known.get(name, 0.0) for name in like.system.term_names))
    if len(coefficients) != len(like.coefficients):
        raise HmpcError(f"it has {len(coefficients)} coefficients for {len(like.coefficients)} terms")
    network = Network(tuple(inputs), tuple(sizes), np.frombuffer(parameters)) if sizes or parameters else None
    model = replace(like, residual=residual, coefficients=np.frombuffer(coefficients), network=network)
    uncertainty = _uncertainty_of(len(coefficients), *later[:3]) if later else None
    patches = ForceMap.of_rows(later[3], np.frombuffer(later[4])) if later and later[4] else None
    return version, replace(model, delay=delay, lag=lag, uncertainty=uncertainty, map=patches)


def _uncertainty_of(terms: int, covariance: array, noise: array, scale: float) -> Uncertainty | None:
    if not (covariance or noise):
        return None
    if len(covariance) != terms**2:
        raise HmpcError(f"its covariance has {len(covariance)} values for {terms} terms")
    return Uncertainty(np.frombuffer(covariance).reshape(terms, terms), np.frombuffer(noise), scale)


class WeightsClient:
    """Fetches each announced model without ever waiting for it."""

    def __init__(self, node: FlightNode) -> None:
        self._client = node.create_client(GetParameters, "get_weights")
        self._request = GetParameters.Request()
        self._wanted = False
        self._pending: list[Any] = []  # futures, the oldest first
        self._asked = 0.0
        self.announced = 0
        node.create_subscription(UInt32, "model_version", self._on_version, LATCHED)

    def _on_version(self, message: UInt32) -> None:
        self.announced, self._wanted = message.data, True
        self.ask()

    def ask(self) -> None:
        due = time.monotonic() - self._asked > _PATIENCE if self._pending else self._wanted
        if due and self._client.service_is_ready():
            self._forget(len(self._pending) + 1 - _MAX_PENDING)
            self._pending.append(self._client.call_async(self._request))
            self._asked, self._wanted = time.monotonic(), False

    def take(self) -> Sequence[ParameterValue] | None:
        """The newest reply that has come, if one has."""
        reply = None
        if answered := [index for index, future in enumerate(self._pending) if future.done()]:
            reply = self._pending[answered[-1]].result().values
            self._forget(answered[-1] + 1)
        self.ask()
        return reply

    def _forget(self, count: int) -> None:
        for _ in range(count):
            self._client.remove_pending_request(self._pending.pop(0))


class MapClient:
    """Keeps `map` as the learner has it, for the picture. It asks only while `update` is called, and never waits."""

    def __init__(self, node: FlightNode) -> None:
        self._client, self._system = node.create_client(GetParameters, "get_weights"), node.model.system
        self._request = GetParameters.Request(names=["map_terms", "map_patches"])
        self._pending: Any = None
        self._asked = -np.inf
        self.map = node.model.map

    def update(self) -> bool:
        """Whether a reply has come."""
        waited = time.monotonic() - self._asked
        if self._pending is not None and self._pending.done():
            reply, self._pending = self._pending.result().values, None
            self.map = self._read(reply)
            return True
        if waited > (_MAP_PERIOD if self._pending is None else _MAP_PATIENCE):
            self._asked = time.monotonic()
            if self._pending is not None:
                self._client.remove_pending_request(self._pending)
            self._pending = self._client.call_async(self._request) if self._client.service_is_ready() else None
        return False

    def _read(self, reply: Sequence[ParameterValue]) -> ForceMap | None:
        """A learner of the user's own may know no map, or answer anything. The controller says what is wrong."""
        if len(reply) == len(self._request.names) and reply[1].double_array_value:
            with suppress(HmpcError):
                patches = ForceMap.of_rows(reply[0].string_array_value, np.frombuffer(reply[1].double_array_value))
                return None if patches.defect(self._system) else patches
        return None
