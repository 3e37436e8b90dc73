"""What identification starts from: named columns, evenly sampled, in one or more stretches without gaps."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, did_you_mean

FAR = 3.0  # times a variable's range
MAX_VARIABLES = 12
MAX_COORDINATES = 6
MAX_ANGLES = 4
MAX_INPUTS = 4
MAX_SAMPLES = 5_000_000


@dataclass(frozen=True)
class Recording:
    """Measured columns and their roles. The coordinates are the positions, then the angles; states come last."""

    period: float  # s between samples
    segments: Sequence[Mapping[str, Array]]  # nothing is filtered or differentiated from one into the next
    positions: Sequence[str] = ()  # in any unit
    angles: Sequence[str] = ()  # rad, wrapped or not
    inputs: Sequence[str] = ()
    rates: Mapping[str, str] = field(default_factory=dict)  # coordinate: the column that measures its rate
    accelerations: Mapping[str, str] = field(default_factory=dict)
    states: Sequence[str] = ()  # first-order variables, in any unit
    origins: Mapping[str, float] = field(default_factory=dict)  # what positions and states are measured from

    def __post_init__(self) -> None:
        self._check_roles()
        self._check_samples()

    @property
    def coordinates(self) -> list[str]:
        return [*self.positions, *self.angles]

    @property
    def variables(self) -> list[str]:
        return [*self.coordinates, *self.states]

    @property
    def names(self) -> list[str]:
        return [*self.variables, *self.inputs, *self.rates.values(), *self.accelerations.values()]

    @property
    def lengths(self) -> list[int]:
        return [len(segment[self.variables[0]]) for segment in self.segments]

    @property
    def duration(self) -> float:
        return sum(self.lengths) * self.period

    def column(self, name: str) -> list[Array]:
        """One array for each segment. Angles come unwrapped, and other variables less their origins."""
        parts = [np.asarray(segment[name], dtype=float) for segment in self.segments]
        if name in self.origins:
            return [part - self.origins[name] for part in parts]
        return [np.unwrap(part) for part in parts] if name in self.angles else parts

    @property
    def shifts(self) -> list[float]:
        """Each variable's origin."""
        return [self.origins.get(name, 0.0) for name in self.variables]

    def centred(self) -> "Recording":
        """With an origin for each variable that keeps far from zero. Its powers would else be nearly collinear."""
        origins = dict(self.origins)
        for name in {*self.positions, *self.states} - set(origins) if self.duration else ():
            low, middle, high = np.quantile(np.concatenate(self.column(name)), [0.001, 0.5, 0.999])
            if 0 < FAR * (high - low) < abs(middle):
                origins[name] = round(float(middle), 1 - math.floor(math.log10(high - low)))
        return replace(self, origins=origins)

    def cut(self, pieces: Iterable[tuple[int, slice]]) -> "Recording":
        """A segment for each pair of a segment's index and its samples."""
        segments = [{name: self.segments[index][name][samples] for name in self.names} for index, samples in pieces]
        return replace(self, segments=segments)

    def without_shorter(self, samples: int) -> "Recording":
        return self.cut((index, slice(None)) for index, length in enumerate(self.lengths) if length >= samples)

    def _check_roles(self) -> None:
        if not self.variables:
            raise HmpcError("No variable is named. Give at least one column with --positions or --angles, or --states.")
        for name in self.names:
            if self.names.count(name) > 1:
                raise HmpcError(f'The column "{name}" is named twice. Give each column one role.')
        for name in (*self.rates, *self.accelerations):
            if name not in self.coordinates:
                raise HmpcError(f'"{name}" is not a position or an angle.{did_you_mean(name, self.coordinates)}')
        if stray := set(self.origins) - {*self.positions, *self.states}:
            raise HmpcError(f'"{min(stray)}" has an origin, but is no position or state. Leave that out.')
        roles = self.variables, self.coordinates, self.angles, self.inputs
        if np.greater(list(map(len, roles)), (MAX_VARIABLES, MAX_COORDINATES, MAX_ANGLES, MAX_INPUTS)).any():
            raise HmpcError(
                f"The limit is {MAX_VARIABLES} variables, of which {MAX_COORDINATES} are coordinates and {MAX_ANGLES} "
                f"angles, and {MAX_INPUTS} inputs. Identify a part of the system at a time."
            )

    def _check_samples(self) -> None:
        if not 0 < self.period < np.inf:
            raise HmpcError(f"The sampling period cannot be {self.period} s. Check the time column.")
        for segment in self.segments:
            for name in self.names:
                if name not in segment:
                    raise HmpcError(f'There is no column "{name}".{did_you_mean(name, segment)}')
                if np.shape(segment[name]) != (len(segment[self.variables[0]]),):
                    raise HmpcError(f'The column "{name}" has another shape than the rest. Give one value a sample.')
                if not np.isfinite(segment[name]).all():
                    raise HmpcError(f'The column "{name}" holds NaN or infinity. Split it into segments there.')
        if sum(self.lengths) > MAX_SAMPLES:
            raise HmpcError(f"The log is over the limit of {MAX_SAMPLES:,} samples. Use a part of it.")
