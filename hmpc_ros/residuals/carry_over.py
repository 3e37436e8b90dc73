"""A multirotor's rotor-level model, as one that takes a thrust and body rates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hmpc_ros.errors import note
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import WITH_RATES, make_system, system_class

_UNKNOWN = ("rate_response", "max_rates", "command_max")  # without the autopilot: the last is what a thrust of 1 gives
_FORCES = ("drag", "linear_drag_", "thrust_tilt_", "force_", "wind_")  # the terms that no rate loop changes
_NOT_CARRIED: dict[str, Any] = {"network": None, "validation": {}, "uncertainty": None}
_UP = 2  # among the accelerations


def is_carried_over(model: Model) -> bool:
    """Whether it knows nothing of an autopilot, although it can be flown behind one."""
    return model.system.name in WITH_RATES and model.with_rates is None


def flown_as(kind: type[System], model: Model, nominal: Mapping[str, Any]) -> Model:
    """`model` itself, unless it is of the rotors and `kind` takes rates. `nominal` may give what it cannot know."""
    if model.system.name not in WITH_RATES or kind.name not in WITH_RATES.values():
        return model
    if model.with_rates:
        return model.with_rates
    given = {name: value for name, value in nominal.items() if name in _UNKNOWN}
    kind = system_class(WITH_RATES[model.system.name])
    system = make_system(kind, model.system.constants.model_dump() | given, "nominal.")
    learned = dict(zip(model.system.term_names, model.coefficients, strict=True))
    terms = {name: value for name, value in learned.items() if name.startswith(_FORCES)}
    if "command_max" not in given:  # or else the hover is known better
        hover = model.correction(model.system.rest_state((0.0, 0.0, 1.0)), model.system.rest_control())
        terms["thrust"] = (hover[_UP] - terms["force_z"]) / system.constants.gravity
    else:
        terms["force_z"] = 0.0
    note(
        "The model is of the rotors. With output:=rates it keeps its weight, drag, steady forces, delay and lag. Its "
        f"torques{', its network' * bool(model.network)} and its rotors' thrust curve do not hold behind a rate loop, "
        "whose response is learned in flight. To start with that too, fit the autopilot's log."
    )
    coefficients = np.array([terms.get(name, 0.0) for name in system.term_names])
    calibration = model.calibration and model.calibration.model_copy(update={"thrust_curve": None})
    patches = model.map and model.map.within(system.term_names)
    return replace(
        model, system=system, coefficients=coefficients, calibration=calibration, map=patches, **_NOT_CARRIED
    )
