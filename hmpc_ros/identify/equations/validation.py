"""Stage 9: does a model predict what it was not fitted to, can it be solved everywhere, and does it stay bounded?"""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.columns import ColumnFilter
from hmpc_ros.identify.signals.smoothing import part
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.products import Values, acceleration_in
from hmpc_ros.systems.integration import Rollout

POSES = 4096
MIN_DETERMINANT = 1e-3  # of its largest value, over all poses
MIN_DENOMINATOR = 1e-5  # the same for a state. A Hill function's spans decades.
CLOSEST_POSES = 16  # to a singular one, around which the search goes on
STEPS_A_CYCLE = 40  # of the integrator, at the band's highest frequency
ENDURANCE, MAX_ENDURANCE_STEPS = 20.0, 20_000  # s, and samples
RUNAWAY = 8.0  # times the fastest rate in the log


def determinant_range(
    equations: Equations, motion: Values, angles: Sequence[int], rows: Sequence[int], states: Sequence[int] = ()
) -> tuple[float, float]:
    """The extremes of the determinant of these rows' mass matrix: over all angles, and beyond the positions seen.

    A state counts over the range seen, since a pole may well lie just beyond it, as that of x/(0.3 + x) does.
    """

    def determinants(poses: Array) -> Array:
        mass = equations.implicit(at._replace(positions=poses))[0]
        return np.asarray(np.linalg.det(mass[:, rows][:, :, rows]) if len(rows) > 1 else mass[:, rows[0], rows[0]])

    random = np.random.default_rng(0)
    at = part(motion, random.integers(motion.positions.shape[1], size=POSES))
    low, high = motion.positions.min(axis=1), motion.positions.max(axis=1)
    beyond = (high - low) / 10
    beyond[list(states)] = 0
    low, high = low - beyond, high + beyond
    low[list(angles)], high[list(angles)] = -np.pi, np.pi
    poses = random.uniform(low, high, (POSES, len(low))).T
    seen = determinants(poses)
    # A narrow dip can hide between random poses, so the search closes in on the smallest values.
    for reach in (0.05, 0.01):
        nearest = np.tile(poses[:, np.argsort(np.abs(seen[-POSES:]))[:CLOSEST_POSES]], POSES // CLOSEST_POSES)
        poses = np.clip(nearest.T + reach * (high - low) * random.standard_normal(poses.T.shape), low, high).T
        seen = np.append(seen, determinants(poses))
    return float(seen.min()), float(seen.max())


def is_solvable(equations: Equations, motion: Values, angles: Sequence[int], states: Sequence[int] = ()) -> bool:
    """Whether the denominators of the explicit equations keep clear of zero."""

    def is_clear(rows: Sequence[int], least: float) -> bool:
        low, high = determinant_range(equations, motion, angles, rows, states)
        return low * high > 0 and min(abs(low), abs(high)) > least * max(abs(low), abs(high))

    coordinates = [row for row in range(len(equations.rows)) if row not in states]
    rational = [row for row in states if sum(acceleration_in(term) == row for _, term in equations.rows[row][1:])]
    rational += [row for row in states if len(equations.rows[row][0][1]) > 1]
    return all(is_clear([row], MIN_DENOMINATOR) for row in rational) and (
        not coordinates or is_clear(coordinates, MIN_DETERMINANT)
    )


def filtered_accelerations(
    equations: Equations, segments: Sequence[Values], column_filter: ColumnFilter
) -> tuple[Array, Array]:
    """The measured and the predicted accelerations through the same low-pass, each as (block, bin, coordinate)."""
    both = column_filter.apply(lambda at: np.vstack([at.accelerations, equations.accelerations(at)]), segments)
    measured, predicted = np.split(both, 2, axis=-1)
    return measured, predicted


class Replay:
    """Simulates a model from the log's own states, under the log's own inputs."""

    def __init__(self, system: System, period: float, band: float, origins: Sequence[float] = ()) -> None:
        """`origins` are those of the log's variables. The states that it gives are measured from them too."""
        self.rollout, self.period = Rollout(system, period, math.ceil(STEPS_A_CYCLE * band * period)), period
        self._count = count = len(system.coordinates)
        self._origins = np.insert(np.array(origins or [0.0] * len(system.velocities)), count, np.zeros(count))

    def run(self, motion: Values, first: int, steps: int) -> Array:
        """States as (step, state). The inputs repeat if the log is too short."""
        inputs = np.take(motion.inputs, first + np.arange(steps + 1), axis=1, mode="wrap").T
        start = np.concatenate([motion.positions[: self._count, first], motion.rates[:, first]])
        return np.asarray(self.rollout(start + self._origins, (inputs[:-1] + inputs[1:]) / 2)[0] - self._origins)

    def restarted(self, motion: Values, steps: int) -> Array:
        """The values as (variable, sample), put back on the log every `steps` samples, as chaos demands."""
        samples = motion.positions.shape[1]
        runs = [self.run(motion, first, min(steps, samples - first)) for first in range(0, samples, steps)]
        return np.delete(np.concatenate(runs).T, np.s_[self._count : 2 * self._count], axis=0)

    def endures(self, motion: Values) -> bool:
        """Whether the model stays bounded for `ENDURANCE` seconds, from the log's start and from its wildest moment."""
        fastest = np.abs(motion.rates).max(axis=1)
        wildest = int(np.argmax(np.sum((motion.rates.T / fastest) ** 2, axis=1)))
        steps = min(math.ceil(ENDURANCE / self.period), MAX_ENDURANCE_STEPS)
        if not self._count:  # Growth may be all that a short run shows, so each is followed only to its end.
            wildest, steps = 0, min(motion.rates.shape[1], MAX_ENDURANCE_STEPS)
        # A free mass gathers speed under an input that no longer steers it, and that is no blow-up.
        bound = RUNAWAY * fastest + motion.accelerations.std(axis=1) * steps * self.period / 10
        return all((np.abs(self.run(motion, first, steps)[:, self._count :]) < bound).all() for first in (0, wildest))
