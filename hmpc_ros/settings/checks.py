"""What is wrong with settings that no single one's type and range show."""

import re

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import user_path
from hmpc_ros.learning.priors import MAX_LINEAR_WEIGHTS
from hmpc_ros.residuals.model import feature_count
from hmpc_ros.settings.assembly import first_model, network_inputs, true_system
from hmpc_ros.settings.declaration import Settings

_NAMESPACE = re.compile(r"/?|/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*/?", re.ASCII)


def check_together(settings: Settings) -> None:
    """This also builds the systems, and reads the model file."""
    if not _NAMESPACE.fullmatch(settings.namespace):
        raise HmpcError(f"namespace cannot be {settings.namespace!r}: use letters, digits and _, with no digit first.")
    if settings.out and any(letter < " " for letter in str(user_path(settings.out))):
        raise HmpcError(f"out cannot be {settings.out!r:.60}: it holds a control character. Choose another name.")
    model = first_model(settings)
    system = true_system(settings, model)
    if model.calibration and settings.plant == "sim" and (system.rest_control() >= system.limits[1]).any():
        raise HmpcError(
            f"With mismatch:={settings.mismatch}, this vehicle is too heavy to hover. Use mismatch:=fitted."
        )
    if settings.residual == "mlp" and not feature_count(model.system, network_inputs(settings, model)):
        raise HmpcError("learner.inputs leaves the network with nothing to see. Add velocity.")
    feature_count(model.system, network_inputs(settings, model))
    if settings.learner.hidden[-1] * len(system.velocities) > MAX_LINEAR_WEIGHTS:
        widest = MAX_LINEAR_WEIGHTS // len(system.velocities)
        raise HmpcError(f"learner.hidden: the last layer is too wide to learn in flight. Use at most {widest}.")
    if settings.sim.start_state is not None and len(settings.sim.start_state) != system.state_size:
        raise HmpcError(f"sim.start_state needs {system.state_size} values: {system.coordinates + system.velocities}.")
    if any(event.actuator > len(system.controls) for event in settings.sim.events):
        raise HmpcError(f"sim.events: {system.name} has {len(system.controls)} actuators. Count them from 1.")
    if settings.reference == "goal" and not settings.safety.fences_in(system.locate(system.rest_state(settings.goal))):
        raise HmpcError("goal is outside the geofence. Move it, or safety.fence_min and safety.fence_max.")
