"""What is known of a vehicle before it is fitted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

import numpy as np

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered, user_path
from hmpc_ros.logs.flights.reader import LoggedFlight
from hmpc_ros.logs.options import CommandKind
from hmpc_ros.residuals.calibration import Calibration, ThrustCurve
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.multirotor.constants import USUAL_ARM
from hmpc_ros.systems.registry import BUILT_IN, WITH_RATES, system_class


@dataclass(frozen=True)
class Start:
    model: Model
    source: Literal["config", "recording", "nothing"]  # from nothing, only the kind of system is meant
    description: str
    command_kind: CommandKind
    command_range: tuple[float, float] | None
    has_layout: bool = True  # whether the rotors' places and spins are known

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
    commands = flight.command_kind, flight.command_range
    if configured and flight.sampling and flight.sends_rates and (name := WITH_RATES.get(configured.system.name)):
        configured = Model(system_class(name)(**configured.system.constants.model_dump()))
    if configured:
        start = Start(configured, "config", f"the config's {configured.system.constants.mass:g} kg vehicle", *commands)
    elif file := _model_beside(flight):
        start = Start(load_model(file), "recording", str(file), *commands)
    elif system := _laid_out(flight):
        start = Start(Model(system), "nothing", "the logs, with the rotors' layout in their parameters", *commands)
    else:
        start = Start(Model(_default_system(flight)), "nothing", "the logs alone", *commands, has_layout=False)
    if _kind(start.system) != _kind(flown := _default_system(flight)):
        raise HmpcError(
            f"{flight.source}: is a flight of {_named(flown)}, but {start.description} is a {_named(start.system)}. "
            f'Give a --config with "system: {flown.name}"{" and those rotors" * (flown.name == "multirotor")}.'
        )
    return start


def check_alike(start: Start, flight: LoggedFlight) -> None:
    if _kind(flown := _default_system(flight)) != _kind(start.system):
        raise HmpcError(f"{flight.source}: is of {_named(flown)}, not {_named(start.system)}. Fit it by itself.")
    if (flight.command_kind, flight.command_range) != (start.command_kind, start.command_range):
        raise HmpcError(
            f"{flight.source}: its commands differ in kind or range from the first log's. Fit it by itself."
        )


def _default_system(flight: LoggedFlight) -> System:
    """One that takes the flight's commands."""
    count = flight.segments[0].commands.shape[1]
    if flight.sends_rates or count <= 4:
        return system_class("quadrotor-rates" if flight.sends_rates else "planar" if count == 2 else "quadrotor")()
    return system_class("multirotor")(rotor_spins=((-1.0) ** np.arange(count)).tolist())


def _laid_out(flight: LoggedFlight) -> System | None:
    if flight.layout and (reach := np.linalg.norm(flight.layout.places, axis=1).mean()):
        kind = system_class("multirotor-rates" if flight.sends_rates else "multirotor")
        places = (USUAL_ARM / reach * flight.layout.places).round(4)
        with suppress(HmpcError):  # such as rotors that steer by tilting
            return kind(rotor_positions=places.tolist(), rotor_spins=flight.layout.spins.tolist())
    return None


def _kind(system: System) -> tuple[bool, tuple[str, ...]]:
    """What a log's commands show of a system."""
    return system.name in BUILT_IN, system.controls


def _named(system: System) -> str:
    return system.name + f" with {len(system.controls)} rotors" * (system.name == "multirotor")


def _model_beside(flight: LoggedFlight) -> Path | None:
    """A flight's folder holds recording/ and model.json, and the user may name the folder or anything in it."""
    path = user_path(flight.source).resolve()
    path = path if path.is_dir() else path.parent
    file = (path.parent if path in numbered(path.parent / "recording") else path) / "model.json"
    ours = flight.origin == "recording" and numbered(file.parent / "recording")
    return file if ours and file.is_file() else None
