"""The autopilot's own position controller, fed the position, velocity and acceleration of our pattern."""

from pathlib import Path

import numpy as np

from hmpc_ros.autopilot.link.packets import mavlink
from hmpc_ros.benchmarks.autopilot.flight import BOOT_TIME, CLIMB_TIME, Flight, landed
from hmpc_ros.benchmarks.autopilot.simulator import Conditions, Simulator
from hmpc_ros.benchmarks.autopilot.station import Station, simulation
from hmpc_ros.control.patterns import Pattern
from hmpc_ros.control.references import Reference, Target, Trajectory
from hmpc_ros.errors import HmpcError
from hmpc_ros.frames import world
from hmpc_ros.settings import Settings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.goals import HEADING

_MASK = mavlink.POSITION_TARGET_TYPEMASK_YAW_RATE_IGNORE
_NEAR = 0.8  # of the height, at which the climb is as good as over
_SETTLING = 3.0  # s of hover before the pattern


def fly_rival(simulator: Simulator, conditions: Conditions, settings: Settings, duration: float, out: Path) -> Flight:
    with simulation(simulator, conditions, out) as station:
        hover = _take_off(station, settings.safety.takeoff_height)
        start, system = station.time + _SETTLING, first_model(settings).system
        pattern = Pattern("figure8", settings.pattern, system, hover.points[0], start, hover.heading)
        reference = Trajectory(pattern.waypoints(0, duration + 1), start)
        station.each_sample = lambda: _send(station, reference)
        station.wait(start + duration - station.time)
        station.each_sample = lambda: None
        station.switch(station.modes.land)
        return Flight.of(station.track, reference, start, duration, landed(station))


def _take_off(station: Station, height: float) -> Target:
    track = station.track
    station.wait(station.simulator.warm_up - station.time)
    end = station.time + BOOT_TIME
    station.wait(BOOT_TIME, lambda: track.estimate)
    while not (station.is_armed and station.mode == station.modes.ours):
        if station.time >= end:
            raise HmpcError(f"The autopilot would not arm. It last said: {track.remarks[-1][1]}")
        hover = Target(np.add(track.estimate[-1][1:], [0, 0, height]), station.heading)
        station.each_sample = lambda: _send(station, hover)  # noqa: B023
        if station.switch(station.modes.ours):
            station.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            station.wait(1, lambda: station.is_armed)
    if station.simulator.needs_takeoff_command:
        station.each_sample = lambda: None
        station.command(mavlink.MAV_CMD_NAV_TAKEOFF, 0, 0, 0, 0, 0, 0, height)
    station.wait(CLIMB_TIME, lambda: hover.points[0, 2] - track.estimate[-1][3] < (1 - _NEAR) * height)
    return hover


def _send(station: Station, reference: Reference) -> None:
    (setpoint,) = reference.at(np.array([station.time + station.simulator.setpoint_age]))
    motion = np.concatenate([world(vector) for vector in setpoint[:9].reshape(3, 3)])
    yaw = np.pi / 2 - setpoint[HEADING]
    frame = mavlink.MAV_FRAME_LOCAL_NED
    station.encoder.set_position_target_local_ned_send(0, *station.ids, frame, _MASK, *motion, yaw, 0)
