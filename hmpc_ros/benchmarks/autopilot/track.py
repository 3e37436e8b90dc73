"""What a flight did, on the autopilot's clock and in east-north-up."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Path as Reference
from hmpc_ros.files import write_atomically, write_csv
from hmpc_ros.systems.goals import POSITION

_AIRBORNE = 0.05  # m over the ground
_UPRIGHT = 0.5  # the cosine of the tilt beyond which the controller, too, speaks of a crash
_OFF_PATH = 1.0  # m; a wind of 5 m/s makes 0.4
_A_MOMENT = 0.2  # s; at an estimator's reset, the path moves a few samples after the estimate


class Tracking(NamedTuple):
    times: Array
    wanted: Array  # (n, 3) m, like the next two
    estimate: Array
    truth: Array  # moved so that on average it agrees with the estimate, whose origin is arbitrary

    def second_half(self) -> "Tracking":
        times, wanted, estimate, truth = (part[len(part) // 2 :] for part in self)
        return Tracking(times, wanted, estimate, _centred(truth, estimate))

    @property
    def kept_to_path(self) -> bool:
        """By the estimate, which is all that a controller can follow."""
        is_off = np.linalg.norm(self.estimate - self.wanted, axis=1) > _OFF_PATH
        return bool(np.diff(self.times)[is_off[1:]].sum() <= _A_MOMENT)

    def rms_cm(self, positions: Array) -> float:
        return 100 * float(np.sqrt(np.mean(np.sum((positions - self.wanted) ** 2, axis=1))))


@dataclass
class Track:
    estimate: list[tuple[float, ...]] = field(default_factory=list)  # time, x, y, z
    truth: list[tuple[float, ...]] = field(default_factory=list)  # time, x, y, z from the start, the tilt's cosine
    clocks: list[tuple[float, ...]] = field(default_factory=list)  # its time, and the wall clock's
    modes: list[tuple[float, int]] = field(default_factory=list)  # when each was entered
    remarks: list[tuple[float, str]] = field(default_factory=list)

    @property
    def stands(self) -> bool:
        """Whether it is now on the ground, and upright."""
        *_, height, uprightness = self.truth[-1]
        return bool(height < _AIRBORNE and uprightness > _UPRIGHT)

    def true_positions(self, start: float, end: float) -> Array:
        return _between(self.truth, start, end)[:, 1:4]

    def largest_jump(self, start: float, end: float) -> float:
        """Of the estimate, from one sample to the next: m."""
        return float(np.linalg.norm(np.diff(_between(self.estimate, start, end)[:, 1:], axis=0), axis=1).max())

    def real_time_factor(self, start: float, end: float) -> float:
        simulated, real = np.ptp(_between(self.clocks, start, end), axis=0)
        return float(simulated / real)

    def stayed_up(self, start: float, end: float) -> bool:
        rows = _between(self.truth, start, end)
        return bool(len(rows) and rows[:, 3].min() > _AIRBORNE and rows[:, 4].min() > 0)

    def tracking(self, reference: Reference, start: float, end: float) -> Tracking:
        rows, true_rows = _between(self.estimate, start, end), np.array(self.truth)
        times, estimate = rows[:, 0], rows[:, 1:]
        truth = np.column_stack([np.interp(times, true_rows[:, 0], column) for column in true_rows.T[1:4]])
        return Tracking(times, reference.at(times)[:, POSITION], estimate, _centred(truth, estimate))

    def save(self, out: Path) -> None:
        write_csv(out / "truth.csv", [("time", "x", "y", "z", "cos_tilt"), *np.round(self.truth, 4).tolist()])
        write_csv(out / "estimate.csv", [("time", "x", "y", "z"), *np.round(self.estimate, 4).tolist()])
        write_atomically(out / "events.txt", "".join(f"{time:7.2f}  {text}\n" for time, text in self.remarks))


def _centred(truth: Array, estimate: Array) -> Array:
    return truth - np.mean(truth - estimate, axis=0)


def _between(rows: list[tuple[float, ...]], start: float, end: float) -> Array:
    table = np.array(rows)
    return table[(start <= table[:, 0]) & (table[:, 0] <= end)]
