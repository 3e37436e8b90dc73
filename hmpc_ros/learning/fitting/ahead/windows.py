"""The moments of a flight from which predictions start, and what then happened."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.rollout import Launches, launches, rolled_out
from hmpc_ros.learning.fitting.ahead.trim import as_trims, past_means, samples_of
from hmpc_ros.learning.fitting.segments import SETTLING, FitSegment, duration
from hmpc_ros.residuals.calibration import EARLIER, KNOTS, TRIM_MEMORIES
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.base import System

_MOST, _CLOSEST = 400, 0.1  # windows, evenly over the flights; and s between them
KNOT_TIMES = HORIZON * np.arange(1, KNOTS + 1) / KNOTS


class Windows:
    def __init__(self, system: System, segments: Sequence[FitSegment]) -> None:
        self.system, self.spacing = system, max(_CLOSEST, duration(segments) / _MOST)
        self.parts = [(segment, self._rows(segment)) for segment in segments]
        self.places = [(segment, row) for segment, rows in self.parts for row in rows]  # where each starts
        self.starts = np.vstack([segment.states[rows] for segment, rows in self.parts])
        self.truth = np.vstack([_later(system, *part) for part in self.parts])  # (n, KNOTS, state size)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def independent(self) -> float:
        """How many would not overlap."""
        return len(self) * min(self.spacing / HORIZON, 1.0)

    def _rows(self, segment: FitSegment) -> Array:
        first, ahead = (math.ceil(time / segment.period - 1e-6) for time in (SETTLING + TRIM_MEMORIES[0], HORIZON))
        return np.arange(
            min(first, len(segment) - ahead - 1), len(segment) - ahead, max(round(self.spacing / segment.period), 1)
        )

    def launches(self, model: Model) -> Launches:
        return Launches.joined(launches(model, *part) for part in self.parts)

    def predicted(self, model: Model, coefficients: Array | None = None) -> Array:
        """Like `truth`."""
        return at_knots(rolled_out(model, self.launches(model), coefficients))

    def predicted_by(self, models: Sequence[Model]) -> Array:
        """Like `truth`, with a model for each window."""
        paths = []
        for model, own in groupby(zip(models, self.places, strict=True), key=lambda pair: pair[0]):
            start = Launches.joined(launches(model, segment, np.array([row])) for _, (segment, row) in own)
            paths.append(at_knots(rolled_out(model, start)))
        return np.vstack(paths)

    @cached_property
    def pasts(self) -> Array:
        return np.vstack([pasts(self.system, *part) for part in self.parts])

    def past_errors(self, model: Model) -> Array:
        return np.vstack([past_errors(model, *part) for part in self.parts])


def past_errors(model: Model, segment: FitSegment, rows: Array) -> Array:
    samples = samples_of(model, segment)
    return past_means(as_trims(model.system, samples, samples.errors(model)), segment.period, rows)


def pasts(system: System, segment: FitSegment, rows: Array) -> Array:
    """(rows, 1 + EARLIER, 13): the rigid body at each row, and so long before it, or at the segment's start."""
    earlier = np.round(np.array([0, *EARLIER]) / segment.period).astype(int)
    return as_bodies(system, segment.states[(rows[:, None] - earlier).clip(0)])


def at_knots(paths: Array) -> Array:
    stride = paths.shape[1] // KNOTS
    return paths[:, stride::stride]


def as_bodies(system: System, states: Array) -> Array:
    """(..., 13): rigid bodies' states."""
    assert system.airframe
    return states if states.shape[-1] == 13 else np.apply_along_axis(system.airframe.to_rigid_body, -1, states)


def _later(system: System, segment: FitSegment, rows: Array) -> Array:
    """The states at KNOT_TIMES after `rows`. Each is written as near to the one before as it can be."""
    steps, shares = np.divmod(KNOT_TIMES / segment.period + 1e-9, 1)
    states, knots = segment.states, []
    for row in rows:
        last = states[row]
        for step, share in zip(steps.astype(int).tolist(), shares.tolist(), strict=True):
            last = system.aligned(states[row + step], last)
            if share > 1e-6:
                last = last + share * (system.aligned(states[row + step + 1], last) - last)
            knots.append(last)
    return np.reshape(knots, (len(rows), KNOTS, -1))
