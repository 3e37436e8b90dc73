"""A known model to hold the discovered one against."""

from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import make_system, system_class


def reference_model(name: str, recording: Recording) -> System:
    """The system of that name, or in that model file. Its variables must be the recording's, in the same order."""
    model = load_model(name) if name.lower().endswith(".json") else Model(make_system(system_class(name), {}))
    system, count = model.system, len(recording.coordinates)
    if model.residual != "none":
        raise HmpcError(f"{name}: has a learned residual, which is not simulated here. Give the system's name instead.")
    sizes = count, count + len(recording.states), len(recording.inputs)
    if (len(system.coordinates), len(system.velocities), len(system.controls)) != sizes:
        theirs = ", ".join(system.coordinates + system.first_order + system.controls)
        raise HmpcError(
            f"--reference {name} has {theirs}, and the log has {', '.join([*recording.variables, *recording.inputs])}. "
            "Name a system with the same variables and inputs."
        )
    return system
