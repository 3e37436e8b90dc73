"""The one pass from the values that were given to checked settings, with their first model and their true system."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from hmpc_ros.errors import HmpcError, about, nearest, note
from hmpc_ros.files import user_path
from hmpc_ros.learning.priors import MAX_LINEAR_WEIGHTS
from hmpc_ros.plants.integrators import feels_wind, is_multirotor
from hmpc_ros.residuals.carry_over import flown_as
from hmpc_ros.residuals.model import Model, feature_count
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.schema import no_such_setting, validated
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.settings.names import bare_constants, nested
from hmpc_ros.settings.task import with_task_checked
from hmpc_ros.settings.vehicle import build_vehicle, keep, network_inputs
from hmpc_ros.systems.base import System

_GUSTY_AIR = {"sim.wind": (1.6, 1.2, 0.0), "sim.gusts": 0.25}
# An eighth more bandwidth, for which its rate loop leaves room. More would ring under a delay of 80 ms.
_BEHIND_AUTOPILOT = {"cost.position": 1000.0, "cost.velocity": 16.0}
_NAMESPACE = re.compile(r"/?|/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*/?", re.ASCII)


def resolved(given: Mapping[str, Any], kind: type[System]) -> Settings:
    with about("model"):
        stored = load_model(str(given["model"]), kind) if given.get("model") else None
        stored = stored and flown_as(kind, stored, nested(given).get("nominal", {}))
    try:
        settings = validated(Settings, nested({**kind.defaults, **_implied(given, stored), **given}))
    except HmpcError as error:
        # With a dot the group is right, and the suggestion was for a name in it.
        if "." not in error.unknown and (
            name := nearest(error.unknown, [*bare_constants(kind), *Settings.model_fields])
        ):
            raise no_such_setting(error.unknown, name) from None
        raise
    vehicle = build_vehicle(settings, stored)
    _check_together(settings, *vehicle)
    settings = with_task_checked(with_constants_read(settings, kind), vehicle[0].system)
    keep(settings, vehicle)
    return settings


def _implied(given: Mapping[str, Any], stored: Model | None) -> dict[str, Any]:
    """The defaults that follow from other settings, and from the model file."""
    values: dict[str, Any] = dict(_GUSTY_AIR) if given.get("mismatch") == "gusty" else {}
    if given.get("plant") == "external":
        values["reference"] = "hold"
    elif given.get("plant") == "mavlink":
        values |= {"reference": "hold", "output": "rates", "safety.wait_for_arm": True}
        values["safety.takeoff_height"] = 2.0  # m, since a height from GPS and a barometer wanders by 1 m
        values |= _BEHIND_AUTOPILOT
    # A fitted model is simulated as the vehicle that it describes, which may have no thrust to spare for a preset.
    if stored and stored.calibration and given.get("mismatch", "fitted") == "fitted":
        values |= {"mismatch": "fitted", "sim.delay": stored.delay, "sim.lag": stored.lag}
    elif given.get("mismatch") == "fitted":
        message = "mismatch:=fitted needs a model from hmpc fit. Add model:=FILE, or choose another mismatch."
        raise HmpcError(message, settings=["mismatch"])
    elif stored and stored.system.is_identified:  # the errors of its equations are mismatch enough
        values["mismatch"] = "none"
    return values


def _check_together(settings: Settings, model: Model, system: System) -> None:
    """Refuse what no single setting's type and range show to be wrong."""
    sim = settings.sim
    with about("out"):
        if settings.out and any(letter < " " for letter in str(user_path(settings.out))):
            raise HmpcError(f"out cannot be {settings.out!r:.60}: it holds a control character. Choose another name.")
    with about("learner.inputs", "model"):
        if not feature_count(model.system, network_inputs(settings, model)) and settings.residual == "mlp":
            raise HmpcError("learner.inputs leaves the network with nothing to see. Add velocity.")
    for name, namespace in [("namespace", settings.namespace), *(("neighbours", each) for each in settings.neighbours)]:
        if not _NAMESPACE.fullmatch(namespace):
            message = f"{name} cannot be {namespace!r}: use letters, digits and _, with no digit first."
            raise HmpcError(message, settings=[name])
    if settings.plant == "mavlink" and settings.lockstep:
        raise HmpcError(
            "An autopilot does not wait, so plant:=mavlink has no lockstep. Leave it out.", settings=["lockstep"]
        )
    if settings.plant == "mavlink" and not settings.safety.wait_for_arm:
        message = "plant:=mavlink flies only after the takeoff or the arm service. Leave out safety.wait_for_arm."
        raise HmpcError(message, settings=["safety.wait_for_arm"])
    if model.calibration and settings.plant == "sim" and (system.rest_control() >= system.limits[1]).any():
        message = f"With mismatch:={settings.mismatch}, this vehicle is too heavy to hover. Use mismatch:=fitted."
        raise HmpcError(message, settings=["mismatch", "actual"])
    if settings.learner.hidden[-1] > (widest := MAX_LINEAR_WEIGHTS // len(system.velocities)):
        message = f"learner.hidden: the last layer is too wide to learn in flight. Use at most {widest}."
        raise HmpcError(message, settings=["learner.hidden"])
    if sim.start_state is not None and len(sim.start_state) != system.state_size:
        message = f"sim.start_state needs {system.state_size} values: {system.coordinates + system.velocities}."
        raise HmpcError(message, settings=["sim.start_state"])
    _check_start(settings, system)
    _check_effects(settings, system)
    believed, actuators = (len(each.actuator_model.body.controls) for each in (model.system, system))
    if believed != actuators:
        message = f"actual lists {actuators} rotors, and the model has {believed}. List them under nominal."
        raise HmpcError(message, settings=["actual"])
    if any(event.actuator > actuators for event in sim.events):
        message = f"sim.events: {system.name} has {actuators} actuators. Count them from 1."
        raise HmpcError(message, settings=["sim.events"])
    if settings.reference == "goal" and not settings.safety.fences_in(system.locate(system.rest_state(settings.goal))):
        message = "goal is outside the geofence. Move it, or safety.fence_min and safety.fence_max."
        raise HmpcError(message, settings=["safety.fence_min", "safety.fence_max", "goal"])


def _check_effects(settings: Settings, system: System) -> None:
    """Refuse what the simulator would have nothing to apply to."""
    sim = settings.sim
    for name, value in (("sim.rotor_aerodynamics", sim.rotor_aerodynamics), ("sim.load.mass", sim.load.mass)):
        if value and not is_multirotor(system):
            message = f"{name} is for a multirotor in three dimensions, which {system.name} is not. Leave it out."
            raise HmpcError(message, settings=[name])
    if sim.jets and not feels_wind(system, sim):
        fix = "Give it some, as with actual.drag:=0.1" if system.airframe else "Leave them out"
        raise HmpcError(f"sim.jets act through drag, and this {system.name} has none. {fix}.", settings=["sim.jets"])


def _check_start(settings: Settings, system: System) -> None:
    """A real vehicle may never be in the state that is tried, so that is only noted."""
    if type(system).__module__.startswith("hmpc_ros."):
        return
    is_simulated = settings.plant == "sim"
    state = settings.sim.first_state(system) if is_simulated else system.steady_state(settings.sim.start)
    if lack := system.singularity(state):
        where = f"at the state ({', '.join(f'{value:g}' for value in state)})"
        message = f'system "{system.name}": {lack} {where}, so no plan can be made from there.'
        if is_simulated:
            fix = "Start elsewhere with sim.start_state, or keep each divisor, root and logarithm away from zero."
            raise HmpcError(f"{message} {fix}", settings=["system", "sim.start_state"])
        note(message)


def with_constants_read(settings: Settings, kind: type[System]) -> Settings:
    """Constants that were typed as text, as the numbers and truth values that they are."""
    types: dict[str, Any] = {name: field.annotation for name, field in kind.Constants.model_fields.items()}

    def read(constants: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: TypeAdapter(types[name]).validate_python(value) if types.get(name) in (float, bool) else value
            for name, value in constants.items()
        }

    return settings.model_copy(update={"nominal": read(settings.nominal), "actual": read(settings.actual)})
