"""What is known of a vehicle before it is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered, user_path
from hmpc_ros.logs.flights.reader import LoggedFlight
from hmpc_ros.logs.options import CommandKind
from hmpc_ros.residuals.calibration import Calibration, ThrustCurve
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.registry import system_class


@dataclass(frozen=True)
class Start:
    model: Model
    source: Literal["config", "recording", "nothing"]  # from nothing, only the kind of system is meant
    description: str
    command_kind: CommandKind
    command_range: tuple[float, float] | None

    @property
    def system(self) -> Rotorcraft:
        return cast(Rotorcraft, self.model.system)  # `start_of` has refused any other

    def calibrated(self, model: Model, curve: ThrustCurve | None) -> Model:
        """`model`, marked as a fit that started here."""
        first = None if self.source == "nothing" else self.system.constants.model_dump(mode="json")
        calibration = Calibration(thrust_curve=curve, started_from=first, recorded=self.source == "recording")
        return replace(model, calibration=calibration)


def start_of(flight: LoggedFlight, configured: Model | None) -> Start:
    """The configured vehicle, or else the one that a recording of ours was flown with, or else the default one."""
    commands, name = (flight.command_kind, flight.command_range), _system_name(flight)
    if configured and flight.sampling and flight.sends_rates and configured.system.name == "quadrotor":
        configured = Model(system_class(name)(**configured.system.constants.model_dump()))
    if configured:
        start = Start(configured, "config", f"the config's {configured.system.constants.mass:g} kg vehicle", *commands)
    elif file := _model_beside(flight):
        start = Start(load_model(file), "recording", str(file), *commands)
    else:
        start = Start(Model(system_class(name)()), "nothing", "the logs alone", *commands)
    if start.model.system.name != name:
        raise HmpcError(
            f"{flight.source}: is a flight of {name}, but {start.description} is a {start.model.system.name}. "
            f'Give a --config with "system: {name}".'
        )
    return start


def check_alike(start: Start, flight: LoggedFlight) -> None:
    if _system_name(flight) != start.system.name:
        raise HmpcError(f"{flight.source}: is of {_system_name(flight)}, not {start.system.name}. Fit it by itself.")
    if (flight.command_kind, flight.command_range) != (start.command_kind, start.command_range):
        raise HmpcError(
            f"{flight.source}: its commands differ in kind or range from the first log's. Fit it by itself."
        )


def _system_name(flight: LoggedFlight) -> str:
    if flight.sends_rates:
        return "quadrotor-rates"
    return "planar" if flight.segments[0].commands.shape[1] == 2 else "quadrotor"


def _model_beside(flight: LoggedFlight) -> Path | None:
    """A flight's folder holds recording/ and model.json, and the user may name the folder or anything in it."""
    path = user_path(flight.source).resolve()
    path = path if path.is_dir() else path.parent
    file = (path.parent if path in numbered(path.parent / "recording") else path) / "model.json"
    ours = flight.origin == "recording" and numbered(file.parent / "recording")
    return file if ours and file.is_file() else None
