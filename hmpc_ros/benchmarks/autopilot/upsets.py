"""What can go wrong in the middle of the figure-eight, one thing after another in one flight. The truth judges."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.autopilot.companion import Companion, companion
from hmpc_ros.benchmarks.autopilot.flight import Flight, landed
from hmpc_ros.benchmarks.autopilot.ours import announced_pattern
from hmpc_ros.benchmarks.autopilot.simulator import Conditions, Simulator
from hmpc_ros.benchmarks.autopilot.station import simulation
from hmpc_ros.benchmarks.autopilot.track import Tracking

_HEIGHT = 5.0  # m, so that a fall can be measured
_JOINING = 4.0  # s from rest to the pattern's full speed
_LAP = 6.0  # s of it before and after each upset
_STAGGER = 0.6  # s from one flight to the next, so that five cover a loop of the figure
_WATCHING = 8.0  # s after its start
_DEAD, _CUT = 4.0, 2.0  # s for which the bridge stays dead; and the link cut
_JUMP = (1.0, -1.0, 0.5)  # m, of the estimate
_MOVING = 0.25  # of the pattern's top speed; its slowest second is faster
_RESUMING = 20.0  # s, enough for a restarted node


class Outcome(NamedTuple):
    stayed_up: bool
    sank_m: float = math.nan
    drifted_m: float = math.nan  # sideways, from where it was upset; or from the path, if that was to be flown on
    hold_after_s: float = math.nan  # until the autopilot had left our mode
    flew_on: bool = False  # we had control back once we were asked to, and not before, and kept to the pattern

    @classmethod
    def of(cls, flight: Flight) -> "Outcome":
        """For an upset that lasts from the ground to the ground."""
        if flight.tracking is None:
            return cls(stayed_up=False)
        errors = flight.tracking.wanted - flight.tracking.truth
        drift = float(np.hypot(*errors.T[:2]).max())
        outcome = cls(flight.stayed_up, float(errors[:, 2].max()), drift, flew_on=flight.is_complete)
        return outcome.followed_by(flight.tracking)

    def followed_by(self, tracking: Tracking | None) -> "Outcome":
        """`tracking` is of the time in which it should have been on the pattern."""
        return self._replace(flew_on=self.flew_on and tracking is not None and tracking.kept_to_path)


def _kill_controller(nodes: Companion) -> None:
    nodes.kill("controller")


def _kill_bridge(nodes: Companion) -> None:
    nodes.restarts_nodes = False
    nodes.kill("mavlink")
    nodes.station.wait(_DEAD)
    nodes.restarts_nodes = True


def _cut_link(nodes: Companion) -> None:
    nodes.link_is_cut.set()
    nodes.station.wait(_CUT)
    nodes.link_is_cut.clear()


def _reset_estimator(nodes: Companion) -> None:
    nodes.station.shift_mocap(_JUMP)


def _switch_to_pilot(nodes: Companion) -> None:
    nodes.station.switch(nodes.station.simulator.pilot_mode)


# The pilot is last, since a radio that has been heard once must stay.
UPSETS: dict[str, Callable[[Companion], None]] = {
    "controller": _kill_controller,
    "bridge": _kill_bridge,
    "link": _cut_link,
    "reset": _reset_estimator,
    "pilot": _switch_to_pilot,
}


def fly_upsets(
    simulator: Simulator,
    conditions: Conditions,
    values: Mapping[str, Any],
    names: Sequence[str],
    number: int,
    out: Path,
) -> dict[str, Outcome]:
    """The outcomes of the first few of `names`: the flight ends at one that it does not fly on from.

    The flight's `number` decides where in the pattern they strike.
    """
    outcomes, values = {}, {"safety.takeoff_height": _HEIGHT, **values}
    on_pattern: dict[str, tuple[float, float]] = {}  # from when until when it should be
    with (
        simulation(simulator, conditions, out) as station,
        companion(station, values, out / "nodes", can_be_cut="link" in names) as nodes,
    ):
        if not nodes.take_off():
            return {names[0]: Outcome(stayed_up=False)}
        station.wait(_JOINING + number * _STAGGER % _LAP)
        for name in names:
            strike = station.time + _LAP
            outcomes[name] = _undergo(nodes, name)
            if not outcomes[name].flew_on:
                break
            on_pattern[name] = strike if name == "reset" else station.time, station.time + _LAP
        else:
            station.wait(_LAP)
            if not (nodes.call("land") and landed(station)):
                outcomes[name] = outcomes[name]._replace(flew_on=False)
    pattern = announced_pattern(out / "nodes")
    for name, span in on_pattern.items():
        outcomes[name] = outcomes[name].followed_by(station.track.tracking(pattern, *span) if pattern else None)
    return outcomes


def _undergo(nodes: Companion, name: str) -> Outcome:
    station, track, ours = nodes.station, nodes.station.track, nodes.station.modes.ours
    station.has_pilot = name == "pilot"
    station.wait(_LAP)
    start = station.time
    station.remark(f"upset: {name}")
    UPSETS[name](nodes)
    station.wait(start + _WATCHING - station.time)
    flown = track.true_positions(start, station.time)
    switches = [(time - start, mode) for time, mode in track.modes if time >= start]

    if name == "reset":
        lap = track.true_positions(start - _LAP, start)
        drifts = np.linalg.norm(flown[:, None, :2] - lap[:, :2], axis=2).min(axis=1)
        has_reset = track.largest_jump(start - _LAP, station.time) > np.linalg.norm(_JUMP) / 2
        is_in_order = bool(has_reset) and not switches
    else:
        drifts = np.linalg.norm(flown[:, :2] - flown[0, :2], axis=1)
        has_kept_off = bool(switches) and all(mode != ours for _, mode in switches)
        is_in_order = has_kept_off and (station.switch(ours) if name == "pilot" else nodes.call("arm", _RESUMING))
    station.wait(_JOINING)
    stayed_up = track.stayed_up(start, station.time)
    last_second = track.true_positions(station.time - 1, station.time)
    is_moving = np.ptp(last_second, axis=0).max() > _MOVING * nodes.settings.pattern.speed
    flew_on = bool(stayed_up and is_in_order and station.mode == ours and is_moving)
    sank = float(flown[0, 2] - flown[:, 2].min())
    return Outcome(stayed_up, sank, float(drifts.max()), switches[0][0] if switches else math.nan, flew_on)
