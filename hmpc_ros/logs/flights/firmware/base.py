"""What is asked of an autopilot's log, whichever firmware wrote it."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.logs.reader import Log
from hmpc_ros.logs.resample import Signal

_FAST = 45.0  # Hz. A gyro that is logged so often shows a rate loop well, and no faster one is looked for.
MAX_RATE = 70.0  # rad/s, the widest range of a gyro. More is damage.


class Layout(NamedTuple):
    places: Array  # (rotors, 2): forward and left, to no certain scale
    spins: Array  # (rotors,): the sign of each one's torque about the body's z, which points up


class Firmware(ABC):
    origin: ClassVar[str]
    name: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]  # those of `hmpc fly` whose commands it can log fast enough
    faster_logging: ClassVar[str]  # what to do about a signal that is too slow, or absent
    curve_parameters: ClassVar[tuple[str, ...]]  # of the curve from the thrust setpoint to the motors
    tuning: ClassVar[str]  # matches the names of the parameters that shape the response to a setpoint

    def __init__(self, log: Log) -> None:
        self.log = log
        self.parameters: dict[str, Any]
        self.parameters, self._changed = log.facts_in_force()

    @abstractmethod
    def columns(self) -> LogOptions:
        """Where the state is, and the rotors' commands if they can be fitted."""

    @abstractmethod
    def setpoints(self) -> list[Signal]:
        """What a sender would have had to ask for: thrust from 0 to 1, then forward-right-down rates in rad/s.

        The thrust is that which enters the firmware's thrust curve. There are none, if the log lacks them.
        """

    @abstractmethod
    def validity(self) -> list[Signal]:
        """Signals with gaps where the estimator disowns its output, or resets it with a jump."""

    @abstractmethod
    def has_velocity(self) -> bool:
        """Whether the horizontal velocity is ever estimated."""

    @abstractmethod
    def airborne(self, time: Array) -> Array | None:
        """Whether it is armed and has not landed, if the log says."""

    def rotor_count(self) -> int:
        """How many carry it. Four, unless the log shows otherwise."""
        return 4

    def layout(self) -> Layout | None:
        """Of those rotors, if the parameters say. It is in the order of their commands, where those are read."""
        return None

    def tuned_to(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if re.match(self.tuning, name)}

    def rotor_command(self, signal: Signal) -> Signal:
        """As it was in force, rather than as it was logged."""
        return signal

    def note_parameters(self) -> None:
        if curve := [
            f"{name} {self.parameters[name]:.3g}" for name in self.curve_parameters if name in self.parameters
        ]:
            self.log.note(f"The thrust setpoint passes {self.name}'s curve, so it holds only with {', '.join(curve)}.")
        if changed := [name for name in self._changed if re.match(self.tuning, name)]:
            self.log.note(
                f"{', '.join(changed)} changed, so the log may mix two responses. Keep one with --start or --end."
            )

    def gyro(self, preferred: tuple[str, ...], *others: tuple[str, ...]) -> tuple[str, ...]:
        """The first that is fast enough, or else the fastest."""
        present = [names for names in (preferred, *others) if names and len(self.log.times(names[0])) > 1]
        return max(present, key=lambda names: min(1 / self.log.period(names[0]), _FAST), default=())


def in_force(events: tuple[Array, Array], time: Array, before: float) -> Array:
    """The value of the latest event at each time."""
    times, values = events
    return np.append(before, values)[np.searchsorted(times, time + 1e-7)]


def centred(signal: Signal, loop_period: float) -> Signal:
    """A command of which only some values were logged. Holding each until the next would pass for a delay."""
    earlier = np.where(signal.gaps, 0.0, np.diff(signal.time))
    return replace(signal, time=signal.time - np.append(0.0, earlier) / 2 + loop_period / 2)
