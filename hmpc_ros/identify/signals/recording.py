"""What identification starts from: named columns, evenly sampled, in one or more stretches without gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, did_you_mean

MAX_COORDINATES = 6
MAX_ANGLES = 4
MAX_INPUTS = 4
MAX_SAMPLES = 5_000_000


@dataclass(frozen=True)
class Recording:
    """Measured columns and their roles. The coordinates are the positions, then the angles."""

    period: float  # s between samples
    segments: Sequence[Mapping[str, Array]]  # nothing is filtered or differentiated from one into the next
    positions: Sequence[str] = ()  # in any unit
    angles: Sequence[str] = ()  # rad, wrapped or not
    inputs: Sequence[str] = ()
    rates: Mapping[str, str] = field(default_factory=dict)  # coordinate: the column that measures its rate
    accelerations: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_roles()
        self._check_samples()

    @property
    def coordinates(self) -> list[str]:
        return [*self.positions, *self.angles]

    @property
    def names(self) -> list[str]:
        return [*self.coordinates, *self.inputs, *self.rates.values(), *self.accelerations.values()]

    @property
    def lengths(self) -> list[int]:
        return [len(segment[self.coordinates[0]]) for segment in self.segments]

    @property
    def duration(self) -> float:
        return sum(self.lengths) * self.period

    def column(self, name: str) -> list[Array]:
        """One array for each segment. Angles come unwrapped."""
        parts = [np.asarray(segment[name], dtype=float) for segment in self.segments]
        return [np.unwrap(part) for part in parts] if name in self.angles else parts

    def _check_roles(self) -> None:
        if not self.coordinates:
            raise HmpcError("No coordinate is named. Give at least one column with --positions or --angles.")
        for name in self.names:
            if self.names.count(name) > 1:
                raise HmpcError(f'The column "{name}" is named twice. Give each column one role.')
        for name in (*self.rates, *self.accelerations):
            if name not in self.coordinates:
                raise HmpcError(f'"{name}" is not a position or an angle.{did_you_mean(name, self.coordinates)}')
        if len(self.coordinates) > MAX_COORDINATES or len(self.angles) > MAX_ANGLES or len(self.inputs) > MAX_INPUTS:
            raise HmpcError(
                f"The limit is {MAX_COORDINATES} coordinates, {MAX_ANGLES} of them angles, and {MAX_INPUTS} inputs. "
                "Identify a part of the system at a time."
            )

    def _check_samples(self) -> None:
        if not 0 < self.period < np.inf:
            raise HmpcError(f"The sampling period cannot be {self.period} s. Check the time column.")
        for segment in self.segments:
            for name in self.names:
                if name not in segment:
                    raise HmpcError(f'There is no column "{name}".{did_you_mean(name, segment)}')
                if np.shape(segment[name]) != (len(segment[self.coordinates[0]]),):
                    raise HmpcError(f'The column "{name}" has another shape than the rest. Give one value a sample.')
                if not np.isfinite(segment[name]).all():
                    raise HmpcError(f'The column "{name}" holds NaN or infinity. Split it into segments there.')
        if sum(self.lengths) > MAX_SAMPLES:
            raise HmpcError(f"The log is over the limit of {MAX_SAMPLES:,} samples. Use a part of it.")
