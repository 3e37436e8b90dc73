"""The simulated state estimator, between the plant's sensors and `state`."""

from typing import NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section
from hmpc_ros.systems.base import System


class EstimatorSettings(Section):
    pass


class Report(NamedTuple):
    stamp: float  # s, on the plant's clock
    state: Array
    announces_reset: bool = False  # this is the first state in a new frame, and the estimator says so


class Estimator:
    def __init__(self, system: System, settings: EstimatorSettings) -> None:
        self._system, self._settings = system, settings

    def reports(self, time: float, measured: Array | None) -> list[Report]:
        """What is published at `time`. Call it once a period, with None for a measurement that was lost."""
        return [] if measured is None else [Report(time, measured)]

    def true_position(self, position: Array) -> Array:
        """Where a point of the estimator's present frame physically is."""
        return position
